//! The commands that maintain this workspace, run as `cargo xtask COMMAND`. The house rules are
//! this package's tests.

#![forbid(unsafe_code)]

mod bench;
mod laws;
mod oracle;
mod process;
mod python;
mod table;

use std::process::ExitCode;

use clap::Parser;

/// The commands that maintain this workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check the laws of every crate
    Laws(laws::Options),
    /// Time the benchmarks, and the peers beside them
    Bench(bench::Options),
    /// Compare operations with PyTorch's, models with transformers' and timm's, and files with Python's
    ///
    /// They are installed under target/, unless LAWGRAD_PEERS_PYTHON names an interpreter that has them.
    Oracle(oracle::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Laws(options) => laws::run(&options).map(|()| ExitCode::SUCCESS),
        Task::Bench(options) => bench::run(&options).map(|()| ExitCode::SUCCESS),
        Task::Oracle(options) => oracle::run(&options),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

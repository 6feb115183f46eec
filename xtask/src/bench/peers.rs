//! The Python and Rust peers, and the command that times one.

use std::collections::HashMap;
use std::env;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;
use crate::python::{ALL_PEERS, Python};

/// A program that times peers. `--list` prints those of each workload.
struct Suite {
    /// The command that runs it with this many threads.
    command: Box<dyn Fn(usize) -> Command>,
    by_workload: HashMap<String, Vec<String>>,
}

impl Suite {
    fn new(command: impl Fn(usize) -> Command + 'static) -> Result<Suite> {
        let by_workload = serde_json::from_str(&process::stdout(command(1).arg("--list"))?)?;
        Ok(Suite { command: Box::new(command), by_workload })
    }

    fn python() -> Result<Suite> {
        let python = Python::install(ALL_PEERS)?;
        Suite::new(move |threads| python.command("measure.py", threads))
    }

    /// Builds the workspace in `benches/rust-peers` for this machine's own CPU.
    fn rust() -> Result<Suite> {
        let workspace = process::workspace()?;
        let target = workspace.target_directory.join("rust-peers");
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["build", "--release", "--target-dir"]).arg(&target);
        cargo.current_dir(workspace.workspace_root.join("benches/rust-peers"));
        // This outranks every other source of flags.
        cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-cpu=native");
        process::stdout(&mut cargo).context("building the Rust peers")?;
        Suite::new(move |threads| {
            let mut command = Command::new(target.join("release/rust-peers"));
            command.env("MATMUL_NUM_THREADS", threads.to_string());
            command
        })
    }
}

pub(super) struct Peers([Suite; 2]);

impl Peers {
    pub(super) fn install() -> Result<Peers> {
        Ok(Peers([Suite::python()?, Suite::rust()?]))
    }

    /// Each peer that has `workload`, with the command that times it.
    pub(super) fn commands(&self, workload: &str, threads: usize) -> Vec<(&str, Command)> {
        let mut commands = Vec::new();
        for suite in &self.0 {
            for peer in suite.by_workload.get(workload).into_iter().flatten() {
                let mut command = (suite.command)(threads);
                command.args([workload, peer]);
                commands.push((peer.as_str(), command));
            }
        }
        commands
    }
}

//! `cargo xtask oracle`: compares files with Python's, models with those of transformers and timm,
//! and values and gradients with PyTorch's, on PyTorch's own samples.

use std::fs;
use std::num::NonZero;
use std::process::{Command, ExitCode};
use std::thread;

use anyhow::{Context, Result};

use crate::process;
use crate::python::{MODELS, PYTORCH, Python};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Compare only the operations whose PyTorch name contains this, or one of a list such as
    /// `conv,pool`; or only the `files`, the `models`, or some of those, as in `models/gpt2`
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let passed = match options.filter.strip_prefix("models") {
        Some(rest) => models(rest.trim_start_matches('/'))?,
        None if options.filter == "files" => files()?,
        None if options.filter.is_empty() => files()? & models("")? & operations("")?,
        None => operations(&options.filter)?,
    };
    // Each part has given its reasons, and the last one's count stays the last line.
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn operations(filter: &str) -> Result<bool> {
    let python = Python::install(PYTORCH)?;
    // The profile of the tests keeps overflow checks and debug assertions.
    let table = process::operations("dev")?;
    let page = process::workspace()?.workspace_root.join("docs/operations.md");
    let status = python.command("oracle.py", 1).arg(table).arg(page).arg("--").arg(filter).status();
    Ok(status.context("cannot start Python")?.success())
}

/// Has each side read the files that the other writes.
fn files() -> Result<bool> {
    let python = Python::install(MODELS)?;
    let status =
        python.command("files.py", 1).arg("check").arg(process::example("convert")?).status();
    Ok(status.context("cannot start Python")?.success())
}

/// Has Python write its results, and runs the test that reads the tiny models' on those.
fn models(filter: &str) -> Result<bool> {
    let python = Python::install(MODELS)?;
    // With the whole workspace's features, this is what `cargo test --workspace` has built.
    let tests = process::build(&["test", "--workspace", "--test"], "references")?;
    let test = tests.into_values().next().context("the test of the models was not built")?;
    let folder = process::workspace()?.target_directory.join("references");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    process::stdout(python.command("models.py", threads).arg(&folder).arg("--").arg(filter))?;
    let status = Command::new(test).arg("--quiet").env("LAWGRAD_REFERENCES", folder).status();
    Ok(status.context("cannot start the test of the models")?.success())
}

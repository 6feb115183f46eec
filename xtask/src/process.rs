//! Running cargo and the programs that it builds.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::camino::Utf8PathBuf;
use cargo_metadata::{Message, Metadata, MetadataCommand, PackageId};

/// The workspace around the current directory.
pub(crate) fn workspace() -> Result<Metadata> {
    Ok(MetadataCommand::new().no_deps().exec()?)
}

/// Runs a command that must succeed, and returns its standard output. Its errors pass through.
pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs cargo with `--no-run`, and returns each package's executable for the target named `target`.
pub(crate) fn build(arguments: &[&str], target: &str) -> Result<HashMap<PackageId, Utf8PathBuf>> {
    executables(&[arguments, &[target, "--no-run"]].concat(), target)
}

/// Builds an example as `cargo test --workspace` does, so that nothing is compiled twice.
pub(crate) fn example(name: &str) -> Result<Utf8PathBuf> {
    let built = executables(&["build", "--workspace", "--example", name], name)?;
    built.into_values().next().context("the example was not built")
}

/// Builds the program that answers PyTorch's calls with lawgrad.
pub(crate) fn operations(profile: &str) -> Result<Utf8PathBuf> {
    let target = "operations";
    let arguments =
        ["build", "--package", "lawgrad-benches", "--profile", profile, "--bin", target];
    executables(&arguments, target)?.into_values().next().context("the table was not built")
}

fn executables(arguments: &[&str], target: &str) -> Result<HashMap<PackageId, Utf8PathBuf>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments).arg("--message-format=json-render-diagnostics");
    // `cargo run` set these for this program. A build script that watches them would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let mut executables = HashMap::new();
    for message in Message::parse_stream(stdout(&mut cargo)?.as_bytes()) {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.target.name == target
            && let Some(executable) = artifact.executable
        {
            executables.insert(artifact.package_id, executable);
        }
    }
    Ok(executables)
}

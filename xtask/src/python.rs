//! The environment in which the scripts under `benches/peers` run.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use cargo_metadata::Metadata;

use crate::process;

/// The pinned requirements of every peer.
pub(crate) const ALL_PEERS: &str = "requirements.txt";

/// Those of PyTorch, transformers and timm.
pub(crate) const MODELS: &str = "requirements-models.txt";

/// Those of PyTorch alone.
pub(crate) const PYTORCH: &str = "requirements-torch.txt";

pub(crate) struct Python {
    interpreter: PathBuf,
    scripts: PathBuf,
}

impl Python {
    /// The interpreter that LAWGRAD_PEERS_PYTHON names, or one under `target/` with `requirements`.
    pub(crate) fn install(requirements: &str) -> Result<Python> {
        let workspace = process::workspace()?;
        let scripts = PathBuf::from(workspace.workspace_root.join("benches/peers"));
        let interpreter = match env::var_os("LAWGRAD_PEERS_PYTHON") {
            Some(python) => python.into(),
            None => virtual_environment(&workspace, scripts.join(requirements))
                .context("installing the peers")?,
        };
        Ok(Python { interpreter, scripts })
    }

    /// The command that runs `script` with its libraries limited to `threads`.
    pub(crate) fn command(&self, script: &str, threads: usize) -> Command {
        let mut command = Command::new(&self.interpreter);
        command.arg(self.scripts.join(script)).env("OMP_NUM_THREADS", threads.to_string());
        // These would override the thread count, or OpenBLAS's choice of kernels.
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("OPENBLAS_") || name == "MKL_NUM_THREADS" {
                command.env_remove(name);
            }
        }
        command
    }
}

/// Brings the environment under `target/` up to the pinned versions, and returns its interpreter.
fn virtual_environment(workspace: &Metadata, requirements: PathBuf) -> Result<PathBuf> {
    let folder = workspace.target_directory.join("peers-venv");
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    // pip is the last thing that `venv` puts there, so an interrupted attempt is made again.
    if !python.with_file_name(if cfg!(windows) { "pip.exe" } else { "pip" }).exists() {
        eprintln!("installing the peers in {folder}, which takes minutes and gigabytes");
        process::stdout(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
    }
    let mut pip = Command::new(&python);
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement"]);
    process::stdout(pip.arg(requirements))?;
    Ok(python.into())
}

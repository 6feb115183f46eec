//! `cargo xtask bench`: times lawgrad and its peers, each workload in a process of its own.

mod peers;
mod report;
mod sweep;

use std::num::NonZeroUsize;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use self::peers::Peers;
use crate::process;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Time only the workloads whose name starts with this, such as `train/`
    ///
    /// `sweep` times every operation against PyTorch. Words after it, with `/` or `,` between, keep
    /// only some rows: operations (`softmax`, `conv*`), groups (`elementwise`), dtypes, small, large,
    /// contiguous, transposed, eager, compiled, forward and backward, as in `sweep/exp,log/f32/large`.
    #[arg(default_value = "", hide_default_value = true)]
    prefix: String,
    /// Time the peers too. They are built and installed under target/, unless for the Python ones
    /// LAWGRAD_PEERS_PYTHON names an interpreter that has them
    #[arg(long)]
    peers: bool,
    /// Print a line of JSON for each workload and peer in place of the table
    #[arg(long)]
    json: bool,
    /// The number of threads and of CPUs [default: all available]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// What the sizes of the sweep are drawn from
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Options {
    /// Confines this process and its children to the threads asked for, and returns their number.
    fn confine(&self) -> Result<usize> {
        let threads = self.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
        #[cfg(target_os = "linux")]
        keep_cpus(threads)?;
        Ok(threads)
    }
}

/// The last line that a timing process prints, in seconds.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Times {
    /// The first result, with tracing and compiling.
    first_s: f64,
    /// The median of the warm calls.
    median_s: f64,
    /// The workload's arithmetic at the machine's peak rate, where that is what bounds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    floor_s: Option<f64>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Timed(Times),
    Failed { error: String },
}

#[derive(Serialize)]
struct Row {
    workload: String,
    peer: String,
    threads: usize,
    #[serde(flatten)]
    outcome: Outcome,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    if let Some(pattern) = options.prefix.strip_prefix("sweep") {
        return sweep::run(pattern, options);
    }
    let built = process::build(&["bench", "--package", "lawgrad-benches", "--bench"], "workloads")?;
    let executable = built.into_values().next().context("the workloads were not built")?;
    let listing = process::stdout(Command::new(&executable).arg("--list"))?;
    let known: Vec<_> = listing.lines().collect();
    let workloads: Vec<_> = known.iter().filter(|name| name.starts_with(&options.prefix)).collect();
    ensure!(!workloads.is_empty(), "no workload starts with `{}` among {known:?}", options.prefix);
    let peers = options.peers.then(Peers::install).transpose()?;

    // Nothing builds or installs from here on.
    let threads = options.confine()?;
    let mut rows = Vec::new();
    for &workload in workloads {
        let mut ours = Command::new(&executable);
        ours.args(["--only", workload]).env("LAWGRAD_THREADS", threads.to_string());
        let theirs = peers.iter().flat_map(|peers| peers.commands(workload, threads));
        for (peer, command) in [("lawgrad", ours)].into_iter().chain(theirs) {
            eprintln!("timing {workload} on {peer}");
            let outcome = time(command).map_or_else(
                |error| Outcome::Failed { error: format!("{error:#}") },
                Outcome::Timed,
            );
            let row = Row { workload: workload.into(), peer: peer.into(), threads, outcome };
            if options.json {
                println!("{}", serde_json::to_string(&row)?);
            }
            rows.push(row);
        }
    }
    if !options.json {
        println!("{}\n\nthreads: {threads}", report::render(&rows, options.peers));
    }
    // A missing peer could be the fastest one, so the ratios of such a run do not count.
    let failure = |row: &Row| match &row.outcome {
        Outcome::Failed { error } => Some(format!("{} on {}: {error}", row.workload, row.peer)),
        Outcome::Timed(_) => None,
    };
    let failures: Vec<_> = rows.iter().filter_map(failure).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn time(mut command: Command) -> Result<Times> {
    // An empty cache keeps torch.compile's first result cold, as everyone else's is.
    let cache = tempfile::tempdir()?;
    let output = process::stdout(command.env("TORCHINDUCTOR_CACHE_DIR", cache.path()))?;
    let line = output.lines().last().unwrap_or_default();
    serde_json::from_str(line).with_context(|| format!("`{line}` is not a timing"))
}

/// Confines this process and its children to `count` CPUs, which is how JAX's threads are limited.
#[cfg(target_os = "linux")]
fn keep_cpus(count: usize) -> Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
    let (allowed, mut kept) = (sched_getaffinity(None)?, CpuSet::new());
    (0..CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .take(count)
        .for_each(|cpu| kept.set(cpu));
    Ok(sched_setaffinity(None, &kept)?)
}

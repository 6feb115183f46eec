//! `cargo xtask bench sweep`: every operation in every variant against PyTorch, worst ratio first.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Options;
use super::report::{duration, geometric_mean};
use crate::python::{PYTORCH, Python};
use crate::{process, table};

/// The least ratio that is meant for an f32 row, and for any other.
const GOALS: [f64; 2] = [1.0, 0.7];

/// A line that `sweep.py` prints.
#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Timed(Row),
    Failed { workload: String, error: String },
}

#[derive(Deserialize, Serialize)]
struct Row {
    workload: String,
    call: String,
    lawgrad_s: f64,
    torch_s: f64,
}

impl Row {
    fn ratio(&self) -> f64 {
        self.torch_s / self.lawgrad_s
    }

    fn is_f32(&self) -> bool {
        self.workload.contains("/f32/")
    }
}

/// `pattern` is what follows `sweep` in the prefix.
pub(super) fn run(pattern: &str, options: &Options) -> Result<()> {
    ensure!(options.peers, "the sweep takes its inputs from PyTorch, and needs --peers");
    let table = process::operations("release")?;
    let python = Python::install(PYTORCH)?;

    // Nothing builds or installs from here on.
    let threads = options.confine()?;
    let mut command = python.command("sweep.py", threads);
    command.arg(table).arg(pattern).arg(format!("--seed={}", options.seed));
    command.arg("--goals").args(GOALS.map(|goal| goal.to_string()));
    command.env("LAWGRAD_THREADS", threads.to_string()).stdout(Stdio::piped());
    let mut sweep = command.spawn().context("cannot start Python")?;
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for line in BufReader::new(sweep.stdout.take().context("no output")?).lines() {
        let line = line?;
        match serde_json::from_str(&line).with_context(|| format!("`{line}` is not a row"))? {
            Line::Timed(row) => rows.push(row),
            Line::Failed { workload, error } => failures.push(format!("{workload}: {error}")),
        }
    }
    let status = sweep.wait()?;
    ensure!(status.success(), "the sweep failed ({status})");
    ensure!(rows.len() + failures.len() > 0, "no row has all of `{pattern}`");

    rows.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    if options.json {
        for row in &rows {
            let mut line = serde_json::to_value(row)?;
            line["ratio"] = row.ratio().into();
            line["threads"] = threads.into();
            println!("{line}");
        }
    } else {
        println!("{}\nthreads: {threads}, seed: {}", render(&rows), options.seed);
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn render(rows: &[Row]) -> String {
    let cells = rows.iter().map(|row| {
        let [ours, theirs] = [row.lawgrad_s, row.torch_s].map(duration);
        vec![row.workload.clone(), format!("{:.2}", row.ratio()), ours, theirs, row.call.clone()]
    });
    let header = ["median", "ratio", "lawgrad", "torch", "call"];
    let mut text = table::render(&header, &header[1..4], cells) + "\n";
    for (kind, goal) in ["f32", "other"].into_iter().zip(GOALS) {
        let of_kind = rows.iter().filter(|row| row.is_f32() == (kind == "f32"));
        let ratios = Vec::from_iter(of_kind.map(Row::ratio));
        let below = ratios.iter().filter(|&&ratio| ratio < goal).count();
        text += &format!("\n{kind} rows below {goal}: {below} of {}", ratios.len());
        if !ratios.is_empty() {
            text += &format!(" (geometric mean {:.2})", geometric_mean(&ratios));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_dtype_is_held_to_its_own_goal() {
        let row = |dtype, torch_s| Row {
            workload: format!("sweep/add/{dtype}/small"),
            call: "add()".into(),
            lawgrad_s: 1.0,
            torch_s,
        };
        let text = render(&[row("bf16", 0.5), row("f32", 0.8), row("f64", 0.8), row("f32", 5.0)]);
        let summary = "f32 rows below 1: 1 of 2 (geometric mean 2.00)\n\
            other rows below 0.7: 1 of 2 (geometric mean 0.63)";
        assert!(text.ends_with(summary), "{text}");
    }
}

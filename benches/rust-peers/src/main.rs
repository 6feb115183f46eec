//! Times one Rust library on one workload, as `peers/measure.py` does a Python one: `--list` prints
//! each workload's peers, and `WORKLOAD PEER` prints a timing as a line of JSON.
//!
//! `cargo xtask bench --peers` builds this for the machine's own CPU, and sets the threads for it.
//! Each library has a module, with a table of the workloads that it takes part in.

#![forbid(unsafe_code)]

mod ndarray;

use std::{collections::BTreeMap, env, hint::black_box, process::ExitCode, time::Instant};

use serde_json::{Value, json};

/// A workload's name, and the function that makes its data and [measures](measure) it.
type Workload = (&'static str, fn() -> Value);

const PEERS: &[(&str, &[Workload])] = &[("ndarray", ndarray::WORKLOADS)];

const TOTAL_S: f64 = 2.0;
const SAMPLE_S: f64 = 2e-3;
const LEAST_SAMPLES: usize = 7;

/// A standard normal value, by the Box-Muller transform.
fn normal() -> f32 {
    (-2.0 * (1.0 - fastrand::f32()).ln()).sqrt() * (std::f32::consts::TAU * fastrand::f32()).cos()
}

/// The time of the first call, and the median of the warm ones. Dropping a result is part of its call.
fn measure<T>(mut call: impl FnMut() -> T) -> Value {
    let mut mean_time = |repeats: usize| {
        let start = Instant::now();
        (0..repeats).for_each(|_| drop(black_box(call())));
        start.elapsed().as_secs_f64() / repeats as f64
    };
    let [first, .., warm] = [1; 4].map(&mut mean_time);
    // Short calls are timed in batches, so that reading the clock does not count.
    let repeats = ((SAMPLE_S / warm) as usize).clamp(1, 1 << 20);
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < LEAST_SAMPLES || start.elapsed().as_secs_f64() < TOTAL_S {
        samples.push(mean_time(repeats));
    }
    samples.sort_by(f64::total_cmp);
    json!({ "first_s": first, "median_s": samples[samples.len() / 2] })
}

fn main() -> ExitCode {
    fastrand::seed(0);
    let arguments = Vec::from_iter(env::args().skip(1));
    let mut by_workload = BTreeMap::<_, Vec<_>>::new();
    for &(peer, workloads) in PEERS {
        for &(workload, time) in workloads {
            if arguments == [workload, peer] {
                println!("{}", time());
                return ExitCode::SUCCESS;
            }
            by_workload.entry(workload).or_default().push(peer);
        }
    }
    if arguments != ["--list"] {
        eprintln!("name a workload and one of its peers; --list shows them");
        return ExitCode::FAILURE;
    }
    println!("{}", json!(by_workload));
    ExitCode::SUCCESS
}

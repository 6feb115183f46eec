//! The laws of the pool and of its settings. Those that need a process of their own are the tests
//! in `process.rs`.

mod parts;
mod runs;
mod settings;
mod tasks;

use lawgrad_laws::Source;
use lawgrad_runtime::{Cpu, SimdLevel};

const THREADS: [usize; 4] = [1, 2, 3, 5];

fn cpu(threads: usize) -> Cpu {
    Cpu::new(threads, SimdLevel::Scalar).unwrap()
}

fn any_cpu(source: &mut Source) -> Cpu {
    let threads = source.pick(&THREADS);
    cpu(source.note("threads", threads))
}

lawgrad_laws::main!(tasks::laws(), parts::laws(), runs::laws(), settings::laws());

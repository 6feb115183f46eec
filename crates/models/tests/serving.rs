//! One encoder under load. It measures the whole process, so it is the only test in it.

#![cfg(target_os = "linux")]

use std::{fs, thread, time::Duration};

use anyhow::Result;
use lawgrad_models::{Embedder, Repository};
use lawgrad_ops::{Device, Tensor};

const THREADS: usize = 8;
const CALLS: usize = 100_000;

/// The CPU time of all threads, in hundredths of a second.
fn ticks() -> Result<u64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?)
}

#[test]
fn one_encoder_serves_many_threads_with_flat_memory_and_then_rests() -> Result<()> {
    let repository = Repository::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/bert"))?;
    let embedder = Embedder::load(&repository, Device::Cpu)?;
    let texts = Vec::from_iter((0..24).map(|words| "a ".repeat(words)));
    let expected =
        texts.iter().map(|text| embedder.embed(&[text])).collect::<Result<Vec<Tensor>, _>>()?;
    // One thread frees what another allocated, so only the sum says how much the heap grew.
    let serve = |calls: usize| -> i64 {
        let work = |first: usize| {
            for call in (first..calls).step_by(THREADS) {
                let which = call * call % 1009 % texts.len();
                assert_eq!(embedder.embed(&[&texts[which]]).unwrap(), expected[which]);
            }
        };
        let counted = |first| allocation_counter::measure(|| work(first)).bytes_current;
        thread::scope(|scope| {
            let threads = Vec::from_iter((0..THREADS).map(|x| scope.spawn(move || counted(x))));
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    };
    let (warm, later) = (serve(CALLS / 10), serve(CALLS - CALLS / 10));
    assert!(later < 8 * CALLS as i64, "the heap grew by {warm} bytes, and then by {later}");

    thread::sleep(Duration::from_millis(50));
    let before = ticks()?;
    thread::sleep(Duration::from_millis(500));
    let idle = ticks()? - before;
    assert!(idle <= 2, "half a second of rest took {idle} ticks");
    println!("the heap grew by {warm} bytes, and then by {later}; rest took {idle} ticks");
    Ok(())
}

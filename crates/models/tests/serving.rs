//! One encoder under load. It measures the whole process, so it is the only test in it.

#![cfg(target_os = "linux")]

use std::{fs, thread, time::Duration};

use anyhow::Result;
use lawgrad_models::{Embedder, Repository};
use lawgrad_ops::Device;

const THREADS: usize = 8;
const CALLS: usize = 100_000;

/// The bytes that this thread allocates in `work`, less those that it frees.
fn growth(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current
}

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
    let texts = Vec::from_iter((1..=24).map(|length| [Vec::from_iter(0..length)]));
    let mut expected = Vec::new();
    let one =
        growth(|| expected.extend(texts.iter().map(|text| embedder.embed_tokens(text).unwrap())));
    let check =
        |which: usize| assert_eq!(embedder.embed_tokens(&texts[which]).unwrap(), expected[which]);
    let again = growth(|| (0..10 * texts.len()).for_each(|call| check(call % texts.len())));
    assert!(again <= 0, "the same calls again took {again} more bytes");

    // One thread frees what another allocated, so only the sum says how much the heap grew.
    let serve = |first: usize| {
        let calls = (first..CALLS).step_by(THREADS);
        growth(|| calls.for_each(|call| check(call % 1009 * 7919 % 1009 % texts.len())))
    };
    let all: i64 = thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|first| scope.spawn(move || serve(first))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(all <= THREADS as i64 * one, "one thread took {one} bytes, and all {all}");

    thread::sleep(Duration::from_millis(50));
    let before = ticks()?;
    thread::sleep(Duration::from_millis(500));
    let idle = ticks()? - before;
    assert!(idle <= 2, "half a second of rest took {idle} ticks");
    println!("one thread took {one} bytes and all {all}; rest took {idle} ticks");
    Ok(())
}

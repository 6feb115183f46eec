//! The mean of each window, and its transpose.

use bytemuck::cast_slice_mut;
use lawgrad_runtime::{Chunks, Cpu, dispatch};

use super::{BATCH, GRAIN, LANES, Lanes, Planes, Pool, Summary, Window};
use crate::{
    Error, Kernel,
    float::Float,
    matmul::DEPTH,
    spatial::{interleave, separate},
};

impl Pool {
    /// The divisor of an average whose only window is its whole plane, in one row.
    pub(super) fn global_divisor(&self) -> Option<f64> {
        let [[deep], [down], [across]] = self.spans.each_ref().map(Vec::as_slice) else {
            return None;
        };
        let is_whole = across.taps == self.positions[0] && self.summary != Summary::Max;
        is_whole.then_some(deep.share * down.share * across.share)
    }

    pub(super) fn global<T: Float>(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        out: &mut [u8],
        divisor: f64,
    ) -> Result<(), Error> {
        if let Some(sums) = &self.sums {
            sums.run(cpu, inputs, &mut [out])?;
            cast_slice_mut::<u8, T>(out).iter_mut().for_each(|sum| *sum = *sum / T::of(divisor));
            return Ok(());
        }
        let (means, out) = (self.dense.read::<T>(inputs, 0), cast_slice_mut::<u8, T>(out));
        let (cpu, fine) = (cpu.for_work(out.len(), 2 * GRAIN), self.positions[0]);
        let each = means.len().div_ceil(cpu.threads());
        cpu.for_each_part(Chunks::new(out, each * fine), |task, out| {
            dispatch!(cpu, _ => for (out, &mean) in out.chunks_exact_mut(fine).zip(&means[task * each..]) {
                out.fill(T::of(0.0) + mean / T::of(divisor));
            });
        });
        Ok(())
    }

    pub(super) fn averages<T: Float>(
        &self,
        cpu: Cpu,
        planes: Planes<'_, T>,
        room: &mut [[T; LANES]],
    ) {
        let (Planes { values, lanes, out, .. }, [fine, coarse]) = (planes, self.positions);
        match (self.transposed, room.is_empty() && lanes.pitch <= 1) {
            (false, true) => self.gather::<T, 1>(lanes, &mut |first, means| {
                out[first..][..means.len()].copy_from_slice(means.as_flattened());
            }),
            (true, true) => self.scatter::<T, 1>(out.as_chunks_mut().0, &mut |first, means| {
                means.copy_from_slice(values[first..][..means.len()].as_chunks().0);
            }),
            (false, false) => {
                let count = values.len() / fine;
                let mut deliver = |first: usize, means: &[[T; LANES]]| {
                    lanes.separate(cpu, means, (&mut out[first..], coarse), count);
                };
                dispatch!(cpu, _ => self.gather(lanes, &mut deliver));
            }
            (true, false) => {
                let count = values.len() / coarse;
                let mut fetch = |first: usize, means: &mut [[T; LANES]]| {
                    interleave(cpu, (&values[first..], coarse), count, means);
                };
                dispatch!(cpu, _ => self.scatter(room, &mut fetch));
                separate(cpu, room, (out, fine), count);
            }
        }
    }

    /// Gives `deliver` the first of some windows, and their means.
    #[inline(always)]
    fn gather<T: Float, const L: usize>(
        &self,
        values: Lanes<'_, T>,
        deliver: &mut dyn FnMut(usize, &[[T; L]]),
    ) {
        let zeros = [T::of(0.0); L];
        let (mut batch, mut done) = ([zeros; BATCH], 0);
        each_window!(self, |window| {
            let mut total = zeros;
            each_row!(self, window, |row| {
                let (mut at, mut left) = (row, window.taps[2]);
                while left > 0 {
                    let (mut sum, stop) = (zeros, left.saturating_sub(DEPTH));
                    while left > stop {
                        add(&mut sum, values.at(at));
                        (at, left) = (at + self.steps[2], left - 1);
                    }
                    add(&mut total, sum);
                }
            });
            batch[done % BATCH] = divide(total, window.divisor);
            done += 1;
            if done % BATCH == 0 || done == self.positions[1] {
                let waiting = (done - 1) % BATCH + 1;
                deliver(done - waiting, &batch[..waiting]);
            }
        });
    }

    /// The transpose of [`gather`](Self::gather).
    #[inline(always)]
    fn scatter<T: Float, const L: usize>(
        &self,
        out: &mut [[T; L]],
        fetch: &mut dyn FnMut(usize, &mut [[T; L]]),
    ) {
        let zeros = [T::of(0.0); L];
        let (mut batch, mut done) = ([zeros; BATCH], 0);
        out.fill(zeros);
        each_window!(self, |window| {
            if done % BATCH == 0 {
                fetch(done, &mut batch[..BATCH.min(self.positions[1] - done)]);
            }
            let share = divide(batch[done % BATCH], window.divisor);
            done += 1;
            each_row!(self, window, |row| {
                for tap in 0..window.taps[2] {
                    add(&mut out[row + tap * self.steps[2]], share);
                }
            });
        });
    }
}

#[inline(always)]
fn add<T: Float, const L: usize>(sums: &mut [T; L], terms: [T; L]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = *sum + term;
    }
}

#[inline(always)]
fn divide<T: Float, const L: usize>(mut values: [T; L], divisor: f64) -> [T; L] {
    for value in &mut values {
        *value = *value / T::of(divisor);
    }
    values
}

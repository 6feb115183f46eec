//! Maximum and average pooling, and their transposes.
//!
//! Planes are taken [`LANES`] at a time and laid across the lanes of a vector, so that every shape
//! of window is vectorised. A few planes, or very large ones, take the same steps one at a time.
//!
//! An average sums each row of its window in turn, in blocks of [`DEPTH`], adds those sums in turn,
//! and divides. Whole rows that follow one another count as one, and a window that is its whole plane
//! is summed as a [reduction](crate::reduction) is. A transpose adds what each window
//! gives in the windows' row-major order.

use std::array;

use bytemuck::{Pod, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu, dispatch};
use lawgrad_shape::Layout;
use lawgrad_storage::DType;

use super::{
    Dense, interleave, separate, three, volume,
    windows::{Span, Windows},
};
use crate::{
    Error, Kernel,
    float::Float,
    matmul::{DEPTH, tile::Lane},
    reduction::sum_rows,
    scratch::Scratch,
};

/// Planes that are taken together, the fewest that are worth it, and the most positions in each.
const LANES: usize = 16;
const FEWEST: usize = 3;
const LARGEST: usize = 1 << 16;

/// Windows whose results wait together to go to their planes.
const BATCH: usize = 64;

/// Elements that are worth another thread.
const GRAIN: usize = 1 << 14;

/// What a window gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summary {
    /// The value where the keys are greatest: at the first of equals, or at the last NaN.
    Max,
    /// The mean of the positions that it covers, with or without those in the padding.
    Average {
        /// Whether padding counts, as zeros. There is as much after an axis as before it.
        padding: bool,
    },
}

/// One window in all three axes.
struct Window {
    first: usize,
    taps: [usize; 3],
    divisor: f64,
}

// These are macros because a closure would not be compiled for its caller's instruction set.
macro_rules! each_window {
    ($pool:ident, |$window:ident| $body:block) => {
        for deep in &$pool.spans[0] {
            for down in &$pool.spans[1] {
                for across in &$pool.spans[2] {
                    let $window = Window {
                        first: deep.first + down.first + across.first,
                        taps: [deep.taps, down.taps, across.taps],
                        divisor: deep.share * down.share * across.share,
                    };
                    $body
                }
            }
        }
    };
}

macro_rules! each_row {
    ($pool:ident, $window:ident, |$row:ident| $body:block) => {
        for z in 0..$window.taps[0] {
            for y in 0..$window.taps[1] {
                let $row = $window.first + z * $pool.steps[0] + y * $pool.steps[1];
                $body
            }
        }
    };
}

/// A pooling or its transpose. An average is of f32 or f64, and a maximum also of i64.
///
/// Its inputs are contiguous: the values, and for a maximum the keys, which have the unpooled shape.
#[derive(Clone, Debug)]
pub struct Pool {
    dense: Dense,
    summary: Summary,
    transposed: bool,
    /// The positions in a plane before pooling, and after.
    positions: [usize; 2],
    spans: [Vec<Span>; 3],
    /// The elements from one tap to the next.
    steps: [usize; 3],
}

/// Some planes of each operand and of the result.
struct Planes<'a, T> {
    values: &'a [T],
    keys: &'a [T],
    out: &'a mut [T],
}

impl Pool {
    /// Pools the last `rank` axes of `operands` to the sizes `result`, or does the transpose.
    pub fn new(
        operands: &[(DType, &Layout)],
        result: &[usize],
        rank: usize,
        (summary, windows): (Summary, Windows),
        transposed: bool,
    ) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("a pooling of {operands:?}"));
        let dense = Dense::new(operands, result).ok_or_else(refuse)?;
        let given = operands[0].1.dims();
        let (fine, coarse) = if transposed { (result, given) } else { (given, result) };
        let fits = match (summary, dense.dtype, operands) {
            (Summary::Max, DType::F32 | DType::F64 | DType::I64, [_, keys]) => {
                keys.1.dims() == fine
            }
            (Summary::Average { .. }, DType::F32 | DType::F64, [_]) => true,
            _ => false,
        };
        let lead = fine.len().checked_sub(rank).filter(|_| fits && fine.len() == coarse.len());
        let lead = lead.filter(|&lead| fine[..lead] == coarse[..lead]).ok_or_else(refuse)?;
        let (sizes, places) =
            three(&fine[lead..]).zip(three(&coarse[lead..])).ok_or_else(refuse)?;
        let positions = [volume(&sizes), volume(&places)];
        let (spans, steps) = match coarse.contains(&0) {
            true => Default::default(),
            false if summary == Summary::Max && positions[0] > u32::MAX as usize => {
                return Err(refuse());
            }
            false => {
                let padded = summary == Summary::Average { padding: true };
                windows.spans([sizes, places], padded)?.ok_or_else(refuse)?
            }
        };
        Ok(Self { dense, summary, transposed, positions, spans, steps })
    }

    /// Divides the planes among threads. `group` gets up to [`LANES`] of them with room to lay
    /// them across lanes, or one with no room.
    fn each_group<T: Pod + Send + Sync>(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        out: &mut [u8],
        group: fn(&Self, Cpu, Planes<'_, T>, &mut [[T; LANES]]),
    ) {
        let (out, [fine, coarse]) = (cast_slice_mut::<u8, T>(out), self.positions);
        let [values, keys] = array::from_fn(|index| self.dense.read::<T>(inputs, index));
        let [given, made] = if self.transposed { [coarse, fine] } else { [fine, coarse] };
        let planes = out.len() / made;
        let cpu = cpu.for_work(planes * (fine + coarse), GRAIN);
        let width = if fine <= LARGEST && planes >= FEWEST { LANES } else { 1 };
        let each = planes.div_ceil(4 * cpu.threads()).next_multiple_of(width);
        let each = each.min(planes.div_ceil(cpu.threads()));
        let room = if width > 1 { fine } else { 0 };
        cpu.for_each_part(Chunks::new(out, each * made), |task, out| {
            Scratch::with(Scratch::room::<[T; LANES]>(room), |mut scratch| {
                let lanes = scratch.take::<[T; LANES]>(room);
                if out.len() < width * made {
                    lanes.fill([T::zeroed(); LANES]);
                }
                for (index, out) in out.chunks_mut(width * made).enumerate() {
                    let (first, count) = (task * each + index * width, out.len() / made);
                    let values = &values[first * given..][..count * given];
                    let keys = keys.get(first * fine..(first + count) * fine).unwrap_or_default();
                    group(self, cpu, Planes { values, keys, out }, lanes);
                }
            });
        });
    }

    fn maxima<T: Lane>(&self, cpu: Cpu, planes: Planes<'_, T>, lanes: &mut [[T; LANES]]) {
        let (Planes { values, keys, out }, [fine, coarse]) = (planes, self.positions);
        if self.transposed {
            out.fill(T::default());
        } else if std::ptr::eq(values, keys) && !lanes.is_empty() {
            let count = keys.len() / fine;
            interleave(cpu, (keys, fine), count, lanes);
            let mut deliver = |first: usize, maxima: &[[T; LANES]]| {
                separate(cpu, maxima, (&mut out[first..], coarse), count);
            };
            return dispatch!(cpu, _ => self.greatest(lanes, &mut deliver));
        }
        let mut deliver = |first: usize, winners: &[u32], width: usize| {
            for plane in 0..keys.len() / fine {
                let winners = winners.chunks_exact(width).map(|lanes| lanes[plane] as usize);
                if self.transposed {
                    let out = &mut out[plane * fine..][..fine];
                    for (at, &value) in winners.zip(&values[plane * coarse + first..]) {
                        out[at] = out[at].plus(value);
                    }
                } else {
                    let values = &values[plane * fine..][..fine];
                    for (at, out) in winners.zip(&mut out[plane * coarse + first..]) {
                        *out = values[at];
                    }
                }
            }
        };
        if lanes.is_empty() {
            return self.winners::<T, 1>(keys.as_chunks().0, &mut deliver);
        }
        interleave(cpu, (keys, fine), keys.len() / fine, lanes);
        dispatch!(cpu, _ => self.winners(lanes, &mut deliver));
    }

    /// Gives `deliver` the first of some windows, and where each lane of each has its maximum.
    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn winners<T: Lane, const L: usize>(
        &self,
        keys: &[[T; L]],
        deliver: &mut dyn FnMut(usize, &[u32], usize),
    ) {
        let (mut batch, mut done) = ([[0; L]; BATCH], 0);
        each_window!(self, |window| {
            let (mut best, mut winner) = (keys[window.first], [window.first as u32; L]);
            each_row!(self, window, |row| {
                for tap in 0..window.taps[2] {
                    let at = row + tap * self.steps[2];
                    let keys = keys[at];
                    for lane in 0..L {
                        let wins = (keys[lane] > best[lane]) | (keys[lane] != keys[lane]);
                        best[lane] = if wins { keys[lane] } else { best[lane] };
                        winner[lane] = if wins { at as u32 } else { winner[lane] };
                    }
                }
            });
            batch[done % BATCH] = winner;
            done += 1;
            if done % BATCH == 0 || done == self.positions[1] {
                let waiting = (done - 1) % BATCH + 1;
                deliver(done - waiting, batch[..waiting].as_flattened(), L);
            }
        });
    }

    /// Gives `deliver` the first of some windows, and the keys at their [`winners`](Self::winners).
    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn greatest<T: Lane>(
        &self,
        keys: &[[T; LANES]],
        deliver: &mut dyn FnMut(usize, &[[T; LANES]]),
    ) {
        let (mut batch, mut done) = ([[T::default(); LANES]; BATCH], 0);
        each_window!(self, |window| {
            let mut best = keys[window.first];
            each_row!(self, window, |row| {
                for tap in 0..window.taps[2] {
                    for (best, key) in best.iter_mut().zip(keys[row + tap * self.steps[2]]) {
                        *best = if (key > *best) | (key != key) { key } else { *best };
                    }
                }
            });
            batch[done % BATCH] = best;
            done += 1;
            if done % BATCH == 0 || done == self.positions[1] {
                let waiting = (done - 1) % BATCH + 1;
                deliver(done - waiting, &batch[..waiting]);
            }
        });
    }

    /// The divisor of an average whose only window is its whole plane, in one row.
    fn global_divisor(&self) -> Option<f64> {
        let [[deep], [down], [across]] = self.spans.each_ref().map(Vec::as_slice) else {
            return None;
        };
        let is_whole = across.taps == self.positions[0] && self.summary != Summary::Max;
        is_whole.then_some(deep.share * down.share * across.share)
    }

    fn global<T: Float>(&self, cpu: Cpu, inputs: &[&[u8]], out: &mut [u8], divisor: f64) {
        let (values, out) = (self.dense.read::<T>(inputs, 0), cast_slice_mut::<u8, T>(out));
        let (fine, planes) = (self.positions[0], values.len().min(out.len()));
        let cpu = cpu.for_work(planes * fine, 2 * GRAIN);
        let each = planes.div_ceil(cpu.threads());
        let made = if self.transposed { fine } else { 1 };
        cpu.for_each_part(Chunks::new(out, each * made), |task, out| {
            dispatch!(cpu, _ => if self.transposed {
                for (out, &mean) in out.chunks_exact_mut(fine).zip(&values[task * each..]) {
                    out.fill(T::of(0.0) + mean / T::of(divisor));
                }
            } else {
                sum_rows(&values[task * each * fine..], fine, out);
                out.iter_mut().for_each(|sum| *sum = *sum / T::of(divisor));
            });
        });
    }

    fn averages<T: Float>(&self, cpu: Cpu, planes: Planes<'_, T>, lanes: &mut [[T; LANES]]) {
        let (Planes { values, out, .. }, [fine, coarse]) = (planes, self.positions);
        match (self.transposed, lanes.is_empty()) {
            (false, true) => self.gather::<T, 1>(values.as_chunks().0, &mut |first, means| {
                out[first..][..means.len()].copy_from_slice(means.as_flattened());
            }),
            (true, true) => self.scatter::<T, 1>(out.as_chunks_mut().0, &mut |first, means| {
                means.copy_from_slice(values[first..][..means.len()].as_chunks().0);
            }),
            (false, false) => {
                let count = values.len() / fine;
                interleave(cpu, (values, fine), count, lanes);
                let mut deliver = |first: usize, means: &[[T; LANES]]| {
                    separate(cpu, means, (&mut out[first..], coarse), count);
                };
                dispatch!(cpu, _ => self.gather(lanes, &mut deliver));
            }
            (true, false) => {
                let count = values.len() / coarse;
                let mut fetch = |first: usize, means: &mut [[T; LANES]]| {
                    interleave(cpu, (&values[first..], coarse), count, means);
                };
                dispatch!(cpu, _ => self.scatter(lanes, &mut fetch));
                separate(cpu, lanes, (out, fine), count);
            }
        }
    }

    /// Gives `deliver` the first of some windows, and their means.
    #[inline(always)]
    fn gather<T: Float, const L: usize>(
        &self,
        values: &[[T; L]],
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
                        add(&mut sum, values[at]);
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

impl Kernel for Pool {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.dense.footprint.check(inputs, outputs)?;
        let out = &mut *outputs[0];
        if let Some(divisor) = self.global_divisor() {
            match self.dense.dtype {
                DType::F32 => self.global::<f32>(cpu, inputs, out, divisor),
                _ => self.global::<f64>(cpu, inputs, out, divisor),
            }
            return Ok(());
        }
        match (self.summary, self.dense.dtype) {
            _ if self.spans[0].is_empty() => out.fill(0),
            (Summary::Max, DType::F32) => self.each_group(cpu, inputs, out, Self::maxima::<f32>),
            (Summary::Max, DType::F64) => self.each_group(cpu, inputs, out, Self::maxima::<f64>),
            (Summary::Max, _) => self.each_group(cpu, inputs, out, Self::maxima::<i64>),
            (_, DType::F32) => self.each_group(cpu, inputs, out, Self::averages::<f32>),
            _ => self.each_group(cpu, inputs, out, Self::averages::<f64>),
        }
        Ok(())
    }
}

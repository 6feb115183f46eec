//! Maximum and average pooling, and their transposes.
//!
//! Planes are taken [`LANES`] at a time and laid across the lanes of a vector, so that every shape
//! of window is vectorised. A few planes, or very large ones, take the same steps one at a time.
//! Channels that come last in memory lie across lanes already.
//!
//! An average sums each row of its window in turn, in blocks of [`DEPTH`](crate::matmul::DEPTH), adds those sums in turn,
//! and divides. Whole rows that follow one another count as one, and a window that is its whole plane
//! is summed as a [reduction](crate::reduction) is. A transpose adds what each window
//! gives in the windows' row-major order.

use std::mem;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu};
use lawgrad_shape::{AxisSet, Dims, Layout, Permutation, Shape};
use lawgrad_storage::DType;
use smallvec::SmallVec;

use super::{
    Dense, interleave, three, volume,
    windows::{Span, Windows},
};
use crate::{
    Code, Error, Fold, Formula, Kernel, Reduction, scratch::Scratch, transposition::transpose,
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

mod averages;
mod maxima;

/// A pooling or its transpose. An average is of f32 or f64, and a maximum also of i64.
///
/// Its inputs are contiguous: the values, and for a maximum the keys, which have the unpooled shape.
/// The keys, or the values of an average, may instead have 16 or more channels last in memory. So may the
/// values of a maximum that are its keys.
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
    /// The channels of the operand that windows slide over, if they come last.
    channels: Option<usize>,
    has_turned_values: bool,
    /// For an average whose only window is its whole plane, the sums of those.
    sums: Option<Reduction>,
}

/// Some planes of each operand and of the result.
struct Planes<'a, T> {
    values: &'a [T],
    /// Those that windows slide over: the keys, or an average's values.
    lanes: Lanes<'a, T>,
    /// Whether those are the values too.
    are_values: bool,
    out: &'a mut [T],
}

/// Planes that lie side by side.
#[derive(Clone, Copy)]
struct Lanes<'a, T> {
    cells: &'a [T],
    /// The elements from one position to the next.
    pitch: usize,
    /// The lanes before the first plane's. They hold anything, as do those after the last plane's.
    skip: usize,
}

impl<T: Pod> Lanes<'_, T> {
    #[inline(always)]
    fn at<const L: usize>(self, position: usize) -> [T; L] {
        *self.cells[position * self.pitch..].first_chunk().expect("a position has all its lanes")
    }

    /// Moves `results`, which are in these lanes, to `count` planes that lie `step` apart.
    fn separate(
        self,
        cpu: Cpu,
        results: &[[T; LANES]],
        (planes, step): (&mut [T], usize),
        count: usize,
    ) {
        let (from, to) = (cast_slice(&results.as_flattened()[self.skip..]), cast_slice_mut(planes));
        transpose(cpu, size_of::<T>(), (from, LANES), (to, step), [results.len(), count]);
    }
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
        let slid = *operands.last().ok_or_else(refuse)?;
        let may_turn = summary == Summary::Max || !transposed;
        let turned = channels_last(slid.1, rank).filter(|_| may_turn && !slid.1.is_contiguous());
        let in_memory = operands.iter().enumerate().map(|(index, &(dtype, layout))| {
            let is_slid = layout == slid.1 && (index > 0 || !transposed);
            (dtype, turned.as_ref().filter(|_| is_slid).unwrap_or(layout))
        });
        let dense =
            Dense::new(&in_memory.collect::<SmallVec<[_; 2]>>(), result).ok_or_else(refuse)?;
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
        let has_turned_values = !operands[0].1.is_contiguous();
        let channels = turned.map(|_| fine[lead - 1]);
        let mut pool = Self {
            dense,
            summary,
            transposed,
            positions,
            spans,
            steps,
            channels,
            has_turned_values,
            sums: None,
        };
        if pool.global_divisor().is_some() && !transposed {
            let planes =
                Shape::new(&[&fine[..lead], &positions[..1]].concat()).map_err(|_| refuse())?;
            let (layout, mut terms) =
                (slid.1.reshape(&planes).ok_or_else(refuse)?, Formula::default());
            let term = terms.input(slid.0);
            terms.output(term)?;
            let (axis, terms) = (AxisSet::from_bits(1 << lead), Code::new(terms).into());
            pool.sums = Some(Reduction::new(Fold::Sum, axis, terms, &planes, &[layout])?);
        }
        Ok(pool)
    }

    /// Divides the planes among threads. `group` gets up to [`LANES`] of them across lanes, or one
    /// alone. For the transpose of an average it gets room for lanes instead, unless the plane is alone.
    fn each_group<T: Pod + Send + Sync>(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        out: &mut [u8],
        group: fn(&Self, Cpu, Planes<'_, T>, &mut [[T; LANES]]),
    ) {
        let (out, [fine, coarse]) = (cast_slice_mut::<u8, T>(out), self.positions);
        let values = self.dense.read::<T>(inputs, 0);
        let slid = self.dense.read::<T>(inputs, usize::from(self.summary == Summary::Max));
        let spreads = self.transposed && self.summary != Summary::Max;
        let are_values = !self.transposed && std::ptr::eq(values, slid);
        let [given, made] = if self.transposed { [coarse, fine] } else { [fine, coarse] };
        let planes = out.len() / made;
        let cpu = cpu.for_work(planes * (fine + coarse), GRAIN);
        let is_wide = self.channels.is_some() || (fine <= LARGEST && planes >= FEWEST);
        let width = if is_wide { LANES } else { 1 };
        let each =
            planes.div_ceil(4 * cpu.threads()).next_multiple_of(self.channels.unwrap_or(width));
        let each = each.min(planes.div_ceil(cpu.threads()));
        let room = if is_wide && self.channels.is_none() { fine } else { 0 };
        cpu.for_each_part(Chunks::new(out, each * made), |task, mut rest| {
            Scratch::with(Scratch::room::<[T; LANES]>(room), |mut scratch| {
                let (room, mut first) = (scratch.take::<[T; LANES]>(room), task * each);
                if rest.len() < width * made {
                    room.fill([T::zeroed(); LANES]);
                }
                while !rest.is_empty() {
                    let beside =
                        self.channels.map_or(width, |channels| channels - first % channels);
                    let out;
                    let count = width.min(beside).min(rest.len() / made);
                    (out, rest) = mem::take(&mut rest).split_at_mut(count * made);
                    let own = |cells, pitch, skip| (Lanes { cells, pitch, skip }, &mut [][..]);
                    let (lanes, room) = match self.channels {
                        _ if spreads => (own(&[], 0, 0).0, &mut *room),
                        Some(channels) => {
                            // The last lanes step back, so as not to run into the next position.
                            let lane = (first % channels).min(channels - LANES);
                            let start = first / channels * channels * fine + lane;
                            own(&slid[start..], channels, first % channels - lane)
                        }
                        None if is_wide => {
                            interleave(cpu, (&slid[first * fine..], fine), count, room);
                            own(room.as_flattened(), LANES, 0)
                        }
                        None => own(&slid[first * fine..], 1, 0),
                    };
                    let values = &values[first * given..][..count * given];
                    group(self, cpu, Planes { values, lanes, are_values, out }, room);
                    first += count;
                }
            });
        });
    }
}

/// `layout` with the axis before its last `rank` moved to the end, if it is contiguous so and that
/// axis fills the lanes.
fn channels_last(layout: &Layout, rank: usize) -> Option<Layout> {
    let mut order: Dims<isize> = (0..layout.rank() as isize).collect();
    order[layout.rank().checked_sub(rank + 1)?..].rotate_left(1);
    layout
        .permute(&Permutation::new(&order, order.len()).ok()?)
        .ok()
        .filter(|moved| moved.is_contiguous() && moved.dims().last() >= Some(&LANES))
}

impl Kernel for Pool {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.dense.footprint.check(inputs, outputs)?;
        let out = &mut *outputs[0];
        if let Some(divisor) = self.global_divisor() {
            return match self.dense.dtype {
                DType::F32 => self.global::<f32>(cpu, inputs, out, divisor),
                _ => self.global::<f64>(cpu, inputs, out, divisor),
            };
        }
        if self.has_turned_values && !std::ptr::eq(inputs[0], inputs[inputs.len() - 1]) {
            return Err(Error::Unsupported(
                "a maximum of other values with their channels last".into(),
            ));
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

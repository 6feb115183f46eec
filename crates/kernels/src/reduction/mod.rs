//! Reductions along one axis, in an order that depends only on each term's index.
//!
//! Terms are taken in blocks of [`BLOCK`]. In a block, each of 16 lanes starts from the identity and
//! takes every 16th term in turn; then lane `i` takes lane `i + 8`, then `i + 4`, `i + 2` and
//! `i + 1`. Blocks are joined as a binary tree: 0 with 1, 2 with 3, and so on, level by level.
//!
//! Several axes may be reduced at once where no order changes the result. A [`Cumulation`] gives
//! every partial result along an axis, in an order of its own.

mod cumulation;
mod direct;
mod fold;

use std::{cmp::Reverse, ops::Range, sync::Arc};

use lawgrad_runtime::{Blocks, Chunks, Cpu};
use lawgrad_shape::{AxisSet, Dims, Layout, Permutation, Shape};

pub(crate) use self::fold::{RunningSum, accumulate, fold_row};
pub use self::{
    cumulation::{Cumulation, Running},
    fold::Fold,
};
use self::{
    direct::Direct,
    fold::{Folder, LONG_ROW},
};
use crate::{
    Code, Error, Kernel,
    elementwise::{GRAIN, Machine, STRIP, Walk},
    error::FirstError,
    footprint::Footprint,
    scratch::Scratch,
};

/// The terms in a block.
pub const BLOCK: usize = 512;

/// The lanes in a block.
pub const LANES: usize = 16;

/// Up to this many neighbouring results, the terms of a block are read as one run.
const NARROW: usize = 256;

/// From this many neighbouring results on, the lanes of a block are too many for the first-level cache.
const WIDE: usize = 128;

/// The most neighbouring results that are made at once.
const BAND: usize = 2048;

/// The most terms that a prologue computes at once.
const COMPUTED: usize = 4 * BLOCK;

/// The most partial results of threads that share one axis.
const PARTIALS: usize = 4 * BAND;

/// A [`Fold`] along axes of what a prologue computes. The result is contiguous.
#[derive(Clone, Debug)]
pub struct Reduction {
    folder: Folder,
    prologue: Arc<Code>,
    /// What does without the prologue, and where each of its factors starts.
    direct: Option<(Direct, [usize; 2])>,
    /// Over `outer * terms * inner` elements, in that order.
    walk: Walk,
    outer: usize,
    terms: usize,
    inner: usize,
    footprint: Footprint,
}

impl Reduction {
    /// Folds `axes` of `shape`: only one, for a sum or a product of floats. `prologue` has one
    /// output, and each of its `inputs` has `shape`.
    pub fn new(
        fold: Fold,
        axes: AxisSet,
        prologue: Arc<Code>,
        shape: &Shape,
        inputs: &[Layout],
    ) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("{fold:?} of axes {axes} of {shape}"));
        let &[term] = &prologue.formula.outputs[..] else { return Err(refuse()) };
        let (dtype, sizes) = (prologue.formula.dtype(term), shape.dims());
        let is_ordered = dtype.is_float() && matches!(fold, Fold::Sum | Fold::Product);
        if axes.iter().next_back().is_none_or(|last| last >= sizes.len())
            || (is_ordered && axes.len() > 1)
        {
            return Err(refuse());
        }
        let folder = Folder::new(fold, dtype).ok_or_else(refuse)?;
        prologue.formula.check_sources(None, false)?;
        let mut footprint = Footprint::default();
        let mut walk = prologue.walk(shape, inputs, &mut footprint)?;
        let (order, place) = memory_order(sizes, axes, inputs);
        if !order.is_sorted() && !inputs.is_empty() {
            let order: Dims<isize> = order.iter().map(|&axis| axis as isize).collect();
            let order = Permutation::new(&order, shape.rank()).map_err(|_| refuse())?;
            let moved: Result<Vec<_>, _> =
                inputs.iter().map(|input| input.permute(&order)).collect();
            let moved = moved.map_err(|_| refuse())?;
            walk = Walk::new(moved[0].shape(), &prologue.formula.inputs, &moved);
        }
        let [outer, terms, inner] =
            [0..place, place..place + axes.len(), place + axes.len()..order.len()].map(|part| {
                order[part].iter().map(|&axis| sizes[axis]).fold(1, usize::saturating_mul)
            });
        footprint.writes(folder.width, outer.saturating_mul(inner));
        let direct = Direct::new(fold, &prologue.formula, term).filter(|_| walk.is_flat());
        let direct = direct.map(|direct| (direct, direct.inputs.map(|at| inputs[at].offset())));
        Ok(Self { folder, prologue, direct, walk, outer, terms, inner, footprint })
    }

    /// Whether whole lines are folded with no prologue.
    fn has_direct_lines(&self) -> bool {
        self.inner == 1
            && self.terms >= LONG_ROW
            && self.direct.is_some_and(|(direct, _)| direct.lines.is_some())
    }

    /// Runs `body` with a thread's working memory.
    fn work(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        body: impl FnOnce(&mut Worker<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let band = self.inner.min(BAND) * self.folder.width;
        let levels = self.terms.div_ceil(BLOCK).ilog2() as usize + 2;
        let pieces = [COMPUTED * self.folder.width, LANES * band, levels * band];
        let room: usize = pieces.map(Scratch::room::<u8>).iter().sum();
        Scratch::with(room + Machine::room(&self.prologue, &self.walk), |mut scratch| {
            let [strip, lanes, tree] = pieces.map(|bytes| scratch.take(bytes));
            let machine = Machine::new(cpu, &self.prologue, &self.walk, inputs, &mut scratch);
            let reach = match (self.prologue.is_copy(), self.walk.is_flat()) {
                _ if self.has_direct_lines() => usize::MAX,
                (true, true) => usize::MAX,
                (true, false) => STRIP,
                (false, _) => COMPUTED,
            };
            body(&mut Worker { cpu, reduction: self, inputs, machine, reach, strip, lanes, tree })
        })
    }

    /// Shares the axis itself among threads. Each takes a whole subtree of blocks.
    fn run_in_segments(&self, cpu: Cpu, inputs: &[&[u8]], out: &mut [u8]) -> Result<(), Error> {
        let (results, width) = (self.outer * self.inner, self.folder.width);
        let most = (PARTIALS / results).min(8 * cpu.threads());
        let step = self.terms.div_ceil(most).next_power_of_two().max(BLOCK);
        let mut memory = [0u64; PARTIALS];
        let partials = bytemuck::cast_slice_mut(&mut memory);
        let partials = &mut partials[..self.terms.div_ceil(step) * out.len()];
        let first_error = FirstError::default();
        cpu.for_each_part(Chunks::new(partials, out.len()), |part, partial| {
            let terms = part * step..self.terms.min((part + 1) * step);
            let outcome = self.work(cpu, inputs, |worker| {
                let mut groups = partial.chunks_mut(self.inner * width).enumerate();
                groups.try_for_each(|(group, out)| worker.fold(group, terms.clone(), 0, out))
            });
            first_error.record(part, outcome);
        });
        self.folder.join_tree(cpu, partials, out.len());
        out.copy_from_slice(&partials[..out.len()]);
        first_error.into_result()
    }
}

impl Kernel for Reduction {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        let (out, width) = (&mut *outputs[0], self.folder.width);
        if self.terms == 0 || out.is_empty() {
            self.folder.reset(out);
            return Ok(());
        }
        let cpu = cpu.for_work(self.walk.count.saturating_mul(self.prologue.cost()), 2 * GRAIN);
        let threads = cpu.threads();
        // Whole rows stream from memory much faster than a thread's share of their columns does.
        let segments = (PARTIALS / (self.outer * self.inner)).min(self.terms.div_ceil(BLOCK));
        let streams =
            self.direct.is_some() && self.outer == 1 && self.inner <= BAND && segments >= threads;
        let few = self.outer < 4 * threads && self.outer * self.inner <= NARROW;
        if threads > 1 && (few || streams) && self.terms > BLOCK {
            return self.run_in_segments(cpu, inputs, out);
        }
        let across = if self.inner > NARROW { threads.div_ceil(self.outer) } else { 1 };
        let step = [self.outer.div_ceil(threads), self.inner.div_ceil(across).next_multiple_of(16)];
        let first_error = FirstError::default();
        let parts = Blocks::new(out, self.inner * width, [step[0], step[1] * width]);
        cpu.for_each_part(parts, |part, mut block| {
            let (groups, column) = (block.rows(), block.columns().start / width);
            let outcome = self.work(cpu, inputs, |worker| {
                let is_short = self.inner == 1 || (self.inner <= NARROW && self.terms <= BLOCK);
                if is_short && self.terms * self.inner <= worker.reach {
                    return worker.fold_short(groups.clone(), block.whole_rows(groups));
                }
                for group in groups {
                    for (band, out) in block.row(group).chunks_mut(BAND * width).enumerate() {
                        worker.fold(group, 0..self.terms, column + band * BAND, out)?;
                    }
                }
                Ok(())
            });
            first_error.record(part, outcome);
        });
        first_error.into_result()
    }
}

/// An order of all axes that follows the memory of the first input that moves along `axes`, and
/// where those start in it. They are side by side, and the others keep their order.
fn memory_order(sizes: &[usize], axes: AxisSet, inputs: &[Layout]) -> (Dims, usize) {
    let mut order: Dims = axes.complement(sizes.len()).iter().collect();
    let mut reduced: Dims = axes.iter().collect();
    let moves = |strides: &&[isize]| axes.iter().any(|axis| strides[axis] != 0);
    let place = match inputs.iter().map(Layout::strides).find(moves) {
        None => reduced[0],
        Some(strides) => {
            let step = |axis: usize| {
                if sizes[axis] == 1 { usize::MAX } else { strides[axis].unsigned_abs() }
            };
            reduced.sort_by_key(|&axis| Reverse(step(axis)));
            let least = step(reduced[reduced.len() - 1]);
            let is_inner = |&&other: &&usize| sizes[other] == 1 || step(other) < least;
            order.len() - order.iter().rev().take_while(is_inner).count()
        }
    };
    order.insert_from_slice(place, &reduced);
    (order, place)
}

struct Worker<'a> {
    cpu: Cpu,
    reduction: &'a Reduction,
    inputs: &'a [&'a [u8]],
    machine: Machine<'a>,
    /// The most elements that one read gives.
    reach: usize,
    strip: &'a mut [u8],
    lanes: &'a mut [u8],
    /// Results of subtrees that wait for their right neighbours, largest first.
    tree: &'a mut [u8],
}

impl<'a> Worker<'a> {
    /// The direct loops, and their factors from the walk's element `start` on.
    fn direct(&self, start: usize) -> Option<(Direct, [&'a [u8]; 2])> {
        let (direct, offsets) = self.reduction.direct?;
        let factor = |side: usize| {
            &self.inputs[direct.inputs[side]][(offsets[side] + start) * direct.width..]
        };
        Some((direct, [factor(0), factor(1)]))
    }

    /// Folds lines of `terms` from the walk's element `start` on, if no prologue is needed for it.
    fn fold_lines(&self, start: usize, terms: usize, out: &mut [u8]) -> Option<()> {
        let (direct, factors) = self.direct(start).filter(|_| self.reduction.has_direct_lines())?;
        direct.lines.map(|lines| lines(self.cpu, factors, terms, out))
    }

    /// Folds groups that are each one block or one row, and fit in one read.
    fn fold_short(&mut self, groups: Range<usize>, out: &mut [u8]) -> Result<(), Error> {
        let Reduction { ref folder, terms, inner, .. } = *self.reduction;
        let at_once = (self.reach / (terms * inner)).min(groups.len());
        let mut start = groups.start * terms * inner;
        if self.fold_lines(start, terms, out).is_some() {
            return Ok(());
        }
        for out in out.chunks_mut(at_once * inner * folder.width) {
            let end = start + out.len() / folder.width * terms;
            let run = self.machine.read(start..end, self.strip)?;
            folder.fold_blocks(self.cpu, run, [terms, inner], self.lanes, out);
            start = end;
        }
        Ok(())
    }

    /// Folds `terms` of one group, for as many neighbouring results from `column` on as `out` holds.
    fn fold(
        &mut self,
        group: usize,
        terms: Range<usize>,
        column: usize,
        out: &mut [u8],
    ) -> Result<(), Error> {
        let (folder, bytes) = (&self.reduction.folder, out.len());
        let first = group * self.reduction.terms + terms.start;
        if self.reduction.inner == 1 && self.fold_lines(first, terms.len(), out).is_some() {
            return Ok(());
        }
        // Along a row, a whole subtree of blocks is taken as one.
        let span = if self.reduction.inner == 1 { 1 << self.reach.ilog2() } else { BLOCK };
        let (mut depth, blocks) = (0, terms.len().div_ceil(span));
        for block in 0..blocks {
            let first = terms.start + block * span;
            let start = (group * self.reduction.terms + first) * self.reduction.inner + column;
            self.fold_block(
                start,
                span.min(terms.end - first),
                depth * bytes..(depth + 1) * bytes,
            )?;
            let joins = if block + 1 == blocks { depth } else { block.trailing_ones() as usize };
            for _ in 0..joins {
                depth -= 1;
                folder.join_tree(self.cpu, &mut self.tree[depth * bytes..][..2 * bytes], bytes);
            }
            depth += 1;
        }
        out.copy_from_slice(&self.tree[..bytes]);
        Ok(())
    }

    /// Folds the block of `terms` that starts at the walk's element `start` into `tree[slot]`.
    fn fold_block(&mut self, start: usize, terms: usize, slot: Range<usize>) -> Result<(), Error> {
        let Reduction { ref folder, inner, .. } = *self.reduction;
        // Where whole rows lie end to end, all the lanes are as one.
        let is_whole = slot.len() == inner * folder.width;
        let direct = self.direct(start);
        let (cpu, width, out) = (self.cpu, folder.width, &mut self.tree[slot]);
        let is_long = direct.is_some() && inner >= WIDE && terms >= LONG_ROW;
        if inner <= NARROW && terms * inner <= self.reach && !is_long {
            let run = self.machine.read(start..start + terms * inner, self.strip)?;
            folder.fold_blocks(cpu, run, [terms, inner], self.lanes, out);
            return Ok(());
        }
        let extent = (terms - 1) * inner + out.len() / width;
        if let Some(fold) =
            folder.tiles([terms, out.len() / width]).filter(|_| self.reach == usize::MAX)
        {
            fold(cpu, self.machine.read(start..start + extent, self.strip)?, inner, out);
            return Ok(());
        }
        let lanes = &mut self.lanes[..LANES.min(terms) * out.len()];
        folder.reset(lanes);
        if let Some((direct, factors)) = direct {
            let add = |first: usize, rows: usize, lane: &mut [u8]| {
                let factors = factors.map(|factor| &factor[first * inner * direct.width..]);
                (direct.rows)(cpu, factors, [rows, LANES * inner], lane);
            };
            if is_whole {
                add(0, terms / LANES, lanes);
                add(terms / LANES * LANES, 1, &mut lanes[..terms % LANES * out.len()]);
            } else {
                for (index, lane) in lanes.chunks_mut(out.len()).enumerate() {
                    add(index, (terms - index).div_ceil(LANES), lane);
                }
            }
            folder.join_lanes(cpu, lanes, out);
            return Ok(());
        }
        let mut add = |from: usize, lanes: &mut [u8]| {
            let step = self.reach.min(lanes.len() / width);
            lanes.chunks_mut(step * width).enumerate().try_for_each(|(piece, lanes)| {
                let from = from + piece * step;
                let run = self.machine.read(from..from + lanes.len() / width, self.strip)?;
                folder.accumulate(cpu, lanes, run);
                Ok(())
            })
        };
        if inner <= NARROW {
            for first in (0..terms).step_by(LANES) {
                add(start + first * inner, &mut lanes[..LANES.min(terms - first) * out.len()])?;
            }
        } else {
            // Lane by lane, so that the lane being added to stays in the first-level cache.
            for (index, lane) in lanes.chunks_mut(out.len()).enumerate() {
                (index..terms)
                    .step_by(LANES)
                    .try_for_each(|term| add(start + term * inner, lane))?;
            }
        }
        folder.join_lanes(cpu, lanes, out);
        Ok(())
    }
}

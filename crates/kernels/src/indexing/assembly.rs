//! A tensor put together from pieces: concatenations, borders, and the gradients of slices.
//!
//! The output is made a block at a time, so that it is written while it is in cache however many
//! pieces meet in it.

use std::ops::{Add, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu, dispatch};
use lawgrad_shape::{Dims, Layout, LoopNest, Shape, Window};
use lawgrad_storage::DType;
use lawgrad_transforms::engine::{self, BYTES_PER_THREAD};

use crate::{
    Error, Kernel,
    axes::{Strides, by_width, copy_run},
    elementwise::first_step,
    footprint::Footprint,
    reduction::accumulate,
};

/// The least bytes in a block, and those for each piece, which pay for finding its part of one.
const BLOCK: usize = 256 << 10;
const BLOCK_PER_PIECE: usize = 32 << 10;

/// The most elements that are added at once through the stack.
const STAGE: usize = 512;

/// A shorter row is not worth a vector loop.
const MIN_ROW: usize = 16;

/// How the pieces of an [`Assembly`] make its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joining {
    /// Each is copied to its place, in turn. Where there is none, the output is zero.
    Copy,
    /// Each is added to its place, in turn, in an output that starts as `+0.0`. They are floats.
    Add,
}

#[derive(Clone, Debug)]
struct Piece {
    source: Layout,
    /// Its place in the output, with no stride below zero.
    target: Layout,
    /// The first position and the step of that along each axis.
    places: Dims<[usize; 2]>,
}

/// Each input, in a window of a contiguous output. Copied pieces may not overlap.
#[derive(Clone, Debug)]
pub struct Assembly {
    dtype: DType,
    joining: Joining,
    whole: Layout,
    pieces: Vec<Piece>,
    /// Whether the output needs no zeros first.
    covered: bool,
    /// An axis, and how many of its positions make a block. Without it the output is one block.
    blocks: Option<(usize, usize)>,
    footprint: Footprint,
}

impl Assembly {
    /// Joins `pieces` into a `dtype` output of `shape`. Each has a window on every axis.
    pub fn new<'a>(
        joining: Joining,
        dtype: DType,
        shape: &Shape,
        pieces: impl IntoIterator<Item = (&'a Layout, Dims<Window>)>,
    ) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("{joining:?} of these pieces in {shape}"));
        let (whole, mut footprint) = (Layout::from(shape.clone()), Footprint::default());
        let pieces = pieces.into_iter().map(|(layout, windows)| {
            footprint.reads(dtype, layout);
            Piece::new(layout, &windows, &whole).ok_or_else(refuse)
        });
        let pieces: Vec<Piece> = pieces.collect::<Result<_, _>>()?;
        footprint.writes(dtype.size(), whole.count());
        if joining == Joining::Add && !dtype.is_float() {
            return Err(refuse());
        }
        let cells = pieces.iter().map(|piece| piece.source.count()).fold(0, usize::saturating_add);
        let block = BLOCK.max(pieces.len().saturating_mul(BLOCK_PER_PIECE)) / dtype.size();
        // A transposition has blocks of its own, which are square.
        let turns = joining == Joining::Copy && pieces.iter().any(Piece::is_transposed);
        let steps = whole.strides().iter().map(|&stride| block / (stride as usize).max(1));
        let blocks = steps.enumerate().find(|&(_, positions)| positions > 0);
        let blocks = blocks.filter(|_| whole.count() > block && !turns);
        let covered = joining == Joining::Copy && cells == whole.count();
        Ok(Self { dtype, joining, whole, pieces, covered, blocks, footprint })
    }

    /// Makes the block `out`, which starts at the element `first` and has the positions `bounds` on
    /// the leading axes.
    fn block(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        bounds: &[Range<usize>],
        first: usize,
        out: &mut [u8],
    ) {
        if !self.covered {
            let step = out.len().div_ceil(cpu.for_work(out.len(), BYTES_PER_THREAD).threads());
            cpu.for_each_part(Chunks::new(out, step), |_, out| out.fill(0));
        }
        for (piece, input) in self.pieces.iter().zip(inputs) {
            let part;
            let (source, target) = if bounds.is_empty() {
                (&piece.source, &piece.target)
            } else {
                let Some(layouts) = piece.within(bounds, first) else { continue };
                part = layouts;
                (&part[0], &part[1])
            };
            match self.joining {
                Joining::Copy => {
                    engine::copy_into(cpu, self.dtype.size(), input, source, out, target)
                        .expect("the footprint was checked")
                }
                Joining::Add => self.add(cpu, input, source, out, target),
            }
        }
    }

    /// Adds each cell of `source` in `input` to the same cell of `target` in `out`.
    fn add(&self, cpu: Cpu, input: &[u8], source: &Layout, out: &mut [u8], target: &Layout) {
        let (mut sizes, width) = (Dims::from_slice(source.dims()), self.dtype.size());
        let mut strides = [source, target].map(|layout| Strides::from_slice(layout.strides()));
        // A narrow piece, such as a border, is taken along its length.
        if let Some(last) = sizes.len().checked_sub(1).filter(|&last| sizes[last] < MIN_ROW) {
            let longest = (0..=last).max_by_key(|&axis| sizes[axis]).unwrap_or(last);
            sizes.swap(longest, last);
            strides.iter_mut().for_each(|strides| strides.swap(longest, last));
        }
        let nest = Shape::new(&sizes)
            .and_then(|shape| LoopNest::new(&shape, &[&strides[0], &strides[1]]))
            .expect("the layouts have one shape");
        let (step, stride) = (nest.inner_strides()[0], nest.inner_strides()[1]);
        let mut stages = [[0u64; STAGE]; 2];
        let mut odometer = nest.odometer(&[source.offset(), target.offset()], 0..nest.count());
        while let Some(run) = odometer.next_run() {
            for done in (0..run.len).step_by(STAGE) {
                let bytes = STAGE.min(run.len - done) * width;
                let [terms, sums] = stages.each_mut().map(|x| &mut cast_slice_mut(x)[..bytes]);
                let from = run.offsets[0].wrapping_add_signed(done as isize * step);
                let to = run.offsets[1] + done * stride as usize;
                let terms = if step == 1 {
                    &input[from * width..][..bytes]
                } else {
                    copy_run(width, input, from, step, terms);
                    terms
                };
                if stride == 1 {
                    add(cpu, self.dtype, &mut out[to * width..][..bytes], terms);
                } else {
                    copy_run(width, out, to, stride, sums);
                    add(cpu, self.dtype, sums, terms);
                    by_width!(width, spread(sums, &mut out[to * width..], stride as usize));
                }
            }
        }
    }
}

/// Adds up to [`STAGE`] floats to as many.
fn add(cpu: Cpu, dtype: DType, sums: &mut [u8], terms: &[u8]) {
    match dtype {
        DType::F32 => {
            dispatch!(cpu, _ => accumulate(cast_slice_mut(sums), cast_slice(terms), f32::add));
        }
        DType::F64 => {
            dispatch!(cpu, _ => accumulate(cast_slice_mut(sums), cast_slice(terms), f64::add));
        }
        // Most pieces meet no other, and adding to `+0.0` changes only a `-0.0`.
        _ if sums.iter().fold(0, |bits, byte| bits | byte) == 0 => {
            let unsigned = |_, term: u16| if term == 0x8000 { 0 } else { term };
            dispatch!(cpu, _ => accumulate(cast_slice_mut(sums), cast_slice(terms), unsigned));
        }
        _ => {
            let mut wide = [[0f32; STAGE]; 2];
            let [left, right] = wide.each_mut().map(|x| &mut cast_slice_mut(x)[..2 * sums.len()]);
            let widen = first_step(dtype, DType::F32).0;
            widen(cpu, left, &[sums]);
            widen(cpu, right, &[terms]);
            add(cpu, DType::F32, left, right);
            first_step(DType::F32, dtype).0(cpu, sums, &[left]);
        }
    }
}

/// Copies `cells` to elements of `out` that lie `stride` apart.
fn spread<T: Pod>(cells: &[u8], out: &mut [u8], stride: usize) {
    let out = cast_slice_mut::<u8, T>(out);
    cast_slice(cells).iter().enumerate().for_each(|(index, &cell)| out[index * stride] = cell);
}

impl Piece {
    fn new(layout: &Layout, windows: &[Window], whole: &Layout) -> Option<Self> {
        let (mut source, mut target, mut places) = (layout.clone(), whole.clone(), Dims::new());
        for (axis, &Window { mut start, len, mut step }) in windows.iter().enumerate() {
            target.shape().window(axis, &windows[axis]).ok()?;
            if len < 2 {
                step = 1;
            } else if step < 0 {
                (start, step) = (start - (len - 1) * step.unsigned_abs(), -step);
                source = source.window(axis, &Window { start: len - 1, len, step: -1 }).ok()?;
            }
            target = target.window(axis, &Window { start, len, step }).ok()?;
            places.push([start, step as usize]);
        }
        (layout.shape() == target.shape() && windows.len() == whole.rank()).then_some(Self {
            source,
            target,
            places,
        })
    }

    /// Whether its source runs along another axis than the last.
    fn is_transposed(&self) -> bool {
        let axes = self.source.dims().iter().zip(self.source.strides());
        let mut steps = axes.filter(|(size, _)| **size > 1).map(|(_, step)| step.unsigned_abs());
        steps.next_back().is_some_and(|last| steps.any(|step| (1..last).contains(&step)))
    }

    /// The source and the target of its part of the block that starts at the element `first`.
    fn within(&self, bounds: &[Range<usize>], first: usize) -> Option<[Layout; 2]> {
        let mut sizes = Dims::from_slice(self.source.dims());
        let mut offsets = [self.source.offset(), self.target.offset().wrapping_sub(first)];
        let strides = [self.source.strides(), self.target.strides()];
        for (axis, (bound, &[start, step])) in bounds.iter().zip(&self.places).enumerate() {
            let [from, to] = [bound.start, bound.end]
                .map(|position| position.saturating_sub(start).div_ceil(step).min(sizes[axis]));
            sizes[axis] = Some(to - from).filter(|&len| len > 0)?;
            for (offset, strides) in offsets.iter_mut().zip(strides) {
                *offset = offset.wrapping_add_signed(from as isize * strides[axis]);
            }
        }
        let shape = Shape::new(&sizes).ok()?;
        let part = |side: usize| Layout::from_parts(shape.clone(), strides[side], offsets[side]);
        Some([part(0).ok()?, part(1).ok()?])
    }
}

impl Kernel for Assembly {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        let out = &mut *outputs[0];
        let Some((axis, positions)) = self.blocks else {
            if !out.is_empty() {
                self.block(cpu, inputs, &[], 0, out);
            }
            return Ok(());
        };
        let (sizes, stride) = (&self.whole.dims()[..=axis], self.whole.strides()[axis] as usize);
        let (cpu, bytes) = (cpu.for_work(out.len(), BYTES_PER_THREAD), stride * self.dtype.size());
        let (each, alone) = ((out.len() / bytes).div_ceil(cpu.threads()), cpu.for_work(0, 1));
        cpu.for_each_part(Chunks::new(out, each * bytes), |part, mut out| {
            let mut row = part * each;
            while !out.is_empty() {
                let mut bounds: Dims<Range<usize>> = sizes.iter().map(|_| 0..0).collect();
                bounds.iter_mut().zip(sizes).rfold(row, |rest, (bound, size)| {
                    *bound = rest % size..rest % size + 1;
                    rest / size
                });
                let rows = positions.min(sizes[axis] - bounds[axis].start).min(out.len() / bytes);
                bounds[axis].end += rows - 1;
                let block;
                (block, out) = out.split_at_mut(rows * bytes);
                self.block(alone, inputs, &bounds, row * stride, block);
                row += rows;
            }
        });
        Ok(())
    }
}

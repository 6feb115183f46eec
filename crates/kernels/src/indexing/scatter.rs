//! Combining updates into a base at positions that an index tensor gives.
//!
//! Each thread owns a run of the output, so an element meets its updates in their row-major order at
//! any thread count.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu, dispatch};
use lawgrad_shape::{Layout, LoopNest, Requirements};
use lawgrad_storage::DType;

use crate::{
    Error, Fold, Kernel,
    axes::{Strides, fill},
    error::FirstError,
    float,
    footprint::Footprint,
    indexing::indices::{Indices, MAX_INDICES},
    reduction::accumulate,
};

/// Updates that are worth another thread.
const GRAIN: usize = 8 << 10;

/// An output of fewer bytes stays in one core's cache, so threads that would each have to read every
/// index gain nothing by sharing it.
const CACHED: usize = 512 << 10;

/// Elements that take the updates which a thread does not own.
const SPARE: usize = 16;

/// Shorter rows are not worth a vector loop.
const MIN_ROW: usize = 8;

/// The loops for one operation and dtype. Both take the output and the updates.
#[derive(Clone, Copy, Debug)]
struct Combiner {
    /// Combines a run of updates with the start of the output.
    row: fn(Cpu, &mut [u8], &[u8]),
    /// Combines an update with the element at each position.
    cells: fn(&mut [u8], &[u8], &[i64], Walk),
}

impl Combiner {
    fn new(fold: Option<Fold>, dtype: DType) -> Option<Self> {
        macro_rules! combiner {
            ($T:ty) => {
                Self {
                    row: |_, out, updates| out[..updates.len()].copy_from_slice(updates),
                    cells: |out, updates, at, walk| cells::<$T>(out, updates, at, walk, |_, new| new),
                }
            };
            ($T:ty, $f:expr) => {
                Self {
                    row: |cpu, out, updates| {
                        let (out, updates) = (cast_slice_mut::<u8, $T>(out), cast_slice(updates));
                        dispatch!(cpu, _ => accumulate(out, updates, $f))
                    },
                    cells: |out, updates, at, walk| cells::<$T>(out, updates, at, walk, $f),
                }
            };
        }
        Some(match (fold, dtype) {
            (None, _) if dtype.size() == 1 => combiner!(u8),
            (None, _) if dtype.size() == 2 => combiner!(u16),
            (None, _) if dtype.size() == 4 => combiner!(u32),
            (None, _) => combiner!(u64),
            (Some(Fold::Sum), DType::F32) => combiner!(f32, std::ops::Add::add),
            (Some(Fold::Sum), DType::F64) => combiner!(f64, std::ops::Add::add),
            (Some(Fold::Sum), DType::I64 | DType::U64) => combiner!(u64, u64::wrapping_add),
            (Some(Fold::Max), DType::F32) => combiner!(f32, float::maximum),
            (Some(Fold::Max), DType::F64) => combiner!(f64, float::maximum),
            (Some(Fold::Max), DType::I64) => combiner!(i64, i64::max),
            (Some(Fold::Max), DType::U64) => combiner!(u64, u64::max),
            (Some(Fold::Min), DType::F32) => combiner!(f32, float::minimum),
            (Some(Fold::Min), DType::F64) => combiner!(f64, float::minimum),
            (Some(Fold::Min), DType::I64) => combiner!(i64, i64::min),
            (Some(Fold::Min), DType::U64) => combiner!(u64, u64::min),
            _ => return None,
        })
    }
}

/// Where a run of updates lies, and where it goes.
#[derive(Clone, Copy, Debug)]
struct Walk {
    /// The element at position 0 of the first update's line, and the step to the next line.
    to: (usize, isize),
    /// The size of a line, and the step along it.
    axis: (usize, usize),
    /// The first update, and the step to the next.
    from: (usize, isize),
}

/// An update of an element that is not in `out` is another thread's.
#[inline(always)]
fn cells<T: Pod>(
    out: &mut [u8],
    updates: &[u8],
    positions: &[i64],
    walk: Walk,
    f: impl Fn(T, T) -> T,
) {
    let (out, updates) = (cast_slice_mut::<u8, T>(out), cast_slice::<u8, T>(updates));
    let Walk { to: (mut to, step), axis: (size, stride), from: (mut from, update_step) } = walk;
    if (step, stride, update_step) == (0, 1, 1)
        && let Some(line) = out.get_mut(to..to.wrapping_add(size))
    {
        for (&position, &update) in positions.iter().zip(&updates[from..]) {
            let cell = &mut line[position as usize];
            *cell = f(*cell, update);
        }
        return;
    }
    // Those go to spare elements with no branch, and to many so that none waits for the last.
    let (spare, len) = (&mut [T::zeroed(); SPARE][..], out.len());
    for &position in positions {
        let at = to.wrapping_add(position as usize * stride);
        let (cells, at) =
            std::hint::select_unpredictable(at < len, (&mut *out, at), (&mut *spare, from % SPARE));
        cells[at] = f(cells[at], updates[from]);
        (to, from) = (to.wrapping_add_signed(step), from.wrapping_add_signed(update_step));
    }
}

/// PyTorch's `scatter` and `scatter_reduce`. Updates are taken in their row-major order.
///
/// Its inputs are the base, the indices and the updates, and its output is contiguous.
#[derive(Clone, Debug)]
pub struct Scatter {
    width: usize,
    combiner: Combiner,
    replaces: bool,
    indices: Indices,
    base: Layout,
    /// Over the output with the scattered axis held still, the indices and the updates.
    nest: LoopNest,
    offsets: [usize; 3],
    /// The size of the scattered axis, and the output's stride along it.
    axis: (usize, usize),
    /// The first axis before the scattered one on which there are several indices: their number, and
    /// the output's stride along it. Each position on it has updates of its own.
    batch: Option<(usize, usize)>,
    footprint: Footprint,
}

impl Scatter {
    /// Scatters along `axis`, with updates of the indices' shape. With no `fold`, an update replaces
    /// the element. With a sum or an extreme, they are f32, f64, i64 or u64.
    pub fn new(
        fold: Option<Fold>,
        axis: usize,
        operands: [(DType, &Layout); 3],
    ) -> Result<Self, Error> {
        let [(dtype, base), (index_dtype, index), (update_dtype, updates)] = operands;
        let refuse = || Error::Unsupported(format!("a scatter along axis {axis} of {operands:?}"));
        let fits = base.shape().gather(axis as isize, index.shape(), &mut Requirements::new());
        if fits.as_ref() != Ok(updates.shape()) || axis >= base.rank() || update_dtype != dtype {
            return Err(refuse());
        }
        let mut strides = Strides::from_slice(Layout::from(base.shape().clone()).strides());
        let stride = std::mem::take(&mut strides[axis]) as usize;
        let nest = LoopNest::new(index.shape(), &[&strides, index.strides(), updates.strides()]);
        let batch = (0..axis).find(|&axis| index.dims()[axis] > 1);
        let mut footprint = Footprint::default();
        operands.iter().for_each(|&(dtype, layout)| footprint.reads(dtype, layout));
        footprint.writes(dtype.size(), base.count());
        Ok(Self {
            width: dtype.size(),
            combiner: Combiner::new(fold, dtype).ok_or_else(refuse)?,
            replaces: fold.is_none(),
            indices: Indices::new(index_dtype, true)?,
            base: base.clone(),
            nest: nest.map_err(|_| refuse())?,
            offsets: [0, index.offset(), updates.offset()],
            axis: (base.dims()[axis], stride),
            batch: batch.map(|axis| (index.dims()[axis], strides[axis] as usize)),
            footprint,
        })
    }

    /// Whether each index serves a contiguous row, as in the gradient of an embedding.
    fn has_rows(&self) -> bool {
        let strides = self.nest.inner_strides();
        (strides == [1, 0, 1] || (strides == [1, 0, 0] && self.replaces))
            && self.nest.inner_len() >= MIN_ROW
    }

    /// Applies those of the updates `cells` that fall in `out`, which starts at the element `start`.
    fn apply(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        cells: Range<usize>,
        start: usize,
        out: &mut [u8],
    ) -> Result<(), Error> {
        let (&[step, index_step, update_step], (size, stride), width) =
            (self.nest.inner_strides(), self.axis, self.width)
        else {
            unreachable!("the nest has three operands")
        };
        let (owned, has_rows) = (out.len() / width, self.has_rows());
        let refuse = |(_, index)| Error::Index { index, size };
        let mut positions = [0; MAX_INDICES];
        // The last row of indices that was looked at, and its first position if it counts up.
        let mut counted = ((0, 0), None);
        let mut odometer = self.nest.odometer(&self.offsets, cells);
        while let Some(run) = odometer.next_run() {
            let (mut to, mut index, mut from) =
                (run.offsets[0].wrapping_sub(start), run.offsets[1], run.offsets[2]);
            if has_rows {
                self.indices
                    .read(cpu, inputs[1], (index, 1), size, &mut positions[..1])
                    .map_err(refuse)?;
                let to = to.wrapping_add(positions[0] as usize * stride);
                if to < owned && update_step == 0 {
                    fill(
                        &mut out[to * width..][..run.len * width],
                        &inputs[2][from * width..][..width],
                    );
                } else if to < owned {
                    (self.combiner.row)(
                        cpu,
                        &mut out[to * width..],
                        &inputs[2][from * width..][..run.len * width],
                    );
                }
                continue;
            }
            // Indices that count up, as those of a slice do, move a whole row too.
            if [step, index_step, update_step] == [0, 1, 1] && stride == 1 && run.len >= MIN_ROW {
                if counted.0 != (index, run.len) {
                    counted =
                        ((index, run.len), self.indices.counting(inputs[1], index, run.len, size));
                }
                let first = counted.1.map(|first| to.wrapping_add(first));
                if let Some(to) = first.filter(|&to| to < owned && run.len <= owned - to) {
                    let updates = &inputs[2][from * width..][..run.len * width];
                    (self.combiner.row)(cpu, &mut out[to * width..], updates);
                    continue;
                }
            }
            for first in (0..run.len).step_by(MAX_INDICES) {
                let positions = &mut positions[..MAX_INDICES.min(run.len - first)];
                let positions = self
                    .indices
                    .view(cpu, inputs[1], (index, index_step), size, positions)
                    .map_err(refuse)?;
                let walk = Walk { to: (to, step), axis: self.axis, from: (from, update_step) };
                (self.combiner.cells)(out, inputs[2], positions, walk);
                for (offset, step) in
                    [(&mut to, step), (&mut index, index_step), (&mut from, update_step)]
                {
                    *offset = offset.wrapping_add_signed(step.wrapping_mul(MAX_INDICES as isize));
                }
            }
        }
        Ok(())
    }
}

impl Kernel for Scatter {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        let (out, count) = (&mut *outputs[0], self.nest.count());
        lawgrad_transforms::engine::copy(cpu, self.width, inputs[0], &self.base, out)
            .expect("the footprint was checked");
        let pays = self.batch.is_some() || self.has_rows() || out.len() > CACHED;
        let cpu = cpu.for_work(if pays { count } else { 0 }, GRAIN);
        if cpu.threads() == 1 || out.is_empty() {
            return self.apply(cpu, inputs, 0..count, 0, out);
        }
        let (len, stride) = self.batch.unwrap_or(self.axis);
        let step = len.div_ceil(cpu.threads());
        let first_error = FirstError::default();
        let parts = Chunks::new(&mut out[..len * stride * self.width], step * stride * self.width);
        cpu.for_each_part(parts, |part, out| {
            let own = part * step * (count / len)..len.min((part + 1) * step) * (count / len);
            let cells = if self.batch.is_some() { own } else { 0..count };
            first_error.record(part, self.apply(cpu, inputs, cells, part * step * stride, out));
        });
        first_error.into_result()
    }
}

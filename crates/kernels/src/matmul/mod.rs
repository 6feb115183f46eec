//! Matrix products with a fused epilogue.
//!
//! Each result cell is summed in one order, whatever the sizes, strides and threads. The inner axis
//! is taken in blocks of [`DEPTH`]. A block's sum starts at zero and takes its terms in turn by fused
//! multiply-add, and the blocks' sums are added in turn to a total that starts at `+0.0`.

mod blocking;
pub(crate) mod dots;
pub(crate) mod finish;
mod narrow;
mod outer;
pub(crate) mod packing;
mod sparse;
mod tail;
mod task;
pub(crate) mod thin;
pub(crate) mod tile;

use std::sync::Arc;

use lawgrad_runtime::{Blocks, Cpu};
use lawgrad_shape::{Layout, Shape};
use lawgrad_storage::DType;

use self::{packing::Side, tail::Tail};
use crate::{
    Code, Error, Kernel,
    axes::{self, Sizes, Strides},
    elementwise::{Origin, Walk},
    error::FirstError,
    footprint::Footprint,
};

/// The terms in a block of the inner axis.
pub const DEPTH: usize = 256;

/// Multiply-adds that are worth another thread.
const GRAIN: usize = 1 << 17;

/// The dtype in which products of `dtype` are summed. Wrapping gives u64 the bits of i64.
pub(crate) fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() { dtype.accumulator() } else { DType::I64 }
}

/// A batch of matrix products, and an epilogue that makes the outputs from them.
///
/// Its inputs are the two operands and then the epilogue's. Its outputs are contiguous.
#[derive(Clone, Debug)]
pub struct Matmul {
    accumulator: DType,
    /// The axes over which `right` changes. Other batch axes have joined `rows`.
    batch: Sizes,
    rows: usize,
    inner: usize,
    columns: usize,
    /// Whether it multiplies the transposes of its inputs, in the other order.
    swapped: bool,
    left: Side,
    right: Side,
    epilogue: Arc<Code>,
    walk: Walk,
    /// The epilogue again, if it is simple enough to apply to a tile in registers.
    tail: Option<Tail>,
    footprint: Footprint,
}

impl Matmul {
    /// Multiplies `operands`, under PyTorch's rules for vectors and batches. `epilogue` uses
    /// [`Formula::product`](crate::Formula::product), and each of its `inputs` has the product's
    /// shape. An operand may be of a narrower dtype than the product, and is widened as it is read.
    pub fn new(
        operands: [(DType, &Layout); 2],
        epilogue: Arc<Code>,
        inputs: &[Layout],
    ) -> Result<Self, Error> {
        let [(_, a), (_, b)] = operands;
        let refuse = || Error::Unsupported(format!("the product of {a:?} and {b:?}"));
        let sizes = a.shape().matmul(b.shape()).map_err(|_| refuse())?;
        let product = epilogue.formula.cells.iter().find(|cell| matches!(cell.1, Origin::Product));
        let accumulator = product.ok_or_else(refuse)?.0;
        epilogue.formula.check_sources(Some(accumulator), true)?;
        // Packing converts in one step, which takes a half only as far as f32.
        if accumulator != DType::F32 && operands.iter().any(|&(dtype, _)| dtype.is_half()) {
            return Err(Error::Unsupported(format!("a product in {accumulator} of halves")));
        }
        let mut footprint = Footprint::default();
        operands.iter().for_each(|&(dtype, layout)| footprint.reads(dtype, layout));
        let walk = epilogue.walk(sizes.output(), inputs, &mut footprint)?;
        epilogue.output_widths().for_each(|width| footprint.writes(width, walk.count));

        // A result of one column has the elements of its transpose, whose tiles are not mostly padding.
        let swapped = sizes.columns() == 1 && sizes.rows() > 1;
        let (mut left_steps, mut right_steps) = (matrix_steps(a, 1), matrix_steps(b, 0));
        let (mut operands, mut rows, mut columns) = (operands, sizes.rows(), sizes.columns());
        if swapped {
            operands.reverse();
            (left_steps, right_steps) =
                ([right_steps[1], right_steps[0]], [left_steps[1], left_steps[0]]);
            (rows, columns) = (columns, rows);
        }
        let (inner, rank, [(_, a), (_, b)]) = (sizes.inner(), sizes.batch().len(), operands);
        let mut all_rows = Sizes::from_slice(sizes.batch());
        all_rows.push(if walk.count == 0 { 0 } else { rows });
        let along = [batch_strides(a, rank, left_steps[0]), batch_strides(b, rank, 0)];
        let all_rows = Shape::new(&all_rows).map_err(|_| refuse())?;
        let (mut batch, along) = axes::merge(&all_rows, &[&along[0], &along[1]]);
        let (rows, row_step) = match along[1].last() {
            Some(0) => (batch.pop().unwrap_or(1), along[0][batch.len()]),
            _ => (1, 0),
        };
        let side = |index: usize, steps| {
            let (dtype, layout) = operands[index];
            let batch = Strides::from(&along[index][..batch.len()]);
            Side::new(dtype, accumulator, layout.offset(), batch, steps)
        };
        let (left, right) = (side(0, [row_step, left_steps[1]]), side(1, right_steps));
        let tail = Tail::find(&epilogue.formula, inputs, columns);
        Ok(Self {
            accumulator,
            batch,
            rows,
            inner,
            columns,
            swapped,
            left,
            right,
            epilogue,
            walk,
            tail,
            footprint,
        })
    }

    /// The rows and columns of each task's block of the result.
    fn partition(&self, threads: usize, panel: usize) -> [usize; 2] {
        let all_rows = self.walk.count / self.columns;
        let bytes = self.inner.saturating_mul(self.columns).saturating_mul(self.accumulator.size());
        let share = all_rows.div_ceil(threads);
        // A small operand needs no packing, and whole rows keep threads off each other's cache lines.
        // Rounding up to whole tiles favours the caller, which starts first.
        if self.right.has_lines(1)
            && bytes <= blocking::NEAR_BYTES
            && (2 * tile::ROWS..=48).contains(&share)
        {
            return [share.next_multiple_of(tile::ROWS), self.columns];
        }
        // Tasks that share columns each pack them, which pays only over enough rows.
        let enough = if self.right.is_transposed() { 128 } else { 48 };
        let panels = self.columns.div_ceil(panel);
        let wanted = (all_rows / enough).max(all_rows / self.rows).clamp(1, threads);
        let across = (1..=(threads / wanted).min(panels)).rfind(|&n| threads.is_multiple_of(n));
        let across = across.unwrap_or(1);
        let down = threads / across;
        let down = down * all_rows.div_ceil(down).div_ceil(blocking::MAX_ROWS);
        [all_rows.div_ceil(down), panels.div_ceil(across) * panel]
    }
}

impl Kernel for Matmul {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        if self.walk.count == 0 {
            return Ok(());
        }
        // A thin product costs the reading of its right operand, and a shallow one its writing.
        let rows = (self.walk.count / self.columns).max(8);
        let work =
            rows.saturating_mul(self.columns).saturating_mul(self.inner + 8 * self.epilogue.cost());
        let cpu = cpu.for_work(work, GRAIN);
        let [down, across] = match cpu.threads() {
            1 if rows <= blocking::MAX_ROWS => [rows, self.columns],
            threads => {
                self.partition(threads, tile::Geometry::of(cpu, self.accumulator.size()).panel())
            }
        };
        let parts = self.epilogue.split(outputs, |output, width| {
            Blocks::new(output, self.columns * width, [down, across * width])
        });
        let first_error = FirstError::default();
        cpu.for_each_part(parts, |part, blocks| {
            let task = match self.accumulator {
                DType::F32 => task::multiply::<f32>,
                DType::F64 => task::multiply::<f64>,
                _ => task::multiply::<i64>,
            };
            first_error.record(part, task(cpu, self, inputs, blocks));
        });
        first_error.into_result()
    }
}

/// The strides of an operand's last two axes. A vector lies along axis `vector_axis`.
fn matrix_steps(layout: &Layout, vector_axis: usize) -> [isize; 2] {
    // The stride of an axis of size 1 may be anything, even too large to count in bytes.
    let step = |axis: usize| if layout.dims()[axis] == 1 { 1 } else { layout.strides()[axis] };
    match layout.rank() {
        rank @ 2.. => [step(rank - 2), step(rank - 1)],
        _ => std::array::from_fn(|axis| if axis == vector_axis { step(0) } else { 1 }),
    }
}

/// An operand's strides along the product's `rank` batch axes, followed by `last`.
fn batch_strides(layout: &Layout, rank: usize, last: isize) -> Strides {
    let own = layout.shape().rank().saturating_sub(2);
    let steps = layout.shape().dims().iter().zip(layout.strides()).take(own);
    let steps = steps.map(|(&size, &stride)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - own).chain(steps).chain([last]).collect()
}

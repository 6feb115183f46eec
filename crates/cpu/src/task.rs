//! Work that is bound to numeric layouts, so that running it does no shape arithmetic.

use std::sync::{Arc, OnceLock};

use lawgrad_compiler::Cell;
use lawgrad_ir::{Assignment, Combine, Number, Primitive, Reduce, Result, Scan, Toward, Type};
use lawgrad_kernels::{
    Code, Fold, Kernel, Map, Matmul, Reduction,
    indexing::{ArgExtreme, ArgSort, Assembly, Iota, Joining, Nonzero, Scatter},
    reduction::{Cumulation, Running},
};
use lawgrad_runtime::Cpu;
use lawgrad_shape::{AxisSet, Dims, Layout, Shape, Window};
use lawgrad_storage::{DType, Scalar, Storage};
use lawgrad_transforms::engine::{self, Indices};
use smallvec::SmallVec;

use crate::{
    control::Regions,
    fused, kernel_error, linalg, loops,
    routines::{Effectful, Routine, UserKernel},
    spatial,
};

/// The dtype and layout of something that a task reads.
pub(crate) type Operand<'a> = (DType, &'a Layout);

#[derive(Debug)]
pub(crate) enum Task {
    Kernel(Box<dyn Kernel>),
    Routine(Box<dyn Routine>),
    Store(Scalar),
    /// Copies elements of this width from this layout.
    Copy(usize, Layout),
    Gather {
        axis: usize,
        source: (DType, Layout),
        indices: (DType, Layout),
    },
}

impl Task {
    pub(crate) fn kernel(
        kernel: Result<impl Kernel + 'static, lawgrad_kernels::Error>,
    ) -> Result<Self> {
        Ok(Self::Kernel(Box::new(kernel.map_err(kernel_error)?)))
    }

    pub(crate) fn copy((dtype, layout): Operand<'_>) -> Self {
        Self::Copy(dtype.size(), layout.clone())
    }

    /// The task that reduces `axes` of what `prologue` makes over `shape`.
    pub(crate) fn reduction(
        op: Reduce,
        axes: AxisSet,
        prologue: Arc<Code>,
        shape: &Shape,
        inputs: &[Layout],
    ) -> Result<Self> {
        let fold = match op {
            Reduce::Unbroadcast if axes.iter().all(|axis| shape.dims()[axis] == 1) => {
                return Self::kernel(Map::new(prologue, shape, inputs));
            }
            Reduce::Sum | Reduce::Unbroadcast => Fold::Sum,
            Reduce::Product => Fold::Product,
            Reduce::Max => Fold::Max,
            Reduce::Min => Fold::Min,
        };
        Self::kernel(Reduction::new(fold, axes, prologue, shape, inputs))
    }

    /// The task that puts each of `pieces` in its windows of `result`.
    pub(crate) fn assembly<'a>(
        joining: Joining,
        result: &Type<usize>,
        pieces: impl IntoIterator<Item = (&'a Layout, Dims<Window>)>,
    ) -> Result<Self> {
        Self::kernel(Assembly::new(joining, result.dtype, &result.shape, pieces))
    }

    /// The task that stores `primitive` of `operands` contiguously. They have been typed, and gave
    /// `results`. If it [is dense](Primitive::is_dense), they are contiguous.
    pub(crate) fn call(
        primitive: &Primitive<usize>,
        operands: &[Operand<'_>],
        results: &[Type<usize>],
    ) -> Result<Self> {
        let result = &results[0];
        let place = |axis: usize, window: Window| {
            let all = result.shape.dims().iter().map(|&len| Window { start: 0, len, step: 1 });
            let mut windows: Dims<_> = all.collect();
            windows[axis] = window;
            windows
        };
        let owned = |index: usize| (operands[index].0, operands[index].1.clone());
        match *primitive {
            Primitive::Literal(value) => Ok(Self::Store(value)),
            Primitive::Size(size, dtype) => Ok(Self::Store(Number::from(size).to_scalar(dtype)?)),
            Primitive::Iota(len) => Self::kernel(Ok(Iota::new(len))),
            Primitive::Elementwise(op) => {
                let inputs =
                    operands.iter().enumerate().map(|(i, operand)| (operand.0, Cell::Input(i)));
                let call = (result.dtype, Cell::Apply(op, (0..operands.len()).collect()));
                let cells: SmallVec<[_; 4]> = inputs.chain([call]).collect();
                let layouts = operands.iter().map(|operand| operand.1.broadcast_to(&result.shape));
                let layouts: SmallVec<[_; 3]> = layouts.collect::<Result<_, _>>()?;
                Self::kernel(Map::new(
                    loops::assemble(&cells, &[operands.len()])?,
                    &result.shape,
                    &layouts,
                ))
            }
            Primitive::Reshape(_)
            | Primitive::Permute(_)
            | Primitive::Broadcast(_)
            | Primitive::Slice(..)
            | Primitive::StopGradient => {
                let view = primitive.view(operands[0].1)?;
                Ok(Self::copy((result.dtype, view.as_ref().unwrap_or(operands[0].1))))
            }
            Primitive::Spread(axis, window, _) => {
                Self::assembly(Joining::Copy, result, [(operands[0].1, place(axis, window))])
            }
            Primitive::Concat(axis) => {
                let mut start = 0;
                let pieces = operands.iter().map(|&(_, layout)| {
                    let window = Window { start, len: layout.dims()[axis], step: 1 };
                    start += window.len;
                    (layout, place(axis, window))
                });
                Self::assembly(Joining::Copy, result, pieces)
            }
            Primitive::Reduce(op, axes) => {
                let (dtype, layout) = operands[0];
                let (code, inputs) = (plain(Cell::Input(0), dtype)?, std::slice::from_ref(layout));
                Self::reduction(op, axes, code, layout.shape(), inputs)
            }
            Primitive::Gather(axis) => {
                Ok(Self::Gather { axis, source: owned(0), indices: owned(1) })
            }
            Primitive::ArgExtreme(toward, axis) => {
                Self::kernel(ArgExtreme::new(toward == Toward::Greatest, axis, operands[0]))
            }
            Primitive::ArgSort(toward, axis, len) => {
                Self::kernel(ArgSort::new(toward == Toward::Greatest, axis, len, operands[0]))
            }
            Primitive::Scan(op, axis, backwards) => {
                let op = match op {
                    Scan::Sum => Running::Sum,
                    Scan::Product => Running::Product,
                    Scan::ProductBefore => Running::ProductBefore,
                    Scan::Recurrence => Running::Recurrence,
                };
                Self::kernel(Cumulation::new(op, axis, backwards, operands))
            }
            Primitive::Nonzero(rows) => Self::kernel(Nonzero::new(rows, operands[0].1)),
            Primitive::Scatter(op, axis) => {
                let fold = match op {
                    Combine::Set => None,
                    Combine::Add => Some(Fold::Sum),
                    Combine::Max => Some(Fold::Max),
                    Combine::Min => Some(Fold::Min),
                };
                Self::kernel(Scatter::new(fold, axis, [operands[0], operands[1], operands[2]]))
            }
            Primitive::Matmul => Self::kernel(Matmul::new(
                [operands[0], operands[1]],
                plain(Cell::Product, result.dtype)?,
                &[],
            )),
            Primitive::Fused(op) => fused::task(op, operands, results),
            Primitive::Spatial(op) => spatial::task(op, operands, results),
            Primitive::Linalg(op) => linalg::task(op, operands, results),
            Primitive::Control(ref op) => {
                let flow = Regions::compile(op)?.bind(operands, &Assignment::default())?;
                Ok(Self::Routine(Box::new(flow)))
            }
            Primitive::Effect(ref op) => {
                Ok(Self::Routine(Box::new(Effectful::new(op, operands[0]))))
            }
            Primitive::Custom(ref op) => {
                Ok(Self::Routine(Box::new(UserKernel::new(op, operands, results))))
            }
        }
    }

    /// The bytes of working memory that a run lends it.
    pub(crate) fn scratch(&self) -> usize {
        if let Self::Routine(routine) = self { routine.scratch() } else { 0 }
    }

    /// Each input is the whole of the memory that its layout indexes.
    #[inline]
    pub(crate) fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<()> {
        match *self {
            Self::Kernel(ref kernel) => kernel.run(cpu, inputs, outputs).map_err(kernel_error)?,
            Self::Routine(ref routine) => {
                let mut scratch = Storage::for_overwrite(DType::U8, routine.scratch())?;
                routine.run(cpu, inputs, outputs, scratch.bytes_mut()?)?;
            }
            Self::Store(value) => outputs[0].copy_from_slice(value.bytes()),
            Self::Copy(width, ref layout) => {
                engine::copy(cpu, width, inputs[0], layout, outputs[0])?
            }
            Self::Gather { axis, ref source, indices: (dtype, ref layout) } => {
                let (width, indices) =
                    (source.0.size(), Indices { dtype, bytes: inputs[1], layout });
                engine::gather(
                    cpu,
                    width,
                    inputs[0],
                    &source.1,
                    axis as isize,
                    indices,
                    outputs[0],
                )?;
            }
        }
        Ok(())
    }
}

/// The code that yields `cell`, an input or a product, as it is. It is assembled once.
fn plain(cell: Cell, dtype: DType) -> Result<Arc<Code>> {
    type Slot = OnceLock<Result<Arc<Code>>>;
    static CODES: [[Slot; DType::ALL.len()]; 2] = [const { [const { OnceLock::new() }; _] }; _];
    let slot = &CODES[usize::from(cell == Cell::Product)][dtype as usize];
    slot.get_or_init(|| loops::assemble(&[(dtype, cell)], &[0])).clone()
}

//! The closed set of operations that programs are made of.

use std::fmt;

use lawgrad_shape::{AxisSet, Dims, Expr, Layout, Permutation, Shape, Size, Symbol, Window};
use lawgrad_storage::{DType, Scalar};

use crate::{
    Combine, Control, Custom, Effect, Elementwise, Fused, Linalg, Result, Scan, Spatial, Toward,
};

/// An operation that reduces axes. Of no elements it gives its identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduce {
    /// The sum, in the documented order.
    Sum,
    /// The product, in the order of a sum.
    Product,
    /// The greatest; NaN wins.
    Max,
    /// The least; NaN wins.
    Min,
    /// The sum, except that a lone term stays as it is, even `-0.0`. It undoes a broadcast to a symbolic
    /// size, which at size 1 an eager call never makes.
    Unbroadcast,
}

impl Reduce {
    /// The dtype in which it reduces elements of `dtype`. An extreme needs no more bits than they have.
    pub fn dtype(self, dtype: DType) -> DType {
        match (self, dtype) {
            (Self::Max | Self::Min, DType::Bool | DType::U8) => dtype,
            (Self::Max | Self::Min, DType::I8 | DType::I16 | DType::U16 | DType::I32) => DType::I32,
            _ => dtype.accumulator(),
        }
    }

    /// Whether the order of its terms can change a result of `dtype`.
    pub fn is_ordered(self, dtype: DType) -> bool {
        dtype.is_float() && matches!(self, Self::Sum | Self::Product | Self::Unbroadcast)
    }
}

/// One operation, with its parameters. Sizes are symbolic in a program and numbers in an eager call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Primitive<S: Size = Expr> {
    /// A constant of rank 0.
    Literal(Scalar),
    /// A size, as a value of rank 0.
    Size(S, DType),
    /// The i64 vector `0, 1, ...` of this length.
    Iota(S),
    /// A function of the elements at each position.
    Elementwise(Elementwise),
    /// The same elements in the same order, in this shape.
    Reshape(Shape<S>),
    /// The axes in another order.
    Permute(Permutation),
    /// The operand repeated to fill this shape.
    Broadcast(Shape<S>),
    /// These positions of an axis. A symbolic window is taken to lie inside it, as one from the
    /// rules of [`Window`] does.
    Slice(usize, Window<S>),
    /// Zeros of this size along an axis, with the operand at these positions: a slice's transpose.
    Spread(usize, Window<S>, S),
    /// The operands end to end along an axis.
    Concat(usize),
    /// Axes reduced to size 1: only one, if the reduction [is ordered](Reduce::is_ordered). The
    /// operand has the reduction's [dtype](Reduce::dtype).
    Reduce(Reduce, AxisSet),
    /// The i64 position of the first extreme along an axis, which is left with size 1. NaN wins.
    ArgExtreme(Toward, usize),
    /// The i64 positions along an axis of this many elements, from the extreme on. Equals keep their
    /// order, and NaN is above every number.
    ArgSort(Toward, usize, S),
    /// A running result along an axis, from its end if the flag is set. The operands have one type,
    /// with an [accumulator](DType::accumulator) dtype.
    Scan(Scan, usize, bool),
    /// The i64 coordinates of each `true` in row-major order, and then -1s, in this many rows. It
    /// fails if they are too few.
    Nonzero(S),
    /// PyTorch's `gather` along an axis, of a source and indices.
    Gather(usize),
    /// A base with updates combined into it in row-major order, at the positions along an axis that
    /// indices of their shape give. Unless they are set, the base has an [accumulator](DType::accumulator) dtype.
    Scatter(Combine, usize),
    /// PyTorch's `matmul`.
    Matmul,
    /// The operand, as a constant to every derivative.
    StopGradient,
    /// An operation with a kernel of its own, and a decomposition into the others.
    Fused(Fused),
    /// Convolution and pooling.
    Spatial(Spatial),
    /// Factorisations and solves.
    Linalg(Linalg),
    /// A branch, a loop, or another operation that holds functions.
    Control(Control),
    /// What is done for its own sake. Its result is an empty vector.
    Effect(Effect),
    /// A user's own operation.
    Custom(Custom),
}

impl<S: Size> Primitive<S> {
    /// Its name in messages and listings.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Literal(_) => "literal",
            Self::Size(..) => "size",
            Self::Iota(_) => "iota",
            Self::Elementwise(op) => op.name(),
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Broadcast(_) => "broadcast",
            Self::Slice(..) => "slice",
            Self::Spread(..) => "spread",
            Self::Concat(_) => "concat",
            Self::Reduce(Reduce::Sum, _) => "sum",
            Self::Reduce(Reduce::Unbroadcast, _) => "unbroadcast",
            Self::Reduce(Reduce::Product, _) => "prod",
            Self::Reduce(Reduce::Max, _) => "max",
            Self::Reduce(Reduce::Min, _) => "min",
            Self::Gather(_) => "gather",
            Self::ArgExtreme(Toward::Greatest, _) => "argmax",
            Self::ArgExtreme(Toward::Least, _) => "argmin",
            Self::ArgSort(Toward::Greatest, ..) => "argsort_descending",
            Self::ArgSort(Toward::Least, ..) => "argsort",
            Self::Scan(op, ..) => op.name(),
            Self::Nonzero(_) => "nonzero",
            Self::Scatter(op, _) => op.name(),
            Self::Matmul => "matmul",
            Self::StopGradient => "stop_gradient",
            Self::Fused(op) => op.name(),
            Self::Spatial(op) => op.name(),
            Self::Linalg(op) => op.name(),
            Self::Control(op) => op.kind.name(),
            Self::Effect(op) => op.name(),
            Self::Custom(op) => op.name(),
        }
    }

    /// Whether some data makes it fail, given the dtype of its last operand.
    pub fn can_fail(&self, operand: DType) -> bool {
        match self {
            Self::Elementwise(op) => op.can_fail(operand),
            Self::Fused(op) => op.can_fail(),
            Self::Spatial(op) => op.can_fail(),
            Self::Linalg(op) => op.can_fail(),
            Self::Control(op) => op.can_fail(),
            Self::Effect(_) | Self::Custom(_) => true,
            _ => matches!(self, Self::Gather(_) | Self::Scatter(..) | Self::Nonzero(_)),
        }
    }

    /// Whether it runs even if nothing uses its results. Effects run once each, in program order.
    #[inline]
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Effect(_) => true,
            Self::Control(op) => op.has_effect(),
            Self::Custom(op) => op.has_effect(),
            _ => false,
        }
    }

    /// Whether its kernel needs every operand to be contiguous.
    pub fn is_dense(&self) -> bool {
        match self {
            Self::Fused(op) => op.is_dense(),
            Self::Spatial(op) => op.is_dense(),
            Self::Linalg(op) => op.is_dense(),
            Self::ArgExtreme(..) | Self::ArgSort(..) | Self::Scan(..) | Self::Nonzero(_) => true,
            Self::Control(_) | Self::Effect(_) | Self::Custom(_) => true,
            _ => false,
        }
    }

    /// The sizes among its parameters.
    pub(crate) fn sizes(&self) -> Vec<&S> {
        match self {
            Self::Size(size, _)
            | Self::Iota(size)
            | Self::ArgSort(.., size)
            | Self::Nonzero(size) => vec![size],
            Self::Reshape(shape) | Self::Broadcast(shape) => shape.dims().iter().collect(),
            Self::Slice(_, window) => vec![&window.start, &window.len],
            Self::Spread(_, window, size) => vec![&window.start, size],
            _ => Vec::new(),
        }
    }

    /// Whether it only rearranges its operand, so that [`view`](Self::view) may apply.
    pub fn is_view(&self) -> bool {
        use Primitive::{Broadcast, Permute, Reshape, Slice, StopGradient};
        matches!(self, Reshape(_) | Permute(_) | Broadcast(_) | Slice(..) | StopGradient)
    }

    /// The layout of the result over the operand's own memory, if it needs no other.
    pub fn view(&self, operand: &Layout<S>) -> Result<Option<Layout<S>>> {
        Ok(match self {
            Self::Reshape(shape) => operand.reshape(shape),
            Self::Permute(order) => Some(operand.permute(order)?),
            Self::Broadcast(shape) => Some(operand.broadcast_to(shape)?),
            Self::Slice(axis, window) => Some(operand.window(*axis, window)?),
            Self::StopGradient => Some(operand.clone()),
            _ => None,
        })
    }
}

impl Primitive {
    /// The same operation at the sizes that `assignment` gives.
    pub fn at(&self, assignment: impl Fn(&Symbol) -> Option<usize>) -> Result<Primitive<usize>> {
        if let Self::Control(Control { kind, regions }) = self {
            let regions =
                regions.iter().map(|region| region.at(&assignment)).collect::<Result<_>>()?;
            return Ok(Primitive::Control(Control { kind: *kind, regions }));
        }
        self.map_sizes(|size| size.evaluate(&assignment))
    }

    /// The same operation with each size among its parameters converted.
    pub(crate) fn map_sizes<S: Size>(
        &self,
        size: impl Fn(&Expr) -> lawgrad_shape::Result<S>,
    ) -> Result<Primitive<S>> {
        let window = |&Window { ref start, ref len, step }: &Window<Expr>| -> Result<_> {
            let len = size(len)?;
            // An empty window may start anywhere, even below 0.
            Ok(Window { start: if len.is_zero() { S::ZERO } else { size(start)? }, len, step })
        };
        let shape = |shape: &Shape<Expr>| {
            Shape::new(&shape.dims().iter().map(&size).collect::<Result<Dims<S>, _>>()?)
        };
        Ok(match *self {
            Self::Literal(value) => Primitive::Literal(value),
            Self::Size(ref value, dtype) => Primitive::Size(size(value)?, dtype),
            Self::Iota(ref len) => Primitive::Iota(size(len)?),
            Self::Elementwise(op) => Primitive::Elementwise(op),
            Self::Reshape(ref target) => Primitive::Reshape(shape(target)?),
            Self::Permute(order) => Primitive::Permute(order),
            Self::Broadcast(ref target) => Primitive::Broadcast(shape(target)?),
            Self::Slice(axis, ref part) => Primitive::Slice(axis, window(part)?),
            Self::Spread(axis, ref part, ref all) => {
                Primitive::Spread(axis, window(part)?, size(all)?)
            }
            Self::Concat(axis) => Primitive::Concat(axis),
            Self::Reduce(op, axes) => Primitive::Reduce(op, axes),
            Self::ArgExtreme(toward, axis) => Primitive::ArgExtreme(toward, axis),
            Self::ArgSort(toward, axis, ref len) => Primitive::ArgSort(toward, axis, size(len)?),
            Self::Scan(op, axis, backwards) => Primitive::Scan(op, axis, backwards),
            Self::Nonzero(ref rows) => Primitive::Nonzero(size(rows)?),
            Self::Gather(axis) => Primitive::Gather(axis),
            Self::Scatter(op, axis) => Primitive::Scatter(op, axis),
            Self::Matmul => Primitive::Matmul,
            Self::StopGradient => Primitive::StopGradient,
            Self::Fused(op) => Primitive::Fused(op),
            Self::Spatial(op) => Primitive::Spatial(op),
            Self::Linalg(op) => Primitive::Linalg(op),
            Self::Control(ref op) => Primitive::Control(op.clone()),
            Self::Effect(ref op) => Primitive::Effect(op.clone()),
            Self::Custom(ref op) => Primitive::Custom(op.clone()),
        })
    }
}

/// The name, and the parameters that the result's type does not show.
impl<S: Size> fmt::Display for Primitive<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Literal(value) => write!(f, " {value}"),
            Self::Size(size, _) => write!(f, " {size}"),
            Self::Control(op) => write!(f, "{}", op.kind),
            Self::Effect(Effect::Probe(text) | Effect::Check(_, text)) => write!(f, " {text:?}"),
            Self::Permute(order) => write!(f, " {order}"),
            Self::Slice(axis, window) | Self::Spread(axis, window, _) => {
                write!(f, " axis={axis} start={} step={}", window.start, window.step)
            }
            Self::Reduce(_, axes) if axes.len() != 1 => write!(f, " axes={axes}"),
            Self::Reduce(_, axes) => axes.iter().try_for_each(|axis| write!(f, " axis={axis}")),
            Self::Scan(_, axis, true) => write!(f, " axis={axis} backwards"),
            Self::Concat(axis)
            | Self::ArgExtreme(_, axis)
            | Self::ArgSort(_, axis, _)
            | Self::Scan(_, axis, false)
            | Self::Gather(axis)
            | Self::Scatter(_, axis) => {
                write!(f, " axis={axis}")
            }
            _ => Ok(()),
        }
    }
}

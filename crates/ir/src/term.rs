//! Handles on recorded values, with the operations that rules and decompositions are written in.

use std::ops;

use lawgrad_shape::{AxisSet, Expr, Permutation, Shape, Window};
use lawgrad_storage::DType;
use smallvec::SmallVec;

use crate::{Builder, Elementwise, Number, Primitive, Reduce, Result, Type, Var};

/// A value that a [`Builder`] has recorded, or a stand-in of type `f32[]` once it has failed.
#[derive(Clone, Copy, Debug)]
pub struct Term<'b> {
    pub(crate) builder: &'b Builder,
    pub(crate) var: Option<Var>,
}

/// The results of one node.
pub type Terms<'b> = SmallVec<[Term<'b>; 2]>;

macro_rules! unary {
    ($($method:ident $op:ident),*) => {$(
        #[doc = concat!("[`Elementwise::", stringify!($op), "`].")]
        pub fn $method(self) -> Self {
            self.map(Elementwise::$op, [])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $op:ident),*) => {$(
        #[doc = concat!("[`Elementwise::", stringify!($op), "`].")]
        pub fn $method(self, other: impl Beside<'b>) -> Self {
            self.map(Elementwise::$op, [other.beside(self)])
        }
    )*};
}

impl<'b> Term<'b> {
    /// The builder that it belongs to.
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// Its variable, unless it is a stand-in.
    pub fn var(self) -> Option<Var> {
        self.var
    }

    fn inspect<R>(self, read: impl FnOnce(&Type) -> R) -> R {
        match self.var {
            Some(var) => read(self.builder.graph().ty(var)),
            None => read(&Type::new(DType::F32, Shape::scalar())),
        }
    }

    /// Its type.
    pub fn ty(self) -> Type {
        self.inspect(Type::clone)
    }

    /// Its dtype.
    pub fn dtype(self) -> DType {
        self.inspect(|ty| ty.dtype)
    }

    /// Its shape.
    pub fn shape(self) -> Shape<Expr> {
        self.inspect(|ty| ty.shape.clone())
    }

    /// Its number of axes.
    pub fn rank(self) -> usize {
        self.inspect(|ty| ty.shape.rank())
    }

    /// The first result of `primitive` of this term and `others`.
    pub fn apply<const N: usize>(self, primitive: Primitive, others: [Self; N]) -> Self {
        let operands: SmallVec<[Self; 4]> = [self].into_iter().chain(others).collect();
        self.builder.apply(primitive, &operands)[0]
    }

    /// `op` of this term and `others`.
    pub fn map<const N: usize>(self, op: Elementwise, others: [Self; N]) -> Self {
        self.apply(Primitive::Elementwise(op), others)
    }

    /// What `make` gives from this term's shape. Its error is kept, with this term as the operand.
    pub fn attempt(self, make: impl FnOnce(&Shape<Expr>) -> Result<Self>) -> Self {
        self.builder
            .attempt(|| make(&self.shape()).map_err(|error| error.with_operands([self.ty()])))
    }

    /// `value` as a scalar of this term's dtype.
    pub fn constant(self, value: impl Into<Number>) -> Self {
        self.builder.number(value, self.dtype())
    }

    /// Zeros of this term's type.
    pub fn zeros(self) -> Self {
        self.constant(0).broadcast(self.shape())
    }

    unary!(abs Abs, relu Relu, sqrt Sqrt, exp Exp, log Log, tanh Tanh);
    unary!(rsqrt Rsqrt, exp2 Exp2, expm1 Expm1, log1p Log1p, sin Sin, cos Cos, sinh Sinh, cosh Cosh);
    unary!(sigmoid Sigmoid, sign Sign, floor Floor, ceil Ceil, round Round, trunc Trunc);
    binary!(pow Pow, floor_divide FloorDiv, fmod Fmod, logaddexp LogAddExp, copysign Copysign);
    binary!(clamp_min ClampMin, clamp_max ClampMax, hypot Hypot, philox Philox);
    binary!(maximum Max, minimum Min, eq Eq, ne Ne, lt Lt, le Le);

    /// Where this term is greater than `other`.
    pub fn gt(self, other: impl Beside<'b>) -> Self {
        other.beside(self).lt(self)
    }

    /// Where this term is at least `other`.
    pub fn ge(self, other: impl Beside<'b>) -> Self {
        other.beside(self).le(self)
    }

    /// Where this term is NaN.
    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// `then` where this term is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Beside<'b>) -> Self {
        self.map(Elementwise::Select, [then, otherwise.beside(then)])
    }

    /// This term converted to `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.map(Elementwise::Cast(dtype), []) }
    }

    /// This term in its [accumulator](DType::accumulator) dtype.
    pub fn widen(self) -> Self {
        self.cast(self.dtype().accumulator())
    }

    /// This term in f32 if it is of a half type, and otherwise as it is.
    pub fn widen_float(self) -> Self {
        if self.dtype().is_float() { self.widen() } else { self }
    }

    /// The same value as a new variable, which a derivative can tell from this one.
    pub fn alias(self) -> Self {
        self.apply(Primitive::Reshape(self.shape()), [])
    }

    /// [`Primitive::StopGradient`].
    pub fn stop_gradient(self) -> Self {
        self.apply(Primitive::StopGradient, [])
    }

    /// [`Primitive::Reshape`].
    pub fn reshape(self, shape: Shape<Expr>) -> Self {
        if self.stays_scalar(&shape) { self } else { self.apply(Primitive::Reshape(shape), []) }
    }

    /// [`Primitive::Broadcast`].
    pub fn broadcast(self, shape: Shape<Expr>) -> Self {
        if self.stays_scalar(&shape) { self } else { self.apply(Primitive::Broadcast(shape), []) }
    }

    /// Whether a view in `shape` is needless at any sizes. What is recorded may depend on ranks but
    /// not on whether sizes are equal: `[1]` and `[n]` are equal in some eager calls, and a graph
    /// that lacked a node there would add up its cotangents in another order.
    fn stays_scalar(self, shape: &Shape<Expr>) -> bool {
        shape.rank() == 0 && self.rank() == 0
    }

    /// [`Primitive::Permute`].
    pub fn permute(self, order: Permutation) -> Self {
        let still = order.is_identity() && order.rank() == self.rank();
        if still { self } else { self.apply(Primitive::Permute(order), []) }
    }

    /// Two axes exchanged.
    pub fn transpose(self, first: isize, second: isize) -> Self {
        self.attempt(|shape| Ok(self.permute(Permutation::swap(first, second, shape.rank())?)))
    }

    /// With a new axis of size 1.
    pub fn unsqueeze(self, axis: isize) -> Self {
        self.attempt(|shape| Ok(self.reshape(shape.unsqueeze(axis)?)))
    }

    /// [`Primitive::Slice`].
    pub fn window(self, axis: usize, window: Window<Expr>) -> Self {
        self.apply(Primitive::Slice(axis, window), [])
    }

    /// [`Primitive::Matmul`].
    pub fn matmul(self, right: Self) -> Self {
        self.apply(Primitive::Matmul, [right])
    }

    /// Reduces `axes` to size 1 in the reduction's [dtype](Reduce::dtype), one at a time in rising
    /// order where that matters.
    pub fn reduce(self, op: Reduce, axes: AxisSet) -> Self {
        let wide = self.cast(op.dtype(self.dtype()));
        if !axes.is_empty() && !op.is_ordered(wide.dtype()) {
            return wide.apply(Primitive::Reduce(op, axes), []);
        }
        let alone = axes.iter().map(|axis| AxisSet::from_bits(1 << axis));
        alone.fold(wide, |term, axis| term.apply(Primitive::Reduce(op, axis), []))
    }

    /// Sums away what broadcasting from `target` would have repeated.
    pub fn sum_to(self, target: Shape<Expr>) -> Self {
        self.attempt(|shape| {
            let sum = shape.reduce_to(&target)?.iter().fold(self, |sum, axis| {
                let is_added = axis + target.rank() < shape.rank();
                let is_certain = is_added || shape.dims()[axis].as_constant().is_some();
                let op = if is_certain { Reduce::Sum } else { Reduce::Unbroadcast };
                sum.reduce(op, AxisSet::from_bits(1 << axis))
            });
            Ok(sum.cast(self.dtype()).reshape(target))
        })
    }
}

/// A term, or a number that takes the dtype of the term beside it.
pub trait Beside<'b> {
    /// This as a term, to be combined with `other`.
    fn beside(self, other: Term<'b>) -> Term<'b>;
}

impl<'b> Beside<'b> for Term<'b> {
    fn beside(self, _: Term<'b>) -> Term<'b> {
        self
    }
}

impl<'b, N: Into<Number>> Beside<'b> for N {
    fn beside(self, other: Term<'b>) -> Term<'b> {
        other.constant(self)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<'b, R: Beside<'b>> ops::$op<R> for Term<'b> {
            type Output = Self;

            fn $method(self, right: R) -> Self {
                self.map(Elementwise::$op, [right.beside(self)])
            }
        }

        impl<'b> ops::$op<Term<'b>> for f64 {
            type Output = Term<'b>;

            fn $method(self, right: Term<'b>) -> Term<'b> {
                right.constant(self).map(Elementwise::$op, [right])
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);
operators!(BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl, Shr shr);

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Elementwise::Neg, [])
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.map(Elementwise::Not, [])
    }
}

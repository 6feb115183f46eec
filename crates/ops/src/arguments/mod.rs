//! What operations take. `F` is the type whose method is called: [`Tensor`] or [`Value`].

mod axes;
mod subscript;

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use lawgrad_ir::{Beside, Builder, Number, Term};
use lawgrad_shape::{Dims, Expr, Slice};
use lawgrad_storage::DType;

pub use self::axes::{Axes, Axis, AxisList, AxisRequest, GivenAxis, ListedAxis, keep};
pub(crate) use self::subscript::Pick;
pub use self::subscript::Subscript;
use crate::{Dim, Tensor, Value, recording::Trace};

/// An argument as it was given.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    Tensor(&'a Tensor),
    Number(Number),
    Value(Value),
    Dim(Dim),
}

/// A tensor or a scalar. A scalar takes the dtype of the tensor beside it.
///
/// That is a [`Tensor`] or a Rust number, and for a [`Value`] also another value or a [`Dim`].
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be an operand beside a `{F}`")]
pub trait Operand<F> {
    #[doc(hidden)]
    fn given(&self) -> Given<'_>;
}

/// [`Tensor`] or [`Value`].
pub trait Front {
    /// How an optional operand is passed: `Some(&tensor)`, or `Some(value)`.
    type Argument<'a>;
}

impl Front for Tensor {
    type Argument<'a> = &'a Tensor;
}

impl Front for Value {
    type Argument<'a> = Value;
}

/// An [`Operand`] that is not a scalar.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tensor that can be used with a `{F}`")]
pub trait Array<F>: Operand<F> {}

impl<F> Operand<F> for Tensor {
    #[inline]
    fn given(&self) -> Given<'_> {
        Given::Tensor(self)
    }
}

impl Operand<Value> for Value {
    fn given(&self) -> Given<'_> {
        Given::Value(*self)
    }
}

impl Operand<Value> for Dim {
    fn given(&self) -> Given<'_> {
        Given::Dim(*self)
    }
}

impl<F, T: Operand<F>> Operand<F> for &T {
    #[inline]
    fn given(&self) -> Given<'_> {
        (**self).given()
    }
}

impl<F> Array<F> for Tensor {}
impl Array<Value> for Value {}
impl<F, T: Array<F>> Array<F> for &T {}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<F> Operand<F> for $number {
            #[inline]
            fn given(&self) -> Given<'_> {
                Given::Number((*self).into())
            }
        }
    )*};
}

numbers!(bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);

/// An [`Operand`] in a trace.
#[derive(Clone, Debug)]
pub(crate) enum Lowered<'t> {
    Term(Term<'t>),
    Number(Number),
    Size(Expr),
}

impl<'t> Lowered<'t> {
    pub(crate) fn new(trace: &'t Trace, given: Given<'_>) -> Self {
        match given {
            Given::Tensor(tensor) => Self::Term(trace.builder.constant(tensor.0.clone())),
            Given::Value(value) => Self::Term(trace.operand_term(value)),
            Given::Number(number) => Self::Number(number),
            Given::Dim(dim) => Self::Size(dim.resolve(trace)),
        }
    }

    /// As a term. A scalar that stands alone is an f32 if it is a float, and otherwise an i64.
    pub(crate) fn alone(self, builder: &'t Builder) -> Term<'t> {
        let dtype =
            if matches!(self, Self::Number(Number::Real(_))) { DType::F32 } else { DType::I64 };
        self.with_dtype(builder, dtype)
    }

    /// Two operands as terms. A scalar takes the other's dtype.
    pub(crate) fn pair(builder: &'t Builder, left: Self, right: Self) -> (Term<'t>, Term<'t>) {
        if matches!(
            (&left, &right),
            (Self::Number(_) | Self::Size(_), Self::Term(_) | Self::Number(Number::Real(_)))
        ) {
            let right = right.alone(builder);
            return (left.beside(right), right);
        }
        let left = left.alone(builder);
        (left, right.beside(left))
    }

    /// As a term. A scalar takes `dtype`.
    pub(crate) fn with_dtype(self, builder: &'t Builder, dtype: DType) -> Term<'t> {
        match self {
            Self::Term(term) => term,
            Self::Number(number) => builder.number(number, dtype),
            Self::Size(size) => builder.size(size, dtype),
        }
    }
}

impl<'t> Beside<'t> for Lowered<'t> {
    fn beside(self, other: Term<'t>) -> Term<'t> {
        self.with_dtype(other.builder(), other.dtype())
    }
}

/// A size or a position: a Rust integer, and for a [`Value`] also a [`Dim`].
pub trait Size<F> {
    #[doc(hidden)]
    fn extent(&self) -> Extent;

    #[doc(hidden)]
    fn resolve(&self, trace: &Trace) -> Expr {
        self.extent().resolve(trace)
    }
}

/// A [`Size`] as it was given.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Signed(i64),
    Unsigned(u64),
    Dim(Dim),
}

impl Extent {
    pub(crate) fn resolve(self, trace: &Trace) -> Expr {
        match self {
            Self::Signed(size) => size.into(),
            Self::Unsigned(size) => size.into(),
            Self::Dim(dim) => {
                trace.size(dim).map(|size| trace.settled(size)).unwrap_or_else(|| {
                    trace.builder.foreign();
                    Expr::ONE
                })
            }
        }
    }
}

impl Size<Value> for Dim {
    fn extent(&self) -> Extent {
        Extent::Dim(*self)
    }
}

/// A list of [`Size`]s: an array, a slice, a `Vec`, or a tuple, which may mix integers and [`Dim`]s.
pub trait Sizes<F> {
    #[doc(hidden)]
    fn resolve(&self, trace: &Trace) -> Dims<Expr>;
}

impl<F, S: Size<F>> Sizes<F> for [S] {
    fn resolve(&self, trace: &Trace) -> Dims<Expr> {
        self.iter().map(|size| size.resolve(trace)).collect()
    }
}

impl<F, S: Size<F>, const N: usize> Sizes<F> for [S; N] {
    fn resolve(&self, trace: &Trace) -> Dims<Expr> {
        Sizes::resolve(&self[..], trace)
    }
}

impl<F, S: Size<F>> Sizes<F> for Vec<S> {
    fn resolve(&self, trace: &Trace) -> Dims<Expr> {
        Sizes::resolve(&self[..], trace)
    }
}

impl<F, S: Sizes<F> + ?Sized> Sizes<F> for &S {
    fn resolve(&self, trace: &Trace) -> Dims<Expr> {
        (**self).resolve(trace)
    }
}

macro_rules! tuples {
    ($($first:ident $(, $rest:ident)*)?) => {
        #[allow(non_snake_case, unused_variables, reason = "one name serves type and value")]
        impl<Of, $($first: Size<Of>, $($rest: Size<Of>),*)?> Sizes<Of> for ($($first, $($rest),*)?) {
            fn resolve(&self, trace: &Trace) -> Dims<Expr> {
                let ($($first, $($rest),*)?) = self;
                Dims::from_iter::<[Expr; _]>([$($first.resolve(trace), $($rest.resolve(trace)),*)?])
            }
        }
        $(tuples!($($rest),*);)?
    };
}

tuples!(A, B, C, D, E, F, G, H);

/// Positions along one axis: a range of [`Size`]s, or a [`Slice`] with any step.
pub trait Positions<F> {
    #[doc(hidden)]
    fn resolve(&self, trace: &Trace) -> Slice<Expr>;
}

macro_rules! positions {
    ($([$($generics:tt)*] $range:ty, |$this:pat_param| ($start:expr, $stop:expr, $step:expr);)*) => {$(
        impl<F, $($generics)*> Positions<F> for $range {
            fn resolve(&self, trace: &Trace) -> Slice<Expr> {
                let ($this, end) = (self, |end: Option<&dyn Size<F>>| end.map(|end| end.resolve(trace)));
                Slice::new(end($start), end($stop), $step)
            }
        }
    )*};
}

positions! {
    [] RangeFull, |_| (None, None, 1);
    [S: Size<F>] Range<S>, |range| (Some(&range.start), Some(&range.end), 1);
    [S: Size<F>] RangeFrom<S>, |range| (Some(&range.start), None, 1);
    [S: Size<F>] RangeTo<S>, |range| (None, Some(&range.end), 1);
    [] Slice, |slice| (slice.start.as_ref().map(|n| n as _), slice.stop.as_ref().map(|n| n as _), slice.step);
}

macro_rules! sizes {
    ($variant:ident: $($integer:ty),*) => {$(
        impl<F> Size<F> for $integer {
            fn extent(&self) -> Extent {
                Extent::$variant(*self as _)
            }
        }
    )*};
}

sizes!(Signed: i32, i64, isize);
sizes!(Unsigned: u32, u64, usize);

//! Handles on the values and sizes of the trace being recorded.

use std::{fmt, ops, panic::Location};

use lawgrad_ir::{Error, Type, Var};
use lawgrad_shape::{Expr, Requirement, Shape};
use lawgrad_storage::DType;

use crate::{
    Tensor,
    arguments::{Axis, Size},
    recording::{Trace, TraceId, record},
    tensor::wrong_rank,
};

/// A tensor inside [`trace`](crate::trace), [`trace_mut`](crate::trace_mut) or
/// [`eager`](crate::eager).
///
/// It is `Copy`, and its operations return no `Result`. The first error is kept with the line that
/// caused it, and the enclosing call returns it. Using a value outside its own trace is such an error.
#[derive(Clone, Copy, Default)]
pub struct Value(pub(crate) Option<Handle>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Handle {
    pub(crate) trace: TraceId,
    pub(crate) var: Var,
    /// The trace's number for the names of its axes.
    pub(crate) names: u32,
}

impl Value {
    /// `tensor` as a constant of the trace.
    #[track_caller]
    pub fn constant(tensor: &Tensor) -> Self {
        record(Location::caller(), &mut |trace| trace.builder.constant(tensor.0.clone()))
    }

    /// Fails the trace with `error`, unless it has failed already, and returns a stand-in.
    #[track_caller]
    pub fn fail(error: Error) -> Self {
        record(Location::caller(), &mut |trace| trace.builder.fail(error.clone()))
    }

    /// Its type. After an error in the trace, that may be `f32[]`.
    #[track_caller]
    pub fn ty(self) -> Type {
        Trace::with_current(Location::caller(), |trace| trace.ty(self))
            .unwrap_or(Type::new(DType::F32, Shape::scalar()))
    }

    /// The type of its elements.
    #[track_caller]
    pub fn dtype(self) -> DType {
        self.ty().dtype
    }

    /// Its number of axes.
    #[track_caller]
    pub fn rank(self) -> usize {
        self.ty().shape.rank()
    }

    /// The size of each axis. After an error in the trace there may be none, so take them apart
    /// with [`dims`](Self::dims), which cannot panic, rather than by index.
    #[track_caller]
    pub fn shape(self) -> Vec<Dim> {
        let sizes = |trace: &Trace| {
            trace.term(self).shape().dims().iter().map(|n| trace.dim(n.clone())).collect()
        };
        Trace::with_current(Location::caller(), sizes).unwrap_or_default()
    }

    /// The size of `axis`, which counts from the end if it is negative.
    #[track_caller]
    pub fn size(self, axis: impl Axis) -> Dim {
        let size = Trace::with_current(Location::caller(), |trace| {
            let axis = trace.position(self, axis.given());
            let size = trace.term(self).shape().size(axis).map(|size| trace.dim(size.clone()));
            size.map_err(|error| _ = trace.builder.fail(error)).ok()
        });
        size.flatten().unwrap_or(Dim(None))
    }

    /// The sizes of its `N` axes: `let [batch, seq, width] = x.dims()`.
    #[track_caller]
    pub fn dims<const N: usize>(self) -> [Dim; N] {
        let Ok(dims) = self.shape().try_into() else {
            Self::fail(wrong_rank(N, self.ty()));
            return [Dim(None); N];
        };
        dims
    }
}

/// Its type, if its trace is being recorded on this thread.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Trace::current().and_then(|trace| trace.var(*self).map(|_| trace.ty(*self))) {
            Some(ty) => write!(f, "Value({ty})"),
            None => f.write_str("Value(of no current trace)"),
        }
    }
}

/// A size in the trace being recorded, which may be symbolic.
///
/// It has `+`, `-`, `*`, `/` (rounding down) and `%`. It can stand in a shape beside integers, and
/// in arithmetic with a [`Value`] as a scalar of that value's dtype.
#[derive(Clone, Copy)]
pub struct Dim(pub(crate) Option<(TraceId, usize)>);

impl Dim {
    /// The size, if it is the same in every run.
    #[track_caller]
    pub fn known(self) -> Option<usize> {
        Trace::with_current(Location::caller(), |trace| self.resolve(trace).as_constant())?
    }

    /// Requires this size to be at most `other`. Later proofs assume it, and each run checks it.
    #[track_caller]
    pub fn require_le(self, other: impl Size<Value>) {
        self.require(&other, Requirement::AtMost);
    }

    /// Requires this size to be at least `other`, as [`require_le`](Self::require_le) does.
    #[track_caller]
    pub fn require_ge(self, other: impl Size<Value>) {
        self.require(&other, |own, other| Requirement::AtMost(other, own));
    }

    /// Requires this size to equal `other`, as [`require_le`](Self::require_le) does. If either is a
    /// lone symbol, later operations see the other in its place.
    #[track_caller]
    pub fn require_eq(self, other: impl Size<Value>) {
        self.require(&other, Requirement::Equal);
    }

    #[track_caller]
    fn require(self, other: &dyn Size<Value>, relation: fn(Expr, Expr) -> Requirement) {
        Trace::with_current(Location::caller(), |trace| {
            let requirement = relation(self.resolve(trace), other.resolve(trace));
            if let Err(error) = trace.builder.require(|known| known.require(requirement.clone())) {
                trace.builder.fail(error);
            }
            let Requirement::Equal(left, right) = requirement else { return };
            let replaced = [(&right, &left), (&left, &right)].into_iter().find_map(|(a, b)| {
                a.as_symbol().filter(|symbol| !b.mentions(symbol)).map(|a| (a.clone(), b.clone()))
            });
            trace.equalities.borrow_mut().extend(replaced);
            let settle =
                |(symbol, size): &(_, Expr)| (Clone::clone(symbol), trace.settled(size.clone()));
            let settled = trace.equalities.borrow().iter().map(settle).collect();
            trace.equalities.replace(settled);
        });
    }

    #[track_caller]
    fn combine(
        left: &dyn Size<Value>,
        right: &dyn Size<Value>,
        operator: fn(&Expr, &Expr) -> lawgrad_shape::Result<Expr>,
    ) -> Self {
        let combined = Trace::with_current(Location::caller(), |trace| {
            let size = operator(&left.resolve(trace), &right.resolve(trace));
            size.map(|size| trace.dim(size)).map_err(|error| _ = trace.builder.fail(error)).ok()
        });
        combined.flatten().unwrap_or(Self(None))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Trace::current().and_then(|trace| trace.size(*self)) {
            Some(size) => write!(f, "{size}"),
            None => f.write_str("Dim(of no current trace)"),
        }
    }
}

macro_rules! operators {
    ($($op:ident $method:ident $checked:ident),*) => {$(
        impl<R: Size<Value>> ops::$op<R> for Dim {
            type Output = Dim;

            #[track_caller]
            fn $method(self, right: R) -> Dim {
                Dim::combine(&self, &right, Expr::$checked)
            }
        }

        impl ops::$op<Dim> for usize {
            type Output = Dim;

            #[track_caller]
            fn $method(self, right: Dim) -> Dim {
                Dim::combine(&self, &right, Expr::$checked)
            }
        }
    )*};
}

operators!(Add add try_add, Sub sub try_sub, Mul mul try_mul, Div div try_div, Rem rem try_rem);

//! NumPy's subscripts.

use std::marker::PhantomData;

use lawgrad_shape::{Expr, Slice};

use super::{Extent, Size};
use crate::recording::Trace;

/// One entry of [`s!`](crate::s).
#[derive(Clone, Copy, Debug)]
pub struct Subscript<F>(Pick<Extent>, PhantomData<F>);

/// What a [`Subscript`] takes.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Pick<P> {
    Position(P),
    Range(Slice<P>),
    NewAxis,
    Rest,
}

impl<F> Subscript<F> {
    /// `None`: a new axis of size 1.
    pub const NEW_AXIS: Self = Self(Pick::NewAxis, PhantomData);

    /// `...`: all of each axis that no other entry takes.
    pub const REST: Self = Self(Pick::Rest, PhantomData);

    /// One position, whose axis is dropped.
    pub fn position(index: impl Size<F>) -> Self {
        Self(Pick::Position(index.extent()), PhantomData)
    }

    pub(crate) fn resolve(&self, trace: &Trace) -> Pick<Expr> {
        let size = |extent: Extent| extent.resolve(trace);
        match self.0 {
            Pick::Position(index) => Pick::Position(size(index)),
            Pick::Range(Slice { start, stop, step }) => {
                Pick::Range(Slice::new(start.map(size), stop.map(size), step))
            }
            Pick::NewAxis => Pick::NewAxis,
            Pick::Rest => Pick::Rest,
        }
    }

    /// Python's `start:stop:step`.
    pub fn range(start: Option<&dyn Size<F>>, stop: Option<&dyn Size<F>>, step: isize) -> Self {
        Self(
            Pick::Range(Slice::new(start.map(Size::extent), stop.map(Size::extent), step)),
            PhantomData,
        )
    }
}

/// NumPy's subscripts, for [`Tensor::at`](crate::Tensor::at) and [`Tensor::set_at`](crate::Tensor::set_at).
///
/// | NumPy | Here | Takes |
/// | --- | --- | --- |
/// | `3`, `-1` | `3`, `-1` | One position, and drops its axis |
/// | `:`, `1:`, `:-1`, `1:n` | `..`, `1..`, `..-1`, `1..n` | A range, clamped to the axis |
/// | `1::2`, `::-1` | `1..;2`, `..;-1` | A range with a step |
/// | `None` | `None` | A new axis of size 1 |
/// | `...` | `...` | All of each axis that no other entry takes |
///
/// A position or an end is any integer, and for a [`Value`](crate::Value) also a [`Dim`](crate::Dim).
///
/// ```
/// use lawgrad_ops::{DType, Tensor, s};
///
/// let x = Tensor::arange(DType::I64, 24)?.reshape([2, 4, 3])?;
/// let part = x.at(s![.., 1..;2, -1, None])?;
/// assert_eq!(part, Tensor::from_array([[[5i64], [11]], [[17], [23]]])?);
/// assert_eq!(x.at(s![..., 0])?.shape(), [2, 4]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[macro_export]
macro_rules! s {
    // Each entry's tokens are collected up to its comma, and then parted at `..` and `;`.
    (@list [$($done:tt)*] []) => { [$($crate::s!(@entry [] $done)),*] };
    (@list [$($done:tt)*] $entry:tt $(, $($rest:tt)*)?) => {
        $crate::s!(@list [$($done)* $entry] [] $($($rest)*)?)
    };
    (@list $done:tt [$($entry:tt)*] $next:tt $($rest:tt)*) => {
        $crate::s!(@list $done [$($entry)* $next] $($rest)*)
    };
    (@entry [] [None]) => { $crate::arguments::Subscript::NEW_AXIS };
    (@entry [] [...]) => { $crate::arguments::Subscript::REST };
    (@entry [$($index:tt)*] []) => { $crate::arguments::Subscript::position($($index)*) };
    (@entry [$($start:tt)*] [.. $(; $step:expr)?]) => {
        $crate::arguments::Subscript::range($crate::s!(@end $($start)*), $crate::s!(@end), $crate::s!(@step $($step)?))
    };
    (@entry [$($start:tt)*] [.. $stop:expr $(; $step:expr)?]) => {
        $crate::arguments::Subscript::range($crate::s!(@end $($start)*), $crate::s!(@end $stop), $crate::s!(@step $($step)?))
    };
    (@entry [$($seen:tt)*] [$next:tt $($rest:tt)*]) => {
        $crate::s!(@entry [$($seen)* $next] [$($rest)*])
    };
    (@end) => { ::core::option::Option::None };
    (@end $end:expr) => { ::core::option::Option::Some(&$end) };
    (@step) => { 1 };
    (@step $step:expr) => { $step };
    ($($entries:tt)*) => { $crate::s!(@list [] [] $($entries)*) };
}

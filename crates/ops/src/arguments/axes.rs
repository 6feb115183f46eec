//! Axis arguments: positions, which count from the end if they are negative, or names.

use lawgrad_ir::Result;
use lawgrad_shape::{AxisSet, Dims};

/// An axis: an `isize`, a `usize` such as `x.rank() - 1`, a bare literal, or a name.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither the position nor the name of an axis"
)]
pub trait Axis: Copy {
    #[doc(hidden)]
    fn given(&self) -> GivenAxis<'_>;
}

/// An [`Axis`] as it was given.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum GivenAxis<'a> {
    Position(isize),
    Name(&'a str),
}

macro_rules! positions {
    ($($integer:ty),*) => {$(
        impl Axis for $integer {
            #[inline]
            fn given(&self) -> GivenAxis<'_> {
                GivenAxis::Position((*self).try_into().unwrap_or(isize::MAX))
            }
        }
    )*};
}

positions!(i32, isize, usize);

impl Axis for &str {
    fn given(&self) -> GivenAxis<'_> {
        GivenAxis::Name(self)
    }
}

/// An [`Axis`] that can stand in a list: an `isize` or a name.
pub trait ListedAxis: Axis {}

impl ListedAxis for isize {}
impl ListedAxis for &str {}

/// The axes that a reduction removes: one [`Axis`], an [`AxisList`], or `..` for all. [`keep`] leaves
/// them with size 1.
pub trait Axes {
    #[doc(hidden)]
    fn request(&self) -> AxisRequest;
}

/// An array, a slice or a `Vec` of positions, or one of names.
pub trait AxisList: Axes {}

/// Axes, before the rank and the names are known.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Hash)]
pub struct AxisRequest {
    /// `None` is all of them.
    pub(crate) listed: Option<Dims<isize>>,
    /// Those that are not positions yet.
    pub(crate) names: Vec<String>,
    pub(crate) keep: bool,
}

impl AxisRequest {
    fn of(axes: &[impl Axis]) -> Self {
        let (mut listed, mut names) = (Dims::new(), Vec::new());
        for axis in axes {
            match axis.given() {
                GivenAxis::Position(position) => listed.push(position),
                GivenAxis::Name(name) => names.push(name.to_owned()),
            }
        }
        Self { listed: Some(listed), names, keep: false }
    }

    pub(crate) fn among(&self, rank: usize) -> Result<AxisSet> {
        Ok(self.listed.as_ref().map_or(Ok(AxisSet::all(rank)), |axes| AxisSet::new(axes, rank))?)
    }
}

/// `axes`, kept in the result with size 1 and no name: PyTorch's `keepdim=True`.
pub fn keep(axes: impl Axes) -> impl Axes + Clone {
    AxisRequest { keep: true, ..axes.request() }
}

impl Axes for AxisRequest {
    fn request(&self) -> AxisRequest {
        self.clone()
    }
}

impl Axes for std::ops::RangeFull {
    fn request(&self) -> AxisRequest {
        AxisRequest::default()
    }
}

impl<A: Axis> Axes for A {
    fn request(&self) -> AxisRequest {
        AxisRequest::of(&[*self])
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<A: ListedAxis, $($generics)*> Axes for $list {
            fn request(&self) -> AxisRequest {
                AxisRequest::of(&self[..])
            }
        }

        impl<A: ListedAxis, $($generics)*> AxisList for $list {}
    )*};
}

lists!([const N: usize] [A; N], [const N: usize] &[A; N], [] &[A], [] Vec<A>, [] &Vec<A>);

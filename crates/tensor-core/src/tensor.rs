//! The tensor: how one is built and taken apart, and when two are equal.

use lawgrad_shape::{Dims, LoopNest};

use crate::{DType, Element, ErrorKind, Layout, Nested, Refused, Result, Scalar, Shape, Storage};

/// An n-dimensional array in host memory, with value semantics.
///
/// It is a [`Storage`] and a [`Layout`] whose cells all lie inside it; the storage may hold more.
/// A clone or a view shares the storage in O(1), and a write copies first if it could otherwise be
/// seen anywhere else.
///
/// Shapes and coordinates are anything that gives a `&[usize]`: `[2, 3]`, a slice, a [`Shape`].
/// Values are in row-major order. `==` compares dtype, shape and the bits of each cell, and ignores
/// strides: a NaN equals the same NaN, and `0.0` differs from `-0.0`.
#[derive(Clone)]
pub struct HostTensor {
    pub(crate) storage: Storage,
    pub(crate) layout: Layout,
}

impl HostTensor {
    /// For a storage that has as many elements as `shape`.
    #[inline]
    pub(crate) fn row_major(storage: Storage, shape: Shape) -> Self {
        Self { storage, layout: shape.into() }
    }

    /// A tensor of zeros. Errors: 1, 2, then 7.
    pub fn zeros(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = Shape::new(shape.as_ref())?;
        Ok(Self::row_major(Storage::zeroed(dtype, shape.count())?, shape))
    }

    /// A tensor with `value` in every cell, and its dtype. Errors: 1, 2, then 7.
    pub fn filled(shape: impl AsRef<[usize]>, value: impl Into<Scalar>) -> Result<Self> {
        let shape = Shape::new(shape.as_ref())?;
        Ok(Self::row_major(Storage::filled(shape.count(), value)?, shape))
    }

    /// A contiguous, unshared tensor of unspecified values, for a caller that will write them all.
    /// See [`Storage::for_overwrite`]. Error: 7.
    #[inline]
    pub fn for_overwrite(dtype: DType, shape: Shape) -> Result<Self> {
        Ok(Self::row_major(Storage::for_overwrite(dtype, shape.count())?, shape))
    }

    /// A tensor that holds a copy of `values`. Errors: 1, 2, 10, then 7.
    pub fn from_values<T: Element>(shape: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        let shape = shape_for(shape.as_ref(), values.len())?;
        Ok(Self::row_major(Storage::from_slice(values)?, shape))
    }

    /// A tensor that takes over the memory of `values`, with no copy. Errors: 1, 2, then 10.
    pub fn from_vec<T: Element>(
        shape: impl AsRef<[usize]>,
        values: Vec<T>,
    ) -> Result<Self, Refused<Vec<T>>> {
        match shape_for(shape.as_ref(), values.len()) {
            Ok(shape) => Ok(Self::row_major(values.into(), shape)),
            Err(error) => Err(Refused::new(error, values)),
        }
    }

    /// A tensor whose cells are the elements of `storage`. Errors: 1, 2, then 10.
    pub fn from_storage(
        shape: impl AsRef<[usize]>,
        storage: Storage,
    ) -> Result<Self, Refused<Storage>> {
        match shape_for(shape.as_ref(), storage.len()) {
            Ok(shape) => Ok(Self::row_major(storage, shape)),
            Err(error) => Err(Refused::new(error, storage)),
        }
    }

    /// A tensor with the shape and values of nested arrays. A bare element gives a scalar.
    /// Errors: 1, then 7.
    pub fn from_array<A: Nested>(array: A) -> Result<Self> {
        Self::from_values(A::sizes(), A::flatten(std::slice::from_ref(&array)))
    }

    /// The cells of `storage` that `layout` names. Error: 60.
    #[inline]
    pub fn from_parts(
        storage: Storage,
        layout: Layout,
    ) -> Result<Self, Refused<(Storage, Layout)>> {
        match check_inside(&layout, &storage) {
            Ok(()) => Ok(Self { storage, layout }),
            Err(error) => Err(Refused::new(error, (storage, layout))),
        }
    }

    /// The storage and the layout.
    #[inline]
    pub fn into_parts(self) -> (Storage, Layout) {
        (self.storage, self.layout)
    }

    /// Another tensor on the same storage, in O(1). Error: 60.
    #[inline]
    pub fn view(&self, layout: Layout) -> Result<Self> {
        check_inside(&layout, &self.storage)?;
        Ok(Self { storage: self.storage.clone(), layout })
    }

    /// This layout on another `storage`, unless that is shorter than this tensor's own.
    #[inline]
    pub fn with_storage(&self, storage: Storage) -> Option<Self> {
        (storage.len() >= self.storage.len()).then(|| Self { storage, layout: self.layout.clone() })
    }

    /// Puts another layout on this tensor's storage, in O(1). Error: 60.
    #[inline]
    pub fn set_layout(&mut self, layout: Layout) -> Result<()> {
        check_inside(&layout, &self.storage)?;
        self.layout = layout;
        Ok(())
    }

    /// The elements that the layout picks from.
    #[inline]
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Where each cell lies in the storage.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The type of the cells.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The shape.
    #[inline]
    pub fn shape(&self) -> &Shape {
        self.layout.shape()
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        self.layout.dims()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of cells.
    #[inline]
    pub fn count(&self) -> usize {
        self.layout.count()
    }

    /// Whether there are no cells.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().is_empty()
    }

    /// Whether the cells lie side by side in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// For tensors of one dtype and shape.
    fn same_cells(&self, other: &Self) -> Result<bool> {
        let strides = [self.layout.strides(), other.layout.strides()];
        // An axis that both sides broadcast, however long, is compared once.
        let distinct = |(axis, &size): (usize, &usize)| match strides.map(|of| of[axis]) {
            [0, 0] => size.min(1),
            _ => size,
        };
        let dims: Dims = self.dims().iter().enumerate().map(distinct).collect();
        let nest = LoopNest::new(&Shape::new(&dims)?, &strides)?;
        let bases = [self.layout.offset(), other.layout.offset()];
        let mut odometer = nest.odometer(&bases, 0..nest.count());
        while let Some(run) = odometer.next_run() {
            for step in 0..run.len as isize {
                let offset = |side: usize| {
                    run.offsets[side].wrapping_add_signed(step * nest.inner_strides()[side])
                };
                if self.storage.scalar(offset(0))? != other.storage.scalar(offset(1))? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

impl PartialEq for HostTensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype() == other.dtype()
            && self.shape() == other.shape()
            && self.same_cells(other) == Ok(true)
    }
}

impl Eq for HostTensor {}

/// The shape `dims`, if it has `given` elements.
fn shape_for(dims: &[usize], given: usize) -> Result<Shape> {
    let shape = Shape::new(dims)?;
    if shape.count() != given {
        return Err(ErrorKind::ValueCount { shape, given }.into());
    }
    Ok(shape)
}

#[inline]
fn check_inside(layout: &Layout, storage: &Storage) -> Result<()> {
    let (needed, len) = (layout.span().end, storage.len());
    if needed > len {
        return Err(ErrorKind::BufferTooShort { operation: "a layout", needed, len }.into());
    }
    Ok(())
}

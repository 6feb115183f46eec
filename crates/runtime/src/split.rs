//! Ways to divide an output into disjoint parts, one for each task.

use std::{
    marker::PhantomData,
    ops::{Range, RangeFrom},
    slice,
};

use bytemuck::Pod;

use crate::{Cpu, Patch};

/// An output divided into parts that do not overlap: [`Chunks`], [`Blocks`], or a pair or an array
/// of them. Members with fewer parts than the rest give empty ones.
pub trait Split: sealed::Sealed + Sync {
    /// What one task may write.
    type Part;

    /// The number of parts.
    fn count(&self) -> usize;

    /// The part at `index`.
    ///
    /// # Safety
    /// No index may be asked for twice.
    #[doc(hidden)]
    unsafe fn part(&self, index: usize) -> Self::Part;
}

mod sealed {
    pub trait Sealed {}
    impl<T> Sealed for super::Chunks<'_, T> {}
    impl<T> Sealed for super::Blocks<'_, T> {}
    impl<A, B> Sealed for (A, B) {}
    impl<A, const N: usize> Sealed for [A; N] {}
}

#[inline]
pub(crate) fn for_each_part<S: Split>(cpu: Cpu, output: S, task: impl Fn(usize, S::Part) + Sync) {
    // SAFETY: `for_each` passes each index once, and `output` is not used again.
    cpu.for_each(output.count(), |index| task(index, unsafe { output.part(index) }));
}

/// The start of an exclusively borrowed slice.
#[derive(Debug)]
struct Origin<'a, T>(*mut T, PhantomData<&'a mut [T]>);

// SAFETY: threads use a shared origin only to take disjoint parts, which is sending `&mut [T]`.
unsafe impl<T: Send> Sync for Origin<'_, T> {}

/// The `index`th run of `step` positions out of `len`.
#[inline]
fn run(index: usize, step: usize, len: usize) -> Range<usize> {
    let start = index.saturating_mul(step).min(len);
    start..start + step.min(len - start)
}

/// A slice in consecutive chunks.
#[derive(Debug)]
pub struct Chunks<'a, T> {
    origin: Origin<'a, T>,
    len: usize,
    step: usize,
}

impl<'a, T> Chunks<'a, T> {
    /// Chunks of `step` elements (at least 1); the last may be shorter.
    #[inline]
    pub fn new(data: &'a mut [T], step: usize) -> Self {
        Self { len: data.len(), step: step.max(1), origin: Origin(data.as_mut_ptr(), PhantomData) }
    }
}

impl<'a, T: Send> Split for Chunks<'a, T> {
    type Part = &'a mut [T];

    #[inline]
    fn count(&self) -> usize {
        if self.len <= self.step { self.len.min(1) } else { self.len.div_ceil(self.step) }
    }

    #[inline]
    unsafe fn part(&self, index: usize) -> &'a mut [T] {
        let range = run(index, self.step, self.len);
        // SAFETY: the range lies in the borrowed slice, and those of other indices do not meet it.
        unsafe { slice::from_raw_parts_mut(self.origin.0.add(range.start), range.len()) }
    }
}

/// A row-major matrix in rectangular blocks, numbered row-major.
#[derive(Debug)]
pub struct Blocks<'a, T> {
    origin: Origin<'a, T>,
    size: [usize; 2],
    step: [usize; 2],
}

impl<'a, T> Blocks<'a, T> {
    /// Blocks of `step[0]` rows by `step[1]` columns (each at least 1) over the whole rows of
    /// `columns` elements in `data`. Those at the edges may be smaller.
    #[inline]
    pub fn new(data: &'a mut [T], columns: usize, step: [usize; 2]) -> Self {
        let size = [data.len().checked_div(columns).unwrap_or(0), columns];
        Self { size, step: step.map(|n| n.max(1)), origin: Origin(data.as_mut_ptr(), PhantomData) }
    }

    #[inline]
    fn along(&self, axis: usize) -> usize {
        let (size, step) = (self.size[axis], self.step[axis]);
        if size <= step { size.min(1) } else { size.div_ceil(step) }
    }
}

impl<'a, T: Send> Split for Blocks<'a, T> {
    type Part = Block<'a, T>;

    #[inline]
    fn count(&self) -> usize {
        self.along(0) * self.along(1)
    }

    #[inline]
    unsafe fn part(&self, index: usize) -> Block<'a, T> {
        let across = if index == 0 { 1 } else { self.along(1).max(1) };
        let (down, along) = if across == 1 { (index, 0) } else { (index / across, index % across) };
        Block {
            origin: Origin(self.origin.0, PhantomData),
            stride: self.size[1],
            rows: run(down, self.step[0], self.size[0]),
            columns: run(along, self.step[1], self.size[1]),
        }
    }
}

/// One of the [`Blocks`] of a matrix.
#[derive(Debug)]
pub struct Block<'a, T> {
    origin: Origin<'a, T>,
    stride: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<T> Block<'_, T> {
    /// The rows of the matrix that this block covers.
    #[inline]
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// The columns of the matrix that this block covers.
    #[inline]
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// This block's piece of the matrix's row `row`; empty if it has none.
    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        self.each_row(row..).next().unwrap_or_default()
    }

    /// This block's pieces of the matrix's `rows`; none unless it has the first.
    #[inline]
    pub fn each_row(&mut self, rows: RangeFrom<usize>) -> impl Iterator<Item = &mut [T]> {
        let end = if rows.start < self.rows.start { 0 } else { self.rows.end };
        (rows.start..end).map(|row| {
            let start = row * self.stride + self.columns.start;
            // SAFETY: the piece lies in the borrowed matrix and in no other block or row, and
            // `&mut self` is held while any piece lives.
            unsafe { slice::from_raw_parts_mut(self.origin.0.add(start), self.columns.len()) }
        })
    }

    /// The matrix's `rows` as one slice; empty unless this block covers them in every column.
    #[inline]
    pub fn whole_rows(&mut self, rows: Range<usize>) -> &mut [T] {
        let inside = self.rows.start <= rows.start && rows.end <= self.rows.end;
        if !inside || rows.is_empty() || self.columns.len() != self.stride {
            return &mut [];
        }
        let (start, len) = (rows.start * self.stride, rows.len() * self.stride);
        // SAFETY: as in `each_row`; the block has all of each row, so the rows are adjacent.
        unsafe { slice::from_raw_parts_mut(self.origin.0.add(start), len) }
    }
}

impl Block<'_, u8> {
    /// The matrix's `rows` from `column` to this block's edge, with its bytes taken as elements of `T`.
    ///
    /// # Panics
    /// If the block lacks them, or they are not aligned for `T`.
    #[inline]
    pub fn patch<T: Pod>(&mut self, rows: Range<usize>, column: usize) -> Patch<'_, T> {
        let (width, first) = (size_of::<T>(), column.saturating_mul(size_of::<T>()));
        let inside = self.rows.start <= rows.start && rows.end <= self.rows.end;
        assert!(
            inside && !rows.is_empty() && self.columns.contains(&first),
            "a patch lies inside its block"
        );
        let origin = self.origin.0.wrapping_add(rows.start * self.stride + first).cast::<T>();
        assert!(origin.is_aligned() && self.stride.is_multiple_of(width), "a patch is aligned");
        let size = [rows.len(), (self.columns.end - first) / width];
        // SAFETY: as in `each_row`. Any bytes are a `T`, and any `T` is bytes.
        unsafe { Patch::from_raw(origin, self.stride / width, size) }
    }
}

impl<A: Split, B: Split> Split for (A, B) {
    type Part = (A::Part, B::Part);

    #[inline]
    fn count(&self) -> usize {
        self.0.count().max(self.1.count())
    }

    #[inline]
    unsafe fn part(&self, index: usize) -> Self::Part {
        // SAFETY: each member is asked for an index as often as the pair is.
        unsafe { (self.0.part(index), self.1.part(index)) }
    }
}

impl<A: Split, const N: usize> Split for [A; N] {
    type Part = [A::Part; N];

    #[inline]
    fn count(&self) -> usize {
        self.iter().map(A::count).max().unwrap_or(0)
    }

    #[inline]
    unsafe fn part(&self, index: usize) -> Self::Part {
        // SAFETY: each member is asked for an index as often as the array is.
        self.each_ref().map(|member| unsafe { member.part(index) })
    }
}

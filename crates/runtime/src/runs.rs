//! Evenly spaced runs of elements, for the price of one bounds check.
//!
//! A register tile touches a run in each of several rows. Checking each would cost a shallow tile as much as its arithmetic.

use std::{array, marker::PhantomData, mem, slice};

use crate::Region;

/// A borrowed rectangle of a matrix whose rows are contiguous. They may overlap.
#[derive(Debug)]
pub struct Runs<'a, T> {
    cells: &'a [T],
    step: usize,
    size: [usize; 2],
}

impl<'a, T> Runs<'a, T> {
    /// `size[0]` runs of `size[1]` elements, which lie `step` apart from the start of `cells`.
    ///
    /// # Panics
    /// If they are not all inside `cells`.
    #[inline(always)]
    pub fn new(cells: &'a [T], step: usize, size: [usize; 2]) -> Self {
        let last = size[0].saturating_sub(1).checked_mul(step);
        let room = cells.len().checked_sub(size[1]);
        assert!(size[0] == 0 || (last.is_some() && last <= room), "runs lie inside their slice");
        Self { cells, step, size }
    }

    /// The run numbered `index`.
    ///
    /// # Panics
    /// If there is none.
    #[inline(always)]
    pub fn get(&self, index: usize) -> &'a [T] {
        assert!(index < self.size[0], "the run exists");
        // SAFETY: no run ends after the last, which ends inside `cells`.
        unsafe { slice::from_raw_parts(self.cells.as_ptr().add(index * self.step), self.size[1]) }
    }

    /// Each run in turn.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &'a [T]> {
        (0..self.size[0]).map(|index| self.get(index))
    }

    /// The first `R` runs.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline(always)]
    pub fn first<const R: usize>(&self) -> [&'a [T]; R] {
        assert!(R <= self.size[0], "the runs exist");
        let mut starts = Starts(self.cells.as_ptr().cast_mut(), self.step);
        // SAFETY: as in `get`.
        array::from_fn(|_| unsafe { slice::from_raw_parts(starts.take(), self.size[1]) })
    }
}

/// Where the next run starts, and the elements from there to the one after.
struct Starts<T>(*mut T, usize);

impl<T> Starts<T> {
    #[inline(always)]
    #[allow(clippy::pointers_in_nomem_asm_block, reason = "the pointer is not read through")]
    fn take(&mut self) -> *mut T {
        // If the compiler could see how the starts are related, it would work each out again inside
        // its caller's innermost loop.
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        // SAFETY: there is no instruction, so the register keeps its value.
        unsafe {
            std::arch::asm!("/* {} */", inout(reg) self.0, options(pure, nomem, nostack, preserves_flags))
        };
        let later = self.0.wrapping_add(self.1);
        mem::replace(&mut self.0, later)
    }
}

/// An exclusively borrowed rectangle of a row-major matrix, whose first cell is `[0, 0]`.
#[derive(Debug)]
pub struct Patch<'a, T> {
    origin: *mut T,
    /// At least the number of columns, so no two rows overlap.
    step: usize,
    size: [usize; 2],
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Patch<'a, T> {
    /// The first `rows` rows of `step` elements in `cells`.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    pub fn new(cells: &'a mut [T], rows: usize, step: usize) -> Self {
        assert!(
            rows.checked_mul(step).is_some_and(|len| len <= cells.len()),
            "a patch lies inside its slice"
        );
        Self { origin: cells.as_mut_ptr(), step, size: [rows, step], borrow: PhantomData }
    }

    /// # Safety
    /// `size[0]` runs of `size[1]` elements, `step` apart from the aligned `origin` on, are initialised
    /// and exclusively borrowed for `'a`, and `step` is at least `size[1]`.
    #[inline]
    pub(crate) unsafe fn from_raw(origin: *mut T, step: usize, size: [usize; 2]) -> Self {
        Self { origin, step, size, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.size[0]
    }

    /// Where it lies, for hints.
    #[inline]
    pub fn region(&self) -> Region<T> {
        Region::new(self.origin, self.step, self.size[0])
    }

    /// The `len` elements from `column` on, in each of `R` rows from `row` on.
    ///
    /// # Panics
    /// If they are not all inside the patch.
    #[inline(always)]
    pub fn runs<const R: usize>(&mut self, [row, column]: [usize; 2], len: usize) -> [&mut [T]; R] {
        let fits =
            |start, len, size: usize| size.checked_sub(len).is_some_and(|last| start <= last);
        assert!(
            fits(row, R, self.size[0]) && fits(column, len, self.size[1]),
            "runs lie inside their patch"
        );
        let mut starts = Starts(self.origin.wrapping_add(row * self.step + column), self.step);
        // SAFETY: each run lies in a row of its own, and `&mut self` is held while any lives.
        array::from_fn(|_| unsafe { slice::from_raw_parts_mut(starts.take(), len) })
    }
}

//! Hints that move memory into this core's cache ahead of its use.
//!
//! A line that another core wrote can take 200 ns to arrive, and hardware prefetchers do not find
//! short runs in time.

use std::ops::Range;

const LINE: usize = 64;

/// Starts fetching `cells`, which will soon be read.
#[inline(always)]
pub fn prefetch<T>(cells: &[T]) {
    lines(cells.as_ptr().cast(), size_of_val(cells), false);
}

/// Where the rows of a [`Patch`](crate::Patch) lie. It borrows nothing, since it only gives hints.
#[derive(Clone, Copy, Debug)]
pub struct Region<T> {
    origin: *const T,
    step: usize,
    rows: usize,
}

impl<T> Region<T> {
    #[inline]
    pub(crate) fn new(origin: *const T, step: usize, rows: usize) -> Self {
        Self { origin, step, rows }
    }

    /// Starts fetching `len` elements from `column` on, in those of `rows` that it has. They will soon
    /// be written.
    #[inline(always)]
    pub fn claim(&self, rows: Range<usize>, column: usize, len: usize) {
        let mut start =
            self.origin.wrapping_add(rows.start.wrapping_mul(self.step).wrapping_add(column));
        for _ in rows.start..rows.end.min(self.rows) {
            lines(start.cast(), len.saturating_mul(size_of::<T>()), true);
            start = start.wrapping_add(self.step);
        }
    }
}

#[inline(always)]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    expect(unused_variables, unused_macros)
)]
fn lines(start: *const u8, bytes: usize, write: bool) {
    macro_rules! hint {
        ($instruction:literal, $line:expr) => {
            // SAFETY: a prefetch has no effect that a program can see, whatever its address.
            unsafe { std::arch::asm!($instruction, in(reg) $line.addr(), options(nomem, nostack, preserves_flags)) }
        };
    }
    for line in 0..bytes.div_ceil(LINE) {
        let line = start.wrapping_add(line * LINE);
        #[cfg(target_arch = "x86_64")]
        if write {
            hint!("prefetchw [{}]", line)
        } else {
            hint!("prefetcht0 [{}]", line)
        }
        #[cfg(target_arch = "aarch64")]
        if write {
            hint!("prfm pstl1keep, [{}]", line)
        } else {
            hint!("prfm pldl1keep, [{}]", line)
        }
    }
}

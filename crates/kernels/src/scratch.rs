//! Working memory that each thread keeps between kernels.

use std::{cell::Cell, mem};

use bytemuck::Pod;

const LINE: usize = 64;

thread_local! {
    static MEMORY: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Hands out pieces of a thread's working memory, each on a cache line boundary.
pub(crate) struct Scratch<'a>(&'a mut [u8]);

impl<'a> Scratch<'a> {
    /// The room that a piece of `len` elements takes.
    pub(crate) const fn room<T>(len: usize) -> usize {
        (len * size_of::<T>()).next_multiple_of(LINE)
    }

    /// Runs `body` with `bytes` of room, of unspecified content. Block sizes bound what kernels ask
    /// for, so it never depends on the size of a tensor.
    #[inline]
    pub(crate) fn with<R>(bytes: usize, body: impl FnOnce(Scratch<'_>) -> R) -> R {
        let mut memory = MEMORY.try_with(Cell::take).unwrap_or_default();
        if memory.len() < bytes + LINE {
            memory = vec![0; bytes + LINE];
        }
        let skip = memory.as_ptr().addr().wrapping_neg() % LINE;
        let result = body(Scratch(&mut memory[skip..]));
        // While the thread is ending there is nowhere to keep it.
        let _ = MEMORY.try_with(|cell| cell.set(memory));
        result
    }

    #[inline]
    pub(crate) fn take<T: Pod>(&mut self, len: usize) -> &'a mut [T] {
        let (piece, rest) = mem::take(&mut self.0).split_at_mut(Self::room::<T>(len));
        self.0 = rest;
        bytemuck::cast_slice_mut(&mut piece[..len * size_of::<T>()])
    }
}

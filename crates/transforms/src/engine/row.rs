//! The innermost loop of a copy.

/// One loop of a copy: its length, and the strides of the source and the target in elements.
#[derive(Clone, Copy, Default)]
pub(super) struct Loop {
    pub(super) len: usize,
    pub(super) from: isize,
    pub(super) to: usize,
}

impl Loop {
    /// The source offset `steps` along from `start`. It must be a cell's, so it cannot overflow.
    #[inline(always)]
    pub(super) fn advance(self, start: usize, steps: usize) -> usize {
        start.wrapping_add_signed(steps as isize * self.from)
    }
}

/// Shorter rows are not worth a call to `memcpy` or the set-up of a vector loop.
const MIN_BULK_LEN: usize = 8;

/// Above this many bytes `memcpy` turns to the processor's string instruction, which between caches is
/// slower than its vector loop. Beyond the caches it knows best.
const PIECE: usize = 2048;
const CACHED: usize = 4 << 20;

#[inline(never)]
fn copy_in_pieces<T: Copy>(source: &[T], target: &mut [T]) {
    let step = PIECE / size_of::<T>();
    for (target, source) in target.chunks_mut(step).zip(source.chunks(step)) {
        target.copy_from_slice(source);
    }
}

/// Copies the cells of `row`, from `source[start]` on, to `target[0]` on.
#[inline(always)]
pub(super) fn copy_row<T: Copy>(row: Loop, source: &[T], start: usize, target: &mut [T]) {
    let len = row.len;
    if row.to != 1 || len < MIN_BULK_LEN {
        for step in 0..len {
            target[step * row.to] = source[row.advance(start, step)];
        }
        return;
    }
    let target = &mut target[..len];
    match row.from {
        1 if (PIECE..=CACHED).contains(&size_of_val(target)) => {
            copy_in_pieces(&source[start..][..len], target);
        }
        1 => target.copy_from_slice(&source[start..][..len]),
        0 => target.fill(source[start]),
        2 => {
            let (pairs, last) = source[start..][..2 * len - 1].as_chunks::<2>();
            target.iter_mut().zip(pairs).for_each(|(cell, pair)| *cell = pair[0]);
            target[len - 1] = last[0];
        }
        -1 => {
            for (cell, value) in target.iter_mut().zip(source[start + 1 - len..=start].iter().rev())
            {
                *cell = *value;
            }
        }
        _ => {
            for (step, cell) in target.iter_mut().enumerate() {
                *cell = source[row.advance(start, step)];
            }
        }
    }
}

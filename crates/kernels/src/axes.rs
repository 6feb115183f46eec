//! Addressing strided elements, whatever their dtype.

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};
use lawgrad_shape::{Dims, LoopNest, Shape};
use smallvec::SmallVec;

pub(crate) type Sizes = Dims;
pub(crate) type Strides = Dims<isize>;

/// Calls a function that is generic over an unsigned integer as wide as `$width` bytes.
macro_rules! by_width {
    ($width:expr, $function:ident($($arg:expr),*)) => {
        match $width {
            1 => $function::<u8>($($arg),*),
            2 => $function::<u16>($($arg),*),
            4 => $function::<u32>($($arg),*),
            _ => $function::<u64>($($arg),*),
        }
    };
}
pub(crate) use by_width;

/// The sizes of a [`LoopNest`] over `shape`, and each operand's strides along them.
pub(crate) fn merge(shape: &Shape, operands: &[&[isize]]) -> (Sizes, SmallVec<[Strides; 2]>) {
    let nest = LoopNest::new(shape, operands).expect("each operand has the shape's rank");
    let levels = 0..nest.sizes().len();
    let along = |operand| levels.clone().map(|level| nest.strides(level)[operand]).collect();
    (Sizes::from_slice(nest.sizes()), (0..operands.len()).map(along).collect())
}

/// Where the element with the row-major `index` lies.
#[inline]
pub(crate) fn position(
    sizes: &[usize],
    strides: &[isize],
    offset: usize,
    mut index: usize,
) -> usize {
    let mut position = offset;
    for (&size, &stride) in sizes.iter().zip(strides).rev() {
        if index < size {
            return position.wrapping_add_signed(index as isize * stride);
        }
        position = position.wrapping_add_signed((index % size) as isize * stride);
        index /= size;
    }
    position
}

/// Fills `target` with the elements of `data` that lie `step` apart from `first` on.
#[inline(always)]
pub(crate) fn copy_typed<T: Copy>(data: &[T], first: usize, step: isize, target: &mut [T]) {
    match step {
        0 => target.fill(data[first]),
        // A few elements cost less than a call of `memcpy`.
        1 if target.len() > 4 => target.copy_from_slice(&data[first..][..target.len()]),
        _ => {
            for (index, cell) in target.iter_mut().enumerate() {
                *cell = data[first.wrapping_add_signed(index as isize * step)];
            }
        }
    }
}

/// [`copy_typed`] on elements of `width` bytes.
pub(crate) fn copy_run(width: usize, data: &[u8], first: usize, step: isize, target: &mut [u8]) {
    fn copy<T: Pod>(data: &[u8], first: usize, step: isize, target: &mut [u8]) {
        copy_typed::<T>(cast_slice(data), first, step, cast_slice_mut(target));
    }
    by_width!(width, copy(data, first, step, target));
}

/// Repeats the element `value` over `target`.
pub(crate) fn fill(target: &mut [u8], value: &[u8]) {
    fn fill<T: Pod>(target: &mut [u8], value: &[u8]) {
        cast_slice_mut(target).fill(pod_read_unaligned::<T>(value));
    }
    by_width!(value.len(), fill(target, value));
}

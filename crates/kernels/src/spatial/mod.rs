//! Convolution, pooling and resizing, of contiguous operands whose channels come first. A pooling
//! also reads channels that come last.
//!
//! Each kernel is told the size of its result, and takes what lies outside its source as padding.
//! Fewer than three spatial axes are the last of three, after axes of size 1.
//!
//! | Module | Job |
//! | --- | --- |
//! | `convolution`, `weights` | [`Convolution`] and its transpose; [`WeightGradient`] |
//! | `geometry`, `region`, `sheets`, `strip` | Their sizes, and blocks of positions, patches and sums |
//! | `depthwise` | All three, for many small planes that each have a kernel of their own |
//! | `pooling`, `windows`, `resize` | [`Pool`] and [`Resize`], with their transposes |

mod convolution;
mod depthwise;
mod geometry;
mod pooling;
mod region;
mod resize;
mod sheets;
mod strip;
mod weights;
mod windows;

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
pub use convolution::Convolution;
use lawgrad_runtime::Cpu;
use lawgrad_shape::Layout;
use lawgrad_storage::DType;
pub use pooling::{Pool, Summary};
pub use resize::{Resize, Sampling};
use smallvec::SmallVec;
pub use weights::WeightGradient;
pub use windows::Windows;

use crate::{Error, footprint::Footprint, transposition::transpose};

/// How a window moves along one axis: at place `i`, its tap `j` is on position
/// `i * stride + j * dilation - padding`.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// At least 1.
    pub stride: usize,
    /// At least 1.
    pub dilation: usize,
    /// The padding before position 0.
    pub padding: usize,
}

impl Slide {
    /// Whether it moves, and every position of `taps` at `places` is far from overflowing.
    fn is_sound(self, places: usize, taps: usize) -> bool {
        let terms = [(places, self.stride), (taps, self.dilation), (1, self.padding)];
        self.stride.min(self.dilation) > 0
            && terms.iter().all(|&(count, step)| count.max(1).saturating_mul(step) < usize::MAX / 8)
    }
}

/// Those `i` below `count` for which `first + i * step` lies in `0..size`.
#[inline]
fn inside(first: isize, step: usize, count: usize, size: usize) -> Range<usize> {
    let steps = |distance: isize| match distance.max(0).unsigned_abs() {
        distance if step == 1 => distance.min(count),
        distance => distance.div_ceil(step).min(count),
    };
    steps(-first)..steps(size as isize - first)
}

/// `dims` as the last of three.
fn three(dims: &[usize]) -> Option<[usize; 3]> {
    let mut sizes = [1; 3];
    sizes[3usize.checked_sub(dims.len())?..].copy_from_slice(dims);
    Some(sizes)
}

/// The product of `sizes`, which can saturate only beside an axis of size 0.
fn volume(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |count, &size| size.saturating_mul(count))
}

/// `entry` of each index below `len`.
fn table<T>(len: usize, entry: impl FnMut(usize) -> T) -> Result<Vec<T>, Error> {
    let mut table = Vec::new();
    table.try_reserve_exact(len).map_err(|_| Error::Data {
        code: 7,
        message: format!("there is no memory for an axis of {len} positions"),
    })?;
    table.extend((0..len).map(entry));
    Ok(table)
}

/// Lays the first positions of `count` planes, which are `step` apart, across the lanes of `cells`.
fn interleave<T: Pod, const L: usize>(
    cpu: Cpu,
    (planes, step): (&[T], usize),
    count: usize,
    cells: &mut [[T; L]],
) {
    let (size, to) = ([count, cells.len()], cast_slice_mut(cells.as_flattened_mut()));
    transpose(cpu, size_of::<T>(), (cast_slice(planes), step), (to, L), size);
}

/// The inverse of [`interleave`].
fn separate<T: Pod, const L: usize>(
    cpu: Cpu,
    cells: &[[T; L]],
    (planes, step): (&mut [T], usize),
    count: usize,
) {
    let (size, from) = ([cells.len(), count], cast_slice(cells.as_flattened()));
    transpose(cpu, size_of::<T>(), (from, L), (cast_slice_mut(planes), step), size);
}

/// Contiguous operands of one dtype, and a result of that dtype.
#[derive(Clone, Debug)]
struct Dense {
    dtype: DType,
    spans: SmallVec<[Range<usize>; 3]>,
    footprint: Footprint,
}

impl Dense {
    fn new(operands: &[(DType, &Layout)], result: &[usize]) -> Option<Self> {
        let dtype = operands.first()?.0;
        let (mut spans, mut footprint) = (SmallVec::new(), Footprint::default());
        for &(other, layout) in operands {
            spans.push(layout.contiguous_range().filter(|_| other == dtype)?);
            footprint.reads(dtype, layout);
        }
        footprint.writes(dtype.size(), volume(result));
        Some(Self { dtype, spans, footprint })
    }

    /// The elements of operand `index`, and none if there is no such operand.
    fn read<'a, T: Pod>(&self, inputs: &[&'a [u8]], index: usize) -> &'a [T] {
        let span = self.spans.get(index).filter(|span| !span.is_empty());
        span.map_or(&[], |span| &cast_slice(inputs[index])[span.clone()])
    }
}

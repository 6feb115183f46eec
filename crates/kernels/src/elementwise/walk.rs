//! How a loop finds each input's elements, worked out once for given sizes.

use std::ops::Range;

use lawgrad_shape::{Layout, Shape};
use lawgrad_storage::DType;
use smallvec::SmallVec;

use crate::axes::{self, Sizes, Strides};

/// The most elements in a strip that passes through temporaries.
pub(crate) const STRIP: usize = 512;

/// Rows at least this long end their strips, so that a row of an input can be read where it is.
const LONG_ROW: usize = 192;

/// Rows transposed at once: a cache line's worth of f32.
const BAND_ROWS: usize = 16;

/// The most bytes in a band.
const MAX_BAND: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    /// Contiguous in the loop's order.
    Flat,
    /// One element for all.
    Uniform,
    /// One row for all.
    Periodic,
    /// Contiguous down the columns.
    Transposed,
    Strided,
}

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(super) pattern: Pattern,
    pub(super) width: usize,
    pub(super) offset: usize,
    pub(super) strides: Strides,
    pub(super) buffer_bytes: usize,
}

/// A loop's axes, merged as far as its inputs allow, and each input's strides along them.
#[derive(Clone, Debug)]
pub(crate) struct Walk {
    /// At least one.
    pub(super) sizes: Sizes,
    pub(crate) count: usize,
    pub(super) inputs: SmallVec<[Access; 2]>,
    flat: bool,
    /// Whether every input's rows can be read where they are.
    has_rows: bool,
}

impl Walk {
    /// Each of `inputs` has `shape`, and one of `dtypes`.
    pub(crate) fn new(shape: &Shape, dtypes: &[DType], inputs: &[Layout]) -> Self {
        let strides: SmallVec<[_; 4]> = inputs.iter().map(Layout::strides).collect();
        let (sizes, strides) = axes::merge(shape, &strides);
        let row = sizes[sizes.len() - 1];
        let access = |((dtype, layout), strides): ((&DType, &Layout), Strides)| {
            let width = dtype.size();
            let band = BAND_ROWS.saturating_mul(row).max(STRIP).saturating_mul(width);
            let pattern = match strides[..] {
                _ if layout.is_contiguous() => Pattern::Flat,
                _ if strides.iter().all(|&stride| stride == 0) => Pattern::Uniform,
                [ref outer @ .., _] if !outer.is_empty() && outer.iter().all(|&s| s == 0) => {
                    Pattern::Periodic
                }
                [.., 1, step] if step > 1 && band <= MAX_BAND => Pattern::Transposed,
                _ => Pattern::Strided,
            };
            let buffer_bytes = match pattern {
                Pattern::Flat => 0,
                Pattern::Transposed => band,
                _ => STRIP * width,
            };
            Access { pattern, width, offset: layout.offset(), strides, buffer_bytes }
        };
        let inputs: SmallVec<_> = dtypes.iter().zip(inputs).zip(strides).map(access).collect();
        let flat = inputs.iter().all(|input: &Access| input.pattern == Pattern::Flat);
        let has_rows = inputs.iter().all(|input| input.strides.last() == Some(&1));
        Self { sizes, count: shape.count(), inputs, flat, has_rows }
    }

    /// Whether every input is contiguous in the loop's order.
    pub(crate) fn is_flat(&self) -> bool {
        self.flat
    }

    #[inline]
    pub(super) fn row_len(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    /// How much of `rest` the next strip takes. Code that is `direct` uses no temporaries.
    #[inline]
    pub(super) fn strip_len(&self, rest: Range<usize>, direct: bool) -> usize {
        let row = self.row_len();
        let most = match self.sizes.len() {
            1 if direct && self.flat => usize::MAX,
            1 => STRIP,
            _ if row >= LONG_ROW && direct && self.has_rows => row - rest.start % row,
            _ if row >= LONG_ROW => STRIP.min(row - rest.start % row),
            _ => STRIP / row * row - rest.start % row,
        };
        rest.len().min(most)
    }
}

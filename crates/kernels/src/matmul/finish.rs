//! What happens to a tile's sums on their way from registers to memory.

use lawgrad_runtime::{Patch, Runs, fearless_simd::prelude::*};

use super::tile::{Lane, load, store, zeros};

/// A matrix with contiguous rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows<'a, T> {
    pub(crate) cells: &'a [T],
    /// The elements from one row to the next.
    pub(crate) step: usize,
}

impl<'a, T> Rows<'a, T> {
    /// Row `row`, and whatever follows it.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &'a [T] {
        &self.cells[row * self.step..]
    }

    /// Whether each row starts a cache line.
    pub(crate) fn is_aligned(&self) -> bool {
        (self.cells.as_ptr().addr() | (self.step * size_of::<T>())).is_multiple_of(64)
    }

    /// The block of `size` at this row and column.
    #[inline(always)]
    pub(crate) fn window(&self, [row, column]: [usize; 2], size: [usize; 2]) -> Runs<'a, T> {
        Runs::new(&self.cells[row * self.step + column..], self.step, size)
    }

    /// The `len` elements from `column` on, in each of `R` rows from `row` on.
    #[inline(always)]
    pub(crate) fn runs<const R: usize>(
        &self,
        [row, column]: [usize; 2],
        len: usize,
    ) -> [&'a [T]; R] {
        self.window([row, column], [R, len]).first()
    }

    /// The part from this row and column on.
    #[inline(always)]
    pub(crate) fn from(&self, [row, column]: [usize; 2]) -> Self {
        Self { cells: &self.row(row)[column..], step: self.step }
    }
}

/// The operands of a [`Tail`](super::tail::Tail), in the order in which they apply.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Finish<'a, T> {
    /// The totals of earlier blocks of the inner axis, or else `+0.0`.
    pub(crate) earlier: Option<Rows<'a, T>>,
    pub(crate) scale: Option<T>,
    /// Whether to add what the output holds.
    pub(crate) accumulate: bool,
    pub(crate) addend: Option<Rows<'a, T>>,
    pub(crate) relu: bool,
    /// Where this is zero or less, so is the result: the gradient of a relu.
    pub(crate) gate: Option<Rows<'a, T>>,
}

impl<T: Lane> Finish<'_, T> {
    /// The finish for the part of the result from `corner` on.
    #[inline(always)]
    pub(crate) fn from(&self, corner: [usize; 2]) -> Self {
        Self {
            earlier: self.earlier.map(|rows| rows.from(corner)),
            addend: self.addend.map(|rows| rows.from(corner)),
            gate: self.gate.map(|rows| rows.from(corner)),
            ..*self
        }
    }

    /// Finishes the tile at `corner` into `out`.
    #[inline(always)]
    pub(crate) fn store<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        mut tile: [[T::Vector<S>; V]; R],
        corner: [usize; 2],
        out: &mut Patch<'_, T>,
    ) {
        let (width, [zero]) = (V * T::Vector::<S>::LEN, zeros::<S, T, 1>(simd));
        let out = out.runs::<R>(corner, width);
        macro_rules! each {
            (|$sum:ident| $value:expr) => {
                for $sum in tile.as_flattened_mut() {
                    *$sum = $value;
                }
            };
            ($rows:expr, |$sum:ident, $term:ident| $value:expr) => {
                for (sums, row) in tile.iter_mut().zip(&$rows) {
                    for ($sum, &$term) in sums.iter_mut().zip(&load::<S, T, V>(simd, row)) {
                        *$sum = $value;
                    }
                }
            };
        }
        match self.earlier {
            Some(rows) => each!(rows.runs::<R>(corner, width), |sum, term| *sum + term),
            None => each!(|sum| *sum + zero),
        }
        if let Some(scale) = self.scale {
            each!(|sum| *sum * scale);
        }
        if self.accumulate {
            each!(out, |sum, term| *sum + term);
        }
        if let Some(rows) = self.addend {
            each!(rows.runs::<R>(corner, width), |sum, term| *sum + term);
        }
        if self.relu {
            each!(|sum| sum.simd_lt(zero).select(zero, *sum));
        }
        if let Some(rows) = self.gate {
            each!(rows.runs::<R>(corner, width), |sum, gate| gate.simd_le(zero).select(zero, *sum));
        }
        for (sums, out) in tile.iter().zip(out) {
            store::<S, T, V>(sums, out);
        }
    }

    /// The same for `totals`, in `width` columns of every row of `out`.
    #[inline(always)]
    pub(crate) fn store_rows(&self, totals: Rows<'_, T>, width: usize, out: &mut Patch<'_, T>) {
        let mut done = 0;
        macro_rules! runs {
            ($($len:literal)*) => {$(
                while width - done >= $len {
                    for row in 0..out.rows() {
                        self.store_run::<$len>([row, done], totals, out);
                    }
                    done += $len;
                }
            )*};
        }
        runs!(32 8 2 1);
    }

    #[inline(always)]
    fn store_run<const N: usize>(
        &self,
        at: [usize; 2],
        totals: Rows<'_, T>,
        out: &mut Patch<'_, T>,
    ) {
        let (zero, [out]) = (T::default(), out.runs(at, N));
        let mut sums = [zero; N];
        sums.copy_from_slice(totals.runs::<1>(at, N)[0]);
        macro_rules! each {
            ($terms:expr, |$sum:ident, $term:pat_param| $value:expr) => {{
                let terms: &[T] = &$terms[..N];
                for lane in 0..N {
                    let ($sum, $term) = (sums[lane], terms[lane]);
                    sums[lane] = $value;
                }
            }};
        }
        if let Some(scale) = self.scale {
            each!(out, |sum, _| sum.times(scale));
        }
        if self.accumulate {
            each!(out, |sum, term| sum.plus(term));
        }
        if let Some(rows) = self.addend {
            each!(rows.runs::<1>(at, N)[0], |sum, term| sum.plus(term));
        }
        if self.relu {
            each!(out, |sum, _| if sum < zero { zero } else { sum });
        }
        if let Some(rows) = self.gate {
            each!(rows.runs::<1>(at, N)[0], |sum, gate| if gate <= zero { zero } else { sum });
        }
        out.copy_from_slice(&sums);
    }
}

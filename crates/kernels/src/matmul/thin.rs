//! Products of a few rows, which use each element of the right operand too seldom to repay packing.

use std::ops::Range;

use lawgrad_runtime::{dispatch, fearless_simd::prelude::*};

use super::{
    DEPTH,
    finish::Rows,
    packing::Matrix,
    task::{Task, pieces},
    tile::{Lane, load, multiply_add, store},
};
use crate::{Error, reduction::accumulate};

/// The most rows.
pub(crate) const HEIGHT: usize = 3;

/// The most columns at once, whose sums stay in the first-level cache.
pub(super) const SPAN: usize = 1024;

/// Rows of the right operand that are read together.
pub(super) const SLAB: usize = 8;

/// The room that [`Task::thin_block`] needs.
pub(super) const ROOM: [usize; 3] = [(HEIGHT + SLAB) * SPAN, HEIGHT * DEPTH, HEIGHT * SPAN];

impl<T: Lane> Task<'_, '_, T> {
    /// Like [`block`](Self::block), reading the rows of `right` from end to end where they lie.
    pub(super) fn thin_block(
        &mut self,
        left: Matrix<'_>,
        right: Matrix<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<(), Error> {
        let (cpu, width) = (self.cpu, columns.len());
        let (sums, buffer) = self.packed.split_at_mut(rows.len() * width);
        let totals = &mut self.totals[..sums.len()];
        totals.fill(T::default());
        for block in pieces(0..self.matmul.inner, DEPTH) {
            let corner = [rows.start % self.matmul.rows, block.start];
            let left =
                self.left_rows.rows(cpu, left, corner, [rows.len(), block.len()], self.stage);
            sums.fill(T::default());
            for slab in pieces(0..block.len(), SLAB) {
                let corner = [block.start + slab.start, columns.start];
                let right = right.rows(cpu, corner, [slab.len(), width], buffer, self.stage);
                dispatch!(cpu, simd => for (row, sums) in sums.chunks_exact_mut(width).enumerate() {
                    add_rows(simd, &left.row(row)[slab.clone()], right, sums);
                });
            }
            dispatch!(cpu, _ => accumulate(totals, sums, T::plus));
        }
        self.finish([0, width], rows, columns, 0)
    }
}

/// Adds to `sums` each row of `right` in turn, times its element of `left`.
#[inline(always)]
pub(crate) fn add_rows<S: Simd, T: Lane>(simd: S, left: &[T], right: Rows<'_, T>, sums: &mut [T]) {
    let (run, width) = (4 * T::Vector::<S>::LEN, sums.len());
    for (index, cells) in sums.chunks_exact_mut(run).enumerate() {
        let mut sums = load::<S, T, 4>(simd, cells);
        for (k, &left) in left.iter().enumerate() {
            multiply_add(
                simd,
                left,
                load::<S, T, 4>(simd, &right.cells[k * right.step + index * run..]),
                &mut sums,
            );
        }
        store::<S, T, 4>(&sums, cells);
    }
    let done = width - width % run;
    for (k, &left) in left.iter().enumerate() {
        for (sum, &right) in sums[done..].iter_mut().zip(&right.row(k)[done..]) {
            *sum = left.times_plus(right, *sum);
        }
    }
}

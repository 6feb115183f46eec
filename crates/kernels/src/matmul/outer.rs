//! Products with one term, such as the gradients of single examples. They cost only their writing,
//! which is twice as fast in the order of memory as tile by tile.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use lawgrad_runtime::dispatch;

use super::{packing::Matrix, task::Task, tile::Lane};
use crate::Error;

/// The columns that are made at once, and the fewest in a row.
pub(super) const RUN: usize = 16;

impl<T: Lane> Task<'_, '_, T> {
    /// Like [`block`](Self::block), for all of this task's columns and with no epilogue.
    pub(super) fn outer(
        &mut self,
        left: Matrix<'_>,
        right: Matrix<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<(), Error> {
        let (left, right) = (left.lines::<T>(1), right.lines::<T>(1));
        let (right, top) = (&right.row(0)[columns], rows.start % self.matmul.rows);
        let (runs, rest) = right.as_chunks::<RUN>();
        let lines = self.blocks[0].each_row(rows.start..).take(rows.len());
        dispatch!(self.cpu, _ => for (row, out) in lines.enumerate() {
            let (x, zero) = (left.row(top + row)[0], T::default());
            let (whole, last) = cast_slice_mut::<u8, T>(out).as_chunks_mut::<RUN>();
            for (out, &run) in whole.iter_mut().zip(runs) {
                for lane in 0..RUN {
                    out[lane] = x.times_plus(run[lane], zero).plus(zero);
                }
            }
            for (out, &y) in last.iter_mut().zip(rest) {
                *out = x.times_plus(y, zero).plus(zero);
            }
        });
        Ok(())
    }
}

//! Products of a few columns, whose tiles would be mostly padding. They are made as their transposes.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_runtime::Patch;

use super::{
    DEPTH,
    finish::{Finish, Rows},
    packing::Matrix,
    task::{Task, pieces},
    tile::{Geometry, Lane, Sweep},
};
use crate::{Error, transposition::transpose};

/// The most rows at once, which are whole panels at every SIMD level.
const HEIGHT: usize = 64;

/// Whether this path is the faster for `height` rows by `width` columns.
pub(super) fn pays(geometry: Geometry, [height, width]: [usize; 2]) -> bool {
    // Transposing a row costs about as much as four columns, and a tile one vector wide waits on itself.
    let padded = geometry.padded(width).max(geometry.lanes() * 4 / 3);
    height >= geometry.panel() && width < geometry.panel() && width + 4 < padded
}

/// The room that [`Task::narrow`] needs, for `width` columns and blocks of this `depth`.
pub(super) fn room(geometry: Geometry, width: usize, depth: usize) -> [usize; 3] {
    [depth * geometry.panel(), width * depth, 2 * HEIGHT * width]
}

impl<T: Lane> Task<'_, '_, T> {
    /// Like [`block`](Self::block), for columns that make less than a panel.
    pub(super) fn narrow(
        &mut self,
        left: Matrix<'_>,
        right: Matrix<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<(), Error> {
        let (cpu, geometry, width) = (self.cpu, self.geometry, columns.len());
        let sides = [left.transposed_side(), right.transposed_side()];
        let [left, right] = [left.with_side(&sides[0]), right.with_side(&sides[1])];
        left.fetch([0, rows.start % self.matmul.rows], [self.matmul.inner, rows.len()]);
        for group in pieces(rows, HEIGHT) {
            let (totals, turned) = self.totals.split_at_mut(HEIGHT * width);
            let (top, out) =
                (group.start % self.matmul.rows, &mut Patch::new(turned, width, HEIGHT));
            for block in pieces(0..self.matmul.inner, DEPTH) {
                let (corner, depth) = ([columns.start, block.start], block.len());
                let few = self.left_rows.rows(cpu, right, corner, [width, depth], self.stage);
                let finish = Finish { accumulate: block.start > 0, ..Finish::default() };
                for own in pieces(0..group.len(), geometry.panel()) {
                    let (corner, step) =
                        ([block.start, top + own.start], geometry.padded(own.len()));
                    left.pack(cpu, geometry, corner, [depth, own.len()], self.packed, self.stage);
                    let (right, column) = (Rows { cells: self.packed, step }, own.start);
                    let (stride, panels, claim, fetches) = (0, 1, None, false);
                    Sweep {
                        left: few,
                        depth,
                        right,
                        stride,
                        panels,
                        finish,
                        out,
                        column,
                        claim,
                        fetches,
                    }
                    .run(cpu, geometry, step);
                }
            }
            let (source, target) = ((cast_slice(turned), HEIGHT), (cast_slice_mut(totals), width));
            transpose(cpu, size_of::<T>(), source, target, [width, group.len()]);
            self.finish([0, width], group, columns.clone(), 0)?;
        }
        Ok(())
    }
}

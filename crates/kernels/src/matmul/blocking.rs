//! The main path of a product, in blocks that stay in cache.
//!
//! A block of the right operand is packed and stays in the second-level cache. A few rows of the
//! left stay in the first while tiles sweep across that block.

use std::ops::Range;

use lawgrad_runtime::Patch;

use super::{
    DEPTH, Matmul,
    finish::{Finish, Rows},
    packing::Matrix,
    task::{Ending, Task, pieces},
    tile::{Geometry, Lane, ROWS, Sweep},
};
use crate::Error;

/// The most rows in a task, which bounds the memory for its running totals.
pub(super) const MAX_ROWS: usize = 512;

/// The bytes in a packed block of the right operand.
const PACKED_BYTES: usize = 128 << 10;

/// Rows of the left operand that are copied, and of the result that are finished, together.
const GROUP: usize = 12 * ROWS;

/// Up to this many multiply-adds for a row of the result, the next rows are fetched early.
const BRIEF: usize = 4096;

/// A block of the inner axis with no more terms cannot hide the wait for a line from another core.
const SHALLOW: usize = 96;

/// The bytes of the right operand that can stay in the first-level cache.
pub(super) const NEAR_BYTES: usize = 20 << 10;

/// Whether `depth` rows of `right`, for `height` rows of the result, are better read where they lie than packed.
fn stays<T>(right: Rows<'_, T>, [height, depth]: [usize; 2]) -> bool {
    let (step, few) = (right.step * size_of::<T>(), height <= 2 * ROWS);
    depth.saturating_mul(step) <= if few { 4 * NEAR_BYTES } else { NEAR_BYTES }
        && (few || right.is_aligned())
}

/// The columns in a block, for `height` rows by `width` columns, and the room that [`Task::block`] needs.
pub(super) fn plan<T>(
    matmul: &Matmul,
    geometry: Geometry,
    [height, width]: [usize; 2],
) -> (usize, [usize; 3]) {
    let (depth, panel) = (matmul.inner.min(DEPTH), geometry.panel());
    let most = match height {
        // One row of tiles uses a panel once, so each is packed just before.
        ..=ROWS if matmul.right.is_transposed() => panel,
        _ => (PACKED_BYTES / size_of::<T>() / depth.max(DEPTH / 4)).max(panel),
    };
    let span = width.div_ceil(width.div_ceil(most)).next_multiple_of(panel);
    let kept = if matmul.inner > DEPTH { height } else { height.min(GROUP) };
    (span, [depth * span, GROUP * depth, kept * span])
}

impl<T: Lane> Task<'_, '_, T> {
    /// Computes these rows and columns of the result, which all come from `left` and `right`.
    pub(super) fn block(
        &mut self,
        left: Matrix<'_>,
        right: Matrix<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<(), Error> {
        let (cpu, geometry, inner) = (self.cpu, self.geometry, self.matmul.inner);
        let (panel, step) = (geometry.panel(), geometry.padded(columns.len()));
        let whole = columns.len() - columns.len() % panel;
        let done = if step == columns.len() { step } else { whole };
        let in_registers = matches!(self.ending, Ending::InRegisters(_));
        for first in (0..inner.max(1)).step_by(DEPTH) {
            let (depth, last) = (DEPTH.min(inner - first), first + DEPTH >= inner);
            let brief = depth * step <= BRIEF;
            // The result's lines are claimed during the last block that is deep enough to hide the wait.
            let claims = in_registers
                && (inner - first <= DEPTH + SHALLOW)
                && (first == 0 || depth > SHALLOW);
            let in_place = depth > 0
                && right.has_lines(1)
                && stays(right.lines::<T>(1).from([first, columns.start]), [rows.len(), depth]);
            for group in pieces(rows.clone(), GROUP) {
                let (corner, size) =
                    ([group.start % self.matmul.rows, first], [group.len(), depth]);
                let fetches = brief && step < depth && left.has_lines(1);
                let left = self.left_rows.rows(cpu, left, corner, size, self.stage);
                let start = if inner > DEPTH { (group.start - rows.start) * step } else { 0 };
                let claim = claims.then(|| {
                    let lead = if brief { 2 * ROWS } else { 0 };
                    (self.blocks[0].patch(group.clone(), columns.start).region(), lead)
                });
                let singly = group == rows && self.matmul.right.is_transposed() && !brief;
                for (run, width) in [(0..whole, panel), (whole..columns.len(), step - whole)] {
                    if run.is_empty() {
                        continue;
                    }
                    let totals = &mut self.totals[start..];
                    let (finish, mut out) = match self.ending {
                        Ending::InRegisters(finish) if last && run.start < done => {
                            let earlier = (first > 0).then_some(Rows { cells: totals, step });
                            let finish =
                                Finish { earlier, ..finish.from([group.start, columns.start]) };
                            (finish, self.blocks[0].patch(group.clone(), columns.start))
                        }
                        _ => {
                            let finish = Finish { accumulate: first > 0, ..Finish::default() };
                            (finish, Patch::new(totals, group.len(), step))
                        }
                    };
                    for own in pieces(run, if singly { panel } else { step }) {
                        let corner = [first, columns.start + own.start];
                        let (right, stride) = if in_place && own.start < done {
                            (right.lines(1).from(corner), width)
                        } else {
                            // Panels that no other group needs share their place in the first cache.
                            let packed = &mut self.packed
                                [if group == rows { 0 } else { own.start * depth }..];
                            if group.start == rows.start {
                                right.pack(
                                    cpu,
                                    geometry,
                                    corner,
                                    [depth, own.len()],
                                    packed,
                                    self.stage,
                                );
                            }
                            (Rows { cells: packed, step: width }, depth * width)
                        };
                        let (panels, column, out) =
                            (own.len().div_ceil(width), own.start, &mut out);
                        Sweep {
                            left,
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
                        .run(cpu, geometry, width);
                    }
                }
                if last {
                    self.finish([start, step], group, columns.clone(), done)?;
                }
            }
        }
        Ok(())
    }
}

//! Products of a few rows with a packed block, on the tiles of the matrix product.

use std::ops::Range;

use lawgrad_runtime::{Cpu, Patch, dispatch};

use crate::{
    fused::{
        real::Real,
        sheet::{fold_lanes, join_lanes, map_row},
    },
    matmul::{
        finish::{Finish, Rows},
        packing::Matrix,
        thin,
        tile::{Geometry, Sweep},
    },
    reduction::LANES,
};

/// The right operand of products: panels, or if too few rows meet it to repay that, its own rows.
pub(super) struct Packed<'a, T> {
    cpu: Cpu,
    geometry: Geometry,
    cells: &'a mut [T],
    /// The rows of the left operand, in all.
    height: usize,
    in_place: Option<Rows<'a, T>>,
    depth: usize,
    columns: usize,
}

/// Up to [`ROWS`](crate::matmul::tile::ROWS) rows of a left operand, and the positions of the inner axis that may not be zero.
pub(super) struct Left<'a, T> {
    pub(super) rows: Rows<'a, T>,
    pub(super) count: usize,
    pub(super) depth: Range<usize>,
}

/// A multiple of the width of every panel.
pub(super) fn padded(columns: usize) -> usize {
    columns.next_multiple_of(64)
}

impl<'a, T: Real> Packed<'a, T> {
    /// `cells` has room for the [`padded`] columns of any block.
    pub(super) fn new(cpu: Cpu, cells: &'a mut [T], height: usize) -> Self {
        let geometry = Geometry::of(cpu, size_of::<T>());
        Self { cpu, geometry, cells, height, in_place: None, depth: 0, columns: 0 }
    }

    /// Takes on these `rows` and `columns` of `matrix`.
    pub(super) fn pack(
        &mut self,
        matrix: Matrix<'a>,
        rows: Range<usize>,
        columns: Range<usize>,
        stage: &mut [u8],
    ) {
        let size = [rows.len(), columns.len()];
        [self.depth, self.columns] = size;
        let (corner, thin) = ([rows.start, columns.start], self.height <= thin::HEIGHT);
        let in_place = thin && matrix.has_lines(1) && !size.contains(&0);
        self.in_place = in_place.then(|| matrix.lines(1).from(corner));
        if self.in_place.is_none() {
            matrix.pack(self.cpu, self.geometry, corner, size, self.cells, stage);
        }
    }

    /// The width of the panel that begins at `column`.
    #[inline(always)]
    fn width_at(&self, column: usize) -> usize {
        let panel = self.geometry.panel();
        if column + panel <= self.columns {
            panel
        } else {
            self.geometry.padded(self.columns - column)
        }
    }

    /// Writes at least the first `columns` of `left` times this, to rows of `out` that are `step` apart.
    pub(super) fn multiply(
        &self,
        left: &Left<'_, T>,
        columns: usize,
        scale: Option<T>,
        (out, step): (&mut [T], usize),
    ) {
        let (rows, depth) = (left.rows.from([0, left.depth.start]), left.depth.len());
        if let Some(right) = self.in_place {
            let right = right.from([left.depth.start, 0]);
            return dispatch!(self.cpu, simd => for row in 0..left.count {
                let (out, zero) = (&mut out[row * step..][..columns], T::of(0.0));
                out.fill(zero);
                thin::add_rows(simd, &rows.row(row)[..depth], right, out);
                let scale = scale.unwrap_or(T::of(1.0));
                out.iter_mut().for_each(|sum| *sum = (*sum + zero) * scale);
            });
        }
        let (finish, mut column) = (Finish { scale, ..Finish::default() }, 0);
        let out = &mut Patch::new(out, left.count, step);
        while column < columns {
            let width = self.width_at(column);
            let wanted = (columns - column + width - 1).min(self.columns - column) >> width.ilog2();
            let panels = wanted.max(1);
            let cells = &self.cells[column * self.depth + left.depth.start * width..];
            let (right, stride) = (Rows { cells, step: width }, self.depth * width);
            let (claim, fetches) = (None, false);
            Sweep { left: rows, depth, right, stride, panels, finish, out, column, claim, fetches }
                .run(self.cpu, self.geometry, width);
            column += panels * width;
        }
    }

    /// Multiplies each contiguous row of `totals` by its factor, and adds that row of `left` times
    /// this, in which a zero of `left` is skipped. `spare` has room for [`ROWS`](crate::matmul::tile::ROWS) [`padded`] rows.
    pub(super) fn accumulate(
        &self,
        left: &Left<'_, T>,
        factors: &[T],
        totals: &mut [T],
        spare: &mut [T],
    ) {
        let (columns, zero) = (self.columns, T::of(0.0));
        let step = self.geometry.padded(columns);
        self.multiply(left, columns, None, (spare, step));
        dispatch!(self.cpu, _ => {
            // Only an infinity or a NaN can tell skipping a zero from multiplying by it.
            let mut lanes = [zero; LANES];
            fold_lanes(&mut lanes, zero, [&spare[..left.count * step]], |sum, [term]| sum + term);
            let suspect = join_lanes(&mut lanes, T::add).is_nan();
            for (row, &factor) in factors[..left.count].iter().enumerate() {
                let terms = &mut spare[row * step..][..columns];
                if suspect && terms.iter().any(|term| term.is_nan()) {
                    self.skipping_zeros(left, row, terms);
                }
                let totals = &mut totals[row * columns..][..columns];
                let update = |total: T, [term]: [T; 1]| total.fma(factor, term + zero);
                if columns >= LANES {
                    map_row(totals, [terms], update);
                    continue;
                }
                for (total, &term) in totals.iter_mut().zip(&*terms) {
                    *total = update(*total, [term]);
                }
            }
        });
    }

    #[inline(always)]
    fn skipping_zeros(&self, left: &Left<'_, T>, row: usize, sums: &mut [T]) {
        let (weights, panel) = (left.rows.row(row), self.geometry.panel());
        sums.fill(T::of(0.0));
        for (column, sums) in (0..).step_by(panel).zip(sums.chunks_mut(panel)) {
            let right = match self.in_place {
                Some(rows) => rows.from([0, column]),
                None => {
                    Rows { cells: &self.cells[column * self.depth..], step: self.width_at(column) }
                }
            };
            for k in left.depth.clone().filter(|&k| weights[k] != T::of(0.0)) {
                for (sum, &right) in sums.iter_mut().zip(right.row(k)) {
                    *sum = weights[k].fma(right, *sum);
                }
            }
        }
    }
}

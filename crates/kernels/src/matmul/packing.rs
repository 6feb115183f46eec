//! Copies blocks of an operand into the order, and the dtype, that tiles read.

use std::hint::black_box;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Cpu, Patch, dispatch, fearless_simd::Simd};
use lawgrad_storage::DType;
use lawgrad_transforms::engine::transpose_matrix;

use super::{
    finish::Rows,
    task::pieces,
    tile::{Geometry, Lane},
};
use crate::{
    axes::{self, Strides, by_width},
    elementwise::first_step,
    transposition::transpose,
};

/// The side of a square of 32-bit elements that is transposed in registers.
const SIDE: usize = 8;

/// The most bytes that are fetched at once.
const FETCHED_BYTES: usize = 32 << 10;

/// One operand of a product.
#[derive(Clone, Debug)]
pub(crate) struct Side {
    dtype: DType,
    accumulator: DType,
    offset: usize,
    batch: Strides,
    /// The elements from one row to the next, and from one column to the next.
    steps: [isize; 2],
}

/// One matrix of a [`Side`], with its data.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    side: &'a Side,
    data: &'a [u8],
    origin: usize,
}

/// Room for a block of an operand as contiguous rows, which are not made again while it holds them.
pub(super) struct Stash<'a, T> {
    cells: &'a mut [T],
    /// The origin of the matrix, and the corner and size of the block.
    held: (usize, [usize; 2], [usize; 2]),
}

impl<'a, T: Lane> Stash<'a, T> {
    pub(super) fn new(cells: &'a mut [T]) -> Self {
        Self { cells, held: Default::default() }
    }

    /// [`Matrix::rows`], for matrices of one [`Side`].
    pub(super) fn rows<'b>(
        &'b mut self,
        cpu: Cpu,
        matrix: Matrix<'b>,
        corner: [usize; 2],
        size: [usize; 2],
        stage: &mut [u8],
    ) -> Rows<'b, T> {
        let (origin, [top, first], [rows, depth]) = self.held;
        let alike = (origin, first, depth) == (matrix.origin, corner[1], size[1]);
        if alike && top <= corner[0] && corner[0] + size[0] <= top + rows {
            return Rows { cells: self.cells, step: depth }.from([corner[0] - top, 0]);
        }
        if !matrix.has_lines(1) {
            self.held = (matrix.origin, corner, size);
        }
        matrix.rows(cpu, corner, size, self.cells, stage)
    }
}

impl Side {
    pub(crate) fn new(
        dtype: DType,
        accumulator: DType,
        offset: usize,
        batch: Strides,
        steps: [isize; 2],
    ) -> Self {
        Self { dtype, accumulator, offset, batch, steps }
    }

    /// Whether columns are contiguous and rows are not.
    pub(crate) fn is_transposed(&self) -> bool {
        self.steps[0] == 1 && self.steps[1] > 1
    }

    /// Whether packing converts the elements, and so needs somewhere to stage them.
    pub(crate) fn is_widened(&self) -> bool {
        self.dtype != self.accumulator
    }

    /// Whether its rows (`axis` 1) or its columns (`axis` 0) can be read where they are.
    pub(crate) fn has_lines(&self, axis: usize) -> bool {
        !self.is_widened() && self.steps[1 - axis] >= 0 && self.steps[axis] == 1
    }

    /// Matrix number `index` of a batch with these `sizes`.
    pub(crate) fn matrix<'a>(
        &'a self,
        data: &'a [u8],
        sizes: &[usize],
        index: usize,
    ) -> Matrix<'a> {
        Matrix { side: self, data, origin: axes::position(sizes, &self.batch, self.offset, index) }
    }
}

impl<'a> Matrix<'a> {
    #[inline(always)]
    fn position(&self, [row, column]: [usize; 2]) -> usize {
        let [down, across] = self.side.steps;
        self.origin.wrapping_add_signed(row as isize * down + column as isize * across)
    }

    /// A side whose only matrix, in the same data, is the transpose of this one.
    pub(super) fn transposed_side(&self) -> Side {
        let Side { dtype, accumulator, steps: [down, across], .. } = *self.side;
        Side::new(dtype, accumulator, self.origin, Strides::new(), [across, down])
    }

    /// The first matrix of `side`, in this one's data.
    pub(super) fn with_side<'b>(&self, side: &'b Side) -> Matrix<'b>
    where
        'a: 'b,
    {
        side.matrix(self.data, &[], 0)
    }

    /// [`Side::has_lines`].
    pub(crate) fn has_lines(&self, axis: usize) -> bool {
        self.side.has_lines(axis)
    }

    /// Its rows (`axis` 1) or its columns (`axis` 0), which it must [have](Side::has_lines).
    pub(crate) fn lines<T: Lane>(&self, axis: usize) -> Rows<'a, T> {
        Rows {
            cells: &cast_slice(self.data)[self.origin..],
            step: self.side.steps[1 - axis] as usize,
        }
    }

    /// Brings the block of `size` at `corner` into cache, if it is small and in contiguous lines. Another
    /// core may have just written it, and a loop of bare loads has the most lines under way at once.
    pub(super) fn fetch(&self, corner: [usize; 2], size: [usize; 2]) {
        let (width, along) = (self.side.dtype.size(), usize::from(!self.side.is_transposed()));
        if self.side.steps[along] != 1 || size[0].saturating_mul(size[1]) > FETCHED_BYTES / width {
            return;
        }
        let (first, step) =
            (self.position(corner) * width, self.side.steps[1 - along] * width as isize);
        let mut all = 0;
        for byte in (0..size[along] * width).step_by(64) {
            for line in 0..size[1 - along] {
                all ^= self.data[(first + byte).wrapping_add_signed(line as isize * step)];
            }
        }
        black_box(all);
    }

    /// One element of an operand that is not [widened](Side::is_widened).
    #[inline(always)]
    pub(crate) fn get<T: Lane>(&self, at: [usize; 2]) -> T {
        cast_slice(self.data)[self.position(at)]
    }

    /// The block of `size` at `corner` as contiguous rows.
    /// They are made in `buffer` unless the operand [has them](Side::has_lines).
    pub(crate) fn rows<'b, T: Lane>(
        &self,
        cpu: Cpu,
        corner: [usize; 2],
        size: [usize; 2],
        buffer: &'b mut [T],
        stage: &mut [u8],
    ) -> Rows<'b, T>
    where
        'a: 'b,
    {
        if size[1] == 0 {
            return Rows { cells: &[], step: 0 };
        }
        if self.side.has_lines(1) {
            return self.lines(1).from(corner);
        }
        let buffer = &mut buffer[..size[0] * size[1]];
        self.widening(cpu, buffer, stage, |target| self.copy(cpu, corner, size, target, size[1]));
        Rows { cells: buffer, step: size[1] }
    }

    /// Packs the block of `size` at `corner` as panels, each row-major. The last is padded with
    /// zeros to a width that has a tile.
    pub(crate) fn pack<T: Lane>(
        &self,
        cpu: Cpu,
        geometry: Geometry,
        corner: [usize; 2],
        [depth, columns]: [usize; 2],
        buffer: &mut [T],
        stage: &mut [u8],
    ) {
        if depth == 0 {
            return;
        }
        let (width, panel) = (self.side.dtype.size(), geometry.panel());
        let (whole, rest) = (columns / panel, columns % panel);
        self.widening(cpu, &mut buffer[..depth * geometry.padded(columns)], stage, |target| {
            let (panels, last) = target.split_at_mut(whole * panel * depth * width);
            if !self.deal(cpu, corner, depth, panel * width, panels) {
                for (index, target) in panels.chunks_mut(depth * panel * width).enumerate() {
                    let corner = [corner[0], corner[1] + index * panel];
                    self.copy(cpu, corner, [depth, panel], target, panel);
                }
            }
            if rest > 0 {
                last.fill(0);
                let corner = [corner[0], corner[1] + whole * panel];
                self.copy(cpu, corner, [depth, rest], last, geometry.padded(rest));
            }
        });
    }

    /// Has `write` fill `target`, by way of `stage` if the operand's dtype is another.
    fn widening<T: Lane>(
        &self,
        cpu: Cpu,
        target: &mut [T],
        stage: &mut [u8],
        write: impl FnOnce(&mut [u8]),
    ) {
        let Side { dtype, accumulator, .. } = *self.side;
        if dtype == accumulator {
            return write(cast_slice_mut(target));
        }
        let stage = &mut stage[..target.len() * dtype.size()];
        write(stage);
        first_step(dtype, accumulator).0(cpu, cast_slice_mut(target), &[stage]);
    }

    /// Deals contiguous rows out to whole panels of `bytes` a row, reading each row once from left
    /// to right. Returns false, having done nothing, for other rows or an unusual width.
    fn deal(
        &self,
        cpu: Cpu,
        corner: [usize; 2],
        depth: usize,
        bytes: usize,
        panels: &mut [u8],
    ) -> bool {
        #[inline(always)]
        fn deal<const BYTES: usize>(source: &[u8], step: usize, depth: usize, panels: &mut [u8]) {
            let panels = panels.as_chunks_mut::<BYTES>().0;
            let count = panels.len() / depth;
            for row in 0..depth {
                let pieces = source[row * step..][..count * BYTES].as_chunks::<BYTES>().0;
                for (index, piece) in pieces.iter().enumerate() {
                    panels[index * depth + row] = *piece;
                }
            }
        }
        let [step, across] = self.side.steps;
        if step < 0 || across != 1 || panels.is_empty() {
            return false;
        }
        let width = self.side.dtype.size();
        let (source, step) = (&self.data[self.position(corner) * width..], step as usize * width);
        dispatch!(cpu, _ => {
            match bytes {
                32 => deal::<32>(source, step, depth, panels),
                64 => deal::<64>(source, step, depth, panels),
                128 => deal::<128>(source, step, depth, panels),
                256 => deal::<256>(source, step, depth, panels),
                _ => return false,
            }
            true
        })
    }

    /// Copies the block of `size` at `corner` to rows that are `stride` elements apart.
    fn copy(
        &self,
        cpu: Cpu,
        corner: [usize; 2],
        size: [usize; 2],
        target: &mut [u8],
        stride: usize,
    ) {
        let width = self.side.dtype.size();
        if self.side.is_transposed() {
            let source = (&self.data[self.position(corner) * width..], self.side.steps[1] as usize);
            let (target, size) = ((target, stride), [size[1], size[0]]);
            return match (width, size) {
                (4, [rows, columns]) if rows.min(columns) >= SIDE => {
                    in_squares(cpu, source, target, size)
                }
                _ => transpose(cpu, width, source, target, size),
            };
        }
        by_width!(width, copy_rows(self, corner, size, target, stride));
    }
}

/// [`Matrix::copy`], a row at a time.
fn copy_rows<T: Pod>(
    matrix: &Matrix<'_>,
    corner: [usize; 2],
    size: [usize; 2],
    target: &mut [u8],
    stride: usize,
) {
    let (data, [down, across]) = (cast_slice::<u8, T>(matrix.data), matrix.side.steps);
    let mut first = matrix.position(corner);
    for row in cast_slice_mut::<u8, T>(target).chunks_mut(stride).take(size[0]) {
        axes::copy_typed(data, first, across, &mut row[..size[1]]);
        first = first.wrapping_add_signed(down);
    }
}

/// [`transpose`] for 32-bit elements and sizes of at least [`SIDE`]. Squares of constant size leave the
/// inner loop little but its loads, shuffles and stores. The last on each axis overlaps its neighbour.
fn in_squares(
    cpu: Cpu,
    source: (&[u8], usize),
    target: (&mut [u8], usize),
    [rows, columns]: [usize; 2],
) {
    #[inline(always)]
    fn square<S: Simd>(simd: S, rows: [&[u32; SIDE]; SIDE], target: [&mut [u32]; SIDE]) {
        let [mut square, mut turned] = [[[0; SIDE]; SIDE]; 2];
        for (copy, row) in square.iter_mut().zip(rows) {
            *copy = *row;
        }
        transpose_matrix(
            simd,
            square.as_flattened(),
            SIDE,
            turned.as_flattened_mut(),
            SIDE,
            SIDE,
            SIDE,
        )
        .expect("a square fits");
        for (out, row) in target.into_iter().zip(&turned) {
            out.copy_from_slice(row);
        }
    }
    /// Covers the columns of one band of rows.
    #[inline(always)]
    fn band<S: Simd>(simd: S, rows: [&[u32]; SIDE], mut target: Patch<'_, u32>, top: usize) {
        let (len, mut cut) = (rows[0].len(), [&[0; SIDE]; SIDE]);
        for index in 0..len / SIDE {
            cut.iter_mut().zip(rows).for_each(|(cut, row)| *cut = &row.as_chunks().0[index]);
            square(simd, cut, target.runs([index * SIDE, top], SIDE));
        }
        if len % SIDE > 0 {
            cut.iter_mut().zip(rows).for_each(|(cut, row)| *cut = row.last_chunk().unwrap_or(cut));
            square(simd, cut, target.runs([len - SIDE, top], SIDE));
        }
    }
    let ((source, step), stride) = ((cast_slice::<u8, u32>(source.0), source.1), target.1);
    let target = cast_slice_mut::<u8, u32>(target.0);
    // The target lines that one band of rows begins stay in the first cache for the next.
    let most = (4096 / stride).max(16);
    dispatch!(cpu, simd => for own in pieces(0..columns, most) {
        let own = own.start.min(own.end - SIDE)..own.end;
        for top in pieces(0..rows, SIDE).map(|band| band.end - SIDE) {
            let rows = Rows { cells: source, step }.runs([top, own.start], own.len());
            band(simd, rows, Patch::new(&mut target[own.start * stride..], own.len(), stride), top);
        }
    });
}

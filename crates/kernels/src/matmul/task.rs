//! One thread's share of a product: the choice of a path, its working memory, and its results.

use std::{array, mem, ops::Range};

use bytemuck::cast_slice;
use lawgrad_runtime::{Block, Cpu, dispatch};

use super::{
    DEPTH, Matmul, blocking, dots,
    finish::{Finish, Rows},
    narrow, outer,
    packing::Stash,
    sparse,
    tail::Tail,
    thin,
    tile::{Geometry, Lane},
};
use crate::{Error, MAX_OUTPUTS, elementwise::Machine, scratch::Scratch};

/// A way to multiply. All give the same bits.
#[derive(Clone, Copy, PartialEq)]
enum Path {
    /// Cell by cell.
    Tiny,
    /// One row by contiguous columns.
    Dots,
    /// A column by a row.
    Outer,
    /// A few rows by rows that are not packed.
    Thin,
    /// A few columns, as the rows of the transpose.
    Narrow,
    /// Register tiles over packed panels.
    Tiled,
    /// The same, but skipping zeros in a left operand that has many.
    Sparse,
}

impl Path {
    /// The path for `height` rows of each matrix, by `width` columns.
    fn choose(matmul: &Matmul, [height, width]: [usize; 2], geometry: Geometry) -> Self {
        let Matmul { ref left, ref right, rows, inner, columns, .. } = *matmul;
        let is_tiny = rows.saturating_mul(inner).saturating_mul(columns) <= dots::TINY;
        match height {
            _ if inner == 0 => Self::Tiled,
            _ if is_tiny && width == columns && !left.is_widened() && !right.is_widened() => {
                Self::Tiny
            }
            _ if inner == 1
                && width >= outer::RUN
                && left.has_lines(1)
                && right.has_lines(1)
                && matmul.tail.as_ref().is_some_and(Tail::is_plain) =>
            {
                Self::Outer
            }
            1 if left.has_lines(1) && right.has_lines(0) => Self::Dots,
            ..=thin::HEIGHT if inner >= thin::SLAB && !right.is_transposed() => Self::Thin,
            _ if inner >= 48 && narrow::pays(geometry, [height, width]) => Self::Narrow,
            16.. if inner >= 16 && width >= sparse::panels(geometry)[0] && !left.is_widened() => {
                Self::Sparse
            }
            _ => Self::Tiled,
        }
    }
}

/// Where the epilogue runs.
pub(super) enum Ending<'a, 'm, T> {
    InRegisters(Finish<'a, T>),
    InLoop(&'a mut Machine<'m>),
}

pub(super) struct Task<'a, 'b, T> {
    pub(super) cpu: Cpu,
    pub(super) matmul: &'a Matmul,
    pub(super) geometry: Geometry,
    pub(super) ending: Ending<'a, 'b, T>,
    pub(super) blocks: [Block<'a, u8>; MAX_OUTPUTS],
    pub(super) packed: &'a mut [T],
    pub(super) left_rows: Stash<'a, T>,
    /// Where an operand waits to be widened.
    pub(super) stage: &'a mut [u8],
    pub(super) totals: &'a mut [T],
}

/// Computes the part of `matmul` that `blocks` cover.
pub(super) fn multiply<T: Lane>(
    cpu: Cpu,
    matmul: &Matmul,
    inputs: &[&[u8]],
    blocks: [Block<'_, u8>; MAX_OUTPUTS],
) -> Result<(), Error> {
    let Matmul { ref left, ref right, ref epilogue, ref walk, inner, .. } = *matmul;
    let geometry = Geometry::of(cpu, size_of::<T>());
    let width = epilogue.output_widths().next().unwrap_or(1);
    let (rows, columns) = (blocks[0].rows(), blocks[0].columns());
    let columns = columns.start / width..columns.end / width;
    let (size, depth) = ([rows.len().min(matmul.rows), columns.len()], inner.min(DEPTH));
    let path = Path::choose(matmul, size, geometry);
    // The columns taken at once, and the lengths of `packed`, `left_rows` and `totals`.
    let (span, mut lens) = match path {
        Path::Tiny | Path::Dots => (dots::SPAN, [0, 0, dots::SPAN]),
        Path::Outer => (size[1], [0; 3]),
        Path::Thin => (thin::SPAN, thin::ROOM),
        Path::Narrow => (size[1], narrow::room(geometry, size[1], depth)),
        Path::Tiled | Path::Sparse => blocking::plan::<T>(matmul, geometry, size),
    };
    if path == Path::Sparse {
        lens = array::from_fn(|piece| lens[piece].max(sparse::room(geometry, depth)[piece]));
    }
    let widened = left.is_widened() || right.is_widened();
    let stage = if widened { lens[0].max(lens[1]) * size_of::<u64>() } else { 0 };
    let room = lens.map(Scratch::room::<T>).iter().sum::<usize>() + Scratch::room::<u8>(stage);
    Scratch::with(room + Machine::room(epilogue, walk), |mut scratch| {
        let ([packed, left_rows, totals], stage) =
            (lens.map(|len| scratch.take(len)), scratch.take(stage));
        let mut machine;
        let ending = match &matmul.tail {
            Some(tail) => Ending::InRegisters(tail.with_data(&inputs[2..])),
            None => {
                machine = Machine::new(cpu, epilogue, walk, &inputs[2..], &mut scratch);
                Ending::InLoop(&mut machine)
            }
        };
        let operands = [matmul.swapped, !matmul.swapped].map(|second| inputs[usize::from(second)]);
        let left_rows = Stash::new(left_rows);
        Task::<T> { cpu, matmul, geometry, ending, blocks, packed, left_rows, stage, totals }.run(
            path,
            span,
            operands,
            [rows, columns],
        )
    })
}

/// `range` in pieces of `step`.
#[inline]
pub(super) fn pieces(mut range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    assert!(step > 0, "pieces of nothing would not cover the range");
    std::iter::from_fn(move || {
        let piece = range.start..range.end.min(range.start + step);
        range.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

impl<T: Lane> Task<'_, '_, T> {
    fn run(
        &mut self,
        path: Path,
        span: usize,
        operands: [&[u8]; 2],
        [rows, columns]: [Range<usize>; 2],
    ) -> Result<(), Error> {
        let (matmul, mut first) = (self.matmul, rows.start);
        if path == Path::Tiny {
            return pieces(rows, span / columns.len())
                .try_for_each(|rows| self.tiny(operands, rows));
        }
        while first < rows.end {
            let (index, top) = (first / matmul.rows, first % matmul.rows);
            let rows = first..rows.end.min(first - top + matmul.rows);
            first = rows.end;
            let left = matmul.left.matrix(operands[0], &matmul.batch, index);
            let right = matmul.right.matrix(operands[1], &matmul.batch, index);
            let mut rest = columns.clone();
            if path == Path::Sparse && rows.start + columns.start > 0 {
                left.fetch([top, 0], [rows.len(), matmul.inner]);
            }
            if path == Path::Sparse
                && sparse::pays::<T>(self.cpu, left, top..top + rows.len(), matmul.inner)
            {
                rest.start = self.sparse(left, right, rows.clone(), columns.clone())?;
            }
            let block = match path {
                Path::Dots => Self::dots,
                Path::Outer => Self::outer,
                Path::Thin => Self::thin_block,
                Path::Narrow => Self::narrow,
                _ => Self::block,
            };
            pieces(rest, span)
                .try_for_each(|columns| block(self, left, right, rows.clone(), columns))?;
        }
        Ok(())
    }

    /// Writes these rows and columns of the result from `totals[first..]`, whose rows are `step`
    /// apart. Tiles that end in registers have written the first `done` columns themselves.
    pub(super) fn finish(
        &mut self,
        [first, step]: [usize; 2],
        rows: Range<usize>,
        columns: Range<usize>,
        done: usize,
    ) -> Result<(), Error> {
        let totals = &mut self.totals[first..][..rows.len() * step];
        let all = self.matmul.columns;
        match &mut self.ending {
            Ending::InRegisters(finish) => {
                if done < columns.len() {
                    let finish = finish.from([rows.start, columns.start + done]);
                    let mut out = self.blocks[0].patch(rows, columns.start + done);
                    let totals = Rows { cells: &totals[done..], step };
                    dispatch!(self.cpu, _ => finish.store_rows(totals, columns.len() - done, &mut out));
                }
                Ok(())
            }
            Ending::InLoop(machine) if columns.len() == all => {
                for row in (1..rows.len()).filter(|_| step != all) {
                    totals.copy_within(row * step..row * step + all, row * all);
                }
                let mut outputs: [&mut [u8]; MAX_OUTPUTS] = Default::default();
                let used =
                    self.blocks.iter_mut().take(self.matmul.epilogue.output_widths().count());
                outputs
                    .iter_mut()
                    .zip(used)
                    .for_each(|(own, block)| *own = block.whole_rows(rows.clone()));
                machine.run(rows.start * all..rows.end * all, cast_slice(totals), &mut outputs)
            }
            Ending::InLoop(machine) => {
                rows.zip(totals.chunks(step)).try_for_each(|(row, totals)| {
                    let skips = self.blocks.each_ref().map(|block| block.columns().start);
                    let mut outputs = self.blocks.each_mut().map(|block| block.row(row));
                    let widths = self.matmul.epilogue.output_widths();
                    for ((output, skip), width) in outputs.iter_mut().zip(skips).zip(widths) {
                        *output = &mut mem::take(output)[columns.start * width - skip..];
                    }
                    let start = row * all + columns.start;
                    machine.run(start..start + columns.len(), cast_slice(totals), &mut outputs)
                })
            }
        }
    }
}

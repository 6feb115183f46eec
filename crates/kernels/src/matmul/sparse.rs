//! Products that skip the zeros of the left operand, of which a relu and its gradient make about half.
//!
//! Adding `0 * b` changes no bit of a result if `b` is finite: at most it changes the sign of a zero
//! sum, and totals start at `+0.0`. So this path is taken or not for speed alone. A tile here is one
//! row by a wide panel, and it visits only the terms that a mask marks.

use std::{hint::black_box, ops::Range};

use lawgrad_runtime::{Cpu, Patch, SimdLevel, dispatch, fearless_simd::prelude::*};
use smallvec::SmallVec;

use super::{
    DEPTH,
    finish::{Finish, Rows},
    packing::Matrix,
    task::{Ending, Task, pieces},
    tile::{Geometry, Lane, load, multiply_add, store, zeros},
};
use crate::Error;

/// The terms under one mask. A panel this deep stays in the first-level cache.
const SLAB: usize = 64;

/// The most rows that share one packing of each panel.
const HEIGHT: usize = 128;

/// The most panels that share one making of the masks.
const PANELS: usize = 12;

/// The vectors across a plain panel and across a wide one, given the bytes in a vector. Columns that
/// make no whole panel are shared out by widening some.
const fn vectors(bytes: usize) -> [usize; 2] {
    if bytes == 32 { [12, 14] } else { [8, 10] }
}

/// The columns in a plain panel and in a wide one.
pub(super) fn panels(geometry: Geometry) -> [usize; 2] {
    vectors(geometry.vector_bytes()).map(|vectors| vectors * geometry.lanes())
}

/// The room that [`Task::sparse`] needs, for blocks of this `depth`.
pub(super) fn room(geometry: Geometry, depth: usize) -> [usize; 3] {
    let [_, wide] = panels(geometry);
    [(2 * SLAB + HEIGHT) * wide, HEIGHT * depth, HEIGHT * PANELS * wide]
}

/// Whether a sample of these `rows` of `left` has enough zeros.
pub(super) fn pays<T: Lane>(cpu: Cpu, left: Matrix<'_>, rows: Range<usize>, inner: usize) -> bool {
    // Each multiply-add here needs its own load. AVX2 cores have the ports for that; others slow down.
    let least = if cpu.simd() == SimdLevel::Avx2 { 20 } else { 42 };
    // Multiples of two unrelated fractions, here in 16 bits, spread evenly over any block.
    let zeros = |samples: Range<usize>| {
        let share =
            |turns: usize, size: usize| (((turns & 0xffff) as u128 * size as u128) >> 16) as usize;
        let at = |i: usize| [rows.start + share(i * 49_471, rows.len()), share(i * 37_345, inner)];
        samples.filter(|&i| left.get::<T>(at(i)) == T::default()).count()
    };
    let first = zeros(0..16);
    first > 0 && first + zeros(16..64) >= least
}

impl<T: Lane> Task<'_, '_, T> {
    /// Like [`block`](Self::block), for as many of `columns` as make whole panels. Returns where they end.
    pub(super) fn sparse(
        &mut self,
        left: Matrix<'_>,
        right: Matrix<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<usize, Error> {
        let [plain, wide] = panels(self.geometry);
        let count = columns.len() / plain;
        let (widened, mut end) =
            ((columns.len() % plain / (wide - plain)).min(count), columns.start);
        for panels in pieces(0..count, PANELS) {
            let width = |panel| if panel < widened { wide } else { plain };
            let widths: SmallVec<[_; PANELS]> = panels.map(width).collect();
            let columns = end..end + widths.iter().sum::<usize>();
            for rows in pieces(rows.clone(), HEIGHT) {
                self.sparse_block([left, right], rows, columns.clone(), &widths)?;
            }
            end = columns.end;
        }
        Ok(end)
    }

    /// `widths` are those of the panels that make up `columns`.
    fn sparse_block(
        &mut self,
        [left, right]: [Matrix<'_>; 2],
        rows: Range<usize>,
        columns: Range<usize>,
        widths: &[usize],
    ) -> Result<(), Error> {
        let (cpu, inner, step) = (self.cpu, self.matmul.inner, columns.len());
        let mut masks = [[0u64; HEIGHT]; DEPTH / SLAB];
        for block in pieces(0..inner, DEPTH) {
            let (corner, size) =
                ([rows.start % self.matmul.rows, block.start], [rows.len(), block.len()]);
            let left = self.left_rows.rows(cpu, left, corner, size, self.stage);
            dispatch!(cpu, simd => mark(simd, left, size, &mut masks));
            let mut target = match self.ending {
                Ending::InRegisters(finish) if block.end == inner => {
                    let earlier = (block.start > 0).then_some(Rows { cells: self.totals, step });
                    let finish = Finish { earlier, ..finish.from([rows.start, columns.start]) };
                    (finish, self.blocks[0].patch(rows.clone(), columns.start))
                }
                _ => {
                    let finish = Finish { accumulate: block.start > 0, ..Finish::default() };
                    (finish, Patch::new(self.totals, rows.len(), step))
                }
            };
            let mut column = 0;
            for &width in widths {
                for (slab, masks) in pieces(0..block.len(), SLAB).zip(&masks) {
                    let (packed, rest) = self.packed.split_at_mut(SLAB * width);
                    let (copied, carried) = rest.split_at_mut(SLAB * width);
                    let corner = [block.start + slab.start, columns.start + column];
                    let mut right =
                        right.rows(cpu, corner, [slab.len(), width], copied, self.stage);
                    if !is_spread(right, width) {
                        let packed = &mut packed[..slab.len() * width];
                        dispatch!(cpu, simd => pack(simd, right, packed, width));
                        right = Rows { cells: packed, step: width };
                    }
                    let job = Slab {
                        left: left.from([0, slab.start]),
                        masks: &masks[..rows.len()],
                        right,
                        size: [slab.len(), width],
                        carried,
                        resumed: slab.start > 0,
                        target: (slab.end == block.len()).then_some(&mut target),
                        column,
                    };
                    dispatch!(cpu, simd => job.at_level(simd));
                }
                column += width;
            }
        }
        self.finish([0, step], rows, columns, step)
    }
}

/// Sets a bit for each element of `left` that is not zero.
#[inline(always)]
fn mark<S: Simd, T: Lane>(
    simd: S,
    left: Rows<'_, T>,
    [rows, depth]: [usize; 2],
    masks: &mut [[u64; HEIGHT]],
) {
    let lanes = T::Vector::<S>::LEN;
    for row in 0..rows {
        for (terms, masks) in left.row(row)[..depth].chunks(SLAB).zip(&mut *masks) {
            let (mut mask, whole) = (0, terms.len() - terms.len() % lanes);
            for (v, terms) in terms.chunks_exact(lanes).enumerate() {
                let nonzero = !T::Vector::<S>::from_slice(simd, terms).simd_eq(T::default());
                mask |= nonzero.to_bitmask() << (v * lanes);
            }
            for (k, &term) in terms.iter().enumerate().skip(whole) {
                mask |= u64::from(term != T::default()) << k;
            }
            masks[row] = mask;
        }
    }
}

/// Whether a slab of these rows can stay in the first-level cache where it lies: its vectors are
/// aligned, and it fills the cache's sets evenly.
fn is_spread<T>(rows: Rows<'_, T>, width: usize) -> bool {
    rows.is_aligned() && (!(rows.step * size_of::<T>()).is_multiple_of(256) || rows.step == width)
}

/// Copies rows of `width`, which is an even number of vectors, to `packed`.
#[inline(always)]
fn pack<S: Simd, T: Lane>(simd: S, source: Rows<'_, T>, packed: &mut [T], width: usize) {
    let run = 2 * T::Vector::<S>::LEN;
    for (k, packed) in packed.chunks_exact_mut(width).enumerate() {
        for (source, packed) in source.row(k).chunks_exact(run).zip(packed.chunks_exact_mut(run)) {
            // Otherwise each row becomes a call.
            black_box(());
            store::<S, T, 2>(&load::<S, T, 2>(simd, source), packed);
        }
    }
}

/// One slab of one panel, for all the rows.
struct Slab<'a, 'b, T> {
    left: Rows<'a, T>,
    masks: &'a [u64],
    right: Rows<'a, T>,
    /// The terms and the columns.
    size: [usize; 2],
    /// The sums of the block's earlier slabs, if it is `resumed`. Without a `target`, they go back there.
    carried: &'a mut [T],
    resumed: bool,
    target: Option<&'a mut (Finish<'b, T>, Patch<'b, T>)>,
    /// Where the panel lies in the `target`.
    column: usize,
}

impl<T: Lane> Slab<'_, '_, T> {
    #[inline(always)]
    fn at_level<S: Simd>(self, simd: S) {
        let is_plain = self.size[1] == vectors(S::u8s::LEN)[0] * T::Vector::<S>::LEN;
        if const { vectors(S::u8s::LEN)[0] == 12 } {
            if is_plain { self.tiles::<S, 12>(simd) } else { self.tiles::<S, 14>(simd) }
        } else if is_plain {
            self.tiles::<S, 8>(simd);
        } else {
            self.tiles::<S, 10>(simd);
        }
    }

    #[inline(always)]
    fn tiles<S: Simd, const V: usize>(mut self, simd: S) {
        let (depth, width, rows) = (self.size[0], V * T::Vector::<S>::LEN, self.masks.len());
        let right = self.right.window([0, 0], [depth, width]);
        let left = self.left.window([0, 0], [rows, depth]);
        // Nothing is skipped until the finite sums of one row have shown that the slab is finite.
        let mut forced = u64::MAX >> (SLAB - depth);
        for turn in 0..rows {
            // From both ends inwards. At an even stride, the hardware would fetch on past the last row,
            // and take lines from the thread that is about to write them.
            let row = if turn % 2 == 0 { turn / 2 } else { rows - 1 - turn / 2 };
            if let Some((_, out)) = &self.target {
                out.region().claim(row..row + 1, self.column, width);
            }
            let carried = &mut self.carried[row * width..][..width];
            let mut sums =
                if self.resumed { load::<S, T, V>(simd, carried) } else { zeros::<S, T, V>(simd) };
            let (left, mut mask) = (left.get(row), self.masks[row] | forced);
            while mask != 0 {
                let k = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                multiply_add(simd, left[k], load::<S, T, V>(simd, right.get(k)), &mut sums);
            }
            if forced != 0 && are_finite::<S, T, V>(simd, sums) {
                forced = 0;
            }
            match &mut self.target {
                Some((finish, out)) => finish.store(simd, [sums], [row, self.column], out),
                None => store::<S, T, V>(&sums, carried),
            }
        }
    }
}

#[inline(always)]
fn are_finite<S: Simd, T: Lane, const V: usize>(simd: S, vectors: [T::Vector<S>; V]) -> bool {
    // `0 * x` is zero unless `x` is infinite or NaN, and a NaN stays in a sum.
    let mut sum = zeros::<S, T, 1>(simd);
    for vector in vectors {
        multiply_add(simd, T::default(), [vector], &mut sum);
    }
    sum[0].simd_eq(T::default()).all_true()
}

//! The vector loops of a reduction, for each operation and dtype.

use std::ops::Add;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{
    Cpu, dispatch,
    fearless_simd::{Simd, SimdBase, f32x8, f64x4},
};
use lawgrad_storage::{DType, Scalar};

use super::{BLOCK, LANES};
use crate::{
    axes::fill,
    float::{self, Float},
};

/// An operation that reduces. It takes f32, f64, i64 and u64, and an extreme also i32, u8 and
/// `bool`; cast other dtypes in the prologue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The sum, from `+0.0`. Integers wrap.
    Sum,
    /// The product. Integers wrap.
    Product,
    /// The greatest. NaN wins.
    Max,
    /// The least. NaN wins.
    Min,
}

/// The most columns of a tile.
const TILE: usize = 8;

/// The most rows of a tile. More would be too many streams for the cache and its prefetcher.
const TILE_ROWS: usize = 2 * LANES;

/// A shorter row takes less time than it does to store its lanes and load them again.
pub(super) const LONG_ROW: usize = 128;

/// Folds rows that lie this many elements apart, as far as the terms reach, into one row.
type TileFn = fn(Cpu, &[u8], usize, &mut [u8]);

/// The loop of [`Folder::fold_blocks`].
type BlocksFn = fn(Cpu, &[u8], [usize; 2], &mut [u8], &mut [u8]);

/// A [`Fold`] on one dtype, working on bytes.
#[derive(Clone, Debug)]
pub(super) struct Folder {
    pub(super) width: usize,
    identity: Scalar,
    accumulate: fn(Cpu, &mut [u8], &[u8]),
    fold_blocks: BlocksFn,
    /// Only sums of floats have it, since the rest take several short axes as one.
    fold_tiles: Option<TileFn>,
}

impl Folder {
    pub(super) fn new(fold: Fold, dtype: DType) -> Option<Self> {
        macro_rules! folder {
            ($T:ty, $identity:expr, $f:expr) => {
                Self {
                    width: size_of::<$T>(),
                    identity: <$T>::into($identity),
                    accumulate: |cpu, into, terms| {
                        let (into, terms) = (cast_slice_mut::<u8, $T>(into), cast_slice(terms));
                        dispatch!(cpu, _ => accumulate(into, terms, $f))
                    },
                    fold_blocks: |cpu, run, size, lanes, out| {
                        let (lanes, out) = (cast_slice_mut::<u8, $T>(lanes), cast_slice_mut(out));
                        let run = cast_slice(run);
                        dispatch!(cpu, _ => fold_blocks(run, size, lanes, out, $identity, $f))
                    },
                    fold_tiles: None,
                }
            };
            ($T:ty, $Vector:ident) => {
                Self {
                    fold_tiles: Some(|cpu, terms, stride, out| {
                        let (terms, out) = (cast_slice::<u8, $T>(terms), cast_slice_mut(out));
                        dispatch!(cpu, simd => sum_tiles::<_, $Vector<_>>(simd, terms, stride, out))
                    }),
                    ..folder!($T, 0.0, Add::add)
                }
            };
        }
        Some(match (fold, dtype) {
            (Fold::Sum, DType::F32) => folder!(f32, f32x8),
            (Fold::Sum, DType::F64) => folder!(f64, f64x4),
            (Fold::Sum, DType::I64 | DType::U64) => folder!(u64, 0, u64::wrapping_add),
            (Fold::Product, DType::F32) => folder!(f32, 1.0, std::ops::Mul::mul),
            (Fold::Product, DType::F64) => folder!(f64, 1.0, std::ops::Mul::mul),
            (Fold::Product, DType::I64 | DType::U64) => folder!(u64, 1, u64::wrapping_mul),
            (Fold::Max, DType::Bool | DType::U8) => folder!(u8, u8::MIN, u8::max),
            (Fold::Max, DType::I32) => folder!(i32, i32::MIN, i32::max),
            (Fold::Min, DType::Bool) => folder!(u8, 1, u8::min),
            (Fold::Min, DType::U8) => folder!(u8, u8::MAX, u8::min),
            (Fold::Min, DType::I32) => folder!(i32, i32::MAX, i32::min),
            (Fold::Max, DType::F32) => folder!(f32, f32::NEG_INFINITY, float::maximum),
            (Fold::Max, DType::F64) => folder!(f64, f64::NEG_INFINITY, float::maximum),
            (Fold::Max, DType::I64) => folder!(i64, i64::MIN, i64::max),
            (Fold::Max, DType::U64) => folder!(u64, u64::MIN, u64::max),
            (Fold::Min, DType::F32) => folder!(f32, f32::INFINITY, float::minimum),
            (Fold::Min, DType::F64) => folder!(f64, f64::INFINITY, float::minimum),
            (Fold::Min, DType::I64) => folder!(i64, i64::MAX, i64::min),
            (Fold::Min, DType::U64) => folder!(u64, u64::MAX, u64::min),
            _ => return None,
        })
    }

    /// Sets every element to the identity.
    pub(super) fn reset(&self, cells: &mut [u8]) {
        fill(cells, self.identity.bytes());
    }

    /// Folds each element of `terms` into the same element of `into`.
    pub(super) fn accumulate(&self, cpu: Cpu, into: &mut [u8], terms: &[u8]) {
        (self.accumulate)(cpu, into, terms);
    }

    /// Folds consecutive blocks of `size[0]` rows by `size[1]` columns, each to a row of `out`. With
    /// one column, each may be any number of blocks.
    pub(super) fn fold_blocks(
        &self,
        cpu: Cpu,
        run: &[u8],
        size: [usize; 2],
        lanes: &mut [u8],
        out: &mut [u8],
    ) {
        let Some(fold) = self.tiles(size) else {
            return (self.fold_blocks)(cpu, run, size, lanes, out);
        };
        let row = size[1] * self.width;
        for (out, block) in out.chunks_exact_mut(row).zip(run.chunks_exact(size[0] * row)) {
            fold(cpu, block, size[1], out);
        }
    }

    /// The loop that keeps every lane in a register, if one suits so many rows and columns.
    pub(super) fn tiles(&self, [rows, columns]: [usize; 2]) -> Option<TileFn> {
        self.fold_tiles.filter(|_| rows <= TILE_ROWS && columns >= TILE)
    }

    /// Joins up to 16 lanes, each as long as `out`.
    pub(super) fn join_lanes(&self, cpu: Cpu, lanes: &mut [u8], out: &mut [u8]) {
        halve(lanes, out, |into, terms| self.accumulate(cpu, into, terms));
    }

    /// Joins rows of `bytes` as a binary tree, leaving the result in the first.
    pub(super) fn join_tree(&self, cpu: Cpu, rows: &mut [u8], bytes: usize) {
        let mut gap = bytes;
        while gap < rows.len() {
            for pair in rows.chunks_mut(2 * gap).filter(|pair| pair.len() > gap) {
                let (left, right) = pair.split_at_mut(gap);
                self.accumulate(cpu, &mut left[..bytes], &right[..bytes]);
            }
            gap *= 2;
        }
    }
}

#[inline(always)]
pub(crate) fn accumulate<T: Copy>(into: &mut [T], terms: &[T], f: impl Fn(T, T) -> T) {
    for (sum, &term) in into.iter_mut().zip(terms) {
        *sum = f(*sum, term);
    }
}

/// Folds the upper half of the lanes into the lower until one is left. Absent lanes would hold the
/// identity, so skipping them changes nothing.
#[inline(always)]
fn halve<T: Copy>(mut lanes: &mut [T], out: &mut [T], accumulate: impl Fn(&mut [T], &[T])) {
    for half in [8, 4, 2, 1] {
        let (lower, upper) = lanes.split_at_mut(lanes.len().min(half * out.len()));
        accumulate(lower, upper);
        lanes = lower;
    }
    out.copy_from_slice(lanes);
}

/// One block of contiguous terms, with the lanes in registers.
#[inline(always)]
pub(crate) fn fold_row<T: Pod>(terms: &[T], identity: T, f: impl Fn(T, T) -> T + Copy) -> T {
    let mut lanes = [identity; LANES];
    let (chunks, rest) = terms.as_chunks::<LANES>();
    for chunk in chunks {
        accumulate(&mut lanes, chunk, f);
    }
    if !rest.is_empty() {
        let mut last = [identity; LANES];
        last[..rest.len()].copy_from_slice(rest);
        accumulate(&mut lanes, &last, f);
    }
    for half in [8, 4, 2, 1] {
        let (lower, upper) = lanes.split_at_mut(half);
        accumulate(lower, upper, f);
    }
    lanes[0]
}

/// Folds consecutive rows of `terms`, each to an element of `out`, in `N` lanes. Those are all 16, or
/// no fewer than the terms. Only `LONG` rows may fill a block. A term is `term` of two `runs`.
///
/// The last terms of a row are read as a whole vector that runs into the next row, and the identity
/// takes the place of what is not theirs.
#[inline(always)]
pub(super) fn fold_rows<S: Pod, T: Pod, const N: usize, const LONG: bool>(
    (runs, term): ([&[S]; 2], impl Fn(S, S) -> T),
    terms: usize,
    out: &mut [T],
    identity: T,
    f: impl Fn(T, T) -> T + Copy,
) {
    let (whole, mut spare) = ((terms - 1) / N * N, [[S::zeroed(); N]; 2]);
    let is_own: [bool; N] = std::array::from_fn(|lane| whole + lane < terms);
    let mut subtrees = Subtrees::new(identity);
    for (row, out) in out.iter_mut().enumerate() {
        let (mut body, tail) = runs[0][row * terms..].split_at(whole);
        let (mut other_body, other_tail) = runs[1][row * terms..].split_at(whole);
        loop {
            let is_last = !LONG || body.len() < BLOCK;
            let (len, mut lanes) = (if is_last { body.len() } else { BLOCK }, [identity; N]);
            let (block, other_block) = (&body[..len], &other_body[..len]);
            (body, other_body) = (&body[len..], &other_body[len..]);
            for (a, b) in block.as_chunks::<N>().0.iter().zip(other_block.as_chunks::<N>().0) {
                for lane in 0..N {
                    lanes[lane] = f(lanes[lane], term(a[lane], b[lane]));
                }
            }
            if is_last {
                let [a, b] = &mut spare;
                let (a, b) = (first_or_padded(tail, a), first_or_padded(other_tail, b));
                for lane in 0..N {
                    let term = term(a[lane], b[lane]);
                    lanes[lane] = f(lanes[lane], if is_own[lane] { term } else { identity });
                }
            }
            // Stored whole, the lanes are vectorised at full width, and not at that of the last join.
            let mut stored = lanes;
            if LONG {
                std::hint::black_box(&mut stored);
            }
            for half in [8, 4, 2, 1] {
                let (lower, upper) = stored.split_at_mut(half.min(N));
                accumulate(lower, upper, f);
            }
            if is_last {
                *out = if LONG { subtrees.finish(stored[0], f) } else { stored[0] };
                break;
            }
            subtrees.push(stored[0], f);
        }
    }
}

/// The first `N` of `cells`, or all of them at the start of `spare`.
#[inline(always)]
fn first_or_padded<'a, S: Copy, const N: usize>(
    cells: &'a [S],
    spare: &'a mut [S; N],
) -> &'a [S; N] {
    cells.first_chunk().unwrap_or_else(|| {
        spare[..cells.len()].copy_from_slice(cells);
        spare
    })
}

/// Sums rows that lie `stride` apart in `terms` into `out`, a tile of columns at a time. The last tile
/// may overlap the one before.
#[inline(always)]
fn sum_tiles<S: Simd, V: SimdBase<S, Element: Float> + Add<Output = V>>(
    simd: S,
    terms: &[V::Element],
    stride: usize,
    out: &mut [V::Element],
) {
    let width = size_of::<V::Array>() / size_of::<V::Element>();
    let zero = V::splat(simd, V::Element::of(0.0));
    for left in (0..out.len()).step_by(width) {
        let left = left.min(out.len() - width);
        let (mut lanes, mut rest) = ([zero; LANES], &terms[left..]);
        macro_rules! add_rows {
            ($($lane:literal)*) => {
                'rows: loop {$(
                    lanes[$lane] += V::from_slice(simd, &rest[..width]);
                    let Some(next) = rest.get(stride..).filter(|next| next.len() >= width) else { break 'rows };
                    rest = next;
                )*}
            };
        }
        add_rows!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        let quarter = |i: usize| [lanes[i], lanes[i + 8], lanes[i + 4], lanes[i + 12]];
        join([join(quarter(0)), join(quarter(2)), join(quarter(1)), join(quarter(3))])
            .store_slice(&mut out[left..][..width]);
    }
}

/// Two levels of a tree of sums.
#[inline(always)]
fn join<V: Add<Output = V>>([a, b, c, d]: [V; 4]) -> V {
    (a + b) + (c + d)
}

#[inline(always)]
fn fold_blocks<T: Pod>(
    run: &[T],
    [terms, columns]: [usize; 2],
    lanes: &mut [T],
    out: &mut [T],
    identity: T,
    f: impl Fn(T, T) -> T + Copy,
) {
    if columns == 1 {
        let plain = ([run; 2], |a, _| a);
        return match terms {
            ..=4 => fold_rows::<T, T, 4, false>(plain, terms, out, identity, f),
            5..LONG_ROW => fold_rows::<T, T, LANES, false>(plain, terms, out, identity, f),
            _ => fold_rows::<T, T, LANES, true>(plain, terms, out, identity, f),
        };
    }
    let lanes = &mut lanes[..LANES.min(terms) * columns];
    for (out, block) in out.chunks_exact_mut(columns).zip(run.chunks_exact(terms * columns)) {
        lanes.fill(identity);
        for rows in block.chunks(lanes.len()) {
            accumulate(lanes, rows, f);
        }
        halve(
            lanes,
            out,
            #[inline(always)]
            |into, terms| accumulate(into, terms, f),
        );
    }
}

/// The results of blocks, joined as a binary tree as they come.
struct Subtrees<T> {
    /// Those of whole subtrees, largest first.
    results: [T; usize::BITS as usize],
    depth: usize,
    blocks: usize,
}

impl<T: Copy> Subtrees<T> {
    #[inline(always)]
    fn new(identity: T) -> Self {
        Self { results: [identity; usize::BITS as usize], depth: 0, blocks: 0 }
    }

    #[inline(always)]
    fn push(&mut self, mut block: T, f: impl Fn(T, T) -> T) {
        for _ in 0..self.blocks.trailing_ones() {
            self.depth -= 1;
            block = f(self.results[self.depth], block);
        }
        self.results[self.depth] = block;
        (self.depth, self.blocks) = (self.depth + 1, self.blocks + 1);
    }

    /// The result with one `last` block more.
    #[inline(always)]
    fn join(&self, last: T, f: impl Fn(T, T) -> T) -> T {
        self.results[..self.depth].iter().rfold(last, |right, &left| f(left, right))
    }

    /// As [`join`](Self::join), and starts again.
    #[inline(always)]
    fn finish(&mut self, last: T, f: impl Fn(T, T) -> T) -> T {
        let result = self.join(last, f);
        (self.depth, self.blocks) = (0, 0);
        result
    }
}

/// A sum of floats in the order of a reduction, for kernels that make their terms block by block.
pub(crate) struct RunningSum<T>(Subtrees<T>);

impl<T: Float> RunningSum<T> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(Subtrees::new(T::of(0.0)))
    }

    /// Only the last block may be short.
    #[inline(always)]
    pub(crate) fn add_block(&mut self, terms: &[T]) {
        self.0.push(fold_row(terms, T::of(0.0), T::add), T::add);
    }

    #[inline(always)]
    pub(crate) fn total(&self) -> T {
        self.0.join(T::of(0.0), T::add)
    }
}

//! The innermost loop of a product: a few rows by one panel of columns, held in registers.

use std::ops::{Add, Mul, Neg, Range};

use bytemuck::Pod;
use lawgrad_runtime::{Cpu, Patch, Region, dispatch, fearless_simd::prelude::*, prefetch};

use super::finish::{Finish, Rows};

/// The most rows in a tile.
pub(crate) const ROWS: usize = 6;

/// A type in which products are summed.
pub(crate) trait Lane: Pod + SimdElement + Neg<Output = Self> {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    /// `a * b + c`, rounded once.
    fn multiply_add<S: Simd>(
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `self * b + c`, rounded once.
    fn times_plus(self, b: Self, c: Self) -> Self;
}

macro_rules! lanes {
    ($($T:ident in $vector:ident: $plus:path, $times:path, $times_plus:expr, |$a:ident, $b:ident, $c:ident| $fma:expr;)*) => {$(
        impl Lane for $T {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn multiply_add<S: Simd>($a: S::$vector, $b: S::$vector, $c: S::$vector) -> S::$vector {
                $fma
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            #[inline(always)]
            fn times_plus(self, b: Self, c: Self) -> Self {
                $times_plus(self, b, c)
            }
        }
    )*};
}

lanes! {
    f32 in f32s: Add::add, Mul::mul, f32::mul_add, |a, b, c| a.mul_add_precise(b, c);
    f64 in f64s: Add::add, Mul::mul, f64::mul_add, |a, b, c| a.mul_add_precise(b, c);
    i64 in i64s: i64::wrapping_add, i64::wrapping_mul, |a: i64, b, c| a.times(b).plus(c),
        |a, b, c| a * b + c;
}

/// The width of tiles at one SIMD level.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    /// The elements in a vector.
    lanes: usize,
    vector_bytes: usize,
}

/// The vectors across a whole panel, given the bytes in one: as many as leave registers for the
/// operands. AVX2 has 16 registers, and AVX-512 and NEON have 32.
const fn vectors(bytes: usize) -> usize {
    if bytes == 32 { 2 } else { 4 }
}

impl Geometry {
    pub(crate) fn of(cpu: Cpu, width: usize) -> Self {
        fn bytes<S: Simd>(_: S) -> usize {
            S::u8s::LEN
        }
        let vector_bytes = dispatch!(cpu, simd => bytes(simd));
        Self { lanes: vector_bytes >> width.trailing_zeros(), vector_bytes }
    }

    pub(crate) fn vector_bytes(self) -> usize {
        self.vector_bytes
    }

    pub(crate) fn lanes(self) -> usize {
        self.lanes
    }

    /// The columns in a whole panel.
    pub(crate) fn panel(self) -> usize {
        self.lanes * vectors(self.vector_bytes)
    }

    /// The width of whole panels and one of 1, 2 or 4 vectors, that together cover `columns`.
    pub(crate) fn padded(self, columns: usize) -> usize {
        match columns % self.panel() {
            0 => columns,
            rest => columns - rest + rest.next_power_of_two().max(self.lanes),
        }
    }
}

/// One block of the inner axis, for some rows by some panels.
pub(crate) struct Sweep<'a, 'b, T> {
    pub(crate) left: Rows<'a, T>,
    pub(crate) depth: usize,
    /// The first of some panels of one width, and the elements from one to the next.
    pub(crate) right: Rows<'a, T>,
    pub(crate) stride: usize,
    pub(crate) panels: usize,
    pub(crate) finish: Finish<'a, T>,
    pub(crate) out: &'a mut Patch<'b, T>,
    /// Where the first panel lies in `out` and in `finish`.
    pub(crate) column: usize,
    /// What each tile claims for writing: the cells of this region that are so many rows below its own.
    pub(crate) claim: Option<(Region<T>, usize)>,
    /// Whether each row of tiles fetches the next one's rows of `left`.
    pub(crate) fetches: bool,
}

impl<T: Lane> Sweep<'_, '_, T> {
    /// Runs tiles that are `columns` wide.
    #[inline]
    pub(crate) fn run(&mut self, cpu: Cpu, geometry: Geometry, columns: usize) {
        type Tiles<T> = fn(Cpu, &mut Sweep<'_, '_, T>, Range<usize>);
        macro_rules! table {
            ($($rows:literal)*) => { [$([tiles::<T, $rows, 1>, tiles::<T, $rows, 2>, tiles::<T, $rows, 4>]),*] };
        }
        let table: &[[Tiles<T>; 3]; ROWS] = const { &table!(1 2 3 4 5 6) };
        let (rows, width) = (self.out.rows(), (columns.ilog2() - geometry.lanes.ilog2()) as usize);
        if self.fetches {
            self.fetch(0);
        }
        if rows <= ROWS {
            return table[rows - 1][width](cpu, self, 0..rows);
        }
        // Tiles of even height keep every accumulator chain busy.
        let tiles = rows.div_ceil(ROWS);
        let low = rows / tiles;
        let taller = rows % tiles * (low + 1);
        if taller > 0 {
            table[low][width](cpu, self, 0..taller);
        }
        table[low - 1][width](cpu, self, taller..rows);
    }

    /// Starts fetching what the row of tiles from `top` on reads of `left`.
    #[inline(never)]
    fn fetch(&self, top: usize) {
        for row in top..self.out.rows().min(top + ROWS) {
            prefetch(&self.left.row(row)[..self.depth]);
        }
    }
}

fn tiles<T: Lane, const R: usize, const V: usize>(
    cpu: Cpu,
    sweep: &mut Sweep<'_, '_, T>,
    rows: Range<usize>,
) {
    dispatch!(cpu, simd => tiles_at_level::<_, T, R, V>(simd, sweep, rows));
}

#[inline(always)]
fn tiles_at_level<S: Simd, T: Lane, const R: usize, const V: usize>(
    simd: S,
    sweep: &mut Sweep<'_, '_, T>,
    rows: Range<usize>,
) {
    if const { V > vectors(S::u8s::LEN) } {
        unreachable!("this level has too few registers for this tile");
    } else {
        let (width, depth, mut top) = (V * T::Vector::<S>::LEN, sweep.depth, rows.start);
        while top < rows.end {
            if sweep.fetches {
                sweep.fetch(top + R);
            }
            let left = sweep.left.runs::<R>([top, 0], depth);
            for panel in 0..sweep.panels {
                let column = sweep.column + panel * width;
                if let Some((region, lead)) = &sweep.claim {
                    region.claim(top + lead..top + lead + R, column, width);
                }
                let right = sweep.right.window([0, panel * sweep.stride], [depth, width]);
                let mut sums = [zeros::<S, T, V>(simd); R];
                for (k, right) in right.iter().enumerate() {
                    let right = load::<S, T, V>(simd, right);
                    for (sums, left) in sums.iter_mut().zip(left) {
                        multiply_add(simd, left[k], right, sums);
                    }
                }
                sweep.finish.store(simd, sums, [top, column], sweep.out);
            }
            top += R;
        }
    }
}

#[inline(always)]
pub(crate) fn multiply_add<S: Simd, T: Lane, const V: usize>(
    simd: S,
    left: T,
    right: [T::Vector<S>; V],
    sums: &mut [T::Vector<S>; V],
) {
    let left = T::Vector::<S>::splat(simd, left);
    for (sum, &right) in sums.iter_mut().zip(&right) {
        *sum = T::multiply_add(left, right, *sum);
    }
}

#[inline(always)]
pub(crate) fn zeros<S: Simd, T: Lane, const V: usize>(simd: S) -> [T::Vector<S>; V] {
    [T::Vector::<S>::splat(simd, T::default()); V]
}

#[inline(always)]
pub(crate) fn load<S: Simd, T: Lane, const V: usize>(simd: S, cells: &[T]) -> [T::Vector<S>; V] {
    let lanes = T::Vector::<S>::LEN;
    let (cells, mut vectors) = (&cells[..V * lanes], zeros::<S, T, V>(simd));
    for (v, vector) in vectors.iter_mut().enumerate() {
        *vector = T::Vector::<S>::from_slice(simd, &cells[v * lanes..][..lanes]);
    }
    vectors
}

#[inline(always)]
pub(crate) fn store<S: Simd, T: Lane, const V: usize>(
    vectors: &[T::Vector<S>; V],
    cells: &mut [T],
) {
    let lanes = T::Vector::<S>::LEN;
    let cells = &mut cells[..V * lanes];
    for (v, vector) in vectors.iter().enumerate() {
        vector.store_slice(&mut cells[v * lanes..][..lanes]);
    }
}

//! Loops that take terms straight from contiguous inputs, where a prologue would only hand them on.
//!
//! They serve plain elements, and the commonest sums: of bf16, and of the products of two inputs, as
//! in a norm or a dot product. A product is rounded before it is added, as a prologue's would be.

use std::ops::Add;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Cpu, dispatch};
use lawgrad_storage::DType;

use super::{
    BLOCK, Fold, LANES,
    fold::{Subtrees, accumulate},
};
use crate::{
    Cell, Formula,
    elementwise::Origin,
    float::{self, Float},
    functions::MUL,
};

/// Rows that are folded into a lane in one pass over it.
const ROWS: usize = 4;

/// Sums consecutive lines of so many terms, each to an element of the last slice.
type LinesFn = fn(Cpu, [&[u8]; 2], usize, &mut [u8]);

/// Folds so many rows, so many elements apart, into the lane that the last slice is.
type RowsFn = fn(Cpu, [&[u8]; 2], [usize; 2], &mut [u8]);

/// The loops for one fold and prologue. Each takes both factors, which for plain terms are one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Direct {
    /// The input that each factor is, and the bytes in its elements.
    pub(super) inputs: [usize; 2],
    pub(super) width: usize,
    /// Plain lines need none.
    pub(super) lines: Option<LinesFn>,
    pub(super) rows: RowsFn,
}

impl Direct {
    pub(super) fn new(fold: Fold, formula: &Formula, term: Cell) -> Option<Self> {
        let input = |cell| match *formula.origin(cell) {
            Origin::Input(index) => Some(index),
            _ => None,
        };
        let widened = |cell| match formula.origin(cell) {
            Origin::Call { function: None, args, .. } => input(args[0]),
            _ => input(cell),
        };
        let (inputs, is_product) = match formula.origin(term) {
            Origin::Call { function: Some(function), args, .. } if **function == MUL => {
                ([widened(args[0])?, widened(args[1])?], true)
            }
            _ => ([widened(term)?; 2], false),
        };
        let stored = formula.inputs[inputs[0]];
        if formula.inputs[inputs[1]] != stored {
            return None;
        }
        macro_rules! rows {
            ($S:ty => $T:ty, $term:expr, $f:expr) => {
                |cpu, factors, size, lane| {
                    let (factors, lane) = (factors.map(cast_slice::<u8, $S>), cast_slice_mut::<u8, $T>(lane));
                    dispatch!(cpu, _ => fold_rows(factors, size, lane, $term, $f))
                }
            };
        }
        macro_rules! plain {
            ($T:ty, $f:expr) => {
                (None, rows!($T => $T, |a, _| a, $f))
            };
        }
        macro_rules! sum {
            ($S:ty => $T:ty, $term:expr) => {{
                let lines: LinesFn = |cpu, factors, terms, out| {
                    let (factors, out) = (factors.map(cast_slice::<u8, $S>), cast_slice_mut::<u8, $T>(out));
                    dispatch!(cpu, _ => sum_lines(factors, terms, out, $term))
                };
                (Some(lines), rows!($S => $T, $term, Add::add))
            }};
        }
        use DType::{BF16, F32, F64, I64};
        let (lines, rows): (_, RowsFn) = match (fold, is_product, stored, formula.dtype(term)) {
            (Fold::Sum, true, F32, F32) => sum!(f32 => f32, |a, b| a * b),
            (Fold::Sum, true, F64, F64) => sum!(f64 => f64, |a, b| a * b),
            (Fold::Sum, true, BF16, F32) => sum!(u16 => f32, |a, b| widen(a) * widen(b)),
            (Fold::Sum, false, BF16, F32) => sum!(u16 => f32, |a, _| widen(a)),
            (Fold::Sum, false, F32, F32) => plain!(f32, Add::add),
            (Fold::Sum, false, F64, F64) => plain!(f64, Add::add),
            (Fold::Sum, false, I64, I64) => plain!(i64, i64::wrapping_add),
            (Fold::Product, false, F32, F32) => plain!(f32, std::ops::Mul::mul),
            (Fold::Max, false, F32, F32) => plain!(f32, float::maximum),
            (Fold::Max, false, F64, F64) => plain!(f64, float::maximum),
            (Fold::Max, false, I64, I64) => plain!(i64, i64::max),
            (Fold::Min, false, F32, F32) => plain!(f32, float::minimum),
            (Fold::Min, false, F64, F64) => plain!(f64, float::minimum),
            (Fold::Min, false, I64, I64) => plain!(i64, i64::min),
            _ => return None,
        };
        Some(Self { inputs, width: stored.size(), lines, rows })
    }
}

#[inline(always)]
fn widen(bf16: u16) -> f32 {
    f32::from_bits(u32::from(bf16) << 16)
}

#[inline(always)]
fn fold_rows<S: Pod, T: Pod>(
    [a, b]: [&[S]; 2],
    [rows, stride]: [usize; 2],
    lane: &mut [T],
    term: impl Fn(S, S) -> T,
    f: impl Fn(T, T) -> T,
) {
    let len = lane.len();
    let factors = |row: usize| (&a[row * stride..][..len], &b[row * stride..][..len]);
    for first in (0..rows / ROWS).map(|pass| pass * ROWS) {
        let rows = [factors(first), factors(first + 1), factors(first + 2), factors(first + 3)];
        for column in 0..len {
            let mut total = lane[column];
            for (a, b) in rows {
                total = f(total, term(a[column], b[column]));
            }
            lane[column] = total;
        }
    }
    for (a, b) in (rows / ROWS * ROWS..rows).map(factors) {
        for column in 0..len {
            lane[column] = f(lane[column], term(a[column], b[column]));
        }
    }
}

#[inline(always)]
fn sum_lines<S: Pod, T: Float>(
    [a, b]: [&[S]; 2],
    terms: usize,
    out: &mut [T],
    term: impl Fn(S, S) -> T,
) {
    let mut subtrees = Subtrees::new(T::of(0.0));
    for (line, out) in out.iter_mut().enumerate() {
        let [a, b] = [&a[line * terms..][..terms], &b[line * terms..][..terms]];
        for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
            let mut lanes = [T::of(0.0); LANES];
            for (a, b) in a.iter().zip(b) {
                for lane in 0..LANES {
                    lanes[lane] = lanes[lane] + term(a[lane], b[lane]);
                }
            }
            // Stored whole, the lanes are vectorised at full width, and not at that of the last join.
            let mut stored = lanes;
            std::hint::black_box(&mut stored);
            for (lane, (&a, &b)) in stored.iter_mut().zip(a_rest.iter().zip(b_rest)) {
                *lane = *lane + term(a, b);
            }
            for half in [8, 4, 2, 1] {
                let (lower, upper) = stored.split_at_mut(half);
                accumulate(lower, upper, T::add);
            }
            subtrees.push(stored[0], T::add);
        }
        *out = subtrees.finish(T::of(0.0), T::add);
    }
}

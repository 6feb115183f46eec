//! Loops that take terms straight from contiguous inputs, where a prologue would only hand them on.
//!
//! They serve plain elements, and the commonest sums: of bf16, and of the products of two inputs, as
//! in a norm or a dot product. A product is rounded before it is added, as a prologue's would be.

use std::ops::Add;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Cpu, dispatch};
use lawgrad_storage::DType;

use super::{Fold, LANES, fold::fold_rows};
use crate::{Cell, Formula, elementwise::Origin, float, functions::MUL};

/// Rows that are folded into a lane in one pass over it.
const ROWS: usize = 4;

/// Folds consecutive lines of so many terms, each to an element of the last slice.
type LinesFn = fn(Cpu, [&[u8]; 2], usize, &mut [u8]);

/// Folds so many rows, so many elements apart, into the lane that the last slice is.
type RowsFn = fn(Cpu, [&[u8]; 2], [usize; 2], &mut [u8]);

/// The loops for one fold and prologue. Each takes both factors, which for plain terms are one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Direct {
    /// The input that each factor is, and the bytes in its elements.
    pub(super) inputs: [usize; 2],
    pub(super) width: usize,
    /// Most plain lines need none.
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
                    dispatch!(cpu, _ => fold_into_lane(factors, size, lane, $term, $f))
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
                    dispatch!(cpu, _ => fold_rows::<$S, $T, LANES, true>((factors, $term), terms, out, 0.0, Add::add))
                };
                (Some(lines), rows!($S => $T, $term, Add::add))
            }};
        }
        // Along a line each step waits for the last, and a minimum takes fewer than a maximum.
        macro_rules! greatest {
            ($T:ty) => {{
                let lines: LinesFn = |cpu, factors, terms, out| {
                    let (negated, out) = ((factors.map(cast_slice), |a: $T, _| -a), cast_slice_mut::<u8, $T>(out));
                    dispatch!(cpu, _ => fold_rows::<$T, $T, LANES, true>(negated, terms, out, <$T>::INFINITY, float::minimum));
                    out.iter_mut().for_each(|least| *least = -*least);
                };
                (Some(lines), rows!($T => $T, |a, _| a, float::maximum))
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
            (Fold::Max, false, F32, F32) => greatest!(f32),
            (Fold::Max, false, F64, F64) => greatest!(f64),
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
fn fold_into_lane<S: Pod, T: Pod>(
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

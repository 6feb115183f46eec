//! Runs of cheap f32 arithmetic, interpreted on an accumulator that stays in registers.
//!
//! One step of `a * b + c` through memory costs three accesses a vector. Here it costs one, and the
//! cost of decoding a step is spread over a block of vectors.

use lawgrad_runtime::{Cpu, dispatch, fearless_simd::prelude::*};

use super::{Function, functions};

/// The most operands that one chain reads, its first included.
pub(super) const MAX_OPERANDS: usize = 8;

/// The elements in the largest block.
pub(super) const MAX_BLOCK: usize = 256;

/// The elements in the widest vector.
const MAX_LANES: usize = 16;

/// What one link does to the accumulator `x`, with its operand `y`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Add,
    Sub,
    /// `y - x`.
    SubFrom,
    Mul,
    Div,
    /// `y / x`.
    DivInto,
    Neg,
    Abs,
    Sqrt,
    Trunc,
    /// `y` if `x` is less, and otherwise `x`. For a `y` of zero that is a relu.
    AtLeast,
    /// `y` if `x` is greater, and otherwise `x`.
    AtMost,
}

impl Step {
    /// The step for `function` with the accumulator as its argument number `position`.
    pub(super) fn of(function: &Function, position: usize) -> Option<Step> {
        let steps = [
            (&functions::ADD, [Step::Add; 2]),
            (&functions::SUB, [Step::Sub, Step::SubFrom]),
            (&functions::MUL, [Step::Mul; 2]),
            (&functions::DIV, [Step::Div, Step::DivInto]),
            (&functions::NEG, [Step::Neg; 2]),
            (&functions::ABS, [Step::Abs; 2]),
            (&functions::SQRT, [Step::Sqrt; 2]),
            (&functions::TRUNC, [Step::Trunc; 2]),
            (&functions::RELU, [Step::AtLeast; 2]),
            (&functions::MAX, [Step::AtLeast; 2]),
            (&functions::MIN, [Step::AtMost; 2]),
        ];
        steps.iter().find(|(known, _)| *known == function).map(|(_, steps)| steps[position])
    }

    /// Whether it serves for a second argument that is this `constant`, or is none. A bound does as
    /// a maximum or a minimum does only if it is neither zero nor NaN.
    pub(super) fn takes(self, constant: Option<f32>) -> bool {
        !matches!(self, Self::AtLeast | Self::AtMost) || constant.is_some_and(|y| y.abs() > 0.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Link {
    Operand(Step, u8),
    Constant(Step, f32),
}

/// Starts from operand 0, applies `links` and stores in `out`.
pub(super) fn run(cpu: Cpu, links: &[Link], operands: &[&[f32]], out: &mut [f32]) {
    let len = out.len();
    if len < MAX_LANES {
        let mut padded = [[0.0; MAX_LANES]; MAX_OPERANDS + 1];
        let [result, copies @ ..] = &mut padded;
        for (copy, operand) in copies.iter_mut().zip(operands) {
            copy[..len].copy_from_slice(&operand[..len]);
        }
        vectors(cpu, links, &copies.each_ref().map(|copy| &copy[..]), result);
        out.copy_from_slice(&result[..len]);
    } else if vectors(cpu, links, operands, out) < len {
        // The last vector steps back over the one before.
        let (first, mut last) = (len - MAX_LANES, [&[][..]; MAX_OPERANDS]);
        last.iter_mut().zip(operands).for_each(|(last, operand)| *last = &operand[first..]);
        vectors(cpu, links, &last, &mut out[first..]);
    }
}

/// Covers as many whole vectors as fit in `out`, and returns their length. A block of them takes half
/// of the level's registers.
#[inline(never)]
fn vectors(cpu: Cpu, links: &[Link], operands: &[&[f32]], out: &mut [f32]) -> usize {
    #[inline(always)]
    fn at_level<S: Simd>(simd: S, links: &[Link], operands: &[&[f32]], out: &mut [f32]) -> usize {
        let done = if const { S::f32s::LEN == 16 } {
            interpret::<S, 16>(simd, links, operands, out, 0)
        } else {
            interpret::<S, 8>(simd, links, operands, out, 0)
        };
        interpret::<S, 1>(simd, links, operands, out, done)
    }
    dispatch!(cpu, simd => at_level(simd, links, operands, out))
}

/// Covers whole blocks of `N` vectors from `start` on, and returns where they end.
#[inline(always)]
fn interpret<S: Simd, const N: usize>(
    simd: S,
    links: &[Link],
    operands: &[&[f32]],
    out: &mut [f32],
    mut start: usize,
) -> usize {
    let lanes = S::f32s::LEN;
    for out in out[start..].chunks_exact_mut(N * lanes) {
        let span = start..start + N * lanes;
        start = span.end;
        let mut accumulator = [S::f32s::splat(simd, 0.0); N];
        let first = &operands[0][span.clone()];
        for (i, x) in accumulator.iter_mut().enumerate() {
            *x = S::f32s::from_slice(simd, &first[i * lanes..][..lanes]);
        }
        macro_rules! step {
            ($step:expr, |$i:pat_param| $operand:expr) => {
                step!(@match $step, $i, $operand, x, y,
                    Add => x + y, Sub => x - y, SubFrom => y - x, Mul => x * y, Div => x / y,
                    DivInto => y / x, Neg => -x, Abs => x.abs(), Sqrt => x.sqrt(), Trunc => x.trunc(),
                    AtLeast => x.simd_lt(y).select(y, x), AtMost => y.simd_lt(x).select(y, x))
            };
            (@match $step:expr, $i:pat, $operand:expr, $x:ident, $y:ident,
                $($name:ident => $value:expr),*) => {
                match $step {
                    $(Step::$name => for ($i, cell) in accumulator.iter_mut().enumerate() {
                        #[allow(unused_variables)]
                        let ($x, $y) = (*cell, $operand);
                        *cell = $value;
                    })*
                }
            };
        }
        for link in links {
            match *link {
                Link::Constant(step, value) => step!(step, |_| S::f32s::splat(simd, value)),
                Link::Operand(step, index) => {
                    let operand = &operands[usize::from(index)][span.clone()];
                    step!(step, |i| S::f32s::from_slice(simd, &operand[i * lanes..][..lanes]));
                }
            }
        }
        for (x, out) in accumulator.iter().zip(out.chunks_exact_mut(lanes)) {
            x.store_slice(out);
        }
    }
    start
}

//! What each elementwise function means, on single numbers.

use std::cmp::Ordering::{Greater, Less};

use lawgrad_kernels::{Function, functions::*};
use lawgrad_storage::DType;

use crate::approximations::APPROXIMATIONS;
use crate::numbers::Number::{self, Float, Int};

/// A function, and what it means on elements whose last is of the given dtype.
#[derive(Clone, Copy)]
pub(crate) struct Meaning {
    pub(crate) function: &'static Function,
    pub(crate) arity: usize,
    pub(crate) takes: fn(DType) -> bool,
    pub(crate) predicate: bool,
    pub(crate) of: fn(DType, &[Number]) -> Number,
}

const fn any(
    function: &'static Function,
    arity: usize,
    of: fn(DType, &[Number]) -> Number,
) -> Meaning {
    Meaning { function, arity, takes: |_| true, predicate: false, of }
}

const fn test(function: &'static Function, of: fn(DType, &[Number]) -> Number) -> Meaning {
    Meaning { predicate: true, ..any(function, 2, of) }
}

/// A function of integers and `bool`.
const fn bits(
    function: &'static Function,
    arity: usize,
    of: fn(DType, &[Number]) -> Number,
) -> Meaning {
    Meaning { takes: |dtype| !dtype.is_float(), ..any(function, arity, of) }
}

/// A function of floats.
const fn real(
    function: &'static Function,
    arity: usize,
    of: fn(DType, &[Number]) -> Number,
) -> Meaning {
    Meaning { takes: DType::is_float, ..any(function, arity, of) }
}

/// `x` rounded to the dtype that `dtype` is computed in.
fn working(dtype: DType, x: f64) -> f64 {
    if dtype == DType::F64 { x } else { f64::from(x as f32) }
}

fn hard_sigmoid(dtype: DType, x: f64) -> f64 {
    working(dtype, working(dtype, x + 3.0).clamp(0.0, 6.0) * working(dtype, 1.0 / 6.0))
}

/// A function that leaves integers as they are.
fn rounded(x: &[Number], round: fn(f64) -> f64) -> Number {
    if let Float(x) = x[0] { Float(round(x)) } else { x[0] }
}

fn whole(dtype: DType, x: &[Number], function: impl Fn(i128, i128) -> i128) -> Number {
    x[0].combine(x[1], dtype, function, |_, _| unreachable!())
}

/// A shift's count, which is all the bits if it is out of range.
fn places(dtype: DType, count: i128) -> i128 {
    let width = 8 * dtype.size() as i128;
    if (0..width).contains(&count) { count } else { width }
}

/// Python's `divmod`, with each step rounded to the dtype that `dtype` is computed in.
fn divmod(dtype: DType, x: &[Number]) -> [Number; 2] {
    let (Float(a), Float(b)) = (x[0], x[1]) else {
        let floor = |a: i128, b: i128| (a * b.signum()).div_euclid(b.abs());
        return [whole(dtype, x, floor), whole(dtype, x, |a, b| a - b * floor(a, b))];
    };
    let round = |x: f64| working(dtype, x);
    let (mut rest, mut quotient) = (a % b, round(round(a - a % b) / b));
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) {
        (rest, quotient) = (round(rest + b), round(quotient - 1.0));
    }
    let nearest = quotient.floor() + f64::from(quotient - quotient.floor() > 0.5);
    let quotient = if b == 0.0 {
        a / b
    } else if nearest == 0.0 {
        0f64.copysign(a / b)
    } else {
        nearest
    };
    [quotient, rest].map(|x| Float(x).cast(dtype))
}

/// By squaring, from the exponent's top bit down.
fn whole_power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let factor = |bit: u32| if exponent.abs() >> bit & 1 == 1 { base } else { 1 };
    (0..64).rfold(1i128, |power, bit| power.wrapping_mul(power).wrapping_mul(factor(bit)))
}

/// Philox4x32-10, as its authors define it.
pub(crate) fn philox(mut key: [u32; 2], mut counter: [u32; 4]) -> [u32; 4] {
    for _ in 0..10 {
        let (low, high) = counter[0].carrying_mul(0xd251_1f53, 0);
        let (other_low, other_high) = counter[2].carrying_mul(0xcd9e_8d57, 0);
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

fn random_bits(key: i128, counter: i128) -> i128 {
    let words =
        philox([key as u32, (key >> 32) as u32], [counter as u32, (counter >> 32) as u32, 0, 0]);
    i128::from(words[0]) | i128::from(words[1]) << 32
}

/// The functions that fail on an integer divisor of zero.
pub(crate) const DIVISIONS: [&Function; 4] = [&DIV, &FLOOR_DIV, &FMOD, &REMAINDER];

pub(crate) const EXACT: &[Meaning] = &[
    any(&ADD, 2, |t, x| x[0].plus(x[1], t)),
    any(&SUB, 2, |t, x| x[0].combine(x[1], t, |a, b| a - b, |a, b| a - b)),
    any(&MUL, 2, |t, x| x[0].combine(x[1], t, i128::wrapping_mul, |a, b| a * b)),
    any(&DIV, 2, |t, x| x[0].combine(x[1], t, |a, b| a / b, |a, b| a / b)),
    any(&NEG, 1, |t, x| x[0].combine(x[0], t, |a, _| -a, |a, _| -a)),
    any(&ABS, 1, |t, x| x[0].combine(x[0], t, |a, _| a.abs(), |a, _| a.abs())),
    Meaning { takes: DType::is_float, ..any(&SQRT, 1, |t, x| Float(x[0].float().sqrt()).cast(t)) },
    any(&TRUNC, 1, |_, x| rounded(x, f64::trunc)),
    any(&RELU, 1, |t, x| if x[0].float() < 0.0 { Number::zero(t) } else { x[0] }),
    any(&MAX, 2, |_, x| x[0].extreme(x[1], Greater)),
    any(&MIN, 2, |_, x| x[0].extreme(x[1], Less)),
    test(&EQ, |_, x| Int((x[0] == x[1]).into())),
    test(&NE, |_, x| Int((x[0] != x[1]).into())),
    test(&LT, |_, x| Int((x[0] < x[1]).into())),
    test(&LE, |_, x| Int((x[0] <= x[1]).into())),
    any(&SELECT, 3, |_, x| if x[0].is_zero() { x[2] } else { x[1] }),
    any(&SIGN, 1, |t, x| {
        Int(i128::from(x[0].float() > 0.0) - i128::from(x[0].float() < 0.0)).cast(t)
    }),
    any(&FLOOR, 1, |_, x| rounded(x, f64::floor)),
    any(&CEIL, 1, |_, x| rounded(x, f64::ceil)),
    any(&ROUND, 1, |_, x| rounded(x, f64::round_ties_even)),
    any(&FLOOR_DIV, 2, |t, x| divmod(t, x)[0]),
    any(&REMAINDER, 2, |t, x| divmod(t, x)[1]),
    any(&FMOD, 2, |t, x| x[0].combine(x[1], t, |a, b| a % b, |a, b| a % b)),
    bits(&NOT, 1, |t, x| whole(t, x, |a, _| if t == DType::Bool { 1 - a } else { !a })),
    bits(&AND, 2, |t, x| whole(t, x, |a, b| a & b)),
    bits(&OR, 2, |t, x| whole(t, x, |a, b| a | b)),
    bits(&XOR, 2, |t, x| whole(t, x, |a, b| a ^ b)),
    bits(&SHL, 2, |t, x| whole(t, x, |a, b| a << places(t, b))),
    bits(&SHR, 2, |t, x| whole(t, x, |a, b| a >> places(t, b))),
    any(&POW, 2, |t, x| whole(t, x, whole_power)),
    Meaning {
        takes: DType::is_float,
        ..any(&COPYSIGN, 2, |_, x| {
            Float(x[0].float().copysign(if x[1].float().is_nan() { 1.0 } else { x[1].float() }))
        })
    },
    real(&LEAKY_RELU, 2, |t, x| {
        if x[0].float() > 0.0 {
            x[0]
        } else {
            Float(working(t, x[0].float() * x[1].float())).cast(t)
        }
    }),
    real(&LEAKY_RELU_SLOPE, 2, |_, x| if x[0].float() > 0.0 { Float(1.0) } else { x[1] }),
    real(&RELU6, 1, |_, x| Float(x[0].float().clamp(0.0, 6.0))),
    real(
        &RELU6_GATE,
        2,
        |_, x| {
            if x[0].float() > 0.0 && x[0].float() < 6.0 { x[1] } else { Float(0.0) }
        },
    ),
    real(&HARD_SIGMOID, 1, |t, x| Float(hard_sigmoid(t, x[0].float())).cast(t)),
    real(&HARD_SIGMOID_SLOPE, 1, |t, x| {
        Float(if x[0].float().abs() < 3.0 { 1.0 / 6.0 } else { 0.0 }).cast(t)
    }),
    real(&HARD_SWISH, 1, |t, x| Float(x[0].float() * hard_sigmoid(t, x[0].float())).cast(t)),
    real(&HARD_SWISH_SLOPE, 1, |t, x| {
        Float(match x[0].float() {
            ..=-3.0 => 0.0,
            3.0.. => 1.0,
            a => working(t, a * working(t, 1.0 / 3.0)) + 0.5,
        })
        .cast(t)
    }),
    real(&NAN_TO_NUM, 2, |t, x| {
        let most = Number::from_bits(t, Float(f64::INFINITY).cast(t).bits(t) - 1).float();
        if x[0].float().is_nan() { x[1] } else { Float(x[0].float().clamp(-most, most)).cast(t) }
    }),
    Meaning { takes: |t| t == DType::U64, ..bits(&PHILOX, 2, |t, x| whole(t, x, random_bits)) },
];

/// The first functions of [`EXACT`], whose f32 runs stay in registers.
pub(crate) const CHAINED: usize = 11;

/// Every function. For an approximation, its kernel run alone stands in for `of`.
pub(crate) fn meanings() -> Vec<Meaning> {
    let rough = APPROXIMATIONS
        .iter()
        .filter(|row| row.function != &POW)
        .map(|row| Meaning { takes: DType::is_float, ..any(row.function, row.arity, |_, x| x[0]) });
    EXACT.iter().copied().chain(rough).collect()
}

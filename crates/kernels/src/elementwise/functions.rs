//! The table of elementwise functions.
//!
//! Integers wrap. Where a half type has no kernel, a [`Formula`](crate::Formula) widens it to f32
//! and rounds the result back.

use std::fmt;

use lawgrad_runtime::Cpu;
use lawgrad_storage::DType;

use super::{
    GRAIN,
    strip::{StripFn, for_class, strip_fn},
};
use crate::{
    Error, elementary,
    float::{self, Float as _},
};

/// An elementwise function, with a vectorised kernel for each dtype that it takes.
pub struct Function {
    pub(super) name: &'static str,
    pub(crate) arity: usize,
    /// Whether the result is a `bool`, and not of the last argument's dtype.
    pub(crate) predicate: bool,
    /// The work for one element, in additions.
    pub(crate) cost: usize,
    pub(crate) kernel: fn(DType) -> Option<StripFn>,
}

impl Function {
    /// The function as a single call on this thread, for contiguous arguments of `count` elements
    /// whose last is a `dtype`. It has none of a [`Map`](crate::Map)'s setup, and is `None` where
    /// a `Map` is needed or would use more threads.
    #[inline]
    #[allow(clippy::type_complexity, reason = "a closure type has no name")]
    pub fn direct(
        &self,
        dtype: DType,
        count: usize,
    ) -> Option<impl Fn(Cpu, &[&[u8]], &mut [u8]) -> Result<(), Error>> {
        let kernel =
            (self.kernel)(dtype).filter(|_| count.saturating_mul(self.cost) < 2 * GRAIN)?;
        let (arity, width) = (self.arity, dtype.size());
        let result = if self.predicate { 1 } else { width };
        Some(move |cpu, args: &[&[u8]], out: &mut [u8]| {
            let fits = |bytes: &[u8], width: usize| {
                bytes.len() == count * width && bytes.as_ptr().addr() & (width - 1) == 0
            };
            // A function of three takes a flag first.
            let mut widths = args.iter().rev().zip([width, width, 1]);
            if args.len() != arity || !fits(out, result) || !widths.all(|(x, w)| fits(x, w)) {
                let what = format!("slices that are misaligned or not of {count} {dtype}");
                return Err(Error::Unsupported(what));
            }
            if kernel(cpu, out, args) { Ok(()) } else { Err(Error::DivisionByZero) }
        })
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The first class that holds a dtype supplies its kernel. Integer classes hold `bool` too.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $args:tt $(-> $bool:ident)? $(costs $cost:literal)? {
        $($class:ident: $body:expr $(=> $mode:ident $other:expr)?),+
    })*) => {$(
        $(#[$doc])*
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "a class has several types")]
        pub static $name: Function = Function {
            name: stringify!($name),
            arity: functions!(@count $args),
            predicate: !stringify!($($bool)?).is_empty(),
            cost: 1 $(* $cost)?,
            kernel: |dtype| {
                $(functions!(@class $class, dtype, $args, $body $(, $mode $other)?);)+
                None
            },
        };
    )*};
    (@count ($($x:ident),+)) => { [$(stringify!($x)),+].len() };
    (@class $class:ident, $dtype:ident, ($($x:ident),+), $($rest:tt)*) => {
        for_class!($class, $dtype, |$($x),+| $($rest)*)
    };
}

functions! {
    /// `-a`; for `bool`, `a`.
    NEG(a) { float: -a, half: a ^ 0x8000, bool: a, word: a.wrapping_neg() }
    /// The magnitude.
    ABS(a) { float: a.abs(), half: a & 0x7fff, signed: a.wrapping_abs(), unsigned: a }
    /// 0 below zero, and `a` otherwise, so `-0.0` and NaN pass.
    RELU(a) { cheap: if a < 0.0 { 0.0 } else { a }, signed: a.max(0), unsigned: a }
    /// The square root, correctly rounded.
    SQRT(a) costs 4 { cheap: a.sqrt() }
    /// `e^a`, within 1 ULP.
    EXP(a) costs 8 { float: elementary::exp(a) }
    /// The natural logarithm, within 1 ULP.
    LOG(a) costs 12 { float: elementary::log(a) }
    /// The hyperbolic tangent, within 3 ULPs.
    TANH(a) costs 12 { float: elementary::tanh(a) }
    /// `1 / sqrt(a)`, within 2 ULPs.
    RSQRT(a) costs 6 { cheap: 1.0 / a.sqrt() }
    /// `2^a`, within 1 ULP.
    EXP2(a) costs 8 { float: elementary::exp2(a) }
    /// `e^a - 1`, within 2 ULPs.
    EXPM1(a) costs 8 { float: elementary::expm1(a) }
    /// The binary logarithm, within 2 ULPs.
    LOG2(a) costs 12 { float: elementary::log2(a) }
    /// The decimal logarithm, within 2 ULPs.
    LOG10(a) costs 12 { float: elementary::log10(a) }
    /// `ln(1 + a)`, within 2 ULPs.
    LOG1P(a) costs 12 { float: elementary::log1p(a) }
    /// The sine, within 2 ULPs.
    SIN(a) costs 10 { float: elementary::sin(a) => failing elementary::far_sin(a) }
    /// The cosine, within 2 ULPs.
    COS(a) costs 10 { float: elementary::cos(a) => failing elementary::far_cos(a) }
    /// The tangent, within 4 ULPs.
    TAN(a) costs 12 { float: elementary::tan(a) => failing elementary::far_tan(a) }
    /// The inverse sine, within 3 ULPs.
    ASIN(a) costs 10 { float: elementary::asin(a) }
    /// The inverse cosine, within 2 ULPs.
    ACOS(a) costs 10 { float: elementary::acos(a) }
    /// The inverse tangent, within 2 ULPs.
    ATAN(a) costs 10 { float: elementary::atan(a) }
    /// The hyperbolic sine, within 3 ULPs.
    SINH(a) costs 12 { float: elementary::sinh(a) }
    /// The hyperbolic cosine, within 2 ULPs.
    COSH(a) costs 12 { float: elementary::cosh(a) }
    /// The inverse hyperbolic sine, within 2 ULPs.
    ASINH(a) costs 20 { float: elementary::asinh(a) }
    /// The inverse hyperbolic cosine, within 3 ULPs.
    ACOSH(a) costs 20 { float: elementary::acosh(a) }
    /// The inverse hyperbolic tangent, within 3 ULPs.
    ATANH(a) costs 16 { float: elementary::atanh(a) }
    /// The error function, within 2 ULPs.
    ERF(a) costs 12 { float: elementary::erf(a) }
    /// `1 - erf(a)`, within 6 ULPs.
    ERFC(a) costs 20 { float: elementary::erfc(a) }

    /// `1 / (1 + e^-a)`, within 4 ULPs. A result below `2^8` times the least normal may be zero.
    SIGMOID(a) costs 8 { float: elementary::sigmoid(a) }
    /// `a * sigmoid(a)`, with the bounds of [`SIGMOID`].
    SILU(a) costs 8 { float: elementary::silu(a) }
    /// The derivative of [`SILU`], within 2 ULPs of 1.
    SILU_SLOPE(a) costs 8 { float: elementary::silu_slope(a) }
    /// `a` times the normal distribution function of `a`, within 2 ULPs of `a`.
    GELU(a) costs 8 { float: elementary::gelu(a) }
    /// The derivative of [`GELU`], within 2 ULPs of 1.
    GELU_SLOPE(a) costs 12 { float: elementary::gelu_slope(a) }
    /// `a/2 * (1 + tanh(sqrt(2/pi) * (a + 0.044715 a^3)))`, within 3 ULPs of `a`.
    GELU_TANH(a) costs 8 { float: elementary::gelu_tanh(a) }
    /// The derivative of [`GELU_TANH`], within 2 ULPs of 1.
    GELU_TANH_SLOPE(a) costs 10 { float: elementary::gelu_tanh_slope(a) }
    /// `a` above zero, and `a * b` elsewhere.
    LEAKY_RELU(a, b) { float: if a > 0.0 { a } else { a * b } }
    /// The derivative of [`LEAKY_RELU`] in `a`, which at zero is `b`.
    LEAKY_RELU_SLOPE(a, b) { float: if a > 0.0 { 1.0 } else { b } }
    /// `a` held from 0 to 6. `-0.0` and NaN pass.
    RELU6(a) { cheap: a.at_least(0.0).at_most(6.0) }
    /// `b` where `a` is above 0 and below 6, and `+0.0` elsewhere: the gradient of [`RELU6`].
    RELU6_GATE(a, b) { float: if (a > 0.0) & (a < 6.0) { b } else { 0.0 } }
    /// `a + 3` held from 0 to 6, times a sixth.
    HARD_SIGMOID(a) { cheap: elementary::hard_sigmoid(a) }
    /// The derivative of [`HARD_SIGMOID`], which is 0 at both bends.
    HARD_SIGMOID_SLOPE(a) { cheap: elementary::hard_sigmoid_slope(a) }
    /// `a` times its [`HARD_SIGMOID`].
    HARD_SWISH(a) { cheap: a * elementary::hard_sigmoid(a) }
    /// The derivative of [`HARD_SWISH`], which is 0 at the lower bend and 1 at the upper.
    HARD_SWISH_SLOPE(a) {
        cheap: if a <= -3.0 { 0.0 } else if a >= 3.0 { 1.0 } else { a * (1.0 / 3.0) + 0.5 }
    }

    /// -1, 0 or 1. NaN gives 0.
    SIGN(a) {
        float: if a.abs() > 0.0 { Own::copysign(1.0, a) } else { 0.0 },
        signed: a >> (Own::BITS - 1) | (a.wrapping_neg().cast_unsigned() >> (Own::BITS - 1)) as Own,
        unsigned: a.min(1)
    }
    /// The whole number at or below.
    FLOOR(a) { cheap: a.floor(), whole: a }
    /// The whole number at or above.
    CEIL(a) { cheap: a.ceil(), whole: a }
    /// The nearest whole number, and of two the even one.
    ROUND(a) { cheap: a.round_ties_even(), whole: a }
    /// The whole number towards zero.
    TRUNC(a) { cheap: a.trunc(), whole: a }
    /// Each bit inverted.
    NOT(a) { bool: a ^ 1, word: !a }

    /// `a + b`; for `bool`, or.
    ADD(a, b) { cheap: a + b, bool: a | b, word: a.wrapping_add(b) }
    /// `a - b`; for `bool`, exclusive or.
    SUB(a, b) { cheap: a - b, bool: a ^ b, word: a.wrapping_sub(b) }
    /// `a * b`.
    MUL(a, b) { cheap: a * b, word: a.wrapping_mul(b) }
    /// `a / b`. Integers round towards zero, and fail on a zero divisor.
    DIV(a, b) costs 4 {
        cheap: a / b,
        signed: elementary::truncated_division(a.into(), b.into())[0] as Own => unless |&b| b == 0,
        unsigned: a / b => unless |&b| b == 0
    }
    /// The greater. NaN wins, and `+0.0` beats `-0.0`.
    MAX(a, b) { cheap: float::maximum(a, b), int: a.max(b) }
    /// The lesser. NaN wins, and `-0.0` beats `+0.0`.
    MIN(a, b) { cheap: float::minimum(a, b), int: a.min(b) }
    /// `floor(a / b)`, by way of the exact remainder. Integers fail on a zero divisor.
    FLOOR_DIV(a, b) costs 12 {
        float: elementary::floor_quotient(a, b, elementary::remainder(a, b))
            => failing elementary::floor_quotient(a, b, a % b),
        signed: elementary::floored_division(a.into(), b.into())[0] as Own => unless |&b| b == 0,
        unsigned: a / b => unless |&b| b == 0
    }
    /// The exact remainder with the sign of `a`. Integers fail on a zero divisor.
    FMOD(a, b) costs 6 {
        float: elementary::remainder(a, b) => failing a % b,
        signed: elementary::truncated_division(a.into(), b.into())[1] as Own => unless |&b| b == 0,
        unsigned: a % b => unless |&b| b == 0
    }
    /// The remainder with the sign of `b`, unless it is zero. Integers fail on a zero divisor.
    REMAINDER(a, b) costs 8 {
        float: elementary::floored(elementary::remainder(a, b), b)
            => failing elementary::floored(a % b, b),
        signed: elementary::floored_division(a.into(), b.into())[1] as Own => unless |&b| b == 0,
        unsigned: a % b => unless |&b| b == 0
    }
    /// `a^b`, within 2 ULPs. Integers wrap, and a negative power of one rounds towards zero.
    POW(a, b) costs 32 {
        float: elementary::pow(a, b),
        signed: elementary::signed_power(a.into(), b.into()) as Own,
        unsigned: elementary::unsigned_power(a.into(), b.into()) as Own
    }
    /// The angle of the point `(b, a)`, within 3 ULPs.
    ATAN2(a, b) costs 12 { float: elementary::atan2(a, b) }
    /// `sqrt(a^2 + b^2)` with no overflow or underflow on the way, within 2 ULPs.
    HYPOT(a, b) costs 6 { float: elementary::hypot(a, b) }
    /// `ln(e^a + e^b)`, within 6 ULPs of the larger of the result and the greater argument.
    LOG_ADD_EXP(a, b) costs 24 { float: elementary::log_add_exp(a, b) }
    /// The magnitude of `a` with the sign of `b`. NaN counts as positive, since CPUs differ on its sign.
    COPYSIGN(a, b) {
        float: if b.is_nan() { a.abs() } else { a.copysign(b) },
        bf16: a & 0x7fff | if b & 0x7fff > 0x7f80 { 0 } else { b & 0x8000 }
    }
    /// `b` for NaN, the greatest finite magnitude for an infinity, and otherwise `a`.
    NAN_TO_NUM(a, b) {
        float: if a.is_nan() { b } else { a.at_least(Own::MIN).at_most(Own::MAX) },
        f16: elementary::finite_half(a, b, half::f16::INFINITY.to_bits()),
        bf16: elementary::finite_half(a, b, half::bf16::INFINITY.to_bits())
    }

    /// The bits that both have.
    AND(a, b) { word: a & b }
    /// The bits that either has.
    OR(a, b) { word: a | b }
    /// The bits in which they differ.
    XOR(a, b) { word: a ^ b }
    /// `a << b`. A count that is negative or past the width shifts every bit out. For `bool`, `a`.
    SHL(a, b) { bool: { _ = b; a }, word: if b < Own::BITS as Own { a << b } else { 0 } }
    /// `a >> b`, filling with the sign. The count is as in [`SHL`].
    SHR(a, b) {
        signed: a >> b.cast_unsigned().min((Own::BITS as Own - 1).cast_unsigned()),
        unsigned: if b < Own::BITS as Own { a >> b } else { 0 }
    }
    /// The first 64 bits of Philox4x32-10 for the key `a` and the counter `(b, 0)`, low words first.
    PHILOX(a, b) costs 32 { u64: elementary::philox(a, b) }

    /// `a == b`.
    EQ(a, b) -> bool { float: u8::from(a == b), word: u8::from(a == b) }
    /// `a != b`.
    NE(a, b) -> bool { float: u8::from(a != b), word: u8::from(a != b) }
    /// `a < b`.
    LT(a, b) -> bool { float: u8::from(a < b), int: u8::from(a < b) }
    /// `a <= b`.
    LE(a, b) -> bool { float: u8::from(a <= b), int: u8::from(a <= b) }

    /// `a` where the `bool` `flag` is true, and `b` elsewhere.
    SELECT(flag, a, b) { any: if flag != 0 { a } else { b } }
}

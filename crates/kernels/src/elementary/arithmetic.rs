//! Remainders, lengths, whole powers and random bits.

use crate::float::Float;

/// `a % b` exactly, or NaN where the quotient is too large to be known to within 1.
#[inline(always)]
pub(crate) fn remainder<T: Float>(a: T, b: T) -> T {
    let (dividend, divisor) = (a.abs(), b.abs());
    // Rounding can make the quotient one too large, and never too small.
    let quotient = (dividend / divisor).trunc();
    let rest = quotient.fma(-divisor, dividend);
    let rest = if rest < T::of(0.0) { rest + divisor } else { rest };
    if quotient < T::of((1u64 << T::FRACTION) as f64) { rest.copysign(a) } else { T::of(f64::NAN) }
}

/// Whether flooring a quotient by `b` moves it from the truncated one, which left `rest`.
#[inline(always)]
fn rounds_down<T: Float>(rest: T, b: T) -> bool {
    (rest != T::of(0.0)) & rest.xor(b).is_sign_negative()
}

/// The remainder of a floored division by `b`, from the `rest` of a truncated one.
#[inline(always)]
pub(crate) fn floored<T: Float>(rest: T, b: T) -> T {
    if rounds_down(rest, b) { rest + b } else { rest }
}

/// `floor(a / b)`, from the `rest` of a truncated division, so that it agrees with [`floored`].
#[inline(always)]
pub(crate) fn floor_quotient<T: Float>(a: T, b: T, rest: T) -> T {
    let (quotient, one) = ((a - rest) / b, T::of(1.0));
    let quotient = if rounds_down(rest, b) { quotient - one } else { quotient };
    // It is whole but for rounding.
    let below = quotient.floor();
    let nearest = if quotient - below > T::of(0.5) { below + one } else { below };
    if b == T::of(0.0) { T::of(f64::INFINITY).copysign(b) * a } else { nearest.copysign(a.xor(b)) }
}

/// `sqrt(a^2 + b^2)`, within 2 ULPs. An infinity wins over NaN.
#[inline(always)]
pub(crate) fn hypot<T: Float>(a: T, b: T) -> T {
    let (a, b, one, infinity) = (a.abs(), b.abs(), T::of(1.0), T::of(f64::INFINITY));
    let (larger, smaller) = (a.at_least(b), b.at_most(a));
    let edge = T::power_of_two(T::of(if T::DOUBLE { 400.0 } else { 50.0 }));
    let (up, down) = (edge * edge, one / (edge * edge));
    let (scale, back) = if larger > edge { (down, up) } else { (one, one) };
    let (scale, back) = if larger < one / edge { (up, down) } else { (scale, back) };
    let (x, y) = (larger * scale, smaller * scale);
    if (a == infinity) | (b == infinity) { infinity } else { x.fma(x, y * y).sqrt() * back }
}

/// `base^exponent` modulo `2^64`.
#[inline(never)]
pub(crate) fn unsigned_power(mut base: u64, mut exponent: u64) -> u64 {
    let mut power = 1u64;
    while exponent > 0 {
        power = power.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    power
}

/// `base^exponent` modulo `2^64`. A negative power is 0, unless it is of 1 or -1.
#[inline(always)]
pub(crate) fn signed_power(base: i64, exponent: i64) -> u64 {
    let vanishes = exponent < 0 && base.unsigned_abs() != 1;
    if vanishes { 0 } else { unsigned_power(base as u64, exponent.unsigned_abs()) }
}

/// The first two words of Philox4x32-10 (Salmon and others, 2011), for a counter whose last two
/// words are zero.
#[inline(always)]
pub(crate) fn philox(key: u64, counter: u64) -> u64 {
    // Each word lies in the low half of 64 bits, which is how vector units multiply them. What the
    // high halves hold is never read.
    const LOW: u64 = u32::MAX as u64;
    let (mut keys, mut words) = ([key & LOW, key >> 32], [counter, counter >> 32, 0, 0]);
    for _ in 0..10 {
        let (first, second) = ((words[0] & LOW) * 0xd251_1f53, (words[2] & LOW) * 0xcd9e_8d57);
        words =
            [second >> 32 ^ words[1] ^ keys[0], second, first >> 32 ^ words[3] ^ keys[1], first];
        keys = [keys[0] + 0x9e37_79b9, keys[1] + 0xbb67_ae85];
    }
    words[0] & LOW | words[1] << 32
}

/// The quotient towards zero and its remainder, for a `b` that is not zero. They wrap.
///
/// Magnitudes are divided because the compiled division branches on whether both operands fit in 32
/// bits, which no negative number does, and mixed signs would make that unpredictable.
#[inline(always)]
pub(crate) fn truncated_division(a: i64, b: i64) -> [i64; 2] {
    let signed =
        |magnitude: u64, sign: i64| (magnitude as i64 ^ sign >> 63).wrapping_sub(sign >> 63);
    let (dividend, divisor) = (a.unsigned_abs(), b.unsigned_abs());
    [signed(dividend / divisor, a ^ b), signed(dividend % divisor, a)]
}

/// As [`truncated_division`], with the quotient rounded down.
#[inline(always)]
pub(crate) fn floored_division(a: i64, b: i64) -> [i64; 2] {
    let [quotient, remainder] = truncated_division(a, b);
    let overshot = (a ^ b) >> 63 & -i64::from(remainder != 0);
    [quotient.wrapping_add(overshot), remainder.wrapping_add(b & overshot)]
}

/// The bits `x` of a half type, with `nan` for NaN, and the number next to it for an `infinity`.
#[inline(always)]
pub(crate) fn finite_half(x: u16, nan: u16, infinity: u16) -> u16 {
    let magnitude = x & 0x7fff;
    if magnitude > infinity { nan } else { x - u16::from(magnitude == infinity) }
}

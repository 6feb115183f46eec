//! What f32 and f64 have in common, so that each formula is written once.

use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;

/// `f32` or `f64`. Every method is exact or correctly rounded, and free of branches.
pub(crate) trait Float:
    Pod
    + Send
    + Sync
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// Bits after the binary point.
    const FRACTION: u32;
    /// What is added to an exponent to store it.
    const BIAS: u32;
    /// Whether this is `f64`.
    const DOUBLE: bool = Self::FRACTION > 23;
    const MIN_NORMAL: Self;
    /// The NaN that a vector comparison gives for true.
    const ALL_BITS: Self;

    /// The nearest value to `x`.
    fn of(x: f64) -> Self;
    /// `self * a + b`, rounded once.
    fn fma(self, a: Self, b: Self) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn is_nan(self) -> bool;
    /// The bitwise and of two floats.
    fn and(self, other: Self) -> Self;
    /// The bitwise or of two floats.
    fn or(self, other: Self) -> Self;
    /// The bitwise exclusive or of two floats.
    fn xor(self, other: Self) -> Self;
    /// The float whose bits are these, moved up by `count`.
    fn shift_bits(self, count: u32) -> Self;
    fn is_sign_negative(self) -> bool;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn trunc(self) -> Self;
    fn to_f64(self) -> f64;
    fn bits(self) -> u64;
    /// `(m, e)` with `self = m * 2^e` and `m` in `[sqrt(1/2), sqrt(2))`, if positive and normal.
    fn split_exponent(self) -> (Self, Self);

    /// `2^n`, for a whole `n` in the range of normal exponents.
    #[inline(always)]
    fn power_of_two(n: Self) -> Self {
        // Adding 2^FRACTION leaves the biased exponent in the low bits.
        let shift = (1u64 << Self::FRACTION) + u64::from(Self::BIAS);
        (n + Self::of(shift as f64)).shift_bits(Self::FRACTION)
    }

    /// `self`, or `bound` if that is less. A NaN `self` passes.
    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        if bound < self { bound } else { self }
    }

    /// `self`, or `bound` if that is greater. A NaN `self` passes.
    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        if bound > self { bound } else { self }
    }

    /// The nearest whole number, for a magnitude below `2^(FRACTION - 1)`.
    #[inline(always)]
    fn nearest_whole(self) -> Self {
        let shift = Self::of((3u64 << (Self::FRACTION - 1)) as f64);
        (self + shift) - shift
    }

    /// The polynomial with these coefficients, lowest degree first.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let mut degree = coefficients.len() - 1;
        let mut sum = Self::of(coefficients[degree]);
        while degree > 0 {
            degree -= 1;
            sum = sum.fma(self, Self::of(coefficients[degree]));
        }
        sum
    }
}

macro_rules! floats {
    ($($float:ident $bits:ident),*) => {$(
        impl Float for $float {
            const FRACTION: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: u32 = $float::MAX_EXP as u32 - 1;
            const MIN_NORMAL: Self = $float::MIN_POSITIVE;
            const ALL_BITS: Self = $float::from_bits($bits::MAX);

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as $float
            }
            #[inline(always)]
            fn fma(self, a: Self, b: Self) -> Self {
                self.mul_add(a, b)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                $float::abs(self)
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                $float::copysign(self, sign)
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                $float::is_nan(self)
            }
            #[inline(always)]
            fn and(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() & other.to_bits())
            }
            #[inline(always)]
            fn or(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() | other.to_bits())
            }
            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() ^ other.to_bits())
            }
            #[inline(always)]
            fn shift_bits(self, count: u32) -> Self {
                Self::from_bits(self.to_bits() << count)
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn is_sign_negative(self) -> bool {
                $float::is_sign_negative(self)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                $float::sqrt(self)
            }
            #[inline(always)]
            fn floor(self) -> Self {
                $float::floor(self)
            }
            #[inline(always)]
            fn trunc(self) -> Self {
                $float::trunc(self)
            }
            #[inline(always)]
            fn split_exponent(self) -> (Self, Self) {
                let least = std::$float::consts::FRAC_1_SQRT_2.to_bits();
                let bits = self.to_bits().wrapping_add((1.0 as $float).to_bits() - least);
                let fraction = bits & ((1 << Self::FRACTION) - 1);
                let unit = ((1 as $bits) << Self::FRACTION) as $float;
                let biased = Self::from_bits(unit.to_bits() | (bits >> Self::FRACTION));
                (Self::from_bits(fraction + least), biased - (unit + Self::BIAS as $float))
            }
        }
    )*};
}

floats!(f32 u32, f64 u64);

/// The greater of two floats, as IEEE 754 `maximum`: NaN wins, and `+0.0` beats `-0.0`.
#[inline(always)]
pub(crate) fn maximum<T: Float>(a: T, b: T) -> T {
    // The two differ only for zeros of both signs, and for NaN.
    let greater = (if a > b { a } else { b }).and(if b > a { b } else { a });
    greater.or(if a.is_nan() | b.is_nan() { T::ALL_BITS } else { T::of(0.0) })
}

/// The lesser of two floats, as IEEE 754 `minimum`.
#[inline(always)]
pub(crate) fn minimum<T: Float>(a: T, b: T) -> T {
    // The two differ only for zeros of both signs, and for NaN, whose bits survive an or.
    (if a < b { a } else { b }).or(if b < a { b } else { a })
}

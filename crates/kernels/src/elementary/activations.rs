//! The activations that are hot in models, and their derivatives, each in as few operations as its
//! bound allows.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::{WIDE_LOG2_E, error_function::quick_erfc, exponential::quick_exp2, limit, split};
use crate::float::Float;

/// The tanh form of GELU is `x * sigmoid(x * (LINEAR + CUBIC * x^2))`.
const LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const CUBIC: f64 = 0.044715 * LINEAR;

/// `1 + e^-x`.
#[inline(always)]
fn odds_plus_one<T: Float>(x: T) -> T {
    let (bias, [high, low]) = (f64::from(T::BIAS), split::<T>(WIDE_LOG2_E));
    let x = x.at_most(T::of(bias * LN_2)).at_least(T::of(-(bias + 1.0) * LN_2));
    let (scale, fraction) = quick_exp2(x, -high, Some(-low));
    scale.fma(fraction, T::of(1.0))
}

#[inline(always)]
pub(crate) fn sigmoid<T: Float>(x: T) -> T {
    T::of(1.0) / odds_plus_one(x)
}

#[inline(always)]
pub(crate) fn hard_sigmoid<T: Float>(x: T) -> T {
    (x + T::of(3.0)).at_least(T::of(0.0)).at_most(T::of(6.0)) * T::of(1.0 / 6.0)
}

#[inline(always)]
pub(crate) fn hard_sigmoid_slope<T: Float>(x: T) -> T {
    if x.abs() < T::of(3.0) { T::of(1.0 / 6.0) } else { T::of(0.0) }
}

#[inline(always)]
pub(crate) fn silu<T: Float>(x: T) -> T {
    x / odds_plus_one(x)
}

/// `s + gain * s * (1 - s)` for `s = 1 / (1 + odds)`: the slope of `x * sigmoid(u)`, where `gain` is
/// `x du/dx`. The odds give `1 - s` without cancellation.
#[inline(always)]
fn gated_slope<T: Float>((scale, fraction): (T, T), gain: T) -> T {
    let s = T::of(1.0) / scale.fma(fraction, T::of(1.0));
    (gain * (scale * fraction * s)).fma(s, s)
}

#[inline(always)]
pub(crate) fn silu_slope<T: Float>(x: T) -> T {
    let x = limit(x, 60.0);
    gated_slope(quick_exp2(x, T::of(-LOG2_E), None), x)
}

/// `-log2(e)` times the factor of `x` in the sigmoid of the tanh form.
#[inline(always)]
fn tanh_form_rate<T: Float>(x: T) -> T {
    (x * x).fma(T::of(-CUBIC * LOG2_E), T::of(-LINEAR * LOG2_E))
}

#[inline(always)]
pub(crate) fn gelu_tanh<T: Float>(x: T) -> T {
    // At the lower bound, the exponent is within 1/2 of the one that makes the odds infinite.
    let held = x.at_most(T::of(9.0)).at_least(T::of(if T::DOUBLE { -21.16 } else { -10.06 }));
    let (scale, fraction) = quick_exp2(held, tanh_form_rate(held), None);
    x / scale.fma(fraction, T::of(1.0))
}

#[inline(always)]
pub(crate) fn gelu_tanh_slope<T: Float>(x: T) -> T {
    let x = limit(x, 9.0);
    let gain = x * (x * x).fma(T::of(3.0 * CUBIC), T::of(LINEAR));
    gated_slope(quick_exp2(x, tanh_form_rate(x), None), gain)
}

/// The standard normal distribution function, within an ULP of 1.
#[inline(always)]
fn normal_below<T: Float>(x: T) -> T {
    let (tails, half) = (quick_erfc(x.abs() * T::of(FRAC_1_SQRT_2)), T::of(0.5));
    if x.is_sign_negative() { tails * half } else { tails.fma(-half, T::of(1.0)) }
}

#[inline(always)]
pub(crate) fn gelu<T: Float>(x: T) -> T {
    x * normal_below(x)
}

#[inline(always)]
pub(crate) fn gelu_slope<T: Float>(x: T) -> T {
    let held = limit(x, 10.0);
    let (scale, fraction) = quick_exp2(held * held, T::of(-0.5 * LOG2_E), None);
    (held * T::of(LINEAR / 4.0) * scale).fma(fraction, normal_below(x))
}

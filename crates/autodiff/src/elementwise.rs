//! The derivatives and transposes of [`Elementwise`] primitives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

use lawgrad_ir::{Elementwise, Result, Term};

use crate::transpose::nonlinear;

/// What the tangent `t` of operand `index` adds to that of `y = op(x)`.
pub(crate) fn partial<'b>(
    op: Elementwise,
    index: usize,
    x: &[Term<'b>],
    y: Term<'b>,
    t: Term<'b>,
) -> Option<Term<'b>> {
    use Elementwise::*;
    let (own, other) = (x[index], x[x.len() - 1 - index]);
    let one_minus_square = || (1.0 - own) * (own + 1);
    Some(match (op, index) {
        (Neg, _) | (Sub, 1) => -t,
        (Add | Sub, _) | (Fmod | Rem, 0) => t,
        (Abs, _) => t * own.sign(),
        (Relu, _) => y.le(0).select(t.constant(0), t),
        (Sqrt, _) => t / (y * 2),
        (Rsqrt, _) => t * (y * y * y * -0.5),
        (Exp, _) => t * y,
        (Exp2, _) => t * (y * LN_2),
        (Expm1, _) => t * own.exp(),
        (Log, _) => t / own,
        (Log2, _) => t / (own * LN_2),
        (Log10, _) => t / (own * LN_10),
        (Log1p, _) => t / (own + 1),
        (Sin, _) => t * own.cos(),
        (Cos, _) => t * -own.sin(),
        (Tan, _) => t * (y * y + 1),
        (Asin, _) => t / one_minus_square().sqrt(),
        (Acos, _) => t / -one_minus_square().sqrt(),
        (Atan, _) => t / (own * own + 1),
        (Sinh, _) => t * own.cosh(),
        (Cosh, _) => t * own.sinh(),
        (Tanh, _) => t * (1.0 - y * y),
        (Asinh, _) => t / own.hypot(1),
        (Acosh, _) => t / ((own - 1) * (own + 1)).sqrt(),
        (Atanh, _) => t / one_minus_square(),
        (Erf, _) => t * ((-(own * own)).exp() * FRAC_2_SQRT_PI),
        (Erfc, _) => t * ((-(own * own)).exp() * -FRAC_2_SQRT_PI),
        (Sigmoid, _) => t * ((1.0 - y) * y),
        (Silu, _) => t * own.map(SiluSlope, []),
        (Gelu, _) => t * own.map(GeluSlope, []),
        (GeluTanh, _) => t * own.map(GeluTanhSlope, []),
        (SiluSlope | GeluSlope | GeluTanhSlope, _) => {
            t * curvature(op, own.widen()).cast(y.dtype())
        }
        (HardSigmoid, _) => t * own.map(HardSigmoidSlope, []),
        (HardSwish, _) => t * own.map(HardSwishSlope, []),
        (HardSwishSlope, _) => t * (own.map(HardSigmoidSlope, []) * 2),
        (LeakyRelu, 0) => t * own.map(LeakyReluSlope, [other]),
        (LeakyRelu, _) => other.gt(0).select(t.constant(0), t * other),
        (LeakyReluSlope, 1) => other.gt(0).select(t.constant(0), t),
        (Relu6, _) | (Relu6Gate, 1) => x[0].map(Relu6Gate, [t]),
        (NanToNum, 0) => own.eq(y).select(t, 0),
        (NanToNum, _) => other.is_nan().select(t, 0),
        (Mul, _) => t * other,
        (Div, 0) => t / other,
        (Div, _) => t * -(y / own),
        (Fmod, _) => t * -(other / own).trunc(),
        (Rem, _) => t * -other.floor_divide(own),
        (Pow, 0) => {
            // x^0 is constant, even where x^-1 is not finite.
            let constant = other.eq(0) & !(1.0 / own).abs().lt(f64::INFINITY);
            t * (other * constant.select(own.constant(1), own).pow(other - 1))
        }
        (Pow, _) => t * (y * (other.eq(0) & own.ge(0)).select(own.constant(1), other).log()),
        (Atan2, _) => {
            let length = own.hypot(other);
            let length = length.eq(0).select(length.constant(1), length);
            t * (if index == 0 { other } else { -other } / length / length)
        }
        (Hypot, _) => t * (own / y.eq(0).select(y.constant(1), y)),
        (LogAddExp, _) => t * (own - other).sigmoid(),
        (Copysign, 0) => t * (own.sign() * own.constant(1).copysign(other)),
        (Max | Min, _) => {
            let loses = if op == Max { own.lt(other) } else { other.lt(own) };
            loses.select(t.constant(0), t * own.eq(other).select(t.constant(0.5), 1))
        }
        (ClampMin, 0) => own.ge(other).select(t, 0),
        (ClampMax, 0) => own.le(other).select(t, 0),
        (ClampMin, _) => own.gt(other).select(t, 0),
        (ClampMax, _) => own.lt(other).select(t, 0),
        (Select, 1) => x[0].select(t, 0),
        (Select, _) => x[0].select(t.constant(0), t),
        (Cast(dtype), _) => t.cast(dtype),
        (Sign | Floor | Ceil | Round | Trunc | FloorDiv | Copysign | Bitcast(_), _)
        | (HardSigmoidSlope | LeakyReluSlope | Relu6Gate, _)
        | (Eq | Ne | Lt | Le | Not | BitAnd | BitOr | BitXor | Shl | Shr | Philox, _) => {
            return None;
        }
    })
}

/// The derivative of `slope`, which is that of an activation.
fn curvature(slope: Elementwise, x: Term<'_>) -> Term<'_> {
    /// `sqrt(2 / pi)`.
    const ROOT: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f64 = 0.044715;
    let square = x * x;
    // The others are x * sigmoid(u). Here are u, its derivative, and x times its second derivative.
    let (u, rate, bend) = match slope {
        Elementwise::GeluSlope => return (square * -0.5).exp() * (2.0 - square) * (ROOT / 2.0),
        Elementwise::SiluSlope => (x, x.constant(1), x.constant(0)),
        _ => (
            x * (square * CUBIC + 1) * (2.0 * ROOT),
            (square * (3.0 * CUBIC) + 1) * (2.0 * ROOT),
            square * (12.0 * CUBIC * ROOT),
        ),
    };
    let (open, shut) = (u.sigmoid(), (-u).sigmoid());
    open * shut * (rate * 2 + bend + x * rate * rate * (shut - open))
}

/// The cotangent of operand `index`, in the shape of the result's cotangent `c`.
pub(crate) fn transpose<'b>(
    op: Elementwise,
    index: usize,
    x: &[Term<'b>],
    c: Term<'b>,
) -> Result<Term<'b>> {
    Ok(match (op, index) {
        (Elementwise::Add, _) => c,
        (Elementwise::Neg, _) => -c,
        (Elementwise::Mul, _) => c * x[1 - index],
        (Elementwise::Div, 0) => c / x[1],
        (Elementwise::Relu6Gate, 1) => x[0].map(op, [c]),
        (Elementwise::Select, 1) => x[0].select(c, 0),
        (Elementwise::Select, 2) => x[0].select(c.constant(0), c),
        (Elementwise::Cast(_), _) => c.cast(x[0].dtype()),
        _ => return Err(nonlinear(op.name())),
    })
}

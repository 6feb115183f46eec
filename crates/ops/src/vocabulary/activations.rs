//! Activation functions, for floats. `relu` and `tanh` are in `elementwise`.

use std::panic::Location;

use lawgrad_ir::{Elementwise, Result, Term};

use super::{
    elementwise::{compute_map, elementwise, floats, record_map},
    parameter, vocabulary,
};
use crate::{Tensor, Value, arguments::Operand};

elementwise! { x;
    /// `1 / (1 + e^-x)`, within 4 ULPs. A result below `2^8` times the least normal may be zero.
    sigmoid() = Sigmoid(x);
    /// `x * sigmoid(x)`, with the bounds of `sigmoid`.
    silu() = Silu(x);
    /// `x` times the normal distribution function of `x`, within 2 ULPs of `x`.
    gelu() = Gelu(x);
    /// `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3)))`, within 3 ULPs of `x`: PyTorch's `gelu`
    /// with `approximate="tanh"`.
    gelu_tanh() = GeluTanh(x);
    /// `relu6(x + 3) / 6`.
    hard_sigmoid() = HardSigmoid(x);
    /// `x * relu6(x + 3) / 6`.
    hard_swish() = HardSwish(x);
}

/// `function` of the floats `x`, rounded to a half type only once.
fn activate<'t>(
    name: &str,
    x: Term<'t>,
    function: impl Fn(Term<'t>) -> Term<'t>,
) -> Result<Term<'t>> {
    Ok(function(floats(name, x)?.widen()).cast(x.dtype()))
}

vocabulary! {
    /// `x` above zero, and `slope * x` elsewhere. PyTorch's default slope is 0.01.
    fn leaky_relu(x, slope: f64) {
        activate("leaky_relu", x, |x| x.map(Elementwise::LeakyRelu, [x.constant(slope)]))
    }

    /// `x` above zero, and `alpha * (e^x - 1)` elsewhere. PyTorch's default alpha is 1.
    fn elu(x, alpha: f64) {
        // The clamp keeps an overflow in the branch not taken out of the gradient.
        activate("elu", x, |x| x.gt(0).select(x, x.clamp_max(0).expm1() * alpha))
    }

    /// `ln(1 + e^x)`. It is accurate everywhere, so it has no threshold, and PyTorch's `beta` is
    /// `(x * beta).softplus() / beta`.
    fn softplus(x) {
        Ok(floats("softplus", x)?.logaddexp(0))
    }

    /// `ln(sigmoid(x))`.
    fn log_sigmoid(x) {
        activate("log_sigmoid", x, |x| -(-x).logaddexp(0))
    }

    /// `x * tanh(softplus(x))`.
    fn mish(x) {
        activate("mish", x, |x| x * x.logaddexp(0).tanh())
    }

    /// `x` held from 0 to 6, for integers too. Its gradient at both is 0.
    fn relu6(x) {
        Ok(if x.dtype().is_float() { x.map(Elementwise::Relu6, []) } else { x.relu().minimum(6) })
    }
}

//! Activations of a sum, such as a product and its bias.
//!
//! Their loops leave the adder idle, so there the sum is free. In a pass of its own it costs a third as much again.

use lawgrad_storage::DType;

use super::{
    Function,
    formula::{Cell, Formula, Origin},
    functions::{ADD, GELU, GELU_TANH, SIGMOID, SILU},
    strip::{StripFn, strip_fn},
};
use crate::elementary;

static KERNELS: [(&Function, StripFn); 4] = [
    (&SIGMOID, strip_fn!(f32, |a, b| elementary::sigmoid(a + b))),
    (&SILU, strip_fn!(f32, |a, b| elementary::silu(a + b))),
    (&GELU, strip_fn!(f32, |a, b| elementary::gelu(a + b))),
    (&GELU_TANH, strip_fn!(f32, |a, b| elementary::gelu_tanh(a + b))),
];

/// The kernel that makes `activated` from the two terms of `sum`, if there is one.
pub(super) fn kernel(formula: &Formula, sum: Cell, activated: Cell) -> Option<StripFn> {
    let call = |cell| match formula.origin(cell) {
        Origin::Call { function: Some(function), args, .. } => Some((*function, &args[..])),
        _ => None,
    };
    let ((first, _), (second, args)) = (call(sum)?, call(activated)?);
    let fits = first == &ADD && args == [sum] && formula.dtype(sum) == DType::F32;
    KERNELS.iter().find(|(known, _)| fits && *known == second).map(|&(_, kernel)| kernel)
}

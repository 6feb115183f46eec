//! The types and decompositions of softmax, log-softmax and their derivatives.

use lawgrad_shape::{Requirements, Size};
use smallvec::smallvec;

use super::{Fused, check_shapes, with_row};
use crate::{
    Reduce::Sum,
    Result, Term, Terms, Type,
    elementwise::Domain,
    typing::{Operand, Types, one_dtype, summable},
};

pub(super) fn rule<S: Size>(
    op: Fused,
    operands: &[Operand<'_, S>],
    _: &mut Requirements,
) -> Result<Types<S>> {
    let shape = with_row(op, operands[0].1, operands[0].1.dims().last().unwrap_or(&S::ONE))?;
    check_shapes(op, operands, &[&shape; 2])?;
    let dtype = summable(op.name(), one_dtype(op.name(), operands, Domain::Float)?)?;
    Ok(smallvec![Type::new(dtype, shape)])
}

pub(super) fn decompose<'b>(op: Fused, operands: &[Term<'b>]) -> Terms<'b> {
    smallvec![match (op, operands) {
        (Fused::SoftmaxGradient, &[y, c]) => y * (c - (y * c).reduce_rows(Sum)),
        (Fused::LogSoftmaxTangent, &[y, t]) => t - (y.exp() * t).reduce_rows(Sum),
        (Fused::LogSoftmaxGradient, &[y, c]) => c - y.exp() * c.reduce_rows(Sum),
        _ => {
            let shifted = operands[0] - operands[0].row_peaks(f64::NEG_INFINITY);
            let exponentials = shifted.exp();
            let sums = exponentials.reduce_rows(Sum);
            if op == Fused::Softmax { exponentials / sums } else { shifted - sums.log() }
        }
    }]
}

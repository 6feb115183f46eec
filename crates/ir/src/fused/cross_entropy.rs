//! The types and decompositions of cross-entropy and its derivatives.

use lawgrad_shape::{Requirements, Size};
use smallvec::smallvec;

use super::Fused;
use crate::{
    Primitive, Reduce, Result, Term, Terms, Type,
    elementwise::Domain,
    refuse,
    typing::{Operand, Types, check_domain, one_dtype, summable},
};

pub(super) fn rule<S: Size>(
    op: Fused,
    operands: &[Operand<'_, S>],
    requirements: &mut Requirements,
) -> Result<Types<S>> {
    let (name, logits, labels) = (op.name(), operands[0], operands[1]);
    let fits = logits.1.dims().split_last().is_some_and(|(classes, rows)| {
        rows == labels.1.dims() && requirements.require_at_most(&S::ONE, classes)
    });
    if !fits || !logits.0.is_float() {
        refuse!(
            NOT_LOGITS,
            "{name} needs float logits of one or more classes, and a label for each row"
        );
    }
    check_domain("a label", labels.0, Domain::Integer)?;
    let dtype = summable(name, logits.0)?;
    let (last, result) = match op {
        Fused::CrossEntropyTangent => (logits.1, labels.1),
        Fused::CrossEntropyGradient => (labels.1, logits.1),
        _ => return Ok(smallvec![Type::new(dtype, labels.1.clone())]),
    };
    if operands[2].1 != last {
        refuse!(OPERANDS, "{name} needs a last operand of shape {last}");
    }
    let dtype = one_dtype(name, &[logits, operands[2]], Domain::Float)?;
    Ok(smallvec![Type::new(dtype, result.clone())])
}

pub(super) fn decompose<'b>(op: Fused, operands: &[Term<'b>]) -> Terms<'b> {
    let (logits, per_row, labels) = (operands[0], operands[1].shape(), operands[1].unsqueeze(-1));
    let classes = logits.rank().saturating_sub(1);
    let shifted = logits - logits.reduce_rows(Reduce::Max).stop_gradient();
    let exponentials = shifted.exp();
    let sums = exponentials.reduce_rows(Reduce::Sum);
    let slopes = || {
        let ones = logits.constant(1).broadcast(labels.shape());
        exponentials / sums - logits.zeros().scatter_add(classes, labels, ones)
    };
    smallvec![match op {
        Fused::CrossEntropyTangent => {
            (slopes() * operands[2]).reduce_rows(Reduce::Sum).reshape(per_row)
        }
        Fused::CrossEntropyGradient => slopes() * operands[2].unsqueeze(-1),
        _ => (sums.log() - shifted.apply(Primitive::Gather(classes), [labels])).reshape(per_row),
    }]
}

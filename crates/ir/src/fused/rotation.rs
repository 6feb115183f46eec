//! The type and decomposition of the turning of pairs that a rotary embedding does.

use lawgrad_shape::{Expr, Requirements, Shape, Size, Window};
use smallvec::smallvec;

use super::{Fused, with_row};
use crate::{
    Error, Primitive, Result, Term, Terms, Type,
    elementwise::Domain,
    typing::{Operand, Types, one_dtype, summable},
};

/// A pair `(a, b)` becomes `(a * cos - b * sin, b * cos + a * sin)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rotation {
    /// Whether the members of a pair are neighbours, rather than half a row apart.
    pub interleaved: bool,
    /// Whether the sines are negated.
    pub inverse: bool,
}

impl Rotation {
    /// The error code of rows or options that have no rotary embedding.
    pub const MISFIT: u16 = 142;

    /// The number of pairs in a row of `shape`.
    pub fn pairs<S: Size>(shape: &Shape<S>) -> Result<S> {
        let two = S::from_usize(2);
        match shape.dims().last().map(|width| (width, width.try_div(&two))) {
            Some((width, Ok(pairs))) if pairs.try_mul(&two)? == *width => Ok(pairs),
            _ => Err(Error::new(Self::MISFIT, "rotary needs a last axis of an even size")),
        }
    }

    pub(super) fn rule<S: Size>(
        self,
        op: Fused,
        operands: &[Operand<'_, S>],
        _: &mut Requirements,
    ) -> Result<Types<S>> {
        let (name, shape) = (op.name(), operands[0].1);
        let angles = with_row(op, shape, &Self::pairs(shape)?)?;
        for table in &operands[1..] {
            table.1.broadcast_to(&angles).map_err(|error| error.during(name))?;
        }
        let dtype = summable(name, one_dtype(name, operands, Domain::Float)?)?;
        Ok(smallvec![Type::new(dtype, shape.clone())])
    }

    pub(super) fn decompose<'b>(self, _: Fused, operands: &[Term<'b>]) -> Terms<'b> {
        let (x, cos, sin) = (operands[0], operands[1], operands[2]);
        let sin = if self.inverse { -sin } else { sin };
        smallvec![x.attempt(|shape| {
            let (last, len) = (shape.rank().saturating_sub(1), Self::pairs(shape)?);
            let (second, step) = if self.interleaved { (Expr::ONE, 2) } else { (len.clone(), 1) };
            let [a, b] = [Expr::ZERO, second]
                .map(|start| x.window(last, Window { start, len: len.clone(), step }));
            let axis = last + usize::from(self.interleaved);
            let [a, b] = [a * cos - b * sin, b * cos + a * sin].map(|y| y.unsqueeze(axis as isize));
            Ok(a.apply(Primitive::Concat(axis), [b]).reshape(shape.clone()))
        })]
    }
}

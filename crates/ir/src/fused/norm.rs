//! The types and decompositions of layer norm, RMS norm and their derivatives.

use lawgrad_shape::{Requirements, Shape, Size};
use smallvec::smallvec;

use super::{Fused, check_shapes, with_row};
use crate::{
    Result, Term, Terms, Type,
    elementwise::Domain,
    refuse,
    typing::{Operand, Types, one_dtype, summable},
};

/// How a row is normalised. Its scale is `1 / sqrt(mean((x - mean)^2) + epsilon)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Norm {
    pub(crate) centred: bool,
    /// The bits of an f64.
    pub(crate) epsilon: u64,
}

impl Norm {
    /// The rows whose terms are added in turn, in the gradients of the weight and the bias.
    pub const BLOCK: usize = 64;

    /// Layer norm if `centred`, and otherwise RMS norm, which takes every mean to be 0.
    pub fn new(centred: bool, epsilon: f64) -> Self {
        Self { centred, epsilon: epsilon.to_bits() }
    }

    /// Whether the mean is subtracted.
    pub fn is_centred(self) -> bool {
        self.centred
    }

    /// What is added to the variance.
    pub fn epsilon(self) -> f64 {
        f64::from_bits(self.epsilon)
    }

    /// `x` less `means`, if it subtracts them.
    pub fn centre<'b>(self, x: Term<'b>, means: Term<'b>) -> Term<'b> {
        if self.centred { x - means } else { x }
    }

    pub(super) fn rule<S: Size>(
        self,
        op: Fused,
        operands: &[Operand<'_, S>],
        _: &mut Requirements,
    ) -> Result<Types<S>> {
        let rows = operands[0].1;
        let each = with_row(op, rows, &S::ONE)?;
        let row = Shape::new(&rows.dims()[rows.rank() - 1..])?;
        let dtype = summable(op.name(), one_dtype(op.name(), operands, Domain::Float)?)?;
        let ty = |shape: &Shape<S>| Type::new(dtype, shape.clone());
        if op == Fused::Norm(self) {
            check_shapes(op, operands, &[rows, &row, &row])?;
            return Ok(smallvec![ty(rows), ty(&each), ty(&each)]);
        }
        check_shapes(op, operands, &[rows, &each, &each, rows, &row, &row, &row])?;
        match (op, operands.len()) {
            (Fused::NormGradient(_), 5) => {
                let [_, blocks] = matrices(rows)?;
                Ok(smallvec![ty(rows), ty(&blocks), ty(&blocks)])
            }
            (_, 5 | 6) => refuse!(OPERANDS, "{} needs all of its last three or none", op.name()),
            _ => Ok(smallvec![ty(rows)]),
        }
    }

    pub(super) fn decompose<'b>(self, op: Fused, operands: &[Term<'b>]) -> Terms<'b> {
        let x = operands[0];
        let normal = || self.centre(x, operands[1]) * operands[2];
        // The Jacobian without the weight, which is symmetric.
        let jacobian = |t: Term<'b>| {
            let normal = normal();
            (self.centre(t, t.row_means()) - normal * (t * normal).row_means()) * operands[2]
        };
        match (op, operands) {
            (Fused::NormTangent(_), &[_, _, _, t, of_weight, of_bias, weight]) => {
                smallvec![jacobian(t) * weight + of_weight * normal() + of_bias]
            }
            (Fused::NormGradient(_), &[_, _, _, c, weight]) => {
                smallvec![jacobian(c * weight), block_sums(c * normal()), block_sums(c)]
            }
            (Fused::NormTangent(_) | Fused::NormGradient(_), _) => smallvec![jacobian(operands[3])],
            _ => {
                let means = if self.centred { x.row_means() } else { x.row_means().zeros() };
                let centred = self.centre(x, means);
                let scales = 1.0 / ((centred * centred).row_means() + self.epsilon()).sqrt();
                let y = centred * scales;
                let y = operands.get(1).map_or(y, |&weight| y * weight);
                smallvec![operands.get(2).map_or(y, |&bias| y + bias), means, scales]
            }
        }
    }
}

/// The shape of `rows` as one matrix, and that of the sums of its blocks.
fn matrices<S: Size>(rows: &Shape<S>) -> Result<[Shape<S>; 2]> {
    let len = rows.size(-1)?;
    let count = Shape::new(&rows.dims()[..rows.rank() - 1])?.try_count()?;
    let blocks = count.try_div_ceil(&S::from_usize(Norm::BLOCK))?;
    Ok([Shape::new(&[count, len.clone()])?, Shape::new(&[blocks, len.clone()])?])
}

/// The sum of each [block](Norm::BLOCK) of `rows`.
fn block_sums(rows: Term<'_>) -> Term<'_> {
    rows.attempt(|shape| {
        let [matrix, blocks] = matrices(shape)?;
        let owners = rows.builder().iota_along(&matrix, 0) / Norm::BLOCK;
        let (zeros, owners) =
            (rows.constant(0).broadcast(blocks), owners.broadcast(matrix.clone()));
        Ok(zeros.scatter_add(0, owners, rows.reshape(matrix)))
    })
}

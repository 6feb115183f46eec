//! Products of matrices and vectors.

use std::{borrow::Borrow, panic::Location};

use lawgrad_cpu::evaluate;
use lawgrad_ir::{Error, Primitive, Reduce, Result, Term, code};
use lawgrad_shape::{AxisSet, Shape};

use super::{parameter, vocabulary};
use crate::{Tensor, Value, arguments::Array, recording::record, tensor::located};

impl Value {
    /// See [`Tensor::matmul`].
    #[track_caller]
    pub fn matmul(self, right: impl Array<Value>) -> Value {
        record(Location::caller(), &mut |trace| {
            parameter!(@line_up Value trace [Product] self => Array, right => Array);
            let left = parameter!(@lower Value, trace, self, Array);
            left.matmul(parameter!(@lower Value, trace, right, Array))
        })
    }
}

impl Tensor {
    /// The matrix product. As in PyTorch, a vector is a row on the left and a column on the right,
    /// and axes before the last two broadcast. Half types are summed in f32, and integers wrap.
    #[track_caller]
    pub fn matmul(&self, right: impl Borrow<Tensor>) -> Result<Tensor> {
        located(evaluate(&Primitive::Matmul, &[&self.0, &right.borrow().0])).map(Tensor)
    }
}

/// `operands`, if both are vectors.
fn vectors<'t>(name: &str, operands: [Term<'t>; 2]) -> Result<[Term<'t>; 2]> {
    if operands.iter().any(|x| x.rank() != 1) {
        let error = Error::new(code::RANK, format_args!("{name} needs two vectors"));
        return Err(error.with_operands(operands.map(Term::ty)));
    }
    Ok(operands)
}

vocabulary! {
    /// The sum of the products of two vectors of one length: their [`matmul`](Self::matmul), but in
    /// the order of a [`sum`](Self::sum). Half types are multiplied and summed in f32.
    fn dot(x, other: Array) as Product {
        // It refuses what their matmul would.
        let dtype = vectors("dot", [x, other]).map(|[x, other]| x.matmul(other).dtype())?;
        let total = (x.widen() * other.widen()).reduce(Reduce::Sum, AxisSet::all(1));
        Ok(total.cast(dtype).reshape(Shape::scalar()))
    }

    /// The matrix of each element of this vector times each of `other`.
    fn outer(x, other: Array) as Unnamed {
        vectors("outer", [x, other]).map(|[x, other]| x.unsqueeze(1) * other)
    }
}

//! Whole matrices of derivatives. The function runs once, and its derivative is batched over a basis.
//!
//! A block has the axes of an output and then those of an input, with no names.

use std::panic::Location;

use lawgrad_ir::Term;
use lawgrad_shape::{Permutation, Shape};

use crate::{Value, Values, grad, gradient::Variables, recording::Trace, values::with_leaves};

/// The derivative of each element of the result of `function` in each element of each leaf of `at`.
///
/// It takes a backward pass for each element of the result, all in one batch.
///
/// ```
/// use lawgrad_ops::{Tensor, eager, jacobian};
///
/// let x = Tensor::from_array([1f32, 2.0])?;
/// let slopes = eager(&x, |x| jacobian(&x, |&x| x * x.sum(..)))?;
/// assert_eq!(slopes, Tensor::from_array([[4f32, 1.0], [2.0, 5.0]])?);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn jacobian<M: Values>(at: &M, function: impl FnOnce(&M) -> Value) -> M {
    Trace::within(Location::caller(), |trace| {
        let (inner, variables) = Variables::of(trace, at);
        let output = trace.term(function(&inner));
        let blocks = over_basis(output, |row| variables.pull(&[(output, row)]));
        with_leaves(at, blocks.into_iter().map(|block| trace.value(block)))
    })
}

/// The derivative of each element of each result of `function` in each element of `at`.
///
/// It takes a forward pass for each element of `at`, all in one batch. That is cheaper than
/// [`jacobian`] where there are more outputs than inputs, and it passes through a `while_loop`.
#[track_caller]
pub fn jacobian_forward<O: Values>(at: &Value, function: impl FnOnce(&Value) -> O) -> O {
    Trace::within(Location::caller(), |trace| {
        let (inner, variables) = Variables::of(trace, at);
        let (input, results) = (trace.term(inner), function(&inner));
        let outputs = trace.terms(&results);
        let blocks = over_basis(input, |column| variables.push(vec![column], &outputs));
        let turned = blocks.into_iter().map(|block| {
            let axes =
                (input.rank()..block.rank()).chain(0..input.rank()).map(|axis| axis as isize);
            block.attempt(|shape| {
                Ok(block.permute(Permutation::new(&Vec::from_iter(axes), shape.rank())?))
            })
        });
        with_leaves(&results, turned.map(|block| trace.value(block)))
    })
}

/// The second derivatives of `function`, which returns a float scalar, at `at`. The result has the
/// axes of `at` twice.
#[track_caller]
pub fn hessian(at: &Value, function: impl FnOnce(&Value) -> Value) -> Value {
    Trace::within(Location::caller(), |trace| {
        let (inner, variables) = Variables::of(trace, at);
        let (input, slopes) = (trace.term(inner), trace.term(grad(&inner, function)));
        // The matrix is symmetric, so its columns serve as its rows.
        trace.value(over_basis(input, |column| variables.push(vec![column], &[slopes]))[0])
    })
}

/// `function` of each tensor of the type of `like` that is 1 at one position and 0 at the others.
/// Each result has the axes of `like`, for that position, before its own.
fn over_basis<'t>(
    like: Term<'t>,
    function: impl FnOnce(Term<'t>) -> Vec<Term<'t>>,
) -> Vec<Term<'t>> {
    let (builder, shape) = (like.builder(), like.shape());
    let count = shape.try_count().unwrap_or_else(|error| {
        builder.fail(error);
        0.into()
    });
    let basis = builder.attempt(|| {
        let (positions, sizes) = (builder.iota(count.clone()), std::slice::from_ref(&count));
        let ones = positions.unsqueeze(1).eq(positions).cast(like.dtype());
        Ok(ones.reshape(Shape::new(&[sizes, shape.dims()].concat())?))
    });
    let stacked = lawgrad_autodiff::vmap(builder, count, &[basis], |one| function(one[0]));
    let unfolded = |block: Term<'t>| {
        let own = block.slice_type().shape;
        block.attempt(|_| Ok(block.reshape(Shape::new(&[shape.dims(), own.dims()].concat())?)))
    };
    stacked.into_iter().map(unfolded).collect()
}

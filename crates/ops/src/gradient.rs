//! Derivatives of functions of values. They work in traced and eager code alike, and nest.
//!
//! A function is differentiated in the float *parameters* of its argument, and not in values that it
//! captures, even the same ones. Frozen leaves, state and integers get `+0.0`.

use std::panic::Location;

use lawgrad_ir::{Error, Term, code};

use crate::{
    Value, Values,
    recording::Trace,
    tree::{Role, Structure},
    values::{leaves, with_leaves},
};

/// What a gradient is taken of: a float scalar, alone or as `(loss, others)`. The others can be
/// anything, and are only passed on.
#[diagnostic::on_unimplemented(
    message = "a gradient needs a function that returns a `Value`, or `(Value, anything)`, not `{Self}`"
)]
pub trait Objective {
    /// The scalar.
    fn loss(&self) -> Value;
}

impl Objective for Value {
    fn loss(&self) -> Value {
        *self
    }
}

impl<A> Objective for (Value, A) {
    fn loss(&self) -> Value {
        self.0
    }
}

/// What `function` returns, and the gradient of its loss.
///
/// What `function` writes to the state leaves of `model`, such as a running mean, is kept. A
/// write to any other leaf is an error.
///
/// ```
/// use lawgrad_ops::{Tensor, eager, value_and_grad};
///
/// let x = Tensor::from_array([1f32, 2.0])?;
/// let (y, slope) = eager(&x, |mut x| value_and_grad(&mut x, |x| (*x * *x).sum(..)))?;
/// assert_eq!((y.item::<f32>()?, slope.to_vec::<f32>()?), (5.0, vec![2.0, 4.0]));
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<M: Values, O: Objective>(
    model: &mut M,
    function: impl FnOnce(&mut M) -> O,
) -> (O, M) {
    Trace::within(Location::caller(), |trace| {
        let (mut inner, variables) = Variables::of(trace, model);
        let (given, result) = (leaves(&inner), function(&mut inner));
        let gradients = variables.gradients(result.loss());
        let gradients = trace.like(model, gradients);
        if let Err(error) = Structure::of(model).check("the model after the function", &inner) {
            trace.builder.fail(error);
            return (result, gradients);
        }
        for ((old, new), given) in model.leaves_mut().into_iter().zip(inner.leaves()).zip(given) {
            if new.role == Role::State {
                *old = *new.leaf;
            } else if new.leaf.0 != given.0 {
                let rule =
                    "value_and_grad keeps only what is written to fields marked #[tree(state)]";
                trace.builder.fail(Error::new(code::STATE_TYPE, rule).note("written", &new.path));
            }
        }
        (result, gradients)
    })
}

/// The gradient of `function`, which returns a float scalar, at `at`.
#[track_caller]
pub fn grad<M: Values>(at: &M, function: impl FnOnce(&M) -> Value) -> M {
    value_and_grad(&mut at.map_leaves(&mut |&value| value), |at| function(at)).1
}

/// The result of `function` at `at`, and its derivative in the direction `tangents`.
#[track_caller]
pub fn jvp<M: Values, O: Values>(at: &M, tangents: &M, function: impl FnOnce(&M) -> O) -> (O, O) {
    Trace::within(Location::caller(), |trace| {
        let (inner, variables) = Variables::of(trace, at);
        let outputs = function(&inner);
        let tangents = trace.matched("the tangents", at, tangents);
        let derivatives = trace.like(&outputs, variables.push(tangents, &trace.terms(&outputs)));
        (outputs, derivatives)
    })
}

/// The result of `function` at `at`, and the gradient of its inner product with `cotangents`.
#[track_caller]
pub fn vjp<M: Values, O: Values>(at: &M, cotangents: &O, function: impl FnOnce(&M) -> O) -> (O, M) {
    Trace::within(Location::caller(), |trace| {
        let (inner, variables) = Variables::of(trace, at);
        let outputs = function(&inner);
        let cotangents = trace.matched("the cotangents", &outputs, cotangents);
        let ends: Vec<_> = trace.terms(&outputs).into_iter().zip(cotangents).collect();
        (outputs, trace.like(at, variables.pull(&ends)))
    })
}

/// What a derivative is taken in.
pub(crate) struct Variables<'t> {
    trace: &'t Trace,
    /// Each leaf, and whether it is a parameter.
    pub(crate) leaves: Vec<(Term<'t>, bool)>,
}

impl<'t> Variables<'t> {
    /// A copy of `tree` whose parameters are variables that nothing has used yet.
    pub(crate) fn of<M: Values>(trace: &'t Trace, tree: &M) -> (M, Self) {
        let (mut values, mut leaves) = (Vec::new(), Vec::new());
        for entry in tree.leaves() {
            let (term, is_parameter) = (trace.term(*entry.leaf), entry.role == Role::Parameter);
            let term = if is_parameter { term.alias() } else { term };
            values.push(trace.named(term, trace.names(*entry.leaf)));
            leaves.push((term, is_parameter));
        }
        (with_leaves(tree, values), Self { trace, leaves })
    }

    /// The tangents of `outputs`, given one for each leaf.
    pub(crate) fn push(&self, tangents: Vec<Term<'t>>, outputs: &[Term<'t>]) -> Vec<Term<'t>> {
        let pairs = self.leaves.iter().zip(tangents).filter(|pair| pair.0.1);
        lawgrad_autodiff::jvp(&Vec::from_iter(pairs.map(|(x, tangent)| (x.0, tangent))), outputs)
    }

    /// The cotangent of each leaf, given each output with its cotangent.
    pub(crate) fn pull(&self, outputs: &[(Term<'t>, Term<'t>)]) -> Vec<Term<'t>> {
        let inputs: Vec<_> = self.leaves.iter().filter(|x| x.1).map(|x| x.0).collect();
        let mut found = lawgrad_autodiff::vjp(&inputs, outputs).into_iter();
        let gradient = |&(leaf, is_parameter): &(Term<'t>, bool)| {
            is_parameter.then(|| found.next()).flatten().unwrap_or_else(|| leaf.zeros())
        };
        self.leaves.iter().map(gradient).collect()
    }

    fn gradients(&self, loss: Value) -> Vec<Term<'t>> {
        let term = self.trace.term(loss);
        if !term.dtype().is_float() || term.rank() != 0 {
            let rule = "a gradient needs a function that returns a float scalar";
            self.trace
                .builder
                .fail(Error::new(code::NOT_DIFFERENTIABLE, rule).note("result", term.ty()));
        }
        self.pull(&[(term, term.constant(1))])
    }
}

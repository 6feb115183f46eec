//! Tracing a function once.

mod compiled;
mod data;
#[cfg(feature = "files")]
mod file;
mod generic;
mod nan;
mod transforms;

use std::{fmt, marker::PhantomData, panic::Location, sync::Arc};

use lawgrad_ir::{Error, Inlining, Result, Signature, Type, code, refuse};
use lawgrad_shape::{Integer, Verdict};

pub use self::{
    compiled::{Compiled, CompiledProgram},
    data::{Named, Program},
    generic::{Generic, GenericCompiled, trace_generic},
};
use crate::{
    Leaf, Tensor, Tree, Value,
    recording::{Caller, Trace},
    tensor::located,
    tree::{Entry, Structure},
    values::leaves,
};

/// Marks a program that has no state.
#[derive(Debug)]
pub enum Pure {}

/// Marks a program that updates a tree of type `S`.
#[derive(Debug)]
pub struct Mutable<S>(PhantomData<fn(&mut S)>);

/// Makes a tree from its leaves, in order.
type Assemble<O> = dyn Fn(&mut dyn FnMut() -> Tensor) -> O + Send + Sync;

/// How trees of tensors enter and leave a program.
struct Interface<I, O, S> {
    state: Structure,
    inputs: Structure,
    outputs: Box<Assemble<O>>,
    types: PhantomData<fn(&I, &S)>,
}

/// A function from inputs `I` to outputs `O` that has been checked for all sizes. It prints as a
/// listing of its operations.
pub struct Traced<I, O, S = Pure> {
    program: Program,
    interface: Arc<Interface<I, O, S>>,
}

/// The same tree with tensors for leaves.
type Data<T, L> = <T as Tree<L>>::With<Tensor>;

/// Calls `function` once, on values of the types `inputs`, and records what it does.
///
/// ```
/// use lawgrad_ops::{trace, ty};
///
/// let types = (ty("f32[batch, 128]")?, ty("f32[64, 10]")?);
/// let error = trace(types, |(x, w)| x.matmul(w)).unwrap_err();
/// assert_eq!(error.message(), "matmul needs equal inner sizes, but 128 is not 64");
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn trace<I, O>(
    inputs: I,
    function: impl FnOnce(I::With<Value>) -> O,
) -> Result<Traced<Data<I, Type>, Data<O, Value>>>
where
    I: Tree<Type>,
    O: Tree<Value> + Send + Sync + 'static,
{
    record(Location::caller(), &(), &inputs, &mut Type::clone, |(), inputs| function(inputs))
}

/// Like [`trace`], for a function that also updates `state`, such as a training step.
///
/// The state must keep its structure and its types, except that it may [`append`](Value::append).
#[track_caller]
#[allow(clippy::type_complexity, reason = "it names the three trees")]
pub fn trace_mut<S, I, O>(
    state: S,
    inputs: I,
    function: impl FnOnce(&mut S::With<Value>, I::With<Value>) -> O,
) -> Result<Traced<Data<I, Type>, Data<O, Value>, Mutable<Data<S, Type>>>>
where
    S: Tree<Type>,
    I: Tree<Type>,
    O: Tree<Value> + Send + Sync + 'static,
{
    record(Location::caller(), &state, &inputs, &mut Type::clone, function)
}

/// Traces `function`, where `type_of` gives the type of each leaf in turn.
#[allow(clippy::type_complexity, reason = "it names the three trees")]
fn record<L: Leaf, S: Tree<L>, I: Tree<L>, O: Tree<Value> + Send + Sync + 'static, M>(
    caller: Caller,
    state: &S,
    inputs: &I,
    type_of: &mut dyn FnMut(&L) -> Type,
    function: impl FnOnce(&mut S::With<Value>, I::With<Value>) -> O,
) -> Result<Traced<Data<I, L>, Data<O, Value>, M>> {
    let structures = (Structure::of(state), Structure::of(inputs));
    Trace::new(caller, None).open(|trace| {
        let builder = &trace.builder;
        let mut names = state.leaves().into_iter().chain(inputs.leaves()).map(|leaf| leaf.path);
        let mut declare = |is_state: bool, leaf: &L| {
            let (name, ty) = (names.next().unwrap_or_default(), type_of(leaf));
            let term = if is_state {
                builder.state(&name, ty.clone())
            } else {
                builder.input(&name, ty.clone())
            };
            trace.named(term, ty.names)
        };
        let mut new_state = state.map_leaves(&mut |leaf| declare(true, leaf));
        let (arguments, types) =
            (inputs.map_leaves(&mut |leaf| declare(false, leaf)), trace.types(&new_state));
        let outputs = function(&mut new_state, arguments);
        builder.status()?;
        structures.0.check("the new state", &new_state).map_err(|error| error.at(caller))?;
        for (new, ty) in leaves(&new_state).into_iter().zip(&types) {
            builder.update(trace.conformed(new, ty));
        }
        for Entry { path, leaf: &value, .. } in outputs.leaves() {
            builder.named_output(&path, trace.names(value), trace.term(value));
        }
        let outputs: Box<Assemble<_>> = Box::new(move |next| outputs.map_leaves(&mut |_| next()));
        let (state, inputs) = structures;
        let interface = Arc::new(Interface { state, inputs, outputs, types: PhantomData });
        Ok(Traced { program: builder.finish()?.into(), interface })
    })
}

impl<I, O, S> Traced<I, O, S> {
    /// Its operations as data, which can be transformed, drawn and saved.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The symbolic types of its state, inputs and outputs, and the bounds on its sizes.
    pub fn signature(&self) -> &Signature {
        self.program.signature()
    }

    /// The same function, once its outputs are proved to have these `types`. An axis that has no
    /// name there may have any.
    #[track_caller]
    pub fn returning(self, types: impl Tree<Type, With<Tensor> = O>) -> Result<Self> {
        located(check_outputs(self.signature(), &types.leaves())).map(|()| self)
    }

    /// The same function with `inputs` and `outputs` as the names of those that have only a
    /// position, such as the entries of a tuple, in order. Only signatures and files show them.
    #[track_caller]
    pub fn with_names(self, inputs: &[&str], outputs: &[&str]) -> Result<Self> {
        Ok(Self { program: self.program.with_names(inputs, outputs)?, ..self })
    }
}

fn check_outputs(signature: &Signature, declared: &[Entry<'_, Type>]) -> Result<()> {
    if declared.len() != signature.outputs.len() {
        refuse!(
            OUTPUT_TYPE,
            "{} outputs are declared, but there are {}",
            declared.len(),
            signature.outputs.len()
        );
    }
    for (Entry { leaf: wanted, .. }, port) in declared.iter().zip(&signature.outputs) {
        let (sizes, found) = (wanted.shape.dims(), &port.ty);
        let fits = |(axis, size): (usize, &lawgrad_shape::Expr)| {
            size.equals(&found.shape.dims()[axis], &signature.requirements) == Verdict::Proved
                && wanted.names.get(axis).is_none_or(|name| found.names.get(axis) == Some(name))
        };
        if (wanted.dtype, sizes.len()) != (found.dtype, found.shape.rank())
            || !sizes.iter().enumerate().all(fits)
        {
            let error =
                Error::new(code::OUTPUT_TYPE, "an output needs the type that is declared for it");
            return Err(error
                .note("declared", wanted)
                .note(format!("output {}", port.name).trim_end(), found));
        }
    }
    Ok(())
}

impl<I, O: Tree<Tensor>> Traced<I, O, Pure> {
    /// Records the function again in the current trace, on `inputs`, whose sizes may be any that it
    /// admits. Every transform then applies to it as to the code that it came from.
    #[track_caller]
    pub fn call(&self, inputs: &impl Tree<Value, With<Tensor> = I>) -> O::With<Value> {
        Trace::within(Location::caller(), |trace| {
            let fits = self.interface.inputs.check("the inputs", inputs);
            fits.unwrap_or_else(|error| _ = trace.builder.fail(error));
            let mut results =
                self.program.record(trace, Inlining::default(), &leaves(inputs)).into_iter();
            (self.interface.outputs)(&mut Tensor::stand_in)
                .map_leaves(&mut |_| results.next().unwrap_or_default())
        })
    }
}

impl<I, O, S> fmt::Display for Traced<I, O, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.program, f)
    }
}

impl<I, O, S> fmt::Debug for Traced<I, O, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Traced").field(self.signature()).finish()
    }
}

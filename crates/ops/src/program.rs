//! Tracing a function once, and running what it compiles to.

use std::{cell::Cell, fmt, marker::PhantomData, mem, panic::Location, sync::Arc};

use lawgrad_cpu::Executable;
use lawgrad_ir::{Program, Result, Signature, Type};
use lawgrad_tensor_core::HostTensor;

use crate::{
    Device, Tensor, Tree, Value,
    recording::{Caller, Trace},
    tensor::located,
    tree::{Entry, Structure},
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

/// A program that is ready to run, at any sizes that its signature admits and from many threads at
/// once. It prints as a list of its kernels.
pub struct Compiled<I, O, S = Pure> {
    executable: Executable,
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
    let (program, interface) =
        record(Location::caller(), (), inputs, |(), inputs| function(inputs))?;
    Ok(Traced { program, interface })
}

/// Like [`trace`], for a function that also updates `state`, such as a training step.
///
/// The state must keep its types and its structure.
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
    let (program, interface) = record(Location::caller(), state, inputs, function)?;
    Ok(Traced { program, interface })
}

#[allow(clippy::type_complexity, reason = "it names the three trees")]
fn record<S: Tree<Type>, I: Tree<Type>, O: Tree<Value> + Send + Sync + 'static, M>(
    caller: Caller,
    state: S,
    inputs: I,
    function: impl FnOnce(&mut S::With<Value>, I::With<Value>) -> O,
) -> Result<(Program, Arc<Interface<Data<I, Type>, Data<O, Value>, M>>)> {
    let structures = (Structure::of(&state), Structure::of(&inputs));
    Trace::new(caller, None).open(|trace| {
        let builder = &trace.builder;
        let mut names = state.leaves().into_iter().chain(inputs.leaves()).map(|leaf| leaf.path);
        let mut name = || names.next().unwrap_or_default();
        let mut new_state = state.map_leaves(&mut |ty| {
            trace.named(builder.state(&name(), ty.clone()), ty.names.clone())
        });
        let arguments = inputs.map_leaves(&mut |ty| {
            trace.named(builder.input(&name(), ty.clone()), ty.names.clone())
        });
        let outputs = function(&mut new_state, arguments);
        for (new, old) in new_state.leaves().iter().zip(state.leaves()) {
            builder.update(trace.conformed(*new.leaf, old.leaf));
        }
        for Entry { path, leaf: &value, .. } in outputs.leaves() {
            builder.named_output(&path, trace.names(value), trace.term(value));
        }
        builder.status()?;
        structures.0.check("the new state", &new_state).map_err(|error| error.at(caller))?;
        let outputs: Box<Assemble<_>> = Box::new(move |next| outputs.map_leaves(&mut |_| next()));
        let (state, inputs) = structures;
        Ok((builder.finish()?, Arc::new(Interface { state, inputs, outputs, types: PhantomData })))
    })
}

impl<I, O, S> Traced<I, O, S> {
    /// Its operations, as data.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The symbolic types of its state, inputs and outputs, and the bounds on its sizes.
    pub fn signature(&self) -> &Signature {
        self.program.signature()
    }

    /// Compiles it, once for all sizes.
    #[track_caller]
    pub fn compile(&self, device: Device) -> Result<Compiled<I, O, S>> {
        let Device::Cpu = device;
        let executable = located(Executable::compile(&self.program))?;
        Ok(Compiled { executable, interface: self.interface.clone() })
    }
}

impl<I, O, S> Compiled<I, O, S> {
    /// The symbolic types of its state, inputs and outputs, and the bounds on its sizes.
    pub fn signature(&self) -> &Signature {
        &self.executable.plan().signature
    }

    fn call(&self, state: &mut impl Tree<Tensor>, inputs: &impl Tree<Tensor>) -> Result<O> {
        thread_local! {
            /// Empty between runs, and kept for its capacity.
            static TENSORS: Cell<Vec<HostTensor>> = const { Cell::new(Vec::new()) };
        }
        self.interface.state.check("the state", state)?;
        self.interface.inputs.check("the inputs", inputs)?;
        let mut tensors = TENSORS.try_with(Cell::take).unwrap_or_default();
        // The state moves out, so that it is not shared and can be written in place.
        state.visit_mut(&mut |leaf| tensors.push(mem::replace(leaf, Tensor::stand_in()).0));
        inputs.for_each_leaf(&mut |leaf| tensors.push(leaf.0.clone()));
        let outcome = self.executable.run(&mut tensors);
        let outputs = {
            let mut results = tensors.drain(..);
            let mut next = || results.next().map_or_else(Tensor::stand_in, Tensor);
            state.visit_mut(&mut |leaf| *leaf = next());
            outcome.map(|()| (self.interface.outputs)(&mut next))
        };
        _ = TENSORS.try_with(|cell| cell.set(tensors));
        outputs
    }
}

impl<I, O> Compiled<I, O, Pure> {
    /// The outputs for `inputs`, any part of which may be borrowed: `run(&(&model, &x))`.
    #[track_caller]
    pub fn run(&self, inputs: &impl Tree<Tensor, With<Tensor> = I>) -> Result<O> {
        located(self.call(&mut (), inputs))
    }
}

impl<I, O, S: Tree<Tensor>> Compiled<I, O, Mutable<S>> {
    /// Updates `state` and returns the outputs. If the run fails, `state` is as it was.
    ///
    /// A tensor of the state is overwritten where it lies, unless it has a clone or a view, which
    /// then keeps the old values.
    #[track_caller]
    pub fn run(&self, state: &mut S, inputs: &impl Tree<Tensor, With<Tensor> = I>) -> Result<O> {
        located(self.call(state, inputs))
    }
}

macro_rules! formats {
    ($($type:ident: |$this:ident| $shown:expr),*) => {$(
        impl<I, O, S> fmt::Display for $type<I, O, S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $this = self;
                fmt::Display::fmt($shown, f)
            }
        }

        impl<I, O, S> fmt::Debug for $type<I, O, S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($type)).field(self.signature()).finish()
            }
        }
    )*};
}

formats!(Traced: |traced| &traced.program, Compiled: |compiled| compiled.executable.plan());

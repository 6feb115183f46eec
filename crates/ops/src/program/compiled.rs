//! Running what a program compiles to.

use std::{cell::Cell, fmt, mem, sync::Arc};

use lawgrad_cpu::Executable;
use lawgrad_ir::{Result, Signature};
use lawgrad_tensor_core::HostTensor;

use super::{Interface, Mutable, Named, Program, Pure, Traced, data::by_name, nan};
use crate::{Device, Tensor, Tree, tensor::located};

/// A program that is ready to run, at any sizes that its signature admits and from many threads at
/// once. It prints as a list of its kernels.
pub struct Compiled<I, O, S = Pure> {
    core: CompiledProgram,
    interface: Arc<Interface<I, O, S>>,
}

/// A [`Compiled`] that takes and gives its tensors by name.
pub struct CompiledProgram {
    executable: Executable,
    program: Program,
    refuses_nan: bool,
}

impl<I, O, S> Traced<I, O, S> {
    /// Compiles it, once for all sizes.
    #[track_caller]
    pub fn compile(&self, device: Device) -> Result<Compiled<I, O, S>> {
        let core = located(CompiledProgram::new(&self.program, device))?;
        Ok(Compiled { core, interface: self.interface.clone() })
    }
}

impl Program {
    /// Compiles it, once for all sizes.
    #[track_caller]
    pub fn compile(&self, device: Device) -> Result<CompiledProgram> {
        located(self.check_names().and_then(|()| CompiledProgram::new(self, device)))
    }
}

impl CompiledProgram {
    fn new(program: &Program, device: Device) -> Result<Self> {
        let Device::Cpu = device;
        Ok(Self {
            executable: Executable::compile(program)?,
            program: program.clone(),
            refuses_nan: false,
        })
    }

    /// The symbolic types of its state, inputs and outputs, and the bounds on its sizes.
    pub fn signature(&self) -> &Signature {
        self.program.signature()
    }

    /// See [`Compiled::refusing_nan`].
    #[must_use]
    pub fn refusing_nan(self) -> Self {
        Self { refuses_nan: true, ..self }
    }

    /// The outputs for `inputs`: a map, or any other tree whose paths are the inputs' names.
    #[track_caller]
    pub fn run(&self, inputs: &impl Tree<Tensor>) -> Result<Named<Tensor>> {
        self.run_mut(&mut (), inputs)
    }

    /// As [`run`](Self::run), for a program that updates `state`. If it fails, that is as it was.
    #[track_caller]
    pub fn run_mut(
        &self,
        state: &mut impl Tree<Tensor>,
        inputs: &impl Tree<Tensor>,
    ) -> Result<Named<Tensor>> {
        let (signature, given) = (self.signature(), inputs.leaves());
        let places = located(by_name("state", &signature.state, &state.leaves()))?;
        let order = located(by_name("inputs", &signature.inputs, &given))?;
        let mut leaves = state.leaves_mut();
        // A borrowed part of a tree lends no leaf to write.
        located(by_name(
            "state",
            &signature.state[leaves.len()..],
            &Vec::<crate::tree::Entry<'_, Tensor>>::new(),
        ))?;
        let moved = places.iter().map(|&place| mem::replace(leaves[place], Tensor::stand_in()).0);
        let mut tensors: Vec<_> =
            moved.chain(order.iter().map(|&place| given[place].leaf.0.clone())).collect();
        let outcome = self.execute(&mut tensors);
        let mut results = tensors.into_iter().map(Tensor);
        places.iter().zip(&mut results).for_each(|(&place, tensor)| *leaves[place] = tensor);
        located(outcome)
            .map(|()| signature.outputs.iter().map(|port| port.name.clone()).zip(results).collect())
    }

    /// See [`Executable::run`].
    #[inline]
    fn execute(&self, tensors: &mut Vec<HostTensor>) -> Result<()> {
        if !self.refuses_nan {
            return self.executable.run(tensors);
        }
        let mut results = tensors.clone();
        self.executable.run(&mut results)?;
        nan::refuse(&self.program, tensors, &results).map(|()| *tensors = results)
    }
}

impl<I, O, S> Compiled<I, O, S> {
    /// The symbolic types of its state, inputs and outputs, and the bounds on its sizes.
    pub fn signature(&self) -> &Signature {
        self.core.signature()
    }

    /// The same program, but a run whose outputs or new state would hold a NaN fails. The error names
    /// the first operation that made one of those, and its line.
    ///
    /// A NaN that is masked on the way is no error. Each run reads its results once more and writes
    /// its state to fresh memory. One that fails is repeated, an operation at a time.
    #[must_use]
    pub fn refusing_nan(self) -> Self {
        Self { core: self.core.refusing_nan(), ..self }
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
        let outcome = self.core.execute(&mut tensors);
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

impl fmt::Display for CompiledProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.executable, f)
    }
}

impl fmt::Debug for CompiledProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Compiled").field(self.signature()).finish()
    }
}

impl<I, O, S> fmt::Display for Compiled<I, O, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.core, f)
    }
}

impl<I, O, S> fmt::Debug for Compiled<I, O, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.core, f)
    }
}

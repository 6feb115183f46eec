//! Runs a plan.
//!
//! A run checks its arguments and takes all its memory before any step starts, and the plan writes
//! state only after every step that can fail. So a run that fails has changed nothing.

use std::{
    mem,
    sync::{Mutex, PoisonError},
};

use lawgrad_compiler::{BufferId, Home, MAX_LOOP_INPUTS, MAX_LOOP_OUTPUTS, Plan, Step, Work};
use lawgrad_ir::{Error, Program, Result};
use lawgrad_runtime::Cpu;
use lawgrad_shape::Layout;
use lawgrad_storage::{DType, Storage};
use lawgrad_tensor_core::HostTensor;
use lawgrad_transforms::Transforms;
use smallvec::SmallVec;

use crate::{
    binding::{Binding, Prepared},
    current_cpu, evaluate, growth,
    task::Task,
};

/// How many sets of sizes a workspace stays bound to.
const BINDINGS: usize = 8;

/// A plan with its code and its working memory.
#[derive(Debug)]
pub(crate) struct Runner {
    plan: Plan,
    /// One for each step.
    pub(crate) codes: Vec<Prepared>,
    /// A run's memory is a table of the arguments, the constants, the fresh buffers and the slots.
    /// This is each buffer's place in it.
    pub(crate) places: Vec<usize>,
    /// One for each step.
    accesses: Vec<Access>,
    /// Whether each argument is overwritten.
    overwritten: Vec<bool>,
    pub(crate) constants: Vec<HostTensor>,
    pub(crate) fresh: Vec<BufferId>,
    /// The pieces of state that grow in place.
    growing: Vec<usize>,
    kept_bytes: usize,
    /// One for each of the most runs that there have been at once.
    workspaces: Mutex<Vec<Workspace>>,
}

/// The places that a step reads, and the buffers that it writes with theirs.
#[derive(Debug)]
struct Access {
    reads: Box<[usize]>,
    writes: Box<[(BufferId, usize)]>,
}

/// What a run reuses from the one before.
#[derive(Debug, Default)]
struct Workspace {
    /// The most recently used first.
    bindings: Vec<Binding>,
    slots: Option<Storage>,
    fresh: Vec<Storage>,
    /// Empty between runs, and kept for its capacity.
    table: Vec<Memory<'static>>,
}

#[derive(Debug)]
pub(crate) enum Memory<'a> {
    Shared(&'a [u8]),
    Own(&'a mut [u8]),
}

impl Memory<'_> {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(memory) => memory,
            Self::Own(memory) => memory,
        }
    }
}

impl Runner {
    pub(crate) fn compile(program: &Program) -> Result<Self> {
        let plan = lawgrad_compiler::compile(program, &|op, operands| evaluate(op, operands).ok())?;
        Self::new(plan, usize::MAX)
    }

    /// The runner of `plan`, which keeps at most `kept_bytes` of working memory between runs.
    pub(crate) fn new(plan: Plan, kept_bytes: usize) -> Result<Self> {
        let codes = plan.steps.iter().map(Prepared::new).collect::<Result<_>>()?;

        let arguments = plan.signature.state.len() + plan.signature.inputs.len();
        let (mut constants, mut fresh) = (Vec::new(), Vec::new());
        let mut places = vec![0; plan.buffers.len()];
        for (id, buffer) in plan.buffers.iter().enumerate() {
            if let Home::Constant(tensor) = &buffer.home {
                places[id] = arguments + constants.len();
                constants.push(tensor.clone().contiguous()?);
            }
        }
        for id in (0..places.len()).filter(|&id| matches!(plan.buffers[id].home, Home::Fresh)) {
            places[id] = arguments + constants.len() + fresh.len();
            fresh.push(id);
        }
        let mut overwritten = vec![false; arguments];
        for (id, buffer) in plan.buffers.iter().enumerate() {
            match buffer.home {
                Home::Argument(index) => (places[id], overwritten[index]) = (index, id != index),
                Home::Slot(slot) => places[id] = arguments + constants.len() + fresh.len() + slot,
                Home::Constant(_) | Home::Fresh => {}
            }
        }
        let appends = plan.steps.iter().filter(|step| matches!(step.work, Work::Append(_)));
        let growing = appends.map(|step| places[step.writes[0]]).collect();
        let access = |step: &Step| Access {
            reads: step.work.reads().map(|view| places[view.buffer]).collect(),
            writes: step.writes.iter().map(|&id| (id, places[id])).collect(),
        };
        Ok(Self {
            accesses: plan.steps.iter().map(access).collect(),
            growing,
            plan,
            codes,
            places,
            overwritten,
            constants,
            fresh,
            kept_bytes,
            workspaces: Mutex::default(),
        })
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// See [`Executable::run`](crate::Executable::run).
    pub(crate) fn run(&self, tensors: &mut Vec<HostTensor>) -> Result<()> {
        let spare = || self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let mut workspace = spare().pop().unwrap_or_default();
        let outcome = self.run_in(&mut workspace, tensors);
        workspace.fresh.clear();
        workspace.slots.take_if(|slots| slots.len() > self.kept_bytes);
        spare().push(workspace);
        outcome
    }

    fn run_in(&self, workspace: &mut Workspace, tensors: &mut Vec<HostTensor>) -> Result<()> {
        self.prepare(workspace, tensors)?;
        for &state in &self.growing {
            growth::resize(&mut tensors[state], workspace.bindings[0].results[state].shape());
        }
        let outcome = self.execute(workspace, tensors);
        for &state in &self.growing {
            growth::resize(&mut tensors[state], &workspace.bindings[0].arguments[state].shape);
        }
        outcome?;
        let arguments = tensors.len();
        let ports = self.plan.signature.state.iter().chain(&self.plan.signature.outputs);
        for ((view, layout), port) in
            self.plan.results.iter().zip(&workspace.bindings[0].results).zip(ports)
        {
            let place = self.places[view.buffer];
            let (storage, offset) =
                match tensors[..arguments].iter().chain(&self.constants).nth(place) {
                    Some(tensor) => (tensor.storage(), tensor.layout().offset()),
                    None => (&workspace.fresh[place - arguments - self.constants.len()], 0),
                };
            let layout = match offset {
                0 => Ok(layout.clone()),
                _ => Layout::from_parts(
                    layout.shape().clone(),
                    layout.strides(),
                    layout.offset() + offset,
                ),
            };
            let result = storage
                .reinterpreted(port.ty.dtype)
                .zip(layout.ok())
                .and_then(|(storage, layout)| HostTensor::from_parts(storage, layout).ok());
            tensors.push(result.expect("a view lies inside its buffer"));
        }
        tensors.drain(..arguments);
        Ok(())
    }

    /// Binds the plan to the sizes of `tensors`, and takes all the memory that the run needs.
    fn prepare(&self, workspace: &mut Workspace, tensors: &mut [HostTensor]) -> Result<()> {
        let Workspace { bindings, slots, fresh, .. } = workspace;
        match bindings.iter().position(|binding| binding.fits(tensors)) {
            Some(index) => bindings[..=index].rotate_right(1),
            None => {
                let binding = Binding::new(&self.plan, &self.codes, tensors)?;
                bindings.truncate(BINDINGS - 1);
                bindings.insert(0, binding);
            }
        }
        let binding = &bindings[0];
        if slots.as_ref().is_none_or(|slots| slots.len() < binding.working_bytes) {
            *slots = None;
            *slots = Some(Storage::for_overwrite(DType::U8, binding.working_bytes).map_err(
                |error| {
                    let bytes = binding.working_bytes;
                    Error::new(
                        error.code(),
                        format_args!(
                            "a run needs {bytes} bytes of working memory, but cannot allocate them"
                        ),
                    )
                },
            )?);
        }
        for &id in &self.fresh {
            fresh.push(Storage::for_overwrite(self.plan.buffers[id].ty.dtype, binding.counts[id])?);
        }
        for &state in &self.growing {
            growth::reserve(&mut tensors[state], binding.results[state].count())?;
        }
        for (tensor, &overwritten) in tensors.iter_mut().zip(&self.overwritten) {
            if !tensor.is_contiguous() || (overwritten && !tensor.storage().is_unique()) {
                *tensor = tensor.copied()?;
            }
        }
        Ok(())
    }

    fn execute(&self, workspace: &mut Workspace, tensors: &mut [HostTensor]) -> Result<()> {
        let (cpu, binding) = (current_cpu()?, &workspace.bindings[0]);
        let mut table = emptied(mem::take(&mut workspace.table));
        for (tensor, &overwritten) in tensors.iter_mut().zip(&self.overwritten) {
            let memory = match overwritten {
                true => tensor.unique_bytes_mut().map(Memory::Own),
                false => tensor.contiguous_bytes().map(Memory::Shared),
            };
            table.push(memory.expect("the arguments were prepared"));
        }
        table.extend(self.constant_memory());
        for storage in &mut workspace.fresh {
            table.push(Memory::Own(storage.bytes_mut()?));
        }
        let mut rest =
            workspace.slots.as_mut().map(Storage::bytes_mut).transpose()?.unwrap_or_default();
        table.extend(
            binding.slots.iter().filter_map(|&bytes| rest.split_off_mut(..bytes)).map(Memory::Own),
        );
        let outcome = self.steps(cpu, binding, &mut table, rest);
        workspace.table = emptied(table);
        outcome
    }

    pub(crate) fn constant_memory(&self) -> impl Iterator<Item = Memory<'_>> {
        self.constants.iter().filter_map(HostTensor::contiguous_bytes).map(Memory::Shared)
    }

    /// Runs each step on the memory in `table`.
    pub(crate) fn steps(
        &self,
        cpu: Cpu,
        binding: &Binding,
        table: &mut [Memory<'_>],
        scratch: &mut [u8],
    ) -> Result<()> {
        // What a step writes leaves the table meanwhile, so that the rest can be read.
        let mut lent: SmallVec<[&mut [u8]; MAX_LOOP_OUTPUTS]> = SmallVec::new();
        for (index, (task, Access { reads, writes })) in
            binding.tasks.iter().zip(&self.accesses).enumerate()
        {
            for &(_, place) in writes {
                match &mut table[place] {
                    Memory::Own(memory) => lent.push(mem::take(memory)),
                    Memory::Shared(_) => unreachable!("a step writes only what the run owns"),
                }
            }
            let outcome = {
                // These are pushed, since collecting would copy all their inline room.
                let mut inputs: SmallVec<[_; MAX_LOOP_INPUTS + 4]> = SmallVec::new();
                let mut outputs: SmallVec<[_; MAX_LOOP_OUTPUTS]> = SmallVec::new();
                reads.iter().for_each(|&place| inputs.push(table[place].bytes()));
                for (memory, &(id, _)) in lent.iter_mut().zip(writes) {
                    outputs.push(&mut memory[..binding.bytes[id]]);
                }
                match task {
                    Task::Routine(routine) => routine.run(cpu, &inputs, &mut outputs, scratch),
                    _ => task.run(cpu, &inputs, &mut outputs),
                }
            };
            for &(_, place) in writes.iter().rev() {
                table[place] = Memory::Own(lent.pop().unwrap_or_default());
            }
            outcome.map_err(|error| error.blaming(&self.plan.steps[index].origin))?;
        }
        Ok(())
    }
}

/// An empty table with the capacity of `table`, free of its borrows. Collecting a `Vec` into one of
/// the same layout reuses its allocation.
pub(crate) fn emptied<'a>(mut table: Vec<Memory<'_>>) -> Vec<Memory<'a>> {
    table.clear();
    table.into_iter().map(|_| Memory::Shared(&[])).collect()
}

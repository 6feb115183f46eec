//! Runs branches and loops.
//!
//! Each region has a plan of its own, which is bound with the plan around it and works in that one's
//! scratch memory. A loop's carries are its plan's state, so a step updates them in place where it
//! can. A step's outputs are made where they will stay.

use std::{
    fmt, mem,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use lawgrad_compiler::Home;
use lawgrad_ir::{Assignment, Control, ControlKind, Result, refuse};
use lawgrad_runtime::Cpu;
use lawgrad_shape::Layout;
use lawgrad_storage::ALIGNMENT;
use lawgrad_transforms::engine;
use smallvec::SmallVec;

use crate::{
    binding::{Binding, Prepared},
    routines::{Routine, byte_range},
    runner::{Memory, Runner, emptied},
    task::Operand,
};

/// The plans of a [`Control`]'s regions.
#[derive(Debug)]
pub(crate) struct Regions {
    kind: ControlKind,
    runners: Vec<Arc<Runner>>,
}

impl Regions {
    pub(crate) fn compile(control: &Control) -> Result<Self> {
        if let ControlKind::Transposed(_) = control.kind {
            refuse!(OPERANDS, "{} has no kernel", control.kind.name());
        }
        let carries = control.kind.loop_counts().0;
        let regions = control.regions.iter().filter(|_| control.runs());
        let runners =
            regions.map(|region| Runner::compile(&region.with_state(carries)).map(Arc::new));
        Ok(Self { kind: control.kind, runners: runners.collect::<Result<_>>()? })
    }

    pub(crate) fn bind(&self, operands: &[Operand<'_>], sizes: &Assignment) -> Result<Flow> {
        let steps = match self.kind {
            ControlKind::Scan { .. } => operands[0].1.dims()[1],
            _ => 1,
        };
        let frames = self.runners.iter().map(|runner| Frame::new(runner.clone(), self.kind, sizes));
        Ok(Flow {
            kind: self.kind,
            steps,
            operands: operands.iter().copied().map(byte_range).collect(),
            frames: frames.collect::<Result<_>>()?,
            table: Mutex::default(),
        })
    }
}

/// A line for each step, with the steps of its regions indented under it.
impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (line, code) in self.plan().to_string().lines().zip(&self.codes) {
            writeln!(f, "{line}")?;
            let Prepared::Regions(Regions { runners, .. }) = code else { continue };
            for (index, runner) in runners.iter().enumerate() {
                f.write_str(if index == 0 { "" } else { "else\n" })?;
                runner.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))?;
            }
        }
        Ok(())
    }
}

/// A [`Control`] at the sizes of one run.
#[derive(Debug)]
pub(crate) struct Flow {
    kind: ControlKind,
    steps: usize,
    operands: Vec<Range<usize>>,
    frames: Vec<Frame>,
    /// Empty between runs, and kept for its capacity.
    table: Mutex<Vec<Memory<'static>>>,
}

/// How a result of a region gets from its place in the table to where it belongs.
#[derive(Debug)]
enum Move {
    /// A carry that is there already.
    Stays,
    /// It is all of a buffer that no other result takes, so the two exchange their memory.
    Swap(usize),
    /// These bytes.
    Bytes(usize, Range<usize>),
    /// This view of elements of this width.
    View(usize, usize, Layout),
}

/// A region at the sizes of one run. Its table has the places of its plan, and then a spare for each
/// result: a carry's next value, or the memory that an output goes to.
#[derive(Debug)]
struct Frame {
    runner: Arc<Runner>,
    binding: Binding,
    carries: usize,
    /// The bytes of each argument at one step, and of each result.
    arguments: Vec<usize>,
    results: Vec<usize>,
    moves: Vec<Move>,
    /// The bytes of scratch for each place after the constants.
    own: Vec<usize>,
}

fn aligned(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}

/// The next `bytes` of `scratch`, which stays aligned.
fn carve<'a>(scratch: &mut &'a mut [u8], bytes: usize) -> &'a mut [u8] {
    let memory = scratch.split_off_mut(..aligned(bytes)).expect("the scratch was measured");
    &mut memory[..bytes]
}

impl Frame {
    fn new(runner: Arc<Runner>, kind: ControlKind, sizes: &Assignment) -> Result<Self> {
        let (plan, carries) = (runner.plan(), kind.loop_counts().0);
        let binding = Binding::at(plan, &runner.codes, sizes)?;
        let width = |id: usize| plan.buffers[id].ty.dtype.size();
        let bytes = |id: usize| binding.bytes[id];
        let arguments = plan.signature.state.len() + plan.signature.inputs.len();
        let mut own: Vec<_> = runner.fresh.iter().map(|&id| bytes(id)).collect();
        let (mut moves, mut results) = (Vec::new(), Vec::new());
        let mut taken = vec![false; plan.buffers.len()];
        let mut spares = Vec::new();
        for (index, (view, layout)) in plan.results.iter().zip(&binding.results).enumerate() {
            let (id, place) = (view.buffer, runner.places[view.buffer]);
            let run =
                layout.contiguous_range().map(|_| byte_range((plan.buffers[id].ty.dtype, layout)));
            let is_whole = run == Some(0..bytes(id));
            let step = match run {
                _ if is_whole && index < carries && place == index => Move::Stays,
                _ if is_whole
                    && plan.buffers[id].home == Home::Fresh
                    && !mem::replace(&mut taken[id], true) =>
                {
                    Move::Swap(place)
                }
                Some(run) => Move::Bytes(place, run),
                None => Move::View(place, width(id), layout.clone()),
            };
            results.push(layout.count().saturating_mul(width(id)));
            let is_staged = index < carries && matches!(step, Move::Bytes(..) | Move::View(..));
            let is_flag = index >= carries && matches!(kind, ControlKind::While(_));
            spares.push(if is_staged || is_flag { results[index] } else { 0 });
            if matches!(step, Move::Swap(_)) && index >= carries {
                own[place - arguments - runner.constants.len()] = 0;
            }
            moves.push(step);
        }
        own.extend(binding.slots.iter().chain(&spares));
        let arguments = (0..arguments).map(bytes).collect();
        Ok(Self { runner, binding, carries, arguments, results, moves, own })
    }

    fn scratch(&self) -> usize {
        let parts = self.arguments[..self.carries].iter().chain(&self.own);
        parts.fold(self.binding.scratch, |sum, &bytes| sum.saturating_add(aligned(bytes)))
    }

    /// Fills `table` for a first step on `arguments`, and takes its memory from `scratch`.
    fn open<'a>(
        &'a self,
        table: &mut Vec<Memory<'a>>,
        arguments: impl Iterator<Item = &'a [u8]>,
        scratch: &mut &'a mut [u8],
    ) {
        table.extend(arguments.enumerate().map(|(index, bytes)| {
            if index >= self.carries {
                return Memory::Shared(bytes);
            }
            let carry = carve(scratch, bytes.len());
            carry.copy_from_slice(bytes);
            Memory::Own(carry)
        }));
        table.extend(self.runner.constant_memory());
        table.extend(self.own.iter().map(|&bytes| Memory::Own(carve(scratch, bytes))));
    }

    /// Runs the region once. Its outputs go to their spares, and its carries replace the old ones.
    #[inline]
    fn step(&self, cpu: Cpu, table: &mut [Memory<'_>], scratch: &mut [u8]) -> Result<()> {
        let spares = table.len() - self.moves.len();
        let lend_outputs = |table: &mut [Memory<'_>]| {
            for (index, step) in self.moves.iter().enumerate().skip(self.carries) {
                if let Move::Swap(place) = *step {
                    table.swap(place, spares + index);
                }
            }
        };
        lend_outputs(table);
        self.runner.steps(cpu, &self.binding, table, scratch)?;
        let (places, targets) = table.split_at_mut(spares);
        for (step, target) in self.moves.iter().zip(targets) {
            match (step, target) {
                (Move::Bytes(place, run), Memory::Own(target)) => {
                    target.copy_from_slice(&places[*place].bytes()[run.clone()]);
                }
                (Move::View(place, width, layout), Memory::Own(target)) => {
                    engine::copy(cpu, *width, places[*place].bytes(), layout, target)?;
                }
                _ => {}
            }
        }
        lend_outputs(table);
        for (index, step) in self.moves[..self.carries].iter().enumerate() {
            match *step {
                Move::Stays => {}
                Move::Swap(place) => table.swap(index, place),
                Move::Bytes(..) | Move::View(..) => table.swap(index, spares + index),
            }
        }
        Ok(())
    }
}

impl Flow {
    fn run_in<'a>(
        &'a self,
        cpu: Cpu,
        table: &mut Vec<Memory<'a>>,
        inputs: &[&'a [u8]],
        outputs: &'a mut [&mut [u8]],
        mut scratch: &'a mut [u8],
    ) -> Result<()> {
        let operand = |index: usize| &inputs[index][self.operands[index].clone()];
        let (first, (carries, sequences)) = (self.kind.steering(), self.kind.loop_counts());
        let frame = &self.frames[usize::from(self.kind == ControlKind::Cond && operand(0) == [0])];
        frame.open(table, (first..inputs.len()).map(operand), &mut scratch);
        let (last, stacked) = outputs.split_at_mut(carries);
        let spares = table.len() - frame.moves.len() + carries;
        if let ControlKind::While(_) = self.kind {
            let mut goes_on = operand(0) != [0];
            while goes_on {
                frame.step(cpu, table, scratch)?;
                goes_on = table[spares].bytes() != [0];
            }
        } else {
            let backwards = matches!(self.kind, ControlKind::Scan { backwards: true, .. });
            let mut rests: SmallVec<[&mut [u8]; 16]> =
                stacked.iter_mut().map(|x| &mut **x).collect();
            for step in 0..self.steps {
                let position = if backwards { self.steps - 1 - step } else { step };
                for (index, sequence) in table.iter_mut().enumerate().skip(carries).take(sequences)
                {
                    let len = frame.arguments[index];
                    *sequence = Memory::Shared(&operand(first + index)[position * len..][..len]);
                }
                let outputs = rests.iter_mut().zip(&frame.results[carries..]);
                for ((rest, &len), spare) in outputs.zip(&mut table[spares..]) {
                    let part = match backwards {
                        true => rest.split_off_mut(position * len..),
                        false => rest.split_off_mut(..len),
                    };
                    *spare = Memory::Own(part.expect("an output has room for each step"));
                }
                frame.step(cpu, table, scratch)?;
            }
        }
        last.iter_mut()
            .zip(table)
            .for_each(|(output, carry)| output.copy_from_slice(carry.bytes()));
        Ok(())
    }
}

impl Routine for Flow {
    fn scratch(&self) -> usize {
        self.frames.iter().map(Frame::scratch).max().unwrap_or(0)
    }

    fn run(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        scratch: &mut [u8],
    ) -> Result<()> {
        if let ControlKind::Derived { inputs: first, .. } = self.kind {
            let given = inputs.iter().zip(&self.operands).skip(first);
            outputs
                .iter_mut()
                .zip(given)
                .for_each(|(y, (x, run))| y.copy_from_slice(&x[run.clone()]));
            return Ok(());
        }
        let mut kept = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let mut table = emptied(mem::take(&mut *kept));
        let outcome = self.run_in(cpu, &mut table, inputs, outputs, scratch);
        *kept = emptied(table);
        outcome
    }
}

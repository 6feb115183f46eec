//! Probes, checks, and a user's own operations. Their operands are contiguous.

use std::{
    fmt::Debug,
    io::{self, Write},
    ops::Range,
};

use lawgrad_ir::{Custom, Effect, Error, KernelInput, KernelOutput, Result, Type};
use lawgrad_runtime::Cpu;
use lawgrad_storage::Storage;
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::task::Operand;

/// A step that is not a kernel.
pub(crate) trait Routine: Debug + Send + Sync {
    /// The bytes of working memory that it needs.
    fn scratch(&self) -> usize {
        0
    }

    fn run(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        scratch: &mut [u8],
    ) -> Result<()>;
}

/// Where the bytes of a contiguous operand lie in its memory.
pub(crate) fn byte_range((dtype, layout): Operand<'_>) -> Range<usize> {
    let elements = layout.contiguous_range().filter(|_| layout.count() > 0).unwrap_or_default();
    elements.start * dtype.size()..elements.end * dtype.size()
}

fn placed(operand: Operand<'_>) -> (Type<usize>, Range<usize>) {
    (Type::new(operand.0, operand.1.shape().clone()), byte_range(operand))
}

#[derive(Debug)]
pub(crate) struct Effectful {
    effect: Effect,
    operand: (Type<usize>, Range<usize>),
}

impl Effectful {
    pub(crate) fn new(effect: &Effect, operand: Operand<'_>) -> Self {
        Self { effect: effect.clone(), operand: placed(operand) }
    }
}

impl Routine for Effectful {
    fn run(&self, _: Cpu, inputs: &[&[u8]], _: &mut [&mut [u8]], _: &mut [u8]) -> Result<()> {
        let (ty, bytes) = (&self.operand.0, &inputs[0][self.operand.1.clone()]);
        match &self.effect {
            Effect::Probe(label) => {
                let tensor =
                    HostTensor::from_storage(&ty.shape, Storage::from_bytes(ty.dtype, bytes)?)?;
                // One write keeps the line whole, and nobody to read it is no reason to fail.
                _ = io::stderr().write_all(format!("{label}: {ty} = {tensor}\n").as_bytes());
                Ok(())
            }
            Effect::Check(code, message) if bytes.contains(&0) => Err(Error::new(*code, message)),
            Effect::Check(..) => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct UserKernel {
    op: Custom,
    operands: Vec<(Type<usize>, Range<usize>)>,
    results: Vec<Type<usize>>,
}

impl UserKernel {
    pub(crate) fn new(op: &Custom, operands: &[Operand<'_>], results: &[Type<usize>]) -> Self {
        let operands = operands.iter().copied().map(placed).collect();
        Self { op: op.clone(), operands, results: results.to_vec() }
    }
}

impl Routine for UserKernel {
    fn run(&self, _: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]], _: &mut [u8]) -> Result<()> {
        let inputs = self.operands.iter().zip(inputs).map(|((ty, range), bytes)| KernelInput {
            dtype: ty.dtype,
            shape: ty.shape.dims(),
            bytes: &bytes[range.clone()],
        });
        let outputs = self.results.iter().zip(outputs).map(|(ty, bytes)| {
            bytes.fill(0);
            KernelOutput { dtype: ty.dtype, shape: ty.shape.dims(), bytes }
        });
        let inputs: SmallVec<[_; 4]> = inputs.collect();
        self.op.run(&inputs, &mut outputs.collect::<SmallVec<[_; 4]>>())
    }
}

//! A call on tensors: replayed if this thread has compiled it, and otherwise recorded and computed.

use std::{array, hash::Hash};

use lawgrad_ir::{Number, Op, Result};
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::{
    Tensor,
    arguments::Given,
    interpreter::Interpreter,
    recording::{Caller, Operation, Trace, attempt},
    replay::{self, Excerpt, Key},
};

/// An operation with its arguments, which are added in the order in which it records them.
///
/// Everything that the recording depends on must be added, since a call with the same name and
/// arguments is not recorded again.
pub(crate) struct Call<'a> {
    pub(crate) trace: Trace,
    key: Key,
    operands: SmallVec<[&'a HostTensor; 4]>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(caller: Caller, name: &str) -> Self {
        let mut key = Key::default();
        name.hash(&mut key);
        Self { trace: Trace::new(caller, None), key, operands: SmallVec::new() }
    }

    #[inline]
    pub(crate) fn parameter(&mut self, parameter: impl Hash) {
        parameter.hash(&mut self.key);
    }

    pub(crate) fn operand(&mut self, given: Given<'a>) {
        match given {
            Given::Tensor(Tensor(tensor)) => {
                self.parameter(0u8);
                self.key.tensor(tensor);
                self.operands.push(tensor);
            }
            Given::Number(Number::Whole(number)) => self.parameter((1u8, number)),
            Given::Number(Number::Real(number)) => self.parameter((2u8, number.to_bits())),
            Given::Value(_) | Given::Dim(_) => {
                unreachable!("a tensor's operands are tensors and numbers")
            }
        }
    }

    pub(crate) fn operands(&mut self, given: impl ExactSizeIterator<Item = Given<'a>>) {
        self.parameter(given.len());
        given.for_each(|given| self.operand(given));
    }

    /// The results of `operation`, which records this call.
    pub(crate) fn compute<const N: usize>(
        &mut self,
        operation: &mut Operation<'_, N>,
    ) -> Result<[Tensor; N]> {
        self.parameter(N);
        if let Some(results) = replay::replay(&self.key, &self.operands) {
            return Ok(tensors(results));
        }
        let terms = attempt(&self.trace, operation);
        self.trace.builder.status()?;
        let results: SmallVec<[_; 2]> = terms.iter().filter_map(|term| term.var()).collect();
        let compiled = {
            // The arguments are recorded first, so any later constant is the operation's own.
            let graph = self.trace.builder.graph();
            let constants = graph.nodes().iter().filter(|node| matches!(node.op, Op::Constant(_)));
            let given = constants.map(|node| node.result()).zip(self.operands.iter().copied());
            replay::consider(&self.key, &Excerpt::new(&graph, given.collect(), &results))
        };
        if let Some(results) = compiled {
            return Ok(tensors(results));
        }
        let interpreter = Interpreter::default();
        let results = terms.iter().map(|&term| Ok(interpreter.tensor(term)?.0));
        results.collect::<Result<SmallVec<[_; 1]>>>().map(tensors)
    }
}

fn tensors<const N: usize>(results: impl IntoIterator<Item = HostTensor>) -> [Tensor; N] {
    let mut results = results.into_iter();
    array::from_fn(|_| results.next().map_or_else(Tensor::stand_in, Tensor))
}

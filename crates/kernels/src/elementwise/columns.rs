//! Cheap f32 arithmetic of long rows with a column, as in `x - mean` or an outer product.
//!
//! A column's element is the same all along a row, so it serves as a constant of a chain, where a
//! strip would have to be filled with it.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_runtime::Cpu;
use lawgrad_storage::DType;
use smallvec::SmallVec;

use super::{
    Code, Origin, Walk,
    chain::{self, Link, MAX_BLOCK, MAX_OPERANDS, Step},
    code::{Action, Place},
};
use crate::axes::position;

/// The most links, which are copied for each row.
const MAX_LINKS: usize = 8;

/// A loop that is one chain, each of whose operands is a contiguous row or a column.
#[derive(Clone, Debug)]
pub(super) struct Columns {
    links: SmallVec<[Link; MAX_LINKS]>,
    /// The input that each operand is. The first is a row.
    inputs: SmallVec<[usize; MAX_OPERANDS]>,
}

impl Columns {
    pub(super) fn new(code: &Code, walk: &Walk) -> Option<Self> {
        let ([instruction], &[output]) = (&code.instructions[..], &code.formula.outputs[..]) else {
            return None;
        };
        if walk.row_len() < MAX_BLOCK || code.formula.dtype(output) != DType::F32 {
            return None;
        }
        let inputs = instruction.args.iter().map(|arg| match arg.place {
            Place::Input(input) => Some(input),
            _ => None,
        });
        let mut inputs: SmallVec<[_; MAX_OPERANDS]> = inputs.collect::<Option<_>>()?;
        let step = |input: usize| walk.inputs[input].strides.last().copied();
        let links = match (&instruction.action, code.formula.origin(output), &inputs[..]) {
            (Action::Chain(links), ..) if links.len() <= MAX_LINKS => links[..].into(),
            (Action::Call(_), Origin::Call { function: Some(function), .. }, &[first, _]) => {
                let held = usize::from(step(first) == Some(0));
                inputs.swap(0, held);
                let step = Step::of(function, held).filter(|step| step.takes(None))?;
                [Link::Operand(step, 1)][..].into()
            }
            _ => return None,
        };
        let suits = step(inputs[0]) == Some(1)
            && inputs.iter().all(|&input| matches!(step(input), Some(0 | 1)))
            && inputs.iter().any(|&input| step(input) == Some(0));
        suits.then_some(Self { links, inputs })
    }

    /// Computes the elements `range`, with which `out` starts.
    pub(super) fn run(
        &self,
        cpu: Cpu,
        walk: &Walk,
        inputs: &[&[u8]],
        range: Range<usize>,
        out: &mut [u8],
    ) {
        let (mut rest, mut start) = (cast_slice_mut::<u8, f32>(out), range.start);
        let mut links = self.links.clone();
        while start < range.end {
            let out;
            let len = (walk.row_len() - start % walk.row_len()).min(range.end - start);
            (out, rest) = rest.split_at_mut(len);
            let mut operands: [&[f32]; MAX_OPERANDS] = [&[]; MAX_OPERANDS];
            for (operand, &input) in operands.iter_mut().zip(&self.inputs) {
                let access = &walk.inputs[input];
                let first = position(&walk.sizes, &access.strides, access.offset, start);
                *operand = &cast_slice(inputs[input])[first..];
            }
            for (link, &given) in links.iter_mut().zip(&self.links) {
                if let Link::Operand(step, index) = given
                    && walk.inputs[self.inputs[usize::from(index)]].strides.last() == Some(&0)
                {
                    *link = Link::Constant(step, operands[usize::from(index)][0]);
                    // No link reads it now, but every operand must be as long as the output.
                    operands[usize::from(index)] = operands[0];
                }
            }
            chain::run(cpu, &links, &operands[..self.inputs.len()], out);
            start += len;
        }
    }
}

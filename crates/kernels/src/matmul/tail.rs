//! Epilogues that a tile applies without leaving its registers: `product * scale + addend`, each
//! part optional, and then a relu or the gate of a relu's gradient. They cover a bias, a residual
//! and a step of gradient descent.

use bytemuck::{cast_slice, pod_read_unaligned};
use lawgrad_shape::Layout;
use lawgrad_storage::{DType, Scalar};

use super::{
    finish::{Finish, Rows},
    tile::Lane,
};
use crate::{
    Cell, Formula, Function, axes,
    elementwise::Origin,
    functions::{ADD, LE, MUL, RELU, SELECT, SUB},
};

/// An input of the epilogue whose rows are contiguous and evenly spaced, or that is one element.
#[derive(Clone, Copy, Debug)]
struct Source {
    input: usize,
    offset: usize,
    step: usize,
}

#[derive(Clone, Copy, Debug)]
enum Scale {
    Constant(Scalar),
    Input(Source),
}

/// A [`Finish`] without its data.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tail {
    scale: Option<Scale>,
    /// `x - p * s` has the bits of `x + p * -s`.
    subtract: bool,
    accumulate: bool,
    addend: Option<Source>,
    relu: bool,
    gate: Option<Source>,
}

/// Recognises a tail in a formula whose `inputs` have rows of `columns`.
struct Matcher<'a> {
    formula: &'a Formula,
    inputs: &'a [Layout],
    columns: usize,
}

impl Tail {
    pub(super) fn find(formula: &Formula, inputs: &[Layout], columns: usize) -> Option<Self> {
        let &[output] = &formula.outputs[..] else { return None };
        Matcher { formula, inputs, columns }.activated(output)
    }

    /// Whether it stores the product as it is.
    pub(super) fn is_plain(&self) -> bool {
        matches!(
            self,
            Self {
                scale: None,
                subtract: false,
                accumulate: false,
                addend: None,
                relu: false,
                gate: None
            }
        )
    }

    pub(super) fn with_data<'a, T: Lane>(&self, inputs: &[&'a [u8]]) -> Finish<'a, T> {
        let rows = |Source { input, offset, step }| Rows {
            cells: &cast_slice(inputs[input])[offset..],
            step,
        };
        let scale = self.scale.map(|scale| match scale {
            Scale::Constant(value) => pod_read_unaligned::<T>(value.bytes()),
            Scale::Input(source) => rows(source).cells[0],
        });
        Finish {
            earlier: None,
            scale: if self.subtract { Some(-scale.unwrap_or(true.into())) } else { scale },
            accumulate: self.accumulate,
            addend: self.addend.map(rows),
            relu: self.relu,
            gate: self.gate.map(rows),
        }
    }
}

impl Matcher<'_> {
    fn activated(&self, cell: Cell) -> Option<Tail> {
        let is_zero =
            |cell| matches!(self.formula.origin(cell), Origin::Constant(c) if c.bits() == 0);
        match (self.call(cell, &RELU), self.call(cell, &SELECT)) {
            (Some(&[sum]), _) => Some(Tail { relu: true, ..self.sum(sum)? }),
            (_, Some(&[closed, then, sum])) => {
                let &[gate, bound] = self.call(closed, &LE)? else { return None };
                let alike = self.formula.dtype(gate) == self.formula.dtype(sum);
                let gate = self.rows(gate).filter(|_| alike && is_zero(then) && is_zero(bound))?;
                Some(Tail { gate: Some(gate), ..self.sum(sum)? })
            }
            _ => self.sum(cell),
        }
    }

    fn sum(&self, cell: Cell) -> Option<Tail> {
        let plus = |term, other| match self.formula.origin(other) {
            Origin::Previous(0) => Some(Tail { accumulate: true, ..self.scaled(term)? }),
            _ => Some(Tail { addend: Some(self.rows(other)?), ..self.scaled(term)? }),
        };
        match (self.call(cell, &ADD), self.call(cell, &SUB)) {
            (Some(&[x, y]), _) => plus(x, y).or_else(|| plus(y, x)),
            (_, Some(&[x, y])) if matches!(self.formula.dtype(y), DType::F32 | DType::F64) => {
                Some(Tail { subtract: true, ..plus(y, x)? })
            }
            _ => self.scaled(cell),
        }
    }

    fn scaled(&self, cell: Cell) -> Option<Tail> {
        let is_product = |cell| matches!(self.formula.origin(cell), Origin::Product);
        let factor = match self.call(cell, &MUL) {
            None => return is_product(cell).then(Tail::default),
            Some(&[product, factor] | &[factor, product]) if is_product(product) => factor,
            Some(_) => return None,
        };
        let scale = match *self.formula.origin(factor) {
            Origin::Constant(value) => Scale::Constant(value),
            Origin::Input(input) if self.inputs[input].span().len() == 1 => {
                Scale::Input(Source { input, offset: self.inputs[input].offset(), step: 0 })
            }
            _ => return None,
        };
        Some(Tail { scale: Some(scale), ..Tail::default() })
    }

    fn call(&self, cell: Cell, wanted: &Function) -> Option<&[Cell]> {
        match self.formula.origin(cell) {
            Origin::Call { function: Some(function), args, .. } if *function == wanted => {
                Some(args)
            }
            _ => None,
        }
    }

    fn rows(&self, cell: Cell) -> Option<Source> {
        let &Origin::Input(input) = self.formula.origin(cell) else { return None };
        let layout = &self.inputs[input];
        let (sizes, strides) = axes::merge(layout.shape(), &[layout.strides()]);
        let step = match (&sizes[..], &strides[0][..]) {
            ([_], [1]) => self.columns,
            (&[_, row], &[step, 1]) if row == self.columns => step.try_into().ok()?,
            _ => return None,
        };
        Some(Source { input, offset: layout.offset(), step })
    }
}

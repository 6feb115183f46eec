//! A program compiled for one set of operand layouts, as eager calls want it: every operand is read
//! where it lies, and no working memory stays between runs.

use lawgrad_ir::{Error, Program, Result, code};
use lawgrad_shape::{Layout, Shape};
use lawgrad_tensor_core::HostTensor;

use crate::{evaluate, runner::Runner};

/// The most working memory that is kept, since less is quicker to keep than to ask for.
const KEPT_BYTES: usize = 4 << 10;

/// A program without state, compiled for inputs of fixed sizes and strides.
#[derive(Debug)]
pub struct Specialized {
    runner: Runner,
    /// The layout of each input from the lowest of its cells, and the run of memory from there on.
    inputs: Vec<(Layout, Shape)>,
}

impl Specialized {
    /// Compiles `program` for inputs that have these `layouts`, at any offset.
    pub fn compile(program: &Program, layouts: &[&Layout]) -> Result<Self> {
        let (mut inputs, mut orders, mut ordered) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &layout) in layouts.iter().enumerate() {
            let (shape, span) = (layout.shape().clone(), layout.span());
            let own = Layout::from_parts(shape, layout.strides(), layout.offset() - span.start)?;
            let order = own.memory_order();
            if own.is_contiguous() || own.is_broadcast() || order.is_identity() {
                ordered.push(own.clone());
            } else {
                ordered.push(own.permute(&order)?);
                orders.push((index, order));
            }
            inputs.push((own, Shape::new(&[span.len()])?));
        }
        let permuted = match orders.is_empty() {
            true => program.clone(),
            false => lawgrad_compiler::permute_arguments(program, &orders)?,
        };
        let fold = |op: &_, operands: &[&HostTensor]| evaluate(op, operands).ok();
        let plan = lawgrad_compiler::compile_for(&permuted, &ordered, &fold)?;
        Ok(Self { runner: Runner::new(plan, KEPT_BYTES)?, inputs })
    }

    /// The outputs for `inputs`, which have the layouts that it was compiled for.
    pub fn run(&self, inputs: &[&HostTensor]) -> Result<Vec<HostTensor>> {
        let mut tensors = Vec::with_capacity(inputs.len() + self.runner.plan().results.len());
        for (input, (layout, run)) in inputs.iter().zip(&self.inputs) {
            let given = input.layout();
            if (given.dims(), given.strides()) != (layout.dims(), layout.strides()) {
                return Err(misfit());
            }
            let first = given.offset() - layout.offset();
            tensors.push(input.view(Layout::from_parts(run.clone(), &[1], first)?)?);
        }
        if inputs.len() != self.inputs.len() {
            return Err(misfit());
        }
        self.runner.run(&mut tensors).map(|()| tensors)
    }
}

#[cold]
fn misfit() -> Error {
    Error::new(code::ARGUMENT_TYPE, "a run needs inputs of the layouts that it was compiled for")
}

//! Computes recorded nodes one by one, without compiling.

use std::{cell::RefCell, panic::Location};

use lawgrad_cpu::evaluate_all;
use lawgrad_ir::{Graph, Op, Result, Term, Var};
use lawgrad_tensor_core::HostTensor;
use smallvec::{SmallVec, smallvec};

use crate::{Tensor, Tree, Value, recording::Trace};

/// Calls `function` on `inputs`, computing each value as it is made.
///
/// It runs model code on real data with no compilation, and gives an expression one `?`. The results
/// have the bits that a compiled program gives. Every value lives until `function` returns.
///
/// ```
/// use lawgrad_ops::{Tensor, eager};
///
/// let x = Tensor::from_array([[1f32, -2.0], [3.0, 4.0]])?;
/// let y = eager(&x, |x| (x.relu() * 2).sum(0))?;
/// assert_eq!(y.to_vec::<f32>()?, [8.0, 8.0]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn eager<I: Tree<Tensor>, O: Tree<Value>>(
    inputs: &I,
    function: impl FnOnce(I::With<Value>) -> O,
) -> Result<O::With<Tensor>> {
    Trace::new(Location::caller(), Some(Interpreter::default())).open(|trace| {
        let outputs =
            function(inputs.map_leaves(&mut |x| trace.value(trace.builder.constant(x.0.clone()))));
        let interpreter = trace.interpreter.as_ref().expect("the trace was made with one");
        let tensors = outputs.map_leaves(&mut |&value| {
            interpreter.tensor(trace.term(value)).unwrap_or_else(|_| Tensor::stand_in())
        });
        trace.builder.status().map(|()| tensors)
    })
}

/// The data of each variable that has been computed.
#[derive(Debug, Default)]
pub(crate) struct Interpreter(RefCell<Vec<Option<HostTensor>>>);

impl Interpreter {
    /// Computes `term` and what it needs. The builder keeps any error.
    pub(crate) fn force(&self, term: Term<'_>) {
        let builder = term.builder();
        if let Some(var) = term.var().filter(|_| !builder.has_failed()) {
            let outcome = self.run(&builder.graph(), var);
            outcome.unwrap_or_else(|error| _ = builder.fail(error));
        }
    }

    /// The data of `term`, or its builder's first error.
    pub(crate) fn tensor(&self, term: Term<'_>) -> Result<Tensor> {
        self.force(term);
        term.builder().status()?;
        let data = term.var().and_then(|var| self.0.borrow()[var.index()].clone());
        Ok(Tensor(data.expect("a builder with no error has no stand-ins")))
    }

    fn run(&self, graph: &Graph, goal: Var) -> Result<()> {
        let mut data = self.0.borrow_mut();
        data.resize(graph.var_count(), None);
        let mut wanted: SmallVec<[Var; 16]> = smallvec![goal];
        while let Some(var) = wanted.pop() {
            let node = graph.node_of(var);
            let missing = |var: &Var| data[var.index()].is_none();
            if !missing(&var) {
                continue;
            }
            if node.args.iter().any(missing) {
                wanted.push(var);
                wanted.extend(node.args.iter().copied().rev().filter(missing));
                continue;
            }
            let results = match &node.op {
                Op::Constant(tensor) => smallvec![tensor.clone()],
                Op::Apply(primitive) => {
                    let operands = node.args.iter().filter_map(|var| data[var.index()].as_ref());
                    let operands: SmallVec<[_; 4]> = operands.collect();
                    let results =
                        primitive.at(|_| None).and_then(|op| evaluate_all(&op, &operands));
                    results.map_err(|error| error.blaming(&node.origin))?
                }
                Op::Input => return Err(lawgrad_ir::escaped()),
            };
            node.results().zip(results).for_each(|(var, tensor)| data[var.index()] = Some(tensor));
        }
        Ok(())
    }
}

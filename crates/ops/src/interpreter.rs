//! Computes what an eager trace records, with no sizes or types given beforehand.

use std::{cell::RefCell, panic::Location};

use lawgrad_cpu::evaluate_all;
use lawgrad_ir::{Builder, Graph, Op, Result, Term, Var};
use lawgrad_tensor_core::HostTensor;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use crate::{Tensor, Tree, Value, recording::Trace, replay::Excerpt};

/// Calls `function` on `inputs`, and computes its results.
///
/// It runs model code on real data with no types to declare, and gives an expression one `?`. The
/// results have the bits that a compiled program gives, and an error is the first that computing each
/// value in turn would meet, even one that no result needs.
///
/// A value is computed when its data is needed: by an effect, or when `function` returns. So work on
/// large tensors, and work that a thread repeats, is fused as a compiled program's is.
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
        let mut results = SmallVec::<[Var; 4]>::new();
        outputs.for_each_leaf(&mut |&value| results.extend(trace.term(value).var()));
        interpreter.finish(&trace.builder, &results);
        let tensors = outputs.map_leaves(&mut |&value| {
            interpreter.tensor(trace.term(value)).unwrap_or_else(|_| Tensor::stand_in())
        });
        trace.builder.status().map(|()| tensors)
    })
}

#[derive(Debug, Default)]
pub(crate) struct Interpreter {
    /// That of each variable that has been computed.
    data: RefCell<Vec<Option<HostTensor>>>,
    /// The values whose errors have not been looked for yet.
    unchecked: RefCell<Vec<Var>>,
}

impl Interpreter {
    /// Notes that the user has `term`, so that its errors are raised.
    pub(crate) fn note(&self, term: Term<'_>) {
        self.unchecked.borrow_mut().extend(term.var());
    }

    /// The nodes that the unchecked values need, that some data makes fail, and that have not run.
    fn take_fallible(&self, graph: &Graph) -> Vec<Var> {
        let (data, mut wanted) = (self.data.borrow(), self.unchecked.take());
        let (mut seen, mut fallible) = (FxHashSet::default(), Vec::new());
        while let Some(var) = wanted.pop() {
            let node = graph.node_of(var);
            if data.get(var.index()).is_none_or(Option::is_none) && seen.insert(node.result()) {
                fallible.extend(graph.can_fail(node).then_some(node.result()));
                wanted.extend(&node.args);
            }
        }
        fallible.sort_unstable();
        fallible
    }

    /// Computes `goals` in turn. They were recorded before any error that `builder` has, so an error
    /// of theirs takes its place.
    fn run_all(&self, builder: &Builder, goals: &[Var]) {
        let outcome = goals.iter().try_for_each(|&goal| self.run(&builder.graph(), goal));
        if let Err(error) = outcome {
            builder.take_error();
            builder.fail(error);
        }
    }

    /// Raises the errors of every value, and computes `results` by a plan if they have earned one.
    fn finish(&self, builder: &Builder, results: &[Var]) {
        let fallible = self.take_fallible(&builder.graph());
        let goals = [results, &fallible].concat();
        if builder.has_failed() || self.run_planned(&builder.graph(), &goals).is_none() {
            self.run_all(builder, &fallible);
        }
    }

    fn run_planned(&self, graph: &Graph, goals: &[Var]) -> Option<()> {
        let mut data = self.data.borrow_mut();
        data.resize(graph.var_count(), None);
        let mut given = SmallVec::new();
        for node in graph.nodes() {
            match &node.op {
                Op::Constant(tensor) => given.push((node.result(), tensor)),
                _ => given.extend(
                    node.results().filter_map(|var| Some((var, data[var.index()].as_ref()?))),
                ),
            }
        }
        let tensors = Excerpt::new(graph, given, goals).run()?;
        goals.iter().zip(tensors).for_each(|(var, tensor)| data[var.index()] = Some(tensor));
        Some(())
    }

    /// Computes `term` and what it needs, after whatever might fail before it. The builder keeps any
    /// error.
    pub(crate) fn force(&self, term: Term<'_>) {
        let builder = term.builder();
        if let Some(var) = term.var().filter(|_| !builder.has_failed()) {
            let fallible = self.take_fallible(&builder.graph());
            self.run_all(builder, &fallible);
            if !builder.has_failed() {
                self.run_all(builder, &[var]);
            }
        }
    }

    /// The data of `term`, or its builder's first error.
    pub(crate) fn tensor(&self, term: Term<'_>) -> Result<Tensor> {
        self.force(term);
        term.builder().status()?;
        let data = term.var().and_then(|var| self.data.borrow()[var.index()].clone());
        Ok(Tensor(data.expect("a builder with no error has no stand-ins")))
    }

    fn run(&self, graph: &Graph, goal: Var) -> Result<()> {
        let mut data = self.data.borrow_mut();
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

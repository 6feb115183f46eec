//! Carries tangents forward through a graph, and cotangents backward.
//!
//! `None` is a tangent that is known to be zero. It is never multiplied, so a path that does not
//! exist cannot turn an infinity into NaN.

use std::collections::HashMap;

use lawgrad_ir::{Builder, Error, Node, Result, Term, Var, code};
use smallvec::SmallVec;

use crate::{tangent, transpose};

/// One for each operand or result of a node.
pub(crate) type Each<T> = SmallVec<[T; 3]>;

/// A tangent for each result of a node, or a cotangent for each operand.
pub(crate) type Derivatives<'b> = Each<Option<Term<'b>>>;

/// What will become of the tangents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Run,
    /// They may use fused operations that have a transpose and no kernel.
    Transpose,
}

/// The tangent of each of `outputs`, given pairs of an input and its tangent.
///
/// An input may be any term, and then counts as independent of the others. Only floats have
/// derivatives; the rest get `+0.0`. Errors are kept by the builder.
pub fn jvp<'b>(inputs: &[(Term<'b>, Term<'b>)], outputs: &[Term<'b>]) -> Vec<Term<'b>> {
    let tangents =
        if check(inputs) { forward(Mode::Run, inputs, outputs) } else { vec![None; outputs.len()] };
    or_zeros(tangents, outputs)
}

/// The cotangent of each of `inputs`, given pairs of an output and its cotangent.
///
/// See [`jvp`] for what may be an input.
pub fn vjp<'b>(inputs: &[Term<'b>], outputs: &[(Term<'b>, Term<'b>)]) -> Vec<Term<'b>> {
    let Some(builder) = inputs.first().map(|input| input.builder()).filter(|_| check(outputs))
    else {
        return inputs.iter().map(|input| input.zeros()).collect();
    };
    let mut placeholders = HashMap::new();
    let mut seed = |input: Term<'b>| {
        *placeholders.entry(input.var()).or_insert_with(|| builder.placeholder(input.ty()))
    };
    let seeds: Vec<_> = inputs.iter().map(|&input| (input, seed(input))).collect();
    let (primals, cotangents): (Vec<_>, Vec<_>) = outputs.iter().copied().unzip();
    let tangents = forward(Mode::Transpose, &seeds, &primals).into_iter().zip(cotangents);
    let ends: Vec<_> =
        tangents.filter_map(|(tangent, cotangent)| Some((tangent?, cotangent))).collect();
    let starts: Vec<_> = seeds.iter().map(|seed| seed.1).collect();
    or_zeros(backward(&starts, &ends), inputs)
}

/// Whether the members of each pair have one type.
fn check(pairs: &[(Term<'_>, Term<'_>)]) -> bool {
    pairs.iter().all(|(value, derivative)| {
        if value.ty() != derivative.ty() {
            let error =
                Error::new(code::NOT_DIFFERENTIABLE, "a tangent needs the type of its value");
            value.builder().fail(error.note("value", value.ty()).note("tangent", derivative.ty()));
        }
        !value.builder().has_failed()
    })
}

fn or_fail<'b>(builder: &Builder, derivatives: Result<Derivatives<'b>>) -> Derivatives<'b> {
    derivatives.map_err(|error| builder.fail(error)).unwrap_or_default()
}

fn or_zeros<'b>(derivatives: Vec<Option<Term<'b>>>, values: &[Term<'b>]) -> Vec<Term<'b>> {
    let pairs = derivatives.into_iter().zip(values);
    pairs.map(|(derivative, value)| derivative.unwrap_or_else(|| value.zeros())).collect()
}

/// Something known of some of the variables from one node on, so that work on a late part of a large
/// graph costs only that part.
struct Table<T> {
    first: usize,
    cells: Vec<Option<T>>,
}

impl<T: Copy> Table<T> {
    fn get(&self, var: Option<Var>) -> Option<T> {
        *self.cells.get(var?.index().checked_sub(self.first)?)?
    }

    fn set(&mut self, var: Option<Var>, value: Option<T>) {
        let index = var.and_then(|var| var.index().checked_sub(self.first));
        if let Some(cell) = index.and_then(|index| self.cells.get_mut(index)) {
            *cell = value;
        }
    }
}

/// The nodes from the earliest of `starts` on that `ends` need, and an empty table over them.
fn between<'b, T: Clone>(
    builder: &Builder,
    starts: impl Iterator<Item = Term<'b>>,
    ends: impl Iterator<Item = Term<'b>>,
) -> (Vec<usize>, Table<T>) {
    let own = |term: Term<'_>| builder.own(term);
    let (first, ends) = (starts.filter_map(own).min(), ends.filter_map(own).collect::<Vec<_>>());
    let graph = builder.graph();
    let nodes = first.map_or(Vec::new(), |first| graph.needed(graph.maker(first), ends));
    let first = first.map_or(graph.var_count(), Var::index);
    (nodes, Table { first, cells: vec![None; graph.var_count() - first] })
}

/// Runs `rule` on a copy of node `index` and its operands, at the node's location.
fn at_node<'b, R>(
    builder: &'b Builder,
    index: usize,
    rule: impl FnOnce(&Node, &[Term<'b>]) -> R,
) -> R {
    let node = builder.graph().nodes()[index].clone();
    let operands: Each<_> = node.args.iter().map(|&var| builder.term(var)).collect();
    builder.with_origin(node.origin.clone(), || rule(&node, &operands))
}

pub(crate) fn forward<'b>(
    mode: Mode,
    inputs: &[(Term<'b>, Term<'b>)],
    outputs: &[Term<'b>],
) -> Vec<Option<Term<'b>>> {
    let Some(builder) = outputs.first().map(|output| output.builder()) else { return Vec::new() };
    let (nodes, mut tangents) =
        between(builder, inputs.iter().map(|input| input.0), outputs.iter().copied());
    for &(input, tangent) in inputs.iter().filter(|input| input.0.dtype().is_float()) {
        tangents.set(input.var(), Some(tangent));
    }
    for index in nodes.into_iter().take_while(|_| !builder.has_failed()) {
        at_node(builder, index, |node, operands| {
            let known: Each<_> =
                operands.iter().map(|operand| tangents.get(operand.var())).collect();
            let results: Each<_> = node.results().map(|var| builder.term(var)).collect();
            let wanted = |y: &Term<'_>| y.dtype().is_float() && tangents.get(y.var()).is_none();
            let wanted: Each<_> = results.iter().map(wanted).collect();
            let applies = wanted.contains(&true) && known.iter().any(Option::is_some);
            let Some(primitive) = node.primitive().filter(|_| applies) else { return };
            let found =
                or_fail(builder, tangent::rule(mode, primitive, operands, &results, &known));
            for ((result, tangent), _) in results.iter().zip(found).zip(wanted).filter(|x| x.1) {
                tangents.set(result.var(), tangent);
            }
        });
    }
    outputs.iter().map(|output| tangents.get(output.var())).collect()
}

/// Transposes the linear map from `starts` to the first of each pair in `ends`, and applies that to
/// the second.
pub(crate) fn backward<'b>(
    starts: &[Term<'b>],
    ends: &[(Term<'b>, Term<'b>)],
) -> Vec<Option<Term<'b>>> {
    let Some(builder) = starts.first().map(|start| start.builder()) else { return Vec::new() };
    // A variable in the table is linear, and has the sum of its cotangents so far.
    let (mut nodes, mut sums) =
        between::<Option<Term<'b>>>(builder, starts.iter().copied(), ends.iter().map(|end| end.0));
    starts.iter().for_each(|start| sums.set(start.var(), Some(None)));
    nodes.retain(|&index| {
        let graph = builder.graph();
        let node = &graph.nodes()[index];
        let linear = node.args.iter().any(|&var| sums.get(Some(var)).is_some());
        node.results().filter(|_| linear).for_each(|var| sums.set(Some(var), Some(None)));
        linear
    });
    let add = |sums: &mut Table<Option<Term<'b>>>, to: Term<'b>, cotangent: Term<'b>| {
        let sum = sums.get(to.var()).flatten().map_or(cotangent, |sum| sum + cotangent);
        sums.set(to.var(), Some(Some(sum)));
    };
    for &(end, cotangent) in ends {
        if sums.get(end.var()).is_some() {
            add(&mut sums, end, cotangent);
        }
    }
    for index in nodes.into_iter().rev().take_while(|_| !builder.has_failed()) {
        at_node(builder, index, |node, operands| {
            let known: Each<_> = node.results().map(|var| sums.get(Some(var)).flatten()).collect();
            let Some(primitive) = node.primitive().filter(|_| known.iter().any(Option::is_some))
            else {
                return;
            };
            let linear: Each<_> = operands.iter().map(|x| sums.get(x.var()).is_some()).collect();
            let parts = or_fail(builder, transpose::rule(primitive, operands, &linear, &known));
            for ((operand, part), _) in operands.iter().zip(parts).zip(linear).filter(|x| x.1) {
                part.into_iter().for_each(|part| add(&mut sums, *operand, part));
            }
        });
    }
    starts.iter().map(|start| sums.get(start.var()).flatten()).collect()
}

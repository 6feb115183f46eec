//! Which values get a wire, and what the box of an operation says.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::{Figure, Kind, Wire};
use crate::{Elementwise, Graph, Node, Op, Primitive, Program, Var};

/// How a value reaches the boxes that use it.
#[derive(Clone)]
pub(super) enum Source {
    Wire(Wire),
    /// A literal or a weight is written in them: a word among the operands, and perhaps a note.
    Written(Rc<str>, Option<Rc<str>>),
}

impl Source {
    pub(super) fn wire(&self) -> Option<Wire> {
        if let Self::Wire(wire) = *self { Some(wire) } else { None }
    }

    fn note(&self) -> Option<&str> {
        if let Self::Written(_, note) = self { note.as_deref() } else { None }
    }
}

/// One use of a program or a region.
pub(super) struct Function<'p> {
    pub(super) graph: &'p Graph,
    /// For each value, the one whose wire it shares.
    roots: Vec<Var>,
    /// For each root, the value whose type its wire shows.
    shown: Vec<Var>,
    sources: Vec<Source>,
    /// How many operands and drawn results each root is.
    uses: Vec<usize>,
    /// The state that values replace.
    updates: HashMap<Var, Vec<&'p str>>,
    /// Those that are drawn.
    pub(super) nodes: Vec<&'p Node>,
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl<'p> Function<'p> {
    pub(super) fn new(
        program: &'p Program,
        arguments: Vec<Source>,
        wire: &mut dyn FnMut() -> Wire,
    ) -> Self {
        let (graph, (updates, nodes)) = (program.graph(), Default::default());
        let roots = Vec::from_iter(graph.nodes().iter().flat_map(Node::results));
        let (sources, uses) = (vec![Source::Wire(0); roots.len()], vec![0; roots.len()]);
        let mut function =
            Self { graph, shown: roots.clone(), roots, sources, uses, updates, nodes };
        program
            .arguments()
            .iter()
            .zip(arguments)
            .for_each(|(x, y)| function.sources[x.index()] = y);
        let operands = graph.nodes().iter().flat_map(|node| &node.args);
        operands.chain(program.results()).for_each(|var| function.uses[var.index()] += 1);
        for node in graph.nodes().iter().filter(|node| !matches!(node.op, Op::Input)) {
            let result = node.result();
            if let Some(source) = function.written(node) {
                function.sources[result.index()] = source;
            } else if let Some(root) = function.absorber(node) {
                (function.roots[result.index()], function.shown[root.index()]) = (root, result);
                function.uses[root.index()] += function.uses[result.index()] - 1;
            } else {
                node.results().for_each(|var| function.sources[var.index()] = Source::Wire(wire()));
                function.nodes.push(node);
            }
        }
        function
    }

    /// The value that `node` is drawn as, if it is a view that changes nothing, or a reshape that only
    /// finishes a reduction or another reshape.
    fn absorber(&self, node: &Node) -> Option<Var> {
        use Primitive::{ArgExtreme, Broadcast, Permute, Reduce, Reshape};
        let operand = *node.args.first()?;
        let (root, is_same) =
            (self.root(operand), self.graph.ty(operand) == self.graph.ty(node.result()));
        let is_absorbed = match (node.primitive()?, self.graph.node_of(root).primitive()) {
            (Reshape(_), Some(Reshape(_) | Reduce(..) | ArgExtreme(..))) => {
                is_same || self.uses[root.index()] == 1
            }
            (Reshape(_) | Broadcast(_), _) => is_same,
            (Permute(order), _) => order.is_identity(),
            _ => false,
        };
        is_absorbed.then_some(root)
    }

    pub(super) fn root(&self, var: Var) -> Var {
        self.roots[var.index()]
    }

    /// Makes the root `var` the new value of the state `name`, which takes no wire.
    pub(super) fn update(&mut self, var: Var, name: &'p str) {
        self.uses[var.index()] -= 1;
        self.updates.entry(var).or_default().push(name);
    }

    pub(super) fn source(&self, var: Var) -> &Source {
        &self.sources[self.root(var).index()]
    }

    /// The wire of `var` with its type, if it has more than `others` uses.
    pub(super) fn output(&self, var: Var, others: usize) -> Option<(Wire, String)> {
        let wire = self.source(var).wire().filter(|_| self.uses[var.index()] > others)?;
        Some((wire, self.graph.ty(self.shown[var.index()]).to_string()))
    }

    pub(super) fn updated(&self, node: &Node) -> impl Iterator<Item = String> {
        let names = node.results().filter_map(|var| self.updates.get(&var)).flatten();
        names.map(|name| format!("\u{2192} {}", if name.is_empty() { "state" } else { name }))
    }

    /// How the result of `node` is written in the boxes that use it, if it needs none of its own.
    fn written(&self, node: &Node) -> Option<Source> {
        let word = |word: String| Some(Source::Written(word.into(), None));
        let ty = self.graph.ty(node.result());
        let operand = node.args.first().map(|&var| self.source(var));
        match (&node.op, operand) {
            (Op::Constant(tensor), _) if tensor.rank() == 0 => {
                word(tensor.scalars().next()?.to_string())
            }
            (Op::Constant(_), _) => {
                Some(Source::Written("constant".into(), Some(format!("constant: {ty}").into())))
            }
            (Op::Apply(Primitive::Literal(value)), _) => word(value.to_string()),
            (Op::Apply(Primitive::Size(size, _)), _) => word(size.to_string()),
            (Op::Apply(op), Some(same @ Source::Written(name, note))) => match op {
                // It has no elements, and is there to give sizes.
                Primitive::Broadcast(shape) if shape.is_empty() => word(ty.shape.to_string()),
                Primitive::Permute(order) if order.is_identity() => Some(same.clone()),
                Primitive::Permute(order) if order.rank() == 2 => {
                    let name =
                        name.strip_suffix(".t").map_or_else(|| format!("{name}.t"), String::from);
                    Some(Source::Written(name.into(), note.clone()))
                }
                Primitive::Reshape(_) | Primitive::Broadcast(_) | Primitive::StopGradient => {
                    Some(same.clone())
                }
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) fn operation(&self, node: &Node, primitive: &Primitive) -> Figure {
        let operands = || node.args.iter().map(|&var| self.source(var));
        let inputs: Vec<_> = operands().filter_map(Source::wire).collect();
        let (mut title, listed) = (primitive.name().to_owned(), primitive.to_string());
        let parameters = listed[title.len()..].trim_start();
        if inputs.len() < node.args.len() {
            let words = operands().map(|source| match source {
                Source::Wire(_) => "\u{2022}",
                Source::Written(word, _) => word,
            });
            title = format!("{title}({})", Vec::from_iter(words).join(", "));
        }
        let notes = [parameters].into_iter().filter(|text| !text.is_empty());
        let notes = notes.chain(operands().filter_map(Source::note)).map(str::to_owned);
        use Elementwise::{Add, Eq, Max, Min, Mul, Ne};
        Figure {
            title,
            notes: notes.chain(self.updated(node)).collect(),
            inputs,
            outputs: node.results().filter_map(|var| self.output(var, 0)).collect(),
            ordered: !matches!(primitive, Primitive::Elementwise(Add | Mul | Max | Min | Eq | Ne)),
            ..Figure::default()
        }
    }

    /// The values that `nodes` make and others use.
    pub(super) fn exports(&self, nodes: &[&Node]) -> Vec<(Wire, String)> {
        let mut uses = HashMap::new();
        nodes
            .iter()
            .flat_map(|node| &node.args)
            .for_each(|&var| *uses.entry(self.root(var)).or_insert(0) += 1);
        let results = nodes.iter().flat_map(|node| node.results());
        results.filter_map(|var| self.output(var, uses.get(&var).copied().unwrap_or(0))).collect()
    }

    pub(super) fn closed(&self, name: &str, nodes: &[&Node]) -> Figure {
        let operands = || nodes.iter().flat_map(|node| &node.args).map(|&var| self.source(var));
        let made = nodes.iter().flat_map(|node| node.results());
        let mut known: HashSet<_> = made.filter_map(|var| self.source(var).wire()).collect();
        let weights: HashSet<_> = operands().filter_map(Source::note).map(str::as_ptr).collect();
        let updates = nodes.iter().flat_map(|node| self.updated(node)).count();
        let counts = [(nodes.len(), "operation"), (weights.len(), "weight"), (updates, "update")];
        let counts =
            counts.into_iter().filter(|x| x.0 > 0).map(|(count, noun)| counted(count, noun));
        Figure {
            kind: Kind::Scope,
            title: name.into(),
            notes: vec![Vec::from_iter(counts).join(", ")],
            inputs: operands()
                .filter_map(Source::wire)
                .filter(|&wire| known.insert(wire))
                .collect(),
            outputs: self.exports(nodes),
            ..Figure::default()
        }
    }
}

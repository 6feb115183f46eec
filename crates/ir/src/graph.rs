//! An SSA graph in an arena. Every node follows its operands, so no walk needs recursion.

use std::{borrow::Cow, fmt, ops::Range};

use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::{Origin, Primitive, Type};

/// One result of one node of a [`Graph`]. Later results have larger indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(pub(crate) u32);

impl Var {
    /// Its place among the graph's variables.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

/// What a node does.
#[derive(Clone, Debug)]
pub enum Op {
    /// A value that is supplied from outside.
    Input,
    /// A tensor that the program holds.
    Constant(HostTensor),
    /// A primitive of the node's operands.
    Apply(Primitive),
}

/// An operation with its operands and results.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it does.
    pub op: Op,
    /// Its operands.
    pub args: SmallVec<[Var; 4]>,
    /// Where the user's code made it.
    pub origin: Origin,
    results: Range<u32>,
}

impl Node {
    /// Its results.
    pub fn results(&self) -> impl ExactSizeIterator<Item = Var> + use<> {
        self.results.clone().map(Var)
    }

    /// Its first result.
    #[inline]
    pub fn result(&self) -> Var {
        Var(self.results.start)
    }

    /// Its primitive, unless it is an input or a constant.
    #[inline]
    pub fn primitive(&self) -> Option<&Primitive> {
        match &self.op {
            Op::Apply(primitive) => Some(primitive),
            Op::Input | Op::Constant(_) => None,
        }
    }

    /// Whether it runs even if nothing uses its results.
    #[inline]
    pub fn has_effect(&self) -> bool {
        self.primitive().is_some_and(Primitive::has_effect)
    }
}

/// Well-typed nodes, in an order in which they can run.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// For each variable, the index of its node and that of its type.
    vars: Vec<(u32, u32)>,
    /// A result that has the type of one of its first operands shares it.
    types: Vec<Type>,
}

impl Graph {
    /// The nodes, each after its operands.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number of variables.
    pub fn var_count(&self) -> usize {
        self.vars.len()
    }

    /// The type of `var`, which must be of this graph.
    #[inline]
    pub fn ty(&self, var: Var) -> &Type {
        &self.types[self.vars[var.index()].1 as usize]
    }

    /// The index of the node that makes `var`, which must be of this graph.
    #[inline]
    pub fn maker(&self, var: Var) -> usize {
        self.vars[var.index()].0 as usize
    }

    /// The node that makes `var`, which must be of this graph.
    #[inline]
    pub fn node_of(&self, var: Var) -> &Node {
        &self.nodes[self.maker(var)]
    }

    /// Whether some data makes `node`, which must be of this graph, fail.
    pub fn can_fail(&self, node: &Node) -> bool {
        let operand = node.args.last().map_or(DType::F32, |&var| self.ty(var).dtype);
        node.primitive().is_some_and(|primitive| primitive.can_fail(operand))
    }

    /// The axis along which `new` is `old` with more after it, if it is made so by concatenation.
    pub fn appended(&self, old: Var, mut new: Var) -> Option<usize> {
        let last = self.node_of(new).primitive()?;
        let &Primitive::Concat(axis) = last else { return None };
        while new != old {
            new = Some(self.node_of(new)).filter(|node| node.primitive() == Some(last))?.args[0];
        }
        Some(axis)
    }

    /// The indices, in order, of the nodes from `first` on that `roots` depend on.
    pub fn needed(&self, first: usize, roots: impl IntoIterator<Item = Var>) -> Vec<usize> {
        let mut live = vec![false; self.nodes.len().saturating_sub(first)];
        let mark = |live: &mut [bool], var| {
            if let Some(index) = self.maker(var).checked_sub(first) {
                live[index] = true;
            }
        };
        roots.into_iter().for_each(|var| mark(&mut live, var));
        for index in (0..live.len()).rev() {
            if live[index] {
                self.nodes[first + index].args.iter().for_each(|&var| mark(&mut live, var));
            }
        }
        (first..).zip(live).filter_map(|(index, live)| live.then_some(index)).collect()
    }

    /// Appends `node` of the graph `source`, with each operand renamed.
    pub(crate) fn copy(
        &mut self,
        source: &Self,
        node: &Node,
        rename: impl Fn(Var) -> Var,
    ) -> &Node {
        let args = node.args.iter().copied().map(rename).collect();
        let types = node.results().map(|var| Cow::Borrowed(source.ty(var)));
        self.push(node.op.clone(), args, types, node.origin.clone())
    }

    /// A graph with room for so many nodes.
    pub(crate) fn with_capacity(nodes: usize) -> Self {
        Self {
            nodes: Vec::with_capacity(nodes),
            vars: Vec::with_capacity(nodes),
            types: Vec::new(),
        }
    }

    pub(crate) fn push<'a>(
        &mut self,
        op: Op,
        args: SmallVec<[Var; 4]>,
        types: impl IntoIterator<Item = Cow<'a, Type>>,
        origin: Origin,
    ) -> &Node {
        let (index, first) = (self.nodes.len(), self.vars.len() as u32);
        for ty in types {
            let mut known = args.iter().take(3).map(|var| self.vars[var.index()].1);
            let known = known.find(|&known| self.types[known as usize] == *ty.as_ref());
            self.vars.push((index as u32, known.unwrap_or(self.types.len() as u32)));
            self.types.extend(known.is_none().then(|| ty.into_owned()));
        }
        self.nodes.push(Node { op, args, origin, results: first..self.vars.len() as u32 });
        &self.nodes[index]
    }
}

//! A finished graph with its signature.

use std::sync::Arc;

use crate::{Graph, Node, Signature, Type, Var};

/// A function from state and inputs to new state and outputs, typed for all admitted sizes.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) graph: Arc<Graph>,
    pub(crate) signature: Signature,
    pub(crate) arguments: Vec<Var>,
    pub(crate) results: Vec<Var>,
    /// Whether its sizes are those of a program around it, and need not follow from its arguments.
    pub(crate) in_region: bool,
}

impl Program {
    /// Its nodes. Each is an argument or an effect, or is needed by one or by a result.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// What it takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The state and then the inputs.
    pub fn arguments(&self) -> &[Var] {
        &self.arguments
    }

    /// The new state and then the outputs.
    pub fn results(&self) -> &[Var] {
        &self.results
    }

    /// The same program with these names for its inputs, and these for its outputs, in order.
    #[must_use]
    pub fn with_port_names(mut self, names: [Vec<String>; 2]) -> Self {
        for (ports, names) in
            [&mut self.signature.inputs, &mut self.signature.outputs].into_iter().zip(names)
        {
            ports.iter_mut().zip(names).for_each(|(port, name)| port.name = name);
        }
        self
    }

    /// The types of its [`arguments`](Self::arguments).
    pub fn argument_types(&self) -> impl ExactSizeIterator<Item = &Type> + Clone {
        self.arguments.iter().map(|&var| self.graph.ty(var))
    }

    /// The types of its [`results`](Self::results).
    pub fn result_types(&self) -> impl ExactSizeIterator<Item = &Type> + Clone {
        self.results.iter().map(|&var| self.graph.ty(var))
    }

    /// Whether running it does anything besides giving its results.
    pub fn has_effect(&self) -> bool {
        self.graph.nodes().iter().any(Node::has_effect)
    }

    /// Which results may depend on the arguments that `marked` flags, by way of nodes that `pass`.
    pub fn reached(&self, marked: &[bool], pass: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.graph.var_count()];
        self.arguments.iter().zip(marked).for_each(|(var, &flag)| reached[var.index()] = flag);
        for node in self.graph.nodes() {
            if node.args.iter().any(|var| reached[var.index()]) && pass(node) {
                node.results().for_each(|var| reached[var.index()] = true);
            }
        }
        self.results.iter().map(|var| reached[var.index()]).collect()
    }

    /// Which arguments its effects, and the results that `wanted` flags, may depend on.
    pub fn needed(&self, wanted: &[bool]) -> Vec<bool> {
        let effects = self.graph.nodes().iter().filter(|node| node.has_effect()).map(Node::result);
        let results = self.results.iter().zip(wanted).filter(|x| *x.1).map(|x| *x.0);
        let nodes = self.graph.needed(0, results.chain(effects));
        let is_needed = |&var| nodes.binary_search(&self.graph.maker(var)).is_ok();
        self.arguments.iter().map(is_needed).collect()
    }
}

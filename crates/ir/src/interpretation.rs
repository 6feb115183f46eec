//! Runs a program over values of any kind.

use smallvec::SmallVec;

use crate::{Graph, Node, Op, Origin, Primitive, Program, Region, Result, Type, refuse};

/// A node that is being interpreted: a constant, or a primitive of its operands.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    graph: &'a Graph,
    node: &'a Node,
}

impl<'a> Call<'a> {
    /// What it does, which is never [`Op::Input`].
    pub fn op(self) -> &'a Op {
        &self.node.op
    }

    /// Its primitive, unless it is a constant.
    pub fn primitive(self) -> Option<&'a Primitive> {
        self.node.primitive()
    }

    /// Its name in a listing, such as `matmul`.
    pub fn name(self) -> &'static str {
        self.primitive().map_or("constant", Primitive::name)
    }

    /// The functions that it holds, if it is a branch or a loop. Each can be interpreted in turn.
    pub fn regions(self) -> &'a [Region] {
        self.node.regions()
    }

    /// The line and the scope that it comes from.
    pub fn origin(self) -> &'a Origin {
        &self.node.origin
    }

    /// The types of its operands.
    pub fn operand_types(self) -> impl ExactSizeIterator<Item = &'a Type> + Clone {
        self.node.args.iter().map(move |&var| self.graph.ty(var))
    }

    /// The types of its results.
    pub fn result_types(self) -> impl ExactSizeIterator<Item = &'a Type> {
        self.node.results().map(move |var| self.graph.ty(var))
    }
}

impl Program {
    /// Its results, given its state and inputs as `arguments`, where `apply` gives the results of
    /// each node from its operands, in program order. A value is dropped after its last use.
    ///
    /// An error of `apply` ends the walk, and is blamed on the node's line.
    pub fn interpret<V: Clone, R: IntoIterator<Item = V>>(
        &self,
        arguments: impl IntoIterator<Item = V>,
        mut apply: impl FnMut(Call<'_>, &[V]) -> Result<R>,
    ) -> Result<Vec<V>> {
        let (graph, arguments) = (self.graph(), Vec::from_iter(arguments));
        if arguments.len() != self.arguments.len() {
            let (wanted, given) = (self.arguments.len(), arguments.len());
            refuse!(TREE_MISMATCH, "the program needs {wanted} arguments, but got {given}");
        }
        let mut uses = vec![0usize; graph.var_count()];
        let operands = graph.nodes().iter().flat_map(|node| &node.args);
        operands.chain(&self.results).for_each(|var| uses[var.index()] += 1);
        let mut values: Vec<Option<V>> = vec![None; graph.var_count()];
        self.arguments.iter().zip(arguments).for_each(|(var, x)| values[var.index()] = Some(x));
        for node in graph.nodes().iter().filter(|node| !matches!(node.op, Op::Input)) {
            let operands = node.args.iter().filter_map(|var| {
                uses[var.index()] -= 1;
                let value = &mut values[var.index()];
                if uses[var.index()] == 0 { value.take() } else { value.clone() }
            });
            let (call, operands) = (Call { graph, node }, operands.collect::<SmallVec<[V; 4]>>());
            let results = apply(call, &operands).and_then(|results| {
                let results: SmallVec<[V; 2]> = results.into_iter().collect();
                let (name, wanted, given) = (call.name(), node.results().len(), results.len());
                if given != wanted {
                    refuse!(CUSTOM_RULE, "{name} needs {wanted} results, but got {given}");
                }
                Ok(results)
            });
            let results = results.map_err(|error| error.blaming(&node.origin))?;
            for (var, value) in node.results().zip(results).filter(|x| uses[x.0.index()] > 0) {
                values[var.index()] = Some(value);
            }
        }
        Ok(self.results.iter().filter_map(|var| values[var.index()].clone()).collect())
    }
}

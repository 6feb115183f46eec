//! Cuts regions out of a builder.
//!
//! A region's function is recorded like any other code, on placeholders, so it can use whatever was
//! recorded before. Its nodes are then copied into a graph of their own. The originals stay behind
//! as dead code, except those that a loop computes once, before it starts.

use std::{borrow::Cow, collections::BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{
    Builder, Graph, Op, Port, Primitive, Program, Region, Result, Signature, Term, Type, Var,
    builder::escaped, region::check_depth,
};

/// A function that has been recorded, and is not a region yet.
#[derive(Debug)]
pub struct Draft<'b> {
    /// The placeholders that it takes.
    pub parameters: Vec<Term<'b>>,
    /// What it gives.
    pub results: Vec<Term<'b>>,
    /// The index of its first node.
    first: usize,
    effects: Vec<Var>,
}

/// Which nodes a region takes in. It always takes the literals that it uses, and captures the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of its draft's.
    Whole,
    /// Those of its draft that depend on a parameter or can fail, and broadcasts, which are free.
    Varying,
    /// All of its draft's, and the views from the node with this index on.
    WithViews(usize),
}

impl Builder {
    /// Records `body` on placeholders of these `types`. Its effects are held for its region.
    pub fn draft<'b>(
        &'b self,
        types: Vec<Type>,
        body: impl FnOnce(&[Term<'b>]) -> Vec<Term<'b>>,
    ) -> Draft<'b> {
        let (first, effects) = (self.graph().nodes().len(), self.effects.borrow().len());
        let parameters: Vec<_> = types.into_iter().map(|ty| self.placeholder(ty)).collect();
        let depth = self.drafts.get();
        check_depth(depth + 1).unwrap_or_else(|error| _ = self.fail(error));
        self.drafts.set(depth + 1);
        let results = body(&parameters);
        self.drafts.set(depth);
        Draft { parameters, results, first, effects: self.effects.borrow_mut().split_off(effects) }
    }

    /// Whether a draft is being recorded, so that a new value may stand for many, or for none.
    #[inline]
    pub fn is_drafting(&self) -> bool {
        self.drafts.get() > 0
    }

    /// A region for each of `drafts`, and what they capture. Each takes its parameters, and then
    /// all the captures. After an error there are no regions.
    pub fn enclose<'b>(
        &'b self,
        drafts: &[Draft<'b>],
        extent: Extent,
    ) -> (SmallVec<[Region; 2]>, Vec<Term<'b>>) {
        let vars = |terms: &[Term<'b>]| terms.iter().filter_map(|&x| self.own(x)).collect();
        let cuts = drafts.iter().map(|draft| Cut {
            parameters: vars(&draft.parameters),
            results: vars(&draft.results),
            draft,
            inside: Vec::new(),
        });
        let mut cuts: Vec<_> = cuts.collect();
        let enclosed = self.status().and_then(|()| {
            let (graph, mut captures) = (self.graph(), BTreeSet::new());
            cuts.iter_mut().try_for_each(|cut| cut.select(&graph, extent, &mut captures))?;
            let requirements = self.require(|requirements| requirements.clone());
            let signature = Signature { requirements, ..Signature::default() };
            let regions = cuts.iter().map(|cut| cut.copy(&graph, &captures, signature.clone()));
            Ok((regions.collect::<Result<_>>()?, captures))
        });
        let (regions, captures) = enclosed.map_err(|error| self.fail(error)).unwrap_or_default();
        (regions, captures.into_iter().map(|var| self.term(var)).collect())
    }
}

/// A draft on its way to being a region.
struct Cut<'a, 'b> {
    draft: &'a Draft<'b>,
    parameters: Vec<Var>,
    results: Vec<Var>,
    /// The indices of the nodes to copy, in order.
    inside: Vec<usize>,
}

impl Cut<'_, '_> {
    /// Finds the nodes to copy, and adds what they use from outside to `captures`.
    fn select(
        &mut self,
        graph: &Graph,
        extent: Extent,
        captures: &mut BTreeSet<Var>,
    ) -> Result<()> {
        let first = self.draft.first;
        let mut pending: Vec<Var> =
            self.results.iter().chain(&self.draft.effects).copied().collect();
        let mut varying = FxHashSet::default();
        if extent == Extent::Varying {
            for index in graph.needed(first, pending.iter().copied()) {
                let node = &graph.nodes()[index];
                let varies = node.args.iter().any(|&var| varying.contains(&graph.maker(var)));
                if varies || matches!(node.op, Op::Input) || graph.can_fail(node) {
                    varying.insert(index);
                }
            }
        }
        let parameters: FxHashSet<Var> = self.parameters.iter().copied().collect();
        let mut inside = FxHashSet::default();
        while let Some(var) = pending.pop() {
            let (index, node) = (graph.maker(var), graph.node_of(var));
            let belongs = match (node.primitive(), extent) {
                _ if parameters.contains(&var) => continue,
                (Some(Primitive::Literal(_)), _) => true,
                (Some(op), Extent::WithViews(from)) if op.is_view() => index >= from,
                (Some(Primitive::Broadcast(_)), _) | (_, Extent::Whole | Extent::WithViews(_)) => {
                    index >= first
                }
                (_, Extent::Varying) => varying.contains(&index),
            };
            if !belongs {
                captures.insert(var);
            } else if matches!(node.op, Op::Input) {
                return Err(escaped());
            } else if inside.insert(index) {
                pending.extend(&node.args);
            }
        }
        self.inside.extend(inside);
        self.inside.sort_unstable();
        Ok(())
    }

    fn copy(
        &self,
        source: &Graph,
        captures: &BTreeSet<Var>,
        mut signature: Signature,
    ) -> Result<Region> {
        let (mut graph, mut renamed) = (
            Graph::with_capacity(self.parameters.len() + captures.len() + self.inside.len()),
            FxHashMap::default(),
        );
        let port = |&var: &Var| Port { name: String::new(), ty: source.ty(var).clone() };
        let mut arguments = Vec::new();
        for var in self.parameters.iter().chain(captures) {
            let (ty, origin) =
                (Cow::Borrowed(source.ty(*var)), source.node_of(*var).origin.clone());
            arguments.push(graph.push(Op::Input, SmallVec::new(), [ty], origin).result());
            renamed.insert(*var, arguments[arguments.len() - 1]);
            signature.inputs.push(port(var));
        }
        for node in self.inside.iter().map(|&index| &source.nodes()[index]) {
            let copy = graph.copy(source, node, |var| renamed[&var]);
            renamed.extend(node.results().zip(copy.results()));
        }
        signature.outputs = self.results.iter().map(port).collect();
        let results = self.results.iter().map(|var| renamed[var]).collect();
        Region::new(Program { graph: graph.into(), signature, arguments, results, in_region: true })
    }
}

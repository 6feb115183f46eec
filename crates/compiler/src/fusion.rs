//! Decides which nodes share a kernel, in one backward pass.
//!
//! A group runs where its last node stood. An elementwise node or a matmul joins the first group
//! that uses it, if that group loops over the node's own shape and reads it element for element. If
//! later groups use it too, the group stores it for them. So nothing is computed twice, and no cycle
//! can form.

use lawgrad_ir::{Elementwise, Primitive, Program, Var};
use lawgrad_shape::{Expr, Shape};
use lawgrad_storage::DType;

use crate::{
    MAX_LOOP_INPUTS, MAX_LOOP_OUTPUTS,
    assembly::{Finder, Pieces},
    views::{Views, results},
};

/// The most nodes in a group, which bounds a loop's temporaries.
const MAX_MEMBERS: usize = 32;

/// Nodes that run as one step.
#[derive(Default)]
pub(crate) struct Group {
    /// Node indices, last first.
    pub(crate) members: Vec<usize>,
    /// The results that are stored.
    pub(crate) outputs: Vec<Var>,
    /// The shape that its loop covers, if it has one.
    pub(crate) domain: Option<Shape<Expr>>,
    reduces: bool,
    multiplies: bool,
    /// The member that some data makes fail. There is at most one, so that its line gets the blame.
    pub(crate) fallible: Option<usize>,
    /// What it puts together, in place of the nodes between those and its one member.
    pub(crate) pieces: Option<Pieces>,
    /// What its loop reads and no member computes.
    inputs: Vec<Var>,
}

/// How the nodes seen so far use a root.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// Of the groups that use it, the one that runs first. Groups are numbered from the last.
    first: Option<usize>,
    /// Whether that group reads it only element for element.
    aligned: bool,
    /// Whether another group or a result needs it.
    elsewhere: bool,
}

impl Uses {
    fn add(&mut self, group: usize, aligned: bool) {
        self.elsewhere |= self.first.is_some_and(|first| first != group);
        match self.first {
            Some(first) if first > group => {}
            Some(first) if first == group => self.aligned &= aligned,
            _ => (self.first, self.aligned) = (Some(group), aligned),
        }
    }
}

/// The groups, in an order in which they can run.
pub(crate) fn group(program: &Program, views: &Views) -> Vec<Group> {
    let graph = program.graph();
    let mut uses = vec![Uses::default(); graph.var_count()];
    results(program).for_each(|var| uses[views.root(var).index()].elsewhere = true);
    let is_literal =
        |var| matches!(graph.node_of(views.root(var)).primitive(), Some(Primitive::Literal(_)));
    let (mut groups, mut finder) = (Vec::<Group>::new(), Finder::new(program));
    for (index, node) in graph.nodes().iter().enumerate().rev() {
        let Some(primitive) = node.primitive() else { continue };
        let (result, multiplies) = (node.result(), *primitive == Primitive::Matmul);
        let used =
            node.results().map(|var| uses[var.index()]).any(|u| u.elsewhere || u.first.is_some());
        if !(used || primitive.has_effect()) || is_literal(result) {
            continue;
        }
        if let Some(found) = finder.find(node) {
            for &(var, _) in &found.pieces {
                uses[views.root(var).index()].add(groups.len(), false);
            }
            let (members, outputs, pieces) = (vec![index], vec![result], Some(found));
            groups.push(Group { members, outputs, pieces, ..Group::default() });
            continue;
        }
        let fusible = multiplies || matches!(primitive, Primitive::Elementwise(_));
        let reduces = matches!(primitive, Primitive::Reduce(..));
        let fails = graph.can_fail(node);
        let read = node.args.iter().copied().filter(|&var| !multiplies && !is_literal(var));
        let Uses { first, aligned, elsewhere } = uses[result.index()];
        let host = first.filter(|&host| {
            let group = &groups[host];
            let has_output = !group.reduces && group.outputs.len() < MAX_LOOP_OUTPUTS;
            let new_inputs = read.clone().filter(|var| !group.inputs.contains(var)).count();
            fusible
                && aligned
                && (has_output || !elsewhere)
                && !(multiplies && (group.multiplies || group.reduces))
                && !(fails && group.fallible.is_some())
                && group.members.len() < MAX_MEMBERS
                && group.inputs.len() + new_inputs <= MAX_LOOP_INPUTS + 1
        });
        let number = host.unwrap_or_else(|| {
            // A reshape that is not a view is a loop that copies.
            let domain = match primitive {
                Primitive::Reduce(..) | Primitive::Reshape(_) => Some(node.args[0]),
                _ => fusible.then_some(result),
            };
            let domain = domain.map(|var| graph.ty(var).shape.clone());
            groups.push(Group { domain, reduces, multiplies, ..Group::default() });
            groups.len() - 1
        });
        let group = &mut groups[number];
        group.members.push(index);
        group.multiplies |= multiplies;
        group.fallible = group.fallible.or(fails.then_some(index));
        group.outputs.extend(node.results().filter(|_| host.is_none() || elsewhere));
        group.inputs.retain(|&var| views.root(var) != result);
        for var in read {
            if group.domain.is_some() && !group.inputs.contains(&var) {
                group.inputs.push(var);
            }
        }
        for &var in &node.args {
            let same = group.domain.as_ref() == Some(&graph.ty(var).shape);
            let root = if multiplies { factor(program, views, var) } else { views.root(var) };
            uses[root.index()]
                .add(number, !multiplies && same && views.is_root_itself(program, var));
        }
    }
    groups.reverse();
    groups
}

/// The root whose buffer a matmul reads for its operand `var`. Where the operand's own root only
/// widens a whole half-precision buffer, it is that buffer, which the matmul widens as it reads.
pub(crate) fn factor(program: &Program, views: &Views, var: Var) -> Var {
    let (graph, root) = (program.graph(), views.root(var));
    let node = graph.node_of(root);
    match (node.primitive(), &node.args[..]) {
        (Some(Primitive::Elementwise(Elementwise::Cast(DType::F32))), &[half])
            if graph.ty(half).dtype.is_half() && views.is_root_itself(program, half) =>
        {
            views.root(half)
        }
        _ => root,
    }
}

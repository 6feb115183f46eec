//! Writes each group of nodes as a step over buffers.

use lawgrad_ir::{Node, Op, Primitive, Program, Result, Type, Var};
use lawgrad_shape::{Expr, Layout, Shape};
use lawgrad_tensor_core::HostTensor;

use crate::{
    Assembly, Buffer, BufferId, Cell, Home, Loop, Plan, Step, View, Work,
    assembly::Pieces,
    fusion::{Group, factor},
    views::{Views, results},
};

/// The plan of `groups`, in their order. Every buffer that a step writes is [`Home::Fresh`].
pub(crate) fn lower(program: &Program, views: &Views, groups: &[Group]) -> Result<Plan> {
    let signature = program.signature().clone();
    let plan =
        Plan { signature, buffers: Vec::new(), steps: Vec::new(), slots: 0, results: Vec::new() };
    let mut lowering =
        Lowering { program, views, plan, buffers: vec![None; program.graph().var_count()] };
    for (index, &var) in program.arguments().iter().enumerate() {
        lowering.define(var, Home::Argument(index));
    }
    for group in groups {
        let last = &program.graph().nodes()[group.members[0]];
        lowering.step(group, last).map_err(|error| error.blaming(&last.origin))?;
    }
    let results = results(program).map(|var| lowering.view(var)).collect::<Result<_>>()?;
    Ok(Plan { results, ..lowering.plan })
}

struct Lowering<'a> {
    program: &'a Program,
    views: &'a Views,
    plan: Plan,
    /// The buffer of each root that has one.
    buffers: Vec<Option<BufferId>>,
}

impl Lowering<'_> {
    fn add(&mut self, ty: Type, home: Home) -> BufferId {
        self.plan.buffers.push(Buffer { ty, home });
        self.plan.buffers.len() - 1
    }

    fn define(&mut self, var: Var, home: Home) -> BufferId {
        let buffer = self.add(self.program.graph().ty(var).clone(), home);
        *self.buffers[var.index()].insert(buffer)
    }

    fn buffer(&mut self, root: Var) -> Result<BufferId> {
        let tensor = match (self.buffers[root.index()], &self.program.graph().node_of(root).op) {
            (Some(buffer), _) => return Ok(buffer),
            (_, Op::Constant(tensor)) => tensor.clone(),
            (_, &Op::Apply(Primitive::Literal(value))) => HostTensor::filled([], value)?,
            _ => unreachable!("a group stores what later groups use"),
        };
        Ok(self.define(root, Home::Constant(tensor)))
    }

    fn view(&mut self, var: Var) -> Result<View> {
        let layout = self.views.layout(self.program, var)?;
        Ok(View { buffer: self.buffer(self.views.root(var))?, layout })
    }

    fn step(&mut self, group: &Group, last: &Node) -> Result<()> {
        let graph = self.program.graph();
        let members = group.members.iter().rev().map(|&index| &graph.nodes()[index]);
        let work = match (&group.domain, &group.pieces) {
            (Some(domain), _) => self.fused(group, domain, members)?,
            (_, Some(Pieces { adds, pieces })) => Work::Assemble(Assembly {
                adds: *adds,
                pieces: pieces.iter().map(|piece| self.view(piece.0)).collect::<Result<_>>()?,
                places: pieces.iter().map(|piece| piece.1.clone()).collect(),
            }),
            (None, None) => {
                let primitive = last.primitive().expect("a group holds only primitives").clone();
                let operands = (0..last.args.len()).map(|index| self.operand(last, index));
                Work::Call(primitive, operands.collect::<Result<_>>()?)
            }
        };
        let fallible = group.fallible.map(|index| &graph.nodes()[index]);
        let writes = group.outputs.iter().map(|&var| self.define(var, Home::Fresh)).collect();
        let (can_fail, origin) = (fallible.is_some(), fallible.unwrap_or(last).origin.clone());
        self.plan.steps.push(Step { work, writes, can_fail, origin });
        Ok(())
    }

    /// The view of operand `index` of `user`, or of a copy that a step of its own makes if that must be
    /// contiguous and is not.
    fn operand(&mut self, user: &Node, index: usize) -> Result<View> {
        let (var, view) = (user.args[index], self.view(user.args[index])?);
        let dense = match user.primitive() {
            Some(Primitive::Spatial(op)) => {
                let axes = self.program.graph().ty(user.args[1]).shape.rank() - 1;
                !op.reads_in_place(index, user.args.get(2) == Some(&var), &view.layout, axes)
            }
            other => other.is_some_and(Primitive::is_dense),
        };
        if !dense || view.layout.is_contiguous() {
            return Ok(view);
        }
        let ty = self.program.graph().ty(var).clone();
        let (shape, cells) = (ty.shape.clone(), vec![(ty.dtype, Cell::Input(0))]);
        let work = Work::Map(Loop { shape, inputs: vec![view], cells, outputs: [0][..].into() });
        let (layout, buffer) = (Layout::contiguous(ty.shape.clone())?, self.add(ty, Home::Fresh));
        let writes = [buffer][..].into();
        self.plan.steps.push(Step { work, writes, can_fail: false, origin: user.origin.clone() });
        Ok(View { buffer, layout })
    }

    fn fused<'n>(
        &mut self,
        group: &Group,
        domain: &Shape<Expr>,
        members: impl Iterator<Item = &'n Node>,
    ) -> Result<Work> {
        let (shape, (inputs, cells, outputs)) = (domain.clone(), Default::default());
        let mut body = Loop { shape, inputs, cells, outputs };
        let (mut made, mut factors, mut reduction) = (Vec::new(), None, None);
        for node in members {
            let dtype = self.program.graph().ty(node.result()).dtype;
            let cell = match node.primitive() {
                Some(Primitive::Matmul) => {
                    factors =
                        Some(Box::new([self.factor(node.args[0])?, self.factor(node.args[1])?]));
                    intern(&mut body.cells, (dtype, Cell::Product))
                }
                Some(&Primitive::Elementwise(op)) => {
                    let args = node.args.iter().map(|&var| self.cell(&mut body, &made, var));
                    let cell = Cell::Apply(op, args.collect::<Result<_>>()?);
                    intern(&mut body.cells, (dtype, cell))
                }
                other => {
                    if let Some(&Primitive::Reduce(op, axis)) = other {
                        reduction = Some((op, axis));
                    }
                    self.cell(&mut body, &made, node.args[0])?
                }
            };
            made.push((node.result(), cell));
        }
        body.outputs = group.outputs.iter().filter_map(|&var| lookup(&made, var)).collect();
        Ok(match (factors, reduction) {
            (Some(factors), _) => Work::Matmul(factors, body),
            (_, Some((op, axis))) => Work::Reduce(op, axis, body),
            _ => Work::Map(body),
        })
    }

    fn factor(&mut self, var: Var) -> Result<View> {
        let layout = self.views.layout(self.program, var)?;
        Ok(View { buffer: self.buffer(factor(self.program, self.views, var))?, layout })
    }

    /// The cell of `body` that holds `var`, where `made` has those of its own nodes.
    fn cell(&mut self, body: &mut Loop, made: &[(Var, usize)], var: Var) -> Result<usize> {
        let (graph, root) = (self.program.graph(), self.views.root(var));
        let cell = match (lookup(made, root), graph.node_of(root).primitive()) {
            (Some(cell), _) => return Ok(cell),
            (_, Some(&Primitive::Literal(value))) => Cell::Literal(value),
            _ => {
                let View { buffer, layout } = self.view(var)?;
                let view = View { buffer, layout: layout.broadcast_to(&body.shape)? };
                Cell::Input(intern(&mut body.inputs, view))
            }
        };
        Ok(intern(&mut body.cells, (graph.ty(var).dtype, cell)))
    }
}

fn lookup(made: &[(Var, usize)], var: Var) -> Option<usize> {
    made.iter().find(|(known, _)| *known == var).map(|&(_, cell)| cell)
}

/// The index of `item` in `list`, which gains it if it is new.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

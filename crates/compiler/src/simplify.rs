//! Rewrites that keep every bit. There is no reassociation, and no algebra that IEEE 754 lacks.

use std::hash::BuildHasher;

use lawgrad_ir::{Builder, Control, ControlKind, Op, Primitive, Program, Result, Term, Terms, Var};
use lawgrad_shape::{Expr, Permutation, Window};
use lawgrad_tensor_core::HostTensor;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::regions;

/// Computes a primitive of constants as the back end would, or declines.
pub type Evaluator<'a> = dyn Fn(&Primitive<usize>, &[&HostTensor]) -> Option<HostTensor> + 'a;

/// One way to simplify a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// `stop_gradient`, and a view that moves nothing, become their operand.
    DropIdentities,
    /// Two reshapes, two permutations or two broadcasts in a row become one.
    MergeViews,
    /// `(a @ b)ᵀ` becomes `bᵀ @ aᵀ`, so that what uses it can be the product's epilogue.
    TransposeProducts,
    /// An operation on permuted operands becomes a permuted result, so that it runs in the order of
    /// their memory. It may be elementwise, or work along an axis.
    SinkPermutations,
    /// An elementwise operation of broadcast operands is computed first, and then broadcast.
    SinkBroadcasts,
    /// An elementwise operation on literals becomes a literal, unless it fails, and a choice by a
    /// literal becomes what is chosen.
    FoldConstants,
    /// A primitive of the same operands is computed once.
    ShareRepeats,
    /// Scans that make the same carries from the same operands become one, with all their outputs.
    MergeScans,
    /// A branch or a loop loses the results that nothing uses, and what only they need. A scan
    /// stacks a value once.
    PruneRegions,
}

impl Rewrite {
    /// Every rewrite.
    pub const ALL: [Self; 9] = [
        Self::DropIdentities,
        Self::MergeViews,
        Self::TransposeProducts,
        Self::FoldConstants,
        Self::SinkBroadcasts,
        Self::SinkPermutations,
        Self::ShareRepeats,
        Self::MergeScans,
        Self::PruneRegions,
    ];
}

/// `program` after `rewrites`, without dead code.
pub fn simplify(
    program: &Program,
    rewrites: &[Rewrite],
    evaluate: &Evaluator<'_>,
) -> Result<Program> {
    let mut uses = vec![0u32; program.graph().var_count()];
    let args = program.graph().nodes().iter().flat_map(|node| &node.args);
    args.chain(program.results()).for_each(|var| uses[var.index()] += 1);
    // A view that is dropped or merged passes for its operand, with all of that one's uses.
    for node in
        program.graph().nodes().iter().filter(|n| n.primitive().is_some_and(Primitive::is_view))
    {
        let (view, operand) = (node.result().index(), node.args[0].index());
        uses[view] = uses[view].max(uses[operand]);
    }
    let builder = Builder::new();
    let mut pass = Pass { builder: &builder, rewrites, evaluate, seen: FxHashMap::default() };
    builder.rebuild(
        program,
        |_, ty, declare| declare(ty.clone()),
        |node, operands| match &node.op {
            Op::Constant(tensor) => smallvec![builder.attempt(|| pass.constant(tensor))],
            // A custom derivative has served its purpose.
            &Op::Apply(Primitive::Control(Control {
                kind: ControlKind::Derived { inputs, outputs, .. },
                ..
            })) => operands[inputs..][..outputs].into(),
            Op::Apply(primitive) => {
                let sole_use = node.args.first().is_some_and(|var| uses[var.index()] == 1);
                pass.emit(primitive.clone(), operands, sole_use)
            }
            Op::Input => Terms::new(),
        },
    );
    regions::rewrite(builder.finish()?, rewrites)
}

pub(crate) struct Pass<'b, 'a> {
    builder: &'b Builder,
    rewrites: &'a [Rewrite],
    evaluate: &'a Evaluator<'a>,
    /// A result of what has been recorded, by the hash of its primitive and its operands.
    seen: FxHashMap<u64, Var>,
}

impl<'b> Pass<'b, '_> {
    /// `tensor` as a literal, or as views of a constant that needs no copy to be contiguous.
    fn constant(&mut self, tensor: &HostTensor) -> Result<Term<'b>> {
        let mut layout = tensor.layout().clone();
        if let (0, Some(value)) = (layout.rank(), tensor.scalars().next()) {
            return Ok(self.emit(Primitive::Literal(value), &[], false)[0]);
        }
        let mut views = Vec::new();
        if layout.is_broadcast() {
            views.push(Primitive::Broadcast(layout.shape().to_symbolic()));
            for axis in (0..layout.rank()).filter(|&axis| tensor.layout().strides()[axis] == 0) {
                layout = layout.window(axis, &Window { start: 0, len: 1, step: 1 })?;
            }
        }
        if let Some(order) = layout.transposition() {
            views.push(Primitive::Permute(order.inverse()));
            layout = layout.permute(&order)?;
        }
        let dense = self.builder.constant(tensor.view(layout)?);
        Ok(views.into_iter().rfold(dense, |term, view| term.apply(view, [])))
    }

    /// The primitive that made `term`, and its operands.
    pub(crate) fn maker(&self, term: Term<'b>) -> Option<(Primitive, Terms<'b>)> {
        let graph = self.builder.graph();
        // No rewrite looks through a loop or a long concatenation, which may have many users too.
        let node = Some(graph.node_of(term.var()?)).filter(|node| node.args.len() <= 4)?;
        Some((
            node.primitive()?.clone(),
            node.args.iter().map(|&var| self.builder.term(var)).collect(),
        ))
    }

    /// Records `primitive` of `x`, rewritten. With `sole_use`, nothing else uses the first operand.
    pub(crate) fn emit(
        &mut self,
        primitive: Primitive,
        x: &[Term<'b>],
        sole_use: bool,
    ) -> Terms<'b> {
        for &rewrite in self.rewrites {
            if let Some(term) = self.rewrite(rewrite, &primitive, x, sole_use) {
                return smallvec![term];
            }
        }
        self.record(primitive, x)
    }

    /// Records `primitive` of `x` as it is, unless that was done before.
    pub(crate) fn record(&mut self, primitive: Primitive, x: &[Term<'b>]) -> Terms<'b> {
        if !self.rewrites.contains(&Rewrite::ShareRepeats) || primitive.has_effect() {
            return self.builder.apply(primitive, x);
        }
        let args: SmallVec<[Var; 4]> = x.iter().filter_map(|term| term.var()).collect();
        let hash = FxBuildHasher.hash_one((&primitive, &args));
        if let Some(&known) = self.seen.get(&hash) {
            let graph = self.builder.graph();
            let node = graph.node_of(known);
            if node.primitive() == Some(&primitive) && node.args == args {
                return node.results().map(|var| self.builder.term(var)).collect();
            }
        }
        let results = self.builder.apply(primitive, x);
        self.seen.extend(results[0].var().map(|var| (hash, var)));
        results
    }

    fn rewrite(
        &mut self,
        rewrite: Rewrite,
        primitive: &Primitive,
        x: &[Term<'b>],
        sole_use: bool,
    ) -> Option<Term<'b>> {
        use Primitive::{
            Broadcast, Elementwise, Literal, Matmul, Permute, Reshape, Slice, Spread, StopGradient,
        };
        use lawgrad_ir::Elementwise::Select;
        match (rewrite, primitive) {
            (Rewrite::DropIdentities, StopGradient) => Some(x[0]),
            (Rewrite::DropIdentities, Permute(order)) => order.is_identity().then_some(x[0]),
            (Rewrite::DropIdentities, Reshape(shape) | Broadcast(shape)) => {
                (x[0].shape() == *shape).then_some(x[0])
            }
            (Rewrite::DropIdentities, Slice(axis, window)) => {
                is_all(window, &x[0].shape().dims()[*axis]).then_some(x[0])
            }
            (Rewrite::DropIdentities, Spread(_, window, size)) => {
                is_all(window, size).then_some(x[0])
            }
            (Rewrite::MergeViews, Reshape(_) | Broadcast(_) | Permute(_)) => {
                let (inner, source) = self.maker(x[0])?;
                let merged = match (inner, primitive) {
                    (Reshape(_), Reshape(shape))
                        if source[0].shape().try_count() == shape.try_count() =>
                    {
                        primitive.clone()
                    }
                    (Broadcast(_), Broadcast(_)) => primitive.clone(),
                    (Permute(first), Permute(next)) => Permute(first.compose(next).ok()?),
                    _ => return None,
                };
                Some(self.emit(merged, &source, false)[0])
            }
            (Rewrite::TransposeProducts, Permute(order)) if sole_use => {
                let swap = |term: Term<'_>| Permutation::swap(-1, -2, term.rank()).ok();
                let (Matmul, factors) = self.maker(x[0])? else { return None };
                let swaps = [swap(factors[1])?, swap(factors[0])?];
                if swap(x[0])? != *order {
                    return None;
                }
                let swapped =
                    [0, 1].map(|i| self.emit(Permute(swaps[i]), &[factors[1 - i]], false)[0]);
                Some(self.emit(Matmul, &swapped, false)[0])
            }
            (Rewrite::SinkPermutations, _) => self.sink_permutation(primitive, x),
            (Rewrite::SinkBroadcasts, &Elementwise(op)) => self.sink_broadcasts(op, x),
            (Rewrite::FoldConstants, Elementwise(Select)) if x[0].rank() == 0 => {
                let (Literal(flag), _) = self.maker(x[0])? else { return None };
                let shape = x[1].shape().broadcast(&x[2].shape()).ok()?;
                let chosen = if flag.get()? { x[1] } else { x[2] };
                Some(self.emit(Broadcast(shape), &[chosen], false)[0])
            }
            (Rewrite::FoldConstants, &Elementwise(op)) => {
                let literal = |&term: &Term<'b>| match self.maker(term)? {
                    (Literal(value), _) => HostTensor::filled([], value).ok(),
                    _ => None,
                };
                let operands: SmallVec<[_; 3]> = x.iter().map(literal).collect::<Option<_>>()?;
                let operands: SmallVec<[_; 3]> = operands.iter().collect();
                self.constant(&(self.evaluate)(&Elementwise(op), &operands)?).ok()
            }
            _ => None,
        }
    }
}

/// Whether `window` is the whole of an axis of `size`, in order.
fn is_all(window: &Window<Expr>, size: &Expr) -> bool {
    *window == Window { start: Expr::ZERO, len: size.clone(), step: 1 }
}

//! Finds the results that are only pieces put together, so that each takes one pass: concatenations
//! and spreads of one another, as in a padding, and sums of spreads, as in the gradient of a split.

use lawgrad_ir::{Elementwise, Node, Primitive, Program, Var};
use lawgrad_shape::{Dims, Expr, Verdict, Window};

/// A value, and its place along each axis of the result.
pub(crate) type Piece = (Var, Dims<Window<Expr>>);

/// Pieces that are copied to their places in turn, or else added.
pub(crate) struct Pieces {
    pub(crate) adds: bool,
    pub(crate) pieces: Vec<Piece>,
}

pub(crate) struct Finder<'a> {
    program: &'a Program,
    /// How often each variable is used.
    uses: Vec<u32>,
    /// Whether each is a partial sum of one that was no assembly, and so is none either.
    refused: Vec<bool>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(program: &'a Program) -> Self {
        let mut uses = vec![0; program.graph().var_count()];
        let args = program.graph().nodes().iter().flat_map(|node| &node.args);
        args.chain(program.results()).for_each(|var| uses[var.index()] += 1);
        Self { program, refused: vec![false; uses.len()], uses }
    }

    /// The pieces of `node`, if they save computing some of its operands.
    pub(crate) fn find(&mut self, node: &Node) -> Option<Pieces> {
        let state = &self.program.arguments()[..self.program.signature().state.len()];
        match node.primitive()? {
            // It may be done in place.
            Primitive::Concat(0) if state.binary_search(&node.args[0]).is_ok() => None,
            Primitive::Concat(_) | Primitive::Spread(..) => {
                node.args.iter().find(|&&var| self.joint(var, true).is_some())?;
                let mut pieces = Vec::new();
                self.take_apart(self.parts(node, &self.whole(node.result()))?, true, &mut pieces);
                Some(Pieces { adds: false, pieces })
            }
            _ => self.sum(node.result()),
        }
    }

    fn whole(&self, var: Var) -> Dims<Window<Expr>> {
        let sizes = self.program.graph().ty(var).shape.dims().iter();
        sizes.map(|len| Window { start: Expr::ZERO, len: len.clone(), step: 1 }).collect()
    }

    /// The spread or, with `concats`, the concatenation that makes `var`, if it has one use.
    fn joint(&self, var: Var, concats: bool) -> Option<&'a Node> {
        let node = self.program.graph().node_of(var);
        let joins = match node.primitive()? {
            Primitive::Spread(..) => true,
            Primitive::Concat(_) => concats,
            _ => false,
        };
        (joins && self.uses[var.index()] == 1).then_some(node)
    }

    /// The operands of a concatenation or a spread whose own place is `place`.
    fn parts(&self, node: &Node, place: &Dims<Window<Expr>>) -> Option<Vec<Piece>> {
        let mut end = Expr::ZERO;
        let part = |&var: &Var| {
            let (axis, inner) = match *node.primitive()? {
                Primitive::Spread(axis, ref window, _) => (axis, window.clone()),
                Primitive::Concat(axis) => {
                    let len = self.program.graph().ty(var).shape.dims()[axis].clone();
                    let start = end.clone();
                    end = start.try_add(&len).ok()?;
                    (axis, Window { start, len, step: 1 })
                }
                _ => return None,
            };
            let (mut place, outer) = (place.clone(), &place[axis]);
            place[axis] = Window {
                start: position(outer, &inner.start)?,
                len: inner.len,
                step: outer.step.checked_mul(inner.step)?,
            };
            Some((var, place))
        };
        node.args.iter().map(part).collect()
    }

    /// Adds `parts` to `pieces`, in order, each taken apart as far as it can be.
    fn take_apart(&self, mut parts: Vec<Piece>, concats: bool, pieces: &mut Vec<Piece>) {
        parts.reverse();
        while let Some((var, place)) = parts.pop() {
            match self.joint(var, concats).and_then(|node| self.parts(node, &place)) {
                Some(inner) => parts.extend(inner.into_iter().rev()),
                None => pieces.push((var, place)),
            }
        }
    }

    /// The operands of `var`, if it is a sum of two floats of its own shape.
    fn terms(&self, var: Var) -> Option<[Var; 2]> {
        let (graph, node) = (self.program.graph(), self.program.graph().node_of(var));
        let is_sum = node.primitive() == Some(&Primitive::Elementwise(Elementwise::Add))
            && graph.ty(var).dtype.is_float()
            && node.args.iter().all(|&term| graph.ty(term) == graph.ty(var));
        is_sum.then(|| [node.args[0], node.args[1]])
    }

    /// The terms of `total`, if no element is in all of them. Each element's sum then has a `+0.0` among
    /// its terms, and so the same bits if it starts from one and leaves the others out.
    fn sum(&mut self, total: Var) -> Option<Pieces> {
        let [mut rest, last] = self.terms(total).filter(|_| !self.refused[total.index()])?;
        let mut terms = vec![last];
        while let Some([first, second]) = self.terms(rest).filter(|_| self.uses[rest.index()] == 1)
        {
            self.refused[rest.index()] = true;
            terms.push(second);
            rest = first;
        }
        terms.push(rest);
        terms.iter().filter(|&&var| self.joint(var, false).is_some()).nth(1)?;
        let (whole, mut pieces) = (self.whole(total), Vec::new());
        let parts = terms.into_iter().rev().map(|var| (var, whole.clone()));
        self.take_apart(parts.collect(), false, &mut pieces);
        let apart = |(a, b): (&Window<Expr>, &Window<Expr>)| {
            self.is_before(a, b).or_else(|| self.is_before(b, a)).is_some()
        };
        let exact = pieces.windows(2).any(|pair| pair[0].1.iter().zip(&pair[1].1).any(apart));
        exact.then_some(Pieces { adds: true, pieces })
    }

    /// `Some` if every position of `low` is proved to be below every one of `high`.
    fn is_before(&self, low: &Window<Expr>, high: &Window<Expr>) -> Option<()> {
        let last = |window: &Window<Expr>| position(window, &window.len.try_sub(&Expr::ONE).ok()?);
        let greatest = if low.step > 0 { last(low)? } else { low.start.clone() };
        let least = if high.step > 0 { high.start.clone() } else { last(high)? };
        let assumed = &self.program.signature().requirements;
        (greatest.try_add(&Expr::ONE).ok()?.at_most(&least, assumed) == Verdict::Proved)
            .then_some(())
    }
}

/// Where position `index` of `window` lies on its axis.
fn position(window: &Window<Expr>, index: &Expr) -> Option<Expr> {
    index.try_mul(&window.step.into()).ok()?.try_add(&window.start).ok()
}

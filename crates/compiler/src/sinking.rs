//! Rewrites that move a view from the operands of an operation to its result.

use lawgrad_ir::{Elementwise, Primitive, Spatial, Term, Terms};
use lawgrad_shape::{AxisSet, Expr, Permutation, Shape};

use crate::simplify::Pass;

impl<'b> Pass<'b, '_> {
    /// `op` of what `x` broadcast, and then broadcast itself.
    pub(crate) fn sink_broadcasts(&mut self, op: Elementwise, x: &[Term<'b>]) -> Option<Term<'b>> {
        // A broadcast to no elements would otherwise raise the errors of elements that it lacks.
        let last = x.last().filter(|last| !op.can_fail(last.dtype()))?;
        x.iter().find_map(|&term| self.unbroadcast(term))?;
        let shape =
            x.iter().try_fold(last.shape(), |shape, term| shape.broadcast(&term.shape())).ok()?;
        let sources: Terms<'b> =
            x.iter().map(|&term| self.unbroadcast(term).unwrap_or(term)).collect();
        let result = self.emit(Primitive::Elementwise(op), &sources, false);
        Some(self.emit(Primitive::Broadcast(shape), &result, false)[0])
    }

    /// What `term` is a broadcast of.
    fn unbroadcast(&self, term: Term<'b>) -> Option<Term<'b>> {
        self.maker(term)
            .filter(|maker| matches!(maker.0, Primitive::Broadcast(_)))
            .map(|maker| maker.1[0])
    }

    /// `primitive` of `x` as a permuted result, if its largest operands are all permuted alike.
    pub(crate) fn sink_permutation(
        &mut self,
        primitive: &Primitive,
        x: &[Term<'b>],
    ) -> Option<Term<'b>> {
        // The other operand of a resize only carries a size.
        let (x, sizes) =
            x.split_at(if matches!(primitive, Primitive::Spatial(_)) { 1 } else { x.len() });
        let permutation = |term| match self.maker(term)?.0 {
            Primitive::Permute(order) => Some(order),
            _ => None,
        };
        let (order, first) = x.iter().find_map(|&term| Some((permutation(term)?, term)))?;
        let inner = along_sources(primitive, &order)?;
        let moving = |term: Term<'b>| term.rank() - term.shape().unit_axes().len();
        let is_row = |term: Term<'b>| {
            // Only elementwise operands broadcast by themselves. Any other's axes of size 1 are real.
            let own = match primitive {
                Primitive::Elementwise(_) => Some(term),
                _ => self.unbroadcast(term),
            };
            term.rank() <= order.rank() && own.is_some_and(|own| moving(own) < moving(first))
        };
        if !x.iter().all(|&term| permutation(term) == Some(order) || is_row(term)) {
            return None;
        }
        // Rows that are scattered whole would become single elements, which only saves turning updates.
        let is_along_rows =
            matches!(inner, Primitive::Scatter(_, axis) if axis + 1 == order.rank());
        if is_along_rows && x[1..].iter().all(|&term| self.unbroadcast(term).is_some()) {
            return None;
        }
        let mut sources = Terms::new();
        for &term in x {
            let mut sizes = vec![Expr::ONE; order.rank() - term.rank()];
            sizes.extend_from_slice(term.shape().dims());
            let views =
                [Primitive::Reshape(Shape::new(&sizes).ok()?), Primitive::Permute(order.inverse())];
            let views = views.into_iter().filter(|_| term.rank() > 0);
            sources.push(views.fold(term, |term, view| self.emit(view, &[term], false)[0]));
        }
        sources.extend_from_slice(sizes);
        let result = self.record(inner, &sources);
        Some(self.emit(Primitive::Permute(order), &result, false)[0])
    }
}

/// What `primitive` does to operands that `order` has permuted, done to their sources. No order of
/// terms or updates changes, since those that meet differ on one axis only.
fn along_sources(primitive: &Primitive, order: &Permutation) -> Option<Primitive> {
    use Primitive::{ArgExtreme, Concat, Gather, Reduce, Scan, Scatter, Slice};
    let source = |axis: usize| order.iter().nth(axis);
    Some(match *primitive {
        Primitive::Elementwise(_) => primitive.clone(),
        Reduce(op, axes) => {
            let is_reduced = |axis| axes.iter().any(|reduced| source(reduced) == Some(axis));
            Reduce(op, AxisSet::from_fn(order.rank(), is_reduced))
        }
        Slice(axis, ref window) => Slice(source(axis)?, window.clone()),
        Concat(axis) => Concat(source(axis)?),
        ArgExtreme(toward, axis) => ArgExtreme(toward, source(axis)?),
        Scan(op, axis, backwards) => Scan(op, source(axis)?, backwards),
        Gather(axis) => Gather(source(axis)?),
        Scatter(op, axis) => Scatter(op, source(axis)?),
        Primitive::Spatial(Spatial::Resize(axis, how)) => {
            Primitive::Spatial(Spatial::Resize(source(axis)?, how))
        }
        _ => return None,
    })
}

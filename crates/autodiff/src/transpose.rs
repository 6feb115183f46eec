//! The transpose of each linear primitive.

use lawgrad_ir::{Combine, Elementwise, Error, Primitive, Reduce, Result, Scan, Term, code};
use lawgrad_shape::{Expr, Shape, Window};

use crate::{control_transpose, elementwise, fused, linalg, spatial, sweep::Derivatives, user};

/// The cotangent of each operand in which `primitive` is `linear`, given those of its results, of
/// which at least one has one. The value of a linear operand may not be used, but its type may.
pub(crate) fn rule<'b>(
    primitive: &Primitive,
    x: &[Term<'b>],
    linear: &[bool],
    c: &[Option<Term<'b>>],
) -> Result<Derivatives<'b>> {
    match *primitive {
        Primitive::Fused(op) => return fused::transpose(op, x, linear, c),
        Primitive::Spatial(op) => return spatial::transpose(op, x, linear, c),
        Primitive::Linalg(op) => return linalg::transpose(op, x, linear, c),
        Primitive::Control(ref op) => return control_transpose::transpose(op, x, linear, c),
        Primitive::Custom(ref op) => return user::transpose(op, x, linear, c),
        Primitive::Matmul | Primitive::Elementwise(Elementwise::Mul) if linear == [true; 2] => {
            return Err(nonlinear(primitive.name()));
        }
        _ => {}
    }
    let mut end = Expr::ZERO;
    let parts = x.iter().enumerate().map(|(index, operand)| {
        let start = end.clone();
        if let Primitive::Concat(axis) = *primitive {
            end = start.try_add(&operand.shape().dims()[axis])?;
        }
        c[0].filter(|_| linear[index]).map(|c| part(primitive, x, index, start, c)).transpose()
    });
    parts.collect()
}

/// The error of transposing `name` in an operand in which it is not linear.
pub(crate) fn nonlinear(name: &str) -> Error {
    Error::new(code::NOT_DIFFERENTIABLE, format_args!("{name} is not linear, and has no transpose"))
}

/// The cotangent of operand `index`. In a concatenation, that operand lies from `start` on.
fn part<'b>(
    primitive: &Primitive,
    x: &[Term<'b>],
    index: usize,
    start: Expr,
    c: Term<'b>,
) -> Result<Term<'b>> {
    let shape = x[index].shape();
    Ok(match (primitive, index) {
        (&Primitive::Elementwise(op), _) => elementwise::transpose(op, index, x, c)?.sum_to(shape),
        (Primitive::Reshape(_), _) => c.reshape(shape),
        (Primitive::Permute(order), _) => c.permute(order.inverse()),
        (Primitive::Broadcast(_), _) => c.sum_to(shape),
        (&Primitive::Slice(axis, ref window), _) => {
            c.apply(Primitive::Spread(axis, window.clone(), shape.dims()[axis].clone()), [])
        }
        (Primitive::Spread(axis, window, _), _) => c.window(*axis, window.clone()),
        (&Primitive::Concat(axis), _) => {
            c.window(axis, Window { start, len: shape.dims()[axis].clone(), step: 1 })
        }
        (Primitive::Reduce(Reduce::Sum | Reduce::Unbroadcast, _), _) => c.broadcast(shape),
        (&Primitive::Gather(axis), 0) => x[0].zeros().scatter_add(axis, x[1], c),
        (&Primitive::Scan(Scan::Sum, axis, backwards), _) => {
            c.apply(Primitive::Scan(Scan::Sum, axis, !backwards), [])
        }
        (&Primitive::Scan(Scan::Recurrence, axis, backwards), 1) => {
            x[0].apply(Primitive::Scan(Scan::Recurrence, axis, !backwards), [c])
        }
        (Primitive::Scatter(Combine::Add, _), 0) => c,
        (&Primitive::Scatter(Combine::Add, axis), 2) => c.gather(axis, x[1]),
        (&Primitive::Scatter(Combine::Set, axis), 0) => {
            c.scatter(Combine::Set, axis, x[1], x[2].zeros())
        }
        (&Primitive::Scatter(Combine::Set, axis), 2) => {
            is_last(axis, x[1], &c.shape())?.select(c.gather(axis, x[1]), 0)
        }
        (Primitive::Matmul, _) if c.rank() == 0 => c * x[1 - index],
        // A vector's cotangent needs no other shape, so what uses it can be the product's epilogue.
        (Primitive::Matmul, 0) if c.rank() == 1 && shape.rank() == 1 => {
            c.matmul(x[1].transpose(0, 1))
        }
        (Primitive::Matmul, 1) if c.rank() == 1 && shape.rank() == 1 => c.matmul(x[0]),
        (Primitive::Matmul, _) => matmul(x[0], x[1], index, c)?.reshape(shape),
        _ => return Err(nonlinear(primitive.name())),
    })
}

/// Where `indices` name an element of a `base` for the last time, so that their update reaches the result.
fn is_last<'b>(axis: usize, indices: Term<'b>, base: &Shape<Expr>) -> Result<Term<'b>> {
    let (builder, size) = (indices.builder(), &base.dims()[axis]);
    // Indices that are repeated along the other axes have one answer for all their copies.
    let source = indices.var().and_then(|var| {
        let graph = builder.graph();
        let node = graph.node_of(var);
        matches!(node.primitive(), Some(Primitive::Broadcast(_))).then(|| node.args[0])
    });
    let source = source.map(|var| builder.term(var)).filter(|source| {
        !base.is_empty()
            && source.rank() == indices.rank()
            && source.shape().dims()[axis] == indices.shape().dims()[axis]
    });
    let own = builder.iota_along(&indices.shape(), axis);
    // The scatter checks them only if they have a copy, so here a spare element takes those outside.
    let positions = source.map_or(indices, |source| {
        let (given, size) = (source.cast(own.dtype()), builder.size(size.clone(), own.dtype()));
        given.lt(0).select(given + size, given).maximum(0).minimum(size)
    });
    let mut sizes = positions.shape().dims().to_vec();
    sizes[axis] = size.try_add(&usize::from(source.is_some()).into())?;
    let own = own.broadcast(positions.shape());
    let last =
        own.constant(0).broadcast(Shape::new(&sizes)?).scatter(Combine::Set, axis, positions, own);
    Ok(last.gather(axis, positions).eq(own))
}

/// The cotangent of operand `index` of `left @ right`, with a vector as a matrix.
fn matmul<'b>(left: Term<'b>, right: Term<'b>, index: usize, c: Term<'b>) -> Result<Term<'b>> {
    let (right, c) =
        if right.rank() == 1 { (right.unsqueeze(-1), c.unsqueeze(-1)) } else { (right, c) };
    let (left, c) = if left.rank() == 1 { (left.unsqueeze(0), c.unsqueeze(-2)) } else { (left, c) };
    if right.rank() > 2 {
        // The batch may be summed, so a half type is rounded only after that.
        let [wide_left, wide_right, wide] = [left, right, c].map(Term::widen_float);
        return Ok(match index {
            0 => wide.matmul(wide_right.transpose(-1, -2)).sum_to(left.shape()),
            _ => wide_left.transpose(-1, -2).matmul(wide).sum_to(right.shape()),
        }
        .cast(c.dtype()));
    }
    if index == 0 {
        return Ok(c.matmul(right.transpose(-1, -2)));
    }
    // One matrix served every row of every batch, so those are one long inner axis.
    let rows = |term: Term<'b>| -> Result<Term<'b>> {
        let shape = term.shape();
        let Some((columns, leading)) = shape.dims().split_last() else { return Ok(term) };
        Ok(term.reshape(Shape::new(&[Shape::new(leading)?.try_count()?, columns.clone()])?))
    };
    Ok(rows(left)?.transpose(0, 1).matmul(rows(c)?))
}

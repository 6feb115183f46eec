//! The derivative of each primitive. Every rule is linear in the tangents, by way of primitives that
//! have a transpose.

use lawgrad_ir::{Combine, Primitive, Reduce, Result, Scan, Term};
use smallvec::smallvec;

use crate::{
    control,
    elementwise::partial,
    fused, linalg, spatial,
    sweep::{Derivatives, Each, Mode},
    user,
};

/// The tangent of each result of `y = primitive(x)`, given those of the operands in `t`. Some result
/// is a float, and some operand has a tangent.
pub(crate) fn rule<'b>(
    mode: Mode,
    primitive: &Primitive,
    x: &[Term<'b>],
    y: &[Term<'b>],
    t: &[Option<Term<'b>>],
) -> Result<Derivatives<'b>> {
    match *primitive {
        Primitive::Fused(op) => fused::tangent(mode, op, x, y, t),
        Primitive::Spatial(op) => spatial::tangent(op, x, y, t),
        Primitive::Linalg(op) => linalg::tangent(op, x, y, t),
        Primitive::Control(ref op) => control::tangent(mode, op, x, y, t),
        Primitive::Custom(ref op) => {
            let rule = |reverse, given: &[Term<'b>]| op.derivative(reverse, x, y, given);
            user::tangent(mode, op.name(), &rule, x, y, t)
        }
        _ => Ok(smallvec![single(primitive, x, y[0], t)]),
    }
}

fn single<'b>(
    primitive: &Primitive,
    x: &[Term<'b>],
    y: Term<'b>,
    t: &[Option<Term<'b>>],
) -> Option<Term<'b>> {
    let or_zeros = |index: usize| t[index].unwrap_or_else(|| x[index].zeros());
    let again = |operands: &[Term<'b>]| Some(y.builder().apply(primitive.clone(), operands)[0]);
    match *primitive {
        Primitive::Literal(_)
        | Primitive::Size(..)
        | Primitive::Iota(_)
        | Primitive::ArgExtreme(..)
        | Primitive::ArgSort(..)
        | Primitive::Nonzero(_)
        | Primitive::Effect(_)
        | Primitive::StopGradient => None,
        Primitive::Elementwise(op) => {
            let parts = t.iter().enumerate().filter_map(|(i, &t)| partial(op, i, x, y, t?));
            Some(parts.reduce(|sum, part| sum + part)?.broadcast(y.shape()))
        }
        Primitive::Reshape(_)
        | Primitive::Permute(_)
        | Primitive::Broadcast(_)
        | Primitive::Slice(..)
        | Primitive::Spread(..)
        | Primitive::Concat(_)
        | Primitive::Scan(Scan::Sum, ..)
        | Primitive::Reduce(Reduce::Sum | Reduce::Unbroadcast, _) => {
            again(&(0..x.len()).map(or_zeros).collect::<Each<_>>())
        }
        Primitive::Reduce(Reduce::Max | Reduce::Min, axes) => {
            // Equal extremes share the derivative evenly.
            let chosen = x[0].eq(y);
            let ties = chosen.cast(y.dtype()).reduce(Reduce::Sum, axes);
            Some(chosen.select(t[0]?, 0).reduce(Reduce::Sum, axes) / ties)
        }
        Primitive::Reduce(Reduce::Product, axes) => {
            // The product of the others, made with no division, is right at zeros too.
            let axis = axes.iter().next()?;
            let [before, after] = [false, true].map(|backwards| {
                x[0].apply(Primitive::Scan(Scan::ProductBefore, axis, backwards), [])
            });
            Some((t[0]? * (before * after)).reduce(Reduce::Sum, axes))
        }
        Primitive::Scan(op, axis, backwards) => {
            // Each is a state with `s[i + 1] = a[i] * s[i] + b[i]`, whose tangent has the same form.
            let scan = |op| Primitive::Scan(op, axis, backwards);
            let state =
                if op == Scan::Product { x[0].apply(scan(Scan::ProductBefore), []) } else { y };
            let parts = [t[0].map(|t| t * state), t.get(1).copied().flatten()];
            let added = parts.into_iter().flatten().reduce(|sum, part| sum + part)?;
            let before = x[0].apply(scan(Scan::Recurrence), [added]);
            Some(if op == Scan::Product { x[0] * before + added } else { before })
        }
        Primitive::Gather(_) => again(&[t[0]?, x[1]]),
        Primitive::Scatter(Combine::Add, _) if t[2].is_none() => t[0],
        Primitive::Scatter(Combine::Add | Combine::Set, _) => {
            again(&[or_zeros(0), x[1], or_zeros(2)])
        }
        Primitive::Scatter(Combine::Max | Combine::Min, axis) => {
            // Equal extremes share the derivative evenly, the base's element among them.
            let (kept, chosen) = (x[0].eq(y), x[2].eq(y.gather(axis, x[1])));
            let ties = kept.cast(y.dtype()).scatter_add(axis, x[1], chosen.cast(y.dtype()));
            let base = t[0].map_or_else(|| y.zeros(), |t| kept.select(t, 0));
            Some(t[2].map_or(base, |t| base.scatter_add(axis, x[1], chosen.select(t, 0))) / ties)
        }
        Primitive::Matmul => {
            let parts = [t[0].map(|t| t.matmul(x[1])), t[1].map(|t| x[0].matmul(t))];
            parts.into_iter().flatten().reduce(|sum, part| sum + part)
        }
        Primitive::Fused(_)
        | Primitive::Spatial(_)
        | Primitive::Linalg(_)
        | Primitive::Control(_)
        | Primitive::Custom(_) => {
            unreachable!("each family has its own rules")
        }
    }
}

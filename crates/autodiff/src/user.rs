//! Derivatives that a user wrote, as a jvp or as a vjp. Either gives the other by transposition.

use lawgrad_ir::{ControlKind, Custom, Error, Result, Term, code};

use crate::sweep::{Derivatives, Mode, backward};

/// The jvp from tangents, or with the flag set the vjp from cotangents, if there is such a rule.
pub(crate) type Rule<'a, 'b> = dyn Fn(bool, &[Term<'b>]) -> Option<Vec<Term<'b>>> + 'a;

/// The tangents of `y = name(x)` by `rule`, given those of `x`.
pub(crate) fn tangent<'b>(
    mode: Mode,
    name: &str,
    rule: &Rule<'_, 'b>,
    x: &[Term<'b>],
    y: &[Term<'b>],
    t: &[Option<Term<'b>>],
) -> Result<Derivatives<'b>> {
    if t.iter().all(Option::is_none) {
        return Ok(y.iter().map(|_| None).collect());
    }
    let builder = y[0].builder();
    let t: Vec<_> = x.iter().zip(t).map(|(x, t)| t.unwrap_or_else(|| x.zeros())).collect();
    let jvp = || rule(false, &t).map(|found| checked(name, "jvp", found, y));
    let vjp = |c: &[Term<'b>]| rule(true, c).map(|found| checked(name, "vjp", found, x));
    let found = match mode {
        Mode::Run => jvp().or_else(|| {
            let c: Vec<_> = y.iter().map(|y| builder.placeholder(y.ty())).collect();
            let ends: Vec<_> = vjp(&c)?.into_iter().zip(t.iter().copied()).collect();
            let found = backward(&c, &ends).into_iter().zip(y);
            Some(found.map(|(tangent, y)| tangent.unwrap_or_else(|| y.zeros())).collect())
        }),
        Mode::Transpose => {
            let mut exists = false;
            let draft = builder.draft(y.iter().map(|y| y.ty()).collect(), |c| {
                vjp(c).inspect(|_| exists = true).unwrap_or_default()
            });
            let transposed = || builder.control(ControlKind::Transposed(t.len()), &t, vec![draft]);
            exists.then(transposed).or_else(jvp)
        }
    };
    Ok(found.ok_or_else(|| missing(name, "a jvp or a vjp rule"))?.into_iter().map(Some).collect())
}

/// The cotangents of a custom operation that its own jvp applied to tangents. It is then linear in
/// those, so its vjp does not depend on them.
pub(crate) fn transpose<'b>(
    op: &Custom,
    x: &[Term<'b>],
    linear: &[bool],
    c: &[Option<Term<'b>>],
) -> Result<Derivatives<'b>> {
    let builder = x[0].builder();
    let x: Vec<_> =
        x.iter().zip(linear).map(|(&x, &linear)| if linear { x.zeros() } else { x }).collect();
    let types = op.types(&x.iter().map(|x| x.ty()).collect::<Vec<_>>())?;
    let y: Vec<_> = types.into_iter().map(|ty| builder.full(0, ty.dtype, ty.shape)).collect();
    let c: Vec<_> = c.iter().zip(&y).map(|(c, &zeros)| c.unwrap_or(zeros)).collect();
    let found = op.derivative(true, &x, &y, &c).ok_or_else(|| missing(op.name(), "a vjp rule"))?;
    Ok(checked(op.name(), "vjp", found, &x).into_iter().map(Some).collect())
}

/// The error that the operation `name` lacks `rule`.
pub(crate) fn missing(name: &str, rule: &str) -> Error {
    Error::new(code::CUSTOM_RULE, format_args!("{name} needs {rule}, but has none"))
}

/// `found`, which the `rule` of `name` gave, if they have the types of `like`, and else stand-ins.
pub(crate) fn checked<'b>(
    name: &str,
    rule: &str,
    found: Vec<Term<'b>>,
    like: &[Term<'b>],
) -> Vec<Term<'b>> {
    let [given, wanted] = [&*found, like].map(|terms| Vec::from_iter(terms.iter().map(|x| x.ty())));
    let Some(first) = like.first().filter(|_| given != wanted) else { return found };
    let error = Error::new(
        code::CUSTOM_RULE,
        format_args!("the {rule} rule of {name} gives the wrong types"),
    );
    let error = error.note("expected", format!("{wanted:?}")).note("got", format!("{given:?}"));
    vec![first.builder().fail(error); like.len()]
}

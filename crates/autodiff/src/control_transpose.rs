//! The transposes of branches, scans and checkpoints.

use lawgrad_ir::{Control, ControlKind, Error, Inlining, Region, Result, Term, code};

use crate::{
    flags::{chosen, fixpoint, scattered},
    sweep::{Derivatives, backward},
    transpose::nonlinear,
};

/// See [`transpose::rule`](crate::transpose::rule).
pub(crate) fn transpose<'b>(
    control: &Control,
    x: &[Term<'b>],
    linear: &[bool],
    c: &[Option<Term<'b>>],
) -> Result<Derivatives<'b>> {
    let (builder, kind, region) = (x[0].builder(), control.kind, &control.regions[0]);
    let (arguments, linear) = (&x[kind.steering()..], &linear[kind.steering()..]);
    let wanted: Vec<_> = c.iter().map(Option::is_some).collect();
    let mut needed = vec![false; linear.len()];
    for region in control.regions.iter().filter(|_| control.runs()) {
        let each = needed.iter_mut().zip(region.needed(&wanted)).zip(linear);
        each.for_each(|((flag, needed), linear)| *flag |= needed && *linear);
    }
    let once = |region| chosen(&pull(region, arguments, linear, c), &needed);
    let found = match kind {
        ControlKind::Cond => {
            let side = |side: bool| once(&control.regions[usize::from(!side)]);
            scattered(builder.branch(x[0], side), &needed)
        }
        ControlKind::Checkpoint => {
            scattered(builder.control_of(kind, &[], |_| once(region)), &needed)
        }
        ControlKind::Scan { .. } => scan(kind, region, x, linear, c),
        ControlKind::Transposed(tangents) => {
            let zeros = |ty: &lawgrad_ir::Type| builder.full(0, ty.dtype, ty.shape.clone());
            let given = c.iter().zip(region.argument_types());
            let given = given.map(|(c, ty)| c.unwrap_or_else(|| zeros(ty)));
            let arguments: Vec<_> = given.chain(x[tangents..].iter().copied()).collect();
            Inlining::default().inline(builder, region, &arguments).into_iter().map(Some).collect()
        }
        ControlKind::While(_) => {
            let rule =
                "while_loop has no gradient, since its length is not known; use scan, or jvp";
            return Err(Error::new(code::NOT_DIFFERENTIABLE, rule));
        }
        ControlKind::Derived { .. } => return Err(nonlinear(kind.name())),
    };
    Ok(std::iter::repeat_n(None, kind.steering()).chain(found).collect())
}

/// The cotangent of each argument of `region`, or zeros, given those of its results. Of an argument
/// in which it is `linear`, only the type is used.
fn pull<'b>(
    region: &Region,
    arguments: &[Term<'b>],
    linear: &[bool],
    c: &[Option<Term<'b>>],
) -> Vec<Term<'b>> {
    let builder = arguments[0].builder();
    let each = arguments.iter().zip(linear).zip(region.argument_types());
    let x: Vec<_> = each
        .map(|((&x, &linear), ty)| if linear { builder.placeholder(ty.clone()) } else { x })
        .collect();
    let results = Inlining::quiet().inline(builder, region, &x);
    let ends: Vec<_> = results.into_iter().zip(c).filter_map(|(y, &c)| Some((y, c?))).collect();
    let found = scattered(backward(&chosen(&x, linear), &ends), linear).into_iter().zip(&x);
    found.map(|(cotangent, x)| cotangent.flatten().unwrap_or_else(|| x.zeros())).collect()
}

/// A scan in the other direction. It carries the carries' cotangents and the sums of the constants'.
fn scan<'b>(
    kind: ControlKind,
    region: &Region,
    x: &[Term<'b>],
    linear: &[bool],
    c: &[Option<Term<'b>>],
) -> Vec<Option<Term<'b>>> {
    let ControlKind::Scan { carries, sequences, backwards } = kind else { return Vec::new() };
    let (builder, steps, x, varying) = (x[0].builder(), x[0], &x[1..], carries + sequences);
    let mut linear = linear.to_vec();
    fixpoint(&mut linear, carries, |linear| region.reached(linear, |_| true));
    let mut wanted: Vec<_> = c.iter().map(Option::is_some).collect();
    let needed = fixpoint(&mut wanted, carries, |wanted| region.needed(wanted));
    let found: Vec<_> = needed.iter().zip(&linear).map(|(&a, &b)| a && b).collect();

    // Each step needs the values of the carries and the sequences in which it is not linear.
    let known: Vec<_> = (0..varying).map(|index| needed[index] && !linear[index]).collect();
    let mut values = history(kind, region, steps, x, &linear, &known[..carries]);
    values.extend(chosen(&x[carries..varying], &known[carries..]));

    let ends = (0..carries).filter(|&index| found[index]);
    let mut moving: Vec<_> =
        ends.map(|index| c[index].unwrap_or_else(|| x[index].zeros())).collect();
    let sums = chosen(&x[varying..], &found[varying..]);
    let counts = [moving.len(), moving.len() + sums.len()];
    moving.extend(sums.iter().map(|x| builder.full(0, x.dtype().accumulator(), x.shape())));
    let outputs: Vec<_> = c[carries..].iter().flatten().copied().collect();
    let (all, backwards) = (outputs.len() + values.len(), !backwards);
    let kind = ControlKind::Scan { carries: counts[1], sequences: all, backwards };
    let results =
        builder.control_of(kind, &[&[steps], &*moving, &outputs, &values].concat(), |a| {
            let (c, values) = a[counts[1]..].split_at(outputs.len());
            let c = [
                scattered(a[..counts[0]].to_vec(), &found[..carries]),
                scattered(c.to_vec(), &wanted[carries..]),
            ];
            let values =
                scattered(values.to_vec(), &known).into_iter().zip(region.argument_types());
            let values = values.map(|(x, ty)| x.unwrap_or_else(|| builder.placeholder(ty.clone())));
            let arguments: Vec<_> = values.chain(x[varying..].iter().copied()).collect();
            let parts = pull(region, &arguments, &linear, &c.concat());
            let added =
                chosen(&parts[varying..], &found[varying..]).into_iter().zip(&a[counts[0]..]);
            let mut results = chosen(&parts[..carries], &found);
            results.extend(added.map(|(part, &sum)| sum + part.widen()));
            results.extend(chosen(&parts[carries..varying], &found[carries..]));
            results
        });
    let sums = results[counts[0]..].iter().zip(&sums).map(|(sum, x)| sum.cast(x.dtype()));
    let ordered = results[..counts[0]].iter().chain(&results[counts[1]..]).copied().chain(sums);
    scattered(ordered.collect(), &found)
}

/// What the `wanted` carries of a scan hold before each step. They depend on no `linear` argument.
fn history<'b>(
    kind: ControlKind,
    region: &Region,
    steps: Term<'b>,
    x: &[Term<'b>],
    linear: &[bool],
    wanted: &[bool],
) -> Vec<Term<'b>> {
    if !wanted.contains(&true) {
        return Vec::new();
    }
    let (builder, (carries, sequences)) = (steps.builder(), kind.loop_counts());
    let x: Vec<_> =
        x.iter().zip(linear).map(|(&x, &linear)| if linear { x.zeros() } else { x }).collect();
    let (varying, constants) = x.split_at(carries + sequences);
    let results = builder.control_of(kind, &[&[steps], varying].concat(), |a| {
        let next = Inlining::quiet().inline(builder, region, &[a, constants].concat());
        [&next[..carries], &chosen(a, wanted)].concat()
    });
    results[carries..].to_vec()
}

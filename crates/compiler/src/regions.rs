//! Rewrites of branches and loops. What lies inside a region is simplified when that is compiled.

use std::{collections::HashMap, iter::successors};

use lawgrad_ir::{
    Builder, Control, ControlKind, Extent, Inlining, Node, Primitive, Program, Region, Result,
    Term, Terms, Var,
};

use crate::simplify::{Rewrite, simplify};

fn control(node: &Node) -> Option<&Control> {
    match node.primitive()? {
        Primitive::Control(control) => Some(control).filter(|control| control.runs()),
        _ => None,
    }
}

/// `program` after those of `rewrites` that concern regions.
pub(crate) fn rewrite(mut program: Program, rewrites: &[Rewrite]) -> Result<Program> {
    if !program.graph().nodes().iter().any(|node| control(node).is_some()) {
        return Ok(program);
    }
    if rewrites.contains(&Rewrite::MergeScans) {
        program = merge_scans(&program)?;
    }
    if rewrites.contains(&Rewrite::PruneRegions) {
        program = prune(&program)?;
    }
    Ok(program)
}

fn merge_scans(program: &Program) -> Result<Program> {
    let mut rivals: HashMap<(ControlKind, Vec<Var>), Vec<&Node>> = HashMap::new();
    let scan = |node| control(node).filter(|x| matches!(x.kind, ControlKind::Scan { .. }));
    for node in program.graph().nodes() {
        if let Some(scan) = scan(node) {
            rivals.entry((scan.kind, node.args.to_vec())).or_default().push(node);
        }
    }
    let builder = Builder::new();
    let mut made: HashMap<Var, Terms<'_>> = HashMap::new();
    builder.rebuild(
        program,
        |_, ty, declare| declare(ty.clone()),
        |node, operands| {
            let Some(Control { kind, regions }) = control(node) else {
                return builder.repeat(node, operands);
            };
            if let Some(results) = made.remove(&node.result()) {
                return results;
            }
            let (carries, mut body) = (kind.loop_counts().0, regions[0].clone());
            let mut others = rivals.remove(&(*kind, node.args.to_vec())).unwrap_or_default();
            others.retain(|other| {
                let later = other.result() != node.result() && !other.has_effect();
                let both = later.then(|| joined(&builder, &body, &other.regions()[0], carries));
                both.flatten().map(|both| body = both).is_some()
            });
            if others.is_empty() {
                return builder.repeat(node, operands);
            }
            let merged = Control { kind: *kind, regions: [body][..].into() };
            let mut results = builder.apply(Primitive::Control(merged), operands);
            for other in others.into_iter().rev().take_while(|_| !builder.has_failed()) {
                let own = results.len() - (other.results().len() - carries);
                made.insert(other.result(), [&results[..carries], &results[own..]].concat().into());
                results.truncate(own);
            }
            results
        },
    );
    builder.finish()
}

/// The step with the outputs of `first` and then of `second`, if both make the same `carries`.
fn joined(builder: &Builder, first: &Region, second: &Region, carries: usize) -> Option<Region> {
    let enclosed = |regions: &[&Program], dropped: std::ops::Range<usize>| {
        let draft = builder.draft(first.argument_types().cloned().collect(), |arguments| {
            let each = regions.iter().map(|x| Inlining::default().inline(builder, x, arguments));
            let mut results: Vec<_> = each.flatten().collect();
            results.drain(dropped);
            results
        });
        builder.enclose(&[draft], Extent::Whole).0.pop()
    };
    let both = enclosed(&[first, second], 0..0)?;
    let both = simplify(&both, &[Rewrite::ShareRepeats], &|_, _| None).ok()?;
    let repeats = first.results().len()..first.results().len() + carries;
    let same = both.results()[..carries] == both.results()[repeats.clone()];
    same.then(|| enclosed(&[&both], repeats))?
}

fn prune(program: &Program) -> Result<Program> {
    let mut used = vec![false; program.graph().var_count()];
    program.results().iter().for_each(|var| used[var.index()] = true);
    // For each control, the results that it keeps and the arguments that those need.
    let mut kept = HashMap::new();
    for node in program.graph().nodes().iter().rev() {
        let mut wanted: Vec<_> = node.results().map(|var| used[var.index()]).collect();
        if !wanted.contains(&true) && !node.has_effect() {
            continue;
        }
        let mut needed = vec![true; node.args.len()];
        if let Some(control) = control(node) {
            let twins = twins(control, &wanted);
            twins.iter().for_each(|&(later, _)| wanted[later] = false);
            needed.truncate(control.kind.steering());
            needed.extend(needs(control, &mut wanted));
            kept.insert(node.result(), (wanted, needed.clone(), twins));
        }
        node.args.iter().zip(needed).for_each(|(var, needed)| used[var.index()] |= needed);
    }
    let builder = Builder::new();
    builder.rebuild(
        program,
        |_, ty, declare| declare(ty.clone()),
        |node, operands| {
            let (Some(control), Some((wanted, needed, twins))) =
                (control(node), kept.get(&node.result()))
            else {
                return builder.repeat(node, operands);
            };
            let mut results = pruned(&builder, control, operands, wanted, needed).into_iter();
            let each = node.results().zip(wanted).map(|(var, &wanted)| {
                let unused = || builder.placeholder(program.graph().ty(var).clone());
                wanted.then(|| results.next()).flatten().unwrap_or_else(unused)
            });
            let mut results: Terms<'_> = each.collect();
            twins.iter().for_each(|&(later, first)| results[later] = results[first]);
            results
        },
    );
    builder.finish()
}

/// Each `wanted` output of a scan that is the same value as an earlier one, with that one.
fn twins(control: &Control, wanted: &[bool]) -> Vec<(usize, usize)> {
    let ControlKind::Scan { carries, .. } = control.kind else { return Vec::new() };
    let (graph, mut firsts) = (control.regions[0].graph(), HashMap::new());
    let source = |&var: &Var| {
        let node = graph.node_of(var);
        let is_view =
            matches!(node.primitive(), Some(Primitive::Reshape(_) | Primitive::Broadcast(_)));
        node.args.first().copied().filter(|&x| is_view && graph.ty(x) == graph.ty(var))
    };
    let outputs =
        control.regions[0].results().iter().enumerate().skip(carries).filter(|x| wanted[x.0]);
    let pairs = outputs.map(|(index, &var)| {
        (index, *firsts.entry(successors(Some(var), source).last()).or_insert(index))
    });
    pairs.filter(|(index, first)| index != first).collect()
}

/// The arguments that the `wanted` results need. Those gain the carries among them, and a loop's flag.
fn needs(control: &Control, wanted: &mut Vec<bool>) -> Vec<bool> {
    wanted.resize(control.regions[0].results().len(), true);
    loop {
        let each = control.regions.iter().map(|region| region.needed(wanted));
        let either =
            |a: Vec<bool>, b: Vec<bool>| a.into_iter().zip(b).map(|(a, b)| a || b).collect();
        let (mut needed, mut grew) = (each.reduce(either).unwrap_or_default(), false);
        for (wanted, needed) in
            wanted.iter_mut().zip(&mut needed).take(control.kind.loop_counts().0)
        {
            grew |= *needed && !*wanted;
            (*wanted, *needed) = (*wanted || *needed, *wanted || *needed);
        }
        if !grew {
            return needed;
        }
    }
}

/// The `wanted` results of `control`, from only the `needed` operands. Recording it again also
/// moves literals into its regions, and out of a loop what no step changes.
fn pruned<'b>(
    builder: &'b Builder,
    control: &Control,
    x: &[Term<'b>],
    wanted: &[bool],
    needed: &[bool],
) -> Vec<Term<'b>> {
    let (steering, (carries, sequences)) = (control.kind.steering(), control.kind.loop_counts());
    let varying = steering + carries + sequences;
    let chosen = |terms: &[Term<'b>], flags: &[bool]| -> Vec<_> {
        terms.iter().zip(flags).filter(|x| *x.1).map(|x| *x.0).collect()
    };
    let body = |region: &Region, given: &[Term<'b>]| {
        let mut given = given.iter().copied();
        let arguments =
            region.argument_types().enumerate().map(|(index, ty)| match steering + index {
                at if at >= varying => x[at],
                at => needed[at]
                    .then(|| given.next())
                    .flatten()
                    .unwrap_or_else(|| builder.placeholder(ty.clone())),
            });
        chosen(&Inlining::default().inline(builder, region, &Vec::from_iter(arguments)), wanted)
    };
    if control.kind == ControlKind::Cond {
        return builder.branch(x[0], |side| body(&control.regions[usize::from(!side)], &[]));
    }
    let (operands, carries) =
        (chosen(&x[..varying], needed), chosen(&x[steering..][..carries], wanted).len());
    let kind = control.kind.with_counts(carries, operands.len() - steering - carries);
    builder.control_of(kind, &operands, |given| body(&control.regions[0], given))
}

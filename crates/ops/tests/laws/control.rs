//! Branches and loops against plain Rust, on random nests of them.

use lawgrad_laws::{Check, Law, Source};
use lawgrad_ops::{
    DType::F64, Tensor, Value, eager, grad, hessian, jacobian, jacobian_forward, jvp, ty, vjp,
};

use crate::{
    comparison::{same_bits, within},
    derivatives::{DOUBLE, adjoint, matches_differences},
    draw::Draw,
    model::{Array, tensors},
    recipe::Flow,
    table::compiled,
};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "scan_is_loop",
            "Any nest of scans, branches, loops, checkpoints and `vmap` gives the bits of plain Rust \
             control flow, and its derivatives to second order agree within rounding.",
            scan_is_loop,
        ),
        Law::sampled(
            "control_jvp_matches_differences",
            "In f64, the first and second derivatives of any such nest are within 1e-6 of central \
             differences.",
            |source| {
                let (flow, x) = draw(source, true);
                let function = |x: &Vec<Value>| vec![flow.apply(x[0], x[1], false)];
                matches_differences(source, &x[..2], function)
            },
        )
        .share(0.5),
        Law::sampled(
            "control_vjp_is_adjoint",
            "In f64, `<J v, u>` equals `<v, J' u>` for any such nest.",
            |source| {
                let (flow, x) = draw(source, false);
                adjoint(source, &tensors(&x[..2]), |x| vec![flow.apply(x[0], x[1], false)])
                    .map(drop)
            },
        )
        .share(0.5),
        Law::sampled(
            "jacobian_is_derivatives",
            "A Jacobian, by either mode, and a Hessian give `jvp` along any direction.",
            jacobian_is_derivatives,
        )
        .share(0.5),
    ]
}

/// A nest, and three operands for it.
fn draw(source: &mut Source, forward_only: bool) -> (Flow, Vec<Array>) {
    let shape = source.vec(0..=3, |source| source.pick(&[2, 3, 1, 0]));
    let flow = Flow::draw(source, shape.len(), forward_only);
    let mut draw = Draw::new(source, DOUBLE, None);
    let x = Vec::from_iter((0..3).map(|_| draw.array(F64, &shape).map(|x| x.real().sin())));
    source.note("flow, x", (flow, x))
}

/// `function` of `x` under `eager`, which is also what it gives compiled for all sizes.
fn both_ways(x: &Vec<Tensor>, function: impl Fn(Vec<Value>) -> Vec<Value>) -> Check<Vec<Tensor>> {
    let sizes = ["a", "b", "c"][..x[0].rank()].join(", ");
    let (types, results) = (vec![ty(&format!("f64[{sizes}]"))?; x.len()], eager(x, &function)?);
    same_bits(&compiled(x, types, function)?, &results).map(|()| results)
}

fn scan_is_loop(source: &mut Source) -> Check {
    let forward_only = source.chance(0.3);
    let (flow, x) = draw(source, forward_only);
    let (x, kind) = (tensors(&x), source.int(0..if forward_only { 2 } else { 5 }));
    let function = |x: Vec<Value>, plain: bool| {
        let (at, direction) = (vec![x[0], x[1]], vec![x[2], x[0]]);
        let run = |x: &Vec<Value>| flow.apply(x[0], x[1], plain);
        let pull = |at: &Vec<Value>| vjp(at, &x[2], run).1;
        let (value, derivatives) = match kind {
            0 => (run(&at), Vec::new()),
            1 => {
                let (value, tangent) = jvp(&at, &direction, run);
                (value, vec![tangent])
            }
            2 => vjp(&at, &x[2], run),
            3 => (run(&at), jvp(&at, &direction, pull).1),
            _ => (run(&at), vjp(&at, &direction, pull).1),
        };
        [vec![value], derivatives].concat()
    };
    source.note("kind", kind);
    let (found, expected) =
        (both_ways(&x, |x| function(x, false))?, eager(&x, |x| function(x, true))?);
    same_bits(&found[..1], &expected[..1])?;
    within(1e-11, &found, &expected)
}

fn jacobian_is_derivatives(source: &mut Source) -> Check {
    let (flow, x) = draw(source, false);
    let results = both_ways(&tensors(&x), |x| {
        let run = |at: &Value| flow.apply(*at, x[1], false);
        let loss = |at: &Value| (run(at) * x[1]).sum(..);
        let last = Vec::from_iter(-(x[0].rank() as isize)..0);
        let along = |matrix: Value| (matrix * x[2]).sum(&last);
        let (first, second) = (jvp(&x[0], &x[2], run).1, jvp(&x[0], &x[2], |x| grad(x, loss)).1);
        let matrices = [jacobian(&x[0], run), jacobian_forward(&x[0], run), hessian(&x[0], loss)];
        [matrices.map(along), [first, first, second]].concat()
    })?;
    within(1e-11, &results[..3], &results[3..])
}

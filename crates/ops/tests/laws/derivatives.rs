//! Derivatives against differences, against each other, and against loops.

use lawgrad_laws::{Check, Law, Source, all_coordinates, ensure};
use lawgrad_ops::{DType, DType::F64, Result, Tensor, Tree, Value, eager, grad, jvp, vjp};

use crate::{
    comparison::{near, same_bits, within},
    draw::{ANY, Draw, FLOATS, Mode, Scale},
    model::{
        Array,
        Exact::{Real, Whole},
        pointwise, tensors, total, with,
    },
    recipe::{Recipe, Style},
    rows,
    table::{Case, Row, compiled, for_each},
};

pub(crate) const TAME: Mode = Mode { scale: Scale::Small, tame: true, dtype: None, wild: false };
pub(crate) const DOUBLE: Mode = Mode { dtype: Some(F64), ..TAME };

pub(crate) fn laws() -> Vec<Law> {
    vec![
        for_each(
            (
                "jvp_matches_differences",
                "In f64, the first and second derivatives of an operation along any directions are \
                 within 1e-6 of central differences.",
            ),
            rows::such_that(|row| row.smooth),
            12,
            jvp_matches_differences,
        ),
        for_each(
            (
                "vjp_is_adjoint",
                "In f64, `<J v, u>` equals `<v, J' u>`, for an operation and for its gradient.",
            ),
            rows::all(),
            12,
            vjp_is_adjoint,
        ),
        Law::sampled(
            "program_vjp_is_adjoint",
            "In f64, `<J v, u>` equals `<v, J' u>` for any program, control flow included.",
            |source| {
                let recipe = Recipe::draw(source, Style { double: true, ..Style::default() });
                let Some(operands) = recipe.operands(source)? else { return Ok(()) };
                let (x, function) = (tensors(&operands), |x: &Vec<Value>| recipe.on_values(x));
                // The law says nothing where a derivative is not finite.
                let slopes =
                    eager(&x, |x| (jvp(&x, &x, function), vjp(&x, &function(&x), function).1))?;
                let mut cells = slopes.leaves().into_iter().flat_map(|x| Array::of(x.leaf).cells);
                if cells.all(|cell| cell.to_f64().abs() < 1e6) {
                    adjoint(source, &x, function)?;
                }
                Ok(())
            },
        ),
        Law::sampled(
            "unreached_gets_zero",
            "A leaf that reaches the result only through a comparison, an integer or \
             `stop_gradient`, or not at all, gets `+0.0` whatever it holds.",
            unreached_gets_zero,
        ),
        Law::sampled(
            "broadcast_gradient_sums",
            "The gradient of a broadcast operand is the sum over the cells that read it.",
            broadcast_gradient_sums,
        ),
        Law::sampled(
            "gather_gradient_accumulates",
            "The gradient of a gathered cell is the sum over the indices that name it.",
            gather_gradient_accumulates,
        ),
    ]
}

/// Tame values of the types of `like`.
fn directions(source: &mut Source, like: &[Tensor]) -> Vec<Array> {
    let mut draw = Draw::new(source, TAME, None);
    like.iter().map(|x| draw.array(x.dtype(), x.shape())).collect()
}

/// Whether no cell is NaN, as an empty mean is. That has no derivative.
fn is_defined(results: &[Tensor]) -> bool {
    results.iter().all(|result| Array::of(result).values().all(|cell| !cell.real().is_nan()))
}

/// The central difference of `function` at `x` along `v`. What is not a float stays, and gets zeros.
fn difference(
    x: &[Array],
    v: &[Array],
    function: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    const STEP: f64 = 1e-6;
    let moved = |step: f64| {
        function(Vec::from_iter(x.iter().zip(v).map(|(x, v)| match x.dtype {
            F64 => pointwise(F64, [x, v], |[x, v]| x + v * Real(step)).tensor(),
            _ => x.tensor(),
        })))
    };
    let slope = |(after, before): (&Tensor, Tensor)| {
        let ends = [&Array::of(after), &Array::of(&before)];
        pointwise(after.dtype(), ends, |[a, b]| match (a, b) {
            (Real(a), Real(b)) => Real((a - b) / (2.0 * STEP)),
            _ => Whole(0),
        })
    };
    Ok(tensors(&moved(STEP)?.iter().zip(moved(-STEP)?).map(slope).collect::<Vec<_>>()))
}

fn jvp_matches_differences(source: &mut Source, row: &Row, turn: usize) -> Check {
    let Case { operands, operation, .. } = row.case(source, DOUBLE, turn);
    if !is_defined(&operation.on_tensors(&tensors(&operands))?) {
        return Ok(());
    }
    matches_differences(source, &operands, |x| operation.on_values(x))
}

/// Checks the first and second derivatives of `function` at `operands`.
pub(crate) fn matches_differences(
    source: &mut Source,
    operands: &[Array],
    function: impl Fn(&Vec<Value>) -> Vec<Value>,
) -> Check {
    let x = tensors(operands);
    let (v, w) = (directions(source, &x), directions(source, &x));
    let along = |x: &Vec<Value>, v: &Vec<Value>| jvp(x, v, &function).1;
    let first = |x| eager(&(x, tensors(&v)), |(x, v)| along(&x, &v));
    within(1e-6, &first(x.clone())?, &difference(operands, &v, |x| eager(&x, |x| function(&x)))?)?;
    let second =
        eager(&(x, tensors(&v), tensors(&w)), |(x, v, w)| jvp(&x, &w, |x| along(x, &v)).1)?;
    within(1e-6, &second, &difference(operands, &w, first)?)
}

/// The inner product of the floats, and that of their magnitudes.
fn inner(left: &[Tensor], right: &[Array]) -> (f64, f64) {
    let floats = left.iter().zip(right).filter(|pair| pair.1.dtype.is_float());
    let terms = floats.flat_map(|(left, right)| {
        pointwise(F64, [&Array::of(left), right], |[a, b]| a * b)
            .cells
            .into_iter()
            .map(|a| a.to_f64())
    });
    terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
}

/// Checks `function` at `x`, and returns the `u` that it drew.
pub(crate) fn adjoint(
    source: &mut Source,
    x: &Vec<Tensor>,
    function: impl Fn(&Vec<Value>) -> Vec<Value>,
) -> Check<Vec<Tensor>> {
    let v = directions(source, x);
    let forward = eager(&(x.clone(), tensors(&v)), |(x, v)| jvp(&x, &v, &function).1)?;
    let u = directions(source, &forward);
    let backward = eager(&(x.clone(), tensors(&u)), |(x, u)| vjp(&x, &u, &function).1)?;
    ensure!(backward.types() == x.types(), "the gradients are {:?}", backward.types());
    let ((left, size), (right, other)) = (inner(&forward, &u), inner(&backward, &v));
    ensure!((left - right).abs() <= 1e-12 * (1.0 + size + other), "{left} is not {right}");
    Ok(tensors(&u))
}

fn vjp_is_adjoint(source: &mut Source, row: &Row, turn: usize) -> Check {
    let Case { operands, operation, .. } = row.case(source, DOUBLE, turn);
    let x = tensors(&operands);
    if !is_defined(&operation.on_tensors(&x)?) {
        return Ok(());
    }
    let u = adjoint(source, &x, |x| operation.on_values(x))?;
    adjoint(source, &[x, u].concat(), |both| {
        let (x, u) = both.split_at(operands.len());
        vjp(&x.to_vec(), &u.to_vec(), |x| operation.on_values(x)).1
    })?;
    Ok(())
}

/// Checks that `function` gives `expected`, eagerly and compiled.
fn both_give(
    agree: fn(&[Tensor], &[Tensor]) -> Check,
    operands: &[Array],
    function: impl Fn(Vec<Value>) -> Vec<Value>,
    expected: &[Array],
) -> Check {
    let (operands, expected) = (tensors(operands), tensors(expected));
    agree(&eager(&operands, &function)?, &expected)?;
    agree(&compiled(&operands, operands.types(), &function)?, &expected)
}

fn unreached_gets_zero(source: &mut Source) -> Check {
    let mut draw = Draw::new(source, Mode::default(), None);
    let x = [FLOATS, ANY, FLOATS, FLOATS, FLOATS].map(|domain| draw.any(domain, 0));
    source.note("x", &x);
    let expected = std::array::from_fn::<_, 5, _>(|index| x[index].map(|_| index == 0));
    let function = |x: &Vec<Value>| {
        let _unused = x[1].cast(F64).log().sum(..);
        let parts = [x[0], x[2].stop_gradient().exp(), x[3].lt(1), x[4].cast(DType::I32)];
        parts.map(|part| part.cast(F64).sum(..)).into_iter().reduce(|a, b| a + b).unwrap()
    };
    both_give(same_bits, &x, |x| grad(&x, function), &expected)
}

fn broadcast_gradient_sums(source: &mut Source) -> Check {
    let mut draw = Draw::new(source, TAME, None);
    let u = draw.any(FLOATS, 0);
    let shape = draw.shape_within(&u.shape);
    let x = draw.array(u.dtype, &shape);
    source.note("x, u", (&x, &u));
    let (readers, added) = (all_coordinates(&u.shape), u.rank() - x.rank());
    let expected = Array::tabulate(x.dtype, &shape, |at| {
        let reads =
            |by: &&Vec<usize>| (0..at.len()).all(|a| shape[a] == 1 || by[added + a] == at[a]);
        total(readers.iter().filter(reads).map(|by| u.get(by)))
    });
    let function = |operands: Vec<Value>| {
        let (x, u) = (operands[0], operands[1]);
        vec![vjp(&x, &u, |&x| u + x).1, vjp(&x, &u, |x| x.broadcast_to(u.shape())).1]
    };
    both_give(near, &[x, u], function, &[expected.clone(), expected])
}

fn gather_gradient_accumulates(source: &mut Source) -> Check {
    let mut draw = Draw::new(source, TAME, None);
    let u = draw.any(FLOATS, 1);
    let (axis, size) = (draw.place(u.rank()), draw.source.int(1..=4));
    let x = draw.array(u.dtype, &with(&u.shape, axis.at, size));
    let indices = draw.indices(&u.shape, size, true);
    source.note("x, axis, indices, u", (&x, axis, &indices, &u));
    let expected = Array::tabulate(x.dtype, &x.shape, |at| {
        let readers = (0..u.shape[axis.at]).map(|position| with(at, axis.at, position));
        total(
            readers.filter(|by| indices.get(by).position(size) == at[axis.at]).map(|by| u.get(&by)),
        )
    });
    let function = |x: Vec<Value>| vec![vjp(&x[0], &x[2], |y| y.gather(axis.given, x[1])).1];
    both_give(near, &[x, indices, u], function, &[expected])
}

//! What the result of an operation does not depend on.

use lawgrad_laws::{Check, Law, Source};
use lawgrad_ops::{
    Result, SimdLevel, Tensor, Tree, Type, Value, eager, jvp, ty, vjp, with_simd, with_threads,
};

use crate::{
    comparison::{same_bits, same_outcome},
    draw::{ANY, Mode, Scale},
    model::{Array, count, tensors, with},
    rows,
    table::{Case, Row, compiled, for_each},
};

/// More calls than it takes for the smallest to be compiled.
const REPEATS: usize = 9;

pub(crate) fn laws() -> Vec<Law> {
    let turns = ANY.len();
    vec![
        for_each(
            ("thread_invariant", "An operation gives the same bits on 1, 2 and 3 threads."),
            rows::all(),
            4,
            |source, row, turn| {
                let case = row.case(source, at(Scale::Threads), turn);
                let operands = any_layout(source, &case.operands);
                on_any_threads(|| case.both_ways(&operands))
            },
        ),
        for_each(
            ("simd_invariant", "An operation gives the same bits at every SIMD level."),
            rows::all(),
            turns,
            |source, row, turn| {
                let case = row.case(source, at(Scale::Blocks), turn);
                let operands = any_layout(source, &case.operands);
                on_any_simd(|| case.both_ways(&operands))
            },
        ),
        for_each(
            ("layout_invariant", "An operation gives the same bits on views as on their copies."),
            rows::all(),
            turns,
            |source, row, turn| {
                let case = row.case(source, at(Scale::Blocks), turn);
                let views = case.operands.iter().map(|x| x.view(source)).collect();
                same_bits(&case.both_ways(&views)?, &case.both_ways(&tensors(&case.operands))?)
            },
        ),
        for_each(
            ("batch_invariant", "An independent row has the same bits in any batch."),
            rows::such_that(|row| row.sometimes(|case| case.claims.batch.is_some())),
            turns,
            batch_invariant,
        ),
        for_each(
            ("padding_invariant", "Neutral terms after the last change no bit of a result."),
            rows::such_that(|row| row.sometimes(|case| case.claims.padding.is_some())),
            3 * turns,
            padding_invariant,
        ),
        for_each(
            (
                "compiled_equals_eager",
                "An operation and its derivatives have the same bits on tensors, under `eager`, \
                 and compiled for fixed or symbolic sizes.",
            ),
            rows::all(),
            turns,
            compiled_equals_eager,
        ),
        for_each(
            (
                "repetition_invariant",
                "An eager call and its derivatives have the same bits however often they have run, \
                 though they come to be compiled.",
            ),
            rows::all(),
            turns,
            |source, row, turn| {
                let case = row.case(source, at(Scale::Small), turn);
                let operands = any_layout(source, &case.operands);
                let run = || -> Result<_> {
                    let results = case.operation.on_tensors(&operands)?;
                    Ok([results, eager(&operands, |x| derivatives(&case, x))?].concat())
                };
                let first = run()?;
                (0..REPEATS).try_for_each(|_| same_bits(&run()?, &first))
            },
        ),
        for_each(
            ("primal_unchanged", "A result has the same bits under `jvp` and `vjp`."),
            rows::all(),
            turns,
            |source, row, turn| {
                let case = row.case(source, at(Scale::Blocks), turn);
                let operands = tensors(&case.operands);
                let expected = case.operation.on_tensors(&operands)?;
                let found = compiled(&operands, operands.types(), |x| derivatives(&case, x))?;
                found.chunks(expected.len()).take(2).try_for_each(|part| same_bits(part, &expected))
            },
        ),
    ]
}

fn at(scale: Scale) -> Mode {
    Mode { scale, ..Mode::default() }
}

fn any_layout(source: &mut Source, arrays: &[Array]) -> Vec<Tensor> {
    arrays.iter().map(|x| if source.chance(0.3) { x.view(source) } else { x.tensor() }).collect()
}

pub(crate) fn on_any_threads(run: impl Fn() -> Result<Vec<Tensor>>) -> Check {
    let alone = with_threads(1, &run);
    [2, 3].into_iter().try_for_each(|threads| same_outcome(&with_threads(threads, &run), &alone))
}

pub(crate) fn on_any_simd(run: impl Fn() -> Result<Vec<Tensor>>) -> Check {
    let scalar = with_simd(SimdLevel::Scalar, &run);
    SimdLevel::available()
        .skip(1)
        .try_for_each(|level| same_outcome(&with_simd(level, &run), &scalar))
}

fn batch_invariant(source: &mut Source, row: &Row, turn: usize) -> Check {
    let case = row.case(source, at(if turn == 0 { Scale::Threads } else { Scale::Blocks }), turn);
    let Some((axes, result_axis)) = &case.claims.batch else { return Ok(()) };
    let whole = case.both_ways(&tensors(&case.operands))?;
    let size = whole[0].shape()[*result_axis];
    let picked = source.vec(0..=size.min(8), |source| source.int(0..size));
    let picked = source.note("rows", picked);
    let fewer = case.operands.iter().zip(axes);
    let fewer =
        fewer.map(|(x, axis)| axis.map_or(x.clone(), |axis| x.take(axis, &picked)).tensor());
    let expected =
        whole.iter().map(|result| Array::of(result).take(*result_axis, &picked).tensor());
    same_bits(&case.both_ways(&fewer.collect())?, &expected.collect::<Vec<_>>())
}

fn padding_invariant(source: &mut Source, row: &Row, turn: usize) -> Check {
    let case = row.case(source, at(Scale::Blocks), turn);
    let Some((axes, neutral)) = &case.claims.padding else { return Ok(()) };
    let pairs = || case.operands.iter().zip(axes);
    let across = pairs().filter_map(|(x, &axis)| Some(count(&with(&x.shape, axis?, 1)))).max();
    let extra = source.size(&[256, 512]).min(40_000 / across.unwrap_or(1).max(1));
    source.note("padding", extra);
    let padded = pairs().map(|(x, axis)| {
        let Some(axis) = *axis else { return x.tensor() };
        let shape = with(&x.shape, axis, extra);
        let padding = Array::new(x.dtype, &shape, (0..count(&shape)).map(|_| *neutral));
        Array::join(&[x, &padding], axis).tensor()
    });
    same_bits(&case.both_ways(&padded.collect())?, &case.both_ways(&tensors(&case.operands))?)
}

/// The results under `jvp` and under `vjp`, and then the derivatives that those give.
fn derivatives(case: &Case, x: Vec<Value>) -> Vec<Value> {
    let (forward, tangents) = jvp(&x, &x, |x| case.operation.on_values(x));
    let (backward, cotangents) = vjp(&x, &tangents, |x| case.operation.on_values(x));
    [forward, backward, tangents, cotangents].concat()
}

/// The type of `x` with a name for each size but some 1s. Equal sizes have one name.
pub(crate) fn symbolic(source: &mut Source, x: &Array) -> Result<Type> {
    let name = |&size: &usize| match size {
        1 if source.chance(0.7) => "1".into(),
        _ => format!("n{size}"),
    };
    ty(&format!("{}[{}]", x.dtype, Vec::from_iter(x.shape.iter().map(name)).join(", ")))
}

fn compiled_equals_eager(source: &mut Source, row: &Row, turn: usize) -> Check {
    let case = row.case(source, at(Scale::Blocks), turn);
    let operands = any_layout(source, &case.operands);
    same_bits(&case.eagerly(&operands)?, &case.operation.on_tensors(&operands)?)?;
    let expected = eager(&operands, |x| derivatives(&case, x))?;
    same_bits(&compiled(&operands, operands.types(), |x| derivatives(&case, x))?, &expected)?;
    // Parameters that were drawn for these sizes need not suit all sizes.
    let types = case.operands.iter().map(|x| symbolic(source, x)).collect::<Result<Vec<_>>>()?;
    match compiled(&operands, types.clone(), |x| case.operation.on_values(&x)) {
        Ok(_) => same_bits(&compiled(&operands, types, |x| derivatives(&case, x))?, &expected),
        Err(_) => Ok(()),
    }
}

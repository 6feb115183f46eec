//! Sums, maxima and minima along an axis.

use std::cmp::Ordering::{Greater, Less};

use lawgrad_kernels::{Fold, Reduction, functions::MUL};
use lawgrad_laws::{Check, Law, Source, ensure};
use lawgrad_shape::AxisSet;
use lawgrad_storage::DType::{self, *};

use crate::arrays::{Array, Call, Case, Memory, any_layout, dense, holds, shape};
use crate::expressions::{Expression, any_dtype};
use crate::numbers::Number::{self, Float};
use crate::precise::Double;

/// The documented order. These are not the crate's constants, since changing one changes results.
const BLOCK: usize = 512;
const LANES: usize = 16;

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "sum_ordered",
            "A sum, with or without a prologue, has the bits of a scalar loop in the documented order, at every SIMD level and thread count.",
            |source| holds(case(source, Fold::Sum, true)),
        ),
        Law::sampled(
            "extremes_exact",
            "Max and min give the extreme term; NaN wins, `-0.0` is below `+0.0`, and no terms give the far end of the dtype.",
            |source| {
                let fold = source.pick(&[Fold::Max, Fold::Min]);
                holds(case(source, fold, true))
            },
        ),
        Law::exhaustive(
            "sum_of_zeros",
            "An empty sum is `+0.0`, and so is a sum of `-0.0`.",
            "f32 and f64, 0 to 40 and 510 to 515 terms, 1, 3 and 300 results",
            (0..=40).chain(510..=515).flat_map(|terms| [1, 3, 300].map(|results| [terms, results])),
            |sizes| {
                [F32, F64].into_iter().try_for_each(|dtype| {
                    let zeros = Array::contiguous(dtype, &sizes, vec![Float(-0.0); sizes[0] * sizes[1]]);
                    sum(&mut Source::seeded(0), zeros, 0)?.0.ensure_gives(&[vec![Float(0.0); sizes[1]]])
                })
            },
        ),
        Law::sampled("sum_padding_invariant", "Trailing zeros change no bit of a sum.", |source| {
            let (dtype, results) = (source.pick(&[F32, F64]), source.pick(&[1, 3, 17]));
            let [terms, zeros] = [(); 2].map(|()| source.size(&[BLOCK, 3 * BLOCK, 4 * BLOCK]));
            let mut cells = Number::list(source, dtype, terms * results);
            let plain = Array::contiguous(dtype, &[terms, results], cells.clone());
            cells.extend(source.fill(zeros * results, |source| Float(source.pick(&[0.0, -0.0]))));
            let padded = Array::contiguous(dtype, &[terms + zeros, results], cells);
            sum(source, padded, 0)?.0.ensure_gives(&sum(source, plain, 0)?.1)
        })
        .share(0.5),
        Law::sampled(
            "sum_accurate",
            "A sum of `n` terms is within `36 + log2(n)` roundings of the sum of their magnitudes from the exact result.",
            sum_accurate,
        )
        .share(0.25),
        Law::exhaustive(
            "long_sum_never_stalls",
            "A sum of more ones than f32 counts one by one is exact.",
            "2^25 terms for one result and for two",
            [1, 2],
            |results| {
                let mut formula = lawgrad_kernels::Formula::default();
                let one = formula.constant(1f32.into());
                formula.output(one)?;
                let code = lawgrad_kernels::Code::new(formula).into();
                let kernel = Reduction::new(Fold::Sum, only(0), code, &shape(&[1 << 25, results]), &[])?;
                let call = Call::new(kernel, [], vec![Memory::stale(F32, results)]);
                let sums = call.run(lawgrad_runtime::Cpu::current()?)?;
                sums[0].ensure_is(&Memory::of(F32, &vec![Float(33_554_432.0); results]), "the sum")
            },
        ),
    ]
}

pub(crate) fn only(axis: usize) -> AxisSet {
    AxisSet::from_fn(16, |other| other == axis)
}

/// The sum in the order that the `reduction` module documents.
pub(crate) fn ordered_sum(terms: &[Number], dtype: DType) -> Number {
    let block = |terms: &[Number]| {
        let mut lanes = [Number::zero(dtype); LANES];
        for (index, &term) in terms.iter().enumerate() {
            lanes[index % LANES] = lanes[index % LANES].plus(term, dtype);
        }
        for (lane, gap) in
            [8, 4, 2, 1].into_iter().flat_map(|gap| (0..gap).map(move |lane| (lane, gap)))
        {
            lanes[lane] = lanes[lane].plus(lanes[lane + gap], dtype);
        }
        lanes[0]
    };
    let mut level = Vec::from_iter(terms.chunks(BLOCK).map(block));
    while level.len() > 1 {
        let join =
            |pair: &[Number]| pair.get(1).map_or(pair[0], |&right| pair[0].plus(right, dtype));
        level = level.chunks(2).map(join).collect();
    }
    level.pop().unwrap_or(Number::zero(dtype))
}

/// The terms of each result.
fn lines(cells: &[Number], sizes: &[usize], axis: usize) -> Vec<Vec<Number>> {
    let outer: usize = sizes[..axis].iter().product();
    let (terms, inner) = (sizes[axis], sizes[axis + 1..].iter().product::<usize>());
    let line = |at: usize| {
        (0..terms).map(move |term| cells[(at / inner * terms + term) * inner + at % inner])
    };
    (0..outer * inner).map(|at| line(at).collect()).collect()
}

/// A shape and an axis. Large ones share their results or their axis among threads.
fn any_sizes(source: &mut Source, large: bool) -> (Vec<usize>, usize) {
    if !large || source.bool() {
        let mut sizes = source.shape(4, 8000, &[32, 256, BLOCK, 2 * BLOCK]);
        sizes.extend(sizes.is_empty().then_some(1));
        let axis = source.int(0..sizes.len());
        return (sizes, axis);
    }
    let inner =
        if source.chance(0.3) { 1 } else { source.size(&[32, 256, 256, 1024, 2048]).max(1) };
    let rest = source.int(40_000..=300_000) / inner;
    let outer = if source.bool() {
        source.pick(&[1, 1, 2, 7, 8, 12, 19, 20])
    } else {
        rest / source.size(&[BLOCK, 2 * BLOCK]).max(1)
    };
    let terms =
        (rest / outer.max(1)).max(if outer <= 1 { source.pick(&[1, BLOCK + 1]) } else { 1 });
    (vec![outer.max(1), terms, inner], 1)
}

fn reduce(
    source: &mut Source,
    fold: Fold,
    axis: usize,
    dtype: DType,
    expression: &Expression,
    sizes: &[usize],
) -> Check<Case> {
    let extreme = |terms: &[Number], start: f64, side| {
        terms.iter().fold(Float(start).cast(dtype), |best, &term| best.extreme(term, side))
    };
    let model = |terms: Vec<Number>| match fold {
        Fold::Sum => ordered_sum(&terms, dtype),
        Fold::Product => unreachable!("no law here draws a product"),
        Fold::Max => extreme(&terms, f64::NEG_INFINITY, Greater),
        Fold::Min => extreme(&terms, f64::INFINITY, Less),
    };
    let expected = Vec::from_iter(lines(&expression.after[0], sizes, axis).into_iter().map(model));
    source.note("fold, axis", (fold, axis));
    let (code, layouts) = expression.code(source);
    let kernel = Reduction::new(fold, only(axis), code, &shape(sizes), &layouts)?;
    Ok((
        Call::new(kernel, &expression.inputs, vec![Memory::stale(dtype, expected.len())]),
        vec![expected],
    ))
}

fn sum(source: &mut Source, array: Array, axis: usize) -> Check<Case> {
    let (dtype, sizes) = (array.dtype, array.layout.dims().to_vec());
    let mut expression = Expression::over(&sizes);
    let term = expression.input(array);
    expression.output(term)?;
    reduce(source, Fold::Sum, axis, dtype, &expression, &sizes)
}

pub(crate) fn case(source: &mut Source, fold: Fold, large: bool) -> Check<Case> {
    let (sizes, axis) = any_sizes(source, large);
    let dtype = source.pick(&[F32, F32, F32, F64, F64, I64, U64]);
    let mut expression = Expression::over(&sizes);
    let term = match source.int(0..11) {
        0..5 => expression.any_input(source, dtype),
        5 if fold != Fold::Sum => {
            let (layout, zero) = (any_layout(source, &sizes), source.pick(&[0.0, -0.0]));
            let mixed = |source: &mut Source| {
                Float(if source.chance(0.05) { -zero } else { zero }).cast(dtype)
            };
            expression.input(Array::new(dtype, layout, |count| source.fill(count, mixed)))
        }
        // Contiguous factors, perhaps widened, are read with no prologue.
        8.. => {
            let stored = if dtype == F32 { source.pick(&[F32, BF16]) } else { dtype };
            let mut factor = |source: &mut Source| {
                let layout = dense(source, &sizes);
                let input = expression.input(Array::ordinary(source, stored, layout));
                expression.cast(input, dtype)
            };
            let left = factor(source);
            match source.int(0..3) {
                0 => left,
                1 => expression.apply(&MUL, &[left, left])?,
                _ => {
                    let right = factor(source);
                    expression.apply(&MUL, &[left, right])?
                }
            }
        }
        _ => {
            let first = any_dtype(source);
            let first = expression.any_input(source, first);
            let last = expression.grow(source, first, 3)?;
            expression.cast(last, dtype)
        }
    };
    expression.output(term)?;
    reduce(source, fold, axis, dtype, &expression, &sizes)
}

/// The greatest relative error of one rounding.
pub(crate) fn unit_roundoff(dtype: DType) -> f64 {
    if dtype == F32 { f64::from(f32::EPSILON) / 2.0 } else { f64::EPSILON / 2.0 }
}

fn sum_accurate(source: &mut Source) -> Check {
    let ((sizes, axis), dtype) = (any_sizes(source, true), source.pick(&[F32, F64]));
    let layout = any_layout(source, &sizes);
    let array = Array::ordinary(source, dtype, layout);
    let lines = lines(&array.cells, &sizes, axis);
    let roundings = 36.0 + (sizes[axis].max(1) as f64).log2();
    for (terms, found) in lines.iter().zip(sum(source, array, axis)?.0.result()?) {
        let exact = terms.iter().fold(Double::from(0.0), |sum, term| sum + term.float());
        let magnitude: f64 = terms.iter().map(|term| term.float().abs()).sum();
        let bound = roundings * unit_roundoff(dtype) * magnitude;
        ensure!((exact - found).0.abs() <= bound, "{found} is not within {bound} of {exact:?}");
    }
    Ok(())
}

//! Functions, casts and fused loops.

use lawgrad_kernels::{Code, Error, Fold, Formula, Map, Matmul, Reduction, functions::*};
use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_storage::DType::{self, *};

use crate::arrays::{Array, Call, Case, Memory, cpus, holds, shape, strided};
use crate::expressions::{Expression, any_dtype};
use crate::meanings::{DIVISIONS, meanings, philox};
use crate::numbers::Number::{self, Float, Int};

/// Where chain blocks end, rows count as long, and strips end.
const THRESHOLDS: &[usize] = &[32, 192, 256, 512, 1024];

/// Elements times instructions that are worth another thread.
const GRAIN: usize = 24 << 10;

pub(crate) fn laws() -> Vec<Law> {
    let pairs = DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to)));
    let functions = DType::ALL
        .into_iter()
        .flat_map(|dtype| meanings().into_iter().map(move |m| (m.function, dtype)));
    vec![
        Law::exhaustive(
            "function_values",
            "Each function, in a loop or called directly, is one correctly rounded or wrapping operation, and refuses only the dtypes that it has no meaning for.",
            "every function and dtype, on all pairs of 70 edge and seeded values",
            functions,
            function_values,
        ),
        Law::exhaustive(
            "cast_values",
            "A cast wraps integers, rounds floats to nearest even (halves through f32), saturates floats to integers, and makes nonzero `true`.",
            "every pair of dtypes, on every value of up to 16 bits and 20,000 edge and seeded wider ones",
            pairs,
            cast_values,
        ),
        Law::exhaustive(
            "philox_known_answers",
            "The model of Philox4x32-10 that `function_values` holds the kernel to gives its authors' known answers.",
            "the three published vectors",
            [
                ([0; 2], [0; 4], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
                ([!0; 2], [!0; 4], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
                (
                    [0xa409_3822, 0x299f_31d0],
                    [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
                    [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
                ),
            ],
            |(key, counter, answer)| {
                ensure_eq!(philox(key, counter), answer);
                Ok(())
            },
        ),
        Law::exhaustive(
            "relu_edges",
            "Relu passes `-0.0` and NaN, and gives `+0.0` below zero.",
            "every float dtype",
            [F16, BF16, F32, F64],
            |dtype| {
                let list = |xs: [f64; 6]| xs.repeat(50).into_iter().map(Float).collect();
                let (nan, inf) = (f64::NAN, f64::INFINITY);
                let mut expression = Expression::over(&[300]);
                let x = expression.input(Array::contiguous(
                    dtype,
                    &[300],
                    list([-0.0, 0.0, nan, -2.0, 3.0, -inf]),
                ));
                let y = expression.apply(&RELU, &[x])?;
                expression.output(y)?;
                let (call, _) = map(&mut Source::seeded(0), expression, &[300])?;
                call.ensure_gives(&[list([-0.0, 0.0, nan, 0.0, 3.0, 0.0])])
            },
        ),
        Law::sampled(
            "broadcast_pointwise",
            "Each cell is one operation on the two cells that the layouts name, at every SIMD level and thread count.",
            |source| {
                let (sizes, dtype) = (any_sizes(source, 6 * GRAIN), any_dtype(source));
                let mut expression = Expression::over(&sizes);
                let args = [(); 2].map(|()| expression.any_input(source, dtype));
                let result = expression.apply(source.pick(&[&SUB, &ADD, &MUL]), &args)?;
                expression.output(result)?;
                holds(map(source, expression, &sizes))
            },
        ),
        Law::sampled(
            "fused_equals_stepwise",
            "A fused loop, with several outputs or in place, has the bits of its functions applied one by one, at every SIMD level and thread count.",
            |source| holds(case(source, GRAIN)),
        ),
        Law::sampled(
            "activated_sum_stepwise",
            "An activation of a sum has the bits of the two steps, whether or not the sum is used again.",
            |source| {
                let sizes = any_sizes(source, GRAIN);
                let mut expression = Expression::over(&sizes);
                let x = expression.any_input(source, F32);
                let bias = match source.chance(0.2) {
                    true => expression.constant(source, F32),
                    false => expression.any_input(source, F32),
                };
                let sum = expression.apply(&ADD, &[x, bias])?;
                let activated = expression.apply(source.pick(&[&SIGMOID, &SILU, &GELU, &GELU_TANH]), &[sum])?;
                expression.output(activated)?;
                if source.chance(0.3) {
                    expression.output(sum)?;
                }
                holds(map(source, expression, &sizes))
            },
        )
        .share(0.25),
        Law::exhaustive(
            "long_transposed_rows",
            "A transposed input reads the same whether or not a band of its rows fits the buffer.",
            "f32 and f64, rows within 1 of the longest that fits",
            [(F32, 1 << 14), (F64, 1 << 13)]
                .into_iter()
                .flat_map(|(dtype, row)| [row - 1, row, row + 1].map(|row| (dtype, row))),
            |(dtype, row)| {
                let (source, sizes) = (&mut Source::seeded(0), [17, row]);
                let mut expression = Expression::over(&sizes);
                let x = expression.input(Array::ordinary(
                    source,
                    dtype,
                    strided(&sizes, &[1, 0], &[(1, 0); 2], 3),
                ));
                expression.output(x)?;
                holds(map(source, expression, &sizes))
            },
        ),
        Law::sampled(
            "columns_pointwise",
            "Arithmetic of long rows with columns is that of each pair of cells.",
            |source| {
                let sizes = [source.pick(&[1, 3, 101]), source.int(250..=700)];
                let mut expression = Expression::over(&sizes);
                let operand = |source: &mut Source, expression: &mut Expression| {
                    let axes = [(source.pick(&[1, 1, 0]), 0), (source.pick(&[1, 0]), 0)];
                    expression.input(Array::ordinary(
                        source,
                        F32,
                        strided(&sizes, &[0, 1], &axes, 2),
                    ))
                };
                let mut result = operand(source, &mut expression);
                for _ in 0..source.int(1..=3) {
                    let mut args = [result, operand(source, &mut expression)];
                    args.rotate_left(source.int(0..2));
                    result =
                        expression.apply(source.pick(&[&ADD, &SUB, &MUL, &DIV, &MAX]), &args)?;
                }
                expression.output(result)?;
                holds(map(source, expression, &sizes))
            },
        )
        .share(0.5),
        Law::sampled(
            "division_by_zero",
            "One zero among integer divisors is error 109, in a loop, a prologue and an epilogue.",
            division_by_zero,
        )
        .share(0.2),
    ]
}

/// Small shapes of any rank, and matrices of up to `most` elements.
fn any_sizes(source: &mut Source, most: usize) -> Vec<usize> {
    if !source.chance(0.25) {
        return source.shape(4, most.min(6000), THRESHOLDS);
    }
    let row = source.size(THRESHOLDS).max(1);
    let (planes, count) = (source.int(1..=3), source.int(most / 4..=most));
    let sizes = [planes, count.div_ceil(row * planes), row];
    source.permutation(3).into_iter().map(|axis| sizes[axis]).collect()
}

pub(crate) fn map(source: &mut Source, expression: Expression, sizes: &[usize]) -> Check<Case> {
    let (code, layouts) = expression.code(source);
    let kernel = Map::new(code, &shape(sizes), &layouts)?;
    Ok((Call::new(kernel, &expression.inputs, expression.before), expression.after))
}

/// A random loop over about `most` elements or fewer.
pub(crate) fn case(source: &mut Source, most: usize) -> Check<Case> {
    let (sizes, dtype) = (any_sizes(source, most), any_dtype(source));
    let mut expression = Expression::over(&sizes);
    let first = match source.chance(0.05) {
        true => expression.constant(source, dtype),
        false => expression.any_input(source, dtype),
    };
    let steps = source.pick(&[2, 6, 24]);
    expression.grow_outputs(source, first, steps)?;
    map(source, expression, &sizes)
}

fn function_values((function, dtype): (&'static lawgrad_kernels::Function, DType)) -> Check {
    let source = &mut Source::seeded(0);
    let meaning = meanings().into_iter().find(|m| m.function == function).ok_or("no meaning")?;
    let edges = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let mut values = Vec::from(edges.map(|x| Float(x).cast(dtype)));
    values.extend((0..50).map(|_| Number::wild(source, dtype)));
    values.extend((0..13).map(|_| Number::ordinary(source, dtype)));
    let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
    let (a, b): (Vec<_>, Vec<_>) =
        pairs.filter(|pair| !DIVISIONS.contains(&function) || pair.1 != Int(0)).unzip();
    let sizes = [a.len()];
    let flags = source.fill(a.len(), |source| Number::ordinary(source, Bool));
    let mut expression = Expression::over(&sizes);
    let operands = [(Bool, flags), (dtype, a), (dtype, b)].into_iter().skip(3 - meaning.arity);
    let args = Vec::from_iter(
        operands.map(|(dtype, cells)| expression.input(Array::contiguous(dtype, &sizes, cells))),
    );
    let result = expression.apply(function, &args);
    if !(meaning.takes)(dtype) {
        ensure!(result.is_err() && function.direct(dtype, 1).is_none());
        return Ok(());
    }
    expression.output(result?)?;
    let (call, expected) = map(source, expression, &sizes)?;
    call.ensure_gives(&expected)?;

    let whole = &call.run(cpus().next().ok_or("no CPU")?)?[0];
    let Some(direct) = function.direct(dtype, 333) else {
        ensure!(matches!(dtype, F16 | BF16), "only halves lack a direct call");
        return Ok(());
    };
    let first = |bytes: &[u8]| ..bytes.len() / sizes[0] * 333;
    let args = Vec::from_iter(call.inputs.iter().map(|x| &x.bytes()[first(x.bytes())]));
    cpus().try_for_each(|cpu| {
        let mut out = whole.clone();
        let part = &mut out.bytes_mut()[first(whole.bytes())];
        part.fill(0x5a);
        direct(cpu, &args, part)?;
        out.ensure_is(whole, cpu)
    })
}

fn cast_values((from, to): (DType, DType)) -> Check {
    let source = &mut Source::seeded(0);
    // Bits that end in a long run of zeros, give or take one, are the ties of narrower floats.
    let tie = |source: &mut Source| {
        (source.bits() << source.int(0..56)).wrapping_add_signed(source.int(-1..=1))
    };
    let values = match from.size() {
        1 | 2 => (0..1 << (8 * from.size())).map(|bits| Number::from_bits(from, bits)).collect(),
        _ => source.fill(20_000, |source| match source.bool() {
            true => Number::wild(source, from),
            false => Number::from_bits(from, tie(source)),
        }),
    };
    let sizes = [values.len()];
    let mut expression = Expression::over(&sizes);
    let x = expression.input(Array::contiguous(from, &sizes, values));
    let y = expression.cast(x, to);
    expression.output(y)?;
    holds(map(source, expression, &sizes))
}

fn division_by_zero(source: &mut Source) -> Check {
    let dtype = source.pick(&[I8, I16, I32, I64, U8, U16, U32, U64]);
    let division = source.pick(&DIVISIONS);
    let sizes = [source.int(1..=300), source.int(1..=300)];
    let count = sizes[0] * sizes[1];
    let mut cells = Vec::from_iter((0..count).map(|i| Int(i as i128 % 100 + 1)));
    cells[source.int(0..count)] = Int(0);
    let divisors = source.note("divisors", Array::contiguous(dtype, &sizes, cells));
    let code = |epilogue: bool| {
        let mut formula = Formula::default();
        let divisor = formula.input(dtype);
        let dividend = if epilogue { formula.product(dtype) } else { divisor };
        let quotient = formula.apply(division, &[dividend, divisor])?;
        let wide = formula.cast(quotient, I64);
        formula.output(wide).map(|()| Code::new(formula).into())
    };
    let (whole, layouts, axis) = (shape(&sizes), [divisors.layout.clone()], source.int(0..=1));
    let [a, b] = [[sizes[0], 2], [2, sizes[1]]].map(|sizes| Array::any(source, dtype, &sizes));
    let out = |count| vec![Memory::stale(I64, count)];
    let reduction =
        Reduction::new(Fold::Sum, crate::reductions::only(axis), code(false)?, &whole, &layouts)?;
    let matmul = Matmul::new([a.operand(), b.operand()], code(true)?, &layouts)?;
    for call in [
        Call::new(Map::new(code(false)?, &whole, &layouts)?, [&divisors], out(count)),
        Call::new(reduction, [&divisors], out(sizes[1 - axis])),
        Call::new(matmul, [&a, &b, &divisors], out(count)),
    ] {
        call.ensure_fails(&Error::DivisionByZero, 109)?;
    }
    let (zero, mut out) = (Memory::of(dtype, &[Int(0)]), Memory::stale(dtype, 1));
    let direct = division.direct(dtype, 1).ok_or("no direct call")?;
    for cpu in cpus() {
        ensure_eq!(direct(cpu, &[zero.bytes(); 2], out.bytes_mut()), Err(Error::DivisionByZero));
    }
    Ok(())
}

//! Operations against their models.

use lawgrad_cpu::Executable;
use lawgrad_ir::{Builder, Op, Primitive, Program, Terms};
use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_ops::{DType, Result, Tensor, Tree, Value, eager, grad, trace, vjp};

use crate::{
    comparison::{near, same_bits, same_outcome},
    draw::{ANY, Draw, FLOATS, Mode, NUMBERS},
    model::{
        Array,
        Exact::{self, Real, Whole},
        host, limits, pointwise, tensors,
    },
    rows,
    table::{Case, Fit, Row, compiled, for_each},
};

pub(crate) fn laws() -> Vec<Law> {
    let modelled = |elementwise: bool| {
        let rows = rows::of(|file| (file == "elementwise") == elementwise);
        rows.into_iter().filter(|row| row.fit.is_some()).collect()
    };
    let pairs = ANY.iter().flat_map(|&from| ANY.iter().map(move |&to| (from, to)));
    vec![
        for_each(
            (
                "broadcast_pointwise",
                "Each cell of an elementwise result is its function of the projected cells, \
                 correctly rounded for arithmetic.",
            ),
            modelled(true),
            4 * ANY.len(),
            matches_model,
        ),
        for_each(
            (
                "operation_matches_model",
                "Every other operation gives the type and cells that nested loops give, at every \
                 dtype and layout.",
            ),
            modelled(false),
            4 * ANY.len(),
            matches_model,
        ),
        Law::exhaustive(
            "cast_edges",
            "A cast rounds floats, wraps integers and saturates a float on its way to an integer.",
            "every pair of dtypes, at the limits of each",
            pairs,
            cast_edges,
        ),
        for_each(
            (
                "scalar_takes_dtype",
                "A Rust number on either side acts as a scalar of the tensor's dtype, and is error \
                 104 if an integer dtype cannot hold it.",
            ),
            NUMBERS.to_vec(),
            20,
            |source, &dtype, _| scalar_takes_dtype(source, dtype),
        ),
        Law::exhaustive(
            "relu_edges",
            "Relu passes `-0.0` and NaN, and its gradient is 0 at both zeros.",
            "each float dtype, alone and in a long vector, eager and compiled",
            FLOATS.iter().flat_map(|&dtype| [(dtype, 1), (dtype, 12_000)]),
            relu_edges,
        ),
        for_each(
            (
                "fused_matches_decomposition",
                "A fused operation and its gradient are within 256 roundings of their \
                 decompositions, or two in a half type.",
            ),
            rows::such_that(|row| row.sometimes(|case| is_fused(&case))),
            40,
            fused_matches_decomposition,
        ),
    ]
}

fn matches_model(source: &mut Source, row: &Row, turn: usize) -> Check {
    let tame = row.fit == Some(Fit::Near);
    let case = row.case(source, Mode { tame, ..Mode::default() }, turn);
    let views = Vec::from_iter(case.operands.iter().map(|x| x.view(source)));
    let expected = tensors(&case.operation.model(&case.operands));
    let found = case.operation.on_tensors(&views)?;
    if tame { near(&found, &expected) } else { same_bits(&found, &expected) }
}

/// Values at and beside the limits of every dtype.
fn edges() -> Vec<Exact> {
    let powers = [0, 1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64].map(|bits| 1i128 << bits);
    let wholes = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]);
    let reals = [0.0, 0.5, 1.5, 255.9, 65519.0, 65520.0, 3e-8, 1e-40, 1e-310, 1e39, f64::INFINITY];
    let positive = wholes.map(Whole).chain(reals.map(Real)).chain([Real(f64::NAN)]);
    positive.flat_map(|value| [value, -value]).collect()
}

fn cast_edges((from, to): (DType, DType)) -> Check {
    let edges = edges();
    let x = Array::new(from, &[edges.len()], edges.into_iter());
    let (expected, x) = ([pointwise(to, [&x], |[a]| a).tensor()], vec![x.tensor()]);
    same_bits(&[x[0].cast(to)?], &expected)?;
    same_bits(&compiled(&x, x.types(), |x| vec![x[0].cast(to)])?, &expected)
}

fn scalar_takes_dtype(source: &mut Source, dtype: DType) -> Check {
    let number = source.pick(&edges());
    let x = Draw::new(source, Mode::default(), None).any(&[dtype], 0);
    source.note("x, number", (&x, number));
    let whole = match number {
        Whole(n) => Some(n),
        Real(x) => (x == x.trunc()).then_some(x as i128),
    };
    let fits =
        dtype.is_float() || whole.is_some_and(|n| n >= limits(dtype).0 && n <= limits(dtype).1);
    let scalar = Exact::of(number.round(dtype));
    let expected = [x.map(|a| a - scalar), pointwise(DType::Bool, [&x], |[a]| scalar < a)];
    let x = vec![x.tensor()];
    macro_rules! both {
        ($number:expr) => {{
            let on_tensors = || Ok(vec![(&x[0] - $number)?, x[0].gt($number)?]);
            let on_values = compiled(&x, x.types(), |x| vec![x[0] - $number, x[0].gt($number)]);
            (on_tensors(), on_values)
        }};
    }
    let (on_tensors, on_values): (Result<_>, _) = match number {
        Real(real) => both!(real),
        Whole(n) => match (i64::try_from(n), u64::try_from(n)) {
            (Ok(n), _) => both!(n),
            (_, Ok(n)) => both!(n),
            _ => return Ok(()),
        },
    };
    same_outcome(&on_values, &on_tensors)?;
    if !fits {
        ensure_eq!(on_tensors.err().map(|error| error.code()), Some(104));
        return Ok(());
    }
    same_bits(&on_tensors?, &tensors(&expected))?;
    let Real(real) = number else { return Ok(()) };
    same_bits(&[(real - &x[0])?], &[Array::of(&x[0]).map(|a| scalar - a).tensor()])
}

fn relu_edges((dtype, copies): (DType, usize)) -> Check {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    let repeated = |values: [f64; 7]| {
        Array::new(dtype, &[7 * copies], values.repeat(copies).into_iter().map(Real)).tensor()
    };
    let x = vec![repeated([-0.0, 0.0, nan, -2.0, 3.0, -infinity, infinity])];
    let expected = [[-0.0, 0.0, nan, 0.0, 3.0, 0.0, infinity], [0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0]];
    let both = |x: Vec<Value>| vec![x[0].relu(), grad(&x[0], |x| x.relu().sum(..))];
    same_bits(&eager(&x, both)?, &expected.map(repeated))?;
    same_bits(&compiled(&x, x.types(), both)?, &expected.map(repeated))
}

/// The program of a case's results, and the gradient of half their squares.
fn with_gradient(case: &Case) -> Result<Program> {
    let traced = trace(tensors(&case.operands).types(), |x| {
        vjp(&x, &case.operation.on_values(&x), |x| case.operation.on_values(x))
    })?;
    Ok(Program::clone(traced.program()))
}

fn has_fused(program: &Program) -> bool {
    program.graph().nodes().iter().any(|node| matches!(node.op, Op::Apply(Primitive::Fused(_))))
}

fn is_fused(case: &Case) -> bool {
    with_gradient(case).is_ok_and(|program| has_fused(&program))
}

fn fused_matches_decomposition(source: &mut Source, row: &Row, turn: usize) -> Check {
    let case = row.case(source, Mode { tame: true, ..Mode::default() }, turn);
    let (fused, builder) = (with_gradient(&case)?, Builder::new());
    builder.rebuild(
        &fused,
        |_, ty, declare| declare(ty.clone()),
        |node, operands| match &node.op {
            Op::Apply(Primitive::Fused(fused)) => fused.decompose(operands),
            Op::Apply(primitive) => builder.apply(primitive.clone(), operands),
            Op::Constant(tensor) => Terms::from_iter([builder.constant(tensor.clone())]),
            Op::Input => Terms::new(),
        },
    );
    let decomposed = builder.finish()?;
    ensure!(!has_fused(&decomposed));
    let run = |program: &Program| -> Result<Vec<Tensor>> {
        let mut operands = tensors(&case.operands).iter().map(host).collect();
        Executable::compile(program)?.run(&mut operands)?;
        Ok(operands.into_iter().map(Tensor::from).collect())
    };
    near(&run(&fused)?, &run(&decomposed)?)
}

//! Saved programs, and what the loader and the parsers make of damaged input.

use lawgrad_cpu::Executable;
use lawgrad_ir::{self as ir, ControlKind, Effect, Node, Op, Primitive};
use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_ops::{
    DType, HostTensor, Program, Result, Scheme, Tensor, Tree, Type, Value, checkpoint, cond,
    custom_vjp, jvp, scan, trace, ty, vjp, while_loop,
};

use crate::{
    comparison::same_outcome,
    draw::{Draw, Mode},
    model::{Array, host, tensors},
    recipe::{Recipe, Style},
    rows, same_bits,
    table::{Row, for_each},
};

/// The bytes before a description.
const HEADER: usize = 28;

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "save_load_identity",
            "A program loads with the signature, the nodes and the results that it was saved with.",
            |source| {
                let recipe = Recipe::draw(source, Style { fallible: true, ..Style::default() });
                let data = recipe.data(source, recipe.sizes, false).unwrap_or_default();
                identity(recipe.trace()?.program(), &tensors(&[data.0, data.1].concat()))
            },
        ),
        for_each(
            (
                "operation_save_load_identity",
                "So does each operation with its derivatives, on inputs and on constants of any layout.",
            ),
            rows::all(),
            4,
            operation_identity,
        ),
        Law::sampled(
            "damage_refused",
            "A saved program with a bit changed, bytes missing or bytes added is refused.",
            damage_refused,
        ),
        for_each(
            (
                "load_total",
                "An operation's file with any changes and right checksums is refused, or can be \
                 listed, drawn, saved, transformed, compiled and run with no panic.",
            ),
            rows::all(),
            2,
            |source, row, turn| {
                let case = row.case(source, Mode::default(), turn);
                let traced =
                    |types| trace(types, |x: Vec<Value>| totals(case.operation.on_values(&x)));
                let fixed = tensors(&case.operands).types();
                let types =
                    if source.bool() { symbolic(source, &case.operands)? } else { fixed.clone() };
                survives_changes(source, traced(types).or_else(|_| traced(fixed))?.program())
            },
        ),
        Law::sampled("program_load_total", "So is that of a random program.", |source| {
            let program = match source.bool() {
                true => Recipe::draw(source, Style::default()).trace()?.program().clone(),
                false => with_regions(source)?,
            };
            survives_changes(source, &program)
        }),
        Law::sampled(
            "type_parse_total",
            "Any text is refused, or is a type or a scheme that parses back from its own text.",
            parse_total,
        )
        .share(10.0),
    ]
}

fn run(program: &Program, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::from_iter(arguments.iter().map(host));
    Executable::compile(program)?.run(&mut tensors)?;
    Ok(tensors.into_iter().map(Tensor::from).collect())
}

fn identity(program: &Program, arguments: &[Tensor]) -> Check {
    let bytes = program.to_bytes()?;
    let loaded = Program::from_bytes(&bytes)?;
    ensure_eq!(loaded.signature(), program.signature());
    ensure_eq!(loaded.to_string(), program.to_string());
    same_nodes(&loaded, program)?;
    ensure!(loaded.to_bytes()? == bytes, "it is saved differently the second time");
    same_outcome(&run(&loaded, arguments), &run(program, arguments))
}

/// A listing leaves out constants and some parameters.
fn same_nodes(found: &ir::Program, expected: &ir::Program) -> Check {
    for (found, expected) in found.graph().nodes().iter().zip(expected.graph().nodes()) {
        ensure_eq!(found.origin.scope, expected.origin.scope);
        match (&found.op, &expected.op) {
            (Op::Constant(a), Op::Constant(b)) => ensure_eq!(a, b),
            (Op::Apply(Primitive::Control(a)), Op::Apply(Primitive::Control(b))) => {
                ensure_eq!(a.kind, b.kind);
                a.regions.iter().zip(&b.regions).try_for_each(|(a, b)| same_nodes(a, b))?;
            }
            _ => ensure_eq!(found.primitive(), expected.primitive()),
        }
    }
    Ok(())
}

fn symbolic(source: &mut Source, arrays: &[Array]) -> Result<Vec<Type>> {
    arrays.iter().map(|x| same_bits::symbolic(source, x)).collect()
}

fn operation_identity(source: &mut Source, row: &Row, turn: usize) -> Check {
    let case = row.case(source, Mode::default(), turn);
    let operands = Vec::from_iter(case.operands.iter().map(|x| x.view(source)));
    let traced = |types| {
        trace(types, |x: Vec<Value>| {
            let (results, tangents) = jvp(&x, &x, |x| case.operation.on_values(x));
            let cotangents = vjp(&x, &tangents, |x| case.operation.on_values(x)).1;
            (results, tangents, cotangents)
        })
    };
    // Parameters that were drawn for these sizes need not suit all sizes.
    if let Ok(traced) = traced(symbolic(source, &case.operands)?) {
        identity(traced.program(), &operands)?;
    }
    identity(&traced(operands.types())?.program().bind(&operands)?, &[])
}

fn damage_refused(source: &mut Source) -> Check {
    let weight = Tensor::from_array([1f32, 2.0, 3.0])?;
    let mut bytes = trace(ty("f32[n, 3]")?, |x| (x * &weight).sum(0))?.program().to_bytes()?;
    let at = source.int(0..bytes.len());
    match source.int(0..3) {
        0 => bytes[at] ^= 1 << source.int(0..8),
        1 => bytes.truncate(at),
        _ => bytes.insert(at + 1, source.int(0..=255)),
    }
    let code = Program::from_bytes(&bytes).err().ok_or("it loads")?.code();
    ensure!((192..=194).contains(&code), "the error is {code}");
    Ok(())
}

/// Scalars, whose declared types stay true when a change gives `values` other shapes.
fn totals(values: Vec<Value>) -> Vec<Value> {
    values.into_iter().map(|value| value.cast(DType::F32).sum(..)).collect()
}

fn with_regions(source: &mut Source) -> Result<Program> {
    let weight = Tensor::from_array([[1f32, 2.0], [3.0, 4.0]])?.t()?;
    let kind = source.int(0..5);
    let traced = trace((ty("f32[2]")?, ty("f32[n, 2]")?), |(h, xs)| {
        let step = |h: Value, x: Value| match kind {
            0 => cond(x.sum(..).gt(0), || h * x, || h),
            1 => checkpoint(|| (h + x).tanh()),
            2 => custom_vjp(&(h, x), |&(h, x)| h * x, |&(h, x), _, &c| (c * x, c * h)),
            3 => while_loop(h, |h| h.sum(..).gt(1), |h| h / 2),
            _ => (h * &weight).sum(0) + x.flip(0),
        };
        let (last, all) = scan(h, &xs, |h, x| (step(h, x), h));
        totals(vec![last, all.slice(0, 1..), step(h, h)])
    });
    Ok(traced?.program().clone())
}

/// `file` with a few changes to its description, and its length and checksum mended.
fn changed(source: &mut Source, file: &[u8]) -> Vec<u8> {
    let len = u64::from_le_bytes(std::array::from_fn(|byte| file[12 + byte])) as usize;
    let mut text = file[HEADER..][..len].to_vec();
    for _ in 0..source.pick(&[1, 1, 1, 2, 3]) {
        // Most changes go to the records, whose bytes are small numbers.
        let places = [(); 3].map(|()| source.int(0..text.len()));
        let at = places.into_iter().find(|&at| text[at] < 32).unwrap_or(places[0]);
        match source.int(0..8) {
            0 | 1 => text[at] = source.int(0..8),
            2 | 3 => text[at] = text[at].wrapping_add_signed(source.pick(&[1, -1, 2])),
            4 => text[at] = source.int(0..32),
            5 => {
                // A varint of up to 64 bits.
                let last = source.pick(&[1, 7, 15, 127]);
                let large = [vec![255; source.pick(&[1, 2, 4, 4, 8, 9])], vec![last]];
                text.splice(at..=at, large.concat());
            }
            6 => {
                let sizes = Vec::from_iter(
                    (0..text.len()).filter(|&at| b"0123456789+-*/".contains(&text[at])),
                );
                let at = if sizes.is_empty() { at } else { source.pick(&sizes) };
                text[at] = source.pick(b"0123456789+-*/%n");
            }
            _ => text[places[0]] = text[places[1]],
        }
    }
    let mut bytes =
        [&file[..12], &(text.len() as u64).to_le_bytes(), &file[20..HEADER], &text].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    [&bytes, &file[HEADER + len + 4..]].concat()
}

fn survives_changes(source: &mut Source, program: &Program) -> Check {
    let file = program.to_bytes()?;
    for _ in 0..source.int(1..=24) {
        let program = match Program::from_bytes(&changed(source, &file)) {
            Ok(program) => program,
            Err(error) => {
                ensure!((193..=198).contains(&error.code()) && error.code() != 194, "{error}");
                continue;
            }
        };
        source.note("loaded", format_args!("\n{program}"));
        ensure!(!program.to_string().is_empty() && program.svg_to_depth(1)?.ends_with("</svg>\n"));
        ensure_eq!(Program::from_bytes(&program.to_bytes()?)?.signature(), program.signature());
        let inputs = program.signature().inputs.iter();
        let floats = Vec::from_iter(inputs.filter(|x| x.ty.dtype.is_float()).map(|x| &*x.name));
        let transformed = match source.int(0..3) {
            0 => program.jvp(&floats),
            1 => program.vjp(&floats),
            _ => program.vmap(&Vec::from_iter(floats.iter().map(|&name| (name, 0))), "2"),
        };
        [Ok(program), transformed].iter().flatten().try_for_each(|x| try_to_run(source, x))?;
    }
    Ok(())
}

/// Runs `program` if it is small and sure to end. A run that succeeds has the declared types.
fn try_to_run(source: &mut Source, program: &Program) -> Check {
    let Ok(executable) = Executable::compile(program) else { return Ok(()) };
    let (seed, is_usual) = (source.int(0..5usize), source.bool());
    // A size that is named after a number is often that.
    let size = |symbol: &lawgrad_shape::Symbol| {
        let usual = symbol.name()[1..].parse().ok().filter(|_| is_usual);
        Some(usual.unwrap_or((seed + symbol.name().bytes().map(usize::from).sum::<usize>()) % 5))
    };
    let shapes: Result<Vec<_>, _> =
        program.argument_types().map(|ty| ty.shape.evaluate(size)).collect();
    let (Ok(shapes), true) = (shapes, is_small(program, &size)) else { return Ok(()) };
    let mut draw = Draw::new(source, Mode { tame: true, ..Mode::default() }, None);
    let argument = |(ty, shape): (&Type, &lawgrad_shape::Shape)| match ty.dtype.is_int() {
        true => HostTensor::zeros(ty.dtype, shape),
        false => Ok(host(&draw.array(ty.dtype, shape.dims()).tensor())),
    };
    let mut tensors =
        program.argument_types().zip(&shapes).map(argument).collect::<Result<_, _>>()?;
    if executable.run(&mut tensors).is_ok() {
        for (tensor, ty) in tensors.iter().zip(program.result_types()) {
            ensure_eq!((tensor.dtype(), tensor.shape()), (ty.dtype, &ty.shape.evaluate(size)?));
        }
    }
    Ok(())
}

fn is_small(program: &ir::Program, size: &dyn Fn(&lawgrad_shape::Symbol) -> Option<usize>) -> bool {
    let graph = program.graph();
    let fits = |var| {
        let sizes = graph.ty(var).shape.dims().iter().map(|x| x.evaluate(size).unwrap_or(0).max(1));
        sizes.fold(1, usize::saturating_mul) <= 1 << 14
    };
    let is_quick = |node: &Node| match node.primitive() {
        Some(Primitive::Control(control)) => !matches!(control.kind, ControlKind::While(_)),
        other => !matches!(other, Some(Primitive::Effect(Effect::Probe(_)))),
    };
    graph.nodes().iter().all(|node| {
        is_quick(node)
            && node.results().all(fits)
            && node.regions().iter().all(|x| is_small(x, size))
    })
}

fn parse_total(source: &mut Source) -> Check {
    const TOKENS: [&str; 36] = [
        "n",
        "m",
        "0",
        "1",
        "2",
        "7",
        "+",
        "-",
        "*",
        "/",
        "//",
        "%",
        "(",
        ")",
        ",",
        ":",
        " ",
        "[",
        "]",
        "..",
        "_",
        ".",
        "min(",
        "max(",
        "shape_of(",
        "dtype(",
        "f32",
        "t",
        "é",
        "\0",
        "\u{2003}",
        "(n+1)*",
        "9223372036854775807",
        "170141183460469231731687303715884105727",
        "/(m-n)",
        "%3",
    ];
    let mut tokens = Vec::from_iter(
        source
            .pick(&[
                "f32 [ n , 7 ]",
                "bf16 [ row : ( 4 * n + 1 ) / 2 , min( n , m % 3 ) ]",
                "t [ .. s , d : n ]",
                "dtype( x . y ) [ shape_of( x ) , max( n - 2 , 0 ) * m ]",
                "_ [ .. ]",
            ])
            .split(' ')
            .map(String::from),
    );
    for _ in 0..source.int(0..=4) {
        let (at, repeats) =
            (source.int(0..tokens.len()), source.pick(&[0, 1, 1, 1, 1, 2, 17, 5000]));
        let token = source.pick(&TOKENS).repeat(repeats);
        if source.bool() { tokens[at] = token } else { tokens[at] += &token }
    }
    let text = source.note("text", tokens.concat());
    let scheme = text.parse::<Scheme>();
    if let Ok(scheme) = &scheme {
        ensure_eq!(scheme.to_string().parse::<Scheme>()?, *scheme);
    }
    if let Ok(ty) = text.parse::<Type>() {
        ensure_eq!(ty.to_string().parse::<Type>()?, ty);
        ensure_eq!(scheme?, Scheme::from(ty));
    }
    Ok(())
}

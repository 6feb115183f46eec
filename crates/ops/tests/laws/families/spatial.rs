//! Convolution, pooling and resizing.

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_ops::{
    Conv, DType, Device, Interpolation, Pool, Result, SimdLevel, Tensor, Tree, Value, eager, grad,
    jvp, trace, ty, vjp, with_simd, with_threads,
};

use crate::{
    comparison::{near, same_bits, within},
    draw::{Draw, Mode, Scale},
    model::{Array, Exact::Real, tensors},
    rows,
    table::{Case, Fit, Row, compiled, for_each},
};

pub(super) fn laws() -> Vec<Law> {
    let spatial = || rows::of(|file| matches!(file, "convolution" | "pooling"));
    vec![
        for_each(
            (
                "spatial_blocks_match_model",
                "At sizes that cross the kernels' blocks, a convolution has the bits of a scalar \
                 loop in the documented order, and pooling and resizing match nested loops.",
            ),
            spatial(),
            8,
            blocks_match_model,
        ),
        for_each(
            (
                "spatial_gradients",
                "At sizes that cross the kernels' blocks and threads, the gradients of convolution, \
                 pooling and resizing are adjoint to their tangents, and have the same bits at every \
                 thread count and SIMD level.",
            ),
            spatial(),
            4,
            gradients,
        ),
        Law::exhaustive(
            "pooling_channels_last",
            "A pooling and its derivatives have the same bits where the channels come last in memory.",
            "15, 16 and 35 channels of 3 images of 41 by 23, on 1 and 3 threads",
            [15, 16, 35],
            channels_last,
        ),
        Law::exhaustive(
            "spatial_depthwise",
            "A depthwise convolution has the values and input gradient of a convolution of each \
             channel alone, bit for bit, and its weight gradient within rounding.",
            "33 channels of 5 by 7 and of 19 by 23, at strides 1 and 2",
            [([5, 7], 1), ([5, 7], 2), ([19, 23], 1), ([19, 23], 2)],
            depthwise,
        ),
        Law::exhaustive(
            "spatial_pitfalls",
            "A stride leaves unused inputs a zero gradient, groups and dilation combine, the first \
             of equal maxima gets the gradient, and an infinity reaches only the weights that met it.",
            "one image and a batch of 6000, eager and compiled",
            [1, 6000],
            pitfalls,
        ),
        Law::exhaustive(
            "spatial_sizes_symbolic",
            "One program of convolution, pooling and resizing serves every batch, height and width \
             that its eager calls accept, with their values and gradients, and refuses the others.",
            "batches of 0 to 2, heights and widths of 0 to 9",
            [()],
            |()| sizes_symbolic(),
        ),
        Law::exhaustive(
            "spatial_refusals",
            "A wrong rank, number of channels, option or size has its own error code.",
            "a call for each rule",
            [()],
            |()| refusals(),
        ),
        Law::exhaustive(
            "long_average_accurate",
            "An average over a window of 2^24 + 2^20 ones is 1.",
            "f32",
            [17usize << 20],
            |len| {
                let ones = Tensor::from_array([[1f32]])?.broadcast_to([1, len])?;
                ensure_eq!(ones.adaptive_avg_pool1d(1)?.to_vec::<f32>()?, [1.0]);
                Ok(())
            },
        ),
    ]
}

fn channels_last(channels: usize) -> Check {
    let last = Tensor::key(1)?.normal(DType::F32, [3, 41, 23, channels])?;
    let poolings: [fn(Value) -> Value; 4] = [
        |x| x.max_pool2d(Pool::new(3).stride(2).padding(1)),
        |x| x.avg_pool2d([2, 3]),
        |x| x.adaptive_max_pool2d([1, 1]),
        |x| x.adaptive_avg_pool2d([1, 1]),
    ];
    for (pooling, threads) in poolings.into_iter().flat_map(|pooling| [(pooling, 1), (pooling, 3)])
    {
        let run = |x: &Tensor, order: [isize; 4]| {
            compiled(&vec![x.clone()], vec![x.ty()], |x| {
                let x = x[0].permute(order);
                let (y, tangent) = jvp(&x, &(x * 3), |&x| pooling(x));
                vec![y, tangent, vjp(&x, &tangent, |&x| pooling(x)).1]
            })
        };
        let first = last.permute([0, 3, 1, 2])?.contiguous()?;
        same_bits(
            &with_threads(threads, || run(&last, [0, 3, 1, 2]))?,
            &run(&first, [0, 1, 2, 3])?,
        )?;
    }
    Ok(())
}

fn blocks_match_model(source: &mut Source, row: &Row, turn: usize) -> Check {
    let mode = Mode { scale: Scale::Blocks, tame: row.fit == Some(Fit::Near), ..Mode::default() };
    let Case { operands, operation, .. } = row.case(source, mode, turn % 3);
    let found = with_threads(source.int(1..=5), || operation.on_tensors(&tensors(&operands)))?;
    let agree = if mode.tame { near } else { same_bits };
    agree(&found, &tensors(&operation.model(&operands)))
}

fn gradients(source: &mut Source, row: &Row, turn: usize) -> Check {
    let (dtype, tolerance) = [(DType::F32, 1e-6), (DType::F64, 1e-13)][turn / 2 % 2];
    let scale = [Scale::Blocks, Scale::Threads][turn % 2];
    let mode = Mode { scale, tame: true, dtype: Some(dtype), wild: false };
    let Case { operands, operation, .. } = row.case(source, mode, turn);
    let mut like = |all: &[Tensor]| {
        let mut draw = Draw::new(source, mode, None);
        Vec::from_iter(all.iter().map(|x| draw.array(dtype, x.shape()).tensor()))
    };
    let x = tensors(&operands);
    let (v, u) = (like(&x), like(&operation.on_tensors(&x)?));
    let pushed =
        eager(&(x.clone(), v.clone()), |(x, v)| jvp(&x, &v, |x| operation.on_values(x)).1)?;
    let pull =
        || eager(&(x.clone(), u.clone()), |(x, u)| vjp(&x, &u, |x| operation.on_values(x)).1);
    let pulled = with_threads(1, pull)?;
    let ([left, size], [right, other]) = (inner(&pushed, &u), inner(&v, &pulled));
    ensure!((left - right).abs() <= tolerance * size.max(other), "{left} is not {right}");
    for level in SimdLevel::available() {
        same_bits(&with_threads(source.int(2..=5), || with_simd(level, pull))?, &pulled)?;
    }
    Ok(())
}

/// The inner product, and that of the magnitudes.
fn inner(left: &[Tensor], right: &[Tensor]) -> [f64; 2] {
    let cells = |all: &[Tensor]| Vec::from_iter(all.iter().flat_map(|x| Array::of(x).cells));
    let products = cells(left).into_iter().zip(cells(right)).map(|(a, b)| a.to_f64() * b.to_f64());
    products.fold([0.0; 2], |[sum, size], product| [sum + product, size + product.abs()])
}

/// `values` over and over, in `shape`.
fn repeated(shape: &[usize], values: &[f64]) -> Tensor {
    let cells = values.iter().cycle().take(shape.iter().product()).map(|&value| Real(value));
    Array::new(DType::F32, shape, cells).tensor()
}

/// Values with every bit in use.
fn uneven(shape: &[usize]) -> Tensor {
    repeated(shape, &Vec::from_iter((0..101).map(|index| f64::from(index * 37 % 101 - 50) / 33.0)))
}

fn depthwise(([height, width], stride): ([usize; 2], usize)) -> Check {
    let x = vec![uneven(&[3, 33, height, width]), uneven(&[33, 1, 3, 2]), uneven(&[33])];
    let options = Conv::new().stride(stride).padding(1);
    let results = |forward: &dyn Fn(&Vec<Value>) -> Value| {
        eager(&x, |x| {
            let y = forward(&x);
            [vec![y], vjp(&x, &y, forward).1].concat()
        })
    };
    let found = results(&|x| x[0].conv2d(x[1], Some(x[2]), options.groups(33)))?;
    let expected = results(&|x| {
        let alone = |channel: usize| {
            let [weight, bias] = [x[1], x[2]].map(|all| all.narrow(0, channel, 1));
            x[0].narrow(1, channel, 1).conv2d(weight, Some(bias), options)
        };
        Value::concat(&Vec::from_iter((0..33).map(alone)), 1)
    })?;
    same_bits(&found[..2], &expected[..2])?;
    within(1e-4, &found[2..], &expected[2..])
}

fn pitfalls(batch: usize) -> Check {
    let check = |x: Vec<Tensor>, function: fn(&Vec<Value>) -> Value, expected: &[&[f64]]| {
        let slopes = |x: Vec<Value>| grad(&x, |x| function(x).sum(..));
        let expected = expected.iter().zip(&x).enumerate().map(|(index, (values, x))| {
            let times = if index == 0 { 1.0 } else { batch as f64 };
            repeated(x.shape(), &Vec::from_iter(values.iter().map(|value| value * times)))
        });
        let expected = Vec::from_iter(expected);
        same_bits(&eager(&x, slopes)?, &expected)?;
        same_bits(&compiled(&x, x.types(), slopes)?, &expected)
    };
    let seven = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    check(
        vec![repeated(&[batch, 1, 7], &seven), repeated(&[1, 1, 2], &[1.0, 10.0])],
        |x| x[0].conv1d(x[1], None, Conv::new().stride(3)),
        &[&[1.0, 10.0, 0.0, 1.0, 10.0, 0.0, 0.0], &[5.0, 7.0]],
    )?;
    let channels = [seven, seven.map(|value| 10.0 * value)].concat();
    check(
        vec![repeated(&[batch, 2, 7], &channels), repeated(&[2, 1, 2], &[1.0])],
        |x| x[0].conv1d(x[1], None, Conv::new().groups(2).stride(2).dilation(3)),
        &[&[1.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0], &[4.0, 10.0, 40.0, 100.0]],
    )?;
    check(vec![repeated(&[batch, 3, 2], &[5.0])], |x| x[0].max_pool1d(2), &[&[1.0, 0.0]])?;
    for outputs in [1, 5] {
        let column = repeated(&[batch, 1, 3, 1], &[1.0, 2.0, f64::INFINITY]);
        check(
            vec![column, repeated(&[outputs, 1, 2, 1], &[1.0])],
            |x| x[0].conv2d(x[1], None, Conv::new()),
            &[&[1.0, 2.0, 1.0].map(|uses| uses * outputs as f64), &[3.0, f64::INFINITY]],
        )?;
    }
    Ok(())
}

fn sizes_symbolic() -> Check {
    let network = |x: Vec<Value>| {
        let forward = |x: &Vec<Value>| {
            let [_, _, height, width] = x[0].dims();
            let hidden = x[0].conv2d(x[1], None, Conv::new().stride([2, 1]).padding([1, 0]));
            let pooled = hidden.max_pool2d(Pool::new(3).stride(2).padding([1, 0]).ceil_mode(true));
            let grown = pooled.conv_transpose2d(x[1], None, Conv::new().stride(2).padding(1));
            let resized = grown.interpolate((height, width), Interpolation::Linear);
            (resized * x[0]).avg_pool2d([1, 2]).adaptive_avg_pool2d((2, width))
        };
        [vec![forward(&x)], grad(&x, |x| forward(x).sum(..))].concat()
    };
    let types = vec![ty("f32[batch, 2, height, width]")?, ty("f32[3, 2, 3, 3]")?];
    let program = trace(types, network)?.compile(Device::Cpu)?;
    let mut accepted = 0;
    for sizes in lawgrad_laws::all_coordinates(&[3, 10, 10]) {
        let shapes = [[sizes[0], 2, sizes[1], sizes[2]], [3, 2, 3, 3]];
        let x = Vec::from(shapes.map(|shape| uneven(&shape)));
        match (program.run(&x), eager(&x, network)) {
            (Ok(found), Ok(expected)) => {
                accepted += 1;
                same_bits(&found, &expected)?;
            }
            (found, expected) => ensure!(found.is_err() && expected.is_err(), "at {sizes:?}"),
        }
    }
    // A height of 1 and a width of 4 are the least.
    ensure_eq!(accepted, 3 * 9 * 6);
    Ok(())
}

fn refusals() -> Check {
    let ones = |shape: &[usize]| repeated(shape, &[1.0]);
    let (x, w, plain) = (ones(&[2, 4, 5]), ones(&[6, 4, 3]), Conv::new());
    let whole = x.cast(DType::I32)?;
    let calls: [(u16, Result<Tensor>); _] = [
        (150, ones(&[5]).conv1d(&w, None, plain)),
        (150, x.conv1d(ones(&[6, 4]), None, plain)),
        (150, x.max_pool3d(1)),
        (150, x.adaptive_avg_pool2d([1])),
        (150, x.interpolate([1, 1, 1], Interpolation::Nearest)),
        (151, x.conv1d(ones(&[6, 3, 3]), None, plain)),
        (151, x.conv1d(ones(&[5, 2, 3]), None, plain.groups(2))),
        (151, x.conv1d(&w, Some(&ones(&[4])), plain)),
        (151, x.conv_transpose1d(&w, None, plain)),
        (152, x.conv1d(&w, None, plain.stride(0))),
        (152, x.conv1d(&w, None, plain.groups(0))),
        (152, x.conv1d(&w, None, plain.padding(usize::MAX))),
        (152, x.conv1d(&w, None, plain.stride(2).same())),
        (152, x.conv_transpose1d(ones(&[4, 1, 1]), None, plain.stride(2).output_padding(2))),
        (152, x.max_pool1d(Pool::new(3).padding(2))),
        (153, x.conv1d(&w, None, plain.dilation(3))),
        (153, x.conv1d(ones(&[6, 4, 0]), None, plain)),
        (153, x.conv_transpose1d(ones(&[4, 1, 1]), None, plain.padding(3))),
        (153, x.avg_pool1d(6)),
        (153, x.max_pool1d(Pool::new(2).dilation(6).padding(1))),
        (153, ones(&[1, 0]).adaptive_max_pool1d(1)),
        (153, ones(&[1, 0]).interpolate([1], Interpolation::Nearest)),
        (102, whole.conv1d(&w, None, plain)),
        (103, whole.avg_pool1d(2)),
        (103, whole.interpolate([3], Interpolation::Linear)),
    ];
    for (index, (code, outcome)) in calls.into_iter().enumerate() {
        let error = outcome.err().ok_or(format!("call {index} was accepted"))?;
        ensure_eq!(error.code(), code, "call {index} gave {error}");
        ensure!(error.location().is_some_and(|at| at.file() == file!()), "{error}");
    }
    Ok(())
}

//! What an error says, and where it points.

use std::{cell::Cell, thread};

use lawgrad_ops::{
    DType, Device, Dim, Error, Result, Tensor, Value, eager, grad, jvp, trace, trace_mut, ty,
    with_threads,
};

use crate::vector;

#[track_caller]
fn assert_blames(error: Error, code: u16, line: u32) {
    let place = error.location().map(|at| (at.file(), at.line()));
    assert_eq!((error.code(), place), (code, Some((file!(), line))), "{error}");
}

#[test]
fn a_wrong_inner_size_shows_both_types_and_the_line() -> Result<()> {
    let types = (ty("f32[batch, 128]")?, ty("f32[64, 10]")?);
    let (error, line) = (trace(types, |(x, w)| x.matmul(w).relu()).unwrap_err(), line!());
    let expected = format!(
        "error[106]: matmul needs equal inner sizes, but 128 is not 64
  left   f32[batch, 128]
  right  f32[64, 10]
  at     {}:{line}:50",
        file!()
    );
    assert_eq!((error.to_string(), format!("{error:?}")), (expected.clone(), expected));
    Ok(())
}

#[test]
fn the_first_error_is_kept() -> Result<()> {
    let line = line!() + 2;
    let traced = trace(ty("f32[n, 3]")?, |x| {
        let wrong = x + x.t();
        let [_, _, _] = wrong.dims();
        grad(&wrong, |y| y.matmul(x).cross_entropy(x))
    });
    assert_blames(traced.unwrap_err(), 6, line);
    Ok(())
}

#[test]
fn a_fault_in_a_fused_loop_blames_its_own_line() -> Result<()> {
    let line = line!() + 2;
    let function = |(x, y): (Value, Value)| {
        let first = x / y;
        let second = x / (y - 1);
        first + second
    };
    let compiled = trace((ty("i32[n]")?, ty("i32[n]")?), function)?.compile(Device::Cpu)?;
    for (divisor, line) in [(0, line), (1, line + 1)] {
        let inputs = (vector(&[6, 6]), vector(&[3, divisor]));
        assert_blames(compiled.run(&inputs).unwrap_err(), 109, line);
        assert_blames(eager(&inputs, function).unwrap_err(), 109, line);
    }
    Ok(())
}

#[test]
fn dead_code_raises_nothing() -> Result<()> {
    let compiled = trace(ty("i32[n]")?, |x| [x / 0, x + 1][1])?.compile(Device::Cpu)?;
    assert_eq!(compiled.run(&vector(&[1]))?, vector(&[2]));
    Ok(())
}

#[test]
fn a_run_checks_its_arguments() -> Result<()> {
    let types = (ty("f32[n]")?, ty("f32[2*n]")?);
    let compiled = trace(types, |(x, y)| x.max(0) + y.sum(0))?.compile(Device::Cpu)?;
    let ones = |shape: &[usize]| Tensor::ones(DType::F32, shape).unwrap();
    for (inputs, code, words) in [
        ((vector(&[1f64]), ones(&[2])), 122, "f64[1], declared f32[n]"),
        ((ones(&[1, 1]), ones(&[2])), 122, "f32[1, 1], declared f32[n]"),
        ((ones(&[2]), ones(&[5])), 122, "is both 4 and 5"),
        ((ones(&[0]), ones(&[0])), 37, "1 <= n"),
    ] {
        let (error, line) = (compiled.run(&inputs).unwrap_err(), line!());
        assert!(error.to_string().contains(words), "{error}");
        assert_blames(error, code, line);
    }
    assert_eq!(compiled.run(&(ones(&[2]), ones(&[4])))?.item::<f32>()?, 5.0);
    Ok(())
}

#[test]
fn a_size_that_becomes_a_narrow_integer_is_bounded() -> Result<()> {
    let traced = trace(ty("u8[n]")?, |x| x + x.dims::<1>()[0])?;
    assert_eq!(traced.signature().requirements.to_string(), "n <= 255");
    let compiled = traced.compile(Device::Cpu)?;
    assert_eq!(compiled.run(&vector(&[0u8; 255]))?, vector(&[255u8; 255]));
    assert_eq!(compiled.run(&vector(&[0u8; 256])).unwrap_err().code(), 37);
    Ok(())
}

#[test]
fn a_trace_refuses_what_no_run_could_do() -> Result<()> {
    let (x, line) = (ty("f32[n]")?, line!());
    assert_blames(trace(ty("f32[n*m]")?, |x| x).unwrap_err(), 123, line + 1);
    assert_blames(trace(x.clone(), |_| ()).unwrap_err(), 125, line + 2);
    assert_blames(trace(x.clone(), |x| grad(&x, |x| *x)).unwrap_err(), 124, line + 3);
    assert_blames(trace(x.clone(), |x| jvp(&x, &x.sum(0), |x| *x)).unwrap_err(), 124, line + 4);
    assert_blames(trace(x.clone(), |x| x * x.dims::<2>()[1]).unwrap_err(), 115, line + 5);
    assert_blames(trace_mut(x.clone(), (), |x, ()| *x = x.sum(0)).unwrap_err(), 126, line + 6);
    assert_blames(trace_mut(vec![x], (), |x, ()| x.clear()).unwrap_err(), 121, line + 7);
    assert_blames(ty("f32").unwrap_err(), 114, line + 8);
    Ok(())
}

#[test]
fn a_value_belongs_to_its_trace() -> Result<()> {
    let (data, escaped) = (vector(&[1f32]), Cell::<Option<(Value, Dim)>>::new(None));
    trace(ty("f32[n]")?, |x| {
        escaped.set(Some((x, x.dims::<1>()[0])));
        assert_eq!(eager(&data, |y| y + x).unwrap_err().code(), 120);
        x + 1
    })?;
    let (stale, size) = escaped.get().unwrap();
    assert_eq!(format!("{:?}", (stale + 1).sum(..)), "Value(of no current trace)");
    assert_eq!(((size * 2).known(), grad(&stale, |x| x.exp()).shape().len()), (None, 0));
    let line = line!();
    assert_blames(trace(data.ty(), |x| x * stale).unwrap_err(), 120, line + 1);
    assert_blames(trace(data.ty(), |_| stale).unwrap_err(), 120, line + 2);
    assert_blames(eager(&data, |x| x.reshape([size])).unwrap_err(), 120, line + 3);
    assert_blames(eager(&data, |x| grad(&x, |_| stale)).unwrap_err(), 120, line + 4);
    assert_blames(eager(&data, |_| Value::default()).unwrap_err(), 120, line + 5);
    Ok(())
}

#[test]
fn a_value_belongs_to_its_thread() -> Result<()> {
    let elsewhere = |x: Value| thread::spawn(move || x.exp()).join().unwrap();
    assert_eq!(trace(ty("f32[n]")?, |x| x + elsewhere(x)).unwrap_err().code(), 120);
    trace(ty("f32[n]")?, |x| {
        let other = thread::spawn(move || eager(&vector(&[1f32]), |y| y + x));
        assert_eq!(other.join().unwrap().unwrap_err().code(), 120);
        x
    })?;
    Ok(())
}

#[test]
fn a_panic_closes_its_trace() -> Result<()> {
    let doubled = eager(&vector(&[1f32]), |x| {
        let inner = || trace(x.ty(), |_| -> Value { std::panic::resume_unwind(Box::new(())) });
        assert!(std::panic::catch_unwind(|| inner().is_ok()).is_err());
        x * 2
    });
    assert_eq!(doubled?, vector(&[2f32]));
    Ok(())
}

#[test]
fn wild_sizes_are_errors() -> Result<()> {
    let squared = |x: Value| (0..200).fold(x.dims::<1>()[0] + 1, |size, _| size * size);
    let functions: [&dyn Fn(Value) -> Value; 7] = [
        &|x| x * (x.dims::<1>()[0] / 0),
        &|x| x * (x.dims::<1>()[0] % (x.dims::<1>()[0] - 2)),
        &|x| x * squared(x),
        &|x| x.reshape([x.dims::<1>()[0] - 7]),
        &|x| Value::ones(DType::F64, [x.dims::<1>()[0] * (isize::MAX / 4)]).cumsum(0),
        &|x| Value::ones(DType::F32, [x.dims::<1>()[0] * usize::MAX, x.dims::<1>()[0]]),
        &|_| Value::concat(&[] as &[Value], isize::MIN),
    ];
    let x = vector(&[1f32, 2.0]);
    for (index, function) in functions.into_iter().enumerate() {
        let compiled = || trace(ty("f32[n]")?, function)?.compile(Device::Cpu)?.run(&x);
        assert!(eager(&x, function).is_err() && compiled().is_err(), "function {index}");
    }
    for text in ["", "[", "f32[", "f33[1]", "f32[-1]", "f32[1]]", "é[é]", &"f32[(".repeat(50_000)]
    {
        assert!(ty(text).is_err(), "{text}");
    }
    assert!([0, usize::MAX].iter().all(|&threads| with_threads(threads, || Ok(())).is_err()));
    Ok(())
}

#[test]
fn a_panic_on_a_stand_in_gives_the_error_that_made_it() -> lawgrad_ops::Result<()> {
    let last_size = |x: Value| x * x.matmul(x).shape()[1];
    assert_eq!(trace(ty("f32[2, 3]")?, last_size).unwrap_err().code(), 106);
    let own = std::panic::catch_unwind(|| trace(ty("f32[2]")?, |x| x * x.shape()[1]));
    assert!(own.is_err());
    Ok(())
}

#[test]
fn an_error_shows_the_operation_and_the_operands_that_were_written() -> lawgrad_ops::Result<()> {
    let types = (ty("bf16[2, 3]")?, ty("f64[1]")?);
    let error = trace(types, |(x, picks)| x.index_select(0, picks)).unwrap_err().to_string();
    assert!(error.starts_with("error[103]: in index_select, an index needs integers"), "{error}");
    assert!(error.contains("\n  left   bf16[2, 3]\n  right  f64[1]\n"), "{error}");
    Ok(())
}

#[test]
fn what_would_be_lost_or_misread_is_refused() -> lawgrad_ops::Result<()> {
    let write = |x: &mut Value| {
        *x += 1;
        *x
    };
    let lost = trace(ty("f32[]")?, |mut x| lawgrad_ops::value_and_grad(&mut x, write));
    assert_eq!(lost.unwrap_err().code(), 126);
    assert_eq!(ty("f32[_, _]").unwrap_err().code(), 114);
    Ok(())
}

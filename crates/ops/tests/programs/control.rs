//! What branches, loops and `vmap` run, keep and refuse.

use lawgrad_ops::{
    DType, Device, Result, Tensor, Value, checkpoint, cond, grad, iterate, jvp, scan, trace,
    trace_mut, ty, value_and_grad, vmap, while_loop,
};

use crate::{assert_refused, both, vector};

#[test]
fn a_side_that_is_not_taken_raises_nothing() -> Result<()> {
    let x = [vector(&[7, 8, 9]), vector(&[2, 0, 3])];
    let divided = |x: &[Value]| vmap(&(x[0], x[1]), 0, |(a, b)| cond(b.ne(0), || a / b, || a));
    assert_eq!(both(&x, divided)?, vector(&[3, 8, 3]));
    assert_eq!(both(&x, |x| iterate(0, x[0], |sum| (sum + x[0] / x[1], ())).0)?, x[0]);
    assert_refused(
        both(&x, |x| iterate(1, x[0], |sum| (sum + x[0] / x[1], ())).0),
        109,
        &[file!()],
    );

    // Nor does its gradient, which is NaN here, reach the example that took the other side.
    let root = |x: Value| cond(x.gt(0), || x.sqrt(), || x * 3);
    let slopes =
        both(&[vector(&[4f32, -1.0, 0.0])], |x| grad(&x[0], |x| vmap(x, 0, root).sum(..)))?;
    assert_eq!(slopes, vector(&[0.25f32, 3.0, 3.0]));
    Ok(())
}

#[test]
fn each_example_loops_as_long_as_it_needs() -> Result<()> {
    let collatz = |n: Value| {
        let next = |n: Value| cond((n % 2).eq(0), || n / 2, || 3 * n + 1);
        while_loop((n, n.zeros_like()), |(n, _)| n.ne(1), |(n, steps)| (next(n), steps + 1)).1
    };
    assert_eq!(both(&[vector(&[1, 6, 27])], |x| vmap(&x[0], 0, collatz))?, vector(&[0, 8, 111]));
    Ok(())
}

#[test]
fn a_failure_inside_a_loop_leaves_the_state() -> Result<()> {
    let step = trace_mut(ty("i32[2]")?, ty("i32[n]")?, |state, divisors| {
        *state = scan(*state + 1, &divisors, |x, divisor| (x / divisor, ())).0;
    })?;
    let (step, mut state) = (step.compile(Device::Cpu)?, vector(&[99, 199]));
    assert_refused(step.run(&mut state, &vector(&[2, 0])), 109, &[]);
    step.run(&mut state, &vector(&[2, 5]))?;
    assert_eq!(state, vector(&[10, 20]));
    Ok(())
}

#[test]
fn a_recurrence_is_the_same_program_at_any_length() -> Result<()> {
    let traced = |steps: &str| {
        trace((ty("f64[]")?, ty(&format!("f64[8, {steps}]"))?), |(rate, xs)| {
            let last = |rate: Value, xs| scan(rate.zeros_like(), &xs, |h, x| (h * rate + x, ())).0;
            vmap(&xs, 0, |xs| grad(&rate, |&rate| last(rate, xs)))
        })
    };
    let kernels =
        |steps| Ok::<_, lawgrad_ops::Error>(traced(steps)?.compile(Device::Cpu)?.to_string());
    assert_eq!(kernels("10000")?.replace("10000", "10"), kernels("10")?);
    assert_eq!(kernels("n")?.matches("scan").count(), 2, "one forward and one backward");

    // The sum of `k * rate^(k - 1)` over the steps.
    let inputs = (Tensor::from_array(1.0)?, Tensor::ones(DType::F64, [8, 10_000])?);
    assert_eq!(traced("n")?.compile(Device::Cpu)?.run(&inputs)?, vector(&[49_995_000.0; 8]));
    Ok(())
}

#[test]
fn a_recurrent_weight_gets_the_gradient_of_the_unrolled_loop() -> Result<()> {
    let ramp = |shape: &[usize]| {
        Tensor::arange(DType::F64, shape.iter().product::<usize>())?.sin()?.reshape(shape)
    };
    let x = [ramp(&[3, 3])?, ramp(&[3])?, ramp(&[4, 2, 3])?];
    let slopes = |x: &[Value], unrolled: bool| {
        let (weight, bias) = grad(&(x[0], x[1]), |&(w, b)| {
            let step = |h: Value, x: Value| (h.matmul(w.t()) + b + w.matmul(x.t()).t()).tanh();
            let first = x[2].select(0, 0);
            let last = match unrolled {
                true => x[2].unbind::<4>(0).into_iter().fold(first, step),
                false => scan(first, &x[2], |h, x| (step(h, x), ())).0,
            };
            last.square().sum(..)
        });
        weight.append(0, bias.unsqueeze(0))
    };
    let distance = both(&x, |x| (slopes(x, false) / slopes(x, true) - 1).abs().max(..))?;
    assert!(distance.item::<f64>()? < 1e-12, "{distance}");
    Ok(())
}

#[test]
fn a_checkpoint_trades_time_for_memory() -> Result<()> {
    let traced = |saves: bool| {
        trace(ty("f32[n]")?, |x| {
            let block = |x: Value| (0..16).fold(x, |x, _| x.sin());
            grad(&x, |&x| {
                (0..16)
                    .fold(x, |x, _| if saves { checkpoint(|| block(x)) } else { block(x) })
                    .sum(..)
            })
        })
    };
    let (plain, saving) = (traced(false)?, traced(true)?);
    let (before, after) =
        (plain.program().cost(&[("n", 1000)])?, saving.program().cost(&[("n", 1000)])?);
    assert!(
        after.peak_bytes * 5 < before.peak_bytes && after.flops > before.flops,
        "{before:?} {after:?}"
    );
    let x = vector(&[0.5f32, -2.0]);
    assert_eq!(saving.compile(Device::Cpu)?.run(&x)?, plain.compile(Device::Cpu)?.run(&x)?);
    Ok(())
}

#[test]
fn a_gradient_passes_on_what_else_is_returned() -> Result<()> {
    let found = both(&[vector(&[1f32, 2.0])], |x| {
        let ((loss, squares), slopes) =
            value_and_grad(&mut x[0].clone(), |x| (x.square().sum(..), x.square()));
        Value::concat(&[loss.unsqueeze(0), squares, slopes], 0)
    })?;
    assert_eq!(found, vector(&[5f32, 1.0, 4.0, 2.0, 4.0]));
    Ok(())
}

#[test]
fn a_while_loop_has_a_forward_derivative_only() -> Result<()> {
    let grow = |&x: &Value| while_loop(x, |x| x.lt(100), |x| x * x);
    let x = [Tensor::from_array(2f32)?];
    assert_eq!(both(&x, |x| jvp(&x[0], &x[0], grow).1)?.item::<f32>()?, 2048.0);
    assert_refused(both(&x, |x| grad(&x[0], grow)), 124, &["use scan"]);
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let x = [vector(&[1f32, 2.0]), vector(&[1f32])];
    let yes = |x: Value| x.sum(..).gt(0);
    assert_refused(
        both(&x, |x| cond(x[0].gt(0), || x[0], || x[0])),
        182,
        &["bool scalar", "bool[2]"],
    );
    assert_refused(
        both(&x, |x| cond(yes(x[0]), || x[0], || x[1])),
        182,
        &["then", "f32[2]", "f32[1]"],
    );
    assert_refused(both(&x, |x| cond(yes(x[0]), || vec![x[0]], Vec::new)[0]), 121, &[]);
    assert_refused(
        both(&x, |x| while_loop((x[0],), |c| yes(c.0), |_| (x[1],)).0),
        182,
        &["before 0", "after 0"],
    );
    assert_refused(both(&x, |x| scan(x[0], &(x[0], x[1]), |c, _| (c, ())).0), 184, &["2 and 1"]);
    assert_refused(both(&x, |x| scan(x[0], &(), |c, ()| (c, ())).0), 184, &["needs an input"]);
    assert_refused(both(&x, |x| iterate(-1, x[0], |c| (c, ())).0), 31, &[]);
    assert_refused(both(&x, |x| vmap(&x[0], 1, |x| x)), 184, &["f32[2]"]);
    assert_refused(both(&x, |x| vmap(&(x[0], x[1]), [0], |x| x.0)), 184, &["each of 2 inputs"]);

    let escape = |x: &[Value]| {
        let inner = std::cell::Cell::new(x[0]);
        vmap(&x[0], 0, |x| inner.set(x + 1));
        inner.get()
    };
    assert_refused(both(&x, escape), 120, &["only as a result"]);

    fn nest(x: Value, depth: usize) -> Value {
        if depth == 0 { x.sin() } else { checkpoint(|| nest(x, depth - 1)) }
    }
    assert!(both(&x, |x| grad(&x[0], |&x| nest(x, 30).sum(..))).is_ok());
    assert_refused(both(&x, |x| nest(x[0], 33)), 183, &["32"]);
}

#[test]
fn a_scan_cannot_stack_the_highest_rank() -> Result<()> {
    let x = [Tensor::ones(DType::F32, [1; 16])?];
    assert_eq!(both(&x, |x| iterate(2, x[0], |x| (x, ())).0)?, x[0]);
    assert_refused(both(&x, |x| iterate(2, x[0], |x| (x, x)).1), 1, &["at most 16"]);
    Ok(())
}

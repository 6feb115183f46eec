//! Reading values, probes, checks, scopes and the search for a NaN.

use std::{env, process::Command};

use lawgrad_ops::{
    Device, Result, Tensor, Value, checkpoint, cond, eager, grad, scan, scope, trace, trace_mut,
    ty, vmap,
};

use crate::{assert_refused, both, vector};

#[test]
fn eager_code_can_print_and_branch_and_still_has_a_gradient() -> Result<()> {
    let mut shown = Vec::new();
    let slope = eager(&vector(&[3f32, 4.0]), |x| {
        grad(&x, |&(mut x)| {
            while x.norm(2.0, ..).item::<f32>() > 2.0 {
                x /= 2;
                shown.push((x.to_string(), x.tensor()));
            }
            x.sum(..)
        })
    })?;
    assert_eq!(slope, vector(&[0.25f32; 2]));
    assert_eq!(shown[1], (vector(&[0.75f32, 1.0]).to_string(), Some(vector(&[0.75f32, 1.0]))));
    Ok(())
}

#[test]
fn data_that_is_not_there_is_an_error_and_no_hang() -> Result<()> {
    let wait = |mut x: Value| {
        while x.item::<f32>() < 1.0 {
            x += 1;
        }
        x
    };
    assert_refused(trace(ty("f32[]")?, wait), 186, &["use eager", file!()]);
    assert_refused(eager(&vector(&[1f32]), |x| vmap(&x, 0, wait)), 186, &["use probe"]);
    assert_refused(eager(&vector(&[1f32, 2.0]), wait), 115, &[file!()]);
    trace(ty("f32[n]")?, |x| {
        assert_eq!(x.to_string(), "f32[n]");
        x
    })?;
    Ok(())
}

/// It prints to standard error, so the test runs again in a process of its own.
#[test]
fn probes_print_once_each_in_order() -> Result<()> {
    if env::var_os("PROBING").is_some() {
        let step = |sum: Value, x: Value| {
            cond(x.gt(1), || _ = x.probe("large"), || ());
            (checkpoint(|| (sum + x * x).probe("sum")), ())
        };
        let loss = |&x: &Value| scan(x.probe("x").sum(..), &x, step).0;
        return both(&[vector(&[1f32, 2.0])], |x| grad(&x[0], loss).probe("slope")).map(drop);
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["observation::probes_print_once_each_in_order", "--exact"]).env("PROBING", "1");
    let printed = String::from_utf8(again.output().unwrap().stderr).unwrap();
    let line = |label: &str, x: Tensor| format!("{label}: {} = {x}\n", x.ty());
    let scalar = |label, x: f32| Tensor::from_array(x).map(|x| line(label, x));
    let [x, slope] =
        [("x", [1f32, 2.0]), ("slope", [3.0, 5.0])].map(|(label, x)| line(label, vector(&x)));
    assert_eq!(
        printed,
        [x, scalar("sum", 4.0)?, scalar("large", 2.0)?, scalar("sum", 8.0)?, slope]
            .concat()
            .repeat(2)
    );
    Ok(())
}

#[test]
fn a_failed_check_leaves_the_state() -> Result<()> {
    let step = trace_mut(ty("f32[2]")?, ty("f32[]")?, |total, x| {
        *total += x;
        total.lt(10).check("the total is too large");
    })?;
    let (step, mut total) = (step.compile(Device::Cpu)?, vector(&[1f32, 2.0]));
    assert_refused(step.run(&mut total, &Tensor::from_array(8f32)?), 191, &["too large", file!()]);
    step.run(&mut total, &Tensor::from_array(7f32)?)?;
    assert_eq!(total, vector(&[8f32, 9.0]));
    Ok(())
}

#[test]
fn the_first_nan_that_reaches_a_result_is_blamed() -> Result<()> {
    let line = line!();
    let step = trace_mut(ty("f32[]")?, ty("f32[n]")?, |total, xs| {
        let masked = xs.gt(0).where_cond(xs.log(), xs);
        *total = scan(*total, &masked, |sum, x| (scope("root", || (sum + x).sqrt()).exp(), ())).0;
    })?;
    let (step, mut total) = (step.compile(Device::Cpu)?.refusing_nan(), Tensor::from_array(4f32)?);
    let error = step.run(&mut total, &vector(&[-3f32, -9.0, 1.0])).unwrap_err();
    assert_eq!(error.location().map(|at| at.line()), Some(line + 3));
    assert_refused(Err::<(), _>(error), 187, &["sqrt made the first NaN", "root"]);
    assert_refused(step.run(&mut total, &vector(&[f32::NAN])), 187, &["was given", "input"]);
    step.run(&mut total, &vector(&[-4f32]))?;
    assert_eq!(total.item::<f32>()?, 1.0);
    Ok(())
}

#[test]
fn a_listing_shows_scopes_and_regions_as_blocks() -> Result<()> {
    let traced = trace(ty("f32[n]")?, |xs| {
        scope("encoder", || {
            scan(xs.sum(..), &scope("embed", || xs.tanh()), |sum, x| (sum + x, ())).0
        })
    })?;
    let expected = "\
input      f32[n]
output     f32[]

given %0
encoder:
  %1: f32[1] = sum axis=0 %0
  %2: f32[] = reshape %1
  embed:
    %3: f32[n] = tanh %0
  %4: bool[] = literal false
  %5: bool[0, n] = broadcast %4
  %6: f32[] = scan carries=1 sequences=1 %5, %2, %3
    given %0: f32[], %1: f32[]
      %2: f32[] = add %0, %1
      return %2
return %6";
    assert_eq!(traced.to_string(), expected);
    assert_refused(trace(ty("f32[n]")?, |x| scope("a", || scope("b", || x.sum(1)))), 13, &["a/b"]);
    Ok(())
}

#[test]
fn a_check_runs_in_a_function_that_gives_nothing() {
    let users: [fn(Value); 4] = [
        |x| cond(x.any(..), || x.check("inner"), || ()),
        |x| vmap(&x, 0, |x| x.check("inner")),
        |x| scan((), &x, |(), x| (x.check("inner"), ())).0,
        |x| checkpoint(|| x.check("inner")),
    ];
    for user in users {
        let last = |x: &[Value]| {
            user(x[0]);
            x[0]
        };
        assert_refused(both(&[vector(&[true, false])], last), 191, &["inner"]);
    }
}

#[test]
fn eager_code_runs_no_effect_after_an_error() {
    let divided = eager(&vector(&[0]), |x| {
        let quotient = x / x;
        x.ne(0).check("too late");
        quotient
    });
    assert_refused(divided, 109, &[]);
}

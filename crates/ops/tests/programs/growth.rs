//! State that grows, as a key-value cache does.

use lawgrad_ops::{Compiled, DType, Device, Mutable, Result, Tensor, trace_mut, ty};

use crate::{assert_refused, vector};

type Step = Compiled<(Tensor, Tensor), Tensor, Mutable<Tensor>>;

/// Appends to the middle axis, in two halves, and then divides the sum of it all.
fn step() -> Result<Step> {
    let inputs = (ty("i32[b, seq, 2]")?, ty("i32[]")?);
    let traced = trace_mut(ty("i32[b, past, 2]")?, inputs, |cache, (more, divisor)| {
        let before = cache.sum(1);
        let [first, second] = more.chunk(1);
        *cache = cache.append(1, first).append(-2, second);
        (cache.sum(1) - before).cast(DType::I32) / divisor
    })?;
    traced.compile(Device::Cpu)
}

fn rows(start: i32, len: usize) -> Result<Tensor> {
    (Tensor::arange(DType::I32, 6 * len)? + start)?.reshape([3, len, 2])
}

fn address(tensor: &Tensor) -> Result<*const u8> {
    Ok(tensor.to_host()?.storage().bytes().as_ptr())
}

#[test]
fn appending_moves_the_state_only_now_and_then() -> Result<()> {
    let (step, one) = (step()?, Tensor::from_array(1)?);
    let (mut cache, mut expected, mut moves) = (rows(0, 2)?, rows(0, 2)?, 0);
    for turn in 0..300 {
        let (more, before) = (rows(turn, turn as usize % 3)?, address(&cache)?);
        assert_eq!(step.run(&mut cache, &(&more, &one))?, more.sum(1)?.cast(DType::I32)?);
        expected = expected.append(1, more)?;
        moves += usize::from(address(&cache)? != before);
    }
    assert_eq!(cache, expected);
    assert!(moves <= 10, "{moves} moves");
    Ok(())
}

#[test]
fn a_failure_or_a_clone_sees_nothing_that_was_appended() -> Result<()> {
    let (step, [zero, one]) = (step()?, vector(&[0, 1]).unbind(0)?);
    let mut cache = rows(0, 0)?;
    step.run(&mut cache, &(rows(0, 2)?, &one))?;
    assert_refused(step.run(&mut cache, &(rows(50, 1)?, &zero)), 109, &[]);
    assert_refused(
        step.run(&mut cache, &(rows(50, 1)?.narrow(0, 0, 1)?, &one)),
        122,
        &["i32[3, 2, 2]"],
    );
    assert_eq!(cache, rows(0, 2)?);

    let mut fork = cache.clone();
    step.run(&mut cache, &(rows(100, 1)?, &one))?;
    step.run(&mut fork, &(rows(200, 1)?, &one))?;
    assert_eq!(
        [cache, fork],
        [rows(0, 2)?.append(1, rows(100, 1)?)?, rows(0, 2)?.append(1, rows(200, 1)?)?]
    );
    Ok(())
}

#[test]
fn state_may_append_itself_but_not_change_otherwise() -> Result<()> {
    let doubled = trace_mut(ty("i32[n]")?, (), |x, ()| *x = x.append(0, x.flip(0)))?;
    let mut x = vector(&[1, 2]);
    doubled.compile(Device::Cpu)?.run(&mut x, &())?;
    assert_eq!(x, vector(&[1, 2, 2, 1]));
    assert_refused(
        trace_mut(ty("i32[n]")?, (), |x, ()| *x = (*x + 1).append(0, *x)),
        126,
        &["append"],
    );
    Ok(())
}

//! Calls by name, and the transforms of a finished program.

use lawgrad_ops::{
    DType, Device, Named, Program, Result, Tensor, Value, eager, grad, trace, trace_mut, ty, vmap,
};

use crate::{assert_refused, both, vector};

fn named<T: Clone>(entries: &[(&str, &T)]) -> Named<T> {
    entries.iter().map(|&(name, x)| (name.to_owned(), x.clone())).collect()
}

/// `loss = sum(w^3 * x)` and `y = w * x`.
fn program() -> Result<Program> {
    let traced = trace((ty("f32[n]")?, ty("f32[n]")?), |(w, x)| ((w * w * w * x).sum(..), w * x))?;
    traced.program().with_names(&["w", "x"], &["loss", "y"])
}

/// The outputs of `program` at `w = [1, 2]`, `x = [3, 5]` and `more`, as flat lists.
fn run(program: &Program, more: &[(&str, &Tensor)]) -> Result<Vec<(String, Vec<f32>)>> {
    let mut inputs = named(&[("w", &vector(&[1f32, 2.0])), ("x", &vector(&[3f32, 5.0]))]);
    inputs.extend(named(more));
    let outputs = program.compile(Device::Cpu)?.run(&inputs)?;
    outputs.into_iter().map(|(name, x)| Ok((name, x.to_vec()?))).collect()
}

#[track_caller]
fn assert_gives(program: Result<Program>, more: &[(&str, &Tensor)], expected: &[(&str, &[f32])]) {
    let found = run(&program.unwrap(), more).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|(name, x)| (&**name, &**x))), expected);
}

#[test]
fn every_transform_applies_to_a_finished_program() -> Result<()> {
    let (p, ones) = (program()?, vector(&[1f32; 2]));
    let (loss, y, slope) =
        (("loss", &[43.0][..]), ("y", &[3.0, 10.0][..]), ("grad.w", &[9.0, 60.0][..]));
    assert_gives(p.grad("loss", &["w", "x"]), &[], &[slope, ("grad.x", &[1.0, 8.0])]);
    assert_gives(p.value_and_grad("loss", &["w"]), &[], &[slope, loss, y]);
    let tangents = [loss, ("tangent.loss", &[69.0]), ("tangent.y", &[3.0, 5.0]), y];
    assert_gives(p.jvp(&["w"]), &[("tangent.w", &ones)], &tangents);
    let cotangents = [("cotangent.loss", &Tensor::from_array(1f32)?), ("cotangent.y", &ones)];
    assert_gives(p.vjp(&["w"]), &cotangents, &[("grad.w", &[12.0, 65.0]), loss, y]);
    assert_gives(p.jacobian("y", &["x"]), &[], &[("jacobian.x", &[1.0, 0.0, 0.0, 2.0])]);
    let (mixed, own) = (&[3.0, 0.0, 0.0, 12.0][..], &[18.0, 0.0, 0.0, 60.0][..]);
    let blocks = [
        ("hessian.w.w", own),
        ("hessian.w.x", mixed),
        ("hessian.x.w", mixed),
        ("hessian.x.x", &[0.0; 4]),
    ];
    assert_gives(p.hessian("loss", &["w", "x"]), &[], &blocks);
    assert_gives(p.stop_gradient(&["w"])?.grad("loss", &["w"]), &[], &[("grad.w", &[0.0; 2])]);
    assert_gives(p.checkpoint()?.grad("loss", &["w"]), &[], &[slope]);

    // They nest in any order.
    let columns = Tensor::from_array([[3f32, 1.0], [5.0, 1.0]])?;
    let each = p.grad("loss", &["w"])?.vmap(&[("x", 1)], "batch")?;
    assert_eq!(each.signature().inputs[1].ty, ty("f32[n, batch]")?);
    assert_gives(Ok(each), &[("x", &columns)], &[("grad.w", &[9.0, 60.0, 3.0, 12.0])]);
    let rows = p.vmap(&[("x", 1)], "2")?.jacobian("loss", &["w"]);
    assert_gives(rows, &[("x", &columns)], &[("jacobian.w", &[9.0, 60.0, 3.0, 12.0])]);
    assert_gives(p.grad("loss", &["w"])?.jacobian("grad", &["w"]), &[], &[("jacobian.w", own)]);
    assert_eq!(p.jvp(&["w"])?.jvp(&["w"])?.signature().inputs[3].name, "tangent2.w");
    Ok(())
}

#[test]
fn a_program_is_called_by_name() -> Result<()> {
    let (p, x) = (program()?, vector(&[3f32, 5.0]));
    let compiled = p.compile(Device::Cpu)?;
    assert_refused(
        compiled.run(&named(&[("x", &x), ("v", &x)])),
        190,
        &["missing  \"w\"", "unknown  \"v\""],
    );
    assert_refused(
        p.grad("loss", &["v"]),
        190,
        &["no input called \"v\"", "\"w\", \"x\"", file!()],
    );
    assert_refused(p.grad("y", &["w"]), 124, &["float scalar"]);
    assert_refused(p.with_names(&["a"], &[]), 190, &["position 0"]);

    let traced = trace((ty("f32[2]")?, ty("f32[b, 2]")?), |(w, x)| x.matmul(w))?
        .with_names(&["w", "x"], &["y"])?;
    let bound = traced.program().bind(&named(&[("w", &x)]))?.compile(Device::Cpu)?;
    assert_eq!(bound.run(&named(&[("x", &x.unsqueeze(0)?)]))?["y"], vector(&[34f32]));

    let slopes = eager(&x, |x| grad(&x, |&x| p.call(&named(&[("w", &x), ("x", &x)]))["loss"]))?;
    assert_eq!(slopes, vector(&[108f32, 500.0]));
    Ok(())
}

#[test]
fn state_goes_by_name_too() -> Result<()> {
    let state = named(&[("total", &ty("i32[]")?)]);
    let step = trace_mut(state, ty("i32[]")?, |state, x| {
        state.values_mut().for_each(|total| *total /= x)
    })?;
    let (step, mut state) =
        (step.program().compile(Device::Cpu)?, named(&[("total", &Tensor::from_array(12)?)]));
    assert_refused(step.run(&Tensor::from_array(1)?), 190, &["state", "\"total\""]);
    assert_refused(step.run_mut(&mut state, &Tensor::from_array(0)?), 109, &[]);
    step.run_mut(&mut state, &Tensor::from_array(3)?)?;
    assert_eq!(state["total"].item::<i32>()?, 4);
    Ok(())
}

#[test]
fn a_traced_function_is_called_at_other_sizes_with_its_requirements() -> Result<()> {
    let pairs = trace(ty("f32[2*n]")?, |x: Value| x.reshape((-1, 2)).max(0))?;
    let outer = trace(ty("f32[b, 4*k]")?, |x| vmap(&x, 0, |x| pairs.call(&x)))?;
    assert_eq!(outer.signature().requirements.to_string(), "1 <= (2*k)");
    let x = Tensor::from_array([[1f32, 8.0, 3.0, 2.0]])?;
    assert_eq!(outer.compile(Device::Cpu)?.run(&x)?, Tensor::from_array([[3f32, 8.0]])?);
    assert_refused(trace(ty("f32[k]")?, |x| pairs.call(&x)), 122, &["f32[k], declared f32[(2*n)]"]);
    assert_refused(trace(ty("f32[0]")?, |x| pairs.call(&x)), 37, &[]);
    Ok(())
}

#[test]
fn a_call_admits_the_sizes_that_a_run_does() -> Result<()> {
    let longer = trace(ty("f32[n+1]")?, |x| x * 2)?;
    let caller = trace(ty("f32[m]")?, |x| longer.call(&x))?;
    assert_eq!(caller.signature().requirements.to_string(), "0 <= (m-1)");
    assert_refused(both(&[vector::<f32>(&[])], |x| longer.call(&x[0])), 122, &["f32[0]"]);
    Ok(())
}

#[test]
fn bound_weights_fix_the_symbols_that_they_share() -> Result<()> {
    let types = (ty("f32[b, n]")?, ty("f32[n]")?);
    let step = trace_mut(ty("f32[n]")?, types, |total, (x, w)| *total += (x * w).sum(0))?;
    let program = step.program().with_names(&["x", "w"], &[])?;
    let bound = program.bind(&named(&[("w", &vector(&[1f32, 10.0]))]))?;
    assert_eq!(bound.signature().inputs[0].ty, ty("f32[b, 2]")?);
    let mut total = vector(&[0f32, 1.0]);
    let x = named(&[("x", &Tensor::ones(DType::F32, [3, 2])?)]);
    bound.compile(Device::Cpu)?.run_mut(&mut total, &x)?;
    assert_eq!(total, vector(&[3f32, 31.0]));
    assert_refused(program.bind(&named(&[("w", &vector(&[1]))])), 122, &["i32[1]"]);
    Ok(())
}

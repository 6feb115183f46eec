//! A user's own operations, derivatives, rewrites and interpreters.

use std::sync::{Arc, Mutex};

use lawgrad_ops::{
    Device, Error, KernelInput, KernelOutput, Operation, Result, Tensor, Type, Value, custom,
    custom_jvp, custom_vjp, grad, hessian, ir::Op, iterate, jvp, trace, ty, vmap,
};

use crate::{assert_refused, both, vector};

/// Triples f32s, and refuses a NaN. It has the rules that its text names.
#[derive(Clone, Copy)]
struct Triple(&'static str);

impl Triple {
    fn of(self, x: Value) -> Value {
        custom::<1>(self, &[x])[0]
    }

    fn rule(self, name: &str, x: Value) -> Option<Vec<Value>> {
        self.0
            .contains(name)
            .then(|| vec![if self.0.contains("wrong") { x.unsqueeze(0) } else { self.of(x) }])
    }
}

impl Operation for Triple {
    fn name(&self) -> &'static str {
        "triple"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[KernelInput<'_>], outputs: &mut [KernelOutput<'_>]) -> Result<()> {
        let x = inputs[0].values::<f32>()?;
        outputs[0].values::<f32>()?.iter_mut().zip(x).for_each(|(y, x)| *y += 3.0 * x);
        if x.iter().any(|x| x.is_nan()) { Err(Error::new(999, "a NaN")) } else { Ok(()) }
    }

    fn jvp(&self, _: &[Value], _: &[Value], t: &[Value]) -> Option<Vec<Value>> {
        self.rule("jvp", t[0])
    }

    fn vjp(&self, _: &[Value], _: &[Value], c: &[Value]) -> Option<Vec<Value>> {
        self.rule("vjp", c[0])
    }

    fn batch(&self, x: &[Value], _: &[bool]) -> Option<Vec<Value>> {
        self.rule("batch", x[0])
    }
}

#[test]
fn a_custom_operation_works_under_every_transform() -> Result<()> {
    let x = [vector(&[1f32, 2.0])];
    for op in [Triple("jvp vjp batch"), Triple("vjp batch")] {
        let loss = |&x: &Value| iterate(1, x, |x| (op.of(x.flip(0)), ())).0.square().sum(..);
        assert_eq!(both(&x, |x| grad(&x[0], loss))?, vector(&[18f32, 36.0]));
        assert_eq!(
            both(&x, |x| hessian(&x[0], loss))?,
            Tensor::from_array([[18f32, 0.0], [0.0, 18.0]])?
        );
        assert_eq!(
            both(&x, |x| vmap(&x[0], 0, |x| jvp(&x, &x, |&x| op.of(x)).1))?,
            vector(&[3f32, 6.0])
        );
    }
    Ok(())
}

#[test]
fn a_missing_or_wrong_rule_is_an_error() {
    let x = [vector(&[1f32, 2.0])];
    let slope = |rules| both(&x, |x| grad(&x[0], |&x| Triple(rules).of(x).sum(..)));
    assert_refused(slope(""), 185, &["triple needs a jvp or a vjp rule", file!()]);
    assert_refused(slope("jvp"), 185, &["triple needs a vjp rule"]);
    assert_refused(slope("wrong vjp"), 185, &["f32[2]", "f32[1, 2]"]);
    assert_refused(both(&x, |x| vmap(&x[0], 0, |x| Triple("").of(x))), 185, &["batch rule"]);
    assert_refused(both(&x, |x| custom::<2>(Triple(""), x)[0]), 185, &["1 results"]);
    assert_refused(both(&[vector(&[1])], |x| Triple("").of(x[0])), 103, &["asks for f32"]);
    assert_refused(both(&[vector(&[f32::NAN])], |x| Triple("").of(x[0])), 999, &[file!()]);
    assert_refused(
        both(&x, |x| custom_jvp(&x[0], |x| x.exp(), |_, _, t| t.sum(..))),
        185,
        &["f32[]"],
    );
}

struct Log(Arc<Mutex<Vec<f32>>>);

impl Operation for Log {
    fn name(&self) -> &'static str {
        "log"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[KernelInput<'_>], _: &mut [KernelOutput<'_>]) -> Result<()> {
        self.0.lock().unwrap().extend(inputs[0].values::<f32>()?);
        Ok(())
    }

    fn has_effect(&self) -> bool {
        true
    }
}

#[test]
fn an_effect_runs_once_although_unused() -> Result<()> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let step = |x: Value| (x * x, _ = custom::<1>(Log(seen.clone()), &[x]));
    let slope = both(&[Tensor::from_array(2f32)?], |x| grad(&x[0], |&x| iterate(2, x, step).0))?;
    assert_eq!((slope.item::<f32>()?, &**seen.lock().unwrap()), (32.0, &[2.0, 4.0, 2.0, 4.0][..]));
    Ok(())
}

#[test]
fn a_custom_derivative_replaces_the_true_one() -> Result<()> {
    let x = [vector(&[100f32, 0.0])];
    let softplus = |x: &Value| custom_jvp(x, |x| (x.exp() + 1).log(), |x, _, &t| t * x.sigmoid());
    assert_eq!(both(&x, |x| grad(&x[0], |x| softplus(x).sum(..)))?, vector(&[1f32, 0.5]));
    assert_eq!(both(&x, |x| vmap(&x[0], 0, |x| hessian(&x, softplus)))?, vector(&[0f32, 0.25]));

    // A rule that is not linear serves gradients, and refuses the forward mode.
    let clipped = |x: &Value| custom_vjp(x, |&x| x, |_, _, c| c.clamp(-1, 1));
    assert_eq!(both(&x, |x| grad(&x[0], |x| clipped(x).square().sum(..)))?, vector(&[1f32, 0.0]));
    assert_refused(both(&x, |x| jvp(&x[0], &x[0], clipped).1), 124, &["not linear"]);
    let capturing = |&x: &Value| custom_jvp(&x, |&own| own * x, |_, _, &t| t * x).sum(..);
    assert_refused(both(&x, |x| grad(&x[0], capturing)), 185, &["captures one"]);
    let squared = |x: &Value| custom_jvp(x, |&x| x, |_, _, &t| t * t).sum(..);
    assert_refused(both(&x, |x| grad(&x[0], squared)), 124, &["not linear"]);
    Ok(())
}

#[test]
fn a_rewrite_reaches_into_loops_and_keeps_types() -> Result<()> {
    let traced = trace(ty("f32[n]")?, |x| iterate(2, x, |x| (x.relu() - 1, ())).0)?;
    let rewritten =
        traced.program().rewrite(|call, x| (call.name() == "relu").then(|| vec![x[0].abs()]))?;
    assert_eq!(rewritten.compile(Device::Cpu)?.run(&vector(&[-5f32]))?[""], vector(&[3f32]));
    let wrong =
        traced.program().rewrite(|call, x| (call.name() == "relu").then(|| vec![x[0].sum(..)]));
    assert_refused(wrong, 185, &["rewrite of relu", "f32[n]"]);
    Ok(())
}

#[test]
fn a_program_can_be_interpreted_over_other_values() -> Result<()> {
    let traced = trace([ty("f32[n]")?, ty("f32[]")?], |[x, y]| (x * y).exp() + 1)?;
    let formula = traced.program().interpret(["x", "y"].map(String::from), |call, operands| {
        Ok([match call.op() {
            Op::Apply(literal) if operands.is_empty() => literal.to_string(),
            _ => format!("{}({})", call.name(), operands.join(", ")),
        }])
    })?;
    assert_eq!(formula, ["add(exp(mul(x, y)), literal 1.0)"]);
    Ok(())
}

#[test]
fn the_cost_counts_arithmetic_and_live_memory() -> Result<()> {
    let traced = trace((ty("f32[b, 100]")?, ty("f32[100, 100]")?), |(x, w)| {
        iterate(5, x, |x| (x.matmul(w.t()).tanh(), ())).0
    })?;
    let cost = traced.program().cost(&[("b", 10)])?;
    assert_eq!(cost.flops, 5 * (2 * 10 * 100 * 100 + 10 * 100));
    // The inputs, the result, the two values of a step, and the literal that counts the steps.
    assert_eq!(cost.peak_bytes, 4 * (100 * 100 + 4 * 10 * 100) + 1);
    assert_refused(traced.program().cost(&[]), 36, &["b"]);
    Ok(())
}

/// Zeros of the type that its text spells.
struct Zeros(&'static str);

impl Operation for Zeros {
    fn name(&self) -> &'static str {
        "zeros"
    }

    fn types(&self, _: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![ty(self.0)?])
    }

    fn run(&self, _: &[KernelInput<'_>], _: &mut [KernelOutput<'_>]) -> Result<()> {
        Ok(())
    }
}

#[test]
fn the_sizes_of_a_type_rule_are_checked() -> Result<()> {
    let traced = |text| trace(ty("f32[n]")?, |x| custom::<1>(Zeros(text), &[x]));
    assert_eq!(traced("f32[n-1]")?.signature().requirements.to_string(), "0 <= (n-1)");
    assert_refused(traced("f32[k]"), 185, &["zeros", "k does not"]);
    Ok(())
}

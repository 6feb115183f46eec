//! What the checker proves, refuses and leaves to each run.

use lawgrad_ops::{
    Conv, DType, Device, Result, Scheme, Tensor, Value, keep, scheme, trace, trace_generic, ty,
};

use crate::{assert_refused, vector};

fn output(inputs: &[&str], function: impl FnOnce(Vec<Value>) -> Value) -> Result<String> {
    let types = inputs.iter().map(|text| ty(text)).collect::<Result<Vec<_>>>()?;
    Ok(trace(types, function)?.signature().outputs[0].ty.to_string())
}

#[test]
fn types_print_as_they_parse() -> Result<()> {
    for text in
        ["f32[batch, 784]", "f32[(4*seq), (past+seq)]", "f32[]", "u8[row: min(n, 3), 2, key: k]"]
    {
        assert_eq!(ty(text)?.to_string(), text);
    }
    for text in ["t[..s, d]", "dtype(x)[shape_of(x)]", "f32[batch: b, ..s]", "t_2[]"] {
        assert_eq!(scheme(text)?.to_string(), text);
    }
    assert_refused(ty("t[..s, d]"), 114, &["scheme"]);
    assert_refused(ty("f32[a: 1, a: 2]"), 180, &["two are called a"]);
    assert_refused(scheme("f33[..s]"), 51, &["f33"]);
    Ok(())
}

#[test]
fn sizes_are_polynomials() -> Result<()> {
    assert_eq!(
        output(&["f32[b, 784]"], |x| x[0].reshape((x[0].size(0), 28, 28)))?,
        "f32[b, 28, 28]"
    );
    assert_refused(output(&["f32[b, 784]"], |x| x[0].reshape((x[0].size(0), 10))), 15, &[]);
    assert_eq!(
        output(&["f32[n]", "f32[2*n]"], |x| Value::concat(&[x[0]; 2], 0) + x[1])?,
        "f32[(2*n)]"
    );
    assert_refused(output(&["f32[n]"], |x| Value::concat(&[x[0]; 2], 0) + x[0]), 6, &["(2*n)"]);
    let strided = |x: Vec<Value>| x[0].conv1d(x[1], None, Conv::new().stride(2));
    assert_eq!(output(&["f32[b, 3, n]", "f32[8, 3, 2]"], strided)?, "f32[b, 8, (n/2)]");
    Ok(())
}

#[test]
fn a_conflict_of_sizes_names_both_inputs() -> Result<()> {
    let traced =
        trace((ty("f32[n]")?, ty("f32[n]")?), |(a, b)| a + b)?.with_names(&["a", "b"], &[])?;
    let outcome = traced.compile(Device::Cpu)?.run(&(vector(&[1f32]), vector(&[1f32, 2.0])));
    assert_refused(outcome, 122, &["input a", "input b", "both 1 and 2"]);
    Ok(())
}

#[test]
fn a_required_equality_is_used_and_checked() -> Result<()> {
    let traced = trace((ty("f32[a]")?, ty("f32[b]")?), |(x, y)| {
        let slope = lawgrad_ops::grad(&y, |&y| {
            x.size(0).require_eq(y.size(0));
            x.size(0).require_ge(2);
            (x * y).sum(..)
        });
        (slope, x.slice(0, ..2))
    })?;
    assert_eq!(traced.signature().requirements.to_string(), "a == b, 2 <= a");
    let program = traced.returning((ty("f32[a]")?, ty("f32[2]")?))?.compile(Device::Cpu)?;
    let x = vector(&[1f32, 2.0, 3.0]);
    assert_eq!(program.run(&(&x, &x))?.0, x);
    assert_refused(program.run(&(&x, vector(&[1f32]))), 37, &["a == b"]);
    Ok(())
}

#[test]
fn declared_outputs_are_checked() -> Result<()> {
    let traced = || trace(ty("f32[row: n, 4]")?, |x| x.sum(1));
    traced()?.returning(ty("f32[n]")?)?.returning(ty("f32[row: n]")?)?;
    for wrong in ["f32[4]", "f64[n]", "f32[n, 1]", "f32[column: n]"] {
        assert_refused(traced()?.returning(ty(wrong)?), 188, &[wrong, "f32[row: n]"]);
    }
    Ok(())
}

#[test]
fn outputs_nest_freely_and_there_must_be_one() -> Result<()> {
    let traced = trace(ty("f32[]")?, |x| ([x, x + 1], vec![(x * 2,)], Box::<[_]>::from([-x])))?;
    let names = Vec::from_iter(traced.signature().outputs.iter().map(|port| &*port.name));
    assert_eq!(names, ["0.0", "0.1", "1.0.0", "2.0"]);
    assert_eq!(
        traced.compile(Device::Cpu)?.run(&Tensor::from_array(3f32)?)?.2[0].item::<f32>()?,
        -3.0
    );
    assert_refused(trace(ty("f32[]")?, |_| ()), 125, &[]);
    Ok(())
}

#[test]
fn a_generic_function_is_checked_once_and_specialised() -> Result<()> {
    let softmax = trace_generic(scheme("t[..s, d]")?, |x| x.exp() / x.exp().sum(keep(-1)))?;
    let softmax =
        softmax.returning(scheme("t[..s, d]")?)?.returning(scheme("dtype(x)[shape_of(x)]")?)?;
    assert_eq!(
        softmax.to_string(),
        "input      t[..s, d]\noutput     t[..s, d]\nrequires t in f16, bf16, f32, f64"
    );
    let special = softmax.specialize(&ty("f64[7, 8, 9]")?)?;
    assert_eq!(special.signature().outputs[0].ty, ty("f64[s_0, s_1, d]")?);

    let program = softmax.compile(Device::Cpu);
    for (dtype, shape) in [(DType::F32, &[4][..]), (DType::BF16, &[2, 1, 3, 4]), (DType::F32, &[4])]
    {
        assert_eq!(program.run(&Tensor::ones(dtype, shape)?)?, Tensor::full(dtype, shape, 0.25)?);
    }
    assert_refused(program.run(&vector(&[1])), 122, &["i32 of rank 1", "t in f16"]);
    assert_refused(program.run(&Tensor::from_array(1f32)?), 122, &["rank 0"]);
    assert_refused(softmax.returning(scheme("t[..s]")?), 188, &[]);
    Ok(())
}

#[test]
fn unnamed_variables_print_after_their_input() -> Result<()> {
    let inputs = lawgrad_ops::Named::from([("x".into(), scheme("_[..]")?)]);
    let generic = trace_generic(inputs, |x| (x["x"].maximum(x["x"]), x["x"].eq(0).unsqueeze(-1)))?;
    let outputs =
        Vec::from_iter(generic.signature().outputs.iter().map(|output| output.1.to_string()));
    assert_eq!(outputs, ["dtype(x)[shape_of(x)]", "bool[shape_of(x), 1]"]);
    Ok(())
}

#[test]
fn what_a_scheme_cannot_decide_is_refused() -> Result<()> {
    let check = |inputs: &[&str], function: fn(Vec<Value>) -> Value| {
        trace_generic(
            inputs.iter().map(|text| scheme(text)).collect::<Result<Vec<Scheme>>>()?,
            function,
        )
    };
    let product = check(&["t[..s, d]", "t[d, e]"], |x| x[0].matmul(x[1]))?;
    assert_eq!(product.signature().outputs[0].1, scheme("t[..s, e]")?);
    assert_refused(check(&["t[..s, d]"], |x| x[0].sum(0)), 189, &["every rank", "0 axes in ..s"]);
    assert_refused(check(&["t[..s, d]"], |x| x[0].softmax(1)), 189, &["0 axes in ..s", file!()]);
    assert_refused(check(&["t[..s, d]"], |x| x[0].flatten(0, -1)), 189, &[]);
    assert_refused(check(&["t[..s]"], |x| x[0].max(..)), 189, &["bounds"]);
    assert_refused(check(&["t[n]", "u[n]"], |x| x[0] + x[1]), 189, &["one variable"]);
    assert_refused(check(&["t[..a, ..b]"], |x| x[0]), 189, &["only one"]);
    assert_refused(check(&["t[..a]", "t[..b]"], |x| x[0] + x[1]), 6, &["a_0", "b_0"]);
    Ok(())
}

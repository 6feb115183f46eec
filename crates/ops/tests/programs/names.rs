//! Where axis names go, and what is refused.

use lawgrad_ops::{
    Attention, DType, Device, Result, Tensor, Value, grad, keep, s, scan, trace, trace_mut, ty,
    vmap, vmap_into,
};

use crate::{assert_refused, both};

type Function = fn(Value) -> Value;

fn output(function: Function) -> Result<String> {
    let traced = trace(ty("f32[batch: b, seq: n, width: 6]")?, function)?;
    Ok(traced.signature().outputs[0].ty.to_string())
}

#[test]
fn names_follow_their_axes() -> Result<()> {
    let cases: &[(Function, &str)] = &[
        (|x| x.softmax("seq").cumsum("batch").relu(), "batch: b, seq: n, width: 6"),
        (|x| x.sum(["width", "batch"]), "seq: n"),
        (|x| x.sum(keep("seq")), "batch: b, 1, width: 6"),
        (|x| x - x.mean(keep(..)), "batch: b, seq: n, width: 6"),
        (|x| x.mean("batch") - x, "seq: n, width: 6, batch: b"),
        (|x| x.select("width", 2), "batch: b, seq: n"),
        (|x| x.narrow("width", 1, 2).flip("seq"), "batch: b, seq: n, width: 2"),
        (|x| x.unsqueeze("seq").rename(1, "head"), "batch: b, head: 1, seq: n, width: 6"),
        (|x| x.permute(["width", "batch", "seq"]), "width: 6, batch: b, seq: n"),
        (|x| x.transpose("batch", -1).transpose(0, 0), "width: 6, seq: n, batch: b"),
        (|x| x.flatten("batch", "seq"), "(b*n), width: 6"),
        (|x| x.reshape(x.shape()), "b, n, 6"),
        (|x| x.at(s![None, ..., 0]), "1, batch: b, seq: n"),
        (|x| x.chunk::<2>("width")[1], "batch: b, seq: n, width: 3"),
        (|x| x.topk(2, "width").0, "batch: b, seq: n, width: 2"),
        (|x| Value::concat(&[x, x.t()], "seq"), "batch: b, seq: (2*n), width: 6"),
        (|x| Value::stack(&[x, x], -1), "batch: b, seq: n, width: 6, 2"),
        (|x| x.matmul(x.t().rename("seq", "key")), "batch: b, seq: n, key: n"),
        (|x| x.gather("width", x.argsort(-1).rename(-1, "rank").t()), "batch: b, seq: n, rank: 6"),
        (|x| x.take("width", x.argmax(-1).named(["i", "j"])), "batch: b, seq: n, i: b, j: n"),
        (|x| x.cross_entropy_each(x.argmax(-1).t()), "batch: b, seq: n"),
        (|x| x.named(["batch", "seq", "_"]).cross_entropy_each(x.argmax(-1)), "batch: b, seq: n"),
        (
            |x| {
                x.attention(x, x.narrow(-1, 0, 2).rename(-1, "out").t(), None, Attention::default())
            },
            "batch: b, seq: n, out: 2",
        ),
        (|x| x.sum("seq").gt(0).where_cond(x, 0), "batch: b, width: 6, seq: n"),
        (|x| x.named(["_", "time", "_"]) + Value::ones(DType::F32, [6]), "b, time: n, 6"),
        (
            |x| x.split_axis("width", (("head", 2), ("depth", -1))),
            "batch: b, seq: n, head: 2, depth: 3",
        ),
        (|x| x.merge_axes(["width", "batch"], "all"), "all: (6*b), seq: n"),
        (|x| x.unnamed(), "b, n, 6"),
        (|x| grad(&x, |x| x.square().sum(..)), "batch: b, seq: n, width: 6"),
        (|x| vmap(&x, "seq", |x| x.sum("batch")), "seq: n, width: 6"),
        (|x| scan((), &x, |(), x| ((), x.sum("seq"))).1, "batch: b, width: 6"),
    ];
    for (index, &(function, expected)) in cases.iter().enumerate() {
        assert_eq!(output(function)?, format!("f32[{expected}]"), "case {index}");
    }
    Ok(())
}

#[test]
fn a_mistake_lists_the_axes() {
    let all = "f32[batch: b, seq: n, width: 6]";
    assert_refused(output(|x| x.sum("time")), 180, &["\"time\"", "batch, seq, width", file!()]);
    assert_refused(output(|x| x.contract(x, ["time"])), 180, &["\"time\"", "batch, seq, width"]);
    assert_refused(output(|x| x + x.narrow("width", 0, 1)), 181, &["width", "6 and 1", all]);
    assert_refused(output(|x| x.contract(x.narrow(-1, 0, 2), ["seq"])), 181, &["6 and 2", all]);
    assert_refused(output(|x| x + x.named(["_", "_", "depth"])), 181, &["width meets depth"]);
    assert_refused(output(|x| x.rename("seq", "batch")), 180, &["two are called batch"]);
    assert_refused(output(|x| x.rename("seq", "a b")), 180, &["\"a b\""]);
    assert_refused(output(|x| x.named(["a"])), 180, &["3 axes"]);
    assert_refused(output(|x| x.contract(x.unnamed(), [])), 180, &["every axis"]);
    assert_refused(output(|x| x.merge_axes(["seq", "seq"], "all")), 12, &[]);
    assert_refused(
        Tensor::ones(DType::F32, [2]).and_then(|x| x.sum("seq")),
        180,
        &["none has a name"],
    );
}

#[test]
fn state_and_carries_may_come_back_in_another_order() -> Result<()> {
    let step = trace_mut(ty("i32[row: n, column: n]")?, (), |x, ()| *x = x.t() * 2 + *x)?;
    let mut x = Tensor::from_array([[1, 2], [3, 4]])?;
    step.compile(Device::Cpu)?.run(&mut x, &())?;
    assert_eq!(x, Tensor::from_array([[3, 6], [9, 12]])?);
    let same =
        both(&[x.clone()], |x| lawgrad_ops::iterate(3, x[0].named(["a", "b"]), |x| (x.t(), ())).0)?;
    assert_eq!(same, x);
    Ok(())
}

#[test]
fn a_negative_axis_under_vmap_is_the_examples_own() -> Result<()> {
    for copies in [1, 40_000] {
        let x = Tensor::from_array([[4, 1], [2, 3]])?.tile([1, copies])?;
        let sorted = both(&[x], |x| vmap_into(&x[0], 1, 1, |x| x.sort(-1).0))?;
        assert_eq!(sorted, Tensor::from_array([[2, 1], [4, 3]])?.tile([1, copies])?);
    }
    Ok(())
}

/// Every size is the same, so that an axis in the wrong place is no shape error.
#[test]
fn an_operand_that_broadcasts_meets_the_axes_of_its_names() -> Result<()> {
    let cube = Tensor::arange(DType::F32, 16)?.sin()?.reshape([2, 2, 2, 2])?;
    let x = [cube, Tensor::from_array([[true, false], [true, true]])?];
    fn attend(q: Value, k: Value, v: Value, mask: Value) -> Value {
        q.attention(k, v, Some(mask), Attention::default())
    }
    fn names(x: Value, third: &str) -> Value {
        x.named(["batch", "head", third, "depth"])
    }
    type Binary = fn(Value, Value) -> Value;
    let cases: &[(Binary, Binary)] = &[
        (
            |x, mask| {
                let x = names(x, "seq");
                attend(x, x, x, mask.named(["batch", "seq"]).unsqueeze(1).unsqueeze(1))
            },
            |x, mask| attend(x, x, x, mask.reshape([2, 1, 1, 2])),
        ),
        (
            |x, mask| attend(names(x, "q"), names(x, "k"), x, mask.named(["k", "q"])),
            |x, mask| attend(x, x, x, mask.t()),
        ),
        (
            |x, mask| {
                let keys = names(x, "k").select("head", 0);
                let values = keys.rename("depth", "out").t();
                attend(names(x, "q"), keys, values, mask.named(["batch", "k"]))
            },
            |x, mask| attend(x, x.narrow(1, 0, 1), x.narrow(1, 0, 1), mask.reshape([2, 1, 1, 2])),
        ),
        (
            |x, _| names(x, "seq").set_at(s![.., 0], names(x, "seq").sum([1, 2, 3])),
            |x, _| x.set_at(s![.., 0], x.sum([1, 2, 3]).reshape([2, 1, 1])),
        ),
        (
            |x, _| {
                let rows = Value::arange(DType::I64, 2).named(["head"]);
                names(x, "seq").index_add("head", rows, names(x, "seq").sum([0, 2, 3]))
            },
            |x, _| x.index_add(1, Value::arange(DType::I64, 2), x.sum(keep([0, 2, 3]))),
        ),
    ];
    for (index, (named, plain)) in cases.iter().enumerate() {
        let [named, plain] = [named, plain].map(|case| both(&x, |x| case(x[0], x[1])));
        assert_eq!(named?, plain?, "case {index}");
    }
    Ok(())
}

//! What the kit refuses.

use lawgrad_laws::{Check, Law, ensure, ensure_eq};
use lawgrad_nn::*;
use lawgrad_ops::{Attention, Conv, DType, Result, Tensor, Tree, Value, eager};

/// A code, the line of the call that must be blamed, and the call.
type Case = (u16, u32, fn(&mut Generator) -> Result<()>);

macro_rules! case {
    ($code:literal, |$generator:tt| $call:expr) => {
        ($code, line!(), |$generator| $call.map(drop))
    };
}

pub(crate) fn laws() -> Vec<Law> {
    vec![Law::exhaustive(
        "kit_refusals",
        "Sizes, settings, inputs and choices that do not suit the kit get their code, at the \
         caller's line.",
        "each rule",
        cases(),
        refused,
    )]
}

fn refused((code, line, call): Case) -> Check {
    let error = call(&mut Generator::new(0)).err().ok_or("it was not refused")?;
    let at = error.location().ok_or(format!("{error} has no line"))?;
    ensure_eq!((error.code(), at.file(), at.line()), (code, file!(), line), "{error}");
    ensure!(!error.message().is_empty());
    Ok(())
}

fn ones<const N: usize>(shape: [usize; N]) -> Value {
    Value::ones(DType::F32, shape)
}

fn layer(generator: &mut Generator) -> Linear<Tensor> {
    Linear::new(2, 2, generator).unwrap()
}

fn optimizer(generator: &mut Generator) -> Optimizer<Tensor> {
    Optimizer::new(&layer(generator), Adam::default()).unwrap()
}

fn lora(generator: &mut Generator) -> Lora<Tensor> {
    Lora::new(&layer(generator), |path, _| path == "weight", 1, 1.0, generator).unwrap()
}

fn traced<M: Tree<Tensor>>(tree: M) -> M::With<Value> {
    tree.map_leaves(&mut Value::constant)
}

/// Runs `call`, in which every error must name its own line.
fn run<R>(call: impl FnOnce() -> R) -> Result<()> {
    eager(&(), |()| drop(call()))
}

#[track_caller]
fn step(generator: &mut Generator, model: Linear<Tensor>, rate: impl Rate) {
    traced(optimizer(generator)).step(&mut traced(&model), traced(&model), rate);
}

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    vec![
        case!(200, |g| Conv2d::new(4, 3, 3, Conv::new().groups(2), g)),
        case!(200, |g| ConvTranspose1d::new(4, 4, 3, Conv::new().groups(0), g)),
        case!(200, |g| MultiheadAttention::new(6, 4, g)),
        case!(200, |_| GroupNorm::new(0, 4)),
        case!(200, |_| run(|| GroupNorm { groups: 3, ..traced(GroupNorm::new(2, 4).unwrap()) }.forward(ones([2, 4])))),
        case!(201, |_| run(|| traced(GroupNorm::new(1, 4).unwrap()).forward(ones([2, 1, 3])))),
        case!(201, |_| run(|| traced(BatchNorm::new(4).unwrap()).evaluate(ones([2, 1])))),
        case!(201, |_| run(|| traced(BatchNorm::new(4).unwrap()).evaluate(ones([4])))),
        case!(201, |g| run(|| traced(MultiheadAttention::new(2, 1, g).unwrap()).forward(ones([2]), None, Attention::CAUSAL))),
        case!(201, |g| run(|| traced(LstmCell::new(2, 3, g).unwrap()).forward(ones([4, 2]), (ones([4, 3]), ones([4, 1]))))),
        case!(106, |g| run(|| traced(GruCell::new(2, 3, g).unwrap()).forward(ones([4, 2]), ones([4, 2])))),
        case!(20, |g| run(|| traced(Embedding::new(2, 3, g).unwrap()).forward(Value::full(DType::I64, [1], 2)))),
        case!(20, |g| Embedding::new(2, 3, g)?.with_padding(2)),
        case!(20, |g| run(|| traced(Embedding::new(2, 3, g).unwrap()).forward(Value::full(DType::I64, [1], -1)))),
        case!(203, |g| Lstm::new(2, 3, 0, g)),
        case!(201, |g| run(|| traced(Lstm::new(2, 3, 1, g).unwrap()).forward(ones([4, 2])))),
        case!(106, |g| run(|| traced(Lstm::new(2, 3, 1, g).unwrap()).forward(ones([4, 5, 3])))),
        case!(201, |g| run(|| traced(Gru::new(2, 3, 1, g).unwrap()).forward_from(ones([4, 5, 2]), Some(ones([1, 1, 3])), None))),
        case!(201, |g| run(|| traced(Gru::new(2, 3, 1, g).unwrap()).forward_from(ones([4, 5, 2]), None, Some(Value::full(DType::U8, [1], 2))))),
        case!(201, |g| run(|| traced(Gru::new(2, 3, 1, g).unwrap()).forward_from(ones([4, 5, 2]), None, Some(Value::full(DType::U8, [4], 6))))),
        case!(206, |g| run(|| traced(BatchNorm::new(4).unwrap()).forward(ones([1, 4]), &Mode::training(&mut traced(&*g))))),
        case!(108, |_| run(|| ones([3, 2]).nll_loss(Value::full(DType::I64, [3], -1)))),
        case!(132, |_| run(|| (ones([3]) * 2).binary_cross_entropy(ones([3])))),
        case!(110, |g| run(|| step(g, layer(&mut Generator::new(0)), -ones([])))),
        case!(202, |_| run(|| ones([3, 1]).mse_loss(ones([3])))),
        case!(202, |_| run(|| ones([3]).binary_cross_entropy_with_logits_each(ones([3]).cast(DType::I64)))),
        case!(202, |_| run(|| ones([3, 2]).nll_loss(ones([2]).cast(DType::I64)))),
        case!(202, |_| run(|| ones([3, 2]).cross_entropy_weighted(ones([3]).cast(DType::I64), ones([3])))),
        case!(203, |_| run(|| ones([3]).huber_loss(ones([3]), 0.0))),
        case!(203, |_| run(|| ones([3, 2]).cross_entropy_smoothed(ones([3]).cast(DType::I64), 1.5))),
        case!(203, |_| Dropout::new(f64::NAN)),
        case!(203, |_| run(|| LayerNorm { epsilon: -1.0, ..traced(LayerNorm::new(2).unwrap()) }.forward(ones([2])))),
        case!(203, |g| Optimizer::new(&layer(g), Adam { betas: (0.9, 1.0), ..Adam::default() })),
        case!(203, |g| Optimizer::new(&layer(g), Sgd { nesterov: true, ..Sgd::default() })),
        case!(203, |g| optimizer(g).clip_norm(-1.0)),
        case!(203, |g| optimizer(g).accumulate(0)),
        case!(203, |_| run(|| Schedule::cosine(0.1, 0.0, 0).at(ones([])))),
        case!(110, |_| run(|| Schedule::linear(0.1, -0.1, 5).at(ones([])))),
        case!(110, |g| run(|| step(g, layer(&mut Generator::new(0)), ones([1])))),
        case!(121, |g| run(|| step(g, layer(&mut Generator::new(0)).without_bias(), 0.1))),
        case!(121, |g| run(|| step(g, Linear::new(1, 1, &mut Generator::new(0)).unwrap(), 0.1))),
        case!(204, |g| optimizer(g).without_decay(|path, _| path == "biass")),
        case!(204, |g| Frozen::new(&layer(g), |_, _| false)),
        case!(204, |g| Optimizer::new(&Frozen::new(&layer(g), |_, _| true)?, Sgd::default())),
        case!(204, |g| Lora::new(&layer(g), |_, _| true, 1, 1.0, g)),
        case!(203, |g| Lora::new(&layer(g), |path, _| path == "weight", 0, 1.0, g)),
        case!(204, |g| lora(g).merge(&[layer(g)])),
        case!(204, |g| lora(g).merge(&Linear::new(1, 4, g)?)),
        case!(204, |g| run(|| traced(lora(g)).apply(&traced(Linear::new(4, 1, g).unwrap())))),
        case!(205, |g| Batches::in_order(&(g.normal([3], 0.0, 1.0)?, g.normal([4], 0.0, 1.0)?), 2)),
        case!(205, |g| Batches::shuffled(&g.normal([3], 0.0, 1.0)?, 0, 0)),
        case!(205, |g| Batches::in_order(&g.normal([3], 0.0, 1.0)?, 4)?.drop_last()),
    ]
}

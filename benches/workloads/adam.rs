//! Whole training steps with Adam, in f32.

use anyhow::{Result, ensure};
use lawgrad::{
    Attention, Conv, Type, Values,
    nn::{Adam, Conv2d, Embedding, LayerNorm, MultiheadAttention},
    prelude::*,
};
use lawgrad_benches::{Clock, Measured, Times, Workload};

use crate::data::normal;

pub(crate) const WORKLOADS: &[Workload] =
    &[("train/small", small), ("train/cnn", cnn), ("train/gpt", gpt)];

/// Times a step of `model` on `batch`, and checks that it learns that batch.
fn train<M>(
    model: M,
    batch: (Tensor, Tensor),
    loss: impl Fn(&M::With<Value>, Value, Value) -> Value,
) -> Result<Times>
where
    M: Tree<
            Tensor,
            With<Value>: Values,
            With<Type>: Tree<Type, With<Value> = M::With<Value>, With<Tensor> = M>,
        >,
{
    let mut state = (Optimizer::new(&model, Adam::default())?, model);
    let mut types = batch.types();
    for ty in types.leaves_mut() {
        ty.shape = lawgrad::Shape::new(&[&["batch".parse()?], &ty.shape.dims()[1..]].concat())?;
    }
    let clock = Clock::start();
    let step = trace_mut(state.types(), types, |(optimizer, model), (x, y)| {
        let (loss, gradients) = value_and_grad(model, |model| loss(model, x, y));
        optimizer.step(model, gradients, 1e-3);
        loss
    })?
    .compile(Device::Cpu)?;
    let Measured { first, last, times } = clock.measure(|| step.run(&mut state, &batch))?;
    ensure!(
        last.item::<f32>()? < 0.5 * first.item::<f32>()?,
        "the loss went from {first} to {last}"
    );
    Ok(times)
}

fn labels(shape: &[usize], classes: f32, generator: &mut Generator) -> Result<Tensor> {
    Ok(generator.uniform(shape, 0.0, classes)?.cast(DType::I64)?)
}

/// 16-64-64-4 with tanh, a batch of 32 and squared error.
fn small() -> Result<Times> {
    let g = &mut Generator::new(0);
    let model = [Linear::new(16, 64, g)?, Linear::new(64, 64, g)?, Linear::new(64, 4, g)?];
    let batch = (normal(&[32, 16], 1.0, g)?, normal(&[32, 4], 1.0, g)?);
    let loss = |[a, b, c]: &[Linear; 3], x, y| {
        c.forward(b.forward(a.forward(x).tanh()).tanh()).mse_loss(y)
    };
    train(model, batch, loss)?.with_floor(32 * 64 * (2 * 16 + 3 * 64 + 3 * 4))
}

/// Convolutions of 3 by 3 to 16 and 32 channels, each with relu and a pool, on 64 images of 28 by 28.
fn cnn() -> Result<Times> {
    let (g, same) = (&mut Generator::new(0), Conv::new().padding(1));
    let convolutions = [Conv2d::new(1, 16, 3, same, g)?, Conv2d::new(16, 32, 3, same, g)?];
    let model = (convolutions, Linear::new(32 * 49, 10, g)?);
    let batch = (normal(&[64, 1, 28, 28], 1.0, g)?, labels(&[64], 10.0, g)?);
    let loss = |(convolutions, out): &([Conv2d; 2], Linear), x, y| {
        let x = convolutions.iter().fold(x, |x, conv| conv.forward(x).relu().max_pool2d(2));
        out.forward(x.flatten(1, -1)).cross_entropy(y)
    };
    let multiply_adds = 2 * 784 * 9 * 16 + 3 * 196 * 9 * 16 * 32 + 3 * 32 * 49 * 10;
    train(model, batch, loss)?.with_floor(64 * multiply_adds)
}

type Layer<T = Value> = ([LayerNorm<T>; 2], MultiheadAttention<T>, [Linear<T>; 2]);

/// Four pre-norm layers of 4 heads and width 128, on 12 sequences of 64 tokens out of 65.
fn gpt() -> Result<Times> {
    let g = &mut Generator::new(0);
    let mut layer = || -> Result<Layer<Tensor>> {
        let norms = [LayerNorm::new(128)?, LayerNorm::new(128)?];
        Ok((
            norms,
            MultiheadAttention::new(128, 4, g)?,
            [Linear::new(128, 512, g)?, Linear::new(512, 128, g)?],
        ))
    };
    let layers = [layer()?, layer()?, layer()?, layer()?];
    let tokens = Embedding { weight: normal(&[65, 128], 0.1, g)?, ..Embedding::new(65, 128, g)? };
    let model = (tokens, normal(&[64, 128], 0.1, g)?, layers, LayerNorm::new(128)?);
    let batch = (labels(&[12, 64], 65.0, g)?, labels(&[12, 64], 65.0, g)?);
    let loss = |(tokens, positions, layers, norm): &(Embedding, Value, [Layer; 4], LayerNorm),
                x,
                y: Value| {
        let mut h = tokens.forward(x) + *positions;
        for (norms, attention, [up, down]) in layers {
            h += attention.forward(norms[0].forward(h), None, Attention::CAUSAL);
            h += down.forward(up.forward(norms[1].forward(h)).gelu_tanh());
        }
        tokens.logits(norm.forward(h)).flatten(0, 1).cross_entropy(y.flatten(0, 1))
    };
    // Each token meets every weight, and half of the keys and values.
    train(model, batch, loss)?.with_floor(3 * 12 * 64 * 128 * (4 * (12 * 128 + 64) + 65))
}

//! Programs made by transforms, in f32. They are the examples of the same ideas, at larger sizes.

use anyhow::{Result, ensure};
use lawgrad::{hessian, prelude::*};
use lawgrad_benches::{Clock, Measured, Times, Workload};

use crate::data::normal;

pub(crate) const WORKLOADS: &[Workload] =
    &[("transform/per_example", per_example), ("transform/ode", ode), ("transform/newton", newton)];

fn layers(
    [inputs, hidden, outputs]: [usize; 3],
    generator: &mut Generator,
) -> Result<[Linear<Tensor>; 2]> {
    let mut dense = |inputs: usize, outputs| -> Result<_> {
        let weight = normal(&[outputs, inputs], (inputs as f32).sqrt().recip(), generator)?;
        Ok(Linear { weight, bias: Some(normal(&[outputs], 0.01, generator)?) })
    };
    Ok([dense(inputs, hidden)?, dense(hidden, outputs)?])
}

fn distance(found: &Tensor, expected: &Tensor) -> Result<f32> {
    Ok((found - expected)?.abs()?.max(..)?.item()?)
}

/// The gradient of each of 64 examples' cross-entropy, for a 64-128-10 perceptron with relu.
fn per_example() -> Result<Times> {
    let generator = &mut Generator::new(0);
    let model = layers([64, 128, 10], generator)?;
    let labels = generator.uniform([64], 0.0, 10.0)?.cast(DType::I64)?;
    let inputs = (model, normal(&[64, 64], 1.0, generator)?, labels);
    let slopes = |model: &[Linear; 2], x, y| {
        grad(model, |[hidden, out]| out.forward(hidden.forward(x).relu()).cross_entropy(y))
    };

    let clock = Clock::start();
    let types = (inputs.0.types(), ty("f32[batch, 64]")?, ty("i64[batch]")?);
    let traced = trace(types, |(model, x, y)| vmap(&(x, y), 0, |(x, y)| slopes(&model, x, y)))?;
    let program = traced.compile(Device::Cpu)?;
    let Measured { last, times, .. } = clock.measure(|| program.run(&inputs))?;

    let whole = eager(&inputs, |(model, x, y)| slopes(&model, x, y))?;
    for (each, whole) in last.leaves().iter().zip(whole.leaves()) {
        ensure!(distance(&each.leaf.mean(0)?, whole.leaf)? < 1e-5, "{} is wrong", each.path);
    }
    Ok(times)
}

/// A step of SGD on a 2-32-2 field with tanh, through 100 Runge-Kutta steps of 16 trajectories.
fn ode() -> Result<Times> {
    let generator = &mut Generator::new(0);
    let mut field = layers([2, 32, 2], generator)?;
    let intervals = Tensor::full(DType::F32, [100], 0.02)?;
    let data =
        (normal(&[16, 2], 1.0, generator)?, intervals, normal(&[100, 16, 2], 1.0, generator)?);

    let clock = Clock::start();
    let types = (ty("f32[batch, 2]")?, ty("f32[time]")?, ty("f32[time, batch, 2]")?);
    let step = trace_mut(field.types(), types, |field, (start, intervals, targets)| {
        let (loss, gradients) = value_and_grad(field, |[hidden, out]| {
            let slope = |y| out.forward(hidden.forward(y).tanh());
            let (_, path) = scan(start, &intervals, |y, h| {
                let k1 = slope(y);
                let k2 = slope(y + k1 * (h / 2));
                let k3 = slope(y + k2 * (h / 2));
                let k4 = slope(y + k3 * h);
                let next = y + (k1 + 2 * (k2 + k3) + k4) * (h / 6);
                (next, next)
            });
            (path - targets).square().mean(..)
        });
        sgd(field, gradients, 0.01);
        loss
    })?
    .compile(Device::Cpu)?;
    let Measured { first, last, times } = clock.measure(|| step.run(&mut field, &data))?;

    ensure!(
        last.item::<f32>()? < 0.8 * first.item::<f32>()?,
        "the loss went from {first} to {last}"
    );
    Ok(times)
}

/// A Newton step of logistic regression on 1024 rows of 64 features.
fn newton() -> Result<Times> {
    let generator = &mut Generator::new(0);
    let labels = generator.uniform([1024], 0.0, 2.0)?.floor()?;
    let inputs = (normal(&[64], 0.02, generator)?, normal(&[1024, 64], 1.0, generator)?, labels);
    let loss = |weights: Value, x: Value, labels: Value| {
        let logits = x.matmul(weights);
        (logits.softplus() - logits * labels).mean(..) + weights.square().sum(..) * 1e-4
    };

    let clock = Clock::start();
    let types = (ty("f32[features]")?, ty("f32[rows, features]")?, ty("f32[rows]")?);
    let step = trace(types, |(weights, x, labels)| {
        let objective = |&weights: &Value| loss(weights, x, labels);
        weights - hessian(&weights, objective).solve(grad(&weights, objective))
    })?
    .compile(Device::Cpu)?;
    let Measured { last, times, .. } = clock.measure(|| step.run(&inputs))?;

    let slope = |weights: &Tensor| -> Result<f32> {
        let length = |(w, x, labels)| grad(&w, |&w| loss(w, x, labels)).norm(2.0, ..);
        Ok(eager(&(weights, &inputs.1, &inputs.2), length)?.item()?)
    };
    ensure!(slope(&last)? < 0.1 * slope(&inputs.0)?, "the step does not near the minimum");
    Ok(times)
}

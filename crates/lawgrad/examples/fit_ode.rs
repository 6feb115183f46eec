//! Learns the field of a damped pendulum from its swings, by differentiating through a solver's `scan`.

use lawgrad::{
    Result,
    nn::{Adam, Optimizer},
    prelude::*,
};

/// The state after each of `intervals`, by the classical Runge-Kutta method.
fn solve(field: impl Fn(Value) -> Value, start: Value, intervals: Value) -> Value {
    let step = |y: Value, h: Value| {
        let k1 = field(y);
        let k2 = field(y + k1 * (h / 2));
        let k3 = field(y + k2 * (h / 2));
        let k4 = field(y + k3 * h);
        let next = y + (k1 + 2 * (k2 + k3) + k4) * (h / 6);
        (next, next)
    };
    scan(start, &intervals, step).1
}

fn pendulum(y: Value) -> Value {
    let [angle, speed] = y.unbind(-1);
    Value::stack(&[speed, -angle.sin() - speed * 0.2], -1)
}

/// The mean squared error before each of `steps`.
fn fit(steps: usize) -> Result<Vec<f32>> {
    let generator = &mut Generator::new(0);
    let (starts, intervals) =
        (generator.uniform([16, 2], -1.5, 1.5)?, Tensor::full(DType::F32, [40], 0.1)?);
    let swings = eager(&(&starts, &intervals), |(y, h)| solve(pendulum, y, h))?;

    let field = [Linear::new(2, 32, generator)?, Linear::new(32, 2, generator)?];
    let mut state = (Optimizer::new(&field, Adam::default())?, field);
    let types = (ty("f32[batch, 2]")?, ty("f32[time]")?, ty("f32[time, batch, 2]")?);
    let step = trace_mut(state.types(), types, |(adam, field), (starts, intervals, swings)| {
        let (loss, gradients) = value_and_grad(field, |[hidden, out]| {
            let guess = solve(|y| out.forward(hidden.forward(y).tanh()), starts, intervals);
            (guess - swings).square().mean(..)
        });
        adam.step(field, gradients, 0.02);
        loss
    })?
    .compile(Device::Cpu)?;
    (0..steps).map(|_| step.run(&mut state, &(&starts, &intervals, &swings))?.item()).collect()
}

fn main() -> Result<()> {
    for (step, loss) in fit(501)?.into_iter().enumerate().step_by(50) {
        println!("step {step:3}  loss {loss:.5}");
    }
    Ok(())
}

#[test]
fn the_field_is_learnt() -> Result<()> {
    let losses = fit(200)?;
    assert!(losses[199] < losses[0] / 100.0, "{} became {}", losses[0], losses[199]);
    Ok(())
}

//! Logistic regression by Newton's method: `hessian` and `solve` inside one `while_loop`.

use lawgrad::{Result, hessian, prelude::*, while_loop};

/// The mean loss of `weights`, with a little decay. Each label is 0 or 1.
fn loss(weights: Value, x: Value, labels: Value) -> Value {
    let logits = x.matmul(weights);
    (logits.softplus() - logits * labels).mean(..) + weights.square().sum(..) * 1e-4
}

/// The number of steps taken, and the length of the gradient after them.
fn fit() -> Result<(i32, f64)> {
    let generator = &mut Generator::new(0);
    let mut draw = |shape: &[usize]| generator.uniform(shape, -1.0, 1.0)?.cast(DType::F64);
    let data = (draw(&[1000, 20])?, draw(&[20])?, draw(&[1000])?);
    let labels =
        eager(&data, |(x, truth, noise)| (x.matmul(truth) + noise).gt(0).cast(DType::F64))?;

    let newton = trace((ty("f64[rows, features]")?, ty("f64[rows]")?), |(x, labels)| {
        let objective = |&weights: &Value| loss(weights, x, labels);
        let weights = Value::zeros(DType::F64, [x.size(1)]);
        let start = (Value::zeros(DType::I32, ()), weights, grad(&weights, objective));
        let (steps, _, slope) = while_loop(
            start,
            |(steps, _, slope)| slope.norm(2.0, ..).gt(1e-12) & steps.lt(50),
            |(steps, weights, slope)| {
                let weights = weights - hessian(&weights, objective).solve(slope);
                (steps + 1, weights, grad(&weights, objective))
            },
        );
        (steps, slope.norm(2.0, ..))
    })?;
    let (steps, slope) = newton.compile(Device::Cpu)?.run(&(data.0, labels))?;
    Ok((steps.item()?, slope.item()?))
}

fn main() -> Result<()> {
    let (steps, slope) = fit()?;
    println!("after {steps} steps the gradient has length {slope:.1e}");
    Ok(())
}

#[test]
fn it_converges_quadratically() -> Result<()> {
    let (steps, slope) = fit()?;
    assert!((4..12).contains(&steps) && slope <= 1e-12, "{slope} after {steps} steps");
    Ok(())
}

//! The gradient of each example's own loss, by `vmap` of `grad`, and the examples that pull hardest.

use lawgrad::{Result, prelude::*};

fn main() -> Result<()> {
    let (lengths, _) = gradients()?;
    let (longest, rows) = lengths.topk(3, 0)?;
    println!("the longest gradients are {longest}, of the examples {rows}");
    Ok(())
}

type Model<T = Value> = [Linear<T>; 2];

fn loss([hidden, out]: &Model, x: Value, label: Value) -> Value {
    out.forward(hidden.forward(x).relu()).cross_entropy(label)
}

/// The length of each example's gradient, and how far their mean is from the batch's gradient.
fn gradients() -> Result<(Tensor, Tensor)> {
    let generator = &mut Generator::new(0);
    let model = [Linear::new(64, 128, generator)?, Linear::new(128, 10, generator)?];
    let x = generator.uniform([32, 64], -1.0, 1.0)?;
    let labels = (Tensor::arange(DType::I64, 32)? % 10)?;

    let types = (model.types(), ty("f32[batch, 64]")?, ty("i64[batch]")?);
    let program = trace(types, |(model, x, labels)| {
        let each = vmap(&(x, labels), 0, |(x, label)| grad(&model, |model| loss(model, x, label)));
        let squares = each.leaves().into_iter().map(|x| x.leaf.square().flatten(1, -1).sum(1));
        let lengths = squares.reduce(|sum, part| sum + part).unwrap_or_default().sqrt();
        let whole = grad(&model, |model| loss(model, x, labels));
        (lengths, (each[0].weight.mean(0) - whole[0].weight).abs().max(..))
    })?;
    program.compile(Device::Cpu)?.run(&(&model, x, labels))
}

#[test]
fn the_examples_gradients_average_to_that_of_the_batch() -> Result<()> {
    let (lengths, distance) = gradients()?;
    assert_eq!(lengths.shape(), [32]);
    assert!(lengths.min(..)?.item::<f32>()? > 0.1 && distance.item::<f32>()? < 1e-6, "{distance}");
    Ok(())
}

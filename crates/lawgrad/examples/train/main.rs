//! Trains a classifier on handwritten digits, or with `--data DIR` on MNIST-format files.

mod data;

use std::{io::Write, path::PathBuf, time::Instant};

use anyhow::Result;
use clap::Parser;
use lawgrad::{nn::Batches, prelude::*};

const HIDDEN: usize = 128;
const CLASSES: usize = 10;

#[derive(Tree)]
struct Mlp<T = Value> {
    hidden: Linear<T>,
    out: Linear<T>,
}

impl Mlp {
    fn forward(&self, x: Value) -> Value {
        self.out.forward(self.hidden.forward(x).relu())
    }

    /// The share of the images whose label has the one greatest logit.
    fn accuracy(&self, images: Value, labels: Value) -> Value {
        let logits = self.forward(images);
        let beaten = logits.lt(logits.gather(1, labels.unsqueeze(1))).sum(1);
        beaten.eq(CLASSES - 1).cast(DType::F32).mean(..)
    }
}

/// Trains a two-layer classifier with SGD, and tests it on images that it has not seen.
#[derive(Parser)]
struct Arguments {
    /// A folder with the four MNIST-format files, gzipped or not [default: the bundled digits]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

fn main() -> Result<()> {
    let ((train, test), epochs, batch, rate) = match Arguments::parse().data {
        Some(folder) => (data::mnist(&folder)?, 15, 64, 0.05),
        None => (data::digits(), 40, 16, 0.2),
    };
    let (rows, width) = (train.labels.len(), train.width);
    let mut batches = Batches::shuffled(&train.tensors(&[width])?, batch, 0)?;
    let test = test.tensors(&[width])?;

    let mut generator = Generator::new(0);
    let mut model = Mlp {
        hidden: Linear::new(width, HIDDEN, &mut generator)?,
        out: Linear::new(HIDDEN, CLASSES, &mut generator)?,
    };

    let clock = Instant::now();
    let inputs = (ty(&format!("f32[batch, {width}]"))?, ty("u32[batch]")?);
    let step = trace_mut(model.types(), inputs, |model, (x, y)| {
        let (loss, gradients) = value_and_grad(model, |model| model.forward(x).cross_entropy(y));
        sgd(model, gradients, rate);
        loss
    })?
    .compile(Device::Cpu)?;
    let out = &mut std::io::stdout();
    writeln!(out, "{}\n\ncompiled in {:.1?}", step.signature(), clock.elapsed())?;

    for epoch in 1..=epochs {
        let mut total = 0.0;
        for batch in batches.epoch(epoch - 1) {
            let batch = batch?;
            let loss = step.run(&mut model, &batch)?.item::<f32>()?;
            total += f64::from(loss) * batch.1.size(0)? as f64;
        }
        let (loss, seconds) = (total / rows as f64, clock.elapsed().as_secs_f64());
        if epoch % (epochs / 10) == 0 {
            writeln!(out, "epoch {epoch:2}/{epochs}  loss {loss:.4}  {seconds:.2} s")?;
        }
    }

    let accuracy = eager(&(&model, &test), |(model, (x, y))| model.accuracy(x, y))?;
    writeln!(out, "test accuracy {:.1}%", 100.0 * accuracy.item::<f32>()?)?;
    Ok(())
}

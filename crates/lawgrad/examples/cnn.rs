//! Trains a convolutional network on handwritten digits, or with `--data DIR` on MNIST-format files
//! such as Fashion-MNIST.

#[path = "train/data.rs"]
mod data;
mod report;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use lawgrad::{
    Conv, io,
    nn::{AdamW, BatchNorm, Batches, Conv2d, Dropout, Schedule},
    prelude::*,
};
use report::Report;

const BATCH: usize = 64;
const CLASSES: usize = 10;

/// A convolution, and then half the height and width.
#[derive(Tree)]
struct Block<T = Value> {
    conv: Conv2d<T>,
    norm: BatchNorm<T>,
}

impl Block<Tensor> {
    fn new(inputs: usize, outputs: usize, generator: &mut Generator) -> Result<Self> {
        let conv = Conv2d::new(inputs, outputs, 3, Conv::new().padding(1), generator)?;
        Ok(Self { conv: conv.without_bias(), norm: BatchNorm::new(outputs)? })
    }
}

impl Block {
    fn forward(&mut self, x: Value, mode: &mut Mode) -> Value {
        self.norm.forward(self.conv.forward(x).max_pool2d(2), mode).relu()
    }
}

#[derive(Tree)]
struct Cnn<T = Value> {
    first: Block<T>,
    second: Block<T>,
    hidden: Linear<T>,
    dropout: Dropout,
    out: Linear<T>,
}

impl Cnn {
    fn forward(&mut self, images: Value, mode: &mut Mode) -> Value {
        let x = self.first.forward(images.unsqueeze(1), mode);
        let x = self.second.forward(x, mode).flatten(1, -1);
        self.out.forward(self.dropout.forward(self.hidden.forward(x).relu(), mode))
    }
}

/// All that a step changes, and so all that a checkpoint holds.
#[derive(Tree)]
struct Run<T = Value> {
    model: Cnn<T>,
    optimizer: Optimizer<T>,
    generator: Generator<T>,
}

/// Trains a small convolutional network with AdamW, and tests it after each epoch.
#[derive(Parser)]
struct Arguments {
    /// A folder with the four MNIST-format files, gzipped or not [default: the bundled digits]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// How many times to go through the training images
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    epochs: u32,
    /// Where to write the plot of the losses
    #[arg(long, value_name = "FILE", default_value = "loss.svg")]
    plot: PathBuf,
    /// Save the run here after each epoch, and resume from it if it exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { data, epochs, plot, checkpoint } = Arguments::parse();
    let (train, test) = data.map_or_else(|| Ok(data::digits()), |folder| data::mnist(&folder))?;
    let (side, tested) = (train.width.isqrt(), test.labels.len() as f32);
    let mut batches = Batches::shuffled(&train.tensors(&[side, side])?, BATCH, 0)?;
    let mut test = Batches::in_order(&test.tensors(&[side, side])?, 4 * BATCH)?;
    let steps = u64::from(epochs) * batches.per_epoch();

    let mut generator = Generator::new(0);
    let model = Cnn {
        first: Block::new(1, 16, &mut generator)?,
        second: Block::new(16, 32, &mut generator)?,
        hidden: Linear::new(32 * (side / 4).pow(2), 128, &mut generator)?,
        dropout: Dropout::new(0.2)?,
        out: Linear::new(128, CLASSES, &mut generator)?,
    };
    let optimizer = Optimizer::new(&model, AdamW::default())?;
    let mut run = Run { model, optimizer, generator };
    if let Some(path) = &checkpoint {
        io::resume(path, &mut run)?;
    }

    let schedule = Schedule::cosine(3e-3, 0.0, steps - steps / 20).warmup(steps / 20);
    let inputs = (ty(&format!("f32[batch, {side}, {side}]"))?, ty("u32[batch]")?);
    let step = trace_mut(run.types(), inputs.clone(), |run, (x, y)| {
        let Run { model, optimizer, generator } = run;
        let mode = &mut Mode::training(generator);
        let (loss, gradients) = value_and_grad(model, |m| m.forward(x, mode).cross_entropy(y));
        optimizer.step(model, gradients, schedule.at(optimizer.updates()));
        loss
    })?
    .compile(Device::Cpu)?;
    let evaluate = trace((run.model.types(), inputs), |(mut model, (x, y))| {
        let logits = model.forward(x, &mut Mode::evaluation());
        let right = logits.argmax(1).eq(y.cast(DType::I64)).cast(DType::F32);
        (logits.cross_entropy_each(y).sum(0), right.sum(0))
    })?
    .compile(Device::Cpu)?;

    let done = run.optimizer.steps()?;
    anyhow::ensure!(done < steps, "the checkpoint has all {steps} steps; ask for more --epochs");
    let mut report = Report::new(done, steps)?;
    for number in done..steps {
        report.step(step.run(&mut run, &batches.get(number)?)?.item()?);
        if (number + 1) % batches.per_epoch() != 0 {
            continue;
        }
        if let Some(path) = &checkpoint {
            io::save_checkpoint(path, &run)?;
        }
        let (mut loss, mut percent) = (0.0, 0.0);
        for batch in test.epoch(0) {
            let (total, right) = evaluate.run(&(&run.model, batch?))?;
            loss += total.item::<f32>()? / tested;
            percent += right.item::<f32>()? / tested * 100.0;
        }
        let epoch = (number + 1) / batches.per_epoch();
        report.test(
            loss,
            &format!("epoch {epoch}/{epochs}  test loss {loss:.4}  accuracy {percent:.1}%"),
        )?;
    }
    report.plot(&plot)
}

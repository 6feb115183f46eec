//! Trains a small GPT on the characters of any text file, and then has it write.

mod report;

use std::{collections::BTreeSet, fs, io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lawgrad::{
    Attention,
    nn::{AdamW, Batches, Embedding, LayerNorm, MultiheadAttention, Schedule},
    prelude::*,
};
use report::Report;

const CONTEXT: usize = 64;
const WIDTH: usize = 128;
const BATCH: usize = 12;

#[derive(Tree)]
struct Block<T = Value> {
    norms: [LayerNorm<T>; 2],
    attention: MultiheadAttention<T>,
    up: Linear<T>,
    down: Linear<T>,
}

#[derive(Tree)]
struct Gpt<T = Value> {
    characters: Embedding<T>,
    positions: T,
    blocks: Vec<Block<T>>,
    norm: LayerNorm<T>,
}

impl Gpt<Tensor> {
    fn new(characters: usize, layers: usize, g: &mut Generator) -> Result<Self> {
        let block = |g: &mut Generator| {
            Ok(Block {
                norms: [LayerNorm::new(WIDTH)?, LayerNorm::new(WIDTH)?],
                attention: MultiheadAttention::new(WIDTH, 4, g)?,
                up: Linear::new(WIDTH, 4 * WIDTH, g)?,
                down: Linear::new(4 * WIDTH, WIDTH, g)?,
            })
        };
        // The table is also the output layer, so it starts small.
        let mut characters = Embedding::new(characters, WIDTH, g)?;
        characters.weight = (characters.weight * 0.05)?;
        let positions = g.normal([CONTEXT, WIDTH], 0.0, 0.05)?;
        let blocks = (0..layers).map(|_| block(g)).collect::<Result<_>>()?;
        Ok(Self { characters, positions, blocks, norm: LayerNorm::new(WIDTH)? })
    }
}

impl Gpt {
    /// The logits of the character after each of `[batch, length]`.
    fn forward(&self, text: Value) -> Value {
        let mut x = self.characters.forward(text) + self.positions.narrow(0, 0, text.size(1));
        for Block { norms, attention, up, down } in &self.blocks {
            x += attention.forward(norms[0].forward(x), None, Attention::CAUSAL);
            x += down.forward(up.forward(norms[1].forward(x)).gelu());
        }
        self.characters.logits(self.norm.forward(x))
    }

    /// The mean loss on the passages of `text` that begin at `starts`.
    fn loss(&self, text: Value, starts: Value) -> Value {
        let passages = text.take(0, starts.unsqueeze(1) + Value::arange(DType::I64, CONTEXT + 1));
        let logits = self.forward(passages.slice(1, ..-1));
        logits.flatten(0, 1).cross_entropy(passages.slice(1, 1..).flatten(0, 1))
    }
}

/// Trains a character-level GPT, tests it on the last tenth of the text, and prints a sample.
#[derive(Parser)]
struct Arguments {
    /// A text file in UTF-8
    text: PathBuf,
    /// How many batches to train on
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(1..))]
    steps: u64,
    /// The number of transformer blocks
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    layers: u8,
    /// How many characters to write afterwards
    #[arg(long, default_value_t = 400)]
    sample: usize,
    /// Where to write the plot of the losses
    #[arg(long, value_name = "FILE", default_value = "loss.svg")]
    plot: PathBuf,
}

/// The sample, and the last loss on the held-out text.
fn run(Arguments { text: path, steps, layers, sample, plot }: Arguments) -> Result<(String, f32)> {
    let text =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    let mut codes =
        Vec::from_iter(text.chars().map(|c| alphabet.partition_point(|&x| x < c) as u32));
    let (len, least) = (codes.len(), 10 * (CONTEXT + 1));
    ensure!(len >= least, "{} has {len} characters, and training needs {least}", path.display());
    let (text, trained) = (Tensor::from_values([len], &codes)?, len - len / 10);
    // Passages begin every few characters, and the held-out ones do not overlap.
    let starts = |from: usize, to: usize, step: usize| {
        Tensor::arange_step(DType::I64, from, to - CONTEXT, step)
    };
    let mut batches = Batches::shuffled(&starts(0, trained, 7)?, BATCH, 0)?;
    let held_out = starts(trained, len, CONTEXT.max(len / 2000))?;

    let mut generator = Generator::new(0);
    let model = Gpt::new(alphabet.len(), layers.into(), &mut generator)?;
    let optimizer = Optimizer::new(&model, AdamW::default())?.clip_norm(1.0)?;
    let mut state = (model, optimizer);
    let schedule = Schedule::cosine(3e-3, 1e-4, steps - steps / 20).warmup(steps / 20);
    let inputs = (ty("u32[len]")?, ty("i64[batch]")?);
    let step = trace_mut(state.types(), inputs.clone(), |(model, optimizer), (text, starts)| {
        let (loss, gradients) = value_and_grad(model, |model| model.loss(text, starts));
        optimizer.step(model, gradients, schedule.at(optimizer.updates()));
        loss
    })?
    .compile(Device::Cpu)?;
    let test =
        trace((state.0.types(), inputs), |(model, (text, starts))| model.loss(text, starts))?;
    let test = test.compile(Device::Cpu)?;

    let (mut report, mut loss) = (Report::new(0, steps)?, f32::NAN);
    for number in 1..=steps {
        report.step(step.run(&mut state, &(&text, batches.get(number - 1)?))?.item()?);
        if number % steps.div_ceil(8) == 0 || number == steps {
            loss = test.run(&(&state.0, (&text, &held_out)))?.item()?;
            report.test(loss, &format!("step {number}/{steps}  test loss {loss:.3}"))?;
        }
    }
    report.plot(&plot)?;

    let inputs = (state.0.types(), ty("u32[1, length]")?, ty("u64[]")?);
    let next = trace(inputs, |(model, text, key)| {
        key.categorical(model.forward(text).at(s![0, -1]) / 0.8)
    })?;
    let next = next.compile(Device::Cpu)?;
    for _ in 0..sample {
        let recent = Tensor::from_values([1, CONTEXT], &codes[codes.len() - CONTEXT..])?;
        codes.push(next.run(&(&state.0, recent, generator.key()?))?.item::<i64>()? as u32);
    }
    Ok((codes[len..].iter().map(|&code| alphabet[code as usize]).collect(), loss))
}

fn main() -> Result<()> {
    let (sample, _) = run(Arguments::parse())?;
    Ok(writeln!(std::io::stdout(), "\n{sample}")?)
}

#[test]
fn it_learns_a_text_that_repeats() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [text, plot] = ["a text.txt", "loss.svg"].map(|name| folder.path().join(name));
    fs::write(&text, format!("\u{feff}{}", "café\r\n".repeat(200)))?;
    let (sample, loss) =
        run(Arguments { text, steps: 40, layers: 1, sample: 10, plot: plot.clone() })?;
    assert_eq!(sample, "café\ncafé\n");
    assert!(loss < 0.05 && fs::read_to_string(plot)?.contains("<svg"), "{loss}");
    Ok(())
}

//! Fine-tunes a language model on a text with low-rank adapters. The model's own weights stay in half
//! precision and are never written.

mod report;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, builder::RangedU64ValueParser};
use lawgrad::{
    io,
    models::{Decoder, LanguageModel, Repository, Sampling, Tokenizer},
    nn::{AdamW, Batches, Lora, Schedule},
    prelude::*,
};
use report::Report;

const MANUAL: &str = concat!(
    include_str!("../../../docs/architecture.md"),
    include_str!("../../../docs/semantics.md")
);

/// Queries and values, as in the paper. GPT-2 makes them with one weight.
const ADAPTED: [&str; 3] = ["q_proj.weight", "v_proj.weight", "c_attn.weight"];

/// What a saved model needs beside its weights.
const FILES: [&str; 6] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
];

/// The most windows that are held out for testing.
const TESTED: usize = 8;

fn positive() -> RangedU64ValueParser<usize> {
    (1..1 << 24).into()
}

/// Fine-tunes a language model with LoRA, and tests it on a part of the text that it never sees.
#[derive(Parser)]
struct Arguments {
    /// A UTF-8 file to learn from [default: two pages of lawgrad's manual]
    text: Option<PathBuf>,
    /// A folder, or a name on the hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// How many times to update the adapters
    #[arg(long, default_value_t = 60, value_parser = positive())]
    steps: usize,
    /// How many windows of the text each step reads
    #[arg(long, default_value_t = 2, value_parser = positive())]
    batch: usize,
    /// How many tokens a window has
    #[arg(long, default_value_t = 64, value_parser = positive())]
    length: usize,
    /// The rank of each adapter
    #[arg(long, default_value_t = 8, value_parser = positive())]
    rank: usize,
    /// The greatest learning rate
    #[arg(long, default_value_t = 1e-3)]
    rate: f64,
    /// Where to write the plot of the losses
    #[arg(long, value_name = "FILE", default_value = "loss.svg")]
    plot: PathBuf,
    /// Write the tuned model to this new folder, for `lawgrad generate` or transformers
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

/// How badly `model` predicts each token of `windows` from those before it.
fn loss(model: &LanguageModel, windows: Value) -> Value {
    let logits = model.forward(windows.at(s![.., ..-1]));
    logits.flatten(0, 1).cross_entropy(windows.at(s![.., 1..]).flatten(0, 1))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let Arguments { batch, length, rank, .. } = arguments;
    let text = match &arguments.text {
        Some(path) => {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => MANUAL.to_owned(),
    };
    if let Some(folder) = &arguments.save {
        ensure!(!folder.exists(), "{} exists; give --save a new folder", folder.display());
    }
    let repository = Repository::open(&arguments.model)?;
    let (tokenizer, model) = (Tokenizer::load(&repository)?, LanguageModel::load(&repository)?);
    model.admits(length)?;

    let tokens = tokenizer.encode(text.trim_start_matches('\u{feff}'))?;
    let count = tokens.len() / (length + 1);
    ensure!(
        count >= 2,
        "the text has only {} tokens; give more, or a lower --length",
        tokens.len()
    );
    let windows = Tensor::from_values([count, length + 1], &tokens[..count * (length + 1)])?;
    let tested = count.div_ceil(10).min(TESTED);
    let test = windows.narrow(0, count - tested, tested)?;
    let mut batches = Batches::shuffled(&windows.narrow(0, 0, count - tested)?, batch, 0)?;

    let chosen = |path: &str, _: &[usize]| ADAPTED.iter().any(|end| path.ends_with(end));
    let lora = Lora::new(&model, chosen, rank, 2.0 * rank as f64, &mut Generator::new(0))?;
    let optimizer = Optimizer::new(&lora, AdamW::default())?.clip_norm(1.0)?;
    let mut state = (lora, optimizer);

    let steps = arguments.steps as u64;
    let schedule = Schedule::cosine(arguments.rate, 0.0, steps - steps / 10).warmup(steps / 10);
    let inputs = (model.types(), ty(&format!("u32[batch, {}]", length + 1))?);
    let step = trace_mut(state.types(), inputs.clone(), |(lora, optimizer), (model, windows)| {
        let (loss, gradients) = value_and_grad(lora, |lora| loss(&lora.apply(&model), windows));
        optimizer.step(lora, gradients, schedule.at(optimizer.updates()));
        loss
    })?
    .compile(Device::Cpu)?;
    let evaluate = trace((state.0.types(), inputs), |(lora, (model, windows))| {
        loss(&lora.apply(&model), windows)
    })?
    .compile(Device::Cpu)?;

    let mut report = Report::new(0, steps)?;
    for done in 0..=steps {
        if done % steps.div_ceil(4) == 0 || done == steps {
            let loss = evaluate.run(&(&state.0, (&model, &test)))?.item::<f32>()?;
            report.test(loss, &format!("step {done}/{steps}  test loss {loss:.4}"))?;
        }
        if done < steps {
            report.step(step.run(&mut state, &(&model, batches.get(done)?))?.item()?);
        }
    }
    report.plot(&arguments.plot)?;

    let tuned = state.0.merge(&model)?;
    let prompt = &tokens[..length.min(8)];
    for (when, model) in [("before", &model), ("after", &tuned)] {
        let decoder = Decoder::new(model, Device::Cpu)?;
        let (mut cache, mut text) = (model.cache(1)?, prompt.to_vec());
        for token in decoder.generate(&mut cache, prompt, Sampling::default())?.take(32) {
            text.push(token?);
        }
        println!("{when}: {:?}", tokenizer.decode(&text)?);
    }
    arguments.save.map_or(Ok(()), |folder| save(&tuned, &repository, &folder))
}

fn save(model: &LanguageModel<Tensor>, original: &Repository, folder: &Path) -> Result<()> {
    io::save(folder.join("model.safetensors"), model)?;
    for name in FILES {
        if let Some(path) = original.find(name)? {
            fs::copy(path, folder.join(name)).with_context(|| format!("cannot copy {name}"))?;
        }
    }
    println!("the tuned model is in {}", folder.display());
    Ok(())
}

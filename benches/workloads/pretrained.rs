//! Pretrained models, which the first run downloads: one pass of an encoder or a classifier, and one
//! decoded token. They compute in f32, on weights as they are stored.

use anyhow::{Result, ensure};
use lawgrad::prelude::*;
use lawgrad_benches::{Clock, Measured, Times, Workload};
use lawgrad_models::{Bert, Decoder, LanguageModel, Repository, ResNet};

pub(crate) const WORKLOADS: &[Workload] = &[
    ("infer/minilm_1x16", || minilm(1, 16)),
    ("infer/minilm_8x128", || minilm(8, 128)),
    ("infer/resnet18", resnet18),
    ("decode/gpt2", || decode("openai-community/gpt2")),
    ("decode/smollm2", || decode("HuggingFaceTB/SmolLM2-135M-Instruct")),
];

fn tokens(batch: usize, length: usize) -> Result<Tensor> {
    Ok(Generator::new(0).uniform([batch, length], 1000.0, 20000.0)?.cast(DType::U32)?)
}

/// The last hidden state of MiniLM's six layers of width 384.
fn minilm(batch: usize, length: usize) -> Result<Times> {
    let model = Bert::load(&Repository::open("sentence-transformers/all-MiniLM-L6-v2")?)?;
    let inputs = (&model, tokens(batch, length)?);
    let forward = |(model, ids): (Bert, Value)| model.forward(ids, None, None);

    let clock = Clock::start();
    let program =
        trace((model.types(), ty("u32[batch, length]")?), forward)?.compile(Device::Cpu)?;
    let Measured { first, last, times } = clock.measure(|| program.run(&inputs))?;

    ensure!(first == last && last == eager(&inputs, forward)?, "the states are wrong");
    times.with_floor(6 * batch * length * 384 * (12 * 384 + 2 * length))
}

/// The logits of one image of 224 by 224.
fn resnet18() -> Result<Times> {
    let model = ResNet::load(&Repository::open("timm/resnet18.a1_in1k")?)?;
    let inputs = (&model, Generator::new(0).normal([1, 3, 224, 224], 0.0, 1.0)?);
    let forward = |(mut model, images): (ResNet, Value)| model.forward(images, &Mode::evaluation());

    let clock = Clock::start();
    let program =
        trace((model.types(), ty("f32[batch, 3, 224, 224]")?), forward)?.compile(Device::Cpu)?;
    let Measured { first, last, times } = clock.measure(|| program.run(&inputs))?;

    ensure!(first == last && last == eager(&inputs, forward)?, "the logits are wrong");
    times.with_floor(1_814_073_344)
}

/// One token after a prompt of 64, which is then taken out of the cache again. The first result
/// includes reading the prompt.
fn decode(name: &str) -> Result<Times> {
    const PROMPT: usize = 64;
    let (model, text) = (LanguageModel::load(&Repository::open(name)?)?, tokens(1, PROMPT + 1)?);
    let [prompt, token] = text.split(1, [PROMPT, 1])?;

    let clock = Clock::start();
    let (decoder, mut cache) = (Decoder::new(&model, Device::Cpu)?, model.cache(1)?);
    decoder.feed(&mut cache, &prompt)?;
    let Measured { first, last, times } = clock.measure(|| {
        let logits = decoder.feed(&mut cache, &token)?;
        cache.truncate(PROMPT).map(|()| logits)
    })?;

    let whole = eager(&(&model, &text), |(model, ids)| model.forward(ids).select(1, -1))?;
    ensure!(first == whole && last == whole, "the logits are not those of one pass");
    Ok(times)
}

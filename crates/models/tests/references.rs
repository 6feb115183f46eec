//! Holds each model against what transformers or timm gave, as `benches/peers/models.py` wrote it.
//! The cases are the tiny ones in `data`, or the folders in `LAWGRAD_REFERENCES`, which
//! `cargo xtask oracle` fills with those and the pretrained models.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use lawgrad_io::Archive;
use lawgrad_models::{
    Bert, ChatTemplate, Config, Decoder, Embedder, GenerationConfig, LanguageModel, Repository,
    ResNet, Sampling, Tokenizer,
};
use lawgrad_nn::Mode;
use lawgrad_ops::{DType, Device, Tensor, Tree, Type, Value, grad, trace, tree::Role, ty};
use libtest_mimic::{Arguments, Trial};

/// Relative to the greatest of the expected elements.
const TOLERANCE: f32 = 1e-4;

struct Case {
    name: String,
    repository: Repository,
    facts: Config,
    tensors: BTreeMap<String, Tensor>,
    /// Whether to print each difference.
    verbose: bool,
}

/// The type of `tensor`, with its first size named `batch` and its second `length`.
fn any_size(tensor: &Tensor) -> lawgrad_ops::Result<Type> {
    ty(&format!("{}[batch, length]", tensor.dtype()))
}

fn widened<M: Tree<Tensor>>(model: &M) -> M::With<Tensor> {
    let widen = |leaf: &Tensor| {
        if leaf.dtype().is_half() { leaf.cast(DType::F32).unwrap() } else { leaf.clone() }
    };
    model.map_leaves(&mut |leaf| widen(leaf))
}

/// The loss of the script: `outputs` weighted by cos(0), cos(1), ...
fn probe(outputs: Value) -> Value {
    let all = outputs.flatten(0, -1);
    (all * Value::arange(DType::F32, all.size(0)).cos()).sum(0)
}

/// The norm of each parameter's gradient, from least to greatest.
fn slopes(gradients: &impl Tree<Value>) -> Value {
    let parameters = gradients.leaves().into_iter().filter(|entry| entry.role == Role::Parameter);
    Value::stack(&Vec::from_iter(parameters.map(|entry| entry.leaf.square().sum(..).sqrt())), 0)
        .sort(0)
        .0
}

fn masked(outputs: Value, mask: Value) -> Value {
    mask.ne(0).unsqueeze(-1).where_cond(outputs, 0)
}

impl Case {
    fn fact<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.facts.get(name)?.with_context(|| format!("the case has no {name}"))
    }

    fn compare(&self, what: &str, found: &Tensor, expected: &Tensor) -> Result<()> {
        ensure!(found.ty() == expected.ty(), "{what}: {} and not {}", found.ty(), expected.ty());
        let greatest = |x: &Tensor| x.abs()?.max(..)?.item::<f32>();
        let difference = greatest(&found.sub(expected)?)? / greatest(expected)?;
        if self.verbose {
            println!("{}: {what} within {difference:.1e}", self.name);
        }
        ensure!(difference <= TOLERANCE, "{what}: off by {difference:e} of the greatest");
        Ok(())
    }

    /// The tokenizer, if the case has one, once it is seen to agree on every text.
    fn tokenizer(&self) -> Result<Option<Tokenizer>> {
        let Some(texts) = self.facts.get::<Vec<String>>("texts")? else { return Ok(None) };
        let tokenizer = Tokenizer::load(&self.repository)?;
        for (text, expected) in texts.iter().zip(self.fact::<Vec<Vec<u32>>>("tokens")?) {
            let found = tokenizer.encode(text)?;
            ensure!(found == expected, "{text:?} is {found:?} and not {expected:?}");
        }
        Ok(Some(tokenizer))
    }

    fn language(&self) -> Result<()> {
        let model = LanguageModel::load(&self.repository)?;
        let [ids, mask, logits] = ["ids", "mask", "outputs"].map(|name| &self.tensors[name]);
        let forward = |model: &LanguageModel, ids, mask| {
            masked(model.logits(model.hidden(ids, Some(mask), None)), mask)
        };
        let inputs = (model.types(), any_size(ids)?, any_size(mask)?);
        let padded =
            trace(inputs, |(model, ids, mask)| forward(&model, ids, mask))?.compile(Device::Cpu)?;
        self.compare("logits of a padded batch", &padded.run(&(&model, ids, mask))?, logits)?;
        if let Some(expected) = self.tensors.get("slopes") {
            let model = widened(&model);
            let program =
                trace((model.types(), any_size(ids)?, any_size(mask)?), |(model, ids, mask)| {
                    slopes(&grad(&model, |model| probe(forward(model, ids, mask))))
                })?;
            self.compare(
                "gradients",
                &program.compile(Device::Cpu)?.run(&(&model, ids, mask))?,
                expected,
            )?;
        }

        let decoder = Decoder::new(&model, Device::Cpu)?;
        let next = decoder.feed(&mut model.cache(1)?, &ids.narrow(0, 0, 1)?.cast(DType::U32)?)?;
        self.compare("logits of the decoder", &next, &logits.narrow(0, 0, 1)?.select(1, -1)?)?;
        let (prompt, expected): (Vec<u32>, Vec<u32>) = (self.fact("prompt")?, self.fact("greedy")?);
        let greedy =
            Sampling { temperature: 0.0, ..GenerationConfig::load(&self.repository)?.sampling };
        let mut cache = model.cache(1)?;
        let found = decoder
            .generate(&mut cache, &prompt, greedy)?
            .take(64)
            .collect::<Result<Vec<_>, _>>()?;
        ensure!(found == expected, "the greedy tokens are {found:?} and not {expected:?}");

        let Some(tokenizer) = self.tokenizer()? else { return Ok(()) };
        let mut stream = tokenizer.stream(&prompt);
        let text = found.iter().map(|&token| stream.push(token)).collect::<Result<String, _>>()?
            + &stream.finish()?;
        let expected: String = self.fact("continuation")?;
        ensure!(text == expected, "the continuation is {text:?} and not {expected:?}");
        self.chat(&tokenizer)
    }

    fn chat(&self, tokenizer: &Tokenizer) -> Result<()> {
        let Some(chat) = self.facts.get::<serde_json::Value>("chat")? else { return Ok(()) };
        let messages: Vec<(String, String)> = serde_json::from_value(chat["messages"].clone())?;
        let messages = Vec::from_iter(messages.iter().map(|(role, content)| (&**role, &**content)));
        let text = ChatTemplate::load(&self.repository)?.render(&messages)?;
        ensure!(chat["text"] == text, "the chat is {text:?} and not {}", chat["text"]);
        let tokens = serde_json::json!(tokenizer.encode_bare(&text)?);
        ensure!(
            chat["tokens"] == tokens,
            "the chat's tokens are {tokens} and not {}",
            chat["tokens"]
        );
        Ok(())
    }

    fn encoder(&self) -> Result<()> {
        let model = Bert::load(&self.repository)?;
        let batch = (&self.tensors["ids"], &self.tensors["mask"], self.tensors.get("segments"));
        let types = (any_size(batch.0)?, any_size(batch.1)?, batch.2.map(any_size).transpose()?);
        let forward = |model: &Bert, (ids, mask, segments)| {
            masked(model.forward(ids, Some(mask), segments), mask)
        };
        let program =
            trace((model.types(), types.clone()), |(model, batch)| forward(&model, batch))?;
        let hidden = program.compile(Device::Cpu)?.run(&(&model, batch))?;
        self.compare("states of a padded batch", &hidden, &self.tensors["outputs"])?;
        if let Some(expected) = self.tensors.get("slopes") {
            let model = widened(&model);
            let program = trace((model.types(), types), |(model, batch)| {
                slopes(&grad(&model, |model| probe(forward(model, batch))))
            })?;
            self.compare(
                "gradients",
                &program.compile(Device::Cpu)?.run(&(&model, batch))?,
                expected,
            )?;
        }
        if self.tokenizer()?.is_none() {
            return Ok(());
        }
        let (embedder, texts) =
            (Embedder::load(&self.repository, Device::Cpu)?, self.fact::<Vec<String>>("texts")?);
        let together = embedder.embed(&texts)?;
        for (row, text) in texts.iter().enumerate() {
            ensure!(
                embedder.embed(&[text])? == together.narrow(0, row, 1)?,
                "{text:?} has other bits alone"
            );
        }
        self.compare("embeddings", &together, &self.tensors["embeddings"])
    }

    fn image(&self) -> Result<()> {
        let (model, images) = (ResNet::load(&self.repository)?, &self.tensors["images"]);
        let any = ty(&format!("f32[batch, {}, height, width]", images.size(1)?))?;
        let program = trace((model.types(), any.clone()), |(mut model, x)| {
            model.forward(x, &Mode::evaluation())
        })?;
        self.compare(
            "logits",
            &program.compile(Device::Cpu)?.run(&(&model, images))?,
            &self.tensors["outputs"],
        )?;
        let Some(expected) = self.tensors.get("slopes") else { return Ok(()) };
        let model = widened(&model);
        let program = trace((model.types(), any), |(model, x)| {
            slopes(&grad(&model, |model| probe(model.clone().forward(x, &Mode::evaluation()))))
        })?;
        self.compare("gradients", &program.compile(Device::Cpu)?.run(&(&model, images))?, expected)
    }
}

fn check(name: String, folder: &Path, verbose: bool) -> Result<()> {
    let facts = Config::parse(&fs::read_to_string(folder.join("case.json"))?)?;
    let repository = Repository::open(facts.get::<PathBuf>("model")?.as_deref().unwrap_or(folder))?;
    let tensors = Archive::open(folder.join("expected.safetensors"))?.tensors()?;
    let case = Case { name, repository, facts, tensors, verbose };
    match case.fact::<String>("kind")?.as_str() {
        "language" => case.language(),
        "encoder" => case.encoder(),
        "image" => case.image(),
        kind => bail!("no case is of the kind {kind}"),
    }
}

fn main() -> Result<()> {
    let given = env::var_os("LAWGRAD_REFERENCES").map(PathBuf::from);
    let verbose = given.is_some();
    let mut trials = Vec::new();
    for entry in
        fs::read_dir(given.unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data").into()))?
    {
        let folder = entry?.path();
        let name = folder.file_name().unwrap_or_default().display().to_string();
        trials.push(Trial::test(name.clone(), move || {
            Ok(check(name, &folder, verbose).map_err(|x| format!("{x:#}"))?)
        }));
    }
    ensure!(!trials.is_empty(), "there are no cases");
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

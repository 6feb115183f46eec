//! `lawgrad generate`.

use std::{
    hash::{BuildHasher, RandomState},
    io::{self, IsTerminal},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use lawgrad::{
    Device,
    models::{
        ChatTemplate, Decoder, GenerationConfig, LanguageModel, Repository, Sampling, Tokenizer,
    },
};

use crate::{print, say};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Options {
    /// A folder, or a name on the hub such as HuggingFaceTB/SmolLM2-135M-Instruct
    model: PathBuf,
    /// The text to continue, or - to read it from standard input
    prompt: String,
    /// Stop after this many new tokens, unless the model stops first
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_tokens: usize,
    /// Treat the prompt as a user's message, in the model's chat template
    #[arg(long)]
    chat: bool,
    /// A system message to put before the user's
    #[arg(long, value_name = "TEXT", requires = "chat")]
    system: Option<String>,
    /// How freely to sample; 0 always takes the likeliest token
    ///
    /// By default it is what the model recommends. Failing that it is 0, or 1 with --top-p, --top-k or
    /// --seed.
    #[arg(long, value_name = "T")]
    temperature: Option<f64>,
    /// Sample from the likeliest tokens that have this much of the probability
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// Sample from this many of the likeliest tokens; 0 is all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Above 1, make the tokens that are in the text already less likely
    #[arg(long, value_name = "R")]
    repetition_penalty: Option<f64>,
    /// The same seed gives the same text [default: a random one, which is shown]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Options {
    /// The model's `advice`, with what the arguments say in its place.
    fn sampling(&self, advice: Sampling) -> Sampling {
        let asks_to_sample = self.top_p.is_some() || self.top_k.is_some() || self.seed.is_some();
        let usual =
            if advice.temperature == 0.0 && asks_to_sample { 1.0 } else { advice.temperature };
        Sampling {
            repetition_penalty: self.repetition_penalty.unwrap_or(advice.repetition_penalty),
            temperature: self.temperature.unwrap_or(usual),
            top_k: self.top_k.unwrap_or(advice.top_k),
            top_p: self.top_p.unwrap_or(advice.top_p),
            seed: self.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32),
        }
    }

    /// The tokens of the prompt. A chat's end of turn is added to those that stop the text.
    fn prompt(
        &self,
        repository: &Repository,
        tokenizer: &Tokenizer,
        advice: &mut GenerationConfig,
    ) -> Result<Vec<u32>> {
        let text = match self.prompt.as_str() {
            "-" => io::read_to_string(io::stdin()).context("cannot read the prompt as UTF-8")?,
            text => text.to_owned(),
        };
        let text = text.trim_start_matches('\u{feff}');
        if !self.chat {
            let tokens = tokenizer.encode(text)?;
            let start =
                advice.start.context("the prompt is empty; give the model some text to continue");
            return if tokens.is_empty() { Ok(vec![start?]) } else { Ok(tokens) };
        }
        let template = ChatTemplate::load(repository)?;
        advice.stop.extend(template.end_of_turn().and_then(|token| tokenizer.id(token)));
        let system = self.system.as_deref().map(|system| ("system", system));
        let messages = Vec::from_iter(system.into_iter().chain([("user", text)]));
        Ok(tokenizer.encode_bare(&template.render(&messages)?)?)
    }
}

pub(crate) fn run(options: Options) -> Result<()> {
    // Whatever can be refused is refused before the weights are downloaded.
    options.sampling(Sampling::default()).check()?;
    let repository = Repository::open(&options.model)?;
    let blueprint = LanguageModel::blueprint(repository.config())?;
    let (tokenizer, mut advice) =
        (Tokenizer::load(&repository)?, GenerationConfig::load(&repository)?);
    let prompt = options.prompt(&repository, &tokenizer, &mut advice)?;
    blueprint.admits(prompt.len())?;
    if !advice.ignored.is_empty() {
        say(format_args!("warning: the model's {} will not be applied", advice.ignored.join(", ")));
    }

    let model = LanguageModel::load(&repository)?;
    let (decoder, mut cache) = (Decoder::new(&model, Device::Cpu)?, model.cache(1)?);
    let sampling = options.sampling(advice.sampling);
    let mut tokens = decoder.generate(&mut cache, &prompt, sampling)?;
    let mut text = tokenizer.stream(&prompt);
    let mut times = Vec::new();
    let cut_short = loop {
        if times.len() == options.max_tokens {
            break Some(format!("stopped at --max-tokens {}", options.max_tokens));
        }
        let start = Instant::now();
        let Some(token) = tokens.next().transpose()? else {
            let context = model.context();
            break Some(format!(
                "stopped, because the model's context of {context} tokens is full"
            ));
        };
        times.push(start.elapsed());
        if advice.stop.contains(&token) {
            break None;
        }
        print(&text.push(token)?)?;
    };
    print(&text.finish()?)?;

    // The continuation has no end of line of its own, and may share a terminal with what follows.
    if io::stdout().is_terminal() || io::stderr().is_terminal() {
        say("");
    }
    let seed = (sampling.temperature > 0.0).then(|| format!("seed {}", sampling.seed));
    say(Vec::from_iter(speeds(prompt.len(), &times).chain(seed).chain(cut_short)).join("; "));
    Ok(())
}

/// The first of `times` is that of reading the prompt, and each other that of one token.
fn speeds(prompt: usize, times: &[Duration]) -> impl Iterator<Item = String> {
    let (first, later) = times.split_at(times.len().min(1));
    let parts = [("prompt", prompt, prompt, first), ("output", times.len(), later.len(), later)];
    parts.into_iter().filter(|part| !part.3.is_empty()).map(|(name, tokens, timed, times)| {
        let rate = timed as f64 / times.iter().sum::<Duration>().as_secs_f64();
        format!("{name}: {tokens} tokens at {rate:.1} tokens/s")
    })
}

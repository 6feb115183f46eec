//! Choosing the next token, and a model's own advice on how.

use lawgrad_ops::{DType, Error, Result, Value, keep};
use serde_json::json;

use crate::{
    Config, Repository, code,
    error::{located, refusal},
};

/// How a token is chosen from logits. The fields apply in their order, as in transformers, and the
/// default takes the likeliest token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// What divides the positive logits of tokens that were seen, and multiplies the negative ones.
    pub repetition_penalty: f64,
    /// What divides the logits. 0 takes the greatest, and the first of equals.
    pub temperature: f64,
    /// Keeps only so many of the likeliest tokens. 0 keeps all.
    pub top_k: usize,
    /// Keeps the fewest of the likeliest tokens that have this much of the probability.
    pub top_p: f64,
    /// The same seed gives the same tokens, on every CPU.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { repetition_penalty: 1.0, temperature: 0.0, top_k: 0, top_p: 1.0, seed: 0 }
    }
}

impl Sampling {
    /// Refuses a field that is out of range.
    #[track_caller]
    pub fn check(self) -> Result<()> {
        let Self { repetition_penalty: penalty, temperature, top_p, .. } = self;
        for (name, value, fits, range) in [
            ("the repetition penalty", penalty, penalty > 0.0, "above 0"),
            ("the temperature", temperature, temperature >= 0.0, "0 or more"),
            ("top-p", top_p, (0.0..=1.0).contains(&top_p), "from 0 to 1"),
        ] {
            if !(fits && value.is_finite()) {
                return Err(refusal(
                    code::SAMPLING,
                    format_args!("{name} must be a number {range}, not {value}"),
                ));
            }
        }
        Ok(())
    }

    /// A u32 token for each row of `logits`, `[batch, vocabulary]`, given the tokens `seen` so far,
    /// `[batch, length]`. A draw depends on the seed, the row and that length.
    ///
    /// A run fails if a row has no greatest finite logit, as when the weights hold a NaN.
    #[track_caller]
    pub fn pick(self, mut logits: Value, seen: Value) -> Value {
        if let Err(error) = self.check() {
            return Value::fail(error);
        }
        let ([_, vocabulary], [_, length]) = (logits.dims(), seen.dims());
        if self.repetition_penalty != 1.0 {
            let (old, penalty) = (logits.gather(1, seen), self.repetition_penalty);
            logits = logits.scatter(1, seen, old.lt(0).where_cond(old * penalty, old / penalty));
        }
        let greatest = logits.max(keep(1));
        let rule = "the logits are not finite; the model's weights may be damaged";
        greatest.is_finite().check_or(&Error::new(code::SAMPLING, rule));
        if self.temperature == 0.0 {
            return logits.argmax(1).cast(DType::U32);
        }
        // In f64 and from the greatest down, no temperature overflows.
        let scaled = |logits: Value| (logits - greatest).cast(DType::F64) / self.temperature;
        let key = Value::key(self.seed).fold_in(length);
        let is_cut = self.top_k > 0 && vocabulary.known().is_none_or(|all| self.top_k < all);
        if !is_cut && self.top_p == 1.0 {
            return key.categorical(scaled(logits)).cast(DType::U32);
        }
        let (sorted, tokens) =
            if is_cut { logits.topk(self.top_k, 1) } else { logits.sort_descending(1) };
        let shares = scaled(sorted).softmax(1);
        let likelier = shares.cumsum(1) - shares;
        let kept =
            scaled(sorted).masked_fill(likelier.ge(self.top_p) & likelier.gt(0), f64::NEG_INFINITY);
        tokens.gather(1, key.categorical(kept).unsqueeze(1)).squeeze(1).cast(DType::U32)
    }
}

/// What a model's `generation_config.json` says, or else its `config.json`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GenerationConfig {
    /// The sampling that it recommends. The temperature is 0 unless it sets `do_sample`.
    pub sampling: Sampling,
    /// The token that begins a text.
    pub start: Option<u32>,
    /// The tokens that end one.
    pub stop: Vec<u32>,
    /// The fields that would change transformers' choice of tokens, and are not applied here.
    pub ignored: Vec<&'static str>,
}

impl GenerationConfig {
    /// That of the model in `repository`.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            let own = repository.settings("generation_config.json")?;
            Self::read(own.as_ref().unwrap_or(repository.config()), repository.config())
        })
    }

    fn read(config: &Config, model: &Config) -> Result<Self> {
        let number = |name| config.get(name).map(|number| number.unwrap_or(1.0));
        let sampling = Sampling {
            repetition_penalty: number("repetition_penalty")?,
            temperature: if config.flag("do_sample", false)? {
                number("temperature")?
            } else {
                0.0
            },
            top_k: config.get("top_k")?.unwrap_or(0),
            top_p: number("top_p")?,
            seed: 0,
        };
        let tokens = |name| {
            let config = if config.field(name).is_some() { config } else { model };
            let one = |token: Option<u32>| Vec::from_iter(token);
            match config.field(name).is_some_and(|field| field.is_array()) {
                true => config.required(name),
                false => config.get(name).map(one),
            }
        };
        let neutral = [
            ("bad_words_ids", json!([])),
            ("begin_suppress_tokens", json!([])),
            ("epsilon_cutoff", json!(0)),
            ("eta_cutoff", json!(0)),
            ("forced_bos_token_id", json!(null)),
            ("forced_eos_token_id", json!(null)),
            ("min_length", json!(0)),
            ("min_new_tokens", json!(0)),
            ("min_p", json!(0)),
            ("no_repeat_ngram_size", json!(0)),
            ("num_beams", json!(1)),
            ("sequence_bias", json!([])),
            ("stop_strings", json!([])),
            ("suppress_tokens", json!([])),
            ("typical_p", json!(1)),
        ];
        let ignored = neutral.iter().filter(|(name, usual)| config.departs(name, usual));
        Ok(Self {
            sampling,
            start: tokens("bos_token_id")?.first().copied(),
            stop: tokens("eos_token_id")?,
            ignored: ignored.map(|field| field.0).collect(),
        })
    }
}

//! A compiled sentence encoder with its tokenizer.

use std::fmt;

use lawgrad_ops::{Compiled, DType, Device, Error, Result, Tensor, Tree, trace, ty};
use serde_json::json;

use crate::{
    Repository, SentenceEncoder, Tokenizer, code, error::located, layers::fixed_size,
    sentence::Modules,
};

/// The most tokens in one run, padding included, unless one text has more.
const BATCH_TOKENS: usize = 1024;

/// Turns texts into vectors, as sentence-transformers does. It runs through `&self` from any number
/// of threads, and a text's vector has the same bits whatever others come with it.
///
/// It prints as a list of its kernels.
pub struct Embedder {
    model: SentenceEncoder<Tensor>,
    program: Compiled<(SentenceEncoder<Tensor>, Tensor, Tensor), Tensor>,
    tokenizer: Tokenizer,
    /// What is put before each text.
    prompt: String,
    lowercase: bool,
    context: usize,
    /// How many numbers an embedding has.
    width: usize,
}

impl Embedder {
    /// Loads and compiles the model in `repository`.
    #[track_caller]
    pub fn load(repository: &Repository, device: Device) -> Result<Self> {
        located(|| {
            let model = SentenceEncoder::load(repository)?;
            let settings = |name| repository.settings(name).map(Option::unwrap_or_default);
            let encoder = settings("sentence_bert_config.json")?;
            encoder.only("transformer_task", "feature-extraction")?;
            for name in ["model_args", "config_args", "tokenizer_args", "processing_kwargs"] {
                encoder.only(name, json!({}))?;
            }
            // A tokenizer with no limit states 1e30.
            let limit =
                settings("tokenizer_config.json")?.positive("model_max_length", f64::MAX)?;
            let context =
                encoder.size_or("max_seq_length", model.bert.context().min(limit as usize))?;

            let pipeline = settings("config_sentence_transformers.json")?;
            pipeline.only("truncate_dim", json!(null))?;
            let mut prompt = String::new();
            if let Some(name) = pipeline.get::<String>("default_prompt_name")? {
                prompt = pipeline.section("prompts")?.required(&name)?;
                Modules::read(repository)?.pooling.only("include_prompt", true)?;
            }

            let inputs = (model.types(), ty("u32[batch, length]")?, ty("bool[batch, length]")?);
            let program =
                trace(inputs, |(model, ids, mask)| model.forward(ids, mask).cast(DType::F32))?;
            Ok(Self {
                width: fixed_size(&program.signature().outputs[0].ty, 1),
                program: program.compile(device)?,
                tokenizer: Tokenizer::load(repository)?,
                prompt,
                lowercase: encoder.flag("do_lower_case", false)?,
                context: context.min(model.bert.context()),
                model,
            })
        })
    }

    /// The most tokens of a text that are read. The rest of a longer one is cut off.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The tokens that the model reads of `text`, and whether they are all of it.
    #[track_caller]
    pub fn tokens(&self, text: &str) -> Result<(Vec<u32>, bool)> {
        let text = self.prompt.clone() + text;
        let text = if self.lowercase { text.to_lowercase() } else { text };
        match self.tokenizer.encode(&text)? {
            tokens if tokens.len() <= self.context => Ok((tokens, true)),
            _ => Ok((self.tokenizer.encode_at_most(&text, self.context)?, false)),
        }
    }

    /// An f32 row for each of `texts`.
    #[track_caller]
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Tensor> {
        let tokens = texts.iter().map(|text| Ok(self.tokens(text.as_ref())?.0));
        located(|| self.embed_tokens(&tokens.collect::<Result<Vec<_>>>()?))
    }

    /// As [`embed`](Self::embed), for what [`tokens`](Self::tokens) gives.
    #[track_caller]
    pub fn embed_tokens(&self, texts: &[Vec<u32>]) -> Result<Tensor> {
        located(|| {
            if texts.iter().any(Vec::is_empty) {
                return Err(Error::new(
                    code::LENGTH,
                    "a text needs at least one token to be embedded",
                ));
            }
            // Texts of like length go together, so that little is padding.
            let mut order = Vec::from_iter(0..texts.len());
            order.sort_by_key(|&index| std::cmp::Reverse(texts[index].len()));
            let (mut rest, mut rows) = (&order[..], vec![0.0; texts.len() * self.width]);
            while let Some(&longest) = rest.first() {
                let length = texts[longest].len();
                let alike = rest.iter().take_while(|&&index| 2 * texts[index].len() >= length);
                let (batch, later) =
                    rest.split_at(alike.take((BATCH_TOKENS / length).max(1)).count());
                let found = self.run(batch.iter().map(|&index| &texts[index][..]), length)?;
                for (&index, row) in batch.iter().zip(found.to_vec::<f32>()?.chunks(self.width)) {
                    rows[index * self.width..][..self.width].copy_from_slice(row);
                }
                rest = later;
            }
            Tensor::from_vec([texts.len(), self.width], rows)
        })
    }

    /// The embeddings of `texts`, padded to `length`.
    fn run<'t>(
        &self,
        texts: impl ExactSizeIterator<Item = &'t [u32]>,
        length: usize,
    ) -> Result<Tensor> {
        let (shape, mut ids, mut mask) = ([texts.len(), length], Vec::new(), Vec::new());
        for text in texts {
            ids.extend((0..length).map(|at| text.get(at).copied().unwrap_or(0)));
            mask.extend((0..length).map(|at| at < text.len()));
        }
        self.program.run(&(
            &self.model,
            Tensor::from_vec(shape, ids)?,
            Tensor::from_vec(shape, mask)?,
        ))
    }
}

impl fmt::Display for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.program, f)
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("context", &self.context).finish_non_exhaustive()
    }
}

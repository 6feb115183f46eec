//! A compiled language model, and generating with it.

use std::fmt;

use lawgrad_ops::{Compiled, Device, Error, Mutable, Result, Tensor, Tree, trace, trace_mut, ty};

use crate::{Cache, LanguageModel, Sampling, code, error::located};

/// The most tokens of each text in one run, which bounds the working memory.
const CHUNK: usize = 256;

/// A language model with one program that serves every batch, prompt and length of cache. It shares
/// the model's weights, and runs through `&self` from any number of threads.
///
/// It prints as a list of its kernels.
pub struct Decoder {
    model: LanguageModel<Tensor>,
    device: Device,
    step: Compiled<(LanguageModel<Tensor>, Tensor), Tensor, Mutable<Cache<Tensor>>>,
}

impl Decoder {
    /// Compiles `model`.
    #[track_caller]
    pub fn new(model: &LanguageModel<Tensor>, device: Device) -> Result<Self> {
        located(|| {
            let inputs = (model.types(), ty("u32[batch, length]")?);
            let step = trace_mut(model.cache_types()?, inputs, |cache, (model, ids)| {
                model.logits(model.hidden(ids, None, Some(cache)).select(1, -1))
            })?;
            Ok(Self { model: model.clone(), device, step: step.compile(device)? })
        })
    }

    /// Adds the u32 tokens `[batch, length]` to `cache`, and gives the logits of the next token as
    /// `[batch, vocabulary]`. If it fails, `cache` is as it was.
    #[track_caller]
    pub fn feed(&self, cache: &mut Cache<Tensor>, ids: &Tensor) -> Result<Tensor> {
        located(|| {
            let (past, [_, length]) = (cache.len(), ids.dims()?);
            self.admits(past, length)?;
            let mut run = |start| {
                let chunk = ids.narrow(1, start, CHUNK.min(length - start))?;
                self.step.run(cache, &(&self.model, chunk))
            };
            let first = run(0)?;
            let last = (CHUNK..length).step_by(CHUNK).try_fold(first, |_, start| run(start));
            last.or_else(|error| cache.truncate(past).and(Err(error)))
        })
    }

    fn admits(&self, past: usize, length: usize) -> Result<()> {
        if length == 0 {
            return Err(Error::new(
                code::LENGTH,
                "a language model needs at least one token to read",
            ));
        }
        self.model.admits(past.saturating_add(length))
    }

    /// The tokens that follow `prompt`, which follows whatever `cache` holds of one text.
    ///
    /// They end when the context is full, so bound them with `take` and `take_while`. Each is computed
    /// when it is asked for, and the cache then holds all that came before it.
    #[track_caller]
    pub fn generate<'a>(
        &'a self,
        cache: &'a mut Cache<Tensor>,
        prompt: &[u32],
        sampling: Sampling,
    ) -> Result<Generation<'a>> {
        located(|| {
            self.admits(cache.len(), prompt.len())?;
            let logits = format!("{}[1, {}]", self.model.dtype(), self.model.vocabulary());
            let pick = trace((ty(&logits)?, ty("u32[1, seen]")?), |(logits, seen)| {
                sampling.pick(logits, seen)
            })?;
            let (pick, tokens) = (pick.compile(self.device)?, prompt.to_vec());
            Ok(Generation { decoder: self, cache, pick, tokens, read: 0, failed: false })
        })
    }
}

impl fmt::Display for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.step, f)
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("device", &self.device).finish_non_exhaustive()
    }
}

/// The iterator of [`Decoder::generate`]. It ends after an error.
#[derive(Debug)]
#[must_use = "it computes nothing until it is iterated"]
pub struct Generation<'a> {
    decoder: &'a Decoder,
    cache: &'a mut Cache<Tensor>,
    pick: Compiled<(Tensor, Tensor), Tensor>,
    /// The prompt, and what has been generated.
    tokens: Vec<u32>,
    /// How many of those are in the cache.
    read: usize,
    failed: bool,
}

impl Generation<'_> {
    fn step(&mut self) -> Result<u32> {
        let row = |ids: &[u32]| Tensor::from_values([1, ids.len()], ids);
        let logits = self.decoder.feed(self.cache, &row(&self.tokens[self.read..])?)?;
        self.read = self.tokens.len();
        let token = self.pick.run(&(logits, row(&self.tokens)?))?.item()?;
        self.tokens.push(token);
        Ok(token)
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        let length = self.cache.len() + self.tokens.len() - self.read;
        if self.failed || length > self.decoder.model.context() {
            return None;
        }
        Some(self.step().inspect_err(|_| self.failed = true))
    }
}

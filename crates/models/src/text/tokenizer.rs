//! A model's tokenizer, and decoding as tokens arrive.

use std::fmt;

use lawgrad_ops::{Error, Result};
use tokenizers::{DecodeOptions, EncodeOptions, TruncationParams};

use crate::{Repository, code, config::read_text, error::located};

/// The tokenizer that a model's `tokenizer.json` describes, without that file's padding and
/// truncation.
#[derive(Clone)]
pub struct Tokenizer(tokenizers::Tokenizer);

fn failure(error: tokenizers::Error) -> Error {
    Error::new(code::TOKENIZER, format_args!("the tokenizer fails: {error}"))
}

impl Tokenizer {
    /// That of the model in `repository`.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            let path = repository.file("tokenizer.json")?;
            tokenizers::from_str(&read_text(&path)?).map(Self).map_err(|error| {
                Error::new(
                    code::TOKENIZER,
                    format_args!("{} cannot be loaded: {error}", path.display()),
                )
            })
        })
    }

    /// The tokens of `text`, with any that the model puts around a text, such as `[CLS]`.
    #[track_caller]
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        located(|| self.encode_with(text, EncodeOptions::default().without_truncation()))
    }

    /// The tokens of `text` alone. A chat template has written the others into it.
    #[track_caller]
    pub fn encode_bare(&self, text: &str) -> Result<Vec<u32>> {
        located(|| self.encode_with(text, EncodeOptions::no_specials().without_truncation()))
    }

    /// As [`encode`](Self::encode), with the end of the text cut off to leave at most `most` tokens.
    #[track_caller]
    pub fn encode_at_most(&self, text: &str, most: usize) -> Result<Vec<u32>> {
        let around = self.0.get_post_processor().single().n_special();
        located(|| {
            if most < around {
                let rule =
                    format_args!("{most} tokens cannot hold the {around} that surround a text");
                return Err(Error::new(code::LENGTH, rule));
            }
            self.encode_with(
                text,
                EncodeOptions::default().with_truncation(TruncationParams::new(most)),
            )
        })
    }

    fn encode_with(&self, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
        let encodings = self.0.encode(text, &options.without_padding()).wait().map_err(failure)?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    /// The text of `tokens`, without the special ones. Part of a character becomes U+FFFD.
    #[track_caller]
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        located(|| self.0.decode(tokens, &DecodeOptions::default()).map_err(failure))
    }

    /// The number of the token that is spelled `token`, such as `<|im_end|>`.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.0.token_to_id(token)
    }

    /// A stream for the text that follows `prompt`.
    pub fn stream(&self, prompt: &[u32]) -> TextStream<'_> {
        TextStream { tokenizer: self, tokens: prompt.to_vec(), shown: prompt.len() }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer(of {} tokens)", self.0.get_vocab_size(true))
    }
}

/// Turns tokens into text as they arrive, in whole characters.
#[derive(Debug)]
pub struct TextStream<'t> {
    tokenizer: &'t Tokenizer,
    /// The latest tokens. A token's text depends on those before it, as in whether a space leads.
    tokens: Vec<u32>,
    /// How many of them have had their text given.
    shown: usize,
}

impl TextStream<'_> {
    /// The text that `token` adds. It is empty while a character is unfinished.
    #[track_caller]
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.tokens.push(token);
        let text = self.pending()?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.shown);
        self.shown = self.tokens.len();
        Ok(text)
    }

    /// What is still held back, up to the character that was never finished.
    #[track_caller]
    pub fn finish(self) -> Result<String> {
        Ok(self.pending()?.trim_end_matches(char::REPLACEMENT_CHARACTER).to_owned())
    }

    #[track_caller]
    fn pending(&self) -> Result<String> {
        let (old, new) = self.tokens.split_at(self.shown);
        let (before, after) = (self.tokenizer.decode(old)?, self.tokenizer.decode(&self.tokens)?);
        // A bad byte can spoil the run of bytes before it, whose text has been given.
        after
            .strip_prefix(&before)
            .map_or_else(|| self.tokenizer.decode(new), |text| Ok(text.into()))
    }
}

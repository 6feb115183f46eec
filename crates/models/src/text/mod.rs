//! From text to tokens and back.

mod chat;
mod embedder;
mod tokenizer;

pub use chat::ChatTemplate;
pub use embedder::Embedder;
pub use tokenizer::{TextStream, Tokenizer};

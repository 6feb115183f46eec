//! Pretrained models, written on the public API of the crates below. Each is a
//! [`Tree`](lawgrad_ops::Tree) with a forward pass over values, so it is symbolic in its batch, its
//! length and its cache's length, and can be differentiated. It loads from a folder or by its name on
//! the Hugging Face Hub, and half-precision weights stay that size.
//!
//! ```
//! use lawgrad_models::{Decoder, LanguageModel, Repository, Sampling};
//! use lawgrad_ops::Device;
//!
//! # let name = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/llama");
//! let model = LanguageModel::load(&Repository::open(name)?)?;
//! let decoder = Decoder::new(&model, Device::Cpu)?;
//! let mut cache = model.cache(1)?;
//! for token in decoder.generate(&mut cache, &[1, 7, 20], Sampling::default())?.take(4) {
//!     println!("{}", token?);
//! }
//! # Ok::<(), lawgrad_ops::Error>(())
//! ```
//!
//! The feature `text` adds tokenizers and chat templates, and `hub` adds downloading.
//!
//! | Module | Job |
//! | --- | --- |
//! | `bert`, `gpt2`, `llama`, `resnet` | The architectures |
//! | `layers`, `rope` | What they share; Llama's rotary positions |
//! | `language`, `cache` | [`LanguageModel`], which is GPT-2 or Llama; its key-value [`Cache`] |
//! | `decoder`, `sampling` | [`Decoder`], which runs one; [`Sampling`] |
//! | `sentence` | [`SentenceEncoder`]: BERT and its pooling |
//! | `text` | `Tokenizer`, `ChatTemplate` and `Embedder` |
//! | `repository`, `hub` | A model's files, in a folder or the Hugging Face cache |
//! | `config` | [`Config`], whose fields are honoured or refused by name |
//! | `error` | The error [`code`]s |

#![forbid(unsafe_code)]

pub mod bert;
mod cache;
mod config;
mod decoder;
mod error;
pub mod gpt2;
mod hub;
mod language;
mod layers;
pub mod llama;
mod repository;
pub mod resnet;
mod rope;
mod sampling;
mod sentence;
#[cfg(feature = "text")]
mod text;

pub use bert::Bert;
pub use cache::{Cache, LayerCache};
pub use config::Config;
pub use decoder::{Decoder, Generation};
pub use error::code;
pub use hub::Hub;
pub use language::LanguageModel;
pub use layers::Activation;
pub use repository::Repository;
pub use resnet::ResNet;
pub use sampling::{GenerationConfig, Sampling};
pub use sentence::{Pooling, SentenceEncoder};
#[cfg(feature = "text")]
pub use text::{ChatTemplate, Embedder, TextStream, Tokenizer};

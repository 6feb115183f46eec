//! Layers and optimisers, written on the public API of `lawgrad-ops` alone. A layer is a
//! [`Tree`](lawgrad_ops::Tree) with PyTorch's weight layout and initialiser, and an optimiser is a
//! tree of state whose update is traced into the training step. A layer computes in the float dtype
//! of its input, and casts its weights to that.
//!
//! ```
//! use lawgrad_nn::{Generator, Linear, sgd};
//! use lawgrad_ops::{Device, Tensor, Tree, trace_mut, ty, value_and_grad};
//!
//! let mut layer = Linear::new(2, 3, &mut Generator::new(0))?;
//! let inputs = (ty("f32[batch, 2]")?, ty("u32[batch]")?);
//! let step = trace_mut(layer.types(), inputs, |layer, (x, y)| {
//!     let (loss, gradients) = value_and_grad(layer, |layer| layer.forward(x).cross_entropy(y));
//!     sgd(layer, gradients, 0.5);
//!     loss
//! })?
//! .compile(Device::Cpu)?;
//!
//! let batch = (Tensor::from_array([[1f32, 0.0]])?, Tensor::from_array([2u32])?);
//! let before = step.run(&mut layer, &batch)?.item::<f32>()?;
//! assert!(step.run(&mut layer, &batch)?.item::<f32>()? < before);
//! # Ok::<(), lawgrad_ops::Error>(())
//! ```
//!
//! Most functions are `#[inline]`, not for speed but so that a program builds only those that it calls.
//!
//! | Module | Job |
//! | --- | --- |
//! | `linear`, `embedding`, `convolution` | [`Linear`]; [`Embedding`]; [`Conv2d`] and its kin |
//! | `normalization` | [`LayerNorm`], [`RmsNorm`], [`GroupNorm`] and [`BatchNorm`] |
//! | `dropout` | [`Dropout`], and the [`Mode`] that tells training from evaluation |
//! | `attention` | [`MultiheadAttention`] |
//! | `cell`, `recurrent` | [`LstmCell`] and [`GruCell`]; [`Lstm`] and [`Gru`] |
//! | `loss` | [`Losses`] |
//! | `optimizer`, `rate` | [`Optimizer`] and [`sgd`]; [`Rate`] and [`Schedule`] |
//! | `frozen`, `lora`, `paths` | [`Frozen`]; [`Lora`]; choosing weights for them |
//! | `generator`, `batches` | [`Generator`]; [`Batches`] |
//! | `rules` | The error [`code`]s, and the checks that the layers share |

#![forbid(unsafe_code)]

mod attention;
mod batches;
mod cell;
mod convolution;
mod dropout;
mod embedding;
mod frozen;
mod generator;
mod linear;
mod lora;
mod loss;
mod normalization;
mod optimizer;
mod paths;
mod rate;
mod recurrent;
mod rules;

pub use attention::MultiheadAttention;
pub use batches::Batches;
pub use cell::{Cell, GruCell, LstmCell};
pub use convolution::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use dropout::{Dropout, Mode};
pub use embedding::Embedding;
pub use frozen::Frozen;
pub use generator::Generator;
pub use linear::Linear;
pub use lora::{Adapter, Lora};
pub use loss::Losses;
pub use normalization::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use optimizer::{Adam, AdamW, Method, Optimizer, Sgd, gradient_norm, sgd};
pub use rate::{Rate, Schedule};
pub use recurrent::{Gru, Lstm, Recurrent};
pub use rules::code;

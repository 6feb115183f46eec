//! A tensor library and compiler. A model is a plain function of [`Value`]s. [`trace`] checks its
//! shapes for every size, [`value_and_grad`] differentiates it, and the compiled program gives the same
//! bits at any thread count and on any CPU. [`Tensor`] has the same operations, run at once.
//!
//! ```
//! use lawgrad::prelude::*;
//!
//! let mut layer = Linear::new(2, 3, &mut Generator::new(0))?;
//! let inputs = (ty("f32[batch, 2]")?, ty("u32[batch]")?);
//! let step = trace_mut(layer.types(), inputs, |layer, (x, y)| {
//!     let (loss, gradients) = value_and_grad(layer, |layer| layer.forward(x).cross_entropy(y));
//!     sgd(layer, gradients, 0.1);
//!     loss
//! })?
//! .compile(Device::Cpu)?;
//!
//! let batch = (Tensor::from_array([[1f32, 0.0], [0.0, 1.0]])?, Tensor::from_array([2u32, 0])?);
//! println!("loss {}", step.run(&mut layer, &batch)?);
//! # Ok::<(), lawgrad::Error>(())
//! ```
//!
//! This crate only re-exports: `lawgrad-ops` at its root, `lawgrad-nn` as [`nn`], and what most
//! programs use in [`prelude`]. The feature `io` adds `lawgrad-io` as `io`, and the saving,
//! loading and drawing of a [`Program`].
//! `models` adds `lawgrad-models` as well, and `hub` lets that download.

#![forbid(unsafe_code)]

#[cfg(feature = "io")]
pub use lawgrad_io as io;
#[cfg(feature = "models")]
pub use lawgrad_models as models;
pub use lawgrad_nn as nn;
pub use lawgrad_ops::*;

/// What most programs use: `use lawgrad::prelude::*`.
pub mod prelude {
    pub use lawgrad_nn::{Generator, Linear, Losses, Mode, Optimizer, sgd};
    pub use lawgrad_ops::{
        DType, Device, Dim, Tensor, Tree, Value, cond, eager, grad, keep, s, scan, scope, trace,
        trace_mut, ty, value_and_grad, vmap,
    };
}

/// Runs the code blocks of the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/programs.md")]
#[doc = include_str!("../../../docs/types.md")]
#[doc = include_str!("../../../docs/transforms.md")]
#[doc = include_str!("../../../docs/extending.md")]
#[doc = include_str!("../../../docs/training.md")]
#[doc = include_str!("../../../docs/files.md")]
#[doc = include_str!("../../../docs/saved-programs.md")]
struct Manual;

#[cfg(all(doctest, feature = "models"))]
#[doc = include_str!("../../../docs/models.md")]
struct ManualOfModels;

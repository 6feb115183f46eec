//! What model code is written with. A [`Tensor`] holds data, and its methods run at once. A [`Value`]
//! has the same methods, and records them: [`trace`] checks a function of values for all sizes and
//! compiles it, [`eager`] computes each value as it is made, and [`value_and_grad`] differentiates
//! under either. Inputs, outputs and weights are [`Tree`]s.
//!
//! ```
//! use lawgrad_ops::{Device, Tensor, grad, trace, ty};
//!
//! let slope = trace(ty("f32[n]")?, |x| grad(&x, |&x| (x * x).sum(..)))?.compile(Device::Cpu)?;
//! let x = Tensor::from_array([1f32, 2.0, 3.0])?;
//! assert_eq!(slope.run(&x)?, (&x * 2)?);
//! # Ok::<(), lawgrad_ops::Error>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `tensor`, `value` | [`Tensor`]; [`Value`] and [`Dim`] |
//! | `vocabulary` | Their operations, each written once |
//! | `masking` | Those whose shape depends on data, which only a tensor has |
//! | [`arguments`] | What those take: operands, axes and sizes |
//! | [`tree`] | [`Tree`] and its containers |
//! | `recording` | The trace being recorded on this thread |
//! | `program` | [`trace`], [`trace_mut`], [`Traced`] and [`Compiled`] |
//! | `interpreter` | [`eager`] |
//! | `computation` | Computing what a call on tensors has recorded |
//! | `gradient` | [`value_and_grad`], [`grad`], [`jvp`] and [`vjp`] |
//! | `device` | [`Device`], [`with_threads`] and [`with_simd`] |

#![forbid(unsafe_code)]

pub mod arguments;
mod computation;
mod device;
mod gradient;
mod interpreter;
mod masking;
mod naming;
mod program;
mod recording;
mod tensor;
pub mod tree;
mod value;
mod vocabulary;

pub use arguments::keep;
pub use device::{Device, with_simd, with_threads};
pub use gradient::{Values, grad, jvp, value_and_grad, vjp};
pub use interpreter::eager;
pub use lawgrad_derive::Tree;
pub use lawgrad_ir::{Error, Program, Result, Signature, Type, code};
pub use lawgrad_runtime::SimdLevel;
pub use lawgrad_shape::Slice;
pub use lawgrad_storage::{DType, Element, bf16, f16};
pub use lawgrad_tensor_core::HostTensor;
pub use program::{Compiled, Mutable, Pure, Traced, trace, trace_mut};
pub use tensor::Tensor;
pub use tree::{Leaf, Tree};
pub use value::{Dim, Value};
pub use vocabulary::{
    attention::{Attention, Rotary},
    convolution::{Conv, PerAxis},
    einsum::NamedSizes,
    linalg::Triangular,
    pooling::{Interpolation, Pool},
};

/// The type that `text` spells, such as `f32[batch, 784]`. A name stands for any size.
#[track_caller]
pub fn ty(text: &str) -> Result<Type> {
    let location = std::panic::Location::caller();
    text.parse().map_err(|error: Error| error.at(location))
}

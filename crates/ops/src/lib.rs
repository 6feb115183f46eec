//! What model code is written with. A [`Tensor`] holds data, and its methods run at once. A [`Value`]
//! has the same methods, and records them: [`trace`] checks a function of values for all sizes and
//! compiles it, [`eager`] computes it on given tensors, and [`value_and_grad`] differentiates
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
//! | `program` | [`trace`], [`trace_mut`], [`trace_generic`], [`Traced`], [`Compiled`] and [`Program`] |
//! | `naming`, `named` | How axis names pass through operations, and the operations on names |
//! | `values` | Trees of values, as transforms take them |
//! | `interpreter` | [`eager`] |
//! | `computation` | A call on tensors |
//! | `replay` | The plans that a thread keeps for eager work |
//! | `gradient` | [`value_and_grad`], [`grad`], [`jvp`] and [`vjp`] |
//! | `jacobian`, `batching` | [`jacobian()`] and [`hessian`]; [`vmap`] |
//! | `control` | [`cond`], [`while_loop`], [`scan`] and [`checkpoint`] |
//! | `observation` | [`scope`], and a value's data, probes and checks |
//! | `extension` | [`Operation`], [`custom_jvp`] and [`custom_vjp`] |
//! | `device` | [`Device`], [`with_threads`] and [`with_simd`] |

#![forbid(unsafe_code)]

pub mod arguments;
mod batching;
mod computation;
mod control;
mod device;
mod extension;
mod gradient;
mod interpreter;
mod jacobian;
mod masking;
mod named;
mod naming;
mod observation;
mod program;
mod recording;
mod replay;
mod tensor;
pub mod tree;
mod value;
mod values;
mod vocabulary;

pub use arguments::keep;
pub use batching::{MappedAxes, vmap, vmap_into};
pub use control::{checkpoint, cond, iterate, scan, scan_backwards, while_loop};
pub use device::{Device, with_simd, with_threads};
pub use extension::{Operation, custom, custom_all, custom_jvp, custom_vjp};
pub use gradient::{Objective, grad, jvp, value_and_grad, vjp};
pub use interpreter::eager;
pub use jacobian::{hessian, jacobian, jacobian_forward};
pub use lawgrad_derive::Tree;
pub use lawgrad_ir as ir;
pub use lawgrad_ir::{
    Cost, Error, KernelInput, KernelOutput, Result, Scheme, Signature, Type, code,
};
pub use lawgrad_runtime::SimdLevel;
pub use lawgrad_shape::Slice;
pub use lawgrad_shape::{Expr, Shape};
pub use lawgrad_storage::{DType, Element, bf16, f16};
pub use lawgrad_tensor_core::HostTensor;
pub use observation::scope;
pub use program::{
    Compiled, CompiledProgram, Generic, GenericCompiled, Mutable, Named, Program, Pure, Traced,
    trace, trace_generic, trace_mut,
};
pub use tensor::Tensor;
pub use tree::{Leaf, Tree};
pub use value::{Dim, Value};
pub use values::Values;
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
    tensor::located(text.parse::<Type>())
}

/// The scheme that `text` spells, such as `t[..s, d]`, for [`trace_generic`].
#[track_caller]
pub fn scheme(text: &str) -> Result<Scheme> {
    tensor::located(text.parse::<Scheme>())
}

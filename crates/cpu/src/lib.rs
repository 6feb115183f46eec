//! The CPU back end. An [`Executable`] runs a compiled program at any sizes, from many threads at
//! once, and a warm run allocates only its results. [`evaluate`] runs one primitive, for eager calls
//! and constant folding. Both use the same kernels, so they give the same bits.
//!
//! ```
//! use lawgrad_cpu::Executable;
//! use lawgrad_ir::Builder;
//! use lawgrad_tensor_core::HostTensor;
//!
//! let builder = Builder::new();
//! let total = builder.state("total", "f32[n]".parse()?);
//! let x = builder.input("x", "f32[n]".parse()?);
//! builder.update(total + x * x);
//! let accumulate = Executable::compile(&builder.finish()?)?;
//!
//! let mut tensors = vec![HostTensor::from_array([1f32, 1.0])?, HostTensor::from_array([2f32, 3.0])?];
//! accumulate.run(&mut tensors)?;
//! assert_eq!(tensors[0].as_slice::<f32>()?, [5.0, 10.0]);
//! # Ok::<(), lawgrad_ir::Error>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `loops` | The plan's loops as kernel code |
//! | `task` | A primitive or a step, bound to numeric layouts |
//! | `fused`, `spatial`, `linalg` | The same for the primitives of each family |
//! | `control`, `routines` | The same for branches and loops, and for effects and custom operations |
//! | `evaluator` | [`evaluate`] |
//! | `binding` | A whole plan, bound to the sizes of one run |
//! | `growth` | State that grows in place |
//! | `runner` | Running one plan |
//! | `executable` | [`Executable`] |
//! | `specialized` | [`Specialized`] |

#![forbid(unsafe_code)]

mod binding;
mod control;
mod evaluator;
mod executable;
mod fused;
mod growth;
mod linalg;
mod loops;
mod recent;
mod routines;
mod runner;
mod spatial;
mod specialized;
mod task;

pub use evaluator::{evaluate, evaluate_all};
pub use executable::Executable;
use lawgrad_ir::{Error, Result};
use lawgrad_runtime::Cpu;
pub use specialized::Specialized;

/// The thread count and SIMD level in force on this thread.
#[inline]
pub fn current_cpu() -> Result<Cpu> {
    Cpu::current().map_err(|error| Error::new(error.code(), error))
}

#[cold]
fn kernel_error(error: lawgrad_kernels::Error) -> Error {
    Error::new(error.code(), error)
}

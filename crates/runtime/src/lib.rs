//! Where CPU code runs: the SIMD level, chosen at run time, and a thread pool with a hand-off of
//! well under a microsecond. A [`Cpu`] names both. Kernels take one, enter their instruction set
//! with [`dispatch!`] and divide an output among threads with [`Cpu::for_each_part`]. This crate
//! knows nothing of tensors.
//!
//! ```
//! use lawgrad_runtime::{Chunks, Cpu, dispatch};
//!
//! let cpu = Cpu::current()?;
//! let mut squares = vec![0u32; 1000];
//! cpu.for_each_part(Chunks::new(&mut squares, 250), |part, chunk| {
//!     dispatch!(cpu, _simd => for (i, cell) in (part as u32 * 250..).zip(chunk) {
//!         *cell = i * i;
//!     })
//! });
//! assert_eq!(squares[999], 999 * 999);
//! # Ok::<(), lawgrad_runtime::Error>(())
//! ```
//!
//! Modules: `cpu` (the settings and their defaults), `simd` (levels and dispatch), `pool` (the
//! workers), `split` (disjoint parts of an output), `runs` (the rows of a tile), `prefetch` and `error`.

mod cpu;
mod error;
#[allow(unsafe_code)]
mod pool;
#[allow(unsafe_code)]
mod prefetch;
#[allow(unsafe_code)]
mod runs;
mod simd;
#[allow(unsafe_code)]
mod split;

pub use cpu::{Cpu, MAX_THREADS};
pub use error::Error;
pub use fearless_simd;
pub use prefetch::{Region, prefetch};
pub use runs::{Patch, Runs};
pub use simd::SimdLevel;
#[doc(hidden)]
pub use simd::Token;
pub use split::{Block, Blocks, Chunks, Split};

//! Tensor programs as data. A [`Program`] is an SSA graph of [`Primitive`]s whose [`Type`]s have
//! symbolic sizes, so one that was built has no shape error at any size that its [`Signature`] admits.
//! The same typing rules, on plain numbers, check eager calls. Nothing here executes.
//!
//! ```
//! use lawgrad_ir::Builder;
//!
//! let builder = Builder::new();
//! let x = builder.input("x", "f32[batch, 784]".parse()?);
//! let w = builder.input("w", "f32[784, 10]".parse()?);
//! let y = x.matmul(w) * 0.5;
//! assert_eq!(y.ty().to_string(), "f32[batch, 10]");
//!
//! builder.output("y", y);
//! assert_eq!(builder.finish()?.graph().nodes().len(), 5);
//! # Ok::<(), lawgrad_ir::Error>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `types`, `axis_names`, `number` | [`Type`], [`AxisNames`], and [`Number`], a Rust scalar that takes a tensor's dtype |
//! | `scheme`, `generalization` | [`Scheme`], a type with variables, and the [`GenericSignature`] of a function of those |
//! | `primitive`, `elementwise` | [`Primitive`] and [`Elementwise`] |
//! | `typing` | Their typing rules |
//! | `fused` | [`Fused`] operations and their decompositions |
//! | [`spatial`], `linalg` | [`Spatial`] and [`Linalg`] primitives, with their typing rules |
//! | `control`, `region` | [`Control`] primitives, and the [`Region`]s that they hold |
//! | `effect`, `custom` | [`Effect`]s, and a user's own primitives |
//! | `origin` | The line and the [`Scope`] that a node comes from |
//! | `draft`, `inlining` | Cutting a region out of a builder, and recording a program into one |
//! | `interpretation`, `cost`, `listing` | Running a program over any values, its [`Cost`], and its text |
//! | `file`, `drawing` | A program as bytes and as a picture, with the feature `files` |
//! | `graph`, `program`, `signature` | [`Graph`], [`Program`] and [`Signature`] |
//! | `builder`, `term` | [`Builder`] and [`Term`], with which every rule is written |
//! | `indexing` | Sorts, scans and scatters, and the methods that record them |
//! | `error` | [`Error`] and its [`code`]s |

#![forbid(unsafe_code)]

mod axis_names;
mod builder;
mod control;
mod cost;
mod custom;
mod draft;
#[cfg(feature = "files")]
mod drawing;
mod effect;
mod elementwise;
mod error;
#[cfg(feature = "files")]
pub mod file;
mod fused;
mod generalization;
mod graph;
mod indexing;
mod inlining;
mod interpretation;
mod linalg;
mod listing;
mod number;
mod origin;
mod primitive;
mod program;
mod region;
mod scheme;
mod signature;
pub mod spatial;
mod term;
mod types;
mod typing;

pub use axis_names::AxisNames;
pub use builder::{Builder, MAX_NODES, escaped};
pub use control::{Control, ControlKind};
pub use cost::Cost;
pub use custom::{Custom, Extension, KernelInput, KernelOutput};
pub use draft::{Draft, Extent};
#[cfg(feature = "files")]
pub use drawing::MAX_DRAWN;
pub use effect::Effect;
pub use elementwise::Elementwise;
pub use error::{Error, Result, code};
pub use fused::{Attention, Fused, Norm, Rotation};
pub use generalization::{GenericSignature, Instance};
pub use graph::{Graph, Node, Op, Var};
pub use indexing::{Combine, Scan, Toward};
pub use inlining::Inlining;
pub use interpretation::Call;
pub use linalg::Linalg;
pub use number::Number;
pub use origin::{Origin, Scope};
pub use primitive::{Primitive, Reduce};
pub use program::Program;
pub use region::Region;
pub use scheme::Scheme;
pub use signature::{Assignment, Port, Signature};
pub use spatial::Spatial;
pub use term::{Beside, Term, Terms};
pub use types::Type;

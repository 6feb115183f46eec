//! Derivatives and batching of recorded programs. [`jvp`] has one rule for each primitive. [`vjp`] has none of its
//! own: it records the jvp, which is linear in the tangents, and transposes that. Both add their
//! nodes to the builder that holds the original ones and never remake those, so a value has the same
//! bits whether or not it is differentiated, and derivatives nest to any depth.
//!
//! ```
//! use lawgrad_ir::Builder;
//!
//! let builder = Builder::new();
//! let x = builder.input("x", "f32[batch, 3]".parse()?);
//! let bias = builder.input("bias", "f32[3]".parse()?);
//! let y = (x + bias).tanh();
//! let gradients = lawgrad_autodiff::vjp(&[bias], &[(y, y)]);
//! assert_eq!(gradients[0].ty(), bias.ty());
//! # Ok::<(), lawgrad_ir::Error>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `sweep` | Walking the nodes forward for [`jvp`] and backward for [`vjp`] |
//! | `tangent` | The derivative of each primitive |
//! | `transpose` | The transpose of each linear one |
//! | `elementwise`, `fused`, `spatial`, `linalg` | Both, for the primitives of each family |
//! | `control`, `control_transpose` | Both, for branches, loops and checkpoints |
//! | `hoisting` | A weight's gradient, taken out of a scan's steps |
//! | `user` | Both, from a rule that a user wrote |
//! | `batching` | [`vmap`] |
//! | `flags` | Lists of which only some entries count |

#![forbid(unsafe_code)]

mod batching;
mod control;
mod control_transpose;
mod elementwise;
mod flags;
mod fused;
mod hoisting;
mod linalg;
mod spatial;
mod sweep;
mod tangent;
mod transpose;
mod user;

pub use batching::vmap;
pub use sweep::{jvp, vjp};

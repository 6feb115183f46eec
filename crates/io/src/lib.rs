//! Tensors in files: safetensors, whole or sharded, and NumPy's npy and npz. A
//! [`Tree`](lawgrad_ops::Tree) is saved and loaded by the paths of its leaves. Every write is atomic,
//! and a file is checked against its header before anything large is allocated.
//!
//! ```
//! use lawgrad_ops::{Tensor, ty};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pair.safetensors");
//! let pair = (Tensor::from_array([1f32, 2.0])?, Tensor::from_array(7i64)?);
//! lawgrad_io::save(&path, &pair)?;
//! assert_eq!(lawgrad_io::load(&path, &(ty("f32[n]")?, ty("i64[]")?))?, pair);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `archive` | [`Archive`]: the entries of a file, renamed and loaded into a tree |
//! | `opening` | Telling the formats apart, in a file or a folder |
//! | `saving` | [`Save`] and [`save`] |
//! | `checkpoint` | [`save_checkpoint`] and [`resume`] |
//! | `safetensors`, `shards`, `npy`, `npz` | The formats |
//! | `entry` | A tensor that has not been read yet |
//! | `source` | An open file and its mapping; the only `unsafe` code |
//! | `error` | The error [`code`]s |

#![deny(unsafe_code)]

mod archive;
mod checkpoint;
mod entry;
mod error;
mod npy;
mod npz;
mod opening;
mod safetensors;
mod saving;
mod shards;
mod source;

pub use archive::{Archive, Floats, load, load_tensor};
pub use checkpoint::{resume, save_checkpoint};
pub use error::code;
use lawgrad_ops::ir::file::disk;
pub use saving::{Save, save};

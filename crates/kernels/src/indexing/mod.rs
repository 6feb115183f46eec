//! Kernels that read or make positions.

mod assembly;
mod extreme;
pub(crate) mod indices;
mod iota;
mod keys;
pub(crate) mod lines;
mod nonzero;
mod scatter;
mod sort;

pub use assembly::{Assembly, Joining};
pub use extreme::ArgExtreme;
pub use iota::Iota;
pub use nonzero::{Nonzero, TOO_MANY_NONZERO};
pub use scatter::Scatter;
pub use sort::ArgSort;

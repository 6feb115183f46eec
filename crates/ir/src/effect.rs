//! What a program does for its own sake.

use std::sync::Arc;

/// An operation that runs although nothing uses its result. It has one operand, and no derivative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Prints this label and the operand to standard error.
    Probe(Arc<str>),
    /// Fails with this code and message unless every element of the operand, a `bool`, is true.
    Check(u16, Arc<str>),
}

impl Effect {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Probe(_) => "probe",
            Self::Check(..) => "check",
        }
    }
}

//! The one error type of everything from programs up.

use std::{fmt, panic::Location};

use crate::{Origin, Scope};

/// The result of a call that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The stable numbers of the errors that programs add to those of shapes, storage and kernels.
pub mod code {
    /// Operands have different dtypes.
    pub const DTYPE_MISMATCH: u16 = 102;
    /// An operation does not take this dtype.
    pub const DTYPE_UNSUPPORTED: u16 = 103;
    /// A Rust scalar has no value in the tensor's dtype.
    pub const SCALAR_UNFIT: u16 = 104;
    /// The operands of cross-entropy are not logits and their labels.
    pub const NOT_LOGITS: u16 = 107;
    /// A learning rate is negative or not finite.
    pub const LEARNING_RATE: u16 = 110;
    /// A maximum or minimum is taken over no elements.
    pub const EMPTY_REDUCTION: u16 = 112;
    /// A primitive has the wrong number or shape of operands.
    pub const OPERANDS: u16 = 113;
    /// Text is not a type.
    pub const TYPE_SYNTAX: u16 = 114;
    /// A value has another rank than the caller asked for.
    pub const RANK: u16 = 115;
    /// A program has too many operations.
    pub const TOO_MANY_NODES: u16 = 116;
    /// A value is used outside the trace that made it.
    pub const FOREIGN_VALUE: u16 = 120;
    /// A tree's structure or config differs from the one expected.
    pub const TREE_MISMATCH: u16 = 121;
    /// An argument does not have its declared type.
    pub const ARGUMENT_TYPE: u16 = 122;
    /// The inputs' shapes do not determine a size.
    pub const UNDETERMINED_SIZE: u16 = 123;
    /// A derivative is asked of something that has none.
    pub const NOT_DIFFERENTIABLE: u16 = 124;
    /// A program has neither outputs nor state.
    pub const NO_OUTPUTS: u16 = 125;
    /// A piece of state ends with another type than it began with, or what is not state is written.
    pub const STATE_TYPE: u16 = 126;
    /// An axis name is malformed, repeated or unknown.
    pub const AXIS_NAME: u16 = 180;
    /// Named axes do not line up.
    pub const AXIS_CONFLICT: u16 = 181;
    /// A condition, a branch, a carry or a sequence has the wrong type.
    pub const CONTROL_TYPE: u16 = 182;
    /// Loops, branches and transforms nest too deeply.
    pub const TOO_DEEP: u16 = 183;
    /// The inputs of `vmap` have no axis to map, or disagree on its size.
    pub const MAPPED_AXIS: u16 = 184;
    /// A custom operation lacks a rule, or a rule or a rewrite gives the wrong types.
    pub const CUSTOM_RULE: u16 = 185;
    /// A value's data is asked for where it has none.
    pub const NO_DATA: u16 = 186;
    /// A run made a NaN, and was asked to refuse that.
    pub const NAN: u16 = 187;
    /// An output does not have its declared type.
    pub const OUTPUT_TYPE: u16 = 188;
    /// A function's type cannot be decided over an unknown dtype or run of axes.
    pub const UNDECIDABLE: u16 = 189;
    /// Names do not match the inputs or outputs of a program.
    pub const PORT_NAME: u16 = 190;
    /// A user's `check` does not hold.
    pub const CHECK: u16 = 191;
    /// A file is not a saved program.
    pub const NOT_A_PROGRAM: u16 = 192;
    /// A saved program is of a later version, or has an operation that this release lacks.
    pub const LATER_VERSION: u16 = 193;
    /// A saved program has the wrong length or checksum.
    pub const DAMAGED: u16 = 194;
    /// What a saved program describes is malformed or ill-typed.
    pub const INVALID_PROGRAM: u16 = 195;
    /// A program is past a limit of the file format.
    pub const FILE_LIMIT: u16 = 196;
    /// A custom operation cannot be saved.
    pub const CUSTOM_UNSAVED: u16 = 197;
    /// A loader is not given a custom operation that the file has.
    pub const CUSTOM_UNKNOWN: u16 = 198;
    /// A program is too large to draw.
    pub const DRAWING_LIMIT: u16 = 199;
    /// The system cannot read or write a file.
    pub const SYSTEM: u16 = 220;
}

/// Why a call was refused: a stable code, the broken rule, the operands and the caller's line.
///
/// ```text
/// error[106]: matmul needs equal inner sizes, but 128 is not 64
///   left   f32[batch, 128]
///   right  f32[64, 10]
///   at     src/main.rs:14:48
/// ```
///
/// `Debug` prints the same, so an error that leaves `main` is readable.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
struct Report {
    code: u16,
    message: String,
    notes: Vec<(String, String)>,
    location: Option<&'static Location<'static>>,
    scope: Scope,
}

impl Error {
    /// An error with this code and one-sentence message.
    #[cold]
    pub fn new(code: u16, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        let (notes, location, scope) = Default::default();
        Self(Box::new(Report { code, message, notes, location, scope }))
    }

    /// The stable number of the broken rule.
    pub fn code(&self) -> u16 {
        self.0.code
    }

    /// The first line, without the code.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line of the user's code that made the failing operation.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// Adds a labelled line.
    #[cold]
    #[must_use]
    pub fn note(mut self, label: impl fmt::Display, value: impl fmt::Display) -> Self {
        self.0.notes.push((label.to_string(), value.to_string()));
        self
    }

    /// Lists an operation's operands, unless the error already has notes.
    #[cold]
    #[must_use]
    pub fn with_operands(self, operands: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        let operands: Vec<_> = operands.into_iter().filter(|_| self.0.notes.is_empty()).collect();
        operands.iter().enumerate().fold(self, |error, (index, operand)| match operands.len() {
            1 => error.note("operand", operand),
            2 => error.note(["left", "right"][index], operand),
            _ => error.note(format_args!("operand {index}"), operand),
        })
    }

    /// The same error as one of the operation `name`, which was given `operands`.
    #[cold]
    #[must_use]
    pub fn within(
        mut self,
        name: &str,
        operands: impl IntoIterator<Item = impl fmt::Display>,
    ) -> Self {
        if self.0.message.split(' ').next() != Some(name) {
            self.0.message = format!("in {name}, {}", self.0.message);
        }
        self.0.notes.clear();
        self.with_operands(operands)
    }

    /// Blames `location`, unless the error already has one.
    #[cold]
    #[must_use]
    pub fn at(mut self, location: &'static Location<'static>) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    /// Blames `location` in place of any other.
    #[cold]
    #[must_use]
    pub fn relocated(mut self, location: &'static Location<'static>) -> Self {
        self.0.location = Some(location);
        self
    }

    /// Blames the line and the scope of `origin`, unless the error already has a line.
    #[cold]
    #[must_use]
    pub fn blaming(mut self, origin: &Origin) -> Self {
        if self.0.location.is_none() {
            self.0.scope = origin.scope.clone();
        }
        self.at(origin.location)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code, self.message)?;
        let at = self.location.map(|location| ("at".to_owned(), location.to_string()));
        let scope = self.scope.path().map(|path| ("in".to_owned(), path.to_owned()));
        let lines = || self.notes.iter().chain(&scope).chain(&at);
        let width = lines().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
        lines().try_for_each(|(label, value)| write!(f, "\n  {label:width$}  {value}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! from_coded {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            #[cold]
            fn from(error: $source) -> Self {
                Self::new(error.code(), error)
            }
        }
    )*};
}

from_coded!(lawgrad_shape::Error, lawgrad_storage::Error, lawgrad_tensor_core::Error);

impl<T> From<lawgrad_tensor_core::Refused<T>> for Error {
    fn from(refused: lawgrad_tensor_core::Refused<T>) -> Self {
        lawgrad_tensor_core::Error::from(refused).into()
    }
}

/// Returns an [`Error`] with a code from [`code`] and a formatted message.
#[macro_export]
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::code::$code, format_args!($($message)+)))
    };
}

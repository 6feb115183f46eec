//! The errors of models and their files.

use std::{fmt::Display, io, panic::Location, path::Path};

use lawgrad_ops::{Error, Result};

/// The stable numbers of this crate's errors.
pub mod code {
    /// A name is neither a folder nor a model on the hub.
    pub const UNKNOWN_MODEL: u16 = 240;
    /// A model lacks a file that it needs.
    pub const MISSING_FILE: u16 = 241;
    /// A file is not in the cache, and downloading is off.
    pub const OFFLINE: u16 = 242;
    /// The hub cannot be reached, or a download breaks off.
    pub const NETWORK: u16 = 243;
    /// The hub refuses a request, or answers as no hub does.
    pub const HUB: u16 = 244;
    /// A config is malformed, or a field is missing or out of range.
    pub const CONFIG: u16 = 245;
    /// An architecture is unknown, or does another job.
    pub const ARCHITECTURE: u16 = 246;
    /// A config field asks for mathematics that is not implemented.
    pub const UNSUPPORTED: u16 = 247;
    /// There are no tokens, or more than the context holds.
    pub const LENGTH: u16 = 248;
    /// Tokens, a mask, a cache or images do not suit the model.
    pub const MODEL_INPUT: u16 = 249;
    /// A setting of sampling is out of range, or the logits are not finite.
    pub const SAMPLING: u16 = 250;
    /// A tokenizer cannot be loaded, or refuses a text.
    pub const TOKENIZER: u16 = 251;
    /// A chat template is missing or malformed, or refuses the messages.
    pub const CHAT_TEMPLATE: u16 = 252;
}

/// The system's failure to do something to `path`, which would then have been `done`.
pub(crate) fn system(path: &Path, done: &str, error: io::Error) -> Error {
    let message = format_args!("{} cannot be {done}: {error}", path.display());
    Error::new(lawgrad_io::code::SYSTEM, message)
}

/// An error that blames the user's line.
#[track_caller]
pub(crate) fn refusal(code: u16, rule: impl Display) -> Error {
    Error::new(code, rule).at(Location::caller())
}

/// What `work` gives, with any error blamed on the user's line in place of one of this crate.
#[track_caller]
pub(crate) fn located<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let caller = Location::caller();
    work().map_err(|error| error.relocated(caller))
}

//! The errors of files. Each names its file.

use std::{fmt::Display, io, panic::Location, path::Path};

pub(crate) use lawgrad_ops::ir::file::disk::unwritable;
use lawgrad_ops::{Error, Result};

/// The stable numbers of this crate's errors.
pub mod code {
    pub use lawgrad_ops::code::SYSTEM;

    /// A file, a folder or a name is of no known format.
    pub const UNKNOWN_FORMAT: u16 = 221;
    /// A file is shorter than its header claims.
    pub const TRUNCATED: u16 = 222;
    /// A header, an index or compressed data is malformed.
    pub const MALFORMED: u16 = 223;
    /// A dtype exists only in the file's format, or only outside it.
    pub const DTYPE: u16 = 224;
    /// Entries are missing, extra or misshapen.
    pub const ENTRIES: u16 = 225;
    /// Two entries have one name, or a name is reserved.
    pub const NAME: u16 = 226;
    /// A shard is missing, or lacks an entry that the index gives it.
    pub const SHARD: u16 = 227;
    /// A format cannot hold what was to be saved, or lacks an option.
    pub const UNSUITED: u16 = 228;
    /// A file is not a checkpoint, or is one of a later version.
    pub const NOT_A_CHECKPOINT: u16 = 229;
    /// A checkpoint's data does not have its checksum.
    pub const CHECKSUM: u16 = 230;
}

/// An error whose sentence begins with the file.
pub(crate) fn fault(code: u16, path: &Path, predicate: impl Display) -> Error {
    Error::new(code, format_args!("{} {predicate}", path.display()))
}

pub(crate) fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => fault(code::TRUNCATED, path, "is truncated"),
        // The system's own errors have numbers. The rest come from decompression.
        _ if error.raw_os_error().is_none() => malformed(path, error),
        _ => fault(code::SYSTEM, path, format_args!("cannot be read: {error}")),
    }
}

pub(crate) fn malformed(path: &Path, cause: impl Display) -> Error {
    fault(code::MALFORMED, path, format_args!("is malformed: {cause}"))
}

/// Refuses a file in which `what` claims more bytes than there are.
pub(crate) fn check_claim(path: &Path, what: &str, claimed: u128, held: u64) -> Result<()> {
    if claimed <= held.into() {
        return Ok(());
    }
    let sizes =
        format_args!("is truncated: {what} needs {claimed} bytes, but only {held} are there");
    Err(fault(code::TRUNCATED, path, sizes))
}

/// `result`, with its error blamed on the user's line.
#[track_caller]
pub(crate) fn located<T>(result: Result<T>) -> Result<T> {
    let caller = Location::caller();
    result.map_err(|error| error.at(caller))
}

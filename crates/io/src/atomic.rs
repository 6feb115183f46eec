//! Files that appear whole or not at all. Each is written beside its place, flushed to the disk and
//! then renamed, which also leaves any mapping of the old file as it was.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use lawgrad_ops::Result;
use tempfile::NamedTempFile;

use crate::error::unwritable;

const SUFFIX: &str = ".partial";
/// The characters between a temporary name's prefix and its suffix.
const RANDOM: usize = 6;

pub(crate) type Output<'a> = BufWriter<&'a File>;

/// A finished file that does not have its name yet. Dropping it removes it.
pub(crate) struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn prefix(path: &Path) -> OsString {
    OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), ".".as_ref()])
}

impl Staged {
    /// What `write` gives, for `path`. Missing folders are made.
    pub(crate) fn write(
        path: &Path,
        write: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<Self> {
        let (failed, old) = (|error| unwritable(path, error), fs::metadata(path).ok());
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(unwritable(path, "it is not a regular file"));
        }
        fs::create_dir_all(folder_of(path)).map_err(failed)?;
        // Made so, it gets the permissions of any new file, and not those of a secret.
        let file = tempfile::Builder::new()
            .prefix(&prefix(path))
            .rand_bytes(RANDOM)
            .suffix(SUFFIX)
            .make_in(folder_of(path), |name| File::create_new(name))
            .map_err(failed)?;
        // The lock tells `sweep` that the writer is alive. Some file systems have neither locks nor
        // permissions.
        _ = file.as_file().try_lock();
        _ = old.map(|old| file.as_file().set_permissions(old.permissions()));
        let mut output = BufWriter::with_capacity(1 << 16, file.as_file());
        write(&mut output)?;
        output.flush().and_then(|()| file.as_file().sync_all()).map_err(failed)?;
        drop(output);
        Ok(Self { file, path: path.into() })
    }

    /// Gives it its name, in place of any file that had it.
    pub(crate) fn commit(self) -> Result<()> {
        self.file.persist(&self.path).map_err(|error| unwritable(&self.path, error.error))?;
        // This makes the new name survive a power cut, where a folder can be opened at all.
        _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// Removes what writers of `path` left behind when they were killed.
pub(crate) fn sweep(path: &Path) {
    let prefix = prefix(path);
    for sibling in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
        let name = sibling.file_name();
        let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
        let random = rest.and_then(|rest| rest.strip_suffix(SUFFIX.as_bytes()));
        if random.is_some_and(|random| random.len() == RANDOM)
            && sibling.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(sibling.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            _ = fs::remove_file(sibling.path());
        }
    }
}

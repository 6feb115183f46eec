//! Opening files, and writing ones that appear whole or not at all. Each is written beside its place,
//! flushed to the disk and then renamed, which also leaves any mapping of the old file as it was.

use std::{
    ffi::OsString,
    fmt::Display,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Result, code};

const SUFFIX: &str = ".partial";
/// The characters between a temporary name's prefix and its suffix.
const RANDOM: usize = 6;

/// What a [`Staged`] file is written through.
pub type Output<'a> = BufWriter<&'a File>;

/// A finished file that does not have its name yet. Dropping it removes it.
#[derive(Debug)]
pub struct Staged {
    file: File,
    temporary: PathBuf,
    path: PathBuf,
}

/// Opens `path` and gives its length. A pipe or a device has none, and opening one may never return.
pub fn open_file(path: &Path) -> Result<(File, u64)> {
    let failed = |error: &dyn Display| {
        Error::new(code::SYSTEM, format_args!("{} cannot be read: {error}", path.display()))
    };
    if !fs::metadata(path).map_err(|error| failed(&error))?.is_file() {
        return Err(failed(&"it is not a regular file"));
    }
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    opened.map(|(len, file)| (file, len)).map_err(|error| failed(&error))
}

/// The error that `path` cannot be written.
pub fn unwritable(path: &Path, cause: impl Display) -> Error {
    Error::new(code::SYSTEM, format_args!("{} cannot be written: {cause}", path.display()))
}

/// The folder that `path` is in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn prefix(path: &Path) -> OsString {
    OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), ".".as_ref()])
}

impl Staged {
    /// What `write` gives, for `path`. Missing folders are made.
    pub fn write(path: &Path, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<Self> {
        let (failed, old) = (|error| unwritable(path, error), fs::metadata(path).ok());
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(unwritable(path, "it is not a regular file"));
        }
        fs::create_dir_all(folder_of(path)).map_err(failed)?;
        let mut name = prefix(path);
        let digit = |place| char::from_digit(RandomState::new().hash_one(place) as u32 % 36, 36);
        name.push(String::from_iter((0..RANDOM).filter_map(digit)) + SUFFIX);
        let temporary = folder_of(path).join(name);
        let file = File::create_new(&temporary).map_err(failed)?;
        let staged = Self { file, temporary, path: path.into() };
        // The lock tells `sweep` that the writer is alive. Some file systems have neither locks nor
        // permissions.
        _ = staged.file.try_lock();
        _ = old.map(|old| staged.file.set_permissions(old.permissions()));
        let mut output = BufWriter::with_capacity(1 << 16, &staged.file);
        write(&mut output)?;
        output.flush().and_then(|()| staged.file.sync_all()).map_err(failed)?;
        drop(output);
        Ok(staged)
    }

    /// Gives it its name, in place of any file that had it.
    pub fn commit(self) -> Result<()> {
        fs::rename(&self.temporary, &self.path).map_err(|error| unwritable(&self.path, error))?;
        // This makes the new name survive a power cut, where a folder can be opened at all.
        _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // After a commit nothing has this name.
        _ = fs::remove_file(&self.temporary);
    }
}

/// Removes what writers of `path` left behind when they were killed.
pub fn sweep(path: &Path) {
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

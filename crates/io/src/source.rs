//! An open file that entries share.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use lawgrad_ops::Result;
use memmap2::Mmap;

use crate::{disk::open_file, error::unreadable};

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) len: u64,
    file: Mutex<File>,
    mapping: OnceLock<Option<Arc<Mmap>>>,
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Arc<Self>> {
        let (file, len) = open_file(path)?;
        Ok(Arc::new(Self { path: path.into(), len, file: file.into(), mapping: OnceLock::new() }))
    }

    /// Fills `bytes` from `offset` on.
    pub(crate) fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes));
        outcome.map_err(|error| unreadable(&self.path, error))
    }

    /// Its first `most` bytes, or all if there are fewer.
    pub(crate) fn head(&self, most: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(most) as usize];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    /// The whole file in memory, unless the system will not map it.
    #[allow(unsafe_code)]
    pub(crate) fn mapping(&self) -> Option<Arc<Mmap>> {
        let map = || {
            let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the mapping is only read, and this crate replaces files without writing into
            // them. That nothing else changes a mapped file is a stated condition of `Archive`.
            unsafe { Mmap::map(&*file) }.ok().map(Arc::new)
        };
        self.mapping.get_or_init(map).clone()
    }
}

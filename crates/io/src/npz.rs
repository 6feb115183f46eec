//! NumPy's npz: a zip archive of npy files, each named after its array.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use lawgrad_ops::{Error, Result};
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError, write::SimpleFileOptions};

use crate::{
    archive::Contents,
    code,
    disk::{Staged, open_file},
    entry::{Place, byte_len},
    error::{check_claim, fault, malformed, unreadable, unwritable},
    npy,
    opening::PICKLE,
    saving::Named,
};

/// Deflate never expands a byte to more than this many.
const MAX_RATIO: u64 = 1032;

/// An open archive that entries share.
#[derive(Debug)]
pub(crate) struct Zip {
    pub(crate) path: PathBuf,
    archive: Mutex<ZipArchive<BufReader<File>>>,
}

fn damaged(path: &Path, error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => unreadable(path, error),
        _ => malformed(path, error),
    }
}

impl Zip {
    /// Fills `bytes` with member number `index` from `offset` to its end, and checks its checksum.
    pub(crate) fn read(&self, index: usize, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let mut archive = self.archive.lock().unwrap_or_else(PoisonError::into_inner);
        let mut member = archive.by_index(index).map_err(|error| damaged(&self.path, error))?;
        let rest = io::copy(&mut member.by_ref().take(offset), &mut io::sink())
            .and_then(|_| member.read_exact(bytes))
            .and_then(|()| member.read(&mut [0]));
        let error = match rest {
            Ok(0) => return Ok(()),
            Ok(_) => malformed(&self.path, "a member is longer than it claims"),
            Err(error) => unreadable(&self.path, error),
        };
        Err(error.note("member", String::from_utf8_lossy(member.name_raw())))
    }
}

pub(crate) fn open(path: &Path) -> Result<Contents> {
    let (file, len) = open_file(path)?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| match error {
        ZipError::InvalidArchive(cause) => {
            let lack = format_args!("is truncated, or its list of members is damaged: {cause}");
            fault(code::TRUNCATED, path, lack)
        }
        _ => damaged(path, error),
    })?;
    let names = Vec::from_iter(archive.file_names().map(str::to_owned));
    if names.iter().any(|name| name.ends_with("/data.pkl")) {
        return Err(fault(code::UNKNOWN_FORMAT, path, PICKLE));
    }
    let mut found = Vec::new();
    for (index, name) in names.iter().enumerate() {
        // macOS zips a shadow of each file, which holds its attributes.
        let Some(name) = name.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/"))
        else {
            continue;
        };
        let mut member = archive.by_index(index).map_err(|error| damaged(path, error))?;
        let (size, packed) = (member.size(), member.compressed_size());
        let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_RATIO };
        let what = format!("the array {name:?}");
        check_claim(path, &what, packed.into(), len)?;
        check_claim(path, &what, size.into(), packed.saturating_mul(ratio))?;
        found.push((name, index, npy::header(&mut member, size, path, name)?));
    }
    if found.is_empty() && !names.is_empty() {
        return Err(fault(code::UNKNOWN_FORMAT, path, "is a zip archive with no npy file in it"));
    }
    let zip = Arc::new(Zip { path: path.into(), archive: archive.into() });
    let entries = found.into_iter().map(|(name, index, (layout, offset))| {
        let place = Place::Member { zip: zip.clone(), index, offset };
        (name.to_owned(), layout.map(|layout| (layout, place)))
    });
    Ok(Contents { entries: entries.collect(), ..Contents::default() })
}

pub(crate) fn write(path: &Path, tensors: &[Named], compressed: bool) -> Result<Staged> {
    let method = if compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let failed = |error| unwritable(path, error);
    Staged::write(path, |output| {
        let mut zip = ZipWriter::new(output);
        for &(name, tensor) in tensors {
            let large = byte_len(tensor) > i32::MAX as usize;
            let options = SimpleFileOptions::default().compression_method(method).large_file(large);
            zip.start_file(format!("{name}.npy"), options).map_err(failed)?;
            npy::write(&mut zip, tensor, path, name)?;
        }
        zip.finish().map(drop).map_err(failed)
    })
}

//! Checkpoints: safetensors whose metadata holds a version and a checksum.
//!
//! In version 1 the checksum is the CRC-32, as eight hexadecimal digits, of each entry's name and then
//! its bytes, in the order of the names' bytes.

use std::path::Path;

use lawgrad_ops::{Result, Tensor, Tree, tree::Entry};

use crate::{
    Archive,
    archive::Notes,
    code,
    disk::sweep,
    entry::with_bytes,
    error::{fault, located, unreadable},
    opening::open_safetensors,
    safetensors,
    saving::named,
};

const VERSION_KEY: &str = "lawgrad.checkpoint";
const VERSION: &str = "1";
const CHECKSUM_KEY: &str = "lawgrad.crc32";

fn checksum(path: &Path, leaves: &[Entry<Tensor>]) -> Result<String> {
    let (mut tensors, mut hasher) = (named(path, leaves)?, crc32fast::Hasher::new());
    tensors.sort_by_key(|&(name, _)| name);
    for (name, tensor) in tensors {
        hasher.update(name.as_bytes());
        with_bytes(tensor, |bytes| {
            hasher.update(bytes);
            Ok(())
        })?;
    }
    Ok(format!("{:08x}", hasher.finalize()))
}

/// Saves the `state` of a run, such as a model with its optimiser and generator, for [`resume`].
///
/// However the process ends, `path` holds either the last checkpoint or this one. What a killed
/// writer left beside it is removed.
#[track_caller]
pub fn save_checkpoint(path: impl AsRef<Path>, state: &impl Tree<Tensor>) -> Result<()> {
    located(write(path.as_ref(), &state.leaves()))
}

fn write(path: &Path, leaves: &[Entry<Tensor>]) -> Result<()> {
    let notes =
        [("format", "pt"), (VERSION_KEY, VERSION), (CHECKSUM_KEY, &checksum(path, leaves)?)];
    let metadata = Notes::from(notes.map(|(key, value)| (key.into(), value.into())));
    sweep(path);
    safetensors::write(path, &named(path, leaves)?, &metadata)?.commit()
}

/// Replaces `state` with the checkpoint at `path`, and says whether there was one.
///
/// If the file is damaged or is of another model, that is an error and `state` is as it was. Config
/// fields, such as an optimiser's settings, are not in the file: they stay as `state` has them.
#[track_caller]
pub fn resume<S: Tree<Tensor, With<Tensor> = S>>(
    path: impl AsRef<Path>,
    state: &mut S,
) -> Result<bool> {
    let path = path.as_ref();
    let Some(archive) = located(open(path))? else { return Ok(false) };
    let loaded = archive.load(state)?;
    if archive.metadata().get(CHECKSUM_KEY) != Some(&located(checksum(path, &loaded.leaves()))?) {
        return located(Err(fault(code::CHECKSUM, path, "is damaged: its checksum is wrong")));
    }
    *state = loaded;
    Ok(true)
}

fn open(path: &Path) -> Result<Option<Archive>> {
    if !path.try_exists().map_err(|error| unreadable(path, error))? {
        return Ok(None);
    }
    // Training overwrites every tensor, and the next checkpoint replaces the file.
    let archive = Archive::new(path, open_safetensors(path)?).unmapped();
    let lack = match archive.metadata().get(VERSION_KEY) {
        Some(version) if version == VERSION => return Ok(Some(archive)),
        Some(version) => &format!("is a checkpoint of version {version}, and not {VERSION}"),
        None => "holds tensors but is not a checkpoint; read it with load",
    };
    Err(fault(code::NOT_A_CHECKPOINT, path, lack))
}

//! Which reader a path needs. A file's first bytes decide, since the Hugging Face cache keeps files
//! under names with no extension.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lawgrad_ops::{Error, Result};

use crate::{
    archive::Contents,
    code,
    error::{fault, unreadable},
    npy, npz, safetensors, shards,
    source::Source,
};

pub(crate) const PICKLE: &str =
    "is a pickle, which only Python can read; save it again with safetensors.torch.save_file";

/// What is often mistaken for a file of tensors, by its first bytes.
const MISTAKES: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "is a Git LFS pointer; fetch the file with git lfs pull"),
    (b"<", "is a web page; download the file itself"),
    (b"\x1f\x8b", "is compressed with gzip; unpack it"),
    (b"\x80", PICKLE),
    (b"GGUF", "is in the GGUF format; use the model's safetensors"),
    (b"\x89HDF", "is in the HDF5 format; use the model's safetensors"),
];

/// Whether `head` is a length and then a brace. What is too short to tell counts, and is then found
/// to be truncated.
fn is_safetensors(head: &[u8]) -> bool {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    head.get(8).is_none_or(|&byte| byte == b'{' && !head[..8].iter().all(is_text))
}

fn unknown(path: &Path, head: &[u8]) -> Error {
    let mistake = MISTAKES.iter().find(|(start, _)| head.trim_ascii_start().starts_with(start));
    let unknown = "is not safetensors, an index of shards, npy or npz";
    fault(code::UNKNOWN_FORMAT, path, mistake.map_or(unknown, |mistake| mistake.1))
}

/// A file that can only be safetensors: a shard or a checkpoint.
pub(crate) fn open_safetensors(path: &Path) -> Result<Contents> {
    let source = Source::open(path)?;
    let head = source.head(32)?;
    if is_safetensors(&head) { safetensors::open(&source) } else { Err(unknown(path, &head)) }
}

pub(crate) fn open(path: &Path) -> Result<Contents> {
    let path = &if path.is_dir() { weights_in(path)? } else { path.into() };
    let source = Source::open(path)?;
    let head = source.head(32)?;
    if head.starts_with(npy::MAGIC) {
        npy::open(&source)
    } else if path.extension().is_some_and(|end| end == "json") {
        shards::open(&source)
    } else if is_safetensors(&head) {
        safetensors::open(&source)
    } else if head.starts_with(b"PK") {
        npz::open(path)
    } else if head.starts_with(b"{") {
        shards::open(&source)
    } else {
        Err(unknown(path, &head))
    }
}

/// The file of a model's weights in `folder`. Like transformers, it prefers a whole file to shards.
fn weights_in(folder: &Path) -> Result<PathBuf> {
    let usual = ["model.safetensors", "model.safetensors.index.json"].map(|name| folder.join(name));
    if let Some(usual) = usual.into_iter().find(|path| path.is_file()) {
        return Ok(usual);
    }
    let listing = fs::read_dir(folder).map_err(|error| unreadable(folder, error))?.flatten();
    let mut names = Vec::from_iter(listing.filter_map(|file| file.file_name().into_string().ok()));
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    let ending =
        |end| Vec::from_iter(names.iter().map(String::as_str).filter(|x| x.ends_with(end)));
    match (&ending(shards::INDEX)[..], &ending(".safetensors")[..]) {
        ([only], _) | ([], [only]) => Ok(folder.join(only)),
        ([], []) => {
            let error = fault(code::UNKNOWN_FORMAT, folder, "holds no safetensors");
            Err(ending(".bin").first().map_or(error.clone(), |name| error.note(name, PICKLE)))
        }
        ([], several) | (several, _) => {
            let choice = format_args!("holds {}; name one, or their index", several.join(", "));
            Err(fault(code::UNKNOWN_FORMAT, folder, choice))
        }
    }
}

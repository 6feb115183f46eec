//! Writing a tree in the format that a file's name asks for.

use std::{collections::BTreeSet, path::Path};

use lawgrad_ops::{Result, Tensor, Tree, tree::Entry};

use crate::{
    archive::Notes,
    code,
    disk::Staged,
    error::{fault, located},
    npy, npz, safetensors, shards,
};

/// A tensor to write, under its name.
pub(crate) type Named<'a> = (&'a str, &'a Tensor);

/// What transformers puts in a shard by default.
const SHARD_BYTES: u64 = 5_000_000_000;

/// Writes each leaf of `tree` under its path, and replaces any old file only when the new one is whole.
///
/// | The name ends in | Format |
/// | --- | --- |
/// | `.safetensors` | Safetensors |
/// | `.safetensors.index.json` | That index, and beside it `NAME-00001-of-00002.safetensors` and so on |
/// | `.npz` | NumPy's archive |
/// | `.npy` | NumPy's single array, for a tree of one leaf |
#[track_caller]
pub fn save(path: impl AsRef<Path>, tree: &impl Tree<Tensor>) -> Result<()> {
    Save::new().write(path, tree)
}

/// [`save`] with options. One that the format lacks is an error.
#[derive(Clone, Debug, Default)]
pub struct Save {
    metadata: Notes,
    shard_bytes: Option<u64>,
    compressed: bool,
}

impl Save {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// For safetensors: text to keep in the header. Unless it is set, `format` is `pt`, which
    /// transformers asks for.
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// For an index: the most bytes of data in a shard of more than one tensor. The default is 5 GB.
    #[must_use]
    pub fn shard_bytes(self, most: u64) -> Self {
        Self { shard_bytes: Some(most), ..self }
    }

    /// For npz: deflates each array, as `savez_compressed` does.
    #[must_use]
    pub fn compressed(self) -> Self {
        Self { compressed: true, ..self }
    }

    /// Saves `tree` at `path`.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, tree: &impl Tree<Tensor>) -> Result<()> {
        located(self.write_leaves(path.as_ref(), &tree.leaves()))
    }

    fn write_leaves(&self, path: &Path, leaves: &[Entry<Tensor>]) -> Result<()> {
        let (tensors, name) = (named(path, leaves)?, path.file_name().unwrap_or_default());
        let name = name.to_string_lossy();
        let lower = name.to_ascii_lowercase();
        let endings = [shards::INDEX, ".safetensors", ".npz", ".npy"];
        let Some(ending) = endings.into_iter().find(|ending| lower.ends_with(ending)) else {
            let rule = format_args!("needs a name that ends in one of {}", endings.join(", "));
            return Err(fault(code::UNKNOWN_FORMAT, path, rule));
        };
        for (given, option, needs) in [
            (!self.metadata.is_empty(), "metadata", ".safetensors"),
            (self.shard_bytes.is_some(), "shards", shards::INDEX),
            (self.compressed, "compression", ".npz"),
        ] {
            if given && !ending.starts_with(needs) {
                let lack =
                    format_args!("cannot have {option}, which needs a name ending in {needs}");
                return Err(fault(code::UNSUITED, path, lack));
            }
        }
        let mut metadata = self.metadata.clone();
        metadata.entry("format".into()).or_insert("pt".into());
        match (ending, &tensors[..]) {
            (shards::INDEX, _) => {
                let stem = &name[..name.len() - ending.len()];
                let most = self.shard_bytes.unwrap_or(SHARD_BYTES);
                let staged = shards::write(path, stem, &tensors, &metadata, most)?;
                staged.into_iter().try_for_each(Staged::commit)
            }
            (".safetensors", _) => safetensors::write(path, &tensors, &metadata)?.commit(),
            (".npz", _) => npz::write(path, &tensors, self.compressed)?.commit(),
            (_, &[(name, tensor)]) => {
                Staged::write(path, |output| npy::write(output, tensor, path, name))?.commit()
            }
            _ => {
                let lack = format_args!("can hold one tensor and not {}; save npz", tensors.len());
                Err(fault(code::UNSUITED, path, lack))
            }
        }
    }
}

/// Each leaf under its path. Keys with dots in them can make two paths equal, which is refused.
pub(crate) fn named<'a>(path: &Path, leaves: &'a [Entry<Tensor>]) -> Result<Vec<Named<'a>>> {
    let mut seen = BTreeSet::new();
    match leaves.iter().find(|entry| !seen.insert(&entry.path)) {
        Some(twin) => {
            Err(fault(code::NAME, path, format_args!("cannot hold two entries {:?}", twin.path)))
        }
        None => Ok(leaves.iter().map(|entry| (entry.path.as_str(), entry.leaf)).collect()),
    }
}

//! Safetensors in several files, with a JSON index whose `weight_map` gives each entry's file.

use std::{
    collections::{BTreeMap, btree_map},
    io::Write,
    path::{Component, Path},
};

use lawgrad_ops::Result;
use serde_json::{Value, json};

use crate::{
    archive::{Contents, Notes},
    code,
    disk::{Staged, folder_of},
    entry::byte_len,
    error::{fault, malformed, unwritable},
    opening::open_safetensors,
    safetensors,
    saving::Named,
    source::Source,
};

/// How the name of an index ends.
pub(crate) const INDEX: &str = ".safetensors.index.json";

/// The index of the largest models is a tenth of this.
const MAX_INDEX: u64 = 100_000_000;

pub(crate) fn open(source: &Source) -> Result<Contents> {
    let path = &source.path;
    if source.len > MAX_INDEX {
        return Err(malformed(path, format_args!("an index has at most {MAX_INDEX} bytes")));
    }
    let text = source.head(MAX_INDEX)?;
    let index: Value = serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text))
        .map_err(|error| malformed(path, format_args!("as JSON in UTF-8, {error}")))?;
    let Some(files) = index["weight_map"].as_object() else {
        return Err(malformed(path, "an index of shards needs a weight_map"));
    };
    let (mut shards, mut contents) = (BTreeMap::new(), Contents::default());
    for (name, file) in files {
        let inside = |file: &&str| {
            let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            Path::new(file).components().all(plain)
        };
        let Some(file) = file.as_str().filter(inside) else {
            let rule =
                format_args!("the shard of {name:?} is {file}, and not a file in its folder");
            return Err(malformed(path, rule));
        };
        let shard = match shards.entry(file) {
            btree_map::Entry::Occupied(shard) => shard.into_mut(),
            btree_map::Entry::Vacant(place) => {
                let shard = folder_of(path).join(file);
                if !shard.is_file() {
                    let lack = format_args!("names the shard {file:?}, which is missing");
                    return Err(fault(code::SHARD, path, lack));
                }
                place.insert(open_safetensors(&shard)?)
            }
        };
        let Some(entry) = shard.entries.remove(name) else {
            let lack = format_args!("puts {name:?} in the shard {file:?}, which lacks it");
            return Err(fault(code::SHARD, path, lack));
        };
        contents.entries.insert(name.clone(), entry);
    }
    contents.metadata.extend(shards.into_values().flat_map(|shard| shard.metadata));
    Ok(contents)
}

/// Shards of at most `most` bytes of data, or of one larger tensor, and then their index.
pub(crate) fn write(
    path: &Path,
    stem: &str,
    tensors: &[Named],
    metadata: &Notes,
    most: u64,
) -> Result<Vec<Staged>> {
    let (mut shards, mut filled, mut total) = (Vec::<Vec<Named>>::new(), 0u64, 0u64);
    for &(name, tensor) in tensors {
        let bytes = byte_len(tensor) as u64;
        (filled, total) = (filled.saturating_add(bytes), total.saturating_add(bytes));
        match shards.last_mut() {
            Some(shard) if filled <= most => shard.push((name, tensor)),
            _ => {
                shards.push(vec![(name, tensor)]);
                filled = bytes;
            }
        }
    }
    let (mut staged, mut files) = (Vec::new(), BTreeMap::new());
    for (number, shard) in (1..).zip(&shards) {
        let file = format!("{stem}-{number:05}-of-{:05}.safetensors", shards.len());
        staged.push(safetensors::write(&path.with_file_name(&file), shard, metadata)?);
        files.extend(shard.iter().map(|&(name, _)| (name, file.clone())));
    }
    let index = json!({ "metadata": { "total_size": total }, "weight_map": files });
    staged.push(Staged::write(path, |output| {
        writeln!(output, "{index:#}").map_err(|error| unwritable(path, error))
    })?);
    Ok(staged)
}

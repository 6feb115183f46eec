//! Files that are cut short or changed.

use std::{fs, path::PathBuf};

use lawgrad_io::{Archive, Save, code, resume, save_checkpoint};
use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_ops::{DType, Tensor};
use tempfile::TempDir;

use crate::formats;

pub(crate) fn laws() -> Vec<Law> {
    let formats = formats().into_iter().chain([("a.npy", Save::new())]);
    vec![
        Law::exhaustive(
            "truncation_refused",
            "A file that is cut short is refused by name when it is opened.",
            "every length of a small file in each format, and of a shard",
            formats,
            truncation_refused,
        ),
        Law::sampled(
            "damage_total",
            "A file with changed bytes loads or is refused, and never panics.",
            damage_total,
        ),
        Law::sampled(
            "checkpoint_damage_found",
            "A checkpoint with a changed byte is refused and leaves the state, or else is what was saved.",
            checkpoint_damage_found,
        ),
    ]
}

fn pair() -> Check<[Tensor; 2]> {
    Ok([Tensor::arange(DType::F32, 12)?.reshape([3, 4])?, Tensor::arange(DType::I64, 3)?])
}

/// Saves a small tree. Gives the folder, the path to open, and the file that holds tensors.
fn saved(name: &str, options: &Save) -> Check<(TempDir, PathBuf, PathBuf)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(name);
    options.write(&path, &pair()?[..if name.ends_with("npy") { 1 } else { 2 }].to_vec())?;
    let file = if name.ends_with("json") { "a-00002-of-00002.safetensors" } else { name };
    let file = folder.path().join(file);
    Ok((folder, path, file))
}

fn truncation_refused((name, options): (&str, Save)) -> Check {
    let (_folder, path, file) = saved(name, &options)?;
    let handle = fs::File::options().write(true).open(&file)?;
    for len in (0..handle.metadata()?.len()).rev() {
        handle.set_len(len)?;
        let error = Archive::open(&path).err().ok_or(format!("{len} bytes were opened"))?;
        ensure_eq!(error.code(), code::TRUNCATED, "at {len} bytes, {error}");
        ensure!(error.message().starts_with(&*file.to_string_lossy()), "{error}");
    }
    Ok(())
}

fn change(source: &mut Source, file: &PathBuf, count: usize) -> Check {
    let mut bytes = fs::read(file)?;
    for _ in 0..count {
        let (at, any) = (source.int(0..bytes.len()), source.int(0..=u8::MAX));
        bytes[at] = source.pick(&[any, 0, 0xff, b'9', b'-', b'[', b'(']);
        source.note("at, byte", (at, bytes[at]));
    }
    Ok(fs::write(file, bytes)?)
}

fn damage_total(source: &mut Source) -> Check {
    let (name, options) = source.pick(&[&formats()[..], &[("a.npy", Save::new())]].concat());
    let (_folder, path, file) = saved(source.note("name", name), &options)?;
    let (file, count) = (source.pick(&[&file, &path]), source.int(1..=3));
    change(source, file, count)?;
    if let Err(error) = Archive::open(&path).and_then(|archive| archive.tensors()) {
        ensure!((code::UNKNOWN_FORMAT..=code::SHARD).contains(&error.code()), "{error}");
    }
    Ok(())
}

fn checkpoint_damage_found(source: &mut Source) -> Check {
    let (folder, saved) = (tempfile::tempdir()?, pair()?);
    let (path, fresh) = (folder.path().join("run"), [saved[0].ones_like()?, saved[1].ones_like()?]);
    save_checkpoint(&path, &saved)?;
    change(source, &path, 1)?;
    let mut state = fresh.clone();
    let expected = if resume(&path, &mut state).is_ok() { saved } else { fresh };
    ensure_eq!(state, expected);
    Ok(())
}

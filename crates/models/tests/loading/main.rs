//! Finding, downloading and reading a model's files. The hub here is a server that each test starts.

mod checkpoints;
mod configs;
mod hub;
mod server;

use std::{
    fs,
    path::{Path, PathBuf},
};

use lawgrad_ops::Error;
use serde_json::Value as Json;
use tempfile::TempDir;

fn tiny(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// A copy of the tiny model `name`, in whose `file` the fields of `changes` are set.
fn changed(name: &str, file: &str, changes: Json) -> TempDir {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
        }
    }
    let folder = tempfile::tempdir().unwrap();
    copy(&tiny(name), folder.path());
    let path = folder.path().join(file);
    let mut fields: Json =
        serde_json::from_slice(&fs::read(&path).unwrap_or(b"{}".into())).unwrap();
    match changes {
        Json::Object(changes) => fields.as_object_mut().unwrap().extend(changes),
        whole => fields = whole,
    }
    fs::write(path, fields.to_string()).unwrap();
    folder
}

/// Asserts that `outcome` is an error with `code`, which says `words`.
#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, code: u16, words: &str) {
    let Err(error) = outcome else { panic!("it was not refused with {words:?}") };
    assert!(
        error.code() == code && error.to_string().contains(words),
        "not {code}, {words:?}: {error}"
    );
    assert!(error.location().is_some_and(|place| place.file().contains("tests")), "{error}");
}

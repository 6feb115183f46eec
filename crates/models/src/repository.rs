//! The files of one model, wherever they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Component, Path, PathBuf},
};

use lawgrad_io::Archive;
use lawgrad_ops::{Error, Result};

use crate::{
    Config, Hub, code,
    error::located,
    hub::{Name, Snapshot},
};

pub(crate) const CONFIG: &str = "config.json";

/// A model's files: a folder, or a repository on the Hugging Face Hub. A file of the second is taken
/// from the cache that Python's libraries use, or downloaded into it when it is first asked for.
///
/// It prints as the name that it was opened by.
#[derive(Debug)]
pub struct Repository {
    name: String,
    place: Place,
    config: Config,
}

#[derive(Debug)]
enum Place {
    Folder(PathBuf),
    Hub(Box<Snapshot>),
}

impl Repository {
    /// The folder `name` if there is one, and otherwise the repository `owner/model` or
    /// `owner/model@revision`, on the hub that the environment describes.
    #[track_caller]
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(name, &Hub::from_env())
    }

    /// As [`open`](Self::open), with the settings of `hub`.
    #[track_caller]
    pub fn open_with(name: impl AsRef<Path>, hub: &Hub) -> Result<Self> {
        let path = name.as_ref();
        located(|| {
            let name = path.display().to_string();
            let unknown = |fault: &str, help: &str| {
                Err(Error::new(code::UNKNOWN_MODEL, format_args!("{name:?} {fault}"))
                    .note("help", help))
            };
            let place = match Name::parse(&name) {
                _ if path.is_dir() => Place::Folder(path.into()),
                _ if path.exists() => {
                    return unknown("is a file", "name the folder that holds config.json");
                }
                Some(name) => Place::Hub(Box::new(Snapshot::open(hub, name)?)),
                None => {
                    let help = "name a folder that holds config.json, or a model such as openai-community/gpt2";
                    return unknown("is neither a folder nor the name of a model on the hub", help);
                }
            };
            let repository = Self { name, place, config: Config::default() };
            Ok(Self { config: Config::read(&repository.file(CONFIG)?)?, ..repository })
        })
    }

    /// Its `config.json`.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Where its file `name` is, if it has one.
    #[track_caller]
    pub fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        located(|| self.fetch(name, false))
    }

    /// Where its file `name` is.
    #[track_caller]
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        located(|| self.fetch(name, true)?.ok_or_else(|| self.lacks(name)))
    }

    /// If the file is `needed`, it is an error not to know whether it exists.
    fn fetch(&self, name: &str, needed: bool) -> Result<Option<PathBuf>> {
        // Some names come from the model's own files.
        if name.is_empty()
            || !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        {
            let rule = format_args!("{name:?} is not the name of a file within {self}");
            return Err(Error::new(code::MISSING_FILE, rule));
        }
        match &self.place {
            Place::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.is_file())),
            Place::Hub(snapshot) => snapshot.file(name, needed),
        }
    }

    fn lacks(&self, name: &str) -> Error {
        let error = Error::new(code::MISSING_FILE, format_args!("{self} has no {name}"));
        let help = match name {
            CONFIG => {
                "name a model as save_pretrained writes it; adapters and GGUF files are not read"
            }
            "tokenizer.json" => {
                "load the tokenizer in transformers, and save it there with save_pretrained"
            }
            "model.safetensors" => {
                "pickles are not read; load the model in transformers, and save it with save_pretrained"
            }
            _ => return error,
        };
        error.note("help", help)
    }

    /// The JSON object in its file `name`, if it has one.
    pub(crate) fn settings(&self, name: &str) -> Result<Option<Config>> {
        self.find(name)?.map(|path| Config::read(&path)).transpose()
    }

    /// Its safetensors, whole or in shards.
    #[track_caller]
    pub fn weights(&self) -> Result<Archive> {
        const WHOLE: &str = "model.safetensors";
        located(|| {
            if let Some(whole) = self.find(WHOLE)? {
                return Archive::open(whole);
            }
            let Some(index) = self.find("model.safetensors.index.json")? else {
                return Archive::open(self.file(WHOLE)?);
            };
            let shards: BTreeMap<String, String> = Config::read(&index)?.required("weight_map")?;
            for shard in BTreeSet::from_iter(shards.values()) {
                self.file(shard)?;
            }
            Archive::open(index)
        })
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

//! The Hugging Face cache, laid out as `huggingface_hub` lays it out. In a repository's folder:
//!
//! | Path | Holds |
//! | --- | --- |
//! | `refs/REVISION` | The commit of a branch or tag |
//! | `blobs/ETAG` | A file's bytes |
//! | `snapshots/COMMIT/FILE` | A link to its blob |
//! | `.no_exist/COMMIT/FILE` | Nothing: the commit has no such file |
//! | `trees/COMMIT.json` | All the files of a commit, if Python has listed them |

#[cfg(feature = "hub")]
mod download;
mod settings;

use std::{fmt, fs, path::PathBuf, sync::OnceLock};

use lawgrad_ops::{Error, Result};

pub use self::settings::Hub;
use crate::{Config, code};

/// A repository and one of its revisions. Both are safe in a path and in a URL.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    repository: String,
    revision: String,
}

fn is_plain(part: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && part.len() <= 128
        && part.chars().all(is_allowed)
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Name {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (repository, revision) = text.split_once('@').unwrap_or((text, "main"));
        let plain = repository.split('/').chain(revision.split('/')).all(is_plain);
        // Two hyphens stand for the slash in the cache.
        let fits = plain && repository.split('/').count() <= 2 && !repository.contains("--");
        fits.then(|| Self { repository: repository.into(), revision: revision.into() })
    }

    fn folder(&self) -> String {
        format!("models--{}", self.repository.replace('/', "--"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository)?;
        if self.revision == "main" { Ok(()) } else { write!(f, "@{}", self.revision) }
    }
}

/// One commit of a repository, so that all its files belong together.
#[derive(Debug)]
pub(crate) struct Snapshot {
    hub: Hub,
    name: Name,
    root: PathBuf,
    commit: String,
    /// Whether the commit came from the cache, which may then hold all that is needed.
    was_cached: bool,
    /// Why the hub was not reached, so that nobody waits for it twice.
    unreachable: OnceLock<Error>,
}

impl Snapshot {
    /// The commit that the cache has for `name`, or else the hub's.
    pub(crate) fn open(hub: &Hub, name: Name) -> Result<Self> {
        let root = hub.cache.join(name.folder());
        let noted = fs::read_to_string(root.join("refs").join(&name.revision)).unwrap_or_default();
        let commit = [&name.revision, noted.trim()].into_iter().find(|text| is_commit(text));
        let (was_cached, commit) = (commit.is_some(), commit.unwrap_or_default().to_owned());
        let mut snapshot =
            Self { hub: hub.clone(), name, root, commit, was_cached, unreachable: OnceLock::new() };
        if !was_cached {
            snapshot.commit = snapshot.online(None, || snapshot.resolve())?;
        }
        Ok(snapshot)
    }

    fn path(&self, area: &str, file: &str) -> PathBuf {
        self.root.join(area).join(&self.commit).join(file)
    }

    /// Whether the commit has `file`, if the cache knows.
    fn has(&self, file: &str) -> Option<bool> {
        if self.path(".no_exist", file).is_file() {
            return Some(false);
        }
        let tree = Config::read(&self.root.join(format!("trees/{}.json", self.commit))).ok()?;
        Some(tree.field("files")?.as_object()?.contains_key(file))
    }

    /// Where `file` is, unless the commit has none. With no hub to ask, one that is not `needed` and
    /// of which the cache knows nothing is taken not to exist, as Python takes it.
    pub(crate) fn file(&self, file: &str, needed: bool) -> Result<Option<PathBuf>> {
        let path = self.path("snapshots", file);
        if path.is_file() {
            return Ok(Some(path));
        }
        let exists = self.has(file);
        if exists == Some(false) {
            return Ok(None);
        }
        let may_guess = !needed && exists.is_none() && self.was_cached;
        match self.online(Some(file), || self.download(file)) {
            Err(error)
                if may_guess
                    && (error.code() == code::OFFLINE || self.unreachable.get().is_some()) =>
            {
                Ok(None)
            }
            outcome => outcome.map(|found| found.then_some(path)),
        }
    }

    /// What `request` gets for the repository or its `file`, if the hub may be asked.
    fn online<T>(&self, file: Option<&str>, request: impl FnOnce() -> Result<T>) -> Result<T> {
        let (reason, help) = match (cfg!(feature = "hub"), self.hub.offline) {
            (true, false) => {
                return self.unreachable.get().map_or_else(request, |error| Err(error.clone()));
            }
            (true, true) => {
                ("offline mode is on", "unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE for one run")
            }
            (false, _) => ("this build cannot download", "turn on the feature hub"),
        };
        let rule = match file {
            Some(file) => format!("{file} of {} is not in the cache, and {reason}", self.name),
            None => format!("{} is not a folder and is not in the cache, and {reason}", self.name),
        };
        let error = Error::new(code::OFFLINE, rule).note("cache", self.hub.cache.display());
        Err(error.note("help", format_args!("{help}, or name a folder that holds the model")))
    }
}

/// [`Snapshot::online`] refuses before it calls these.
#[cfg(not(feature = "hub"))]
impl Snapshot {
    fn resolve(&self) -> Result<String> {
        Ok(String::new())
    }

    fn download(&self, _: &str) -> Result<bool> {
        Ok(false)
    }
}

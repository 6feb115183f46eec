//! Where the hub and its cache are.

use std::{env, fmt, fs, path::PathBuf, time::Duration};

/// The settings of the Hugging Face Hub and its cache. Each field names the environment variable
/// that [`from_env`](Self::from_env) reads it from.
#[derive(Clone, PartialEq, Eq)]
pub struct Hub {
    /// `HF_HUB_CACHE`, or else `hub` in `HF_HOME`, which is `~/.cache/huggingface` unless
    /// `XDG_CACHE_HOME` moves it.
    pub cache: PathBuf,
    /// `HF_ENDPOINT`: the address of the hub or of a mirror.
    pub endpoint: String,
    /// `HF_TOKEN`, or else the file `HF_TOKEN_PATH`, or else `token` in `HF_HOME`. It is sent only to
    /// the endpoint. `HF_HUB_DISABLE_IMPLICIT_TOKEN` leaves it out.
    pub token: Option<String>,
    /// `HF_HUB_OFFLINE` or `TRANSFORMERS_OFFLINE`: use the cache alone.
    pub offline: bool,
    /// Whether downloads show on standard error. `HF_HUB_DISABLE_PROGRESS_BARS` turns it off.
    pub progress: bool,
    /// `HF_HUB_ETAG_TIMEOUT`: how long to wait for an answer about a file, by default 10 s.
    pub answer_timeout: Duration,
    /// `HF_HUB_DOWNLOAD_TIMEOUT`: how long a download may stall, by default 10 s.
    pub download_timeout: Duration,
}

impl Hub {
    /// The settings that this process's environment gives.
    pub fn from_env() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    /// The settings for an environment in which `variable` gives the value of each name.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name: &str| variable(name).filter(|value| !value.is_empty());
        let flag = |name| {
            text(name).is_some_and(|x| ["1", "ON", "YES", "TRUE"].contains(&&*x.to_uppercase()))
        };
        let seconds =
            |name| Duration::from_secs(text(name).and_then(|x| x.parse().ok()).unwrap_or(10));
        let user = text("HOME").map(PathBuf::from).or_else(env::home_dir).unwrap_or_default();
        let path = |name| {
            let path = PathBuf::from(text(name)?);
            Some(path.strip_prefix("~").map_or(path.clone(), |rest| user.join(rest)))
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| user.join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
        let stored =
            || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
        let token = || text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(stored);
        let token = if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") { None } else { token() };
        Self {
            cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or_else(|| home.join("hub")),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            offline: flag("HF_HUB_OFFLINE") || flag("TRANSFORMERS_OFFLINE"),
            progress: !flag("HF_HUB_DISABLE_PROGRESS_BARS"),
            answer_timeout: seconds("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
        }
    }
}

/// It leaves out the token.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Hub");
        fields.field("cache", &self.cache).field("endpoint", &self.endpoint);
        fields.field("offline", &self.offline).finish_non_exhaustive()
    }
}

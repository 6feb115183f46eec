//! Asking the hub about a file, and downloading it into the cache.

use std::{
    fmt::Display,
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use lawgrad_ops::{Error, Result};
use ureq::{
    Agent, Body,
    http::{Method, Request, Response},
    tls::{RootCerts, TlsConfig},
};

use super::{Snapshot, is_commit, is_plain};
use crate::{code, error::system, repository::CONFIG};

/// The most redirects that one request follows.
const REDIRECTS: usize = 10;

/// How many attempts in a row may add nothing to a download.
const ATTEMPTS: usize = 3;

/// A shorter download is over too soon to announce.
const WORTH_SHOWING: u64 = 1 << 20;

/// What the hub says about a file.
struct Listing {
    commit: String,
    etag: String,
    size: Option<u64>,
}

fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// `path`, once its folder exists.
fn prepared(path: PathBuf) -> Result<PathBuf> {
    let folder = path.parent().unwrap_or(&path);
    let help = "set HF_HOME to a folder that you can write to";
    fs::create_dir_all(folder).map_err(|error| system(folder, "made", error).note("help", help))?;
    Ok(path)
}

/// `name` as it stands in a URL, with each of `kept` left as it is.
fn escaped(name: &str, kept: &str) -> String {
    let escape = |byte: u8| match char::from(byte) {
        c if c.is_ascii_alphanumeric() || "._-".contains(c) || kept.contains(c) => c.to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}

impl Snapshot {
    /// The revision's commit, which is noted in the cache.
    pub(super) fn resolve(&self) -> Result<String> {
        let listing = self
            .ask(&self.name.revision, CONFIG)?
            .ok_or_else(|| self.unknown("has no config.json for it"))?;
        let path = prepared(self.root.join("refs").join(&self.name.revision))?;
        let _lock = self.lock("refs")?;
        let draft = self.root.join("ref.incomplete");
        let written = fs::write(&draft, &listing.commit).and_then(|()| fs::rename(&draft, &path));
        written.map(|()| listing.commit).map_err(|error| system(&path, "written", error))
    }

    /// Brings `file` into the cache, and says whether the commit has it.
    pub(super) fn download(&self, file: &str) -> Result<bool> {
        let Some(listing) = self.ask(&self.commit, file)? else {
            // The mark only saves a request, so a cache that cannot be written does without it.
            _ = prepared(self.path(".no_exist", file)).map(File::create);
            return Ok(false);
        };
        let blob = prepared(self.root.join("blobs").join(&listing.etag))?;
        let place = prepared(self.path("snapshots", file))?;
        let _lock = self.lock(&listing.etag)?;
        if place.is_file() {
            return Ok(true);
        }
        if !blob.is_file() {
            self.fetch(file, listing.size, &blob)?;
        }
        // A link whose blob was deleted may be in the way.
        _ = fs::remove_file(&place);
        let up = "../".repeat(Path::new(file).components().count() + 1);
        let linked = symlink(&format!("{up}blobs/{}", listing.etag), &place)
            .or_else(|_| fs::rename(&blob, &place));
        linked.map(|()| true).map_err(|error| system(&place, "written", error))
    }

    /// Waits until no other process, Python's included, works on `subject`.
    fn lock(&self, subject: &str) -> Result<File> {
        let path =
            prepared(self.hub.cache.join(format!(".locks/{}/{subject}.lock", self.name.folder())))?;
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let locked = file.and_then(|file| match file.lock() {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(error),
            _ => Ok(file),
        });
        locked.map_err(|error| system(&path, "locked", error))
    }

    fn endpoint(&self) -> &str {
        self.hub.endpoint.trim_end_matches('/')
    }

    /// The hub's answer about `file`, from the byte `start` on if its bytes are wanted. Without them,
    /// a redirect to another host is the answer, since only the hub knows the commit.
    fn request(&self, revision: &str, file: &str, start: Option<u64>) -> Result<Response<Body>> {
        let wait =
            if start.is_some() { self.hub.download_timeout } else { self.hub.answer_timeout };
        let wait = Some(wait.min(Duration::from_secs(86_400)));
        #[allow(
            deprecated,
            reason = "the other provider adds only post-quantum key exchange, and takes minutes to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("lawgrad/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(wait)
            .timeout_connect(wait)
            .timeout_per_read(wait)
            .timeout_per_write(wait)
            .build()
            .new_agent();

        let (hub, repository) = (format!("{}/", self.endpoint()), &self.name.repository);
        let mut url =
            format!("{hub}{repository}/resolve/{}/{}", escaped(revision, ""), escaped(file, "/"));
        for _ in 0..REDIRECTS {
            let method = if start.is_some() { Method::GET } else { Method::HEAD };
            let mut request =
                Request::builder().method(method).uri(&url).header("accept-encoding", "identity");
            if let Some(token) = self.hub.token.as_ref().filter(|_| url.starts_with(&hub)) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if let Some(start) = start.filter(|&start| start > 0) {
                request = request.header("range", format!("bytes={start}-"));
            }
            let request = request.body(()).map_err(|error| self.unreached(error))?;
            let origin = request.uri().scheme_str().zip(request.uri().authority());
            let origin =
                origin.map(|(scheme, host)| format!("{scheme}://{host}")).unwrap_or_default();
            let response = agent.run(request).map_err(|error| self.unreached(error))?;
            url = match header(&response, "location").filter(|_| response.status().is_redirection())
            {
                _ if start.is_none() && header(&response, "x-linked-etag").is_some() => {
                    return Ok(response);
                }
                Some(path) if path.starts_with('/') => origin + path,
                Some(elsewhere) => elsewhere.to_owned(),
                None => return Ok(response),
            };
        }
        Err(self.odd(file, "redirects without end"))
    }

    /// What the hub says about `file`, unless it has none.
    fn ask(&self, revision: &str, file: &str) -> Result<Option<Listing>> {
        let response = self.request(revision, file, None);
        let response = response.inspect_err(|error| {
            if error.code() == code::NETWORK {
                _ = self.unreachable.set(error.clone());
            }
        })?;
        let status = response.status();
        match (status.as_u16(), header(&response, "x-error-code")) {
            (_, Some("RevisionNotFound")) => return Err(self.unknown("has no such revision")),
            (_, Some("GatedRepo")) => {
                let help =
                    "accept its terms on the hub, and set HF_TOKEN to a token of that account";
                return Err(Error::new(code::HUB, format_args!("{} is gated", self.name))
                    .note("help", help));
            }
            (401 | 403, _) | (_, Some("RepoNotFound")) => {
                return Err(self.unknown("has no such public model"));
            }
            (404, _) => return Ok(None),
            (400.., _) => return Err(self.odd(file, format_args!("answers {status}"))),
            _ => {}
        }
        let etag = header(&response, "x-linked-etag").or(header(&response, "etag"));
        let etag = etag
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'))
            .filter(|x| is_plain(x));
        let commit = header(&response, "x-repo-commit").filter(|commit| is_commit(commit));
        let (Some(commit), Some(etag)) = (commit, etag) else {
            return Err(self.odd(file, "names no commit and tag"));
        };
        let own = header(&response, "content-length").filter(|_| status.is_success());
        let size = header(&response, "x-linked-size").or(own).and_then(|size| size.parse().ok());
        Ok(Some(Listing { commit: commit.into(), etag: etag.into(), size }))
    }

    /// Downloads `file` beside `blob`, going on from any earlier attempt, and renames it when whole.
    fn fetch(&self, file: &str, size: Option<u64>, blob: &Path) -> Result<()> {
        let path = blob.with_added_extension("incomplete");
        let unwritable = |error| system(&path, "written", error);
        let mut part =
            OpenOptions::new().create(true).append(true).open(&path).map_err(unwritable)?;
        let held = |part: &File| part.metadata().map(|part| part.len()).map_err(unwritable);
        if size.is_none_or(|size| held(&part).is_ok_and(|held| held >= size)) {
            part.set_len(0).map_err(unwritable)?;
        }
        let bar = self.progress(file, size);
        let (mut furthest, mut stalls) = (held(&part)?, 0);
        let outcome = loop {
            let start = held(&part)?;
            match self.receive(file, start, size, (&mut part, &path), &bar) {
                Err(error) if error.code() == code::NETWORK => {
                    let reached = held(&part)?;
                    stalls = if reached > furthest { 0 } else { stalls + 1 };
                    furthest = furthest.max(reached);
                    if stalls == ATTEMPTS {
                        break Err(error);
                    }
                }
                outcome => break outcome,
            }
        };
        bar.finish_and_clear();
        outcome?;
        part.sync_all().map_err(unwritable)?;
        drop(part);
        fs::rename(&path, blob).map_err(unwritable)
    }

    /// Adds the rest of `file` to `part`, which has `start` of its `size` bytes.
    fn receive(
        &self,
        file: &str,
        mut start: u64,
        size: Option<u64>,
        (part, path): (&mut File, &Path),
        bar: &ProgressBar,
    ) -> Result<()> {
        let unwritable = |error| system(path, "written", error);
        let broken = |cause: &dyn Display| {
            let rule = format_args!("the download of {file} of {} broke off: {cause}", self.name);
            Error::new(code::NETWORK, rule)
                .note("help", "run again, and it goes on from where it stopped")
        };
        let response = self.request(&self.commit, file, Some(start))?;
        let range = header(&response, "content-range").unwrap_or_default();
        match response.status() {
            status if status == 206 && range.starts_with(&format!("bytes {start}-")) => {}
            status if status == 200 => {
                part.set_len(0).map_err(unwritable)?;
                start = 0;
            }
            status if status.is_server_error() => return Err(broken(&status)),
            status => return Err(self.odd(file, format_args!("answers {status}"))),
        }
        bar.set_position(start);
        bar.reset_eta();
        let (mut body, mut buffer, mut held) =
            (response.into_body().into_reader(), vec![0; 1 << 18], start);
        loop {
            let count = body.read(&mut buffer).map_err(|error| broken(&error))?;
            held += count as u64;
            match size {
                Some(size) if held > size => {
                    part.set_len(0).map_err(unwritable)?;
                    return Err(self.odd(
                        file,
                        format_args!("sends more than the {size} bytes that it lists"),
                    ));
                }
                Some(size) if count == 0 && held < size => {
                    return Err(broken(&"the connection closed"));
                }
                _ if count == 0 => return Ok(()),
                _ => part.write_all(&buffer[..count]).map_err(unwritable)?,
            }
            bar.set_position(held);
        }
    }

    /// A line on standard error, and under it a bar if that is a terminal.
    fn progress(&self, file: &str, size: Option<u64>) -> ProgressBar {
        let Some(size) = size.filter(|&size| self.hub.progress && size >= WORTH_SHOWING) else {
            return ProgressBar::hidden();
        };
        _ = writeln!(io::stderr(), "downloading {file} of {} ({})", self.name, HumanBytes(size));
        let style = ProgressStyle::with_template(
            "{wide_bar} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left",
        );
        ProgressBar::new(size).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
    }

    fn unreached(&self, cause: impl Display) -> Error {
        let rule = format_args!(
            "{} needs a download, but {} cannot be reached: {cause}",
            self.name,
            self.endpoint()
        );
        let help =
            "check the network, HTTPS_PROXY and HF_ENDPOINT, or name a folder that holds the model";
        Error::new(code::NETWORK, rule).note("help", help)
    }

    fn unknown(&self, fault: &str) -> Error {
        let rule = format_args!("{} is not a folder, and {} {fault}", self.name, self.endpoint());
        Error::new(code::UNKNOWN_MODEL, rule)
            .note("help", "check the name; for a private model, set HF_TOKEN")
    }

    fn odd(&self, file: &str, fault: impl Display) -> Error {
        let rule = format_args!("asked for {file} of {}, {} {fault}", self.name, self.endpoint());
        Error::new(code::HUB, rule)
            .note("help", "try again later, and check HF_ENDPOINT and any proxy")
    }
}

#[cfg(unix)]
fn symlink(target: &str, place: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, place)
}

/// Windows lets few users make links, so there the file itself moves, as it does under Python.
#[cfg(not(unix))]
fn symlink(_: &str, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

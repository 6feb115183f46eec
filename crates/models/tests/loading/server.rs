//! A hub on this machine, which serves the tiny models as `tiny/NAME`.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use crate::tiny;

pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Default)]
pub(crate) struct State {
    /// The head of each request, in lower case.
    pub(crate) requests: Vec<String>,
    /// What to answer in place of anything else. The empty text closes the connection.
    pub(crate) answer: Option<String>,
    /// How many more bytes of safetensors to send in all, and how many in one response.
    pub(crate) limits: Option<(usize, usize)>,
    /// The address to which requests for safetensors are redirected, as to the hub's storage.
    pub(crate) storage: Option<String>,
}

pub(crate) struct Server {
    pub(crate) address: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = server.state.clone();
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| serve(stream, &state))
        });
        server
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    let mut state = state.lock().unwrap();
    state.requests.push(request.to_lowercase());
    let (head, body) = match &state.answer {
        Some(answer) if answer.is_empty() => return,
        Some(answer) => (answer.clone(), Vec::new()),
        None => respond(&request, &mut state),
    };
    let body = if request.starts_with("GET") { &body[..] } else { &[] };
    _ = stream.write_all(
        &[format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes(), body].concat(),
    );
}

fn respond(request: &str, state: &mut State) -> (String, Vec<u8>) {
    let path = request.split(' ').nth(1).unwrap();
    let bare = |head: String| (head, Vec::new());
    if let Some(rest) = path.strip_prefix("/renamed/") {
        return bare(format!("307 Moved\r\nlocation: /tiny/{rest}"));
    }
    let ["", "tiny", model, "resolve", revision, file] =
        path.splitn(6, '/').collect::<Vec<_>>()[..]
    else {
        return bare("401 Unauthorized\r\nx-error-code: RepoNotFound".into());
    };
    if !["main", "refs%2Fpr%2F1", COMMIT].contains(&revision) {
        return bare("404 Not Found\r\nx-error-code: RevisionNotFound".into());
    }
    let Ok(mut bytes) = fs::read(tiny(model).join(file)) else {
        return bare("404 Not Found".into());
    };
    let (mut hasher, size, is_large) =
        (DefaultHasher::new(), bytes.len(), file.ends_with(".safetensors"));
    bytes.hash(&mut hasher);
    let (etag, commit) = (hasher.finish(), format!("x-repo-commit: {COMMIT}"));
    if let Some(storage) = state.storage.as_ref().filter(|_| is_large) {
        let linked = format!("x-linked-etag: \"{etag:x}\"\r\nx-linked-size: {size}");
        return bare(format!("302 Found\r\nlocation: {storage}{path}\r\n{commit}\r\n{linked}"));
    }
    let range = request.lines().find_map(|line| line.strip_prefix("range: bytes="));
    let start = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
    let status = match start {
        0 => "200 OK".to_owned(),
        _ => format!("206 Partial Content\r\ncontent-range: bytes {start}-{}/{size}", size - 1),
    };
    bytes.drain(..start);
    if let Some((left, each)) =
        state.limits.as_mut().filter(|_| is_large && request.starts_with("GET"))
    {
        bytes.truncate(*left.min(each));
        *left -= bytes.len();
    }
    (
        format!("{status}\r\n{commit}\r\netag: W/\"{etag:x}\"\r\ncontent-length: {}", size - start),
        bytes,
    )
}

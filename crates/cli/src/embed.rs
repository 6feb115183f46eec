//! `lawgrad embed`.

use std::{
    io::{self, BufRead, BufReader, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use lawgrad::{
    Device,
    models::{Embedder, Repository},
};

use crate::{print, say};

/// The most texts that are embedded together.
const BATCH: usize = 256;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A folder, or a name on the hub such as sentence-transformers/all-MiniLM-L6-v2
    model: PathBuf,
    /// The texts [default: each line of standard input]
    text: Vec<String>,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let repository = Repository::open(&options.model)?;
    let embedder = Embedder::load(&repository, Device::Cpu)?;
    if repository.find("modules.json")?.is_none() {
        say(
            "warning: the model has no modules.json, so its tokens are averaged and not normalised",
        );
    }
    let mut job = Job { embedder, waiting: Vec::new(), count: 0, cut: 0 };
    let outcome = match options.text.is_empty() {
        true => job.add_lines(),
        false => options.text.iter().try_for_each(|text| job.add(text)),
    };
    // What came before a bad line is still printed.
    job.flush().and(outcome)?;
    if job.cut > 0 {
        let (cut, count, most) = (job.cut, job.count, job.embedder.context());
        say(format_args!(
            "warning: {cut} of {count} texts ran past the model's {most} tokens, and the rest was left out"
        ));
    }
    Ok(())
}

struct Job {
    embedder: Embedder,
    /// The tokens of the texts that are not printed yet.
    waiting: Vec<Vec<u32>>,
    count: usize,
    /// How many texts were too long.
    cut: usize,
}

impl Job {
    fn add(&mut self, text: &str) -> Result<()> {
        let (tokens, whole) = self.embedder.tokens(text)?;
        self.waiting.push(tokens);
        self.count += 1;
        self.cut += usize::from(!whole);
        if self.waiting.len() == BATCH { self.flush() } else { Ok(()) }
    }

    fn add_lines(&mut self) -> Result<()> {
        if io::stdin().is_terminal() {
            say("type a text on each line, and Ctrl-D to end");
        }
        let mut input = BufReader::with_capacity(1 << 16, io::stdin());
        loop {
            // Whoever writes a line and waits for its answer gets it.
            if !input.buffer().contains(&b'\n') {
                self.flush()?;
            }
            let Some(line) = (&mut input).lines().next() else { return Ok(()) };
            let advice = || format!("cannot read line {}; the input must be UTF-8", self.count + 1);
            let line = line.with_context(advice)?;
            // UTF-16 with no byte order mark is valid UTF-8.
            ensure!(!line.contains('\0'), "{}, with no NUL", advice());
            self.add(line.trim_start_matches('\u{feff}'))?;
        }
    }

    /// Prints a JSON array for each text that waits.
    fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let embeddings = self.embedder.embed_tokens(&std::mem::take(&mut self.waiting))?;
        let (values, mut lines) = (embeddings.to_vec::<f32>()?, String::new());
        ensure!(
            values.iter().all(|x| x.is_finite()),
            "an embedding is not finite; the model's weights may be damaged"
        );
        for row in values.chunks(embeddings.size(1)?) {
            lines += &(serde_json::to_string(row)? + "\n");
        }
        print(&lines)
    }
}

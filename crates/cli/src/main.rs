//! The `lawgrad` command: text generation and embeddings with Hugging Face models.
//!
//! Results go to standard output and everything else to standard error. The exit status is 1 after a
//! failure, and 2 after a mistake in the arguments.

#![forbid(unsafe_code)]

mod embed;
mod generate;

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;

/// Runs Hugging Face models on the CPU.
#[derive(Parser)]
#[command(name = "lawgrad", version, after_help = EXAMPLES)]
enum Command {
    /// Continue a prompt with GPT-2, Llama, Mistral, Qwen2 or Qwen3
    Generate(generate::Options),
    /// Print an embedding of each text, from a model of the BERT family
    Embed(embed::Options),
}

const EXAMPLES: &str = "\
Examples:
  lawgrad generate openai-community/gpt2 \"The meaning of life is\" --max-tokens 30
  lawgrad generate HuggingFaceTB/SmolLM2-135M-Instruct \"What is a tensor?\" --chat
  lawgrad embed sentence-transformers/all-MiniLM-L6-v2 \"A first text\" \"A second\"

A model is downloaded once, into the cache that Python's libraries use. HF_HOME moves the cache,
HF_HUB_OFFLINE=1 forbids downloads, and LAWGRAD_THREADS limits the threads.";

/// A line on standard error, which may be closed.
fn say(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

/// Writes `text` to standard output at once.
fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    anyhow::Context::context(written, "cannot write the output")
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Generate(options) => generate::run(options),
        Command::Embed(options) => embed::run(options),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        say("stopped, because the pipe was closed; to get all the output, write it to a file");
        return ExitCode::SUCCESS;
    }
    match error.downcast_ref::<lawgrad::Error>() {
        Some(error) => {
            // Its last line is a place in this command's source, which is no use to a user.
            let text = error.to_string();
            say(text
                .rsplit_once('\n')
                .filter(|_| error.location().is_some())
                .map_or(&*text, |x| x.0));
        }
        None => say(format_args!("error: {error:#}")),
    }
    ExitCode::FAILURE
}

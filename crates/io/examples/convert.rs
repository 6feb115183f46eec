//! Lists the tensors of a file, and with a second name saves them in the format that it asks for:
//! `cargo run -p lawgrad-io --example convert -- model.npz model.safetensors`.

use std::{env, error::Error, io::Write, path::PathBuf};

use lawgrad_io::{Archive, Save};

const USAGE: &str = "usage: convert FROM [TO [--compressed | --shard-bytes N]]";

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args_os().skip(1).map(PathBuf::from);
    let (from, to) = (arguments.next().ok_or(USAGE)?, arguments.next());
    let options = Vec::from_iter(arguments.map(|option| option.display().to_string()));
    let save = match Vec::from_iter(options.iter().map(String::as_str))[..] {
        [] => Save::new(),
        ["--compressed"] => Save::new().compressed(),
        ["--shard-bytes", most] => Save::new().shard_bytes(most.parse()?),
        _ => return Err(USAGE.into()),
    };
    let archive = Archive::open(from)?;
    for name in archive.names() {
        writeln!(std::io::stdout(), "{name}  {}", archive.ty(name)?)?;
    }
    Ok(to.map_or(Ok(()), |to| save.write(to, &archive.tensors()?))?)
}

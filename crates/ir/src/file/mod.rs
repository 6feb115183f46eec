//! A program as bytes. `docs/saved-programs.md` defines the format.
//!
//! A file is a header, a *description* in postcard, and the elements of its constants. It holds the
//! types of ports only, and a loader derives all others through a [`Builder`](crate::Builder).
//!
//! | Module | Job |
//! | --- | --- |
//! | `encoding`, `decoding` | From a program to its description, and back |
//! | `parameters` | The name and the parameters of each primitive, for both ways |
//! | `blocks` | The elements of constants |
//! | [`disk`] | Opening a file, and replacing one atomically |

mod blocks;
mod decoding;
pub mod disk;
mod encoding;
mod parameters;

use std::{
    fmt::Display,
    io::{self, Read, Write},
    panic::Location,
};

use crc32fast::Hasher;
use lawgrad_tensor_core::HostTensor;

use self::decoding::Decoder;
use crate::{Custom, Error, Program, Result, code, refuse};

/// The version that is written, and the latest that is read.
pub const VERSION: u32 = 1;

/// The most bytes in a description, which is all but the elements of constants.
pub const MAX_DESCRIPTION: usize = 1 << 26;

/// The most records: one for each argument, constant and operation, and one for each function.
pub const MAX_RECORDS: usize = 1 << 20;

/// The most operands and results in all, where a region's count again for each use of it.
pub const MAX_VALUES: usize = 1 << 22;

/// The most symbols, and the most requirements.
pub const MAX_SYMBOLS: usize = 1 << 10;

const MAGIC: [u8; 8] = *b"\x89lawgrad";

/// The magic, the version, and the lengths of the description and of the elements.
const HEADER: usize = 28;

/// The header and the two checksums.
const FRAME: u64 = HEADER as u64 + 8;

/// The names of the records that are not built-in primitives.
mod record {
    pub(super) const STATE: &str = "state";
    pub(super) const INPUT: &str = "input";
    pub(super) const CONSTANT: &str = "constant";
    pub(super) const CUSTOM: &str = "custom";
    pub(super) const RETURN: &str = "return";
}

/// Makes a custom operation from its name and its saved text, unless it knows no such one.
pub type Customs<'a> = dyn FnMut(&str, &str) -> Option<Custom> + 'a;

/// A program that is ready to be written. It shares the memory of its constants.
#[derive(Debug)]
pub struct Encoded {
    description: Vec<u8>,
    blocks: Vec<HostTensor>,
}

impl Encoded {
    /// Describes `program`, and checks that the description loads.
    #[track_caller]
    pub fn new(program: &Program) -> Result<Self> {
        let (description, blocks, customs) = encoding::encode(program)?;
        check_limit("bytes of description", description.len() as u64, MAX_DESCRIPTION)?;
        let mut customs = customs.into_iter();
        let decoder = Decoder::new(&description, &mut |_, _| customs.next())?;
        decoder.program(Location::caller(), &|index, layout| {
            blocks::stand_in(blocks[index].dtype(), layout)
        })?;
        Ok(Self { description, blocks })
    }

    /// The number of bytes that [`write`](Self::write) writes.
    pub fn size(&self) -> u64 {
        let bytes = |block: &HostTensor| (block.count() * block.dtype().size()) as u64;
        FRAME + self.description.len() as u64 + self.blocks.iter().map(bytes).sum::<u64>()
    }

    /// Writes the file.
    pub fn write(&self, output: &mut dyn Write) -> io::Result<()> {
        let described = self.description.len() as u64;
        let lengths = [described, self.size() - FRAME - described].map(u64::to_le_bytes);
        let mut output = Summed { stream: output, sum: Hasher::new() };
        output.put(&[&MAGIC[..], &VERSION.to_le_bytes(), lengths.as_flattened()].concat())?;
        output.put(&self.description)?;
        output.seal()?;
        for block in &self.blocks {
            blocks::write(block, &mut |bytes| output.put(bytes))?;
        }
        output.seal()
    }
}

/// The program in the `len` bytes of `input`. Its nodes come from the caller's line.
#[track_caller]
pub fn read(input: &mut dyn Read, len: u64, customs: &mut Customs<'_>) -> Result<Program> {
    let mut input = Summed { stream: input, sum: Hasher::new() };
    if len < MAGIC.len() as u64 || input.array()? != MAGIC {
        refuse!(
            NOT_A_PROGRAM,
            "a saved program needs to begin with \\x89lawgrad, but this does not"
        );
    }
    match u32::from_le_bytes(input.array()?) {
        0 => refuse!(DAMAGED, "a saved program is damaged: there is no version 0"),
        1..=VERSION => {}
        later => refuse!(
            LATER_VERSION,
            "a saved program is of version {later}, but this release reads up to {VERSION}"
        ),
    }
    let [described, held] = [input.array()?, input.array()?].map(u64::from_le_bytes);
    let claimed = u128::from(FRAME) + u128::from(described) + u128::from(held);
    if claimed != len.into() {
        refuse!(DAMAGED, "a saved program is damaged: it claims {claimed} bytes, but has {len}");
    }
    let mut description = vec![0; check_limit("bytes of description", described, MAX_DESCRIPTION)?];
    input.take(&mut description)?;
    input.verify("description")?;
    let decoder = Decoder::new(&description, customs)?;
    let storages = blocks::read(&decoder.blocks, held, &mut |bytes| input.take(bytes))?;
    input.verify("constants")?;
    storages.iter().try_for_each(blocks::check)?;
    decoder.program(Location::caller(), &|index, layout| {
        Ok(HostTensor::from_parts(storages[index].clone(), layout)?)
    })
}

/// A stream, and the checksum of what has passed since the last one.
struct Summed<S> {
    stream: S,
    sum: Hasher,
}

impl<S> Summed<S> {
    fn checksum(&mut self) -> [u8; 4] {
        std::mem::take(&mut self.sum).finalize().to_le_bytes()
    }
}

impl Summed<&mut dyn Write> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sum.update(bytes);
        self.stream.write_all(bytes)
    }

    fn seal(&mut self) -> io::Result<()> {
        let checksum = self.checksum();
        self.stream.write_all(&checksum)
    }
}

impl Summed<&mut dyn Read> {
    fn take(&mut self, bytes: &mut [u8]) -> Result<()> {
        match self.stream.read_exact(bytes) {
            Ok(()) => self.sum.update(bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                refuse!(DAMAGED, "a saved program is damaged: it ends early")
            }
            Err(error) => refuse!(SYSTEM, "a saved program cannot be read: {error}"),
        }
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.take(&mut bytes).map(|()| bytes)
    }

    fn verify(&mut self, part: &str) -> Result<()> {
        if self.checksum() != self.array()? {
            refuse!(DAMAGED, "a saved program is damaged: the checksum of its {part} is wrong");
        }
        self.sum.reset();
        Ok(())
    }
}

/// `count`, unless it is above `most`.
fn check_limit(what: &str, count: u64, most: usize) -> Result<usize> {
    if count > most as u64 {
        refuse!(FILE_LIMIT, "a saved program can have at most {most} {what}, but this has more");
    }
    Ok(count as usize)
}

fn invalid(cause: impl Display) -> Error {
    Error::new(code::INVALID_PROGRAM, format_args!("a saved program is invalid: {cause}"))
}

/// The start of a file's `text`, quoted for a message.
fn quoted(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(80)))
}

//! Saving and loading a program.

use std::{io::BufReader, path::Path};

use lawgrad_ir::{
    Custom, Result,
    file::{
        self, Customs, Encoded,
        disk::{Staged, open_file, sweep, unwritable},
    },
};
use lawgrad_storage::{DType, Error::TooLarge};

use super::Program;
use crate::tensor::located;

impl Program {
    /// Writes it to a file that every later release can [`load`](Self::load), with its names, scopes,
    /// requirements and constants. [`bind`](Self::bind) makes weights into constants.
    ///
    /// The file appears whole or not at all. Missing folders are made.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        fn write(encoded: &Encoded, path: &Path) -> Result<()> {
            sweep(path);
            Staged::write(path, |to| encoded.write(to).map_err(|e| unwritable(path, e)))?.commit()
        }
        located(Encoded::new(self).and_then(|encoded| write(&encoded, path.as_ref())))
    }

    /// The bytes that [`save`](Self::save) writes.
    ///
    /// ```
    /// use lawgrad_ops::{Program, trace, ty};
    ///
    /// let traced = trace(ty("f32[n]")?, |x| x.exp().sum(..))?;
    /// let loaded = Program::from_bytes(&traced.program().to_bytes()?)?;
    /// assert_eq!(loaded.to_string(), traced.to_string());
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    #[track_caller]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (encoded, mut bytes) = (located(Encoded::new(self))?, Vec::new());
        let len = usize::try_from(encoded.size()).unwrap_or(usize::MAX);
        let written = bytes.try_reserve_exact(len).is_ok() && encoded.write(&mut bytes).is_ok();
        located(written.then_some(bytes).ok_or(TooLarge { dtype: DType::U8, len }))
    }

    /// The program that [`save`](Self::save) wrote. Every type is derived again, so one that loads is
    /// as well checked as one that was traced. Errors of its operations name the caller's line.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), &mut |_, _| None)
    }

    /// As [`load`](Self::load), where `customs` makes each custom operation from its
    /// [`name`](crate::Operation::name) and its [`saved`](crate::Operation::saved) text, and gives it
    /// [`into_primitive`](crate::Operation::into_primitive).
    #[track_caller]
    pub fn load_with(
        path: impl AsRef<Path>,
        mut customs: impl FnMut(&str, &str) -> Option<Custom>,
    ) -> Result<Self> {
        Self::read(path.as_ref(), &mut customs)
    }

    /// As [`load`](Self::load), from the bytes of a file.
    #[track_caller]
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_bytes_with(bytes, |_, _| None)
    }

    /// As [`load_with`](Self::load_with), from the bytes of a file.
    #[track_caller]
    pub fn from_bytes_with(
        bytes: &[u8],
        mut customs: impl FnMut(&str, &str) -> Option<Custom>,
    ) -> Result<Self> {
        located(file::read(&mut &*bytes, bytes.len() as u64, &mut customs)).map(Self::from)
    }

    #[track_caller]
    fn read(path: &Path, customs: &mut Customs<'_>) -> Result<Self> {
        let (input, len) = located(open_file(path))?;
        let program = file::read(&mut BufReader::new(input), len, customs);
        located(program.map_err(|error| error.note("file", path.display()))).map(Self::from)
    }
}

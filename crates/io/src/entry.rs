//! A tensor in a file, which is read only when it is asked for.

use std::{path::Path, sync::Arc};

use lawgrad_ops::{DType, Error, HostTensor, Result, Tensor};
use lawgrad_tensor_core::{Shape, Storage};

use crate::{error::malformed, npz::Zip, source::Source};

/// How a tensor's elements lie in its bytes.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) big_endian: bool,
    /// Whether the first axis varies fastest.
    pub(crate) fortran: bool,
}

/// Where its bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    File { source: Arc<Source>, offset: u64, mappable: bool },
    Member { zip: Arc<Zip>, index: usize, offset: u64 },
}

impl Place {
    /// What two places have in common only if they are the same.
    pub(crate) fn identity(&self) -> (usize, u64) {
        match self {
            Self::File { source, offset, .. } => (Arc::as_ptr(source).addr(), *offset),
            Self::Member { zip, index, .. } => (Arc::as_ptr(zip).addr(), *index as u64),
        }
    }
}

/// An entry whose dtype or shape no tensor can have holds that error, so the rest can still be read.
pub(crate) type Entry = Result<(Layout, Place)>;

/// Turns elements between little-endian and big-endian.
pub(crate) fn swap_bytes(bytes: &mut [u8], dtype: DType) {
    fn swap<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
    }
    match dtype.size() {
        2 => swap::<2>(bytes),
        4 => swap::<4>(bytes),
        8 => swap::<8>(bytes),
        _ => {}
    }
}

/// The shape of the entry `name`, if a tensor can have it.
pub(crate) fn shape(path: &Path, name: &str, sizes: &[usize]) -> Result<Shape> {
    Shape::new(sizes).map_err(|error| named(error.into(), path, name))
}

/// `error`, which came from below this crate, with the file and the entry.
fn named(error: Error, path: &Path, name: &str) -> Error {
    let error = error.note("file", path.display());
    if name.is_empty() { error } else { error.note("entry", name) }
}

impl Layout {
    pub(crate) fn bytes(&self) -> u128 {
        self.shape.count() as u128 * self.dtype.size() as u128
    }

    /// The tensor, which shares the file's mapping where `mapped` asks for that and the bytes allow it.
    pub(crate) fn read(&self, place: &Place, name: &str, mapped: bool) -> Result<Tensor> {
        let path = match place {
            Place::File { source, .. } => &source.path,
            Place::Member { zip, .. } => &zip.path,
        };
        let storage = match self.share(place, mapped) {
            Some(storage) => storage,
            None => self.copy(place, path, name)?,
        };
        if !self.fortran {
            return Ok(HostTensor::from_storage(&self.shape, storage)?.into());
        }
        let reversed = Vec::from_iter(self.shape.dims().iter().rev().copied());
        let axes = Vec::from_iter((0..reversed.len() as isize).rev());
        Tensor::from(HostTensor::from_storage(reversed, storage)?).permute(axes)?.contiguous()
    }

    fn is_swapped(&self) -> bool {
        self.big_endian != cfg!(target_endian = "big")
    }

    /// Bytes that are not aligned are better read than copied from the mapping, whose pages would
    /// stay resident beside the copy.
    fn share(&self, place: &Place, mapped: bool) -> Option<Storage> {
        let &Place::File { ref source, offset, mappable: true } = place else { return None };
        if !mapped || self.is_swapped() || !offset.is_multiple_of(self.dtype.size() as u64) {
            return None;
        }
        let start = usize::try_from(offset).ok()?;
        let end = start.checked_add(self.bytes().try_into().ok()?)?;
        Storage::from_foreign(self.dtype, source.mapping()?, start..end).ok()
    }

    fn copy(&self, place: &Place, path: &Path, name: &str) -> Result<Storage> {
        let mut storage = Storage::for_overwrite(self.dtype, self.shape.count())
            .map_err(|error| named(error.into(), path, name))?;
        let bytes = storage.bytes_mut()?;
        match place {
            Place::File { source, offset, .. } => source.read(*offset, bytes)?,
            Place::Member { zip, index, offset } => zip.read(*index, *offset, bytes)?,
        }
        if self.is_swapped() {
            swap_bytes(bytes, self.dtype);
        }
        if self.dtype == DType::Bool && storage.as_slice::<bool>().is_err() {
            return Err(malformed(path, format_args!("a bool of {name:?} is neither 0 nor 1")));
        }
        Ok(storage)
    }
}

/// Gives `sink` the elements of `tensor`, row-major and little-endian.
pub(crate) fn with_bytes<R>(tensor: &Tensor, sink: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
    let host = tensor.contiguous()?.to_host()?;
    let bytes = host.contiguous_bytes().unwrap_or_default();
    if cfg!(target_endian = "little") {
        return sink(bytes);
    }
    let mut bytes = bytes.to_vec();
    swap_bytes(&mut bytes, host.dtype());
    sink(&bytes)
}

/// How many bytes [`with_bytes`] gives. A broadcast view may have more than any file can hold.
pub(crate) fn byte_len(tensor: &Tensor) -> usize {
    tensor.shape().iter().copied().fold(tensor.dtype().size(), usize::saturating_mul)
}

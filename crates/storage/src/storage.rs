//! A flat run of elements with value semantics.

use std::fmt;
use std::ops::Range;

use crate::buffer::Buffer;
use crate::{DType, Element, Error, ForeignBytes, Scalar, with_element};

/// A dtype and a flat, shared, copy-on-write run of elements.
///
/// Cloning is O(1), and no write is ever seen through a clone. The bytes are in native order, and
/// aligned for the dtype.
#[derive(Clone)]
pub struct Storage {
    buffer: Buffer,
    dtype: DType,
}

impl Storage {
    #[inline]
    fn allocate(dtype: DType, len: usize, zero: bool) -> Result<Self, Error> {
        let bytes = len.checked_mul(dtype.size());
        match bytes.and_then(|bytes| Buffer::allocate(bytes, zero)) {
            Some(buffer) => Ok(Self { buffer, dtype }),
            None => Err(Error::TooLarge { dtype, len }),
        }
    }

    /// `len` zeros. Fails with code 7 if there is no room.
    #[inline]
    pub fn zeroed(dtype: DType, len: usize) -> Result<Self, Error> {
        Self::allocate(dtype, len, true)
    }

    /// `len` valid elements of unspecified value, for a caller that will write them all.
    ///
    /// A large one reuses a block from the [`cache`](crate::cache) when it can, without touching
    /// it, so it may show what an earlier storage held. Fails with code 7 if there is no room.
    #[inline]
    pub fn for_overwrite(dtype: DType, len: usize) -> Result<Self, Error> {
        // Old bytes are values of every dtype but bool.
        Self::allocate(dtype, len, dtype == DType::Bool)
    }

    /// The same bytes as elements of `dtype`, if that is this dtype, or is as wide and neither is `bool`.
    #[inline]
    pub fn reinterpreted(&self, dtype: DType) -> Option<Self> {
        let is_plain = ![dtype, self.dtype].contains(&DType::Bool);
        let fits = dtype == self.dtype || (is_plain && dtype.size() == self.dtype.size());
        fits.then(|| Self { buffer: self.buffer.clone(), dtype })
    }

    /// `len` copies of `value`. Fails with code 7 if there is no room.
    pub fn filled(len: usize, value: impl Into<Scalar>) -> Result<Self, Error> {
        fn filled(len: usize, value: Scalar) -> Result<Storage, Error> {
            let bits = value.bits();
            let mut storage = Storage::allocate(value.dtype(), len, bits == 0)?;
            if bits != 0 {
                let bytes = storage.bytes_mut()?;
                match value.dtype().size() {
                    1 => bytes.fill(bits as u8),
                    2 => bytemuck::cast_slice_mut(bytes).fill(bits as u16),
                    4 => bytemuck::cast_slice_mut(bytes).fill(bits as u32),
                    _ => bytemuck::cast_slice_mut(bytes).fill(bits),
                }
            }
            Ok(storage)
        }
        filled(len, value.into())
    }

    /// A copy of `values`. Fails with code 7 if there is no room.
    pub fn from_slice<T: Element>(values: &[T]) -> Result<Self, Error> {
        Self::from_bytes(T::DTYPE, bytemuck::cast_slice(values))
    }

    /// A copy of `bytes`, which are in native order and need no alignment.
    ///
    /// Fails with code 53 if they end inside an element, 52 if a `bool` is neither 0 nor 1, and 7
    /// if there is no room.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Result<Self, Error> {
        let len = count_elements(dtype, bytes)?;
        let buffer = Buffer::copy_of(bytes).ok_or(Error::TooLarge { dtype, len })?;
        Ok(Self { buffer, dtype })
    }

    /// Takes over the memory of `values`, with no copy.
    pub fn from_vec<T: Element>(values: Vec<T>) -> Self {
        Self { buffer: Buffer::adopt(values), dtype: T::DTYPE }
    }

    /// Shares the bytes `range` of `owner`, such as a mapped file, and keeps `owner` alive.
    ///
    /// The first write copies the elements, so `owner` is never changed. Bytes that are not aligned
    /// for `dtype` are copied at once. Fails with code 8 if `owner` lacks the range, and otherwise
    /// as [`from_bytes`](Self::from_bytes) does.
    pub fn from_foreign(
        dtype: DType,
        owner: ForeignBytes,
        range: Range<usize>,
    ) -> Result<Self, Error> {
        let buffer =
            Buffer::share(owner, |bytes| check_range(&range, bytes.len()).map(|()| &bytes[range]))?;
        if !buffer.bytes().as_ptr().addr().is_multiple_of(dtype.size()) {
            return Self::from_bytes(dtype, buffer.bytes());
        }
        count_elements(dtype, buffer.bytes())?;
        Ok(Self { buffer, dtype })
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes().len() >> self.dtype.size().trailing_zeros()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    /// Whether a write would happen in place: there is no clone, and the bytes are not foreign.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.buffer.is_unique()
    }

    /// The element at `index`. Fails with code 50 if `T` is not the dtype, then 8 past the end.
    #[inline]
    pub fn get<T: Element>(&self, index: usize) -> Result<T, Error> {
        self.check_dtype(T::DTYPE)?;
        Ok(T::load(&self.bytes()[self.cell(index)?]))
    }

    /// The element at `index`, whatever the dtype. Fails with code 8 past the end.
    pub fn scalar(&self, index: usize) -> Result<Scalar, Error> {
        with_element!(self.dtype, T => self.get::<T>(index).map(Scalar::from))
    }

    /// Writes the element at `index`. Fails with code 50 if `value` has another dtype, then 8 past
    /// the end, then 7 if the storage is shared and there is no room for a copy.
    #[inline]
    pub fn set(&mut self, index: usize, value: impl Into<Scalar>) -> Result<(), Error> {
        let value = value.into();
        self.check_dtype(value.dtype())?;
        let cell = self.cell(index)?;
        self.bytes_mut()?[cell].copy_from_slice(value.bytes());
        Ok(())
    }

    /// All the elements. Fails as [`slice`](Self::slice) does.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T], Error> {
        self.slice(0..self.len())
    }

    /// All the elements, to write. Fails as [`slice_mut`](Self::slice_mut) does.
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T], Error> {
        self.slice_mut(0..self.len())
    }

    /// The elements in `range`. Fails with code 50 if `T` is not the dtype, then 8 past the end.
    ///
    /// This is O(1), except that `bool`s are checked: a byte other than 0 or 1, which only
    /// [`bytes_mut`](Self::bytes_mut) can have put there, gives code 52.
    #[inline]
    pub fn slice<T: Element>(&self, range: Range<usize>) -> Result<&[T], Error> {
        T::view(&self.bytes()[self.cells::<T>(range)?]).ok_or(Error::InvalidBool)
    }

    /// The elements in `range`, to write. The whole storage is copied first unless it
    /// [is unique](Self::is_unique). Fails as [`slice`](Self::slice) does, or with code 7.
    #[inline]
    pub fn slice_mut<T: Element>(&mut self, range: Range<usize>) -> Result<&mut [T], Error> {
        let cells = self.cells::<T>(range)?;
        T::view_mut(&mut self.bytes_mut()?[cells]).ok_or(Error::InvalidBool)
    }

    /// The bytes of all the elements.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.buffer.bytes()
    }

    /// The bytes of all the elements, to write. This is O(1) if the storage
    /// [is unique](Self::is_unique), and otherwise copies it first or fails with code 7.
    ///
    /// Write a `bool` as 0 or 1. Another byte is safe, and reads singly as `true`, but no
    /// `&[bool]` will cover it.
    #[inline]
    pub fn bytes_mut(&mut self) -> Result<&mut [u8], Error> {
        let (dtype, len) = (self.dtype, self.len());
        match self.buffer.make_mut() {
            Some(bytes) => Ok(bytes),
            None => Err(Error::TooLarge { dtype, len }),
        }
    }

    /// Fails with code 50 unless `given` is the storage's dtype.
    #[inline]
    pub fn check_dtype(&self, given: DType) -> Result<(), Error> {
        match self.dtype {
            stored if stored == given => Ok(()),
            stored => Err(Error::DTypeMismatch { stored, given }),
        }
    }

    /// Where the bytes of one element lie.
    #[inline]
    fn cell(&self, index: usize) -> Result<Range<usize>, Error> {
        let (len, size) = (self.len(), self.dtype.size());
        if index >= len {
            return Err(Error::OutOfBounds { index, len });
        }
        Ok(index * size..(index + 1) * size)
    }

    /// Where the bytes of a range of elements lie.
    #[inline]
    fn cells<T: Element>(&self, range: Range<usize>) -> Result<Range<usize>, Error> {
        self.check_dtype(T::DTYPE)?;
        check_range(&range, self.len())?;
        Ok(range.start * size_of::<T>()..range.end * size_of::<T>())
    }
}

#[inline]
fn check_range(&Range { start, end }: &Range<usize>, len: usize) -> Result<(), Error> {
    if start > end || end > len {
        return Err(Error::RangeOutOfBounds { start, end, len });
    }
    Ok(())
}

/// How many elements `bytes` holds, if it holds only whole and valid ones.
fn count_elements(dtype: DType, bytes: &[u8]) -> Result<usize, Error> {
    if !bytes.len().is_multiple_of(dtype.size()) {
        let bytes = bytes.len();
        return Err(Error::PartialElement { dtype, bytes });
    }
    if dtype == DType::Bool && bytes.iter().fold(0, |all, byte| all | byte) > 1 {
        return Err(Error::InvalidBool);
    }
    Ok(bytes.len() / dtype.size())
}

impl<T: Element> From<Vec<T>> for Storage {
    fn from(values: Vec<T>) -> Self {
        Self::from_vec(values)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} x {})", self.len(), self.dtype)
    }
}

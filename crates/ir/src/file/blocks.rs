//! The elements of constants. A constant is a layout over a *block*, which several may share.

use std::io;

use lawgrad_shape::{Dims, Layout, Shape};
use lawgrad_storage::{DType, Storage};
use lawgrad_tensor_core::HostTensor;

use super::invalid;
use crate::Result;

/// The bytes that pass at once, which stay in cache between their checksum and their copy.
const PIECE: usize = 1 << 18;

/// The tensor whose cells, in row-major order, are the block of `constant`, and its layout over that.
///
/// A block is memory as it lies, unless that has gaps. So a transpose shares the block of its source,
/// a broadcast stays small, and a slice does not give away the rest of its source.
pub(super) fn split(constant: &HostTensor) -> Result<(HostTensor, Layout)> {
    let layout = constant.layout();
    let (shape, strides, span) = (layout.shape().clone(), layout.strides(), layout.span());
    let once = |(&size, &stride): (&usize, &isize)| if stride == 0 { size.min(1) } else { size };
    let distinct = Shape::new(&Dims::from_iter(shape.dims().iter().zip(strides).map(once)))?;
    if span.len() <= distinct.count() {
        let block = Layout::from_parts(Shape::new(&[span.len()])?, &[1], span.start)?;
        let layout = Layout::from_parts(shape, strides, layout.offset() - span.start)?;
        return Ok((constant.view(block)?, layout));
    }
    let block = Layout::from_parts(distinct.clone(), strides, layout.offset())?;
    Ok((constant.view(block)?, Layout::from(distinct).broadcast_to(&shape)?))
}

/// A constant of the shape of `layout` that takes no memory.
pub(super) fn stand_in(dtype: DType, layout: Layout) -> Result<HostTensor> {
    let zero = HostTensor::zeros(dtype, [])?;
    Ok(zero.view(zero.layout().broadcast_to(layout.shape())?)?)
}

/// Between native and little-endian order, either way.
fn reorder(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
}

pub(super) fn write(
    block: &HostTensor,
    put: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    if let Some(bytes) = block.contiguous_bytes().filter(|_| cfg!(target_endian = "little")) {
        return bytes.chunks(PIECE).try_for_each(put);
    }
    let (width, bytes) = (block.dtype().size(), block.storage().bytes());
    let (mut offsets, mut piece) = (block.layout().offsets(), Vec::new());
    while offsets.len() > 0 {
        piece.clear();
        for offset in offsets.by_ref().take(PIECE / width) {
            piece.extend_from_slice(&bytes[offset * width..][..width]);
        }
        reorder(&mut piece, block.dtype());
        put(&piece)?;
    }
    Ok(())
}

/// Reads `blocks`, each a dtype and a count, straight into their storage. They must fill `held` bytes.
pub(super) fn read(
    blocks: &[(DType, usize)],
    held: u64,
    take: &mut dyn FnMut(&mut [u8]) -> Result<()>,
) -> Result<Vec<Storage>> {
    let claimed: u128 = blocks.iter().map(|&(dtype, len)| len as u128 * dtype.size() as u128).sum();
    if claimed != held.into() {
        return Err(invalid(format_args!("its constants need {claimed} bytes, but have {held}")));
    }
    let block = |&(dtype, len): &(DType, usize)| {
        let mut storage = Storage::for_overwrite(dtype, len)?;
        for piece in storage.bytes_mut()?.chunks_mut(PIECE) {
            take(piece)?;
            reorder(piece, dtype);
        }
        Ok(storage)
    };
    blocks.iter().map(block).collect()
}

/// Refuses a `bool` that is neither 0 nor 1.
pub(super) fn check(storage: &Storage) -> Result<()> {
    if storage.dtype() == DType::Bool {
        storage.as_slice::<bool>().map_err(invalid)?;
    }
    Ok(())
}

//! State that grows in place. It is contiguous, and its storage has room after it.

use lawgrad_ir::Result;
use lawgrad_runtime::Cpu;
use lawgrad_shape::{Layout, Shape};
use lawgrad_storage::Storage;
use lawgrad_tensor_core::HostTensor;
use lawgrad_transforms::engine;

use crate::{current_cpu, routines::Routine};

/// Gives `tensor` the same elements, contiguous and unshared, with room for `count` from its first.
pub(crate) fn reserve(tensor: &mut HostTensor, count: usize) -> Result<()> {
    let (storage, layout) = (tensor.storage(), tensor.layout());
    let room = storage.len().saturating_sub(layout.offset());
    if storage.is_unique() && layout.is_contiguous() && count <= room {
        return Ok(());
    }
    // Doubling makes the copying linear in the final size. Pages that nobody writes cost nothing.
    let allocate = |count| Storage::for_overwrite(tensor.dtype(), count);
    let mut larger = allocate(count.saturating_mul(2)).or_else(|_| allocate(count))?;
    engine::copy(
        current_cpu()?,
        tensor.dtype().size(),
        storage.bytes(),
        layout,
        larger.bytes_mut()?,
    )?;
    *tensor = HostTensor::from_parts(larger, layout.shape().clone().into())?;
    Ok(())
}

/// Makes `tensor`, which is contiguous, the elements of `shape` from its first on. There is room.
pub(crate) fn resize(tensor: &mut HostTensor, shape: &Shape) {
    let strides = Layout::from(shape.clone());
    let layout = Layout::from_parts(shape.clone(), strides.strides(), tensor.layout().offset());
    layout.ok().and_then(|layout| tensor.set_layout(layout).ok()).expect("the room was reserved");
}

/// Copies its operands, which lie as these layouts say, to the end of its result.
#[derive(Debug)]
pub(crate) struct Append {
    pub(crate) width: usize,
    pub(crate) parts: Vec<Layout>,
}

impl Routine for Append {
    fn run(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        _: &mut [u8],
    ) -> Result<()> {
        let mut end = outputs[0].len();
        for (source, layout) in inputs.iter().zip(&self.parts).rev() {
            end -= layout.count() * self.width;
            engine::copy(cpu, self.width, source, layout, &mut outputs[0][end..])?;
        }
        Ok(())
    }
}

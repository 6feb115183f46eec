//! Runs code over a range of elements, one strip at a time, with every temporary in cache.

use std::{mem, ops::Range};

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_runtime::Cpu;

use super::{
    chain,
    code::{Action, Code, Instruction, Operand, Place},
    reader::{Cursor, Reader},
    walk::{STRIP, Walk},
};
use crate::{Error, axes::fill, scratch::Scratch};

/// The bytes in a strip of any dtype.
const TEMPORARY: usize = STRIP * size_of::<u64>();

/// One thread's state for a loop.
pub(crate) struct Machine<'a> {
    cpu: Cpu,
    code: &'a Code,
    walk: &'a Walk,
    inputs: &'a [&'a [u8]],
    cursors: &'a mut [Cursor],
    buffers: &'a mut [u8],
    /// End to end, each of [`TEMPORARY`] bytes.
    temporaries: &'a mut [u8],
}

impl<'a> Machine<'a> {
    /// The scratch bytes that [`new`](Self::new) takes.
    pub(crate) fn room(code: &Code, walk: &Walk) -> usize {
        let buffers = walk.inputs.iter().map(|access| Scratch::room::<u8>(access.buffer_bytes));
        Scratch::room::<Cursor>(walk.inputs.len())
            + buffers.sum::<usize>()
            + code.temporaries * TEMPORARY
    }

    pub(crate) fn new<'s: 'a>(
        cpu: Cpu,
        code: &'a Code,
        walk: &'a Walk,
        inputs: &'a [&'a [u8]],
        scratch: &mut Scratch<'s>,
    ) -> Self {
        let (cursors, mut end) = (scratch.take(walk.inputs.len()), 0);
        for (cursor, access) in cursors.iter_mut().zip(&walk.inputs) {
            *cursor = Cursor::new(end);
            end += Scratch::room::<u8>(access.buffer_bytes);
        }
        let (buffers, temporaries) =
            (scratch.take(end), scratch.take(code.temporaries * TEMPORARY));
        for (value, strip) in code.constants.iter().zip(temporaries.chunks_exact_mut(TEMPORARY)) {
            fill(&mut strip[..walk.count.min(STRIP) * value.dtype().size()], value.bytes());
        }
        Self { cpu, code, walk, inputs, cursors, buffers, temporaries }
    }

    #[inline(always)]
    fn seek(&mut self, range: Range<usize>) {
        let inputs = self.walk.inputs.iter().zip(self.inputs);
        for ((access, data), cursor) in inputs.zip(&mut *self.cursors) {
            Reader { access, data, buffers: self.buffers, cursor }.seek(
                self.cpu,
                self.walk,
                range.clone(),
            );
        }
    }

    /// Computes the elements `range` of the outputs. `product` and each of `outputs` start at the
    /// range's first element.
    pub(crate) fn run(
        &mut self,
        range: Range<usize>,
        product: &[u8],
        outputs: &mut [&mut [u8]],
    ) -> Result<(), Error> {
        let direct = self.code.temporaries == 0 && self.code.instructions.len() == 1;
        let mut start = range.start;
        while start < range.end {
            let len = self.walk.strip_len(start..range.end, direct);
            self.seek(start..start + len);
            self.strip(start - range.start, len, product, outputs)?;
            start += len;
        }
        Ok(())
    }

    /// The elements `range` of the only output, made in `buffer` unless an input already has them.
    /// The range is at most a strip, unless the walk [is flat](Walk::is_flat) and nothing is computed.
    pub(crate) fn read<'b>(
        &'b mut self,
        range: Range<usize>,
        buffer: &'b mut [u8],
    ) -> Result<&'b [u8], Error> {
        if self.code.is_copy() {
            let bytes = range.len() * self.walk.inputs[0].width;
            self.seek(range);
            return Ok(&self.cursors[0].strip(self.inputs[0], self.buffers)[..bytes]);
        }
        let buffer = &mut buffer[..range.len() * self.code.output_widths().sum::<usize>()];
        self.run(range, &[], &mut [buffer])?;
        Ok(buffer)
    }

    #[inline]
    fn strip(
        &mut self,
        skip: usize,
        len: usize,
        product: &[u8],
        outputs: &mut [&mut [u8]],
    ) -> Result<(), Error> {
        for Instruction { action, args, target } in &self.code.instructions {
            // The target is set apart while it is written, so that the rest can be read.
            let place = match target.place {
                Place::Temporary(index) => index,
                _ => self.code.temporaries,
            };
            let (below, rest) = self.temporaries.split_at_mut(place * TEMPORARY);
            let (own, above) = rest.split_at_mut(rest.len().min(TEMPORARY));
            let mut taken = None;
            let out = match target.place {
                Place::Output(index) => {
                    &mut taken.insert((index, mem::take(&mut outputs[index]))).1
                        [skip * target.width..]
                }
                _ => own,
            };
            let strip = |&Operand { place: from, width }: &Operand| {
                let bytes = match from {
                    Place::Input(index) => {
                        self.cursors[index].strip(self.inputs[index], self.buffers)
                    }
                    Place::Temporary(index) if index < place => &below[index * TEMPORARY..],
                    Place::Temporary(index) => &above[(index - place - 1) * TEMPORARY..],
                    Place::Product => &product[skip * width..],
                    Place::Output(index) => &outputs[index][skip * width..],
                };
                &bytes[..len * width]
            };
            let out = &mut out[..len * target.width];
            let sound = match action {
                Action::Call(kernel) => {
                    let mut strips: [&[u8]; 3] = [&[]; 3];
                    strips.iter_mut().zip(args).for_each(|(slot, arg)| *slot = strip(arg));
                    kernel(self.cpu, out, &strips)
                }
                Action::Chain(links) => {
                    let mut strips: [&[f32]; chain::MAX_OPERANDS] = [&[]; chain::MAX_OPERANDS];
                    strips
                        .iter_mut()
                        .zip(args)
                        .for_each(|(slot, arg)| *slot = cast_slice(strip(arg)));
                    chain::run(self.cpu, links, &strips[..args.len()], cast_slice_mut(out));
                    true
                }
            };
            if let Some((index, whole)) = taken {
                outputs[index] = whole;
            }
            if !sound {
                return Err(Error::DivisionByZero);
            }
        }
        Ok(())
    }
}

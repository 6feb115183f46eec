//! Presents any strided input as strips: in place where it can, and otherwise through a buffer.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use lawgrad_runtime::Cpu;

use super::walk::{Access, Pattern, STRIP, Walk};
use crate::{
    axes::{self, by_width},
    transposition::transpose,
};

/// Where one input stands. It is plain numbers, so that a thread's scratch can hold any number of them.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cursor {
    /// Where its buffer starts among all of them.
    buffer: usize,
    /// The elements of the loop that the buffer holds. For a repeating input, those of its first use.
    held: [usize; 2],
    /// The first byte of the current strip: among the buffers if `buffered` is 1, or else in the input.
    strip: usize,
    buffered: usize,
}

impl Cursor {
    pub(super) fn new(buffer: usize) -> Self {
        Self { buffer, ..Self::default() }
    }

    /// The strip that the last [`seek`](Reader::seek) asked for, and whatever follows it.
    #[inline(always)]
    pub(super) fn strip<'a>(&self, data: &'a [u8], buffers: &'a [u8]) -> &'a [u8] {
        &(if self.buffered == 1 { buffers } else { data })[self.strip..]
    }
}

pub(super) struct Reader<'a> {
    pub(super) access: &'a Access,
    pub(super) data: &'a [u8],
    pub(super) buffers: &'a mut [u8],
    pub(super) cursor: &'a mut Cursor,
}

impl Reader<'_> {
    #[inline(always)]
    pub(super) fn seek(mut self, cpu: Cpu, walk: &Walk, range: Range<usize>) {
        match self.access.pattern {
            Pattern::Flat => self.use_in_place(self.access.offset + range.start),
            _ => self.seek_strided(cpu, walk, range),
        }
    }

    #[inline(always)]
    fn use_in_place(&mut self, first: usize) {
        (self.cursor.strip, self.cursor.buffered) = (first * self.access.width, 0);
    }

    fn buffer(&mut self) -> &mut [u8] {
        &mut self.buffers[self.cursor.buffer..][..self.access.buffer_bytes]
    }

    fn seek_strided(&mut self, cpu: Cpu, walk: &Walk, range: Range<usize>) {
        let Access { pattern, width, offset, ref strides, .. } = *self.access;
        let (row, len) = (walk.row_len(), range.len());
        let column = if pattern == Pattern::Uniform { 0 } else { range.start % row };
        let start = match pattern {
            Pattern::Uniform | Pattern::Periodic => column,
            _ => range.start,
        };
        if strides[strides.len() - 1] == 1 && column + len <= row {
            return self.use_in_place(axes::position(&walk.sizes, strides, offset, start));
        }
        if start < self.cursor.held[0] || start + len > self.cursor.held[1] {
            let band = (pattern == Pattern::Transposed).then(|| self.band(cpu, walk, &range));
            let held = band.flatten().unwrap_or_else(|| {
                let len = if pattern == Pattern::Uniform { walk.count.min(STRIP) } else { len };
                let (access, data) = (self.access, self.data);
                by_width!(
                    width,
                    gather(walk, access, data, start, &mut self.buffer()[..len * width])
                );
                start..start + len
            });
            self.cursor.held = [held.start, held.end];
        }
        let skip = (start - self.cursor.held[0]) * width;
        (self.cursor.strip, self.cursor.buffered) = (self.cursor.buffer + skip, 1);
    }

    /// Transposes as many rows as the buffer holds, from the one where `range` starts, unless they
    /// would not cover it. Returns the elements that it then holds.
    fn band(&mut self, cpu: Cpu, walk: &Walk, range: &Range<usize>) -> Option<Range<usize>> {
        let Access { width, offset, ref strides, .. } = *self.access;
        let (&[.., height, row], &[.., step]) = (&walk.sizes[..], &strides[..]) else {
            return None;
        };
        let first = range.start / row;
        let rows = (self.access.buffer_bytes / (row * width)).min(height - first % height);
        let band = first * row..(first + rows) * row;
        (band.end >= range.end).then(|| {
            let source = axes::position(&walk.sizes, strides, offset, band.start);
            let source = &self.data[source * width..];
            transpose(cpu, width, (source, step as usize), (self.buffer(), row), [row, rows]);
            band
        })
    }
}

/// Copies the input's elements from the loop's element `start` on.
fn gather<T: Pod>(walk: &Walk, access: &Access, data: &[u8], start: usize, target: &mut [u8]) {
    let (data, mut target) = (cast_slice::<u8, T>(data), cast_slice_mut::<u8, T>(target));
    let (row, height, step, drop) = match (&walk.sizes[..], &access.strides[..]) {
        (&[.., height, row], &[.., drop, step]) => (row, height, step, drop),
        (sizes, strides) => (sizes[0], 1, strides[0], 0),
    };
    if access.pattern == Pattern::Periodic && start == 0 && row < target.len() {
        // The rows so far are copied after themselves, so short ones take few steps.
        axes::copy_typed(data, access.offset, step, &mut target[..row]);
        let mut done = row;
        while done < target.len() {
            target.copy_within(..done.min(target.len() - done), done);
            done *= 2;
        }
        return;
    }
    let (mut line, mut column) = (start / row, start % row);
    let (mut line_start, mut lines_left) = (0, 0);
    while !target.is_empty() {
        if lines_left == 0 {
            line_start = axes::position(&walk.sizes, &access.strides, access.offset, line * row);
            lines_left = height - line % height;
        }
        let run;
        (run, target) = target.split_at_mut((row - column).min(target.len()));
        axes::copy_typed(data, line_start.wrapping_add_signed(column as isize * step), step, run);
        line_start = line_start.wrapping_add_signed(drop);
        (line, column, lines_left) = (line + 1, 0, lines_left - 1);
    }
}

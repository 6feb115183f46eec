//! Reading positions from an integer tensor of any dtype.

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_runtime::{Cpu, dispatch};
use lawgrad_storage::DType;

use crate::{
    Error,
    axes::{copy_run, copy_typed},
    elementwise::first_step,
};

/// The most indices in one read.
pub(crate) const MAX_INDICES: usize = 128;

/// Widens indices of one dtype, and checks them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Indices {
    dtype: DType,
    /// Whether a negative index counts from the end.
    from_end: bool,
}

impl Indices {
    pub(crate) fn new(dtype: DType, from_end: bool) -> Result<Self, Error> {
        if !dtype.is_int() {
            return Err(Error::Unsupported(format!("indices of {dtype}")));
        }
        Ok(Self { dtype, from_end: from_end && dtype.is_signed() })
    }

    /// Fills `out` with the indices that lie `step` apart from `first` on, each below `size`. The
    /// error has the place in `out` and the value of the first that is not.
    pub(crate) fn read(
        self,
        cpu: Cpu,
        data: &[u8],
        (first, step): (usize, isize),
        size: usize,
        out: &mut [i64],
    ) -> Result<(), (usize, i128)> {
        if self.dtype.size() == size_of::<i64>() {
            copy_typed(cast_slice(data), first, step, out);
        } else {
            self.widen(cpu, data, (first, step), out);
        }
        let outside = dispatch!(cpu, _ => any_outside(out, size));
        for (place, index) in out.iter_mut().enumerate().take_while(|_| outside) {
            let given = *index;
            *index += if self.from_end && given < 0 { size as i64 } else { 0 };
            if *index as u64 >= size as u64 {
                let signed = self.dtype.is_signed();
                return Err((place, if signed { given.into() } else { (given as u64).into() }));
            }
        }
        Ok(())
    }

    /// As [`read`](Self::read), but i64s that are positions already are left where they are.
    #[inline]
    pub(crate) fn view<'a>(
        self,
        cpu: Cpu,
        data: &'a [u8],
        (first, step): (usize, isize),
        size: usize,
        out: &'a mut [i64],
    ) -> Result<&'a [i64], (usize, i128)> {
        if self.dtype.size() == size_of::<i64>() && (step == 1 || out.len() == 1) {
            let given = &cast_slice(data)[first..][..out.len()];
            if !dispatch!(cpu, _ => any_outside(given, size)) {
                return Ok(given);
            }
        }
        self.read(cpu, data, (first, step), size, out).map(|()| &*out)
    }

    /// The first of the `len` indices from `first` on, if they are i64s that count up below `size`.
    pub(crate) fn counting(
        self,
        data: &[u8],
        first: usize,
        len: usize,
        size: usize,
    ) -> Option<usize> {
        let given = (self.dtype.size() == size_of::<i64>()).then(|| cast_slice::<u8, u64>(data))?;
        let (given, start) = (&given[first..][..len], usize::try_from(given[first]).ok()?);
        (start <= size.checked_sub(len)? && given.iter().zip(start as u64..).all(|(&a, b)| a == b))
            .then_some(start)
    }

    fn widen(self, cpu: Cpu, data: &[u8], (first, step): (usize, isize), out: &mut [i64]) {
        let (width, mut stage) = (self.dtype.size(), [0u32; MAX_INDICES]);
        let source = if step == 1 {
            &data[first * width..][..out.len() * width]
        } else {
            let stage = &mut cast_slice_mut(&mut stage)[..out.len() * width];
            copy_run(width, data, first, step, stage);
            stage
        };
        first_step(self.dtype, DType::I64).0(cpu, cast_slice_mut(out), &[source]);
    }
}

/// Whether some index is not in `0..size`. With no early exit it is a vector loop.
#[inline(always)]
fn any_outside(indices: &[i64], size: usize) -> bool {
    let (last, mut signs) = ((size as i64).wrapping_sub(1), 0);
    for &index in indices {
        signs |= index | last.wrapping_sub(index);
    }
    signs < 0
}

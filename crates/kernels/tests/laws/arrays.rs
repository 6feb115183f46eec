//! Operands in troublesome layouts, and running a kernel on them under every setting.

use std::fmt;

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_kernels::{Error, Kernel};
use lawgrad_laws::{Check, Source, ensure, ensure_eq};
use lawgrad_runtime::{Cpu, SimdLevel};
use lawgrad_shape::{Layout, Shape};
use lawgrad_storage::DType;

use crate::numbers::Number;

/// Each SIMD level of this machine at 1, 2, 3 and 5 threads.
pub(crate) fn cpus() -> impl Iterator<Item = Cpu> {
    SimdLevel::available().flat_map(|simd| [1, 2, 3, 5].map(|n| Cpu::new(n, simd).unwrap()))
}

pub(crate) fn shape(sizes: &[usize]) -> Shape {
    Shape::new(sizes).unwrap()
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Elements as bytes that are aligned as a tensor's are.
#[derive(Clone)]
pub(crate) struct Memory {
    pub(crate) dtype: DType,
    len: usize,
    lines: Vec<Line>,
}

impl Memory {
    pub(crate) fn of(dtype: DType, numbers: &[Number]) -> Self {
        let mut memory = Self::stale(dtype, numbers.len());
        for (cell, number) in memory.bytes_mut().chunks_mut(dtype.size()).zip(numbers) {
            cell.copy_from_slice(&number.bits(dtype).to_le_bytes()[..dtype.size()]);
        }
        memory
    }

    /// Holds a pattern that shows where a kernel failed to write.
    pub(crate) fn stale(dtype: DType, count: usize) -> Self {
        let len = count * dtype.size();
        Self { dtype, len, lines: vec![Line([0x5a; 64]); len.div_ceil(64)] }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &cast_slice(&self.lines)[..self.len]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.lines)[..self.len]
    }

    fn bits(&self) -> impl Iterator<Item = u64> {
        let word = |cell: &[u8]| cell.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        self.bytes().chunks(self.dtype.size()).map(word)
    }

    pub(crate) fn numbers(&self) -> Vec<Number> {
        self.bits().map(|bits| Number::from_bits(self.dtype, bits)).collect()
    }

    /// Any NaN counts as any other.
    pub(crate) fn ensure_is(&self, expected: &Self, context: impl fmt::Debug) -> Check {
        ensure_eq!(self.len, expected.len);
        if self.bytes() == expected.bytes() {
            return Ok(());
        }
        for (index, (a, b)) in
            self.bits().zip(expected.bits()).enumerate().filter(|(_, (a, b))| a != b)
        {
            let [x, y] = [a, b].map(|bits| Number::from_bits(self.dtype, bits));
            ensure!(
                x.float().is_nan() && y.float().is_nan(),
                "{context:?}: element {index} is {x:?} ({a:#x}), not {y:?} ({b:#x})"
            );
        }
        Ok(())
    }
}

/// A view of some memory, and its cells in row-major order.
#[derive(Clone)]
pub(crate) struct Array {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) memory: Memory,
    pub(crate) cells: Vec<Number>,
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:?} from {:?}",
            self.dtype,
            self.layout,
            &self.cells[..self.cells.len().min(6)]
        )
    }
}

/// Where each cell lies, in row-major order.
pub(crate) fn positions(sizes: &[usize], strides: &[isize], offset: usize) -> Vec<usize> {
    sizes.iter().zip(strides).fold(vec![offset], |starts, (&size, &stride)| {
        let along =
            |start: usize| (0..size as isize).map(move |i| (start as isize + i * stride) as usize);
        starts.into_iter().flat_map(along).collect()
    })
}

/// Axes nested in `order`, outermost first, each with a step and a gap after its last cell.
pub(crate) fn strided(
    sizes: &[usize],
    order: &[usize],
    axes: &[(isize, usize)],
    mut offset: usize,
) -> Layout {
    let (mut strides, mut unit) = (vec![0; sizes.len()], 1);
    for &axis in order.iter().rev() {
        let (step, gap) = axes[axis];
        strides[axis] = step * unit as isize;
        offset +=
            if step < 0 { sizes[axis].saturating_sub(1) * strides[axis].unsigned_abs() } else { 0 };
        unit *= (sizes[axis] * step.unsigned_abs()).max(1) + gap;
    }
    Layout::from_parts(shape(sizes), &strides, offset).unwrap()
}

/// Row-major, from some offset.
pub(crate) fn dense(source: &mut Source, sizes: &[usize]) -> Layout {
    let order = Vec::from_iter(0..sizes.len());
    strided(sizes, &order, &vec![(1, 0); sizes.len()], source.int(0..=5))
}

/// Dense, transposed, padded, one row or one cell for all, or any mix of offset, permuted, reversed,
/// stepped and broadcast. An axis of size 1 may have any stride.
pub(crate) fn any_layout(source: &mut Source, sizes: &[usize]) -> Layout {
    let rank = sizes.len();
    let (mut order, mut axes) = (Vec::from_iter(0..rank), vec![(1, 0); rank]);
    match source.int(0..12) {
        _ if rank == 0 => {}
        0..3 => {}
        3..5 => order[rank.saturating_sub(2)..].reverse(),
        5 => axes[rank - 1].1 = source.int(1..=3),
        6 => axes[..rank - 1].fill((0, 0)),
        7 if source.bool() => axes.fill((0, 0)),
        _ => {
            order = source.permutation(rank);
            axes.fill_with(|| (source.pick(&[1, 1, 1, -1, -1, 0, 2]), source.pick(&[0, 0, 1])));
        }
    }
    let layout = strided(sizes, &order, &axes, source.int(0..=5));
    let mut strides = layout.strides().to_vec();
    for (stride, _) in strides.iter_mut().zip(sizes).filter(|(_, size)| **size == 1) {
        *stride = source.pick(&[*stride, *stride, 0, 1, isize::MAX, isize::MIN]);
    }
    Layout::from_parts(shape(sizes), &strides, layout.offset()).unwrap()
}

impl Array {
    /// `fill` gives the given number of elements of the memory, which ends at the last cell.
    pub(crate) fn new(
        dtype: DType,
        layout: Layout,
        fill: impl FnOnce(usize) -> Vec<Number>,
    ) -> Self {
        let positions = positions(layout.dims(), layout.strides(), layout.offset());
        let all = fill(positions.iter().max().map_or(0, |last| last + 1));
        let cells = positions.into_iter().map(|position| all[position]).collect();
        Self { dtype, layout, memory: Memory::of(dtype, &all), cells }
    }

    pub(crate) fn contiguous(dtype: DType, sizes: &[usize], cells: Vec<Number>) -> Self {
        Self::new(dtype, shape(sizes).into(), |_| cells)
    }

    /// Any values in any layout.
    pub(crate) fn any(source: &mut Source, dtype: DType, sizes: &[usize]) -> Self {
        let layout = any_layout(source, sizes);
        Self::new(dtype, layout, |count| Number::list(source, dtype, count))
    }

    /// Ordinary values in `layout`.
    pub(crate) fn ordinary(source: &mut Source, dtype: DType, layout: Layout) -> Self {
        Self::new(dtype, layout, |count| {
            source.fill(count, |source| Number::ordinary(source, dtype))
        })
    }

    pub(crate) fn operand(&self) -> (DType, &Layout) {
        (self.dtype, &self.layout)
    }
}

/// A kernel with its inputs, and its outputs as they are before it runs.
pub(crate) struct Call {
    pub(crate) kernel: Box<dyn Kernel>,
    pub(crate) inputs: Vec<Memory>,
    pub(crate) outputs: Vec<Memory>,
}

impl Call {
    pub(crate) fn new<'a>(
        kernel: impl Kernel + 'static,
        inputs: impl IntoIterator<Item = &'a Array>,
        outputs: Vec<Memory>,
    ) -> Self {
        let inputs = inputs.into_iter().map(|array| array.memory.clone()).collect();
        Self { kernel: Box::new(kernel), inputs, outputs }
    }

    pub(crate) fn run(&self, cpu: Cpu) -> Result<Vec<Memory>, Error> {
        let mut outputs = self.outputs.clone();
        let inputs = Vec::from_iter(self.inputs.iter().map(Memory::bytes));
        self.kernel.run(
            cpu,
            &inputs,
            &mut Vec::from_iter(outputs.iter_mut().map(Memory::bytes_mut)),
        )?;
        Ok(outputs)
    }

    /// The outputs are `expected` under every setting.
    pub(crate) fn ensure_gives(&self, expected: &[Vec<Number>]) -> Check {
        ensure_eq!(expected.len(), self.outputs.len());
        let encode = |(output, cells): (&Memory, &Vec<Number>)| Memory::of(output.dtype, cells);
        let expected = Vec::from_iter(self.outputs.iter().zip(expected).map(encode));
        for cpu in cpus() {
            for (index, (found, expected)) in self.run(cpu)?.iter().zip(&expected).enumerate() {
                let (simd, threads) = (cpu.simd(), cpu.threads());
                found.ensure_is(
                    expected,
                    format_args!("output {index}, {simd}, {threads} threads"),
                )?;
            }
        }
        Ok(())
    }

    /// The first output, which is the same under every setting.
    pub(crate) fn result(&self) -> Check<Vec<f64>> {
        let outputs = Vec::from_iter(self.run(Cpu::current()?)?.iter().map(Memory::numbers));
        self.ensure_gives(&outputs)?;
        Ok(outputs[0].iter().map(|number| number.float()).collect())
    }

    /// The run fails with this error and code under every setting.
    pub(crate) fn ensure_fails(&self, expected: &Error, code: u16) -> Check {
        ensure_eq!(expected.code(), code);
        for cpu in cpus() {
            ensure_eq!(self.run(cpu).err().as_ref(), Some(expected), "under {cpu:?}");
        }
        Ok(())
    }
}

/// A [`Call`], and what the model says its outputs are.
pub(crate) type Case = (Call, Vec<Vec<Number>>);

pub(crate) fn holds(case: Check<Case>) -> Check {
    case.and_then(|(call, expected)| call.ensure_gives(&expected))
}

//! Softmax, the norms and their gradients: a few passes over rows that stay in the first cache.

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu, dispatch};
use lawgrad_shape::Layout;
use lawgrad_storage::DType;

use super::{
    real::{Real, decay},
    sheet::{Each, GROUP, SHORT, Sheet, array, in_vectors},
};
use crate::{
    Error, Kernel, elementary::log, elementwise::GRAIN, footprint::Footprint, matmul::finish::Rows,
    scratch::Scratch, transposition::transpose,
};

/// The bytes of one operand in a group of long rows.
const GROUP_BYTES: usize = 8 << 10;

/// The rows whose terms a norm's gradient adds up, in turn, for its weight and its bias.
pub const ROW_BLOCK: usize = 2 * GROUP;

/// What a [`Rowwise`] computes. Sums are in the order of a reduction, `e` is an exponential within
/// 2 ULPs, and nothing else is fused or reordered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowFunction {
    /// Of `x`, with `z = x - max(x)`: `e(z) * (1 / sum(e(z)))`.
    Softmax,
    /// Of `x`: `z - log(sum(e(z)))`.
    LogSoftmax,
    /// Of a softmax `y` and a cotangent `c`: `y * (c - sum(y * c))`.
    SoftmaxGradient,
    /// Of a log-softmax `y` and a cotangent `c`: `c - e(y) * sum(c)`.
    LogSoftmaxGradient,
    /// Of `x`, perhaps a weight, and then perhaps a bias: `(x - mean) * scale * weight + bias`, and
    /// each row's `mean` and `scale = 1 / sqrt(mean((x - mean)^2) + epsilon)`.
    Norm {
        /// Whether there is a mean other than 0.
        centred: bool,
        /// What is added to the variance.
        epsilon: f64,
    },
    /// Of `x`, its means and scales, a cotangent `c`, and perhaps a weight, with `g = c * weight` and
    /// `n = (x - mean) * scale`: `(g - mean(g) - n * mean(g * n)) * scale`. With a weight,
    /// also the sums of `c * n` and of `c` over each [`ROW_BLOCK`] of rows.
    NormGradient {
        /// Whether `mean(g)` is subtracted.
        centred: bool,
    },
}

/// What an operand has a number for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    Cell,
    Row,
    Column,
}

impl RowFunction {
    /// The operands that it may take, and how many it must.
    fn operands(self) -> (&'static [Extent], usize) {
        use Extent::{Cell, Column, Row};
        match self {
            Self::Softmax | Self::LogSoftmax => (&[Cell], 1),
            Self::SoftmaxGradient | Self::LogSoftmaxGradient => (&[Cell, Cell], 2),
            Self::Norm { .. } => (&[Cell, Column, Column], 1),
            Self::NormGradient { .. } => (&[Cell, Row, Row, Cell, Column], 4),
        }
    }
}

/// The most operands of a [`RowFunction`].
const OPERANDS: usize = 5;

/// A [`RowFunction`] along the last axis of contiguous f32 or f64 operands.
#[derive(Clone, Debug)]
pub struct Rowwise {
    function: RowFunction,
    dtype: DType,
    offsets: [usize; OPERANDS],
    rows: usize,
    len: usize,
    footprint: Footprint,
}

impl Rowwise {
    /// Binds `function` to `operands`.
    pub fn new(function: RowFunction, operands: &[(DType, &Layout)]) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("{function:?} of {operands:?}"));
        let (extents, least) = function.operands();
        let &[(dtype @ (DType::F32 | DType::F64), x), ..] = operands else { return Err(refuse()) };
        let (&len, outer) = x.dims().split_last().ok_or_else(refuse)?;
        let rows = outer.iter().fold(1, |rows: usize, &size| rows.saturating_mul(size));
        let (mut footprint, mut offsets) = (Footprint::default(), [0; OPERANDS]);
        for ((&(own, layout), extent), offset) in operands.iter().zip(extents).zip(&mut offsets) {
            let count = match extent {
                Extent::Cell => x.count(),
                Extent::Row => rows,
                Extent::Column => len,
            };
            if own != dtype || !layout.is_contiguous() || layout.count() != count {
                return Err(refuse());
            }
            footprint.reads(dtype, layout);
            *offset = layout.offset();
        }
        if !(least..=extents.len()).contains(&operands.len()) {
            return Err(refuse());
        }
        let results: &[usize] = match function {
            RowFunction::Norm { .. } => &[x.count(), rows, rows],
            RowFunction::NormGradient { .. } if operands.len() == OPERANDS => {
                let partials = rows.div_ceil(ROW_BLOCK) * len;
                &[x.count(), partials, partials]
            }
            _ => &[x.count()],
        };
        results.iter().for_each(|&count| footprint.writes(dtype.size(), count));
        Ok(Self { function, dtype, offsets, rows, len, footprint })
    }

    /// Whether its later results are sums over blocks of rows, rather than a number for each row.
    fn sums_blocks(&self) -> bool {
        matches!(self.function, RowFunction::NormGradient { .. })
    }

    fn run_as<T: Real>(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
        let mut outputs = outputs.iter_mut().map(|output| cast_slice_mut::<u8, T>(output));
        let [out, second, third] = [(); 3].map(|()| outputs.next().unwrap_or_default());
        if out.is_empty() {
            // What is left is the means and scales of empty rows.
            return [second, third].into_iter().for_each(|numbers| numbers.fill(T::of(f64::NAN)));
        }
        let cpu = cpu.for_work(out.len().saturating_mul(4), GRAIN);
        let (block, each) = if self.sums_blocks() { (ROW_BLOCK, self.len) } else { (1, 1) };
        let blocks = self.rows.div_ceil(block).div_ceil(cpu.threads());
        let step = blocks * block;
        let parts = [(out, step * self.len), (second, blocks * each), (third, blocks * each)];
        cpu.for_each_part(parts.map(|(cells, len)| Chunks::new(cells, len)), |part, out| {
            let room = Scratch::room::<T>(SHORT * GROUP);
            Scratch::with((OPERANDS + 2) * room, |scratch| {
                self.part(cpu, inputs, part * step, out, scratch);
            });
        });
    }

    /// Computes the rows from `first` on, as many as `out` holds.
    fn part<T: Real>(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        first: usize,
        [out, second, third]: [&mut [T]; 3],
        mut scratch: Scratch<'_>,
    ) {
        let (len, extents) = (self.len, &self.function.operands().0[..inputs.len()]);
        let data = |input: usize| &cast_slice::<u8, T>(inputs[input])[self.offsets[input]..];
        let [work, columns, mut stages @ ..] =
            [(); OPERANDS + 2].map(|()| scratch.take::<T>(SHORT * GROUP));
        let mut sheet = Sheet { rows: 0, len, work };
        let across = sheet.is_across();
        // Rows are summed in pairs, as long as two stay in the second cache.
        let fitting = (GROUP_BYTES / size_of::<T>() / len).clamp(1, GROUP);
        let most =
            if len * size_of::<T>() > 8 * GROUP_BYTES { 1 } else { fitting.next_multiple_of(2) };
        let turn = |source: (&[T], usize), target: (&mut [T], usize), size| {
            let target = (cast_slice_mut(target.0), target.1);
            transpose(cpu, size_of::<T>(), (cast_slice(source.0), source.1), target, size);
        };
        if self.sums_blocks() {
            [&mut *second, third].into_iter().for_each(|sums| sums.fill(T::of(0.0)));
        }
        for (group, out) in out.chunks_mut(most * len).enumerate() {
            let (done, rows) = (group * most, out.len() / len);
            let mut x = [Rows { cells: &[][..], step: 0 }; OPERANDS];
            for (input, (extent, stage)) in extents.iter().zip(&mut stages).enumerate() {
                let (data, top) = (data(input), first + done);
                match extent {
                    Extent::Cell if !across => {
                        x[input] = Rows { cells: &data[top * len..], step: len }
                    }
                    Extent::Column if !across => x[input].cells = data,
                    Extent::Cell => turn((&data[top * len..], len), (stage, GROUP), [rows, len]),
                    Extent::Row => stage[..rows].copy_from_slice(&data[top..][..rows]),
                    Extent::Column if group > 0 => {}
                    Extent::Column => {
                        let columns = stage.as_chunks_mut::<GROUP>().0.iter_mut();
                        columns.zip(&data[..len]).for_each(|(column, &cell)| column.fill(cell));
                    }
                }
                if across || *extent == Extent::Row {
                    x[input].cells = stage;
                }
            }
            sheet.rows = rows;
            let target = if across { &mut *columns } else { &mut *out };
            let numbers = self.function.apply(cpu, &mut sheet, &x[..extents.len()], target);
            if across {
                turn((columns, GROUP), (out, len), [len, rows]);
            }
            if let Some([means, scales]) = &numbers {
                second[done..][..rows].copy_from_slice(&means[..rows]);
                third[done..][..rows].copy_from_slice(&scales[..rows]);
            } else if !second.is_empty() {
                let (x, means, scales, c) = (data(0), data(1), data(2), data(3));
                dispatch!(cpu, _ => for row in first + done..first + done + rows {
                    let block = (row - first) / ROW_BLOCK * len;
                    let cells = [&x[row * len..][..len], &c[row * len..][..len]];
                    let sums = [&mut second[block..][..len], &mut third[block..][..len]];
                    add_affine_terms(cells, means[row], scales[row], sums);
                });
            }
        }
    }
}

/// Adds what one row gives to the gradients of a norm's weight and bias.
#[inline(always)]
fn add_affine_terms<T: Real>([x, c]: [&[T]; 2], mean: T, scale: T, [weight, bias]: [&mut [T]; 2]) {
    for ((weight, bias), (&x, &c)) in weight.iter_mut().zip(bias).zip(x.iter().zip(c)) {
        (*weight, *bias) = (*weight + c * ((x - mean) * scale), *bias + c);
    }
}

impl Kernel for Rowwise {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        match self.dtype {
            DType::F32 => self.run_as::<f32>(cpu, inputs, outputs),
            _ => self.run_as::<f64>(cpu, inputs, outputs),
        }
        Ok(())
    }
}

impl RowFunction {
    /// Computes one group of rows. A norm returns their means and scales.
    fn apply<T: Real>(
        self,
        cpu: Cpu,
        sheet: &mut Sheet<'_, T>,
        x: &[Rows<'_, T>],
        out: &mut [T],
    ) -> Option<[Each<T>; 2]> {
        match self {
            Self::Softmax | Self::LogSoftmax => {
                dispatch!(cpu, _ => softmax(sheet, x[0], self == Self::LogSoftmax, out));
            }
            Self::SoftmaxGradient => dispatch!(cpu, _ => {
                let sums = sheet.sums([x[0], x[1]], [], |[y, c], []| y * c);
                sheet.map(out, [x[0], x[1]], [&sums], |_, [y, c], [sum]| y * (c - sum));
            }),
            Self::LogSoftmaxGradient => dispatch!(cpu, _ => {
                let sums = sheet.sums([x[1]], [], |[c], []| c);
                sheet.map(out, [x[0], x[1]], [&sums], #[inline(always)] |_, [y, c], [sum]| {
                    c - decay(y) * sum
                });
            }),
            Self::Norm { centred, epsilon } => {
                return Some(dispatch!(cpu, _ => norm(sheet, x, centred, T::of(epsilon), out)));
            }
            Self::NormGradient { centred } => {
                dispatch!(cpu, _ => norm_gradient(sheet, x, centred, out));
            }
        }
        None
    }
}

#[inline(always)]
fn softmax<T: Real>(sheet: &mut Sheet<'_, T>, x: Rows<'_, T>, logarithm: bool, out: &mut [T]) {
    let peaks = sheet.peaks(x);
    sheet.map(
        out,
        [x],
        [&peaks],
        #[inline(always)]
        |_, [x], [peak]| decay(x - peak),
    );
    let mut sums = sheet.sums([Rows { cells: out, step: sheet.len }], [], |[e], []| e);
    if logarithm {
        for sum in &mut sums[..sheet.rows.next_multiple_of(8)] {
            *sum = log(*sum);
        }
        sheet.map(out, [x], [&peaks, &sums], |_, [x], [peak, log_sum]| (x - peak) - log_sum);
    } else {
        let shares = array!(row in GROUP, T::of(0.0) => T::of(1.0) / sums[row]);
        sheet.map(out, [], [&shares], |e, [], [share]| e * share);
    }
}

#[inline(always)]
fn means<T: Real>(sums: Each<T>, len: usize) -> Each<T> {
    array!(row in GROUP, T::of(0.0) => sums[row] / T::of(len as f64))
}

/// The means of `x` if it is to be `centred`, and otherwise zeros.
#[inline(always)]
fn centres<T: Real>(sheet: &mut Sheet<'_, T>, x: Rows<'_, T>, centred: bool) -> Each<T> {
    if centred { means(sheet.sums([x], [], |[x], []| x), sheet.len) } else { [T::of(0.0); GROUP] }
}

#[inline(always)]
fn norm<T: Real>(
    sheet: &mut Sheet<'_, T>,
    x: &[Rows<'_, T>],
    centred: bool,
    epsilon: T,
    out: &mut [T],
) -> [Each<T>; 2] {
    let centres = centres(sheet, x[0], centred);
    let squares = sheet.sums([x[0]], [&centres], |[x], [mean]| (x - mean) * (x - mean));
    let (mut scales, len) = (squares, T::of(sheet.len as f64));
    for run in &mut scales.as_chunks_mut::<8>().0[..sheet.rows.div_ceil(8)] {
        in_vectors();
        *run = array!(row in 8, epsilon => T::of(1.0) / (run[row] / len + epsilon).root());
    }
    let numbers = [&centres, &scales];
    match *x {
        [x, w, b] => sheet.map(out, [x, w, b], numbers, |_, [x, w, b], [m, s]| (x - m) * s * w + b),
        [x, w] => sheet.map(out, [x, w], numbers, |_, [x, w], [m, s]| (x - m) * s * w),
        _ => sheet.map(out, [x[0]], numbers, |_, [x], [m, s]| (x - m) * s),
    }
    [centres, scales]
}

#[inline(always)]
fn norm_gradient<T: Real>(
    sheet: &mut Sheet<'_, T>,
    x: &[Rows<'_, T>],
    centred: bool,
    out: &mut [T],
) {
    let [mean, scale] = [&x[1].cells.as_chunks().0[0], &x[2].cells.as_chunks().0[0]];
    match x.get(4) {
        Some(&weight) => sheet.map(out, [x[3], weight], [], |_, [c, weight], []| c * weight),
        None => sheet.map(out, [x[3]], [], |_, [c], []| c),
    }
    let g = Rows { cells: out, step: sheet.len };
    let level = centres(sheet, g, centred);
    let slope = sheet.sums([x[0], g], [mean, scale], |[x, g], [m, s]| g * ((x - m) * s));
    sheet.map(
        out,
        [x[0]],
        [mean, scale, &level, &means(slope, sheet.len)],
        #[inline(always)]
        |g, [x], [m, s, level, slope]| (g - level - (x - m) * s * slope) * s,
    );
}

//! Cross-entropy of rows of logits against class labels, and its gradient.
//!
//! With `z = x - max(x)` and `s = sum(exp(z))`, a row's loss is `log(s) - z[label]`, and its gradient
//! is `(exp(z) / s - one_hot(label)) * weight`. The sum is in the order of a reduction.

use bytemuck::{cast_slice, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu, dispatch};
use lawgrad_shape::Layout;
use lawgrad_storage::DType;

use super::sheet::{Each, GROUP, SHORT, greater, join_columns};
use crate::{
    Error, Kernel,
    elementary::{exp, log},
    elementwise::GRAIN,
    error::FirstError,
    float::{Float, maximum},
    footprint::Footprint,
    indexing::indices::Indices,
    reduction::{BLOCK, RunningSum, accumulate, fold_row},
    scratch::Scratch,
    transposition::transpose,
};

/// The loss of each row, or the gradient of a weighted sum of those losses.
///
/// Its inputs are contiguous: logits in f32 or f64, integer labels, and for the gradient one
/// weight a row.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    dtype: DType,
    labels: Indices,
    offsets: [usize; 3],
    rows: usize,
    classes: usize,
    gradient: bool,
    footprint: Footprint,
}

impl CrossEntropy {
    /// `operands` are the logits and the labels, and for the gradient the weights.
    pub fn new(operands: &[(DType, &Layout)]) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("cross-entropy of {operands:?}"));
        let &[(dtype @ (DType::F32 | DType::F64), logits), (labels, per_row), ref weights @ ..] =
            operands
        else {
            return Err(refuse());
        };
        let (&classes, rows) = logits.dims().split_last().ok_or_else(refuse)?;
        let weighted =
            |&(weight, layout): &(DType, &Layout)| weight == dtype && layout.dims() == rows;
        let dense = operands.iter().all(|operand| operand.1.is_contiguous());
        if classes == 0
            || rows != per_row.dims()
            || weights.len() > 1
            || !weights.iter().all(weighted)
            || !dense
        {
            return Err(refuse());
        }
        let (gradient, mut footprint, mut offsets) =
            (!weights.is_empty(), Footprint::default(), [0; 3]);
        for (&(dtype, layout), offset) in operands.iter().zip(&mut offsets) {
            footprint.reads(dtype, layout);
            *offset = layout.offset();
        }
        footprint.writes(dtype.size(), if gradient { logits } else { per_row }.count());
        let (labels, rows) = (Indices::new(labels, false)?, per_row.count());
        Ok(Self { dtype, labels, offsets, rows, classes, gradient, footprint })
    }

    /// Computes the rows from `first` on, as many as `out` holds.
    fn rows<T: Float>(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        first: usize,
        out: &mut [u8],
    ) -> Result<(), Error> {
        let classes = self.classes;
        let per_row = if self.gradient { classes } else { 1 };
        let floats = |input: usize| &cast_slice::<u8, T>(inputs[input])[self.offsets[input]..];
        for (group, out) in cast_slice_mut::<u8, T>(out).chunks_mut(GROUP * per_row).enumerate() {
            let (top, rows) = (first + group * GROUP, out.len() / per_row);
            let labels = &mut [0; GROUP][..rows];
            self.labels
                .read(cpu, inputs[1], (self.offsets[1] + top, 1), classes, labels)
                .map_err(|(at, label)| Error::Label { row: top + at, label, classes })?;
            let logits = &floats(0)[top * classes..][..rows * classes];
            let weights = self.gradient.then(|| &floats(2)[top..][..rows]);
            let group = Group { logits, classes, labels, weights };
            match classes {
                ..=SHORT => {
                    Scratch::with(Scratch::room::<T>(2 * classes * GROUP), |mut scratch| {
                        let work = scratch.take(2 * classes * GROUP).as_chunks_mut().0;
                        dispatch!(cpu, _ => group.short_rows(cpu, work, out))
                    })
                }
                _ => dispatch!(cpu, _ => group.long_rows(out)),
            }
        }
        Ok(())
    }
}

impl Kernel for CrossEntropy {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        let cpu = cpu.for_work((self.rows * self.classes).saturating_mul(12), GRAIN);
        let step = self.rows.div_ceil(cpu.threads());
        let bytes = outputs[0].len().checked_div(self.rows).unwrap_or(0);
        let first_error = FirstError::default();
        cpu.for_each_part(Chunks::new(outputs[0], step * bytes), |part, out| {
            let outcome = match self.dtype {
                DType::F32 => self.rows::<f32>(cpu, inputs, part * step, out),
                _ => self.rows::<f64>(cpu, inputs, part * step, out),
            };
            first_error.record(part, outcome);
        });
        first_error.into_result()
    }
}

/// Up to [`GROUP`] rows, whose labels have been checked.
struct Group<'a, T> {
    logits: &'a [T],
    classes: usize,
    labels: &'a [i64],
    /// Present if the gradient is wanted.
    weights: Option<&'a [T]>,
}

impl<T: Float> Group<'_, T> {
    #[inline(always)]
    fn loss(&self, row: usize, greatest: T, log_sum: T) -> T {
        log_sum - (self.logits[row * self.classes + self.labels[row] as usize] - greatest)
    }

    #[inline(always)]
    fn long_rows(&self, out: &mut [T]) {
        let mut spare = [T::of(0.0); BLOCK];
        for (row, logits) in self.logits.chunks_exact(self.classes).enumerate() {
            let greatest = fold_row(logits, T::of(f64::NEG_INFINITY), maximum);
            let mut sum = RunningSum::new();
            for (block, logits) in logits.chunks(BLOCK).enumerate() {
                let terms = match self.weights {
                    Some(_) => &mut out[row * self.classes + block * BLOCK..][..logits.len()],
                    None => &mut spare[..logits.len()],
                };
                for (term, &logit) in terms.iter_mut().zip(logits) {
                    *term = exp(logit - greatest);
                }
                sum.add_block(terms);
            }
            let Some(weights) = self.weights else {
                out[row] = self.loss(row, greatest, log(sum.total()));
                continue;
            };
            let (out, sum, weight) =
                (&mut out[row * self.classes..][..self.classes], sum.total(), weights[row]);
            let labelled = slope(out[self.labels[row] as usize], sum, true, weight);
            for cell in &mut *out {
                *cell = slope(*cell, sum, false, weight);
            }
            out[self.labels[row] as usize] = labelled;
        }
    }

    /// Works on the transpose, so that each row has a lane. `work` has two columns for each class.
    #[inline(always)]
    fn short_rows(&self, cpu: Cpu, work: &mut [Each<T>], out: &mut [T]) {
        let (rows, classes) = (self.labels.len(), self.classes);
        let (columns, terms) = work.split_at_mut(classes);
        if rows < GROUP {
            // Stale subnormals in the idle lanes could be slow.
            columns.as_flattened_mut().fill(T::of(0.0));
        }
        let target = (cast_slice_mut(columns.as_flattened_mut()), GROUP);
        transpose(cpu, size_of::<T>(), (cast_slice(self.logits), classes), target, [rows, classes]);
        let mut greatest = columns[0];
        for column in &columns[1..] {
            accumulate(&mut greatest, column, greater);
        }
        for column in &mut *columns {
            accumulate(
                column,
                &greatest,
                #[inline(always)]
                |logit, greatest| exp(logit - greatest),
            );
        }
        terms.copy_from_slice(columns);
        join_columns(terms, T::add);
        let mut sums = terms[0];
        let Some(weights) = self.weights else {
            for sum in &mut sums[..rows] {
                *sum = log(*sum);
            }
            for (row, out) in out.iter_mut().enumerate() {
                *out = self.loss(row, greatest[row], sums[row]);
            }
            return;
        };
        for (class, column) in columns.iter_mut().enumerate() {
            let rows = sums.iter().zip(self.labels).zip(weights);
            for (cell, ((&sum, &label), &weight)) in column.iter_mut().zip(rows) {
                *cell = slope(*cell, sum, label as u32 == class as u32, weight);
            }
        }
        let source = (cast_slice(columns.as_flattened()), GROUP);
        transpose(cpu, size_of::<T>(), source, (cast_slice_mut(out), classes), [classes, rows]);
    }
}

#[inline(always)]
fn slope<T: Float>(exponential: T, sum: T, labelled: bool, weight: T) -> T {
    (exponential / sum - T::of(if labelled { 1.0 } else { 0.0 })) * weight
}

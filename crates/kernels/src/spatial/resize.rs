//! Resampling one axis, and the transpose of that.
//!
//! Source positions are worked out in integers, so they are exact at every size. A linear result is
//! `a * (1 - f) + b * f`, with the second product fused, or `a` itself where `f` is 0. A transpose
//! adds what each position gives in turn.

use std::{array, mem};

use bytemuck::{Pod, cast_slice_mut};
use lawgrad_runtime::{Chunks, Cpu, dispatch};
use lawgrad_shape::Layout;
use lawgrad_storage::DType;

use super::{Dense, region::periods, table, volume};
use crate::{Error, Kernel, axes::by_width, float::Float};

/// Elements that are worth another thread.
const GRAIN: usize = 1 << 15;

/// Lines of the last axis that are blended together.
const LINES: usize = 4;

/// Where position `i` of `m` lies among `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// At `floor(i * n / m)`.
    Floor,
    /// At `floor((i + 1/2) * n / m)`.
    Centre,
    /// Between the neighbours of `(i + 1/2) * n / m - 1/2`.
    Linear,
    /// Between the neighbours of `i * (n - 1) / (m - 1)`.
    Corners,
}

/// A source position, and the weights of that and the next.
#[derive(Clone, Copy, Debug)]
struct Sample {
    at: usize,
    weights: [f64; 2],
}

impl Sampling {
    fn sample(self, place: usize, [size, places]: [usize; 2]) -> Sample {
        let [i, n, m] = [place, size, places].map(|value| value as u128);
        let (above, below) = match self {
            Self::Floor => (i * n / m, 1),
            Self::Centre => ((2 * i + 1) * n / (2 * m), 1),
            Self::Linear => (((2 * i + 1) * n).saturating_sub(m).min((n - 1) * 2 * m), 2 * m),
            Self::Corners => (i * (n - 1), (m - 1).max(1)),
        };
        let fraction = (above % below) as u64 as f64 / below as u64 as f64;
        Sample { at: (above / below) as usize, weights: [1.0 - fraction, fraction] }
    }
}

/// One axis resampled, or the transpose of that. Its input is contiguous, and of f32 or f64 unless
/// it is only copied.
#[derive(Clone, Debug)]
pub struct Resize {
    dense: Dense,
    copies: bool,
    transposed: bool,
    /// The size of the axis before resampling, and the elements at each of its positions.
    size: usize,
    inner: usize,
    samples: Vec<Sample>,
}

impl Resize {
    /// Brings `axis` of `operand` to its size in `result`.
    pub fn new(
        operand: (DType, &Layout),
        result: &[usize],
        axis: usize,
        sampling: Sampling,
        transposed: bool,
    ) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("a resizing of {operand:?}"));
        let (dense, given) = (Dense::new(&[operand], result).ok_or_else(refuse)?, operand.1.dims());
        let copies = !transposed && matches!(sampling, Sampling::Floor | Sampling::Centre);
        let (from, to) = if transposed { (result, given) } else { (given, result) };
        let fits = (copies || matches!(dense.dtype, DType::F32 | DType::F64))
            && from.len() == to.len()
            && axis < from.len()
            && (0..from.len()).all(|other| other == axis || from[other] == to[other])
            && (from[axis] > 0 || to.contains(&0));
        if !fits {
            return Err(refuse());
        }
        let (size, places) = (from[axis], if to.contains(&0) { 0 } else { to[axis] });
        let samples = table(places, |place| sampling.sample(place, [size, places]))?;
        Ok(Self { dense, copies, transposed, size, inner: volume(&to[axis + 1..]), samples })
    }

    /// Divides the result among threads. `line` gets one whole axis of the source, and some
    /// positions of the result with their samples; of a transpose, it gets all of them.
    fn each_line<T: Pod + Send + Sync>(
        &self,
        cpu: Cpu,
        inputs: &[&[u8]],
        out: &mut [u8],
        line: impl Fn(&[T], &[Sample], &mut [T]) + Sync,
    ) {
        let (source, out) = (self.dense.read::<T>(inputs, 0), cast_slice_mut::<u8, T>(out));
        let (inner, places) = (self.inner, self.samples.len());
        let [given, made] = if self.transposed { [places, self.size] } else { [self.size, places] };
        let cpu = cpu.for_work(source.len() + out.len(), GRAIN);
        let each = (out.len() / inner).div_ceil(cpu.threads());
        let each = if self.transposed { each.next_multiple_of(made) } else { each };
        cpu.for_each_part(Chunks::new(out, each * inner), |task, mut out| {
            for (index, part) in periods(task * each..task * each + out.len() / inner, made) {
                let piece;
                (piece, out) = out.split_at_mut(part.len() * inner);
                let samples = if self.transposed { &self.samples } else { &self.samples[part] };
                line(&source[index * given * inner..][..given * inner], samples, piece);
            }
        });
    }

    fn copy<T: Pod + Send + Sync>(&self, cpu: Cpu, inputs: &[&[u8]], out: &mut [u8]) {
        self.each_line::<T>(cpu, inputs, out, |source, samples, out| match self.inner {
            1 => out.iter_mut().zip(samples).for_each(|(out, sample)| *out = source[sample.at]),
            inner => {
                for (out, sample) in out.chunks_exact_mut(inner).zip(samples) {
                    out.copy_from_slice(&source[sample.at * inner..][..inner]);
                }
            }
        });
    }

    /// Blends many lines of the last axis, [`LINES`] at a time, which share the reading of each sample.
    fn weigh_lines<T: Float>(&self, cpu: Cpu, inputs: &[&[u8]], out: &mut [u8]) {
        let (source, out) = (self.dense.read::<T>(inputs, 0), cast_slice_mut::<u8, T>(out));
        let (size, places) = (self.size, self.samples.len());
        let cpu = cpu.for_work(source.len() + out.len(), GRAIN);
        let each = (out.len() / places).div_ceil(cpu.threads()).next_multiple_of(LINES);
        cpu.for_each_part(Chunks::new(out, each * places), |task, out| {
            let sources = source[task * each * size..].chunks(LINES * size);
            dispatch!(cpu, _ => for (out, source) in out.chunks_mut(LINES * places).zip(sources) {
                if out.len() == LINES * places {
                    blend_lines(source, &self.samples, out);
                    continue;
                }
                for (out, source) in out.chunks_exact_mut(places).zip(source.chunks_exact(size)) {
                    blend(source, &self.samples, 1, out);
                }
            });
        });
    }

    fn weigh<T: Float>(&self, cpu: Cpu, inputs: &[&[u8]], out: &mut [u8]) {
        if self.inner == 1
            && !self.transposed
            && out.len() >= 4 * LINES * self.samples.len() * size_of::<T>()
        {
            return self.weigh_lines::<T>(cpu, inputs, out);
        }
        // The last axis gets loops of its own, in which `inner` is a constant.
        self.each_line::<T>(cpu, inputs, out, |source, samples, out| {
            dispatch!(cpu, _ => match (self.transposed, self.inner) {
                (false, 1) => blend(source, samples, 1, out),
                (false, inner) => blend(source, samples, inner, out),
                (true, 1) => spread(source, samples, 1, out),
                (true, inner) => spread(source, samples, inner, out),
            });
        });
    }
}

#[inline(always)]
fn blend<T: Float>(source: &[T], samples: &[Sample], inner: usize, out: &mut [T]) {
    for (out, &Sample { at, weights: [near, far] }) in out.chunks_exact_mut(inner).zip(samples) {
        let first = &source[at * inner..][..inner];
        if far == 0.0 {
            out.copy_from_slice(first);
            continue;
        }
        for ((out, &a), &b) in out.iter_mut().zip(first).zip(&source[(at + 1) * inner..][..inner]) {
            *out = b.fma(T::of(far), a * T::of(near));
        }
    }
}

/// [`blend`] of [`LINES`] whole lines of the last axis.
#[inline(always)]
fn blend_lines<T: Float>(source: &[T], samples: &[Sample], mut out: &mut [T]) {
    let size = source.len() / LINES;
    let sources: [&[T]; LINES] = array::from_fn(|line| &source[line * size..][..size]);
    let outs: [&mut [T]; LINES] = array::from_fn(|_| {
        let line;
        (line, out) = mem::take(&mut out).split_at_mut(samples.len());
        line
    });
    for (place, &Sample { at, weights: [near, far] }) in samples.iter().enumerate() {
        for line in 0..LINES {
            let first = sources[line][at];
            outs[line][place] = match far {
                0.0 => first,
                _ => sources[line][at + 1].fma(T::of(far), first * T::of(near)),
            };
        }
    }
}

/// The transpose of [`blend`].
#[inline(always)]
fn spread<T: Float>(source: &[T], samples: &[Sample], inner: usize, out: &mut [T]) {
    out.fill(T::of(0.0));
    for (values, &Sample { at, weights }) in source.chunks_exact(inner).zip(samples) {
        for (side, weight) in weights.into_iter().enumerate() {
            if side == 0 || weight != 0.0 {
                for (out, &value) in out[(at + side) * inner..][..inner].iter_mut().zip(values) {
                    *out = *out + value * T::of(weight);
                }
            }
        }
    }
}

impl Kernel for Resize {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        fn copy<T: Pod + Send + Sync>(resize: &Resize, cpu: Cpu, inputs: &[&[u8]], out: &mut [u8]) {
            resize.copy::<T>(cpu, inputs, out);
        }
        self.dense.footprint.check(inputs, outputs)?;
        let out = &mut *outputs[0];
        match self.dense.dtype {
            _ if self.samples.is_empty() => out.fill(0),
            dtype if self.copies => by_width!(dtype.size(), copy(self, cpu, inputs, out)),
            DType::F32 => self.weigh::<f32>(cpu, inputs, out),
            _ => self.weigh::<f64>(cpu, inputs, out),
        }
        Ok(())
    }
}

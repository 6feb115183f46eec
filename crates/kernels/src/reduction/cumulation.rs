//! Running sums and products along an axis.
//!
//! A line is taken one element at a time. Floats are kept in f64, and each result is rounded from
//! that, as in PyTorch. Neighbouring lines advance together, so no step waits for the one before.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::{Block, Cpu, dispatch};
use lawgrad_shape::Layout;
use lawgrad_storage::DType;

use crate::{
    Error, Kernel, elementwise::GRAIN, footprint::Footprint, indexing::lines::Lines,
    transposition::transpose,
};

/// Contiguous lines that advance together.
const ROWS: usize = 4;

/// Long contiguous lines are laid across this many lanes, a stretch of so many terms at a time.
const LANES: usize = 16;
const STRETCH: usize = 64;

/// Lines side by side that advance together.
const BAND: usize = 1024;

/// What a [`Cumulation`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Running {
    /// The sum up to and including each element, from `+0.0`. Integers wrap.
    Sum,
    /// The product up to and including each element. Integers wrap.
    Product,
    /// The product of the floats before each.
    ProductBefore,
    /// `y[0] = 0` and `y[i + 1] = a[i] * y[i] + b[i]`, of the two inputs of floats, with no FMA.
    Recurrence,
}

/// A [`Running`] result along an axis of contiguous inputs of f32, f64, i64 or u64.
#[derive(Clone, Debug)]
pub struct Cumulation {
    lines: Lines,
    backwards: bool,
    /// Whether contiguous lines are worth laying across lanes. An integer's step is too quick for that.
    in_lanes: bool,
    /// Those of the first and the last input.
    offsets: [usize; 2],
    typed: fn(&Self, Cpu, [&[u8]; 2], &mut [u8]),
    footprint: Footprint,
}

impl Cumulation {
    /// Runs along `axis`, from its end if `backwards`.
    pub fn new(
        op: Running,
        axis: usize,
        backwards: bool,
        operands: &[(DType, &Layout)],
    ) -> Result<Self, Error> {
        let refuse = || Error::Unsupported(format!("{op:?} along axis {axis} of {operands:?}"));
        let ((dtype, first), (last_dtype, last)) = match (op, operands) {
            (Running::Recurrence, &[a, b]) => (a, b),
            (Running::Sum | Running::Product | Running::ProductBefore, &[x]) => (x, x),
            _ => return Err(refuse()),
        };
        if dtype != last_dtype || first.shape() != last.shape() || !last.is_contiguous() {
            return Err(refuse());
        }
        /// A step gives the next state, and the result at this element.
        macro_rules! typed {
            ($T:ty, $State:ty, $start:expr, |$state:ident, $a:ident, $b:pat_param| $next:expr, $shown:literal) => {
                |kernel, cpu, inputs, out| {
                    kernel.run_as(
                        cpu,
                        inputs,
                        out,
                        $start,
                        #[inline(always)]
                        |$state: $State, a: $T, b: $T| {
                            let ($a, $b) = (a as $State, b as $State);
                            let next = $next;
                            (next, [$state, next][$shown] as $T)
                        },
                    )
                }
            };
        }
        macro_rules! floats {
            ($($step:tt)*) => {
                if dtype == DType::F32 { typed!(f32, f64, $($step)*) } else { typed!(f64, f64, $($step)*) }
            };
        }
        let typed: fn(&Self, Cpu, [&[u8]; 2], &mut [u8]) = match (op, dtype) {
            (Running::Sum, DType::I64 | DType::U64) => {
                typed!(u64, u64, 0, |s, x, _| s.wrapping_add(x), 1)
            }
            (Running::Product, DType::I64 | DType::U64) => {
                typed!(u64, u64, 1, |s, x, _| s.wrapping_mul(x), 1)
            }
            _ if !matches!(dtype, DType::F32 | DType::F64) => return Err(refuse()),
            (Running::Sum, _) => floats!(0.0, |s, x, _| s + x, 1),
            (Running::Product, _) => floats!(1.0, |s, x, _| s * x, 1),
            (Running::ProductBefore, _) => floats!(1.0, |s, x, _| s * x, 0),
            (Running::Recurrence, _) => floats!(0.0, |s, a, b| a * s + b, 0),
        };
        let mut footprint = Footprint::default();
        operands.iter().for_each(|&(dtype, layout)| footprint.reads(dtype, layout));
        footprint.writes(dtype.size(), first.count());
        let (lines, offsets) = (Lines::new(first, axis)?, [first.offset(), last.offset()]);
        let in_lanes = dtype.is_float() && lines.terms >= LANES;
        Ok(Self { lines, backwards, in_lanes, offsets, typed, footprint })
    }

    fn run_as<T: Pod + Send + Sync, S: Copy + Sync>(
        &self,
        cpu: Cpu,
        inputs: [&[u8]; 2],
        out: &mut [u8],
        start: S,
        step: impl Fn(S, T, T) -> (S, T) + Sync + Copy,
    ) {
        let (out, terms) = (cast_slice_mut::<u8, T>(out), self.lines.terms);
        let [a, b] = [0, 1].map(|input| &cast_slice::<u8, T>(inputs[input])[self.offsets[input]..]);
        let cpu = cpu.for_work(out.len(), GRAIN / 2);
        cpu.for_each_part(self.lines.share(cpu, out, terms), |_, mut block| {
            if self.lines.inner > 1 {
                return dispatch!(cpu, _ => self.columns([a, b], &mut block, start, step));
            }
            let (mut first, mut out) = (block.rows().start, block.whole_rows(block.rows()));
            while self.in_lanes && out.len() >= LANES * terms {
                let lines;
                (lines, out) = out.split_at_mut(LANES * terms);
                self.across_lanes(cpu, [&a[first..], &b[first..]], lines, start, step);
                first += LANES * terms;
            }
            let (bundles, rest) = out.split_at_mut(out.len() / (ROWS * terms) * (ROWS * terms));
            for out in bundles.chunks_exact_mut(ROWS * terms) {
                self.rows::<ROWS, T, S>([&a[first..], &b[first..]], out, start, step);
                first += ROWS * terms;
            }
            for out in rest.chunks_exact_mut(terms) {
                self.rows::<1, T, S>([&a[first..], &b[first..]], out, start, step);
                first += terms;
            }
        });
    }

    /// Runs along [`LANES`] contiguous lines.
    fn across_lanes<T: Pod, S: Copy>(
        &self,
        cpu: Cpu,
        [a, b]: [&[T]; 2],
        out: &mut [T],
        start: S,
        step: impl Fn(S, T, T) -> (S, T) + Copy,
    ) {
        let (terms, width, is_one) = (self.lines.terms, size_of::<T>(), std::ptr::eq(a, b));
        let (mut states, mut stages) = ([start; LANES], [[[T::zeroed(); LANES]; STRETCH]; 3]);
        for done in (0..terms).step_by(STRETCH) {
            let len = STRETCH.min(terms - done);
            let first = if self.backwards { terms - done - len } else { done };
            let [left, right, results] = stages.each_mut().map(|stage| &mut stage[..len]);
            let lay = |lines: &[T], lanes: &mut [[T; LANES]]| {
                let lanes = cast_slice_mut(lanes.as_flattened_mut());
                transpose(
                    cpu,
                    width,
                    (cast_slice(&lines[first..]), terms),
                    (lanes, LANES),
                    [LANES, len],
                );
            };
            lay(a, left);
            if !is_one {
                lay(b, right);
            }
            let (left, right) = (&*left, if is_one { &*left } else { &*right });
            states = dispatch!(cpu, _ => {
                let mut states = states;
                for term in 0..len {
                    let term = if self.backwards { len - 1 - term } else { term };
                    let (a, b, mut result) = (left[term], right[term], [T::zeroed(); LANES]);
                    for lane in 0..LANES {
                        (states[lane], result[lane]) = step(states[lane], a[lane], b[lane]);
                    }
                    results[term] = result;
                }
                states
            });
            let (lanes, lines) =
                (cast_slice(results.as_flattened()), cast_slice_mut(&mut out[first..]));
            transpose(cpu, width, (lanes, LANES), (lines, terms), [len, LANES]);
        }
    }

    /// Runs along `N` contiguous lines.
    #[inline(always)]
    fn rows<const N: usize, T: Pod, S: Copy>(
        &self,
        inputs: [&[T]; 2],
        mut out: &mut [T],
        start: S,
        step: impl Fn(S, T, T) -> (S, T),
    ) {
        let terms = self.lines.terms;
        let a: [&[T]; N] = std::array::from_fn(|row| &inputs[0][row * terms..][..terms]);
        let b: [&[T]; N] = std::array::from_fn(|row| &inputs[1][row * terms..][..terms]);
        let out: [&mut [T]; N] = std::array::from_fn(|_| {
            let row;
            (row, out) = std::mem::take(&mut out).split_at_mut(terms);
            row
        });
        let mut states = [start; N];
        let advance = |term: usize| {
            for row in 0..N {
                (states[row], out[row][term]) = step(states[row], a[row][term], b[row][term]);
            }
        };
        if self.backwards {
            (0..terms).rev().for_each(advance)
        } else {
            (0..terms).for_each(advance)
        }
    }

    /// Runs down the columns of each group of `block`.
    #[inline(always)]
    fn columns<T: Pod, S: Copy>(
        &self,
        [a, b]: [&[T]; 2],
        block: &mut Block<'_, T>,
        start: S,
        step: impl Fn(S, T, T) -> (S, T),
    ) {
        let (Lines { terms, inner, .. }, columns, mut states) =
            (self.lines, block.columns(), [start; BAND]);
        for top in block.rows().step_by(terms) {
            for left in (0..columns.len()).step_by(BAND) {
                let states = &mut states[..BAND.min(columns.len() - left)];
                states.fill(start);
                for term in 0..terms {
                    let row = top + if self.backwards { terms - 1 - term } else { term };
                    let first = row * inner + columns.start + left;
                    let cells = states.iter_mut().zip(&mut block.row(row)[left..]);
                    for ((state, out), (&a, &b)) in cells.zip(a[first..].iter().zip(&b[first..])) {
                        (*state, *out) = step(*state, a, b);
                    }
                }
            }
        }
    }
}

impl Kernel for Cumulation {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        if !outputs[0].is_empty() {
            (self.typed)(self, cpu, [inputs[0], inputs[inputs.len() - 1]], outputs[0]);
        }
        Ok(())
    }
}

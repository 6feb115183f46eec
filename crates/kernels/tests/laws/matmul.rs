//! Matrix products and their epilogues.

use lawgrad_kernels::{Matmul, functions::*};
use lawgrad_laws::{Check, Law, Source, ensure};
use lawgrad_shape::Layout;
use lawgrad_storage::DType::{self, *};

use crate::arrays::{Array, Call, Case, any_layout, holds, positions, strided};
use crate::expressions::{Expression, Id};
use crate::numbers::Number::{self, Float, Int};
use crate::precise::Double;
use crate::reductions::unit_roundoff;

/// The documented order. It is not the crate's constant, since changing that changes results.
const DEPTH: usize = 256;

/// Where tiles, groups and tasks end down the rows; blocks along the inner axis; and vectors,
/// panels and packed blocks across the columns.
const THRESHOLDS: [&[usize]; 3] = [
    &[6, 12, 48, 72, 96, 128, 256, 512],
    &[32, DEPTH, DEPTH, 2 * DEPTH, 3 * DEPTH],
    &[8, 32, 96, 128, 256, 512, 1024],
];

/// Multiply-adds in a case: enough for five threads, twice over.
const WORK: usize = 3 << 19;

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "matmul_ordered",
            "A product of matrices, batches or vectors of any dtype has the bits of a scalar loop in the documented order, at every SIMD level and thread count.",
            |source| holds(Product::any(source, WORK).finish(source, plain)),
        ),
        Law::sampled(
            "matmul_thin_ordered",
            "A product with one to four rows has the bits of the same scalar loop, with any epilogue.",
            |source| {
                let rows = source.int(1..=4);
                let sizes = fit(source, Some(rows), WORK);
                holds(Product::of(source, sizes).finish(source, any_epilogue))
            },
        ),
        Law::sampled(
            "matmul_narrow_ordered",
            "A product with two to twelve columns has the bits of the same scalar loop, with any epilogue.",
            |source| {
                let [m, k] = [source.int(14..=140), source.size(THRESHOLDS[1])];
                let sizes = [m, k, source.int(2..=12)];
                holds(Product::of(source, sizes).finish(source, any_epilogue))
            },
        )
        .share(0.5),
        Law::sampled(
            "matmul_outer_ordered",
            "A product with one term has the bits of the same scalar loop.",
            |source| {
                let sizes = [source.int(1..=300), 1, source.size(THRESHOLDS[2]).min(600)];
                holds(Product::of(source, sizes).finish(source, plain))
            },
        )
        .share(0.5),
        Law::sampled(
            "matmul_sparse_ordered",
            "A product whose left operand is 30 to 100 percent zeros of either sign has the bits of the same scalar loop, so a zero times an infinity is NaN.",
            |source| holds(Product::sparse(source).finish(source, any_epilogue)),
        ),
        Law::sampled(
            "matmul_tail_ordered",
            "An epilogue of the form `product * scale + addend` and then a relu or its gate, each part optional, has the bits of its functions applied one by one.",
            |source| holds(Product::any(source, WORK).finish(source, tail)),
        ),
        Law::sampled(
            "matmul_epilogue_ordered",
            "Any epilogue, with several outputs or in place, has the bits of its functions applied one by one.",
            |source| holds(Product::any(source, WORK).finish(source, general)),
        ),
        Law::exhaustive(
            "matmul_small_tiles",
            "Every height and width of a tile computes its cells.",
            "f32, f64 and i64, 1 to 7 rows, 1 to 70 columns, 3 terms",
            [F32, F64, I64].into_iter().flat_map(|dtype| (1..=7).flat_map(move |m| (1..=70).map(move |n| (dtype, m, n)))),
            |(dtype, m, n)| {
                let source = &mut Source::seeded(0);
                let [left, right] = [[m, 3], [3, n]].map(|sizes| Array::ordinary(source, dtype, oriented(&sizes, false, 0)));
                holds(Product { dtype, left, right }.finish(source, plain))
            },
        ),
        Law::exhaustive(
            "matmul_of_zeros",
            "An empty product is `+0.0`, and so is one whose terms are `-0.0` or underflow to it.",
            "f32 and f64, 0, 1, 5 and 257 terms, 1 to 7 rows, 70 columns; and no terms for 5000 rows or columns",
            [0, 1, 5, DEPTH + 1].into_iter().flat_map(|k| (1..=7).map(move |m| (m, k, 70))).chain([(1, 0, 5000), (2, 0, 5000), (5000, 0, 1), (5000, 0, 3)]),
            |(m, k, n)| {
                [(F32, 0.0), (F32, 1e-30), (F64, 0.0), (F64, 1e-200)].into_iter().try_for_each(|(dtype, tiny)| {
                    let filled = |sizes: [usize; 2], x| Array::contiguous(dtype, &sizes, vec![Float(x).cast(dtype); sizes[0] * sizes[1]]);
                    let product = Product { dtype, left: filled([m, k], -tiny), right: filled([k, n], tiny) };
                    product.finish(&mut Source::seeded(0), plain)?.0.ensure_gives(&[vec![Float(0.0); m * n]])
                })
            },
        ),
        Law::exhaustive(
            "matmul_dots_ordered",
            "One row by contiguous columns, and its transpose, are summed in the documented order.",
            "f32 and f64; 7, 8, 263, 2048 and 4400 terms by 1, 15, 16 and 33 columns; 9 by 1100",
            [7, 8, 263, 2048, 4400].into_iter().flat_map(|k| [1, 15, 16, 33].map(|n| (k, n))).chain([(9, 1100)]),
            |(k, n)| {
                let source = &mut Source::seeded((k * n) as u64);
                for (dtype, swapped) in [(F32, false), (F32, true), (F64, false)] {
                    let [m, n] = if swapped { [n, 1] } else { [1, n] };
                    let left = Array::ordinary(source, dtype, oriented(&[m, k], false, 0));
                    let right = Array::ordinary(source, dtype, oriented(&[k, n], true, 3));
                    let product = Product { dtype, left, right };
                    product.finish(source, plain)?.0.ensure_gives(&[product.model().1])?;
                }
                Ok(())
            },
        ),
        Law::sampled(
            "matmul_aligned_ordered",
            "A right operand whose rows start on cache lines, and may be read where it lies, gives the bits of the same scalar loop.",
            |source| {
                let (m, k) = (source.int(4..=80), source.pick(&[10, 16, 33, 64, 70]));
                let n = source.pick(&[16, 24, 48, 64, 96, 112, 120, 208, 240, 304]);
                let (zeros, wild) = (source.pick(&[0.0, 0.6, 0.8]), source.pick(&[0.0, 0.001]));
                let left = Array::new(F32, oriented(&[m, k], source.bool(), 0), |count| {
                    source.fill(count, |source| if source.chance(zeros) { Float(0.0) } else { Number::ordinary(source, F32) })
                });
                let lines = strided(&[k, n], &[0, 1], &[(1, 0), (1, n.next_multiple_of(16) - n)], 0);
                let right = Array::new(F32, lines, |count| {
                    source.fill(count, |source| if source.chance(wild) { Float(f64::INFINITY) } else { Number::ordinary(source, F32) })
                });
                holds(Product { dtype: F32, left, right }.finish(source, any_epilogue))
            },
        )
        .share(0.5),
        Law::sampled("matmul_padding_invariant", "Trailing zeros along the inner axis change no bit of a product.", padding_invariant).share(0.25),
        Law::sampled(
            "matmul_accurate",
            "A product over `n` terms is within `min(n, 256) + n / 256 + 1` roundings of the sum of their magnitudes from the exact result.",
            accurate,
        )
        .share(0.25),
    ]
}

/// Rows, terms and columns around their thresholds, often grown to reach threads, and cut to `work`.
fn fit(source: &mut Source, rows: Option<usize>, work: usize) -> [usize; 3] {
    let least = usize::from(!source.chance(0.1));
    let mut sizes = THRESHOLDS.map(|thresholds| source.size(thresholds).max(least));
    sizes[0] = rows.unwrap_or(sizes[0]);
    let axis = source.int(usize::from(rows.is_some())..3);
    let most = |sizes: [usize; 3], axis: usize| {
        // A result costs the model more than a term does, and so does an element of an operand.
        let others = (0..3).filter(|&other| other != axis);
        work / others.map(|other| sizes[other].max(8)).product::<usize>()
    };
    let limit = most(sizes, axis).clamp(1, 2100);
    if sizes[axis] > limit || source.chance(0.3) {
        sizes[axis] = source.int(limit.div_ceil(2)..=limit);
    }
    sizes
}

/// A matrix by rows or by columns, with a gap after each.
fn oriented(sizes: &[usize; 2], transposed: bool, gap: usize) -> Layout {
    strided(sizes, if transposed { &[1, 0] } else { &[0, 1] }, &[(1, gap); 2], gap)
}

/// The dtype of a product, and those of its operands, which may be narrower.
fn any_dtypes(source: &mut Source) -> (DType, [DType; 2]) {
    let dtype = match source.int(0..6) {
        0..3 => F32,
        3 => source.pick(&[F64, F64, F16, BF16]),
        _ => source.pick(&DType::ALL),
    };
    let narrower: &[DType] = match dtype {
        F32 => &[F16, BF16, F16, BF16, I8, U8],
        F64 => &[F32, I32],
        I32 | I64 => &[I8, U8, I16],
        _ => &[dtype],
    };
    (dtype, [(); 2].map(|()| if source.chance(0.2) { source.pick(narrower) } else { dtype }))
}

pub(crate) struct Product {
    dtype: DType,
    left: Array,
    right: Array,
}

/// Adds the outputs to an expression, given the product, its dtype and its sizes.
type Epilogue = fn(&mut Source, &mut Expression, Id, DType, &[usize]) -> Check;

impl Product {
    fn of(source: &mut Source, [m, k, n]: [usize; 3]) -> Self {
        let (dtype, [a, b]) = any_dtypes(source);
        Self { dtype, left: Array::any(source, a, &[m, k]), right: Array::any(source, b, &[k, n]) }
    }

    /// Matrices, batches that broadcast, and vectors.
    pub(crate) fn any(source: &mut Source, work: usize) -> Self {
        let batch = if source.chance(0.35) {
            source.vec(1..=3, |source| source.pick(&[2, 1, 3, 2, 1, 3, 5, 0]))
        } else {
            vec![]
        };
        let [m, k, n] = fit(source, None, work / batch.iter().product::<usize>().max(1));
        let (dtype, [a, b]) = any_dtypes(source);
        let [left, right] = [(a, [m, k]), (b, [k, n])].map(|(dtype, matrix)| {
            let own = &batch[if source.chance(0.3) { source.int(0..=batch.len()) } else { 0 }..];
            let mut sizes =
                Vec::from_iter(own.iter().map(|&size| if source.chance(0.25) { 1 } else { size }));
            sizes.extend(matrix);
            let sizes = if source.chance(0.08) { vec![k] } else { sizes };
            Array::any(source, dtype, &sizes)
        });
        Self { dtype, left, right }
    }

    fn sparse(source: &mut Source) -> Self {
        // Zeros are skipped from 16 rows and terms on, in slabs of 64 terms by 128 rows by 12 panels.
        let [m, k, n] = match source.int(0..6) {
            0 => fit(source, None, 2 * WORK),
            1 => [source.int(120..=270), source.int(15..=130), source.int(90..=135)],
            2 => [source.int(15..=34), source.int(250..=600), source.int(90..=270)],
            3 => [source.int(15..=20), source.int(15..=70), source.int(1100..=1700)],
            _ => [source.int(14..=70), source.int(15..=300), source.int(16..=300)],
        };
        let (dtype, [a, b]) = if source.chance(0.3) { any_dtypes(source) } else { (F32, [F32; 2]) };
        let [left, right] = [[m, k], [k, n]].map(|sizes| match source.chance(0.15) {
            true => any_layout(source, &sizes),
            false => oriented(&sizes, source.chance(0.4), source.pick(&[0, 0, 3])),
        });
        // Zeros come alone, or in runs that blank whole rows and blocks.
        let (zeros, run) =
            (source.pick(&[0.3, 0.5, 0.7, 0.8, 0.9, 0.99, 1.0]), source.pick(&[1, 1, 1, 16, 300]));
        let (negative, wild) = (source.pick(&[0.0, 0.5, 1.0]), source.pick(&[0.0, 0.0, 0.001]));
        let left = Array::new(a, left, |count| {
            let blank = source.fill(count.div_ceil(run), |source| source.chance(zeros));
            let mut blank = blank.into_iter().flat_map(|blank| std::iter::repeat_n(blank, run));
            source.fill(count, |source| match blank.next() {
                Some(true) => Float(if source.chance(negative) { -0.0 } else { 0.0 }).cast(a),
                _ if source.chance(wild) => Number::wild(source, a),
                _ => Number::ordinary(source, a),
            })
        });
        let right = Array::new(b, right, |count| {
            let mut cells = source.fill(count, |source| Number::ordinary(source, b));
            for _ in 0..source.pick(&[0, 0, 0, 1, 1, 5]).min(count) {
                let special = source.pick(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
                cells[source.int(0..count)] = Float(special).cast(b);
            }
            cells
        });
        Self { dtype, left, right }
    }

    /// The product's sizes, and `cell` of each row and column that meet in it, by NumPy's rules.
    fn each_cell<T: Copy, R>(
        &self,
        read: impl Fn(Number) -> T,
        cell: impl Fn(&[T], &[T]) -> R,
    ) -> (Vec<usize>, Vec<R>) {
        let (mut a, mut b) = (self.left.layout.dims().to_vec(), self.right.layout.dims().to_vec());
        let (k, n) = (a.pop().unwrap(), if b.len() > 1 { b.pop() } else { None });
        let (m, _) = (a.pop(), b.pop());
        let (rows, columns, rank) = (m.unwrap_or(1), n.unwrap_or(1), a.len().max(b.len()));
        let [a, b] = [a, b].map(|own| [vec![1; rank - own.len()], own].concat());
        let batch = Vec::from_iter(a.iter().zip(&b).map(|(&a, &b)| if a == 1 { b } else { a }));
        let starts = |own: &[usize], matrix: usize| {
            let stride = |axis: usize| {
                if own[axis] == 1 { 0 } else { own[axis + 1..].iter().product::<usize>() * matrix }
            };
            positions(&batch, &Vec::from_iter((0..rank).map(|axis| stride(axis) as isize)), 0)
        };
        let line = |array: &Array, first: usize, step: usize| {
            Vec::from_iter((0..k).map(|i| read(array.cells[first + i * step])))
        };
        let mut cells = Vec::new();
        for (left, right) in starts(&a, rows * k).into_iter().zip(starts(&b, k * columns)) {
            let right = Vec::from_iter(
                (0..columns).map(|column| line(&self.right, right + column, columns)),
            );
            for row in (0..rows).map(|row| line(&self.left, left + row * k, 1)) {
                cells.extend(right.iter().map(|column| cell(&row, column)));
            }
        }
        (batch.iter().copied().chain(m).chain(n).collect(), cells)
    }

    /// The product in the order that the `matmul` module documents.
    fn model(&self) -> (Vec<usize>, Vec<Number>) {
        fn dot<T: Copy + Default>(
            a: &[T],
            b: &[T],
            fma: impl Fn(T, T, T) -> T,
            add: impl Fn(T, T) -> T,
        ) -> T {
            let block = |(a, b): (&[T], &[T])| {
                a.iter().zip(b).fold(T::default(), |sum, (&a, &b)| fma(a, b, sum))
            };
            a.chunks(DEPTH).zip(b.chunks(DEPTH)).map(block).fold(T::default(), add)
        }
        let (sizes, sums) = match self.dtype {
            F64 => {
                self.each_cell(Number::float, |a, b| Float(dot(a, b, f64::mul_add, |x, y| x + y)))
            }
            F32 | F16 | BF16 => self.each_cell(
                |x| x.float() as f32,
                |a, b| Float(dot(a, b, f32::mul_add, |x, y| x + y).into()),
            ),
            _ => self.each_cell(
                |x| x.bits(U64),
                |a, b| {
                    Int(dot(a, b, |a, b, c| a.wrapping_mul(b).wrapping_add(c), u64::wrapping_add)
                        .into())
                },
            ),
        };
        (sizes, sums.into_iter().map(|sum| sum.cast(self.dtype)).collect())
    }

    pub(crate) fn finish(&self, source: &mut Source, epilogue: Epilogue) -> Check<Case> {
        let Self { dtype, left, right } = self;
        source.note("left", left);
        source.note("right", right);
        let (sizes, cells) = self.model();
        let mut expression = Expression::over(&sizes);
        let product = expression.product(*dtype, cells);
        epilogue(source, &mut expression, product, *dtype, &sizes)?;
        let (code, layouts) = expression.code(source);
        let kernel = Matmul::new([left.operand(), right.operand()], code, &layouts)?;
        let inputs = [left, right].into_iter().chain(&expression.inputs);
        Ok((Call::new(kernel, inputs, expression.before), expression.after))
    }
}

fn plain(_: &mut Source, expression: &mut Expression, product: Id, _: DType, _: &[usize]) -> Check {
    expression.output(product)
}

fn general(
    source: &mut Source,
    expression: &mut Expression,
    product: Id,
    _: DType,
    _: &[usize],
) -> Check {
    expression.grow_outputs(source, product, 4)
}

/// Each form that a tile applies in registers, and its near misses.
fn tail(
    source: &mut Source,
    expression: &mut Expression,
    mut last: Id,
    dtype: DType,
    sizes: &[usize],
) -> Check {
    // An input that moves only along its last few axes.
    let along = |source: &mut Source, moving: usize| {
        let (rank, gap) = (sizes.len(), source.pick(&[0, 0, 2]));
        let axes = Vec::from_iter((0..rank).map(|axis| ((axis + moving >= rank).into(), gap)));
        let layout = strided(sizes, &Vec::from_iter(0..rank), &axes, source.int(0..=3));
        Array::new(dtype, layout, |count| Number::list(source, dtype, count))
    };
    let scale = match source.int(0..7) {
        0..3 => None,
        3 | 4 => Some(expression.constant(source, dtype)),
        _ => {
            let moving = source.pick(&[0, 0, 0, 1]);
            Some(expression.input(along(source, moving)))
        }
    };
    let addend = match source.int(0..8) {
        0 => None,
        1 | 2 => Some(expression.previous(source, 0, dtype)),
        3 | 4 => Some(expression.input(along(source, 1))),
        5 | 6 => Some(expression.input(along(source, sizes.len()))),
        _ => Some(expression.any_input(source, dtype)),
    };
    for (function, other) in [(&MUL, scale), (source.pick(&[&ADD, &SUB]), addend)] {
        if let Some(other) = other {
            last = expression.apply(function, &source.pick(&[[other, last], [last, other]]))?;
        }
    }
    match source.int(0..3) {
        0 => {}
        1 => last = expression.apply(&RELU, &[last])?,
        _ => {
            let (kind, layout) = match source.int(0..8) {
                0 => (source.pick(&[F32, F64, I32]), any_layout(source, sizes)),
                1 => (dtype, along(source, 1).layout),
                _ => (dtype, along(source, sizes.len()).layout),
            };
            let gate = Array::new(kind, layout, |count| {
                source.fill(count, |source| Number::wild(source, kind))
            });
            let gate = expression.input(gate);
            let [bound, then] = [kind, dtype].map(|dtype| {
                let value = if source.chance(0.15) { source.pick(&[-0.0, 1.0]) } else { 0.0 };
                expression.literal(dtype, Float(value).cast(dtype))
            });
            let closed = expression.apply(&LE, &[gate, bound])?;
            last = expression.apply(&SELECT, &[closed, then, last])?;
        }
    }
    expression.output(last)
}

pub(crate) fn any_epilogue(
    source: &mut Source,
    expression: &mut Expression,
    product: Id,
    dtype: DType,
    sizes: &[usize],
) -> Check {
    source.pick::<Epilogue>(&[plain, tail, tail, general])(
        source, expression, product, dtype, sizes,
    )
}

fn padding_invariant(source: &mut Source) -> Check {
    let (dtype, zeros) = (source.pick(&[F32, F64, BF16]), source.size(&[DEPTH, 2 * DEPTH]));
    let (m, k, n) = (source.int(1..=13), source.size(THRESHOLDS[1]), source.int(1..=70));
    let [a, b] = [m, n].map(|size| Number::list(source, dtype, size * k));
    let padded = |zeros: usize| {
        let pad = |cells: &[Number], size| [cells, &vec![Float(0.0); size * zeros]].concat();
        let left = Array::new(dtype, oriented(&[m, k + zeros], true, 0), |_| pad(&a, m));
        Product { dtype, left, right: Array::contiguous(dtype, &[k + zeros, n], pad(&b, n)) }
    };
    padded(zeros).finish(source, plain)?.0.ensure_gives(&[padded(0).model().1])
}

fn accurate(source: &mut Source) -> Check {
    let (dtype, [m, k, n]) = (source.pick(&[F32, F64]), fit(source, None, WORK / 4));
    let [left, right] = [[m, k], [k, n]].map(|sizes| {
        let layout = any_layout(source, &sizes);
        Array::ordinary(source, dtype, layout)
    });
    let product = Product { dtype, left, right };
    let add = |(sum, magnitude): (Double, f64), (&a, &b): (&f64, &f64)| {
        (sum + Double::from(a) * b, magnitude + (a * b).abs())
    };
    let (_, exact) =
        product.each_cell(Number::float, |a, b| a.iter().zip(b).fold((0.0.into(), 0.0), add));
    let roundings = (k.min(DEPTH) + k / DEPTH + 1) as f64;
    for ((exact, magnitude), found) in
        exact.into_iter().zip(product.finish(source, plain)?.0.result()?)
    {
        let bound = roundings * unit_roundoff(dtype) * magnitude;
        ensure!((exact - found).0.abs() <= bound, "{found} is not within {bound} of {exact:?}");
    }
    Ok(())
}

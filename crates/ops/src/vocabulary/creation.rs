//! Tensors from nothing, or from another's type.

use lawgrad_ir::{Builder, Combine, Error, Number, Result, Term, refuse};
use lawgrad_shape::{Expr, Shape, Window};
use lawgrad_storage::DType;

use super::{
    parameter,
    shaping::{concat, flatten, piece},
    vocabulary,
};
use crate::arguments::Lowered;

/// The code of the error that a range has no length.
const BAD_RANGE: u16 = 162;

fn bad_range(rule: &str) -> Error {
    Error::new(BAD_RANGE, format_args!("arange_step needs {rule}"))
}

/// An end or the step of a range, if it is a whole number or a size.
fn whole(operand: &Lowered<'_>) -> Option<Expr> {
    match *operand {
        Lowered::Number(Number::Whole(n)) => Expr::from_integer(n).ok(),
        Lowered::Size(ref size) => Some(size.clone()),
        _ => None,
    }
}

/// An end or the step of a range, if it is a constant.
fn real(operand: &Lowered<'_>) -> Option<f64> {
    match *operand {
        Lowered::Number(Number::Real(x)) => Some(x),
        _ => Some(whole(operand)?.as_integer()? as f64),
    }
}

/// The number of steps from `start` that stay short of `end`.
fn steps(builder: &Builder, range: [&Lowered<'_>; 3]) -> Result<Expr> {
    let step = real(range[2]).filter(|&step| step != 0.0);
    let step = step.ok_or_else(|| bad_range("a constant step that is not 0"))?;
    let (distance, len) = match (range.map(whole), range.map(real)) {
        ([Some(start), Some(end), Some(stride)], _) => {
            let (distance, stride) = if step > 0.0 {
                (end.try_sub(&start)?, stride)
            } else {
                (start.try_sub(&end)?, -&stride)
            };
            (distance.clone(), distance.try_div_ceil(&stride)?)
        }
        (_, [Some(start), Some(end), _]) if (end - start).is_finite() && step.is_finite() => {
            let len = (end - start) / step;
            (Expr::from(len.floor() as i64), Expr::from(len.ceil() as u64))
        }
        _ => return Err(bad_range("finite numbers, or sizes and whole numbers")),
    };
    if !builder.require(|bounds| bounds.require_at_most(&Expr::ZERO, &distance)) {
        return Err(bad_range("a step that leads from the start towards the end"));
    }
    Ok(len)
}

/// The `len` integers from `start` by `step` as `dtype`, if they are many and fit an i32. They are made as
/// the sums of a column and a row, which takes one pass, and vector instructions that i64 lacks.
fn long_range(
    builder: &Builder,
    dtype: DType,
    [start, step]: [i128; 2],
    len: usize,
) -> Option<Result<Term<'_>>> {
    const ROW: usize = 512;
    let rows = Some(len.div_ceil(ROW)).filter(|&rows| rows >= 32)?;
    let (start, step) = (i32::try_from(start).ok()?, i32::try_from(step).ok()?);
    let count = i32::try_from(rows.checked_mul(ROW)?).ok()?;
    count.checked_mul(step)?.checked_add(start)?;
    let counting = |len: usize| builder.iota(len.into()).cast(DType::I32) * step;
    let sums = (counting(rows) * ROW + start).unsqueeze(1) + counting(ROW);
    Some(flatten(sums.cast(dtype), 0, -1).map(|all| piece(all, 0, Expr::ZERO, len.into())))
}

/// A difference of sizes as an i64, with no requirement on its sign.
fn signed<'t>(builder: &'t Builder, value: &Expr) -> Result<Term<'t>> {
    let [above, below] = [value.try_max(&Expr::ZERO)?, (-value).try_max(&Expr::ZERO)?];
    Ok(builder.size(above, DType::I64) - builder.size(below, DType::I64))
}

/// For a matrix of `sizes`, the column of each element and the column where its row meets `diagonal`.
fn columns<'t>(builder: &'t Builder, sizes: &[Expr], diagonal: Expr) -> Result<[Term<'t>; 2]> {
    let shape = Shape::new(sizes)?;
    let [row, column] = [0, 1].map(|axis| builder.iota_along(&shape, axis));
    let edge = match diagonal.as_integer() {
        // Beyond the corners all diagonals are alike, and this keeps the sum from wrapping.
        Some(n) => row + n.clamp((i64::MIN / 2).into(), (i64::MAX / 2).into()) as i64,
        None => row + signed(builder, &diagonal)?,
    };
    // The comparison at every element is quicker in fewer bits.
    Ok(match sizes[1].as_integer().and_then(|width| i16::try_from(width).ok()) {
        Some(width) => [column, edge.maximum(-1).minimum(width)].map(|x| x.cast(DType::I16)),
        None => [column, edge],
    })
}

/// The last two sizes of `x`.
fn matrix(name: &str, x: Term<'_>) -> Result<[Expr; 2]> {
    let Some(sizes) = x.shape().dims().last_chunk().cloned() else {
        refuse!(RANK, "{name} needs at least 2 axes, but got {}", x.rank());
    };
    Ok(sizes)
}

vocabulary! {
    /// Zeros.
    fn zeros[builder](dtype: DType, shape: Sizes) {
        Ok(builder.full(0, dtype, Shape::new(shape)?))
    }

    /// Ones.
    fn ones[builder](dtype: DType, shape: Sizes) {
        Ok(builder.full(1, dtype, Shape::new(shape)?))
    }

    /// `value` at every position.
    fn full[builder](dtype: DType, shape: Sizes, value: Operand) {
        Ok(value.with_dtype(builder, dtype).cast(dtype).broadcast(Shape::new(shape)?))
    }

    /// Zeros of this dtype and shape.
    fn zeros_like(x) {
        Ok(x.zeros())
    }

    /// Ones of this dtype and shape.
    fn ones_like(x) {
        ones(x.builder(), x.dtype(), x.shape().dims())
    }

    /// `value` at every position of this dtype and shape.
    fn full_like(x, value: Operand) {
        full(x.builder(), x.dtype(), x.shape().dims(), value)
    }

    /// The vector `0, 1, ..., len - 1`, converted to `dtype`.
    fn arange[builder](dtype: DType, len: Size) {
        match len.as_constant().and_then(|len| long_range(builder, dtype, [0, 1], len)) {
            Some(range) => range,
            None => Ok(builder.iota(len).cast(dtype)),
        }
    }

    /// The vector `start + i * step`, as long as that is short of `end`: PyTorch's `arange` of three
    /// arguments. It is made in i64 if all three are integers and otherwise in f64, and then
    /// converted to `dtype`.
    fn arange_step[builder](dtype: DType, start: Operand, end: Operand, step: Operand) {
        let range = [&start, &end, &step];
        let exact = if range.iter().all(|x| whole(x).is_some()) { DType::I64 } else { DType::F64 };
        let len = steps(builder, range)?;
        let constants = || Some([whole(&start)?.as_integer()?, whole(&step)?.as_integer()?]);
        let known = constants().zip(len.as_constant()).filter(|_| exact == DType::I64);
        match known.and_then(|(line, len)| long_range(builder, dtype, line, len)) {
            Some(range) => range,
            None => Ok((builder.iota(len).cast(exact) * step + start).cast(dtype)),
        }
    }

    /// `steps` evenly spaced numbers from `start` to `end`, both included. Each is made in f64 from
    /// the nearer end, and then converted to `dtype`.
    fn linspace[builder](dtype: DType, start: Operand, end: Operand, steps: Size) {
        let [start, end] = [start, end].map(|x| x.with_dtype(builder, DType::F64).cast(DType::F64));
        if start.rank() + end.rank() > 0 {
            refuse!(
                RANK,
                "linspace needs ends that are scalars, but got {} and {}",
                start.ty(),
                end.ty()
            );
        }
        Shape::new(std::slice::from_ref(&steps))?;
        let back = steps.try_div(&2.into())?;
        let step = (end - start) / (builder.size(steps.clone(), DType::F64) - 1).maximum(1);
        let distances = builder.iota(steps.try_sub(&back)?).cast(DType::F64) * step;
        let last =
            Window { start: back.try_max(&Expr::ONE)?.try_sub(&Expr::ONE)?, len: back, step: -1 };
        concat(
            builder,
            &[(start + distances).cast(dtype), (end - distances).cast(dtype).window(0, last)],
            0,
        )
    }

    /// A matrix with ones on its diagonal, and zeros elsewhere.
    fn eye[builder](dtype: DType, rows: Size, columns: Size) {
        let zeros = builder.full(0, dtype, Shape::new(&[rows.clone(), columns.clone()])?);
        let positions = builder.iota(rows.try_min(&columns)?).unsqueeze(1);
        Ok(zeros.scatter(Combine::Set, 1, positions, builder.full(1, dtype, positions.shape())))
    }

    /// These integer labels with a new last axis of `classes`, which is 1 at the label and 0
    /// elsewhere. A label outside `0..classes` is an error.
    fn one_hot(x, classes: Size, dtype: DType) as Leading {
        if !x.dtype().is_int() {
            refuse!(DTYPE_UNSUPPORTED, "one_hot needs integers, but got {}", x.dtype());
        }
        let (builder, shape) = (x.builder(), Shape::new(&[x.shape().dims(), &[classes]].concat())?);
        // As a u64, a negative label is out of range, and does not count from the end.
        let labels = x.cast(DType::U64).unsqueeze(-1);
        let ones = builder.full(1, dtype, labels.shape());
        Ok(builder.full(0, dtype, shape).scatter(Combine::Set, x.rank(), labels, ones))
    }

    /// The `bool` matrix that is true on and below `diagonal`, which is 0 for the main one and
    /// positive above it. With `width - rows` it is a causal mask over cached keys.
    fn tril_mask[builder](rows: Size, width: Size, diagonal: Size) {
        let [column, edge] = columns(builder, &[rows, width], diagonal)?;
        Ok(column.le(edge))
    }

    /// The `bool` matrix that is true on and above `diagonal`.
    fn triu_mask[builder](rows: Size, width: Size, diagonal: Size) {
        let [column, edge] = columns(builder, &[rows, width], diagonal)?;
        Ok(edge.le(column))
    }

    /// Each matrix with zeros above `diagonal`, which is 0 for the main one and positive above it.
    fn tril(x, diagonal: Size) {
        let [rows, width] = matrix("tril", x)?;
        Ok(tril_mask(x.builder(), rows, width, diagonal)?.select(x, 0))
    }

    /// Each matrix with zeros below `diagonal`.
    fn triu(x, diagonal: Size) {
        let [rows, width] = matrix("triu", x)?;
        Ok(triu_mask(x.builder(), rows, width, diagonal)?.select(x, 0))
    }
}

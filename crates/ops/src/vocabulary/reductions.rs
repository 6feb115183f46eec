//! Operations that remove axes, or run along one.

use lawgrad_ir::{Elementwise, Primitive, Reduce, Result, Scan, Term, Toward, refuse};
use lawgrad_shape::{AxisSet, Expr, Permutation, Shape, normalize_axis};
use lawgrad_storage::DType;

use super::{parameter, vocabulary};
use crate::arguments::{AxisRequest, Lowered};

/// What `body` makes from `x` and the axes, with those dropped unless they are to be kept.
fn over<'t>(
    x: Term<'t>,
    request: &AxisRequest,
    body: impl FnOnce(AxisSet) -> Result<Term<'t>>,
) -> Result<Term<'t>> {
    let axes = request.among(x.rank())?;
    Ok(body(axes)?.reshape(x.shape().reduce(axes, request.keep)?))
}

/// How many elements of `x` go into each result.
fn count(x: Term<'_>, axes: AxisSet) -> Result<Expr> {
    Ok(Shape::new(&axes.complement(x.rank()).remove_from(x.shape().dims()))?.try_count()?)
}

/// Refuses an empty axis among `axes`, and requires each that might be empty not to be.
fn require_elements(name: &str, x: Term<'_>, axes: AxisSet) -> Result<()> {
    let shape = x.shape();
    let has_one = |&axis: &usize| {
        x.builder().require(|bounds| bounds.require_at_most(&Expr::ONE, &shape.dims()[axis]))
    };
    match axes.iter().find(|axis| !has_one(axis)) {
        Some(axis) => refuse!(EMPTY_REDUCTION, "{name} needs an element, but axis {axis} has none"),
        None => Ok(()),
    }
}

/// `x` in f32 or f64.
fn floats<'t>(name: &str, x: Term<'t>) -> Result<Term<'t>> {
    if !x.dtype().is_float() {
        refuse!(DTYPE_UNSUPPORTED, "{name} needs floats, but got {}", x.dtype());
    }
    Ok(x.widen())
}

/// `total`, which was accumulated from `x`, in the dtype of `x` if that is a float.
fn rounded<'t>(x: Term<'t>, total: Term<'t>) -> Term<'t> {
    if x.dtype().is_float() { total.cast(x.dtype()) } else { total }
}

fn extreme<'t>(name: &str, x: Term<'t>, op: Reduce, axes: AxisSet) -> Result<Term<'t>> {
    require_elements(name, x, axes)?;
    Ok(x.reduce(op, axes).cast(x.dtype()))
}

/// The position of the first extreme, among the elements of the axes in row-major order.
fn position<'t>(
    name: &str,
    x: Term<'t>,
    toward: Toward,
    request: &AxisRequest,
) -> Result<Term<'t>> {
    over(x, request, |axes| {
        require_elements(name, x, axes)?;
        // The axes become one, where the first of them was.
        let (rank, shape) = (x.rank(), x.shape());
        let Some(first) = axes.iter().next() else {
            return Ok(x.builder().full(0, DType::I64, shape));
        };
        let later = (first..rank).filter(|&axis| !axes.contains(axis));
        let order: Vec<_> =
            (0..first).chain(axes.iter()).chain(later).map(|axis| axis as isize).collect();
        let mut sizes = axes.remove_from(shape.dims());
        sizes.insert(first, count(x, axes)?);
        let merged = x.permute(Permutation::new(&order, rank)?).reshape(Shape::new(&sizes)?);
        Ok(merged.apply(Primitive::ArgExtreme(toward, first), []))
    })
}

/// The mean of `x`, which is f32 or f64.
fn average(x: Term<'_>, axes: AxisSet) -> Result<Term<'_>> {
    Ok(x.reduce(Reduce::Sum, axes) / x.builder().size(count(x, axes)?, x.dtype()))
}

/// The variance of `x`, which is f32 or f64, from its distances to its mean.
fn variance<'t>(x: Term<'t>, axes: AxisSet, correction: Lowered<'t>) -> Result<Term<'t>> {
    let centred = x - average(x, axes)?;
    let freedom = x.builder().size(count(x, axes)?, x.dtype()) - correction;
    Ok((centred * centred).reduce(Reduce::Sum, axes) / freedom.maximum(0))
}

/// `function` of `x`, but `at_zero` with no gradient where `x` is 0.
fn away_from_zero<'t>(
    x: Term<'t>,
    at_zero: f64,
    function: impl FnOnce(Term<'t>) -> Term<'t>,
) -> Term<'t> {
    let nonzero = x.ne(0);
    nonzero.select(function(nonzero.select(x, 1)), at_zero)
}

fn running(x: Term<'_>, op: Scan, axis: isize) -> Result<Term<'_>> {
    let axis = normalize_axis(axis, x.rank())?;
    Ok(rounded(x, x.widen().apply(Primitive::Scan(op, axis, false), [])))
}

vocabulary! {
    /// The sum over `axes`, one at a time in rising order. Integers and `bool`s give an i64, or a
    /// u64 from u64, and half types are summed in f32. An empty sum is 0.
    fn sum(x, axes: Axes) {
        over(x, axes, |axes| Ok(rounded(x, x.reduce(Reduce::Sum, axes))))
    }

    /// The product over `axes`, in the order and the dtype of a [`sum`](Self::sum). An empty product
    /// is 1. Its derivatives are right where elements are 0.
    fn prod(x, axes: Axes) {
        over(x, axes, |axes| Ok(rounded(x, x.reduce(Reduce::Product, axes))))
    }

    /// The mean of floats over `axes`. An empty mean is NaN.
    fn mean(x, axes: Axes) {
        let wide = floats("mean", x)?;
        over(x, axes, |axes| Ok(rounded(x, average(wide, axes)?)))
    }

    /// The variance of floats over `axes`: the sum of their squared distances to their mean, over
    /// their number less `correction`. That is 1 for a sample, as by default in PyTorch, and 0 for a
    /// population. The mean is taken first, so a large one cancels nothing.
    fn var(x, axes: Axes, correction: Operand) {
        let wide = floats("var", x)?;
        over(x, axes, |axes| Ok(rounded(x, variance(wide, axes, correction)?)))
    }

    /// The square root of [`var`](Self::var). Its gradient is 0 where it is 0.
    fn std(x, axes: Axes, correction: Operand) {
        let wide = floats("std", x)?;
        over(x, axes, |axes| {
            Ok(rounded(x, away_from_zero(variance(wide, axes, correction)?, 0.0, Term::sqrt)))
        })
    }

    /// The greatest element over `axes`, which may not be empty. NaN wins, and equals share the
    /// gradient.
    fn max(x, axes: Axes) {
        over(x, axes, |axes| extreme("max", x, Reduce::Max, axes))
    }

    /// The least element over `axes`, which may not be empty. NaN wins, and equals share the
    /// gradient.
    fn min(x, axes: Axes) {
        over(x, axes, |axes| extreme("min", x, Reduce::Min, axes))
    }

    /// The i64 position of the greatest element over `axes`, which may not be empty, counted through
    /// them in row-major order. NaN wins, and the first of equals does.
    fn argmax(x, axes: Axes) {
        position("argmax", x, Toward::Greatest, axes)
    }

    /// As [`argmax`](Self::argmax), of the least element. NaN wins here too.
    fn argmin(x, axes: Axes) {
        position("argmin", x, Toward::Least, axes)
    }

    /// Whether some element over `axes` is not zero.
    fn any(x, axes: Axes) {
        over(x, axes, |axes| Ok(x.cast(DType::Bool).reduce(Reduce::Max, axes)))
    }

    /// Whether no element over `axes` is zero.
    fn all(x, axes: Axes) {
        over(x, axes, |axes| Ok(x.cast(DType::Bool).reduce(Reduce::Min, axes)))
    }

    /// The i64 number of elements over `axes` that are not zero.
    fn count_nonzero(x, axes: Axes) {
        sum(x.cast(DType::Bool), axes)
    }

    /// The `p`-norm of floats over `axes`: PyTorch's `linalg.vector_norm`.
    ///
    /// It is `sum(|x|^p)^(1/p)`, the greatest magnitude for an infinite `p`, the least for a negative
    /// infinity, and the number of nonzeros for 0. Its gradient is 0 where it is 0.
    fn norm(x, p: f64, axes: Axes) {
        let wide = floats("norm", x)?;
        over(x, axes, |axes| {
            if p < 0.0 {
                require_elements("a norm of negative order", x, axes)?;
            }
            let total = |terms: Term<'t>| terms.reduce(Reduce::Sum, axes);
            let power = |x: Term<'t>, p: f64| {
                away_from_zero(x, if p < 0.0 { f64::INFINITY } else { 0.0 }, |x| {
                    x.map(Elementwise::Pow, [x.constant(p)])
                })
            };
            Ok(rounded(
                x,
                match p {
                    0.0 => total(wide.ne(0).cast(wide.dtype())),
                    1.0 => total(wide.abs()),
                    2.0 => away_from_zero(total(wide * wide), 0.0, Term::sqrt),
                    f64::INFINITY => extreme("norm", wide.abs(), Reduce::Max, axes)?,
                    f64::NEG_INFINITY => wide.abs().reduce(Reduce::Min, axes),
                    _ => power(total(power(wide.abs(), p)), 1.0 / p),
                },
            ))
        })
    }

    /// `log(sum(exp(x)))` of floats over `axes`, with the greatest taken out first so that nothing
    /// overflows. Over no elements it is negative infinity.
    fn logsumexp(x, axes: Axes) {
        let wide = floats("logsumexp", x)?;
        over(x, axes, |axes| {
            let greatest = x.stop_gradient().reduce(Reduce::Max, axes);
            let shift = greatest.abs().lt(f64::INFINITY).select(greatest, 0);
            Ok(rounded(x, (wide - shift).exp().reduce(Reduce::Sum, axes).log() + shift))
        })
    }

    /// The sum along `axis` up to and including each element, in the dtype of a [`sum`](Self::sum).
    ///
    /// Elements are added one at a time from the first. Floats are added in f64, and each result is
    /// rounded from that.
    fn cumsum(x, axis: Axis) {
        running(x, Scan::Sum, axis)
    }

    /// As [`cumsum`](Self::cumsum), with products. Its derivatives are right where elements are 0.
    fn cumprod(x, axis: Axis) {
        running(x, Scan::Product, axis)
    }
}

//! Operations that rescale each row by statistics of that row.

use lawgrad_ir::{Error, Fused, Norm, Primitive, Result, Term, refuse};
use lawgrad_shape::{Shape, normalize_axis};
use smallvec::SmallVec;

use super::{parameter, vocabulary};

/// The error code of a weight or bias that does not have the shape of a norm's last axes.
const NORM_SHAPE: u16 = 141;

/// `op` of the rows of `x` that lie along `axis`. A scalar is one row.
fn along(x: Term<'_>, op: Fused, axis: isize) -> Result<Term<'_>> {
    if x.rank() == 0 {
        return Ok(along(x.unsqueeze(0), op, axis)?.reshape(Shape::scalar()));
    }
    let axis = normalize_axis(axis, x.rank()).map_err(|error| error.during(op.name()))? as isize;
    let result = x.widen_float().transpose(axis, -1).apply(Primitive::Fused(op), []);
    Ok(result.cast(x.dtype()).transpose(axis, -1))
}

/// `norm` of `x`, with a weight and then a bias, as far as `affine` goes.
fn normalize<'t>(x: Term<'t>, norm: Norm, affine: &[Term<'t>]) -> Result<Term<'t>> {
    let (op, shape) = (Fused::Norm(norm), x.shape());
    let outer = shape.rank().saturating_sub(affine.first().map_or(1, |weight| weight.rank()));
    let (outer, inner) = shape.dims().split_at(outer);
    if inner.is_empty() || affine.iter().any(|part| part.shape().dims() != inner) {
        let rule = "one or more last axes, whose sizes are those of its weight and bias";
        let operands = [x].into_iter().chain(affine.iter().copied()).map(Term::ty);
        let error = Error::new(NORM_SHAPE, format_args!("{} needs {rule}", op.name()));
        return Err(error.with_operands(operands));
    }
    if let Some(other) = affine.iter().map(|part| part.dtype()).find(|&other| other != x.dtype()) {
        refuse!(DTYPE_MISMATCH, "{} of {} cannot take {other}; cast one", op.name(), x.dtype());
    }
    if inner.len() > 1 {
        let row = Shape::new(&[Shape::new(inner)?.try_count()?])?;
        let affine = Vec::from_iter(affine.iter().map(|part| part.reshape(row.clone())));
        let rows = x.reshape(Shape::new(&[outer, row.dims()].concat())?);
        return Ok(normalize(rows, norm, &affine)?.reshape(shape));
    }
    let operands: SmallVec<[_; 3]> =
        [&x].into_iter().chain(affine).map(|x| x.widen_float()).collect();
    Ok(x.builder().apply(Primitive::Fused(op), &operands)[0].cast(x.dtype()))
}

vocabulary! {
    /// `exp(x)`, scaled to sum to 1 along `axis`. Minus infinity gets 0, and changes no bit of the
    /// rest; a row with nothing else gives NaN.
    fn softmax(x, axis: Axis) {
        along(x, Fused::Softmax, axis)
    }

    /// The logarithm of the [`softmax`](Self::softmax), computed without its underflow.
    fn log_softmax(x, axis: Axis) {
        along(x, Fused::LogSoftmax, axis)
    }

    /// `(x - mean) / sqrt(variance + epsilon) * weight + bias`. PyTorch's default `epsilon` is 1e-5.
    ///
    /// The mean and the biased variance are over the last axis, or over as many last axes as the
    /// weight or the bias has. The variance is taken about the mean, in a second pass.
    fn layer_norm(x, weight: MaybeArray, bias: MaybeArray, epsilon: f64) {
        let weight = weight.or_else(|| bias.map(|bias| bias.constant(1).broadcast(bias.shape())));
        normalize(x, Norm::new(true, epsilon), &Vec::from_iter(weight.into_iter().chain(bias)))
    }

    /// `x / sqrt(mean(x * x) + epsilon) * weight`, over the axes of a
    /// [`layer_norm`](Self::layer_norm).
    fn rms_norm(x, weight: MaybeArray, epsilon: f64) {
        normalize(x, Norm::new(false, epsilon), weight.as_slice())
    }
}

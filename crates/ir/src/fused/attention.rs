//! The types and decompositions of attention and its derivatives.

use lawgrad_shape::{Expr, Requirements, Shape, Size};
use lawgrad_storage::DType;
use smallvec::smallvec;

use super::{Fused, check_shapes, with_row};
use crate::{
    Error,
    Reduce::Sum,
    Result, Term, Terms, Type,
    elementwise::Domain,
    refuse,
    typing::{Operand, Types, one_dtype},
};

/// How queries attend to keys: by default to all, with scores scaled by `1 / sqrt(width)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attention {
    pub(crate) causal: bool,
    /// The bits of an f64.
    pub(crate) scale: Option<u64>,
}

impl Attention {
    /// No query sees a later key. The last query is at the position of the last key, so any keys
    /// beyond the number of queries are a cache that all of them see.
    pub const CAUSAL: Self = Self { causal: true, scale: None };

    /// The most elements in a query, a key or a value. It bounds a kernel's working memory.
    pub const MAX_WIDTH: usize = 4096;

    /// The error code of queries, keys and values that do not fit together.
    pub const MISFIT: u16 = 140;

    /// With the scores multiplied by `scale`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale.to_bits()), ..self }
    }

    /// Whether it is [causal](Self::CAUSAL).
    pub fn is_causal(self) -> bool {
        self.causal
    }

    /// What multiplies the scores of queries of `width` elements.
    pub fn scale_at(self, width: usize) -> f64 {
        self.scale.map_or_else(|| 1.0 / (width.max(1) as f64).sqrt(), f64::from_bits)
    }

    /// Queries are `[..., heads, queries, width]`, keys `[..., shared, keys, width]` and values
    /// `[..., shared, keys, any]`, where `shared` divides `heads`. The mask has the scores' shape.
    /// Those first three may be of a half type; all else is in their accumulator dtype.
    pub(super) fn rule<S: Size>(
        self,
        op: Fused,
        operands: &[Operand<'_, S>],
        requirements: &mut Requirements,
    ) -> Result<Types<S>> {
        let (name, [q, k, v]) = (op.name(), [0, 1, 2].map(|index| operands[index].1));
        let misfit =
            |rule: &str| Err(Error::new(Self::MISFIT, format_args!("{name} needs {rule}")));
        let ([batch @ .., _, width], [shared @ .., keys, key_width], [values @ .., value_width]) =
            (q.dims(), k.dims(), v.dims())
        else {
            return misfit("queries, keys and values of rank 2 or more");
        };
        if width != key_width {
            return misfit("queries and keys of one width");
        }
        if *values != k.dims()[..k.rank() - 1] {
            return misfit("one value for each key");
        }
        let grouped = || match (batch, shared) {
            ([outer @ .., heads], [other @ .., shared]) if outer == other => {
                heads.to_expr().exact_div(&shared.to_expr()).is_some()
            }
            _ => false,
        };
        if batch != shared && !grouped() {
            return misfit("the same number of query heads for each key head");
        }
        let most = S::from_usize(Self::MAX_WIDTH);
        if ![width, value_width].iter().all(|&width| requirements.require_at_most(width, &most)) {
            return misfit(&format!("widths of at most {most}"));
        }
        let dtype = one_dtype(name, &operands[..3], Domain::Float)?.accumulator();
        let (dense, mask) = operands.split_at(*op.arity().start());
        let floats = dense[3..].iter().chain(mask.iter().filter(|mask| mask.0 != DType::Bool));
        if let Some((other, _)) = floats.into_iter().find(|operand| operand.0 != dtype) {
            refuse!(DTYPE_MISMATCH, "{name} in {dtype} cannot take an operand of {other}");
        }
        if !mask.is_empty() && *mask[0].1 != with_row(op, q, keys)? {
            return misfit("a mask with a cell for each query and key");
        }
        let (out, each) = (&with_row(op, q, value_width)?, &with_row(op, q, &S::ONE)?);
        let (shapes, results): (&[_], &[_]) = match op {
            Fused::AttentionTangent(_) => (&[q, k, v, out, each, each, q, k, v], &[out]),
            Fused::AttentionGradient(_) => (&[q, k, v, out, each, each, out], &[q, k, v]),
            _ => (&[], &[out, each, each]),
        };
        check_shapes(op, dense, shapes)?;
        Ok(results.iter().map(|&shape| Type::new(dtype, shape.clone())).collect())
    }

    pub(super) fn decompose<'b>(self, op: Fused, operands: &[Term<'b>]) -> Terms<'b> {
        let (q, mask) = (operands[0].widen(), operands.get(*op.arity().start()).copied());
        let [k, v] = [1, 2].map(|index| repeat_heads(operands[index].widen(), q));
        let scale = self.scale_of(q);
        let scores = self.masked(q.matmul(k.transpose(-1, -2)) * scale, mask);
        // A finite floor gives a row with no keys exponentials of 0.
        let peaks =
            scores.row_peaks(if q.dtype() == DType::F32 { f32::MIN.into() } else { f64::MIN });
        let exponentials = (scores - peaks).exp();
        let sums = exponentials.reduce_rows(Sum);
        let weights = exponentials / sums.eq(0).select(q.constant(1), sums);
        let through_softmax = |t| Fused::SoftmaxGradient.decompose(&[weights, t])[0] * scale;
        match op {
            Fused::AttentionTangent(_) => {
                let [tk, tv] = [7, 8].map(|index| repeat_heads(operands[index], q));
                let t = operands[6].matmul(k.transpose(-1, -2)) + q.matmul(tk.transpose(-1, -2));
                smallvec![through_softmax(t).matmul(v) + weights.matmul(tv)]
            }
            Fused::AttentionGradient(_) => {
                let slopes = through_softmax(operands[6].matmul(v.transpose(-1, -2)));
                let dk = sum_heads(slopes.transpose(-1, -2).matmul(q), operands[1]);
                let dv = sum_heads(weights.transpose(-1, -2).matmul(operands[6]), operands[2]);
                smallvec![slopes.matmul(k), dk, dv]
            }
            _ => smallvec![weights.matmul(v), peaks, sums.stop_gradient()],
        }
    }

    /// [`scale_at`](Self::scale_at) the width of `q`, as a scalar.
    fn scale_of(self, q: Term<'_>) -> Term<'_> {
        match self.scale {
            Some(bits) => q.constant(f64::from_bits(bits)),
            None => (1.0 / q.row_len().cast(DType::F64).maximum(1).sqrt()).cast(q.dtype()),
        }
    }

    /// `scores` plus an additive mask, and minus infinity wherever a key is hidden.
    fn masked<'b>(self, scores: Term<'b>, mask: Option<Term<'b>>) -> Term<'b> {
        let hidden = f64::NEG_INFINITY;
        let scores = match mask {
            Some(mask) if mask.dtype() == DType::Bool => mask.select(scores, hidden),
            Some(mask) => mask.ne(hidden).select(scores + mask, hidden),
            None => scores,
        };
        if !self.causal {
            return scores;
        }
        scores.attempt(|shape| {
            let from_end = |axis: isize| -> Result<_> {
                let (builder, size) = (scores.builder(), shape.size(axis)?);
                Ok(builder.iota(size.clone()) - builder.size(size.clone(), DType::I64))
            };
            Ok(from_end(-1)?.le(from_end(-2)?.unsqueeze(-1)).select(scores, hidden))
        })
    }
}

/// `shared` with an axis for the `heads` that share each of its own: `[..., shared, group, rows, width]`.
fn grouped(shared: &Shape<Expr>, heads: &Expr) -> Result<Shape<Expr>> {
    let group = heads.exact_div(shared.size(-3)?).unwrap_or(Expr::ONE);
    let (outer, matrix) = shared.dims().split_at(shared.rank() - 2);
    Ok(Shape::new(&[outer, &[group], matrix].concat())?)
}

/// Keys or values with each head repeated for the heads of `q` that share it.
fn repeat_heads<'b>(shared: Term<'b>, q: Term<'b>) -> Term<'b> {
    if shared.rank() < 3 {
        return shared;
    }
    shared.attempt(|shape| {
        let repeated = shared.unsqueeze(-3).broadcast(grouped(shape, q.shape().size(-3)?)?);
        let (full, outer) = (q.shape(), shape.rank() - 2);
        Ok(repeated.reshape(Shape::new(&[&full.dims()[..outer], &shape.dims()[outer..]].concat())?))
    })
}

/// The transpose of [`repeat_heads`] of `shared`.
fn sum_heads<'b>(repeated: Term<'b>, shared: Term<'b>) -> Term<'b> {
    if shared.rank() < 3 {
        return repeated;
    }
    shared.attempt(|shape| {
        let groups = repeated.reshape(grouped(shape, repeated.shape().size(-3)?)?);
        Ok(groups.sum_to(shape.unsqueeze(-3)?).reshape(shape.clone()))
    })
}

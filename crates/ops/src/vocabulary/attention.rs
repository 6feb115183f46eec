//! Attention, and the rotary embedding of its queries and keys.

use std::hash::{Hash, Hasher};

pub use lawgrad_ir::Attention;
use lawgrad_ir::{Error, Fused, Primitive, Result, Rotation, Term, refuse};
use lawgrad_shape::{Expr, Shape};
use lawgrad_storage::DType;

use super::{parameter, vocabulary};

/// How a rotary embedding pairs the elements of a row, and how fast each pair turns.
///
/// In a row of `width`, pair `i` turns by `base^(-2 * i / width)` radians for each position. The
/// base is 10,000 unless it is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotary {
    interleaved: bool,
    base: f64,
}

impl Rotary {
    /// Each element of the first half with the same one of the second, as in Llama. The default.
    pub const HALVES: Self = Self { interleaved: false, base: 10_000.0 };

    /// Each even element with the next, as in GPT-J.
    pub const INTERLEAVED: Self = Self { interleaved: true, ..Self::HALVES };

    /// With this base, which a checkpoint calls `rope_theta`. It must be positive and finite.
    #[must_use]
    pub const fn base(self, base: f64) -> Self {
        Self { base, ..self }
    }
}

impl Hash for Rotary {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.interleaved, self.base.to_bits()).hash(state);
    }
}

impl Default for Rotary {
    fn default() -> Self {
        Self::HALVES
    }
}

/// The sizes before the last two, and those two.
fn split(x: Term<'_>) -> Result<(Shape<Expr>, [Expr; 2])> {
    let shape = x.shape();
    let Some((batch, matrix)) = shape.dims().split_last_chunk() else {
        let rule = "attention needs queries, keys and values of rank 2 or more";
        return Err(Error::new(Attention::MISFIT, rule).with_operands([x.ty()]));
    };
    Ok((Shape::new(batch)?, matrix.clone()))
}

/// `batch` with `heads` on its last axis, if it has one.
fn with_heads(batch: &Shape<Expr>, heads: &Expr) -> Result<Shape<Expr>> {
    let mut sizes = batch.dims().to_vec();
    sizes.last_mut().into_iter().for_each(|last| *last = heads.clone());
    Ok(Shape::new(&sizes)?)
}

/// The operands of the fused operation, which does not broadcast.
fn operands<'t>([q, k, v]: [Term<'t>; 3], mask: Option<Term<'t>>) -> Result<Vec<Term<'t>>> {
    let [(own, queries), (of_keys, keys), (of_values, values)] = [split(q)?, split(k)?, split(v)?];
    let blame = |error: lawgrad_shape::Error| error.during("attention");
    let heads = |batch: &Shape<Expr>| batch.dims().last().cloned().unwrap_or(Expr::ONE);
    let shared = of_keys.broadcast(&of_values).map_err(blame)?;
    let other = if heads(&own) == Expr::ONE { &shared } else { &with_heads(&shared, &Expr::ONE)? };
    let batch = own.broadcast(other).map_err(blame)?;
    let shared = with_heads(&batch, &heads(&shared))?;
    let scores = [queries[0].clone(), keys[0].clone()];
    let parts = [(q, &batch, queries), (k, &shared, keys), (v, &shared, values)];
    let parts = parts.into_iter().chain(mask.map(|mask| (mask.widen_float(), &batch, scores)));
    parts
        .map(|(x, batch, matrix)| Ok(x.broadcast(Shape::new(&[batch.dims(), &matrix].concat())?)))
        .collect()
}

vocabulary! {
    /// `softmax(queries @ keys.t() * scale + mask) @ values`: PyTorch's
    /// `scaled_dot_product_attention`. Neither it nor its gradient holds all the scores at once.
    ///
    /// These queries are `[..., heads, queries, width]`, the keys `[..., heads, keys, width]`, and
    /// the values `[..., heads, keys, any]`. Leading axes broadcast. Keys and values may have fewer
    /// heads, each of which then serves an equal run of query heads.
    ///
    /// A mask broadcasts to `[..., heads, queries, keys]`. It is added to the scores, or if it is of
    /// `bool`s, is true where a query sees a key. A key that is hidden, by `false`, by minus infinity
    /// or by [`Attention::CAUSAL`], is skipped, even if it or its value holds a NaN, and a query that
    /// sees no key gives zeros. A query's result has the same bits whatever other queries there are
    /// and whatever hidden keys follow, so a step against a cache repeats a row of the full pass.
    fn attention(x, keys: Array, values: Array, mask: MaybeArray, options: Attention) as Attends {
        let described = || [x, keys, values].into_iter().chain(mask).map(Term::ty);
        let operands = operands([x, keys, values], mask).map_err(|error| error.with_operands(described()))?;
        Ok(x.builder().apply(Primitive::Fused(Fused::Attention(options)), &operands)[0].cast(x.dtype()))
    }

    /// The rotary embedding of rows `[..., sequence, width]`, whose positions count up from `offset`.
    /// In a step against a cache, that is the length of the cache.
    fn rotary(x, offset: Size, options: Rotary) {
        let (builder, len) = (x.builder(), x.shape().size(-2).map_err(|error| error.during("rotary"))?.clone());
        rotary_at(x, builder.iota(len) + builder.size(offset, DType::I64), options)
    }

    /// The rotary embedding of rows of an even width, at `positions` that broadcast to one for each
    /// row. The angles, their cosines and their sines are made in f64, so that every position counts.
    fn rotary_at(x, positions: Array, options: Rotary) {
        let (builder, Rotary { interleaved, base }) = (x.builder(), options);
        if !(base > 0.0 && base.is_finite()) {
            return Err(Error::new(Rotation::MISFIT, format_args!("rotary needs a positive, finite base, but got {base}")));
        }
        if !x.dtype().is_float() {
            refuse!(DTYPE_UNSUPPORTED, "rotary needs floats, but got {}", x.dtype());
        }
        let (rows, pairs) = (x.widen(), Rotation::pairs(&x.shape())?);
        let depths = builder.iota(pairs.clone()).cast(DType::F64) / builder.size(pairs, DType::F64);
        let frequencies = (-depths * depths.constant(base).log()).exp();
        let angles = positions.cast(DType::F64).unsqueeze(-1) * frequencies;
        let tables = [angles.cos(), angles.sin()].map(|table| table.cast(rows.dtype()));
        let rotation = Fused::Rotation(Rotation { interleaved, inverse: false });
        Ok(rows.apply(Primitive::Fused(rotation), tables).cast(x.dtype()))
    }
}

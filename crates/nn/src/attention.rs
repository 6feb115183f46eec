//! Attention with several heads, and its projections.

use lawgrad_ops::{Attention, DType, Error, Result, Tensor, Tree, Value};

use crate::{
    Generator, Linear, code,
    rules::{divides, holds},
};

const LAYER: &str = "multi-head attention";

/// PyTorch's `MultiheadAttention` with `batch_first=True`, on [`Value::attention`].
///
/// A mask broadcasts to `[batch, heads, queries, keys]`. It is added to the scores, or if it is of
/// `bool`s, is true where a query *sees* a key. That is the sense of PyTorch's
/// `scaled_dot_product_attention`, and the opposite of its layer's.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct MultiheadAttention<T = Value> {
    /// The weights that make queries, keys and values, stacked as `[3 * width, width]`.
    pub in_proj_weight: T,
    /// Their biases, of shape `[3 * width]`.
    pub in_proj_bias: Option<T>,
    /// What mixes the heads' results.
    pub out_proj: Linear<T>,
    /// Into how many heads the width is divided.
    #[tree(config)]
    pub heads: usize,
}

impl<T> MultiheadAttention<T> {
    /// The same layer with neither bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }
}

impl MultiheadAttention<Tensor> {
    /// An f32 layer. As in PyTorch, the stacked weights start from Glorot's uniform distribution,
    /// the output's as a [`Linear`]'s, and the biases at 0.
    #[track_caller]
    #[inline]
    pub fn new(width: usize, heads: usize, generator: &mut Generator) -> Result<Self> {
        divides(LAYER, ("heads", heads), ("width", width))?;
        let (stacked, bound) = (width.saturating_mul(3), (1.5 / width.max(1) as f32).sqrt());
        generator.all_or_none(|generator| {
            let in_proj_weight = generator.uniform([stacked, width], -bound, bound)?;
            let weight = generator.fan_in(&[width, width], width)?;
            let zeros = |len| Tensor::zeros(DType::F32, [len]).map(Some);
            let out_proj = Linear { weight, bias: zeros(width)? };
            Ok(Self { in_proj_weight, in_proj_bias: zeros(stacked)?, out_proj, heads })
        })
    }
}

impl MultiheadAttention {
    /// The attention of `[..., length, width]` to itself.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value, mask: Option<Value>, options: Attention) -> Value {
        let stacked = Linear { weight: self.in_proj_weight, bias: self.in_proj_bias };
        self.attend(stacked.forward(x).chunk(-1), mask, options)
    }

    /// The attention of `[..., queries, width]` to a `memory` of `[..., keys, width]`.
    #[track_caller]
    #[inline]
    pub fn cross(&self, x: Value, memory: Value, mask: Option<Value>, options: Attention) -> Value {
        let (weights, mut parts) = (self.in_proj_weight.chunk::<3>(0), [x, memory, memory]);
        let biases = match self.in_proj_bias {
            Some(bias) => bias.chunk::<3>(0).map(Some),
            None => [None; 3],
        };
        for ((part, weight), bias) in parts.iter_mut().zip(weights).zip(biases) {
            *part = Linear { weight, bias }.forward(*part);
        }
        self.attend(parts, mask, options)
    }

    #[track_caller]
    #[inline]
    fn attend(&self, mut parts: [Value; 3], mask: Option<Value>, options: Attention) -> Value {
        for part in &mut parts {
            if part.rank() < 2 {
                let rule = format_args!("{LAYER} needs inputs of shape [..., length, width]");
                return Value::fail(Error::new(code::LAYER_INPUT, rule).note("input", part.ty()));
            }
            let width = part.size(-1);
            holds(divides(LAYER, ("heads", self.heads), ("width", width.known().unwrap_or(0))));
            *part = part.unflatten(-1, (self.heads, width / self.heads)).transpose(-3, -2);
        }
        let [queries, keys, values] = parts;
        let mixed = queries.attention(keys, values, mask, options);
        self.out_proj.forward(mixed.transpose(-3, -2).flatten(-2, -1))
    }
}

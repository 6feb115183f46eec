//! The table of vectors.

use lawgrad_ops::{DType, Error, Result, Tensor, Tree, Value};

use crate::{Generator, Linear};

/// The code that `take` has for an index past the end.
const OUT_OF_RANGE: u16 = 20;

/// A vector for each whole number from 0, such as a token.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Embedding<T = Value> {
    /// Of shape `[count, width]`.
    pub weight: T,
    /// The row that gets no gradient from a look-up: PyTorch's `padding_idx`.
    #[tree(config)]
    pub padding: Option<usize>,
}

impl Embedding<Tensor> {
    /// An f32 table. As in PyTorch, it starts from the standard normal distribution.
    #[inline]
    pub fn new(count: usize, width: usize, generator: &mut Generator) -> Result<Self> {
        Ok(Self { weight: generator.normal([count, width], 0.0, 1.0)?, padding: None })
    }

    /// The same table, in which row `index` is zeros and stands for padding.
    #[track_caller]
    #[inline]
    pub fn with_padding(&self, index: usize) -> Result<Self> {
        let weight = self.weight.index_copy(0, Tensor::from_array([index as u64])?, 0)?;
        Ok(Self { weight, padding: Some(index) })
    }
}

impl Embedding {
    /// The row of each of the integers `ids`, on a new last axis and in the table's dtype. An id
    /// outside `0..count` is an error.
    #[track_caller]
    #[inline]
    pub fn forward(&self, ids: Value) -> Value {
        if ids.dtype().is_signed() {
            // `take` would count a negative id, such as a label that is to be ignored, from the end.
            ids.ge(0).check_or(&Error::new(OUT_OF_RANGE, "an embedding needs ids of 0 or more"));
        }
        let rows = self.weight.take(0, ids);
        let Some(padding) = self.padding else { return rows };
        ids.cast(DType::U64).eq(padding).unsqueeze(-1).where_cond(rows.stop_gradient(), rows)
    }

    /// `x @ weightᵀ`: the output layer of a model whose weights are tied to this table.
    #[track_caller]
    #[inline]
    pub fn logits(&self, x: Value) -> Value {
        Linear { weight: self.weight, bias: None }.forward(x)
    }
}

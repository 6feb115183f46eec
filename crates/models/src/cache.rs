//! The keys and values of the tokens that a language model has read, and attention over them.

use lawgrad_ops::{Attention, DType, Dim, Error, Result, Tensor, Tree, Value};

use crate::{
    code,
    error::located,
    layers::{join_heads, real_tokens, token_sizes},
};

/// What one layer keeps.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct LayerCache<T = Value> {
    /// Of shape `[batch, heads, past, depth]`.
    #[tree(state)]
    pub keys: T,
    /// Of the same shape.
    #[tree(state)]
    pub values: T,
}

/// A key-value cache, from [`LanguageModel::cache`](crate::LanguageModel::cache).
///
/// It belongs to the caller, so one model serves any number of texts at once. As the state of a
/// program it grows in place. A clone is O(1), and lets two texts go on from one prefix.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Cache<T = Value> {
    /// One for each layer of the model.
    pub layers: Vec<LayerCache<T>>,
}

impl Cache<Tensor> {
    /// How many tokens of each text it holds.
    pub fn len(&self) -> usize {
        self.layers.first().and_then(|layer| layer.keys.size(-2).ok()).unwrap_or(0)
    }

    /// Whether it holds no token.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets all but the first `len` tokens, with no copy.
    #[track_caller]
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        let len = len.min(self.len());
        let kept = self.leaves_mut().into_iter().map(|leaf| leaf.narrow(-2, 0, len));
        let kept = located(|| kept.collect::<Result<Vec<_>>>())?;
        self.leaves_mut().into_iter().zip(kept).for_each(|(leaf, kept)| *leaf = kept);
        Ok(())
    }
}

/// Where the tokens of one causal pass stand, and what they may see.
pub(crate) struct Pass<'c> {
    /// Integers `[batch, length]`, or `[1, length]` if all texts agree.
    pub(crate) positions: Value,
    /// The place of each new token in the cache, as `[length, 1]`.
    places: Value,
    /// Which keys are not padding, as `[batch, 1, 1, past + length]`.
    real: Option<Value>,
    cache: Option<&'c mut Cache>,
}

impl<'c> Pass<'c> {
    /// The pass over `ids` of a model with so many `layers`, which reads at most `context` tokens.
    #[track_caller]
    pub(crate) fn new(
        ids: Value,
        mask: Option<Value>,
        cache: Option<&'c mut Cache>,
        layers: usize,
        context: usize,
    ) -> Self {
        if let Some(cache) = cache.as_ref().filter(|cache| cache.layers.len() != layers) {
            let rule =
                format_args!("the model has {layers} layers, but its cache {}", cache.layers.len());
            Value::fail(Error::new(code::MODEL_INPUT, rule));
        }
        let [batch, length] = token_sizes(ids);
        let first = cache.as_ref().and_then(|cache| cache.layers.first());
        let past: Dim = match first {
            Some(layer) => layer.keys.size(-2),
            None => length - ids.size(1),
        };
        (past + length).require_le(context);
        let places = Value::arange(DType::I64, length) + past;
        let (positions, real) = match mask {
            None => (places.unsqueeze(0), None),
            Some(mask) => {
                // Padding takes no position, so it may come before a text as well as after it.
                let real = real_tokens(mask, batch, past + length);
                let counts = real.cast(DType::I64).cumsum(1).narrow(1, past, length);
                ((counts - 1).clamp_min(0), Some(real.unsqueeze(1).unsqueeze(1)))
            }
        };
        Self { positions, places: places.unsqueeze(1), real, cache }
    }

    /// The attention of `layer`'s queries to its cached and new keys, with the heads joined. Under a
    /// `window`, a query sees only that many keys, its own being the last.
    pub(crate) fn attend(
        &mut self,
        layer: usize,
        [queries, mut keys, mut values]: [Value; 3],
        window: Option<usize>,
        options: Attention,
    ) -> Value {
        if let Some(cached) = self.cache.as_mut().and_then(|cache| cache.layers.get_mut(layer)) {
            (keys, values) = (cached.keys.append(-2, keys), cached.values.append(-2, values));
            *cached = LayerCache { keys, values };
        }
        let near = window
            .map(|window| (self.places - Value::arange(DType::I64, keys.size(-2))).lt(window));
        let seen = [self.real, near].into_iter().flatten().reduce(|real, near| real & near);
        join_heads(queries.attention(keys, values, seen, options))
    }
}

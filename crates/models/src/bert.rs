//! BERT: Devlin et al., *BERT: Pre-training of Deep Bidirectional Transformers*, 2018. RoBERTa numbers
//! its positions from another start, and DistilBERT has no segments.

use lawgrad_nn::{Embedding, LayerNorm, Linear};
use lawgrad_ops::{Attention, DType, Leaf, Result, Tensor, Tree, Type, Value, scope};

use crate::{
    Activation, Config, Repository,
    error::located,
    layers::{
        embed, embedding, fill, fixed_size, join_heads, layer_norm, linear, real_tokens,
        split_heads, token_sizes,
    },
};

const FAMILIES: &[&str] = &["bert", "camembert", "distilbert", "roberta", "xlm-roberta"];

/// The parts of a checkpoint's names, and what they are here. They are replaced in this order.
const RENAMES: &[(&str, &str)] = &[
    ("encoder.layer.", "layers."),
    ("transformer.layer.", "layers."),
    (".gamma", ".weight"),
    (".beta", ".bias"),
    ("embeddings.word_embeddings", "embeddings.tokens"),
    ("embeddings.position_embeddings", "embeddings.positions"),
    ("embeddings.token_type_embeddings", "embeddings.segments"),
    ("embeddings.LayerNorm", "embeddings.norm"),
    ("attention.self.", ""),
    ("attention.output.dense", "mix"),
    ("attention.output.LayerNorm", "attention_norm"),
    ("intermediate.dense", "up"),
    ("output.dense", "down"),
    ("output.LayerNorm", "output_norm"),
    // DistilBERT's.
    ("attention.q_lin", "query"),
    ("attention.k_lin", "key"),
    ("attention.v_lin", "value"),
    ("attention.out_lin", "mix"),
    ("sa_layer_norm", "attention_norm"),
    ("ffn.lin1", "up"),
    ("ffn.lin2", "down"),
    ("output_layer_norm", "output_norm"),
];

/// An encoder of the BERT family, without any head for a task.
///
/// It computes in f32, or in f64 if its embeddings are. It has no dropout.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Bert<T = Value> {
    /// What turns tokens into vectors.
    pub embeddings: Embeddings<T>,
    /// The layers.
    pub layers: Vec<Block<T>>,
}

/// The sum of a token's, its segment's and its position's vectors, normalised.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Embeddings<T = Value> {
    /// A vector for each token.
    pub tokens: Embedding<T>,
    /// A vector for each position. If it has a row for padding, as RoBERTa's does, the token of that
    /// number takes it, and the others count from the next row.
    pub positions: Embedding<T>,
    /// A vector for each text of a pair.
    pub segments: Option<Embedding<T>>,
    /// The norm of their sum.
    pub norm: LayerNorm<T>,
}

/// One layer.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Block<T = Value> {
    /// Makes queries.
    pub query: Linear<T>,
    /// Makes keys.
    pub key: Linear<T>,
    /// Makes values.
    pub value: Linear<T>,
    /// Mixes the heads.
    pub mix: Linear<T>,
    /// The norm after attention.
    pub attention_norm: LayerNorm<T>,
    /// Widens.
    pub up: Linear<T>,
    /// Narrows.
    pub down: Linear<T>,
    /// The norm after those.
    pub output_norm: LayerNorm<T>,
    /// The number of heads.
    #[tree(config)]
    pub heads: usize,
    /// What comes between widening and narrowing.
    #[tree(config)]
    pub activation: Activation,
}

impl Bert {
    /// The last hidden state for the integers `ids`, as `[batch, length, width]`.
    ///
    /// A `mask` has their shape, and is false or 0 for padding. So do `segments`, which say to which
    /// text of a pair each token belongs, and are otherwise 0.
    #[track_caller]
    pub fn forward(&self, ids: Value, mask: Option<Value>, segments: Option<Value>) -> Value {
        let [batch, length] = token_sizes(ids);
        length.require_le(self.context());
        #[allow(clippy::manual_map, reason = "a closure would lose the caller's line")]
        let seen = match mask {
            Some(mask) => Some(real_tokens(mask, batch, length).unsqueeze(1).unsqueeze(1)),
            None => None,
        };
        let mut x = scope("embeddings", || self.embeddings.forward(ids, segments));
        for (index, block) in self.layers.iter().enumerate() {
            x = scope(&format!("layers.{index}"), || block.forward(x, seen));
        }
        x
    }
}

impl Embeddings {
    fn forward(&self, ids: Value, segments: Option<Value>) -> Value {
        let positions = match self.positions.padding {
            None => Value::arange(DType::I64, ids.size(1)),
            Some(padding) => {
                let real = ids.cast(DType::I64).ne(padding).cast(DType::I64);
                real.cumsum(1) * real + padding
            }
        };
        let mut x = embed(&self.tokens, ids);
        if let Some(table) = &self.segments {
            x += embed(table, segments.unwrap_or_else(|| Value::zeros(DType::I64, ())));
        }
        self.norm.forward(x + embed(&self.positions, positions))
    }
}

impl Block {
    fn forward(&self, x: Value, seen: Option<Value>) -> Value {
        let x = scope("attention", || {
            let [queries, keys, values] = [&self.query, &self.key, &self.value]
                .map(|layer| split_heads(layer.forward(x), self.heads));
            let mixed = join_heads(queries.attention(keys, values, seen, Attention::default()));
            self.attention_norm.forward(x + self.mix.forward(mixed))
        });
        scope("feed_forward", || {
            self.output_norm
                .forward(x + self.down.forward(self.activation.forward(self.up.forward(x))))
        })
    }
}

impl<T: Leaf> Bert<T> {
    /// The most tokens in a text.
    pub fn context(&self) -> usize {
        let Embedding { weight, padding } = &self.embeddings.positions;
        fixed_size(&weight.leaf_type(), 0)
            .saturating_sub(padding.map_or(0, |row| row.saturating_add(1)))
    }
}

impl Bert<Type> {
    /// The types of the f32 model that `config` describes, which is enough to trace it.
    #[track_caller]
    pub fn blueprint(config: &Config) -> Result<Self> {
        located(|| Self::new(config, config.architecture("a text encoder", FAMILIES)?))
    }

    fn new(config: &Config, family: &str) -> Result<Self> {
        config.only("position_embedding_type", "absolute")?;
        for name in ["is_decoder", "is_causal", "add_cross_attention"] {
            config.only(name, false)?;
        }
        let [width, inner, heads, layers, activation] = match family {
            "distilbert" => ["dim", "hidden_dim", "n_heads", "n_layers", "activation"],
            _ => [
                "hidden_size",
                "intermediate_size",
                "num_attention_heads",
                "num_hidden_layers",
                "hidden_act",
            ],
        };
        let heads = config.dividing(heads, config.size(heads)?, width)?;
        let (width, inner) = (config.size(width)?, config.size(inner)?);
        let epsilon = if family == "distilbert" {
            1e-12
        } else {
            config.positive("layer_norm_eps", 1e-12)?
        };
        let (norm, square) = (layer_norm(width, epsilon)?, linear(width, width, true)?);
        let block = Block {
            query: square.clone(),
            key: square.clone(),
            value: square.clone(),
            mix: square,
            attention_norm: norm.clone(),
            up: linear(width, inner, true)?,
            down: linear(inner, width, true)?,
            output_norm: norm.clone(),
            heads,
            activation: Activation::read(config, activation, "gelu")?,
        };

        let (vocabulary, is_roberta) =
            (config.size("vocab_size")?, !matches!(family, "bert" | "distilbert"));
        let padding = config.padding(vocabulary)?.unwrap_or(is_roberta.into());
        let places = config.size_or("max_position_embeddings", 512)?;
        let segments = embedding(config.size_or("type_vocab_size", 2)?, width, None);
        let embeddings = Embeddings {
            tokens: embedding(vocabulary, width, Some(padding))?,
            positions: embedding(places, width, is_roberta.then_some(padding))?,
            segments: (family != "distilbert").then_some(segments?),
            norm,
        };
        Ok(Self { embeddings, layers: vec![block; config.layers(layers)?] })
    }
}

impl Bert<Tensor> {
    /// The encoder in `repository`, with each weight in the dtype in which it is stored. Any head for
    /// a task is left behind.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            let blueprint = Bert::blueprint(repository.config())?;
            let archive = repository.weights()?.rename(|name| {
                let bare =
                    ["bert.", "roberta.", "distilbert."].iter().find_map(|x| name.strip_prefix(x));
                let name = bare.unwrap_or(name).to_owned();
                RENAMES.iter().fold(name, |name, (old, new)| name.replace(old, new))
            })?;
            let is_weight = |name: &str| {
                (name.starts_with("embeddings.") && !name.ends_with("_ids"))
                    || name.starts_with("layers.")
            };
            fill(archive.retain(is_weight), &blueprint)
        })
    }
}

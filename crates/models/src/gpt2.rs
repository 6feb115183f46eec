//! GPT-2: Radford et al., *Language Models are Unsupervised Multitask Learners*, 2019.

use lawgrad_nn::{Embedding, LayerNorm, Linear};
use lawgrad_ops::{Attention, Result, Tree, Type, Value, scope};

use crate::{
    Activation, Config,
    cache::Pass,
    layers::{embed, embedding, floats, layer_norm, split_heads},
};

/// The model without its output layer, which [`LanguageModel`](crate::LanguageModel) adds. Its
/// paths are those of transformers.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Gpt2<T = Value> {
    /// A vector for each token.
    pub wte: Embedding<T>,
    /// A vector for each position.
    pub wpe: Embedding<T>,
    /// The layers.
    pub h: Vec<Block<T>>,
    /// The norm after them.
    pub ln_f: LayerNorm<T>,
}

/// One layer.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Block<T = Value> {
    /// The norm before attention.
    pub ln_1: LayerNorm<T>,
    /// Attention.
    pub attn: SelfAttention<T>,
    /// The norm before the feed-forward block.
    pub ln_2: LayerNorm<T>,
    /// The feed-forward block.
    pub mlp: Mlp<T>,
}

/// Causal attention.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct SelfAttention<T = Value> {
    /// Makes queries, keys and values, side by side.
    pub c_attn: Projection<T>,
    /// Mixes the heads.
    pub c_proj: Projection<T>,
    /// The number of heads.
    #[tree(config)]
    pub heads: usize,
    /// What multiplies the scores.
    #[tree(config)]
    pub scale: f64,
}

/// The feed-forward block.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Mlp<T = Value> {
    /// Widens.
    pub c_fc: Projection<T>,
    /// Narrows.
    pub c_proj: Projection<T>,
    /// What comes between.
    #[tree(config)]
    pub activation: Activation,
}

/// A linear layer whose weight is stored transposed, which transformers calls `Conv1D`.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Projection<T = Value> {
    /// Of shape `[inputs, outputs]`.
    pub weight: T,
    /// Of shape `[outputs]`.
    pub bias: T,
}

impl Gpt2 {
    pub(crate) fn forward(&self, ids: Value, pass: &mut Pass) -> Value {
        let mut x =
            scope("embeddings", || embed(&self.wte, ids) + embed(&self.wpe, pass.positions));
        for (index, block) in self.h.iter().enumerate() {
            x = scope(&format!("h.{index}"), || block.forward(x, index, pass));
        }
        self.ln_f.forward(x)
    }
}

impl Block {
    fn forward(&self, x: Value, index: usize, pass: &mut Pass) -> Value {
        let x = x + scope("attn", || self.attn.forward(self.ln_1.forward(x), index, pass));
        x + scope("mlp", || self.mlp.forward(self.ln_2.forward(x)))
    }
}

impl SelfAttention {
    fn forward(&self, x: Value, index: usize, pass: &mut Pass) -> Value {
        let parts = self.c_attn.forward(x).chunk(-1).map(|part| split_heads(part, self.heads));
        self.c_proj.forward(pass.attend(index, parts, None, Attention::CAUSAL.scale(self.scale)))
    }
}

impl Mlp {
    fn forward(&self, x: Value) -> Value {
        self.c_proj.forward(self.activation.forward(self.c_fc.forward(x)))
    }
}

impl Projection {
    fn forward(&self, x: Value) -> Value {
        Linear { weight: self.weight.cast(x.dtype()).t(), bias: Some(self.bias) }.forward(x)
    }
}

impl Gpt2<Type> {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        config.only("add_cross_attention", false)?;
        let width = config.size("n_embd")?;
        let heads = config.dividing("n_head", config.size("n_head")?, "n_embd")?;
        let inner = config.size_or("n_inner", width.saturating_mul(4))?;
        let activation = Activation::read(config, "activation_function", "gelu_new")?;
        let norm = layer_norm(width, config.positive("layer_norm_epsilon", 1e-5)?)?;
        let depth = if config.flag("scale_attn_weights", true)? { width / heads } else { 1 };
        let by_layer = config.flag("scale_attn_by_inverse_layer_idx", false)?;
        let projection = |inputs, outputs| -> Result<_> {
            Ok(Projection { weight: floats(&[inputs, outputs])?, bias: floats(&[outputs])? })
        };
        let block = |number: usize| {
            let scale = (depth as f64).sqrt().recip() / if by_layer { number as f64 } else { 1.0 };
            let (c_attn, c_proj) = (projection(width, 3 * width)?, projection(width, width)?);
            let attn = SelfAttention { c_attn, c_proj, heads, scale };
            let (c_fc, c_proj) = (projection(width, inner)?, projection(inner, width)?);
            let mlp = Mlp { c_fc, c_proj, activation };
            Ok(Block { ln_1: norm.clone(), attn, ln_2: norm.clone(), mlp })
        };
        Ok(Self {
            wte: embedding(config.size("vocab_size")?, width, None)?,
            wpe: embedding(config.size_or("n_positions", 1024)?, width, None)?,
            h: (1..=config.layers("n_layer")?).map(block).collect::<Result<_>>()?,
            ln_f: norm,
        })
    }
}

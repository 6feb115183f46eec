//! The Llama family: Touvron et al., *LLaMA: Open and Efficient Foundation Language Models*, 2023.
//! Mistral adds a sliding window, Qwen2 biases on queries, keys and values, and Qwen3 a norm on each
//! query and key.

use lawgrad_nn::{Embedding, Linear, RmsNorm};
use lawgrad_ops::{Attention, Result, Tree, Type, Value, scope};

pub use crate::rope::{Rope, Scaling};
use crate::{
    Activation, Config,
    cache::Pass,
    layers::{embed, embedding, floats, linear, split_heads},
};

/// The model without its output layer, which [`LanguageModel`](crate::LanguageModel) adds. Its
/// paths are those of transformers.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Llama<T = Value> {
    /// A vector for each token.
    pub embed_tokens: Embedding<T>,
    /// The layers.
    pub layers: Vec<Block<T>>,
    /// The norm after them.
    pub norm: RmsNorm<T>,
    /// The most tokens in a text.
    #[tree(config)]
    pub context: usize,
}

/// One layer.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Block<T = Value> {
    /// The norm before attention.
    pub input_layernorm: RmsNorm<T>,
    /// Attention.
    pub self_attn: SelfAttention<T>,
    /// The norm before the feed-forward block.
    pub post_attention_layernorm: RmsNorm<T>,
    /// The feed-forward block.
    pub mlp: Mlp<T>,
}

/// Causal attention, in which a head of keys and values may serve several of queries.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct SelfAttention<T = Value> {
    /// Makes queries.
    pub q_proj: Linear<T>,
    /// Makes keys.
    pub k_proj: Linear<T>,
    /// Makes values.
    pub v_proj: Linear<T>,
    /// Mixes the heads.
    pub o_proj: Linear<T>,
    /// The norm of each head's query.
    pub q_norm: Option<RmsNorm<T>>,
    /// The norm of each head's key.
    pub k_norm: Option<RmsNorm<T>>,
    /// The number of heads of queries.
    #[tree(config)]
    pub heads: usize,
    /// The number of heads of keys and values.
    #[tree(config)]
    pub key_heads: usize,
    /// How positions turn queries and keys.
    #[tree(config)]
    pub rope: Rope,
    /// How many keys a query sees, if not all.
    #[tree(config)]
    pub window: Option<usize>,
}

/// The gated feed-forward block.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Mlp<T = Value> {
    /// Makes the gate.
    pub gate_proj: Linear<T>,
    /// Widens.
    pub up_proj: Linear<T>,
    /// Narrows.
    pub down_proj: Linear<T>,
    /// The function of the gate.
    #[tree(config)]
    pub activation: Activation,
}

impl Llama {
    pub(crate) fn forward(&self, ids: Value, pass: &mut Pass) -> Value {
        let mut x = scope("embed_tokens", || embed(&self.embed_tokens, ids));
        for (index, block) in self.layers.iter().enumerate() {
            x = scope(&format!("layers.{index}"), || block.forward(x, index, pass));
        }
        self.norm.forward(x)
    }
}

impl Block {
    fn forward(&self, x: Value, index: usize, pass: &mut Pass) -> Value {
        let attend = || self.self_attn.forward(self.input_layernorm.forward(x), index, pass);
        let x = x + scope("self_attn", attend);
        x + scope("mlp", || self.mlp.forward(self.post_attention_layernorm.forward(x)))
    }
}

impl SelfAttention {
    fn forward(&self, x: Value, index: usize, pass: &mut Pass) -> Value {
        let placed = |x: Value, norm: &Option<RmsNorm>| {
            let x = norm.as_ref().map_or(x, |norm| norm.forward(x));
            self.rope.turn(x, pass.positions.unsqueeze(1))
        };
        let queries = placed(split_heads(self.q_proj.forward(x), self.heads), &self.q_norm);
        let keys = placed(split_heads(self.k_proj.forward(x), self.key_heads), &self.k_norm);
        let values = split_heads(self.v_proj.forward(x), self.key_heads);
        let mixed = pass.attend(index, [queries, keys, values], self.window, Attention::CAUSAL);
        self.o_proj.forward(mixed)
    }
}

impl Mlp {
    fn forward(&self, x: Value) -> Value {
        let gate = self.activation.forward(self.gate_proj.forward(x));
        self.down_proj.forward(gate * self.up_proj.forward(x))
    }
}

impl Llama<Type> {
    /// `family` is the config's `model_type`.
    pub(crate) fn new(config: &Config, family: &str) -> Result<Self> {
        let (width, inner) = (config.size("hidden_size")?, config.size("intermediate_size")?);
        let heads = config.size("num_attention_heads")?;
        let key_heads = config.size_or("num_key_value_heads", heads)?;
        config.dividing("num_key_value_heads", key_heads, "num_attention_heads")?;
        let depth =
            config.size_or("head_dim", if family == "qwen3" { 128 } else { width / heads })?;
        if depth % 2 == 1 {
            return Err(config.invalid("head_dim", format_args!("must be even, not {depth}")));
        }
        let usual = match family {
            "llama" => 2048,
            "mistral" => 131_072,
            _ => 32_768,
        };
        let (rope, context) =
            Rope::read(config, config.size_or("max_position_embeddings", usual)?)?;

        let epsilon = config.positive("rms_norm_eps", 1e-6)?;
        let norm = |width| floats(&[width]).map(|weight| RmsNorm { weight, epsilon });
        let head_norm = (family == "qwen3").then_some(norm(depth)?);
        let biased = config.flag("attention_bias", false)?;
        let (bias_in, bias_out) = if family == "qwen2" { (true, false) } else { (biased, biased) };
        let bias_mlp = config.flag("mlp_bias", false)?;
        let activation = Activation::read(config, "hidden_act", "silu")?;
        let block = |window: Option<usize>| {
            Ok(Block {
                input_layernorm: norm(width)?,
                self_attn: SelfAttention {
                    q_proj: linear(width, heads * depth, bias_in)?,
                    k_proj: linear(width, key_heads * depth, bias_in)?,
                    v_proj: linear(width, key_heads * depth, bias_in)?,
                    o_proj: linear(heads * depth, width, bias_out)?,
                    q_norm: head_norm.clone(),
                    k_norm: head_norm.clone(),
                    heads,
                    key_heads,
                    rope,
                    window: window.filter(|&window| window < context),
                },
                post_attention_layernorm: norm(width)?,
                mlp: Mlp {
                    gate_proj: linear(width, inner, bias_mlp)?,
                    up_proj: linear(width, inner, bias_mlp)?,
                    down_proj: linear(inner, width, bias_mlp)?,
                    activation,
                },
            })
        };
        let vocabulary = config.size("vocab_size")?;
        Ok(Self {
            embed_tokens: embedding(vocabulary, width, config.padding(vocabulary)?)?,
            layers: windows(config, family, context)?
                .into_iter()
                .map(block)
                .collect::<Result<_>>()?,
            norm: norm(width)?,
            context,
        })
    }
}

/// The sliding window of each layer.
fn windows(config: &Config, family: &str, context: usize) -> Result<Vec<Option<usize>>> {
    const WINDOW: &str = "sliding_window";
    let layers = config.layers("num_hidden_layers")?;
    let window = match config.field(WINDOW) {
        Some(_) => Some(config.size(WINDOW)?),
        None => (family != "llama" && !config.mentions(WINDOW)).then_some(4096),
    };
    let (window, first) = match family {
        // transformers applies a Llama's window to its cache but not to its mask.
        "llama" if window.is_some_and(|window| window < context) => {
            return Err(config.unsupported(WINDOW));
        }
        "llama" | "mistral" => (window, 0),
        _ if config.flag("use_sliding_window", false)? => {
            (window, config.get("max_window_layers")?.unwrap_or(28))
        }
        _ => (None, 0),
    };
    let Some(kinds) = config.get::<Vec<String>>("layer_types")? else {
        return Ok((0..layers).map(|layer| window.filter(|_| layer >= first)).collect());
    };
    if kinds.len() != layers {
        return Err(config.invalid(
            "layer_types",
            format_args!("must have {layers} entries, not {}", kinds.len()),
        ));
    }
    let options = [("full_attention", None), ("sliding_attention", window)];
    let options = &options[..1 + usize::from(window.is_some())];
    kinds.iter().map(|kind| config.look_up("layer_types", kind, options)).collect()
}

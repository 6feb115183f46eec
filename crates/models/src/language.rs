//! A causal language model of any known architecture, with its output layer.

use lawgrad_io::Archive;
use lawgrad_nn::{Embedding, Linear};
use lawgrad_ops::{
    DType, Leaf, Result, Tensor, Tree, Type, Value, scope,
    tree::{Event, Key, Role},
    ty,
};

use crate::{
    Cache, Config, LayerCache, Repository,
    cache::Pass,
    code,
    error::{located, refusal},
    gpt2::Gpt2,
    layers::{fill, fixed_size, linear},
    llama::Llama,
};

const FAMILIES: &[&str] = &["gpt2", "llama", "mistral", "qwen2", "qwen3"];

const HEAD: &str = "lm_head.weight";

/// What some checkpoints hold beside their weights, though it follows from the config.
const BUFFERS: &[&str] = &[".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq"];

/// A model that predicts each token from those before it. Its paths are those of transformers, so a
/// saved one loads there.
///
/// It computes in f32, or in f64 if its embeddings are. It has no dropout.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there is one for each model")]
pub enum LanguageModel<T = Value> {
    /// GPT-2.
    Gpt2 {
        /// All but the output layer.
        transformer: Gpt2<T>,
        /// The output layer, unless it is tied to the embeddings.
        lm_head: Option<Linear<T>>,
    },
    /// Llama, Mistral, Qwen2 or Qwen3.
    Llama {
        /// All but the output layer.
        model: Llama<T>,
        /// The output layer, unless it is tied to the embeddings.
        lm_head: Option<Linear<T>>,
    },
}

impl LanguageModel {
    /// The logits of the token after each of `ids`, as `[batch, length, vocabulary]`. Padding after a
    /// text changes nothing before it.
    #[track_caller]
    pub fn forward(&self, ids: Value) -> Value {
        self.logits(self.hidden(ids, None, None))
    }

    /// The last hidden state for the integers `ids`, as `[batch, length, width]`.
    ///
    /// With a `cache`, they follow its tokens and are added to it. A `mask` has the shape
    /// `[batch, past + length]`, and is false or 0 for padding, which is not seen and takes no position.
    #[track_caller]
    pub fn hidden(&self, ids: Value, mask: Option<Value>, cache: Option<&mut Cache>) -> Value {
        let pass = &mut Pass::new(ids, mask, cache, self.heads().len(), self.context());
        match self {
            Self::Gpt2 { transformer, .. } => transformer.forward(ids, pass),
            Self::Llama { model, .. } => model.forward(ids, pass),
        }
    }

    /// The output layer, for hidden states `[..., width]`.
    #[track_caller]
    pub fn logits(&self, hidden: Value) -> Value {
        scope("lm_head", || match self.head() {
            Some(head) => head.forward(hidden),
            None => self.tokens().logits(hidden),
        })
    }
}

impl<T: Leaf> LanguageModel<T> {
    fn tokens(&self) -> &Embedding<T> {
        match self {
            Self::Gpt2 { transformer, .. } => &transformer.wte,
            Self::Llama { model, .. } => &model.embed_tokens,
        }
    }

    fn head(&self) -> &Option<Linear<T>> {
        let (Self::Gpt2 { lm_head, .. } | Self::Llama { lm_head, .. }) = self;
        lm_head
    }

    /// The path of all but the output layer.
    fn trunk(&self) -> &'static str {
        match self {
            Self::Gpt2 { .. } => "transformer",
            Self::Llama { .. } => "model",
        }
    }

    /// The number and the depth of each layer's heads of keys.
    fn heads(&self) -> Vec<[usize; 2]> {
        let split = |weight: &T, heads| {
            [heads, fixed_size(&weight.leaf_type(), 0).checked_div(heads).unwrap_or(0)]
        };
        match self {
            Self::Gpt2 { transformer, .. } => {
                transformer.h.iter().map(|x| split(&x.attn.c_attn.weight, x.attn.heads)).collect()
            }
            Self::Llama { model, .. } => {
                let layers = model.layers.iter().map(|layer| &layer.self_attn);
                layers.map(|x| split(&x.k_proj.weight, x.key_heads)).collect()
            }
        }
    }

    /// How many tokens it knows.
    pub fn vocabulary(&self) -> usize {
        fixed_size(&self.tokens().weight.leaf_type(), 0)
    }

    /// The most tokens in a text.
    pub fn context(&self) -> usize {
        match self {
            Self::Gpt2 { transformer, .. } => fixed_size(&transformer.wpe.weight.leaf_type(), 0),
            Self::Llama { model, .. } => model.context,
        }
    }

    /// Refuses a text of so many `tokens` if the context cannot hold it.
    #[track_caller]
    pub fn admits(&self, tokens: usize) -> Result<()> {
        let context = self.context();
        if tokens <= context {
            return Ok(());
        }
        let rule =
            format_args!("the text has {tokens} tokens, but the model's context holds {context}");
        let help = "shorten it, or choose a model with a longer context";
        Err(refusal(code::LENGTH, rule).note("help", help))
    }

    /// The dtype of its hidden states, its cache and its logits.
    pub(crate) fn dtype(&self) -> DType {
        self.tokens().weight.leaf_type().dtype.accumulator()
    }

    fn cache_of<L: Clone>(&self, leaf: impl Fn([usize; 2]) -> Result<L>) -> Result<Cache<L>> {
        let layer = |heads| Ok(LayerCache { keys: leaf(heads)?, values: leaf(heads)? });
        Ok(Cache { layers: self.heads().into_iter().map(layer).collect::<Result<_>>()? })
    }

    /// An empty cache for a batch of so many `texts`.
    #[track_caller]
    pub fn cache(&self, texts: usize) -> Result<Cache<Tensor>> {
        located(|| {
            self.cache_of(|[heads, depth]| Tensor::zeros(self.dtype(), [texts, heads, 0, depth]))
        })
    }

    /// The types of any cache, whose sizes are named `batch` and `past`.
    #[track_caller]
    pub fn cache_types(&self) -> Result<Cache<Type>> {
        let dtype = self.dtype();
        located(|| {
            self.cache_of(|[heads, depth]| ty(&format!("{dtype}[batch, {heads}, past, {depth}]")))
        })
    }
}

impl LanguageModel<Type> {
    /// The types of the f32 model that `config` describes, which is enough to trace it.
    #[track_caller]
    pub fn blueprint(config: &Config) -> Result<Self> {
        located(|| {
            let family = config.architecture("a language model", FAMILIES)?;
            config.only("is_causal", true)?;
            let model = match family {
                "gpt2" => Self::Gpt2 { transformer: Gpt2::new(config)?, lm_head: None },
                _ => Self::Llama { model: Llama::new(config, family)?, lm_head: None },
            };
            if config.flag("tie_word_embeddings", family == "gpt2")? {
                Ok(model)
            } else {
                model.untied()
            }
        })
    }

    fn untied(mut self) -> Result<Self> {
        let head = linear(fixed_size(&self.tokens().weight, 1), self.vocabulary(), false)?;
        let (Self::Gpt2 { lm_head, .. } | Self::Llama { lm_head, .. }) = &mut self;
        *lm_head = Some(head);
        Ok(self)
    }

    /// Settles a checkpoint that holds an output layer where the config ties it. As in transformers,
    /// it is dropped if it is a copy of the embeddings, and otherwise unties the two.
    fn tie(self, archive: Archive) -> Result<(Self, Archive)> {
        if self.head().is_some() || !archive.contains(HEAD) {
            return Ok((self, archive));
        }
        let tokens = self.leaves().swap_remove(0).path;
        let archive = archive.fallback(&tokens, HEAD);
        // The pages of a mapped copy would stay resident.
        if archive.get(&tokens)? == archive.clone().unmapped().get(HEAD)? {
            return Ok((self, archive.retain(|name| name != HEAD)));
        }
        Ok((self.untied()?, archive))
    }
}

impl LanguageModel<Tensor> {
    /// The model in `repository`, with each weight in the dtype in which it is stored.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            let blueprint = LanguageModel::blueprint(repository.config())?;
            let trunk = format!("{}.", blueprint.trunk());
            let archive = repository
                .weights()?
                .retain(|name| !BUFFERS.iter().any(|buffer| name.ends_with(buffer)))
                .rename(|name| match name == HEAD || name.starts_with(&trunk) {
                    true => name.to_owned(),
                    false => format!("{trunk}{name}"),
                })?;
            let (blueprint, archive) = blueprint.tie(archive)?;
            fill(archive, &blueprint)
        })
    }
}

impl<L: Leaf> Tree<L> for LanguageModel<L> {
    type With<U: Leaf> = LanguageModel<U>;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        visitor(Event::Enter(Key::Name(self.trunk()), Role::Parameter));
        match self {
            Self::Gpt2 { transformer, .. } => transformer.visit(visitor),
            Self::Llama { model, .. } => model.visit(visitor),
        }
        visitor(Event::Exit);
        visitor(Event::Enter(Key::Name("lm_head"), Role::Parameter));
        self.head().visit(visitor);
        visitor(Event::Exit);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
        let head = match self {
            Self::Gpt2 { transformer, lm_head } => {
                transformer.visit_mut(visitor);
                lm_head
            }
            Self::Llama { model, lm_head } => {
                model.visit_mut(visitor);
                lm_head
            }
        };
        head.visit_mut(visitor);
    }

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> LanguageModel<U> {
        match self {
            Self::Gpt2 { transformer, lm_head } => LanguageModel::Gpt2 {
                transformer: transformer.map_leaves(convert),
                lm_head: lm_head.map_leaves(convert),
            },
            Self::Llama { model, lm_head } => LanguageModel::Llama {
                model: model.map_leaves(convert),
                lm_head: lm_head.map_leaves(convert),
            },
        }
    }
}

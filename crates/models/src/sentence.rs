//! One vector for each text, made as sentence-transformers makes it.

use lawgrad_ops::{DType, Result, Tensor, Tree, Value, keep, scope};

use crate::{Bert, Config, Repository, error::located};

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The first, which is that of `[CLS]`.
    First,
    /// The greatest of each element.
    Max,
    /// Their mean.
    Mean,
    /// Their sum, over the square root of their number.
    MeanSqrtLength,
    /// Their mean, weighted 1, 2, 3 and so on.
    WeightedMean,
    /// The last.
    Last,
}

/// Each with its name and its older flag, in the order in which flagged ones are joined.
const POOLINGS: [(&str, &str, Pooling); 6] = [
    ("cls", "pooling_mode_cls_token", Pooling::First),
    ("max", "pooling_mode_max_tokens", Pooling::Max),
    ("mean", "pooling_mode_mean_tokens", Pooling::Mean),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::MeanSqrtLength),
    ("weightedmean", "pooling_mode_weightedmean_tokens", Pooling::WeightedMean),
    ("lasttoken", "pooling_mode_lasttoken", Pooling::Last),
];

impl Pooling {
    /// Pools `[batch, length, width]` over the tokens that are `real`, `[batch, length, 1]`.
    fn forward(self, x: Value, real: Value) -> Value {
        let ones = real.cast(x.dtype());
        let ranks = ones.cumsum(1) * ones;
        let total = |weights: Value| weights.sum(1).clamp_min(1e-9);
        let sum = |x: Value, chosen: Value| chosen.where_cond(x, 0).sum(1);
        match self {
            Self::First => sum(x, ranks.eq(1)),
            Self::Max => real.where_cond(x, f64::NEG_INFINITY).max(1),
            Self::Mean => sum(x, real) / total(ones),
            Self::MeanSqrtLength => sum(x, real) / total(ones).sqrt(),
            Self::WeightedMean => sum(x * ranks, real) / total(ranks),
            Self::Last => sum(x, real & ranks.eq(ones.sum(keep(1)))),
        }
    }

    fn read(config: &Config) -> Result<Vec<Self>> {
        const MODE: &str = "pooling_mode";
        let mut names = match config.field(MODE) {
            Some(field) if field.is_array() => config.required(MODE)?,
            _ => Vec::<String>::from_iter(config.get(MODE)?),
        };
        for (name, flag, _) in POOLINGS {
            if config.field(MODE).is_none() && config.flag(flag, false)? {
                names.push(name.into());
            }
        }
        if names.is_empty() {
            return Ok(vec![Self::Mean]);
        }
        names.iter().map(|name| config.look_up(MODE, name, &POOLINGS.map(|x| (x.0, x.2)))).collect()
    }
}

/// An encoder with the pooling that makes it embed whole texts. A text's embedding has the same bits
/// alone and in any batch that pads it on the right.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct SentenceEncoder<T = Value> {
    /// The encoder.
    pub bert: Bert<T>,
    /// The poolings whose results stand side by side.
    #[tree(config)]
    pub pooling: Vec<Pooling>,
    /// Whether an embedding is scaled to a length of 1.
    #[tree(config)]
    pub normalize: bool,
}

impl SentenceEncoder {
    /// An embedding for each row of the integers `ids`. The `mask` has their shape, `[batch, length]`,
    /// and is false or 0 for padding.
    #[track_caller]
    pub fn forward(&self, ids: Value, mask: Value) -> Value {
        let hidden = self.bert.forward(ids, Some(mask), None);
        scope("pooling", || {
            let real = mask.cast(DType::Bool).unsqueeze(-1);
            let parts = self.pooling.iter().map(|pooling| pooling.forward(hidden, real));
            let x = Value::concat(&Vec::from_iter(parts), -1);
            if self.normalize { x / x.norm(2.0, keep(-1)).clamp_min(1e-12) } else { x }
        })
    }
}

/// The modules that a model's `modules.json` lists after its encoder.
pub(crate) struct Modules {
    pub(crate) pooling: Config,
    normalize: bool,
}

impl Modules {
    pub(crate) fn read(repository: &Repository) -> Result<Self> {
        let mut modules = Self { pooling: Config::default(), normalize: false };
        let Some(path) = repository.find("modules.json")? else { return Ok(modules) };
        for (place, module) in Config::read_list(&path)?.iter().enumerate() {
            match (place, module.required::<String>("type")?.rsplit('.').next()) {
                (0, Some("Transformer")) => module.only("path", "")?,
                (1, Some("Pooling")) => {
                    let file = format!("{}/config.json", module.required::<String>("path")?);
                    modules.pooling = Config::read(&repository.file(&file)?)?;
                }
                (2, Some("Normalize")) => modules.normalize = true,
                _ => {
                    let known = "a Transformer, a Pooling and a Normalize, in that order";
                    return Err(module.unsupported("type").note("supported", known));
                }
            }
        }
        Ok(modules)
    }
}

impl SentenceEncoder<Tensor> {
    /// The model in `repository`, pooled and normalised as its `modules.json` says. With no such file
    /// it takes the mean and does not normalise, as sentence-transformers does.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            Bert::blueprint(repository.config())?;
            let Modules { pooling, normalize } = Modules::read(repository)?;
            Ok(Self { pooling: Pooling::read(&pooling)?, normalize, bert: Bert::load(repository)? })
        })
    }
}

//! Rotary positions, and the ways of stretching them over a longer context.

use std::f64::consts::TAU;

use lawgrad_ops::{DType, Dim, Result, Rotary, Value};

use crate::Config;

/// How a position turns the pairs of a query or a key: Su et al., *RoFormer*, 2021.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rope {
    /// Pair `i` of `n` turns by `theta^(-i / n)` radians for each position.
    pub theta: f64,
    /// Which pairs are slowed, and by what factor.
    pub scaling: Option<(Scaling, f64)>,
}

/// Which pairs a longer context slows. Those between the fast and the slow are slowed in part.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scaling {
    /// All of them.
    Linear,
    /// Llama 3.1's, in which the share is linear in a pair's number of turns.
    Llama3 {
        /// The context of pretraining.
        original: f64,
        /// A pair that makes more turns than this within it is left alone.
        fast: f64,
        /// One that makes fewer than this is slowed in full.
        slow: f64,
    },
    /// Peng et al., *YaRN*, 2023, in which the share is linear in a pair's index.
    Yarn {
        /// The context of pretraining.
        original: f64,
        /// A pair that makes more turns than this within it is left alone.
        fast: f64,
        /// One that makes fewer than this is slowed in full.
        slow: f64,
        /// What multiplies queries and keys, if not `1 + ln(factor) / 10`.
        gain: Option<f64>,
    },
}

/// Even constants are computed in the trace, where a logarithm has the same bits on every system.
fn number(value: f64) -> Value {
    Value::full(DType::F64, (), value)
}

impl Rope {
    /// The rows `x`, turned by `positions` that broadcast to one for each.
    pub(crate) fn turn(self, x: Value, positions: Value) -> Value {
        let Some((scaling, factor)) = self.scaling else {
            return x.rotary_at(positions, Rotary::HALVES.base(self.theta));
        };
        let (frequencies, gain) = self.scaled(scaling, factor, x.size(-1) / 2);
        let angles = positions.cast(DType::F64).unsqueeze(-1) * frequencies;
        let [cos, sin] = [angles.cos(), angles.sin()].map(|table| (table * gain).cast(x.dtype()));
        let [a, b] = x.chunk(-1);
        Value::concat(&[a * cos - b * sin, b * cos + a * sin], -1)
    }

    /// The frequency of each pair, and what multiplies the turned rows.
    fn scaled(self, scaling: Scaling, factor: f64, pairs: Dim) -> (Value, Value) {
        let (indices, decay) = (Value::arange(DType::F64, pairs), number(self.theta).log() / pairs);
        let frequencies = (-indices * decay).exp();
        let (share, gain) = match scaling {
            Scaling::Linear => (number(1.0), number(1.0)),
            Scaling::Llama3 { original, fast, slow } => {
                ((frequencies * (original / TAU) - fast) / (slow - fast), number(1.0))
            }
            Scaling::Yarn { original, fast, slow, gain } => {
                let making = |turns: f64| number(original / (turns * TAU)).log() / decay;
                let first = making(fast).floor().clamp_min(0);
                let last = making(slow).ceil().clamp_max(pairs * 2 - 1);
                let usual = || number(factor.max(1.0)).log() / 10 + 1;
                (
                    (indices - first) / (last - first).clamp_min(0.001),
                    gain.map_or_else(usual, number),
                )
            }
        };
        (frequencies.lerp(frequencies / factor, share.clamp(0, 1)), gain)
    }

    /// The settings of `config`, and the context that they stretch `stated` to.
    pub(crate) fn read(config: &Config, stated: usize) -> Result<(Self, usize)> {
        const ORIGINAL: &str = "original_max_position_embeddings";
        config.only("rope_interleaved", false)?;
        let old = config.section("rope_scaling")?;
        let rope =
            if old.names().next().is_some() { old } else { config.section("rope_parameters")? };
        for fields in [config, &rope] {
            fields.only("partial_rotary_factor", 1)?;
        }
        let theta = rope.positive("rope_theta", config.positive("rope_theta", 10_000.0)?)?;
        let original = config.size_or(ORIGINAL, rope.size_or(ORIGINAL, stated)?)? as f64;

        let name = if rope.field("rope_type").is_some() { "rope_type" } else { "type" };
        let own: [(_, &[_]); 4] = [
            ("default", &[]),
            ("linear", &["factor"]),
            ("llama3", &["factor", "high_freq_factor", "low_freq_factor"]),
            ("yarn", &["factor", "beta_fast", "beta_slow", "attention_factor", "truncate"]),
        ];
        let (kind, own) = rope.choice(name, "default", &own.map(|kind| (kind.0, kind)))?;
        let shared = ["rope_type", "type", "rope_theta", "partial_rotary_factor", ORIGINAL];
        rope.only_known(&[&shared, own].concat())?;
        rope.only("truncate", true)?;
        let turns = |fast: (&str, Option<f64>), slow: (&str, Option<f64>)| match (
            rope.positive(fast.0, fast.1)?,
            rope.positive(slow.0, slow.1)?,
        ) {
            (most, least) if most > least => Ok((most, least)),
            _ => Err(rope.invalid(fast.0, format_args!("must be greater than {}", slow.0))),
        };
        let scaling = match kind {
            "linear" => Scaling::Linear,
            "llama3" => {
                let (fast, slow) = turns(("high_freq_factor", None), ("low_freq_factor", None))?;
                Scaling::Llama3 { original, fast, slow }
            }
            "yarn" => {
                let (fast, slow) = turns(("beta_fast", Some(32.0)), ("beta_slow", Some(1.0)))?;
                Scaling::Yarn { original, fast, slow, gain: rope.get("attention_factor")? }
            }
            _ => return Ok((Self { theta, scaling: None }, stated)),
        };
        let factor = rope.positive("factor", None)?;
        // Qwen's users add YaRN to a config and leave its stated context as it was.
        let stretched = if kind == "yarn" { (original * factor) as u32 as usize } else { 0 };
        Ok((Self { theta, scaling: Some((scaling, factor)) }, stated.max(stretched)))
    }
}

//! The formulas of the optimisers, as `torch.optim` has them.

use lawgrad_ops::{DType, Result, Value};

use super::Slots;
use crate::{
    code,
    rules::{refusal, within},
};

/// Stochastic gradient descent: `torch.optim.SGD`. The default has no momentum and no decay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sgd {
    /// How much of the velocity each update keeps.
    pub momentum: f64,
    /// How much of each gradient but the first is left out of the velocity.
    pub dampening: f64,
    /// Whether to look ahead along the velocity. It needs momentum and no dampening.
    pub nesterov: bool,
    /// This much of each weight is added to its gradient.
    pub weight_decay: f64,
}

macro_rules! adams {
    ($($(#[$doc:meta])* $name:ident, $decay:literal, $meaning:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name {
            /// How much of the gradient's mean and of its mean square each update keeps: 0.9 and
            /// 0.999 by default.
            pub betas: (f64, f64),
            /// What is added to the root mean square: 1e-8 by default.
            pub epsilon: f64,
            #[doc = concat!($meaning, ": ", $decay, " by default.")]
            pub weight_decay: f64,
            /// Whether to divide by the greatest mean square so far.
            pub amsgrad: bool,
        }

        impl Default for $name {
            fn default() -> Self {
                Self { betas: (0.9, 0.999), epsilon: 1e-8, weight_decay: $decay, amsgrad: false }
            }
        }
    )*};
}

adams! {
    /// `torch.optim.Adam`.
    Adam, 0.0, "This much of each weight is added to its gradient";
    /// `torch.optim.AdamW`: Adam, with the decay kept out of the moving averages.
    AdamW, 0.01, "Each update takes this share of a weight, times the learning rate";
}

/// What an [`Optimizer`](super::Optimizer) does: [`Sgd`], [`Adam`] or [`AdamW`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method(Kind);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Sgd(Sgd),
    Adam { settings: Adam, decoupled: bool },
}

impl From<Sgd> for Method {
    fn from(settings: Sgd) -> Self {
        Self(Kind::Sgd(settings))
    }
}

impl From<Adam> for Method {
    fn from(settings: Adam) -> Self {
        Self(Kind::Adam { settings, decoupled: false })
    }
}

impl From<AdamW> for Method {
    fn from(AdamW { betas, epsilon, weight_decay, amsgrad }: AdamW) -> Self {
        let settings = Adam { betas, epsilon, weight_decay, amsgrad };
        Self(Kind::Adam { settings, decoupled: true })
    }
}

/// The scalars that all parameters share in one update. They are made in f64.
pub(super) struct Pace {
    rate: Value,
    is_first: Value,
    /// For Adam, the reciprocals of its corrections: `1 - beta1^n` and `sqrt(1 - beta2^n)`.
    corrections: [Value; 2],
}

impl Method {
    #[track_caller]
    #[inline]
    pub(super) fn check(self) -> Result<()> {
        match self.0 {
            Kind::Sgd(Sgd { momentum, dampening, nesterov, weight_decay }) => {
                within("SGD", "momentum", momentum, 0.0..)?;
                within("SGD", "dampening", dampening, 0.0..=1.0)?;
                if nesterov && (momentum == 0.0 || dampening != 0.0) {
                    let rule = "Nesterov's method needs momentum and no dampening";
                    return Err(refusal(code::SETTING, rule));
                }
                within("SGD", "weight decay", weight_decay, 0.0..)
            }
            Kind::Adam { settings: Adam { betas, epsilon, weight_decay, .. }, .. } => {
                within("Adam", "first beta", betas.0, 0.0..1.0)?;
                within("Adam", "second beta", betas.1, 0.0..1.0)?;
                within("Adam", "epsilon", epsilon, 0.0..)?;
                within("Adam", "weight decay", weight_decay, 0.0..)
            }
        }
    }

    /// Whether it keeps a mean, a mean square, and the greatest mean square.
    #[inline]
    pub(super) fn keeps(self) -> [bool; 3] {
        match self.0 {
            Kind::Sgd(settings) => [settings.momentum != 0.0, false, false],
            Kind::Adam { settings, .. } => [true, true, settings.amsgrad],
        }
    }

    #[track_caller]
    #[inline]
    pub(super) fn pace(self, rate: Value, updates: Value) -> Pace {
        let (first, second) = match self.0 {
            Kind::Sgd(_) => (0.0, 0.0),
            Kind::Adam { settings, .. } => settings.betas,
        };
        let number = updates.cast(DType::F64) + 1;
        let [first, second] = [first, second].map(|beta| 1 - number.full_like(beta).pow(number));
        Pace { rate, is_first: updates.eq(0), corrections: [1 / first, second.rsqrt()] }
    }

    /// The new `weight`. It, its `gradient` and its `slots` have one dtype, f32 or f64.
    #[track_caller]
    #[inline]
    pub(super) fn update(
        self,
        pace: &Pace,
        mut weight: Value,
        mut gradient: Value,
        slots: &mut Slots<Value>,
    ) -> Value {
        let dtype = weight.dtype();
        let (decay, decoupled) = match self.0 {
            Kind::Sgd(settings) => (settings.weight_decay, false),
            Kind::Adam { settings, decoupled } => (settings.weight_decay, decoupled),
        };
        let rate = if slots.scale == 1.0 { pace.rate } else { pace.rate * slots.scale };
        match (slots.decays && decay != 0.0, decoupled) {
            (false, _) => {}
            (true, false) => gradient += weight * decay,
            (true, true) => weight *= (1 - rate * decay).cast(dtype),
        }
        match (self.0, &mut slots.mean, &mut slots.square) {
            (Kind::Sgd(Sgd { momentum, dampening, nesterov, .. }), Some(velocity), _) => {
                let damped = match dampening {
                    0.0 => gradient,
                    _ => {
                        gradient
                            * pace
                                .is_first
                                .where_cond(1, rate.full_like(1.0 - dampening))
                                .cast(dtype)
                    }
                };
                *velocity = *velocity * momentum + damped;
                let direction = if nesterov { gradient + *velocity * momentum } else { *velocity };
                weight - direction * rate.cast(dtype)
            }
            (
                Kind::Adam { settings: Adam { betas, epsilon, .. }, .. },
                Some(mean),
                Some(square),
            ) => {
                *mean = *mean * betas.0 + gradient * (1.0 - betas.0);
                *square = *square * betas.1 + gradient * (1.0 - betas.1) * gradient;
                if let Some(peak) = &mut slots.peak {
                    *peak = peak.maximum(*square);
                }
                let spread = slots.peak.unwrap_or(*square).sqrt() * pace.corrections[1].cast(dtype);
                weight - *mean * (rate * pace.corrections[0]).cast(dtype) / (spread + epsilon)
            }
            _ => weight - gradient * rate.cast(dtype),
        }
    }
}

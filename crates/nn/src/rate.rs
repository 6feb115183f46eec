//! Learning rates, and schedules of them.

use std::f64::consts::PI;

use lawgrad_ops::{DType, Error, Result, Value, code::LEARNING_RATE};

use crate::{
    code,
    rules::{holds, refusal, within},
};

/// A learning rate: a number, which is fixed when the step is traced, or a float scalar [`Value`],
/// which may change at each run. One that is negative or not finite is error 110.
pub trait Rate: Copy {
    /// The rate as an f64 scalar of the current trace.
    #[track_caller]
    fn checked(self) -> Value;
}

#[track_caller]
fn admitted(rate: f64) -> Result<()> {
    if rate.is_finite() && rate >= 0.0 {
        return Ok(());
    }
    let rule = format_args!("a learning rate needs to be finite and 0 or more, but got {rate}");
    Err(refusal(LEARNING_RATE, rule))
}

impl Rate for f64 {
    fn checked(self) -> Value {
        holds(admitted(self));
        Value::full(DType::F64, (), self)
    }
}

impl Rate for f32 {
    fn checked(self) -> Value {
        f64::from(self).checked()
    }
}

impl Rate for Value {
    fn checked(self) -> Value {
        let ty = self.ty();
        if !ty.dtype.is_float() || ty.shape.rank() != 0 {
            let rule = format_args!("a learning rate needs to be a float scalar, but got {ty}");
            return Value::fail(Error::new(LEARNING_RATE, rule));
        }
        let rule = "a learning rate needs to be finite and 0 or more";
        (self.ge(0) & self.is_finite()).check_or(&Error::new(LEARNING_RATE, rule));
        self.cast(DType::F64)
    }
}

/// A learning rate for each update, computed inside the step.
///
/// Any other schedule is a function of [`Optimizer::updates`](crate::Optimizer::updates), or an input
/// of the step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    start: f64,
    curve: Curve,
    warmup: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Curve {
    Constant,
    Linear { end: f64, updates: u64 },
    Cosine { end: f64, updates: u64 },
    Step { factor: f64, updates: u64 },
}

impl Schedule {
    /// Always `rate`.
    pub fn constant(rate: f64) -> Self {
        Self { start: rate, curve: Curve::Constant, warmup: 0 }
    }

    /// A line from `start` to `end` over `updates`, and `end` after that: PyTorch's `LinearLR`.
    pub fn linear(start: f64, end: f64, updates: u64) -> Self {
        Self { start, curve: Curve::Linear { end, updates }, warmup: 0 }
    }

    /// Half a wave from `start` to `end` over `updates`, as `CosineAnnealingLR`, and `end` after that.
    pub fn cosine(start: f64, end: f64, updates: u64) -> Self {
        Self { start, curve: Curve::Cosine { end, updates }, warmup: 0 }
    }

    /// `start`, multiplied by `factor` after every so many `updates`: PyTorch's `StepLR`, and with 1
    /// its `ExponentialLR`.
    pub fn step(start: f64, factor: f64, updates: u64) -> Self {
        Self { start, curve: Curve::Step { factor, updates }, warmup: 0 }
    }

    /// The same schedule after `updates` more, which climb to its start in equal steps. The first
    /// has the rate `start / updates`.
    #[must_use]
    pub fn warmup(self, updates: u64) -> Self {
        Self { warmup: updates, ..self }
    }

    /// The f64 rate of the update that follows so many `updates`.
    #[track_caller]
    #[inline]
    pub fn at(&self, updates: Value) -> Value {
        holds(self.check());
        let (start, updates) = (self.start, updates.cast(DType::F64));
        let past = (updates - self.warmup).clamp_min(0);
        let rate = match self.curve {
            Curve::Constant => updates.full_like(start),
            Curve::Linear { end, updates } => {
                past.full_like(start).lerp(end, (past / updates).clamp_max(1))
            }
            Curve::Cosine { end, updates } => {
                let fallen = (1 - ((past / updates).clamp_max(1) * PI).cos()) / 2;
                past.full_like(start).lerp(end, fallen)
            }
            Curve::Step { factor, updates } => {
                past.full_like(factor).pow((past / updates).floor()) * start
            }
        };
        if self.warmup == 0 { rate } else { rate * ((updates + 1) / self.warmup).clamp_max(1) }
    }

    #[track_caller]
    fn check(&self) -> Result<()> {
        admitted(self.start)?;
        let updates = match self.curve {
            Curve::Constant => return Ok(()),
            Curve::Linear { end, updates } | Curve::Cosine { end, updates } => {
                admitted(end)?;
                updates
            }
            Curve::Step { factor, updates } => {
                within("a schedule", "factor", factor, 0.0..)?;
                updates
            }
        };
        match updates {
            0 => Err(refusal(code::SETTING, "a schedule needs 1 or more updates, but got 0")),
            _ => Ok(()),
        }
    }
}

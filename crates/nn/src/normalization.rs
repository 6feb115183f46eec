//! Layers that rescale their input by its statistics.

use lawgrad_ops::{DType, Error, Result, Tensor, Tree, Value};

use crate::{
    Mode, code,
    rules::{beside, divides, holds, maybe_beside, same_size, widened, within},
};

/// PyTorch's default for all but the RMS norm.
const EPSILON: f64 = 1e-5;

#[track_caller]
#[inline]
fn filled(len: usize, value: f32) -> Result<Tensor> {
    Tensor::full(DType::F32, [len], value)
}

/// [`Value::layer_norm`] with its weights.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct LayerNorm<T = Value> {
    /// It has the shape of the last axes, over which the statistics are taken.
    pub weight: T,
    /// Of the same shape.
    pub bias: Option<T>,
    /// What is added to the variance.
    #[tree(config)]
    pub epsilon: f64,
}

impl<T> LayerNorm<T> {
    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl LayerNorm<Tensor> {
    /// An f32 layer for a last axis of `width`, with weights of 1, biases of 0 and an epsilon of 1e-5.
    #[track_caller]
    #[inline]
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { weight: filled(width, 1.0)?, bias: Some(filled(width, 0.0)?), epsilon: EPSILON })
    }
}

impl LayerNorm {
    /// The layer's output for `x`.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value) -> Value {
        holds(within("a layer norm", "epsilon", self.epsilon, 0.0..));
        x.layer_norm(Some(beside(self.weight, x)), maybe_beside(self.bias, x), self.epsilon)
    }
}

/// [`Value::rms_norm`] with its weight.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct RmsNorm<T = Value> {
    /// It has the shape of the last axes, over which the mean square is taken.
    pub weight: T,
    /// What is added to the mean square.
    #[tree(config)]
    pub epsilon: f64,
}

impl RmsNorm<Tensor> {
    /// An f32 layer for a last axis of `width`, with weights of 1. As in PyTorch, its epsilon is
    /// `f32::EPSILON`.
    #[track_caller]
    #[inline]
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { weight: filled(width, 1.0)?, epsilon: f32::EPSILON.into() })
    }
}

impl RmsNorm {
    /// The layer's output for `x`.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value) -> Value {
        holds(within("an RMS norm", "epsilon", self.epsilon, 0.0..));
        x.rms_norm(Some(beside(self.weight, x)), self.epsilon)
    }
}

/// Whether `x` is floats `[batch, channels, ...]`, and each of `vectors` is `[channels]`. If not, the
/// trace fails: left to broadcasting, one channel would pass for any number.
#[track_caller]
#[inline]
fn has_channels(layer: &str, x: Value, vectors: &[Value]) -> bool {
    for &vector in vectors {
        if !x.dtype().is_float() || vector.rank() != 1 || !same_size((x, 1), (vector, 0)) {
            let rule = "floats of shape [batch, channels, ...], and a weight for each channel";
            let error = Error::new(code::LAYER_INPUT, format_args!("{layer} needs {rule}"));
            Value::fail(error.note("input", x.ty()).note("weight", vector.ty()));
            return false;
        }
    }
    true
}

/// `vector` along the second axis of `x`, and in its dtype.
#[track_caller]
#[inline]
fn per_channel(vector: Value, x: Value) -> Value {
    let mut vector = beside(vector, x);
    for _ in 2..x.rank() {
        vector = vector.unsqueeze(-1);
    }
    vector
}

/// Normalises each group of channels of each item, and then scales and shifts each channel. With a
/// group for each channel it is an instance norm.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct GroupNorm<T = Value> {
    /// Of shape `[channels]`.
    pub weight: T,
    /// Of shape `[channels]`.
    pub bias: T,
    /// Into how many equal runs the channels are divided.
    #[tree(config)]
    pub groups: usize,
    /// What is added to the variance.
    #[tree(config)]
    pub epsilon: f64,
}

impl GroupNorm<Tensor> {
    /// An f32 layer with weights of 1, biases of 0 and an epsilon of 1e-5.
    #[track_caller]
    #[inline]
    pub fn new(groups: usize, channels: usize) -> Result<Self> {
        divides("a group norm", ("groups", groups), ("channels", channels))?;
        let (weight, bias) = (filled(channels, 1.0)?, filled(channels, 0.0)?);
        Ok(Self { weight, bias, groups, epsilon: EPSILON })
    }
}

impl GroupNorm {
    /// The layer's output for `[batch, channels, ...]`.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value) -> Value {
        const LAYER: &str = "a group norm";
        holds(within(LAYER, "epsilon", self.epsilon, 0.0..));
        if !has_channels(LAYER, x, &[self.weight, self.bias]) {
            return x;
        }
        let (wide, channels) = (widened(x), x.size(1));
        holds(divides(LAYER, ("groups", self.groups), ("channels", channels.known().unwrap_or(0))));
        let rows = wide.unflatten(1, (self.groups, channels / self.groups)).flatten(2, -1);
        let normal = rows.layer_norm(None, None, self.epsilon).reshape(x.shape());
        (normal * per_channel(self.weight, wide) + per_channel(self.bias, wide)).cast(x.dtype())
    }
}

/// Normalises each channel over the batch and every later axis: PyTorch's `BatchNorm1d`,
/// `BatchNorm2d` and `BatchNorm3d`.
///
/// Training uses the batch's statistics and moves the running ones towards them. Evaluation uses the
/// running ones.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct BatchNorm<T = Value> {
    /// Of shape `[channels]`.
    pub weight: T,
    /// Of shape `[channels]`.
    pub bias: T,
    /// The moving average of the batches' means.
    #[tree(state)]
    pub running_mean: T,
    /// The moving average of the batches' unbiased variances.
    #[tree(state)]
    pub running_var: T,
    /// How many batches it has been trained on, as an i64 scalar.
    #[tree(state)]
    pub num_batches_tracked: T,
    /// A batch's share in the moving averages, from 0 to 1.
    #[tree(config)]
    pub momentum: f64,
    /// What is added to the variance.
    #[tree(config)]
    pub epsilon: f64,
}

impl BatchNorm<Tensor> {
    /// An f32 layer with weights and variances of 1, biases and means of 0, a momentum of 0.1 and an
    /// epsilon of 1e-5.
    #[track_caller]
    #[inline]
    pub fn new(channels: usize) -> Result<Self> {
        Ok(Self {
            weight: filled(channels, 1.0)?,
            bias: filled(channels, 0.0)?,
            running_mean: filled(channels, 0.0)?,
            running_var: filled(channels, 1.0)?,
            num_batches_tracked: Tensor::from_array(0i64)?,
            momentum: 0.1,
            epsilon: EPSILON,
        })
    }
}

impl BatchNorm {
    /// The layer's output for `[batch, channels, ...]`. In training, a channel needs two values or
    /// more, which is a requirement of the program if its sizes are symbolic.
    #[track_caller]
    #[inline]
    pub fn forward(&mut self, x: Value, mode: &Mode) -> Value {
        if !mode.is_training() || !self.admits(x) {
            return self.evaluate(x);
        }
        let wide = widened(x);
        // Each plane is summed first, along memory.
        let planes = wide.unsqueeze(-1).flatten(2, -1);
        let count = planes.size(0) * planes.size(2);
        if count.known().is_some_and(|count| count < 2) {
            let rule = "a batch norm needs two values or more of each channel to train";
            return Value::fail(Error::new(code::BATCH_TOO_SMALL, rule).note("input", x.ty()));
        }
        count.require_ge(2);
        let mean = planes.sum(2).sum(0) / count;
        let squares = (planes - mean.unsqueeze(-1)).square().sum(2).sum(0);
        let moved =
            [(&mut self.running_mean, mean), (&mut self.running_var, squares / (count - 1))];
        for (running, found) in moved {
            let new = beside(*running, found).lerp(found.stop_gradient(), self.momentum);
            *running = new.cast(running.dtype());
        }
        self.num_batches_tracked += 1;
        self.normalize(x, mean, squares / count)
    }

    /// The layer's output in evaluation, which needs no `&mut`.
    #[track_caller]
    #[inline]
    pub fn evaluate(&self, x: Value) -> Value {
        if self.admits(x) { self.normalize(x, self.running_mean, self.running_var) } else { x }
    }

    #[track_caller]
    #[inline]
    fn admits(&self, x: Value) -> bool {
        const LAYER: &str = "a batch norm";
        holds(within(LAYER, "epsilon", self.epsilon, 0.0..))
            && holds(within(LAYER, "momentum", self.momentum, 0.0..=1.0))
            && has_channels(
                LAYER,
                x,
                &[self.weight, self.bias, self.running_mean, self.running_var],
            )
    }

    #[track_caller]
    #[inline]
    fn normalize(&self, x: Value, mean: Value, variance: Value) -> Value {
        let wide = widened(x);
        let scale = beside(self.weight, wide) / (beside(variance, wide) + self.epsilon).sqrt();
        let centred = wide - per_channel(mean, wide);
        (centred * per_channel(scale, wide) + per_channel(self.bias, wide)).cast(x.dtype())
    }
}

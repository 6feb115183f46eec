//! The fully connected layer.

use lawgrad_ops::{Result, Tensor, Tree, Value};

use crate::{Generator, rules::beside};

/// `x @ weightᵀ + bias`, on the last axis of `x`.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Linear<T = Value> {
    /// Of shape `[outputs, inputs]`.
    pub weight: T,
    /// Of shape `[outputs]`.
    pub bias: Option<T>,
}

impl<T> Linear<T> {
    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl Linear<Tensor> {
    /// An f32 layer with a bias. As in PyTorch, both start uniform within `1 / sqrt(inputs)` of zero.
    pub fn new(inputs: usize, outputs: usize, generator: &mut Generator) -> Result<Self> {
        generator.all_or_none(|generator| {
            let weight = generator.fan_in(&[outputs, inputs], inputs)?;
            Ok(Self { weight, bias: Some(generator.fan_in(&[outputs], inputs)?) })
        })
    }
}

impl Linear {
    /// The layer's output for `x`.
    #[track_caller]
    pub fn forward(&self, x: Value) -> Value {
        let product = x.matmul(beside(self.weight, x).t());
        match self.bias {
            Some(bias) => product + beside(bias, x),
            None => product,
        }
    }
}

//! The difference between training and evaluation, and the layer that is nothing but that.

use lawgrad_ops::{DType, Leaf, Result, Tree, Value, tree::Event};

use crate::{
    Generator,
    rules::{widened, within},
};

/// Whether a forward pass trains or evaluates. It is fixed when the pass is traced.
///
/// In training it also supplies the pass's random keys. It is neither `Copy` nor `Clone`, so no two
/// layers get the same one: hand it down as `mode: &mut Mode`.
#[derive(Debug)]
pub struct Mode {
    key: Option<Value>,
    drawn: u64,
}

impl Mode {
    /// A training pass, which takes one key from `generator` however many layers draw from it.
    #[track_caller]
    pub fn training(generator: &mut Generator<Value>) -> Self {
        Self { key: Some(generator.key()), drawn: 0 }
    }

    /// A pass in which dropout does nothing and batch norms use their running statistics.
    pub fn evaluation() -> Self {
        Self { key: None, drawn: 0 }
    }

    /// Whether the pass trains.
    pub fn is_training(&self) -> bool {
        self.key.is_some()
    }

    /// A new key, if the pass trains.
    #[track_caller]
    #[inline]
    pub fn key(&mut self) -> Option<Value> {
        let key = self.key?.fold_in(self.drawn);
        self.drawn += 1;
        Some(key)
    }
}

/// In training, zeroes each element with some probability and scales the rest to keep the mean.
///
/// It is a tree with no leaves, so a field of this type needs no mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    probability: f64,
}

impl Dropout {
    /// A layer that drops an element with `probability`, from 0 to 1.
    #[track_caller]
    #[inline]
    pub fn new(probability: f64) -> Result<Self> {
        within("dropout", "probability", probability, 0.0..=1.0)?;
        Ok(Self { probability })
    }

    /// The layer's output for the floats `x`.
    #[track_caller]
    pub fn forward(&self, x: Value, mode: &mut Mode) -> Value {
        self.forward_shared(x, x.rank(), mode)
    }

    /// As [`forward`](Self::forward), with one draw for each position of the first `axes` axes. With
    /// 2 it drops whole channels, as `Dropout2d` does, and with 1 whole items of the batch.
    #[track_caller]
    #[inline]
    pub fn forward_shared(&self, x: Value, axes: usize, mode: &mut Mode) -> Value {
        if self.probability == 0.0 {
            return x;
        }
        let Some(key) = mode.key() else { return x };
        let mut shape = x.shape();
        shape.truncate(axes);
        let mut kept = key.uniform(DType::F32, &shape).ge(self.probability);
        for _ in shape.len()..x.rank() {
            kept = kept.unsqueeze(-1);
        }
        // An infinite scale would make the gradient of a dropped element NaN.
        let scale = if self.probability < 1.0 { (1.0 - self.probability).recip() } else { 1.0 };
        kept.where_cond(widened(x) * scale, 0).cast(x.dtype())
    }
}

impl<L: Leaf> Tree<L> for Dropout {
    type With<U: Leaf> = Self;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        visitor(Event::Config("probability", &self.probability));
    }

    fn visit_mut<'a>(&'a mut self, _: &mut dyn FnMut(&'a mut L)) {}

    fn map_leaves<U: Leaf>(&self, _: &mut dyn FnMut(&L) -> U) -> Self {
        *self
    }
}

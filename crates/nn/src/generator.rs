//! Seeded random numbers for initial weights and for dropout.

use lawgrad_ops::{DType, Device, Result, Tensor, Tree, Value, trace};

/// A supply of random numbers that depends only on its seed, on every platform. Call number `n`
/// draws from the key `Tensor::key(seed).fold_in(n)`, and a refused call does not count.
///
/// It is a tree of state, so a training step can carry it, as a `Generator<Value>`, and a checkpoint
/// can hold it. It is not `Copy`, so that two layers never get the same numbers by accident.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Generator<T = Tensor> {
    #[tree(state)]
    seed: T,
    #[tree(state)]
    calls: T,
}

impl Generator<Value> {
    /// A new key, which differs at each call and in each run of the step.
    #[track_caller]
    pub fn key(&mut self) -> Value {
        let key = self.seed.fold_in(self.calls);
        self.calls += 1;
        key
    }
}

impl Generator {
    /// The supply for `seed`.
    pub fn new(seed: u64) -> Self {
        let scalar = |number: u64| Tensor::from_vec([], vec![number]).expect("one value fills []");
        Self { seed: scalar(seed), calls: scalar(0) }
    }

    /// What `draw` makes of the next key.
    #[track_caller]
    fn next(&mut self, draw: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let tensor = draw(self.seed.fold_in(&self.calls)?)?;
        self.calls = self.calls.add(1)?;
        Ok(tensor)
    }

    /// As [`next`](Self::next), in one pass with no temporaries.
    fn next_fused(&mut self, draw: impl FnOnce(Value) -> Value) -> Result<Tensor> {
        self.next(|key| trace(key.ty(), draw)?.compile(Device::Cpu)?.run(&key))
    }

    /// A new key, such as a program takes as an input.
    pub fn key(&mut self) -> Result<Tensor> {
        self.next(Ok)
    }

    /// An f32 tensor whose elements are spread evenly between `low` and `high`.
    pub fn uniform(&mut self, shape: impl AsRef<[usize]>, low: f32, high: f32) -> Result<Tensor> {
        // The width may overflow an f32.
        let width = f64::from(high) - f64::from(low);
        self.next_fused(|key| {
            let fractions = key.uniform(DType::F32, shape.as_ref()).cast(DType::F64);
            (fractions * width + low).cast(DType::F32)
        })
    }

    /// PyTorch's usual initial weights: uniform within `1 / sqrt(inputs)` of zero, where `inputs`
    /// feed each output.
    pub(crate) fn fan_in(&mut self, shape: &[usize], inputs: usize) -> Result<Tensor> {
        let bound = if inputs == 0 { 0.0 } else { (inputs as f32).sqrt().recip() };
        self.uniform(shape, -bound, bound)
    }

    /// What `build` makes with several calls, none of which counts if it fails.
    pub(crate) fn all_or_none<R>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let before = self.clone();
        build(self).inspect_err(|_| *self = before)
    }

    /// An f32 tensor whose elements are normally distributed.
    pub fn normal(
        &mut self,
        shape: impl AsRef<[usize]>,
        mean: f32,
        deviation: f32,
    ) -> Result<Tensor> {
        self.next_fused(|key| key.normal(DType::F32, shape.as_ref()) * deviation + mean)
    }

    /// The i64 numbers `0..len` in a random order.
    pub fn permutation(&mut self, len: usize) -> Result<Tensor> {
        self.next(|key| key.randperm(len))
    }
}

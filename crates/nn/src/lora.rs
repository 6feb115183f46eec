//! Low-rank adapters.

use std::collections::BTreeMap;

use lawgrad_ops::{Leaf, Result, Tensor, Tree, Value, Values, eager, tree::Entry};

use crate::{
    Generator, code,
    paths::{Choice, choose, weights},
    rules::{beside, holds, product, refusal, widened, within},
};

/// The two factors of a change to one weight.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Adapter<T = Value> {
    /// Of shape `[rank, n]`, where `n` is the product of the weight's sizes after its first.
    pub a: T,
    /// Of shape `[m, rank]`, where `m` is the weight's first size.
    pub b: T,
}

/// Low-rank adapters (LoRA) for some weights of a model: each becomes `weight + scale * b @ a`.
///
/// They are a tree of their own. A step trains them and takes the model as an input, so the model is
/// never copied or written, has no optimiser slots, and stays out of checkpoints. Its code does not
/// change.
///
/// ```
/// use lawgrad_nn::{Generator, Linear, Lora, Losses, sgd};
/// use lawgrad_ops::{Device, Tensor, Tree, trace_mut, ty, value_and_grad};
///
/// let generator = &mut Generator::new(0);
/// let model = Linear::new(8, 8, generator)?;
/// let mut lora = Lora::new(&model, |path, _| path.ends_with("weight"), 2, 4.0, generator)?;
/// let step = trace_mut(lora.types(), (model.types(), ty("f32[n, 8]")?), |lora, (model, x)| {
///     let (loss, gradients) = value_and_grad(lora, |lora| lora.apply(&model).forward(x).mse_loss(x));
///     sgd(lora, gradients, 0.1);
///     loss
/// })?
/// .compile(Device::Cpu)?;
///
/// step.run(&mut lora, &(&model, generator.normal([4, 8], 0.0, 1.0)?))?;
/// let tuned: Linear<Tensor> = lora.merge(&model)?;
/// assert!(tuned.weight != model.weight && tuned.bias == model.bias);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Lora<T = Value> {
    /// Each under the path of its weight.
    pub adapters: BTreeMap<String, Adapter<T>>,
    /// What multiplies their products: `alpha / rank`.
    #[tree(config)]
    pub scale: f64,
}

impl Lora<Tensor> {
    /// Adapters for the weights of `model` that `chosen` picks by their path and sizes. Each of those
    /// needs two axes or more.
    ///
    /// They are f32, or f64 for an f64 weight. `a` starts as a linear layer's weight does and `b` at
    /// zero, so at first they change nothing.
    #[track_caller]
    pub fn new(
        model: &impl Tree<Tensor>,
        chosen: impl Fn(&str, &[usize]) -> bool,
        rank: usize,
        alpha: f64,
        generator: &mut Generator,
    ) -> Result<Self> {
        Self::for_leaves(&model.leaves(), &chosen, rank, alpha, generator)
    }

    #[track_caller]
    #[inline]
    fn for_leaves(
        leaves: &[Entry<Tensor>],
        chosen: &Choice<'_>,
        rank: usize,
        alpha: f64,
        generator: &mut Generator,
    ) -> Result<Self> {
        within("LoRA", "rank", rank as f64, 1.0..)?;
        within("LoRA", "alpha", alpha, 0.0..)?;
        let paths = choose("Lora::new", &weights(leaves), chosen)?;
        let targets = Vec::from_iter(leaves.iter().filter(|entry| paths.contains(&entry.path)));
        if let Some(odd) = targets.iter().find(|x| x.leaf.rank() < 2 || !x.leaf.dtype().is_float())
        {
            let rule = "an adapter needs a weight of floats with two axes or more";
            return Err(refusal(code::CHOICE, rule).note(&odd.path, odd.leaf.ty()));
        }
        generator.all_or_none(|generator| {
            let mut adapters = BTreeMap::new();
            for Entry { path, leaf, .. } in targets {
                let (dtype, shape) = (leaf.dtype().accumulator(), leaf.shape());
                let inputs = product(&shape[1..]);
                let a = generator.fan_in(&[rank, inputs], inputs)?.cast(dtype)?;
                let b = Tensor::zeros(dtype, [shape[0], rank])?;
                adapters.insert(path.clone(), Adapter { a, b });
            }
            Ok(Self { adapters, scale: alpha / rank as f64 })
        })
    }

    /// `model` with the adapters added to its weights for good. Each weight keeps its dtype, and
    /// those with no adapter are shared.
    #[track_caller]
    pub fn merge<M: Tree<Tensor>>(&self, model: &M) -> Result<M::With<Tensor>> {
        let mut merged = self.merged(&model.leaves())?.into_iter();
        Ok(model.map_leaves(&mut |leaf| merged.next().unwrap_or_else(|| leaf.clone())))
    }

    #[track_caller]
    #[inline]
    fn merged(&self, leaves: &[Entry<Tensor>]) -> Result<Vec<Tensor>> {
        self.check(leaves)?;
        let mut merged = Vec::new();
        for &Entry { ref path, leaf, .. } in leaves {
            merged.push(match self.adapters.get(path) {
                Some(adapter) => eager(&(adapter, leaf), |(adapter, weight)| {
                    adapter.added_to(weight, self.scale).cast(weight.dtype())
                })?,
                None => leaf.clone(),
            });
        }
        Ok(merged)
    }
}

impl<T: Leaf> Lora<T> {
    /// Refuses a model whose `leaves` lack the weight of an adapter, or have it in another shape.
    #[track_caller]
    fn check(&self, leaves: &[Entry<T>]) -> Result<()> {
        let mut weights = BTreeMap::new();
        weights.extend(leaves.iter().map(|entry| (&entry.path, entry.leaf)));
        for (path, Adapter { a, b }) in &self.adapters {
            let Some(weight) = weights.get(path) else {
                let rule =
                    format_args!("an adapter needs the weight {path}, which this model lacks");
                return Err(refusal(code::CHOICE, rule));
            };
            let [weight, a, b] = [*weight, a, b].map(T::leaf_type);
            let sizes = [&weight, &a, &b].map(|ty| ty.shape.as_constant());
            let fits = match sizes.each_ref().map(|shape| shape.as_ref().map(|shape| shape.dims()))
            {
                [Some([rows, rest @ ..]), Some([rank, inputs]), Some(b)] => {
                    b == [*rows, *rank] && *inputs == product(rest)
                }
                _ => false,
            };
            if !fits {
                let rule = format_args!("the adapter of {path} does not fit it");
                let error = refusal(code::CHOICE, rule).note("weight", weight);
                return Err(error.note("a", a).note("b", b));
            }
        }
        Ok(())
    }
}

impl Lora {
    /// `model` with the adapters added to its weights. An adapted half-precision weight is f32 here,
    /// so that a small change is not rounded away.
    #[track_caller]
    pub fn apply<M: Values>(&self, model: &M) -> M {
        let mut adapted = self.adapted(&model.leaves()).into_iter();
        model.map_leaves(&mut |&leaf| adapted.next().unwrap_or(leaf))
    }

    #[track_caller]
    #[inline]
    fn adapted(&self, leaves: &[Entry<Value>]) -> Vec<Value> {
        holds(self.check(leaves));
        let mut adapted = Vec::new();
        for Entry { path, leaf, .. } in leaves {
            adapted.push(match self.adapters.get(path) {
                Some(adapter) => adapter.added_to(**leaf, self.scale),
                None => **leaf,
            });
        }
        adapted
    }
}

impl Adapter {
    #[track_caller]
    #[inline]
    fn added_to(&self, weight: Value, scale: f64) -> Value {
        let (wide, change) = (widened(weight), (self.b * scale).matmul(self.a));
        wide + beside(change, wide).reshape(weight.shape())
    }
}

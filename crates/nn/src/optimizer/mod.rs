//! Updates of a model's parameters from their gradients.
//!
//! What is generic over the model only lists its leaves, so the formulas are compiled once.

mod method;

use std::collections::BTreeMap;

use lawgrad_ops::{
    DType, Error, Result, Tensor, Tree, Value,
    code::TREE_MISMATCH,
    tree::{Entry, Role, Structure},
};

pub use self::method::{Adam, AdamW, Method, Sgd};
use crate::{
    Rate, code,
    paths::{Choice, choose},
    rules::{holds, refusal, same_type, widened, within},
};

/// A float parameter of a traced model, with its gradient in f32 or f64.
struct Parameter<'a> {
    path: String,
    weight: &'a mut Value,
    gradient: Value,
}

/// The parameters of `model`. If `gradients` do not fit it, the trace fails.
#[track_caller]
#[inline]
fn parameters<'a, M: Tree<Value>>(model: &'a mut M, gradients: &M) -> Vec<Parameter<'a>> {
    #[track_caller]
    fn paired<'a>(weights: Vec<&'a mut Value>, gradients: Vec<Entry<Value>>) -> Vec<Parameter<'a>> {
        let mut parameters = Vec::new();
        for (weight, Entry { path, role, leaf }) in weights.into_iter().zip(gradients) {
            if role == Role::Parameter && weight.dtype().is_float() {
                if !same_type(*weight, *leaf) {
                    let rule = format_args!("the gradient of {path} must have its weight's type");
                    let error = Error::new(TREE_MISMATCH, rule).note("expected", weight.ty());
                    Value::fail(error.note("got", leaf.ty()));
                }
                parameters.push(Parameter { path, weight, gradient: widened(*leaf) });
            }
        }
        parameters
    }
    holds(Structure::of(model).check("the gradients", gradients));
    paired(model.leaves_mut(), gradients.leaves())
}

/// Subtracts `rate` times its gradient from each float parameter of `model`. It needs no state; for
/// momentum and the rest, see [`Optimizer`].
#[track_caller]
pub fn sgd<M: Tree<Value>>(model: &mut M, gradients: M, rate: impl Rate) {
    let rate = rate.checked();
    for Parameter { weight, gradient, .. } in parameters(model, &gradients) {
        *weight = (widened(*weight) - gradient * rate.cast(gradient.dtype())).cast(weight.dtype());
    }
}

/// The Euclidean norm of all the float parameters of `gradients` together, as an f64 scalar.
#[track_caller]
pub fn gradient_norm(gradients: &impl Tree<Value>) -> Value {
    let leaves = gradients.leaves().into_iter();
    let chosen = leaves.filter(|x| x.role == Role::Parameter && x.leaf.dtype().is_float());
    norm(&Vec::from_iter(chosen.map(|entry| *entry.leaf)))
}

#[track_caller]
#[inline]
fn norm(gradients: &[Value]) -> Value {
    let mut total = Value::zeros(DType::F64, ());
    for &gradient in gradients {
        total += widened(gradient).square().sum(..).cast(DType::F64);
    }
    total.sqrt()
}

/// What an optimiser keeps for one parameter, in f32 if that is of a half type.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
struct Slots<T> {
    /// SGD's velocity, or Adam's first moment.
    mean: Option<T>,
    square: Option<T>,
    /// The greatest `square` so far.
    peak: Option<T>,
    /// The sum of the gradients since the last update.
    pending: Option<T>,
    #[tree(config)]
    decays: bool,
    /// What multiplies the learning rate.
    #[tree(config)]
    scale: f64,
    /// The parameter's dtype and sizes.
    #[tree(config)]
    like: (DType, Vec<usize>),
}

impl Slots<Tensor> {
    #[track_caller]
    #[inline]
    fn zeros_if(&self, wanted: bool) -> Result<Option<Tensor>> {
        let (dtype, shape) = &self.like;
        Ok(if wanted { Some(Tensor::zeros(dtype.accumulator(), shape)?) } else { None })
    }
}

/// A [`Method`] with its state: a tree that the training step carries beside the model.
///
/// It keeps slots for the model's float parameters, under their paths, and none for frozen leaves
/// or state. A step averages gradients, clips them by value, clips them by norm, and updates.
///
/// ```
/// use lawgrad_nn::{AdamW, Generator, Linear, Losses, Optimizer, Schedule};
/// use lawgrad_ops::{Device, Tensor, Tree, trace_mut, ty, value_and_grad};
///
/// let model = Linear::new(2, 1, &mut Generator::new(0))?;
/// let optimizer = Optimizer::new(&model, AdamW::default())?.clip_norm(1.0)?;
/// let mut state = (model, optimizer);
/// let inputs = (ty("f32[batch, 2]")?, ty("f32[batch, 1]")?);
/// let step = trace_mut(state.types(), inputs, |(model, optimizer), (x, y)| {
///     let (loss, gradients) = value_and_grad(model, |model| model.forward(x).mse_loss(y));
///     let rate = Schedule::cosine(0.1, 0.0, 100).at(optimizer.updates());
///     optimizer.step(model, gradients, rate);
///     loss
/// })?
/// .compile(Device::Cpu)?;
///
/// let batch = (Tensor::from_array([[1f32, 2.0]])?, Tensor::from_array([[3f32]])?);
/// let before = step.run(&mut state, &batch)?.item::<f32>()?;
/// assert!(step.run(&mut state, &batch)?.item::<f32>()? < before);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Optimizer<T = Value> {
    #[tree(state)]
    steps: T,
    #[tree(state)]
    slots: BTreeMap<String, Slots<T>>,
    #[tree(config)]
    method: Method,
    #[tree(config)]
    steps_per_update: u32,
    #[tree(config)]
    most_value: Option<f64>,
    #[tree(config)]
    most_norm: Option<f64>,
}

impl Optimizer<Tensor> {
    /// An optimiser for `model` that has taken no step.
    #[track_caller]
    pub fn new(model: &impl Tree<Tensor>, method: impl Into<Method>) -> Result<Self> {
        Self::for_leaves(model.leaves(), method.into())
    }

    #[track_caller]
    #[inline]
    fn for_leaves(leaves: Vec<Entry<Tensor>>, method: Method) -> Result<Self> {
        method.check()?;
        let mut slots = BTreeMap::new();
        for Entry { path, role, leaf } in leaves {
            if role != Role::Parameter || !leaf.dtype().is_float() {
                continue;
            }
            if slots.contains_key(&path) {
                let rule = format_args!("an optimiser needs distinct paths, but two are {path}");
                return Err(refusal(code::CHOICE, rule));
            }
            let like = (leaf.dtype(), leaf.shape().to_vec());
            let (mean, square, peak, pending) = (None, None, None, None);
            let mut new = Slots { mean, square, peak, pending, decays: true, scale: 1.0, like };
            let [mean, square, peak] = method.keeps();
            (new.mean, new.square) = (new.zeros_if(mean)?, new.zeros_if(square)?);
            new.peak = new.zeros_if(peak)?;
            slots.insert(path, new);
        }
        if slots.is_empty() {
            let rule = "an optimiser needs a float parameter that is not frozen, but got none";
            return Err(refusal(code::CHOICE, rule));
        }
        let steps = Tensor::from_array(0u64)?;
        Ok(Self { steps, slots, method, steps_per_update: 1, most_value: None, most_norm: None })
    }

    /// Scales the gradients down together, where their norm is above `most`: `clip_grad_norm_`.
    #[track_caller]
    #[inline]
    pub fn clip_norm(self, most: f64) -> Result<Self> {
        within("clipping", "norm", most, 0.0..)?;
        Ok(Self { most_norm: Some(most), ..self })
    }

    /// Holds each element of a gradient within `most` of zero: `clip_grad_value_`.
    #[track_caller]
    #[inline]
    pub fn clip_value(self, most: f64) -> Result<Self> {
        within("clipping", "value", most, 0.0..)?;
        Ok(Self { most_value: Some(most), ..self })
    }

    /// Updates only at the last of every so many `steps`, by the mean of their gradients.
    #[track_caller]
    #[inline]
    pub fn accumulate(mut self, steps: u32) -> Result<Self> {
        within("accumulation", "number of steps", steps.into(), 1.0..)?;
        for slots in self.slots.values_mut() {
            slots.pending = slots.zeros_if(steps > 1)?;
        }
        Ok(Self { steps_per_update: steps, ..self })
    }

    /// Takes no weight decay from the parameters that `chosen` picks by their path and sizes. The
    /// usual choice, biases and norms, is `|_, shape| shape.len() < 2`.
    #[track_caller]
    pub fn without_decay(self, chosen: impl Fn(&str, &[usize]) -> bool) -> Result<Self> {
        self.adjust("without_decay", &chosen, &|slots| slots.decays = false)
    }

    /// Multiplies the learning rate by `factor` for the parameters that `chosen` picks.
    #[track_caller]
    pub fn scale_rate(self, factor: f64, chosen: impl Fn(&str, &[usize]) -> bool) -> Result<Self> {
        within("scale_rate", "factor", factor, 0.0..)?;
        self.adjust("scale_rate", &chosen, &|slots| slots.scale *= factor)
    }

    #[track_caller]
    #[inline]
    fn adjust(
        mut self,
        name: &str,
        chosen: &Choice<'_>,
        change: &dyn Fn(&mut Slots<Tensor>),
    ) -> Result<Self> {
        let offered = self.slots.iter().map(|(path, slots)| (path.as_str(), &slots.like.1[..]));
        let paths = choose(name, &Vec::from_iter(offered), chosen)?;
        self.slots.iter_mut().filter(|(path, _)| paths.contains(*path)).for_each(|x| change(x.1));
        Ok(self)
    }

    /// How many steps it has taken. After a resumed checkpoint, that is the number of the next batch.
    #[inline]
    pub fn steps(&self) -> Result<u64> {
        self.steps.item()
    }
}

impl Optimizer {
    /// How many updates it has made, as a u64 scalar. Without accumulation, each step is one.
    #[track_caller]
    #[inline]
    pub fn updates(&self) -> Value {
        if self.steps_per_update == 1 { self.steps } else { self.steps / self.steps_per_update }
    }

    /// Updates the parameters of `model` from their `gradients`.
    #[track_caller]
    pub fn step<M: Tree<Value>>(&mut self, model: &mut M, gradients: M, rate: impl Rate) {
        self.apply(parameters(model, &gradients), rate.checked());
    }

    #[track_caller]
    #[inline]
    fn apply(&mut self, mut parameters: Vec<Parameter>, rate: Value) {
        if !holds(self.check(&parameters)) {
            return;
        }
        let (pace, count) = (self.method.pace(rate, self.updates()), self.steps_per_update);
        // Nothing reads the new count, so it can be written in place.
        let due = if count > 1 { Some((self.steps % count).eq(count - 1)) } else { None };
        self.steps += 1;
        for Parameter { path, gradient, .. } in &mut parameters {
            let pending = self.slots.get_mut(path).and_then(|slots| slots.pending.as_mut());
            if let (Some(pending), Some(due)) = (pending, due) {
                let sum = *pending + *gradient;
                (*pending, *gradient) = (due.where_cond(0, sum), sum / count);
            }
            if let Some(most) = self.most_value {
                *gradient = gradient.clamp(-most, most);
            }
        }
        if let Some(most) = self.most_norm {
            let norm = norm(&Vec::from_iter(parameters.iter().map(|x| x.gradient)));
            let factor = (most / (norm + 1e-6)).clamp_max(1);
            for Parameter { gradient, .. } in &mut parameters {
                *gradient *= factor.cast(gradient.dtype());
            }
        }
        for Parameter { path, weight, gradient } in parameters {
            let Some(slots) = self.slots.get_mut(&path) else { continue };
            let before = [slots.mean, slots.square, slots.peak];
            let new = self.method.update(&pace, widened(*weight), gradient, slots);
            let new = new.cast(weight.dtype());
            let Some(due) = due else {
                *weight = new;
                continue;
            };
            *weight = due.where_cond(new, *weight);
            for pair in
                [&mut slots.mean, &mut slots.square, &mut slots.peak].into_iter().zip(before)
            {
                if let (Some(new), Some(old)) = pair {
                    *new = due.where_cond(*new, old);
                }
            }
        }
    }

    /// Refuses `parameters` that are not those for which the slots were made.
    #[track_caller]
    #[inline]
    fn check(&self, parameters: &[Parameter]) -> Result<()> {
        let mut unseen = BTreeMap::new();
        unseen.extend(&self.slots);
        let fault = |path: &str, fault: &str| {
            let rule = "an optimiser needs the model that it was made for";
            Err(Error::new(TREE_MISMATCH, rule).note(path, fault))
        };
        for Parameter { path, weight, .. } in parameters {
            let Some(Slots { like: (dtype, shape), .. }) = unseen.remove(path) else {
                return fault(path, "is a parameter that it does not know");
            };
            let ty = weight.ty();
            if ty.dtype != *dtype || ty.shape.as_constant().is_none_or(|own| own.dims() != shape) {
                return fault(path, &format!("was {dtype}{shape:?}, and is {ty}"));
            }
        }
        unseen.keys().next().map_or(Ok(()), |path| fault(path, "is not a parameter of this model"))
    }
}

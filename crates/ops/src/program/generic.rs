//! Functions that are checked over unknown dtypes and unknown runs of axes.
//!
//! There are thirteen dtypes and at most sixteen axes, so the check traces the function at each, and
//! asks that one [`Scheme`] describes each output in all of them. No typing rule joins a dtype with a
//! rank, so dtypes are varied at one rank, and ranks at one dtype.

use std::{
    fmt,
    panic::Location,
    sync::{Arc, Mutex, PoisonError},
};

use lawgrad_ir::{GenericSignature, Instance, Result, Scheme, Type};
use lawgrad_storage::DType;

use super::{Compiled, Data, Traced, record};
use crate::{Device, Leaf, Tensor, Tree, Value, tensor::located, tree::Structure};

impl Leaf for Scheme {
    fn leaf_type(&self) -> Type {
        self.simplest()
    }
}

type Specialized<I, O> = (Instance, Arc<Compiled<I, O>>);

type Tracer<I, O> = dyn Fn(Vec<Type>) -> Result<Traced<I, O>> + Send + Sync;

/// A function that has been checked for every dtype and rank that its signature admits, and for all
/// sizes. It prints as that signature.
pub struct Generic<I, O> {
    signature: GenericSignature,
    inputs: Arc<Structure>,
    tracer: Arc<Tracer<I, O>>,
}

/// A [`Generic`] that is ready to run. It is specialised and compiled once for each set of dtypes and
/// ranks that it meets.
pub struct GenericCompiled<I, O> {
    generic: Generic<I, O>,
    device: Device,
    compiled: Mutex<Vec<Specialized<I, O>>>,
}

/// Like [`trace`](crate::trace), on [`scheme`](crate::scheme)s. It calls `function` once for each
/// dtype and each rank, and again for each specialisation.
///
/// The signature admits the dtypes at which the function has the type that it has in f32. It is an
/// error if the function fails at some rank, or if no one scheme gives an output at all ranks.
///
/// ```
/// use lawgrad_ops::{Device, Tensor, keep, scheme, trace_generic};
///
/// let centre = trace_generic(scheme("t[..s, d]")?, |x| x - x.mean(keep(-1)))?;
/// assert_eq!(centre.signature().outputs[0].1.to_string(), "t[..s, d]");
///
/// let centre = centre.compile(Device::Cpu);
/// assert_eq!(centre.run(&Tensor::from_array([1f32, 3.0])?)?.to_vec::<f32>()?, [-1.0, 1.0]);
/// assert_eq!(centre.run(&Tensor::from_array([[[2f64]]])?)?.shape(), [1, 1, 1]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn trace_generic<I, O>(
    inputs: I,
    function: impl Fn(I::With<Value>) -> O + Send + Sync + 'static,
) -> Result<Generic<Data<I, Scheme>, Data<O, Value>>>
where
    I: Tree<Scheme> + Send + Sync + 'static,
    O: Tree<Value> + Send + Sync + 'static,
{
    let (caller, structure) = (Location::caller(), Arc::new(Structure::of(&inputs)));
    let schemes =
        inputs.leaves().into_iter().map(|entry| (entry.path, entry.leaf.clone())).collect();
    let tracer = move |types: Vec<Type>| {
        let mut types = types.into_iter();
        let mut next = |scheme: &Scheme| types.next().unwrap_or_else(|| scheme.simplest());
        record(caller, &(), &inputs, &mut next, |(), inputs| function(inputs))
    };
    let signature =
        located(GenericSignature::infer(schemes, &|types| Ok(tracer(types)?.signature().clone())))?;
    Ok(Generic { signature, inputs: structure, tracer: Arc::new(tracer) })
}

impl<I, O> Generic<I, O> {
    /// The schemes of its inputs and outputs, and what it requires of dtypes and sizes.
    pub fn signature(&self) -> &GenericSignature {
        &self.signature
    }

    /// The same function, once its outputs are proved to have these `schemes`.
    #[track_caller]
    pub fn returning(self, schemes: impl Tree<Scheme, With<Tensor> = O>) -> Result<Self> {
        let schemes: Vec<_> = schemes.leaves().into_iter().map(|entry| entry.leaf).collect();
        located(self.signature.check_outputs(&schemes)).map(|()| self)
    }

    /// The function for inputs of the dtypes and ranks of those in `like`, and of any sizes.
    #[track_caller]
    pub fn specialize<L: Leaf>(
        &self,
        like: &impl Tree<L, With<Tensor> = I>,
    ) -> Result<Traced<I, O>> {
        let kinds = like.leaves().into_iter().map(|entry| entry.leaf.leaf_type());
        let kinds: Vec<_> = kinds.map(|ty| (ty.dtype, ty.shape.rank())).collect();
        located(self.instance(like, &kinds).and_then(|instance| self.trace(&instance)))
    }

    /// Makes it ready to run.
    pub fn compile(&self, device: Device) -> GenericCompiled<I, O> {
        let (signature, inputs, tracer) =
            (self.signature.clone(), self.inputs.clone(), self.tracer.clone());
        GenericCompiled {
            generic: Self { signature, inputs, tracer },
            device,
            compiled: Mutex::default(),
        }
    }

    fn instance<L: Leaf>(
        &self,
        inputs: &impl Tree<L>,
        kinds: &[(DType, usize)],
    ) -> Result<Instance> {
        self.inputs.check("the inputs", inputs)?;
        self.signature.instance(kinds)
    }

    fn trace(&self, instance: &Instance) -> Result<Traced<I, O>> {
        (self.tracer)(self.signature.input_types(instance)?)
    }
}

impl<I, O> GenericCompiled<I, O> {
    /// The outputs for `inputs`.
    #[track_caller]
    pub fn run(&self, inputs: &impl Tree<Tensor, With<Tensor> = I>) -> Result<O> {
        let mut kinds = Vec::new();
        inputs.for_each_leaf(&mut |x| kinds.push((x.dtype(), x.rank())));
        let instance = located(self.generic.instance(inputs, &kinds))?;
        let all = || self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let known = all().iter().find(|entry| entry.0 == instance).map(|entry| entry.1.clone());
        if let Some(compiled) = known {
            return compiled.run(inputs);
        }
        let compiled = Arc::new(located(self.generic.trace(&instance))?.compile(self.device)?);
        all().push((instance, compiled.clone()));
        compiled.run(inputs)
    }
}

impl<I, O> fmt::Display for Generic<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.signature, f)
    }
}

impl<I, O> fmt::Debug for Generic<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Generic").field(&self.signature).finish()
    }
}

impl<I, O> fmt::Debug for GenericCompiled<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.generic, f)
    }
}

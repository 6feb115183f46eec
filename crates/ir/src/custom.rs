//! A user's own primitives.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use lawgrad_shape::{Expr, Requirements, Size};
use lawgrad_storage::{DType, Element};

use crate::{
    AxisNames, Error, Result, Term, Type, code, refuse,
    typing::{Operand, Types, symbolic},
};

/// The rules of an operation that is not built in. A rule that gives `None` is missing.
pub trait Extension: Send + Sync + 'static {
    /// Its name in messages, listings and files.
    fn name(&self) -> &'static str;

    /// The types of its results, of which there is at least one.
    fn types(&self, operands: &[Type]) -> Result<Vec<Type>>;

    /// Its kernel.
    fn run(&self, inputs: &[KernelInput<'_>], outputs: &mut [KernelOutput<'_>]) -> Result<()>;

    /// Whether it runs even if nothing uses its results, in order with other effects.
    fn has_effect(&self) -> bool;

    /// From its operands, its results and a tangent of each operand: one of each result. In
    /// `reverse`, from a cotangent of each result: one of each operand.
    fn derivative<'b>(
        &self,
        reverse: bool,
        operands: &[Term<'b>],
        results: &[Term<'b>],
        given: &[Term<'b>],
    ) -> Option<Vec<Term<'b>>>;

    /// From operands of which those that `batched` flags have one more axis in front: the results,
    /// which all have that axis.
    fn batch<'b>(&self, operands: &[Term<'b>], batched: &[bool]) -> Option<Vec<Term<'b>>>;

    /// Its parameters as text for a file, unless it cannot be saved.
    fn saved(&self) -> Option<String>;
}

/// An [`Extension`] as a primitive. Two are equal only if one is a clone of the other.
#[derive(Clone)]
pub struct Custom(Arc<dyn Extension>);

impl Custom {
    /// The primitive with these rules.
    pub fn new(rules: impl Extension) -> Self {
        Self(Arc::new(rules))
    }

    pub(crate) fn rule<S: Size>(
        &self,
        operands: &[Operand<'_, S>],
        requirements: &mut Requirements,
    ) -> Result<Types<S>> {
        let (name, operands) = (self.name(), symbolic(operands));
        let types = self.types(&operands)?;
        if types.is_empty() {
            refuse!(CUSTOM_RULE, "{name} needs a type rule that gives a result");
        }
        let symbols = |types: &[Type]| {
            Vec::from_iter(types.iter().flat_map(|ty| ty.shape.dims()).flat_map(Expr::symbols))
        };
        let known = symbols(&operands);
        if let Some(symbol) = symbols(&types).iter().find(|symbol| !known.contains(symbol)) {
            refuse!(
                CUSTOM_RULE,
                "{name} needs sizes that follow from its inputs, but {symbol} does not"
            );
        }
        types.iter().try_for_each(|ty| ty.shape.require_nonnegative(requirements))?;
        types.into_iter().map(|ty| ty.with_names(AxisNames::NONE).over()).collect()
    }
}

impl Deref for Custom {
    type Target = dyn Extension;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Custom {}

impl Hash for Custom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

/// An operand of a custom kernel.
#[derive(Clone, Copy, Debug)]
pub struct KernelInput<'a> {
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: &'a [usize],
    /// Its elements, in row-major order.
    pub bytes: &'a [u8],
}

/// A result of a custom kernel, which starts as zeros.
#[derive(Debug)]
pub struct KernelOutput<'a> {
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: &'a [usize],
    /// Its elements, in row-major order.
    pub bytes: &'a mut [u8],
}

impl<'a> KernelInput<'a> {
    /// Its elements in row-major order, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Result<&'a [T]> {
        as_type::<T, _>(self.dtype, self.bytes.is_empty(), T::view(self.bytes))
    }
}

impl KernelOutput<'_> {
    /// Its elements in row-major order, if they are of type `T`.
    pub fn values<T: Element>(&mut self) -> Result<&mut [T]> {
        as_type::<T, _>(self.dtype, self.bytes.is_empty(), T::view_mut(self.bytes))
    }
}

/// `view`, if the elements have the dtype of `T`. No bytes need no alignment.
fn as_type<T: Element, V: Default>(dtype: DType, empty: bool, view: Option<V>) -> Result<V> {
    view.or_else(|| empty.then(V::default)).filter(|_| dtype == T::DTYPE).ok_or_else(|| {
        let rule = format_args!("a kernel asks for {}, but the elements are {dtype}", T::DTYPE);
        Error::new(code::DTYPE_UNSUPPORTED, rule)
    })
}

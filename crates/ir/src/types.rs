//! The type of a tensor: a dtype and a shape.

use std::{any::Any, fmt, str::FromStr};

use lawgrad_shape::{Dims, Expr, MAX_RANK, Shape, Size, Symbol};
use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;

use crate::{AxisNames, Error, Result, refuse};

/// A dtype and a shape, which prints and parses as `f32[batch, 784]`, or with a name for an axis as
/// `f32[batch, pixel: 784]`.
#[derive(PartialEq, Eq, Hash)]
pub struct Type<S = Expr> {
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Shape<S>,
    /// The names of the axes. A signature has them, and a graph's own values have none.
    pub names: AxisNames,
}

impl<S> Type<S> {
    /// A type whose axes have no names.
    #[inline]
    pub fn new(dtype: DType, shape: Shape<S>) -> Self {
        Self { dtype, shape, names: AxisNames::NONE }
    }

    /// The same type with these `names` for its axes.
    #[must_use]
    pub fn with_names(self, names: AxisNames) -> Self {
        Self { names, ..self }
    }
}

impl Type {
    /// The type of `tensor`, with every size fixed.
    pub fn of(tensor: &HostTensor) -> Self {
        Self::new(tensor.dtype(), tensor.layout().shape().to_symbolic())
    }

    /// The type with symbols replaced, as by [`Expr::substitute`].
    pub fn substitute(&self, replacement: impl Fn(&Symbol) -> Option<Expr>) -> Result<Self> {
        Ok(Self { shape: self.shape.substitute(replacement)?, ..self.clone() })
    }

    /// The same type over sizes of `S`. If those are numbers, it must have no symbols.
    pub(crate) fn over<S: Size>(&self) -> Result<Type<S>> {
        if let Some(same) = (self as &dyn Any).downcast_ref::<Type<S>>() {
            return Ok(same.clone());
        }
        let sizes = self.shape.evaluate(|_| None)?;
        let sizes: Dims<S> = sizes.dims().iter().map(|&size| S::from_usize(size)).collect();
        Ok(Type::new(self.dtype, Shape::new(&sizes)?))
    }
}

impl<S: Size> Clone for Type<S> {
    #[inline]
    fn clone(&self) -> Self {
        Self { dtype: self.dtype, shape: self.shape.clone(), names: self.names.clone() }
    }
}

impl<S: fmt::Display> fmt::Display for Type<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[", self.dtype)?;
        for (axis, size) in self.shape.as_ref().iter().enumerate() {
            f.write_str(if axis == 0 { "" } else { ", " })?;
            self.names.get(axis).map_or(Ok(()), |name| write!(f, "{name}: "))?;
            write!(f, "{size}")?;
        }
        f.write_str("]")
    }
}

impl<S: fmt::Display> fmt::Debug for Type<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (dtype, entries) = split(text)?;
        if dtype.starts_with("dtype(") || entries.iter().any(|entry| is_run(entry)) {
            refuse!(
                TYPE_SYNTAX,
                "a type needs a known dtype and rank; `scheme` takes unknown ones"
            );
        }
        let (names, sizes): (Vec<_>, Vec<_>) =
            entries.into_iter().map(axis).collect::<Result<_>>()?;
        Ok(Self::new(dtype.parse()?, Shape::new(&sizes)?).with_names(AxisNames::new(names)?))
    }
}

/// The text of a type's dtype, and that of each entry between its brackets.
pub(crate) fn split(text: &str) -> Result<(&str, Vec<&str>)> {
    let parts = text.trim_end().strip_suffix(']').and_then(|text| text.split_once('['));
    let Some((dtype, inner)) = parts else {
        let start: String = text.chars().take(80).collect();
        refuse!(
            TYPE_SYNTAX,
            "a type needs a dtype and sizes, as in f32[batch, 784], but got {start:?}"
        );
    };
    // The commas of `min(a, b)` do not separate sizes.
    let mut depth = 0isize;
    let entries = inner.trim().split_terminator(|c| {
        depth += isize::from(c == '(') - isize::from(c == ')');
        c == ',' && depth == 0
    });
    // One more than a shape may have is enough for it to be refused.
    Ok((dtype.trim(), entries.take(MAX_RANK + 1).map(str::trim).collect()))
}

/// Whether `entry` stands for a run of axes.
pub(crate) fn is_run(entry: &str) -> bool {
    entry.starts_with("..") || entry.starts_with("shape_of(")
}

/// The name and the size in `entry`, which is `size` or `name: size`.
pub(crate) fn axis(entry: &str) -> Result<(Option<Symbol>, Expr)> {
    let (name, size) = entry.split_once(':').map_or((None, entry), |(a, b)| (Some(a.trim()), b));
    let size: Expr = size.parse()?;
    if size.symbols().iter().any(|symbol| symbol.name() == "_") {
        refuse!(TYPE_SYNTAX, "a type needs a name for each size, as in f32[batch, 784], but got _");
    }
    Ok((name.map(AxisNames::name).transpose()?, size))
}

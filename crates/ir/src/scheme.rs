//! A type whose dtype, or a run of whose axes, may be unknown.

use std::{fmt, str::FromStr};

use lawgrad_shape::{Expr, MAX_RANK, Shape, Symbol};
use lawgrad_storage::DType;

use crate::{
    AxisNames, Error, Result, Type, refuse,
    types::{axis, is_run, split},
};

/// A [`Type`] with variables, which prints and parses as `t[..s, d]`.
///
/// A dtype's variable is one letter, perhaps with digits after `_`, or `dtype(x)`. That of a run of
/// axes is `..s` or `shape_of(x)`. `_` and `..` are variables of their own, named after their input.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scheme {
    /// The dtype, or its variable.
    pub(crate) dtype: Result<DType, String>,
    pub(crate) axes: Vec<Entry>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Axis(Option<Symbol>, Expr),
    /// The variable as it is written.
    Run(String),
}

/// What is inside `function(…)`, if `text` is that.
fn argument<'a>(function: &str, text: &'a str) -> Option<&'a str> {
    let inner = text.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')')?;
    let is_path = inner.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    (is_path && inner.len() <= 4 * Symbol::MAX_LEN).then_some(inner)
}

impl Scheme {
    /// Its type in f32, with no axes in its run.
    pub fn simplest(&self) -> Type {
        let ty = self.with(|_| DType::F32, |_| Vec::new());
        ty.unwrap_or_else(|_| Type::new(DType::F32, Shape::scalar()))
    }

    /// Its type, given the dtype and the sizes that each variable stands for.
    pub(crate) fn with(
        &self,
        dtype: impl Fn(&str) -> DType,
        run: impl Fn(&str) -> Vec<Expr>,
    ) -> Result<Type> {
        let axes = self.axes.iter().flat_map(|entry| match entry {
            Entry::Axis(name, size) => vec![(name.clone(), size.clone())],
            Entry::Run(variable) => run(variable).into_iter().map(|size| (None, size)).collect(),
        });
        let (names, sizes): (Vec<_>, Vec<_>) = axes.unzip();
        let dtype = self.dtype.clone().unwrap_or_else(|variable| dtype(&variable));
        Ok(Type::new(dtype, Shape::new(&sizes)?).with_names(AxisNames::new(names)?))
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &str> {
        self.axes
            .iter()
            .filter_map(|entry| if let Entry::Run(name) = entry { Some(&**name) } else { None })
    }

    /// With `_` and `..` named after the input at `path`.
    pub(crate) fn of_input(mut self, path: &str) -> Self {
        let path = if path.is_empty() { "x" } else { path };
        if self.dtype == Err("_".into()) {
            self.dtype = Err(format!("dtype({path})"));
        }
        for entry in self.axes.iter_mut().filter(|entry| **entry == Entry::Run("..".into())) {
            *entry = Entry::Run(format!("shape_of({path})"));
        }
        self
    }
}

impl From<Type> for Scheme {
    fn from(ty: Type) -> Self {
        let axes = ty.names.list(ty.shape.rank()).into_iter().zip(ty.shape.dims());
        Self {
            dtype: Ok(ty.dtype),
            axes: axes.map(|(name, size)| Entry::Axis(name, size.clone())).collect(),
        }
    }
}

impl FromStr for Scheme {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (dtype, entries) = split(text)?;
        // A misspelt dtype, such as `f33`, is no variable.
        let (letter, digits) =
            dtype.split_once('_').filter(|_| dtype != "_").unwrap_or((dtype, ""));
        let is_short = letter.len() == 1
            && Symbol::new(dtype).is_ok()
            && digits.bytes().all(|x| x.is_ascii_digit());
        let is_variable = is_short || argument("dtype", dtype).is_some();
        let dtype = if is_variable { Err(dtype.to_owned()) } else { Ok(dtype.parse()?) };
        let entry = |text: &str| {
            if !is_run(text) {
                return axis(text).map(|(name, size)| Entry::Axis(name, size));
            }
            if text != ".." && argument("shape_of", text).is_none() {
                Symbol::new(text.strip_prefix("..").unwrap_or(text))?;
            }
            Ok(Entry::Run(text.to_owned()))
        };
        if entries.len() > MAX_RANK {
            refuse!(TYPE_SYNTAX, "a scheme needs at most {MAX_RANK} entries");
        }
        let scheme = Self { dtype, axes: entries.into_iter().map(entry).collect::<Result<_>>()? };
        scheme.with(|_| DType::F32, |_| Vec::new()).map(|_| scheme)
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.axes.iter().map(|entry| match entry {
            Entry::Axis(Some(name), size) => format!("{name}: {size}"),
            Entry::Axis(None, size) => size.to_string(),
            Entry::Run(variable) => variable.clone(),
        });
        let dtype = self.dtype.clone().map_or_else(|variable| variable, |dtype| dtype.to_string());
        write!(f, "{dtype}[{}]", axes.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

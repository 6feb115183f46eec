//! Names for the axes of a type.

use std::sync::Arc;

use lawgrad_shape::Symbol;

use crate::{Result, refuse};

/// A name, or none, for each axis of a type. No two are the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisNames(Option<Arc<Vec<Option<Symbol>>>>);

impl AxisNames {
    /// No names, at any rank.
    pub const NONE: Self = Self(None);

    /// These names, from axis 0 on. A repeat is an error.
    pub fn new(names: impl IntoIterator<Item = Option<Symbol>>) -> Result<Self> {
        let mut names: Vec<_> = names.into_iter().collect();
        while names.pop_if(|name| name.is_none()).is_some() {}
        for (axis, name) in names.iter().enumerate() {
            if let Some(name) = name.as_ref().filter(|_| names[..axis].contains(name)) {
                refuse!(AXIS_NAME, "each axis needs a name of its own, but two are called {name}");
            }
        }
        Ok(Self((!names.is_empty()).then(|| names.into())))
    }

    /// `text` as the name of an axis, which is spelled like that of a size.
    pub fn name(text: &str) -> Result<Symbol> {
        match Symbol::new(text) {
            Ok(name) if text != "_" => Ok(name),
            _ => {
                let text: String = text.chars().take(Symbol::MAX_LEN + 1).collect();
                refuse!(
                    AXIS_NAME,
                    "an axis needs a name of at most {} ASCII letters, digits and underscores, \
                     with no digit first, but got {text:?}",
                    Symbol::MAX_LEN
                )
            }
        }
    }

    /// Whether no axis has a name.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The name of `axis`.
    pub fn get(&self, axis: usize) -> Option<&Symbol> {
        self.0.as_ref()?.get(axis)?.as_ref()
    }

    /// The axis called `name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.as_ref()?.iter().position(|own| own.as_ref().is_some_and(|own| own.name() == name))
    }

    /// An entry for each of `rank` axes.
    pub fn list(&self, rank: usize) -> Vec<Option<Symbol>> {
        (0..rank).map(|axis| self.get(axis).cloned()).collect()
    }

    /// Whether each of `rank` axes has a name.
    pub fn covers(&self, rank: usize) -> bool {
        (0..rank).all(|axis| self.get(axis).is_some())
    }
}

//! Where a node comes from.

use std::{panic::Location, sync::Arc};

use crate::{Result, refuse};

/// The line of the user's code that made a node, and the scope that was open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The line.
    pub location: &'static Location<'static>,
    /// The scope.
    pub scope: Scope,
}

/// A named part of a program, such as `encoder/layer0/attention`. The default is the whole of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope(Option<Arc<str>>);

impl Scope {
    /// The longest path, in bytes.
    pub const MAX_LEN: usize = 1024;

    /// The scope `name` inside this one. A `/` in the name nests further.
    pub fn enter(&self, name: &str) -> Result<Self> {
        if self.path().map_or(0, |path| path.len() + 1) + name.len() > Self::MAX_LEN {
            refuse!(TOO_DEEP, "a scope needs a path of at most {} bytes", Self::MAX_LEN);
        }
        let names: Vec<_> = self.names().chain(name.split('/').filter(|x| !x.is_empty())).collect();
        Ok(Self((!names.is_empty()).then(|| names.join("/").into())))
    }

    /// Its names from the outermost on, joined by `/`, unless it is the whole program.
    pub fn path(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Its names, from the outermost on.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.path().into_iter().flat_map(|path| path.split('/'))
    }
}

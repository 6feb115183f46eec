//! Trees of values, on their way into and out of a transform.

use lawgrad_ir::{Term, Type};

use crate::{Tree, Value, recording::Trace, tree::Structure};

/// A tree of values.
pub trait Values: Tree<Value, With<Value> = Self> {}

impl<T: Tree<Value, With<Value> = T>> Values for T {}

pub(crate) fn leaves(tree: &impl Tree<Value>) -> Vec<Value> {
    let mut values = Vec::new();
    tree.for_each_leaf(&mut |&value| values.push(value));
    values
}

/// A tree like `like` that has `leaves`, and stand-ins if those run out.
pub(crate) fn with_leaves<T: Values>(like: &T, leaves: impl IntoIterator<Item = Value>) -> T {
    let mut leaves = leaves.into_iter();
    like.map_leaves(&mut |_| leaves.next().unwrap_or_default())
}

impl Trace {
    pub(crate) fn terms(&self, tree: &impl Tree<Value>) -> Vec<Term<'_>> {
        leaves(tree).into_iter().map(|value| self.term(value)).collect()
    }

    pub(crate) fn types(&self, tree: &impl Tree<Value>) -> Vec<Type> {
        leaves(tree).into_iter().map(|value| self.ty(value)).collect()
    }

    /// A tree like `like`, axis names included, that has `terms`.
    pub(crate) fn like<'t, T: Values>(
        &self,
        like: &T,
        terms: impl IntoIterator<Item = Term<'t>>,
    ) -> T {
        let values = leaves(like).into_iter().zip(terms);
        with_leaves(like, values.map(|(value, term)| self.named(term, self.names(value))))
    }

    /// The terms of `tree`, [conformed](Self::conformed) to the leaves of `model`. If the two differ
    /// in structure the trace fails, with `what` as the name of the tree.
    pub(crate) fn matched<T: Values>(&self, what: &str, model: &T, tree: &T) -> Vec<Term<'_>> {
        if let Err(error) = Structure::of(model).check(what, tree) {
            return vec![self.builder.fail(error); leaves(model).len()];
        }
        let pairs = leaves(tree).into_iter().zip(self.types(model));
        pairs.map(|(value, ty)| self.conformed(value, &ty)).collect()
    }
}

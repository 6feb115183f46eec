//! The standard containers as trees.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
};

use super::{Event, Key, Leaf, Role, Tree};
use crate::Tensor;

impl<L: Leaf> Tree<L> for L {
    type With<U: Leaf> = U;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        visitor(Event::Leaf(self));
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
        visitor(self);
    }

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> U {
        convert(self)
    }
}

/// Lets weights join the inputs of a call without a clone: `program.run(&(&model, &x))`.
impl<T: Tree<Tensor>> Tree<Tensor> for &T {
    type With<U: Leaf> = T::With<U>;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, Tensor>)) {
        (**self).visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, _: &mut dyn FnMut(&'a mut Tensor)) {}

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&Tensor) -> U) -> T::With<U> {
        (**self).map_leaves(convert)
    }
}

/// A slice is read as a `Vec` is.
impl<L: Leaf, T: Tree<L>> Tree<L> for &[T] {
    type With<U: Leaf> = Vec<T::With<U>>;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        self.iter().enumerate().for_each(|(index, tree)| child(Key::Index(index), tree, visitor));
    }

    fn visit_mut<'a>(&'a mut self, _: &mut dyn FnMut(&'a mut L)) {}

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> Self::With<U> {
        self.iter().map(|tree| tree.map_leaves(convert)).collect()
    }
}

impl<L: Leaf, T: Tree<L>> Tree<L> for Option<T> {
    type With<U: Leaf> = Option<T::With<U>>;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        self.iter().for_each(|tree| tree.visit(visitor));
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
        self.iter_mut().for_each(|tree| tree.visit_mut(visitor));
    }

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> Self::With<U> {
        self.as_ref().map(|tree| tree.map_leaves(convert))
    }
}

fn child<'a, L: Leaf>(key: Key<'a>, tree: &'a impl Tree<L>, visitor: &mut dyn FnMut(Event<'a, L>)) {
    visitor(Event::Enter(key, Role::Parameter));
    tree.visit(visitor);
    visitor(Event::Exit);
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty => $mapped:ty, |$all:ident, $each:ident| $map:expr;)*) => {$(
        impl<L: Leaf, T: Tree<L>, $($generics)*> Tree<L> for $sequence {
            type With<U: Leaf> = $mapped;

            fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
                self.iter().enumerate().for_each(|(index, tree)| child(Key::Index(index), tree, visitor));
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
                self.iter_mut().for_each(|tree| tree.visit_mut(visitor));
            }

            fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> $mapped {
                let ($all, $each) = (self, |tree: &T| tree.map_leaves(convert));
                $map
            }
        }
    )*};
}

sequences! {
    [] Vec<T> => Vec<T::With<U>>, |all, each| all.iter().map(each).collect();
    [] Box<[T]> => Box<[T::With<U>]>, |all, each| all.iter().map(each).collect();
    [const N: usize] [T; N] => [T::With<U>; N], |all, each| all.each_ref().map(each);
}

/// The entries of a hash map in the order of their keys, which every visit must share.
fn sorted<K: Ord, V>(entries: impl Iterator<Item = (K, V)>) -> impl Iterator<Item = (K, V)> {
    entries.collect::<BTreeMap<_, _>>().into_iter()
}

macro_rules! maps {
    ($($map:ident in $order:path),*) => {$(
        impl<L: Leaf, K: AsRef<str> + Ord + Hash + Clone, T: Tree<L>> Tree<L> for $map<K, T> {
            type With<U: Leaf> = $map<K, T::With<U>>;

            fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
                $order(self.iter()).for_each(|(key, tree)| child(Key::Name(key.as_ref()), tree, visitor));
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
                $order(self.iter_mut()).for_each(|(_, tree)| tree.visit_mut(visitor));
            }

            fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> Self::With<U> {
                $order(self.iter()).map(|(key, tree)| (key.clone(), tree.map_leaves(convert))).collect()
            }
        }
    )*};
}

maps!(BTreeMap in std::convert::identity, HashMap in sorted);

macro_rules! tuples {
    ($(($($T:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit, reason = "one tuple is empty")]
        impl<L: Leaf, $($T: Tree<L>),*> Tree<L> for ($($T,)*) {
            type With<U: Leaf> = ($($T::With<U>,)*);

            fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
                $(child(Key::Index($index), &self.$index, visitor);)*
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
                $(self.$index.visit_mut(visitor);)*
            }

            fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> Self::With<U> {
                ($(self.$index.map_leaves(convert),)*)
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

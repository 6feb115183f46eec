//! Freezing parts of a model by their paths.

use std::{
    collections::BTreeSet,
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use lawgrad_ops::{
    Leaf, Result, Tensor, Tree, Value,
    tree::{Event, Key, Role},
};

use crate::paths::{choose, weights};

/// A model in which some weights are frozen, as if their fields were marked `#[tree(frozen)]`.
///
/// It has the model's own paths, so it loads the same files, and it dereferences to the model.
/// Frozen weights cost no gradient and no optimiser slots.
///
/// ```
/// use lawgrad_nn::{Frozen, Generator, Linear};
/// use lawgrad_ops::{Tree, tree::Role};
///
/// let generator = &mut Generator::new(0);
/// let layers = [Linear::new(4, 4, generator)?, Linear::new(4, 2, generator)?];
/// let model = Frozen::new(&layers, |path, _| path.starts_with("0."))?;
/// let roles = Vec::from_iter(model.leaves().iter().map(|leaf| leaf.role));
/// assert_eq!(roles, [Role::Frozen, Role::Frozen, Role::Parameter, Role::Parameter]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Frozen<M> {
    model: M,
    marks: Arc<Marks>,
}

/// Which weights are frozen.
#[derive(PartialEq, Eq)]
struct Marks {
    paths: BTreeSet<String>,
    /// For each child that a visit enters, whether it is one of them. So a run builds no paths.
    entered: Vec<bool>,
}

impl fmt::Debug for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.paths.fmt(f)
    }
}

impl Marks {
    #[inline]
    fn new(paths: BTreeSet<String>, events: Vec<Event<Tensor>>) -> Self {
        let (mut keys, mut entered) = (Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Enter(key, _) => {
                    keys.push(match key {
                        Key::Name(name) => name.to_owned(),
                        Key::Index(index) => index.to_string(),
                    });
                    entered.push(false);
                }
                Event::Exit => _ = keys.pop(),
                Event::Leaf(_) => {
                    entered
                        .last_mut()
                        .into_iter()
                        .for_each(|x| *x = paths.contains(&keys.join(".")));
                }
                Event::Config(..) => {}
            }
        }
        Self { paths, entered }
    }
}

impl<M: Tree<Tensor>> Frozen<M> {
    /// `model`, with the weights frozen that `chosen` picks by their path and sizes. It shares the
    /// model's tensors. State, such as a running mean, stays state.
    #[track_caller]
    pub fn new(
        model: &impl Tree<Tensor, With<Tensor> = M>,
        chosen: impl Fn(&str, &[usize]) -> bool,
    ) -> Result<Self> {
        let (leaves, mut events) = (model.leaves(), Vec::new());
        let mut offered = weights(&leaves);
        // A bare tensor has no field to mark.
        offered.retain(|(path, _)| !path.is_empty());
        let paths = choose("Frozen::new", &offered, &chosen)?;
        model.visit(&mut |event| events.push(event));
        let marks = Arc::new(Marks::new(paths, events));
        Ok(Self { model: model.map_leaves(&mut Tensor::clone), marks })
    }

    /// The model, with nothing frozen but what its own fields say.
    pub fn thaw(self) -> M {
        self.model
    }
}

impl<M> Deref for Frozen<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}

/// Only a traced model can be written, because a step may not change its structure.
impl<M: Tree<Value>> DerefMut for Frozen<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.model
    }
}

impl<L: Leaf, M: Tree<L>> Tree<L> for Frozen<M> {
    type With<U: Leaf> = Frozen<M::With<U>>;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        visitor(Event::Config("frozen", &self.marks));
        let mut entered = self.marks.entered.iter();
        self.model.visit(&mut |event| match event {
            Event::Enter(key, role) if entered.next() == Some(&true) => {
                visitor(Event::Enter(key, role.max(Role::Frozen)));
            }
            event => visitor(event),
        });
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
        self.model.visit_mut(visitor);
    }

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> Self::With<U> {
        Frozen { model: self.model.map_leaves(convert), marks: self.marks.clone() }
    }
}

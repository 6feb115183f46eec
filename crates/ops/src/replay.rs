//! The plans that a thread keeps for eager work that it repeats.
//!
//! Work is computed node by node until that has cost about as much as compiling it would, which for
//! large tensors is at once. A plan is for one set of parameters, dtypes and layouts, and holds none of
//! its operands and no working memory. When a plan fails, the work is done node by node again, which
//! gives the error with its line.

use std::{
    cell::RefCell,
    hash::{Hash, Hasher},
    rc::Rc,
};

use lawgrad_cpu::Specialized;
use lawgrad_ir::{Builder, Graph, Node, Op, Primitive, Result, Term, Var};
use lawgrad_shape::Expr;
use lawgrad_tensor_core::HostTensor;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Compiling a node takes about as long as computing it so many times on small tensors.
const COMPILING: usize = 8;

/// A pass over this many elements takes about as long as a node on small tensors.
const PASS: usize = 8 << 10;

/// The most bytes that a thread's plans and counts take. With more, it forgets them all.
const MAX_BYTES: usize = 8 << 20;

/// About what an entry takes, and a plan for each node, and a pool or a resize for each position.
const ENTRY_BYTES: usize = 64;
const NODE_BYTES: usize = 2 << 10;
const POSITION_BYTES: usize = 32;

/// All that a piece of work depends on but its operands' elements. It keeps whatever is hashed into it,
/// so two keys are equal only if that was.
#[derive(Default)]
pub(crate) struct Key(SmallVec<[u64; 40]>);

impl Key {
    pub(crate) fn tensor(&mut self, tensor: &HostTensor) {
        (tensor.dtype(), tensor.rank()).hash(self);
        for (size, stride) in tensor.dims().iter().zip(tensor.layout().strides()) {
            (size, stride).hash(self);
        }
    }
}

macro_rules! words {
    ($($method:ident $integer:ty),*) => {$(
        #[inline]
        fn $method(&mut self, value: $integer) {
            self.0.push(value as u64);
        }
    )*};
}

impl Hasher for Key {
    words!(write_u8 u8, write_u16 u16, write_u32 u32, write_u64 u64, write_usize usize);

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        self.write_usize(bytes.len());
        words.iter().for_each(|&word| self.write_u64(u64::from_ne_bytes(word)));
        self.write_u64(rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

enum Entry {
    /// What the work has cost so far, in nodes.
    Counted(usize),
    Compiled(Rc<Specialized>),
}

#[derive(Default)]
struct Cache {
    entries: FxHashMap<Box<[u64]>, Entry>,
    bytes: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

impl Cache {
    /// Runs `body` on this thread's cache, unless the thread is ending.
    fn with<R>(body: impl FnOnce(&mut Self) -> Option<R>) -> Option<R> {
        CACHE.try_with(|cache| body(&mut cache.borrow_mut())).ok()?
    }

    /// Keeps `entry`, which holds on to `bytes`, if it leaves room for others.
    fn insert(&mut self, key: &Key, entry: Entry, bytes: usize) {
        let bytes = bytes.saturating_add(ENTRY_BYTES + size_of_val(&key.0[..]));
        if bytes > MAX_BYTES / 2 {
            return;
        }
        if self.bytes + bytes > MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += bytes;
        self.entries.insert(key.0[..].into(), entry);
    }
}

/// The results of the plan for `key`, if there is one and it does not fail.
pub(crate) fn replay(key: &Key, operands: &[&HostTensor]) -> Option<Vec<HostTensor>> {
    let plan = Cache::with(|cache| match cache.entries.get(&key.0[..])? {
        Entry::Compiled(plan) => Some(plan.clone()),
        Entry::Counted(_) => None,
    });
    plan?.run(operands).ok()
}

/// Counts one more use of `excerpt`, which has no plan that works. If that makes one worth compiling,
/// returns its results.
pub(crate) fn consider(key: &Key, excerpt: &Excerpt<'_>) -> Option<Vec<HostTensor>> {
    let (cost, price) = (excerpt.cost(), COMPILING * excerpt.nodes.len().max(1));
    let spent = Cache::with(|cache| match cache.entries.get_mut(&key.0[..]) {
        Some(Entry::Compiled(_)) => None,
        Some(Entry::Counted(spent)) => {
            *spent = spent.saturating_add(cost);
            Some(*spent)
        }
        None => {
            cache.insert(key, Entry::Counted(cost), 0);
            Some(cost)
        }
    })?;
    if spent < price {
        return None;
    }
    let plan = excerpt.compile().ok().map(Rc::new);
    // A plan that is too large to keep has to be earned again.
    Cache::with(|cache| {
        cache.entries.get_mut(&key.0[..]).into_iter().for_each(|entry| *entry = Entry::Counted(0));
        plan.clone().map(|plan| cache.insert(key, Entry::Compiled(plan), excerpt.bytes()))
    });
    plan?.run(&excerpt.operands()).ok()
}

/// The part of a graph that lies between some tensors and some results.
pub(crate) struct Excerpt<'a> {
    graph: &'a Graph,
    given: SmallVec<[(Var, &'a HostTensor); 4]>,
    /// Those that the results need and that are not given, last first.
    nodes: SmallVec<[&'a Node; 16]>,
    /// Whether they need each variable.
    needed: SmallVec<[bool; 64]>,
    results: &'a [Var],
}

impl<'a> Excerpt<'a> {
    /// `given` is in rising order, and has all the results of a node or none.
    pub(crate) fn new(
        graph: &'a Graph,
        given: SmallVec<[(Var, &'a HostTensor); 4]>,
        results: &'a [Var],
    ) -> Self {
        let mut needed = SmallVec::<[bool; 64]>::from_elem(false, graph.var_count());
        results.iter().for_each(|var| needed[var.index()] = true);
        let mut nodes = SmallVec::new();
        for node in graph.nodes().iter().rev() {
            let is_given = || given.binary_search_by_key(&node.result(), |entry| entry.0).is_ok();
            if node.results().any(|var| needed[var.index()]) && !is_given() {
                node.args.iter().for_each(|var| needed[var.index()] = true);
                nodes.push(node);
            }
        }
        Self { graph, given, nodes, needed, results }
    }

    /// The results, by a plan if the work has earned one. Every constant must be given.
    pub(crate) fn run(mut self) -> Option<Vec<HostTensor>> {
        self.given.retain(|given| self.needed[given.0.index()]);
        let mut key = Key::default();
        // No operation has an empty name.
        ("", self.given.len(), self.results).hash(&mut key);
        for (var, tensor) in &self.given {
            var.hash(&mut key);
            key.tensor(tensor);
        }
        for node in &self.nodes {
            // A region is known only by its address, and the user's own code may not run twice.
            let primitive = node.primitive().filter(|primitive| {
                !matches!(
                    primitive,
                    Primitive::Control(_) | Primitive::Effect(_) | Primitive::Custom(_)
                )
            })?;
            (node.result(), primitive, node.args.len()).hash(&mut key);
            node.args.iter().for_each(|var| var.hash(&mut key));
        }
        replay(&key, &self.operands()).or_else(|| consider(&key, &self))
    }

    fn operands(&self) -> SmallVec<[&'a HostTensor; 4]> {
        self.given.iter().map(|entry| entry.1).collect()
    }

    /// The sizes of `var`.
    fn sizes(&self, var: Var) -> impl Iterator<Item = usize> {
        self.graph.ty(var).shape.dims().iter().filter_map(Expr::as_constant)
    }

    /// What computing it node by node takes, counted in small nodes.
    fn cost(&self) -> usize {
        let passes =
            self.nodes.iter().filter(|node| node.primitive().is_some_and(|op| !op.is_view()));
        let touched = passes.flat_map(|node| node.args.iter().copied().chain([node.result()]));
        let elements = touched.map(|var| self.sizes(var).fold(1, usize::saturating_mul));
        elements.fold(0, usize::saturating_add) / PASS + self.nodes.len().max(1)
    }

    /// About what its plan holds on to.
    fn bytes(&self) -> usize {
        let held = |node: &&Node| match &node.op {
            Op::Constant(tensor) => tensor.storage().bytes().len(),
            Op::Apply(Primitive::Spatial(_)) => {
                let sizes = self.sizes(node.args[0]).chain(self.sizes(node.result()));
                sizes.fold(0, usize::saturating_add).saturating_mul(POSITION_BYTES)
            }
            _ => 0,
        };
        let nodes = NODE_BYTES * (self.nodes.len() + self.given.len());
        self.nodes.iter().map(held).fold(nodes, usize::saturating_add)
    }

    fn compile(&self) -> Result<Specialized> {
        let builder = Builder::new();
        let mut terms: FxHashMap<Var, Term<'_>> = FxHashMap::default();
        for &(var, _) in &self.given {
            terms.insert(var, builder.input("", self.graph.ty(var).clone()));
        }
        for node in self.nodes.iter().rev() {
            let operands: SmallVec<[_; 4]> = node.args.iter().map(|var| terms[var]).collect();
            let results = builder.repeat(node, &operands);
            builder.status()?;
            terms.extend(node.results().zip(results));
        }
        self.results.iter().for_each(|var| builder.output("", terms[var]));
        let layouts = Vec::from_iter(self.given.iter().map(|entry| entry.1.layout()));
        Specialized::compile(&builder.finish()?, &layouts)
    }
}

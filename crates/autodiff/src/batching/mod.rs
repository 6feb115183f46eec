//! Runs a function on many examples at once.
//!
//! A value that differs between the examples has them along a new first axis. The others are computed
//! once. Each example gets the bits that it would get alone.

mod control;
mod primitives;

use lawgrad_ir::{Builder, ControlKind, Extent, Inlining, Primitive, Region, Term, Terms};
use lawgrad_shape::{Expr, Shape};
use smallvec::SmallVec;

/// The results of `function` at each position of the first axis of `inputs`, stacked along a first
/// axis. That has `size` positions in every input. Errors are kept by the builder.
pub fn vmap<'b>(
    builder: &'b Builder,
    size: Expr,
    inputs: &[Term<'b>],
    function: impl FnOnce(&[Term<'b>]) -> Vec<Term<'b>>,
) -> Vec<Term<'b>> {
    let draft = builder.draft(inputs.iter().map(|x| x.slice_type()).collect(), function);
    let (regions, captures) = builder.enclose(std::slice::from_ref(&draft), Extent::Varying);
    let Some(region) = regions.first() else { return draft.results };
    let lanes =
        inputs.iter().copied().map(Lane::each).chain(captures.into_iter().map(Lane::shared));
    let batch = Batch { builder, size };
    batch.run(region, lanes.collect()).into_iter().map(|lane| batch.full(lane)).collect()
}

/// A value of the function, for all the examples.
#[derive(Clone, Copy, Debug)]
struct Lane<'b> {
    term: Term<'b>,
    /// Whether the term has the examples on its first axis. If not, they share it.
    batched: bool,
}

type Lanes<'b> = SmallVec<[Lane<'b>; 2]>;

impl<'b> Lane<'b> {
    fn each(term: Term<'b>) -> Self {
        Self { term, batched: true }
    }

    fn shared(term: Term<'b>) -> Self {
        Self { term, batched: false }
    }

    /// The rank of one example.
    fn rank(self) -> usize {
        self.term.rank().saturating_sub(self.batched.into())
    }

    /// The term, ready to broadcast against examples of `rank` axes.
    fn padded(self, rank: usize) -> Term<'b> {
        let missing = if self.batched { self.rank()..rank } else { 0..0 };
        missing.fold(self.term, |term, _| term.unsqueeze(1))
    }
}

struct Batch<'b> {
    builder: &'b Builder,
    size: Expr,
}

impl<'b> Batch<'b> {
    /// The shape of a batch of examples of these `sizes`.
    fn shape(&self, sizes: &[Expr]) -> Shape<Expr> {
        let shape = Shape::new(&[std::slice::from_ref(&self.size), sizes].concat());
        shape.unwrap_or_else(|error| self.builder.fail(error).shape())
    }

    /// The value of `lane` for each example.
    fn full(&self, Lane { term, batched }: Lane<'b>) -> Term<'b> {
        if batched { term } else { term.broadcast(self.shape(term.shape().dims())) }
    }

    fn run(&self, region: &Region, arguments: Vec<Lane<'b>>) -> Vec<Lane<'b>> {
        let builder = self.builder;
        let results = region.interpret(arguments, |call, x| {
            let Some(primitive) = call.primitive().filter(|_| x.iter().any(|lane| lane.batched))
            else {
                let operands: Terms<'b> = x.iter().map(|lane| lane.term).collect();
                return Ok(Inlining::default()
                    .repeat(builder, call, &operands)?
                    .into_iter()
                    .map(Lane::shared)
                    .collect());
            };
            let results =
                builder.with_origin(call.origin().clone(), || self.rule(primitive, call, x));
            builder.status().and(results)
        });
        results
            .unwrap_or_else(|error| vec![Lane::shared(builder.fail(error)); region.results().len()])
    }

    /// `primitive` of each example in turn, in a scan.
    fn one_by_one(&self, primitive: &Primitive, x: &[Lane<'b>]) -> Lanes<'b> {
        let batched = x.iter().filter(|lane| lane.batched).map(|lane| lane.term);
        let operands: Vec<_> =
            [self.builder.steps(self.size.clone())].into_iter().chain(batched).collect();
        let kind =
            ControlKind::Scan { carries: 0, sequences: operands.len() - 1, backwards: false };
        let results = self.builder.control_of(kind, &operands, |examples| {
            let mut examples = examples.iter().copied();
            let own =
                |lane: &Lane<'b>| if lane.batched { examples.next() } else { Some(lane.term) };
            let operands: Terms<'b> = x.iter().filter_map(own).collect();
            self.builder.apply(primitive.clone(), &operands).into_vec()
        });
        results.into_iter().map(Lane::each).collect()
    }
}

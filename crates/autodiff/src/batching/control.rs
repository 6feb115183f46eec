//! The batching rules of branches and loops.
//!
//! Where the examples disagree on a condition, all do the work of each side and select their own
//! result. If that could fail, print or never end, they go one by one instead.

use lawgrad_ir::{Control, ControlKind, Primitive, Reduce, Region, Term};
use lawgrad_shape::{AxisSet, Shape};

use super::{Batch, Lane, Lanes};
use crate::flags::fixpoint;

impl<'b> Batch<'b> {
    /// See [`rule`](Self::rule).
    pub(super) fn control(
        &self,
        primitive: &Primitive,
        control: &Control,
        x: &[Lane<'b>],
    ) -> Lanes<'b> {
        let (builder, kind, region) = (self.builder, control.kind, &control.regions[0]);
        if let ControlKind::Derived { inputs, outputs, reverse } = kind {
            return self.derived(
                kind,
                region,
                x,
                if reverse { outputs } else { inputs },
                inputs + outputs,
            );
        }
        let arguments = &x[kind.steering()..];
        let mut taken: Vec<_> = arguments.iter().map(|lane| lane.batched).collect();
        let mut given = vec![false; region.results().len()];
        for region in &control.regions {
            let step = |taken: &[bool]| region.reached(taken, |_| true);
            let reached = fixpoint(&mut taken, kind.loop_counts().0, step);
            given.iter_mut().zip(reached).for_each(|(flag, reached)| *flag |= reached);
        }
        let is_harmless = !control.regions.iter().any(Region::can_fail);
        let once = |region| self.terms(self.run(region, arguments.to_vec()), &given);
        let results = match kind {
            ControlKind::Cond if x[0].batched => {
                // Selecting would give each example a copy of a shared tensor, for its gradient's sake.
                let is_small =
                    |x: &Lane<'b>| x.batched || x.rank() == 0 || !x.term.dtype().is_float();
                if is_harmless && arguments.iter().all(is_small) {
                    return self.both(&control.regions, x[0], arguments);
                }
                return self.one_by_one(primitive, x);
            }
            ControlKind::While(carries) if x[0].batched || given[carries] => {
                if is_harmless {
                    return self.until_all_end(region, carries, x);
                }
                return self.one_by_one(primitive, x);
            }
            ControlKind::Cond => {
                builder.branch(x[0].term, |side| once(&control.regions[usize::from(!side)]))
            }
            ControlKind::Checkpoint => builder.control_of(kind, &[], |_| once(region)),
            ControlKind::While(_) | ControlKind::Scan { .. } => {
                self.in_step(kind, region, x, &taken, &given)
            }
            ControlKind::Derived { .. } | ControlKind::Transposed(_) => {
                return self.one_by_one(primitive, x);
            }
        };
        results.into_iter().zip(given).map(|(term, batched)| Lane { term, batched }).collect()
    }

    /// The terms of `lanes`, with the examples on the first axis of those that are `batched`.
    fn terms(&self, lanes: Vec<Lane<'b>>, batched: &[bool]) -> Vec<Term<'b>> {
        let term =
            |(lane, &batched): (Lane<'b>, _)| if batched { self.full(lane) } else { lane.term };
        lanes.into_iter().zip(batched).map(term).collect()
    }

    /// A loop that every example runs for the same steps. A sequence has its steps before its batch.
    fn in_step(
        &self,
        kind: ControlKind,
        region: &Region,
        x: &[Lane<'b>],
        taken: &[bool],
        given: &[bool],
    ) -> Vec<Term<'b>> {
        let (carries, sequences) = kind.loop_counts();
        let turn = |terms: &mut [Term<'b>], batched: &[bool]| {
            let stacked = terms.iter_mut().zip(batched).skip(carries).filter(|x| *x.1);
            stacked.for_each(|(term, _)| *term = term.transpose(0, 1));
        };
        let (varying, constants) = x[1..].split_at(carries + sequences);
        let mut operands = self.terms(varying.to_vec(), taken);
        turn(&mut operands, taken);
        operands.insert(0, x[0].term);
        let mut results = self.builder.control_of(kind, &operands, |terms| {
            let lanes = terms.iter().zip(taken).map(|(&term, &batched)| Lane { term, batched });
            self.terms(self.run(region, lanes.chain(constants.iter().copied()).collect()), given)
        });
        turn(&mut results, given);
        results
    }

    /// Both sides of a branch, and for each example the one that its `flag` names.
    fn both(&self, regions: &[Region], flag: Lane<'b>, arguments: &[Lane<'b>]) -> Lanes<'b> {
        let [then, otherwise] = [0, 1].map(|side| {
            // A side that is not taken may have a gradient that is NaN, which must not leave it.
            let guarded = |&lane: &Lane<'b>| {
                let mut terms = [self.full(lane), self.full(lane).stop_gradient()];
                terms.rotate_left(side);
                let is_float = lane.term.dtype().is_float();
                if is_float {
                    Lane::each(flag.padded(lane.rank()).select(terms[0], terms[1]))
                } else {
                    lane
                }
            };
            self.run(&regions[side], arguments.iter().map(guarded).collect())
        });
        then.into_iter().zip(otherwise).map(|(a, b)| self.select(flag, a, b)).collect()
    }

    fn select(&self, flag: Lane<'b>, then: Lane<'b>, otherwise: Lane<'b>) -> Lane<'b> {
        Lane::each(flag.padded(then.rank()).select(then.term, otherwise.term))
    }

    /// A loop that runs while any example goes on. One that has ended keeps its carries.
    fn until_all_end(&self, region: &Region, carries: usize, x: &[Lane<'b>]) -> Lanes<'b> {
        let any =
            |flags: Term<'b>| flags.reduce(Reduce::Max, AxisSet::all(1)).reshape(Shape::scalar());
        let mut operands: Vec<_> = x[..=carries].iter().map(|&lane| self.full(lane)).collect();
        operands.insert(0, any(operands[0]));
        let results =
            self.builder.control_of(ControlKind::While(1 + carries), &operands, |terms| {
                let (flag, old) =
                    (Lane::each(terms[0]), terms[1..].iter().copied().map(Lane::each));
                let new =
                    self.run(region, old.clone().chain(x[1 + carries..].iter().copied()).collect());
                let going = flag.term & new[carries].term;
                let kept = new.iter().zip(old).map(|(&new, old)| self.select(flag, new, old).term);
                [going].into_iter().chain(kept).chain([any(going)]).collect()
            });
        results[1..].iter().copied().map(Lane::each).collect()
    }

    /// A custom derivative whose rule takes `seeds` tangents or cotangents, and then `own` operands.
    fn derived(
        &self,
        kind: ControlKind,
        rule: &Region,
        x: &[Lane<'b>],
        seeds: usize,
        own: usize,
    ) -> Lanes<'b> {
        let types = rule.argument_types().take(seeds + own);
        let types = types.map(|ty| lawgrad_ir::Type::new(ty.dtype, self.shape(ty.shape.dims())));
        let draft = self.builder.draft(types.collect(), |terms| {
            let lanes = terms.iter().copied().map(Lane::each).chain(x[own..].iter().copied());
            self.run(rule, lanes.collect()).into_iter().map(|lane| self.full(lane)).collect()
        });
        let operands: Vec<_> = x[..own].iter().map(|&lane| self.full(lane)).collect();
        self.builder.control(kind, &operands, vec![draft]).into_iter().map(Lane::each).collect()
    }
}

//! The derivatives of branches, loops and checkpoints.
//!
//! None is unrolled: a derivative is another primitive of the same kind. One that will be run
//! computes the values again beside their tangents. A scan that will be transposed is split in two
//! instead: one that keeps, for each step, the values that the derivative uses, and a linear one that
//! reads them.

use std::collections::HashMap;

use lawgrad_ir::{
    Control, ControlKind, Extent, Inlining, Node, Primitive, Region, Result, Term, refuse,
};

use crate::{
    flags::{chosen, fixpoint, scattered},
    hoisting::{Known, record_step},
    sweep::{Derivatives, Mode, forward},
    transpose::nonlinear,
    user,
};

/// See [`tangent::rule`](crate::tangent::rule).
pub(crate) fn tangent<'b>(
    mode: Mode,
    control: &Control,
    x: &[Term<'b>],
    y: &[Term<'b>],
    t: &[Option<Term<'b>>],
) -> Result<Derivatives<'b>> {
    let (builder, kind, region) = (y[0].builder(), control.kind, &control.regions[0]);
    let (arguments, t) = (&x[kind.steering()..], &t[kind.steering()..]);
    if let ControlKind::Derived { inputs, outputs, reverse } = kind {
        let operands = [&x[..inputs], y, &x[inputs + outputs..]].concat();
        let rule = |asked: bool, given: &[Term<'b>]| {
            let inline =
                || Inlining::default().inline(builder, region, &[given, &operands].concat());
            (asked == reverse).then(inline)
        };
        // The function's inputs are constants to it, so a mixed second derivative would be lost.
        if t[inputs..][..outputs].iter().any(Option::is_some) {
            let name = kind.name();
            refuse!(
                CUSTOM_RULE,
                "{name} needs each value that is differentiated among its inputs, but captures one"
            );
        }
        return user::tangent(mode, kind.name(), &rule, &x[..inputs], y, &t[..inputs]);
    }
    let mut taken: Vec<bool> = t.iter().map(Option::is_some).collect();
    let mut given = vec![false; region.results().len()];
    for region in &control.regions {
        let reached = fixpoint(&mut taken, kind.loop_counts().0, |taken| active(region, taken));
        given.iter_mut().zip(reached).for_each(|(flag, reached)| *flag |= reached);
    }
    let once = |region| tangents(mode, region, arguments, t, &given).1;
    let found = match kind {
        _ if !given.contains(&true) => Vec::new(),
        ControlKind::Cond => {
            builder.branch(x[0], |side| once(&control.regions[usize::from(!side)]))
        }
        ControlKind::Checkpoint if mode == Mode::Run => once(region),
        ControlKind::Checkpoint => builder.control_of(kind, &[], |_| once(region)),
        ControlKind::Scan { .. } if mode == Mode::Transpose => {
            Loop { kind, region, x, t, taken: &taken, given: &given }.split()
        }
        ControlKind::Scan { .. } | ControlKind::While(_) => {
            Loop { kind, region, x, t, taken: &taken, given: &given }.joint()
        }
        ControlKind::Derived { .. } | ControlKind::Transposed(_) => {
            return Err(nonlinear(kind.name()));
        }
    };
    Ok(scattered(found, &given[..y.len()]).into())
}

/// Which results of `region` have a tangent, if the arguments in `taken` do.
fn active(region: &Region, taken: &[bool]) -> Vec<bool> {
    let passes = |node: &Node| {
        let floats = node.results().any(|var| region.graph().ty(var).dtype.is_float());
        floats && node.primitive() != Some(&Primitive::StopGradient)
    };
    let reached = region.reached(taken, passes).into_iter().zip(region.result_types());
    reached.map(|(reached, ty)| reached && ty.dtype.is_float()).collect()
}

/// The results of `region`, computed again, and the tangents of those that are `wanted`.
fn tangents<'b>(
    mode: Mode,
    region: &Region,
    arguments: &[Term<'b>],
    t: &[Option<Term<'b>>],
    wanted: &[bool],
) -> (Vec<Term<'b>>, Vec<Term<'b>>) {
    // Aliases keep the arguments apart, even if one was computed from another.
    let x: Vec<_> = arguments.iter().zip(t).map(|(&x, t)| t.map_or(x, |_| x.alias())).collect();
    let results = Inlining::quiet().inline(x[0].builder(), region, &x);
    let found = push(mode, &x, t, &chosen(&results, wanted));
    (results, found)
}

/// The tangent of each of `results`, or zeros, given those of `arguments`.
fn push<'b>(
    mode: Mode,
    arguments: &[Term<'b>],
    t: &[Option<Term<'b>>],
    results: &[Term<'b>],
) -> Vec<Term<'b>> {
    let seeds: Vec<_> = arguments.iter().zip(t).filter_map(|(&x, &t)| Some((x, t?))).collect();
    let found = forward(mode, &seeds, results).into_iter().zip(results);
    found.map(|(tangent, y)| tangent.unwrap_or_else(|| y.zeros())).collect()
}

/// A loop to differentiate. Both ways give the tangents of the results in `given`.
struct Loop<'a, 'b> {
    kind: ControlKind,
    region: &'a Region,
    /// All the operands.
    x: &'a [Term<'b>],
    /// The tangents of the operands after the first.
    t: &'a [Option<Term<'b>>],
    /// Which of the region's arguments have a tangent at some step, and which of its results.
    taken: &'a [bool],
    given: &'a [bool],
}

impl<'b> Loop<'_, 'b> {
    /// The tangents of the first carries, and those of the sequences.
    fn varying(&self) -> [Vec<Term<'b>>; 2] {
        let (carries, sequences) = self.kind.loop_counts();
        let tangent = |index: usize| self.t[index].unwrap_or_else(|| self.x[1 + index].zeros());
        [0..carries, carries..carries + sequences]
            .map(|range| range.filter(|&index| self.taken[index]).map(tangent).collect())
    }

    fn joint(&self) -> Vec<Term<'b>> {
        let (x, (carries, sequences)) = (self.x, self.kind.loop_counts());
        let ([of_carries, of_sequences], varying) = (self.varying(), carries + sequences);
        let (moving, end) = (of_carries.len(), varying + of_carries.len());
        let kind = self.kind.with_counts(carries + moving, sequences + of_sequences.len());
        let operands =
            [&x[..=carries], &of_carries, &x[1 + carries..=varying], &of_sequences].concat();
        let results = x[0].builder().control_of(kind, &operands, |a| {
            let arguments = [&a[..carries], &a[carries + moving..end], &x[1 + varying..]].concat();
            let t = [&a[carries..carries + moving], &a[end..]].concat();
            let t = [&scattered(t, &self.taken[..varying]), &self.t[varying..]].concat();
            let (values, found) = tangents(Mode::Run, self.region, &arguments, &t, self.given);
            let flag = values.last().filter(|_| matches!(kind, ControlKind::While(_)));
            values[..carries].iter().chain(&found).chain(flag).copied().collect()
        });
        results[carries..].to_vec()
    }

    fn split(&self) -> Vec<Term<'b>> {
        let (x, builder) = (self.x, self.x[0].builder());
        let (carries, sequences) = self.kind.loop_counts();
        let varying = carries + sequences;
        let (first, mut linear) = (builder.graph().nodes().len(), None);
        let mut primal = builder.draft(self.region.argument_types().cloned().collect(), |a| {
            let results = Inlining::quiet().inline(builder, self.region, a);
            let types = chosen(a, self.taken).into_iter().map(Term::ty).collect();
            linear = Some(builder.draft(types, |t| {
                let t = scattered(t.to_vec(), self.taken);
                push(Mode::Transpose, a, &t, &chosen(&results, self.given))
            }));
            results[..carries].to_vec()
        });
        let (regions, used) = builder.enclose(linear.as_slice(), Extent::WithViews(first));
        let Some(linear) = regions.first() else { return Vec::new() };

        // What the linear step uses is a sequence or a constant of the scan, or has to be kept.
        let own: HashMap<_, _> =
            primal.parameters.iter().map(|a| a.var()).zip(0..).skip(carries).collect();
        let places: Vec<Option<usize>> =
            used.iter().map(|value| own.get(&value.var()).copied()).collect();
        let is_kept: Vec<_> = places.iter().map(Option::is_none).collect();
        primal.results.extend(chosen(&used, &is_kept));
        let mut kept = builder.control(self.kind, x, vec![primal]).into_iter().skip(carries);
        let whole =
            places.iter().filter_map(|place| place.map(|at| x[1 + at]).or_else(|| kept.next()));
        let whole: Vec<_> = whole.collect();
        let varies: Vec<_> =
            places.iter().map(|place| place.is_none_or(|at| at < varying)).collect();

        let [of_carries, of_sequences] = self.varying();
        let mut operands = [&x[..1], &of_carries, &of_sequences, &chosen(&whole, &varies)].concat();
        let (carries, moving) = (of_carries.len(), of_carries.len() + of_sequences.len());
        let types = operands[1..].iter().enumerate();
        let types = types.map(|(index, x)| if index < carries { x.ty() } else { x.slice_type() });
        let (count, mut gained) = (x[0].shape().dims()[1].clone(), Vec::new());
        let mut step = builder.draft(types.collect(), |a| {
            let fixed = self.t[varying..].iter().flatten().map(|&t| (t, Known::Fixed(true)));
            let values = scattered(a[moving..].to_vec(), &varies).into_iter().zip(&whole);
            let values = values.map(|(one, &all)| {
                one.map_or((all, Known::Fixed(false)), |one| (one, Known::Stacked(all)))
            });
            let arguments =
                a[..moving].iter().map(|&t| (t, Known::Nothing)).chain(fixed).chain(values);
            record_step(linear, &count, arguments.collect(), &mut gained)
        });
        step.parameters.extend(gained.iter().map(|pair| pair.0));
        operands.extend(gained.iter().map(|pair| pair.1));
        builder.control(
            self.kind.with_counts(carries, operands.len() - 1 - carries),
            &operands,
            vec![step],
        )
    }
}

//! [`vmap`], which runs a function of one example on a batch.

use std::panic::Location;

use lawgrad_ir::{AxisNames, Error, Result, Term, Type, code};
use lawgrad_shape::{Expr, Symbol, normalize_axis};

use crate::{
    Value, Values,
    arguments::{Axis, GivenAxis, ListedAxis},
    recording::{Caller, Trace},
    tree::Event,
    values::{leaves, with_leaves},
    vocabulary::shaping::movedim,
};

/// Where the inputs of [`vmap`] have their examples: one [`Axis`] for all, or an array or slice with
/// one for each entry of the inputs' tuple, array or struct. `None` there is an entry that all share.
pub trait MappedAxes {
    #[doc(hidden)]
    fn each(&self) -> Result<Vec<Option<GivenAxis<'_>>>, GivenAxis<'_>>;
}

impl<A: Axis> MappedAxes for A {
    fn each(&self) -> Result<Vec<Option<GivenAxis<'_>>>, GivenAxis<'_>> {
        Err(self.given())
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty, $entry:expr;)*) => {$(
        impl<A: ListedAxis, $($generics)*> MappedAxes for $list {
            fn each(&self) -> Result<Vec<Option<GivenAxis<'_>>>, GivenAxis<'_>> {
                Ok(self.iter().map($entry).map(|axis| axis.map(A::given)).collect())
            }
        }
    )*};
}

lists! {
    [const N: usize] [A; N], Some;
    [const N: usize] [Option<A>; N], Option::as_ref;
    [] &[Option<A>], Option::as_ref;
}

/// `function` of each example of `inputs`, with the examples along the first axis of each result.
///
/// Each gets the bits that it would get alone. What `function` captures is shared by them all. It is
/// `Fn`, so that it cannot draw from a captured generator and give all the same numbers.
///
/// ```
/// use lawgrad_ops::{Tensor, eager, vmap};
///
/// let inputs = (Tensor::from_array([[1f32, 2.0], [3.0, 4.0]])?, Tensor::from_array([1f32, 10.0])?);
/// let dots = eager(&inputs, |inputs| vmap(&inputs, [Some(1), None], |(column, w)| column.dot(w)))?;
/// assert_eq!(dots.to_vec::<f32>()?, [31.0, 42.0]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn vmap<I: Values, O: Values>(
    inputs: &I,
    axes: impl MappedAxes,
    function: impl Fn(I) -> O,
) -> O {
    map(Location::caller(), inputs, &axes, 0, function)
}

/// As [`vmap`], with the examples along `axis` of each result.
#[track_caller]
pub fn vmap_into<I: Values, O: Values>(
    inputs: &I,
    axes: impl MappedAxes,
    axis: isize,
    function: impl Fn(I) -> O,
) -> O {
    map(Location::caller(), inputs, &axes, axis, function)
}

fn map<I: Values, O: Values>(
    caller: Caller,
    inputs: &I,
    axes: &dyn MappedAxes,
    to: isize,
    function: impl Fn(I) -> O,
) -> O {
    Trace::within(caller, |trace| {
        let (values, axes) = (leaves(inputs), axes_of_leaves(inputs, axes));
        let axes = axes.map_err(|error| trace.builder.fail(error)).unwrap_or_default();
        let mapped = values.iter().zip(&axes).filter_map(|(&value, &axis)| Some((value, axis?)));
        let examples = Examples::new(trace, "vmap", mapped);
        let mut outputs = None;
        let results = lawgrad_autodiff::vmap(
            &trace.builder,
            examples.count.clone(),
            &examples.terms,
            |terms| {
                let mut each = examples.one(trace, terms).into_iter();
                let own = values
                    .iter()
                    .zip(&axes)
                    .filter_map(|(&x, axis)| axis.map_or(Some(x), |_| each.next()));
                trace.terms(outputs.insert(function(with_leaves(inputs, own))))
            },
        );
        let outputs = outputs.expect("a draft calls its body");
        with_leaves(&outputs, examples.stacked(trace, &leaves(&outputs), results, to))
    })
}

/// The axis of each leaf of `inputs`.
fn axes_of_leaves<'a>(
    inputs: &impl Values,
    axes: &'a dyn MappedAxes,
) -> Result<Vec<Option<GivenAxis<'a>>>> {
    let (mut depth, mut entries, mut owners) = (0, 0usize, Vec::new());
    inputs.visit(&mut |event| match event {
        Event::Enter(..) => (depth, entries) = (depth + 1, entries + usize::from(depth == 0)),
        Event::Exit => depth -= 1,
        Event::Leaf(_) => {
            entries = entries.max(1);
            owners.push(entries - 1);
        }
        Event::Config(..) => {}
    });
    match axes.each() {
        Err(all) => Ok(vec![Some(all); owners.len()]),
        Ok(each) if each.len() == entries => {
            Ok(owners.into_iter().map(|entry| each[entry]).collect())
        }
        Ok(each) => {
            let rule = format_args!(
                "vmap needs an axis for each of {entries} inputs, but got {}",
                each.len()
            );
            Err(Error::new(code::MAPPED_AXIS, rule))
        }
    }
}

/// Values that are taken one position at a time, by `vmap` or by a scan.
pub(crate) struct Examples<'t> {
    /// Each value, with that axis first.
    pub(crate) terms: Vec<Term<'t>>,
    pub(crate) count: Expr,
    /// The name of the axis, and those of each value's other axes.
    name: Option<Symbol>,
    others: Vec<AxisNames>,
}

impl<'t> Examples<'t> {
    /// So many `count`, of nothing.
    pub(crate) fn counted(count: Expr) -> Self {
        Self { terms: Vec::new(), count, name: None, others: Vec::new() }
    }

    /// The positions of an axis of each value. If they disagree, the trace fails, blaming `user`.
    pub(crate) fn new<'a>(
        trace: &'t Trace,
        user: &str,
        values: impl Iterator<Item = (Value, GivenAxis<'a>)>,
    ) -> Self {
        let (mut all, mut first) = (Self::counted(Expr::ZERO), None::<Type>);
        let refuse = |rule: std::fmt::Arguments<'_>| Error::new(code::MAPPED_AXIS, rule);
        for (value, axis) in values {
            let (ty, term) = (trace.ty(value), trace.operand_term(value));
            let mut names = ty.names.list(term.rank());
            let moved = trace.builder.attempt(|| {
                let Ok(axis) = normalize_axis(trace.position(value, axis), term.rank()) else {
                    let rule = format_args!("{user} needs an axis that its input has");
                    return Err(refuse(rule).note("input", &ty));
                };
                let (count, name) = (term.shape().dims()[axis].clone(), names.remove(axis));
                if let Some(first) = first.as_ref().filter(|_| count != all.count) {
                    let rule = format_args!(
                        "{user} needs one size along its axis, but got {} and {count}",
                        all.count
                    );
                    return Err(refuse(rule).note("one input", first).note("another", &ty));
                }
                (all.count, all.name) = (count, all.name.take().or(name));
                movedim(term, axis as isize, 0)
            });
            first.get_or_insert(ty);
            all.terms.push(moved);
            all.others.push(AxisNames::new(names).unwrap_or_default());
        }
        if first.is_none() {
            trace.builder.fail(refuse(format_args!("{user} needs an input to take positions of")));
        }
        all
    }

    /// `terms`, which are one position of each value, with their names.
    pub(crate) fn one(&self, trace: &Trace, terms: &[Term<'_>]) -> Vec<Value> {
        terms
            .iter()
            .zip(&self.others)
            .map(|(&term, names)| trace.named(term, names.clone()))
            .collect()
    }

    /// `terms`, which stack each of `outputs` along a first axis, with that axis at `to`.
    pub(crate) fn stacked(
        &self,
        trace: &Trace,
        outputs: &[Value],
        terms: Vec<Term<'t>>,
        to: isize,
    ) -> Vec<Value> {
        let placed = |(&output, term): (&Value, Term<'t>)| {
            let (own, mut names) = (trace.names(output), AxisNames::NONE);
            let term = term.attempt(|shape| {
                let mut all = own.list(shape.rank().saturating_sub(1));
                let name = self.name.clone().filter(|name| own.find(name.name()).is_none());
                all.insert(normalize_axis(to, shape.rank())?, name);
                names = AxisNames::new(all)?;
                movedim(term, 0, to)
            });
            trace.named(term, names)
        };
        outputs.iter().zip(terms).map(placed).collect()
    }
}

//! Branches and loops that are part of the program, and are decided as it runs.
//!
//! Each function that is given is called to record it, not at every step, and may use any value
//! from outside. Those of branches and loops are `Fn`, so that whatever changes, such as a generator,
//! is a result or a carry.

use std::panic::Location;

use lawgrad_ir::{ControlKind, Error, Term, code};
use lawgrad_storage::DType;

use crate::{
    Tree, Value, Values,
    arguments::{GivenAxis, Size},
    batching::Examples,
    recording::Trace,
    values::{leaves, with_leaves},
};

/// The result of `then` if the `bool` scalar `condition` is true, and otherwise that of `otherwise`.
///
/// Only that side runs, so the other's errors are not raised. Both give the same types.
///
/// ```
/// use lawgrad_ops::{Tensor, cond, eager};
///
/// let pair = (Tensor::from_array(7)?, Tensor::from_array(0)?);
/// let quotient = eager(&pair, |(a, b)| cond(b.ne(0), || a / b, || b))?;
/// assert_eq!(quotient.item::<i32>()?, 0);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
///
/// Both are recorded, so a write to what one captures would happen whichever ran. It does not compile:
///
/// ```compile_fail,E0596
/// fn count(mut seen: lawgrad_ops::Value, found: lawgrad_ops::Value) {
///     lawgrad_ops::cond(found, || seen += 1, || ());
/// }
/// ```
#[track_caller]
pub fn cond<O: Values>(condition: Value, then: impl Fn() -> O, otherwise: impl Fn() -> O) -> O {
    Trace::within(Location::caller(), |trace| {
        let (builder, flag) = (&trace.builder, flag(trace, "cond", condition));
        let mut first = None;
        let one = builder.draft(Vec::new(), |_| trace.terms(first.insert(then())));
        let first = first.expect("a draft calls its body");
        let rule = "cond needs both sides to give the same types";
        let other = builder.draft(Vec::new(), |_| {
            same_types(trace, (rule, ["then", "otherwise"]), &first, &otherwise())
        });
        trace.like(&first, builder.control(ControlKind::Cond, &[flag], vec![one, other]))
    })
}

/// `carry`, after `body` has replaced it for as long as `condition` gives a true `bool` scalar.
///
/// It has a forward derivative and can be batched. It has no gradient: use [`scan`] for that.
///
/// ```
/// use lawgrad_ops::{Tensor, eager, while_loop};
///
/// let doubled = eager(&Tensor::from_array(3)?, |x| while_loop(x, |x| x.lt(100), |x| x * 2))?;
/// assert_eq!(doubled.item::<i32>()?, 192);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn while_loop<C: Values>(
    carry: C,
    condition: impl Fn(&C) -> Value,
    body: impl Fn(C) -> C,
) -> C {
    Trace::within(Location::caller(), |trace| {
        let goes_on = |carry: &C| flag(trace, "while_loop", condition(carry));
        let operands = [vec![goes_on(&carry)], trace.terms(&carry)].concat();
        let results =
            trace.builder.control_of(ControlKind::While(operands.len() - 1), &operands, |old| {
                let mut new =
                    carried(trace, &carry, &body(trace.like(&carry, old.iter().copied())));
                new.push(goes_on(&trace.like(&carry, new.iter().copied())));
                new
            });
        trace.like(&carry, results)
    })
}

/// Runs `body` on each position of the first axis of `inputs`, in order. It takes the carry and that
/// position, and gives the next carry and its outputs. The result is the last carry, and the outputs
/// along a new first axis.
///
/// The length may be symbolic. No derivative or batch unrolls the loop.
///
/// ```
/// use lawgrad_ops::{Tensor, eager, scan};
///
/// let inputs = (Tensor::from_array(0)?, Tensor::from_array([1, 2, 3])?);
/// let (total, before) = eager(&inputs, |(zero, xs)| scan(zero, &xs, |sum, x| (sum + x, sum)))?;
/// assert_eq!((total.item::<i32>()?, before.to_vec::<i32>()?), (6, vec![0, 1, 3]));
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn scan<C: Values, X: Values, Y: Values>(
    carry: C,
    inputs: &X,
    body: impl Fn(C, X) -> (C, Y),
) -> (C, Y) {
    Trace::within(Location::caller(), |trace| {
        steps(trace, positions(trace, inputs), false, carry, inputs, body)
    })
}

/// As [`scan`], from the last position to the first. Each output lies at the position of its input.
#[track_caller]
pub fn scan_backwards<C: Values, X: Values, Y: Values>(
    carry: C,
    inputs: &X,
    body: impl Fn(C, X) -> (C, Y),
) -> (C, Y) {
    Trace::within(Location::caller(), |trace| {
        steps(trace, positions(trace, inputs), true, carry, inputs, body)
    })
}

/// A [`scan`] of `count` steps that have no inputs.
#[track_caller]
pub fn iterate<C: Values, Y: Values>(
    count: impl Size<Value>,
    carry: C,
    body: impl Fn(C) -> (C, Y),
) -> (C, Y) {
    Trace::within(Location::caller(), |trace| {
        steps(trace, Examples::counted(count.resolve(trace)), false, carry, &(), |carry, ()| {
            body(carry)
        })
    })
}

/// The result of `function`. A gradient keeps none of the values inside it, and computes them again
/// when it needs them, which trades time for memory. The result has the same bits.
#[track_caller]
pub fn checkpoint<O: Values>(function: impl FnOnce() -> O) -> O {
    Trace::within(Location::caller(), |trace| {
        let mut outputs = None;
        let record = |_: &[_]| trace.terms(outputs.insert(function()));
        let results = trace.builder.control_of(ControlKind::Checkpoint, &[], record);
        trace.like(&outputs.expect("a draft calls its body"), results)
    })
}

fn positions<'t>(trace: &'t Trace, inputs: &impl Values) -> Examples<'t> {
    Examples::new(trace, "scan", leaves(inputs).into_iter().map(|x| (x, GivenAxis::Position(0))))
}

fn steps<'t, C: Values, X: Values, Y: Values>(
    trace: &'t Trace,
    examples: Examples<'t>,
    backwards: bool,
    carry: C,
    inputs: &X,
    body: impl Fn(C, X) -> (C, Y),
) -> (C, Y) {
    let (builder, first, mut outputs) = (&trace.builder, trace.terms(&carry), None);
    let (carries, sequences) = (first.len(), examples.terms.len());
    let operands = [&[builder.steps(examples.count.clone())], &*first, &examples.terms].concat();
    let mut results = builder.control_of(
        ControlKind::Scan { carries, sequences, backwards },
        &operands,
        |terms| {
            let step = with_leaves(inputs, examples.one(trace, &terms[carries..]));
            let (next, given) = body(trace.like(&carry, terms.iter().copied()), step);
            [carried(trace, &carry, &next), trace.terms(outputs.insert(given))].concat()
        },
    );
    let (outputs, stacked) = (outputs.expect("a draft calls its body"), results.split_off(carries));
    (
        trace.like(&carry, results),
        with_leaves(&outputs, examples.stacked(trace, &leaves(&outputs), stacked, 0)),
    )
}

fn flag<'t>(trace: &'t Trace, user: &str, condition: Value) -> Term<'t> {
    let term = trace.term(condition);
    if (term.dtype(), term.rank()) == (DType::Bool, 0) {
        return term;
    }
    let rule = format_args!("{user} needs a condition that is a bool scalar");
    trace.builder.fail(Error::new(code::CONTROL_TYPE, rule).note("condition", term.ty()))
}

fn carried<'t, C: Values>(trace: &'t Trace, old: &C, new: &C) -> Vec<Term<'t>> {
    same_types(trace, ("a loop needs each carry to keep its type", ["before", "after"]), old, new)
}

/// The terms of `tree`, which by `rule` has the types of `model`. `labels` name the two.
fn same_types<'t, T: Values>(
    trace: &'t Trace,
    (rule, labels): (&str, [&str; 2]),
    model: &T,
    tree: &T,
) -> Vec<Term<'t>> {
    let terms = trace.matched(labels[1], model, tree);
    let misfit = trace.terms(model).iter().zip(&terms).position(|(a, b)| a.ty() != b.ty());
    if let Some(index) = misfit.filter(|_| !trace.builder.has_failed()) {
        let notes =
            labels.into_iter().zip([model, tree].map(|tree| Tree::leaves(tree).swap_remove(index)));
        trace.builder.fail(notes.fold(
            Error::new(code::CONTROL_TYPE, rule),
            |error, (label, entry)| {
                error.note(format!("{label} {}", entry.path).trim_end(), trace.ty(*entry.leaf))
            },
        ));
    }
    terms
}

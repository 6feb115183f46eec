//! A user's own operations and derivatives.

use std::{panic::Location, ptr};

use lawgrad_ir::{
    ControlKind, Custom, Error, Extension, KernelInput, KernelOutput, Primitive, Result, Term,
    Type, code,
};

use crate::{
    Value, Values,
    recording::{Caller, Trace},
    values::leaves,
};

/// An operation with a kernel of its own. Call it with [`custom`].
///
/// The rules that have defaults are optional. A transform that needs a missing one is an error. Either
/// of `jvp` and `vjp` serves for both, and for higher derivatives if what it calls has them.
pub trait Operation: Send + Sync + 'static {
    /// Its name in messages, listings and files.
    fn name(&self) -> &'static str;

    /// The types of its results, given those of its inputs, whose sizes may be symbolic.
    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>>;

    /// Computes its results. An error fails the run, which then changes no state.
    fn run(&self, inputs: &[KernelInput<'_>], outputs: &mut [KernelOutput<'_>]) -> Result<()>;

    /// Whether it must run even if nothing uses its results, and in order with probes and checks.
    /// A derivative of a loop, a branch or a checkpoint runs it again if it needs those results.
    fn has_effect(&self) -> bool {
        false
    }

    /// The tangent of each output, given one of each input. It is linear in those.
    fn jvp(
        &self,
        _inputs: &[Value],
        _outputs: &[Value],
        _tangents: &[Value],
    ) -> Option<Vec<Value>> {
        None
    }

    /// The cotangent of each input, given one of each output. An integer's is ignored.
    fn vjp(
        &self,
        _inputs: &[Value],
        _outputs: &[Value],
        _cotangents: &[Value],
    ) -> Option<Vec<Value>> {
        None
    }

    /// Its results with the examples on a first axis, where each input that is `batched` has them.
    fn batch(&self, _inputs: &[Value], _batched: &[bool]) -> Option<Vec<Value>> {
        None
    }

    /// Its parameters as text, from which a loader can make it again. Without, it cannot be saved.
    fn saved(&self) -> Option<String> {
        None
    }

    /// It, as a primitive of a program.
    fn into_primitive(self) -> Custom
    where
        Self: Sized,
    {
        Custom::new(Rules(Box::new(self)))
    }
}

/// The `N` results of `operation` on `inputs`: `let [y] = custom(Cube, &[x])`.
#[track_caller]
pub fn custom<const N: usize>(operation: impl Operation, inputs: &[Value]) -> [Value; N] {
    let name = operation.name();
    custom_all(operation, inputs).try_into().unwrap_or_else(|results: Vec<_>| {
        let rule = format_args!("{name} has {} results, but is asked for {N}", results.len());
        [Value::fail(Error::new(code::CUSTOM_RULE, rule)); N]
    })
}

/// As [`custom`], for any number of results. After an error there is one.
#[track_caller]
pub fn custom_all(operation: impl Operation, inputs: &[Value]) -> Vec<Value> {
    Trace::within(Location::caller(), |trace| {
        let operands: Vec<_> = inputs.iter().map(|&x| trace.operand_term(x)).collect();
        let results = trace.builder.apply(Primitive::Custom(operation.into_primitive()), &operands);
        results.into_iter().map(|term| trace.value(term)).collect()
    })
}

/// An operation's rules on values, as rules on terms.
struct Rules(Box<dyn Operation>);

/// What `rule` gives on the values of `lists`, which are of the current trace.
fn on_values<'b, const N: usize>(
    lists: [&[Term<'b>]; N],
    rule: impl FnOnce([Vec<Value>; N]) -> Option<Vec<Value>>,
) -> Option<Vec<Term<'b>>> {
    let builder = lists.iter().find_map(|list| list.first())?.builder();
    let trace = Trace::current().filter(|trace| ptr::eq(&trace.builder, builder))?;
    // A tangent may be a placeholder, which has no data.
    let before = trace.deferring.replace(true);
    let results = rule(lists.map(|list| list.iter().map(|&term| trace.value(term)).collect()));
    trace.deferring.set(before);
    let term = |value| trace.var(value).map_or_else(|| builder.foreign(), |var| builder.term(var));
    Some(results?.into_iter().map(term).collect())
}

impl Extension for Rules {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn types(&self, operands: &[Type]) -> Result<Vec<Type>> {
        self.0.types(operands)
    }

    fn run(&self, inputs: &[KernelInput<'_>], outputs: &mut [KernelOutput<'_>]) -> Result<()> {
        self.0.run(inputs, outputs)
    }

    fn has_effect(&self) -> bool {
        self.0.has_effect()
    }

    fn derivative<'b>(
        &self,
        reverse: bool,
        x: &[Term<'b>],
        y: &[Term<'b>],
        given: &[Term<'b>],
    ) -> Option<Vec<Term<'b>>> {
        on_values([x, y, given], |[x, y, given]| {
            if reverse { self.0.vjp(&x, &y, &given) } else { self.0.jvp(&x, &y, &given) }
        })
    }

    fn batch<'b>(&self, operands: &[Term<'b>], batched: &[bool]) -> Option<Vec<Term<'b>>> {
        on_values([operands], |[x]| self.0.batch(&x, batched))
    }

    fn saved(&self) -> Option<String> {
        self.0.saved()
    }
}

/// `function` of `inputs`, whose derivative in them is `rule`. That takes the inputs, the outputs
/// and the inputs' tangents, and gives the outputs' tangents. It is linear in the tangents, and
/// gradients follow from it. `function` may capture no value that is being differentiated.
#[track_caller]
pub fn custom_jvp<I: Values, O: Values>(
    inputs: &I,
    function: impl FnOnce(&I) -> O,
    rule: impl FnOnce(&I, &O, &I) -> O,
) -> O {
    derived(Location::caller(), inputs, function, false, |trace, x, y, seeds| {
        trace.matched("the tangents", y, &rule(x, y, &trace.like(x, seeds.iter().copied())))
    })
}

/// `function` of `inputs`, whose gradient in them is `rule`. That takes the inputs, the outputs and
/// the outputs' cotangents, and gives the inputs' cotangents. If it is linear in the cotangents,
/// forward derivatives follow from it. `function` may capture no value that is being differentiated.
///
/// ```
/// use lawgrad_ops::{Tensor, Value, custom_vjp, eager, grad};
///
/// // Rounds, and passes the gradient straight through.
/// let round = |x: &Value| custom_vjp(x, |x| x.round(), |_, _, &cotangent| cotangent);
/// let slope = eager(&Tensor::from_array(2.6f32)?, |x| grad(&x, |x| round(x).square()))?;
/// assert_eq!(slope.item::<f32>()?, 6.0);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[track_caller]
pub fn custom_vjp<I: Values, O: Values>(
    inputs: &I,
    function: impl FnOnce(&I) -> O,
    rule: impl FnOnce(&I, &O, &O) -> I,
) -> O {
    derived(Location::caller(), inputs, function, true, |trace, x, y, seeds| {
        trace.matched("the cotangents", x, &rule(x, y, &trace.like(y, seeds.iter().copied())))
    })
}

fn derived<I: Values, O: Values>(
    caller: Caller,
    inputs: &I,
    function: impl FnOnce(&I) -> O,
    reverse: bool,
    rule: impl for<'t> FnOnce(&'t Trace, &I, &O, &[Term<'t>]) -> Vec<Term<'t>>,
) -> O {
    Trace::within(caller, |trace| {
        let x = trace.terms(inputs);
        let outputs = function(&trace.like(inputs, x.iter().map(|x| x.stop_gradient())));
        let y = trace.terms(&outputs);
        let (seeds, wanted) = if reverse { (&y, &x) } else { (&x, &y) };
        let types = |terms: &[Term<'_>]| Vec::from_iter(terms.iter().map(|term| term.ty()));
        let draft = trace.builder.draft(types(&[&**seeds, &x, &y].concat()), |terms| {
            let (seeds, own) = terms.split_at(seeds.len());
            let [own_x, own_y] =
                [&own[..x.len()], &own[x.len()..]].map(|terms| terms.iter().copied());
            rule(trace, &trace.like(inputs, own_x), &trace.like(&outputs, own_y), seeds)
        });
        let kind =
            ControlKind::Derived { inputs: x.len(), outputs: leaves(&outputs).len(), reverse };
        if types(&draft.results) != types(wanted) {
            let rule = format_args!("the rule of {} gives the wrong types", kind.name());
            let error = Error::new(code::CUSTOM_RULE, rule)
                .note("expected", format!("{:?}", types(wanted)));
            trace.builder.fail(error.note("got", format!("{:?}", types(&draft.results))));
        }
        trace.like(&outputs, trace.builder.control(kind, &[x, y].concat(), vec![draft]))
    })
}

impl Value {
    /// The primitive whose first result this is, and its operands. A rewrite matches patterns by it.
    pub fn made_by(self) -> Option<(Primitive, Vec<Value>)> {
        let trace = Trace::current()?;
        let var = trace.var(self)?;
        let node =
            Some(trace.builder.graph().node_of(var).clone()).filter(|node| node.result() == var)?;
        let operands = node.args.iter().map(|&var| trace.value(trace.builder.term(var)));
        Some((node.primitive()?.clone(), operands.collect()))
    }
}

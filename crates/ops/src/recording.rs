//! The trace that operations on values record into: the innermost one open on this thread.

use std::{
    cell::{Cell, RefCell},
    num::NonZeroU64,
    panic::{self, AssertUnwindSafe, Location},
    rc::Rc,
    sync::atomic::{AtomicU64, Ordering},
};

use lawgrad_ir::{AxisNames, Builder, Error, Result, Term, Type, Var};
use lawgrad_shape::{Expr, Symbol};
use smallvec::SmallVec;

use crate::{Dim, Value, interpreter::Interpreter, naming::Lineup, value::Handle};

/// Tells one trace from every other in the process.
pub(crate) type TraceId = NonZeroU64;

pub(crate) type Caller = &'static Location<'static>;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Trace>>> = const { RefCell::new(None) };
}

/// A graph being recorded. It is public only because argument traits mention it.
#[derive(Debug)]
pub struct Trace {
    id: TraceId,
    pub(crate) builder: Builder,
    sizes: RefCell<Vec<Expr>>,
    operands: RefCell<SmallVec<[Var; 4]>>,
    /// The axis names of its values. A value's number is one more than its index, or 0 for none.
    names: RefCell<Vec<AxisNames>>,
    /// Present while an operation on named values is being recorded.
    pub(crate) lineup: RefCell<Option<Lineup>>,
    /// The symbols that `require_eq` has replaced.
    pub(crate) equalities: RefCell<Vec<(Symbol, Expr)>>,
    /// The number of effects that have run, and whether computing is put off.
    effects_run: Cell<usize>,
    pub(crate) deferring: Cell<bool>,
    /// The number of times that data was asked for in vain.
    pub(crate) failed_reads: Cell<u32>,
    /// Present if values have data.
    pub(crate) interpreter: Option<Interpreter>,
}

impl Trace {
    pub(crate) fn new(caller: Caller, interpreter: Option<Interpreter>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = NonZeroU64::MIN.saturating_add(COUNT.fetch_add(1, Ordering::Relaxed));
        let builder = Builder::new();
        builder.locate(caller);
        let (sizes, operands, names, lineup, equalities) = Default::default();
        let (effects_run, deferring, failed_reads) = Default::default();
        Self {
            id,
            builder,
            sizes,
            operands,
            names,
            lineup,
            equalities,
            effects_run,
            deferring,
            failed_reads,
            interpreter,
        }
    }

    /// Makes this the current trace while `body` runs.
    ///
    /// After an error, values are stand-ins, and code that indexes their shapes may panic. The error
    /// is then the cause, and is returned.
    pub(crate) fn open<R>(self, body: impl FnOnce(&Trace) -> Result<R>) -> Result<R> {
        let trace = Rc::new(self);
        let outer = CURRENT.replace(Some(trace.clone()));
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&trace)));
        CURRENT.set(outer);
        outcome.unwrap_or_else(|payload| {
            trace.builder.status().map(|()| panic::resume_unwind(payload))
        })
    }

    /// Runs the `body` of the operation `name`. Its errors show that name and the operands that the
    /// user gave, and not those of the primitive inside it that failed.
    #[inline]
    pub(crate) fn operation<R>(&self, name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
        self.begin()?;
        let result = body();
        self.explain(name, result.as_ref().err()).and(result)
    }

    fn begin(&self) -> Result<()> {
        self.operands.borrow_mut().clear();
        self.builder.status()
    }

    /// The builder's error, or else `own`, as one of the operation `name`.
    fn explain(&self, name: &str, own: Option<&Error>) -> Result<()> {
        let Some(error) = self.builder.take_error().or_else(|| own.cloned()) else { return Ok(()) };
        if let Some(lineup) = &*self.lineup.borrow() {
            return Err(error.within(name, &lineup.operands));
        }
        let graph = self.builder.graph();
        Err(error.within(name, self.operands.borrow().iter().map(|&var| graph.ty(var))))
    }

    /// Notes `term` as an operand of the current [`operation`](Self::operation).
    pub(crate) fn operand<'t>(&self, term: Term<'t>) -> Term<'t> {
        self.operands.borrow_mut().extend(term.var());
        term
    }

    pub(crate) fn current() -> Option<Rc<Trace>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Runs `body` on the current trace, if there is one, on behalf of `caller`.
    pub(crate) fn with_current<R>(caller: Caller, body: impl FnOnce(&Trace) -> R) -> Option<R> {
        Some(Self::current()?.on_behalf_of(caller, body))
    }

    /// As [`with_current`](Self::with_current). Without a current trace, `body` gets one that no
    /// value belongs to. An eager trace then runs any effects of `body` that no value has brought on.
    pub(crate) fn within<R>(caller: Caller, body: impl FnOnce(&Trace) -> R) -> R {
        let trace = Self::current().unwrap_or_else(|| Rc::new(Self::new(caller, None)));
        let result = trace.on_behalf_of(caller, body);
        trace.catch_up();
        result
    }

    fn on_behalf_of<R>(&self, caller: Caller, body: impl FnOnce(&Trace) -> R) -> R {
        let before = self.builder.locate(caller);
        let result = body(self);
        self.builder.locate(before);
        result
    }

    pub(crate) fn var(&self, value: Value) -> Option<Var> {
        value.0.filter(|handle| handle.trace == self.id).map(|handle| handle.var)
    }

    /// The term of `value`. One of another trace fails this one.
    pub(crate) fn term(&self, value: Value) -> Term<'_> {
        self.var(value).map_or_else(|| self.builder.foreign(), |var| self.builder.term(var))
    }

    /// The term of `value` as the current operation takes it: with the sizes that `require_eq`
    /// prefers, and its axes lined up with those of the other operands.
    pub(crate) fn operand_term(&self, value: Value) -> Term<'_> {
        let mut term = self.term(value);
        if !self.equalities.borrow().is_empty() {
            let shape = term.shape().substitute(|symbol| self.replacement(symbol));
            term = shape.ok().and_then(|shape| term.conform(&shape)).unwrap_or(term);
        }
        self.lineup
            .borrow()
            .as_ref()
            .map_or(term, |lineup| lineup.arrange(value, term, &self.names(value)))
    }

    fn replacement(&self, symbol: &Symbol) -> Option<Expr> {
        self.equalities.borrow().iter().find(|pair| pair.0 == *symbol).map(|pair| pair.1.clone())
    }

    /// `size` without the symbols that `require_eq` has replaced.
    pub(crate) fn settled(&self, size: Expr) -> Expr {
        if self.equalities.borrow().is_empty() {
            return size;
        }
        size.substitute(|symbol| self.replacement(symbol)).unwrap_or(size)
    }

    /// Whether any of its values has had a name for an axis.
    #[inline]
    pub(crate) fn has_names(&self) -> bool {
        !self.names.borrow().is_empty()
    }

    pub(crate) fn names(&self, value: Value) -> AxisNames {
        let index = self.var(value).and(value.0).and_then(|handle| handle.names.checked_sub(1));
        index.map_or(AxisNames::NONE, |index| self.names.borrow()[index as usize].clone())
    }

    /// The type of `value`, with its names.
    pub(crate) fn ty(&self, value: Value) -> Type {
        self.term(value).ty().with_names(self.names(value))
    }

    /// The handle on `term`, which an eager trace will compute.
    pub(crate) fn value(&self, term: Term<'_>) -> Value {
        // Nothing may run after an error, least of all the effect that has just failed.
        if let Some(interpreter) = self.catch_up().filter(|_| !self.builder.has_failed()) {
            interpreter.note(term);
        }
        Value(term.var().map(|var| Handle { trace: self.id, var, names: 0 }))
    }

    /// [`value`](Self::value), with `names` for its axes.
    pub(crate) fn named(&self, term: Term<'_>, names: AxisNames) -> Value {
        let mut value = self.value(term);
        if let Some(handle) = value.0.as_mut().filter(|_| !names.is_empty()) {
            let mut all = self.names.borrow_mut();
            if all.last() != Some(&names) {
                all.push(names);
            }
            handle.names = all.len() as u32;
        }
        value
    }

    /// The interpreter, if values made now have data, after it has run the effects so far.
    pub(crate) fn catch_up(&self) -> Option<&Interpreter> {
        let interpreter = self.interpreter.as_ref()?;
        if self.deferring.get() || self.builder.is_drafting() {
            return None;
        }
        for effect in self.builder.effects(self.effects_run.get()) {
            self.effects_run.update(|count| count + 1);
            interpreter.force(effect);
        }
        Some(interpreter)
    }

    pub(crate) fn dim(&self, size: Expr) -> Dim {
        let mut sizes = self.sizes.borrow_mut();
        sizes.push(size);
        Dim(Some((self.id, sizes.len() - 1)))
    }

    pub(crate) fn size(&self, dim: Dim) -> Option<Expr> {
        let (_, index) = dim.0.filter(|&(trace, _)| trace == self.id)?;
        Some(self.sizes.borrow()[index].clone())
    }
}

/// One operation of the vocabulary, with its arguments.
pub(crate) type Operation<'a, const N: usize> =
    dyn for<'t> FnMut(&'t Trace) -> Result<[Term<'t>; N]> + 'a;

/// The results of `operation`, or stand-ins once the trace has failed.
pub(crate) fn attempt<'t, const N: usize>(
    trace: &'t Trace,
    operation: &mut Operation<'_, N>,
) -> [Term<'t>; N] {
    trace
        .builder
        .status()
        .and_then(|()| operation(trace))
        .unwrap_or_else(|error| [trace.builder.fail(error); N])
}

/// Records `operation` in the current trace. Without one, the results are values that none accepts.
pub(crate) fn record_all<const N: usize>(
    caller: Caller,
    operation: &mut Operation<'_, N>,
) -> [Value; N] {
    let values = Trace::with_current(caller, |trace| {
        let terms = attempt(trace, operation);
        let Some(lineup) = trace.lineup.take().filter(|_| !trace.builder.has_failed()) else {
            return terms.map(|term| trace.value(term));
        };
        terms.map(|term| match lineup.names_of(term) {
            Ok(names) => trace.named(term, names),
            Err(error) => trace.value(trace.builder.fail(error)),
        })
    });
    values.unwrap_or([Value::default(); N])
}

/// [`record_all`], for one term.
pub(crate) fn record(caller: Caller, term: &mut dyn for<'t> FnMut(&'t Trace) -> Term<'t>) -> Value {
    record_all(caller, &mut |trace| Ok([term(trace)]))[0]
}

//! Looking at values: their data under [`eager`](crate::eager), and probes and checks anywhere.

use std::{fmt, panic, panic::Location};

use lawgrad_ir::{Effect, Error, Origin, Primitive, Result, code};
use lawgrad_storage::Element;

use crate::{Tensor, Value, recording::Trace};

/// The reads without data after which a function is taken to be in a loop that waits for some.
const FAILED_READS: u32 = 1 << 16;

/// Calls `function`, with what it records inside the scope `name`.
///
/// A scope is a block in a listing and a box in a drawing, and errors name it. Scopes nest.
#[track_caller]
pub fn scope<R>(name: &str, function: impl FnOnce() -> R) -> R {
    Trace::within(Location::caller(), |trace| {
        let Origin { location, scope } = trace.builder.origin();
        let inner = scope.enter(name).map_err(|error| trace.builder.fail(error)).unwrap_or(scope);
        trace.builder.with_origin(Origin { location, scope: inner }, function)
    })
}

impl Trace {
    /// The data of `value`, if it has any yet.
    fn data(&self, value: Value) -> Result<Tensor> {
        self.builder.status()?;
        let none = |rule| Err(Error::new(code::NO_DATA, rule).note("value", self.ty(value)));
        let Some(interpreter) = &self.interpreter else {
            return none("a traced value has no data; use eager, or cond and probe");
        };
        let term = self.term(value);
        interpreter.tensor(term).or_else(|error| {
            if error.code() != code::FOREIGN_VALUE || term.var().is_none() {
                return Err(error);
            }
            self.builder.take_error();
            none("a value inside a loop or vmap stands for many, and has no data; use probe")
        })
    }
}

impl Value {
    /// Its data, under [`eager`](crate::eager). Elsewhere it fails the trace, and gives nothing.
    ///
    /// The data is a constant to every derivative.
    #[track_caller]
    pub fn tensor(self) -> Option<Tensor> {
        self.read(Ok)
    }

    /// Its only element, under [`eager`](crate::eager), so that plain Rust can branch on it. If it
    /// has none of type `T`, the trace fails and this gives zero.
    ///
    /// ```
    /// use lawgrad_ops::{Tensor, Value, eager, grad};
    ///
    /// let halve = |&x: &Value| (0..).try_fold(x, |x, _| if x.gt(1).item() { Ok(x / 2) } else { Err(x) });
    /// let slope = eager(&Tensor::from_array(5f32)?, |x| grad(&x, |x| halve(x).unwrap_or_else(|x| x)))?;
    /// assert_eq!(slope.item::<f32>()?, 0.125);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    #[track_caller]
    pub fn item<T: Element>(self) -> T {
        let caller = Location::caller();
        self.read(|tensor| tensor.item().map_err(|error| error.relocated(caller)))
            .unwrap_or_default()
    }

    #[track_caller]
    fn read<R>(self, convert: impl FnOnce(Tensor) -> Result<R>) -> Option<R> {
        Trace::within(Location::caller(), |trace| {
            let data =
                trace.data(self).and_then(convert).map_err(|error| trace.builder.fail(error));
            trace.failed_reads.update(|count| count + u32::from(data.is_err()));
            if trace.failed_reads.get() == FAILED_READS {
                // The call that opened the trace catches this, and returns the first error.
                panic::resume_unwind(Box::new(()));
            }
            data.ok()
        })
    }

    /// This value, which each run also prints to standard error after `label`.
    ///
    /// Probes and checks run in program order, and once each, whatever derivatives are taken.
    #[track_caller]
    pub fn probe(self, label: &str) -> Self {
        self.effect(Effect::Probe(label.into()));
        self
    }

    /// Makes a run fail with `message` unless all these `bool`s are true. No state changes then.
    #[track_caller]
    pub fn check(self, message: &str) {
        self.check_or(&Error::new(code::CHECK, message));
    }

    /// As [`check`](Self::check), with the code and the message of `error`.
    #[track_caller]
    pub fn check_or(self, error: &Error) {
        self.effect(Effect::Check(error.code(), error.message().into()));
    }

    #[track_caller]
    fn effect(self, effect: Effect) {
        Trace::within(Location::caller(), |trace| {
            let term = trace.term(self);
            if matches!(effect, Effect::Check(..)) && term.dtype() != crate::DType::Bool {
                let error = Error::new(code::DTYPE_UNSUPPORTED, "check needs a condition of bool");
                trace.builder.fail(error.with_operands([term.ty()]));
            }
            trace.value(term.apply(Primitive::Effect(effect), []));
        });
    }
}

/// Its elements if it has data, and otherwise its type.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(trace) = Trace::current().filter(|trace| trace.var(*self).is_some()) else {
            return fmt::Debug::fmt(self, f);
        };
        match trace.catch_up().and_then(|_| trace.data(*self).ok()) {
            Some(tensor) => fmt::Display::fmt(&tensor, f),
            None => write!(f, "{}", trace.ty(*self)),
        }
    }
}

//! Worked examples of the program layer: types, names, control flow, transforms and extensions.

mod control;
mod extension;
mod finished;
mod growth;
mod names;
mod observation;
mod types;

use lawgrad_ops::{Device, Element, Error, Result, Tensor, Tree, Value, eager, trace};

fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::from_values([values.len()], values).unwrap()
}

/// `function` of `inputs`, which is the same under `eager` and compiled.
#[track_caller]
fn both(inputs: &[Tensor], function: impl Fn(&[Value]) -> Value) -> Result<Tensor> {
    let inputs = inputs.to_vec();
    let compiled =
        trace(inputs.types(), |x| function(&x)).and_then(|x| x.compile(Device::Cpu)?.run(&inputs));
    assert_eq!(
        compiled.as_ref().map_err(Error::code),
        eager(&inputs, |x| function(&x)).as_ref().map_err(Error::code)
    );
    compiled
}

/// Asserts that `outcome` is an error with this code, whose text has each of `words`.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, code: u16, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

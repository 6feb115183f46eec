//! Worked examples: faults that other libraries have had, errors, runs and the builder's guards.

mod builder;
mod errors;
mod pitfalls;
mod repeating;
mod replaying;
mod running;

use lawgrad_ops::{Element, Tensor};

fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::from_values([values.len()], values).unwrap()
}

//! A program's plans: one for contiguous inputs, and one for each way that large ones have come
//! transposed, since reading those where they lie costs less than copying them.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use lawgrad_compiler::{Growth, Plan};
use lawgrad_ir::{Program, Result, Signature};
use lawgrad_shape::Permutation;
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::runner::Runner;

/// A transposed input with fewer elements is copied.
const LARGE: usize = 4096;

/// The most plans for transposed inputs.
const VARIANTS: usize = 8;

/// The arguments that come transposed, each with the order in which it is contiguous.
type Orders = SmallVec<[(usize, Permutation); 4]>;

/// A program compiled for the CPU, for all the sizes that its signature admits.
#[derive(Debug)]
pub struct Executable {
    /// With the growing axis first in each piece of state that has one.
    program: Program,
    /// The order of the axes of those, and the signature that the caller knows.
    growth: Option<(Growth, Signature)>,
    plain: Runner,
    variants: Mutex<Vec<(Orders, Arc<Runner>)>>,
}

impl Executable {
    /// Compiles `program`.
    pub fn compile(program: &Program) -> Result<Self> {
        let (program, growth) = match lawgrad_compiler::growing_axes_first(program)? {
            Some((turned, orders)) => (turned, Some((orders, program.signature().clone()))),
            None => (program.clone(), None),
        };
        Ok(Self { plain: Runner::compile(&program)?, program, growth, variants: Mutex::default() })
    }

    /// The steps that it runs on contiguous inputs.
    pub fn plan(&self) -> &Plan {
        self.plain.plan()
    }

    /// Runs the program on `tensors`, which are its state and then its inputs.
    ///
    /// They become the new state and then the outputs. If the run fails they keep their values.
    pub fn run(&self, tensors: &mut Vec<HostTensor>) -> Result<()> {
        let Some((orders, signature)) = &self.growth else { return self.run_stored(tensors) };
        let check = |tensors: &[HostTensor]| {
            signature.solve(&Vec::from_iter(tensors.iter().map(|x| (x.dtype(), x.shape()))))
        };
        if orders
            .iter()
            .any(|(index, order)| tensors.get(*index).is_none_or(|x| x.rank() != order.rank()))
        {
            check(tensors)?;
        }
        turn(tensors, orders, Permutation::clone)?;
        let outcome = self.run_stored(tensors);
        turn(tensors, orders, Permutation::inverse)?;
        // An error about the arguments shows the shapes that the caller gave.
        outcome.map_err(|error| check(tensors).err().unwrap_or(error))
    }

    fn run_stored(&self, tensors: &mut Vec<HostTensor>) -> Result<()> {
        let inputs = tensors.iter().enumerate().skip(self.program.signature().state.len());
        let large = inputs.filter(|(_, tensor)| tensor.count() >= LARGE);
        let orders: Orders =
            large.filter_map(|(index, x)| Some((index, x.layout().transposition()?))).collect();
        if let Some(runner) = self.variant(&orders) {
            turn(tensors, &orders, Permutation::clone)?;
            if runner.run(tensors).is_ok() {
                return Ok(());
            }
            // The plain plan fails too, with an error about the shapes that the caller gave.
            turn(tensors, &orders, Permutation::inverse)?;
        }
        self.plain.run(tensors)
    }

    fn variant(&self, orders: &Orders) -> Option<Arc<Runner>> {
        orders.first()?;
        // A run that fails is repeated, which an effect would show.
        if self.plan().steps.iter().any(|step| step.work.has_effect()) {
            return None;
        }
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, runner)) = variants.iter().find(|(known, _)| known == orders) {
            return Some(runner.clone());
        }
        if variants.len() == VARIANTS {
            return None;
        }
        let program = lawgrad_compiler::permute_arguments(&self.program, orders).ok()?;
        let runner = Arc::new(Runner::compile(&program).ok()?);
        variants.push((orders.clone(), runner.clone()));
        Some(runner)
    }
}

/// Its steps on contiguous inputs.
impl fmt::Display for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plain.fmt(f)
    }
}

/// Permutes each tensor that `orders` lists, by what `order` makes of its entry.
fn turn(
    tensors: &mut [HostTensor],
    orders: &[(usize, Permutation)],
    order: fn(&Permutation) -> Permutation,
) -> Result<()> {
    for (index, given) in orders {
        let layout = tensors[*index].layout().permute(&order(given))?;
        tensors[*index].set_layout(layout)?;
    }
    Ok(())
}

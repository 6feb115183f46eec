//! Random programs. A [`Recipe`] is a list of calls that can be replayed under any trace, with
//! symbolic sizes `n` and `m`.

mod cook;
mod flow;

use std::{fmt, rc::Rc};

use lawgrad_laws::{Check, Source};
use lawgrad_ops::{Mutable, Result, Tensor, Traced, Type, Value, eager, trace_mut, vjp};
use lawgrad_shape::{Expr, Symbol};

pub(crate) use self::flow::Flow;
use crate::{
    draw::{Draw, Mode, Scale},
    model::{Array, Exact::Whole},
};

/// The values of `n` and `m`.
pub(crate) type Sizes = [usize; 2];

pub(crate) fn assignment(sizes: Sizes) -> impl Fn(&Symbol) -> Option<usize> + Copy {
    move |symbol| Some(sizes[usize::from(symbol.to_string() == "m")])
}

/// What kind of program to make.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Style {
    pub(crate) scale: Scale,
    /// `n` is only ever the first axis, whose rows are independent. There is no state.
    pub(crate) rowwise: bool,
    /// Operands are sometimes picked with no regard to their types, and the sizes are fixed.
    pub(crate) careless: bool,
    /// It has a step that some data makes fail.
    pub(crate) fallible: bool,
    /// Its floats are all f64, and its data is tame.
    pub(crate) double: bool,
}

type Call = Rc<dyn Fn(&[Value]) -> Value>;

enum Origin {
    State,
    Input,
    /// An input that holds positions below this size.
    Indices(Expr),
    Step(String, Vec<usize>, Call),
}

pub(crate) struct Recipe {
    /// The first two are inputs whose shapes give `n` and `m`.
    values: Vec<(Type, Origin)>,
    /// The new value of each piece of state.
    updates: Vec<usize>,
    outputs: Vec<usize>,
    /// Whether the outputs are differentiated, and state steps along its gradient.
    pub(crate) trains: bool,
    pub(crate) sizes: Sizes,
    double: bool,
}

pub(crate) type Tensors = Vec<Tensor>;

/// The state and the inputs.
pub(crate) type Arguments<T> = (Vec<T>, Vec<T>);

impl Recipe {
    /// Of the state and of the inputs, `function` of each.
    fn arguments<T>(&self, mut function: impl FnMut(&Type, &Origin) -> T) -> Arguments<T> {
        let mut arguments = (Vec::new(), Vec::new());
        for (ty, origin) in &self.values {
            match origin {
                Origin::State => arguments.0.push(function(ty, origin)),
                Origin::Input | Origin::Indices(_) => arguments.1.push(function(ty, origin)),
                Origin::Step(..) => {}
            }
        }
        arguments
    }

    /// Arguments at `sizes`, unless those make a size negative. With `faults`, some indices are out
    /// of range and some integers are zero.
    pub(crate) fn data(
        &self,
        source: &mut Source,
        sizes: Sizes,
        faults: bool,
    ) -> Option<Arguments<Array>> {
        let tame = self.double || source.chance(0.7);
        let mut draw = Draw::new(source, Mode { tame, ..Mode::default() }, None);
        let (state, inputs) = self.arguments(|ty, origin| {
            let shape = ty.shape.evaluate(assignment(sizes)).ok()?;
            let mut array = draw.array(ty.dtype, shape.dims());
            let mut fault = 0;
            if let Origin::Indices(size) = origin {
                fault = size.evaluate(assignment(sizes)).ok()?;
                array = array.map(|index| Whole(index.position(fault.max(1)) as i128));
            }
            if faults && ty.dtype.is_int() && !array.cells.is_empty() && draw.source.chance(0.6) {
                let cell = draw.source.int(0..array.cells.len());
                array.cells[cell] = Whole(fault as i128).round(ty.dtype);
            }
            Some(array)
        });
        state.into_iter().collect::<Option<_>>().zip(inputs.into_iter().collect())
    }

    /// The new state and the outputs. Steps that neither needs are not called, since only an eager
    /// run would raise their errors.
    fn replay(&self, (state, inputs): &Arguments<Value>) -> Arguments<Value> {
        let mut live = vec![false; self.values.len()];
        self.updates.iter().chain(&self.outputs).for_each(|&value| live[value] = true);
        for (index, (_, origin)) in self.values.iter().enumerate().rev() {
            if let (Origin::Step(_, operands, _), true) = (origin, live[index]) {
                operands.iter().for_each(|&operand| live[operand] = true);
            }
        }
        let (mut state, mut inputs, mut values) = (state.iter(), inputs.iter(), Vec::new());
        for ((_, origin), live) in self.values.iter().zip(live) {
            values.push(match origin {
                Origin::State => *state.next().unwrap(),
                Origin::Input | Origin::Indices(_) => *inputs.next().unwrap(),
                Origin::Step(_, operands, call) if live && self.intact(&values, operands) => {
                    call(&pick(&values, operands))
                }
                Origin::Step(..) => Value::default(),
            });
        }
        (pick(&values, &self.updates), pick(&values, &self.outputs))
    }

    /// Whether `operands` have their ranks. After an error they are stand-ins, which have no axes.
    fn intact(&self, values: &[Value], operands: &[usize]) -> bool {
        operands.iter().all(|&x| values[x].rank() == self.values[x].0.shape.rank())
    }

    /// The new state and the outputs, which in training end with the gradients of the inputs.
    fn apply(&self, arguments: Arguments<Value>) -> Arguments<Value> {
        let plain = self.replay(&arguments);
        if !self.trains {
            return plain;
        }
        let ((state, outputs), gradients) = vjp(&arguments, &plain, |x| self.replay(x));
        let step = |(x, gradient): (Value, Value)| match x.dtype().is_float() {
            true => x - gradient * 0.125,
            false => x,
        };
        (state.into_iter().zip(gradients.0).map(step).collect(), [outputs, gradients.1].concat())
    }

    /// The state and then the inputs, if it admits its own sizes.
    pub(crate) fn operands(&self, source: &mut Source) -> Check<Option<Vec<Array>>> {
        let admitted = self.trace()?.signature().requirements.check(assignment(self.sizes)).is_ok();
        let data = self.data(source, self.sizes, false).filter(|_| admitted);
        Ok(data.map(|(state, inputs)| [state, inputs].concat()))
    }

    /// The new state and then the outputs, from the state and then the inputs.
    pub(crate) fn on_values(&self, operands: &[Value]) -> Vec<Value> {
        let (state, inputs) = operands.split_at(self.updates.len());
        let (state, outputs) = self.apply((state.to_vec(), inputs.to_vec()));
        [state, outputs].concat()
    }

    pub(crate) fn trace(&self) -> Result<Traced<Tensors, Tensors, Mutable<Tensors>>> {
        let (state, inputs) = self.arguments(|ty, _| ty.clone());
        trace_mut(state, inputs, |state, inputs| {
            let outputs;
            (*state, outputs) = self.apply((state.clone(), inputs));
            outputs
        })
    }

    /// The new state and then the outputs, with no compilation.
    pub(crate) fn eagerly(&self, arguments: &Arguments<Tensor>) -> Result<Vec<Tensor>> {
        eager(arguments, |x| self.apply(x)).map(|(state, outputs)| [state, outputs].concat())
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (ty, origin)) in self.values.iter().enumerate().skip(2) {
            match origin {
                Origin::State => write!(f, "\n  {index}: {ty} = state"),
                Origin::Input | Origin::Indices(_) => write!(f, "\n  {index}: {ty} = input"),
                Origin::Step(call, operands, _) => {
                    write!(f, "\n  {index}: {ty} = {call} of {operands:?}")
                }
            }?;
        }
        let Self { updates, outputs, trains, sizes, .. } = self;
        write!(f, "\n  updates {updates:?}, outputs {outputs:?}, trains {trains}, sizes {sizes:?}")
    }
}

fn pick<T: Clone>(list: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| list[index].clone()).collect()
}

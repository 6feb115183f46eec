//! Finds the operation that made a NaN, by running a program again one operation at a time.

use std::{cell::Cell, rc::Rc};

use lawgrad_cpu::evaluate_all;
use lawgrad_ir::{
    Assignment, Call, Control, ControlKind, Error, Op, Primitive, Program, Result, code,
};
use lawgrad_tensor_core::HostTensor;
use lawgrad_transforms::Transforms;

use crate::Tensor;

/// A tensor, and if it holds a NaN, the earliest cause of one, with its place in time.
#[derive(Clone)]
struct Traced {
    data: HostTensor,
    cause: Option<Rc<(usize, Error)>>,
}

fn holds_nan(tensor: &HostTensor) -> Result<bool> {
    Ok(tensor.dtype().is_float() && Tensor(tensor.clone()).is_nan()?.any(..)?.item()?)
}

fn earliest(values: &[Traced]) -> Option<Rc<(usize, Error)>> {
    values.iter().filter_map(|value| value.cause.clone()).min_by_key(|cause| cause.0)
}

/// The cause of the NaN among `results`, which `program` gave on `arguments`, if there is one.
pub(super) fn refuse(
    program: &Program,
    arguments: &[HostTensor],
    results: &[HostTensor],
) -> Result<()> {
    if !results.iter().map(holds_nan).collect::<Result<Vec<_>>>()?.contains(&true) {
        return Ok(());
    }
    let signature = program.signature();
    let sizes =
        signature.solve(&Vec::from_iter(arguments.iter().map(|x| (x.dtype(), x.shape()))))?;
    let search = Search { sizes, clock: Cell::new(0) };
    let ports = signature.state.iter().chain(&signature.inputs);
    let arguments = arguments.iter().zip(ports).map(|(data, port)| {
        search.blame(data.clone(), &[], &|| {
            Error::new(code::NAN, "a run was given a NaN")
                .note(format!("input {}", port.name).trim_end(), &port.ty)
        })
    });
    let cause = earliest(&search.run(program, arguments.collect::<Result<_>>()?)?);
    Err(cause.map_or_else(|| Error::new(code::NAN, "a run made a NaN"), |cause| cause.1.clone()))
}

struct Search {
    sizes: Assignment,
    clock: Cell<usize>,
}

impl Search {
    /// `data`, whose NaNs come from `operands` if those have any, and otherwise from `error`.
    fn blame(
        &self,
        data: HostTensor,
        operands: &[Traced],
        error: &dyn Fn() -> Error,
    ) -> Result<Traced> {
        let new = || Rc::new((self.clock.replace(self.clock.get() + 1), error()));
        Ok(Traced {
            cause: holds_nan(&data)?.then(|| earliest(operands).unwrap_or_else(new)),
            data,
        })
    }

    fn run(&self, program: &Program, arguments: Vec<Traced>) -> Result<Vec<Traced>> {
        program.interpret(arguments, |call, x| {
            let results = match call.op() {
                Op::Apply(Primitive::Control(control)) => return self.control(call, control, x),
                Op::Apply(Primitive::Effect(_)) => return Ok(x.to_vec()),
                Op::Apply(primitive) => {
                    let operands: Vec<_> = x.iter().map(|x| &x.data).collect();
                    evaluate_all(&primitive.at(|symbol| self.sizes.get(symbol))?, &operands)?
                        .into_vec()
                }
                Op::Constant(tensor) => vec![tensor.clone()],
                Op::Input => Vec::new(),
            };
            let error = || {
                let error =
                    Error::new(code::NAN, format_args!("{} made the first NaN", call.name()));
                error.with_operands(call.operand_types()).blaming(call.origin())
            };
            results.into_iter().map(|data| self.blame(data, x, &error)).collect()
        })
    }

    fn control(&self, call: Call<'_>, control: &Control, x: &[Traced]) -> Result<Vec<Traced>> {
        let (region, mut arguments) = (&control.regions[0], x[control.kind.steering()..].to_vec());
        let is_true = |flag: &Traced| flag.data.get_flat::<bool>(0);
        match control.kind {
            ControlKind::Cond => {
                self.run(&control.regions[usize::from(!is_true(&x[0])?)], arguments)
            }
            ControlKind::Checkpoint | ControlKind::Transposed(_) => self.run(region, arguments),
            ControlKind::Derived { inputs, outputs, .. } => Ok(x[inputs..][..outputs].to_vec()),
            ControlKind::While(carries) => {
                let mut goes_on = is_true(&x[0])?;
                while goes_on {
                    let next = self.run(region, arguments.clone())?;
                    goes_on = is_true(&next[carries])?;
                    arguments[..carries].clone_from_slice(&next[..carries]);
                }
                Ok(arguments[..carries].to_vec())
            }
            ControlKind::Scan { carries, sequences, backwards } => {
                let (steps, types) = (x[0].data.dims()[1], call.result_types().skip(carries));
                let mut stacks = vec![Vec::new(); types.len()];
                for step in 0..steps {
                    let position = if backwards { steps - 1 - step } else { step };
                    for (index, whole) in x[1..].iter().enumerate().skip(carries).take(sequences) {
                        let data = whole.data.clone().select(0, position as isize)?;
                        arguments[index] = Traced {
                            cause: holds_nan(&data)?.then(|| whole.cause.clone()).flatten(),
                            data,
                        };
                    }
                    let next = self.run(region, arguments.clone())?;
                    arguments[..carries].clone_from_slice(&next[..carries]);
                    stacks
                        .iter_mut()
                        .zip(&next[carries..])
                        .for_each(|(stack, y)| stack.push(y.clone()));
                }
                let stacked =
                    stacks.into_iter().zip(types).map(|(mut stack, ty): (Vec<Traced>, _)| {
                        if backwards {
                            stack.reverse();
                        }
                        let parts: Vec<_> =
                            stack.iter().map(|part| Tensor(part.data.clone())).collect();
                        let data = match parts.is_empty() {
                            true => HostTensor::zeros(
                                ty.dtype,
                                ty.shape.evaluate(|symbol| self.sizes.get(symbol))?,
                            )?,
                            false => Tensor::stack(&parts, 0)?.0,
                        };
                        Ok(Traced { cause: earliest(&stack), data })
                    });
                arguments[..carries].iter().cloned().map(Ok).chain(stacked).collect()
            }
        }
    }
}

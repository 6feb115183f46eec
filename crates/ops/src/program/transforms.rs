//! The transforms of a finished program. Each records it again under the transform of that name.
//!
//! A result's name is a prefix and then a path, as in `grad.hidden.weight`. If the program has used
//! the prefix already it gains a number, as in `grad2`. State stays state, and is not differentiated.

use std::panic::Location;

use lawgrad_ir::{
    Assignment, AxisNames, Call, Error, Inlining, Port, Result, Signature, Term, Type, code, refuse,
};
use lawgrad_shape::{Expr, Shape, normalize_axis};

use super::{Program, data::listed};
use crate::{
    Tensor, Tree, Value, checkpoint,
    jacobian::jacobian,
    jacobian_forward, jvp,
    recording::{Caller, Trace},
    tensor::located,
    value_and_grad, vjp, vmap,
};

/// The program being recorded again.
struct Again<'a> {
    program: &'a Program,
    trace: &'a Trace,
    state: Vec<Value>,
    inputs: Vec<Value>,
    new_state: Option<Vec<Value>>,
}

fn joined(prefix: &str, path: &str) -> String {
    if path.is_empty() { prefix.to_owned() } else { format!("{prefix}.{path}") }
}

fn is_under(name: &str, path: &str) -> bool {
    name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The places of the `ports` that lie under `paths`, each of which has some.
fn select<'a>(
    what: &str,
    ports: &[Port],
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<usize>> {
    let mut chosen = vec![false; ports.len()];
    for path in paths {
        let mut under =
            (0..ports.len()).filter(|&place| is_under(&ports[place].name, path)).peekable();
        if under.peek().is_none() {
            let error = Error::new(
                code::PORT_NAME,
                format_args!("the program has no {what} called {path:?}"),
            );
            return Err(
                error.note(format_args!("{what}s"), listed(ports.iter().map(|port| &*port.name)))
            );
        }
        under.for_each(|place| chosen[place] = true);
    }
    Ok((0..ports.len()).filter(|&place| chosen[place]).collect())
}

impl Again<'_> {
    fn input(&self, name: &str, ty: Type) -> Value {
        self.trace.named(self.trace.builder.input(name, ty.clone()), ty.names)
    }

    fn output(&self, name: &str, value: Value) {
        self.trace.builder.named_output(name, self.trace.names(value), self.trace.term(value));
    }

    /// Gives `values` the names of the outputs, after `prefix` if there is one.
    fn outputs(&self, prefix: Option<&str>, values: &[Value]) {
        for (Port { name, .. }, &value) in self.program.signature().outputs.iter().zip(values) {
            self.output(&prefix.map_or(name.clone(), |prefix| joined(prefix, name)), value);
        }
    }

    /// Gives `values` the names of the inputs at `places`, after `prefix`.
    fn derivatives(&self, prefix: &str, places: &[usize], values: &[Value]) {
        for (&place, &value) in places.iter().zip(values) {
            self.output(&joined(prefix, &self.program.signature().inputs[place].name), value);
        }
    }

    fn at(&self, places: &[usize]) -> Vec<Value> {
        places.iter().map(|&place| self.inputs[place]).collect()
    }

    /// The outputs, with `values` as the inputs at `places`. Only the first run has the effects.
    fn run(&mut self, places: &[usize], values: &[Value]) -> Vec<Value> {
        let mut arguments = [&*self.state, &self.inputs].concat();
        places
            .iter()
            .zip(values)
            .for_each(|(&place, &value)| arguments[self.state.len() + place] = value);
        let how = if self.new_state.is_some() { Inlining::quiet() } else { Inlining::default() };
        let mut results = self.program.record(self.trace, how, &arguments);
        let outputs = results.split_off(self.state.len());
        self.new_state.get_or_insert(results);
        outputs
    }
}

impl Program {
    /// The program that `body` records. It has the same state, and the inputs that `declare` makes,
    /// with `sizes` in place of those symbols.
    fn again(
        &self,
        caller: Caller,
        sizes: &Assignment,
        mut declare: impl FnMut(&Again<'_>, usize, &Port) -> Value,
        body: impl FnOnce(&mut Again<'_>) -> Result<()>,
    ) -> Result<Self> {
        let Signature { state, inputs, .. } = self.signature();
        let sized = |ports: &[Port]| -> Result<Vec<Port>> {
            let size = |symbol: &_| sizes.get(symbol).map(Expr::from);
            ports
                .iter()
                .map(|x| Ok(Port { name: x.name.clone(), ty: x.ty.substitute(size)? }))
                .collect()
        };
        let program = Trace::new(caller, None).open(|trace| {
            let (state, inputs) = (sized(state)?, sized(inputs)?);
            let state = state.iter().map(|Port { name, ty }| {
                trace.named(trace.builder.state(name, ty.clone()), ty.names.clone())
            });
            let mut again = Again {
                program: self,
                trace,
                state: state.collect(),
                inputs: Vec::new(),
                new_state: None,
            };
            again.inputs = inputs
                .iter()
                .enumerate()
                .map(|(place, port)| declare(&again, place, port))
                .collect();
            body(&mut again)?;
            again
                .new_state
                .iter()
                .flatten()
                .for_each(|&value| trace.builder.update(trace.term(value)));
            let program = Self::from(trace.builder.finish()?);
            program.check_names().map(|()| program)
        });
        program.map_err(|error| error.at(caller))
    }

    /// [`again`](Self::again) with the same inputs. `body` gets the places of those under `paths`.
    #[track_caller]
    fn over(
        &self,
        paths: &[&str],
        body: impl FnOnce(&mut Again<'_>, &[usize]) -> Result<()>,
    ) -> Result<Self> {
        let places = located(select("input", &self.signature().inputs, paths.iter().copied()))?;
        self.again(
            Location::caller(),
            &Assignment::default(),
            |again, _, port| again.input(&port.name, port.ty.clone()),
            |again| body(again, &places),
        )
    }

    fn prefix(&self, word: &str) -> String {
        let ports = self.signature().inputs.iter().chain(&self.signature().outputs);
        let is_free = |prefix: &String| ports.clone().all(|port| !is_under(&port.name, prefix));
        let mut prefixes =
            [word.to_owned()].into_iter().chain((2..).map(|number| format!("{word}{number}")));
        prefixes.find(is_free).unwrap_or_default()
    }

    /// The place of the one output called `name`.
    fn loss(&self, name: &str) -> Result<usize> {
        match select("output", &self.signature().outputs, [name])?[..] {
            [place] => Ok(place),
            _ => refuse!(PORT_NAME, "a gradient needs one output, but {name:?} stands for several"),
        }
    }

    /// Its outputs, and as `grad.…` the gradient of the float scalar `output` in each of `inputs`.
    #[track_caller]
    pub fn value_and_grad(&self, output: &str, inputs: &[&str]) -> Result<Self> {
        self.gradients(output, inputs, true)
    }

    /// As [`value_and_grad`](Self::value_and_grad), with only the gradients.
    #[track_caller]
    pub fn grad(&self, output: &str, inputs: &[&str]) -> Result<Self> {
        self.gradients(output, inputs, false)
    }

    #[track_caller]
    fn gradients(&self, output: &str, inputs: &[&str], with_values: bool) -> Result<Self> {
        self.over(inputs, |again, places| {
            let loss = self.loss(output)?;
            let ((_, outputs), gradients) = value_and_grad(&mut again.at(places), |x| {
                let outputs = again.run(places, x);
                (outputs[loss], outputs)
            });
            again.outputs(None, if with_values { &outputs } else { &[] });
            again.derivatives(&self.prefix("grad"), places, &gradients);
            Ok(())
        })
    }

    /// It also takes `tangent.…` for each of `inputs`, and also gives `tangent.…` for each output.
    #[track_caller]
    pub fn jvp(&self, inputs: &[&str]) -> Result<Self> {
        self.over(inputs, |again, places| {
            let (prefix, ports) = (
                self.prefix("tangent"),
                places.iter().map(|&place| &self.signature().inputs[place]),
            );
            let tangents = ports
                .map(|port| again.input(&joined(&prefix, &port.name), port.ty.clone()))
                .collect();
            let (outputs, tangents) = jvp(&again.at(places), &tangents, |x| again.run(places, x));
            again.outputs(None, &outputs);
            again.outputs(Some(&prefix), &tangents);
            Ok(())
        })
    }

    /// It also takes `cotangent.…` for each float output, and also gives `grad.…` for each of `inputs`.
    #[track_caller]
    pub fn vjp(&self, inputs: &[&str]) -> Result<Self> {
        self.over(inputs, |again, places| {
            let prefix = self.prefix("cotangent");
            let cotangents = self.signature().outputs.iter().map(|Port { name, ty }| {
                match ty.dtype.is_float() {
                    true => again.input(&joined(&prefix, name), ty.clone()),
                    false => {
                        again.trace.value(again.trace.builder.full(0, ty.dtype, ty.shape.clone()))
                    }
                }
            });
            let (outputs, gradients) =
                vjp(&again.at(places), &cotangents.collect(), |x| again.run(places, x));
            again.outputs(None, &outputs);
            again.derivatives(&self.prefix("grad"), places, &gradients);
            Ok(())
        })
    }

    /// As `jacobian.…`, the [`jacobian`](jacobian()) of `output` in each of `inputs`.
    #[track_caller]
    pub fn jacobian(&self, output: &str, inputs: &[&str]) -> Result<Self> {
        self.over(inputs, |again, places| {
            let output = self.loss(output)?;
            let blocks = jacobian(&again.at(places), |x| again.run(places, x)[output]);
            again.derivatives(&self.prefix("jacobian"), places, &blocks);
            Ok(())
        })
    }

    /// As `hessian.a.b`, the second derivatives of the float scalar `output` in each pair of `inputs`.
    #[track_caller]
    pub fn hessian(&self, output: &str, inputs: &[&str]) -> Result<Self> {
        self.over(inputs, |again, places| {
            let (loss, prefix, ports) =
                (self.loss(output)?, self.prefix("hessian"), &self.signature().inputs);
            for (column, &across) in places.iter().enumerate() {
                let mut at = again.at(places);
                let blocks = jacobian_forward(&again.inputs[across].clone(), |&x| {
                    at[column] = x;
                    value_and_grad(&mut at, |x| again.run(places, x)[loss]).1
                });
                for (&down, block) in places.iter().zip(blocks) {
                    again.output(
                        &joined(&joined(&prefix, &ports[down].name), &ports[across].name),
                        block,
                    );
                }
            }
            Ok(())
        })
    }

    /// The program for a batch of `size` examples, a number or a symbol. Each of `inputs` has them on
    /// a new axis at the position beside its name, and each output on a new first axis.
    #[track_caller]
    pub fn vmap(&self, inputs: &[(&str, isize)], size: &str) -> Result<Self> {
        let signature = self.signature();
        let mut axes = vec![None; signature.inputs.len()];
        for &(path, axis) in inputs {
            located(select("input", &signature.inputs, [path]))?
                .into_iter()
                .for_each(|place| axes[place] = Some(axis));
        }
        let size: Expr = located(size.parse())?;
        let batched = |ty: &Type, axis: isize| -> Result<Type> {
            let (mut sizes, mut names) = (ty.shape.dims().to_vec(), ty.names.list(ty.shape.rank()));
            let axis = normalize_axis(axis, sizes.len() + 1)?;
            sizes.insert(axis, size.clone());
            names.insert(axis, None);
            Ok(Type::new(ty.dtype, Shape::new(&sizes)?).with_names(AxisNames::new(names)?))
        };
        let declare = |again: &Again<'_>, place: usize, Port { name, ty }: &Port| {
            let ty = axes[place].map_or(Ok(ty.clone()), |axis| batched(ty, axis));
            ty.map_or_else(
                |error| again.trace.value(again.trace.builder.fail(error)),
                |ty| again.input(name, ty),
            )
        };
        self.again(Location::caller(), &Assignment::default(), declare, |again| {
            if !signature.state.is_empty() {
                refuse!(
                    MAPPED_AXIS,
                    "vmap needs a program with no state, which its examples would share"
                );
            }
            again.outputs(
                None,
                &vmap(&again.inputs, &axes[..], |x| {
                    self.record(again.trace, Inlining::default(), &x)
                }),
            );
            Ok(())
        })
    }

    /// The same values, with `inputs` as constants to every derivative.
    #[track_caller]
    pub fn stop_gradient(&self, inputs: &[&str]) -> Result<Self> {
        self.over(inputs, |again, places| {
            let outputs = again.run(
                places,
                &Vec::from_iter(again.at(places).into_iter().map(Value::stop_gradient)),
            );
            again.outputs(None, &outputs);
            Ok(())
        })
    }

    /// The same values, all in one [`checkpoint`].
    #[track_caller]
    pub fn checkpoint(&self) -> Result<Self> {
        self.over(&[], |again, _| {
            let (outputs, state) = checkpoint(|| (again.run(&[], &[]), again.new_state.take()));
            again.new_state = state;
            again.outputs(None, &outputs);
            Ok(())
        })
    }

    /// The program that holds `weights` in place of the inputs that their paths name. A symbol that
    /// they determine becomes a number.
    #[track_caller]
    pub fn bind(&self, weights: &impl Tree<Tensor>) -> Result<Self> {
        let (ports, entries) = (&self.signature().inputs, weights.leaves());
        let mut held: super::Named<_> =
            entries.iter().map(|entry| (entry.path.clone(), entry.leaf)).collect();
        let unknown = |held: &super::Named<_>| {
            let error =
                Error::new(code::PORT_NAME, "bind needs weights that are named as inputs are");
            error
                .note("unknown", listed(held.keys().map(|name| &**name)))
                .note("inputs", listed(ports.iter().map(|port| &*port.name)))
        };
        let tensors: Vec<_> = ports.iter().map(|port| held.remove(&port.name)).collect();
        if !held.is_empty() {
            return located(Err(unknown(&held)));
        }
        let declare =
            |again: &Again<'_>, place: usize, Port { name, ty }: &Port| match tensors[place] {
                Some(tensor) => again.trace.value(again.trace.builder.constant(tensor.0.clone())),
                None => again.input(name, ty.clone()),
            };
        let (inputs, given): (Vec<_>, Vec<_>) = (ports.iter().zip(&tensors))
            .filter_map(|(port, x)| x.map(|x| (port.clone(), (x.dtype(), x.0.shape()))))
            .unzip();
        // Weights that do not fit are refused as the program is recorded on them.
        let sizes = Signature { inputs, ..Signature::default() }.solve(&given).unwrap_or_default();
        self.again(Location::caller(), &sizes, declare, |again| {
            let outputs = again.run(&[], &[]);
            again.outputs(None, &outputs);
            Ok(())
        })
    }

    /// The program with what `rule` gives, if anything, in place of each operation, inside loops and
    /// branches too. It gets the operation and its operands, already rewritten, and keeps the types.
    ///
    /// ```
    /// use lawgrad_ops::{trace, ty};
    ///
    /// let traced = trace(ty("f32[n]")?, |x| x.exp().log())?;
    /// let simpler = traced.program().rewrite(|call, operands| {
    ///     let (inner, x) = operands.first()?.made_by()?;
    ///     (call.name() == "log" && inner.name() == "exp").then_some(x)
    /// })?;
    /// assert_eq!(simpler.graph().nodes().len(), 1);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    #[track_caller]
    pub fn rewrite(&self, rule: impl Fn(Call<'_>, &[Value]) -> Option<Vec<Value>>) -> Result<Self> {
        self.over(&[], |again, _| {
            let trace = again.trace;
            let replace = |call: Call<'_>, operands: &[Term<'_>]| {
                let operands: Vec<_> = operands.iter().map(|&term| trace.value(term)).collect();
                rule(call, &operands).map(|results| trace.terms(&results))
            };
            let mut results = self.record(
                trace,
                Inlining::replacing(&replace),
                &[&*again.state, &again.inputs].concat(),
            );
            again.outputs(None, &results.split_off(again.state.len()));
            again.new_state = Some(results);
            Ok(())
        })
    }
}

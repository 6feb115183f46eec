//! `vmap` against a loop over the examples.

use lawgrad_laws::{Check, Law, Source, ensure};
use lawgrad_ops::{Result, Tensor, Tree, Type, Value, eager, vjp, vmap};

use crate::{
    comparison::{near, same_bits},
    derivatives::{DOUBLE, TAME},
    draw::{Draw, Mode},
    model::{Array, tensors},
    programs::FAULTS,
    recipe::{Recipe, Style},
    rows,
    table::{Case, compiled, for_each},
};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        for_each(
            (
                "vmap_is_loop",
                "Mapped over any of its operands on any axes, an operation gives each example the \
                 bits that it gets alone, and so does its gradient.",
            ),
            rows::all(),
            10,
            |source, row, turn| {
                let mode = if turn % 2 == 0 { TAME } else { Mode::default() };
                let Case { operands, operation, .. } = row.case(source, mode, turn / 2);
                is_loop(source, &operands, |x| with_gradients(&x, |x| operation.on_values(x)))
            },
        ),
        for_each(
            (
                "vmap_gradient_is_loop",
                "In f64, the gradient of a mapped operation is that of the loop, within rounding.",
            ),
            rows::all(),
            6,
            |source, row, turn| {
                let Case { operands, operation, .. } = row.case(source, DOUBLE, turn);
                gradient_is_loop(source, &operands, |x| operation.on_values(&x))
            },
        ),
        Law::sampled(
            "program_vmap_is_loop",
            "A mapped program, control flow and gradients included, gives each example its own bits.",
            |source| {
                let recipe = Recipe::draw(source, Style::default());
                let Some(operands) = recipe.operands(source)? else { return Ok(()) };
                is_loop(source, &operands, |x| recipe.on_values(&x))
            },
        ),
        Law::sampled(
            "program_vmap_gradient_is_loop",
            "In f64, the gradient of a mapped program is that of the loop, within rounding.",
            |source| {
                let recipe = Recipe::draw(source, Style { double: true, ..Style::default() });
                let Some(operands) = recipe.operands(source)? else { return Ok(()) };
                gradient_is_loop(source, &operands, |x| recipe.on_values(&x))
            },
        ),
    ]
}

/// The results of `function`, and the gradient of half the sum of their squares.
fn with_gradients(x: &Vec<Value>, function: impl Fn(&Vec<Value>) -> Vec<Value>) -> Vec<Value> {
    let (results, gradients) = vjp(x, &function(x), function);
    [results, gradients].concat()
}

/// A batch of examples like some operands.
#[derive(Debug)]
struct Batch {
    /// Where each operand has the examples, unless they share it.
    axes: Vec<Option<isize>>,
    examples: Vec<Vec<Array>>,
}

impl Batch {
    /// `None` if there is nothing to map, or no room for more axes.
    fn draw(source: &mut Source, operands: &[Array]) -> Option<Self> {
        let first = source.int(0..operands.len().max(1));
        operands.get(first).filter(|_| operands.iter().all(|x| x.rank() < 7))?;
        let axes = operands.iter().enumerate().map(|(index, x)| {
            let rank = x.rank() as isize;
            (index == first || source.bool()).then(|| source.int(-rank - 1..=rank))
        });
        let axes: Vec<_> = axes.collect();
        // Scaling keeps a matrix definite, and reversing keeps indices in range.
        let vary = |example: usize, x: &Array| match x.dtype.is_float() {
            true => x.map(|x| x.real() * [1.0, 0.75, 0.375][example]),
            false if example == 1 => {
                Array { cells: x.cells.iter().rev().copied().collect(), ..x.clone() }
            }
            false => x.clone(),
        };
        let example = |example| {
            operands.iter().zip(&axes).map(move |(x, axis)| vary(axis.map_or(0, |_| example), x))
        };
        let examples = (0..source.int(1..=3)).map(|index| example(index).collect()).collect();
        Some(source.note("batch", Self { axes, examples }))
    }

    fn operands(&self) -> Result<Vec<Tensor>> {
        let each = self.axes.iter().enumerate().map(|(index, axis)| {
            let parts = Vec::from_iter(self.examples.iter().map(|example| example[index].tensor()));
            axis.map_or(Ok(parts[0].clone()), |axis| Tensor::stack(&parts, axis))
        });
        each.collect()
    }

    /// The types of `operands`, with a symbol for the number of examples.
    fn types(&self, operands: &Vec<Tensor>) -> Result<Vec<Type>> {
        let each = operands.types().into_iter().zip(&self.axes).map(|(ty, axis)| {
            let mut sizes = ty.shape.dims().to_vec();
            if let Some(axis) = axis {
                sizes[axis.rem_euclid(ty.shape.rank() as isize) as usize] = "batch".parse()?;
            }
            Ok(Type::new(ty.dtype, lawgrad_ops::Shape::new(&sizes)?))
        });
        each.collect()
    }

    fn looped(&self, x: &[Value], function: impl Fn(Vec<Value>) -> Vec<Value>) -> Vec<Value> {
        let example = |at: usize| {
            x.iter()
                .zip(&self.axes)
                .map(move |(&x, axis)| axis.map_or(x, |axis| x.select(axis, at)))
        };
        let results =
            Vec::from_iter((0..self.examples.len()).map(|at| function(example(at).collect())));
        let stacked =
            |index: usize| Value::stack(&Vec::from_iter(results.iter().map(|each| each[index])), 0);
        (0..results[0].len()).map(stacked).collect()
    }
}

fn is_loop(
    source: &mut Source,
    operands: &[Array],
    function: impl Fn(Vec<Value>) -> Vec<Value>,
) -> Check {
    let Some(batch) = Batch::draw(source, operands) else { return Ok(()) };
    let (x, mapped) = (batch.operands()?, |x: Vec<Value>| vmap(&x, &batch.axes[..], &function));
    let found = [eager(&x, mapped), compiled(&x, batch.types(&x)?, mapped)];
    match eager(&x, |x| batch.looped(&x, &function)) {
        Ok(expected) => found.into_iter().try_for_each(|found| same_bits(&found?, &expected)),
        Err(error) => {
            let alike = |code| {
                code == error.code()
                    || [code, error.code()].iter().all(|code| FAULTS.contains(code))
            };
            ensure!(
                found[0].as_ref().is_err_and(|found| alike(found.code())),
                "{found:?} is not {error}"
            );
            Ok(())
        }
    }
}

fn gradient_is_loop(
    source: &mut Source,
    operands: &[Array],
    function: impl Fn(Vec<Value>) -> Vec<Value>,
) -> Check {
    let Some(batch) = Batch::draw(source, operands) else { return Ok(()) };
    let x = batch.operands()?;
    let Ok(results) = eager(&x, |x| batch.looped(&x, &function)) else { return Ok(()) };
    let mut draw = Draw::new(source, TAME, None);
    let u = tensors(&Vec::from_iter(results.iter().map(|y| draw.array(y.dtype(), y.shape()))));
    let [found, expected] = [true, false].map(|mapped| {
        let run = |x: &Vec<Value>| {
            if mapped { vmap(x, &batch.axes[..], &function) } else { batch.looped(x, &function) }
        };
        eager(&(&x, &u), |(x, u)| vjp(&x, &u, run).1)
    });
    let expected = expected?;
    // Where terms are infinite, the order of a sum decides more than its rounding.
    if expected.iter().all(|x| Array::of(x).values().all(|x| x.real().abs() < 1e3)) {
        near(&found?, &expected)?;
    }
    Ok(())
}

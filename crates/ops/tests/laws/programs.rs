//! The laws of whole programs, on random ones.

use std::collections::HashMap;

use lawgrad_compiler::{Cell, Home, Plan, Rewrite, simplify};
use lawgrad_cpu::{Executable, evaluate, evaluate_all};
use lawgrad_ir::{Builder, Inlining, Op, Program};
use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_ops::{Compiled, Device, Expr, HostTensor, Mutable, Result, Tensor, Tree, Type, ty};

use crate::{
    comparison::{same_bits, same_outcome},
    draw::{ANY, Scale},
    model::{Array, host, tensors},
    recipe::{Arguments, Recipe, Sizes, Style, Tensors, assignment},
    same_bits::{on_any_simd, on_any_threads},
    table::for_each,
};

/// The errors that data can cause: an index, a label or a divisor.
pub(crate) const FAULTS: [u16; 3] = [20, 108, 109];

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "typing_sound",
            "At any admitted sizes a program runs and each value has its inferred type; other sizes \
             are refused.",
            typing_sound,
        ),
        Law::sampled(
            "typing_agrees_with_eager",
            "At fixed sizes, tracing and eager calls give the same types or the same error.",
            typing_agrees_with_eager,
        ),
        for_each(
            ("rewrite_preserves_bits", "Each named rewrite keeps a program's signature and bits."),
            Rewrite::ALL.to_vec(),
            100,
            |source, &rewrite, _| rewrite_preserves_bits(source, rewrite),
        ),
        Law::sampled(
            "type_print_parse",
            "Every type in a program parses from its text.",
            |source| {
                let traced = Recipe::draw(source, Style::default()).trace()?;
                let graph = traced.program().graph();
                for var in graph.nodes().iter().flat_map(|node| node.results()) {
                    let typed = Type { dtype: source.pick(ANY), ..graph.ty(var).clone() };
                    ensure_eq!(ty(&typed.to_string())?, typed);
                }
                Ok(())
            },
        )
        .share(0.5),
        on_trial(
            (
                "call_is_inline",
                "A finished program, recorded again at fixed sizes or under other symbols, gives \
                 the same bits.",
            ),
            Scale::Small,
            call_is_inline,
        ),
        Law::sampled(
            "run_retains_inputs",
            "No run changes its inputs or a clone of its state, and a failed run changes no state \
             and no later run.",
            run_retains_inputs,
        ),
        Law::sampled(
            "memory_plan_disjoint",
            "No step overwrites a value that is still needed, or state before a step that can fail.",
            |source| {
                let fallible = source.bool();
                let traced =
                    Recipe::draw(source, Style { fallible, ..Style::default() }).trace()?;
                let executable = Executable::compile(traced.program())?;
                memory_plan_disjoint(source.note("plan", executable.plan()))
            },
        ),
        Law::sampled(
            "program_compiled_equals_eager",
            "A program compiled for all sizes gives the bits of eager calls, run after run.",
            compiled_equals_eager,
        )
        .share(3.0),
        on_trial(
            ("program_thread_invariant", "A program gives the same bits on 1, 2 and 3 threads."),
            Scale::Threads,
            |_, trial| on_any_threads(|| trial.run(trial.arguments())),
        )
        .share(0.15),
        on_trial(
            ("program_simd_invariant", "A program gives the same bits at every SIMD level."),
            Scale::Blocks,
            |_, trial| on_any_simd(|| trial.run(trial.arguments())),
        )
        .share(0.5),
        on_trial(
            ("program_layout_invariant", "A program gives the same bits on views as on copies."),
            Scale::Blocks,
            |source, trial| {
                let [state, inputs] = [&trial.data.0, &trial.data.1]
                    .map(|arrays| arrays.iter().map(|x| x.view(source)).collect());
                same_outcome(&trial.run((state, inputs)), &trial.run(trial.arguments()))
            },
        )
        .share(0.5),
        Law::sampled(
            "program_batch_invariant",
            "A program of independent rows gives a row the same bits in any batch.",
            batch_invariant,
        )
        .share(0.5),
        on_trial(
            ("program_primal_unchanged", "A program's outputs have the same bits under `vjp`."),
            Scale::Blocks,
            primal_unchanged,
        )
        .share(0.5),
    ]
}

/// A compiled program, with data at sizes that it admits.
struct Trial {
    recipe: Recipe,
    program: Program,
    compiled: Compiled<Tensors, Tensors, Mutable<Tensors>>,
    sizes: Sizes,
    data: Arguments<Array>,
}

impl Trial {
    /// `None` in the rare case that the program admits none of the sizes tried.
    fn draw(source: &mut Source, style: Style) -> Check<Option<Self>> {
        let recipe = Recipe::draw(source, style);
        let traced = recipe.trace()?;
        let (program, compiled) = (Program::clone(traced.program()), traced.compile(Device::Cpu)?);
        source.note("plan", format_args!("\n{compiled}"));
        let tried = [recipe.sizes, recipe.sizes.map(|size| size.max(4))];
        let mut admitted = tried.into_iter().filter(|&sizes| admits(&program, sizes));
        let found = admitted.find_map(|sizes| Some((sizes, recipe.data(source, sizes, false)?)));
        source.note("sizes, data", &found);
        Ok(found.map(|(sizes, data)| Self { recipe, program, compiled, sizes, data }))
    }

    fn arguments(&self) -> Arguments<Tensor> {
        (tensors(&self.data.0), tensors(&self.data.1))
    }

    /// The new state and then the outputs.
    fn run(&self, (mut state, inputs): Arguments<Tensor>) -> Result<Vec<Tensor>> {
        let outputs = self.compiled.run(&mut state, &inputs)?;
        Ok([state, outputs].concat())
    }
}

fn admits(program: &Program, sizes: Sizes) -> bool {
    program.signature().requirements.check(assignment(sizes)).is_ok()
}

fn on_trial(
    (name, statement): (&'static str, &'static str),
    scale: Scale,
    check: fn(&mut Source, Trial) -> Check,
) -> Law {
    Law::sampled(name, statement, move |source| {
        let trial = Trial::draw(source, Style { scale, ..Style::default() })?;
        trial.map_or(Ok(()), |trial| check(source, trial))
    })
}

/// As [`same_outcome`], but of several faults in the data either may be the one reported.
#[track_caller]
fn same_or_faulty(found: &Result<Vec<Tensor>>, expected: &Result<Vec<Tensor>>) -> Check {
    let faulty = |outcome: &Result<_>| outcome.as_ref().is_err_and(|e| FAULTS.contains(&e.code()));
    if faulty(found) && faulty(expected) {
        return Ok(());
    }
    same_bits(&found.clone()?, &expected.clone()?)
}

/// The results of `program`, node by node. Fails if a value does not have its type.
fn interpret(
    program: &Program,
    sizes: Sizes,
    (state, inputs): &Arguments<Tensor>,
) -> Check<Result<Vec<Tensor>>> {
    let arguments = program.arguments().iter().copied().zip(state.iter().chain(inputs).map(host));
    let mut values: HashMap<_, HostTensor> = arguments.collect();
    for node in program.graph().nodes() {
        let operands = Vec::from_iter(node.args.iter().map(|var| &values[var]));
        let results = match &node.op {
            Op::Input => vec![values[&node.result()].clone()],
            Op::Constant(tensor) => vec![tensor.clone()],
            Op::Apply(primitive) => {
                match evaluate_all(&primitive.at(assignment(sizes))?, &operands) {
                    Ok(results) => results.into_vec(),
                    Err(error) => return Ok(Err(error)),
                }
            }
        };
        for (var, value) in node.results().zip(results) {
            let Type { dtype, shape, .. } = program.graph().ty(var);
            ensure_eq!(
                (value.dtype(), value.shape()),
                (*dtype, &shape.evaluate(assignment(sizes))?)
            );
            values.insert(var, value);
        }
    }
    Ok(Ok(program.results().iter().map(|var| values[var].clone().into()).collect()))
}

fn typing_sound(source: &mut Source) -> Check {
    let Some(trial) = Trial::draw(source, Style::default())? else { return Ok(()) };
    for _ in 0..4 {
        let sizes = [(); 2].map(|()| source.int(0..=4));
        let Some(data) = trial.recipe.data(source, sizes, false) else { continue };
        source.note("sizes, data", (sizes, &data));
        let arguments = (tensors(&data.0), tensors(&data.1));
        let outcome = trial.run(arguments.clone());
        if admits(&trial.program, sizes) {
            same_or_faulty(&outcome, &interpret(&trial.program, sizes, &arguments)?)?;
        } else {
            ensure_eq!(outcome.err().map(|error| error.code()), Some(37));
        }
    }
    Ok(())
}

fn typing_agrees_with_eager(source: &mut Source) -> Check {
    let recipe = Recipe::draw(source, Style { careless: true, ..Style::default() });
    let (state, inputs) = recipe.data(source, recipe.sizes, false).ok_or("a size is negative")?;
    match (recipe.eagerly(&(tensors(&state), tensors(&inputs))), recipe.trace()) {
        (Ok(results), traced) => {
            let signature = traced?.signature().clone();
            let types = signature.state.into_iter().chain(signature.outputs).map(|port| port.ty);
            ensure_eq!(results.types(), Vec::from_iter(types));
        }
        (Err(eager), Err(traced)) if eager == traced => {}
        (Err(eager), traced) => ensure!(FAULTS.contains(&eager.code()), "{eager}\n{traced:?}"),
    }
    Ok(())
}

fn rewrite_preserves_bits(source: &mut Source, rewrite: Rewrite) -> Check {
    let Some(trial) = Trial::draw(source, Style::default())? else { return Ok(()) };
    let rewritten = simplify(&trial.program, &[rewrite], &|op, x| evaluate(op, x).ok())?;
    ensure_eq!(rewritten.signature(), trial.program.signature());
    let run = |program| interpret(program, trial.sizes, &trial.arguments());
    same_or_faulty(&run(&rewritten)?, &run(&trial.program)?)
}

fn call_is_inline(source: &mut Source, trial: Trial) -> Check {
    // The symbols trade names, or become numbers.
    let sizes: [Expr; 2] = match source.bool() {
        true => [Expr::symbol("m")?, Expr::symbol("n")?],
        false => trial.sizes.map(Expr::from),
    };
    let builder = Builder::new();
    let types = trial.program.argument_types();
    let types =
        types.map(|ty| ty.substitute(|x| Some(sizes[usize::from(x.name() == "m")].clone())));
    let arguments: Vec<_> = types.map(|ty| Ok(builder.input("", ty?))).collect::<Result<_>>()?;
    Inlining::default()
        .call(&builder, &trial.program, &arguments)
        .into_iter()
        .for_each(|y| builder.output("", y));
    let (state, inputs) = trial.arguments();
    let mut tensors = state.iter().chain(&inputs).map(host).collect();
    let outcome = Executable::compile(&builder.finish()?)?.run(&mut tensors);
    let found = outcome.map(|()| tensors.into_iter().map(Tensor::from).collect());
    same_or_faulty(&found, &trial.run((state, inputs)))
}

fn run_retains_inputs(source: &mut Source) -> Check {
    let style = Style { fallible: true, ..Style::default() };
    let Some(trial) = Trial::draw(source, style)? else { return Ok(()) };
    let data = trial.recipe.data(source, trial.sizes, true).ok_or("a size is negative")?;
    source.note("faulty data", &data);
    let (mut state, inputs) = (tensors(&data.0), tensors(&data.1));
    let clones = source.bool().then(|| state.clone());
    if trial.compiled.run(&mut state, &inputs).is_err() {
        same_bits(&state, &tensors(&data.0))?;
    }
    same_bits(&inputs, &tensors(&data.1))?;
    clones.map_or(Ok(()), |clones| same_bits(&clones, &tensors(&data.0)))?;
    same_or_faulty(&trial.run(trial.arguments()), &trial.recipe.eagerly(&trial.arguments()))
}

/// Plays the plan on memory that remembers only which buffer was last written to each place.
fn memory_plan_disjoint(plan: &Plan) -> Check {
    let place = |buffer: usize| match plan.buffers[buffer].home {
        Home::Argument(index) => ("argument", index),
        Home::Slot(slot) => ("slot", slot),
        Home::Constant(_) | Home::Fresh => ("own", buffer),
    };
    let (state, inputs) = (plan.signature.state.len(), plan.signature.inputs.len());
    let is_given =
        |&id: &usize| id < state + inputs || matches!(plan.buffers[id].home, Home::Constant(_));
    let given = (0..plan.buffers.len()).filter(is_given);
    let mut tenants: HashMap<_, _> = given.map(|buffer| (place(buffer), buffer)).collect();
    let mut has_written_state = false;
    for (index, step) in plan.steps.iter().enumerate() {
        for (_, cell) in step.work.body().into_iter().flat_map(|body| &body.cells) {
            if let Cell::Previous(output) = *cell {
                let place = place(step.writes[output]);
                ensure_eq!(tenants.get(&place), Some(&place.1), "step {index} needs the old state");
            }
        }
        for &buffer in &step.writes {
            if let Home::Argument(argument) = plan.buffers[buffer].home {
                ensure!(argument < state, "step {index} writes an input");
                has_written_state = true;
            }
            tenants.insert(place(buffer), buffer);
        }
        // After the writes, since a step may write before it has read everything.
        for buffer in step.work.reads().map(|view| view.buffer).chain(step.writes.iter().copied()) {
            ensure_eq!(
                tenants.get(&place(buffer)),
                Some(&buffer),
                "step {index} has lost a buffer"
            );
        }
        ensure!(!(step.can_fail && has_written_state), "step {index} can fail too late");
    }
    for view in &plan.results {
        ensure!(place(view.buffer).0 != "slot", "a result lies in working memory");
        ensure_eq!(tenants.get(&place(view.buffer)), Some(&view.buffer), "a result is lost");
    }
    Ok(())
}

fn compiled_equals_eager(source: &mut Source) -> Check {
    let scale = source.pick(&[Scale::Small, Scale::Small, Scale::Blocks]);
    let Some(trial) = Trial::draw(source, Style { scale, ..Style::default() })? else {
        return Ok(());
    };
    let (mut state, mut inputs) = trial.arguments();
    // One tensor may be given as state and as an input.
    for input in &mut inputs {
        let twin = state.iter().find(|x| x.ty() == input.ty() && x.dtype().is_float());
        *input = twin.filter(|_| source.chance(0.2)).unwrap_or(input).clone();
    }
    let copies = |list: &[Tensor]| tensors(&Vec::from_iter(list.iter().map(Array::of)));
    let mut earlier = Vec::new();
    for _ in 0..2 {
        let expected = trial.recipe.eagerly(&(copies(&state), copies(&inputs)));
        let outputs = trial.compiled.run(&mut state, &inputs);
        same_or_faulty(
            &outputs.clone().map(|outputs| [state.clone(), outputs].concat()),
            &expected,
        )?;
        earlier.extend(outputs.map(|outputs| (copies(&outputs), outputs)));
    }
    earlier.iter().try_for_each(|(then, now)| same_bits(now, then))
}

fn batch_invariant(source: &mut Source) -> Check {
    let style = Style { scale: Scale::Blocks, rowwise: true, ..Style::default() };
    let Some(trial) = Trial::draw(source, style)? else { return Ok(()) };
    let Ok(whole) = trial.run(trial.arguments()) else { return Ok(()) };
    let picked = source.vec(0..=trial.sizes[0].min(7), |source| source.int(0..trial.sizes[0]));
    source.note("rows", &picked);
    let rows = |(x, port): (Array, &lawgrad_ir::Port)| {
        let batched = port.ty.shape.dims().first().is_some_and(|size| size.to_string() == "n");
        if batched { x.take(0, &picked) } else { x }.tensor()
    };
    let signature = trial.program.signature();
    let inputs = trial.data.1.iter().cloned().zip(&signature.inputs).map(rows).collect();
    let expected = Vec::from_iter(whole.iter().map(Array::of).zip(&signature.outputs).map(rows));
    same_bits(&trial.run((Vec::new(), inputs))?, &expected)
}

fn primal_unchanged(_: &mut Source, mut trial: Trial) -> Check {
    let (state, inputs) = trial.arguments();
    let [plain, trained] = [false, true].map(|trains| {
        trial.recipe.trains = trains;
        let mut outputs =
            trial.recipe.trace()?.compile(Device::Cpu)?.run(&mut state.clone(), &inputs)?;
        outputs.truncate(outputs.len() - if trains { inputs.len() } else { 0 });
        Ok(outputs)
    });
    same_or_faulty(&trained, &plain)
}

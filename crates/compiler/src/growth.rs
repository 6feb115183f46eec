//! State that grows in place.
//!
//! A piece of state whose new value is itself with more after it is stored with that axis outermost.
//! The old elements are then the start of the new ones, and a run only writes after them. Until it
//! succeeds, nobody sees what it wrote.

use std::{cell::RefCell, collections::HashMap};

use lawgrad_ir::{Builder, Call, Inlining, Port, Primitive, Program, Result, Term, Type};
use lawgrad_shape::Permutation;

use crate::{Home, Plan, Work};

/// For each piece of state that grows, its index and the order in which its axes are stored.
pub type Growth = Vec<(usize, Permutation)>;

/// `program` with the growing axis first in each piece of state that has one, if any has.
pub fn growing_axes_first(program: &Program) -> Result<Option<(Program, Growth)>> {
    let (signature, mut orders) = (program.signature(), Vec::new());
    let states = program.arguments().iter().zip(program.results()).zip(&signature.state);
    for (index, ((&old, &new), port)) in states.enumerate() {
        if let Some(axis) = program.graph().appended(old, new) {
            let others = (0..port.ty.shape.rank()).filter(|&other| other != axis);
            let axes: Vec<_> = [axis].into_iter().chain(others).map(|axis| axis as isize).collect();
            orders.push((index, Permutation::new(&axes, axes.len())?));
        }
    }
    if orders.is_empty() {
        return Ok(None);
    }
    let builder = Builder::new();
    builder.require(|known| known.clone_from(&signature.requirements));
    // For each value that grows, what is stored for it, the order of that, and its parts.
    let (grown, mut arguments) = (RefCell::new(HashMap::new()), Vec::new());
    for (index, Port { name, ty }) in signature.state.iter().enumerate() {
        let Some(&(_, order)) = orders.iter().find(|order| order.0 == index) else {
            arguments.push(builder.state(name, ty.clone()));
            continue;
        };
        let stored = builder.state(name, Type::new(ty.dtype, ty.shape.permute(&order)?));
        arguments.push(stored.permute(order.inverse()));
        grown.borrow_mut().insert(arguments[index].var(), (stored, order, vec![stored]));
    }
    arguments
        .extend(signature.inputs.iter().map(|port| builder.input(&port.name, port.ty.clone())));
    let append = |call: Call<'_>, x: &[Term<'_>]| {
        let &Primitive::Concat(axis) = call.primitive()? else { return None };
        let (_, order, mut parts) = grown.borrow().get(&x[0].var())?.clone();
        order.iter().next().filter(|&first| first == axis)?;
        parts.extend(x[1..].iter().filter_map(|x| Some(builder.term(x.var()?).permute(order))));
        let stored = builder.apply(Primitive::Concat(0), &parts)[0];
        let result = stored.permute(order.inverse());
        grown.borrow_mut().insert(result.var(), (stored, order, parts));
        Some(vec![result])
    };
    let mut state = Inlining::replacing(&append).inline(&builder, program, &arguments);
    let outputs = state.split_off(signature.state.len());
    for &(index, _) in &orders {
        state[index] =
            grown.borrow().get(&state[index].var()).map_or(state[index], |known| known.0);
    }
    state.into_iter().for_each(|new| builder.update(new));
    outputs
        .iter()
        .zip(&signature.outputs)
        .for_each(|(&term, port)| builder.output(&port.name, term));
    Ok(Some((builder.finish()?, orders)))
}

/// Makes each step that appends to the first axis of a piece of state write after its old elements.
pub(crate) fn append_in_place(plan: &mut Plan) {
    for index in 0..plan.steps.len() {
        let step = &plan.steps[index];
        let Work::Call(Primitive::Concat(0), parts) = &step.work else { continue };
        // The buffer of a piece of state has the same index as it does.
        let (state, new) = (parts[0].buffer, step.writes[0]);
        let result = plan.results[..plan.signature.state.len()].get(state);
        let is_new_value = result.is_some_and(|view| view.buffer == new && plan.is_whole(view));
        let is_apart = parts[1..].iter().all(|view| view.buffer != state);
        if is_new_value && is_apart && plan.is_whole(&parts[0]) {
            plan.steps[index].work = Work::Append(parts[1..].to_vec());
            plan.buffers[new].home = Home::Argument(state);
        }
    }
}

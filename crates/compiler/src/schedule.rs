//! Orders the steps so that state is updated in place, and a failed run has written none of it.
//!
//! A step may overwrite a piece of state once every other reader of the old value, and every step
//! that can fail, has run. It then runs at once, while its operands are in cache. Where the data flow
//! forbids that order, the step writes fresh memory, which replaces the state when the run succeeds.

use std::{collections::BTreeSet, mem};

use smallvec::SmallVec;

use crate::{Cell, Home, Plan, Work};

/// A step's output, by position, and the piece of state that it could overwrite.
type Updates = SmallVec<[(usize, usize); 3]>;

/// The readers of an operand that are looked at, which keeps the search linear.
const NEAR: usize = 8;

pub(crate) fn schedule(plan: &mut Plan) {
    let count = plan.steps.len();
    let mut readers = vec![Vec::new(); plan.buffers.len()];
    let mut writer = vec![None; plan.buffers.len()];
    for (index, step) in plan.steps.iter().enumerate() {
        step.work.reads().for_each(|view| readers[view.buffer].push(index));
        step.writes.iter().for_each(|&buffer| writer[buffer] = Some(index));
    }
    let mut updates = candidates(plan, &writer);

    // What each step waits for: its operands, and to work in place, other readers of the old values.
    let made =
        |index: usize| plan.steps[index].work.reads().filter(|view| writer[view.buffer].is_some());
    let mut operands: Vec<usize> = (0..count).map(|index| made(index).count()).collect();
    // An effect also waits for the one before.
    let effects: Vec<_> = (0..count).filter(|&index| plan.steps[index].work.has_effect()).collect();
    effects.iter().skip(1).for_each(|&index| operands[index] += 1);
    let mut effects = effects.iter().skip(1);
    let mut rivals = vec![0usize; count];
    let mut updater = vec![None; plan.buffers.len()];
    for (index, updates) in updates.iter().enumerate() {
        for &(_, state) in updates {
            updater[state] = Some(index);
            rivals[index] += readers[state].iter().filter(|&&reader| reader != index).count();
        }
    }
    let mut fallible = plan.steps.iter().filter(|step| step.can_fail).count();

    // Steps whose operands are made: plain ones, updates that must wait, and updates that need not.
    let (mut plain, mut waiting, mut urgent) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut ready: Vec<usize> = (0..count).filter(|&index| operands[index] == 0).collect();
    let mut order = Vec::with_capacity(count);
    while order.len() < count {
        for index in ready.drain(..) {
            match (updates[index].is_empty(), fallible + rivals[index]) {
                (true, _) => plain.insert(index),
                (_, 0) => urgent.insert(index),
                _ => waiting.insert(index),
            };
        }
        // A weight's update sweeps the cache, so the sum that is its bias's gradient goes first.
        let operands_of = |&update: &usize| plan.steps[update].work.operands();
        let beside = urgent.last().into_iter().flat_map(operands_of);
        let sum = beside.flat_map(|view| readers[view.buffer].iter().take(NEAR)).find(|reader| {
            matches!(plan.steps[**reader].work, Work::Reduce(..)) && plain.contains(reader)
        });
        let next = sum.and_then(|sum| plain.take(sum)).or_else(|| urgent.pop_last());
        let next = next.or_else(|| plain.pop_first()).unwrap_or_else(|| {
            let stuck = waiting.pop_first().expect("the steps have no cycle");
            updates[stuck].clear();
            stuck
        });
        order.push(next);
        let step = &plan.steps[next];
        let next_effect = step.work.has_effect().then(|| effects.next()).flatten();
        for &reader in step.writes.iter().flat_map(|&buffer| &readers[buffer]).chain(next_effect) {
            operands[reader] -= 1;
            ready.extend((operands[reader] == 0).then_some(reader));
        }
        for other in
            step.work.reads().filter_map(|view| updater[view.buffer]).filter(|&other| other != next)
        {
            rivals[other] -= 1;
            ready.extend(waiting.take(&other));
        }
        fallible -= usize::from(step.can_fail);
        if step.can_fail && fallible == 0 {
            ready.extend(mem::take(&mut waiting));
        }
    }

    for (index, updates) in updates.iter().enumerate() {
        updates.iter().for_each(|&(output, state)| overwrite(plan, index, output, state));
    }
    let mut steps: Vec<_> = mem::take(&mut plan.steps).into_iter().map(Some).collect();
    plan.steps = order.into_iter().filter_map(|index| steps[index].take()).collect();
}

/// For each step, the state that it could overwrite if it ran late enough.
fn candidates(plan: &Plan, writer: &[Option<usize>]) -> Vec<Updates> {
    let mut updates = vec![Updates::new(); plan.steps.len()];
    let mut kept = vec![false; plan.buffers.len()];
    plan.results.iter().for_each(|view| kept[view.buffer] = true);
    // The buffer of a piece of state has the same index as it does.
    for (state, new) in plan.results[..plan.signature.state.len()].iter().enumerate() {
        let Some(index) = writer[new.buffer].filter(|_| !kept[state] && plan.is_whole(new)) else {
            continue;
        };
        let step = &plan.steps[index];
        let (Work::Map(body) | Work::Matmul(_, body)) = &step.work else { continue };
        let aligned = plan.buffers[state].ty == plan.buffers[new.buffer].ty
            && step.work.operands().iter().all(|view| view.buffer != state)
            && body.inputs.iter().all(|view| view.buffer != state || plan.is_whole(view));
        let output = step.writes.iter().position(|&buffer| buffer == new.buffer);
        let free = |output: &usize| updates[index].iter().all(|update| update.0 != *output);
        if let Some(output) = output.filter(free).filter(|_| aligned && !step.can_fail) {
            updates[index].push((output, state));
        }
    }
    updates
}

/// Makes output number `output` of step `index` overwrite `state`.
fn overwrite(plan: &mut Plan, index: usize, output: usize, state: usize) {
    let step = &mut plan.steps[index];
    plan.buffers[step.writes[output]].home = Home::Argument(state);
    let (Work::Map(body) | Work::Matmul(_, body)) = &mut step.work else { return };
    while let Some(old) = body.inputs.iter().position(|view| view.buffer == state) {
        body.inputs.remove(old);
        for (_, cell) in &mut body.cells {
            match cell {
                Cell::Input(input) if *input == old => *cell = Cell::Previous(output),
                Cell::Input(input) if *input > old => *input -= 1,
                _ => {}
            }
        }
    }
}

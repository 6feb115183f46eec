//! Turns a formula into instructions that each cover one strip.

use std::array;

use lawgrad_shape::{Layout, Shape};
use lawgrad_storage::{DType, Scalar};
use smallvec::SmallVec;

use super::{
    biased,
    chain::{self, Link, Step},
    formula::{Cell, Formula, MAX_OUTPUTS, Origin},
    strip::{StripFn, UNCHANGED},
    walk::Walk,
};
use crate::{Error, footprint::Footprint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Input(usize),
    Product,
    Temporary(usize),
    Output(usize),
}

/// Where a strip is, and the bytes in each of its elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) place: Place,
    pub(super) width: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Call(StripFn),
    Chain(Vec<Link>),
}

#[derive(Clone, Debug)]
pub(super) struct Instruction {
    pub(super) action: Action,
    pub(super) args: SmallVec<[Operand; 3]>,
    pub(super) target: Operand,
}

/// A [`Formula`] made ready to run, at any size and layout.
#[derive(Clone, Debug)]
pub struct Code {
    pub(crate) formula: Formula,
    pub(super) instructions: Vec<Instruction>,
    /// What the first temporaries hold throughout.
    pub(super) constants: SmallVec<[Scalar; 2]>,
    pub(super) temporaries: usize,
    cost: usize,
}

/// An instruction whose operands have no places yet.
struct Draft {
    action: Action,
    args: SmallVec<[Cell; 3]>,
    result: Cell,
}

impl Code {
    /// Assembles `formula`.
    pub fn new(formula: Formula) -> Self {
        let drafts = drafts(&formula);
        let mut places: SmallVec<[_; 8]> = (formula.cells.iter())
            .map(|(_, origin)| match *origin {
                Origin::Input(index) => Some(Place::Input(index)),
                Origin::Product => Some(Place::Product),
                _ => None,
            })
            .collect();
        let mut reads: SmallVec<[usize; 8]> = smallvec::smallvec![0; places.len()];
        let mut constants = SmallVec::new();
        for &Cell(cell) in drafts.iter().flat_map(|draft| &draft.args).chain(&formula.outputs) {
            reads[cell] += 1;
            if let (None, Origin::Constant(value)) = (places[cell], &formula.cells[cell].1) {
                places[cell] = Some(Place::Temporary(constants.len()));
                constants.push(*value);
            }
        }
        let mut temporaries = constants.len();
        let mut free = Vec::new();
        let operand = |cell, place| Operand { place, width: formula.dtype(cell).size() };
        let copy = |cell, from, to| Instruction {
            action: Action::Call(UNCHANGED),
            args: [operand(cell, from)][..].into(),
            target: operand(cell, to),
        };
        let mut instructions = Vec::new();
        for (cell, (_, origin)) in formula.cells.iter().enumerate() {
            if let Origin::Previous(output) = *origin {
                let saved = Place::Temporary(temporaries);
                instructions.push(copy(Cell(cell), Place::Output(output), saved));
                places[cell] = Some(saved);
                temporaries += 1;
            }
        }
        let place_of = |places: &[Option<Place>], cell: Cell| {
            places[cell.0].expect("a cell is made before it is used")
        };
        for Draft { action, args, result } in drafts {
            let target = match formula.outputs.iter().position(|&output| output == result) {
                Some(output) => Place::Output(output),
                None => Place::Temporary(free.pop().unwrap_or_else(|| {
                    temporaries += 1;
                    temporaries - 1
                })),
            };
            places[result.0] = Some(target);
            let args = args.into_iter().map(|cell| {
                let place = place_of(&places, cell);
                reads[cell.0] -= 1;
                match place {
                    Place::Temporary(index) if reads[cell.0] == 0 && index >= constants.len() => {
                        free.push(index);
                    }
                    _ => {}
                }
                operand(cell, place)
            });
            let target = operand(result, target);
            instructions.push(Instruction { action, args: args.collect(), target });
        }
        for (output, &cell) in formula.outputs.iter().enumerate() {
            let place = place_of(&places, cell);
            if place != Place::Output(output) {
                instructions.push(copy(cell, place, Place::Output(output)));
            }
        }
        let costs = formula.cells.iter().map(|(_, origin)| match origin {
            Origin::Call { function, .. } => function.map_or(1, |function| function.cost),
            _ => 0,
        });
        let cost = costs.sum::<usize>().max(1);
        Self { formula, instructions, constants, temporaries, cost }
    }

    /// Checks `inputs` against the formula and `shape`, and adds them to `footprint`.
    pub(crate) fn walk(
        &self,
        shape: &Shape,
        inputs: &[Layout],
        footprint: &mut Footprint,
    ) -> Result<Walk, Error> {
        if inputs.len() != self.formula.inputs.len() || inputs.iter().any(|x| x.shape() != shape) {
            return Err(Error::Unsupported(format!("a loop over {shape} of {inputs:?}")));
        }
        let dtypes = &self.formula.inputs;
        dtypes.iter().zip(inputs).for_each(|(&dtype, layout)| footprint.reads(dtype, layout));
        Ok(Walk::new(shape, dtypes, inputs))
    }

    /// Divides each output for the threads, given the bytes in its elements. Absent ones are empty.
    pub(crate) fn split<'a, S>(
        &self,
        outputs: &'a mut [&mut [u8]],
        divide: impl Fn(&'a mut [u8], usize) -> S,
    ) -> [S; MAX_OUTPUTS] {
        let mut outputs = outputs.iter_mut().zip(self.output_widths());
        array::from_fn(|_| match outputs.next() {
            Some((output, width)) => divide(output, width),
            None => divide(&mut [], 1),
        })
    }

    /// The work for one element, in additions.
    pub(crate) fn cost(&self) -> usize {
        self.cost
    }

    /// Whether the only output is the only input.
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.formula.cells[..], [(_, Origin::Input(_))])
    }

    /// The bytes in an element of each output.
    pub(crate) fn output_widths(&self) -> impl Iterator<Item = usize> {
        self.formula.outputs.iter().map(|&cell| self.formula.dtype(cell).size())
    }
}

/// One draft for each call, or for each run of f32 calls in which only the next uses a result.
fn drafts(formula: &Formula) -> Vec<Draft> {
    let calls: SmallVec<[_; 4]> = (formula.cells.iter().enumerate())
        .filter_map(|(index, (_, origin))| match origin {
            Origin::Call { kernel, args, .. } => Some((Cell(index), *kernel, args)),
            _ => None,
        })
        .collect();
    let uses = |cell| {
        let all = calls.iter().flat_map(|(_, _, args)| *args).chain(&formula.outputs);
        all.filter(|&&used| used == cell).count()
    };
    let constant = |cell| matches!(formula.origin(cell), Origin::Constant(_));
    let mut drafts = Vec::new();
    let mut rest = &calls[..];
    while let [(result, kernel, args), ..] = *rest {
        if let Some(&(next, ..)) = rest.get(1)
            && let Some(kernel) =
                biased::kernel(formula, result, next).filter(|_| uses(result) == 1)
        {
            drafts.push(Draft { action: Action::Call(kernel), args: args.clone(), result: next });
            rest = &rest[2..];
            continue;
        }
        let first = args.iter().copied().find(|&arg| !constant(arg)).unwrap_or(args[0]);
        let (mut operands, mut links, mut held) = (SmallVec::from(&[first][..]), Vec::new(), first);
        for &(next, ..) in rest {
            if !links.is_empty() && uses(held) > 1 {
                break;
            }
            let Some(link) = link(formula, held, next, &mut operands) else { break };
            links.push(link);
            held = next;
        }
        rest = &rest[links.len().max(1)..];
        drafts.push(match links.len() {
            0 | 1 => Draft { action: Action::Call(kernel), args: args.clone(), result },
            _ => Draft { action: Action::Chain(links), args: operands, result: held },
        });
    }
    drafts
}

/// The link that makes `next` from the accumulator `held`, if there is one.
fn link(
    formula: &Formula,
    held: Cell,
    next: Cell,
    operands: &mut SmallVec<[Cell; 3]>,
) -> Option<Link> {
    let (DType::F32, Origin::Call { function: Some(function), args, .. }) = &formula.cells[next.0]
    else {
        return None;
    };
    let position = args.iter().position(|&arg| arg == held)?;
    let step = Step::of(function, position)?;
    let Some(&other) = args.get(1 - position) else { return Some(Link::Constant(step, 0.0)) };
    if let Origin::Constant(value) = formula.origin(other) {
        return step.takes(value.get()).then_some(Link::Constant(step, value.get()?));
    }
    if operands.len() == chain::MAX_OPERANDS || !step.takes(None) {
        return None;
    }
    operands.push(other);
    Some(Link::Operand(step, operands.len() as u8 - 1))
}

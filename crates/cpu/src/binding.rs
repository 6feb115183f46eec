//! A plan at the sizes of one run: every layout evaluated, and every kernel chosen.

use std::sync::Arc;

use lawgrad_compiler::{Home, Plan, Step, View, Work};
use lawgrad_ir::{Assignment, Primitive, Result, Type};
use lawgrad_kernels::{Code, Map, Matmul, indexing::Joining};
use lawgrad_shape::{ErrorKind, Expr, Layout, Window};
use lawgrad_storage::{ALIGNMENT, Error::TooLarge};
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::{control::Regions, growth::Append, loops, task::Task};

/// What a step has compiled for all sizes.
#[derive(Debug)]
pub(crate) enum Prepared {
    Nothing,
    Loop(Arc<Code>),
    Regions(Regions),
}

impl Prepared {
    pub(crate) fn new(step: &Step) -> Result<Self> {
        Ok(match (&step.work, step.work.body()) {
            (_, Some(body)) => Self::Loop(loops::assemble(&body.cells, &body.outputs)?),
            (Work::Call(Primitive::Control(op), _), _) => Self::Regions(Regions::compile(op)?),
            _ => Self::Nothing,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Binding {
    pub(crate) arguments: Vec<Type<usize>>,
    /// One for each step.
    pub(crate) tasks: Vec<Task>,
    /// The elements in each buffer, and the bytes.
    pub(crate) counts: Vec<usize>,
    pub(crate) bytes: Vec<usize>,
    /// The bytes in each slot, in the scratch that steps share, and in all of those.
    pub(crate) slots: Vec<usize>,
    pub(crate) scratch: usize,
    pub(crate) working_bytes: usize,
    pub(crate) results: Vec<Layout>,
}

impl Binding {
    /// Checks `arguments` against `plan`, whose steps have these `codes`, and binds it to their sizes.
    pub(crate) fn new(plan: &Plan, codes: &[Prepared], arguments: &[HostTensor]) -> Result<Self> {
        let given: Vec<_> = arguments.iter().map(|x| (x.dtype(), x.shape())).collect();
        let binding = Self::at(plan, codes, &plan.signature.solve(&given)?)?;
        let arguments = given.iter().map(|&(dtype, shape)| Type::new(dtype, shape.clone()));
        Ok(Self { arguments: arguments.collect(), ..binding })
    }

    /// Binds `plan` to `sizes`, which meet its requirements.
    pub(crate) fn at(plan: &Plan, codes: &[Prepared], sizes: &Assignment) -> Result<Self> {
        let mut slots = vec![0usize; plan.slots];
        let mut counts = Vec::with_capacity(plan.buffers.len());
        for buffer in &plan.buffers {
            let (dtype, len) =
                (buffer.ty.dtype, buffer.ty.shape.evaluate(|s| sizes.get(s))?.count());
            if let Home::Slot(slot) = buffer.home {
                let bytes = len
                    .checked_mul(dtype.size())
                    .and_then(|n| n.checked_next_multiple_of(ALIGNMENT));
                slots[slot] = slots[slot].max(bytes.ok_or(TooLarge { dtype, len })?);
            }
            counts.push(len);
        }
        let tasks = plan.steps.iter().zip(codes).map(|(step, code)| {
            task(plan, step, code, sizes, &counts).map_err(|error| error.blaming(&step.origin))
        });
        let results = plan.results.iter().map(|view| place(view, sizes, &counts));
        let (tasks, results) =
            (tasks.collect::<Result<Vec<_>>>()?, results.collect::<Result<_>>()?);
        let scratch = tasks.iter().map(Task::scratch).max().unwrap_or(0);
        Ok(Self {
            arguments: Vec::new(),
            tasks,
            bytes: counts
                .iter()
                .zip(&plan.buffers)
                .map(|(count, buffer)| count.saturating_mul(buffer.ty.dtype.size()))
                .collect(),
            counts,
            working_bytes: slots.iter().fold(scratch, |sum, &bytes| bytes.saturating_add(sum)),
            slots,
            scratch,
            results,
        })
    }

    /// Whether `arguments` have the types that this was bound to.
    #[inline]
    pub(crate) fn fits(&self, arguments: &[HostTensor]) -> bool {
        let same =
            |(ty, x): (&Type<usize>, &HostTensor)| ty.dtype == x.dtype() && ty.shape == *x.shape();
        self.arguments.len() == arguments.len() && self.arguments.iter().zip(arguments).all(same)
    }
}

/// The layout of `view` at these sizes. Typing takes a symbolic window on trust, so one that was made
/// by hand may leave its buffer, and is refused here, before any state is written.
fn place(view: &View, sizes: &Assignment, counts: &[usize]) -> Result<Layout> {
    let layout = view.layout.evaluate(|symbol| sizes.get(symbol))?;
    let (span, size) = (layout.span(), counts[view.buffer]);
    if span.end > size {
        let (start, len, size) = (span.start.into(), span.len().into(), size.into());
        let outside = ErrorKind::WindowOutOfRange { start, len, step: 1, size };
        return Err(lawgrad_shape::Error::new("a view", outside).into());
    }
    Ok(layout)
}

fn task(
    plan: &Plan,
    step: &Step,
    code: &Prepared,
    sizes: &Assignment,
    counts: &[usize],
) -> Result<Task> {
    let size = |symbol: &_| sizes.get(symbol);
    let dtype = |view: &View| plan.buffers[view.buffer].ty.dtype;
    let layouts = step.work.reads().map(|view| place(view, sizes, counts));
    let layouts: SmallVec<[_; 4]> = layouts.collect::<Result<_, _>>()?;
    let operands: SmallVec<[_; 4]> = step.work.reads().map(dtype).zip(&layouts).collect();
    match (&step.work, code) {
        (Work::Map(body), _) if loops::is_copy(body) => Ok(Task::copy(operands[0])),
        (Work::Map(body), Prepared::Loop(code)) => {
            Task::kernel(Map::new(code.clone(), &body.shape.evaluate(size)?, &layouts))
        }
        (Work::Matmul(..), Prepared::Loop(code)) => {
            Task::kernel(Matmul::new([operands[0], operands[1]], code.clone(), &layouts[2..]))
        }
        (&Work::Reduce(op, axes, ref body), Prepared::Loop(code)) => {
            Task::reduction(op, axes, code.clone(), &body.shape.evaluate(size)?, &layouts)
        }
        (Work::Assemble(assembly), _) => {
            let ty = &plan.buffers[step.writes[0]].ty;
            let pieces = layouts.iter().zip(&assembly.places).map(|(layout, place)| {
                // An empty piece may start anywhere, even below 0.
                let window = |(window, &len): (&Window<Expr>, _)| match layout.count() {
                    0 => Ok(Window { start: 0, len, step: 1 }),
                    _ => Ok(Window { start: window.start.evaluate(size)?, len, step: window.step }),
                };
                Ok((layout, place.iter().zip(layout.dims()).map(window).collect::<Result<_>>()?))
            });
            Task::assembly(
                if assembly.adds { Joining::Add } else { Joining::Copy },
                &Type::new(ty.dtype, ty.shape.evaluate(size)?),
                pieces.collect::<Result<Vec<_>>>()?,
            )
        }
        (Work::Append(_), _) => {
            let width = plan.buffers[step.writes[0]].ty.dtype.size();
            Ok(Task::Routine(Box::new(Append { width, parts: layouts.to_vec() })))
        }
        (_, Prepared::Regions(regions)) => {
            Ok(Task::Routine(Box::new(regions.bind(&operands, sizes)?)))
        }
        (Work::Call(primitive, _), _) => {
            let types = step.writes.iter().map(|&id| &plan.buffers[id].ty);
            let types = types.map(|ty| Ok(Type::new(ty.dtype, ty.shape.evaluate(size)?)));
            Task::call(
                &primitive.at(size)?,
                &operands,
                &types.collect::<Result<SmallVec<[_; 1]>>>()?,
            )
        }
        (_, Prepared::Nothing) => unreachable!("every loop has code"),
    }
}

//! What a back end runs.

use std::fmt;

use lawgrad_ir::{Elementwise, Origin, Primitive, Reduce, Signature, Type};
use lawgrad_shape::{AxisSet, Dims, Expr, Layout, Shape, Window};
use lawgrad_storage::{DType, Scalar};
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

/// The most inputs that fusion gives one loop.
pub const MAX_LOOP_INPUTS: usize = 12;

/// The most outputs that fusion gives one loop.
pub const MAX_LOOP_OUTPUTS: usize = 4;

/// An index into [`Plan::buffers`].
pub type BufferId = usize;

/// Where a buffer lives.
#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    /// The program's argument with this index. A step that writes one updates state in place, and
    /// comes after every step that can fail.
    Argument(usize),
    /// A tensor that the program holds.
    Constant(HostTensor),
    /// This slot of the working memory, shared with buffers that are never alive together.
    Slot(usize),
    /// Memory of its own, which a result keeps.
    Fresh,
}

/// A contiguous tensor that is written at most once.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Its type.
    pub ty: Type,
    /// Where it lives.
    pub home: Home,
}

/// Elements of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The buffer.
    pub buffer: BufferId,
    /// Where each element lies in it.
    pub layout: Layout<Expr>,
}

/// One value of a [`Loop`], at each of its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    /// The loop's input with this index.
    Input(usize),
    /// What the output with this index held before: the old value of state.
    Previous(usize),
    /// The product that a [`Work::Matmul`] made.
    Product,
    /// A constant.
    Literal(Scalar),
    /// An operation on earlier cells.
    Apply(Elementwise, SmallVec<[usize; 3]>),
}

/// Elementwise operations that run as one pass over a shape.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The shape of every input and output.
    pub shape: Shape<Expr>,
    /// What it reads, each through one cell, in the order of those cells.
    pub inputs: Vec<View>,
    /// Its values, each after those that it uses.
    pub cells: Vec<(DType, Cell)>,
    /// The cells that it yields.
    pub outputs: SmallVec<[usize; MAX_LOOP_OUTPUTS]>,
}

/// A result that is made of pieces, each in a window of it.
#[derive(Clone, Debug)]
pub struct Assembly {
    /// Whether the pieces are added in turn to `+0.0`. If not, they are copied over zeros, and do not
    /// overlap.
    pub adds: bool,
    /// The pieces.
    pub pieces: Vec<View>,
    /// For each piece, its positions along each axis of the result.
    pub places: Vec<Dims<Window<Expr>>>,
}

/// What one kernel does.
#[derive(Clone, Debug)]
pub enum Work {
    /// Stores a loop's outputs.
    Map(Loop),
    /// Multiplies two operands, and stores the outputs of a loop over the product. An operand may
    /// be of a half type when the product is f32.
    Matmul(Box<[View; 2]>, Loop),
    /// Reduces axes of a loop's only output.
    Reduce(Reduce, AxisSet, Loop),
    /// Puts several concatenations and spreads together, or sums spreads.
    Assemble(Assembly),
    /// Writes these after the elements of the piece of state that its buffer overwrites. Those stay,
    /// so it may come before a step that can fail.
    Append(Vec<View>),
    /// Runs one primitive. The operands of one that [is dense](Primitive::is_dense) are contiguous,
    /// but for those that it [reads in place](lawgrad_ir::Spatial::reads_in_place).
    Call(Primitive, Vec<View>),
}

impl Work {
    /// Its loop, if it has one.
    pub fn body(&self) -> Option<&Loop> {
        match self {
            Self::Map(body) | Self::Matmul(_, body) | Self::Reduce(_, _, body) => Some(body),
            Self::Assemble(_) | Self::Append(_) | Self::Call(..) => None,
        }
    }

    /// Whether it must run, and in order with the others that must.
    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Call(primitive, _) if primitive.has_effect())
    }

    /// What it reads other than through its loop.
    pub fn operands(&self) -> &[View] {
        match self {
            Self::Matmul(operands, _) => &operands[..],
            Self::Assemble(assembly) => &assembly.pieces,
            Self::Append(operands) | Self::Call(_, operands) => operands,
            Self::Map(_) | Self::Reduce(..) => &[],
        }
    }

    /// Everything that it reads: its operands and then its loop's inputs.
    pub fn reads(&self) -> impl Iterator<Item = &View> {
        self.operands().iter().chain(self.body().into_iter().flat_map(|body| &body.inputs))
    }
}

/// One kernel of a plan.
#[derive(Clone, Debug)]
pub struct Step {
    /// What it does.
    pub work: Work,
    /// The buffers that it fills.
    pub writes: SmallVec<[BufferId; MAX_LOOP_OUTPUTS]>,
    /// Whether some data makes it fail.
    pub can_fail: bool,
    /// The user's code to blame if it does.
    pub origin: Origin,
}

/// A program as kernels and memory, for all sizes.
#[derive(Clone, Debug)]
pub struct Plan {
    /// That of the program.
    pub signature: Signature,
    /// The first are the arguments.
    pub buffers: Vec<Buffer>,
    /// In the order in which they run.
    pub steps: Vec<Step>,
    /// The number of slots.
    pub slots: usize,
    /// The new state and then the outputs. An output's bytes are read as the signature's dtype.
    pub results: Vec<View>,
}

impl Plan {
    /// Whether `view` is all of its buffer, in the buffer's own shape and order.
    pub fn is_whole(&self, view: &View) -> bool {
        crate::views::is_whole(&view.layout, &self.buffers[view.buffer].ty.shape)
    }
}

/// A line for each step.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Step { work, writes, .. } in &self.steps {
            let cells = work.body().into_iter().flat_map(|body| &body.cells);
            let mut names: Vec<_> = cells
                .filter_map(|(_, cell)| match cell {
                    Cell::Apply(op, _) => Some(op.name()),
                    Cell::Product => Some("matmul"),
                    _ => None,
                })
                .collect();
            match *work {
                Work::Reduce(op, axis, _) => names.push(Primitive::<Expr>::Reduce(op, axis).name()),
                Work::Call(ref primitive, _) => names.push(primitive.name()),
                Work::Assemble(_) => names.push("assemble"),
                Work::Append(_) => names.push("append"),
                _ if names.is_empty() => names.push("copy"),
                _ => {}
            }
            write!(f, "{} ->", names.join(", "))?;
            for Buffer { ty, home } in writes.iter().map(|&buffer| &self.buffers[buffer]) {
                write!(
                    f,
                    " {ty}{}",
                    if matches!(home, Home::Argument(_)) { " in place" } else { "" }
                )?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

//! Turns a program into a [`Plan`]: fused steps in an order that updates state in place, with a slot
//! of memory for each temporary. A plan is symbolic, so one serves all sizes, and it does not know
//! which device will run it. No pass changes a bit of any result.
//!
//! ```
//! use lawgrad_ir::Builder;
//!
//! let builder = Builder::new();
//! let x = builder.input("x", "f32[batch, 784]".parse()?);
//! let w = builder.input("w", "f32[128, 784]".parse()?);
//! let bias = builder.input("bias", "f32[128]".parse()?);
//! builder.output("y", (x.matmul(w.transpose(0, 1)) + bias).relu());
//!
//! let plan = lawgrad_compiler::compile(&builder.finish()?, &|_, _| None)?;
//! assert_eq!(plan.steps.len(), 1);
//! # Ok::<(), lawgrad_ir::Error>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | `simplify` | Named [`Rewrite`]s, from program to program |
//! | `regions` | Those of branches and loops |
//! | `sinking` | Those that move a view from the operands to the result |
//! | `arguments` | [`permute_arguments`] |
//! | `growth` | State that grows in place |
//! | `views` | Each value as a layout over the buffer of some other |
//! | `assembly` | Results that are only pieces put together |
//! | `fusion` | Which nodes share a loop |
//! | `lowering` | Those groups as [`Step`]s |
//! | `schedule` | The order of the steps, and which write state in place |
//! | `memory` | Slots for temporaries |
//! | `plan` | [`Plan`] and its parts |

#![forbid(unsafe_code)]

mod arguments;
mod assembly;
mod fusion;
mod growth;
mod lowering;
mod memory;
mod plan;
mod regions;
mod schedule;
mod simplify;
mod sinking;
mod views;

pub use arguments::permute_arguments;
pub use growth::{Growth, growing_axes_first};
use lawgrad_ir::{Program, Result, Type};
use lawgrad_shape::{Layout, Shape};
pub use plan::{
    Assembly, Buffer, BufferId, Cell, Home, Loop, MAX_LOOP_INPUTS, MAX_LOOP_OUTPUTS, Plan, Step,
    View, Work,
};
pub use simplify::{Evaluator, Rewrite, simplify};

/// The plan for `program`. `evaluate` folds constants.
pub fn compile(program: &Program, evaluate: &Evaluator<'_>) -> Result<Plan> {
    compile_for(program, &[], evaluate)
}

/// The plan for `program`, whose first inputs have fixed sizes and lie as `layouts` say. The plan takes
/// each of those as a vector: its memory from offset 0 to its last cell.
pub fn compile_for(
    program: &Program,
    layouts: &[Layout],
    evaluate: &Evaluator<'_>,
) -> Result<Plan> {
    let program = simplify(program, &Rewrite::ALL, evaluate)?;
    let views = views::Views::of(&program, layouts)?;
    let groups = fusion::group(&program, &views);
    let mut plan = lowering::lower(&program, &views, &groups)?;
    let buffers = &mut plan.buffers[plan.signature.state.len()..];
    for ((port, buffer), layout) in plan.signature.inputs.iter_mut().zip(buffers).zip(layouts) {
        port.ty = Type::new(port.ty.dtype, Shape::new(&[layout.span().end.into()])?);
        buffer.ty = port.ty.clone();
    }
    growth::append_in_place(&mut plan);
    schedule::schedule(&mut plan);
    memory::assign_slots(&mut plan);
    Ok(plan)
}

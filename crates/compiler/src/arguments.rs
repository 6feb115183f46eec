//! A program for arguments that lie in memory in another order.

use lawgrad_ir::{Builder, Program, Result, Type};
use lawgrad_shape::Permutation;

/// `program`, taking each argument that `orders` lists with its axes in that order.
pub fn permute_arguments(program: &Program, orders: &[(usize, Permutation)]) -> Result<Program> {
    let builder = Builder::new();
    builder.rebuild(
        program,
        |index, ty, declare| match orders.iter().find(|order| order.0 == index) {
            Some((_, order)) => builder.attempt(|| {
                let shape = ty.shape.permute(order)?;
                Ok(declare(Type::new(ty.dtype, shape)).permute(order.inverse()))
            }),
            None => declare(ty.clone()),
        },
        |node, operands| builder.repeat(node, operands),
    );
    builder.finish()
}

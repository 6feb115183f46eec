//! Translates elementwise primitives and the plan's loops into kernel code.

use std::sync::Arc;

use lawgrad_compiler::{Cell, Loop};
use lawgrad_ir::{Elementwise, Result};
use lawgrad_kernels::{Code, Formula, Function, functions::*};
use lawgrad_storage::DType;
use smallvec::SmallVec;

use crate::kernel_error;

const _: () = assert!(lawgrad_compiler::MAX_LOOP_OUTPUTS <= lawgrad_kernels::MAX_OUTPUTS);

/// The kernel of `op`, or the dtype that it casts to.
#[inline]
pub(crate) fn function(op: Elementwise) -> Result<&'static Function, DType> {
    Ok(match op {
        Elementwise::Cast(dtype) | Elementwise::Bitcast(dtype) => return Err(dtype),
        Elementwise::Neg => &NEG,
        Elementwise::Abs => &ABS,
        Elementwise::Relu => &RELU,
        Elementwise::Sqrt => &SQRT,
        Elementwise::Exp => &EXP,
        Elementwise::Log => &LOG,
        Elementwise::Tanh => &TANH,
        Elementwise::Rsqrt => &RSQRT,
        Elementwise::Exp2 => &EXP2,
        Elementwise::Expm1 => &EXPM1,
        Elementwise::Log2 => &LOG2,
        Elementwise::Log10 => &LOG10,
        Elementwise::Log1p => &LOG1P,
        Elementwise::Sin => &SIN,
        Elementwise::Cos => &COS,
        Elementwise::Tan => &TAN,
        Elementwise::Asin => &ASIN,
        Elementwise::Acos => &ACOS,
        Elementwise::Atan => &ATAN,
        Elementwise::Sinh => &SINH,
        Elementwise::Cosh => &COSH,
        Elementwise::Asinh => &ASINH,
        Elementwise::Acosh => &ACOSH,
        Elementwise::Atanh => &ATANH,
        Elementwise::Erf => &ERF,
        Elementwise::Erfc => &ERFC,
        Elementwise::Sigmoid => &SIGMOID,
        Elementwise::Silu => &SILU,
        Elementwise::SiluSlope => &SILU_SLOPE,
        Elementwise::Gelu => &GELU,
        Elementwise::GeluSlope => &GELU_SLOPE,
        Elementwise::GeluTanh => &GELU_TANH,
        Elementwise::GeluTanhSlope => &GELU_TANH_SLOPE,
        Elementwise::LeakyRelu => &LEAKY_RELU,
        Elementwise::LeakyReluSlope => &LEAKY_RELU_SLOPE,
        Elementwise::Relu6 => &RELU6,
        Elementwise::Relu6Gate => &RELU6_GATE,
        Elementwise::HardSigmoid => &HARD_SIGMOID,
        Elementwise::HardSigmoidSlope => &HARD_SIGMOID_SLOPE,
        Elementwise::HardSwish => &HARD_SWISH,
        Elementwise::HardSwishSlope => &HARD_SWISH_SLOPE,
        Elementwise::NanToNum => &NAN_TO_NUM,
        Elementwise::Sign => &SIGN,
        Elementwise::Floor => &FLOOR,
        Elementwise::Ceil => &CEIL,
        Elementwise::Round => &ROUND,
        Elementwise::Trunc => &TRUNC,
        Elementwise::Not => &NOT,
        Elementwise::Add => &ADD,
        Elementwise::Sub => &SUB,
        Elementwise::Mul => &MUL,
        Elementwise::Div => &DIV,
        Elementwise::Max | Elementwise::ClampMin => &MAX,
        Elementwise::Min | Elementwise::ClampMax => &MIN,
        Elementwise::FloorDiv => &FLOOR_DIV,
        Elementwise::Fmod => &FMOD,
        Elementwise::Rem => &REMAINDER,
        Elementwise::Pow => &POW,
        Elementwise::Atan2 => &ATAN2,
        Elementwise::Hypot => &HYPOT,
        Elementwise::LogAddExp => &LOG_ADD_EXP,
        Elementwise::Copysign => &COPYSIGN,
        Elementwise::BitAnd => &AND,
        Elementwise::BitOr => &OR,
        Elementwise::BitXor => &XOR,
        Elementwise::Shl => &SHL,
        Elementwise::Shr => &SHR,
        Elementwise::Philox => &PHILOX,
        Elementwise::Eq => &EQ,
        Elementwise::Ne => &NE,
        Elementwise::Lt => &LT,
        Elementwise::Le => &LE,
        Elementwise::Select => &SELECT,
    })
}

/// The code of a loop with these `cells`, whose inputs appear in order, and `outputs`.
pub(crate) fn assemble(cells: &[(DType, Cell)], outputs: &[usize]) -> Result<Arc<Code>> {
    let mut formula = Formula::default();
    let mut made = SmallVec::<[_; 8]>::new();
    for &(dtype, ref cell) in cells {
        made.push(match *cell {
            Cell::Input(_) => formula.input(dtype),
            Cell::Previous(output) => formula.previous(output, dtype),
            Cell::Product => formula.product(dtype),
            Cell::Literal(value) => formula.constant(value),
            Cell::Apply(op, ref args) => {
                let args: SmallVec<[_; 3]> = args.iter().map(|&arg| made[arg]).collect();
                match function(op) {
                    Ok(function) => formula.apply(function, &args).map_err(kernel_error)?,
                    Err(dtype) if op == Elementwise::Bitcast(dtype) => {
                        formula.bitcast(args[0], dtype).map_err(kernel_error)?
                    }
                    Err(dtype) => formula.cast(args[0], dtype),
                }
            }
        });
    }
    outputs.iter().try_for_each(|&cell| formula.output(made[cell])).map_err(kernel_error)?;
    Ok(Arc::new(Code::new(formula)))
}

/// Whether `body` only copies its input.
pub(crate) fn is_copy(body: &Loop) -> bool {
    matches!(body.cells[..], [(_, Cell::Input(_))])
}

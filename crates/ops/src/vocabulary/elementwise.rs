//! Functions of the elements at each position, and the arithmetic operators.
//!
//! Operands broadcast against each other. Two tensors never promote, and a scalar takes the dtype of
//! the tensor beside it.

use std::{ops, panic::Location};

use lawgrad_cpu::evaluate;
use lawgrad_ir::{Elementwise, Error, Number, Primitive, Result, Term, code};
use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;

use super::{parameter, vocabulary};
use crate::{
    Tensor, Value,
    arguments::{Given, Lowered, Operand},
    naming::Flow,
    recording::{Caller, record},
};

/// The code of an integer raised to a negative Rust number.
const NEGATIVE_POWER: u16 = 130;

/// `x`, which the operation `name` needs to hold floats.
pub(super) fn floats<'t>(name: &str, x: Term<'t>) -> Result<Term<'t>> {
    if x.dtype().is_float() {
        return Ok(x);
    }
    let rule = format_args!("{name} needs floats, but got {}", x.dtype());
    Err(Error::new(code::DTYPE_UNSUPPORTED, rule))
}

/// An operand of the dtype of `x`, in the dtype that `x` accumulates in.
fn widened<'t>(name: &str, operand: Lowered<'t>, x: Term<'t>) -> Result<Term<'t>> {
    match operand {
        Lowered::Term(term) if term.dtype() != x.dtype() => {
            let (own, other) = (x.dtype(), term.dtype());
            let rule = format_args!(
                "{name} needs operands of one dtype, but got {own} and {other}; cast one"
            );
            Err(Error::new(code::DTYPE_MISMATCH, rule))
        }
        _ => Ok(operand.with_dtype(x.builder(), x.dtype().accumulator()).widen()),
    }
}

/// Records `op` of one or two operands, at least one of which is a value.
pub(super) fn record_map(caller: Caller, op: Elementwise, operands: &[Given<'_>]) -> Value {
    record(caller, &mut |trace| {
        trace.line_up(Flow::Broadcast, operands);
        let mut operands = operands.iter().map(|&given| Lowered::new(trace, given));
        match (operands.next(), operands.next()) {
            (Some(left), Some(right)) => {
                let (left, right) = Lowered::pair(&trace.builder, left, right);
                left.map(op, [right])
            }
            (only, _) => only.expect("there is an operand").alone(&trace.builder).map(op, []),
        }
    })
}

/// Computes `op` of one or two operands, at least one of which is a tensor.
#[inline]
pub(super) fn compute_map(
    caller: Caller,
    op: Elementwise,
    operands: &[Given<'_>],
) -> Result<Tensor> {
    let primitive = Primitive::Elementwise(op);
    let scalar = |number: Number, beside: &Tensor| -> Result<_> {
        Ok(HostTensor::filled([], number.to_scalar(beside.dtype())?)?)
    };
    let result = match *operands {
        [Given::Tensor(x)] => evaluate(&primitive, &[&x.0]),
        [Given::Tensor(x), Given::Tensor(y)] => evaluate(&primitive, &[&x.0, &y.0]),
        [Given::Tensor(x), Given::Number(y)] => {
            scalar(y, x).and_then(|y| evaluate(&primitive, &[&x.0, &y]))
        }
        [Given::Number(x), Given::Tensor(y)] => {
            scalar(x, y).and_then(|x| evaluate(&primitive, &[&x, &y.0]))
        }
        _ => unreachable!("a tensor's operands are tensors and numbers"),
    };
    result.map(Tensor).map_err(|error| error.at(caller))
}

/// `name(other) = Op(operands);`, where the receiver is called `x`.
macro_rules! elementwise {
    ($x:ident; $($(#[$doc:meta])* $name:ident($($other:ident)?) = $op:ident($($operand:ident),+);)*) => {
        #[allow(clippy::should_implement_trait, reason = "the operators exist too")]
        impl Value {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self $(, $other: impl Operand<Value>)?) -> Value {
                let $x = self;
                record_map(Location::caller(), Elementwise::$op, &[$(Operand::<Value>::given(&$operand)),+])
            }
        )*}

        impl Tensor {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self $(, $other: impl Operand<Tensor>)?) -> Result<Tensor> {
                let $x = self;
                compute_map(Location::caller(), Elementwise::$op, &[$(Operand::<Tensor>::given(&$operand)),+])
            }
        )*}
    };
}
pub(super) use elementwise;

elementwise! { x;
    /// `-x`. Integers wrap.
    neg() = Neg(x);
    /// The magnitude. Its gradient at 0 is 0.
    abs() = Abs(x);
    /// 0 below zero, and the element otherwise, so `-0.0` and NaN pass. Its gradient at 0 is 0.
    relu() = Relu(x);
    /// The square root, correctly rounded.
    sqrt() = Sqrt(x);
    /// `e^x`, within 1 ULP.
    exp() = Exp(x);
    /// The natural logarithm, within 1 ULP.
    log() = Log(x);
    /// The hyperbolic tangent, within 3 ULPs.
    tanh() = Tanh(x);
    /// `1 / sqrt(x)`, within 2 ULPs.
    rsqrt() = Rsqrt(x);
    /// `2^x`, within 1 ULP.
    exp2() = Exp2(x);
    /// `e^x - 1`, within 2 ULPs.
    expm1() = Expm1(x);
    /// The binary logarithm, within 2 ULPs.
    log2() = Log2(x);
    /// The decimal logarithm, within 2 ULPs.
    log10() = Log10(x);
    /// `ln(1 + x)`, within 2 ULPs.
    log1p() = Log1p(x);
    /// The sine, within 2 ULPs for any angle.
    sin() = Sin(x);
    /// The cosine, within 2 ULPs for any angle.
    cos() = Cos(x);
    /// The tangent, within 4 ULPs for any angle.
    tan() = Tan(x);
    /// The inverse sine, within 3 ULPs.
    asin() = Asin(x);
    /// The inverse cosine, within 2 ULPs.
    acos() = Acos(x);
    /// The inverse tangent, within 2 ULPs.
    atan() = Atan(x);
    /// The hyperbolic sine, within 3 ULPs.
    sinh() = Sinh(x);
    /// The hyperbolic cosine, within 2 ULPs.
    cosh() = Cosh(x);
    /// The inverse hyperbolic sine, within 2 ULPs.
    asinh() = Asinh(x);
    /// The inverse hyperbolic cosine, within 3 ULPs.
    acosh() = Acosh(x);
    /// The inverse hyperbolic tangent, within 3 ULPs.
    atanh() = Atanh(x);
    /// The error function, within 2 ULPs.
    erf() = Erf(x);
    /// `1 - erf(x)`, within 6 ULPs.
    erfc() = Erfc(x);
    /// -1, 0 or 1. NaN gives 0.
    sign() = Sign(x);
    /// The whole number at or below.
    floor() = Floor(x);
    /// The whole number at or above.
    ceil() = Ceil(x);
    /// The nearest whole number, and of two the even one.
    round() = Round(x);
    /// The whole number towards zero.
    trunc() = Trunc(x);
    /// `x * x`.
    square() = Mul(x, x);
    /// Where the element is NaN.
    is_nan() = Ne(x, x);
    /// Each bit inverted: `!x`.
    bitwise_not() = Not(x);
    /// The sum. Integers wrap.
    add(other) = Add(x, other);
    /// The difference. Integers wrap.
    sub(other) = Sub(x, other);
    /// The product. Integers wrap.
    mul(other) = Mul(x, other);
    /// The quotient. For integers it rounds towards zero, and a zero divisor is an error.
    div(other) = Div(x, other);
    /// The quotient, rounded down. For integers a zero divisor is an error.
    floor_divide(other) = FloorDiv(x, other);
    /// What `floor_divide` leaves, which has the divisor's sign. This is `x % other`, as in Python
    /// and unlike Rust's own numbers. For integers a zero divisor is an error.
    remainder(other) = Rem(x, other);
    /// What a division towards zero leaves, exactly, which has the dividend's sign. For integers a
    /// zero divisor is an error.
    fmod(other) = Fmod(x, other);
    /// The angle of the point `(other, x)`, within 3 ULPs. Its gradient at the origin is 0.
    atan2(other) = Atan2(x, other);
    /// `sqrt(x^2 + other^2)` with no overflow on the way, within 2 ULPs. Its gradient at the origin is 0.
    hypot(other) = Hypot(x, other);
    /// `ln(e^x + e^other)` with no overflow on the way, within 6 ULPs of the larger of the result
    /// and the greater operand.
    logaddexp(other) = LogAddExp(x, other);
    /// The magnitude, with the sign of the other. NaN counts as positive, since CPUs differ on its sign.
    copysign(other) = Copysign(x, other);
    /// The bits that both have: `x & other`.
    bitwise_and(other) = BitAnd(x, other);
    /// The bits that either has: `x | other`.
    bitwise_or(other) = BitOr(x, other);
    /// The bits in which they differ: `x ^ other`.
    bitwise_xor(other) = BitXor(x, other);
    /// `x << other`. A count that is negative or past the width shifts every bit out.
    bitwise_left_shift(other) = Shl(x, other);
    /// `x >> other`, filling with the sign. A count that is negative or past the width shifts every
    /// bit out.
    bitwise_right_shift(other) = Shr(x, other);
    /// The element, or `least` if that is greater. NaN wins, and at a tie the element has the gradient.
    clamp_min(least) = ClampMin(x, least);
    /// The element, or `most` if that is less. NaN wins, and at a tie the element has the gradient.
    clamp_max(most) = ClampMax(x, most);
    /// The greater of each pair. NaN wins, and equals share the gradient.
    maximum(other) = Max(x, other);
    /// The lesser of each pair. NaN wins, and equals share the gradient.
    minimum(other) = Min(x, other);
    /// Where the elements are equal.
    eq(other) = Eq(x, other);
    /// Where the elements differ.
    ne(other) = Ne(x, other);
    /// Where the element is less than the other.
    lt(other) = Lt(x, other);
    /// Where the element is at most the other.
    le(other) = Le(x, other);
    /// Where the element is greater than the other.
    gt(other) = Lt(other, x);
    /// Where the element is at least the other.
    ge(other) = Le(other, x);
}

vocabulary! {
    /// `then` where this `bool` tensor is true, and `otherwise` elsewhere: PyTorch's `where`.
    fn where_cond(x, then: Operand, otherwise: Operand) as Broadcast {
        let (then, otherwise) = Lowered::pair(x.builder(), then, otherwise);
        Ok(x.select(then, otherwise))
    }

    /// The elements converted to `dtype`. Integers wrap, floats saturate on their way to integers
    /// (NaN gives 0), and whatever is not zero is `true`.
    fn cast(x, dtype: DType) {
        Ok(x.cast(dtype))
    }

    /// The same bits as `dtype`, which has the same width: PyTorch's `view(dtype)`. Neither may be
    /// `bool`. The bits of a computed NaN depend on the CPU.
    fn bitcast(x, dtype: DType) {
        Ok(if dtype == x.dtype() { x } else { x.map(Elementwise::Bitcast(dtype), []) })
    }

    /// The elements held from `least` to `most`. Where those cross, `most` wins.
    fn clamp(x, least: Operand, most: Operand) as Broadcast {
        Ok(x.clamp_min(least).clamp_max(most))
    }

    /// `x^exponent`, within 2 ULPs. Integers wrap, and a negative power of one is 0 unless it is of
    /// 1 or -1; a Rust number that asks for that is an error.
    ///
    /// As in PyTorch, the Rust numbers 0, 1, 2, 3, -1, -2, 0.5 and -0.5 give products, quotients and
    /// square roots. The gradient of `x^0` is 0 even at 0, and so is that of `0^y` for `y >= 0`.
    fn pow(x, exponent: Operand) as Broadcast {
        let Lowered::Number(number) = exponent else { return Ok(x.pow(exponent)) };
        let value = match number {
            Number::Whole(whole) => whole as f64,
            Number::Real(real) => real,
        };
        let (float, wide) = (x.dtype().is_float(), x.widen_float());
        if value < 0.0 && !float {
            let rule = format_args!("pow of integers needs an exponent of 0 or more, but got {number}");
            return Err(Error::new(NEGATIVE_POWER, rule));
        }
        let power = match value {
            _ if x.dtype() == DType::Bool => x.pow(number),
            0.0 => x.constant(1).broadcast(x.shape()),
            1.0 => x,
            2.0 => x * x,
            3.0 => wide * wide * wide,
            -1.0 => 1.0 / x,
            -2.0 => 1.0 / (wide * wide),
            0.5 if float => x.sqrt(),
            -0.5 => x.rsqrt(),
            _ => wide.pow(number),
        };
        Ok(power.cast(x.dtype()))
    }

    /// `1 / x`, for floats.
    fn reciprocal(x) {
        Ok(1.0 / floats("reciprocal", x)?)
    }

    /// `x - trunc(x)`, for floats.
    fn frac(x) {
        Ok(floats("frac", x)? - x.trunc())
    }

    /// `x + weight * (end - x)`, for floats. It is exact at the weights 0 and 1.
    fn lerp(x, end: Operand, weight: Operand) as Broadcast {
        let start = floats("lerp", x)?.widen();
        let (end, weight) = (widened("lerp", end, x)?, widened("lerp", weight, x)?);
        let nearer = weight.abs().lt(0.5);
        let step = (weight - (!nearer).cast(start.dtype())) * (end - start);
        Ok((nearer.select(start, end) + step).cast(x.dtype()))
    }

    /// Where the element is infinite.
    fn is_inf(x) {
        Ok(if x.dtype().is_float() { x.abs().eq(f64::INFINITY) } else { x.ne(x) })
    }

    /// Where the element is neither infinite nor NaN.
    fn is_finite(x) {
        Ok(if x.dtype().is_float() { x.abs().lt(f64::INFINITY) } else { x.eq(x) })
    }

    /// The elements, with `nan` for NaN and the greatest finite magnitude for each infinity.
    fn nan_to_num(x, nan: f64) {
        Ok(if x.dtype().is_float() { x.map(Elementwise::NanToNum, [x.constant(nan)]) } else { x })
    }

    /// Where neither is zero. The dtypes may differ.
    fn logical_and(x, other: Array) as Broadcast {
        Ok(x.cast(DType::Bool) & other.cast(DType::Bool))
    }

    /// Where either is not zero. The dtypes may differ.
    fn logical_or(x, other: Array) as Broadcast {
        Ok(x.cast(DType::Bool) | other.cast(DType::Bool))
    }

    /// Where exactly one is zero. The dtypes may differ.
    fn logical_xor(x, other: Array) as Broadcast {
        Ok(x.cast(DType::Bool) ^ other.cast(DType::Bool))
    }

    /// Where the element is zero.
    fn logical_not(x) {
        Ok(if x.dtype() == DType::Bool { !x } else { x.eq(0) })
    }

    /// The same elements, as a constant to every derivative.
    fn stop_gradient(x) {
        Ok(x.stop_gradient())
    }
}

/// A scalar on the left is an `f64` or an `i32`, so that a bare literal there has one meaning.
macro_rules! operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        operators!(@one $op $method [R: Operand<Value>] Value, R, record_map -> Value as Value);
        operators!(@one $op $method [] f64, Value, record_map -> Value as Value);
        operators!(@one $op $method [] i32, Value, record_map -> Value as Value);
        operators!(@one $op $method [R: Operand<Tensor>] Tensor, R, compute_map -> Result<Tensor> as Tensor);
        operators!(@one $op $method [R: Operand<Tensor>] &Tensor, R, compute_map -> Result<Tensor> as Tensor);
        operators!(@one $op $method [] f64, &Tensor, compute_map -> Result<Tensor> as Tensor);
        operators!(@one $op $method [] i32, &Tensor, compute_map -> Result<Tensor> as Tensor);

        impl<R: Operand<Value>> ops::$assign<R> for Value {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = ops::$op::$method(*self, right);
            }
        }
    )*};
    (@one $op:ident $method:ident [$($generics:tt)*] $Left:ty, $Right:ty, $run:ident -> $R:ty as $F:ty) => {
        impl<$($generics)*> ops::$op<$Right> for $Left {
            type Output = $R;

            #[track_caller]
            fn $method(self, right: $Right) -> $R {
                let operands = [Operand::<$F>::given(&self), Operand::<$F>::given(&right)];
                $run(Location::caller(), Elementwise::$op, &operands)
            }
        }
    };
}

operators!(
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign,
    Rem rem RemAssign rem_assign,
    BitAnd bitand BitAndAssign bitand_assign,
    BitOr bitor BitOrAssign bitor_assign,
    BitXor bitxor BitXorAssign bitxor_assign,
    Shl shl ShlAssign shl_assign,
    Shr shr ShrAssign shr_assign
);

macro_rules! prefixes {
    ($($op:ident $method:ident $named:ident),*) => {$(
        impl ops::$op for Value {
            type Output = Value;

            #[track_caller]
            fn $method(self) -> Value {
                Value::$named(self)
            }
        }

        impl ops::$op for &Tensor {
            type Output = Result<Tensor>;

            #[track_caller]
            fn $method(self) -> Result<Tensor> {
                Tensor::$named(self)
            }
        }
    )*};
}

prefixes!(Neg neg neg, Not not bitwise_not);

//! The primitives that work on each element alone.

use lawgrad_storage::DType;

use crate::{Result, refuse};

/// The dtypes that an operation takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Any,
    /// All but `bool`.
    Number,
    Float,
    Integer,
    /// Integers and `bool`.
    Bits,
    /// `u64`.
    Key,
}

impl Domain {
    pub(crate) fn holds(self, dtype: DType) -> bool {
        match self {
            Self::Any => true,
            Self::Number => dtype != DType::Bool,
            Self::Float => dtype.is_float(),
            Self::Integer => dtype.is_int(),
            Self::Bits => !dtype.is_float(),
            Self::Key => dtype == DType::U64,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Any => "any dtype",
            Self::Number => "integers or floats",
            Self::Float => "floats",
            Self::Integer => "integers",
            Self::Bits => "integers or bools",
            Self::Key => "u64",
        }
    }
}

macro_rules! elementwise {
    ($($(#[$doc:meta])* $variant:ident $name:literal $arity:literal $domain:ident $(-> $bool:ident)?,)*) => {
        /// A function of the elements at one position. Its operands broadcast against each other,
        /// and have one dtype.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Elementwise {
            $($(#[$doc])* $variant,)*
            /// Conversion to a dtype. Integers wrap, and floats saturate on their way to integers.
            Cast(DType),
            /// The same bits as another dtype of their width. Neither is `bool`.
            Bitcast(DType),
        }

        impl Elementwise {
            /// Every operation but the casts.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in messages and listings.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Cast(_) => "cast",
                    Self::Bitcast(_) => "bitcast",
                }
            }

            /// The number of operands.
            #[inline]
            pub fn arity(self) -> usize {
                match self {
                    $(Self::$variant => $arity,)*
                    Self::Cast(_) | Self::Bitcast(_) => 1,
                }
            }

            #[inline]
            pub(crate) fn domain(self) -> Domain {
                match self {
                    $(Self::$variant => Domain::$domain,)*
                    Self::Cast(_) => Domain::Any,
                    Self::Bitcast(_) => Domain::Number,
                }
            }

            /// The result's dtype, given that of the last operand.
            #[inline]
            pub fn result(self, operand: DType) -> DType {
                match self {
                    $(Self::$variant => [operand $(, DType::$bool)?].into_iter().next_back().unwrap_or(operand),)*
                    Self::Cast(to) | Self::Bitcast(to) => to,
                }
            }
        }
    };
}

elementwise! {
    /// `-x`.
    Neg "neg" 1 Number,
    /// The magnitude.
    Abs "abs" 1 Number,
    /// 0 below zero, and `x` otherwise.
    Relu "relu" 1 Number,
    /// The square root.
    Sqrt "sqrt" 1 Float,
    /// `e^x`.
    Exp "exp" 1 Float,
    /// The natural logarithm.
    Log "log" 1 Float,
    /// The hyperbolic tangent.
    Tanh "tanh" 1 Float,
    /// `1 / sqrt(x)`.
    Rsqrt "rsqrt" 1 Float,
    /// `2^x`.
    Exp2 "exp2" 1 Float,
    /// `e^x - 1`.
    Expm1 "expm1" 1 Float,
    /// The binary logarithm.
    Log2 "log2" 1 Float,
    /// The decimal logarithm.
    Log10 "log10" 1 Float,
    /// `ln(1 + x)`.
    Log1p "log1p" 1 Float,
    /// The sine.
    Sin "sin" 1 Float,
    /// The cosine.
    Cos "cos" 1 Float,
    /// The tangent.
    Tan "tan" 1 Float,
    /// The inverse sine.
    Asin "asin" 1 Float,
    /// The inverse cosine.
    Acos "acos" 1 Float,
    /// The inverse tangent.
    Atan "atan" 1 Float,
    /// The hyperbolic sine.
    Sinh "sinh" 1 Float,
    /// The hyperbolic cosine.
    Cosh "cosh" 1 Float,
    /// The inverse hyperbolic sine.
    Asinh "asinh" 1 Float,
    /// The inverse hyperbolic cosine.
    Acosh "acosh" 1 Float,
    /// The inverse hyperbolic tangent.
    Atanh "atanh" 1 Float,
    /// The error function.
    Erf "erf" 1 Float,
    /// `1 - erf(x)`.
    Erfc "erfc" 1 Float,
    /// `1 / (1 + e^-x)`.
    Sigmoid "sigmoid" 1 Float,
    /// `x * sigmoid(x)`.
    Silu "silu" 1 Float,
    /// The derivative of `Silu`.
    SiluSlope "silu_slope" 1 Float,
    /// `x` times the normal distribution function of `x`.
    Gelu "gelu" 1 Float,
    /// The derivative of `Gelu`.
    GeluSlope "gelu_slope" 1 Float,
    /// The tanh form of `Gelu`.
    GeluTanh "gelu_tanh" 1 Float,
    /// The derivative of `GeluTanh`.
    GeluTanhSlope "gelu_tanh_slope" 1 Float,
    /// `x` held from 0 to 6.
    Relu6 "relu6" 1 Float,
    /// `x + 3` held from 0 to 6, times a sixth.
    HardSigmoid "hard_sigmoid" 1 Float,
    /// The derivative of `HardSigmoid`.
    HardSigmoidSlope "hard_sigmoid_slope" 1 Float,
    /// `x` times its `HardSigmoid`.
    HardSwish "hard_swish" 1 Float,
    /// The derivative of `HardSwish`.
    HardSwishSlope "hard_swish_slope" 1 Float,
    /// -1, 0 or 1. NaN gives 0.
    Sign "sign" 1 Any,
    /// The whole number at or below.
    Floor "floor" 1 Number,
    /// The whole number at or above.
    Ceil "ceil" 1 Number,
    /// The nearest whole number, and of two the even one.
    Round "round" 1 Number,
    /// The whole number towards zero.
    Trunc "trunc" 1 Number,
    /// Each bit inverted.
    Not "bitwise_not" 1 Bits,
    /// `x + y`.
    Add "add" 2 Any,
    /// `x - y`.
    Sub "sub" 2 Number,
    /// `x * y`.
    Mul "mul" 2 Any,
    /// `x / y`. Integers round towards zero, and fail on a zero divisor.
    Div "div" 2 Number,
    /// The greater; NaN wins.
    Max "maximum" 2 Any,
    /// The lesser; NaN wins.
    Min "minimum" 2 Any,
    /// `Max`, whose derivative at a tie is all the first operand's.
    ClampMin "clamp_min" 2 Any,
    /// `Min`, whose derivative at a tie is all the first operand's.
    ClampMax "clamp_max" 2 Any,
    /// `floor(x / y)`. Integers fail on a zero divisor.
    FloorDiv "floor_divide" 2 Number,
    /// The remainder with the sign of `x`. Integers fail on a zero divisor.
    Fmod "fmod" 2 Number,
    /// The remainder with the sign of `y`. Integers fail on a zero divisor.
    Rem "remainder" 2 Number,
    /// `x^y`. A negative power of an integer is 0, unless it is of 1 or -1.
    Pow "pow" 2 Number,
    /// The angle of the point `(y, x)`.
    Atan2 "atan2" 2 Float,
    /// `sqrt(x^2 + y^2)`.
    Hypot "hypot" 2 Float,
    /// `ln(e^x + e^y)`.
    LogAddExp "logaddexp" 2 Float,
    /// The magnitude of `x` with the sign of `y`.
    Copysign "copysign" 2 Float,
    /// `x` above zero, and `x * y` elsewhere.
    LeakyRelu "leaky_relu" 2 Float,
    /// The derivative of `LeakyRelu` in `x`.
    LeakyReluSlope "leaky_relu_slope" 2 Float,
    /// `y` where `x` is above 0 and below 6, and zero elsewhere: the derivative of `Relu6` along `y`.
    Relu6Gate "relu6_gate" 2 Float,
    /// `y` for NaN, the greatest finite magnitude for an infinity, and otherwise `x`.
    NanToNum "nan_to_num" 2 Float,
    /// The bits that both have.
    BitAnd "bitwise_and" 2 Bits,
    /// The bits that either has.
    BitOr "bitwise_or" 2 Bits,
    /// The bits in which they differ.
    BitXor "bitwise_xor" 2 Bits,
    /// `x << y`. A count that is negative or past the width shifts every bit out.
    Shl "bitwise_left_shift" 2 Integer,
    /// `x >> y`, filling with the sign. The count is as in `Shl`.
    Shr "bitwise_right_shift" 2 Integer,
    /// 64 random bits from a key and a counter, by Philox4x32-10.
    Philox "philox" 2 Key,
    /// `x == y`.
    Eq "eq" 2 Any -> Bool,
    /// `x != y`.
    Ne "ne" 2 Any -> Bool,
    /// `x < y`.
    Lt "lt" 2 Any -> Bool,
    /// `x <= y`.
    Le "le" 2 Any -> Bool,
    /// The second operand where the first, a `bool`, is true, and the third elsewhere.
    Select "where" 3 Any,
}

impl Elementwise {
    /// Whether its operands may be of `dtype`.
    #[inline]
    pub fn takes(self, dtype: DType) -> bool {
        self.domain().holds(dtype)
    }

    /// The result's dtype, given an `operand` dtype that it takes.
    #[inline]
    pub(crate) fn checked_result(self, operand: DType) -> Result<DType> {
        match self {
            Self::Bitcast(to) if to == DType::Bool || to.size() != operand.size() => refuse!(
                DTYPE_UNSUPPORTED,
                "bitcast needs an integer or float dtype as wide as {operand}, but got {to}"
            ),
            _ => Ok(self.result(operand)),
        }
    }

    /// Whether some data makes it fail, given the dtype of its operands.
    pub fn can_fail(self, operand: DType) -> bool {
        matches!(self, Self::Div | Self::FloorDiv | Self::Fmod | Self::Rem) && !operand.is_float()
    }
}

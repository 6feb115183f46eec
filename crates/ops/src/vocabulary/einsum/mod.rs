//! Contractions and rearrangements that are spelled as text.

mod contraction;
mod equation;
mod pattern;

use std::{fmt, panic::Location};

use lawgrad_ir::{Error, Result};
use lawgrad_shape::Expr;

use self::equation::Equation;
use super::{parameter, vocabulary};
use crate::{
    Tensor, Value,
    arguments::Given,
    arguments::Size,
    computation::Call,
    recording::{Trace, record_all},
};

/// The most bytes in an equation or a pattern.
const MAX_TEXT: usize = 1024;

/// An equation or a pattern, which errors quote.
#[derive(Clone, Copy)]
struct Text<'a> {
    operation: &'static str,
    text: &'a str,
    /// The code of the error that it is malformed. The next is for operands that do not fit it.
    code: u16,
}

impl<'a> Text<'a> {
    fn new(operation: &'static str, code: u16, text: &'a str) -> Result<Self> {
        if text.len() > MAX_TEXT {
            let len = text.len();
            let rule =
                format_args!("{operation} needs at most {MAX_TEXT} bytes of text, but got {len}");
            return Err(Error::new(code, rule));
        }
        Ok(Self { operation, text, code })
    }

    fn refuse(self, code: u16, need: impl fmt::Display) -> Error {
        Error::new(code, format_args!("{} {:?} needs {need}", self.operation, self.text))
    }

    fn malformed(self, need: impl fmt::Display) -> Error {
        self.refuse(self.code, need)
    }

    fn unfit(self, need: impl fmt::Display) -> Error {
        self.refuse(self.code + 1, need)
    }
}

vocabulary! {
    /// The sum of products that `equation` spells, as in PyTorch: `"bij,bjk->bik"`.
    ///
    /// Each operand has a letter for each axis, and at most one `...` for any others. A letter that
    /// an operand repeats takes a diagonal, and one that the output lacks is summed over. Without
    /// `->`, the output is `...` and then the letters that appear once, in alphabetical order. An
    /// axis of a literal 1 broadcasts. The equation has at most 1024 bytes. The result has the
    /// operands' dtype: half types are worked in f32, and integers wrap.
    ///
    /// Operands are multiplied two at a time. The next pair is one whose product has no more labels
    /// than one of the two, if there is such a pair; then one with the fewest labels; then one that
    /// leaves the fewest; then the leftmost. So `"ij,jk,k"` never multiplies the two matrices. No
    /// size has a say, since any of them may be a batch, or a symbol in one call and a number in
    /// another, and the order decides the bits. Where sizes favour one of several equal orders, as
    /// in a chain with a thin matrix, write that pair first.
    ///
    /// ```
    /// use lawgrad_ops::Tensor;
    ///
    /// let a = Tensor::from_array([[1, 2], [3, 4]])?;
    /// assert_eq!(Tensor::einsum("ii", &[&a])?.item::<i32>()?, 5);
    /// assert_eq!(Tensor::einsum("ij,kj->ik", &[&a, &a])?, a.matmul(a.t()?)?);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    fn einsum[_builder](equation: {&str}, operands: Arrays) as Unnamed {
        let result = Equation::parse(equation).and_then(|equation| equation.contract(operands));
        result.map_err(|error| error.with_operands(operands.iter().take(8).map(|x| x.ty())))
    }
}

/// Sizes by name, for [`rearrange`](Tensor::rearrange): `()`, one pair such as `("heads", 8)`, or an
/// array, slice or tuple of pairs. A tuple may mix integers and [`Dim`](crate::Dim)s.
pub trait NamedSizes<F> {
    #[doc(hidden)]
    fn resolve(&self, trace: &Trace) -> Vec<(&str, Expr)>;
}

impl<F> NamedSizes<F> for () {
    fn resolve(&self, _: &Trace) -> Vec<(&str, Expr)> {
        Vec::new()
    }
}

impl<F, S: Size<F>> NamedSizes<F> for (&str, S) {
    fn resolve(&self, trace: &Trace) -> Vec<(&str, Expr)> {
        vec![(self.0, self.1.resolve(trace))]
    }
}

impl<F, S: Size<F>> NamedSizes<F> for &[(&str, S)] {
    fn resolve(&self, trace: &Trace) -> Vec<(&str, Expr)> {
        self.iter().flat_map(|pair| pair.resolve(trace)).collect()
    }
}

impl<F, S: Size<F>, const N: usize> NamedSizes<F> for [(&str, S); N] {
    fn resolve(&self, trace: &Trace) -> Vec<(&str, Expr)> {
        self.iter().flat_map(|pair| pair.resolve(trace)).collect()
    }
}

macro_rules! tuples {
    ($(($($S:ident $index:tt),*))*) => {$(
        impl<F, $($S: Size<F>),*> NamedSizes<F> for ($((&str, $S),)*) {
            fn resolve(&self, trace: &Trace) -> Vec<(&str, Expr)> {
                [$(self.$index.resolve(trace)),*].concat()
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl Value {
    /// See [`Tensor::rearrange`].
    #[track_caller]
    pub fn rearrange(self, pattern: &str, sizes: impl NamedSizes<Value>) -> Value {
        record_all(Location::caller(), &mut |trace| {
            Ok([pattern::rearrange(trace.operand_term(self), pattern, &sizes.resolve(trace))?])
        })[0]
    }
}

impl Tensor {
    /// The axes split, reordered and merged, as by einops's `rearrange`.
    ///
    /// Each side of `pattern` names the axes. Names in parentheses are one axis, with the first
    /// outermost; `1` and `()` are axes of size 1; and `...` stands for all that are not named.
    /// `sizes` must give all but one size of each group on the left. A split must be exact for every
    /// value of a symbol. The pattern has at most 1024 bytes, and names at most 16 axes. The result
    /// is a view wherever strides can give it.
    ///
    /// ```
    /// use lawgrad_ops::{DType, Tensor};
    ///
    /// let x = Tensor::zeros(DType::F32, [2, 5, 12])?;
    /// let heads = x.rearrange("b s (h d) -> b h s d", ("h", 3))?;
    /// assert_eq!(heads.shape(), [2, 3, 5, 4]);
    /// assert_eq!(heads.rearrange("b ... -> b 1 (...)", ())?.shape(), [2, 1, 60]);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    #[track_caller]
    pub fn rearrange(&self, pattern: &str, sizes: impl NamedSizes<Tensor>) -> Result<Tensor> {
        let mut call = Call::new(Location::caller(), "rearrange");
        call.operand(Given::Tensor(self));
        call.parameter((pattern, sizes.resolve(&call.trace)));
        let [result] = call.compute(&mut |trace| {
            let x = trace.builder.constant(self.0.clone());
            Ok([pattern::rearrange(x, pattern, &sizes.resolve(trace))?])
        })?;
        Ok(result)
    }
}

//! Factorisations and solves.

use lawgrad_shape::{Expr, Requirements, Shape, Size};
use lawgrad_storage::DType;
use smallvec::smallvec;

use crate::{
    Error, Result, Term, Type,
    elementwise::Domain,
    refuse,
    typing::{Operand, Types, one_dtype, summable},
};

/// An operation on square matrices in the last two axes, of f32 or f64. The axes before those are
/// the same in every operand.
///
/// Those that use an LU factorisation take a matrix and then the two results of [`Lu`](Self::Lu) of
/// it. They compute from the factors alone and are differentiated in the matrix alone, so one
/// factorisation serves a value and all its derivatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linalg {
    /// The lower triangular `L` with `L Lᵀ = A`, from the lower triangle of `A`.
    Cholesky,
    /// `L` and `U` in one matrix, by partial pivoting, and for each row the one that it was exchanged
    /// with, as an i32. It never fails, and is a constant to every derivative.
    Lu,
    /// Of `A` and `B`: the `X` with `A X = B`, from one triangle of `A`.
    SolveTriangular {
        /// Whether that is the upper triangle.
        upper: bool,
        /// Whether the diagonal is taken to be ones, and not read.
        unit: bool,
    },
    /// Of `A`, its factorisation and `B`: the `X` with `A X = B`.
    Solve {
        /// Whether it is `Aᵀ X = B` instead.
        transposed: bool,
    },
    /// Of `A` and its factorisation: the determinant.
    Determinant {
        /// Whether it gives two results instead: the logarithm of the magnitude, and the sign.
        log: bool,
    },
}

impl Linalg {
    /// The code of the error that operands are not square matrices and sides that fit them.
    pub const BAD_SHAPE: u16 = 170;

    /// Its name in messages and listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cholesky => "cholesky",
            Self::Lu => "lu",
            Self::SolveTriangular { upper: false, unit: false } => "solve_lower",
            Self::SolveTriangular { upper: false, unit: true } => "solve_unit_lower",
            Self::SolveTriangular { upper: true, unit: false } => "solve_upper",
            Self::SolveTriangular { upper: true, unit: true } => "solve_unit_upper",
            Self::Solve { transposed: false } => "solve",
            Self::Solve { transposed: true } => "solve_transposed",
            Self::Determinant { log: false } => "det",
            Self::Determinant { log: true } => "slogdet",
        }
    }

    fn arity(self) -> usize {
        match self {
            Self::Cholesky | Self::Lu => 1,
            Self::SolveTriangular { .. } => 2,
            Self::Determinant { .. } => 3,
            Self::Solve { .. } => 4,
        }
    }

    pub(crate) fn can_fail(self) -> bool {
        matches!(
            self,
            Self::Cholesky | Self::Solve { .. } | Self::SolveTriangular { unit: false, .. }
        )
    }

    pub(crate) fn is_dense(self) -> bool {
        false
    }

    /// The batch axes and the order of the square matrices in `shape`, or an error that blames `name`.
    pub fn square<'a, S: Size>(name: &str, shape: &'a Shape<S>) -> Result<(&'a [S], &'a S)> {
        match shape.dims() {
            [batch @ .., rows, columns] if rows == columns => Ok((batch, rows)),
            _ => Err(Error::new(
                Self::BAD_SHAPE,
                format_args!("{name} needs square matrices in the last two axes, but got {shape}"),
            )),
        }
    }

    pub(crate) fn rule<S: Size>(
        self,
        operands: &[Operand<'_, S>],
        _: &mut Requirements,
    ) -> Result<Types<S>> {
        let name = self.name();
        if operands.len() != self.arity() {
            refuse!(OPERANDS, "{name} cannot take {} operands", operands.len());
        }
        let (matrix, last) = (operands[0], operands[operands.len() - 1]);
        let (batch, _) = Self::square(name, matrix.1)?;
        let dtype = summable(name, one_dtype(name, &[matrix], Domain::Float)?)?;
        let rows = &matrix.1.dims()[..=batch.len()];
        if let [_, factors, pivots, ..] = *operands
            && (factors != matrix || pivots.0 != DType::I32 || pivots.1.dims() != rows)
        {
            refuse!(OPERANDS, "{name} needs a matrix and then its LU factorisation");
        }
        let like = |shape: &Shape<S>| Type::new(dtype, shape.clone());
        Ok(match self {
            Self::Cholesky => smallvec![like(matrix.1)],
            Self::Lu => {
                smallvec![like(matrix.1), Type::new(DType::I32, Shape::new(rows)?)]
            }
            Self::Determinant { log } => smallvec![like(&Shape::new(batch)?); 1 + usize::from(log)],
            Self::SolveTriangular { .. } | Self::Solve { .. } => {
                one_dtype(name, &[matrix, last], Domain::Float)?;
                if last.1.dims().split_last().is_none_or(|(_, leading)| leading != rows) {
                    let rule =
                        format_args!("{name} needs a right side for each row of each matrix");
                    return Err(Error::new(Self::BAD_SHAPE, rule));
                }
                smallvec![like(last.1)]
            }
        })
    }
}

impl Term<'_> {
    /// `i - j` at row `i` and column `j` of a matrix of the order of this term's, as an i32.
    fn below_diagonal(self) -> Self {
        self.attempt(|shape| {
            let (_, order) = Linalg::square("a triangle", shape)?;
            // An empty batch may be of matrices too large to exist.
            let order = if shape.is_empty() { &Expr::ONE } else { order };
            let positions = self.builder.iota(order.clone()).cast(DType::I32);
            Ok(positions.unsqueeze(1) - positions)
        })
    }

    /// Identity matrices of the type of these square ones.
    pub fn identity(self) -> Self {
        self.below_diagonal().eq(0).cast(self.dtype()).broadcast(self.shape())
    }

    /// These square matrices with zeros outside one triangle, and if `strict` on the diagonal.
    pub fn one_triangle(self, upper: bool, strict: bool) -> Self {
        let depth = if upper { -self.below_diagonal() } else { self.below_diagonal() };
        depth.lt(i32::from(strict)).select(self.constant(0), self)
    }
}

//! Factorisations and solves, of square matrices in the last two axes. Half types are worked in f32.

use lawgrad_ir::{Error, Linalg, Primitive, Result, Term, Terms, refuse};
use lawgrad_shape::{Integer, Permutation, Shape, Verdict};

use super::{parameter, vocabulary};

/// How [`solve_triangular`](crate::Tensor::solve_triangular) uses its matrix: `Triangular::lower()`,
/// or `Triangular::upper().unit().right()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Triangular {
    upper: bool,
    unit: bool,
    right: bool,
}

impl Triangular {
    /// The diagonal and what lies below it.
    pub const fn lower() -> Self {
        Self { upper: false, unit: false, right: false }
    }

    /// The diagonal and what lies above it.
    pub const fn upper() -> Self {
        Self { upper: true, ..Self::lower() }
    }

    /// With ones in place of the diagonal: PyTorch's `unitriangular=True`.
    #[must_use]
    pub const fn unit(self) -> Self {
        Self { unit: true, ..self }
    }

    /// Solves `X A = B`: PyTorch's `left=False`.
    #[must_use]
    pub const fn right(self) -> Self {
        Self { right: true, ..self }
    }
}

/// `x` in the dtype that it is worked in, if it is square matrices of floats.
fn square<'t>(name: &str, x: Term<'t>) -> Result<Term<'t>> {
    Linalg::square(name, &x.shape())?;
    if !x.dtype().is_float() {
        refuse!(DTYPE_UNSUPPORTED, "{name} needs floats, but got {}", x.dtype());
    }
    Ok(x.widen_float())
}

fn apply<'t>(op: Linalg, operands: &[Term<'t>]) -> Terms<'t> {
    operands[0].builder().apply(Primitive::Linalg(op), operands)
}

/// `x` and the two parts of its LU factorisation.
fn factorised(x: Term<'_>) -> Result<[Term<'_>; 3]> {
    let parts = apply(Linalg::Lu, &[x.stop_gradient()]);
    x.builder().status()?;
    Ok([x, parts[0], parts[1]])
}

/// A system `A X = B` whose operands fit each other, in the dtype that it is worked in.
struct System<'t> {
    matrix: Term<'t>,
    side: Term<'t>,
}

impl<'t> System<'t> {
    /// With `turned`, it is the transpose of `X A = B`.
    fn new(name: &str, matrix: Term<'t>, side: Term<'t>, turned: bool) -> Result<Self> {
        let checked = || {
            let (wide, dtype, shape) = (square(name, matrix)?, matrix.dtype(), side.shape());
            if side.dtype() != dtype {
                let other = side.dtype();
                refuse!(
                    DTYPE_MISMATCH,
                    "{name} needs operands of one dtype, but got {dtype} and {other}; cast one"
                );
            }
            let (own, order) = (matrix.shape(), wide.shape().size(-1)?.clone());
            let (axis, lines) = if turned { (-1, "columns") } else { (-2, "rows") };
            if side.rank() < 2 || *shape.size(axis)? != order {
                let rule = format_args!("{name} needs a right side of {order} {lines}");
                return Err(Error::new(Linalg::BAD_SHAPE, rule));
            }
            let batch = |shape: &Shape<_>| Shape::new(&shape.dims()[..shape.rank() - 2]);
            batch(&own)?.broadcast(&batch(&shape)?)?;
            let turn = |x: Term<'t>| if turned { x.transpose(-1, -2) } else { x };
            Ok(Self { matrix: turn(wide), side: turn(side.widen_float()) })
        };
        checked().map_err(|error| error.with_operands([matrix.ty(), side.ty()]))
    }
}

/// `op` of `operands`, which have the batch axes of the first, and `side`, whose batch axes broadcast
/// against those.
fn divide<'t>(op: Linalg, operands: &[Term<'t>], side: Term<'t>) -> Result<Term<'t>> {
    let (shape, rank, own) = (side.shape(), side.rank(), operands[0].rank() - 2);
    if own == 0 && rank > 2 {
        // One matrix serves the whole batch, which is then only more columns.
        let mut order = Vec::from_iter(0..rank as isize);
        order[..rank - 1].rotate_right(1);
        let order = Permutation::new(&order, rank)?;
        let side = side.permute(order);
        let whole = side.shape();
        let Some((rows, rest)) = whole.dims().split_first() else { return Ok(side) };
        let flat = side.reshape(Shape::new(&[rows.clone(), Shape::new(rest)?.try_count()?])?);
        return Ok(divide(op, operands, flat)?.reshape(whole).permute(order.inverse()));
    }
    let batch = Shape::new(&operands[0].shape().dims()[..own])?;
    let batch = batch.broadcast(&Shape::new(&shape.dims()[..rank - 2])?)?;
    let spread = |(x, skip): (Term<'t>, usize)| {
        Ok(x.broadcast(Shape::new(&[batch.dims(), &x.shape().dims()[skip..]].concat())?))
    };
    let all = operands.iter().map(|&x| (x, own)).chain([(side, rank - 2)]);
    Ok(apply(op, &all.map(spread).collect::<Result<Vec<_>>>()?)[0])
}

/// Whether `side` is vectors by PyTorch's rule, which may not turn on the value of a symbol.
fn is_vectors(matrix: Term<'_>, side: Term<'_>) -> Result<bool> {
    if side.rank() == 1 || side.rank() + 1 != matrix.rank() {
        return Ok(side.rank() == 1);
    }
    let (sizes, rows) = (side.shape(), matrix.shape());
    let verdicts = side.builder().require(|assumed| {
        Vec::from_iter(sizes.dims().iter().zip(rows.dims()).map(|(a, b)| a.equals(b, assumed)))
    });
    if verdicts.contains(&Verdict::Unknown) && !verdicts.contains(&Verdict::Refuted) {
        let rule = "solve needs a right side that is vectors at every size or at none; give it the \
                    rank of the matrices";
        return Err(Error::new(Linalg::BAD_SHAPE, rule).with_operands([matrix.ty(), side.ty()]));
    }
    Ok(!verdicts.contains(&Verdict::Refuted))
}

vocabulary! {
    /// The lower triangular `L` for which `L Lᵀ` is this symmetric matrix, or each of a batch. One
    /// that is not positive definite is an error.
    ///
    /// As in PyTorch, only the lower triangle is read, and the derivative is the one along symmetric
    /// matrices, so a gradient is symmetric. The upper factor is the transpose.
    fn cholesky(x) {
        Ok(apply(Linalg::Cholesky, &[square("cholesky", x)?])[0].cast(x.dtype()))
    }

    /// The `X` for which `L Lᵀ X` is this, where `L` is the lower triangle of `factor`. Batch axes
    /// broadcast.
    fn cholesky_solve(x, factor: Array) as Unnamed {
        let System { matrix, side } = System::new("cholesky_solve", factor, x, false)?;
        let [lower, upper] = [false, true].map(|upper| Linalg::SolveTriangular { upper, unit: false });
        let halfway = divide(lower, &[matrix], side)?;
        Ok(divide(upper, &[matrix.transpose(-1, -2)], halfway)?.cast(x.dtype()))
    }

    /// The `X` with `A X = side`, where `A` is one triangle of this matrix. Batch axes broadcast. A
    /// zero on the diagonal is an error.
    fn solve_triangular(x, side: Array, part: Triangular) as Unnamed {
        let System { matrix, side } = System::new("solve_triangular", x, side, part.right)?;
        let op = Linalg::SolveTriangular { upper: part.upper != part.right, unit: part.unit };
        let solution = divide(op, &[matrix], side)?.cast(x.dtype());
        Ok(if part.right { solution.transpose(-1, -2) } else { solution })
    }

    /// The `X` with `A X = side`, where `A` is this matrix, by LU with partial pivoting. Batch axes
    /// broadcast. A pivot of exactly zero is an error.
    ///
    /// As in PyTorch, `side` is vectors if it has one axis, or this shape without the last axis.
    /// Symbolic sizes that leave this open are an error.
    ///
    /// ```
    /// use lawgrad_ops::Tensor;
    ///
    /// let a = Tensor::from_array([[0f32, 2.0], [4.0, 1.0]])?;
    /// let x = a.solve(Tensor::from_array([6f32, 7.0])?)?;
    /// assert_eq!(x.to_vec::<f32>()?, [1.0, 3.0]);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    fn solve(x, side: Array) as Unnamed {
        let vectors = is_vectors(x, side)?;
        let columns = if vectors { side.unsqueeze(-1) } else { side };
        let System { matrix, side } = System::new("solve", x, columns, false)?;
        let op = Linalg::Solve { transposed: false };
        let solution = divide(op, &factorised(matrix)?, side)?.cast(x.dtype());
        Ok(if vectors { solution.reshape(solution.shape().squeeze(-1)?) } else { solution })
    }

    /// The inverse of this matrix, or of each of a batch. A pivot of exactly zero is an error.
    fn inverse(x) as Unnamed {
        let matrix = square("inverse", x)?;
        let op = Linalg::Solve { transposed: false };
        Ok(divide(op, &factorised(matrix)?, matrix.identity())?.cast(x.dtype()))
    }

    /// The determinant of this matrix, or of each of a batch. Its derivative uses the inverse, and so
    /// is an error where it is zero.
    fn det(x) as Leading {
        let op = Linalg::Determinant { log: false };
        Ok(apply(op, &factorised(square("det", x)?)?)[0].cast(x.dtype()))
    }

    /// The sign of the [determinant](Self::det) and the logarithm of its magnitude, which does not
    /// overflow. A singular matrix gives 0 and minus infinity.
    fn slogdet(x) -> Pair as Leading {
        let parts = apply(Linalg::Determinant { log: true }, &factorised(square("slogdet", x)?)?);
        x.builder().status()?;
        Ok([parts[1], parts[0]].map(|part| part.cast(x.dtype())))
    }
}

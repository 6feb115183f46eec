//! Sorts. All are stable, take the two zeros as equal, and put NaN above every number.

use lawgrad_ir::{Primitive, Result, Term, Toward};
use lawgrad_shape::{Expr, normalize_axis};

use super::{parameter, vocabulary};

/// The first `len` elements of `axis` from an extreme on, or all of them, and their positions.
fn sorted(x: Term<'_>, toward: Toward, axis: isize, len: Option<Expr>) -> Result<[Term<'_>; 2]> {
    let axis = normalize_axis(axis, x.rank())?;
    let len = len.unwrap_or_else(|| x.shape().dims()[axis].clone());
    let positions = x.apply(Primitive::ArgSort(toward, axis, len), []);
    Ok([x.gather(axis, positions), positions])
}

vocabulary! {
    /// The elements in rising order along `axis`, and the i64 positions that they came from. Equals
    /// keep their order, and NaN comes last.
    fn sort(x, axis: Axis) -> Pair {
        sorted(x, Toward::Least, axis, None)
    }

    /// As [`sort`](Self::sort), in falling order. Equals still keep their order, and NaN comes first.
    fn sort_descending(x, axis: Axis) -> Pair {
        sorted(x, Toward::Greatest, axis, None)
    }

    /// The positions that [`sort`](Self::sort) gives.
    fn argsort(x, axis: Axis) {
        Ok(sort(x, axis)?[1])
    }

    /// The positions that [`sort_descending`](Self::sort_descending) gives.
    fn argsort_descending(x, axis: Axis) {
        Ok(sort_descending(x, axis)?[1])
    }

    /// The first `k` results of [`sort_descending`](Self::sort_descending), without sorting the rest.
    fn topk(x, k: Size, axis: Axis) -> Pair {
        sorted(x, Toward::Greatest, axis, Some(k))
    }

    /// The first `k` results of [`sort`](Self::sort): PyTorch's `topk` with `largest=False`.
    fn bottomk(x, k: Size, axis: Axis) -> Pair {
        sorted(x, Toward::Least, axis, Some(k))
    }
}

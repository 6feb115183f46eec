//! The batching rule of each primitive that holds no function.

use lawgrad_ir::{Call, Fused, Primitive, Result, Spatial, Term, Terms};
use lawgrad_shape::{AxisSet, Expr, Permutation, Shape};
use smallvec::smallvec;

use super::{Batch, Lane, Lanes};
use crate::user::{checked, missing};

impl<'b> Batch<'b> {
    /// The results of `primitive`, the one of `call`, of which some operand is batched.
    pub(super) fn rule(
        &self,
        primitive: &Primitive,
        call: Call<'_>,
        x: &[Lane<'b>],
    ) -> Result<Lanes<'b>> {
        let shape = call.result_types().next().map(|ty| ty.shape.clone()).unwrap_or_default();
        let (rank, whole) = (shape.rank(), || self.shape(shape.dims()));
        let apply = |primitive, operands: Terms<'b>| self.builder.apply(primitive, &operands);
        let full = |primitive| apply(primitive, x.iter().map(|&lane| self.full(lane)).collect());
        let results = match *primitive {
            Primitive::Literal(_) | Primitive::Size(..) | Primitive::Iota(_) => {
                unreachable!("it has no operand")
            }
            Primitive::Elementwise(_) => {
                apply(primitive.clone(), x.iter().map(|lane| lane.padded(rank)).collect())
            }
            Primitive::Reshape(_) => full(Primitive::Reshape(whole())),
            Primitive::Permute(order) => {
                let axes = [0].into_iter().chain(order.iter().map(|axis| axis as isize + 1));
                full(Primitive::Permute(Permutation::new(&Vec::from_iter(axes), rank + 1)?))
            }
            Primitive::Broadcast(_) => smallvec![x[0].padded(rank).broadcast(whole())],
            Primitive::Slice(axis, ref window) => full(Primitive::Slice(axis + 1, window.clone())),
            Primitive::Spread(axis, ref window, ref size) => {
                full(Primitive::Spread(axis + 1, window.clone(), size.clone()))
            }
            Primitive::Concat(axis) => full(Primitive::Concat(axis + 1)),
            Primitive::Reduce(op, axes) => {
                full(Primitive::Reduce(op, AxisSet::from_bits(axes.bits() << 1)))
            }
            Primitive::ArgExtreme(toward, axis) => full(Primitive::ArgExtreme(toward, axis + 1)),
            Primitive::ArgSort(toward, axis, ref len) => {
                full(Primitive::ArgSort(toward, axis + 1, len.clone()))
            }
            Primitive::Scan(op, axis, backwards) => full(Primitive::Scan(op, axis + 1, backwards)),
            Primitive::Gather(axis) if !x[0].batched => {
                smallvec![folded(x[1].term, axis, |indices| x[0].term.gather(axis, indices))?]
            }
            Primitive::Gather(axis) => full(Primitive::Gather(axis + 1)),
            Primitive::Scatter(op, axis) => full(Primitive::Scatter(op, axis + 1)),
            Primitive::Matmul => smallvec![matmul(x[0], x[1])?.reshape(whole())],
            Primitive::StopGradient | Primitive::Linalg(_) => full(primitive.clone()),
            Primitive::Effect(_) => return Ok(smallvec![Lane::shared(full(primitive.clone())[0])]),
            Primitive::Fused(Fused::Norm(_)) if !x[1..].iter().any(|lane| lane.batched) => {
                apply(primitive.clone(), x.iter().map(|lane| lane.term).collect())
            }
            Primitive::Fused(Fused::Rotation(_)) => apply(
                primitive.clone(),
                smallvec![self.full(x[0]), x[1].padded(rank), x[2].padded(rank)],
            ),
            // A norm's kernels take one weight for all rows, and add up its gradient over them.
            Primitive::Fused(Fused::Norm(_)) | Primitive::Nonzero(_) => {
                return Ok(self.one_by_one(primitive, x));
            }
            Primitive::Fused(Fused::NormTangent(_) | Fused::NormGradient(_)) if x.len() > 4 => {
                return Ok(self.one_by_one(primitive, x));
            }
            Primitive::Fused(_) => full(primitive.clone()),
            Primitive::Spatial(op) => match self.spatial(op, x)? {
                Some(result) => smallvec![result],
                None => return Ok(self.one_by_one(primitive, x)),
            },
            Primitive::Control(ref control) => return Ok(self.control(primitive, control, x)),
            Primitive::Custom(ref op) => {
                let (terms, flags): (Vec<_>, Vec<_>) =
                    x.iter().map(|x| (x.term, x.batched)).unzip();
                let found =
                    op.batch(&terms, &flags).ok_or_else(|| missing(op.name(), "a batch rule"))?;
                let like = call.result_types();
                let like =
                    like.map(|ty| self.builder.full(0, ty.dtype, self.shape(ty.shape.dims())));
                checked(op.name(), "batch", found, &Vec::from_iter(like)).into()
            }
        };
        Ok(results.into_iter().map(Lane::each).collect())
    }

    /// The result of `op`, unless each example has weights, or a weight gradient, of its own.
    fn spatial(&self, op: Spatial, x: &[Lane<'b>]) -> Result<Option<Term<'b>>> {
        let apply = |op, first: Term<'b>, others: Terms<'b>| {
            self.builder.apply(Primitive::Spatial(op), &[&[first, x[1].term], &*others].concat())[0]
        };
        let op = match op {
            Spatial::Conv(_) | Spatial::ConvTranspose(_) if !x[1..].iter().any(|x| x.batched) => {
                let weights = x[2..].iter().map(|lane| lane.term).collect();
                return folded(x[0].term, 0, |images| apply(op, images, weights)).map(Some);
            }
            Spatial::Conv(_) | Spatial::ConvTranspose(_) | Spatial::ConvWeight(_) => {
                return Ok(None);
            }
            Spatial::Pool(..) | Spatial::PoolTranspose(..) => op,
            Spatial::Resize(axis, how) => Spatial::Resize(axis + 1, how),
            Spatial::ResizeTranspose(axis, how) => Spatial::ResizeTranspose(axis + 1, how),
        };
        Ok(Some(apply(op, self.full(x[0]), x[2..].iter().map(|&lane| self.full(lane)).collect())))
    }
}

/// `function` of the batch `x`, with the examples end to end along their `axis`, and parted again.
/// A weight that they share is then neither repeated, nor given a gradient for each.
fn folded<'b>(
    x: Term<'b>,
    axis: usize,
    function: impl FnOnce(Term<'b>) -> Term<'b>,
) -> Result<Term<'b>> {
    let order = (1..=axis).chain([0]).chain(axis + 1..x.rank()).map(|axis| axis as isize);
    let order = Permutation::new(&Vec::from_iter(order), x.rank())?;
    let shape = x.shape().permute(&order)?;
    let pair = &shape.dims()[axis..axis + 2];
    let respelled = |shape: &Shape<Expr>, len: usize, sizes: &[Expr]| {
        Shape::new(&[&shape.dims()[..axis], sizes, &shape.dims()[axis + len..]].concat())
    };
    let y =
        function(x.permute(order).reshape(respelled(&shape, 2, &[pair[0].try_mul(&pair[1])?])?));
    x.builder().status()?;
    Ok(y.reshape(respelled(&y.shape(), 1, pair)?).permute(order.inverse()))
}

/// The products, perhaps with extra axes of size 1. Against a shared matrix they are one product.
fn matmul<'b>(left: Lane<'b>, right: Lane<'b>) -> Result<Term<'b>> {
    let turned = |x: Term<'b>| if x.rank() < 2 { x } else { x.transpose(-1, -2) };
    Ok(match (left.batched, left.rank(), right.batched, right.rank()) {
        (true, _, false, ..=2) => left.term.matmul(right.term),
        (false, ..=2, true, 1) => right.term.matmul(turned(left.term)),
        (false, 2, true, 2) => {
            turned(folded(turned(right.term), 0, |rows| rows.matmul(turned(left.term)))?)
        }
        _ => {
            let matrix = |lane: Lane<'b>, axis| match lane.rank() {
                1 => Lane { term: lane.term.unsqueeze(axis), ..lane },
                _ => lane,
            };
            let (left, right) = (matrix(left, -2), matrix(right, -1));
            let rank = left.rank().max(right.rank());
            left.padded(rank).matmul(right.padded(rank))
        }
    })
}

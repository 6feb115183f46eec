//! Operations that rearrange or pick elements. On a tensor, views are O(1).

use lawgrad_ir::{Beside, Error, Primitive, Result, Term, refuse};
use lawgrad_shape::{
    Dims, Expr, Integer, Permutation, Requirements, Shape, Slice, Window, normalize_axis,
};

use super::{parameter, vocabulary};
use crate::{Tensor, Value};

/// The code of the error that pieces or padding do not suit an axis.
const BAD_PIECES: u16 = 163;

/// The positions of `axis` that `rule` picks, given the axis's size.
fn window<'t>(
    x: Term<'t>,
    axis: isize,
    rule: impl FnOnce(&Expr, &mut Requirements) -> lawgrad_shape::Result<Window<Expr>>,
) -> Result<Term<'t>> {
    let (shape, axis) = (x.shape(), normalize_axis(axis, x.rank())?);
    Ok(x.window(axis, x.builder().require(|bounds| rule(&shape.dims()[axis], bounds))?))
}

/// `x` with the sizes of `axes` replaced by `sizes`.
pub(super) fn respelled<'t>(
    x: Term<'t>,
    axes: std::ops::Range<usize>,
    sizes: &[Expr],
) -> Result<Term<'t>> {
    // After a failure `x` is a stand-in, which has no such axes.
    x.builder().status()?;
    let shape = x.shape();
    Ok(x.reshape(Shape::new(
        &[&shape.dims()[..axes.start], sizes, &shape.dims()[axes.end..]].concat(),
    )?))
}

/// `shape` with `size` on `axis`.
pub(super) fn resized(shape: &Shape<Expr>, axis: usize, size: Expr) -> Result<Shape<Expr>> {
    let mut sizes: Dims<Expr> = shape.dims().into();
    sizes[normalize_axis(axis as isize, shape.rank())?] = size;
    Ok(Shape::new(&sizes)?)
}

/// The vector `indices` along `axis` of `shape`, and repeated along the other axes.
pub(super) fn spread(indices: Term<'_>, axis: usize, shape: Shape<Expr>) -> Result<Term<'_>> {
    let mut along = vec![Expr::ONE; shape.rank()];
    along[axis] = shape.dims()[axis].clone();
    Ok(indices.reshape(Shape::new(&along)?).broadcast(shape))
}

/// The `len` positions of `axis` from `start` on, which the caller knows to be there.
pub(super) fn piece(x: Term<'_>, axis: usize, start: Expr, len: Expr) -> Term<'_> {
    x.window(axis, Window { start, len, step: 1 })
}

/// `x` with each axis made so many `times` as long: by repeating `each` element, or else all of them.
fn repeated<'t>(x: Term<'t>, times: &[Expr], each: bool) -> Result<Term<'t>> {
    let (shape, mut own, mut wide, mut sizes) = (x.shape(), Dims::new(), Dims::new(), Dims::new());
    let one = Expr::ONE;
    for (size, times) in shape.dims().iter().zip(times) {
        sizes.push(size.try_mul(times)?);
        let mut factors = [(&one, times), (size, size)];
        factors.rotate_left(each.into());
        for (before, after) in factors.into_iter().filter(|factor| !factor.1.is_one()) {
            own.push(before.clone());
            wide.push(after.clone());
        }
    }
    Ok(x.reshape(Shape::new(&own)?).broadcast(Shape::new(&wide)?).reshape(Shape::new(&sizes)?))
}

/// Makes a border from a tensor, an axis, whether it comes after, and its width.
type Border<'a, 't> = &'a dyn Fn(Term<'t>, usize, bool, &Expr) -> Result<Term<'t>>;

/// The most axes for which the borders and corners are each cut from the operand itself, so that one
/// pass places them all. There are three to this power.
const CUT_AXES: usize = 3;

/// `x` with a border before and after each of its last axes, as `widths` lists them from the last.
fn padded<'t>(
    x: Term<'t>,
    widths: &[Expr],
    border: impl Fn(Term<'t>, usize, bool, &Expr) -> Result<Term<'t>>,
) -> Result<Term<'t>> {
    let (pairs, rank) = (widths.as_chunks::<2>(), x.rank());
    if !pairs.1.is_empty() || pairs.0.len() > rank {
        let rule = format_args!(
            "pad needs two widths for each of at most {rank} axes, but got {}",
            widths.len()
        );
        return Err(Error::new(BAD_PIECES, rule));
    }
    let mut runs = (1..=rank).rev().step_by(CUT_AXES).zip(pairs.0.chunks(CUT_AXES));
    runs.try_fold(x, |x, (end, pairs)| bordered(x, end, pairs, &border))
}

/// `x` with a border for each of `pairs`, on the axes before `end` from the last.
fn bordered<'t>(
    x: Term<'t>,
    end: usize,
    pairs: &[[Expr; 2]],
    border: Border<'_, 't>,
) -> Result<Term<'t>> {
    let Some((pair, earlier)) = pairs.split_first() else { return Ok(x) };
    x.builder().status()?;
    let (axis, mut parts, mut cuts) = (end - 1, vec![x], [Expr::ZERO, Expr::ZERO]);
    for (side, width) in pair.iter().enumerate() {
        let part = match width.as_integer() {
            Some(..0) => {
                cuts[side] = -width;
                continue;
            }
            // A symbol may be 0 too, and an empty part leaves its mark on the gradient's zeros.
            Some(0) => piece(x, axis, Expr::ZERO, Expr::ZERO),
            _ => border(x, axis, side == 1, width)?,
        };
        parts.insert(side * parts.len(), part);
    }
    let parts = parts.into_iter().map(|part| bordered(part, axis, earlier, border));
    let x = concat(x.builder(), &parts.collect::<Result<Vec<_>>>()?, axis as isize)?;
    let [start, stop] = cuts;
    if start.is_zero() && stop.is_zero() {
        return Ok(x);
    }
    let len = x.shape().size(axis as isize)?.try_sub(&start)?.try_sub(&stop)?;
    narrow(x, axis as isize, start, len)
}

/// The size of `axis`, which has to be `least` or more for the padding `name`.
fn source_of(name: &str, x: Term<'_>, axis: usize, least: &Expr) -> Result<Expr> {
    let size = x.shape().size(axis as isize)?.clone();
    if !x.builder().require(|bounds| bounds.require_at_most(least, &size)) {
        let rule =
            format_args!("{name} needs {least} or more elements on axis {axis}, but got {size}");
        return Err(Error::new(BAD_PIECES, rule));
    }
    Ok(size)
}

/// The sizes of `count` chunks of `axis`.
fn chunk_sizes(x: Term<'_>, axis: isize, count: usize) -> Result<Vec<Expr>> {
    let size = x.shape().size(axis)?.clone();
    let step = size.try_div_ceil(&count.into())?;
    let end = |chunk: usize| {
        if chunk == count { Ok(size.clone()) } else { step.try_mul(&chunk.into())?.try_min(&size) }
    };
    (0..count).map(|chunk| Ok(end(chunk + 1)?.try_sub(&end(chunk)?)?)).collect()
}

/// As `vocabulary!`, for methods that give `N` results. The caller's pattern fixes `N`, so a failed
/// trace still gives each piece.
macro_rules! cutting {
    ($($(#[$doc:meta])* fn $name:ident<$N:ident>($x:ident $(, $arg:ident: $kind:tt)*) $body:block)*) => {$(
        fn $name<'t, const $N: usize>(
            $x: Term<'t>,
            $($arg: parameter!(@inner 't, $kind)),*
        ) -> Result<[Term<'t>; $N]> $body

        cutting!(@method [$(#[$doc])*] Value, [], $name($($arg: $kind),*), $N -> [Value; $N]);
        cutting!(@method [$(#[$doc])*] Tensor, [&], $name($($arg: $kind),*), $N -> Result<[Tensor; $N]>);
    )*};
    (@method [$($doc:tt)*] $F:ident, [$($borrow:tt)?], $name:ident($($arg:ident: $kind:tt),*), $N:ident -> $R:ty) => {
        impl $F {
            $($doc)*
            #[track_caller]
            pub fn $name<const $N: usize>($($borrow)? self, $($arg: parameter!(@public $F, $kind)),*) -> $R {
                parameter!(@run $F $name &mut |trace| {
                    parameter!(@line_up $F trace [] self => Array);
                    let x = parameter!(@lower $F, trace, self, Array);
                    let pieces = $name(x, $(parameter!(@lower $F, trace, $arg, $kind)),*);
                    pieces.map_err(|error| error.with_operands([x.ty()]))
                }, self => Array $(, $arg => $kind)*)
            }
        }
    };
}

cutting! {
    /// Consecutive pieces of `axis` with these `sizes`, which add up to it:
    /// `let [q, k] = x.split(-1, (width, 64))`.
    fn split<N>(x, axis: Axis, sizes: Sizes) {
        let windows = x.builder().require(|bounds| x.shape().split(axis, sizes, bounds))?;
        let axis = normalize_axis(axis, x.rank())?;
        let Ok(windows) = <[_; N]>::try_from(windows) else {
            let rule = format_args!(
                "split needs a size for each of its {N} results, but got {}",
                sizes.len()
            );
            return Err(Error::new(BAD_PIECES, rule));
        };
        Ok(windows.map(|window| x.window(axis, window)))
    }

    /// `N` pieces of `axis`: `let [q, k, v] = x.chunk(-1)`. Each has the size of the axis over `N`,
    /// rounded up, as long as that many are left. Where PyTorch gives fewer, the last are empty.
    fn chunk<N>(x, axis: Axis) {
        split(x, axis, &chunk_sizes(x, axis, N)?)
    }

    /// Each position of `axis`, whose size is `N`, without that axis.
    fn unbind<N>(x, axis: Axis) {
        Ok(split(x, axis, &[Expr::ONE; N])?.map(|piece| piece.attempt(|_| squeeze(piece, axis))))
    }
}

vocabulary! {
    /// The same elements in the same order, in `shape`. One size may be -1, and is then inferred.
    fn reshape(x, shape: Sizes) as Unnamed {
        Ok(x.reshape(x.builder().require(|bounds| x.shape().reshape(shape, bounds))?))
    }

    /// The axes from `first` to `last`, both included, as one. A scalar becomes a vector.
    fn flatten(x, first: Axis, last: Axis) as Replaces {
        let x = if x.rank() == 0 { x.unsqueeze(0) } else { x };
        let (from, to) = (normalize_axis(first, x.rank())?, normalize_axis(last, x.rank())?);
        if from > to {
            refuse!(
                OPERANDS,
                "flatten needs its first axis before its last, but got {first} and {last}"
            );
        }
        respelled(x, from..to + 1, &[Shape::new(&x.shape().dims()[from..=to])?.try_count()?])
    }

    /// `axis` as several of these `sizes`. One may be -1, and is then inferred.
    fn unflatten(x, axis: Axis, sizes: Sizes) as Replaces {
        let axis = normalize_axis(axis, x.rank())?;
        let whole = Shape::new(&x.shape().dims()[axis..=axis])?;
        respelled(
            x,
            axis..axis + 1,
            x.builder().require(|bounds| whole.reshape(sizes, bounds))?.dims(),
        )
    }

    /// Axis `from` moved to be axis `to`, with the others in their order.
    fn movedim(x, from: Axis, to: Axis) as Moves {
        let mut order: Vec<_> = (0..x.rank() as isize).collect();
        let moved = order.remove(normalize_axis(from, x.rank())?);
        order.insert(normalize_axis(to, x.rank())?, moved);
        permute(x, &order)
    }

    /// Axis `i` of the result is axis `axes[i]`.
    fn permute(x, axes: Order) as Moves {
        Ok(x.permute(Permutation::new(axes, x.rank())?))
    }

    /// Two axes exchanged.
    fn transpose(x, first: Axis, second: Axis) as Moves {
        Ok(x.transpose(first, second))
    }

    /// The last two axes exchanged: a matrix's transpose.
    fn t(x) as Moves {
        Ok(if x.rank() < 2 { x } else { x.transpose(-1, -2) })
    }

    /// Without `axis`, whose size must be 1.
    fn squeeze(x, axis: Axis) {
        Ok(x.reshape(x.shape().squeeze(axis)?))
    }

    /// With a new axis of size 1, which is `axis` of the result.
    fn unsqueeze(x, axis: Axis) {
        Ok(x.unsqueeze(axis))
    }

    /// The elements repeated to fill `shape`.
    fn broadcast_to(x, shape: Sizes) as Broadcast {
        Ok(x.broadcast(Shape::new(shape)?))
    }

    /// Python's `start:stop:step` along `axis`: `1..`, `..-1`, or a [`Slice`](crate::Slice) with any step.
    fn slice(x, axis: Axis, positions: Positions) {
        window(x, axis, |size, bounds| positions.resolve(size, bounds))
    }

    /// `len` positions of `axis`, from `start` on.
    fn narrow(x, axis: Axis, start: Size, len: Size) {
        window(x, axis, |size, bounds| Window::narrow(start, len, size, bounds))
    }

    /// Position `index` of `axis`, without that axis.
    fn select(x, axis: Axis, index: Size) {
        squeeze(window(x, axis, |size, bounds| Window::select(index, size, bounds))?, axis)
    }

    /// `tensors` end to end along `axis`.
    fn concat[builder](tensors: Arrays, axis: Axis) as Joined {
        let axis = tensors.first().map_or(Ok(0), |first| normalize_axis(axis, first.rank()))?;
        Ok(builder.apply(Primitive::Concat(axis), tensors)[0])
    }

    /// These elements, and then `more` along `axis`.
    ///
    /// State may grow so: after `*cache = cache.append(-2, keys)` in [`trace_mut`](crate::trace_mut), a
    /// run writes `keys` into spare room and copies nothing, unless the cache has a clone or is full.
    fn append(x, axis: Axis, more: Array) as Joined {
        concat(x.builder(), &[x, more], axis)
    }

    /// `tensors`, which have one shape, along a new `axis`.
    fn stack[builder](tensors: Arrays, axis: Axis) as Joined {
        Shape::stack(&tensors.iter().map(|x| x.shape()).collect::<Vec<_>>(), axis)?;
        concat(builder, &tensors.iter().map(|x| x.unsqueeze(axis)).collect::<Vec<_>>(), axis)
    }

    /// Each of `axes` in reverse. On a tensor it is a view.
    fn flip(x, axes: Axes) {
        axes.among(x.rank())?
            .iter()
            .try_fold(x, |x, axis| slice(x, axis as isize, Slice::ALL.step_by(-1)))
    }

    /// The elements moved `shift` places up `axis`. Those that leave one end enter at the other.
    fn roll(x, shift: Size, axis: Axis) {
        let at = normalize_axis(axis, x.rank())?;
        let size = x.shape().dims()[at].clone();
        let wrapped = shift.try_rem(&size.try_max(&Expr::ONE)?)?;
        let rest = size.try_sub(&wrapped)?;
        concat(
            x.builder(),
            &[piece(x, at, rest.clone(), wrapped), piece(x, at, Expr::ZERO, rest)],
            axis,
        )
    }

    /// Copies end to end, `times[i]` along each axis. The two are aligned at their ends, and the
    /// shorter gains leading 1s.
    fn tile(x, times: Sizes) as Broadcast {
        let x = respelled(x, 0..0, &vec![Expr::ONE; times.len().saturating_sub(x.rank())])?;
        repeated(
            x,
            &[&vec![Expr::ONE; x.rank().saturating_sub(times.len())], times].concat(),
            false,
        )
    }

    /// PyTorch's `repeat`: a [`tile`](Self::tile) that has a number for every axis.
    fn repeat(x, times: Sizes) as Broadcast {
        if times.len() < x.rank() {
            refuse!(
                RANK,
                "repeat needs a number for each of {} axes, but got {}",
                x.rank(),
                times.len()
            );
        }
        tile(x, times)
    }

    /// Each position of `axis` so many `times` in a row: NumPy's `repeat`.
    fn repeat_interleave(x, times: Size, axis: Axis) {
        let mut all = vec![Expr::ONE; x.rank()];
        all[normalize_axis(axis, x.rank())?] = times;
        repeated(x, &all, true)
    }

    /// A border of `value`. As in PyTorch, `widths` has the width before and the width after the last
    /// axis, then those of the axis before it, and so on. A negative constant crops.
    fn pad(x, widths: Sizes, value: Operand) {
        let value = value.beside(x);
        padded(x, widths, |x, axis, _, width| {
            Ok(value.broadcast(resized(&x.shape(), axis, width.clone())?))
        })
    }

    /// As [`pad`](Self::pad), with a border that mirrors the elements next to the edge: `[1, 2, 3]`
    /// becomes `[3, 2, 1, 2, 3, 2]`. Each width is less than its axis.
    fn pad_reflect(x, widths: Sizes) {
        padded(x, widths, |x, axis, after, width| {
            let size = source_of("pad_reflect", x, axis, &width.try_add(&Expr::ONE)?)?;
            let start = if after { size.try_sub(&2.into())? } else { width.clone() };
            Ok(x.window(axis, Window { start, len: width.clone(), step: -1 }))
        })
    }

    /// As [`pad`](Self::pad), with a border that repeats the element at the edge.
    fn pad_replicate(x, widths: Sizes) {
        padded(x, widths, |x, axis, after, width| {
            let size = source_of("pad_replicate", x, axis, &Expr::ONE)?;
            let edge = piece(
                x,
                axis,
                if after { size.try_sub(&Expr::ONE)? } else { Expr::ZERO },
                Expr::ONE,
            );
            Ok(edge.broadcast(resized(&x.shape(), axis, width.clone())?))
        })
    }

    /// As [`pad`](Self::pad), with a border that comes from the other end. No width is more than its
    /// axis.
    fn pad_circular(x, widths: Sizes) {
        padded(x, widths, |x, axis, after, width| {
            let size = source_of("pad_circular", x, axis, width)?;
            Ok(piece(x, axis, if after { Expr::ZERO } else { size.try_sub(width)? }, width.clone()))
        })
    }

    /// PyTorch's `gather`: the result has the shape of `indices`, which give its positions along
    /// `axis`. A negative index counts from the end, and one out of range is an error.
    fn gather(x, axis: Axis, indices: Array) as Gathers {
        Ok(x.apply(Primitive::Gather(normalize_axis(axis, x.rank())?), [indices]))
    }

    /// The positions of `axis` that the vector `indices` lists.
    fn index_select(x, axis: Axis, indices: Array) {
        let shape = x.shape().index_select(axis, &indices.shape())?;
        let axis = normalize_axis(axis, x.rank())?;
        Ok(x.gather(axis, spread(indices, axis, shape)?))
    }
}

//! Operations that rearrange or pick elements.

use std::ops::RangeInclusive;

use lawgrad_ops::Slice;

use super::reductions::lines;
use crate::{
    draw::{ANY, Draw, Place},
    model::{Array, Exact, count, with},
    table::{row, rows},
};

rows![
    row!(reshape, reshaping, |[x], (_, sizes)| x.reshape(sizes))
        .exactly(|[x], (shape, _)| x.reshaped(shape)),
    row!(permute, ordering, |[x], axes| x.permute(Vec::from_iter(axes.iter().map(|a| a.given))))
        .exactly(|[x], axes| permuted(x, &Vec::from_iter(axes.iter().map(|axis| axis.at)))),
    row!(transpose, two_axes, |[x], (a, b)| x.transpose(a.given, b.given))
        .exactly(|[x], (a, b)| swapped(x, a.at, b.at)),
    row!(t, |d| ([d.any(ANY, 0)], ()), |[x], _| x.t()).exactly(|[x], _| match x.rank() {
        0 | 1 => x.clone(),
        rank => swapped(x, rank - 1, rank - 2),
    }),
    row!(squeeze, unit_axis, |[x], axis| x.squeeze(axis.given)).exactly(|[x], a| dropped(x, a.at)),
    row!(unsqueeze, new_axis, |[x], axis| x.unsqueeze(axis.given)).exactly(|[x], a| added(x, a.at)),
    row!(broadcast_to, repeating, |[x], (_, sizes)| x.broadcast_to(sizes))
        .exactly(|[x], (shape, _)| Array::tabulate(x.dtype, shape, |at| x.get(at))),
    row!(slice, slicing, |[x], &(axis, slice)| x.slice(axis.given, slice))
        .exactly(|[x], (axis, slice)| x.take(axis.at, &sliced(x.shape[axis.at], slice))),
    row!(narrow, narrowing, |[x], (axis, start, len)| x.narrow(axis.given, start.given, len.given))
        .exactly(|[x], (axis, from, len)| x.take(axis.at, &Vec::from_iter(from.at..from.at + len.at))),
    row!(select, selecting, |[x], (axis, index)| x.select(axis.given, index.given))
        .exactly(|[x], (axis, index)| dropped(&x.take(axis.at, &[index.at]), axis.at)),
    row!(concat, joining, |parts, axis| T::concat(&parts, axis.given))
        .exactly(|parts, axis| Array::join(&parts, axis.at)),
    row!(append, joining, |[x, y, ..], axis| x.append(axis.given, y))
        .exactly(|[x, y, ..], axis| Array::join(&[x, y], axis.at)),
    row!(flatten, span, |[x], (first, last)| x.flatten(first.given, last.given))
        .exactly(|[x], (first, last)| flattened(x, first.at, last.at)),
    row!(unflatten, unfolding, |[x], (axis, _, sizes)| x.unflatten(axis.given, sizes))
        .exactly(|[x], (_, shape, _)| x.reshaped(shape)),
    row!(movedim, two_axes, |[x], (from, to)| x.movedim(from.given, to.given))
        .exactly(|[x], (from, to)| moved(x, from.at, to.at)),
    row!(stack, stacking, |parts, axis| T::stack(&parts, axis.given))
        .exactly(|[x, y], axis| Array::join(&[&added(x, axis.at), &added(y, axis.at)], axis.at)),
    row!(split, splitting, |[x], (axis, _, sizes)| x.split::<3>(axis.given, sizes))
        .exactly(|[x], (axis, ends, _)| cut(x, axis.at, ends)),
    row!(chunk, lines, |[x], axis| x.chunk::<3>(axis.given)).exactly(|[x], axis| {
        let size = x.shape[axis.at];
        cut(x, axis.at, &[0, 1, 2, 3].map(|chunk| size.min(chunk * size.div_ceil(3))))
    }),
    row!(unbind, stacked, |[x], axis| x.unbind::<2>(axis.given))
        .exactly(|[x], axis| [0, 1].map(|at| dropped(&x.take(axis.at, &[at]), axis.at))),
    row!(flip, two_axes, |[x], (a, b)| x.flip(&[a.given, b.given][usize::from(a.at == b.at)..]))
        .exactly(|[x], (a, b)| flipped(x, &[a.at, b.at])),
    row!(roll, counted(-7..=7), |[x], (a, shift)| x.roll(*shift, a.given)).exactly(|[x], (a, by)| {
        let size = x.shape[a.at] as isize;
        x.take(a.at, &Vec::from_iter((0..size).map(|at| (at - by).rem_euclid(size) as usize)))
    }),
    row!(tile, tiling(false), |[x], (_, times)| x.tile(times)).exactly(|[x], p| tiled(x, &p.0)),
    row!(repeat, tiling(true), |[x], (_, times)| x.repeat(times)).exactly(|[x], p| tiled(x, &p.0)),
    row!(repeat_interleave, counted(0..=3), |[x], (a, times)| x.repeat_interleave(*times, a.given))
        .exactly(|[x], &(axis, times)| {
            let (size, times) = (x.shape[axis.at], times as usize);
            x.take(axis.at, &Vec::from_iter((0..size * times).map(|at| at / times)))
        }),
    row!(pad, filling, |[x, value], widths| x.pad(widths, value))
        .exactly(|[x, value], widths| padded(x, widths, |_, _| Err(value.get(&[])))),
    row!(pad_reflect, padding(|size| size - 1), |[x], widths| x.pad_reflect(widths))
        .exactly(|[x], w| padded(x, w, |at, size| Ok(if at < 0 { -at } else { 2 * size - 2 - at }))),
    row!(pad_replicate, padding(|size| size * 3), |[x], widths| x.pad_replicate(widths))
        .exactly(|[x], widths| padded(x, widths, |at, size| Ok(at.clamp(0, size - 1)))),
    row!(pad_circular, padding(|size| size), |[x], widths| x.pad_circular(widths))
        .exactly(|[x], widths| padded(x, widths, |at, size| Ok(at.rem_euclid(size)))),
    row!(gather, gathering, |[x, indices], axis| x.gather(axis.given, indices))
        .exactly(|[x, indices], axis| gathered(x, axis.at, indices)),
    row!(index_select, listing, |[x, indices], axis| x.index_select(axis.given, indices)).exactly(
        |[x, i], a| x.take(a.at, &Vec::from_iter(i.values().map(|i| i.position(x.shape[a.at]))))
    ),
];

/// An operand, and one of its axes, which has `least` positions or more.
pub(super) fn along(d: &mut Draw, least: usize) -> (Array, Place) {
    let (dtype, mut shape) = (d.dtype(ANY), d.shape(1));
    let axis = d.place(shape.len());
    shape[axis.at] = shape[axis.at].max(least);
    (d.array(dtype, &shape), axis)
}

fn reshaping(d: &mut Draw) -> ([Array; 1], (Vec<usize>, Vec<isize>)) {
    let x = d.any(ANY, 0);
    let mut shape = vec![1; d.source.int(x.rank().min(1)..=4)];
    for &size in &x.shape {
        let half = if size % 2 == 0 { 2 } else { 1 };
        for factor in [half, size / half] {
            let axis = d.source.int(0..shape.len());
            shape[axis] *= factor;
        }
    }
    let mut sizes = d.sizes(&shape);
    if count(&shape) > 0 && !shape.is_empty() && d.source.bool() {
        sizes[d.source.int(0..shape.len())] = -1;
    }
    ([x], (shape, sizes))
}

fn ordering(d: &mut Draw) -> ([Array; 1], Vec<Place>) {
    let x = d.any(ANY, 0);
    let order = d.source.permutation(x.rank());
    let axes = order.into_iter().map(|axis| d.spell(axis, x.rank())).collect();
    ([x], axes)
}

fn two_axes(d: &mut Draw) -> ([Array; 1], (Place, Place)) {
    let (x, first) = along(d, 0);
    let second = d.place(x.rank());
    ([x], (first, second))
}

fn new_axis(d: &mut Draw) -> ([Array; 1], Place) {
    let x = d.any(ANY, 0);
    let axis = d.place(x.rank() + 1);
    ([x], axis)
}

fn unit_axis(d: &mut Draw) -> ([Array; 1], Place) {
    let ([x], axis) = new_axis(d);
    ([added(&x, axis.at)], axis)
}

fn repeating(d: &mut Draw) -> ([Array; 1], (Vec<usize>, Vec<isize>)) {
    let (dtype, shape) = (d.dtype(ANY), d.shape(0));
    let (own, sizes) = (d.shape_within(&shape), d.sizes(&shape));
    ([d.array(dtype, &own)], (shape, sizes))
}

pub(super) fn slicing(d: &mut Draw) -> ([Array; 1], (Place, Slice)) {
    let (x, axis) = along(d, 0);
    let reach = x.shape[axis.at] as isize + 2;
    let [start, stop] = [(); 2].map(|()| {
        let position = d.source.int(-reach..=reach);
        d.source.bool().then(|| d.number(position))
    });
    let step = d.source.pick(&[1, 2, -1, -3]);
    ([x], (axis, Slice::new(start, stop, d.number(step))))
}

pub(super) fn narrowing(d: &mut Draw) -> ([Array; 1], (Place, Place, Place)) {
    let (x, axis) = along(d, 0);
    let size = x.shape[axis.at];
    let start = d.source.int(0..=size);
    let len = d.source.int(0..=size - start);
    ([x], (axis, d.spell(start, size), d.spell(len, 0)))
}

fn selecting(d: &mut Draw) -> ([Array; 1], (Place, Place)) {
    let (x, axis) = along(d, 1);
    let index = d.place(x.shape[axis.at]);
    ([x], (axis, index))
}

fn joining(d: &mut Draw) -> ([Array; 3], Place) {
    let (x, axis) = along(d, 0);
    let [before, after] = [(); 2].map(|()| {
        let size = d.source.int(0..=x.shape[axis.at].clamp(1, 3));
        d.array(x.dtype, &with(&x.shape, axis.at, size))
    });
    ([before, x, after], axis)
}

pub(super) fn gathering(d: &mut Draw) -> ([Array; 2], Place) {
    let (x, axis) = along(d, 1);
    let mut shape = x.shape.clone();
    shape[axis.at] += d.source.int(0..=1);
    if d.source.chance(0.3) {
        let shorter = d.source.int(0..shape.len());
        shape[shorter] = d.source.int(0..=shape[shorter]);
    }
    d.claims.batch = Some((vec![None, Some(axis.at)], axis.at));
    let indices = d.indices(&shape, x.shape[axis.at], true);
    ([x, indices], axis)
}

pub(super) fn listing(d: &mut Draw) -> ([Array; 2], Place) {
    let (x, axis) = along(d, 1);
    let size = x.shape[axis.at];
    let len = d.source.pick(&[size, size + 1, 1, size / 2]);
    d.claims.batch = Some((vec![None, Some(0)], axis.at));
    ([x, d.indices(&[len], size, true)], axis)
}

fn span(d: &mut Draw) -> ([Array; 1], (Place, Place)) {
    let (x, (a, b)) = two_axes(d);
    (x, if a.at <= b.at { (a, b) } else { (b, a) })
}

fn unfolding(d: &mut Draw) -> ([Array; 1], (Place, Vec<usize>, Vec<isize>)) {
    let ([x], (first, last)) = span(d);
    let (folded, parts) = (flattened(&x, first.at, last.at), &x.shape[first.at..=last.at]);
    let mut sizes = d.sizes(parts);
    if count(parts) > 0 && d.source.bool() {
        sizes[0] = -1;
    }
    let axis = d.spell(first.at, folded.rank());
    ([folded], (axis, x.shape, sizes))
}

fn stacking(d: &mut Draw) -> ([Array; 2], Place) {
    let ([x], axis) = new_axis(d);
    ([d.array(x.dtype, &x.shape), x], axis)
}

fn stacked(d: &mut Draw) -> ([Array; 1], Place) {
    let ([x, y], axis) = stacking(d);
    ([Array::join(&[&added(&x, axis.at), &added(&y, axis.at)], axis.at)], axis)
}

fn splitting(d: &mut Draw) -> ([Array; 1], (Place, [usize; 4], Vec<isize>)) {
    let ([x], (axis, start, len)) = narrowing(d);
    let ends = [0, start.at, start.at + len.at, x.shape[axis.at]];
    ([x], (axis, ends, d.sizes(&[0, 1, 2].map(|piece| ends[piece + 1] - ends[piece]))))
}

/// An operand, one of its axes, and a number.
fn counted(range: RangeInclusive<isize>) -> impl Fn(&mut Draw) -> ([Array; 1], (Place, isize)) {
    move |d| {
        let ((x, axis), number) = (along(d, 0), d.source.int(range.clone()));
        ([x], (axis, d.number(number)))
    }
}

/// The result's shape, and the numbers of copies.
type Tiling = (Vec<usize>, Vec<isize>);

/// An operand and its tiling, which may have a number for `every` axis.
fn tiling(every: bool) -> impl Fn(&mut Draw) -> ([Array; 1], Tiling) {
    move |d| {
        let x = d.any(ANY, 0);
        let least = if every { x.rank() } else { 0 };
        let times = d.source.vec(least..=x.rank() + 1, |source| source.pick(&[1, 1, 1, 1, 2, 2, 2, 3, 0]));
        let back = |list: &[usize], axis: usize| list.iter().rev().nth(axis).copied().unwrap_or(1);
        let shape = (0..x.rank().max(times.len())).rev().map(|axis| back(&x.shape, axis) * back(&times, axis));
        let shape = shape.collect();
        ([x], (shape, d.sizes(&times)))
    }
}

/// An operand and the widths of its borders, with `most` giving the limit for an axis's size.
fn padding(most: fn(isize) -> isize) -> impl Fn(&mut Draw) -> ([Array; 1], Vec<isize>) {
    move |d| {
        let x = d.any(ANY, 0);
        let sizes = x.shape.iter().rev().take(d.source.int(0..=3)).flat_map(|&size| [size as isize; 2]);
        let widths = Vec::from_iter(sizes.map(|size| d.source.int(-(size / 2).min(1)..=most(size).clamp(0, 2))));
        let widths = widths.into_iter().map(|width| d.number(width)).collect();
        ([x], widths)
    }
}

fn filling(d: &mut Draw) -> ([Array; 2], Vec<isize>) {
    let ([x], widths) = padding(|_| 2)(d);
    let value = d.array(x.dtype, &[]);
    ([x, value], widths)
}

fn flattened(x: &Array, first: usize, last: usize) -> Array {
    x.reshaped(&[&x.shape[..first], &[count(&x.shape[first..=last])], &x.shape[last + 1..]].concat())
}

fn moved(x: &Array, from: usize, to: usize) -> Array {
    let mut others = (0..x.rank()).filter(|&axis| axis != from);
    permuted(x, &Vec::from_iter((0..x.rank()).map(|at| if at == to { from } else { others.next().unwrap() })))
}

fn cut(x: &Array, axis: usize, ends: &[usize]) -> Vec<Array> {
    ends.windows(2).map(|ends| x.take(axis, &Vec::from_iter(ends[0]..ends[1]))).collect()
}

/// The array of `shape` that reads position `source(axis, at)` of each axis of `x`.
fn remapped(x: &Array, shape: &[usize], source: impl Fn(usize, usize) -> usize) -> Array {
    Array::tabulate(x.dtype, shape, |at| {
        let at = at[at.len() - x.rank()..].iter().enumerate();
        x.get(&Vec::from_iter(at.map(|(axis, &at)| source(axis, at))))
    })
}

fn flipped(x: &Array, axes: &[usize]) -> Array {
    remapped(x, &x.shape, |axis, at| if axes.contains(&axis) { x.shape[axis] - 1 - at } else { at })
}

fn tiled(x: &Array, shape: &[usize]) -> Array {
    remapped(x, shape, |axis, at| at % x.shape[axis])
}

/// `x` with borders. For a position outside an axis of a size, `border` gives one inside or a value.
fn padded(x: &Array, widths: &[isize], border: impl Fn(isize, isize) -> Result<isize, Exact>) -> Array {
    let width = |axis: usize, side: usize| widths.get(2 * (x.rank() - 1 - axis) + side).copied().unwrap_or(0);
    let size = |axis: usize| (x.shape[axis] as isize + width(axis, 0) + width(axis, 1)) as usize;
    Array::tabulate(x.dtype, &Vec::from_iter((0..x.rank()).map(size)), |at| {
        let source = (0..x.rank()).map(|axis| {
            let (at, size) = (at[axis] as isize - width(axis, 0), x.shape[axis] as isize);
            Ok(if (0..size).contains(&at) { at } else { border(at, size)? } as usize)
        });
        source.collect::<Result<Vec<_>, _>>().map_or_else(|value| value, |at| x.get(&at))
    })
}

fn permuted(x: &Array, order: &[usize]) -> Array {
    Array::tabulate(x.dtype, &Vec::from_iter(order.iter().map(|&axis| x.shape[axis])), |at| {
        let mut source = vec![0; at.len()];
        order.iter().zip(at).for_each(|(&axis, &position)| source[axis] = position);
        x.get(&source)
    })
}

fn swapped(x: &Array, first: usize, second: usize) -> Array {
    let mut order = Vec::from_iter(0..x.rank());
    order.swap(first, second);
    permuted(x, &order)
}

fn added(x: &Array, axis: usize) -> Array {
    x.reshaped(&[&x.shape[..axis], &[1], &x.shape[axis..]].concat())
}

fn dropped(x: &Array, axis: usize) -> Array {
    x.reshaped(&[&x.shape[..axis], &x.shape[axis + 1..]].concat())
}

/// Python's `range(size)[start:stop:step]`.
pub(super) fn sliced(size: usize, &Slice { start, stop, step }: &Slice) -> Vec<usize> {
    let size = size as isize;
    let (first, end) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let clamp = |at: isize| (if at < 0 { at + size } else { at }).clamp(first.min(end), first.max(end));
    let (first, end) = (start.map_or(first, clamp), stop.map_or(end, clamp));
    let positions = (0..).map(|index| first + index * step);
    positions.take_while(|at| (end - at) * step > 0).map(|at| at as usize).collect()
}

pub(super) fn gathered(x: &Array, axis: usize, indices: &Array) -> Array {
    Array::tabulate(x.dtype, &indices.shape, |at| {
        x.get(&with(at, axis, indices.get(at).position(x.shape[axis])))
    })
}

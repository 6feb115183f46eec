//! Reading and replacing elements by position. A negative position counts from the end, and one out
//! of range is an error. Nothing is changed in place: an update gives a new tensor.

use std::panic::Location;

use lawgrad_ir::{Beside, Combine, Error, Primitive, Reduce, Result, Term, refuse};
use lawgrad_shape::{
    AxisSet, Dims, Expr, Permutation, Requirements, Shape, Slice, Window, normalize_axis,
};
use lawgrad_storage::DType;

use super::{
    parameter,
    shaping::{concat, flatten, index_select, narrow, piece, resized, respelled, spread},
    vocabulary,
};
use crate::{
    Tensor, Value,
    arguments::{Array, Axis, Given, GivenAxis, Lowered, Pick, Size},
    computation::Call,
    recording::record_all,
};

/// The code of the error that subscripts do not suit a rank.
const BAD_SUBSCRIPTS: u16 = 164;

/// What subscripts take from a tensor.
struct Selection {
    /// The axes of which they may take less than all.
    windows: Vec<(usize, Window<Expr>)>,
    /// The shape of that, with new axes added and those of single positions dropped.
    shape: Shape<Expr>,
}

impl Selection {
    fn new(x: Term<'_>, picks: &[Pick<Expr>]) -> Result<Self> {
        let (whole, rank) = (x.shape(), x.rank());
        let named =
            picks.iter().filter(|pick| matches!(pick, Pick::Position(_) | Pick::Range(_))).count();
        let rests = picks.iter().filter(|pick| matches!(pick, Pick::Rest)).count();
        if named > rank || rests > 1 {
            let rule = format_args!(
                "subscripts can have at most {rank} positions or ranges and one `...`, but got {named} and {rests}"
            );
            return Err(Error::new(BAD_SUBSCRIPTS, rule));
        }
        let (mut windows, mut sizes, mut axis) = (Vec::new(), Dims::new(), 0);
        for pick in picks.iter().chain((rests == 0).then_some(&Pick::Rest)) {
            let window = match pick {
                Pick::NewAxis => {
                    sizes.push(Expr::ONE);
                    continue;
                }
                Pick::Rest => {
                    sizes.extend(whole.dims()[axis..][..rank - named].iter().cloned());
                    axis += rank - named;
                    continue;
                }
                Pick::Position(index) => x
                    .builder()
                    .require(|bounds| Window::select(index.clone(), &whole.dims()[axis], bounds))?,
                Pick::Range(slice) => {
                    let window =
                        x.builder().require(|bounds| slice.resolve(&whole.dims()[axis], bounds))?;
                    sizes.push(window.len.clone());
                    window
                }
            };
            if !matches!(pick, Pick::Range(Slice { start: None, stop: None, step: 1 })) {
                windows.push((axis, window));
            }
            axis += 1;
        }
        Ok(Self { windows, shape: Shape::new(&sizes)? })
    }

    fn read(self, x: Term<'_>) -> Term<'_> {
        self.windows
            .into_iter()
            .fold(x, |x, (axis, window)| x.window(axis, window))
            .reshape(self.shape)
    }

    fn write<'t>(self, x: Term<'t>, values: Term<'t>) -> Result<Term<'t>> {
        let (mut wholes, mut part) = (Vec::new(), x);
        for (axis, window) in &self.windows {
            wholes.push(part);
            part = part.window(*axis, window.clone());
        }
        let values = same_dtype("set_at", x, values)?.broadcast(self.shape).reshape(part.shape());
        let mut levels = wholes.into_iter().zip(self.windows).rev();
        levels.try_fold(values, |values, (whole, (axis, window))| {
            replaced(whole, axis, window, values)
        })
    }
}

/// `values`, which have the dtype of `x`.
fn same_dtype<'t>(name: &str, x: Term<'t>, values: Term<'t>) -> Result<Term<'t>> {
    if values.dtype() != x.dtype() {
        let (wanted, given) = (x.dtype(), values.dtype());
        refuse!(
            DTYPE_MISMATCH,
            "{name} needs operands of one dtype, but got {wanted} and {given}; cast one"
        );
    }
    Ok(values)
}

/// `x` with `values`, broadcast, in a window of `axis`.
fn replaced<'t>(
    x: Term<'t>,
    axis: usize,
    window: Window<Expr>,
    values: Term<'t>,
) -> Result<Term<'t>> {
    let (builder, shape) = (x.builder(), x.shape().window(axis, &window)?);
    let (values, size) = (values.broadcast(shape.clone()), x.shape().dims()[axis].clone());
    if window.step == 1 {
        let end = window.start.try_add(&window.len)?;
        let after = piece(x, axis, end.clone(), size.try_sub(&end)?);
        return concat(
            builder,
            &[piece(x, axis, Expr::ZERO, window.start), values, after],
            axis as isize,
        );
    }
    let positions = builder.iota(size).window(0, window);
    Ok(x.scatter(Combine::Set, axis, spread(positions, axis, shape)?, values))
}

/// The `len` positions of `axis` from the integer scalar `start` on. If they do not all lie in the
/// axis, some are out of range as indices too.
fn run_from<'t>(
    name: &str,
    x: Term<'t>,
    axis: isize,
    start: Term<'t>,
    len: Expr,
) -> Result<Term<'t>> {
    let builder = x.builder();
    builder.require(|bounds| x.shape().narrow(axis, Expr::ZERO, len.clone(), bounds))?;
    if start.rank() != 0 || !start.dtype().is_int() {
        refuse!(OPERANDS, "{name} needs a start that is an integer scalar, but got {}", start.ty());
    }
    let start =
        if start.dtype() == DType::U64 { start.minimum(i64::MAX) } else { start }.cast(DType::I64);
    let from_end = start + builder.size(x.shape().size(axis)?.clone(), DType::I64);
    Ok(start.lt(0).select(from_end.lt(0).select(start, from_end), start) + builder.iota(len))
}

/// A scatter of a scalar, or of the start of each axis of `updates`, as in PyTorch.
fn scattered<'t>(
    x: Term<'t>,
    op: Combine,
    axis: isize,
    indices: Term<'t>,
    updates: Lowered<'t>,
) -> Result<Term<'t>> {
    let (axis, shape, mut updates) =
        (normalize_axis(axis, x.rank())?, indices.shape(), updates.beside(x));
    if updates.rank() == 0 {
        updates = updates.broadcast(shape);
    } else if updates.rank() == shape.rank() && updates.shape() != shape {
        for (axis, len) in shape.dims().iter().enumerate() {
            updates = narrow(updates, axis as isize, Expr::ZERO, len.clone())?;
        }
    }
    Ok(x.scatter(op, axis, indices, updates))
}

/// A scatter of whole positions of `axis`, which the vector `indices` lists.
fn listed<'t>(
    x: Term<'t>,
    op: Combine,
    axis: isize,
    indices: Term<'t>,
    updates: impl Beside<'t>,
) -> Result<Term<'t>> {
    let (shape, axis) =
        (x.shape().index_select(axis, &indices.shape())?, normalize_axis(axis, x.rank())?);
    let updates = updates.beside(x).broadcast(shape.clone());
    Ok(x.scatter(op, axis, spread(indices, axis, shape)?, updates))
}

/// The elements of `x` and of the `bool` tensor `mask`, broadcast against each other, as vectors.
pub(crate) fn masked<'t>(x: Term<'t>, mask: Term<'t>) -> Result<[Term<'t>; 2]> {
    if mask.dtype() != DType::Bool {
        refuse!(DTYPE_UNSUPPORTED, "masked_select needs a mask of bool, but got {}", mask.dtype());
    }
    let shape = x.shape().broadcast(&mask.shape())?;
    Ok([flatten(x.broadcast(shape.clone()), 0, -1)?, flatten(mask.broadcast(shape), 0, -1)?])
}

vocabulary! {
    /// What NumPy's subscripts take: `x.at(s![.., 1..;2, -1, None, ...])`. See [`s!`](crate::s). On a
    /// tensor it is a view.
    fn at(x, subscripts: Subscripts) as Picks {
        Ok(Selection::new(x, subscripts)?.read(x))
    }

    /// These elements with `values`, broadcast, in place of what [`at`](Self::at) takes: NumPy's
    /// `x[subscripts] = values` on a copy.
    fn set_at(x, subscripts: Subscripts, values: Operand) as Writes {
        Selection::new(x, subscripts)?.write(x, values.beside(x))
    }

    /// The positions of `axis` that `indices` names, with the axes of `indices` in its place: NumPy's
    /// `take`. An embedding is `table.take(0, tokens)`.
    fn take(x, axis: Axis, indices: Array) as Replaces {
        let at = normalize_axis(axis, x.rank())?;
        respelled(
            index_select(x, axis, flatten(indices, 0, -1)?)?,
            at..at + 1,
            indices.shape().dims(),
        )
    }

    /// A [`gather`](Self::gather) whose operands are first broadcast against each other on every axis
    /// but `axis`.
    fn take_along_dim(x, axis: Axis, indices: Array) as Gathers {
        let axis = normalize_axis(axis, x.rank())?;
        if indices.rank() != x.rank() {
            return Ok(x.gather(axis, indices));
        }
        let common = resized(&x.shape(), axis, Expr::ONE)?.broadcast(&indices.shape())?;
        let source = x.broadcast(resized(&common, axis, x.shape().dims()[axis].clone())?);
        Ok(source.gather(axis, indices.broadcast(common)))
    }

    /// The elements whose position on axis `second` is `offset` more than that on axis `first`. Those
    /// axes are dropped, and the diagonal is the last.
    fn diagonal(x, offset: Size, first: Axis, second: Axis) as Unnamed {
        let (rank, pair) = (x.rank(), AxisSet::new(&[first, second], x.rank())?);
        let order: Vec<_> =
            pair.complement(rank).iter().map(|axis| axis as isize).chain([first, second]).collect();
        let matrices = x.permute(Permutation::new(&order, rank)?);
        let (rows, columns) = (x.shape().size(first)?.clone(), x.shape().size(second)?.clone());
        let top = (-&offset).try_max(&Expr::ZERO)?.try_min(&rows)?;
        let left = offset.try_max(&Expr::ZERO)?.try_min(&columns)?;
        let len = rows.try_sub(&top)?.try_min(&columns.try_sub(&left)?)?;
        // A gather takes as many rows as its indices have.
        let below = piece(matrices, rank - 2, top.clone(), rows.try_sub(&top)?);
        let shape = resized(&resized(&below.shape(), rank - 2, len.clone())?, rank - 1, Expr::ONE)?;
        let positions = x.builder().iota(len) + x.builder().size(left, DType::I64);
        respelled(below.gather(rank - 1, spread(positions, rank - 2, shape)?), rank - 1..rank, &[])
    }

    /// These elements with `values` along `axis` from `start` on, which is as in
    /// [`dynamic_slice`](Self::dynamic_slice). The values have this rank, and are broadcast along
    /// the other axes.
    fn dynamic_update_slice(x, axis: Axis, start: Array, values: Array) as Joined {
        let at = normalize_axis(axis, x.rank())?;
        if values.rank() != x.rank() {
            refuse!(
                RANK,
                "dynamic_update_slice needs values of {} axes, but got {}",
                x.rank(),
                values.ty()
            );
        }
        let len = values.shape().dims()[at].clone();
        listed(
            x,
            Combine::Set,
            axis,
            run_from("dynamic_update_slice", x, axis, start, len)?,
            values,
        )
    }

    /// These elements with `values`, broadcast, in place of what [`slice`](Self::slice) takes.
    fn slice_scatter(x, axis: Axis, positions: Positions, values: Operand) as Writes {
        let (axis, values) =
            (normalize_axis(axis, x.rank())?, same_dtype("slice_scatter", x, values.beside(x))?);
        replaced(
            x,
            axis,
            x.builder()
                .require(|bounds| positions.resolve(&x.shape().dims()[axis], bounds))?,
            values,
        )
    }

    /// These elements with `updates` at the positions that a [`gather`](Self::gather) by `indices`
    /// reads. Of several updates of one element the last wins, and only it gets a gradient.
    ///
    /// The updates are a scalar, or have the rank of `indices` and are no smaller on any axis.
    fn scatter(x, axis: Axis, indices: Array, updates: Operand) as Joined {
        scattered(x, Combine::Set, axis, indices, updates)
    }

    /// As [`scatter`](Self::scatter), adding each update in row-major order. Half types are added in
    /// f32.
    fn scatter_add(x, axis: Axis, indices: Array, updates: Operand) as Joined {
        scattered(x, Combine::Add, axis, indices, updates)
    }

    /// As [`scatter`](Self::scatter), keeping the greatest of an element and its updates: PyTorch's
    /// `scatter_reduce` with `amax`. NaN wins, and equals share the gradient.
    fn scatter_max(x, axis: Axis, indices: Array, updates: Operand) as Joined {
        scattered(x, Combine::Max, axis, indices, updates)
    }

    /// As [`scatter_max`](Self::scatter_max), keeping the least.
    fn scatter_min(x, axis: Axis, indices: Array, updates: Operand) as Joined {
        scattered(x, Combine::Min, axis, indices, updates)
    }

    /// These elements with `updates`, broadcast, added in order to what
    /// [`index_select`](Self::index_select) takes.
    fn index_add(x, axis: Axis, indices: Array, updates: Operand) as Writes {
        listed(x, Combine::Add, axis, indices, updates)
    }

    /// As [`index_add`](Self::index_add), replacing the elements. The last update wins. With a scalar
    /// it is PyTorch's `index_fill`.
    fn index_copy(x, axis: Axis, indices: Array, updates: Operand) as Writes {
        listed(x, Combine::Set, axis, indices, updates)
    }

    /// `value` where the `bool` tensor `mask` is true, and these elements elsewhere.
    fn masked_fill(x, mask: Array, value: Operand) as Broadcast {
        Ok(mask.select(value.beside(x), x))
    }

    /// The i64 coordinates of the elements that are not zero, one a row in row-major order, and their
    /// number. There are `most` rows, and those left over hold -1. Too few are an error.
    ///
    /// [`Tensor::nonzero`](crate::Tensor::nonzero) needs no maximum.
    fn nonzero_at_most(x, most: Size) -> Pair as Unnamed {
        let mask = x.cast(DType::Bool);
        let count = mask.reduce(Reduce::Sum, AxisSet::all(x.rank())).reshape(Shape::scalar());
        Ok([mask.apply(Primitive::Nonzero(most), []), count])
    }

    /// The elements where the `bool` tensor `mask` is true, in row-major order, and their number. They
    /// are followed by zeros, to the length `most`. More than that are an error.
    ///
    /// [`Tensor::masked_select`](crate::Tensor::masked_select) needs no maximum.
    fn masked_select_at_most(x, mask: Array, most: Size) -> Pair as Unnamed {
        let [elements, mask] = masked(x, mask)?;
        let [positions, count] = nonzero_at_most(mask, most)?;
        // The position -1 is this zero.
        let padded = concat(x.builder(), &[elements, x.constant(0).unsqueeze(0)], 0)?;
        Ok([padded.gather(0, flatten(positions, 0, -1)?), count])
    }
}

/// A gather of the run of positions from `start` on.
fn dynamic_slice<'t>(
    x: Term<'t>,
    axis: isize,
    start: Term<'t>,
    len: Expr,
) -> Result<[Term<'t>; 1]> {
    Ok([index_select(x, axis, run_from("dynamic_slice", x, axis, start, len)?)?])
}

impl Value {
    /// See [`Tensor::dynamic_slice`].
    #[track_caller]
    pub fn dynamic_slice(
        self,
        axis: impl Axis,
        start: impl Array<Value>,
        len: impl Size<Value>,
    ) -> Value {
        record_all(Location::caller(), &mut |trace| {
            parameter!(@line_up Value trace [] self => Array, start => Array);
            trace.operation("dynamic_slice", || {
                let x = parameter!(@lower Value, trace, self, Array);
                let (axis, start) =
                    (trace.axis(axis.given()), parameter!(@lower Value, trace, start, Array));
                dynamic_slice(x, axis, start, len.resolve(trace))
            })
        })[0]
    }
}

impl Tensor {
    /// `len` positions of `axis` from `start` on, which is an integer scalar that is known only when
    /// the program runs. Nothing is clamped: a position outside the axis is an error. On a tensor it
    /// is a view.
    #[track_caller]
    pub fn dynamic_slice(
        &self,
        axis: impl Axis,
        start: impl Array<Tensor>,
        len: impl Size<Tensor>,
    ) -> Result<Tensor> {
        let mut call = Call::new(Location::caller(), "dynamic_slice");
        let view = || {
            let (GivenAxis::Position(axis), Given::Tensor(Tensor(start))) =
                (axis.given(), start.given())
            else {
                return None;
            };
            let start =
                start.scalars().next().filter(|_| start.rank() == 0 && start.dtype().is_int())?;
            let start = Some(start.to_f64()).filter(|start| start.abs() < 2f64.powi(53))? as isize;
            let len = len.resolve(&call.trace).as_constant()?;
            self.0
                .view(self.0.layout().narrow(axis, start, len, &mut Requirements::new()).ok()?)
                .ok()
        };
        if let Some(view) = view() {
            return Ok(Tensor(view));
        }
        call.operands([Given::Tensor(self), start.given()].into_iter());
        call.parameter((axis.given(), len.resolve(&call.trace)));
        let [result] = call.compute(&mut |trace| {
            trace.operation("dynamic_slice", || {
                let x = parameter!(@lower Tensor, trace, self, Array);
                let (axis, start) =
                    (trace.axis(axis.given()), parameter!(@lower Tensor, trace, start, Array));
                dynamic_slice(x, axis, start, len.resolve(trace))
            })
        })?;
        Ok(result)
    }
}

//! Primitives in a file. One goes by its [name](Primitive::name), and then by the parameters that the
//! name leaves open. One function lists those for both ways, so writer and reader cannot disagree.
//!
//! Files keep these names and orders for ever. A new parameter needs a new name or a new version.

use std::{collections::HashMap, sync::Arc};

use lawgrad_shape::{AxisSet, Expr, MAX_RANK, Permutation, Shape, Window};
use lawgrad_storage::{DType, Scalar};
use serde::{Serialize, de::DeserializeOwned};

use super::{invalid, quoted};
use crate::{
    Attention, Combine, Control, ControlKind, Effect, Elementwise, Fused, Linalg, Norm, Primitive,
    Reduce, Result, Rotation, Scan, Spatial, Toward,
    spatial::{Convolution, Interpolation, Slide, Summary, Windows},
};

/// Passes values between a program and a file: a writer reads each, and a reader replaces it.
pub(super) trait Channel: Sized {
    fn plain<T: Serialize + DeserializeOwned>(&mut self, value: &mut T) -> Result<()>;

    fn text(&mut self, text: &mut Arc<str>) -> Result<()>;

    fn size(&mut self, size: &mut Expr) -> Result<()>;

    /// One of `options`, by its name.
    fn choice<T: Copy + PartialEq>(&mut self, value: &mut T, options: &[(&str, T)]) -> Result<()> {
        let known = options.iter().find(|option| option.1 == *value);
        let mut name = known.map_or("", |option| option.0).into();
        self.text(&mut name)?;
        let found = options.iter().find(|option| *option.0 == *name);
        *value = found.ok_or_else(|| invalid(format_args!("{} is no option", quoted(&name))))?.1;
        Ok(())
    }

    fn dtype(&mut self, dtype: &mut DType) -> Result<()> {
        self.choice(dtype, &DType::ALL.map(|dtype| (dtype.name(), dtype)))
    }

    /// A list with an item for each axis.
    fn axes<T: Clone + Default>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        pass: fn(&mut Self, &mut T) -> Result<()>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::from_iter(items);
        let mut rank = items.len();
        self.plain(&mut rank)?;
        if rank > MAX_RANK {
            return Err(invalid(format_args!("it has a rank of {rank}")));
        }
        items.resize(rank, T::default());
        items.iter_mut().try_for_each(|item| pass(self, item)).map(|()| items)
    }
}

/// For each name, a primitive that has it, and whose parameters are yet to be read.
pub(super) fn blanks() -> HashMap<&'static str, Primitive> {
    use Primitive as P;
    let (zero, dtype) = (|| Expr::ZERO, DType::Bool);
    let window = || Window { start: zero(), len: zero(), step: 1 };
    let mut all = vec![
        P::Literal(Scalar::zero(dtype)),
        P::Size(zero(), dtype),
        P::Iota(zero()),
        P::Reshape(Shape::scalar()),
        P::Broadcast(Shape::scalar()),
        P::Slice(0, window()),
        P::Spread(0, window(), zero()),
        P::Concat(0),
        P::Nonzero(zero()),
        P::Gather(0),
        P::Matmul,
        P::StopGradient,
        P::Effect(Effect::Probe("".into())),
        P::Effect(Effect::Check(0, "".into())),
    ];
    all.extend(Permutation::identity(0).map(P::Permute));
    let casts = [Elementwise::Cast(dtype), Elementwise::Bitcast(dtype)];
    all.extend(Elementwise::ALL.iter().chain(&casts).copied().map(P::Elementwise));
    let reductions = [Reduce::Sum, Reduce::Unbroadcast, Reduce::Product, Reduce::Max, Reduce::Min];
    all.extend(reductions.map(|op| P::Reduce(op, AxisSet::EMPTY)));
    let scans = [Scan::Sum, Scan::Product, Scan::ProductBefore, Scan::Recurrence];
    all.extend(scans.map(|op| P::Scan(op, 0, false)));
    all.extend([Combine::Set, Combine::Add, Combine::Max, Combine::Min].map(|x| P::Scatter(x, 0)));
    for toward in [Toward::Least, Toward::Greatest] {
        all.extend([P::ArgExtreme(toward, 0), P::ArgSort(toward, 0, zero())]);
    }
    let (attention, conv) =
        (Attention::default(), Convolution { slides: [Slide::PLAIN; 3], groups: 1 });
    let mut fused = vec![
        Fused::CrossEntropy,
        Fused::CrossEntropyTangent,
        Fused::CrossEntropyGradient,
        Fused::Softmax,
        Fused::SoftmaxGradient,
        Fused::LogSoftmax,
        Fused::LogSoftmaxTangent,
        Fused::LogSoftmaxGradient,
        Fused::Attention(attention),
        Fused::AttentionTangent(attention),
        Fused::AttentionGradient(attention),
    ];
    let mut spatial = vec![
        Spatial::Conv(conv),
        Spatial::ConvTranspose(conv),
        Spatial::ConvWeight(conv),
        Spatial::Resize(0, Interpolation::Nearest),
        Spatial::ResizeTranspose(0, Interpolation::Nearest),
    ];
    let mut linalg = vec![Linalg::Cholesky, Linalg::Lu];
    let mut kinds = vec![
        ControlKind::Cond,
        ControlKind::While(0),
        ControlKind::Scan { carries: 0, sequences: 0, backwards: false },
        ControlKind::Checkpoint,
        ControlKind::Transposed(0),
    ];
    for flag in [false, true] {
        let norm = Norm::new(flag, 0.0);
        fused.extend([Fused::Norm(norm), Fused::NormTangent(norm), Fused::NormGradient(norm)]);
        fused.push(Fused::Rotation(Rotation { interleaved: false, inverse: flag }));
        let summary = if flag { Summary::Max } else { Summary::Average { padding: false } };
        spatial
            .extend([Spatial::Pool, Spatial::PoolTranspose].map(|x| x(summary, Windows::Adaptive)));
        linalg.extend([false, true].map(|unit| Linalg::SolveTriangular { upper: flag, unit }));
        linalg.extend([Linalg::Solve { transposed: flag }, Linalg::Determinant { log: flag }]);
        kinds.push(ControlKind::Derived { inputs: 0, outputs: 0, reverse: flag });
    }
    all.extend(fused.into_iter().map(P::Fused));
    all.extend(spatial.into_iter().map(P::Spatial));
    all.extend(linalg.into_iter().map(P::Linalg));
    all.extend(
        kinds
            .into_iter()
            .map(|kind| P::Control(Control { kind, regions: [].into_iter().collect() })),
    );
    all.into_iter().map(|primitive| (primitive.name(), primitive)).collect()
}

/// Passes the parameters of `primitive`, but for its regions or its custom rules.
pub(super) fn pass<C: Channel>(channel: &mut C, primitive: &mut Primitive) -> Result<()> {
    use Primitive as P;
    let window = |channel: &mut C, axis: &mut usize, window: &mut Window<Expr>| {
        channel.plain(axis)?;
        channel.size(&mut window.start)?;
        channel.size(&mut window.len)?;
        channel.plain(&mut window.step)
    };
    match primitive {
        P::Literal(value) => {
            let (mut dtype, mut bits) = (value.dtype(), value.bits());
            channel.dtype(&mut dtype)?;
            channel.plain(&mut bits)?;
            *value = Scalar::from_bits(dtype, bits);
            if value.bits() != bits {
                return Err(invalid(format_args!("no {dtype} has the bits {bits:#x}")));
            }
        }
        P::Size(size, dtype) => channel.size(size).and_then(|()| channel.dtype(dtype))?,
        P::Iota(size) | P::Nonzero(size) => channel.size(size)?,
        P::Elementwise(Elementwise::Cast(to) | Elementwise::Bitcast(to)) => channel.dtype(to)?,
        P::Reshape(shape) | P::Broadcast(shape) => {
            *shape = Shape::new(&channel.axes(shape.dims().to_vec(), C::size)?)?;
        }
        P::Permute(order) => {
            let axes = channel.axes(order.iter().map(|axis| axis as u8), C::plain)?;
            *order = Permutation::new(&Vec::from_iter(axes.iter().map(|&x| x.into())), axes.len())?;
        }
        P::Slice(axis, part) => window(channel, axis, part)?,
        P::Spread(axis, part, all) => {
            window(channel, axis, part).and_then(|()| channel.size(all))?
        }
        P::Concat(axis) | P::ArgExtreme(_, axis) | P::Gather(axis) | P::Scatter(_, axis) => {
            channel.plain(axis)?;
        }
        P::Reduce(_, axes) => {
            let mut bits = axes.bits();
            channel.plain(&mut bits)?;
            *axes = AxisSet::from_bits(bits);
        }
        P::ArgSort(_, axis, len) => channel.plain(axis).and_then(|()| channel.size(len))?,
        P::Scan(_, axis, backwards) => {
            channel.plain(axis).and_then(|()| channel.plain(backwards))?
        }
        P::Fused(op) => fused(channel, op)?,
        P::Spatial(op) => spatial(channel, op)?,
        P::Control(op) => control(channel, &mut op.kind)?,
        P::Effect(Effect::Probe(label)) => channel.text(label)?,
        P::Effect(Effect::Check(code, text)) => {
            channel.plain(code).and_then(|()| channel.text(text))?
        }
        P::Elementwise(_) | P::Matmul | P::StopGradient | P::Linalg(_) | P::Custom(_) => {}
    }
    Ok(())
}

fn fused(channel: &mut impl Channel, op: &mut Fused) -> Result<()> {
    match op {
        Fused::Norm(norm) | Fused::NormTangent(norm) | Fused::NormGradient(norm) => {
            let Norm { centred: _, epsilon } = norm;
            channel.plain(epsilon)
        }
        Fused::Attention(how) | Fused::AttentionTangent(how) | Fused::AttentionGradient(how) => {
            let Attention { causal, scale } = how;
            channel.plain(causal).and_then(|()| channel.plain(scale))
        }
        Fused::Rotation(Rotation { interleaved, inverse: _ }) => channel.plain(interleaved),
        Fused::CrossEntropy
        | Fused::CrossEntropyTangent
        | Fused::CrossEntropyGradient
        | Fused::Softmax
        | Fused::SoftmaxGradient
        | Fused::LogSoftmax
        | Fused::LogSoftmaxTangent
        | Fused::LogSoftmaxGradient => Ok(()),
    }
}

fn spatial<C: Channel>(channel: &mut C, op: &mut Spatial) -> Result<()> {
    let slides = |channel: &mut C, slides: &mut [Slide; 3]| {
        let numbers = slides
            .iter_mut()
            .flat_map(|Slide { stride, dilation, padding }| [stride, dilation, padding]);
        numbers.into_iter().try_for_each(|number| channel.plain(number))
    };
    match op {
        Spatial::Conv(conv) | Spatial::ConvTranspose(conv) | Spatial::ConvWeight(conv) => {
            slides(channel, &mut conv.slides).and_then(|()| channel.plain(&mut conv.groups))
        }
        Spatial::Pool(summary, windows) | Spatial::PoolTranspose(summary, windows) => {
            if let Summary::Average { padding } = summary {
                channel.plain(padding)?;
            }
            let sliding = match *windows {
                Windows::Sliding(..) => *windows,
                Windows::Adaptive => Windows::Sliding([1; 3], [Slide::PLAIN; 3]),
            };
            channel.choice(windows, &[("adaptive", Windows::Adaptive), ("sliding", sliding)])?;
            match windows {
                Windows::Sliding(taps, each) => {
                    channel.plain(taps).and_then(|()| slides(channel, each))
                }
                Windows::Adaptive => Ok(()),
            }
        }
        Spatial::Resize(axis, how) | Spatial::ResizeTranspose(axis, how) => {
            let options = [
                ("nearest", Interpolation::Nearest),
                ("nearest_exact", Interpolation::NearestExact),
                ("linear", Interpolation::Linear),
                ("linear_align_corners", Interpolation::LinearAlignCorners),
            ];
            channel.plain(axis).and_then(|()| channel.choice(how, &options))
        }
    }
}

fn control(channel: &mut impl Channel, kind: &mut ControlKind) -> Result<()> {
    match kind {
        ControlKind::Cond | ControlKind::Checkpoint => Ok(()),
        ControlKind::While(count) | ControlKind::Transposed(count) => channel.plain(count),
        ControlKind::Scan { carries, sequences, backwards } => {
            channel.plain(carries)?;
            channel.plain(sequences)?;
            channel.plain(backwards)
        }
        ControlKind::Derived { inputs, outputs, reverse: _ } => {
            channel.plain(inputs).and_then(|()| channel.plain(outputs))
        }
    }
}

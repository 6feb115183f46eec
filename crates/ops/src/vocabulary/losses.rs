//! Losses.

use lawgrad_ir::{Fused, Number, Primitive, Reduce};
use lawgrad_shape::{AxisSet, Permutation, Shape};
use lawgrad_storage::DType;

use super::{parameter, reductions::mean, vocabulary};
use crate::arguments::Axes as _;

vocabulary! {
    /// The mean cross-entropy of these logits against integer class `labels`.
    ///
    /// As in PyTorch, the logits are `[classes]`, `[rows, classes]` or `[rows, classes, ...]`, and
    /// the labels have their shape without the classes. A label outside `0..classes` is an error.
    fn cross_entropy(x, labels: Array) as Labelled {
        let losses = cross_entropy_each(x.widen_float(), labels)?;
        Ok(mean(losses, &(..).request())?.cast(x.dtype()))
    }

    /// As [`cross_entropy`](Self::cross_entropy), over the labels that are not `ignored`: PyTorch's
    /// `ignore_index`. If all are, the mean is NaN and its gradient is zero.
    fn cross_entropy_ignoring(x, labels: Array, ignored: i64) as Labelled {
        if !labels.dtype().is_int() || Number::from(ignored).to_scalar(labels.dtype()).is_err() {
            return cross_entropy(x, labels);
        }
        let counted = labels.ne(ignored);
        let losses = cross_entropy_each(x.widen_float(), counted.select(labels, 0))?;
        let (losses, all) = (counted.select(losses, 0), AxisSet::all(labels.rank()));
        let count = counted.cast(DType::I64).reduce(Reduce::Sum, all).cast(losses.dtype());
        Ok((losses.reduce(Reduce::Sum, all) / count).cast(x.dtype()).reshape(Shape::scalar()))
    }

    /// As [`cross_entropy`](Self::cross_entropy), with one loss for each label.
    fn cross_entropy_each(x, labels: Array) as Labelled {
        let mut order: Vec<_> = (0..x.rank() as isize).collect();
        if let Some(from_classes) = order.get_mut(1..).filter(|axes| !axes.is_empty()) {
            from_classes.rotate_left(1);
        }
        let logits = x.widen_float().permute(Permutation::new(&order, x.rank())?);
        Ok(logits.apply(Primitive::Fused(Fused::CrossEntropy), [labels]).cast(x.dtype()))
    }
}

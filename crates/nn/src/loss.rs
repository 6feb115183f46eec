//! Losses beyond [`Value::cross_entropy`].

use lawgrad_ops::{DType, Error, Value};

use crate::{
    code,
    rules::{beside, holds, same_size, same_type, widened, within},
};

/// The codes that the operations have for these faults.
const LABEL_OUT_OF_RANGE: u16 = 108;
const NOT_A_PROBABILITY: u16 = 132;

/// Fails the trace because `other` does not fit the prediction as `rule` says.
#[track_caller]
#[inline]
fn misfit(loss: &str, rule: &str, prediction: Value, other: Value) {
    let error = Error::new(code::TARGET_SHAPE, format_args!("{loss} needs {rule}"));
    Value::fail(error.note("prediction", prediction.ty()).note("given", other.ty()));
}

/// A prediction and its target, in f32 or f64. Nothing broadcasts: `[n, 1]` against `[n]` would
/// compare every prediction with every target.
#[track_caller]
#[inline]
fn pair(loss: &str, prediction: Value, target: Value) -> (Value, Value) {
    if !same_type(prediction, target) || !prediction.dtype().is_float() {
        misfit(loss, "floats, and a target of the same dtype and shape", prediction, target);
    }
    (widened(prediction), widened(target))
}

/// Where `cross_entropy` has its classes.
#[track_caller]
#[inline]
fn class_axis(logits: Value) -> isize {
    (logits.rank() > 1).into()
}

/// `ln(x)`, but `at_zero` with no gradient where `x` is 0.
#[track_caller]
#[inline]
fn log_or(x: Value, at_zero: f64) -> Value {
    let zero = x.eq(0);
    zero.where_cond(at_zero, zero.where_cond(1, x).log())
}

/// The losses whose elements are independent. Each gets a method for the mean and one for the rest.
macro_rules! losses {
    (
        $($(#[$doc:meta])* $mean:ident, $each:ident($x:ident, $y:ident $(, $option:ident)?) $body:block)*
        ;
        $($(#[$other_doc:meta])* fn $other:ident($this:ident $(, $arg:ident: $type:ty)*) $other_body:block)*
    ) => {
        /// Losses, as methods of the prediction. Each gives a mean, or with `_each` one loss for each
        /// element, which can then be weighted, masked or summed.
        ///
        /// A target has the dtype and the shape of its prediction. Half types are computed in f32.
        pub trait Losses {
            $(
                $(#[$doc])*
                #[track_caller]
                fn $mean(self, target: Value $(, $option: f64)?) -> Value;

                #[doc = concat!("As [`", stringify!($mean), "`](Self::", stringify!($mean), "), for each element.")]
                #[track_caller]
                fn $each(self, target: Value $(, $option: f64)?) -> Value;
            )*
            $(
                $(#[$other_doc])*
                #[track_caller]
                fn $other(self $(, $arg: $type)*) -> Value;
            )*
        }

        impl Losses for Value {
            $(
                #[inline]
                fn $mean(self, target: Value $(, $option: f64)?) -> Value {
                    let (x, y) = pair(stringify!($mean), self, target);
                    $mean(x, y $(, $option)?).mean(..).cast(self.dtype())
                }

                #[inline]
                fn $each(self, target: Value $(, $option: f64)?) -> Value {
                    let (x, y) = pair(stringify!($each), self, target);
                    $mean(x, y $(, $option)?).cast(self.dtype())
                }
            )*
            $(
                #[inline]
                fn $other(self $(, $arg: $type)*) -> Value {
                    $other(widened(self) $(, $arg)*).cast(self.dtype())
                }
            )*
        }

        $(#[track_caller] #[inline] fn $mean($x: Value, $y: Value $(, $option: f64)?) -> Value $body)*
        $(#[track_caller] #[inline] fn $other($this: Value $(, $arg: $type)*) -> Value $other_body)*
    };
}

losses! {
    /// The mean squared error.
    mse_loss, mse_loss_each(x, y) {
        (x - y).square()
    }

    /// The mean absolute error.
    l1_loss, l1_loss_each(x, y) {
        (x - y).abs()
    }

    /// Half the squared error up to an error of `delta`, and a line of that slope beyond. Divided by
    /// `delta`, it is PyTorch's `smooth_l1_loss`.
    huber_loss, huber_loss_each(x, y, delta) {
        holds(within("huber_loss", "delta", delta, f64::MIN_POSITIVE..));
        let error = (x - y).abs();
        let near = error.clamp_max(delta);
        near * (error - near * 0.5)
    }

    /// The cross-entropy of these probabilities against targets from 0 to 1. As in PyTorch, no
    /// logarithm is taken below -100.
    binary_cross_entropy, binary_cross_entropy_each(x, y) {
        let rule = "binary_cross_entropy needs probabilities and targets from 0 to 1";
        let outside = x.minimum(y).lt(0) | x.maximum(y).gt(1);
        (!outside).check_or(&Error::new(NOT_A_PROBABILITY, rule));
        let certain = x.eq(1);
        let against = certain.where_cond(-100, (-certain.where_cond(0, x)).log1p());
        (y - 1) * against - y * log_or(x, -100.0).clamp_min(-100)
    }

    /// As [`binary_cross_entropy`](Self::binary_cross_entropy) of the sigmoid of these logits, and
    /// accurate however large they are.
    binary_cross_entropy_with_logits, binary_cross_entropy_with_logits_each(x, y) {
        y * (-x).softplus() + (1 - y) * x.softplus()
    }
    ;
    /// The mean negative of these log-probabilities at the integer `labels`. The shapes are those of
    /// [`Value::cross_entropy`].
    fn nll_loss(x, labels: Value) {
        let axis = class_axis(x);
        let mut others = x.ty().shape.dims().to_vec();
        if !others.is_empty() {
            others.remove(axis as usize);
        }
        if labels.ty().shape.dims() != others {
            misfit("nll_loss", "labels of its shape without the classes", x, labels);
        }
        let (wide, rule) = (labels.cast(DType::I64), "nll_loss needs labels among its classes");
        (wide.ge(0) & wide.lt(x.size(axis))).check_or(&Error::new(LABEL_OUT_OF_RANGE, rule));
        -x.gather(axis, labels.unsqueeze(axis)).mean(..)
    }

    /// The Kullback-Leibler divergence of these log-probabilities from the probabilities `target`,
    /// summed and divided by the size of the first axis: PyTorch's `reduction="batchmean"`.
    fn kl_div(x, target: Value) {
        let (x, y) = pair("kl_div", x, widened(target));
        let total = y.eq(0).where_cond(0, y * (log_or(y, 0.0) - x)).sum(..);
        if x.rank() == 0 { total } else { total / x.size(0) }
    }

    /// [`Value::cross_entropy`], with the share `smoothing` of each label spread over all classes.
    fn cross_entropy_smoothed(x, labels: Value, smoothing: f64) {
        holds(within("cross_entropy_smoothed", "smoothing", smoothing, 0.0..=1.0));
        let sharp = x.cross_entropy(labels);
        if smoothing == 0.0 {
            return sharp;
        }
        sharp * (1.0 - smoothing) - x.log_softmax(class_axis(x)).mean(..) * smoothing
    }

    /// [`Value::cross_entropy`] as a mean in which each label counts by its class's entry of `weights`.
    fn cross_entropy_weighted(x, labels: Value, weights: Value) {
        let losses = x.cross_entropy_each(labels);
        if weights.rank() != 1 || !same_size((weights, 0), (x, class_axis(x))) {
            misfit("cross_entropy_weighted", "one weight for each class", x, weights);
        }
        let shares = beside(weights, x).take(0, labels);
        (losses * shares).sum(..) / shares.sum(..)
    }

    /// [`Value::cross_entropy`] against the probabilities `target`, of the shape of these logits.
    fn cross_entropy_soft(x, target: Value) {
        let ((x, y), axis) = (pair("cross_entropy_soft", x, widened(target)), class_axis(x));
        -(y * x.log_softmax(axis)).sum(axis).mean(..)
    }
}

//! What the layers share: their error codes, the checks that raise them, and dtype conventions.

use std::{fmt, ops::RangeBounds, panic::Location};

use lawgrad_ops::{Error, Result, Value};

/// The stable numbers of this crate's errors.
pub mod code {
    /// A layer's sizes do not fit together, such as a width that its heads do not divide.
    pub const LAYER_SIZES: u16 = 200;
    /// An input does not have the shape that its layer needs.
    pub const LAYER_INPUT: u16 = 201;
    /// A loss's target does not have the shape of its prediction.
    pub const TARGET_SHAPE: u16 = 202;
    /// A setting of a layer, a loss, an optimiser or a schedule is out of range.
    pub const SETTING: u16 = 203;
    /// A choice of paths picks nothing, or something that does not suit it.
    pub const CHOICE: u16 = 204;
    /// Data cannot be divided into batches.
    pub const BATCHES: u16 = 205;
    /// A batch norm is trained on fewer than two values for each channel.
    pub const BATCH_TOO_SMALL: u16 = 206;
}

/// An error that blames the user's line.
#[track_caller]
pub(crate) fn refusal(code: u16, rule: impl fmt::Display) -> Error {
    Error::new(code, rule).at(Location::caller())
}

/// Refuses the `setting` of `owner` unless it is in `range`, which NaN never is.
#[track_caller]
pub(crate) fn within(
    owner: &str,
    setting: &str,
    value: f64,
    range: impl RangeBounds<f64> + fmt::Debug,
) -> Result<()> {
    if value.is_finite() && range.contains(&value) {
        return Ok(());
    }
    let rule = format_args!("{owner} needs a finite {setting} in {range:?}, but got {value}");
    Err(refusal(code::SETTING, rule))
}

/// Refuses a number of `parts` that is 0 or does not divide the `whole`.
#[track_caller]
pub(crate) fn divides(layer: &str, parts: (&str, usize), whole: (&str, usize)) -> Result<()> {
    if parts.1 > 0 && whole.1.is_multiple_of(parts.1) {
        return Ok(());
    }
    let rule = format_args!(
        "{layer} needs a number of {} that divides its {}, but got {} and {}",
        parts.0, whole.0, parts.1, whole.1
    );
    Err(refusal(code::LAYER_SIZES, rule))
}

/// The product of `sizes`. One that overflows is too large for whatever is then made of it.
pub(crate) fn product(sizes: &[usize]) -> usize {
    sizes.iter().copied().fold(1, usize::saturating_mul)
}

/// Whether `outcome` is good. If not, the trace fails with it.
#[track_caller]
pub(crate) fn holds(outcome: Result<()>) -> bool {
    let Err(error) = outcome else { return true };
    Value::fail(error);
    false
}

/// Whether an axis of one value is provably as long as an axis of another.
#[track_caller]
pub(crate) fn same_size((x, axis): (Value, isize), (y, other): (Value, isize)) -> bool {
    let (x, y) = (x.ty(), y.ty());
    matches!((x.shape.size(axis), y.shape.size(other)), (Ok(x), Ok(y)) if x == y)
}

/// Whether two values have one dtype and shape, whatever their axes are called.
#[track_caller]
pub(crate) fn same_type(x: Value, y: Value) -> bool {
    let (x, y) = (x.ty(), y.ty());
    x.dtype == y.dtype && x.shape == y.shape
}

/// `weight` in the dtype of `x`, if both are floats: a layer computes in its input's precision.
#[track_caller]
pub(crate) fn beside(weight: Value, x: Value) -> Value {
    let (own, wanted) = (weight.dtype(), x.dtype());
    if own != wanted && own.is_float() && wanted.is_float() { weight.cast(wanted) } else { weight }
}

/// [`beside`], for a weight that may be absent.
#[track_caller]
pub(crate) fn maybe_beside(weight: Option<Value>, x: Value) -> Option<Value> {
    Some(beside(weight?, x))
}

/// `x` in f32 if it is of a half type.
#[track_caller]
pub(crate) fn widened(x: Value) -> Value {
    if x.dtype().is_half() { x.cast(x.dtype().accumulator()) } else { x }
}

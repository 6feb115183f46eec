//! Pooling and resizing.

pub use lawgrad_ir::spatial::Interpolation;
use lawgrad_ir::{
    Error, Result, Spatial, Term, refuse,
    spatial::{OPTION, RANK, Slide, Summary, Windows},
};
use lawgrad_shape::{Dims, Expr, Shape};
use lawgrad_storage::DType;

use super::{
    convolution::{Name, PerAxis, signed_wide},
    parameter, vocabulary,
};

/// The options of a pooling over `N` spatial axes. A window's size alone will do for one.
///
/// ```
/// use lawgrad_ops::{Pool, Tensor};
///
/// let x = Tensor::from_array([[1f32, 5.0, 3.0, 4.0]])?;
/// assert_eq!(x.max_pool1d(2)?.to_vec::<f32>()?, [5.0, 4.0]);
/// assert_eq!(x.avg_pool1d(Pool::new(3).stride(2).padding(1))?.to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool<const N: usize> {
    size: [usize; N],
    stride: [usize; N],
    dilation: [usize; N],
    padding: [usize; N],
    ceil_mode: bool,
    count_include_pad: bool,
}

impl<const N: usize> From<usize> for Pool<N> {
    fn from(size: usize) -> Self {
        Self::new(size)
    }
}

impl<const N: usize> From<[usize; N]> for Pool<N> {
    fn from(size: [usize; N]) -> Self {
        Self::new(size)
    }
}

impl<const N: usize> Pool<N> {
    /// Windows of this size, side by side, with no padding.
    pub fn new(size: impl PerAxis<N>) -> Self {
        let (size, dilation, padding) = (size.each(), [1; N], [0; N]);
        Self { size, stride: size, dilation, padding, ceil_mode: false, count_include_pad: true }
    }

    /// The positions from one window to the next.
    #[must_use]
    pub fn stride(self, stride: impl PerAxis<N>) -> Self {
        Self { stride: stride.each(), ..self }
    }

    /// The positions from one tap of a window to the next.
    #[must_use]
    pub fn dilation(self, dilation: impl PerAxis<N>) -> Self {
        Self { dilation: dilation.each(), ..self }
    }

    /// This much padding on both sides of each axis, at most half a window's size. A maximum never
    /// comes from the padding.
    #[must_use]
    pub fn padding(self, padding: impl PerAxis<N>) -> Self {
        Self { padding: padding.each(), ..self }
    }

    /// Whether a last window may run past the padding, if it starts before the end of the input.
    #[must_use]
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Whether an average counts the padding, as zeros. By default it does.
    #[must_use]
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    fn max(self, x: Term<'_>) -> Result<Term<'_>> {
        self.apply(Name("max_pool", N), x, Summary::Max)
    }

    fn average(self, x: Term<'_>) -> Result<Term<'_>> {
        self.apply(Name("avg_pool", N), x, Summary::Average { padding: self.count_include_pad })
    }

    fn apply(self, name: Name, x: Term<'_>, summary: Summary) -> Result<Term<'_>> {
        let (mut sizes, mut taps, mut slides) = (name.sizes(x)?, [1; 3], [Slide::PLAIN; 3]);
        for (axis, size) in sizes.iter_mut().enumerate() {
            let last = 3 - N + axis;
            taps[last] = name.option("a window size", self.size[axis], 1)?;
            slides[last] =
                name.slide(self.stride[axis], self.dilation[axis], self.padding[axis])?;
            *size = places(name, x, size, (taps[last], slides[last]), self.ceil_mode)?;
        }
        pool(name, x, &sizes, summary, Windows::Sliding(taps, slides))
    }
}

/// The number of windows along an axis of `size`.
fn places(
    name: Name,
    x: Term<'_>,
    size: &Expr,
    (taps, slide): (u32, Slide),
    ceil_mode: bool,
) -> Result<Expr> {
    let [taps, stride, dilation, padding] =
        [taps, slide.stride, slide.dilation, slide.padding].map(i64::from);
    if padding > taps / 2 {
        let rule = format_args!("a padding of at most half a window of {taps}, but got {padding}");
        return Err(name.needs(OPTION, rule));
    }
    let overrun = if ceil_mode { stride - 1 } else { 0 };
    let shortest = (taps - 1) * dilation + 1 - 2 * padding - overrun;
    // A window that starts in the padding must not step over the whole axis.
    let least = shortest.max(if padding > 0 { dilation - (padding - 1) % dilation } else { 1 });
    name.at_least(x, "an input size", size, &least.into())?;
    let steps = |last: i64| size.try_add(&last.into())?.try_div(&stride.into());
    // The last window fits, and starts before the end of the input.
    Ok(steps((-shortest).min(padding - 1))?.try_add(&Expr::ONE)?)
}

/// Pools the last axes of `x` to `sizes`.
fn pool<'t>(
    name: Name,
    x: Term<'t>,
    sizes: &[Expr],
    summary: Summary,
    windows: Windows,
) -> Result<Term<'t>> {
    let (op, dtype, wide) = (Spatial::Pool(summary, windows), x.dtype(), signed_wide(x));
    let pooled = match summary {
        // Moving u64 by half its range gives i64 in the same order.
        Summary::Max if dtype == DType::U64 => op.apply(wide, sizes, &[wide + i64::MIN]),
        Summary::Max => op.apply(wide, sizes, &[wide]),
        _ if dtype.is_float() => op.apply(wide, sizes, &[]),
        _ => refuse!(DTYPE_UNSUPPORTED, "{name} needs floats, but got {dtype}"),
    };
    Ok(pooled.cast(dtype))
}

fn adaptive<'t>(x: Term<'t>, axes: usize, sizes: &[Expr], summary: Summary) -> Result<Term<'t>> {
    let kind = if summary == Summary::Max { "adaptive_max_pool" } else { "adaptive_avg_pool" };
    let name = Name(kind, axes);
    for size in &name.sizes(x)? {
        name.at_least(x, "an input size", size, &Expr::ONE)?;
    }
    if sizes.len() != axes {
        return Err(name.needs(RANK, format_args!("{axes} sizes, but got {}", sizes.len())));
    }
    pool(name, x, sizes, summary, Windows::Adaptive)
}

const AVERAGE: Summary = Summary::Average { padding: false };

vocabulary! {
    /// As [`max_pool2d`](Self::max_pool2d), of `[batch, channels, length]`.
    fn max_pool1d(x, options: [Pool<1>]) {
        options.max(x)
    }

    /// The greatest element in each window over `[batch, channels, height, width]`, or over one
    /// image with no batch axis. NaN wins, and the first of equals gets the gradient.
    fn max_pool2d(x, options: [Pool<2>]) {
        options.max(x)
    }

    /// As [`max_pool2d`](Self::max_pool2d), of `[batch, channels, depth, height, width]`.
    fn max_pool3d(x, options: [Pool<3>]) {
        options.max(x)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), of `[batch, channels, length]`.
    fn avg_pool1d(x, options: [Pool<1>]) {
        options.average(x)
    }

    /// The mean of floats in each window over `[batch, channels, height, width]`, or over one image
    /// with no batch axis.
    fn avg_pool2d(x, options: [Pool<2>]) {
        options.average(x)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), of `[batch, channels, depth, height, width]`.
    fn avg_pool3d(x, options: [Pool<3>]) {
        options.average(x)
    }

    /// As [`adaptive_max_pool2d`](Self::adaptive_max_pool2d), of `[batch, channels, length]`.
    fn adaptive_max_pool1d(x, size: Size) {
        adaptive(x, 1, &[size], Summary::Max)
    }

    /// As [`max_pool2d`](Self::max_pool2d), to a height and width of `sizes`. Window `i` of `m` over
    /// `n` positions is `floor(i * n / m)..ceil((i + 1) * n / m)`.
    fn adaptive_max_pool2d(x, sizes: Sizes) {
        adaptive(x, 2, sizes, Summary::Max)
    }

    /// As [`adaptive_max_pool2d`](Self::adaptive_max_pool2d), of `[batch, channels, depth, height, width]`.
    fn adaptive_max_pool3d(x, sizes: Sizes) {
        adaptive(x, 3, sizes, Summary::Max)
    }

    /// As [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d), of `[batch, channels, length]`.
    fn adaptive_avg_pool1d(x, size: Size) {
        adaptive(x, 1, &[size], AVERAGE)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), to a height and width of `sizes`. Window `i` of `m` over
    /// `n` positions is `floor(i * n / m)..ceil((i + 1) * n / m)`.
    fn adaptive_avg_pool2d(x, sizes: Sizes) {
        adaptive(x, 2, sizes, AVERAGE)
    }

    /// As [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d), of `[batch, channels, depth, height, width]`.
    fn adaptive_avg_pool3d(x, sizes: Sizes) {
        adaptive(x, 3, sizes, AVERAGE)
    }

    /// `[batch, channels, ...]` with its one to three last axes resampled to `sizes`, from the last
    /// to the first. With no batch axis, the channels come first. Only floats can be blended.
    fn interpolate(x, sizes: Sizes, mode: Interpolation) {
        let (dtype, first) = (x.dtype(), x.rank().wrapping_sub(sizes.len()));
        if !(1..=3).contains(&sizes.len()) || !(1..=2).contains(&first) {
            let rule = "interpolate needs one to three sizes, for the axes after the channels";
            return Err(Error::new(RANK, format_args!("{rule}, but got {}", sizes.len())));
        }
        if !mode.is_nearest() && !dtype.is_float() {
            refuse!(DTYPE_UNSUPPORTED, "interpolate needs floats to blend, but got {dtype}");
        }
        Shape::new(&x.shape().dims()[..first].iter().chain(sizes).cloned().collect::<Dims<_>>())?;
        let resized = sizes.iter().enumerate().rfold(x.widen_float(), |x, (axis, size)| {
            Spatial::Resize(first + axis, mode).apply(x, std::slice::from_ref(size), &[])
        });
        Ok(resized.cast(dtype))
    }
}

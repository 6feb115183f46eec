//! Convolution, and its transpose.

use std::fmt;

use lawgrad_ir::{
    Error, Result, Spatial, Term, refuse,
    spatial::{Convolution, OPTION, RANK, Slide, TOO_SMALL},
};
use lawgrad_shape::{Dims, Expr};
use lawgrad_storage::DType;

use super::{parameter, vocabulary};

/// A number for each of `N` spatial axes: an array of them, or one for all.
pub trait PerAxis<const N: usize> {
    /// The number of each axis.
    fn each(self) -> [usize; N];
}

impl<const N: usize> PerAxis<N> for usize {
    fn each(self) -> [usize; N] {
        [self; N]
    }
}

impl<const N: usize> PerAxis<N> for [usize; N] {
    fn each(self) -> [usize; N] {
        self
    }
}

/// The options of a convolution over `N` spatial axes.
///
/// ```
/// use lawgrad_ops::{Conv, Tensor};
///
/// let x = Tensor::from_array([[1f32, 2.0, 3.0, 4.0]])?;
/// let weight = Tensor::from_array([[[1f32, 10.0]]])?;
/// let y = x.conv1d(&weight, None, Conv::new().stride(2).padding(1))?;
/// assert_eq!(y.to_vec::<f32>()?, [10.0, 32.0, 4.0]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv<const N: usize> {
    axes: [Axis; N],
    groups: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Axis {
    stride: usize,
    dilation: usize,
    /// Before and after the axis. `None` is whatever keeps its size.
    padding: Option<[usize; 2]>,
    output_padding: usize,
}

impl<const N: usize> Default for Conv<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Conv<N> {
    /// Stride 1, dilation 1, no padding and one group.
    pub const fn new() -> Self {
        let axis = Axis { stride: 1, dilation: 1, padding: Some([0; 2]), output_padding: 0 };
        Self { axes: [axis; N], groups: 1 }
    }

    fn set<T>(mut self, values: [T; N], set: fn(&mut Axis, T)) -> Self {
        self.axes.iter_mut().zip(values).for_each(|(axis, value)| set(axis, value));
        self
    }

    /// The positions from one window to the next.
    #[must_use]
    pub fn stride(self, stride: impl PerAxis<N>) -> Self {
        self.set(stride.each(), |axis, stride| axis.stride = stride)
    }

    /// The positions from one tap of the kernel to the next.
    #[must_use]
    pub fn dilation(self, dilation: impl PerAxis<N>) -> Self {
        self.set(dilation.each(), |axis, dilation| axis.dilation = dilation)
    }

    /// This many zeros on both sides of each axis. A transposed convolution drops that many results.
    #[must_use]
    pub fn padding(self, padding: impl PerAxis<N>) -> Self {
        self.asymmetric_padding(padding.each().map(|padding| [padding; 2]))
    }

    /// As [`padding`](Self::padding), with `[before, after]` for each axis.
    #[must_use]
    pub fn asymmetric_padding(self, padding: [[usize; 2]; N]) -> Self {
        self.set(padding.map(Some), |axis, padding| axis.padding = padding)
    }

    /// The padding that keeps every size, with any odd zero after the axis: PyTorch's
    /// `padding="same"`. It needs a stride of 1 and a kernel of fixed sizes.
    #[must_use]
    pub fn same(self) -> Self {
        self.set([None; N], |axis, padding| axis.padding = padding)
    }

    /// More positions at the end of a transposed convolution's result: fewer than the stride or the
    /// dilation. They tell apart the sizes that a strided convolution takes to one size.
    #[must_use]
    pub fn output_padding(self, padding: impl PerAxis<N>) -> Self {
        self.set(padding.each(), |axis, padding| axis.output_padding = padding)
    }

    /// Divides the input and output channels into this many groups, each with a convolution of its
    /// own. One group for each input channel is a depthwise convolution.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// The number of [`groups`](Self::groups), on which the shape of the weight depends.
    pub fn group_count(self) -> usize {
        self.groups
    }
}

/// The name of an operation over some spatial axes, such as `conv2d`.
#[derive(Clone, Copy)]
pub(super) struct Name(pub(super) &'static str, pub(super) usize);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}d", self.0, self.1)
    }
}

impl Name {
    /// The error that says what the operation needs.
    pub(super) fn needs(self, code: u16, rule: fmt::Arguments<'_>) -> Error {
        Error::new(code, format_args!("{self} needs {rule}"))
    }

    /// An option's `value`, which must be at least `least`.
    pub(super) fn option(self, what: &str, value: usize, least: u32) -> Result<u32> {
        let most = i32::MAX as u32;
        let fitting = u32::try_from(value).ok().filter(|value| (least..=most).contains(value));
        fitting.ok_or_else(|| {
            self.needs(OPTION, format_args!("{what} from {least} to {most}, but got {value}"))
        })
    }

    pub(super) fn slide(self, stride: usize, dilation: usize, padding: usize) -> Result<Slide> {
        Ok(Slide {
            stride: self.option("a stride", stride, 1)?,
            dilation: self.option("a dilation", dilation, 1)?,
            padding: self.option("a padding", padding, 0)?,
        })
    }

    /// The spatial sizes of `x`, which has channels before them and perhaps a batch before those.
    pub(super) fn sizes(self, x: Term<'_>) -> Result<Dims<Expr>> {
        let (rank, axes) = (x.rank(), self.1);
        if !(axes + 1..=axes + 2).contains(&rank) {
            let rule =
                format_args!("an input of rank {} or {}, but got {rank}", axes + 1, axes + 2);
            return Err(self.needs(RANK, rule));
        }
        Ok(x.shape().dims()[rank - axes..].into())
    }

    /// Requires of `x`'s program that `size`, which is `what`, be at least `least`.
    pub(super) fn at_least(self, x: Term<'_>, what: &str, size: &Expr, least: &Expr) -> Result<()> {
        if x.builder().require(|bounds| bounds.require_at_most(least, size)) {
            return Ok(());
        }
        Err(self.needs(TOO_SMALL, format_args!("{what} of at least {least}, but got {size}")))
    }
}

/// `x` in f32, f64 or i64. A u64 keeps its bits.
pub(super) fn signed_wide(x: Term<'_>) -> Term<'_> {
    if x.dtype().is_float() { x.widen() } else { x.cast(DType::I64) }
}

impl Axis {
    /// The slide of a kernel of `taps`, and the size that it makes of `size`.
    fn apply(
        self,
        name: Name,
        x: Term<'_>,
        [size, taps]: [&Expr; 2],
        transposed: bool,
    ) -> Result<(Slide, Expr)> {
        let Self { stride, dilation, output_padding, .. } = self;
        name.slide(stride, dilation, 0)?;
        name.at_least(x, "a kernel size", taps, &Expr::ONE)?;
        let reach = taps.try_sub(&Expr::ONE)?.try_mul(&dilation.into())?;
        let [before, after] = match (self.padding, reach.as_constant()) {
            (Some(padding), _) => padding,
            (None, Some(reach)) if stride == 1 => [reach / 2, reach - reach / 2],
            _ => {
                let rule = format_args!(
                    "a stride of 1 and a fixed kernel size for the same padding, but got {stride} and {taps}"
                );
                return Err(name.needs(OPTION, rule));
            }
        };
        let slide = name.slide(stride, dilation, before)?;
        let padding = Expr::from(before + name.option("a padding", after, 0)? as usize);
        let most = if transposed { stride.max(dilation) - 1 } else { 0 };
        if output_padding > most {
            let rule =
                format_args!("an output padding of at most {most}, but got {output_padding}");
            return Err(name.needs(OPTION, rule));
        }
        let span = reach.try_add(&Expr::ONE)?;
        if transposed {
            name.at_least(x, "an input size", size, &Expr::ONE)?;
            let last = size.try_sub(&Expr::ONE)?.try_mul(&stride.into())?;
            let size = last.try_add(&span)?.try_add(&output_padding.into())?.try_sub(&padding)?;
            name.at_least(x, "a result size", &size, &Expr::ONE)?;
            return Ok((slide, size));
        }
        let padded = size.try_add(&padding)?;
        name.at_least(x, "a padded input size", &padded, &span)?;
        Ok((slide, padded.try_sub(&span)?.try_div(&stride.into())?.try_add(&Expr::ONE)?))
    }
}

/// The convolution of `x` over as many axes as there are `axes`, or its transpose.
fn convolve<'t>(
    x: Term<'t>,
    weight: Term<'t>,
    bias: Option<Term<'t>>,
    (axes, groups): (&[Axis], usize),
    transposed: bool,
) -> Result<Term<'t>> {
    let name = Name(if transposed { "conv_transpose" } else { "conv" }, axes.len());
    let operands = || [x, weight].into_iter().chain(bias);
    let record = || {
        let (mut sizes, kernel, dtype) = (name.sizes(x)?, weight.shape(), x.dtype());
        if kernel.rank() != axes.len() + 2 {
            let rule =
                format_args!("weights of rank {}, but got {}", axes.len() + 2, kernel.rank());
            return Err(name.needs(RANK, rule));
        }
        if let Some(other) = operands().map(Term::dtype).find(|&other| other != dtype) {
            refuse!(
                DTYPE_MISMATCH,
                "{name} needs operands of one dtype, but got {dtype} and {other}; cast one"
            );
        }
        if dtype == DType::Bool {
            refuse!(DTYPE_UNSUPPORTED, "{name} needs numbers, but got {dtype}");
        }
        let groups = name.option("a number of groups", groups, 1)?;
        let mut conv = Convolution { slides: [Slide::PLAIN; 3], groups };
        for (index, (axis, size)) in axes.iter().zip(&mut sizes).enumerate() {
            (conv.slides[3 - axes.len() + index], *size) =
                axis.apply(name, x, [size, &kernel.dims()[2 + index]], transposed)?;
        }
        let op = if transposed { Spatial::ConvTranspose(conv) } else { Spatial::Conv(conv) };
        let wide: Dims<_> = operands().map(signed_wide).collect();
        if x.rank() == kernel.rank() {
            return Ok(op.apply(wide[0], &sizes, &wide[1..]).cast(dtype));
        }
        let y = op.apply(wide[0].unsqueeze(0), &sizes, &wide[1..]).cast(dtype);
        Ok(y.attempt(|shape| Ok(y.reshape(shape.squeeze(0)?))))
    };
    record().map_err(|error| error.with_operands(operands().map(Term::ty)))
}

vocabulary! {
    /// As [`conv2d`](Self::conv2d), of `[batch, inputs, length]`.
    fn conv1d(x, weight: Array, bias: MaybeArray, options: {Conv<1>}) {
        convolve(x, weight, bias, (&options.axes, options.groups), false)
    }

    /// The convolution of `[batch, inputs, height, width]`, or of one image with no batch axis, by a
    /// `weight` of `[outputs, inputs / groups, rows, columns]`, plus a `bias` of `[outputs]`.
    ///
    /// As in PyTorch the kernel is not mirrored. A result is summed as in a matrix product, over
    /// the input channels and then the kernel's positions, and the bias is added last. Half types
    /// are summed in f32, and integers wrap.
    fn conv2d(x, weight: Array, bias: MaybeArray, options: {Conv<2>}) {
        convolve(x, weight, bias, (&options.axes, options.groups), false)
    }

    /// As [`conv2d`](Self::conv2d), of `[batch, inputs, depth, height, width]`.
    fn conv3d(x, weight: Array, bias: MaybeArray, options: {Conv<3>}) {
        convolve(x, weight, bias, (&options.axes, options.groups), false)
    }

    /// As [`conv_transpose2d`](Self::conv_transpose2d), of `[batch, inputs, length]`.
    fn conv_transpose1d(x, weight: Array, bias: MaybeArray, options: {Conv<1>}) {
        convolve(x, weight, bias, (&options.axes, options.groups), true)
    }

    /// The transpose of [`conv2d`](Self::conv2d) in its input, by a `weight` of
    /// `[inputs, outputs / groups, rows, columns]`, plus a `bias` of `[outputs]`.
    ///
    /// A size `n` becomes `(n - 1) * stride + (kernel - 1) * dilation + 1`, less the padding of both
    /// sides, plus the [output padding](Conv::output_padding).
    fn conv_transpose2d(x, weight: Array, bias: MaybeArray, options: {Conv<2>}) {
        convolve(x, weight, bias, (&options.axes, options.groups), true)
    }

    /// As [`conv_transpose2d`](Self::conv_transpose2d), of `[batch, inputs, depth, height, width]`.
    fn conv_transpose3d(x, weight: Array, bias: MaybeArray, options: {Conv<3>}) {
        convolve(x, weight, bias, (&options.axes, options.groups), true)
    }
}

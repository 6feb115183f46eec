//! Convolution, pooling and resizing.
//!
//! Each primitive is linear in its first operand, and the transposes of each are among the others.
//! Its second operand holds no data: it has the shape `[0, sizes...]`, and gives the result's
//! spatial sizes. Whatever a window covers outside its source is padding.

use lawgrad_shape::{Dims, Expr, Layout, Permutation, Requirements, Shape, Size};
use lawgrad_storage::DType;
use smallvec::{SmallVec, smallvec};

use crate::{
    Error, Primitive, Result, Term, Type,
    elementwise::Domain,
    refuse,
    typing::{Operand, Types, check_domain, one_dtype, summable},
};

/// The operands of a convolution, pooling or resizing have the wrong rank.
pub const RANK: u16 = 150;
/// A convolution's channels, groups and bias do not fit together.
pub const CHANNELS: u16 = 151;
/// A stride, dilation, padding, kernel size or number of groups is out of range.
pub const OPTION: u16 = 152;
/// A spatial size is too small for the operation.
pub const TOO_SMALL: u16 = 153;

/// How a window moves along one axis: at place `i`, its tap `j` is on position
/// `i * stride + j * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// At least 1.
    pub stride: u32,
    /// At least 1.
    pub dilation: u32,
    /// The padding before position 0.
    pub padding: u32,
}

impl Slide {
    /// One position at a time, with no padding. It stands for the axes that an operand lacks.
    pub const PLAIN: Self = Self { stride: 1, dilation: 1, padding: 0 };
}

/// What a convolution shares with its transposes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The last of these are those of the spatial axes.
    pub slides: [Slide; 3],
    /// The number of groups that the channels fall into.
    pub groups: u32,
}

/// What a window of a pooling gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Summary {
    /// The value where the keys are greatest: at the first of equals, or at the last NaN.
    Max,
    /// The mean of the positions that it covers.
    Average {
        /// Whether padding counts, as zeros. There is as much after an axis as before it.
        padding: bool,
    },
}

/// Where the windows of a pooling lie. Each must cover a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Windows {
    /// With this many taps. The last of each are those of the spatial axes.
    Sliding([u32; 3], [Slide; 3]),
    /// Window `i` of `m` over `n` positions is `floor(i * n / m)..ceil((i + 1) * n / m)`.
    Adaptive,
}

/// How a resize finds the value at position `i` of `m`, from `n` positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interpolation {
    /// That at `floor(i * n / m)`: PyTorch's `nearest`.
    Nearest,
    /// That at `floor((i + 1/2) * n / m)`: PyTorch's `nearest-exact`.
    NearestExact,
    /// On the line between the neighbours of `(i + 1/2) * n / m - 1/2`: PyTorch's `linear`,
    /// `bilinear` and `trilinear`.
    Linear,
    /// On the line between the neighbours of `i * (n - 1) / (m - 1)`: those with `align_corners`.
    LinearAlignCorners,
}

impl Interpolation {
    /// Whether every result is a copy of an element.
    pub fn is_nearest(self) -> bool {
        matches!(self, Self::Nearest | Self::NearestExact)
    }
}

/// An operation that slides a window over the last axes. Sums are in an
/// [accumulator](lawgrad_storage::DType::accumulator) dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spatial {
    /// Of an input `[batch, inputs, ...]`, sizes, weights `[outputs, inputs / groups, ...]` and
    /// perhaps a bias.
    Conv(Convolution),
    /// Its transpose in the input: of an output, the input's sizes, the weights and perhaps a bias.
    ConvTranspose(Convolution),
    /// Its transpose in the weights: of an input, the weights' sizes and an output.
    ConvWeight(Convolution),
    /// Of values and sizes, and for a maximum also keys, which have the shape of the values.
    Pool(Summary, Windows),
    /// Its transpose: of an output, the values' sizes, and for a maximum the keys.
    PoolTranspose(Summary, Windows),
    /// Resamples this axis, of values and one size.
    Resize(usize, Interpolation),
    /// Its transpose: of an output and the values' size.
    ResizeTranspose(usize, Interpolation),
}

impl Spatial {
    /// Its name in messages and listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Conv(_) => "conv",
            Self::ConvTranspose(_) => "conv_transpose",
            Self::ConvWeight(_) => "conv_weight",
            Self::Pool(Summary::Max, _) => "max_pool",
            Self::Pool(..) => "avg_pool",
            Self::PoolTranspose(Summary::Max, _) => "max_pool_transpose",
            Self::PoolTranspose(..) => "avg_pool_transpose",
            Self::Resize(..) => "resize",
            Self::ResizeTranspose(..) => "resize_transpose",
        }
    }

    /// Records it, of `first` and then `others`, with a result of these spatial `sizes`.
    pub fn apply<'b>(self, first: Term<'b>, sizes: &[Expr], others: &[Term<'b>]) -> Term<'b> {
        let builder = first.builder();
        builder.attempt(|| {
            let dims: Dims<_> = [Expr::ZERO].into_iter().chain(sizes.iter().cloned()).collect();
            let sizes = builder.full(false, DType::Bool, Shape::new(&dims)?);
            let operands: SmallVec<[_; 4]> = [first, sizes].iter().chain(others).copied().collect();
            Ok(builder.apply(Primitive::Spatial(self), &operands)[0])
        })
    }

    pub(crate) fn can_fail(self) -> bool {
        false
    }

    pub(crate) fn is_dense(self) -> bool {
        true
    }

    /// Whether its kernel reads operand `index` where it lies, though that `layout` is not contiguous. A
    /// pooling does so with what it slides over, if that has enough channels and they come last in
    /// memory. Where a maximum's values are not its keys, the values must be contiguous.
    pub fn reads_in_place(
        self,
        index: usize,
        are_keys: bool,
        layout: &Layout<Expr>,
        axes: usize,
    ) -> bool {
        const FEWEST_CHANNELS: usize = 16;
        let slides = match self {
            Self::Pool(Summary::Average { .. }, _) => index == 0,
            Self::Pool(Summary::Max, _) => are_keys,
            Self::PoolTranspose(Summary::Max, _) => index == 2,
            _ => false,
        };
        let is_last = || {
            let channels = layout.rank().checked_sub(axes + 1)?;
            let mut order: Dims<isize> = (0..layout.rank() as isize).collect();
            order[channels..].rotate_left(1);
            let moved = layout.permute(&Permutation::new(&order, order.len()).ok()?).ok()?;
            Some(moved.is_contiguous() && layout.dims()[channels].as_constant()? >= FEWEST_CHANNELS)
        };
        slides && is_last() == Some(true)
    }

    pub(crate) fn rule<S: Size>(
        self,
        operands: &[Operand<'_, S>],
        requirements: &mut Requirements,
    ) -> Result<Types<S>> {
        let name = self.name();
        let arity = match self {
            Self::Conv(_) | Self::ConvTranspose(_) => 3..=4,
            Self::ConvWeight(_) | Self::Pool(Summary::Max, _) => 3..=3,
            Self::PoolTranspose(Summary::Max, _) => 3..=3,
            _ => 2..=2,
        };
        let sizes = operands.get(1).filter(|_| arity.contains(&operands.len()));
        let sizes = match sizes.map(|sizes| sizes.1.dims()) {
            Some([none, sizes @ ..]) if none.is_zero() && (1..=3).contains(&sizes.len()) => sizes,
            _ => refuse!(
                OPERANDS,
                "{name} needs {arity:?} operands, the second of one to three sizes"
            ),
        };
        let data: SmallVec<[_; 3]> = [operands[0]].iter().chain(&operands[2..]).copied().collect();
        let dtype = one_dtype(name, &data, Domain::Any)?;
        match self {
            Self::Resize(_, how) if how.is_nearest() => {}
            Self::Conv(_) | Self::ConvTranspose(_) | Self::Pool(Summary::Max, _)
                if dtype == DType::I64 => {}
            _ => _ = summable(name, check_domain(name, dtype, Domain::Float)?)?,
        }
        let mut dims: Dims<S> = operands[0].1.dims().into();
        let first = match self {
            Self::Resize(axis, _) | Self::ResizeTranspose(axis, _) => {
                Some(axis).filter(|&axis| axis < dims.len() && sizes.len() == 1)
            }
            _ => dims.len().checked_sub(sizes.len()),
        };
        let Some(axes) = first.map(|first| first..first + sizes.len()) else {
            return Err(Error::new(RANK, format_args!("{name} needs an axis for each size")));
        };
        dims[axes.clone()].clone_from_slice(sizes);
        match self {
            Self::Conv(conv) | Self::ConvTranspose(conv) | Self::ConvWeight(conv) => {
                if axes.start != 2 || data[1].1.rank() != dims.len() {
                    let rule = format_args!("{name} needs operands of rank {}", sizes.len() + 2);
                    return Err(Error::new(RANK, rule));
                }
                check_slides(name, &conv.slides, conv.groups)?;
                dims[..2].clone_from_slice(&self.leading(conv.groups as usize, &data)?);
            }
            _ => {
                if let Self::Pool(_, Windows::Sliding(taps, slides))
                | Self::PoolTranspose(_, Windows::Sliding(taps, slides)) = self
                {
                    check_slides(name, &slides, taps.into_iter().min().unwrap_or(0))?;
                }
                let forward = matches!(self, Self::Pool(..) | Self::Resize(..));
                let source = if forward { operands[0].1.dims() } else { &dims };
                if data.get(1).is_some_and(|keys| keys.1.dims() != source) {
                    refuse!(OPERANDS, "{name} needs a key for each value");
                }
                if let Some(axis) = axes
                    .into_iter()
                    .find(|&axis| !requirements.require_at_most(&S::ONE, &source[axis]))
                {
                    let rule =
                        format_args!("{name} needs a position on axis {axis}, but it has none");
                    return Err(Error::new(TOO_SMALL, rule));
                }
            }
        }
        Ok(smallvec![Type::new(dtype, Shape::new(&dims).map_err(|error| error.during(name))?)])
    }

    /// The first two sizes of a convolution's result.
    fn leading<S: Size>(self, groups: usize, data: &[Operand<'_, S>]) -> Result<[S; 2]> {
        let (name, groups) = (self.name(), S::from_usize(groups));
        let ([x, w], bias) = ([data[0].1.dims(), data[1].1.dims()], data.get(2));
        let need = |what: &str, wanted: &S, given: &S| {
            let rule = format_args!("{name} needs {wanted} {what}, but got {given}");
            if wanted == given { Ok(()) } else { Err(Error::new(CHANNELS, rule)) }
        };
        let each = |channels: &S| {
            let each = channels.try_div(&groups)?;
            let rule =
                format_args!("{name} needs channels in {groups} equal groups, but got {channels}");
            if each.try_mul(&groups)? == *channels {
                Ok(each)
            } else {
                Err(Error::new(CHANNELS, rule))
            }
        };
        let channels = match self {
            Self::Conv(_) => {
                each(&w[0])?;
                need("input channels", &w[1].try_mul(&groups)?, &x[1])?;
                w[0].clone()
            }
            Self::ConvTranspose(_) => {
                each(&w[0])?;
                need("input channels", &w[0], &x[1])?;
                w[1].try_mul(&groups)?
            }
            _ => {
                each(&w[1])?;
                need("outputs in the batch", &x[0], &w[0])?;
                return Ok([w[1].clone(), each(&x[1])?]);
            }
        };
        if let Some((_, bias)) =
            bias.filter(|bias| bias.1.dims() != std::slice::from_ref(&channels))
        {
            let rule = format_args!("{name} needs a bias of shape [{channels}], but got {bias}");
            return Err(Error::new(CHANNELS, rule));
        }
        Ok([x[0].clone(), channels])
    }
}

/// `count` is the number of groups, or the fewest taps.
fn check_slides(name: &str, slides: &[Slide], count: u32) -> Result<()> {
    if count == 0 || slides.iter().any(|slide| slide.stride == 0 || slide.dilation == 0) {
        let rule =
            format_args!("{name} needs strides, dilations, groups and windows of at least 1");
        return Err(Error::new(OPTION, rule));
    }
    Ok(())
}

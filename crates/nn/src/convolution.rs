//! Convolutions with their weights.

use lawgrad_ops::{Conv, PerAxis, Result, Tensor, Tree, Value};

use crate::{
    Generator,
    rules::{beside, divides, maybe_beside, product},
};

/// A new weight and bias. As in PyTorch, the weight's second axis counts as its inputs even if it
/// is `transposed`.
#[track_caller]
#[inline]
fn initial(
    [inputs, outputs, groups]: [usize; 3],
    kernel: &[usize],
    transposed: bool,
    generator: &mut Generator,
) -> Result<(Tensor, Tensor)> {
    divides("a convolution", ("groups", groups), ("inputs", inputs))?;
    divides("a convolution", ("groups", groups), ("outputs", outputs))?;
    let channels = if transposed { [inputs, outputs / groups] } else { [outputs, inputs / groups] };
    let shape = [&channels, kernel].concat();
    let fan = product(&shape[1..]);
    generator.all_or_none(|generator| {
        Ok((generator.fan_in(&shape, fan)?, generator.fan_in(&[outputs], fan)?))
    })
}

macro_rules! convolutions {
    ($($name:ident $method:ident $axes:literal $transposed:literal $channels:literal;)*) => {$(
        #[doc = concat!("[`Value::", stringify!($method), "`] with its weights and options.")]
        #[derive(Clone, Debug, PartialEq, Tree)]
        #[tree(crate = lawgrad_ops)]
        pub struct $name<T = Value> {
            #[doc = concat!("Of shape `[", $channels, ", kernel...]`.")]
            pub weight: T,
            /// Of shape `[outputs]`.
            pub bias: Option<T>,
            /// Its stride, padding, dilation and groups.
            #[tree(config)]
            pub options: Conv<$axes>,
        }

        impl<T> $name<T> {
            /// The same layer with no bias.
            #[must_use]
            pub fn without_bias(self) -> Self {
                Self { bias: None, ..self }
            }
        }

        impl $name<Tensor> {
            /// An f32 layer with a bias. As in PyTorch, both start uniform within `1 / sqrt(n)` of
            /// zero, where `n` is the product of the weight's sizes after its first.
            #[track_caller]
            pub fn new(
                inputs: usize,
                outputs: usize,
                kernel: impl PerAxis<$axes>,
                options: Conv<$axes>,
                generator: &mut Generator,
            ) -> Result<Self> {
                let sizes = [inputs, outputs, options.group_count()];
                let (weight, bias) = initial(sizes, &kernel.each(), $transposed, generator)?;
                Ok(Self { weight, bias: Some(bias), options })
            }
        }

        impl $name {
            /// The layer's output for `[batch, inputs, ...]`, or for one item with no batch axis.
            #[track_caller]
            #[inline]
            pub fn forward(&self, x: Value) -> Value {
                x.$method(beside(self.weight, x), maybe_beside(self.bias, x), self.options)
            }
        }
    )*};
}

convolutions! {
    Conv1d conv1d 1 false "outputs, inputs / groups";
    Conv2d conv2d 2 false "outputs, inputs / groups";
    Conv3d conv3d 3 false "outputs, inputs / groups";
    ConvTranspose1d conv_transpose1d 1 true "inputs, outputs / groups";
    ConvTranspose2d conv_transpose2d 2 true "inputs, outputs / groups";
    ConvTranspose3d conv_transpose3d 3 true "inputs, outputs / groups";
}

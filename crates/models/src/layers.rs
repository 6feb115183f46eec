//! What the architectures share: the types of their layers, activations, heads and checks of input.

use lawgrad_io::{Archive, Floats};
use lawgrad_nn::{Embedding, LayerNorm, Linear};
use lawgrad_ops::{DType, Dim, Error, Result, Tensor, Tree, Type, Value, ty};

use crate::{Config, code};

/// The function between the two halves of a feed-forward block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// [`Value::gelu`]
    Gelu,
    /// [`Value::gelu_tanh`]
    GeluTanh,
    /// [`Value::relu`]
    Relu,
    /// [`Value::silu`]
    Silu,
}

impl Activation {
    pub(crate) fn read(config: &Config, name: &str, default: &str) -> Result<Self> {
        let names = [
            ("gelu", Self::Gelu),
            ("gelu_python", Self::Gelu),
            ("gelu_new", Self::GeluTanh),
            ("gelu_fast", Self::GeluTanh),
            ("gelu_pytorch_tanh", Self::GeluTanh),
            ("relu", Self::Relu),
            ("silu", Self::Silu),
            ("swish", Self::Silu),
        ];
        config.choice(name, default, &names)
    }

    /// The function of `x`.
    #[track_caller]
    pub fn forward(self, x: Value) -> Value {
        match self {
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Relu => x.relu(),
            Self::Silu => x.silu(),
        }
    }
}

pub(crate) fn floats(shape: &[usize]) -> Result<Type> {
    ty(&format!("f32{shape:?}"))
}

pub(crate) fn linear(inputs: usize, outputs: usize, biased: bool) -> Result<Linear<Type>> {
    Ok(Linear { weight: floats(&[outputs, inputs])?, bias: biased.then_some(floats(&[outputs])?) })
}

pub(crate) fn embedding(
    count: usize,
    width: usize,
    padding: Option<usize>,
) -> Result<Embedding<Type>> {
    Ok(Embedding { weight: floats(&[count, width])?, padding })
}

pub(crate) fn layer_norm(width: usize, epsilon: f64) -> Result<LayerNorm<Type>> {
    Ok(LayerNorm { weight: floats(&[width])?, bias: Some(floats(&[width])?), epsilon })
}

/// The size of `axis` of a weight, or 0 if it has no such fixed size.
pub(crate) fn fixed_size(weight: &Type, axis: isize) -> usize {
    weight.shape.size(axis).ok().and_then(|size| size.as_constant()).unwrap_or(0)
}

/// `blueprint` with the entries of `archive`, each in the float dtype in which it is stored.
pub(crate) fn fill<B: Tree<Type>>(archive: Archive, blueprint: &B) -> Result<B::With<Tensor>> {
    let help = "the weights must be those of the model that config.json describes";
    archive.floats(Floats::AsStored).load(blueprint).map_err(|error| match error.code() {
        lawgrad_io::code::ENTRIES => error.note("help", help),
        _ => error,
    })
}

/// The rows of `table` for `ids`, in f32 unless the table is f64. A model computes in that dtype.
#[track_caller]
pub(crate) fn embed(table: &Embedding, ids: Value) -> Value {
    let rows = table.forward(ids);
    rows.cast(rows.dtype().accumulator())
}

/// `[batch, length, heads * depth]` as `[batch, heads, length, depth]`.
pub(crate) fn split_heads(x: Value, heads: usize) -> Value {
    x.unflatten(-1, (heads, x.size(-1) / heads)).transpose(1, 2)
}

/// The inverse of [`split_heads`].
pub(crate) fn join_heads(x: Value) -> Value {
    x.transpose(1, 2).flatten(2, 3)
}

/// The batch and length of `ids`. The trace fails unless they are a matrix of integers.
#[track_caller]
pub(crate) fn token_sizes(ids: Value) -> [Dim; 2] {
    if ids.rank() != 2 || ids.dtype().is_float() || ids.dtype() == DType::Bool {
        let rule = "a text model needs integer tokens of shape [batch, length]";
        Value::fail(Error::new(code::MODEL_INPUT, rule).note("tokens", ids.ty()));
    }
    ids.dims()
}

/// A mask of `bool`s or of numbers as `bool`s. It must be `[batch, length]`.
#[track_caller]
pub(crate) fn real_tokens(mask: Value, batch: Dim, length: Dim) -> Value {
    if mask.rank() != 2 {
        let rule = "a mask needs the shape [batch, length], with any cached tokens counted";
        return Value::fail(Error::new(code::MODEL_INPUT, rule).note("mask", mask.ty()));
    }
    // A size of 1 would otherwise broadcast.
    mask.size(0).require_eq(batch);
    mask.size(1).require_eq(length);
    mask.cast(DType::Bool)
}

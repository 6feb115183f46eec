//! Random numbers from explicit keys.
//!
//! A key is a `u64` tensor, so it can be a program's input or state like any other. A draw is a pure
//! function of its key: use each key once, and make more with `split_key` or `fold_in`. A tensor of
//! several keys draws once for each, and its shape comes first in the result's.
//!
//! Element `i` of a draw, counted row-major, is made from the first 64 bits of Philox4x32-10 for that
//! key and the counter `i`. So a longer draw begins with the shorter one.

use std::f64::consts::PI;

use lawgrad_ir::{Error, Result, Term, code};
use lawgrad_shape::{Expr, Shape};
use lawgrad_storage::DType::{self, *};

use super::{elementwise::floats, parameter, reductions::argmax, sorting::argsort, vocabulary};
use crate::arguments::{Axes, Lowered};

/// The code of a range of integers that is empty.
const EMPTY_RANGE: u16 = 131;
/// The code of a probability that is not from 0 to 1.
const NOT_A_PROBABILITY: u16 = 132;

/// The first counter for the second word of each element, where one is not enough.
const SECOND_WORDS: u64 = 1 << 63;
/// The counter, which no draw reaches, of the key that a key's children come from.
const CHILDREN: u64 = u64::MAX;

/// `keys`, with `rank` more axes of size 1.
fn spread(keys: Term<'_>, rank: usize) -> Result<Term<'_>> {
    if keys.dtype() != U64 {
        let rule = format_args!("a random key needs to be u64, but got {}", keys.dtype());
        return Err(Error::new(code::DTYPE_UNSUPPORTED, rule));
    }
    Ok((0..rank).fold(keys, |keys, _| keys.unsqueeze(-1)))
}

/// The row-major position of each element of `shape`.
fn counters<'t>(keys: Term<'t>, shape: &[Expr]) -> Result<Term<'t>> {
    let shape = Shape::new(shape)?;
    Ok(keys.builder().iota(shape.try_count()?).reshape(shape).cast(U64))
}

/// The signed integer as wide as `dtype` accumulates, and its bits.
fn word(dtype: DType) -> (DType, i32) {
    if dtype == F64 { (I64, 64) } else { (I32, 32) }
}

/// The top `count` of `bits`, as a whole number of the dtype that `dtype` accumulates in.
fn top(bits: Term<'_>, count: i32, dtype: DType) -> Term<'_> {
    (bits >> (64 - count)).cast(word(dtype).0).cast(dtype.accumulator())
}

/// A fraction above 0 and at most 1, which keeps more digits the smaller it is.
fn fine_fraction(bits: Term<'_>, dtype: DType) -> Term<'_> {
    let count = word(dtype).1 - 1;
    (top(bits, count, dtype) + 0.5) / (1u64 << count)
}

/// The significant bits of `dtype`, which `name` needs to be a float.
fn digits(name: &str, dtype: DType) -> Result<i32> {
    match dtype {
        BF16 => Ok(8),
        F16 => Ok(11),
        F32 => Ok(24),
        F64 => Ok(53),
        _ => {
            let rule = format_args!("{name} needs a float dtype, but got {dtype}");
            Err(Error::new(code::DTYPE_UNSUPPORTED, rule))
        }
    }
}

/// Fails unless `operand` broadcasts to the `shape` of a draw.
fn within<'t>(operand: Term<'t>, shape: &[Expr]) -> Result<Term<'t>> {
    operand.shape().broadcast_to(&Shape::new(shape)?)?;
    Ok(operand)
}

vocabulary! {
    /// The key for `seed`.
    ///
    /// ```
    /// use lawgrad_ops::{DType, Tensor};
    ///
    /// let keys = Tensor::key(7)?.split_key(2)?;
    /// let weights = keys.select(0, 0)?.normal(DType::F32, [3, 4])?;
    /// let mask = keys.select(0, 1)?.bernoulli([3, 4], 0.9)?;
    /// assert_eq!(mask.where_cond(&weights, 0)?.shape(), [3, 4]);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    fn key[builder](seed: u64) {
        Ok(builder.number(seed, U64))
    }

    /// A new key for each of `data`: integers such as a step or a layer's number, which broadcast
    /// against the keys.
    fn fold_in(keys, data: Operand) {
        let data = data.with_dtype(keys.builder(), U64);
        if !data.dtype().is_int() {
            let rule = format_args!("fold_in needs integers, but got {}", data.dtype());
            return Err(Error::new(code::DTYPE_UNSUPPORTED, rule));
        }
        Ok(spread(keys, 0)?.philox(CHILDREN).philox(data.cast(U64)))
    }

    /// `count` new keys along a new last axis. Number `i` is `fold_in(i)`.
    fn split_key(keys, count: Size) as Leading {
        fold_in(spread(keys, 1)?, Lowered::Term(counters(keys, &[count])?))
    }

    /// `u64`s whose every bit is random.
    fn random_bits(keys, shape: Sizes) as Leading {
        Ok(spread(keys, shape.len())?.philox(counters(keys, shape)?))
    }

    /// Floats spread evenly from 0 up to but never 1: PyTorch's `rand`.
    fn uniform(keys, dtype: DType, shape: Sizes) as Leading {
        let digits = digits("uniform", dtype)?;
        let step = 1.0 / (1u64 << digits) as f64;
        Ok((top(random_bits(keys, shape)?, digits, dtype) * step).cast(dtype))
    }

    /// Floats from the standard normal distribution, by Box and Muller's method: PyTorch's `randn`.
    fn normal(keys, dtype: DType, shape: Sizes) as Leading {
        digits("normal", dtype)?;
        let (keys, counters) = (spread(keys, shape.len())?, counters(keys, shape)?);
        let (bits, (signed, width)) = (keys.philox(counters), word(dtype));
        let turn = if dtype == F64 { keys.philox(counters | SECOND_WORDS) } else { bits };
        let angle = turn.cast(signed).cast(dtype.accumulator()) * (PI / (1u64 << (width - 1)) as f64);
        Ok(((fine_fraction(bits, dtype).log() * -2).sqrt() * angle.cos()).cast(dtype))
    }

    /// `i64`s spread evenly from `low` up to but never `high`, which broadcast to `shape`. The bias
    /// is at most the range's length over `2^64`.
    ///
    /// An empty range is an error: one of division by zero, if only the data shows it.
    fn randint(keys, shape: Sizes, low: Operand, high: Operand) as Leading {
        if let (Lowered::Number(low), Lowered::Number(high)) = (&low, &high)
            && low.to_scalar(I64)?.get::<i64>() >= high.to_scalar(I64)?.get::<i64>()
        {
            let rule = format_args!("randint needs a range that is not empty, but got {low}..{high}");
            return Err(Error::new(EMPTY_RANGE, rule));
        }
        let [low, high] = [low, high].map(|end| end.with_dtype(keys.builder(), I64));
        let span = within(low.lt(high).select(high - low, 0), shape)?;
        Ok((random_bits(keys, shape)? % span.cast(U64)).cast(I64) + low)
    }

    /// `bool`s that are true with `probability`, which broadcasts to `shape`. A Rust number outside
    /// 0 to 1 is an error, and such an element acts as the nearer end.
    fn bernoulli(keys, shape: Sizes, probability: Operand) as Leading {
        if let Lowered::Number(number) = probability
            && !(0.0..=1.0).contains(&number.to_scalar(F64)?.to_f64())
        {
            let rule = format_args!("bernoulli needs a probability from 0 to 1, but got {number}");
            return Err(Error::new(NOT_A_PROBABILITY, rule));
        }
        let probability = floats("bernoulli", probability.with_dtype(keys.builder(), F32))?.widen();
        Ok(uniform(keys, probability.dtype(), shape)?.lt(within(probability, shape)?))
    }

    /// The `i64` position of one draw from each distribution along the last axis of `logits`, which
    /// are logarithms of weights. One of minus infinity is never drawn, unless all are.
    fn categorical(keys, logits: Array) as Unnamed {
        let (logits, shape) = (floats("categorical", logits)?.widen(), logits.shape());
        shape.size(-1).map_err(|error| error.during("categorical"))?;
        let below_one = 1.0 - 1.0 / (1u64 << digits("categorical", logits.dtype())?) as f64;
        let fraction = fine_fraction(random_bits(keys, shape.dims())?, logits.dtype());
        // The first of exponential clocks to ring. Small fractions, the finest, decide the rare wins.
        let wait = -(-fraction.clamp_max(below_one)).log1p();
        argmax(logits - wait.log(), &(-1).request())
    }

    /// The `i64` numbers `0..len` in a random order: that of as many `random_bits`.
    fn randperm(keys, len: Size) as Leading {
        argsort(random_bits(keys, &[len])?, -1)
    }
}

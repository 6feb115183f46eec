//! Loops over one strip: a run of elements that lie side by side.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use lawgrad_runtime::Cpu;

use crate::float::Float;

/// Fills the first slice from up to three others with as many elements. Returns false for a
/// division by zero.
pub(crate) type StripFn = fn(Cpu, &mut [u8], &[&[u8]]) -> bool;

#[inline(always)]
pub(crate) fn map1<A: Pod, R: Pod>(out: &mut [u8], args: &[&[u8]], f: impl Fn(A) -> R) {
    for (out, &a) in cast_slice_mut(out).iter_mut().zip(cast_slice(args[0])) {
        *out = f(a);
    }
}

#[inline(always)]
pub(crate) fn map2<A: Pod, R: Pod>(out: &mut [u8], args: &[&[u8]], f: impl Fn(A, A) -> R) {
    let pairs = cast_slice(args[0]).iter().zip(cast_slice(args[1]));
    for (out, (&a, &b)) in cast_slice_mut(out).iter_mut().zip(pairs) {
        *out = f(a, b);
    }
}

/// The first argument is a `bool`.
#[inline(always)]
pub(crate) fn map3<A: Pod, R: Pod>(out: &mut [u8], args: &[&[u8]], f: impl Fn(u8, A, A) -> R) {
    let triples = args[0].iter().zip(cast_slice(args[1]).iter().zip(cast_slice(args[2])));
    for (out, (&flag, (&a, &b))) in cast_slice_mut(out).iter_mut().zip(triples) {
        *out = f(flag, a, b);
    }
}

/// Applies `quick` to each pair, and says whether it gave a NaN.
#[inline(always)]
pub(crate) fn attempt<T: Float>(
    out: &mut [u8],
    [a, b]: [&[u8]; 2],
    quick: impl Fn(T, T) -> T,
) -> bool {
    let (pairs, mut gave_up) = (cast_slice(a).iter().zip(cast_slice(b)), false);
    for (out, (&a, &b)) in cast_slice_mut::<u8, T>(out).iter_mut().zip(pairs) {
        *out = quick(a, b);
        gave_up |= out.is_nan();
    }
    gave_up
}

/// Replaces each NaN in `out` with `thorough` of its pair.
#[inline(never)]
pub(crate) fn mend<T: Float>(out: &mut [u8], [a, b]: [&[u8]; 2], thorough: fn(T, T) -> T) {
    let pairs = cast_slice(a).iter().zip(cast_slice(b));
    for (out, (&a, &b)) in cast_slice_mut::<u8, T>(out).iter_mut().zip(pairs) {
        if out.is_nan() {
            *out = thorough(a, b);
        }
    }
}

/// The kernel that changes no bit.
pub(crate) const UNCHANGED: StripFn = |_, out, args| {
    out.copy_from_slice(args[0]);
    true
};

/// A [`StripFn`] from a formula on single elements, vectorised at each SIMD level. A `bool` is a
/// `u8` here, and `Own` names the elements' type.
///
/// With `unless`, it fails if that holds of any element of its second argument. That is for integer
/// division, which no level has vectors for. With `failing`, the formula gives NaN for the rare
/// elements that it cannot serve, and this second one redoes those.
macro_rules! strip_fn {
    ($T:ty, |$($x:ident),+| $body:expr) => {
        (|cpu, out, args| {
            #[allow(dead_code)]
            type Own = $T;
            lawgrad_runtime::dispatch!(cpu, _ => strip_fn!(@map $T, out, args, $($x)+, $body));
            true
        }) as $crate::elementwise::strip::StripFn
    };
    ($T:ty, |$a:ident, $b:ident| $body:expr, unless $fault:expr) => {
        (|_, out, args| {
            #[allow(dead_code)]
            type Own = $T;
            let sound = !bytemuck::cast_slice::<u8, $T>(args[1]).iter().any($fault);
            if sound {
                strip_fn!(@map $T, out, args, $a $b, $body);
            }
            sound
        }) as $crate::elementwise::strip::StripFn
    };
    ($T:ty, |$a:ident| $body:expr, failing $thorough:expr) => {
        strip_fn!(@mended $T, 0, $a, _, $body, $thorough)
    };
    ($T:ty, |$a:ident, $b:ident| $body:expr, failing $thorough:expr) => {
        strip_fn!(@mended $T, 1, $a, $b, $body, $thorough)
    };
    (@mended $T:ty, $last:literal, $a:ident, $b:pat, $body:expr, $thorough:expr) => {
        (|cpu, out, args| {
            use $crate::elementwise::strip::{attempt, mend};
            let args = [args[0], args[$last]];
            if lawgrad_runtime::dispatch!(cpu, _ => {
                attempt::<$T>(out, args, #[inline(always)] |$a, $b| $body)
            }) {
                mend::<$T>(out, args, |$a, $b| $thorough);
            }
            true
        }) as $crate::elementwise::strip::StripFn
    };
    (@map $T:ty, $out:ident, $args:ident, $a:ident, $body:expr) => {
        $crate::elementwise::strip::map1($out, $args, #[inline(always)] |$a: $T| $body)
    };
    (@map $T:ty, $out:ident, $args:ident, $a:ident $b:ident, $body:expr) => {
        $crate::elementwise::strip::map2($out, $args, #[inline(always)] |$a: $T, $b: $T| $body)
    };
    (@map $T:ty, $out:ident, $args:ident, $c:ident $a:ident $b:ident, $body:expr) => {
        $crate::elementwise::strip::map3($out, $args, #[inline(always)] |$c, $a: $T, $b: $T| $body)
    };
}
pub(crate) use strip_fn;

/// Returns `Some` of a [`strip_fn!`] from the enclosing function if `dtype` is in the class:
/// `float`, `int`, `signed`, `unsigned`, `bool`, `u64`, `word` (integers, where only the width
/// matters), `any` (every dtype, by width), `whole` (integers, for a formula that changes nothing),
/// `half`, `f16` and `bf16` (their bits), or `cheap` (`float`, and bf16 widened and rounded in the same pass).
macro_rules! for_class {
    (cheap, $dtype:ident, |$($x:ident),+| $body:expr) => {{
        for_class!(float, $dtype, |$($x),+| $body);
        for_class!(bf16, $dtype, |$($x),+| {
            $(let $x = f32::from_bits(u32::from($x) << 16);)+
            $crate::elementwise::cast::round_to_bf16($body)
        });
    }};
    (half, $dtype:ident, $($f:tt)*) => { for_class!(@each $dtype, {$($f)*}, F16 | BF16 => u16) };
    (f16, $dtype:ident, $($f:tt)*) => { for_class!(@each $dtype, {$($f)*}, F16 => u16) };
    (bf16, $dtype:ident, $($f:tt)*) => { for_class!(@each $dtype, {$($f)*}, BF16 => u16) };
    (whole, $dtype:ident, |$a:ident| $same:expr) => {
        if !$dtype.is_float() {
            return Some($crate::elementwise::strip::UNCHANGED);
        }
    };
    (u64, $dtype:ident, $($f:tt)*) => { for_class!(@each $dtype, {$($f)*}, U64 => u64) };
    (float, $dtype:ident, $($f:tt)*) => { for_class!(@each $dtype, {$($f)*}, F32 => f32, F64 => f64) };
    (bool, $dtype:ident, $($f:tt)*) => { for_class!(@each $dtype, {$($f)*}, Bool => u8) };
    (signed, $dtype:ident, $($f:tt)*) => {
        for_class!(@each $dtype, {$($f)*}, I8 => i8, I16 => i16, I32 => i32, I64 => i64)
    };
    (unsigned, $dtype:ident, $($f:tt)*) => {
        for_class!(@each $dtype, {$($f)*}, Bool | U8 => u8, U16 => u16, U32 => u32, U64 => u64)
    };
    (int, $($rest:tt)*) => {{
        for_class!(signed, $($rest)*);
        for_class!(unsigned, $($rest)*);
    }};
    (word, $dtype:ident, $($f:tt)*) => {
        for_class!(@each $dtype, {$($f)*},
            Bool | I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32, I64 | U64 => u64)
    };
    (any, $dtype:ident, $($f:tt)*) => {
        for_class!(@each $dtype, {$($f)*}, Bool | I8 | U8 => u8, I16 | U16 | F16 | BF16 => u16,
            I32 | U32 | F32 => u32, I64 | U64 | F64 => u64)
    };
    (@each $dtype:ident, $f:tt, $($($name:ident)|+ => $T:ty),+) => {{
        $(if matches!($dtype, $(lawgrad_storage::DType::$name)|+) {
            return Some(for_class!(@one $T, $f));
        })+
    }};
    (@one $T:ty, {$($f:tt)*}) => { strip_fn!($T, $($f)*) };
}
pub(crate) use for_class;

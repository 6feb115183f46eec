//! Conversions between dtypes.
//!
//! Integers wrap, floats round to nearest even, a float saturates on its way to an integer (NaN
//! gives 0), and whatever is not zero is `true`. As in PyTorch, half types convert through f32.

use bytemuck::{cast_slice, cast_slice_mut};
use half::{f16, slice::HalfFloatSliceExt};
use lawgrad_runtime::{
    dispatch,
    fearless_simd::{f32x16, i32x16, prelude::*},
};
use lawgrad_storage::DType::{self, *};

use super::{
    Cell, Formula, Function,
    formula::Origin,
    strip::{StripFn, UNCHANGED, for_class, strip_fn},
};
use crate::{Error, float::Float};

static BITCAST: Function =
    Function { name: "BITCAST", arity: 1, predicate: false, cost: 1, kernel: |_| Some(UNCHANGED) };

impl Formula {
    /// The bits of `cell`, read as `to`, which has the same width and is not `bool`.
    pub fn bitcast(&mut self, cell: Cell, to: DType) -> Result<Cell, Error> {
        if to == Bool || self.cells.get(cell.0).is_none_or(|(from, _)| from.size() != to.size()) {
            return Err(Error::Unsupported(format!("{cell:?} read as {to}")));
        }
        let (function, args) = (Some(&BITCAST), [cell][..].into());
        self.cells.push((to, Origin::Call { function, kernel: UNCHANGED, args }));
        Ok(Cell(self.cells.len() - 1))
    }
}

/// The first conversion on the way from `from` to `to`, and the dtype that it gives. Pairs without
/// a kernel go through f32 or i64, which keeps the kernels few.
pub(crate) fn first_step(from: DType, to: DType) -> (StripFn, DType) {
    if let Some(kernel) = direct(from, to) {
        return (kernel, to);
    }
    first_step(from, if from.is_float() || to.is_float() { F32 } else { I64 })
}

#[allow(clippy::unnecessary_cast, reason = "a class may hold the target type")]
fn direct(from: DType, to: DType) -> Option<StripFn> {
    macro_rules! from_classes {
        ($T:ty, $($class:ident),+) => {{ $(for_class!($class, from, |x| x as $T);)+ }};
    }
    macro_rules! saturating {
        ($T:ty) => {
            for_class!(float, from, |x| saturate(x, <$T>::MIN as f64, <$T>::MAX as u64) as $T)
        };
    }
    match (from, to) {
        (BF16, F32) => return Some(strip_fn!(u16, |x| u32::from(x) << 16)),
        (F32, BF16) => return Some(strip_fn!(f32, |x| round_to_bf16(x))),
        (F16, F32) => {
            return Some(|cpu, out, args| {
                let (from, to) = (cast_slice::<u8, f16>(args[0]), cast_slice_mut(out));
                let done = f16c::widen(cpu, from, to);
                from[done..].convert_to_f32_slice(&mut to[done..]);
                true
            });
        }
        (F32, F16) => {
            return Some(|cpu, out, args| {
                let (from, to) = (cast_slice(args[0]), cast_slice_mut::<u8, f16>(out));
                let done = f16c::narrow(cpu, from, to);
                to[done..].convert_from_f32_slice(&from[done..]);
                true
            });
        }
        (F32, I32) => {
            return Some(|cpu, out, args| {
                let (from, to) = (cast_slice::<u8, f32>(args[0]), cast_slice_mut::<u8, i32>(out));
                let ((from, from_rest), (to, to_rest)) =
                    (from.as_chunks(), to.as_chunks_mut::<16>());
                dispatch!(cpu, simd => for (to, &from) in to.iter_mut().zip(from) {
                    *to = f32x16::simd_from(simd, from).to_int_precise::<i32x16<_>>().into();
                });
                to_rest.iter_mut().zip(from_rest).for_each(|(to, &from)| *to = from as i32);
                true
            });
        }
        (F32 | F64, I8) => saturating!(i8),
        (F32 | F64, I16) => saturating!(i16),
        (F64, I32) => saturating!(i32),
        (F32 | F64, I64) => saturating!(i64),
        (F32 | F64, U8) => saturating!(u8),
        (F32 | F64, U16) => saturating!(u16),
        (F32 | F64, U32) => saturating!(u32),
        (F32 | F64, U64) => saturating!(u64),
        _ if from.is_int() && to.is_int() && from.size() == to.size() => return Some(UNCHANGED),
        (_, F32) => from_classes!(f32, float, int),
        (_, F64) => from_classes!(f64, float, int),
        (_, I64) => from_classes!(i64, int),
        (_, Bool) => {
            for_class!(float, from, |x| u8::from(x != 0.0));
            for_class!(word, from, |x| u8::from(x != 0));
        }
        (I64 | U64, I8 | U8) => return Some(strip_fn!(u64, |x| x as u8)),
        (I64 | U64, I16 | U16) => return Some(strip_fn!(u64, |x| x as u16)),
        (I64 | U64, I32 | U32) => return Some(strip_fn!(u64, |x| x as u32)),
        _ => {}
    }
    None
}

#[inline(always)]
pub(super) fn round_to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if x.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16
}

/// `x` rounded towards zero and held from `least` to `most`, in as many low bits as those need. NaN
/// gives 0. Unlike `as`, this vectorises.
#[inline(always)]
fn saturate<T: Float>(x: T, least: f64, most: u64) -> u64 {
    if most > u32::MAX.into() && !T::DOUBLE {
        return saturate(x.to_f64(), least, most);
    }
    let x = if x.is_nan() { T::of(0.0) } else { x.trunc().at_least(T::of(least)) };
    if most < 1 << (T::FRACTION - 1) {
        return low_bits(x.at_most(T::of(most as f64)));
    }
    let half_width = 4 * size_of::<T>();
    let unit = T::of((1u64 << half_width) as f64);
    let high = (x / unit).trunc();
    let word = (low_bits(high) << half_width).wrapping_add(low_bits(x - high * unit));
    if x >= T::of(most as f64) { most } else { word }
}

/// The two's complement of a whole `x` of magnitude below `2^(FRACTION - 1)`.
#[inline(always)]
fn low_bits<T: Float>(x: T) -> u64 {
    let origin = T::of((3u64 << (T::FRACTION - 1)) as f64);
    (x + origin).bits().wrapping_sub(origin.bits())
}

/// Conversions of whole vectors, which return how many elements they covered. The `half` crate uses
/// the same instructions, but pays for a call on each vector.
#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;
    use half::f16;
    use lawgrad_runtime::{
        Cpu, Token,
        fearless_simd::{Avx2, Simd, kernel},
    };

    fn token(cpu: Cpu) -> Option<Avx2> {
        match cpu.token() {
            Token::Avx2(token) => Some(token),
            Token::Avx512(token) => token.level().as_avx2(),
            Token::Scalar(_) => None,
        }
    }

    macro_rules! conversion {
        ($name:ident, $From:ty => $To:ty, $instruction:expr) => {
            pub(super) fn $name(cpu: Cpu, from: &[$From], to: &mut [$To]) -> usize {
                kernel!(
                    fn vectors(avx2: Avx2, from: &[[$From; 8]], to: &mut [[$To; 8]]) -> usize {
                        for (to, &from) in to.iter_mut().zip(from) {
                            *to = cast($instruction(cast(from)));
                        }
                        8 * to.len()
                    }
                );
                token(cpu).map_or(0, |avx2| vectors(avx2, from.as_chunks().0, to.as_chunks_mut().0))
            }
        };
    }

    conversion!(widen, f16 => f32, _mm256_cvtph_ps);
    conversion!(narrow, f32 => f16, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>);
}

#[cfg(not(target_arch = "x86_64"))]
mod f16c {
    pub(super) use self::{none as narrow, none as widen};

    pub(super) fn none<A, B>(_: lawgrad_runtime::Cpu, _: &[A], _: &mut [B]) -> usize {
        0
    }
}

//! The maximum of each window, and its transpose.

use lawgrad_runtime::{Cpu, dispatch};

use super::{BATCH, LANES, Lanes, Planes, Pool, Window};
use crate::matmul::tile::Lane;

impl Pool {
    pub(super) fn maxima<T: Lane>(&self, cpu: Cpu, planes: Planes<'_, T>, _: &mut [[T; LANES]]) {
        let (Planes { values, lanes, are_values, out }, [fine, coarse]) = (planes, self.positions);
        let count = out.len() / if self.transposed { fine } else { coarse };
        if self.transposed {
            out.fill(T::default());
        } else if are_values && lanes.pitch > 1 {
            let mut deliver = |first: usize, maxima: &[[T; LANES]]| {
                lanes.separate(cpu, maxima, (&mut out[first..], coarse), count);
            };
            return dispatch!(cpu, _ => self.greatest(lanes, &mut deliver));
        }
        let mut deliver = |first: usize, winners: &[u32], width: usize| {
            for plane in 0..count {
                let winners = winners.chunks_exact(width).map(|at| at[lanes.skip + plane] as usize);
                if self.transposed {
                    let out = &mut out[plane * fine..][..fine];
                    for (at, &value) in winners.zip(&values[plane * coarse + first..]) {
                        out[at] = out[at].plus(value);
                    }
                } else {
                    let values = &values[plane * fine..][..fine];
                    for (at, out) in winners.zip(&mut out[plane * coarse + first..]) {
                        *out = values[at];
                    }
                }
            }
        };
        if lanes.pitch == 1 {
            return self.winners::<T, 1>(lanes, &mut deliver);
        }
        dispatch!(cpu, _ => self.winners::<T, LANES>(lanes, &mut deliver));
    }

    /// Gives `deliver` the first of some windows, and where each lane of each has its maximum.
    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn winners<T: Lane, const L: usize>(
        &self,
        keys: Lanes<'_, T>,
        deliver: &mut dyn FnMut(usize, &[u32], usize),
    ) {
        let (mut batch, mut done) = ([[0; L]; BATCH], 0);
        each_window!(self, |window| {
            let (mut best, mut winner) = (keys.at::<L>(window.first), [window.first as u32; L]);
            each_row!(self, window, |row| {
                for tap in 0..window.taps[2] {
                    let at = row + tap * self.steps[2];
                    let keys = keys.at::<L>(at);
                    for lane in 0..L {
                        let wins = (keys[lane] > best[lane]) | (keys[lane] != keys[lane]);
                        best[lane] = if wins { keys[lane] } else { best[lane] };
                        winner[lane] = if wins { at as u32 } else { winner[lane] };
                    }
                }
            });
            batch[done % BATCH] = winner;
            done += 1;
            if done % BATCH == 0 || done == self.positions[1] {
                let waiting = (done - 1) % BATCH + 1;
                deliver(done - waiting, batch[..waiting].as_flattened(), L);
            }
        });
    }

    /// Gives `deliver` the first of some windows, and the keys at their [`winners`](Self::winners).
    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn greatest<T: Lane>(&self, keys: Lanes<'_, T>, deliver: &mut dyn FnMut(usize, &[[T; LANES]])) {
        let (mut batch, mut done) = ([[T::default(); LANES]; BATCH], 0);
        each_window!(self, |window| {
            let mut best = keys.at::<LANES>(window.first);
            each_row!(self, window, |row| {
                for tap in 0..window.taps[2] {
                    for (best, key) in
                        best.iter_mut().zip(keys.at::<LANES>(row + tap * self.steps[2]))
                    {
                        *best = if (key > *best) | (key != key) { key } else { *best };
                    }
                }
            });
            batch[done % BATCH] = best;
            done += 1;
            if done % BATCH == 0 || done == self.positions[1] {
                let waiting = (done - 1) % BATCH + 1;
                deliver(done - waiting, &batch[..waiting]);
            }
        });
    }
}

//! Passes over a few rows at a time, written as scalar formulas and run on vectors.
//!
//! A long row lies along the lanes. Short rows are transposed, so that each has a lane. Both ways
//! add in the order of a reduction.

use std::hint::{black_box, select_unpredictable};

use super::real::Real;
use crate::{
    float::Float,
    matmul::finish::Rows,
    reduction::{BLOCK, LANES, RunningSum},
};

/// The most rows that are taken together.
pub(super) const GROUP: usize = 32;

/// The most elements in a short row.
pub(super) const SHORT: usize = 2 * LANES;

/// One number for each row of a group.
pub(super) type Each<T> = [T; GROUP];

/// `[$element; $len]` for each `$index`, with no call that might not be inlined.
macro_rules! array {
    ($index:ident in $len:expr, $blank:expr => $element:expr) => {{
        let mut array = [$blank; $len];
        for ($index, cell) in array.iter_mut().enumerate() {
            *cell = $element;
        }
        array
    }};
}
pub(super) use array;

/// `a`, or `b` if it is greater. A NaN in `b` is passed over, and shows in the sum that follows.
#[inline(always)]
pub(super) fn greater<T: Float>(a: T, b: T) -> T {
    select_unpredictable(b > a, b, a)
}

/// Marks a loop whose every step is whole vectors. The compiler would otherwise try to vectorise
/// across the steps too, and gather each lane.
#[inline(always)]
pub(super) fn in_vectors() {
    black_box(());
}

/// Starts each of `lanes` at `identity`, and has it take every 16th position of `cells` in turn.
#[inline(always)]
pub(super) fn fold_lanes<T: Float, const N: usize>(
    lanes: &mut [T; LANES],
    identity: T,
    cells: [&[T]; N],
    step: impl Fn(T, [T; N]) -> T,
) {
    fold_abreast(
        std::array::from_mut(lanes),
        identity,
        [cells],
        #[inline(always)]
        |_, total, cells| step(total, cells),
    );
}

/// [`fold_lanes`] for `P` rows of one length at once, since each step of a row waits for the one before.
#[inline(always)]
fn fold_abreast<T: Float, const N: usize, const P: usize>(
    lanes: &mut [[T; LANES]; P],
    identity: T,
    cells: [[&[T]; N]; P],
    step: impl Fn(usize, T, [T; N]) -> T,
) {
    let (len, mut held) = (cells[0][0].len(), [[identity; LANES]; P]);
    let chunks = array!(p in P, [&[][..]; N] => {
        array!(i in N, &[][..] => &cells[p][i].as_chunks::<LANES>().0[..len / LANES])
    });
    #[expect(clippy::needless_range_loop, reason = "it indexes each operand")]
    for chunk in 0..len / LANES {
        in_vectors();
        for p in 0..P {
            held[p] = array!(lane in LANES, identity => {
                step(p, held[p][lane], array!(i in N, identity => chunks[p][i][chunk][lane]))
            });
        }
    }
    *lanes = held;
    for (p, lanes) in lanes.iter_mut().enumerate() {
        for (lane, at) in lanes.iter_mut().zip(len - len % LANES..len) {
            *lane = step(p, *lane, array!(i in N, identity => cells[p][i][at]));
        }
    }
}

/// Joins the lanes of [`fold_lanes`], which it overwrites.
#[inline(always)]
pub(super) fn join_lanes<T: Float>(lanes: &mut [T; LANES], join: impl Fn(T, T) -> T) -> T {
    let four = array!(i in 4, lanes[0] => {
        join(join(lanes[i], lanes[i + 8]), join(lanes[i + 4], lanes[i + 12]))
    });
    // A store that must happen shows the compiler that those four are a vector.
    lanes[..4].copy_from_slice(&four);
    let lanes = black_box(lanes);
    join(join(lanes[0], lanes[2]), join(lanes[1], lanes[3]))
}

/// Joins up to [`SHORT`] `terms` in each lane, into the first. A lane of a reduction's block gets at
/// most two of them, so the whole order is one of halving.
#[inline(always)]
pub(super) fn join_columns<T: Float>(mut terms: &mut [Each<T>], join: impl Fn(T, T) -> T + Copy) {
    while terms.len() > 1 {
        let (lower, upper) = terms.split_at_mut(terms.len().next_power_of_two() / 2);
        for (lower, upper) in lower.iter_mut().zip(&*upper) {
            in_vectors();
            *lower = array!(row in GROUP, upper[0] => join(lower[row], upper[row]));
        }
        terms = lower;
    }
}

/// Replaces each element of `out` by `function` of it and of `cells`, in whole vectors. There are
/// none, or at least [`LANES`].
#[inline(always)]
pub(super) fn map_row<T: Float, const N: usize>(
    out: &mut [T],
    cells: [&[T]; N],
    function: impl Fn(T, [T; N]) -> T,
) {
    let (len, zero) = (out.len(), T::of(0.0));
    // The last vector overlaps the one before, so it is made before that is overwritten.
    let mut last = None;
    if let Some(old) = out.last_chunk::<LANES>().filter(|_| len % LANES > 0) {
        let cells = array!(i in N, &[][..] => &cells[i][len - LANES..][..LANES]);
        last = Some(array!(lane in LANES, zero => {
            function(old[lane], array!(i in N, zero => cells[i][lane]))
        }));
    }
    let chunks = array!(i in N, &[][..] => &cells[i].as_chunks::<LANES>().0[..len / LANES]);
    for (chunk, out) in (0..len / LANES).zip(out.as_chunks_mut::<LANES>().0) {
        in_vectors();
        *out = array!(lane in LANES, zero => {
            function(out[lane], array!(i in N, zero => chunks[i][chunk][lane]))
        });
    }
    if let Some(last) = last {
        out[len - LANES..].copy_from_slice(&last);
    }
}

/// Up to [`GROUP`] rows that are not empty. Each operand of a pass has rows of `len`, or if those
/// are [short](Self::is_across), `len` columns of [`GROUP`].
pub(super) struct Sheet<'a, T> {
    pub(super) rows: usize,
    pub(super) len: usize,
    /// Room for [`SHORT`] columns.
    pub(super) work: &'a mut [T],
}

impl<T: Real> Sheet<'_, T> {
    /// Whether each row has a lane.
    #[inline(always)]
    pub(super) fn is_across(&self) -> bool {
        self.len <= SHORT
    }

    /// Replaces each element of `out` by `function` of it, of `cells`, and of its row's `numbers`.
    #[inline(always)]
    pub(super) fn map<const N: usize, const M: usize>(
        &self,
        out: &mut [T],
        cells: [Rows<'_, T>; N],
        numbers: [&Each<T>; M],
        function: impl Fn(T, [T; N], [T; M]) -> T,
    ) {
        if self.is_across() {
            return map_columns(&mut out.as_chunks_mut().0[..self.len], cells, numbers, function);
        }
        for row in 0..self.rows {
            let numbers = array!(i in M, T::of(0.0) => numbers[i][row]);
            map_row(
                &mut out[row * self.len..][..self.len],
                array!(i in N, &[][..] => cells[i].row(row)),
                #[inline(always)]
                |old, cells| function(old, cells, numbers),
            );
        }
    }

    /// The sum along each row of `term` of `cells` and of that row's `numbers`.
    #[inline(always)]
    pub(super) fn sums<const N: usize, const M: usize>(
        &mut self,
        cells: [Rows<'_, T>; N],
        numbers: [&Each<T>; M],
        term: impl Fn([T; N], [T; M]) -> T,
    ) -> Each<T> {
        self.fold(T::of(0.0), T::add, BLOCK, cells, numbers, term)
    }

    /// The greatest element of each row that is not NaN.
    #[inline(always)]
    pub(super) fn peaks(&mut self, cells: Rows<'_, T>) -> Each<T> {
        self.fold(T::of(f64::NEG_INFINITY), greater, usize::MAX, [cells], [], |[x], []| x)
    }

    /// Only a sum may have more than one `block`.
    #[inline(always)]
    fn fold<const N: usize, const M: usize>(
        &mut self,
        identity: T,
        join: impl Fn(T, T) -> T + Copy,
        block: usize,
        cells: [Rows<'_, T>; N],
        numbers: [&Each<T>; M],
        term: impl Fn([T; N], [T; M]) -> T,
    ) -> Each<T> {
        if self.is_across() {
            let terms = &mut self.work.as_chunks_mut().0[..self.len];
            map_columns(
                terms,
                cells,
                numbers,
                #[inline(always)]
                |_, cells, numbers| join(identity, term(cells, numbers)),
            );
            join_columns(terms, join);
            return terms[0];
        }
        let (len, mut totals) = (self.len, [identity; GROUP]);
        let partials = self.work.as_chunks_mut::<LANES>().0;
        let pairs = &mut partials.as_chunks_mut::<2>().0[..self.rows.div_ceil(2)];
        for (pair, lanes) in pairs.iter_mut().enumerate() {
            // An odd row is paired with itself.
            let rows = [2 * pair, (2 * pair + 1).min(self.rows - 1)];
            let numbers =
                array!(p in 2, [identity; M] => array!(i in M, identity => numbers[i][rows[p]]));
            let (mut blocks, mut first) = ([None, None], 0);
            while first < len {
                let count = block.min(len - first);
                fold_abreast(
                    lanes,
                    identity,
                    array!(p in 2, [&[][..]; N] => {
                        array!(i in N, &[][..] => &cells[i].row(rows[p])[first..][..count])
                    }),
                    #[inline(always)]
                    |p, total, cells| join(total, term(cells, numbers[p])),
                );
                first += count;
                if len > block {
                    for (blocks, lanes) in blocks.iter_mut().zip(&mut *lanes) {
                        add_block(blocks, lanes, first == len);
                    }
                }
            }
        }
        for (total, lanes) in totals.iter_mut().zip(&mut partials[..self.rows]) {
            *total = join_lanes(lanes, join);
        }
        totals
    }
}

/// Adds the `lanes` of a block to `blocks`. After the `last`, the lanes sum to the total.
#[inline(never)]
fn add_block<T: Float>(blocks: &mut Option<RunningSum<T>>, lanes: &mut [T; LANES], last: bool) {
    let blocks = blocks.get_or_insert_with(RunningSum::new);
    blocks.add_block(lanes);
    if last {
        *lanes = [T::of(0.0); LANES];
        lanes[0] = blocks.total();
    }
}

#[inline(always)]
fn map_columns<T: Float, const N: usize, const M: usize>(
    out: &mut [Each<T>],
    cells: [Rows<'_, T>; N],
    numbers: [&Each<T>; M],
    function: impl Fn(T, [T; N], [T; M]) -> T,
) {
    let zero = T::of(0.0);
    for (column, out) in out.iter_mut().enumerate() {
        in_vectors();
        let cells = array!(i in N, &[][..] => &cells[i].cells[column * GROUP..][..GROUP]);
        *out = array!(row in GROUP, zero => {
            let numbers = array!(i in M, zero => numbers[i][row]);
            function(out[row], array!(i in N, zero => cells[i][row]), numbers)
        });
    }
}

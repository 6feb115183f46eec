//! Rectangles of a matrix. Each cell holds its own position.

use std::panic::{self, AssertUnwindSafe};

use lawgrad_laws::{Law, all_coordinates, ensure_eq};
use lawgrad_runtime::{Blocks, Patch, Runs};

use crate::cpu;

const SIZES: [usize; 6] = [0, 1, 2, 5, isize::MAX as usize + 1, usize::MAX];

pub(crate) fn laws() -> Vec<Law> {
    let sizes = |count| {
        let all = all_coordinates(&vec![SIZES.len(); count]).into_iter();
        all.map(|at| Vec::from_iter(at.iter().map(|&index| SIZES[index])))
    };
    vec![
        Law::exhaustive(
            "runs_inside",
            "Runs are made exactly when all lie inside their slice, and each is the elements that its index names.",
            "12 elements; steps, counts and lengths from 0 to the greatest",
            sizes(3),
            |at| {
                let (cells, [step, count, len]) = (Vec::from_iter(0..12), [at[0], at[1], at[2]]);
                let inside = count == 0 || (count - 1) as u128 * step as u128 + len as u128 <= 12;
                let runs = unless_refused(|| Runs::new(&cells, step, [count, len]));
                ensure_eq!(runs.is_some(), inside);
                let Some(runs) = runs else { return Ok(()) };
                let run = |index: usize| &cells[index * step..][..len];
                for index in 0..6 {
                    ensure_eq!(
                        unless_refused(|| runs.get(index)),
                        (index < count).then(|| run(index))
                    );
                }
                ensure_eq!(unless_refused(|| runs.first()), (count >= 2).then(|| [run(0), run(1)]));
                Ok(())
            },
        ),
        Law::exhaustive(
            "patch_inside",
            "A patch of a slice lends exactly the runs that lie inside it.",
            "12 elements; rows, steps, corners and lengths from 0 to the greatest",
            sizes(5).filter(|at| at[0] as u128 * at[1] as u128 <= 12 || at[2..] == [0; 3]),
            |at| {
                let (mut cells, [rows, step]) = (Vec::from_iter(0..12), [at[0], at[1]]);
                let inside = rows as u128 * step as u128 <= 12;
                let found = unless_refused(|| lent(Patch::new(&mut cells, rows, step), &at[2..]));
                ensure_eq!(found, expected([rows, step], 0, step, &at[2..]).filter(|_| inside));
                Ok(())
            },
        ),
        Law::exhaustive(
            "patch_of_block",
            "A patch of a block lends only that block's cells, in the patch's own coordinates.",
            "the middle block of 9 by 9 pairs of bytes; every first row, last row and first column",
            all_coordinates(&[7, 8, 7]),
            |at| {
                let (mut cells, (rows, column)) = (Vec::from_iter(0..81u16), (at[0]..at[1], at[2]));
                let inside = rows.start >= 3 && rows.end <= 6 && (3..6).contains(&column);
                let blocks = Blocks::new(bytemuck::cast_slice_mut::<_, u8>(&mut cells), 18, [3, 6]);
                let middle = std::sync::Mutex::new(Vec::new());
                let corners = [[0, 0, 1], [1, 1, 2], [2, 0, 1], [0, 1, 3]];
                cpu(1).for_each_part(blocks, |part, mut block| {
                    for corner in corners.iter().filter(|_| part == 4) {
                        let found =
                            unless_refused(|| lent(block.patch(rows.clone(), column), corner));
                        middle.lock().unwrap().push(found);
                    }
                });
                let size = [rows.len(), 6 - column];
                let model = corners
                    .map(|at| expected(size, rows.start * 9 + column, 9, &at).filter(|_| inside));
                ensure_eq!(middle.into_inner().unwrap(), model);
                Ok(())
            },
        ),
    ]
}

/// Two runs at the row, column and length `at`.
fn lent(mut patch: Patch<'_, u16>, at: &[usize]) -> [Vec<u16>; 2] {
    patch.runs([at[0], at[1]], at[2]).map(|run| run.to_vec())
}

/// What [`lent`] gives for a patch of `size` whose rows are `step` apart from `first` on.
fn expected(size: [usize; 2], first: usize, step: usize, at: &[usize]) -> Option<[Vec<u16>; 2]> {
    let inside = at[0].checked_add(2)? <= size[0] && at[1].checked_add(at[2])? <= size[1];
    let cell = |row: usize, column: usize| (first + (at[0] + row) * step + at[1] + column) as u16;
    let small = size[0].checked_mul(step).is_some_and(|len| len <= 81);
    (inside && small)
        .then(|| [0, 1].map(|row| Vec::from_iter((0..at[2]).map(|column| cell(row, column)))))
}

fn unless_refused<R>(call: impl FnOnce() -> R) -> Option<R> {
    panic::catch_unwind(AssertUnwindSafe(call)).ok()
}

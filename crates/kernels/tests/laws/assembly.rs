//! Putting a tensor together from pieces.

use lawgrad_kernels::indexing::{Assembly, Joining};
use lawgrad_laws::{Check, Law, Source};
use lawgrad_shape::{Dims, Window};
use lawgrad_storage::DType::*;

use crate::arrays::{Array, Call, Case, Memory, holds, positions, shape};
use crate::expressions::any_dtype;
use crate::numbers::Number;

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "assembly_cells",
            "Each cell of an assembly is that of the piece over it, or the sum in turn of those over it, or else zero.",
            |source| holds(case(source)),
        )
        .share(0.5),
    ]
}

fn window(source: &mut Source, size: usize) -> Window {
    let step = source.pick(&[1, 1, 1, 2, -1, -3isize]);
    let most = size.div_ceil(step.unsigned_abs());
    let len = if source.bool() { most } else { source.int(most.min(1)..=most) };
    let reach = len.saturating_sub(1) * step.unsigned_abs();
    let lowest = source.int(0..(size - reach).max(1));
    Window { start: if step < 0 { lowest + reach } else { lowest }, len, step }
}

fn case(source: &mut Source) -> Check<Case> {
    // A large one has several blocks, along its first axis or a later one.
    let mut sizes = match source.chance(0.1) {
        true => source.pick(&[[1, 190, 370], [2, 61, 590], [2, 1, 35_001]]).into(),
        false => source.shape(4, 3000, &[16, 512]),
    };
    sizes.extend(sizes.is_empty().then_some(1));
    let joining = source.pick(&[Joining::Copy, Joining::Add]);
    let dtype = match joining {
        Joining::Copy => any_dtype(source),
        Joining::Add => source.pick(&[F16, BF16, F32, F64]),
    };
    // Copied pieces may not overlap, so they take turns along one axis, and perhaps fill it.
    let (axis, count, fills) = (source.int(0..sizes.len()), source.int(1..=3), source.bool());
    let mut places = Vec::new();
    for piece in 0..count {
        let mut windows: Dims<Window> = sizes.iter().map(|&size| window(source, size)).collect();
        if joining == Joining::Copy {
            let whole = |&len: &usize| Window { start: 0, len, step: 1 };
            windows = if fills { sizes.iter().map(whole).collect() } else { windows };
            let [start, end] = [piece, piece + 1].map(|piece| sizes[axis] * piece / count);
            windows[axis] = Window { start, len: end - start, step: 1 };
        }
        places.push(windows);
    }
    let pieces = Vec::from_iter(places.iter().map(|windows| {
        Array::any(source, dtype, &Vec::from_iter(windows.iter().map(|window| window.len)))
    }));
    source.note("joining, sizes, places, pieces", (joining, &sizes, &places, &pieces));

    let mut expected = vec![Number::zero(dtype); sizes.iter().product()];
    for (piece, windows) in pieces.iter().zip(&places) {
        let units = (0..sizes.len()).map(|axis| sizes[axis + 1..].iter().product::<usize>());
        let axes = || windows.iter().zip(units.clone());
        let strides = Vec::from_iter(axes().map(|(window, unit)| window.step * unit as isize));
        let first = axes().map(|(window, unit)| window.start * unit).sum();
        let targets = positions(piece.operand().1.dims(), &strides, first);
        for (at, &cell) in targets.into_iter().zip(&piece.cells) {
            expected[at] =
                if joining == Joining::Add { expected[at].plus(cell, dtype) } else { cell };
        }
    }
    let layouts = pieces.iter().map(|piece| piece.operand().1);
    let kernel = Assembly::new(joining, dtype, &shape(&sizes), layouts.zip(places))?;
    Ok((Call::new(kernel, &pieces, vec![Memory::stale(dtype, expected.len())]), vec![expected]))
}

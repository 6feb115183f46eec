//! Named axes against loops over the names.

use lawgrad_laws::{Check, Law, Source, all_coordinates, ensure_eq};
use lawgrad_ops::{DType::I64, Device, Tree, Type, Value, ir::AxisNames, trace};

use crate::{
    comparison::{same_bits, same_outcome},
    derivatives::TAME,
    draw::{Draw, Mode},
    model::{Array, tensors, total},
    rows,
    table::{Case, compiled, for_each},
};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "names_line_up",
            "Fully named operands meet by name in any order, with the left's axes first, and \
             `contract` sums their products over the listed names.",
            names_line_up,
        ),
        for_each(
            (
                "names_cost_nothing",
                "Naming the axes of an operation's first operand changes neither its kernels nor \
                 its bits.",
            ),
            rows::all(),
            3,
            |source, row, turn| {
                let Case { operands, operation, .. } = row.case(source, Mode::default(), turn);
                let (x, function) = (tensors(&operands), |x: Vec<Value>| operation.on_values(&x));
                let mut named = x.types();
                if let Some(first) = named.first_mut() {
                    let names = (0..first.shape.rank())
                        .map(|axis| AxisNames::name(&format!("a{axis}")).ok());
                    first.names = AxisNames::new(names)?;
                }
                let plan = |types: &Vec<Type>| {
                    Ok::<_, lawgrad_ops::Error>(
                        trace(types.clone(), function)?.compile(Device::Cpu)?.to_string(),
                    )
                };
                ensure_eq!(plan(&named).ok(), plan(&x.types()).ok());
                same_outcome(&compiled(&x, named, function), &compiled(&x, x.types(), function))
            },
        ),
    ]
}

fn names_line_up(source: &mut Source) -> Check {
    let sizes = source.fill(NAMES.len(), |source| source.int(0..=3usize));
    let axes = [(); 2].map(|()| source.permutation(NAMES.len())[..source.int(0..=4)].to_vec());
    let mut all = axes[0].clone();
    all.extend(axes[1].iter().filter(|axis| !axes[0].contains(axis)));
    let summed = Vec::from_iter(all.iter().copied().filter(|_| source.bool()).take(2));
    let kept = Vec::from_iter(all.iter().copied().filter(|axis| !summed.contains(axis)));
    let shape = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis| sizes[axis]));
    let mut draw = Draw::new(source, TAME, None);
    let x = [0, 1].map(|side| draw.array(I64, &shape(&axes[side])));
    source.note("axes, summed, x", (&axes, &summed, &x));

    let ty = |axes: &[usize]| {
        let entries =
            Vec::from_iter(axes.iter().map(|&axis| format!("{0}: {0}_size", NAMES[axis])));
        lawgrad_ops::ty(&format!("i64[{}]", entries.join(", ")))
    };
    let traced = trace(vec![ty(&axes[0])?, ty(&axes[1])?], |x| {
        let product = match summed[..] {
            [a, b] => x[0].contract(x[1], [NAMES[a], NAMES[b]]),
            [a] => x[0].contract(x[1], [NAMES[a]]),
            _ => x[0].contract(x[1], []),
        };
        vec![x[0] - x[1], product]
    })?;
    let found = Vec::from_iter(traced.signature().outputs.iter().map(|port| port.ty.clone()));
    ensure_eq!(found, [ty(&all)?, ty(&kept)?]);

    let cell = |side: usize, order: &[usize], at: &[usize]| {
        let position = |axis: &usize| at[order.iter().position(|own| own == axis).unwrap()];
        x[side].get(&Vec::from_iter(axes[side].iter().map(position)))
    };
    let order = [&*kept, &summed].concat();
    let expected = [
        Array::tabulate(I64, &shape(&all), |at| cell(0, &all, at) - cell(1, &all, at)),
        Array::tabulate(I64, &shape(&kept), |at| {
            let each =
                all_coordinates(&shape(&summed)).into_iter().map(|inner| [at, &inner].concat());
            total(each.map(|at| cell(0, &order, &at) * cell(1, &order, &at)))
        }),
    ];
    same_bits(&traced.compile(Device::Cpu)?.run(&tensors(&x))?, &tensors(&expected))
}

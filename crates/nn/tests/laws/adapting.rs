//! Training part of a model: frozen weights and low-rank adapters.

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_nn::{AdamW, BatchNorm, Conv2d, Frozen, Generator, Linear, Lora, Optimizer};
use lawgrad_ops::{Conv, DType, Tensor, Tree, eager, tree::Role};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "frozen_by_path",
            "Freezing keeps every path, and an optimiser then keeps slots for and changes exactly the \
             other parameters.",
            frozen_by_path,
        )
        .share(0.2),
        Law::exhaustive(
            "lora_values",
            "New adapters change nothing. After that a chosen weight is `weight + alpha / rank * b @ a`, \
             unrounded in a trace and in its own dtype when merged.",
            "a matrix and a convolution's weight, in each float dtype",
            [DType::F32, DType::F64, DType::BF16, DType::F16],
            lora_values,
        ),
    ]
}

fn frozen_by_path(source: &mut Source) -> Check {
    let generator = &mut Generator::new(0);
    let model = (vec![Linear::new(2, 2, generator)?; 2], BatchNorm::new(2)?);
    let all = ["0.0.weight", "0.0.bias", "0.1.weight", "0.1.bias", "1.weight", "1.bias"];
    let (order, count) = (source.permutation(6), source.int(1..=5));
    let chosen = source.note("chosen", Vec::from_iter(order[..count].iter().map(|&x| all[x])));
    let frozen = Frozen::new(&model, |path, _| chosen.contains(&path) || path.contains("running"))?;
    let optimizer = Optimizer::new(&frozen, AdamW::default())?;
    ensure_eq!(optimizer.leaves().len(), 1 + 2 * (6 - count));
    let after = eager(&(frozen, optimizer), |(mut model, mut optimizer)| {
        let gradients = model.map_leaves(&mut |x| x.ones_like());
        optimizer.step(&mut model, gradients, 0.1);
        model
    })?;
    for (old, new) in model.leaves().into_iter().zip(after.leaves()) {
        let role = if chosen.contains(&&*old.path) { Role::Frozen } else { old.role };
        ensure_eq!((&new.path, new.role), (&old.path, role));
        ensure_eq!(new.leaf != old.leaf, role == Role::Parameter, "{}", new.path);
    }
    Ok(())
}

fn lora_values(dtype: DType) -> Check {
    let generator = &mut Generator::new(0);
    let mut model = (Linear::new(3, 2, generator)?, Conv2d::new(3, 2, 2, Conv::new(), generator)?);
    for leaf in model.leaves_mut() {
        *leaf = leaf.cast(dtype)?;
    }
    let mut lora = Lora::new(&model, |_, shape| shape.len() > 1, 4, 2.0, generator)?;
    ensure_eq!(lora.merge(&model)?, model);
    for adapter in lora.adapters.values_mut() {
        adapter.b = generator.normal([2, 4], 0.0, 1.0)?.cast(adapter.b.dtype())?;
    }
    let (applied, merged) = (eager(&(&lora, &model), |(x, y)| x.apply(&y))?, lora.merge(&model)?);
    let numbers = |x: &Tensor| x.cast(DType::F64)?.to_vec::<f64>();
    for ((old, new), merged) in model.leaves().iter().zip(applied.leaves()).zip(merged.leaves()) {
        ensure_eq!(*merged.leaf, new.leaf.cast(dtype)?);
        let Some(adapter) = lora.adapters.get(&old.path) else {
            ensure!(old.leaf.rank() == 1 && old.leaf == new.leaf);
            continue;
        };
        let (a, b, old) = (numbers(&adapter.a)?, numbers(&adapter.b)?, numbers(old.leaf)?);
        for (index, found) in numbers(new.leaf)?.into_iter().enumerate() {
            let width = old.len() / 2;
            let terms = (0..4).map(|k| b[index / width * 4 + k] * a[k * width + index % width]);
            ensure!((found - old[index] - 0.5 * terms.sum::<f64>()).abs() < 1e-6);
        }
    }
    Ok(())
}

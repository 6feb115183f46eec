//! Batches of rows.

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_nn::Batches;
use lawgrad_ops::{DType, Tensor};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "batches_partition",
            "An epoch has each row once, aligned across tensors, in an order of its own; and batch \
             `n` depends only on the seed and `n`.",
            batches_partition,
        )
        .share(0.5),
    ]
}

fn batches_partition(source: &mut Source) -> Check {
    let (rows, size, seed) = (source.int(1..=60usize), source.int(1..=70usize), source.bits());
    let whole = source.bool() && rows >= size;
    source.note("rows, size, seed, whole", (rows, size, seed, whole));
    let data = (
        Tensor::arange(DType::I64, rows)?,
        Tensor::arange(DType::I64, 2 * rows)?.reshape([rows, 2])?,
    );
    let made = |seed| {
        let batches = Batches::shuffled(&data, size, seed)?;
        if whole { batches.drop_last() } else { Ok(batches) }
    };
    let (mut batches, mut orders) = (made(seed)?, Vec::new());
    let (count, per_epoch) = (if whole { rows - rows % size } else { rows }, batches.per_epoch());
    for epoch in [0, 1, 0, u64::MAX / 100] {
        let (mut order, mut jumping) = (Vec::new(), made(seed)?);
        for (index, batch) in (0..).zip(batches.epoch(epoch)) {
            let (ids, pairs) = batch?;
            ensure_eq!(ids.shape(), [size.min(count - order.len())]);
            ensure_eq!(pairs.select(1, 0)?, (&ids * 2)?);
            ensure_eq!(jumping.get(epoch * per_epoch + index)?.0, ids);
            order.extend(ids.to_vec::<i64>()?);
        }
        orders.push(order.clone());
        order.sort_unstable();
        order.dedup();
        ensure_eq!(order.len(), count);
    }
    ensure_eq!(orders[0], orders[2]);
    let mut plain = Batches::in_order(&data, size)?;
    let plain = plain.epoch(3).map(|batch| Ok(batch?.0)).collect::<Check<Vec<_>>>()?;
    ensure_eq!(Tensor::concat(&plain, 0)?, data.0);
    if rows.min(size) >= 20 {
        ensure!(orders[0] != orders[1] && made(seed ^ 1)?.get(0)? != batches.get(0)?);
    }
    Ok(())
}

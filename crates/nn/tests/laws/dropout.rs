//! Dropout, and the keys of a training pass.

use std::collections::HashSet;

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_nn::{Dropout, Generator, Mode};
use lawgrad_ops::{DType, Device, Tensor, Tree, eager, trace_mut, ty, vjp};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "dropout_values",
            "Training zeroes each element or row with the probability and divides the rest by what is \
             left of 1, in values and gradients alike. Evaluation changes nothing.",
            dropout_values,
        )
        .share(0.25),
        Law::sampled(
            "dropout_never_repeats",
            "No mask repeats, between the layers of a pass, its passes or the runs of a step, and a \
             generator's copy draws the same masks eagerly.",
            dropout_never_repeats,
        )
        .share(0.05),
    ]
}

fn dropout_values(source: &mut Source) -> Check {
    let (probability, axes) = (source.pick(&[0.5, 0.0, 1.0, 0.1, 0.9]), source.int(1..=3));
    source.note("probability, axes", (probability, axes));
    let (layer, x) = (Dropout::new(probability)?, Tensor::arange_step(DType::F32, 1, 2001, 1)?);
    let given = (x.reshape([1000, 2])?, Generator::new(source.bits()));
    let ((trained, slope), evaluated) = eager(&given, |(x, mut generator)| {
        let mode = &mut Mode::training(&mut generator);
        let trained = vjp(&x, &x, |&x| layer.forward_shared(x, axes, mode));
        (trained, layer.forward(x, &mut Mode::evaluation()))
    })?;
    ensure_eq!((&evaluated, &slope), (&given.0, &trained));
    let (found, scale) = (trained.to_vec::<f32>()?, (1.0 / (1.0 - probability)) as f32);
    ensure!(found.iter().zip(1..).all(|(&y, x)| y == 0.0 || y == x as f32 * scale));
    let dropped = found.iter().filter(|&&y| y == 0.0).count() as f64 / 2000.0;
    let deviation = (probability * (1.0 - probability) / 1000.0).sqrt();
    ensure!((dropped - probability).abs() <= 6.0 * deviation, "{dropped} were dropped");
    let together = found.chunks(2).all(|row| (row[0] == 0.0) == (row[1] == 0.0));
    ensure_eq!(together, axes == 1 || deviation == 0.0);
    Ok(())
}

fn dropout_never_repeats(source: &mut Source) -> Check {
    let (layer, mut generator) = (Dropout::new(0.5)?, Generator::new(source.bits()));
    let passes = |generator: &mut Generator<_>, x| {
        [(); 2].map(|()| {
            let mode = &mut Mode::training(generator);
            [layer.forward(x, mode), layer.forward(x, mode)]
        })
    };
    let step = trace_mut(generator.types(), ty("f32[n]")?, passes)?.compile(Device::Cpu)?;
    let (x, mut masks) = (Tensor::ones(DType::F32, [80])?, HashSet::new());
    for _ in 0..5 {
        let expected = eager(&(&generator, &x), |(mut generator, x)| passes(&mut generator, x))?;
        ensure_eq!(step.run(&mut generator, &x)?, expected);
        for mask in expected.as_flattened() {
            ensure!(masks.insert(mask.ne(0)?.to_vec::<bool>()?));
        }
    }
    Ok(())
}

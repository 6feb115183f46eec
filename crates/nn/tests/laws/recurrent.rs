//! Recurrent networks.

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_nn::{Generator, Gru, Lstm};
use lawgrad_ops::{DType, Tensor, Tree, Value, eager, grad};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "sequence_is_steps",
            "A network over a sequence, of any length from 0, has the bits of its cell step by step.",
            sequence_is_steps,
        )
        .share(0.1),
        Law::sampled(
            "padding_unseen",
            "Given its length, a padded sequence has the bits that it has alone, in both directions, \
             and a NaN in the padding reaches no output and no gradient.",
            padding_unseen,
        )
        .share(0.1),
    ]
}

fn sequence_is_steps(source: &mut Source) -> Check {
    let [batch, length, hidden] = [(); 3].map(|()| source.int(0..=4usize));
    source.note("batch, length, hidden", (batch, length, hidden));
    let generator = &mut Generator::new(source.bits());
    let given =
        (Lstm::new(2, hidden, 1, generator)?, generator.normal([batch, length, 2], 0.0, 1.0)?);
    let pairs = eager(&given, |(lstm, x)| {
        let ((outputs, last), cell) = (lstm.forward(x), &lstm.cells()[0]);
        let (zeros, mut pairs) = (cell.zeros(x.sum(1)), Vec::new());
        let mut state = (zeros, zeros);
        for step in 0..length {
            state = cell.forward(x.select(1, step), state);
            pairs.push((outputs.select(1, step), state.0));
        }
        [pairs, vec![(last.0.squeeze(0), state.0), (last.1.squeeze(0), state.1)]].concat()
    })?;
    for (found, expected) in pairs {
        ensure_eq!(found, expected);
    }
    Ok(())
}

fn padding_unseen(source: &mut Source) -> Check {
    let (length, padding) = (source.int(0..=4usize), source.int(0..=3usize));
    source.note("length, padding", (length, padding));
    let generator = &mut Generator::new(source.bits());
    let given =
        (Gru::bidirectional(2, 3, 2, generator)?, generator.normal([1, length, 2], 0.0, 1.0)?);
    let (found, expected, slopes) = eager(&given, |(gru, x)| {
        let (padded, lengths) =
            (x.pad([0, 0, 0, padding], f32::NAN), Value::full(DType::U32, [1], length));
        let run = |gru: &Gru| gru.forward_from(padded, None, Some(lengths));
        let (outputs, last) = gru.forward(x);
        (
            run(&gru),
            (outputs.pad([0, 0, 0, padding], 0), last),
            grad(&gru, |gru| run(gru).0.sum(..)),
        )
    })?;
    ensure_eq!(found, expected);
    let finite = |x: &Tensor| x.is_finite()?.all(..)?.item::<bool>();
    ensure!(slopes.leaves().iter().all(|slope| finite(slope.leaf) == Ok(true)));
    Ok(())
}

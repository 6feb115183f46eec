//! Encoders and their pooling.

use std::sync::LazyLock;

use lawgrad_laws::{Check, Law, Source, ensure};
use lawgrad_models::SentenceEncoder;
use lawgrad_ops::{Compiled, Device, Tensor, Tree, trace, ty};

use crate::tiny;

pub(crate) fn laws() -> Vec<Law> {
    let sentence =
        "An embedding has the same bits alone and in any right-padded batch, under every pooling.";
    vec![Law::sampled("embedding_padding_invariant", sentence, padding_invariant).share(0.25)]
}

type Program = Compiled<(SentenceEncoder<Tensor>, Tensor, Tensor), Tensor>;

fn padding_invariant(source: &mut Source) -> Check {
    static SUBJECTS: LazyLock<[(SentenceEncoder<Tensor>, Program); 3]> = LazyLock::new(|| {
        ["bert", "roberta", "distilbert"].map(|name| {
            let model = SentenceEncoder::load(&tiny(name)).unwrap();
            let inputs =
                (model.types(), ty("u32[batch, n]").unwrap(), ty("bool[batch, n]").unwrap());
            let traced = trace(inputs, |(model, ids, mask)| model.forward(ids, mask)).unwrap();
            (model, traced.compile(Device::Cpu).unwrap())
        })
    });
    let (which, rows) = (source.int(0..3usize), source.int(1..=5));
    let (model, program) = &SUBJECTS[which];
    let width = source.int(1..=model.bert.context());
    let lengths = source.fill(rows, |source| source.int(1..=width));
    source.note("model, width, lengths", (which, width, &lengths));
    // The padding is of any tokens.
    let ids =
        Tensor::from_vec([rows, width], source.fill(rows * width, |source| source.int(0..40u32)))?;
    let real = lengths.iter().flat_map(|&length| (0..width).map(move |at| at < length));
    let mask = Tensor::from_vec([rows, width], real.collect())?;
    let together = program.run(&(model, &ids, &mask))?;
    for (row, &length) in lengths.iter().enumerate() {
        let own = |batch: &Tensor| batch.narrow(0, row, 1)?.narrow(1, 0, length);
        ensure!(
            program.run(&(model, own(&ids)?, own(&mask)?))? == together.narrow(0, row, 1)?,
            "row {row} differs"
        );
    }
    Ok(())
}

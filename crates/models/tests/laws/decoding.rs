//! Language models and their cache.

use std::sync::LazyLock;

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_models::{Decoder, LanguageModel, Sampling, Tokenizer, code};
use lawgrad_ops::{Compiled, Device, Tensor, Tree, trace, ty};

use crate::tiny;

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "decoding_is_one_pass",
            "Tokens fed to a cache singly or in any runs give the bits of one pass over the whole text.",
            decoding_is_one_pass,
        )
        .share(0.15),
        Law::sampled(
            "cache_retained",
            "A feed that fails leaves the cache as it was, and no feed changes a clone of it.",
            cache_retained,
        )
        .share(0.1),
        Law::sampled(
            "generation_fills_context",
            "Generation ends when the model has read its whole context, and a longer prompt is refused.",
            generation_fills_context,
        )
        .share(0.05),
        Law::sampled(
            "stream_is_decoding",
            "The pieces of a text stream are whole characters, and join to the text that its tokens add to the prompt.",
            stream_is_decoding,
        ),
    ]
}

/// Long enough for several blocks of keys, and several of the decoder's runs.
const CONTEXT: usize = 600;

struct Subject {
    name: &'static str,
    model: LanguageModel<Tensor>,
    decoder: Decoder,
    pass: Compiled<(LanguageModel<Tensor>, Tensor), Tensor>,
}

static SUBJECTS: LazyLock<[Subject; 5]> = LazyLock::new(|| {
    ["gpt2", "llama", "mistral", "qwen2", "qwen3"].map(|name| {
        let mut model = LanguageModel::load(&tiny(name)).unwrap();
        if let LanguageModel::Llama { model, .. } = &mut model {
            model.context = CONTEXT;
        }
        let inputs = (model.types(), ty("u32[batch, length]").unwrap());
        let pass =
            trace(inputs, |(model, ids)| model.forward(ids)).unwrap().compile(Device::Cpu).unwrap();
        Subject { name, decoder: Decoder::new(&model, Device::Cpu).unwrap(), model, pass }
    })
});

fn subject(source: &mut Source) -> &'static Subject {
    let subject = &SUBJECTS[source.int(0..SUBJECTS.len())];
    source.note("model", subject.name);
    subject
}

fn tokens(source: &mut Source, model: &LanguageModel<Tensor>, count: usize) -> Vec<u32> {
    source.fill(count, |source| source.int(0..model.vocabulary() as u32))
}

fn decoding_is_one_pass(source: &mut Source) -> Check {
    let Subject { model, decoder, pass, .. } = subject(source);
    let (batch, length) = (source.int(1..=3), source.int(1..=model.context()));
    source.note("batch, length", (batch, length));
    let ids = Tensor::from_vec([batch, length], tokens(source, model, batch * length))?;
    let (whole, mut cache) = (pass.run(&(model, &ids))?, model.cache(batch)?);
    while cache.len() < length {
        let (past, most) = (cache.len(), source.pick(&[1, 1, 1, 20, length]));
        let run = source.int(1..=most.min(length - past));
        let logits = decoder.feed(&mut cache, &ids.narrow(1, past, run)?)?;
        ensure!(logits == whole.select(1, past + run - 1)?, "{run} tokens after {past} differ");
        ensure_eq!(cache.len(), past + run);
        if source.chance(0.1) {
            cache.truncate(past)?;
        }
    }
    Ok(())
}

fn cache_retained(source: &mut Source) -> Check {
    let Subject { model, decoder, pass, .. } = subject(source);
    let row = |ids: &[u32]| Tensor::from_values([1, ids.len()], ids);
    let (past, mut cache) = (source.int(1..=20), model.cache(1)?);
    let prefix = tokens(source, model, past);
    decoder.feed(&mut cache, &row(&prefix)?)?;
    let copy = cache.map_leaves(&mut |leaf| {
        Tensor::from_vec(leaf.shape(), leaf.to_vec::<f32>().unwrap()).unwrap()
    });

    let mut bad = tokens(source, model, model.context() - past + 1);
    ensure_eq!(decoder.feed(&mut cache, &row(&bad)?).map_err(|x| x.code()), Err(code::LENGTH));
    ensure_eq!(decoder.feed(&mut cache, &row(&[])?).map_err(|x| x.code()), Err(code::LENGTH));
    bad.truncate(source.int(0..bad.len() - 1));
    bad.push(model.vocabulary() as u32);
    ensure!(decoder.feed(&mut cache, &row(&bad)?).is_err());
    ensure!(decoder.feed(&mut cache, &Tensor::from_array([[1u32], [2]])?).is_err());
    ensure!(cache == copy);

    let mut branches = [(cache.clone(), prefix.clone()), (cache, prefix)];
    for _ in 0..6 {
        let (cache, text) = &mut branches[source.int(0..2usize)];
        text.extend(tokens(source, model, 1));
        let logits = decoder.feed(cache, &row(&text[text.len() - 1..])?)?;
        ensure!(logits == pass.run(&(model, row(text)?))?.select(1, -1)?);
    }
    Ok(())
}

fn generation_fills_context(source: &mut Source) -> Check {
    let Subject { model, decoder, .. } = subject(source);
    let (room, mut cache) = (source.int(0..=5usize), model.cache(1)?);
    let mut prompt = tokens(source, model, model.context() - room);
    let made = decoder
        .generate(&mut cache, &prompt, Sampling::default())?
        .collect::<Result<Vec<_>, _>>()?;
    ensure_eq!((made.len(), cache.len()), (room + 1, model.context()));
    prompt.extend(made);
    let refused = decoder.generate(&mut model.cache(1)?, &prompt, Sampling::default()).map(|_| ());
    ensure_eq!(refused.map_err(|error| error.code()), Err(code::LENGTH));
    Ok(())
}

fn stream_is_decoding(source: &mut Source) -> Check {
    static TOKENIZERS: LazyLock<[Tokenizer; 2]> =
        LazyLock::new(|| ["gpt2", "llama"].map(|name| Tokenizer::load(&tiny(name)).unwrap()));
    let tokenizer = &TOKENIZERS[source.int(0..2usize)];
    let pieces = ["a", " t", " ", "he", "é", "数", "🙂", "\n", "</s>", "<|endoftext|>"];
    let texts =
        [0..=3, 0..=12].map(|count| source.vec(count, |source| source.pick(&pieces)).concat());
    source.note("prompt, continuation", &texts);
    let (prompt, mut rest) = (tokenizer.encode(&texts[0])?, tokenizer.encode_bare(&texts[1])?);
    rest.truncate(source.int(0..=rest.len()));
    let (mut stream, mut text) = (tokenizer.stream(&prompt), tokenizer.decode(&prompt)?);
    for &token in &rest {
        text += &stream.push(token)?;
    }
    text += &stream.finish()?;
    ensure!(!text.contains('\u{fffd}'));
    ensure_eq!(text, tokenizer.decode(&[prompt, rest].concat())?.trim_end_matches('\u{fffd}'));
    Ok(())
}

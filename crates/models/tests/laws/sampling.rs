//! Choosing tokens.

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_models::{Sampling, code};
use lawgrad_ops::{Tensor, eager};

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "sampling_frequencies",
            "Tokens are drawn as often as the penalty, the temperature, top-k and top-p say, and a cut one never.",
            frequencies,
        )
        .share(0.25),
        Law::exhaustive(
            "sampling_refusals",
            "A setting out of range is refused, and so are logits with no greatest finite one.",
            "each setting and each kind of logit",
            0..9,
            refusals,
        ),
    ]
}

fn frequencies(source: &mut Source) -> Check {
    const DRAWS: usize = 2000;
    let sampling = Sampling {
        repetition_penalty: source.pick(&[1.0, 1.7]),
        temperature: source.pick(&[0.0, 1e-320, 0.5, 1.0, 3.0]),
        top_k: source.int(0..=7),
        top_p: source.pick(&[1.0, 0.0, 0.37, 0.83]),
        seed: source.bits(),
    };
    let logits =
        Vec::from_iter(source.permutation(6).into_iter().map(|rank| rank as f32 * 0.7 - 1.5));
    let seen = source.fill(3, |source| source.int(0..6u32));
    source.note("sampling, logits, seen", (sampling, &logits, &seen));

    let penalized = |token: usize| match f64::from(logits[token]) {
        logit if !seen.contains(&(token as u32)) => logit,
        logit if logit < 0.0 => logit * sampling.repetition_penalty,
        logit => logit / sampling.repetition_penalty,
    };
    let mut kept = Vec::from_iter(0..6);
    kept.sort_by(|&a, &b| penalized(b).total_cmp(&penalized(a)));
    kept.truncate(if sampling.top_k == 0 { 6 } else { sampling.top_k });
    let best = kept[0];
    let weight = |token| {
        if token == best {
            1.0
        } else {
            ((penalized(token) - penalized(best)) / sampling.temperature).exp()
        }
    };
    let total = |tokens: &[usize]| tokens.iter().map(|&token| weight(token)).sum::<f64>();
    let enough =
        (1..kept.len()).find(|&count| total(&kept[..count]) >= sampling.top_p * total(&kept));
    kept.truncate(enough.unwrap_or(6));

    let rows = (
        Tensor::from_vec([DRAWS, 6], logits.repeat(DRAWS))?,
        Tensor::from_vec([DRAWS, 3], seen.repeat(DRAWS))?,
    );
    let drawn = eager(&rows, |(logits, seen)| sampling.pick(logits, seen))?.to_vec::<u32>()?;
    for token in 0..6 {
        let share = if kept.contains(&token) { weight(token) / total(&kept) } else { 0.0 };
        let (count, mean) =
            (drawn.iter().filter(|&&x| x as usize == token).count() as f64, share * DRAWS as f64);
        // Six deviations, and room for the skew of a rare token.
        let room = if share == 0.0 { 0.0 } else { 6.0 * (mean * (1.0 - share)).sqrt() + 4.0 };
        ensure!((count - mean).abs() <= room, "token {token} came {count} times, not about {mean}");
    }
    Ok(())
}

fn refusals(case: usize) -> Check {
    let usual = Sampling::default();
    let (sampling, logit) = [
        (Sampling { temperature: -1.0, ..usual }, 0.0),
        (Sampling { temperature: f64::NAN, ..usual }, 0.0),
        (Sampling { temperature: f64::INFINITY, ..usual }, 0.0),
        (Sampling { top_p: 1.5, ..usual }, 0.0),
        (Sampling { top_p: -0.1, ..usual }, 0.0),
        (Sampling { repetition_penalty: 0.0, ..usual }, 0.0),
        (usual, f32::NAN),
        (usual, f32::INFINITY),
        (usual, f32::NEG_INFINITY),
    ][case];
    let row = (Tensor::from_array([[logit, f32::NEG_INFINITY]])?, Tensor::from_array([[0u32]])?);
    let picked = eager(&row, |(logits, seen)| sampling.pick(logits, seen));
    ensure_eq!(picked.map_err(|error| error.code()), Err(code::SAMPLING));
    Ok(())
}

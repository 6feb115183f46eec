//! The table of timings, with each ratio beside its goal.

use super::{Outcome, Row, Times};
use crate::table;

/// How many times faster than the fastest peer each workload is meant to be, at least.
const GOALS: &[(&str, f64)] = &[
    ("train/mlp", 3.0),
    ("train/small", 5.0),
    ("train/cnn", 3.0),
    ("train/gpt", 2.0),
    ("transform/per_example", 2.0),
    ("transform/ode", 2.0),
    ("transform/newton", 2.0),
    ("fused/gelu", 2.0),
    ("fused/softmax", 1.5),
    ("fused/layer_norm", 1.5),
    ("fused/attention", 1.7),
    ("eager/add_small", 2.0),
    ("eager/transpose", 2.5),
    ("eager/permute", 2.0),
    ("eager/sum_columns", 1.0),
    ("eager/matmul_64", 1.4),
    ("eager/matmul_1024", 1.0),
    ("infer/minilm_1x16", 1.6),
    ("infer/minilm_8x128", 1.25),
    ("infer/resnet18", 1.0),
    ("decode/gpt2", 1.2),
    ("decode/smollm2", 3.0),
];

/// The multiple of its floor at which a workload is as fast as any goal asks.
const NEAR_FLOOR: f64 = 1.1;

/// How many times sooner than JAX the first result of a `train` workload is meant to come.
const FIRST_RESULT_GOAL: f64 = 20.0;

/// `rows` has each workload's rows together, lawgrad's first.
pub(super) fn render(rows: &[Row], with_peers: bool) -> String {
    let (mut speeds, mut firsts, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    for rows in rows.chunk_by(|a, b| a.workload == b.workload) {
        let (workload, mut peers) = (&rows[0].workload, Vec::from_iter(&rows[1..]));
        let Some(ours) = times(&rows[0]) else {
            speeds.push(vec![workload.clone(), "failed".into()]);
            continue;
        };
        let mut speed = vec![
            workload.clone(),
            duration(ours.median_s),
            ours.floor_s.map(duration).unwrap_or_default(),
        ];
        let mut first = vec![workload.clone(), duration(ours.first_s)];
        let median = |row: &Row| times(row).map_or(f64::INFINITY, |times| times.median_s);
        peers.sort_by(|a, b| median(a).total_cmp(&median(b)));
        if let Some((fastest, others)) = peers.split_first() {
            speed.push(peer(fastest));
            if let Some(theirs) = times(fastest) {
                let ratio = theirs.median_s / ours.median_s;
                let goal = GOALS.iter().find(|(name, _)| name == workload).map(|&(_, goal)| goal);
                let [ratio_text, mut verdict] = against(ratio, goal);
                // No goal asks for less than `NEAR_FLOOR` times the floor.
                let most = ours.floor_s.map(|floor| theirs.median_s / (NEAR_FLOOR * floor));
                if let Some(most) = most.filter(|&most| Some(most) < goal && Some(ratio) < goal) {
                    let outcome = if ratio >= most { "met" } else { "missed" };
                    verdict += &format!(", {most:.2} by the floor {outcome}");
                }
                speed.extend([ratio_text, verdict]);
                speed.push(Vec::from_iter(others.iter().map(|row| peer(row))).join(", "));
                ratios.push(ratio);
            }
        }
        if let Some(jax) = peers.iter().find(|row| row.peer == "jax").and_then(|row| times(row)) {
            let goal = workload.starts_with("train/").then_some(FIRST_RESULT_GOAL);
            first.push(duration(jax.first_s));
            first.extend(against(jax.first_s / ours.first_s, goal));
        }
        speeds.push(speed);
        firsts.push(first);
    }
    if ratios.len() > 1 {
        let mean = geometric_mean(&ratios);
        speeds.push(["geometric mean", "", "", "", &format!("{mean:.2}")].map(Into::into).into());
    }
    let section = |header: &[&str], own, rows| {
        let header = if with_peers { header } else { &header[..own] };
        table::render(header, &["lawgrad", "floor", "jax", "ratio"], rows)
    };
    let speeds = section(
        &["median", "lawgrad", "floor", "fastest peer", "ratio", "goal", "others"],
        3,
        speeds,
    );
    let firsts = section(&["first result", "lawgrad", "jax", "ratio", "goal"], 2, firsts);
    format!("{speeds}\n\n{firsts}")
}

pub(super) fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

fn times(row: &Row) -> Option<Times> {
    match row.outcome {
        Outcome::Timed(times) => Some(times),
        Outcome::Failed { .. } => None,
    }
}

fn peer(row: &Row) -> String {
    format!("{} {}", row.peer, times(row).map_or("failed".into(), |times| duration(times.median_s)))
}

fn against(ratio: f64, goal: Option<f64>) -> [String; 2] {
    let verdict = |goal| format!("{goal} {}", if ratio >= goal { "met" } else { "missed" });
    [format!("{ratio:.2}"), goal.map(verdict).unwrap_or_default()]
}

/// Three significant digits in the unit that suits them.
pub(super) fn duration(seconds: f64) -> String {
    let units =
        [(1e9, "ns"), (1e6, "µs"), (1e3, "ms")].map(|(scale, unit)| (seconds * scale, unit));
    let (value, unit) =
        units.into_iter().find(|&(value, _)| value < 999.5).unwrap_or((seconds, "s"));
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_three_digits() {
        let seconds = [163e-9, 5.5e-6, 999.7e-6, 0.0122, 22.0];
        assert_eq!(seconds.map(duration), ["163 ns", "5.50 µs", "1.00 ms", "12.2 ms", "22.0 s"]);
    }

    #[test]
    fn ratios_are_against_the_fastest_peer_and_jax() {
        let floor = |workload: &str, peer: &str| {
            ((workload, peer) == ("eager/permute", "lawgrad")).then_some(0.00095)
        };
        let row = |workload: &str, peer: &str, first_s, median_s| Row {
            workload: workload.into(),
            peer: peer.into(),
            threads: 2,
            outcome: Outcome::Timed(Times { first_s, median_s, floor_s: floor(workload, peer) }),
        };
        let failed = Outcome::Failed { error: "no compiler".into() };
        let rows = [
            row("train/mlp", "lawgrad", 0.05, 100e-6),
            Row { outcome: failed, ..row("train/mlp", "torch.compile", 0.0, 0.0) },
            row("train/mlp", "jax", 0.5, 500e-6),
            row("train/mlp", "torch", 0.1, 400e-6),
            row("eager/permute", "lawgrad", 0.002, 0.001),
            row("eager/permute", "numpy", 0.002, 0.001),
        ];
        let text = render(&rows, true);
        let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        let expected = [
            "median lawgrad floor fastest peer ratio goal others",
            "train/mlp 100 µs torch 400 µs 4.00 3 met jax 500 µs, torch.compile failed",
            "eager/permute 1.00 ms 950 µs numpy 1.00 ms 1.00 2 missed, 0.96 by the floor met",
            "geometric mean 2.00",
            "",
            "first result lawgrad jax ratio goal",
            "train/mlp 50.0 ms 500 ms 10.00 20 missed",
            "eager/permute 2.00 ms",
        ];
        assert_eq!(Vec::from_iter(text.lines().map(words)), expected);
    }
}

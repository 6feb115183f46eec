//! Choosing parameters by their paths.

use std::collections::BTreeSet;

use lawgrad_ops::{
    Result, Tensor,
    tree::{Entry, Role},
};

use crate::{code, rules::refusal};

/// Whether a parameter with this path and these sizes is wanted.
pub(crate) type Choice<'a> = dyn Fn(&str, &[usize]) -> bool + 'a;

/// The paths of `offered` that are `chosen`. To choose none is nearly always a misspelt path, so it
/// is an error, which shows some that are there.
#[track_caller]
#[inline]
pub(crate) fn choose(
    name: &str,
    offered: &[(&str, &[usize])],
    chosen: &Choice<'_>,
) -> Result<BTreeSet<String>> {
    let picked = offered.iter().filter(|(path, shape)| chosen(path, shape));
    let mut paths = BTreeSet::new();
    paths.extend(picked.map(|(path, _)| (*path).to_owned()));
    if !paths.is_empty() {
        return Ok(paths);
    }
    let rule = format_args!("{name} chose none of the {} weights", offered.len());
    let error = refusal(code::CHOICE, rule);
    Err(offered.iter().take(8).fold(error, |error, (path, _)| error.note("such as", path)))
}

/// The path and sizes of each leaf that is not state.
#[inline]
pub(crate) fn weights<'a>(leaves: &'a [Entry<Tensor>]) -> Vec<(&'a str, &'a [usize])> {
    let weights = leaves.iter().filter(|entry| entry.role != Role::State);
    weights.map(|entry| (entry.path.as_str(), entry.leaf.shape())).collect()
}

//! Lists of which only the flagged entries have a tangent, a cotangent or a batch.

/// The entries of `all` that are flagged.
pub(crate) fn chosen<T: Copy>(all: &[T], flags: &[bool]) -> Vec<T> {
    all.iter().zip(flags).filter(|entry| *entry.1).map(|entry| *entry.0).collect()
}

/// The inverse of [`chosen`]: the next of `entries` at each flag, and nothing elsewhere.
pub(crate) fn scattered<T>(entries: Vec<T>, flags: &[bool]) -> Vec<Option<T>> {
    let mut entries = entries.into_iter();
    flags.iter().map(|&flag| flag.then(|| entries.next()).flatten()).collect()
}

/// Follows `flags` through any number of steps of a loop, which feeds back its first `carries`.
/// It gives what the last `step` gave, and then a carry is flagged in both lists or in neither.
pub(crate) fn fixpoint(
    flags: &mut [bool],
    carries: usize,
    step: impl Fn(&[bool]) -> Vec<bool>,
) -> Vec<bool> {
    loop {
        let (mut next, mut grew) = (step(flags), false);
        for (flag, next) in flags.iter_mut().zip(&mut next).take(carries) {
            grew |= *next && !*flag;
            (*flag, *next) = (*flag || *next, *flag || *next);
        }
        if !grew {
            return next;
        }
    }
}

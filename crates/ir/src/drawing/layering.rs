//! Puts figures in rows, so that every wire goes down, and none goes far.

use std::collections::{HashMap, HashSet};

use super::{Figure, Kind, Side, Wire};

/// The most rows that a wire descends. It bounds the work of the layout for each wire.
const REACH: usize = 24;

/// A figure's index, and that of one of its inputs or outputs.
pub(super) type End = (usize, usize);

/// For each input of `figures`, the output that it comes from, and itself.
pub(super) fn links(figures: &[Figure]) -> Vec<(End, End)> {
    let (mut sources, mut links) = (HashMap::new(), Vec::new());
    for (index, figure) in figures.iter().enumerate() {
        sources.extend(figure.outputs.iter().enumerate().map(|(port, x)| (x.0, (index, port))));
    }
    for (index, figure) in figures.iter().enumerate() {
        let inputs = figure.inputs.iter().enumerate();
        links.extend(inputs.filter_map(|(port, wire)| Some((*sources.get(wire)?, (index, port)))));
    }
    links
}

/// The row of each figure. A wire that would pass [`REACH`] is cut, and both its ends get a number.
pub(super) fn rows(figures: &mut Vec<Figure>) -> Vec<usize> {
    let links = links(figures);
    let is_entry = |figure: &Figure| figure.side == Side::Entry;
    let is_exit = |figure: &Figure| figure.side == Side::Exit;
    let first = usize::from(figures.iter().any(is_entry));
    let mut rows = Vec::from_iter(figures.iter().map(|x| if is_entry(x) { 0 } else { first }));
    links.iter().for_each(|&((from, _), (to, _))| rows[to] = rows[to].max(rows[from] + 1));
    let last = rows.iter().zip(&*figures).map(|(row, x)| row + usize::from(!is_exit(x))).max();
    for (row, _) in rows.iter_mut().zip(&*figures).filter(|x| is_exit(x.1)) {
        *row = last.unwrap_or(0);
    }
    // A figure sinks to just above its first user, where that makes the wires no longer in all.
    let (mut limits, mut pending) =
        (vec![usize::MAX; figures.len()], links.iter().rev().peekable());
    for (index, figure) in figures.iter().enumerate().rev() {
        let is_light = figure.inputs.len() <= figure.outputs.len() && !is_entry(figure);
        if is_light && limits[index] != usize::MAX {
            rows[index] = limits[index] - 1;
        }
        while let Some(&((from, _), _)) = pending.next_if(|link| link.1.0 == index) {
            limits[from] = limits[from].min(rows[index]);
        }
    }
    let mut numbered = HashSet::new();
    for ((from, output), (to, input)) in links {
        if rows[to] - rows[from] > REACH {
            let (wire, label) = &mut figures[from].outputs[output];
            let title = format!("#{wire}");
            if numbered.insert(*wire) {
                *label = format!("{title} {label}").trim_end().into();
            }
            let local = Wire::MAX - figures.len();
            figures[to].inputs[input] = local;
            let outputs = vec![(local, String::new())];
            figures.push(Figure { kind: Kind::Tag, title, outputs, ..Figure::default() });
            rows.push(rows[to] - 1);
        }
    }
    rows
}

//! Makes one wire of those that go from a closed scope to the same closed scopes, as the values
//! that a gradient needs do.

use std::collections::{HashMap, HashSet};

use super::{Figure, Kind, Side, Wire};

#[derive(Default)]
struct Bundler {
    /// For each wire, a number for each closed scope that uses it, and 0 for any other use.
    users: HashMap<Wire, Vec<usize>>,
    scopes: usize,
    /// The wires that another stands for.
    merged: HashSet<Wire>,
}

pub(super) fn bundle(mut figures: Vec<Figure>) -> Vec<Figure> {
    let mut bundler = Bundler::default();
    figures.iter().for_each(|figure| bundler.find_users(figure));
    figures.iter_mut().for_each(|figure| bundler.merge(figure));
    figures
}

impl Bundler {
    fn find_users(&mut self, figure: &Figure) {
        self.scopes += 1;
        let user = if figure.kind == Kind::Scope { self.scopes } else { 0 };
        let is_open = figure.kind == Kind::ScopeFrame;
        for &wire in figure.inputs.iter().filter(|_| !is_open) {
            self.users.entry(wire).or_default().push(user);
        }
        // A wire that only passes out of an open scope is not used there.
        let mut outputs = figure.outputs.iter().map(|output| output.0);
        for inner in &figure.inside {
            if !(is_open
                && inner.side == Side::Exit
                && outputs.next() == inner.inputs.first().copied())
            {
                self.find_users(inner);
            }
        }
    }

    fn merge(&mut self, figure: &mut Figure) {
        figure.inside.iter_mut().for_each(|inner| self.merge(inner));
        let mut bundles = HashMap::new();
        for index in (0..figure.outputs.len()).filter(|_| figure.kind == Kind::Scope) {
            let wire = figure.outputs[index].0;
            if let Some(users) = self.users.get(&wire).filter(|users| !users.contains(&0)) {
                let (first, count) = bundles.entry(users).or_insert((index, 0));
                *count += 1;
                if *count > 1 {
                    figure.outputs[*first].1 = format!("{count} values");
                    self.merged.insert(wire);
                }
            }
        }
        figure.inputs.retain(|wire| !self.merged.contains(wire));
        figure.outputs.retain(|output| !self.merged.contains(&output.0));
        figure.inside.retain(|x| x.kind != Kind::Pin || x.inputs.len() + x.outputs.len() > 0);
    }
}

//! The boxes and frames of a program.

use std::collections::{HashMap, HashSet};

use super::{
    Figure, Kind, MAX_DRAWN, Side, Wire,
    bundling::bundle,
    function::{Function, Source},
};
use crate::{Control, ControlKind, Node, Port, Primitive, Program, Result, refuse};

/// The scope whose contents are being drawn, and how many more levels are open.
#[derive(Clone, Copy)]
struct Level<'a> {
    /// Empty, or a path and a `/`.
    prefix: &'a str,
    open: usize,
}

#[derive(Default)]
struct Sheet {
    wires: usize,
    drawn: usize,
}

/// The figures of `program`, each after those that it has inputs from.
pub(super) fn figures(program: &Program, open: usize) -> Result<Vec<Figure>> {
    let (mut sheet, signature) = (Sheet::default(), program.signature());
    let (mut figures, mut arguments, state) = (Vec::new(), Vec::new(), signature.state.len());
    for (index, (kind, Port { name, ty })) in signature.arguments().enumerate() {
        let name = if name.is_empty() { kind } else { name };
        arguments.push(
            if index < state || (name.contains('.') && ty.shape.as_constant().is_some()) {
                // A position alone would read as a number.
                let last = name.rsplit('.').next().filter(|last| last.parse::<usize>().is_err());
                let word = last.map_or_else(|| format!("[{name}]"), str::to_owned);
                Source::Written(word.into(), Some(format!("{name}: {ty}").into()))
            } else {
                let wire = sheet.wire();
                let outputs = vec![(wire, ty.to_string())];
                figures.push(sheet.counted(Figure { outputs, ..port(&titled(kind, name), &[]) })?);
                Source::Wire(wire)
            },
        );
    }
    let (mut function, mut outputs) =
        (Function::new(program, arguments, &mut || sheet.wire()), Vec::new());
    let ports = signature.state.iter().chain(&signature.outputs);
    for (index, (&var, Port { name, .. })) in program.results().iter().zip(ports).enumerate() {
        let (var, source) = (function.root(var), &function.source(var).clone());
        if index >= state {
            outputs.push(port(&titled("output", name), &[source]));
        } else if source.wire().is_some() && program.graph().node_of(var).primitive().is_some() {
            function.update(var, name);
        } else if var != program.arguments()[index] {
            outputs.push(port(&format!("new {}", titled("state", name)), &[source]));
        }
    }
    figures.extend(sheet.group(&function, &function.nodes, Level { prefix: "", open })?);
    sheet.append(figures, outputs).map(bundle)
}

/// `name`, after `kind` if it is only a position.
fn titled(kind: &str, name: &str) -> String {
    match name.chars().next() {
        None => kind.into(),
        Some('0'..='9') => format!("{kind} {name}"),
        Some(_) => name.into(),
    }
}

/// A port that takes its value from one of `sources`. With no title and only wires, it is a pin.
fn port(title: &str, sources: &[&Source]) -> Figure {
    let written = sources.iter().filter_map(|source| match source {
        Source::Wire(_) => None,
        Source::Written(word, note) => Some(format!("= {}", note.as_ref().unwrap_or(word))),
    });
    let (notes, inputs) =
        (Vec::from_iter(written), sources.iter().filter_map(|x| x.wire()).collect());
    let kind = if title.is_empty() && notes.is_empty() { Kind::Pin } else { Kind::Port };
    Figure { kind, title: title.into(), notes, inputs, ..Figure::default() }
}

/// A frame around `figures`. The wires that they take from outside enter it, and `outputs` leave.
fn frame(title: &str, figures: Vec<Figure>, outputs: &[Wire]) -> Figure {
    let mut known: HashSet<_> = figures.iter().flat_map(|x| &x.outputs).map(|x| x.0).collect();
    let taken = figures.iter().flat_map(|figure| &figure.inputs).chain(outputs);
    let inputs: Vec<_> = taken.copied().filter(|&wire| known.insert(wire)).collect();
    let unlabelled = |&wire: &Wire| (wire, String::new());
    let entries = inputs.iter().map(|wire| Figure {
        outputs: vec![unlabelled(wire)],
        side: Side::Entry,
        ..port("", &[])
    });
    let exits =
        outputs.iter().map(|&wire| Figure { side: Side::Exit, ..port("", &[&Source::Wire(wire)]) });
    let (inside, outputs) =
        (entries.chain(figures).chain(exits).collect(), outputs.iter().map(unlabelled).collect());
    Figure {
        kind: Kind::ScopeFrame,
        title: title.into(),
        inputs,
        outputs,
        inside,
        ..Figure::default()
    }
}

impl Sheet {
    fn wire(&mut self) -> Wire {
        self.wires += 1;
        self.wires
    }

    fn counted(&mut self, figure: Figure) -> Result<Figure> {
        self.drawn += 1 + figure.inputs.len();
        if self.drawn > MAX_DRAWN {
            refuse!(
                DRAWING_LIMIT,
                "a drawing can have at most {MAX_DRAWN} boxes and wires; put more of the program in \
                 scopes, or open fewer"
            );
        }
        Ok(figure)
    }

    fn append(&mut self, mut figures: Vec<Figure>, more: Vec<Figure>) -> Result<Vec<Figure>> {
        for figure in more {
            figures.push(self.counted(figure)?);
        }
        Ok(figures)
    }

    /// The figures of `nodes`. One in a scope joins that scope's last box, unless it needs something
    /// from a later figure. So a forward pass is one box, its gradient another, and no wire goes up.
    fn group(&mut self, function: &Function, nodes: &[&Node], level: Level) -> Result<Vec<Figure>> {
        let mut groups: Vec<(Option<&str>, Vec<&Node>)> = Vec::new();
        let (mut latest, mut homes) = (HashMap::new(), HashMap::new());
        for &node in nodes {
            let path = node.origin.scope.path().and_then(|path| path.strip_prefix(level.prefix));
            let name = path.and_then(|path| path.split('/').next());
            let earliest = node.args.iter().filter_map(|&var| homes.get(&function.root(var))).max();
            let last =
                name.and_then(|name| latest.get(name)).filter(|&last| Some(last) >= earliest);
            let home = last.copied().unwrap_or(groups.len());
            if home == groups.len() {
                groups.push((name, Vec::new()));
                latest.extend(name.map(|name| (name, home)));
            }
            groups[home].1.push(node);
            homes.extend(node.results().map(|var| (var, home)));
        }
        let mut figures = Vec::new();
        for (name, nodes) in groups {
            let figure = match (name, nodes[0].primitive()) {
                (Some(name), _) if level.open == 0 => function.closed(name, &nodes),
                (Some(name), _) => {
                    let inner =
                        Level { prefix: &format!("{}{name}/", level.prefix), open: level.open - 1 };
                    let outputs = Vec::from_iter(function.exports(&nodes).into_iter().map(|x| x.0));
                    frame(name, self.group(function, &nodes, inner)?, &outputs)
                }
                (None, Some(Primitive::Control(control))) if control.runs() => {
                    self.control(function, nodes[0], control, level)?
                }
                (None, Some(primitive)) => function.operation(nodes[0], primitive),
                (None, None) => continue,
            };
            figures.push(self.counted(figure)?);
        }
        Ok(figures)
    }

    /// A frame with a port for each operand and result that has a role, and the regions between.
    fn control(
        &mut self,
        outer: &Function,
        node: &Node,
        control: &Control,
        level: Level,
    ) -> Result<Figure> {
        let (kind, graph) = (control.kind, outer.graph);
        let (carries, sequences) = kind.loop_counts();
        let mut whole =
            Figure { kind: Kind::ControlFrame, title: kind.name().into(), ..Figure::default() };
        let (mut ports, mut arguments) = (Vec::new(), Vec::new());
        for (index, &var) in node.args.iter().enumerate() {
            let (source, place) = (outer.source(var), index.checked_sub(kind.steering()));
            let title = match (place, kind) {
                (None, ControlKind::Scan { backwards, .. }) => {
                    let steps = &graph.ty(var).shape.dims()[1];
                    whole.notes.push(format!("length {steps}"));
                    whole.notes.extend(backwards.then(|| "backwards".into()));
                    continue;
                }
                (None, _) => "if".into(),
                (Some(place), _) if place < carries => format!("carry {place}"),
                (Some(place), _) if place < carries + sequences => "each".into(),
                _ if source.wire().is_none() => {
                    arguments.push(source.clone());
                    continue;
                }
                _ => String::new(),
            };
            let (wire, mut entry) = (self.wire(), port(&title, &[source]));
            if let Some(outside) = entry.inputs.pop() {
                entry.side = Side::Entry;
                whole.inputs.push(outside);
            }
            if let Some(place) = place {
                let ty = control.regions[0].graph().ty(control.regions[0].arguments()[place]);
                entry.outputs.push((wire, if title.is_empty() { title } else { ty.to_string() }));
                arguments.push(Source::Wire(wire));
            }
            ports.push(entry);
        }
        let (mut inside, mut results) = (self.append(Vec::new(), ports)?, Vec::new());
        for (region, side) in control.regions.iter().zip(["then", "otherwise"]) {
            let function = Function::new(region, arguments.clone(), &mut || self.wire());
            let figures = self.group(&function, &function.nodes, level)?;
            let mut own =
                Vec::from_iter(region.results().iter().map(|&x| function.source(x).clone()));
            if kind == ControlKind::Cond {
                let mut side =
                    frame(side, figures, &Vec::from_iter(own.iter().filter_map(Source::wire)));
                // A side may give back what it takes, so its outputs need wires of their own.
                let wired = own.iter_mut().filter(|source| source.wire().is_some());
                for (source, (wire, _)) in wired.zip(&mut side.outputs) {
                    *wire = self.wire();
                    *source = Source::Wire(*wire);
                }
                inside.push(self.counted(side)?);
            } else {
                inside.extend(figures);
            }
            results.push(own);
        }
        let mut vars = node.results();
        for place in 0..results[0].len() {
            let title = match kind {
                _ if place < carries => &format!("next carry {place}"),
                ControlKind::While(_) => "again if",
                ControlKind::Scan { .. } => "stack",
                ControlKind::Cond => "either",
                _ => "",
            };
            let mut exit = port(title, &Vec::from_iter(results.iter().map(|side| &side[place])));
            if let Some(output) = vars.next().and_then(|var| outer.output(var, 0)) {
                exit.side = Side::Exit;
                whole.outputs.push(output);
            }
            inside.push(self.counted(exit)?);
        }
        whole.notes.extend(outer.updated(node));
        Ok(Figure { inside, ..whole })
    }
}

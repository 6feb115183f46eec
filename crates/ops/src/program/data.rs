//! A program with no Rust types, whose tensors go by name.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    ops::Deref,
    panic::Location,
};

use lawgrad_ir::{Error, Inlining, Port, Result, Signature, code, refuse};

use crate::{Tree, Value, recording::Trace, tensor::located, tree::Entry};

/// Tensors or values by name.
pub type Named<T> = BTreeMap<String, T>;

/// A function as data. It prints as a listing, and dereferences to its graph and signature.
///
/// An input's name is the path of its leaf, such as `hidden.weight`, `0` in a tuple, or the empty
/// name for a lone tensor. Where a method takes names, a path also stands for all that lie under it.
#[derive(Clone, Debug)]
pub struct Program(lawgrad_ir::Program);

impl From<lawgrad_ir::Program> for Program {
    fn from(program: lawgrad_ir::Program) -> Self {
        Self(program)
    }
}

impl Deref for Program {
    type Target = lawgrad_ir::Program;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The first of `names`, quoted.
pub(super) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MOST: usize = 20;
    let names: Vec<_> = names.collect();
    let shown: Vec<_> = names.iter().take(MOST).map(|name| format!("{name:?}")).collect();
    let more = names.len().checked_sub(MOST + 1).map(|more| format!(" and {} more", more + 1));
    shown.join(", ") + &more.unwrap_or_default()
}

/// For each of `ports`, the place among `given` of the leaf with its name. There may be no others.
pub(super) fn by_name<L>(what: &str, ports: &[Port], given: &[Entry<'_, L>]) -> Result<Vec<usize>> {
    let places: HashMap<&str, usize> = given.iter().map(|entry| &*entry.path).zip(0..).collect();
    let order: Vec<_> = ports.iter().filter_map(|port| places.get(&*port.name).copied()).collect();
    if order.len() == ports.len() && order.len() == given.len() {
        return Ok(order);
    }
    let used: HashSet<_> = order.into_iter().collect();
    let missing =
        listed(ports.iter().map(|port| &*port.name).filter(|name| !places.contains_key(name)));
    let unknown = listed(
        (0..given.len()).filter(|place| !used.contains(place)).map(|place| &*given[place].path),
    );
    let error = Error::new(code::PORT_NAME, format_args!("the program needs its {what} by name"));
    let notes =
        [("missing", missing), ("unknown", unknown)].into_iter().filter(|note| !note.1.is_empty());
    Err(notes.fold(error, |error, (label, names)| error.note(label, names)))
}

impl Program {
    /// Records it in the current trace, on `inputs`: a map, or any other tree whose paths are the
    /// inputs' names. Their sizes may be any that it admits. It may have no state.
    #[track_caller]
    pub fn call(&self, inputs: &impl Tree<Value>) -> Named<Value> {
        Trace::within(Location::caller(), |trace| {
            let (signature, given) = (self.signature(), inputs.leaves());
            let order = self.check_names().and_then(|()| {
                by_name::<Value>("state", &signature.state, &[])?;
                by_name("inputs", &signature.inputs, &given)
            });
            let order = order.map_err(|error| trace.builder.fail(error)).unwrap_or_default();
            let arguments: Vec<_> = order.into_iter().map(|place| *given[place].leaf).collect();
            let names = signature.outputs.iter().map(|port| port.name.clone());
            names.zip(self.record(trace, Inlining::default(), &arguments)).collect()
        })
    }

    /// Its new state and its outputs in `trace`, given its state and its inputs.
    pub(super) fn record<'t>(
        &self,
        trace: &'t Trace,
        how: Inlining<'_, 't>,
        arguments: &[Value],
    ) -> Vec<Value> {
        let Signature { state, inputs, outputs, .. } = self.signature();
        let pairs = arguments.iter().zip(state.iter().chain(inputs));
        let terms: Vec<_> = pairs.map(|(&value, port)| trace.ordered(value, &port.ty)).collect();
        let results =
            how.call(&trace.builder, self, &terms).into_iter().zip(state.iter().chain(outputs));
        results.map(|(term, port)| trace.named(term, port.ty.names.clone())).collect()
    }

    /// See [`Traced::with_names`](super::Traced::with_names).
    #[track_caller]
    pub fn with_names(&self, inputs: &[&str], outputs: &[&str]) -> Result<Self> {
        let signature = self.signature();
        let named = |what: &str, ports: &[Port], names: &[&str]| -> Result<Vec<String>> {
            let mut unused = vec![true; names.len()];
            let renamed = ports.iter().map(|Port { name, .. }| {
                let (head, _) = name.split_once('.').unwrap_or((name, ""));
                let position = if name.is_empty() { Some(0) } else { head.parse::<usize>().ok() };
                let Some(position) = position.filter(|&at| at < names.len()) else {
                    return name.clone();
                };
                unused[position] = false;
                format!("{}{}", names[position], &name[head.len()..])
            });
            let renamed = renamed.collect();
            match unused.iter().position(|&unused| unused) {
                Some(at) => refuse!(
                    PORT_NAME,
                    "no {what} is at position {at}, to be called {:?}",
                    names[at]
                ),
                None => Ok(renamed),
            }
        };
        located((|| {
            let names = [
                named("input", &signature.inputs, inputs)?,
                named("output", &signature.outputs, outputs)?,
            ];
            let program = Self(self.0.clone().with_port_names(names));
            program.check_names().map(|()| program)
        })())
    }

    /// Refuses two inputs, two outputs or two pieces of state that have one name.
    pub(super) fn check_names(&self) -> Result<()> {
        let Signature { state, inputs, outputs, .. } = self.signature();
        for ports in [state, inputs, outputs] {
            let mut seen = HashSet::new();
            if let Some(Port { name, .. }) = ports.iter().find(|port| !seen.insert(&port.name)) {
                refuse!(PORT_NAME, "a program that goes by names has two tensors called {name:?}");
            }
        }
        Ok(())
    }
}

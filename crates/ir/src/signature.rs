//! What a program takes and gives, and how its sizes follow from its arguments.

use std::{collections::BTreeSet, fmt};

use lawgrad_shape::{Expr, Requirements, Shape, Solution, Symbol};
use lawgrad_storage::DType;

use crate::{Error, Result, Type, code, refuse};

/// A named place where a tensor enters or leaves a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The path of its leaf, such as `hidden.weight`. A lone tensor's is empty.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

/// The types of a program's state, inputs and outputs, and the bounds that its sizes must meet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// What a run reads and then replaces.
    pub state: Vec<Port>,
    /// What a run only reads.
    pub inputs: Vec<Port>,
    /// What a run returns.
    pub outputs: Vec<Port>,
    /// What could not be proved for all sizes, and is checked at each run.
    pub requirements: Requirements,
}

/// A value for each symbol of a [`Signature`].
#[derive(Clone, Debug, Default)]
pub struct Assignment(Vec<(Symbol, usize, usize)>);

impl Assignment {
    /// These values for these symbols.
    pub fn new(values: impl IntoIterator<Item = (Symbol, usize)>) -> Self {
        Self(values.into_iter().map(|(symbol, value)| (symbol, value, 0)).collect())
    }

    /// The value of `symbol`.
    pub fn get(&self, symbol: &Symbol) -> Option<usize> {
        self.0.iter().find(|(known, ..)| known == symbol).map(|&(_, value, _)| value)
    }
}

impl Signature {
    /// The state and then the inputs, each with the word for its kind.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = (&'static str, &Port)> + Clone {
        let state = self.state.iter().map(|port| ("state", port));
        state.chain(self.inputs.iter().map(|port| ("input", port)))
    }

    /// Refuses a symbol among `used` or the arguments that no argument's size can reveal.
    pub(crate) fn check_determined(&self, used: BTreeSet<Symbol>) -> Result<()> {
        let sizes = self.arguments().flat_map(|(_, port)| port.ty.shape.dims());
        let mut open: Vec<Vec<Symbol>> =
            sizes.map(Expr::symbols).filter(|s| !s.is_empty()).collect();
        let mut known = Vec::new();
        while let Some(found) = open.iter().find(|symbols| symbols.len() == 1) {
            let found = found[0].clone();
            open.iter_mut().for_each(|symbols| symbols.retain(|symbol| *symbol != found));
            known.push(found);
        }
        match open.into_iter().flatten().chain(used).find(|symbol| !known.contains(symbol)) {
            Some(symbol) => refuse!(
                UNDETERMINED_SIZE,
                "a program needs each size to follow from an input's shape, but {symbol} does not"
            ),
            None => Ok(()),
        }
    }

    /// The sizes at which the state and then the inputs have these dtypes and shapes.
    pub fn solve(&self, given: &[(DType, &Shape)]) -> Result<Assignment> {
        if given.len() != self.arguments().count() {
            refuse!(
                TREE_MISMATCH,
                "the program needs {} tensors, but got {}",
                self.arguments().count(),
                given.len()
            );
        }
        let note = |error: Error, index: usize| {
            let (dtype, shape) = given[index];
            self.arguments().skip(index).take(1).fold(error, |error, (kind, Port { name, ty })| {
                error.note(
                    format!("{kind} {name}").trim_end(),
                    format_args!("{dtype}{shape}, declared {ty}"),
                )
            })
        };
        let mut axes = Vec::new();
        for (index, ((_, port), &(dtype, shape))) in self.arguments().zip(given).enumerate() {
            if (port.ty.dtype, port.ty.shape.rank()) != (dtype, shape.rank()) {
                let rule = "a run needs each argument to have its declared dtype and rank";
                return Err(note(Error::new(code::ARGUMENT_TYPE, rule), index));
            }
            axes.extend(
                port.ty.shape.dims().iter().zip(shape.dims()).map(|(size, &n)| (index, size, n)),
            );
        }
        let mut sizes = Assignment::default();
        // A symbol that stands alone is trusted first; one inside a formula may need the others.
        axes.sort_by_key(|(_, size, _)| size.as_symbol().is_none());
        let mut solved = true;
        while std::mem::take(&mut solved) {
            for &(index, size, value) in &axes {
                for symbol in size.symbols() {
                    if sizes.get(&symbol).is_none()
                        && let Solution::Unique(found) =
                            size.solve(&symbol, value, |s| sizes.get(s))
                    {
                        sizes.0.push((symbol, found, index));
                        solved = true;
                    }
                }
            }
        }
        for (index, size, value) in axes {
            let error = match size.evaluate(|symbol| sizes.get(symbol)) {
                Ok(expected) if expected == value => continue,
                Ok(expected) if size.as_constant().is_some() => {
                    format!("a run needs the declared size {expected}, but got {value}")
                }
                Ok(expected) => format!(
                    "a run needs sizes that agree, but {size} is both {expected} and {value}"
                ),
                Err(_) => format!("a run needs one way for {size} to be {value}"),
            };
            let mut sources: Vec<_> = sizes
                .0
                .iter()
                .filter(|s| size.mentions(&s.0))
                .map(|s| s.2)
                .chain([index])
                .collect();
            sources.sort_unstable();
            sources.dedup();
            return Err(sources.into_iter().fold(Error::new(code::ARGUMENT_TYPE, error), note));
        }
        self.requirements
            .check(|symbol| sizes.get(symbol))
            .map_err(|error| error.during("a run"))?;
        Ok(sizes)
    }
}

/// A line for each port and each requirement.
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.arguments().chain(self.outputs.iter().map(|port| ("output", port)));
        let ports = ports.map(|(kind, Port { name, ty })| (kind, &**name, ty));
        write_table(f, ports, self.requirements.iter())
    }
}

/// A line for each port, with its kind, its name and its type, and one for each bound.
pub(crate) fn write_table<'a>(
    f: &mut fmt::Formatter<'_>,
    ports: impl Iterator<Item = (&'a str, &'a str, impl fmt::Display)> + Clone,
    bounds: impl IntoIterator<Item = impl fmt::Display>,
) -> fmt::Result {
    let width = ports.clone().map(|port| port.1.chars().count()).max().unwrap_or(0);
    let ports = ports.map(|(kind, name, ty)| format!("{kind:8} {name:width$}  {ty}"));
    let bounds = bounds.into_iter().map(|bound| format!("requires {bound}"));
    f.write_str(&ports.chain(bounds).collect::<Vec<_>>().join("\n"))
}

//! Finds the [`Scheme`]s of a function's outputs from its types at every dtype and every rank.

use std::fmt;

use lawgrad_shape::{Expr, MAX_RANK, Requirements, Symbol};
use lawgrad_storage::DType;

use crate::{Error, Result, Scheme, Signature, Type, code, refuse, scheme::Entry};

/// The most unknown dtypes, and the most unknown runs, of one function.
const MAX_DTYPES: usize = 3;
const MAX_RUNS: usize = 2;

/// The code of the error that a rank is too high.
const RANK_TOO_HIGH: u16 = 1;

/// What a function of [`Scheme`]s takes and gives.
#[derive(Clone, Debug)]
pub struct GenericSignature {
    /// The name and the scheme of each input.
    pub inputs: Vec<(String, Scheme)>,
    /// Those of each output.
    pub outputs: Vec<(String, Scheme)>,
    /// Each unknown dtype, with those that it may be.
    pub dtypes: Vec<(String, Vec<DType>)>,
    /// The bounds on its sizes. An integer dtype may add some, which its specialisation shows.
    pub requirements: Requirements,
    /// Each unknown run, with a symbol for each axis that it may have.
    runs: Vec<(String, Vec<Symbol>)>,
}

/// A dtype for each unknown one of a [`GenericSignature`], and a length for each run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    dtypes: Vec<DType>,
    lengths: Vec<usize>,
}

/// Every list of `len` of `choices`.
fn lists<T: Copy>(choices: &[T], len: usize) -> Vec<Vec<T>> {
    (0..len).fold(vec![Vec::new()], |lists, _| {
        lists
            .iter()
            .flat_map(|list| choices.iter().map(|choice| [list, &[*choice][..]].concat()))
            .collect()
    })
}

fn distinct<'a, T: PartialEq + ?Sized>(all: impl Iterator<Item = &'a T>) -> Vec<&'a T> {
    all.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}

fn undecidable(rule: impl fmt::Display) -> Error {
    Error::new(code::UNDECIDABLE, rule)
}

type Tracer<'a> = dyn Fn(Vec<Type>) -> Result<Signature> + 'a;

impl GenericSignature {
    /// That of the function that takes `inputs`, and that `trace` checks at any types.
    pub fn infer(inputs: Vec<(String, Scheme)>, trace: &Tracer<'_>) -> Result<Self> {
        let mut signature = Self::of_inputs(inputs)?;
        // Two axes tell a run from its product and from its last axis.
        let fixed =
            signature.inputs.iter().filter(|x| x.1.runs().count() > 0).map(|x| x.1.axes.len() - 1);
        let lengths = vec![2.min(MAX_RANK - fixed.max().unwrap_or(0)); signature.runs.len()];
        let base = signature.vary_dtypes(&lengths, trace)?;
        for lengths in lists(&Vec::from_iter(0..=MAX_RANK), signature.runs.len()) {
            signature.check(&Instance { lengths, ..base.clone() }, trace)?;
        }
        Ok(signature)
    }

    fn of_inputs(inputs: Vec<(String, Scheme)>) -> Result<Self> {
        let inputs: Vec<_> =
            inputs.into_iter().map(|(path, x)| (path.clone(), x.of_input(&path))).collect();
        if let Some((_, scheme)) = inputs.iter().find(|input| input.1.runs().count() > 1) {
            return Err(
                undecidable("an input can have only one unknown run of axes").note("input", scheme)
            );
        }
        let dtypes = distinct(inputs.iter().filter_map(|input| input.1.dtype.as_ref().err()));
        let runs = distinct(inputs.iter().flat_map(|input| input.1.runs()));
        if dtypes.len() > MAX_DTYPES || runs.len() > MAX_RUNS {
            refuse!(
                UNDECIDABLE,
                "a function can have at most {MAX_DTYPES} unknown dtypes and {MAX_RUNS} unknown runs of axes"
            );
        }
        let sizes = inputs.iter().flat_map(|input| input.1.simplest().shape.dims().to_vec());
        let mut taken: Vec<Symbol> = sizes.flat_map(|size| size.symbols()).collect();
        let mut symbols = |run: &str| {
            let mut stem =
                run.strip_prefix("..").filter(|stem| stem.len() < 32).unwrap_or("size").to_owned();
            while taken.iter().any(|symbol| symbol.name().starts_with(&format!("{stem}_"))) {
                stem.push('_');
            }
            let own = (0..MAX_RANK).map(|axis| Symbol::new(&format!("{stem}_{axis}")));
            own.collect::<Result<Vec<_>, _>>().inspect(|own| taken.extend_from_slice(own))
        };
        let runs = runs
            .into_iter()
            .map(|run| Ok((run.to_owned(), symbols(run)?)))
            .collect::<Result<_>>()?;
        let dtypes = dtypes.into_iter().map(|variable| (variable.clone(), Vec::new())).collect();
        Ok(Self { inputs, outputs: Vec::new(), dtypes, requirements: Requirements::new(), runs })
    }

    /// Finds the outputs and the dtypes that give them, and returns one instance that does.
    fn vary_dtypes(&mut self, lengths: &[usize], trace: &Tracer<'_>) -> Result<Instance> {
        let mut order = DType::ALL.to_vec();
        order.sort_by_key(|dtype| (*dtype != DType::F32, !dtype.is_float()));
        let instances = lists(&order, self.dtypes.len()).into_iter();
        let instances = instances.map(|dtypes| Instance { dtypes, lengths: lengths.to_vec() });
        let outcomes =
            instances.map(|instance| Ok((trace(self.input_types(&instance)?)?, instance)));
        let (mut typed, failed): (Vec<Result<_>>, Vec<_>) = outcomes.partition(Result::is_ok);
        typed.extend(failed.into_iter().take(usize::from(typed.is_empty())));
        let mut typed = typed.into_iter().collect::<Result<Vec<_>>>()?;
        let (first, base) = typed[0].clone();
        self.requirements = first.requirements;
        for (index, port) in first.outputs.iter().enumerate() {
            let found =
                |signature: &Signature| signature.outputs.get(index).map(|port| port.ty.dtype);
            // The output has a variable's dtype if it has that at least as often as any one dtype.
            let rules = [None].into_iter().chain((0..self.dtypes.len()).map(Some));
            let holds = |rule: Option<usize>, (signature, instance): &(Signature, Instance)| {
                found(signature)
                    == Some(rule.map_or(port.ty.dtype, |variable| instance.dtypes[variable]))
            };
            let rules = rules.filter(|&rule| holds(rule, &typed[0]));
            let rule =
                rules.max_by_key(|&rule| typed.iter().filter(|x| holds(rule, x)).count()).flatten();
            let dtype =
                rule.map_or(Ok(port.ty.dtype), |variable| Err(self.dtypes[variable].0.clone()));
            self.outputs
                .push((port.name.clone(), Scheme { dtype, axes: self.entries(&port.ty, lengths) }));
            typed.retain(|entry| holds(rule, entry));
        }
        typed.retain(|(signature, instance)| self.misfit(signature, instance).is_none());
        for (variable, (_, admitted)) in self.dtypes.iter_mut().enumerate() {
            admitted.extend(
                DType::ALL
                    .iter()
                    .filter(|&&dtype| typed.iter().any(|x| x.1.dtypes[variable] == dtype)),
            );
        }
        if !typed.is_empty()
            && typed.len() != self.dtypes.iter().map(|x| x.1.len()).product::<usize>()
        {
            refuse!(
                UNDECIDABLE,
                "the function needs its unknown dtypes to be related; give those that are equal one variable"
            );
        }
        Ok(base)
    }

    /// The axes of `ty`, with a run wherever all of its symbols stand in order.
    fn entries(&self, ty: &Type, lengths: &[usize]) -> Vec<Entry> {
        let (sizes, mut entries, mut axis) = (ty.shape.dims(), Vec::new(), 0);
        while axis < sizes.len() {
            let starts = |(run, len): &(&(String, Vec<Symbol>), &usize)| {
                **len > 0
                    && sizes[axis..]
                        .iter()
                        .map(Expr::as_symbol)
                        .take(**len)
                        .eq(run.1[..**len].iter().map(Some))
            };
            let (entry, len) = match self.runs.iter().zip(lengths).find(starts) {
                Some((run, &len)) => (Entry::Run(run.0.clone()), len),
                None => (Entry::Axis(ty.names.get(axis).cloned(), sizes[axis].clone()), 1),
            };
            entries.push(entry);
            axis += len;
        }
        entries
    }

    /// Refuses the function unless it has this signature at `instance`, or exceeds the highest rank.
    fn check(&self, instance: &Instance, trace: &Tracer<'_>) -> Result<()> {
        let each = self
            .runs
            .iter()
            .zip(&instance.lengths)
            .map(|(run, len)| format!("{len} axes in {}", run.0));
        let case = each.collect::<Vec<_>>().join(" and ");
        let found = match self.input_types(instance).and_then(trace) {
            Err(error) if error.code() == RANK_TOO_HIGH => return Ok(()),
            Err(error) => {
                let refusal = undecidable("the function needs to be well typed at every rank");
                let refusal = refusal.note(format_args!("with {case}"), error.message());
                return Err(error.location().into_iter().fold(refusal, Error::at));
            }
            Ok(found) => found,
        };
        if let Some((name, ty)) = self.misfit(&found, instance) {
            let error =
                undecidable(format_args!("no one scheme gives the output {name:?} at every rank"));
            return Err(error.note(format_args!("with {case}"), ty));
        }
        if found.requirements != self.requirements {
            let error =
                undecidable("the function needs the same bounds on its sizes at every rank");
            let [one, other] = [&found.requirements, &self.requirements].map(|x| format!("[{x}]"));
            return Err(error.note(format_args!("with {case}"), one).note("with others", other));
        }
        Ok(())
    }

    /// The name and type of an output of `found` that is not as its scheme says at `instance`.
    fn misfit(&self, found: &Signature, instance: &Instance) -> Option<(String, String)> {
        if found.outputs.len() != self.outputs.len() {
            return Some((String::new(), format!("{} outputs", found.outputs.len())));
        }
        let mut pairs = found.outputs.iter().zip(&self.outputs);
        let port = pairs
            .find(|(port, output)| self.at(&output.1, instance).ok().as_ref() != Some(&port.ty))?
            .0;
        Some((port.name.clone(), port.ty.to_string()))
    }

    fn at(&self, scheme: &Scheme, instance: &Instance) -> Result<Type> {
        let dtype = |variable: &str| {
            let found = self.dtypes.iter().zip(&instance.dtypes).find(|x| x.0.0 == variable);
            found.map_or(DType::F32, |x| *x.1)
        };
        scheme.with(dtype, |variable| {
            let found = self.runs.iter().zip(&instance.lengths).find(|x| x.0.0 == variable);
            found
                .into_iter()
                .flat_map(|(run, &len)| run.1.iter().take(len).cloned().map(Expr::from))
                .collect()
        })
    }

    /// The types of the inputs at `instance`.
    pub fn input_types(&self, instance: &Instance) -> Result<Vec<Type>> {
        self.inputs.iter().map(|input| self.at(&input.1, instance)).collect()
    }

    /// The instance at which the inputs have these dtypes and ranks, if it admits one.
    pub fn instance(&self, given: &[(DType, usize)]) -> Result<Instance> {
        let pairs = || self.inputs.iter().zip(given);
        let dtypes = self.dtypes.iter().filter_map(|(variable, admitted)| {
            let (_, &(dtype, _)) =
                pairs().find(|x| x.0.1.dtype.as_ref().err() == Some(variable))?;
            admitted.iter().copied().find(|&x| x == dtype).or(admitted.first().copied())
        });
        let lengths = self.runs.iter().filter_map(|(variable, _)| {
            let (input, &(_, rank)) = pairs().find(|x| x.0.1.runs().any(|run| run == variable))?;
            Some((rank + 1).saturating_sub(input.1.axes.len()))
        });
        let instance = Instance { dtypes: dtypes.collect(), lengths: lengths.collect() };
        for ((name, scheme), &(dtype, rank)) in pairs() {
            if !self
                .at(scheme, &instance)
                .is_ok_and(|ty| (ty.dtype, ty.shape.rank()) == (dtype, rank))
            {
                let error = Error::new(
                    code::ARGUMENT_TYPE,
                    "a run needs dtypes and ranks that fit the signature",
                );
                let found = format_args!("{dtype} of rank {rank}, declared {scheme}");
                let error = error.note(format!("input {name}").trim_end(), found);
                return Err(self
                    .bounds()
                    .into_iter()
                    .fold(error, |error, bound| error.note("requires", bound)));
            }
        }
        Ok(instance)
    }

    /// Refuses `declared` unless those are the schemes of the outputs.
    pub fn check_outputs(&self, declared: &[&Scheme]) -> Result<()> {
        if declared.len() != self.outputs.len() {
            refuse!(
                OUTPUT_TYPE,
                "{} outputs are declared, but there are {}",
                declared.len(),
                self.outputs.len()
            );
        }
        match self
            .outputs
            .iter()
            .zip(declared)
            .find(|(output, scheme)| output.1 != self.expanded(scheme))
        {
            Some(((name, found), scheme)) => {
                let error = Error::new(
                    code::OUTPUT_TYPE,
                    "an output needs the type that is declared for it",
                );
                Err(error.note("declared", scheme).note(format!("output {name}").trim_end(), found))
            }
            None => Ok(()),
        }
    }

    /// `scheme`, with the dtype and the axes of the input `x` for `dtype(x)` and `shape_of(x)`.
    fn expanded(&self, scheme: &Scheme) -> Scheme {
        let input = |function: &str, text: &str| {
            let is_named = |path: &str| {
                text == format!("{function}({})", if path.is_empty() { "x" } else { path })
            };
            self.inputs.iter().find(|input| is_named(&input.0)).map(|input| &input.1)
        };
        let dtype = scheme
            .dtype
            .as_ref()
            .err()
            .and_then(|text| input("dtype", text))
            .unwrap_or(scheme)
            .dtype
            .clone();
        let axes = scheme.axes.iter().flat_map(|entry| match entry {
            Entry::Run(text) => {
                input("shape_of", text).map_or(vec![entry.clone()], |x| x.axes.clone())
            }
            Entry::Axis(..) => vec![entry.clone()],
        });
        Scheme { dtype, axes: axes.collect() }
    }

    fn bounds(&self) -> Vec<String> {
        let dtypes = self.dtypes.iter().filter(|x| x.1.len() < DType::ALL.len()).map(
            |(variable, admitted)| {
                format!(
                    "{variable} in {}",
                    Vec::from_iter(admitted.iter().map(DType::to_string)).join(", ")
                )
            },
        );
        dtypes.chain(self.requirements.iter().map(ToString::to_string)).collect()
    }
}

/// A line for each port and each requirement.
impl fmt::Display for GenericSignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.inputs.iter().map(|port| ("input", port));
        let ports = ports.chain(self.outputs.iter().map(|port| ("output", port)));
        let ports = ports.map(|(kind, (name, scheme))| (kind, &**name, scheme));
        crate::signature::write_table(f, ports, self.bounds())
    }
}

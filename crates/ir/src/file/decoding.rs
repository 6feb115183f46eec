//! From a description to its program. Nothing in it is trusted, and nothing here recurses: a region
//! comes before the function that holds it.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    mem,
    panic::Location,
    sync::Arc,
};

use lawgrad_shape::{Expr, Layout, Requirement, Requirements, Shape, Symbol};
use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Customs, MAX_RECORDS, MAX_SYMBOLS, MAX_VALUES, check_limit, invalid,
    parameters::{self, Channel},
    quoted, record,
};
use crate::{
    AxisNames, Builder, Custom, Error, Origin, Primitive, Program, Region, Result, Scope, Term,
    Type, code, refuse,
};

/// Makes a constant from the index of its block, and its layout.
type Constants<'a> = dyn Fn(usize, Layout) -> Result<HostTensor> + 'a;

/// A description whose tables have been read.
#[derive(Default)]
pub(super) struct Decoder<'a> {
    rest: &'a [u8],
    /// The number of records that are yet to be read.
    records: usize,
    texts: Vec<Arc<str>>,
    /// What the texts at some places mean.
    sizes: HashMap<usize, Expr>,
    scopes: HashMap<usize, Scope>,
    /// Those of the file, and any others that typing needs. A run checks only the program's, so its
    /// regions have no others.
    requirements: Requirements,
    symbols: BTreeSet<Symbol>,
    /// The dtype and the count of each block.
    pub(super) blocks: Vec<(DType, usize)>,
    customs: Vec<Custom>,
    blanks: HashMap<&'static str, Primitive>,
    /// Each with its share of `values`.
    regions: Vec<(Region, usize)>,
    values: usize,
}

/// `error` as the fault of a file, unless it has a code of files already.
fn blame_file(error: Error) -> Error {
    match error.code() {
        code::NOT_A_PROGRAM..=code::CUSTOM_UNKNOWN => error,
        _ => invalid(error.message()),
    }
}

fn item<'t, T>(what: &str, items: &'t [T], place: usize) -> Result<&'t T> {
    items.get(place).ok_or_else(|| invalid(format_args!("it has no {what} {place}")))
}

impl<'a> Decoder<'a> {
    pub(super) fn new(description: &'a [u8], customs: &mut Customs<'_>) -> Result<Self> {
        let mut decoder =
            Self { rest: description, blanks: parameters::blanks(), ..Self::default() };
        decoder.tables(customs).map(|()| decoder).map_err(blame_file)
    }

    fn take<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(self.rest)
            .map_err(|_| invalid("its description is malformed"))?;
        self.rest = rest;
        Ok(value)
    }

    /// A list of at most `most` items. It grows with the items that are there, not with its claim.
    fn list<T>(
        &mut self,
        (what, most): (&str, usize),
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        (0..check_limit(what, self.take()?, most)?).map(|_| item(self)).collect()
    }

    fn tables(&mut self, make: &mut Customs<'_>) -> Result<()> {
        self.records = check_limit("records", self.take()?, MAX_RECORDS)?;
        self.texts = self.list(("texts", MAX_RECORDS), |this| Ok(this.take::<&str>()?.into()))?;
        let requirements = self.list(("requirements", MAX_SYMBOLS), |this| {
            Ok(this.take::<&str>()?.parse::<Requirement>()?)
        })?;
        self.requirements = requirements.into_iter().collect();
        self.blocks = self.list(("blocks", MAX_RECORDS), |this| {
            let (dtype, count): (&str, usize) = this.take()?;
            let unknown = |_| invalid(format_args!("{} is no dtype", quoted(dtype)));
            Ok((dtype.parse().map_err(unknown)?, count))
        })?;
        self.customs = self.list(("custom operations", MAX_RECORDS), |this| {
            let (name, saved) = this.take()?;
            make(name, saved).filter(|custom| custom.name() == name).ok_or_else(|| {
                let rule = format!("loading needs the custom operation {}", quoted(name));
                Error::new(code::CUSTOM_UNKNOWN, rule + ", which `load_with` can supply")
                    .note("saved as", quoted(saved))
            })
        })?;
        Ok(())
    }

    /// Reads the functions. The last is the program, and its nodes come from `location`.
    pub(super) fn program(
        mut self,
        location: &'static Location<'static>,
        constants: &Constants<'_>,
    ) -> Result<Program> {
        let mut read = || loop {
            let before = self.values;
            let function = self.function(location, constants)?;
            if self.records > 0 {
                self.regions.push((Region::new(function)?, self.values - before));
            } else if self.rest.is_empty() {
                return Ok(function);
            } else {
                return Err(invalid("its description goes on after its last record"));
            }
        };
        read().map_err(blame_file)
    }

    fn function(
        &mut self,
        location: &'static Location<'static>,
        constants: &Constants<'_>,
    ) -> Result<Program> {
        let (builder, mut values, mut state) = (Builder::new(), Vec::new(), 0);
        self.charge(self.requirements.len())?;
        builder.require(|known| *known = mem::take(&mut self.requirements));
        loop {
            let left = self.records.checked_sub(1);
            self.records = left.ok_or_else(|| invalid("its last record does not return"))?;
            let (name, scope) = (self.word()?.1, self.scope()?);
            if *name == *record::RETURN {
                break;
            }
            state += usize::from(*name == *record::STATE);
            let results = builder.with_origin(Origin { location, scope }, || {
                self.node(&builder, &name, &values, constants)
            })?;
            builder.status()?;
            check_limit("requirements", builder.require(|known| known.len()) as u64, MAX_SYMBOLS)?;
            self.charge(results.len())?;
            values.extend(results);
        }
        let results = self.operands(&values)?;
        let ports = self.list(("outputs", MAX_VALUES), Self::port)?;
        if results.len() != state + ports.len() {
            return Err(invalid("it needs one result for each piece of state and each output"));
        }
        results[..state].iter().for_each(|&term| builder.update(term));
        for (&term, (name, ty)) in results[state..].iter().zip(ports) {
            let (found, names) = (term.ty(), ty.names.clone());
            if found != ty.clone().with_names(AxisNames::NONE) {
                let name = quoted(name);
                return Err(invalid(format_args!(
                    "output {name} is declared {ty}, but is {found}"
                )));
            }
            builder.named_output(name, names, term);
        }
        builder.in_region.set(self.records > 0);
        self.requirements = builder.require(|known| known.clone());
        builder.finish()
    }

    /// Records the node called `name`, where `values` are the results of those before.
    fn node<'b>(
        &mut self,
        builder: &'b Builder,
        name: &str,
        values: &[Term<'b>],
        constants: &Constants<'_>,
    ) -> Result<Vec<Term<'b>>> {
        let mut primitive = match name {
            record::STATE => return self.port().map(|(name, ty)| vec![builder.state(name, ty)]),
            record::INPUT => return self.port().map(|(name, ty)| vec![builder.input(name, ty)]),
            record::CONSTANT => {
                let block = self.take()?;
                item("block", &self.blocks, block)?;
                let shape = Shape::new(&self.axes([], Self::plain)?)?;
                let layout = Layout::from_parts(shape, &self.axes([], Self::plain)?, self.take()?)?;
                return Ok(vec![builder.constant(constants(block, layout)?)]);
            }
            record::CUSTOM => {
                let place = self.take()?;
                Primitive::Custom(item("custom operation", &self.customs, place)?.clone())
            }
            _ => match self.blanks.get(name) {
                Some(blank) => blank.clone(),
                None => refuse!(
                    LATER_VERSION,
                    "a saved program has the operation {}, which this release lacks",
                    quoted(name)
                ),
            },
        };
        parameters::pass(self, &mut primitive)?;
        if let Primitive::Control(control) = &mut primitive {
            for place in self.list(("regions in one operation", 2), Self::take)? {
                let (region, values) = item("region", &self.regions, place)?.clone();
                self.charge(values)?;
                control.regions.push(region);
            }
        }
        Ok(builder.apply(primitive, &self.operands(values)?).into_vec())
    }

    fn operands<'b>(&mut self, values: &[Term<'b>]) -> Result<Vec<Term<'b>>> {
        let count = check_limit("operands and results", self.take()?, MAX_VALUES)?;
        self.charge(count)?;
        (0..count).map(|_| item("earlier value", values, self.take()?).copied()).collect()
    }

    fn charge(&mut self, values: usize) -> Result<()> {
        self.values =
            check_limit("operands and results", (self.values + values) as u64, MAX_VALUES)?;
        Ok(())
    }

    fn port(&mut self) -> Result<(&'a str, Type)> {
        let (name, ty): (_, &str) = self.take()?;
        let ty: Type = ty.parse()?;
        ty.shape.dims().iter().try_for_each(|size| self.meet(size)).map(|()| (name, ty))
    }

    /// Notes the symbols of `size`.
    fn meet(&mut self, size: &Expr) -> Result<()> {
        self.symbols.extend(size.symbols());
        check_limit("symbols", self.symbols.len() as u64, MAX_SYMBOLS).map(drop)
    }

    /// A text, and its place in the table.
    fn word(&mut self) -> Result<(usize, Arc<str>)> {
        let place = self.take()?;
        Ok((place, item("text", &self.texts, place)?.clone()))
    }

    fn scope(&mut self) -> Result<Scope> {
        let (place, path) = self.word()?;
        Ok(match self.scopes.entry(place) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Scope::default().enter(&path)?).clone(),
        })
    }
}

impl Channel for Decoder<'_> {
    fn plain<T: Serialize + DeserializeOwned>(&mut self, value: &mut T) -> Result<()> {
        self.take().map(|found| *value = found)
    }

    fn text(&mut self, text: &mut Arc<str>) -> Result<()> {
        self.word().map(|found| *text = found.1)
    }

    fn size(&mut self, size: &mut Expr) -> Result<()> {
        let (place, text) = self.word()?;
        if !self.sizes.contains_key(&place) {
            let parsed = text.parse()?;
            self.meet(&parsed)?;
            self.sizes.insert(place, parsed);
        }
        *size = self.sizes[&place].clone();
        Ok(())
    }
}

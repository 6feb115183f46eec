//! From a program to its description.

use std::{collections::HashMap, hash::Hash, mem, sync::Arc};

use lawgrad_shape::{Expr, Layout};
use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    blocks, invalid,
    parameters::{self, Channel},
    record,
};
use crate::{Custom, Error, Node, Op, Primitive, Program, Region, Result, Scope, Var, code};

/// The description of `program`, its blocks, and its custom operations.
pub(super) fn encode(program: &Program) -> Result<(Vec<u8>, Vec<HostTensor>, Vec<Custom>)> {
    let mut encoder = Encoder::default();
    encoder.function(program)?;
    let (records, tables) = (mem::take(&mut encoder.bytes), mem::take(&mut encoder.tables));
    let Tables { texts, blocks, customs } = tables;
    let (customs, saved): (Vec<_>, Vec<_>) = customs.items.into_iter().unzip();
    let requirements = program.signature().requirements.iter();
    encoder.put(&encoder.records.clone())?;
    encoder.put(&texts.items)?;
    encoder.put(&Vec::from_iter(requirements.map(ToString::to_string)))?;
    encoder.put(&Vec::from_iter(blocks.items.iter().map(|x| (x.dtype().name(), x.count()))))?;
    encoder.put(&Vec::from_iter(customs.iter().map(|custom| custom.name()).zip(saved)))?;
    encoder.bytes.extend(records);
    Ok((encoder.bytes, blocks.items, customs))
}

/// Items in the order of their first use, each found by a key.
struct Table<K, T> {
    places: HashMap<K, usize>,
    items: Vec<T>,
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self { places: HashMap::new(), items: Vec::new() }
    }
}

impl<K: Hash + Eq, T> Table<K, T> {
    fn place(&mut self, key: K, make: impl FnOnce() -> Result<T>) -> Result<usize> {
        let place = *self.places.entry(key).or_insert(self.items.len());
        if place == self.items.len() {
            self.items.push(make()?);
        }
        Ok(place)
    }
}

#[derive(Default)]
struct Tables {
    texts: Table<String, String>,
    /// By where their cells lie in memory.
    blocks: Table<(usize, DType, Layout), HostTensor>,
    customs: Table<Custom, (Custom, String)>,
}

#[derive(Default)]
struct Encoder {
    bytes: Vec<u8>,
    records: usize,
    tables: Tables,
    /// The place of each among the functions.
    regions: HashMap<Region, usize>,
}

impl Encoder {
    fn put(&mut self, value: &impl Serialize) -> Result<()> {
        self.bytes = postcard::to_extend(value, mem::take(&mut self.bytes)).map_err(invalid)?;
        Ok(())
    }

    fn word(&mut self, text: &str) -> Result<()> {
        let texts = &mut self.tables.texts;
        let known = texts.places.get(text).copied();
        let place = known.map_or_else(|| texts.place(text.into(), || Ok(text.into())), Ok)?;
        self.put(&place)
    }

    fn begin(&mut self, name: &str, scope: &Scope) -> Result<()> {
        self.records += 1;
        self.word(name)?;
        self.word(scope.path().unwrap_or_default())
    }

    /// Writes the regions of `program` that are new, and then its own records.
    fn function(&mut self, program: &Program) -> Result<()> {
        let (graph, signature) = (program.graph(), program.signature());
        for region in graph.nodes().iter().flat_map(Node::regions) {
            if !self.regions.contains_key(region) {
                self.function(region)?;
                self.regions.insert(region.clone(), self.regions.len());
            }
        }
        let (mut places, mut count) = (vec![None; graph.var_count()], 0..);
        let mut arguments = program.arguments().iter().zip(signature.arguments()).enumerate();
        for node in graph.nodes() {
            if !matches!(node.op, Op::Input) {
                self.node(node, &placed(&places, &node.args))?;
                node.results().for_each(|var| places[var.index()] = count.next());
            }
            // Arguments keep their order, even if their nodes have another.
            while places[node.result().index()].is_none()
                && let Some((index, (&var, (_, port)))) = arguments.next()
            {
                let name =
                    if index < signature.state.len() { record::STATE } else { record::INPUT };
                self.begin(name, &graph.node_of(var).origin.scope)?;
                self.put(&(&port.name, port.ty.to_string()))?;
                places[var.index()] = count.next();
            }
        }
        self.begin(record::RETURN, &Scope::default())?;
        self.put(&placed(&places, program.results()))?;
        self.put(&Vec::from_iter(signature.outputs.iter().map(|x| (&x.name, x.ty.to_string()))))
    }

    fn node(&mut self, node: &Node, operands: &[usize]) -> Result<()> {
        let scope = &node.origin.scope;
        match &node.op {
            Op::Input => return Ok(()),
            Op::Constant(tensor) => {
                let (block, layout) = blocks::split(tensor)?;
                let key = (
                    block.storage().bytes().as_ptr().addr(),
                    block.dtype(),
                    block.layout().clone(),
                );
                let place = self.tables.blocks.place(key, || Ok(block))?;
                self.begin(record::CONSTANT, scope)?;
                return self.put(&(place, layout.dims(), layout.strides(), layout.offset()));
            }
            Op::Apply(Primitive::Custom(custom)) => {
                let place = self.tables.customs.place(custom.clone(), || {
                    let saved = custom.saved().ok_or_else(|| unsaved(custom, node))?;
                    Ok((custom.clone(), saved))
                })?;
                self.begin(record::CUSTOM, scope)?;
                self.put(&place)?;
            }
            Op::Apply(primitive) => {
                self.begin(primitive.name(), scope)?;
                parameters::pass(self, &mut primitive.clone())?;
                if let Primitive::Control(control) = primitive {
                    self.put(&Vec::from_iter(control.regions.iter().map(|x| self.regions[x])))?;
                }
            }
        }
        self.put(&operands)
    }
}

/// The places of `vars` among the values of their function, all of which have been written.
fn placed(places: &[Option<usize>], vars: &[Var]) -> Vec<usize> {
    vars.iter().filter_map(|var| places[var.index()]).collect()
}

fn unsaved(custom: &Custom, node: &Node) -> Error {
    let rule = format_args!("{} cannot be saved, since its `saved` gives nothing", custom.name());
    Error::new(code::CUSTOM_UNSAVED, rule).blaming(&node.origin)
}

impl Channel for Encoder {
    fn plain<T: Serialize + DeserializeOwned>(&mut self, value: &mut T) -> Result<()> {
        self.put(value)
    }

    fn text(&mut self, text: &mut Arc<str>) -> Result<()> {
        self.word(text)
    }

    fn size(&mut self, size: &mut Expr) -> Result<()> {
        self.word(&size.to_string())
    }
}

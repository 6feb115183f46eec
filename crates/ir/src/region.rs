//! A function that a primitive holds.

use std::{
    collections::BTreeSet,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use lawgrad_shape::{Expr, Symbol};

use crate::{Builder, Extent, Inlining, Node, Primitive, Program, Result, refuse};

/// A [`Program`] with no state inside another, whose symbols it shares. Two are equal only if one
/// is a clone of the other.
#[derive(Clone, Debug)]
pub struct Region(Arc<Summary>);

#[derive(Debug)]
struct Summary {
    program: Program,
    can_fail: bool,
    has_effect: bool,
    depth: usize,
    symbols: BTreeSet<Symbol>,
}

impl Region {
    /// The most regions that may lie inside each other.
    pub const MAX_DEPTH: usize = 32;

    /// `program`, with its state as its first inputs and its first outputs.
    pub fn new(mut program: Program) -> Result<Self> {
        let signature = &mut program.signature;
        signature.outputs.splice(..0, signature.state.iter().cloned());
        signature.inputs.splice(..0, signature.state.drain(..));
        program.in_region = true;
        let nodes = program.graph().nodes();
        let depth = 1 + nodes.iter().flat_map(Node::regions).map(|x| x.0.depth).max().unwrap_or(0);
        check_depth(depth)?;
        let can_fail = nodes.iter().any(|node| program.graph().can_fail(node));
        let sizes = program.argument_types().flat_map(|ty| ty.shape.dims());
        let mut symbols: BTreeSet<_> = sizes.flat_map(Expr::symbols).collect();
        nodes.iter().for_each(|node| node.add_symbols(&mut symbols));
        let has_effect = program.has_effect();
        Ok(Self(Arc::new(Summary { can_fail, has_effect, depth, symbols, program })))
    }

    /// Whether some data makes it fail.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    /// Whether running it does anything besides giving its results.
    pub fn has_effect(&self) -> bool {
        self.0.has_effect
    }

    /// The same function at the sizes that `assignment` gives.
    pub(crate) fn at(&self, assignment: &dyn Fn(&Symbol) -> Option<usize>) -> Result<Self> {
        if self.0.symbols.is_empty() {
            return Ok(self.clone());
        }
        let size = |symbol: &Symbol| {
            Ok((symbol.clone(), Expr::from(symbol.clone()).evaluate(assignment)?.into()))
        };
        let (builder, sizes) =
            (Builder::new(), self.0.symbols.iter().map(size).collect::<Result<_>>()?);
        let draft = Inlining::at(sizes).draft(&builder, self)?;
        let mut regions = builder.enclose(&[draft], Extent::Whole).0;
        builder.status().map(|()| regions.swap_remove(0))
    }

    /// The same function with its first `count` arguments as state, which its first results replace.
    pub fn with_state(&self, count: usize) -> Program {
        let mut program = self.0.program.clone();
        let signature = &mut program.signature;
        signature.state = signature.inputs.drain(..count).collect();
        signature.outputs.drain(..count);
        program
    }
}

pub(crate) fn check_depth(depth: usize) -> Result<()> {
    if depth > Region::MAX_DEPTH {
        let most = Region::MAX_DEPTH;
        refuse!(TOO_DEEP, "loops, branches and transforms can nest at most {most} deep");
    }
    Ok(())
}

impl Node {
    /// Adds the symbols of its parameters and its regions to `symbols`.
    pub(crate) fn add_symbols(&self, symbols: &mut BTreeSet<Symbol>) {
        let sizes = self.primitive().into_iter().flat_map(Primitive::sizes);
        symbols.extend(sizes.flat_map(Expr::symbols));
        symbols.extend(self.regions().iter().flat_map(|region| region.0.symbols.iter().cloned()));
    }

    /// The functions that it holds.
    pub fn regions(&self) -> &[Region] {
        match self.primitive() {
            Some(Primitive::Control(control)) => &control.regions,
            _ => &[],
        }
    }
}

impl Deref for Region {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0.program
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Region {}

impl Hash for Region {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

//! A function that a primitive holds.

use std::{
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use crate::{Node, Primitive, Program, Result, refuse};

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
        Ok(Self(Arc::new(Summary { can_fail, has_effect: program.has_effect(), depth, program })))
    }

    /// Whether some data makes it fail.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    /// Whether running it does anything besides giving its results.
    pub fn has_effect(&self) -> bool {
        self.0.has_effect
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

//! A program as a picture.
//!
//! | Module | Job |
//! | --- | --- |
//! | `function` | Which values get a wire, and what the box of an operation says |
//! | `sheet` | The boxes and frames of a program |
//! | `bundling` | One wire for many, between closed scopes |
//! | `layering`, `layout` | Their rows, and then their places |
//! | `svg` | Their sizes and their markup |

mod bundling;
mod function;
mod layering;
mod layout;
mod sheet;
mod svg;

use std::panic::Location;

use crate::{Program, Result};

/// The most boxes and wires, together, in one drawing.
pub const MAX_DRAWN: usize = 20_000;

/// The most scopes that are opened inside each other.
const MAX_OPEN: usize = 16;

/// Names a value throughout a drawing.
type Wire = usize;

/// Something that wires enter at the top and leave at the bottom.
#[derive(Default)]
struct Figure {
    kind: Kind,
    title: String,
    /// Smaller lines under the title.
    notes: Vec<String>,
    inputs: Vec<Wire>,
    /// Each with its label, which may be empty.
    outputs: Vec<(Wire, String)>,
    /// Whether the order of its inputs matters.
    ordered: bool,
    side: Side,
    /// What a frame holds, each after those that it has inputs from.
    inside: Vec<Figure>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Operation,
    /// A scope that is closed.
    Scope,
    /// A scope that is open, or one side of a branch.
    ScopeFrame,
    /// A branch or a loop.
    ControlFrame,
    /// An input or an output of a function.
    Port,
    /// Where a wire passes through a frame. It has no size.
    Pin,
    /// Stands for a wire whose source is far away.
    Tag,
}

/// How a figure is joined to the frame around it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Side {
    #[default]
    Free,
    /// It continues the frame's next input.
    Entry,
    /// The frame's next output continues it.
    Exit,
}

impl Program {
    /// An SVG picture of it, with types on the wires and each scope as one box.
    ///
    /// Error: 199 past [`MAX_DRAWN`] boxes and wires.
    #[track_caller]
    pub fn svg(&self) -> Result<String> {
        self.svg_to_depth(0)
    }

    /// As [`svg`](Self::svg), with the outermost `depth` levels of scopes open, up to 16.
    #[track_caller]
    pub fn svg_to_depth(&self, depth: usize) -> Result<String> {
        let caller = Location::caller();
        sheet::figures(self, depth.min(MAX_OPEN))
            .map(svg::document)
            .map_err(|error| error.at(caller))
    }
}

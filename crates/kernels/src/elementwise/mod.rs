//! Fused elementwise loops.
//!
//! A [`Formula`] is assembled once into [`Code`], and bound to layouts as a [`Map`]. The same code
//! is a matmul's epilogue and a reduction's prologue.

mod biased;
mod cast;
mod chain;
mod code;
mod columns;
mod formula;
pub mod functions;
mod machine;
mod reader;
mod strip;
mod walk;

use std::sync::Arc;

use lawgrad_runtime::{Chunks, Cpu};
use lawgrad_shape::{Layout, Shape};

use self::columns::Columns;
pub(crate) use self::{
    cast::first_step,
    formula::Origin,
    machine::Machine,
    walk::{STRIP, Walk},
};
pub use self::{
    code::Code,
    formula::{Cell, Formula, MAX_OUTPUTS},
    functions::Function,
};
use crate::{Error, Kernel, error::FirstError, footprint::Footprint, scratch::Scratch};

/// Elements times instructions that are worth another thread.
pub(crate) const GRAIN: usize = 24 << 10;

/// Code applied at every element of a shape. Its outputs are contiguous.
#[derive(Clone, Debug)]
pub struct Map {
    code: Arc<Code>,
    walk: Walk,
    columns: Option<Box<Columns>>,
    footprint: Footprint,
}

impl Map {
    /// Binds `code` to `shape`, which each of `inputs` must have.
    pub fn new(code: Arc<Code>, shape: &Shape, inputs: &[Layout]) -> Result<Self, Error> {
        code.formula.check_sources(None, true)?;
        let mut footprint = Footprint::default();
        let walk = code.walk(shape, inputs, &mut footprint)?;
        code.output_widths().for_each(|width| footprint.writes(width, walk.count));
        Ok(Self { columns: Columns::new(&code, &walk).map(Box::new), code, walk, footprint })
    }
}

impl Kernel for Map {
    fn run(&self, cpu: Cpu, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.footprint.check(inputs, outputs)?;
        let (code, walk) = (&*self.code, &self.walk);
        let cpu = cpu.for_work(walk.count.saturating_mul(code.cost()), GRAIN);
        let step = walk.count.div_ceil(cpu.threads()).next_multiple_of(64);
        let parts = code.split(outputs, |output, width| Chunks::new(output, step * width));
        let first_error = FirstError::default();
        cpu.for_each_part(parts, |part, mut outputs| {
            let range = part * step..walk.count.min((part + 1) * step);
            if let Some(columns) = &self.columns {
                return columns.run(cpu, walk, inputs, range, outputs[0]);
            }
            let outcome = Scratch::with(Machine::room(code, walk), |mut scratch| {
                Machine::new(cpu, code, walk, inputs, &mut scratch).run(range, &[], &mut outputs)
            });
            first_error.record(part, outcome);
        });
        first_error.into_result()
    }
}

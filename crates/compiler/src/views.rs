//! Each value as a layout over the buffer of a *root*: a value that some node really computes.
//!
//! Reshapes, permutations, broadcasts and slices only change the layout, so they cost nothing when a
//! plan runs.

use lawgrad_ir::{Elementwise, Primitive, Program, Result, Var, refuse};
use lawgrad_shape::{Expr, Integer, Layout, Shape};

pub(crate) struct Views(Vec<Option<(Var, Layout<Expr>)>>);

impl Views {
    /// The first inputs have these `layouts`, and all other roots are contiguous.
    pub(crate) fn of(program: &Program, layouts: &[Layout]) -> Result<Self> {
        let mut views = Self(vec![None; program.graph().var_count()]);
        let inputs = &program.arguments()[program.signature().state.len()..];
        for (&var, layout) in inputs.iter().zip(layouts) {
            if program.graph().ty(var).shape != layout.shape().to_symbolic() {
                refuse!(ARGUMENT_TYPE, "a layout needs the shape of its input");
            }
            views.0[var.index()] = Some((var, layout.to_symbolic()));
        }
        for node in program.graph().nodes() {
            let (Some(primitive), &[operand]) = (node.primitive(), &node.args[..]) else {
                continue;
            };
            if !primitive.is_view() {
                continue;
            }
            let root = views.root(operand);
            let layout = views.layout(program, operand).and_then(|layout| primitive.view(&layout));
            let layout = layout.map_err(|error| error.blaming(&node.origin))?;
            views.0[node.result().index()] = layout.map(|layout| (root, layout));
        }
        Ok(views)
    }

    pub(crate) fn root(&self, var: Var) -> Var {
        self.0[var.index()].as_ref().map_or(var, |view| view.0)
    }

    pub(crate) fn layout(&self, program: &Program, var: Var) -> Result<Layout<Expr>> {
        match &self.0[var.index()] {
            Some((_, layout)) => Ok(layout.clone()),
            None => Ok(Layout::contiguous(program.graph().ty(var).shape.clone())?),
        }
    }

    /// Whether `var` has its root's shape and elements.
    pub(crate) fn is_root_itself(&self, program: &Program, var: Var) -> bool {
        let view = self.0[var.index()].as_ref();
        view.is_none_or(|(root, layout)| is_whole(layout, &program.graph().ty(*root).shape))
    }
}

/// What the new state and the outputs are views of. An output may give its elements another dtype, so
/// its bitcast costs nothing.
pub(crate) fn results(program: &Program) -> impl Iterator<Item = Var> {
    program.results().iter().enumerate().map(|(index, &var)| {
        let node = program.graph().node_of(var);
        let is_bitcast =
            matches!(node.primitive(), Some(Primitive::Elementwise(Elementwise::Bitcast(_))));
        if is_bitcast && index >= program.signature().state.len() { node.args[0] } else { var }
    })
}

/// Whether `layout` is all of a contiguous buffer of `shape`, in that shape and order.
pub(crate) fn is_whole(layout: &Layout<Expr>, shape: &Shape<Expr>) -> bool {
    layout.shape() == shape && layout.offset().is_zero() && layout.is_contiguous()
}

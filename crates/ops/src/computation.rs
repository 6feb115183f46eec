//! Computes what one call on tensors has recorded.

use lawgrad_cpu::Executable;
use lawgrad_ir::{Builder, Graph, Primitive, Result, Term};
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::interpreter::Interpreter;

/// From this many elements on, fusing a few operations saves more than compiling them costs.
const WORTH_COMPILING: usize = 32 << 10;

/// The data of `terms`, which are all that `builder` was used for.
pub(crate) fn compute(builder: &Builder, terms: &[Term<'_>]) -> Result<SmallVec<[HostTensor; 1]>> {
    builder.status()?;
    let is_large = |graph: &Graph, var| {
        graph.ty(var).shape.evaluate(|_| None).is_ok_and(|x| x.count() >= WORTH_COMPILING)
    };
    let fusible = {
        let graph = builder.graph();
        let passes = graph.nodes().iter().filter(|node| {
            matches!(
                node.primitive(),
                Some(Primitive::Elementwise(_) | Primitive::Reduce(..) | Primitive::Matmul)
            ) && node.args.iter().any(|&var| is_large(&graph, var))
        });
        passes.count() > 1
    };
    if !fusible {
        let interpreter = Interpreter::default();
        return terms.iter().map(|&term| Ok(interpreter.tensor(term)?.0)).collect();
    }
    terms.iter().for_each(|&term| builder.output("", term));
    let mut results = Vec::new();
    Executable::compile(&builder.finish()?)?.run(&mut results)?;
    Ok(results.into())
}

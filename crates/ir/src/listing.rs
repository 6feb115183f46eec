//! A program as text.

use std::fmt;

use crate::{Op, Program, Var};

/// The signature, and then a line for each node. Scopes and regions are indented blocks, and a
/// region numbers its values afresh.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\ngiven {}", self.signature, list(&self.arguments))?;
        self.write_body(f, 0, &[])
    }
}

fn list(vars: &[Var]) -> String {
    vars.iter().map(Var::to_string).collect::<Vec<_>>().join(", ")
}

fn line(f: &mut fmt::Formatter<'_>, depth: usize, text: fmt::Arguments<'_>) -> fmt::Result {
    write!(f, "\n{:1$}{text}", "", 2 * depth)
}

impl Program {
    fn typed(&self, vars: impl Iterator<Item = Var>) -> String {
        vars.map(|var| format!("{var}: {}", self.graph.ty(var))).collect::<Vec<_>>().join(", ")
    }

    /// Its nodes and its results, `depth` blocks in, where the scopes in `outer` are open already.
    fn write_body(&self, f: &mut fmt::Formatter<'_>, depth: usize, outer: &[&str]) -> fmt::Result {
        let mut open: Vec<&str> = Vec::new();
        for node in self.graph.nodes() {
            let op = match &node.op {
                Op::Input => continue,
                Op::Constant(_) => "constant".to_owned(),
                Op::Apply(primitive) => format!("{primitive} {}", list(&node.args)),
            };
            let all: Vec<_> = node.origin.scope.names().collect();
            let names = all.strip_prefix(outer).unwrap_or_default();
            open.truncate(open.iter().zip(names).take_while(|(a, b)| a == b).count());
            for name in &names[open.len()..] {
                line(f, depth + open.len(), format_args!("{}:", name.escape_debug()))?;
                open.push(name);
            }
            let depth = depth + open.len();
            line(f, depth, format_args!("{} = {}", self.typed(node.results()), op.trim_end()))?;
            for region in node.regions() {
                let arguments = region.typed(region.arguments.iter().copied());
                line(f, depth + 1, format_args!("{}", format!("given {arguments}").trim_end()))?;
                region.write_body(f, depth + 2, &all)?;
            }
        }
        line(f, depth, format_args!("return {}", list(&self.results)))
    }
}

//! A file of version 1 that has every primitive of that version. Neither it nor its results may
//! ever change.

use std::collections::BTreeSet;

use lawgrad_ops::{
    Device, KernelInput, KernelOutput, Named, Operation, Program, Result, Tensor, Type, ir,
};

const FILE: &[u8] = include_bytes!("version1.lawgrad");

/// Multiplies f32s.
pub(crate) struct Scale(pub(crate) f32);

impl Operation for Scale {
    fn name(&self) -> &'static str {
        "scale"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.iter().take(1).cloned().collect())
    }

    fn run(&self, inputs: &[KernelInput<'_>], outputs: &mut [KernelOutput<'_>]) -> Result<()> {
        let pairs = outputs[0].values::<f32>()?.iter_mut().zip(inputs[0].values::<f32>()?);
        pairs.for_each(|(y, x)| *y = x * self.0);
        Ok(())
    }

    fn saved(&self) -> Option<String> {
        self.0.is_finite().then(|| self.0.to_string())
    }
}

pub(crate) fn customs(name: &str, saved: &str) -> Option<ir::Custom> {
    (name == "scale").then_some(Scale(saved.parse().ok()?).into_primitive())
}

/// Its signature, and a line for each piece of state and each output after one run.
pub(crate) fn results(program: &Program) -> Result<String> {
    let x = Tensor::from_array([[0.5f32, 0.25, 0.75, 0.125], [0.3, 0.9, 0.6, 0.1]])?;
    let mut state = Named::from([("steps".to_owned(), Tensor::from_array(41i64)?)]);
    let outputs =
        program.compile(Device::Cpu)?.run_mut(&mut state, &Named::from([("x".to_owned(), x)]))?;
    let mut text = format!("{}\n\n", program.signature());
    for (name, tensor) in state.iter().chain(&outputs) {
        let cells = Vec::from_iter(tensor.to_host()?.scalars().map(|cell| cell.to_string()));
        text += &format!("{name} = {}\n", cells.join(" "));
    }
    Ok(text)
}

pub(crate) fn names(program: &ir::Program) -> BTreeSet<&'static str> {
    let nodes = program.graph().nodes();
    let inner = nodes.iter().flat_map(|node| node.regions()).flat_map(|region| names(region));
    nodes.iter().filter_map(|node| Some(node.primitive()?.name())).chain(inner).collect()
}

#[test]
fn it_loads_and_gives_its_results() -> Result<()> {
    let program = Program::from_bytes_with(FILE, customs)?;
    assert_eq!(names(&program).len(), 152);
    assert!(program.to_string().contains("\nouter:\n  inner:\n"));
    let (found, pinned) = (results(&program)?, include_str!("version1.txt"));
    found.lines().zip(pinned.lines()).for_each(|(found, pinned)| assert_eq!(found, pinned));
    assert_eq!(found.lines().count(), pinned.lines().count());
    Ok(())
}

#[test]
fn it_is_saved_as_it_was() -> Result<()> {
    assert!(Program::from_bytes_with(FILE, customs)?.to_bytes()? == FILE);
    Ok(())
}

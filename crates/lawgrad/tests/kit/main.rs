//! The training kit against PyTorch, whose results `benches/peers/kit.py` wrote, and checkpoints.

mod layers;
mod optimizers;
mod resuming;

use lawgrad::{Result, io::Archive, prelude::*};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

/// The entries of one part of a case, under their own keys.
fn part(case: &str, part: &str) -> Result<Archive> {
    let prefix = format!("{case}/{part}/");
    let all = Archive::open(format!("{DATA}/kit.safetensors"))?;
    all.retain(|name| name.starts_with(&prefix)).rename(|name| name[prefix.len()..].to_owned())
}

/// Asserts that each entry of a part is the leaf of its path in `found`, to within `tolerance` of the
/// entry's greatest magnitude. Returns how many there are.
fn compare(case: &str, name: &str, found: &impl Tree<Tensor>, tolerance: f64) -> Result<usize> {
    let (expected, found) = (part(case, name)?.tensors()?, found.leaves());
    for (path, expected) in &expected {
        let found = found.iter().find(|entry| entry.path == *path).expect(path).leaf;
        assert_eq!(found.shape(), expected.shape(), "{case}/{name}/{path}");
        let (error, scale) = eager(&(found, expected), |(x, y)| {
            let (x, y) = (x.cast(DType::F64), y.cast(DType::F64));
            ((x - y).abs().max(..), y.abs().max(..))
        })?;
        let close = error.item::<f64>()? <= tolerance * scale.item::<f64>()?;
        assert!(close, "{case}/{name}/{path} is\n{found}\nand not\n{expected}");
    }
    Ok(expected.len())
}

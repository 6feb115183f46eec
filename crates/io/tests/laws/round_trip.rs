//! What is saved is what is loaded.

use std::collections::BTreeMap;

use lawgrad_io::{Archive, code, load, load_tensor, resume, save, save_checkpoint};
use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq};
use lawgrad_ops::{DType, HostTensor, Tensor, Tree, ty};
use lawgrad_tensor_core::Storage;

use crate::formats;

pub(crate) fn laws() -> Vec<Law> {
    vec![
        Law::sampled(
            "file_round_trip",
            "A tree that is saved and loaded has the same dtypes, shapes and bits, in every format \
             and whatever its strides.",
            file_round_trip,
        )
        .share(0.25),
        Law::sampled(
            "load_lists_faults",
            "A load that does not fit is error 225, which names each missing, extra and misshapen \
             entry and no other.",
            load_lists_faults,
        )
        .share(0.25),
    ]
}

/// Any bits, seen through a permutation and perhaps a reversal or a broadcast.
fn tensor(source: &mut Source, dtypes: &[DType]) -> Check<Tensor> {
    let (dtype, shape) = (source.pick(dtypes), source.shape(4, 200, &[]));
    let most = if dtype == DType::Bool { 1 } else { u8::MAX };
    let bytes = source.fill(shape.iter().product::<usize>() * dtype.size(), |x| x.int(0..=most));
    let host = HostTensor::from_storage(&shape, Storage::from_bytes(dtype, &bytes)?)?;
    let axes = Vec::from_iter(source.permutation(shape.len()).into_iter().map(|x| x as isize));
    let tensor = Tensor::from(host).permute(axes)?;
    Ok(match source.int(0..=2) {
        0 => tensor,
        1 => tensor.flip(..)?,
        _ => tensor.broadcast_to([&[2], tensor.shape()].concat())?,
    })
}

fn file_round_trip(source: &mut Source) -> Check {
    let (folder, (name, options)) = (tempfile::tempdir()?, source.pick(&formats()));
    let in_numpy = Vec::from_iter(DType::ALL.into_iter().filter(|&dtype| dtype != DType::BF16));
    let dtypes = if name.ends_with("npz") { &in_numpy[..] } else { &DType::ALL };
    let mut tree = BTreeMap::new();
    for key in source.vec(0..=5, |x| x.pick(&["w", "a.b", "0", "größe", "x/y", "a \"b\"", "k.npy"]))
    {
        tree.insert(key, (tensor(source, dtypes)?, vec![tensor(source, dtypes)?]));
    }
    source.note("name, tree", (name, &tree));
    let path = folder.path().join(name);
    options.write(&path, &tree)?;
    ensure_eq!(load(&path, &tree.types())?, tree);
    ensure_eq!(Archive::open(&path)?.unmapped().load(&tree)?, tree);

    let (path, mut state) = (folder.path().join("checkpoint"), tree.clone());
    for leaf in state.leaves_mut() {
        *leaf = leaf.zeros_like()?;
    }
    ensure!(!resume(&path, &mut state)?);
    save_checkpoint(&path, &tree)?;
    ensure!(resume(&path, &mut state)?);
    ensure_eq!(state, tree);

    let (path, single) = (folder.path().join("a.npy"), tensor(source, &in_numpy)?);
    save(&path, &single)?;
    ensure_eq!([load_tensor(&path)?, load(&path, &single.ty())?], [single.clone(), single]);
    Ok(())
}

fn load_lists_faults(source: &mut Source) -> Check {
    let kinds = ["", "missing", "extra", "misshapen"];
    let plan = source.vec(0..=12, |source| source.pick(&kinds));
    source.note("plan", &plan);
    let (mut stored, mut wanted) = (BTreeMap::new(), BTreeMap::new());
    for (index, &kind) in plan.iter().enumerate() {
        let types = match kind {
            "misshapen" => ["f32[3, 2]", "f32[6]", "f16[2, 3]", "i32[2, n]"],
            _ => ["f32[2, 3]", "f32[m, 3]", "f32[2, n]", "f32[m, n]"],
        };
        if kind != "missing" {
            stored.insert(format!("key{index}"), Tensor::zeros(DType::F32, [2, 3])?);
        }
        if kind != "extra" {
            wanted.insert(format!("key{index}"), ty(source.pick(&types))?);
        }
    }
    let (folder, (name, options)) = (tempfile::tempdir()?, source.pick(&formats()));
    options.write(folder.path().join(name), &stored)?;
    let outcome = load(folder.path().join(name), &wanted);
    ensure!(outcome.as_ref().err().is_none_or(|error| error.code() == code::ENTRIES));
    let report = outcome.err().map(|error| error.to_string()).unwrap_or_default();
    for (index, kind) in plan.into_iter().enumerate() {
        let line = report.lines().find(|line| line.contains(&format!(" key{index}:")));
        ensure_eq!(line.and_then(|x| x.split_whitespace().next()).unwrap_or(""), kind, "{report}");
    }
    Ok(())
}

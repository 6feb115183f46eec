//! Files as Python wrote them (`benches/peers/files.py samples`), as checkpoints come, and as they
//! go wrong.

use std::{collections::BTreeMap, fs, path::Path};

use lawgrad_io::{Archive, Floats, Save, code, load, load_tensor, resume, save, save_checkpoint};
use lawgrad_ops::{DType, Result, Tensor, ty};
use tempfile::tempdir;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn sample(name: &str) -> Result<Archive> {
    Archive::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name))
}

fn counting(dtype: DType) -> Result<Tensor> {
    Tensor::arange(DType::I64, 24)?.reshape([2, 3, 4])?.cast(dtype)
}

fn floats<const N: usize>(entries: [(&str, f32); N]) -> BTreeMap<&str, Tensor> {
    entries.map(|(name, x)| (name, Tensor::from_array([x]).unwrap())).into()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, code: u16, words: &[&str]) {
    let error = outcome.err().expect("it was not refused");
    let text = error.to_string();
    assert!(error.code() == code && words.iter().all(|word| text.contains(word)), "{text}");
    assert_eq!(error.location().map(|at| at.file()), Some(file!()), "{text}");
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let dict = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(dict.len() as u16).to_le_bytes()[..], dict.as_bytes(), data].concat()
}

fn read(bytes: &[u8]) -> Result<Tensor> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("blob"), bytes).unwrap();
    load_tensor(folder.path().join("blob"))
}

#[test]
fn every_dtype_order_and_byte_order_from_python_is_read() -> Outcome {
    let names = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "bf16", "f4", "f8"];
    for file in ["dtypes.safetensors", "dtypes.npz", "fortran_big_endian.npz"] {
        let mut expected = BTreeMap::new();
        expected.insert("scalar".to_owned(), Tensor::from_array(7.5f32)?);
        expected.insert("empty".to_owned(), Tensor::zeros(DType::I64, [0, 3])?);
        for (name, dtype) in names.into_iter().zip(DType::ALL) {
            if dtype != DType::BF16 || file.ends_with("safetensors") {
                expected.insert(name.to_owned(), counting(dtype)?);
            }
        }
        assert_eq!(sample(file)?.tensors()?, expected, "{file}");
    }
    for version in 1..=3 {
        assert_eq!(sample(&format!("version_{version}.npy"))?.get("")?, counting(DType::I32)?);
    }
    let archive = sample("dtypes.safetensors")?;
    assert_eq!(archive.metadata()["note"], "from Python");
    assert_eq!(archive.ty("bf16")?, ty("bf16[2, 3, 4]")?);
    assert_eq!(Vec::from_iter(sample("finder.npz")?.names()), ["f4"]);
    assert_eq!(read(&npy(">i4", "(1L, 1L)", &[0, 0, 1, 2]))?, Tensor::from_array([[258]])?);
    Ok(())
}

#[test]
fn a_foreign_dtype_is_refused_only_when_it_is_asked_for() -> Outcome {
    let archive = sample("foreign.npz")?;
    assert_eq!(archive.get("arr_0")?, counting(DType::F32)?);
    for (name, dtype) in [
        ("text", "<U2"),
        ("objects", "pickled"),
        ("complex", "<c8"),
        ("dates", "M8[ns]"),
        ("records", "as records"),
    ] {
        assert_refused(archive.get(name), code::DTYPE, &["foreign.npz", name, dtype]);
    }
    let archive = sample("foreign.safetensors")?;
    assert_refused(archive.get("f8"), code::DTYPE, &["F8_E4M3"]);
    let wanted = BTreeMap::from([("f4", counting(DType::F32)?)]);
    assert_refused(archive.load(&wanted), code::ENTRIES, &["extra", "f8"]);
    assert_eq!(archive.ignore_extra().load(&wanted)?, wanted);
    Ok(())
}

#[test]
fn unaligned_safetensors_are_read() -> Outcome {
    let data = [1.5f32.to_le_bytes(), (-2f32).to_le_bytes()].concat();
    for padding in 0..8 {
        let header = r#"{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#;
        let file = safetensors(&format!("{header}{}", " ".repeat(padding)), &data);
        assert_eq!(read(&file)?.to_vec::<f32>()?, [1.5, -2.0]);
    }
    Ok(())
}

#[test]
fn a_mapped_tensor_is_not_copied_and_outlives_its_file() -> Outcome {
    let (folder, old) = (tempdir()?, counting(DType::BF16)?);
    let path = folder.path().join("w.safetensors");
    save(&path, &old)?;
    let archive = Archive::open(&path)?.floats(Floats::AsStored);
    let address = |x: &Tensor| x.to_host().unwrap().storage().bytes().as_ptr();
    let mapped = archive.load(&ty("f32[2, 3, 4]")?)?;
    assert_eq!(address(&mapped), address(&archive.get("")?));
    assert_ne!(address(&mapped), address(&archive.clone().unmapped().get("")?));
    assert_eq!(archive.floats(Floats::Cast).load(&ty("f32[a, b, c]")?)?, counting(DType::F32)?);

    let mut written = mapped.to_host()?;
    written.set([0, 0, 0], lawgrad_ops::bf16::ONE)?;
    assert_eq!(load_tensor(&path)?, old);
    save(&path, &mapped.flip(0)?)?;
    assert_eq!([mapped, load_tensor(&path)?], [old.clone(), old.flip(0)?]);
    Ok(())
}

#[test]
fn checkpoint_variants_load() -> Outcome {
    let folder = tempdir()?;
    let stored = floats([("bert.norm.gamma", 1.0), ("bert.table", 2.0), ("cls.bias", 3.0)]);
    save(folder.path().join("weights.safetensors"), &stored)?;
    let wanted = floats([("norm.weight", 1.0), ("table", 2.0), ("head", 2.0)]);
    let archive = Archive::open(&folder)?;
    let renamed = archive
        .clone()
        .retain(|name| !name.starts_with("cls."))
        .rename(|name| name.trim_start_matches("bert.").replace("gamma", "weight"))?
        .fallback("head", "table")
        .fallback("norm.weight", "table");
    let loaded = renamed.unmapped().load(&wanted)?;
    let address = |name| loaded[name].to_host().unwrap().storage().bytes().as_ptr();
    assert_eq!((&loaded, address("head")), (&wanted, address("table")));
    let clash = archive.rename(|name| name[..3].to_owned());
    assert_refused(clash, code::NAME, &["bert.norm.gamma", "bert.table"]);
    Ok(())
}

#[test]
fn the_index_decides_between_shards() -> Outcome {
    let folder = tempdir()?;
    let at = |name: &str| folder.path().join(name);
    save(at("a.safetensors"), &floats([("w", 1.0), ("x", 3.0), ("unlisted", 0.0)]))?;
    save(at("b.safetensors"), &floats([("w", 2.0)]))?;
    assert_refused(Archive::open(&folder), code::UNKNOWN_FORMAT, &["a.safetensors, b.safet"]);
    let with = |start: &str, shard: &str| {
        let index = format!(r#"{start}{{"weight_map": {{"w": "b.safetensors", "x": {shard}}}}}"#);
        fs::write(at("model.safetensors.index.json"), index).unwrap();
        load(&folder, &floats([("w", 0.0), ("x", 0.0)]))
    };
    for start in ["", "\u{feff}", "\r\n"] {
        assert_eq!(with(start, r#""a.safetensors""#)?, floats([("w", 2.0), ("x", 3.0)]));
    }
    assert_refused(with("", r#""c.safetensors""#), code::SHARD, &["c.safetensors", "missing"]);
    assert_refused(with("", r#""b.safetensors""#), code::SHARD, &["\"x\"", "lacks"]);
    for shard in [r#""../a.safetensors""#, "7"] {
        assert_refused(with("", shard), code::MALFORMED, &["not a file in its folder"]);
    }
    Ok(())
}

#[test]
fn a_claim_beyond_the_file_is_refused_before_it_is_allocated() {
    let header = r#"{"w":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}}"#;
    assert_refused(read(&safetensors(header, &[0; 4])), code::TRUNCATED, &["blob", "only 4", " w"]);
    assert_refused(read(&[&[0xff; 8][..], b"{}"].concat()), code::TRUNCATED, &["its header"]);
    let huge = npy("<f8", "(1000000, 1000000)", &[0; 8]);
    assert_refused(read(&huge), code::TRUNCATED, &["8000000000000 bytes"]);
    assert_refused(read(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), code::TRUNCATED, &["header"]);
    assert_refused(read(&npy("<f8", "(4294967296, 4294967296)", &[])), 2, &["blob"]);
    assert_refused(read(&npy("<f8", &format!("({})", "1, ".repeat(17)), &[0; 8])), 1, &["blob"]);
    for shape in ["(-1,)", "(1.5,)", "None", &"(".repeat(5000)] {
        assert_refused(read(&npy("<f8", shape, &[0; 8])), code::MALFORMED, &["whole numbers"]);
    }
    assert_refused(read(&npy("|u1", "(1,)", &[0; 3])), code::MALFORMED, &["followed by 2"]);
    assert_refused(read(&npy("|b1", "(1,)", &[2])), code::MALFORMED, &["neither 0 nor 1"]);
}

#[test]
fn what_is_mistaken_for_weights_is_explained() -> Outcome {
    for (bytes, advice) in [
        (&b"version https://git-lfs.github.com/spec/v1\noid sha256:00"[..], "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03more", "gzip"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "pickle"),
        (b"GGUF\x03\x00\x00\x00\x00\x00\x00\x00", "GGUF"),
        (b"1.0,2.0,3.0\n", "is not safetensors"),
    ] {
        assert_refused(read(bytes), code::UNKNOWN_FORMAT, &["blob", advice]);
    }
    assert_refused(sample("pickled.bin"), code::UNKNOWN_FORMAT, &["save_file"]);
    assert_refused(sample("absent.npy"), code::SYSTEM, &["absent.npy"]);
    assert_refused(Archive::open(tempdir()?), code::UNKNOWN_FORMAT, &["no safetensors"]);
    Ok(())
}

#[test]
fn a_refused_save_leaves_the_old_file_and_nothing_else() -> Outcome {
    let (folder, old) = (tempdir()?, floats([("a", 1.0), ("b", 2.0)]));
    let at = |name: &str| folder.path().join(name);
    save(at("a.npz"), &old)?;
    let half = (counting(DType::F32)?, counting(DType::BF16)?);
    assert_refused(save(at("a.npz"), &half), code::DTYPE, &["bf16"]);
    assert_refused(save(at("a.npy"), &old), code::UNSUITED, &["one tensor"]);
    assert_refused(save(at("a.bin"), &old), code::UNKNOWN_FORMAT, &[".npz"]);
    assert_refused(save(at("a.npz/b.npz"), &old), code::SYSTEM, &["b.npz"]);
    assert_refused(Save::new().metadata("k", "v").write(at("a.npz"), &old), code::UNSUITED, &[]);
    let path = at("a.safetensors");
    assert_refused(Save::new().shard_bytes(9).write(&path, &old), code::UNSUITED, &["index"]);
    assert_refused(save(&path, &floats([("__metadata__", 1.0)])), code::NAME, &[]);
    let twins = BTreeMap::from([("a", floats([("b.c", 1.0)])), ("a.b", floats([("c", 2.0)]))]);
    assert_refused(save(&path, &twins), code::NAME, &["a.b.c"]);
    let endless = Tensor::from_array(1f64)?.broadcast_to([1usize << 62])?;
    assert_refused(save(&path, &endless), code::UNSUITED, &[]);
    assert_eq!((load(at("a.npz"), &old)?, fs::read_dir(&folder)?.count()), (old, 1));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_saved_file_has_ordinary_permissions_or_those_of_the_old_one() -> Outcome {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempdir()?;
    let (plain, path) = (folder.path().join("plain"), folder.path().join("new/folder/a.npy"));
    fs::write(&plain, "")?;
    save(&path, &counting(DType::U8)?)?;
    assert_eq!(fs::metadata(&path)?.permissions(), fs::metadata(plain)?.permissions());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640))?;
    save(&path, &counting(DType::U8)?)?;
    assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o640);
    Ok(())
}

#[test]
fn only_a_whole_checkpoint_of_this_model_is_resumed() -> Outcome {
    let (folder, saved) = (tempdir()?, floats([("a", 1.0), ("b", 2.0)]));
    let (path, mut state) =
        (folder.path().join("run.safetensors"), floats([("a", 0.0), ("b", 0.0)]));
    save(&path, &saved)?;
    assert_refused(resume(&path, &mut state), code::NOT_A_CHECKPOINT, &["with load"]);
    Save::new().metadata("lawgrad.checkpoint", "2").write(&path, &saved)?;
    assert_refused(resume(&path, &mut state), code::NOT_A_CHECKPOINT, &["version 2"]);

    let [dead, alive] =
        ["dead00", "alive0"].map(|x| path.with_file_name(format!(".run.safetensors.{x}.partial")));
    let writer = fs::File::create(&dead).and_then(|_| fs::File::create(&alive))?;
    writer.lock()?;
    save_checkpoint(&path, &saved)?;
    assert!(!dead.exists() && alive.exists());

    assert_refused(resume(&path, &mut floats([("a", 0.0)])), code::ENTRIES, &["extra"]);
    let mut bytes = fs::read(&path)?;
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&path, bytes)?;
    assert_refused(resume(&path, &mut state), code::CHECKSUM, &["run.safetensors"]);
    assert_eq!(state, floats([("a", 0.0), ("b", 0.0)]));
    Ok(())
}

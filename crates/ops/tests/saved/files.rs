//! What a file keeps, and what a loader refuses.

use std::{fs, path::PathBuf};

use lawgrad_ops::{
    DType, Device, Named, Program, Result, Tensor, Value, cond, custom, custom_vjp,
    ir::{Builder, Control, ControlKind, Primitive, Region, file},
    scope, trace, ty,
};
use lawgrad_shape::Window;

use crate::version1::{Scale, customs};

fn folder(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = fs::remove_dir_all(&folder);
    folder
}

fn lone(tensor: Tensor) -> Named<Tensor> {
    Named::from([(String::new(), tensor)])
}

fn refusal(bytes: &[u8]) -> u16 {
    Program::from_bytes(bytes).unwrap_err().code()
}

/// A file with right lengths and checksums.
fn framed(description: &[u8], elements: &[u8]) -> Vec<u8> {
    let lengths = [description, elements].map(|part| (part.len() as u64).to_le_bytes());
    let head = [b"\x89lawgrad\x01\0\0\0", lengths.as_flattened(), description].concat();
    let sum = |part| crc32fast::hash(part).to_le_bytes();
    [&head[..], &sum(&head), elements, &sum(elements)].concat()
}

/// The description and the elements of `program`.
fn parts(program: &Program) -> (Vec<u8>, Vec<u8>) {
    let bytes = program.to_bytes().unwrap();
    let len = u64::from_le_bytes(bytes[12..20].try_into().unwrap()) as usize;
    (bytes[28..][..len].into(), bytes[32 + len..bytes.len() - 4].into())
}

/// The file of `program` with the last `old` in its description replaced.
fn edited(program: &Program, old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut description, elements) = parts(program);
    let at = description.windows(old.len()).rposition(|bytes| bytes == old).unwrap();
    description.splice(at..at + old.len(), new.iter().copied());
    framed(&description, &elements)
}

#[test]
fn a_file_is_replaced_whole_or_not_at_all() -> Result<()> {
    let path = folder("replaced").join("deep/model.lawgrad");
    let scaled = |factor| trace(ty("f32[n]")?, |x| custom::<1>(Scale(factor), &[x])[0]);
    scaled(2.0)?.program().save(&path)?;
    fs::write(path.with_file_name(".model.lawgrad.killed.partial"), "").unwrap();
    scaled(3.0)?.program().save(&path)?;
    let error = scaled(f32::NAN)?.program().save(&path).unwrap_err();
    assert!(error.code() == 197 && error.message().starts_with("scale cannot be saved"));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);

    let program = Program::load_with(&path, customs)?.compile(Device::Cpu)?;
    assert_eq!(program.run(&lone(Tensor::from_array([2f32])?))?[""].item::<f32>()?, 6.0);
    let error = Program::load(&path).unwrap_err();
    assert!(error.code() == 198 && error.to_string().contains("\"scale\""), "{error}");
    assert!(error.to_string().contains("model.lawgrad"), "{error}");
    for path in [path.with_file_name("missing"), path.with_file_name("")] {
        assert_eq!(Program::load(path).unwrap_err().code(), 220);
    }
    assert_eq!(scaled(1.0)?.program().save(path.with_file_name("")).unwrap_err().code(), 220);
    Ok(())
}

#[test]
fn loaded_nodes_blame_the_line_that_loaded_them() -> Result<()> {
    let bytes = trace(ty("i32[]")?, |x| scope("ratio", || 7 / x))?.program().to_bytes()?;
    let (loaded, line) = (Program::from_bytes(&bytes)?, line!());
    let error = loaded.compile(Device::Cpu)?.run(&lone(Tensor::from_array(0)?)).unwrap_err();
    assert_eq!(error.location().map(|at| (at.file(), at.line())), Some((file!(), line)));
    assert!(error.code() == 109 && error.to_string().contains("ratio"), "{error}");
    Ok(())
}

#[test]
fn elements_are_written_once() -> Result<()> {
    let weight = Tensor::arange(DType::F32, 1 << 16)?.reshape([256, 256])?;
    let held = |views: &[Tensor]| -> Result<usize> {
        let traced = trace(ty("f32[]")?, |x| Vec::from_iter(views.iter().map(|view| x * view)))?;
        Ok(parts(traced.program()).1.len())
    };
    assert_eq!(held(&[weight.clone(), weight.t()?, weight.flip(0)?, weight.clone()])?, 4 << 16);
    assert_eq!(held(&[weight.select(1, 5)?.broadcast_to([1usize << 40, 256])?])?, 4 * 256);
    assert_eq!(held(&[weight.narrow(0, 7, 2)?])?, 4 * 512);
    Ok(())
}

#[test]
fn a_wrong_frame_is_refused() -> Result<()> {
    let bytes = trace(ty("f32[]")?, Value::exp)?.program().to_bytes()?;
    assert_eq!([&b""[..], b"PK\x03\x04 not a program"].map(refusal), [192; 2]);
    assert_eq!(refusal(&[&bytes[..8], &2u32.to_le_bytes()].concat()), 193);
    assert_eq!(refusal(&[&bytes[..], &[0]].concat()), 194);
    assert_eq!(refusal(&[&bytes[..12], &[255; 16], &bytes[28..]].concat()), 194);
    // This is all that is read of a file with too long a description.
    let len = file::MAX_DESCRIPTION as u64 + 1;
    let header = [&bytes[..12], &len.to_le_bytes(), &[0; 8]].concat();
    assert_eq!(file::read(&mut &*header, len + 36, &mut customs).unwrap_err().code(), 196);
    Ok(())
}

#[test]
fn a_file_that_lies_is_refused() -> Result<()> {
    let flags = Tensor::from_array([true, false])?;
    let traced = trace(ty("f32[n, 2]")?, |x| x.exp().masked_fill(&flags, 0))?;
    let (program, (description, elements)) = (traced.program(), parts(traced.program()));
    assert!(Program::from_bytes(&framed(&description, &elements)).is_ok());
    for (file, code) in [
        (edited(program, b"f32[n, 2]", b"f32[n, 3]"), 195),
        (edited(program, b"\x03exp", b"\x06matmul"), 195),
        (edited(program, b"\x03exp", b"\x0bbitwise_not"), 195),
        (edited(program, b"\x03exp", b"\x05gamma"), 193),
        (edited(program, b"\x04bool\x02", b"\x04bool\xff\xff\xff\xff\xff\xff\xff\x7f"), 195),
        (framed(&description, &[1, 2]), 195),
        (framed(&[&description[..], &[0]].concat(), &elements), 195),
        (framed(&description[..description.len() - 1], &elements), 195),
        (framed(b"\x81\x80\x40", b""), 196),
        (framed(b"\x01\xff\xff\xff\xff\x0f", b""), 196),
    ] {
        assert_eq!(refusal(&file), code);
    }
    Ok(())
}

#[test]
fn a_requirement_that_is_left_out_comes_back() -> Result<()> {
    let traced = trace(ty("f32[n]")?, |x| cond(x.sum(..).gt(0), || x.argmax(0), || x.argmin(0)))?;
    let loaded = Program::from_bytes(&edited(traced.program(), b"\x01\x061 <= n", b"\x00"))?;
    assert_eq!(loaded.signature().requirements.to_string(), "1 <= n");
    Ok(())
}

#[test]
fn a_rule_with_no_results_is_kept() -> Result<()> {
    let traced = trace(ty("f32[]")?, |x| custom_vjp(&(), |()| x.exp(), |(), _, _| ()))?;
    assert_eq!(Program::from_bytes(&traced.program().to_bytes()?)?.to_string(), traced.to_string());
    Ok(())
}

/// Each level uses the one below twice, so a small description stands for a vast program.
#[test]
fn a_region_counts_at_each_use() -> Result<()> {
    let mut program = trace(ty("f32[]")?, Value::exp)?.program().clone();
    for _ in 0..30 {
        let regions = [Region::new((*program).clone())?].into_iter().collect();
        let call = Primitive::Control(Control { kind: ControlKind::Checkpoint, regions });
        let builder = Builder::new();
        let x = builder.input("x", ty("f32[]")?);
        builder.output("y", x.apply(call.clone(), []).apply(call, []));
        program = builder.finish()?.into();
    }
    assert_eq!(program.to_bytes().unwrap_err().code(), 196);
    assert_eq!(program.svg().unwrap_err().code(), 199);
    Ok(())
}

#[test]
fn a_window_outside_its_tensor_is_an_error() -> Result<()> {
    for (start, len, step) in [
        ("n", "1", 1),
        ("0", "n+1", 1),
        ("0", "n", -1),
        ("0", "1-n", 1),
        ("-n", "2", 1),
        ("1", "n", isize::MAX),
        ("1", "n", isize::MIN),
        ("n/(n-3)", "1", 1),
        ("n*85070591730234615865843651857942052863", "2", 1),
    ] {
        let (builder, window) =
            (Builder::new(), Window { start: start.parse()?, len: len.parse()?, step });
        builder.output("y", builder.input("x", ty("f32[n]")?).window(0, window).exp());
        let loaded = Program::from_bytes(&Program::from(builder.finish()?).to_bytes()?)?;
        for program in
            [Ok(loaded.clone()), loaded.jacobian("y", &["x"]), loaded.vmap(&[("x", 1)], "1")]
        {
            let outcome = program.and_then(|program| {
                let rank = program.signature().inputs[0].ty.shape.rank();
                let x = Tensor::ones(DType::F32, &[3, 1][..rank])?;
                program.compile(Device::Cpu)?.run(&Named::from([("x".to_owned(), x)]))
            });
            assert!(outcome.is_err(), "{start}, {len}, {step}");
        }
    }
    Ok(())
}

#[test]
fn a_long_program_needs_no_stack() -> Result<()> {
    let traced = trace(ty("f32[n]")?, |x| (0..200_000).fold(x, |x, _| x.sin()))?;
    let bytes = traced.program().to_bytes()?;
    assert!(bytes.len() < 8 * 200_000);
    assert_eq!(Program::from_bytes(&bytes)?.graph().nodes().len(), 200_001);
    Ok(())
}

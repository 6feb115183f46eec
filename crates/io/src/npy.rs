//! NumPy's npy: a magic string, a version, the length of a Python dict, the dict, and then the data.
//!
//! The dict is read as JSON. `npyz` allocates whatever length it claims, can overflow on its shape,
//! and needs a C toolchain for its parser.

use std::{
    io::{Read, Write},
    path::Path,
    sync::Arc,
};

use lawgrad_ops::{DType, Result, Tensor};
use serde_json::Value;

use crate::{
    archive::Contents,
    code,
    entry::{Layout, Place, shape, with_bytes},
    error::{check_claim, fault, malformed, unreadable, unwritable},
    source::Source,
};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The longest dict that NumPy itself reads by default.
const MAX_DICT: u64 = 10_000;

/// NumPy's name for `dtype` without a byte order, such as `f4`.
fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// The dict of a plain array, in which no string holds punctuation. Python 2 wrote some sizes as `3L`.
fn as_json(dict: &str) -> Option<Value> {
    let python = ["'", "True", "False", "L,", "L)", ",)", ",}", "(", ")"];
    let json = ["\"", "true", "false", ",", ")", ")", "}", "[", "]"];
    let respell = |text: String, (old, new)| text.replace(old, new);
    serde_json::from_str(
        &python.into_iter().zip(json).fold(dict.split_whitespace().collect(), respell),
    )
    .ok()
}

/// The header of an npy file of `len` bytes, which is the entry `name` of `path`: the layout, or why
/// no tensor can have it, and where the data begins.
pub(crate) fn header(
    input: &mut dyn Read,
    len: u64,
    path: &Path,
    name: &str,
) -> Result<(Result<Layout>, u64)> {
    let what = if name.is_empty() { "its array".to_owned() } else { format!("the array {name:?}") };
    let bad = |cause: &str| malformed(path, format_args!("{what} {cause}"));
    let mut start = 0;
    let mut take = |count: u64| {
        start += count;
        check_claim(path, &format!("the header of {what}"), start.into(), len)?;
        let mut bytes = vec![0; count.min(MAX_DICT) as usize];
        input.read_exact(&mut bytes).map_err(|error| unreadable(path, error))?;
        Result::<_>::Ok(bytes)
    };
    let length = match take(8)?.strip_prefix(MAGIC) {
        Some([1, 0]) => take(2)?,
        Some([2 | 3, 0]) => take(4)?,
        _ => return Err(bad("is not in version 1, 2 or 3 of npy")),
    };
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let text = String::from_utf8_lossy(&take(length)?).into_owned();
    let foreign = |dtype: &str| {
        let lack = format_args!("holds {what} as {dtype}, which no tensor can have");
        Ok((Err(fault(code::DTYPE, path, lack)), start))
    };
    if text.contains("[(") {
        return foreign("records");
    }
    if length > MAX_DICT {
        return Err(bad(&format!("has a header above {MAX_DICT} bytes")));
    }
    let dict = as_json(&text).unwrap_or_default();
    let sizes = serde_json::from_value::<Vec<usize>>(dict["shape"].clone());
    let (Some(descr), Some(fortran), Ok(sizes)) =
        (dict["descr"].as_str(), dict["fortran_order"].as_bool(), sizes)
    else {
        return Err(bad("needs a descr, a fortran_order, and a shape of whole numbers"));
    };
    let wanted = Some(descr.trim_start_matches(['<', '>', '|', '=']));
    let Some(dtype) = DType::ALL.into_iter().find(|&dtype| type_code(dtype).as_deref() == wanted)
    else {
        return foreign(&match wanted {
            Some("O") => "pickled Python objects".to_owned(),
            Some("V2") => format!("{descr:?} (save bfloat16 as safetensors)"),
            _ => format!("{descr:?}"),
        });
    };
    let big_endian =
        descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
    let layout = match shape(path, name, &sizes) {
        Ok(shape) => Layout { dtype, shape, big_endian, fortran },
        Err(error) => return Ok((Err(error), start)),
    };
    check_claim(path, &what, layout.bytes(), len - start)?;
    match u128::from(len - start) - layout.bytes() {
        0 => Ok((Ok(layout), start)),
        extra => Err(bad(&format!("is followed by {extra} bytes; save several arrays as npz"))),
    }
}

/// One entry with an empty name, which is the path of a tree that is one tensor.
pub(crate) fn open(source: &Arc<Source>) -> Result<Contents> {
    let head = source.head(12 + MAX_DICT)?;
    let (layout, offset) = header(&mut &head[..], source.len, &source.path, "")?;
    // NumPy overwrites a file where it lies, which would change a mapped tensor.
    let place = Place::File { source: source.clone(), offset, mappable: false };
    Ok(Contents { entries: [(String::new(), Ok((layout?, place)))].into(), ..Contents::default() })
}

pub(crate) fn write(
    output: &mut dyn Write,
    tensor: &Tensor,
    path: &Path,
    name: &str,
) -> Result<()> {
    let Some(descr) = type_code(tensor.dtype()) else {
        let lack = "cannot hold bf16, which NumPy lacks; cast it, or save safetensors";
        let error = fault(code::DTYPE, path, lack);
        return Err(if name.is_empty() { error } else { error.note("entry", name) });
    };
    let order = if tensor.dtype().size() == 1 { '|' } else { '<' };
    let sizes = String::from_iter(tensor.shape().iter().map(|size| format!("{size}, ")));
    let dict = format!("{{'descr': '{order}{descr}', 'fortran_order': False, 'shape': ({sizes})}}");
    // The data begins at a multiple of 64 bytes, after a newline.
    let width = (10 + dict.len() + 1).next_multiple_of(64) - 11;
    let dict = format!("{dict:width$}\n");
    let mut put = |bytes: &[u8]| output.write_all(bytes).map_err(|error| unwritable(path, error));
    put(&[MAGIC, &[1, 0], &(dict.len() as u16).to_le_bytes(), dict.as_bytes()].concat())?;
    with_bytes(tensor, put)
}

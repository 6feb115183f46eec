//! Safetensors: the length of a JSON header as a little-endian u64, the header, and then the data.

use std::{cmp::Reverse, io::Write, path::Path, sync::Arc};

use lawgrad_ops::{DType, Result};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::{
    archive::{Contents, Notes},
    code,
    disk::Staged,
    entry::{Layout, Place, byte_len, shape, with_bytes},
    error::{check_claim, fault, malformed, unwritable},
    saving::Named,
    source::Source,
};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

fn stored(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

/// The header, and where the data begins.
fn header(source: &Source) -> Result<(Metadata, u64)> {
    let (path, mut length) = (&source.path, [0; 8]);
    check_claim(path, "the length of its header", 8, source.len)?;
    source.read(0, &mut length)?;
    let length = u64::from_le_bytes(length);
    check_claim(path, "its header", length.into(), source.len - 8)?;
    if length > MAX_HEADER {
        return Err(malformed(path, format_args!("its header is above {MAX_HEADER} bytes")));
    }
    let mut text = vec![0; length as usize];
    source.read(8, &mut text)?;
    let header = serde_json::from_slice(&text)
        .map_err(|error| malformed(path, format_args!("in its header, {error}")))?;
    Ok((header, 8 + length))
}

pub(crate) fn open(source: &Arc<Source>) -> Result<Contents> {
    let (path, (header, start)) = (&source.path, header(source)?);
    let (claimed, held) = (header.data_len() as u64, source.len - start);
    let mut tensors = Vec::from_iter(header.tensors());
    tensors.sort_by_key(|(_, info)| info.data_offsets);
    if let Some((cut, _)) = tensors.iter().find(|(_, info)| info.data_offsets.1 as u64 > held) {
        check_claim(path, "its data", claimed.into(), held)
            .map_err(|error| error.note("ends inside", cut))?;
    }
    if held > claimed {
        return Err(malformed(path, format_args!("{} bytes follow its data", held - claimed)));
    }
    let entry = |name: &str, info: &TensorInfo| {
        let Some(dtype) = DType::ALL.into_iter().find(|&dtype| stored(dtype) == info.dtype) else {
            let lack = format_args!("holds {name:?} as {}, which no tensor can have", info.dtype);
            return Err(fault(code::DTYPE, path, lack));
        };
        let (shape, offset) = (shape(path, name, &info.shape)?, start + info.data_offsets.0 as u64);
        let place = Place::File { source: source.clone(), offset, mappable: true };
        Ok((Layout { dtype, shape, big_endian: false, fortran: false }, place))
    };
    Ok(Contents {
        entries: tensors.iter().map(|(name, info)| (name.clone(), entry(name, info))).collect(),
        metadata: header.metadata().clone().unwrap_or_default().into_iter().collect(),
    })
}

/// Writes the tensors one at a time, so no more than one is ever copied. The widest dtypes come
/// first, which aligns them all, and equal contents give equal bytes.
pub(crate) fn write(path: &Path, tensors: &[Named], metadata: &Notes) -> Result<Staged> {
    let unsuited = |cause: &dyn std::fmt::Display| {
        fault(code::UNSUITED, path, format_args!("cannot hold these tensors: {cause}"))
    };
    if tensors.iter().any(|(name, _)| *name == "__metadata__") {
        return Err(fault(code::NAME, path, "cannot have an entry named __metadata__"));
    }
    let (mut tensors, mut end) = (tensors.to_vec(), 0usize);
    tensors.sort_by_key(|&(name, tensor)| (Reverse(tensor.dtype().size()), name));
    let infos = tensors.iter().map(|&(name, tensor)| {
        let start = end;
        end = end.saturating_add(byte_len(tensor));
        let (dtype, shape) = (stored(tensor.dtype()), tensor.shape().to_vec());
        (name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    });
    let header = Metadata::new(Some(metadata.clone().into_iter().collect()), infos.collect());
    let mut header = serde_json::to_value(header.map_err(|error| unsuited(&error))?)
        .map_err(|error| unsuited(&error))?;
    header.sort_all_objects();
    let mut text = header.to_string().into_bytes();
    // The data begins on a cache line, which suits the kernels that read it from a mapping.
    text.resize((8 + text.len()).next_multiple_of(64) - 8, b' ');
    if text.len() as u64 > MAX_HEADER {
        return Err(unsuited(&format_args!("the header is above {MAX_HEADER} bytes")));
    }
    Staged::write(path, |output| {
        let mut put = |bytes: &[u8]| output.write_all(bytes).map_err(|x| unwritable(path, x));
        put(&(text.len() as u64).to_le_bytes())?;
        put(&text)?;
        tensors.iter().try_for_each(|(_, tensor)| with_bytes(tensor, &mut put))
    })
}

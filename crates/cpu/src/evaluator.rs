//! Runs one primitive at once.

use std::array;

use lawgrad_ir::{Error, Primitive, Result, Type};
use lawgrad_runtime::Cpu;
use lawgrad_shape::{Layout, Requirements};
use lawgrad_storage::{DType, Storage};
use lawgrad_tensor_core::HostTensor;
use lawgrad_transforms::Transforms;
use smallvec::{SmallVec, smallvec};

use crate::{current_cpu, loops, recent::Slot, task::Task};

type Tensors = SmallVec<[HostTensor; 1]>;

/// The first result of [`evaluate_all`].
#[inline]
pub fn evaluate(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Result<HostTensor> {
    match alike(primitive, operands).and_then(|cells| operands[0].with_storage(cells)) {
        Some(result) => Ok(result),
        None => first_result(primitive, operands),
    }
}

fn first_result(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Result<HostTensor> {
    direct(primitive, operands).map_or_else(|| Ok(general(primitive, operands)?.swap_remove(0)), Ok)
}

/// Checks `primitive` of `operands` by its typing rule, and computes its results.
///
/// A view shares its operand's memory. An elementwise result lies in the order of its first operand
/// that is not broadcast, so a transposed one costs nothing extra.
pub fn evaluate_all(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Result<Tensors> {
    direct(primitive, operands)
        .map_or_else(|| general(primitive, operands), |result| Ok(smallvec![result]))
}

fn general(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Result<Tensors> {
    let cpu = current_cpu()?;
    let blame = |error: Error| error.with_operands(operands.iter().map(|x| Type::of(x)));
    let slot = Slot::of(primitive, operands);
    if let Some(call) = slot.and_then(|slot| slot.recall(primitive, operands)) {
        return run(cpu, &call.task, operands, &call.results).map_err(blame);
    }
    let types: SmallVec<[_; 3]> = operands.iter().map(|x| (x.dtype(), x.shape())).collect();
    let types = primitive.infer(&types, &mut Requirements::new())?;
    if primitive.is_view()
        && let Some(layout) = primitive.view(operands[0].layout())?
    {
        return Ok(smallvec![operands[0].view(layout)?]);
    }
    let is_full = |x: &&&HostTensor| *x.shape() == types[0].shape && !x.layout().is_broadcast();
    let results = match (primitive, operands.iter().find(is_full)) {
        (Primitive::Elementwise(_), Some(first)) if !first.is_contiguous() => {
            in_order_of(first.layout(), cpu, primitive, operands, &types[0])
        }
        _ if primitive.is_dense() && !operands.iter().all(|x| x.is_contiguous()) => {
            let dense = operands.iter().map(|&x| x.clone().contiguous());
            let dense: Vec<_> = dense.collect::<Result<_, _>>()?;
            compute(cpu, primitive, &dense.iter().collect::<Vec<_>>(), &types)
        }
        _ => bind(primitive, operands, &types).and_then(|task| {
            let results = run(cpu, &task, operands, &types);
            if let Some(slot) = slot {
                slot.keep(primitive, operands, &types, task);
            }
            results
        }),
    };
    results.map_err(blame)
}

/// The elements of a small elementwise result, if its operands have one dtype and one layout, which
/// covers the whole of each one's storage. The result then has that layout too.
fn alike(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Option<Storage> {
    let (&Primitive::Elementwise(op), &[x] | &[x, _]) = (primitive, operands) else { return None };
    let (y, dtype, count) = (operands[operands.len() - 1], x.dtype(), x.storage().len());
    let ([a, b], mut cells) = ([x.layout(), y.layout()], 1usize);
    if (y.dtype(), y.storage().len(), b.rank(), b.offset()) != (dtype, count, a.rank(), a.offset())
    {
        return None;
    }
    for (own, other) in a.dims().iter().zip(a.strides()).zip(b.dims().iter().zip(b.strides())) {
        if own != other || *own.1 == 0 {
            return None;
        }
        cells = cells.wrapping_mul(*own.0);
    }
    let fits = cells == count && op.takes(dtype) && op.arity() == operands.len();
    let call = loops::function(op).ok().filter(|_| fits)?.direct(dtype, count)?;
    let mut result = Storage::for_overwrite(op.result(dtype), count).ok()?;
    let args = [x.storage().bytes(), y.storage().bytes()];
    call(Cpu::current().ok()?, &args[..operands.len()], result.bytes_mut().ok()?).ok()?;
    Some(result)
}

/// The most bytes over which a scalar operand is repeated for a [`direct`] call.
const REPEATED_BYTES: usize = 4096;

/// An elementwise result of small operands, with none of the general path's setup, if each is a scalar or fills a run
/// of memory in one same order. The general path serves all others, and reports every error.
fn direct(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Option<HostTensor> {
    let &Primitive::Elementwise(op) = primitive else { return None };
    let (last, model) = (operands.last()?, operands.iter().max_by_key(|x| x.rank())?.layout());
    let (dtype, count) = (last.dtype(), model.count());
    let function =
        loops::function(op).ok().filter(|_| op.takes(dtype) && op.arity() == operands.len())?;
    let call = function.direct(dtype, count)?;
    // Where the first element lies in its run, if the elements are not in row-major order.
    let reordered = if model.is_contiguous() {
        None
    } else {
        let run = Some(model.span()).filter(|run| run.len() == count && !model.can_alias())?;
        Some(model.offset() - run.start)
    };
    let (mut args, mut repeated) = ([&[][..]; 3], [None; 3]);
    for (index, (x, (arg, repeated))) in
        operands.iter().zip(args.iter_mut().zip(&mut repeated)).enumerate()
    {
        // A function of three takes a flag first.
        let expected = if index + 2 < operands.len() { DType::Bool } else { dtype };
        let (width, layout) =
            (expected.size(), Some(x.layout()).filter(|_| x.dtype() == expected)?);
        let bytes = x.storage().bytes();
        *arg = if layout.dims().iter().eq(model.dims())
            && layout.strides().iter().eq(model.strides())
        {
            &bytes[(layout.offset() - reordered.unwrap_or(0)) * width..][..count * width]
        } else if x.rank() == 0 && count * width <= REPEATED_BYTES {
            let word = array::from_fn(|byte| bytes[layout.offset() * width + (byte & (width - 1))]);
            let words = repeated.insert([u64::from_ne_bytes(word); REPEATED_BYTES / 8]);
            &bytemuck::cast_slice(words)[..count * width]
        } else {
            return None;
        };
    }
    let mut result = HostTensor::for_overwrite(op.result(dtype), model.shape().clone()).ok()?;
    call(Cpu::current().ok()?, &args[..operands.len()], result.unique_bytes_mut()?).ok()?;
    if let Some(first) = reordered {
        let layout = Layout::from_parts(model.shape().clone(), model.strides(), first).ok()?;
        result.set_layout(layout).ok()?;
    }
    Some(result)
}

/// Computes an elementwise `result` whose axes lie in memory in the order of those of `model`.
fn in_order_of(
    model: &Layout,
    cpu: Cpu,
    primitive: &Primitive<usize>,
    operands: &[&HostTensor],
    result: &Type<usize>,
) -> Result<Tensors> {
    let order = model.memory_order();
    let reorder =
        |x: &&HostTensor| Ok(x.view(x.layout().broadcast_to(&result.shape)?.permute(&order)?)?);
    let operands: SmallVec<[_; 3]> = operands.iter().map(reorder).collect::<Result<_>>()?;
    let ty = Type::new(result.dtype, operands[0].shape().clone());
    let mut results =
        compute(cpu, primitive, &operands.iter().collect::<SmallVec<[_; 3]>>(), &[ty])?;
    let layout = results[0].layout().permute(&order.inverse())?;
    results[0].set_layout(layout)?;
    Ok(results)
}

fn compute(
    cpu: Cpu,
    primitive: &Primitive<usize>,
    operands: &[&HostTensor],
    types: &[Type<usize>],
) -> Result<Tensors> {
    run(cpu, &bind(primitive, operands, types)?, operands, types)
}

fn bind(
    primitive: &Primitive<usize>,
    operands: &[&HostTensor],
    types: &[Type<usize>],
) -> Result<Task> {
    let layouts: SmallVec<[_; 4]> = operands.iter().map(|x| (x.dtype(), x.layout())).collect();
    Task::call(primitive, &layouts, types)
}

fn run(cpu: Cpu, task: &Task, operands: &[&HostTensor], types: &[Type<usize>]) -> Result<Tensors> {
    let mut results = Tensors::new();
    for Type { dtype, shape, .. } in types {
        results.push(HostTensor::for_overwrite(*dtype, shape.clone())?);
    }
    let inputs: SmallVec<[_; 4]> = operands.iter().map(|x| x.storage().bytes()).collect();
    let outputs = results.iter_mut().filter_map(HostTensor::unique_bytes_mut);
    task.run(cpu, &inputs, &mut outputs.collect::<SmallVec<[_; 4]>>())?;
    Ok(results)
}

//! The typing rule of each primitive. On numbers they check eager calls, and on symbols programs.

use lawgrad_shape::{Dims, Requirements, Shape, Size, normalize_axis};
use lawgrad_storage::DType;
use smallvec::{SmallVec, smallvec};

use crate::{
    Combine, Effect, Elementwise, Primitive, Result, Scan, Type, elementwise::Domain, refuse,
};

/// An operand, as a typing rule sees it.
pub(crate) type Operand<'a, S> = (DType, &'a Shape<S>);

/// The types of a primitive's results.
pub(crate) type Types<S> = SmallVec<[Type<S>; 1]>;

impl<S: Size> Primitive<S> {
    /// The types of the results. Bounds that cannot be proved join `requirements`.
    #[inline]
    pub fn infer(
        &self,
        operands: &[Operand<'_, S>],
        requirements: &mut Requirements,
    ) -> Result<Types<S>> {
        let types = match self {
            Self::Fused(op) => op.rule(operands, requirements),
            Self::Spatial(op) => op.rule(operands, requirements),
            Self::Linalg(op) => op.rule(operands, requirements),
            Self::Control(op) => op.rule(operands),
            Self::Custom(op) => op.rule(operands, requirements),
            _ => self.rule(operands, requirements).map(|ty| smallvec![ty]),
        };
        let described = operands.iter().map(|(dtype, shape)| format!("{dtype}{shape}"));
        types.map_err(|error| error.with_operands(described))
    }

    #[inline]
    fn rule(
        &self,
        operands: &[Operand<'_, S>],
        requirements: &mut Requirements,
    ) -> Result<Type<S>> {
        let name = self.name();
        let blame = |error: lawgrad_shape::Error| error.during(name);
        let index = |axis: usize| isize::try_from(axis).unwrap_or(isize::MAX);
        let resized = |shape: &Shape<S>, axis: usize, size: &S| {
            let mut dims: Dims<S> = shape.dims().into();
            dims[normalize_axis(index(axis), shape.rank()).map_err(blame)?] = size.clone();
            Shape::new(&dims).map_err(blame)
        };
        let (dtype, shape) = match (self, operands) {
            (Self::Literal(value), []) => (value.dtype(), Shape::scalar()),
            (Self::Size(size, dtype), []) => {
                Shape::new(std::slice::from_ref(size))?.require_nonnegative(requirements)?;
                if let Some(most) = greatest(*dtype)
                    && !requirements.require_at_most(size, &S::from_usize(most))
                {
                    refuse!(
                        SCALAR_UNFIT,
                        "a size takes the tensor's dtype, but {dtype} cannot hold {size}"
                    );
                }
                (*dtype, Shape::scalar())
            }
            (Self::Iota(len), []) => {
                let shape = Shape::new(std::slice::from_ref(len)).map_err(blame)?;
                shape.require_nonnegative(requirements).map_err(blame)?;
                (DType::I64, shape)
            }
            (Self::Elementwise(op), _) if operands.len() == op.arity() => return op.rule(operands),
            (Self::Reshape(target), &[(dtype, shape)]) => {
                shape.check_reshape(target, requirements)?;
                target.require_nonnegative(requirements)?;
                (dtype, target.clone())
            }
            (Self::Permute(order), &[(dtype, shape)]) => (dtype, shape.permute(order)?),
            (Self::Broadcast(target), &[(dtype, shape)]) => {
                shape.broadcast_to(target)?;
                target.require_nonnegative(requirements)?;
                (dtype, target.clone())
            }
            (Self::Slice(axis, window), &[(dtype, shape)]) => (dtype, shape.window(*axis, window)?),
            (Self::Spread(axis, window, size), &[(dtype, shape)]) => {
                let whole = resized(shape, *axis, size)?;
                if whole.window(*axis, window)? != *shape {
                    refuse!(
                        OPERANDS,
                        "{name} needs an operand of size {} on axis {axis}",
                        window.len
                    );
                }
                (dtype, whole)
            }
            (Self::Concat(axis), _) => {
                let shape = Shape::concat(operands.iter().map(|operand| operand.1), index(*axis))?;
                (one_dtype(name, operands, Domain::Any)?, shape)
            }
            (Self::Reduce(op, axes), &[(dtype, shape)]) => {
                let shape = shape.reduce(*axes, true).map_err(blame)?;
                if op.dtype(dtype) != dtype {
                    refuse!(
                        DTYPE_UNSUPPORTED,
                        "{name} needs {dtype} cast to {} first",
                        op.dtype(dtype)
                    );
                }
                if axes.is_empty() || (axes.len() > 1 && op.is_ordered(dtype)) {
                    refuse!(OPERANDS, "{name} of {dtype} cannot take the axes {axes} at once");
                }
                (dtype, shape)
            }
            (Self::ArgExtreme(_, axis), &[(_, shape)]) => {
                let size = shape.size(index(*axis)).map_err(blame)?;
                if !requirements.require_at_most(&S::ONE, size) {
                    refuse!(EMPTY_REDUCTION, "{name} needs an element, but axis {axis} has none");
                }
                (DType::I64, resized(shape, *axis, &S::ONE)?)
            }
            (Self::ArgSort(_, axis, len), &[(_, shape)]) => (
                DType::I64,
                shape
                    .narrow(index(*axis), S::ZERO.to_signed()?, len.clone(), requirements)
                    .map_err(blame)?,
            ),
            (Self::Scan(op, axis, _), [(_, shape), rest @ ..]) if operands.len() == op.arity() => {
                shape.size(index(*axis)).map_err(blame)?;
                if rest.iter().any(|other| other.1 != *shape) {
                    refuse!(OPERANDS, "{name} needs operands of one shape");
                }
                let integers = matches!(op, Scan::Sum | Scan::Product);
                let domain = if integers { Domain::Any } else { Domain::Float };
                (summable(name, one_dtype(name, operands, domain)?)?, (*shape).clone())
            }
            (Self::Nonzero(rows), &[(dtype, shape)]) => {
                if dtype != DType::Bool {
                    refuse!(DTYPE_UNSUPPORTED, "{name} needs {dtype} cast to bool first");
                }
                let shape =
                    Shape::new(&[rows.clone(), S::from_usize(shape.rank())]).map_err(blame)?;
                shape.require_nonnegative(requirements).map_err(blame)?;
                (DType::I64, shape)
            }
            (Self::Gather(axis), &[(dtype, shape), indices]) => {
                let shape = shape.gather(index(*axis), indices.1, requirements)?;
                check_domain("an index", indices.0, Domain::Integer)?;
                (dtype, shape)
            }
            (Self::Scatter(op, axis), &[base, indices, updates]) => {
                base.1.gather(index(*axis), indices.1, requirements).map_err(blame)?;
                check_domain("an index", indices.0, Domain::Integer)?;
                if updates.1 != indices.1 {
                    refuse!(OPERANDS, "{name} needs one update for each index");
                }
                let dtype = one_dtype(name, &[base, updates], Domain::Any)?;
                (if *op == Combine::Set { dtype } else { summable(name, dtype)? }, base.1.clone())
            }
            (Self::Matmul, [left, right]) => {
                let shape = left.1.matmul(right.1)?.into_output();
                (one_dtype(name, operands, Domain::Number)?, shape)
            }
            (Self::StopGradient, &[(dtype, shape)]) => (dtype, shape.clone()),
            (Self::Effect(Effect::Probe(_)), [_])
            | (Self::Effect(Effect::Check(..)), [(DType::Bool, _)]) => {
                (DType::Bool, Shape::new(&[S::ZERO])?)
            }
            _ => refuse!(OPERANDS, "{name} cannot take {} operands", operands.len()),
        };
        Ok(Type::new(dtype, shape))
    }
}

impl Elementwise {
    #[inline]
    fn rule<S: Size>(self, operands: &[Operand<'_, S>]) -> Result<Type<S>> {
        let name = self.name();
        let mut shape = operands[0].1.clone();
        for (_, other) in operands[1..].iter().filter(|(_, other)| *other != operands[0].1) {
            shape = shape.broadcast(other).map_err(|error| error.during(name))?;
        }
        let values = match (self, operands) {
            (Self::Select, [(DType::Bool, _), values @ ..]) => values,
            (Self::Select, [(flag, _), ..]) => {
                refuse!(DTYPE_UNSUPPORTED, "{name} needs a condition of bool, but got {flag}")
            }
            _ => operands,
        };
        Ok(Type::new(self.checked_result(one_dtype(name, values, self.domain())?)?, shape))
    }
}

/// The types of `operands`, with symbolic sizes.
pub(crate) fn symbolic<S: Size>(operands: &[Operand<'_, S>]) -> Vec<Type> {
    operands.iter().map(|&(dtype, shape)| Type::new(dtype, shape.to_symbolic())).collect()
}

/// The greatest value of `dtype`, if some size could exceed it.
fn greatest(dtype: DType) -> Option<usize> {
    let bits =
        if dtype == DType::Bool { 1 } else { 8 * dtype.size() - usize::from(dtype.is_signed()) };
    (!dtype.is_float() && dtype.size() < 8).then(|| (u32::MAX >> (32 - bits)) as usize)
}

/// The dtype of all `operands`, of which there is at least one.
#[inline]
pub(crate) fn one_dtype<S>(
    name: &str,
    operands: &[Operand<'_, S>],
    domain: Domain,
) -> Result<DType> {
    let dtype = operands[0].0;
    if let Some((other, _)) = operands.iter().find(|operand| operand.0 != dtype) {
        refuse!(
            DTYPE_MISMATCH,
            "{name} needs operands of one dtype, but got {dtype} and {other}; cast one"
        );
    }
    check_domain(name, dtype, domain)
}

#[inline]
pub(crate) fn check_domain(name: &str, dtype: DType, domain: Domain) -> Result<DType> {
    if !domain.holds(dtype) {
        refuse!(DTYPE_UNSUPPORTED, "{name} needs {}, but got {dtype}", domain.name());
    }
    Ok(dtype)
}

pub(crate) fn summable(name: &str, dtype: DType) -> Result<DType> {
    if dtype.accumulator() != dtype {
        refuse!(DTYPE_UNSUPPORTED, "{name} needs {dtype} cast to {} first", dtype.accumulator());
    }
    Ok(dtype)
}

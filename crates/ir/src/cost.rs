//! An estimate of a program's arithmetic and memory, made by [interpreting](Program::interpret) it.

use std::{cell::Cell, rc::Rc};

use lawgrad_shape::{Shape, Symbol};

use crate::{
    Assignment, Call, ControlKind, Fused, Linalg, Op, Primitive, Program, Result, Spatial, Type,
};

/// What one run of a program takes, before the compiler has fused or shared anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Arithmetic operations. A multiply-add is two, and any function of one element is one. A branch
    /// counts its dearer side, and a `while_loop` one step.
    pub flops: u128,
    /// The most bytes that are alive at once, arguments and constants included.
    pub peak_bytes: u128,
}

impl Program {
    /// Its cost where each symbol has the size beside its name. A symbol without one is an error.
    pub fn cost(&self, sizes: &[(&str, usize)]) -> Result<Cost> {
        let sizes = sizes.iter().map(|&(name, size)| Ok((Symbol::new(name)?, size)));
        let sizes = Assignment::new(sizes.collect::<Result<Vec<_>>>()?);
        self.signature().requirements.check(|symbol| sizes.get(symbol))?;
        let meter = Meter { sizes, live: Cell::new(0), peak: Cell::new(0) };
        let arguments =
            self.argument_types().map(|ty| meter.allocate(ty)).collect::<Result<Vec<_>>>()?;
        Ok(Cost { flops: meter.run(self, &arguments)?, peak_bytes: meter.peak.get() })
    }
}

struct Meter {
    sizes: Assignment,
    live: Cell<u128>,
    peak: Cell<u128>,
}

/// Memory that counts as alive until this is dropped.
struct Block<'m>(&'m Meter, u128);

impl Drop for Block<'_> {
    fn drop(&mut self) {
        self.0.live.update(|live| live - self.1);
    }
}

impl Meter {
    fn shape(&self, ty: &Type) -> Result<Shape> {
        Ok(ty.shape.evaluate(|symbol| self.sizes.get(symbol))?)
    }

    fn allocate(&self, ty: &Type) -> Result<Rc<Block<'_>>> {
        let bytes = self.shape(ty)?.count() as u128 * ty.dtype.size() as u128;
        self.live.update(|live| live + bytes);
        self.peak.update(|peak| peak.max(self.live.get()));
        Ok(Rc::new(Block(self, bytes)))
    }

    /// The arithmetic of `program`.
    fn run<'m>(&'m self, program: &Program, arguments: &[Rc<Block<'m>>]) -> Result<u128> {
        let (mut total, mut constants) = (0u128, Vec::new());
        program.interpret(arguments.iter().cloned(), |call, x| {
            if call.primitive().is_some_and(Primitive::is_view) {
                return Ok(x.to_vec());
            }
            let results =
                call.result_types().map(|ty| self.allocate(ty)).collect::<Result<Vec<_>>>()?;
            let flops = match call.op() {
                Op::Apply(Primitive::Control(control)) if control.runs() => {
                    let each = control
                        .regions
                        .iter()
                        .map(|region| self.run(region, &x[control.kind.steering()..]));
                    let dearest = each.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
                    let steering = call
                        .operand_types()
                        .next()
                        .filter(|_| matches!(control.kind, ControlKind::Scan { .. }));
                    dearest.saturating_mul(
                        steering.map_or(Ok(1), |ty| self.shape(ty).map(|x| x.dims()[1] as u128))?,
                    )
                }
                Op::Apply(primitive) => self.flops(primitive, call)?,
                Op::Constant(_) | Op::Input => {
                    constants.extend(results.iter().cloned());
                    0
                }
            };
            total = total.saturating_add(flops);
            Ok(results)
        })?;
        Ok(total)
    }

    fn flops(&self, primitive: &Primitive, call: Call<'_>) -> Result<u128> {
        let x = call.operand_types().map(|ty| self.shape(ty)).collect::<Result<Vec<_>>>()?;
        let y = call.result_types().next().map_or(Ok(Shape::scalar()), |ty| self.shape(ty))?;
        let count = |shape: &Shape| shape.count() as u128;
        let size = |shape: &Shape, axis: isize| shape.size(axis).map_or(1, |&size| size as u128);
        // Each element on one side of a convolution meets the weights of its own channel.
        let convolution = |side: &Shape, weights: &Shape| {
            2 * count(side) * (count(weights) / size(weights, 0).max(1))
        };
        Ok(match primitive {
            Primitive::Elementwise(_) => count(&y),
            Primitive::Matmul => 2 * count(&y) * size(&x[0], -1),
            Primitive::Spatial(Spatial::Conv(_)) => convolution(&y, &x[2]),
            Primitive::Spatial(Spatial::ConvTranspose(_)) => convolution(&x[0], &x[2]),
            Primitive::Spatial(Spatial::ConvWeight(_)) => convolution(&x[2], &y),
            Primitive::Spatial(_) => count(&x[0]).max(count(&y)),
            Primitive::Fused(op @ (Fused::Attention(_) | Fused::AttentionGradient(_))) => {
                let products = if matches!(op, Fused::Attention(_)) { 2 } else { 5 };
                (2 * count(&x[0])).saturating_mul(size(&x[1], -2)).saturating_mul(products)
            }
            // A pass each to shift, to map, to sum and to scale.
            Primitive::Fused(_) => 4 * count(&x[0]),
            Primitive::Linalg(Linalg::Cholesky) => count(&y) * size(&y, -1) / 3,
            Primitive::Linalg(Linalg::Lu) => 2 * count(&y) * size(&y, -1) / 3,
            Primitive::Linalg(Linalg::Solve { .. }) => 2 * count(&y) * size(&y, -2),
            Primitive::Linalg(Linalg::SolveTriangular { .. }) => count(&y) * size(&y, -2),
            Primitive::ArgSort(_, axis, _) => {
                count(&x[0]) * u128::from(size(&x[0], *axis as isize).max(2).ilog2())
            }
            Primitive::Reduce(..) | Primitive::ArgExtreme(..) | Primitive::Scan(..) => count(&x[0]),
            Primitive::Scatter(..) => count(&x[2]),
            _ => 0,
        })
    }
}

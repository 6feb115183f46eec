//! Draws a [`Recipe`], one well-typed step at a time.

use std::rc::Rc;

use lawgrad_laws::Source;
use lawgrad_ops::{
    DType::{self, *},
    Slice, Type, Value, keep, trace,
};
use lawgrad_shape::{Expr, Shape};

use super::{Call, Flow, Origin, Recipe, Style, assignment};
use crate::{
    draw::{ANY, Draw, Mode, Scale},
    model::with,
};

impl Recipe {
    pub(crate) fn draw(source: &mut Source, style: Style) -> Self {
        let sizes = [(); 2].map(|()| match style.scale {
            Scale::Small => source.int(0..=4),
            Scale::Blocks => source.size(&[]),
            Scale::Threads => source.int(250..=300),
        });
        let symbols = [0, 1].map(|index| match style.careless {
            true => Expr::from(sizes[index]),
            false => Expr::symbol(["n", "m"][index]).unwrap(),
        });
        let values =
            symbols.iter().map(|size| (of(U8, &[size.clone(), Expr::ZERO]), Origin::Input));
        let trains = !style.rowwise && source.chance(0.3);
        let (updates, outputs) = Default::default();
        let recipe = Self {
            values: values.collect(),
            updates,
            outputs,
            trains,
            sizes,
            double: style.double,
        };
        let mut cook = Cook { source, style, symbols, recipe, broken: false };
        cook.cook();
        let recipe = cook.recipe;
        source.note("program", &recipe);
        recipe
    }
}

fn of(dtype: DType, sizes: &[Expr]) -> Type {
    Type::new(dtype, Shape::new(sizes).unwrap())
}

/// `step!(cook, [operands], [parameters], call)` adds a step, and gives its number if it was kept.
/// In `call` the operands are values.
macro_rules! step {
    ($cook:ident, [$($x:ident),*], [$($parameter:ident),*], $call:expr) => {{
        let text = format!("{} with {:?}", stringify!($call), ($(&$parameter,)*));
        $cook.add(text, vec![$($x),*], Rc::new(move |operands| {
            let &[$($x),*] = operands else { unreachable!() };
            $call
        }))
    }};
}

struct Cook<'s> {
    source: &'s mut Source,
    style: Style,
    symbols: [Expr; 2],
    recipe: Recipe,
    /// Whether a careless step was ill-typed. It is then the last.
    broken: bool,
}

impl Cook<'_> {
    fn cook(&mut self) {
        let dtype = self.source.pick(&[F32, F32, F32, F32, F64, F16, BF16, I32, U8]);
        self.argument(of(if self.style.double { F64 } else { dtype }, &self.symbols.clone()));
        let (mut steps, most) = (0, self.source.pick(&[6, 16, 50]));
        while steps < most && !self.broken && self.source.chance(0.95) {
            self.any_step();
            steps += 1;
        }
        if self.style.fallible {
            let (x, kind) = (self.recent(), self.source.int(0..3));
            let failing = self.fallible(x, kind);
            self.recipe.outputs.extend(failing);
        }
        self.recipe.outputs.push(self.recipe.values.len() - 1);
        let mut index = 0;
        while index < self.recipe.values.len() {
            if matches!(self.recipe.values[index].1, Origin::State) {
                let update = self.update(index).unwrap_or(index);
                self.recipe.updates.push(update);
            }
            index += 1;
        }
        for _ in 0..self.source.int(0..=4) {
            let output = self.source.int(2..self.recipe.values.len());
            self.recipe.outputs.push(output);
        }
    }

    fn ty(&self, value: usize) -> Type {
        self.recipe.values[value].0.clone()
    }

    fn push(&mut self, ty: Type, origin: Origin) -> usize {
        self.recipe.values.push((ty, origin));
        self.recipe.values.len() - 1
    }

    /// Whether a value of type `ty` is small enough to keep.
    fn affordable(&self, ty: &Type) -> bool {
        let sizes = self.recipe.sizes.map(|size| size.max(4));
        let most = 3 * sizes[0] * sizes[1] + 1000;
        let sizes =
            ty.shape.dims().iter().map(|size| size.evaluate(assignment(sizes)).unwrap_or(1));
        ty.shape.rank() <= 4
            && sizes.fold(1, |count, size| size.max(1).saturating_mul(count)) <= most
    }

    fn add(&mut self, text: String, operands: Vec<usize>, call: Call) -> Option<usize> {
        let types = [0, 1].iter().chain(&operands).map(|&value| self.ty(value)).collect::<Vec<_>>();
        let ty = match trace(types, |x| call(&x[2..])) {
            Ok(traced) => {
                Some(traced.signature().outputs[0].ty.clone()).filter(|ty| self.affordable(ty))?
            }
            Err(_) if self.style.careless && !self.broken => {
                self.broken = true;
                self.recipe.outputs.push(self.recipe.values.len());
                of(F32, &[])
            }
            Err(_) => return None,
        };
        Some(self.push(ty, Origin::Step(text, operands, call)))
    }

    fn argument(&mut self, ty: Type) -> usize {
        let is_state = !self.style.rowwise && self.source.chance(0.4);
        self.push(ty, if is_state { Origin::State } else { Origin::Input })
    }

    /// A value, most often the latest.
    fn recent(&mut self) -> usize {
        let has_rows = |ty: Type| ty.shape.rank() > 1 && ty.shape.dims()[0] == self.symbols[0];
        let all = (2..self.recipe.values.len()).rev();
        let values = Vec::from_iter(all.filter(|&x| !self.style.rowwise || has_rows(self.ty(x))));
        if self.source.chance(0.3) { self.source.pick(&values) } else { values[0] }
    }

    fn existing(&mut self, ty: &Type) -> Option<usize> {
        let values = Vec::from_iter((2..self.recipe.values.len()).filter(|&x| self.ty(x) == *ty));
        (!values.is_empty()).then(|| self.source.pick(&values))
    }

    /// A value of this type: one that exists, a constant, or a new argument.
    fn operand(&mut self, dtype: DType, sizes: &[Expr]) -> Option<usize> {
        let ty = Some(of(dtype, sizes)).filter(|ty| self.affordable(ty))?;
        if self.style.careless && self.source.chance(0.25) {
            return Some(self.source.int(2..self.recipe.values.len()));
        }
        if let Some(value) = self.existing(&ty).filter(|_| self.source.chance(0.6)) {
            return Some(value);
        }
        let Some(shape) = ty.shape.as_constant().filter(|_| self.source.chance(0.3)) else {
            return Some(self.argument(ty));
        };
        let array = Draw::new(self.source, Mode::default(), None).array(dtype, shape.dims());
        let tensor = array.view(self.source);
        step!(self, [], [array], Value::constant(&tensor))
    }

    /// An operand that broadcasts to `x`.
    fn beside(&mut self, x: usize) -> Option<usize> {
        let Type { dtype, shape, .. } = self.ty(x);
        let mut sizes = shape.dims().to_vec();
        if self.source.chance(0.4) {
            sizes.drain(..self.source.int(0..=sizes.len()));
            sizes.iter_mut().filter(|_| self.source.chance(0.3)).for_each(|size| *size = Expr::ONE);
        }
        self.operand(dtype, &sizes)
    }

    fn size(&mut self) -> Expr {
        let [n, m] = self.symbols.clone();
        let first = if self.style.rowwise { m.clone() } else { n };
        self.source.pick(&[m, first, 3.into(), 1.into(), 17.into()])
    }

    /// An axis of `x` that a step may work along.
    fn axis(&mut self, x: usize) -> Option<isize> {
        let axes = isize::from(self.style.rowwise)..self.ty(x).shape.rank() as isize;
        (!axes.is_empty()).then(|| self.source.int(axes))
    }

    fn any_step(&mut self) -> Option<usize> {
        let x = self.recent();
        match self.source.int(0..22) {
            20.. => self.control(x),
            19 if self.style.double => None,
            0..9 => self.elementwise(x),
            9..13 => self.rearrangement(x),
            13..16 => self.product(x),
            16..19 => self.reduction(x),
            _ => {
                let kind = self.source.int(0..3);
                self.fallible(x, kind)
            }
        }
    }

    fn elementwise(&mut self, x: usize) -> Option<usize> {
        let kind = self.source.int(0..20);
        let y = if kind < 8 { self.beside(x)? } else { x };
        let (x, y) = if self.source.bool() { (y, x) } else { (x, y) };
        let (dtype, n, m) = (self.ty(x).dtype, 0, 1);
        match kind {
            0 | 1 => step!(self, [x, y], [], x + y),
            2 => step!(self, [x, y], [], x - y),
            3 | 4 => step!(self, [x, y], [], x * y),
            5 => step!(self, [x, y], [], x / y),
            6 => step!(self, [x, y], [], x.maximum(y)),
            7 => step!(self, [x, y], [], x.lt(y).where_cond(y, x.minimum(1))),
            8 => step!(self, [x], [], x.relu()),
            9 => step!(self, [x], [], x.tanh()),
            10 => step!(self, [x], [], (-x.abs()).exp()),
            11 => step!(self, [x], [], (x * x + 1).log().sqrt()),
            12 => step!(self, [x], [], 3 - x * 2),
            13 => step!(self, [x], [], x.stop_gradient()),
            14 => step!(self, [x], [dtype], x * (Value::ones(dtype, ()) / 3 + 1)),
            15 => step!(self, [x], [dtype], x + Value::ones(dtype, x.shape()).relu()),
            16 => step!(self, [x, m], [], x * m.shape()[0]),
            17 if !self.style.rowwise => {
                step!(self, [n, m], [dtype], Value::full(dtype, [n.shape()[0], m.shape()[0]], 1))
            }
            _ if self.style.double => step!(self, [x], [], x.sin()),
            _ => {
                let to = if self.source.bool() { self.source.pick(ANY) } else { F32 };
                step!(self, [x], [to], x.cast(to))
            }
        }
    }

    fn control(&mut self, x: usize) -> Option<usize> {
        let ty = Some(self.ty(x)).filter(|ty| ty.dtype.is_float() && !self.style.rowwise)?;
        let y = self.existing(&ty)?;
        let forward_only = self.source.chance(0.3);
        let flow = Flow::draw(self.source, ty.shape.rank(), forward_only);
        step!(
            self,
            [x, y],
            [flow],
            match forward_only {
                true => x + flow.apply(x, y, false).stop_gradient(),
                false => flow.apply(x, y, false),
            }
        )
    }

    fn rearrangement(&mut self, x: usize) -> Option<usize> {
        let (Type { dtype, shape, .. }, axis, other) = (self.ty(x), self.axis(x)?, self.axis(x)?);
        let at = axis as usize;
        match self.source.int(0..10) {
            0 | 1 => step!(self, [x], [axis, other], x.transpose(axis, other)),
            2 if !self.style.rowwise => step!(self, [x], [], x.t()),
            3 => {
                let (all, tail) = (Slice::ALL, Slice::from(1..));
                let slices =
                    [all, tail, (..-1).into(), all.step_by(2), all.step_by(-1), tail.step_by(3)];
                let slice = self.source.pick(&slices);
                step!(self, [x], [axis, slice], x.slice(axis, slice))
            }
            4 => step!(self, [x], [axis], x.select(axis, -1)),
            5 => step!(self, [x], [axis], x.unsqueeze(axis)),
            6 => {
                let m = 1;
                step!(self, [x, m], [at], {
                    let mut sizes = x.shape();
                    sizes.insert(at, m.shape()[0]);
                    x.unsqueeze(axis).broadcast_to(sizes)
                })
            }
            7 if at + 1 < shape.rank() => step!(self, [x], [at], {
                let mut sizes = x.shape();
                sizes[at] = sizes[at] * sizes.remove(at + 1);
                x.reshape(sizes)
            }),
            8 if !self.style.rowwise => {
                step!(self, [x], [], x.reshape(Vec::from_iter(x.shape().into_iter().rev())))
            }
            _ => {
                let sizes = with(shape.dims(), at, self.size());
                let y = self.operand(dtype, &sizes)?;
                step!(self, [x, y], [axis], Value::concat(&[x, y], axis))
            }
        }
    }

    fn product(&mut self, x: usize) -> Option<usize> {
        let Type { dtype, shape, .. } = self.ty(x);
        let (inner, columns) = (shape.dims().last()?.clone(), self.size());
        let half = if dtype == F32 { self.source.pick(&[F16, BF16]) } else { dtype };
        let (kind, batch) =
            (self.source.int(0..7), &shape.dims()[..shape.rank().saturating_sub(2)]);
        let y = match kind {
            0 | 1 => self.operand(dtype, &[inner, columns]),
            2 => self.operand(dtype, &[columns, inner]),
            3 => self.operand(half, &[columns, inner]),
            4 => self.operand(dtype, &[inner]),
            _ => self.operand(dtype, &[batch, &[inner, columns]].concat()),
        }?;
        match kind {
            2 | 3 => step!(self, [x, y], [dtype], x.matmul(y.cast(dtype).t())),
            6 if !self.style.rowwise => step!(self, [x, y], [], x.matmul(y).t()),
            _ => step!(self, [x, y], [], x.matmul(y)),
        }
    }

    fn reduction(&mut self, x: usize) -> Option<usize> {
        let axis = self.axis(x)?;
        match self.source.int(0..7) {
            0 => step!(self, [x], [axis], x.sum(axis)),
            1 => step!(self, [x], [axis], x.sum(keep(axis))),
            2 => step!(self, [x], [axis], x - x.mean(keep(axis))),
            3 => step!(self, [x], [axis], x - x.max(keep(axis))),
            4 if !self.style.rowwise => step!(self, [x], [], x.sum(..)),
            5 if !self.style.rowwise => step!(self, [x], [], x.max(..)),
            _ => step!(self, [x], [axis], x.min(axis)),
        }
    }

    fn fallible(&mut self, x: usize, kind: usize) -> Option<usize> {
        let (shape, axis) = (self.ty(x).shape, self.axis(x));
        let sizes = shape.dims();
        match (kind, axis) {
            (0, Some(axis)) => {
                let (len, size) = (self.size(), sizes[axis as usize].clone());
                let indices = self.push(of(I64, &[len]), Origin::Indices(size));
                step!(self, [x, indices], [axis], x.index_select(axis, indices))
            }
            (1, _) if sizes.len() == 2 => {
                let labels = self.push(of(U32, &sizes[..1]), Origin::Indices(sizes[1].clone()));
                step!(self, [x, labels], [], x.cast(F32).cross_entropy_each(labels))
            }
            _ => {
                let y = self.operand(I32, sizes)?;
                step!(self, [x, y], [], ((x * 1).cast(I32) / y).cast(x.dtype()))
            }
        }
    }

    /// A new value for the state `x`: any value of its type, or one made from the old.
    fn update(&mut self, x: usize) -> Option<usize> {
        let ty = self.ty(x);
        let (y, z) = (self.existing(&ty)?, self.recent());
        match self.source.int(0..7) {
            0 | 1 => step!(self, [x, y], [], x + y),
            2 => step!(self, [x, y], [], x * 2 - y),
            3 if ty.shape.rank() > 0 => {
                step!(self, [x], [], x + x.slice(0, Slice::ALL.step_by(-1)))
            }
            4 => step!(self, [x, z], [], x + z.sum(..).cast(x.dtype())),
            _ => Some(y),
        }
    }
}

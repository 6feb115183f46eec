//! Random nests of branches, loops and transforms, which can also run as plain Rust.

use lawgrad_laws::Source;
use lawgrad_ops::{
    DType::I32, Value, checkpoint, cond, custom_jvp, custom_vjp, iterate, keep, scan,
    scan_backwards, vmap, while_loop,
};

/// A smooth function of two floats of one type, whose result has that type.
#[derive(Clone, Debug)]
pub(crate) enum Flow {
    Tanh,
    Add,
    Scale,
    /// Mixes the elements along the last axis.
    Mix,
    CustomJvp,
    CustomVjp,
    Then(Box<[Flow; 2]>),
    Cond(Box<[Flow; 2]>),
    Checkpoint(Box<Flow>),
    /// Two carries that trade places, so that a tangent takes a step to reach the second.
    Iterate(usize, Box<Flow>),
    /// As many steps as the data says.
    While(Box<Flow>),
    /// Over the first axis. The flags are the direction, and whether the old carry is the output.
    Scan([bool; 2], Box<Flow>),
    /// Over the first axis. With the flag, the examples share the second operand.
    Map(bool, Box<Flow>),
}

impl Flow {
    /// One for operands of `rank`. It has a gradient unless it is `forward_only`.
    pub(crate) fn draw(source: &mut Source, rank: usize, forward_only: bool) -> Self {
        Self::nest(source, rank, forward_only, 3)
    }

    fn nest(source: &mut Source, rank: usize, forward_only: bool, depth: usize) -> Self {
        let inner = |source: &mut Source, rank| Self::nest(source, rank, forward_only, depth - 1);
        match if depth == 0 { 0 } else { source.int(0..12) } {
            1..4 => Self::Then(Box::new([inner(source, rank), inner(source, rank)])),
            4 | 5 => Self::Cond(Box::new([inner(source, rank), inner(source, rank)])),
            6 => Self::Checkpoint(inner(source, rank).into()),
            7 if forward_only => Self::While(inner(source, rank).into()),
            7 | 8 => Self::Iterate(source.int(0..=3), inner(source, rank).into()),
            9 | 10 if rank > 0 => {
                Self::Scan([source.bool(), source.bool()], inner(source, rank - 1).into())
            }
            11 if rank > 0 => Self::Map(source.bool(), inner(source, rank - 1).into()),
            _ => source.pick(&[
                Self::Add,
                Self::Tanh,
                Self::Scale,
                Self::Mix,
                Self::CustomJvp,
                Self::CustomVjp,
            ]),
        }
    }

    /// Its result. If it is `plain`, which needs `eager`, it uses Rust's own `if` and `for`.
    pub(crate) fn apply(&self, x: Value, y: Value, plain: bool) -> Value {
        let total = |x: Value| x.sum(..);
        match self {
            Self::Tanh => x.tanh(),
            Self::Add => x * 0.5 + y,
            Self::Scale => x * y.sin(),
            Self::Mix if x.rank() == 2 => x.matmul(y.t()).tanh().matmul(y) * 0.25,
            Self::Mix if x.rank() == 1 => x.matmul(y.outer(y).sin()) * 0.25 + y.sum(..),
            Self::Mix => x - (x * y).sum(keep(..)).cos(),
            Self::CustomJvp | Self::CustomVjp if plain => x.sin() * y,
            Self::CustomJvp => custom_jvp(&x, |x| x.sin(), |x, _, &t| t * x.cos()) * y,
            Self::CustomVjp => custom_vjp(
                &(x, y),
                |&(x, y)| x.sin() * y,
                |&(x, y), _, &c| (c * x.cos() * y, c * x.sin()),
            ),
            Self::Then(both) => both[1].apply(both[0].apply(x, y, plain), y, plain),
            Self::Cond(sides) => {
                let (flag, side) =
                    (total(x).gt(total(y) + 0.013), |at: usize| sides[at].apply(x, y, plain));
                if plain {
                    side(usize::from(!flag.item::<bool>()))
                } else {
                    cond(flag, || side(0), || side(1))
                }
            }
            Self::Checkpoint(body) if plain => body.apply(x, y, plain),
            Self::Checkpoint(body) => checkpoint(|| body.apply(x, y, plain)),
            Self::Iterate(count, body) => {
                let (first, step) = ((x, x.ones_like()), |(a, b)| (body.apply(b, y, plain), a));
                let (a, b) = match plain {
                    true => (0..*count).fold(first, |pair, _| step(pair)),
                    false => iterate(*count, first, |pair| (step(pair), ())).0,
                };
                if count % 2 == 0 { a } else { a - b }
            }
            Self::While(body) => {
                let steps = (total(x).abs() + 0.013).cast(I32) % 3;
                if plain {
                    return (0..steps.item::<i32>()).fold(x, |x, _| body.apply(x, y, plain));
                }
                while_loop(
                    (steps, x),
                    |(left, _)| left.gt(0),
                    |(left, x)| (left - 1, body.apply(x, y, plain)),
                )
                .1
            }
            Self::Scan([backwards, early], body) => {
                let (first, shared) = (y.sum(0).sin(), x.sum(0).cos());
                let step = |old: Value, (x, y): (Value, Value)| {
                    let new = body.apply(old * shared + x, y, plain);
                    (new, if *early { old } else { new })
                };
                let (last, rows) = match (plain, backwards) {
                    (true, _) => by_rows((x, y), *backwards, first, step),
                    (false, true) => scan_backwards(first, &(x, y), step),
                    (false, false) => scan(first, &(x, y), step),
                };
                rows + last
            }
            Self::Map(shares, body) => {
                let shared = y.sum(0).sin();
                let each = |(x, y)| body.apply(x, if *shares { shared } else { y }, plain);
                if plain {
                    by_rows((x, y), false, x, |same, row| (same, each(row))).1
                } else {
                    vmap(&(x, y), 0, each)
                }
            }
        }
    }
}

/// A scan as a Rust loop, whose outputs have the type of `x`.
fn by_rows(
    (x, y): (Value, Value),
    backwards: bool,
    mut carry: Value,
    step: impl Fn(Value, (Value, Value)) -> (Value, Value),
) -> (Value, Value) {
    let mut rows = vec![x; x.size(0).known().unwrap_or(0)];
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&row| if backwards { !row } else { row });
    for row in order {
        (carry, rows[row]) = step(carry, (x.select(0, row), y.select(0, row)));
    }
    (carry, if rows.is_empty() { x } else { Value::stack(&rows, 0) })
}

//! Recurrent networks over whole sequences, as loops that are never unrolled.

use std::sync::Arc;

use lawgrad_ops::{
    DType, Error, Leaf, Result, Tensor, Tree, Value, scan, scan_backwards,
    tree::{Event, Key, Role},
};

use crate::{
    Cell, Generator, code,
    rules::{beside, same_size, same_type, within},
};

/// Layers of [`Cell`]s that run along `[batch, length, inputs]`: an [`Lstm`] or a [`Gru`].
///
/// Its paths are PyTorch's, such as `weight_ih_l0` and `bias_hh_l1_reverse`. A state has the shape
/// `[layers * directions, batch, hidden]`, and the outputs `[batch, length, directions * hidden]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrent<const GATES: usize, T = Value> {
    /// Layer by layer, and in each the forward one first.
    cells: Vec<Cell<GATES, T>>,
    /// For each cell, the keys of its weights.
    keys: Arc<[[String; 4]]>,
    directions: usize,
}

/// PyTorch's `LSTM` with `batch_first=True`.
pub type Lstm<T = Value> = Recurrent<4, T>;

/// PyTorch's `GRU` with `batch_first=True`.
pub type Gru<T = Value> = Recurrent<3, T>;

/// Far more than anyone trains, and few enough to make at once.
const MAX_LAYERS: f64 = 1024.0;

impl<const GATES: usize, T> Recurrent<GATES, T> {
    /// The same network with no biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { cells: self.cells.into_iter().map(Cell::without_bias).collect(), ..self }
    }

    /// Its cells, in the order of a state's first axis.
    pub fn cells(&self) -> &[Cell<GATES, T>] {
        &self.cells
    }
}

impl<const GATES: usize> Recurrent<GATES, Tensor> {
    /// An f32 network of 1 to 1024 `layers`, each of which starts as a [`Cell::new`] does.
    #[track_caller]
    pub fn new(
        inputs: usize,
        hidden: usize,
        layers: usize,
        generator: &mut Generator,
    ) -> Result<Self> {
        Self::stacked([inputs, hidden, layers], &[""], generator)
    }

    /// As [`new`](Self::new), with a second cell in each layer that runs from the end.
    #[track_caller]
    pub fn bidirectional(
        inputs: usize,
        hidden: usize,
        layers: usize,
        generator: &mut Generator,
    ) -> Result<Self> {
        Self::stacked([inputs, hidden, layers], &["", "_reverse"], generator)
    }

    #[track_caller]
    fn stacked(
        [mut inputs, hidden, layers]: [usize; 3],
        endings: &[&str],
        generator: &mut Generator,
    ) -> Result<Self> {
        within("a recurrent network", "number of layers", layers as f64, 1.0..=MAX_LAYERS)?;
        generator.all_or_none(|generator| {
            let (mut cells, mut keys) = (Vec::new(), Vec::new());
            for layer in 0..layers {
                for ending in endings {
                    cells.push(Cell::new(inputs, hidden, generator)?);
                    let stems = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"];
                    keys.push(stems.map(|stem| format!("{stem}_l{layer}{ending}")));
                }
                inputs = hidden * endings.len();
            }
            Ok(Self { cells, keys: keys.into(), directions: endings.len() })
        })
    }
}

impl Lstm {
    /// The outputs for `x` from a state of zeros, and the last `(hidden, cell)` state.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value) -> (Value, (Value, Value)) {
        self.forward_from(x, None, None)
    }

    /// As [`forward`](Self::forward), from a `state`, and with the integer `lengths` of sequences
    /// that are padded on the right. Padding gives zeros and leaves the state, as if it were packed.
    #[track_caller]
    #[inline]
    pub fn forward_from(
        &self,
        x: Value,
        state: Option<(Value, Value)>,
        lengths: Option<Value>,
    ) -> (Value, (Value, Value)) {
        let advance = |cell: &Cell<4>, x, state: [Value; 2]| cell.advance(x, state.into()).into();
        let (outputs, last) = self.run(x, state.map(Into::into), lengths, advance);
        (outputs, last.into())
    }
}

impl Gru {
    /// The outputs for `x` from a state of zeros, and the last state.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value) -> (Value, Value) {
        self.forward_from(x, None, None)
    }

    /// As [`forward`](Self::forward), from a `state`, and with the integer `lengths` of sequences
    /// that are padded on the right. Padding gives zeros and leaves the state, as if it were packed.
    #[track_caller]
    #[inline]
    pub fn forward_from(
        &self,
        x: Value,
        state: Option<Value>,
        lengths: Option<Value>,
    ) -> (Value, Value) {
        let advance = |cell: &Cell<3>, x, [hidden]: [Value; 1]| [cell.advance(x, hidden)];
        let (outputs, [last]) = self.run(x, state.map(|hidden| [hidden]), lengths, advance);
        (outputs, last)
    }
}

#[track_caller]
#[inline]
fn misfit(rule: &str, x: Value, other: Option<Value>) {
    let error = Error::new(code::LAYER_INPUT, format_args!("a recurrent network needs {rule}"));
    let error = error.note("input", x.ty());
    Value::fail(other.iter().fold(error, |error, other| error.note("given", other.ty())));
}

/// Where `[batch, length, inputs]` is not padding, as `[length, batch, 1]`, if there are `lengths`.
#[track_caller]
#[inline]
fn unpadded(x: Value, lengths: Option<Value>) -> Option<Value> {
    let lengths = lengths?;
    if !lengths.dtype().is_int() || lengths.rank() != 1 || !same_size((lengths, 0), (x, 0)) {
        misfit("an integer length for each sequence", x, Some(lengths));
    }
    let (lengths, most) = (lengths.cast(DType::I64), x.size(1));
    let rule = "a recurrent network needs lengths from 0 to that of its input";
    (lengths.ge(0) & lengths.le(most)).check_or(&Error::new(code::LAYER_INPUT, rule));
    Some(Value::arange(DType::I64, most).unsqueeze(1).lt(lengths).unsqueeze(2))
}

impl<const GATES: usize> Recurrent<GATES> {
    /// A state has `N` parts, of which the first is also the output.
    #[track_caller]
    fn run<const N: usize>(
        &self,
        x: Value,
        state: Option<[Value; N]>,
        lengths: Option<Value>,
        advance: fn(&Cell<GATES>, Value, [Value; N]) -> [Value; N],
    ) -> (Value, [Value; N]) {
        if x.rank() != 3 {
            misfit("an input of shape [batch, length, inputs]", x, None);
        }
        let shape = (self.cells.len(), x.size(0), self.cells[0].weight_hh.size(1));
        let zeros = Value::zeros(x.dtype(), shape);
        let mut state = state.unwrap_or([zeros; N]);
        if let Some(&odd) = state.iter().find(|&&part| !same_type(part, zeros)) {
            misfit(&format!("a state of type {}", zeros.ty()), x, Some(odd));
        }
        let live = unpadded(x, lengths);
        let (mut x, mut outputs, mut lasts) = (x.transpose(0, 1), Vec::new(), Vec::new());
        if let Some(live) = live {
            // A NaN in the padding would otherwise reach the weights' gradients.
            x = live.where_cond(x, 0);
        }
        for (index, cell) in self.cells.iter().enumerate() {
            let (inputs, cell) = ((cell.project(x), live), cell.map_leaves(&mut |&w| beside(w, x)));
            let step = |old: [Value; N], (projected, live): (Value, Option<Value>)| {
                let new = advance(&cell, projected, old);
                let Some(live) = live else { return (new, new[0]) };
                (
                    std::array::from_fn(|i| live.where_cond(new[i], old[i])),
                    live.where_cond(new[0], 0),
                )
            };
            let first = state.map(|part| part.select(0, index));
            let (last, output) = match index % self.directions {
                0 => scan(first, &inputs, step),
                _ => scan_backwards(first, &inputs, step),
            };
            lasts.push(last);
            outputs.push(output);
            if outputs.len() == self.directions {
                x = Value::concat(&std::mem::take(&mut outputs), -1);
            }
        }
        for (index, part) in state.iter_mut().enumerate() {
            *part = Value::stack(&Vec::from_iter(lasts.iter().map(|last| last[index])), 0);
        }
        (x.transpose(0, 1), state)
    }
}

impl<const GATES: usize, L: Leaf> Tree<L> for Recurrent<GATES, L> {
    type With<U: Leaf> = Recurrent<GATES, U>;

    fn visit<'a>(&'a self, visitor: &mut dyn FnMut(Event<'a, L>)) {
        for (cell, keys) in self.cells.iter().zip(&*self.keys) {
            let Cell { weight_ih, weight_hh, bias_ih, bias_hh } = cell;
            let weights = [Some(weight_ih), Some(weight_hh), bias_ih.as_ref(), bias_hh.as_ref()];
            for (key, weight) in keys.iter().zip(weights) {
                visitor(Event::Enter(Key::Name(key), Role::Parameter));
                weight.into_iter().for_each(|weight| visitor(Event::Leaf(weight)));
                visitor(Event::Exit);
            }
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut dyn FnMut(&'a mut L)) {
        self.cells.visit_mut(visitor);
    }

    fn map_leaves<U: Leaf>(&self, convert: &mut dyn FnMut(&L) -> U) -> Self::With<U> {
        let (keys, directions) = (self.keys.clone(), self.directions);
        Recurrent { cells: self.cells.map_leaves(convert), keys, directions }
    }
}

//! One step of a recurrent network.

use lawgrad_ops::{Error, Result, Tensor, Tree, Value};

use crate::{Generator, Linear, code, rules::same_type};

/// The weights of a recurrent cell with `GATES` gates: an [`LstmCell`] or a [`GruCell`].
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Cell<const GATES: usize, T = Value> {
    /// From the input to the gates, of shape `[GATES * hidden, inputs]`.
    pub weight_ih: T,
    /// From the hidden state to the gates, of shape `[GATES * hidden, hidden]`.
    pub weight_hh: T,
    /// Of shape `[GATES * hidden]`.
    pub bias_ih: Option<T>,
    /// Of shape `[GATES * hidden]`.
    pub bias_hh: Option<T>,
}

/// A long short-term memory's cell. As in PyTorch, its gates are input, forget, candidate and output.
pub type LstmCell<T = Value> = Cell<4, T>;

/// A gated recurrent unit. As in PyTorch, its gates are reset, update and candidate.
pub type GruCell<T = Value> = Cell<3, T>;

impl<const GATES: usize, T> Cell<GATES, T> {
    /// The same cell with neither bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias_ih: None, bias_hh: None, ..self }
    }
}

impl<const GATES: usize> Cell<GATES, Tensor> {
    /// An f32 cell with biases. As in PyTorch, all start uniform within `1 / sqrt(hidden)` of zero.
    pub fn new(inputs: usize, hidden: usize, generator: &mut Generator) -> Result<Self> {
        let gates = hidden.saturating_mul(GATES);
        generator.all_or_none(|generator| {
            Ok(Self {
                weight_ih: generator.fan_in(&[gates, inputs], hidden)?,
                weight_hh: generator.fan_in(&[gates, hidden], hidden)?,
                bias_ih: Some(generator.fan_in(&[gates], hidden)?),
                bias_hh: Some(generator.fan_in(&[gates], hidden)?),
            })
        })
    }
}

impl<const GATES: usize> Cell<GATES> {
    /// The input's share of the gates. It needs no state, so a sequence gets it for all steps at once.
    #[track_caller]
    pub(crate) fn project(&self, x: Value) -> Value {
        Linear { weight: self.weight_ih, bias: self.bias_ih }.forward(x)
    }

    #[track_caller]
    fn recur(&self, hidden: Value) -> Value {
        Linear { weight: self.weight_hh, bias: self.bias_hh }.forward(hidden)
    }

    /// A hidden state of zeros for the input `x`, of shape `[..., inputs]`.
    #[track_caller]
    pub fn zeros(&self, x: Value) -> Value {
        let mut shape = x.shape();
        shape.pop();
        shape.push(self.weight_hh.size(1));
        Value::zeros(x.dtype(), shape)
    }
}

impl LstmCell {
    /// The next `(hidden, cell)` state after the input `x`, of shape `[..., inputs]`.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value, state: (Value, Value)) -> (Value, Value) {
        self.advance(self.project(x), state)
    }

    #[track_caller]
    #[inline]
    pub(crate) fn advance(
        &self,
        projected: Value,
        (hidden, cell): (Value, Value),
    ) -> (Value, Value) {
        if !same_type(hidden, cell) {
            let error = Error::new(code::LAYER_INPUT, "an LSTM needs two states of one type");
            Value::fail(error.note("hidden", hidden.ty()).note("cell", cell.ty()));
        }
        let [input, forget, candidate, output] = (projected + self.recur(hidden)).chunk(-1);
        let cell = forget.sigmoid() * cell + input.sigmoid() * candidate.tanh();
        (output.sigmoid() * cell.tanh(), cell)
    }
}

impl GruCell {
    /// The next hidden state after the input `x`, of shape `[..., inputs]`.
    #[track_caller]
    #[inline]
    pub fn forward(&self, x: Value, hidden: Value) -> Value {
        self.advance(self.project(x), hidden)
    }

    #[track_caller]
    #[inline]
    pub(crate) fn advance(&self, projected: Value, hidden: Value) -> Value {
        let (new, old) = (projected.chunk::<3>(-1), self.recur(hidden).chunk::<3>(-1));
        let (reset, update) = ((new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid());
        let candidate = (new[2] + reset * old[2]).tanh();
        candidate + update * (hidden - candidate)
    }
}

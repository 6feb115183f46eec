//! Operations whose result has a shape that depends on data, so that only a tensor has them.

use std::panic::Location;

use lawgrad_cpu::evaluate;
use lawgrad_ir::{Primitive, Result};
use lawgrad_storage::DType;
use lawgrad_transforms::Transforms;

use crate::{
    Tensor, arguments::Given, computation::Call, tensor::located, vocabulary::indexing::masked,
};

impl Tensor {
    /// The i64 coordinates of the elements that are not zero, one a row in row-major order.
    ///
    /// In a trace, use [`nonzero_at_most`](crate::Value::nonzero_at_most).
    #[track_caller]
    pub fn nonzero(&self) -> Result<Self> {
        let mask = self.cast(DType::Bool)?;
        let count = mask.sum(..)?.item::<i64>()? as usize;
        located(evaluate(&Primitive::Nonzero(count), &[&mask.0])).map(Tensor)
    }

    /// The elements where the `bool` tensor `mask` is true, in row-major order. The two are broadcast
    /// against each other.
    ///
    /// In a trace, use [`masked_select_at_most`](crate::Value::masked_select_at_most).
    #[track_caller]
    pub fn masked_select(&self, mask: &Self) -> Result<Self> {
        let mut call = Call::new(Location::caller(), "masked_select");
        call.operands([self, mask].into_iter().map(Given::Tensor));
        let [elements, mask] = call.compute(&mut |trace| {
            let [x, mask] = [self, mask].map(|x| trace.builder.constant(x.0.clone()));
            masked(x, mask).map_err(|error| error.with_operands([x.ty(), mask.ty()]))
        })?;
        let positions = located(mask.nonzero()?.0.squeeze(1))?;
        located(evaluate(&Primitive::Gather(0), &[&elements.0, &positions])).map(Tensor)
    }
}

//! The small products and elementwise calls that a thread has made lately, which no trace records.
//!
//! Typing and binding cost a small call as much as its arithmetic. A task that is kept also stays in
//! the caches of the workers.

use std::{cell::RefCell, rc::Rc};

use lawgrad_ir::{Primitive, Type};
use lawgrad_shape::Layout;
use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;
use smallvec::SmallVec;

use crate::task::Task;

const SLOTS: usize = 64;

/// The most elements in an operand or a result of a call that is kept, which bounds what its task holds.
const SMALL: usize = 1 << 16;

thread_local! {
    static CALLS: RefCell<[Option<Rc<Call>>; SLOTS]> = const { RefCell::new([const { None }; SLOTS]) };
}

/// A primitive that is bound to the dtypes and layouts of its operands. It holds none of their data.
pub(crate) struct Call {
    primitive: Primitive<usize>,
    operands: SmallVec<[(DType, Layout); 2]>,
    pub(crate) results: SmallVec<[Type<usize>; 1]>,
    pub(crate) task: Task,
}

/// The one place where a call may be kept.
#[derive(Clone, Copy)]
pub(crate) struct Slot(usize);

impl Slot {
    /// `None` for a call that is large, or of a kind that is not kept.
    pub(crate) fn of(primitive: &Primitive<usize>, operands: &[&HostTensor]) -> Option<Self> {
        let kept = matches!(primitive, Primitive::Elementwise(_) | Primitive::Matmul);
        (kept && operands.iter().all(|x| x.count() <= SMALL)).then(|| {
            let sizes = operands.iter().flat_map(|x| x.dims()).map(|&size| size as u64);
            let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let hash = sizes.chain(primitive.name().bytes().take(4).map(u64::from)).fold(0, mix);
            Self((hash >> (u64::BITS - SLOTS.ilog2())) as usize)
        })
    }

    /// The call that is here, if it is this one.
    pub(crate) fn recall(
        self,
        primitive: &Primitive<usize>,
        operands: &[&HostTensor],
    ) -> Option<Rc<Call>> {
        let call = CALLS.try_with(|calls| calls.borrow()[self.0].clone()).ok()??;
        let known = call.operands.iter().map(|(dtype, layout)| (*dtype, layout));
        let same = call.primitive == *primitive
            && known.eq(operands.iter().map(|x| (x.dtype(), x.layout())));
        same.then_some(call)
    }

    /// Puts a call here, in place of any other.
    pub(crate) fn keep(
        self,
        primitive: &Primitive<usize>,
        operands: &[&HostTensor],
        results: &[Type<usize>],
        task: Task,
    ) {
        if results.iter().all(|result| result.shape.count() <= SMALL) {
            let operands = operands.iter().map(|x| (x.dtype(), x.layout().clone())).collect();
            let call =
                Call { primitive: primitive.clone(), operands, results: results.into(), task };
            // While the thread is ending there is nowhere to keep it.
            _ = CALLS.try_with(|calls| calls.borrow_mut()[self.0] = Some(Rc::new(call)));
        }
    }
}

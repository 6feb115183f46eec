//! Single operations on `ArrayD`, whose rank, like a lawgrad tensor's, is known only at run time.

use std::hint::black_box;

use ndarray::{ArrayD, Axis, Ix2};
use serde_json::Value;

use crate::{Workload, measure, normal};

pub(crate) const WORKLOADS: &[Workload] = &[
    ("eager/add_small", || time([&[4, 4]; 2], |[x, y]| x + y)),
    ("eager/transpose", || permuted_copy(&[2048, 2048], &[1, 0])),
    ("eager/permute", || permuted_copy(&[32, 64, 56, 56], &[0, 2, 3, 1])),
    ("eager/sum_columns", || time([&[4096, 1024]], |[x]| x.sum_axis(Axis(0)))),
    ("eager/matmul_64", || matmul(64)),
    ("eager/matmul_1024", || matmul(1024)),
];

/// Times `operation` on random arrays of `shapes`.
fn time<const N: usize, T>(
    shapes: [&[usize]; N],
    operation: impl Fn(&[ArrayD<f32>; N]) -> T,
) -> Value {
    let inputs = shapes.map(|shape| ArrayD::from_shape_simple_fn(shape, normal));
    measure(|| operation(black_box(&inputs)))
}

fn permuted_copy(shape: &[usize], axes: &[usize]) -> Value {
    time([shape], |[x]| x.view().permuted_axes(axes).as_standard_layout().into_owned())
}

fn matmul(size: usize) -> Value {
    time([&[size, size]; 2], |operands| {
        let [x, y] =
            operands.each_ref().map(|x| x.view().into_dimensionality::<Ix2>().expect("a matrix"));
        x.dot(&y)
    })
}

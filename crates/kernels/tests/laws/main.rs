//! The laws of the kernels. Each case runs at every SIMD level and at several thread counts.

mod accuracy;
mod approximations;
mod arrays;
mod assembly;
mod cross_entropy;
mod elementwise;
mod expressions;
mod matmul;
mod meanings;
mod numbers;
mod precise;
mod reductions;
mod refusals;
mod scatter;

lawgrad_laws::main!(
    elementwise::laws(),
    accuracy::laws(),
    reductions::laws(),
    matmul::laws(),
    cross_entropy::laws(),
    scatter::laws(),
    assembly::laws(),
    refusals::laws(),
);

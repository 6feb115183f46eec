//! The workloads, one module a group. Each matches the one of the same name in `peers/`.

mod adam;
mod data;
mod eager;
mod fused;
mod pretrained;
mod train;
mod transform;

fn main() -> anyhow::Result<()> {
    lawgrad_benches::run(
        &[
            train::WORKLOADS,
            adam::WORKLOADS,
            transform::WORKLOADS,
            fused::WORKLOADS,
            eager::WORKLOADS,
            pretrained::WORKLOADS,
        ]
        .concat(),
    )
}

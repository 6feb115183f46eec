//! The laws of layers, optimisers, batches and the generator. The facade's `tests/kit` holds them
//! against PyTorch.

mod adapting;
mod batches;
mod dropout;
mod generator;
mod linear;
mod optimizer;
mod recurrent;
mod refusals;

lawgrad_laws::main!(
    linear::laws(),
    dropout::laws(),
    recurrent::laws(),
    optimizer::laws(),
    adapting::laws(),
    batches::laws(),
    generator::laws(),
    refusals::laws()
);

//! The laws of pretrained models, on the tiny ones in `data`. `references.rs` holds those against
//! Python.

mod decoding;
mod embedding;
mod sampling;

use lawgrad_models::Repository;

fn tiny(name: &str) -> Repository {
    Repository::open(format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

lawgrad_laws::main!(decoding::laws(), embedding::laws(), sampling::laws());

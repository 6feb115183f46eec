//! The laws of files.

mod damage;
mod round_trip;

use lawgrad_io::Save;

/// Each way to save several tensors: the name of the file, and the options.
fn formats() -> [(&'static str, Save); 4] {
    [
        ("a.safetensors", Save::new()),
        ("a.safetensors.index.json", Save::new().shard_bytes(64)),
        ("a.npz", Save::new()),
        ("compressed.npz", Save::new().compressed()),
    ]
}

lawgrad_laws::main!(round_trip::laws(), damage::laws());

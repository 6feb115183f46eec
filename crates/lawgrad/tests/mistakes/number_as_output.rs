use lawgrad::prelude::*;

fn main() {
    let _ = trace(ty("f32[n]").unwrap(), |x| (x.sum(0), 0.5f32));
}

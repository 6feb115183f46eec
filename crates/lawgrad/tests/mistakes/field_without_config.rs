use lawgrad::prelude::*;

#[derive(Tree)]
struct Scores<T = Value> {
    logits: T,
    temperature: f32,
}

fn main() {}

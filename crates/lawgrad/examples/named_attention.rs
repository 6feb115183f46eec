//! Multi-head attention with no axis given by position.

use lawgrad::{Result, Traced, prelude::*};

#[derive(Tree)]
struct Heads<T = Value> {
    query: T,
    key: T,
    value: T,
    out: T,
}

impl Heads {
    fn forward(&self, x: Value) -> Value {
        let others = x.rename("token", "other");
        let query = x.contract(self.query, ["width"]);
        let [key, value] = [self.key, self.value].map(|weight| others.contract(weight, ["width"]));
        let scale = Value::full(DType::F32, (), query.size("depth")).rsqrt();
        let weights = (query.contract(key, ["depth"]) * scale).softmax("other");
        x + weights.contract(value, ["other"]).contract(self.out, ["head", "depth"])
    }
}

fn attention() -> Result<Traced<(Heads<Tensor>, Tensor), Tensor>> {
    let inward = ty("f32[width: 32, head: 4, depth: 8]")?;
    let out = ty("f32[head: 4, depth: 8, width: 32]")?;
    let heads = Heads { query: inward.clone(), key: inward.clone(), value: inward, out };
    let x = ty("f32[batch: b, token: n, width: 32]")?;
    let traced = trace((heads, x.clone()), |(heads, x)| heads.forward(x))?;
    traced.returning(x)?.with_names(&["heads", "x"], &["y"])
}

fn inputs() -> Result<(Heads<Tensor>, Tensor)> {
    let generator = &mut Generator::new(0);
    let mut draw = |shape: [usize; 3]| generator.uniform(shape, -0.5, 0.5);
    let (query, key, value) = (draw([32, 4, 8])?, draw([32, 4, 8])?, draw([32, 4, 8])?);
    Ok((Heads { query, key, value, out: draw([4, 8, 32])? }, draw([2, 5, 32])?))
}

fn main() -> Result<()> {
    let traced = attention()?;
    let y = traced.compile(Device::Cpu)?.run(&inputs()?)?;
    println!("{}\n\nthe result is {}", traced.signature(), y.ty());
    Ok(())
}

#[test]
fn it_is_attention_by_position() -> Result<()> {
    let by_position = eager(&inputs()?, |(heads, x)| {
        let [q, k, v] =
            [heads.query, heads.key, heads.value].map(|w| Value::einsum("bnw,whd->bhnd", &[x, w]));
        x + Value::einsum(
            "bhnd,hdw->bnw",
            &[q.attention(k, v, None, Default::default()), heads.out],
        )
    })?;
    let by_name = attention()?.compile(Device::Cpu)?.run(&inputs()?)?;
    assert!((by_name - by_position)?.abs()?.max(..)?.item::<f32>()? < 1e-5);
    Ok(())
}

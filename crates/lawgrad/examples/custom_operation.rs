//! An operation of your own: Kepler's equation, solved by a kernel and differentiated implicitly.

use lawgrad::{
    Error, KernelInput, KernelOutput, Operation, Result, Type, code, custom, prelude::*,
};

/// The eccentric anomaly `e` of each mean anomaly `m`, where `m = e - eccentricity * sin(e)`.
struct Kepler {
    eccentricity: f64,
}

impl Kepler {
    fn solve(&self, m: Value) -> Value {
        let [e] = custom(Self { ..*self }, &[m]);
        e
    }
}

impl Operation for Kepler {
    fn name(&self) -> &'static str {
        "kepler"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        match inputs {
            [m] if m.dtype == DType::F64 => Ok(vec![m.clone()]),
            _ => Err(Error::new(code::DTYPE_UNSUPPORTED, "kepler needs one tensor of f64")),
        }
    }

    fn run(&self, inputs: &[KernelInput<'_>], outputs: &mut [KernelOutput<'_>]) -> Result<()> {
        let k = self.eccentricity;
        for (e, &m) in outputs[0].values::<f64>()?.iter_mut().zip(inputs[0].values::<f64>()?) {
            *e = (0..12).fold(m, |e, _| e - (e - k * e.sin() - m) / (1.0 - k * e.cos()));
        }
        Ok(())
    }

    /// Differentiating the equation needs only its solution, and none of the steps to it.
    fn jvp(&self, _: &[Value], e: &[Value], tangents: &[Value]) -> Option<Vec<Value>> {
        Some(vec![tangents[0] / (1 - e[0].cos() * self.eccentricity)])
    }

    /// Each element is solved alone, so a batch is just more of them.
    fn batch(&self, m: &[Value], _: &[bool]) -> Option<Vec<Value>> {
        Some(vec![self.solve(m[0])])
    }
}

/// The eccentric anomalies of `means`, and their first and second derivatives.
fn orbit(eccentricity: f64, means: &Tensor) -> Result<[Tensor; 3]> {
    let kepler = Kepler { eccentricity };
    let speed = |m: &Value| grad(m, |&m| kepler.solve(m));
    let traced =
        trace(ty("f64[n]")?, |m| vmap(&m, 0, |m| [kepler.solve(m), speed(&m), grad(&m, speed)]))?;
    traced.compile(Device::Cpu)?.run(means)
}

fn main() -> Result<()> {
    let [anomalies, speeds, _] = orbit(0.5, &Tensor::from_array([0.0, 1.0, 2.0, 3.0])?)?;
    println!("anomalies {anomalies}\nspeeds    {speeds}");
    Ok(())
}

#[test]
fn the_solution_and_its_derivatives_are_right() -> Result<()> {
    let (k, e) = (0.5, 1.2f64);
    let found = orbit(k, &Tensor::from_array([e - k * e.sin()])?)?;
    let speed = 1.0 / (1.0 - k * e.cos());
    for (found, expected) in found.iter().zip([e, speed, -k * e.sin() * speed.powi(3)]) {
        assert!((found.item::<f64>()? - expected).abs() < 1e-13, "{found} is not {expected}");
    }
    Ok(())
}

//! 100 steps of each optimiser, schedule and facility, beside those of `torch.optim` in f64.

use lawgrad::{Result, nn::*, prelude::*};

use crate::{compare, part};

type Model<T = Value> = [Linear<T>; 2];
type Batch = (Tensor, Tensor);

/// Each dtype, with how near to PyTorch's f64 it must stay.
const PRECISIONS: [(DType, f64); 2] = [(DType::F64, 1e-11), (DType::F32, 1e-5)];

fn loss([hidden, out]: &Model, (x, y): (Value, Value)) -> Value {
    out.forward(hidden.forward(x).tanh()).mse_loss(y)
}

fn start(dtype: DType) -> Result<(Model<Tensor>, Batches<Batch>)> {
    let of = |shape: &str| ty(&format!("{dtype}[{shape}]"));
    let layer = || Ok::<_, lawgrad::Error>(Linear { weight: of("m, n")?, bias: Some(of("m")?) });
    let stored =
        |name| Ok::<_, lawgrad::Error>(part("training", name)?.floats(lawgrad::io::Floats::Cast));
    let data = stored("inputs")?.load(&(of("32, 4")?, of("32, 2")?))?;
    Ok((stored("before")?.load(&[layer()?, layer()?])?, Batches::in_order(&data, 8)?))
}

/// The loss of each step.
fn history(
    mut batches: Batches<Batch>,
    mut step: impl FnMut(&Batch) -> Result<Tensor>,
) -> Result<[Tensor; 1]> {
    let losses = (0..100).map(|number| step(&batches.get(number)?));
    Ok([Tensor::stack(&losses.collect::<Result<Vec<_>>>()?, 0)?])
}

fn agree(case: &str, losses: [Tensor; 1], model: &Model<Tensor>, tolerance: f64) -> Result<()> {
    assert_eq!(compare(case, "losses", &losses, tolerance)?, 1);
    assert_eq!(compare(case, "after", model, tolerance)?, 4);
    Ok(())
}

fn check_with(
    case: &str,
    method: impl Into<Method>,
    schedule: Schedule,
    adjust: fn(Optimizer<Tensor>) -> Result<Optimizer<Tensor>>,
) -> Result<()> {
    let method = method.into();
    for (dtype, tolerance) in PRECISIONS {
        let (model, mut batches) = start(dtype)?;
        let optimizer = adjust(Optimizer::new(&model, method)?)?;
        let mut state = (model, optimizer);
        let step =
            trace_mut(state.types(), batches.get(0)?.types(), |(model, optimizer), batch| {
                let (loss, gradients) = value_and_grad(model, |model| loss(model, batch));
                optimizer.step(model, gradients, schedule.at(optimizer.updates()));
                loss
            })?
            .compile(Device::Cpu)?;
        let losses = history(batches, |batch| step.run(&mut state, batch))?;
        agree(case, losses, &state.0, tolerance)?;
        assert_eq!(state.1.steps()?, 100);
    }
    Ok(())
}

fn check(case: &str, method: impl Into<Method>, rate: f64) -> Result<()> {
    check_with(case, method, Schedule::constant(rate), Ok)
}

#[test]
fn sgd_is_that_of_pytorch() -> Result<()> {
    let plain = Sgd::default();
    check("sgd", plain, 0.05)?;
    check("momentum", Sgd { momentum: 0.9, weight_decay: 0.01, ..plain }, 0.05)?;
    check("dampened", Sgd { momentum: 0.8, dampening: 0.3, ..plain }, 0.05)?;
    check("nesterov", Sgd { momentum: 0.9, nesterov: true, ..plain }, 0.05)
}

#[test]
fn adam_is_that_of_pytorch() -> Result<()> {
    check("adam", Adam::default(), 0.01)?;
    let unusual = Adam { betas: (0.8, 0.9), epsilon: 1e-3, weight_decay: 0.1, amsgrad: true };
    check("amsgrad", unusual, 0.01)?;
    check("adamw", AdamW::default(), 0.01)?;
    let heavy = AdamW { weight_decay: 0.3, ..AdamW::default() };
    check_with("groups", heavy, Schedule::constant(0.01), |optimizer| {
        let optimizer = optimizer.without_decay(|_, shape| shape.len() < 2)?;
        optimizer.scale_rate(3.0, |path, _| path.starts_with("1."))
    })
}

#[test]
fn schedules_are_those_of_pytorch() -> Result<()> {
    check_with("linear_rate", Sgd::default(), Schedule::linear(0.05, 0.01, 60), Ok)?;
    check_with("step_rate", Sgd::default(), Schedule::step(0.05, 0.5, 30), Ok)?;
    check_with("cosine_rate", AdamW::default(), Schedule::cosine(0.01, 0.001, 90).warmup(10), Ok)
}

#[test]
fn clipping_and_accumulation_are_those_of_pytorch() -> Result<()> {
    check_with("clip_norm", Sgd::default(), Schedule::constant(0.05), |x| x.clip_norm(0.8))?;
    check_with("clip_value", Sgd::default(), Schedule::constant(0.05), |x| x.clip_value(0.1))?;
    let method = AdamW { amsgrad: true, ..AdamW::default() };
    let schedule = Schedule::cosine(0.01, 0.001, 90).warmup(10);
    check_with("accumulated", method, schedule, |x| x.clip_norm(0.3)?.accumulate(3))
}

#[test]
fn a_frozen_layer_stays_as_in_pytorch() -> Result<()> {
    for (dtype, tolerance) in PRECISIONS {
        let (before, mut batches) = start(dtype)?;
        let model = Frozen::new(&before, |path, _| path.starts_with("0."))?;
        let optimizer = Optimizer::new(&model, AdamW::default())?;
        assert_eq!(optimizer.leaves().len(), 1 + 2 * 2);
        let mut state = (model, optimizer);
        let step =
            trace_mut(state.types(), batches.get(0)?.types(), |(model, optimizer), batch| {
                let (loss, gradients) = value_and_grad(model, |model| loss(model, batch));
                optimizer.step(model, gradients, 0.01);
                loss
            })?
            .compile(Device::Cpu)?;
        // Two products go forward, and only the last weight's gradient comes back.
        assert_eq!(step.to_string().matches("matmul").count(), 3, "{step}");
        let losses = history(batches, |batch| step.run(&mut state, batch))?;
        agree("frozen", losses, &state.0, tolerance)?;
        assert_eq!(state.0.thaw()[0], before[0]);
    }
    Ok(())
}

#[test]
fn an_adapter_learns_as_in_pytorch() -> Result<()> {
    for (dtype, tolerance) in PRECISIONS {
        let (model, mut batches) = start(dtype)?;
        let mut lora =
            Lora::new(&model, |path, _| path == "0.weight", 2, 3.0, &mut Generator::new(0))?;
        lora.adapters.get_mut("0.weight").unwrap().a =
            part("lora", "before")?.get("a")?.cast(dtype)?;
        let optimizer = Optimizer::new(&lora, AdamW::default())?;
        let (mut state, inputs) = ((lora, optimizer), (model.types(), batches.get(0)?.types()));
        let step = trace_mut(state.types(), inputs, |(lora, optimizer), (model, batch)| {
            let (loss, gradients) = value_and_grad(lora, |lora| loss(&lora.apply(&model), batch));
            optimizer.step(lora, gradients, 0.01);
            loss
        })?
        .compile(Device::Cpu)?;
        let losses = history(batches, |batch| step.run(&mut state, &(&model, batch)))?;
        agree("lora", losses, &state.0.merge(&model)?, tolerance)?;
    }
    Ok(())
}

//! Optimisers.

use lawgrad_laws::{Check, Law, Source, ensure, ensure_eq, ensure_same_bits};
use lawgrad_nn::{AdamW, Generator, Linear, Losses, Optimizer, gradient_norm, sgd};
use lawgrad_ops::{DType, Device, Tensor, Tree, Value, eager, trace_mut, ty, value_and_grad};

#[derive(Clone, Tree)]
#[tree(crate = lawgrad_ops)]
struct Model<T = Value> {
    weight: T,
    count: T,
    #[tree(frozen)]
    table: T,
    #[tree(state)]
    mean: T,
}

pub(crate) fn laws() -> Vec<Law> {
    let rates = [-1.0, -f64::MIN_POSITIVE, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    vec![
        Law::sampled(
            "sgd_step_values",
            "A step rounds `gradient * rate` and subtracts it from each float parameter, and leaves \
             every other leaf.",
            sgd_step_values,
        ),
        Law::sampled(
            "gradient_norm_values",
            "The norm of gradients is that of all their float parameters together.",
            |source| {
                let [a, b] = [(); 2].map(|()| source.vec(0..=40, |x| f32::from(x.int(-99..=99i8))));
                let leaf = |values: &[f32]| Tensor::from_values([values.len()], values);
                let count = Tensor::from_array(7)?;
                let model = Model { weight: leaf(&a)?, count, table: leaf(&b)?, mean: leaf(&b)? };
                let norm = eager(&(model, leaf(&b)?.cast(DType::F16)?), |x| gradient_norm(&x))?;
                let squares = a.iter().chain(&b).map(|&x| f64::from(x * x));
                ensure_eq!(norm.item::<f64>()?, squares.sum::<f64>().sqrt());
                Ok(())
            },
        ),
        Law::exhaustive(
            "half_weights_train",
            "Half-precision weights keep their dtype beside f32 inputs, with f32 slots, and learn.",
            "f16 and bf16",
            [DType::F16, DType::BF16],
            half_weights_train,
        ),
        Law::exhaustive(
            "rate_checked_in_run",
            "A rate that is an input and is negative or not finite fails that run with error 110, and \
             leaves the weights and the optimiser.",
            "each kind of bad rate",
            rates,
            rate_checked_in_run,
        ),
        Law::exhaustive(
            "sgd_refusals",
            "A rate that is negative or not finite is error 110, and gradients of another structure \
             are error 121, at the caller's line.",
            "each kind of bad rate, and a missing gradient",
            rates.map(|rate| (rate, 2, 110)).into_iter().chain([(0.5, 1, 121)]),
            |(rate, gradients, code)| {
                let types = (vec![ty("f32[n]")?; 2], vec![ty("f32[n]")?; gradients]);
                let (traced, line) = (trace_mut(types.0, types.1, |x, g| sgd(x, g, rate)), line!());
                let error = traced.err().ok_or("it was not refused")?;
                ensure_eq!(
                    (error.code(), error.location().map(|at| at.line())),
                    (code, Some(line))
                );
                Ok(())
            },
        ),
    ]
}

fn sgd_step_values(source: &mut Source) -> Check {
    let (len, rate) = (source.size(&[512]), source.ordinary_f64().abs());
    let [weights, slopes] = [(); 2].map(|()| source.fill(len, Source::f32));
    source.note("weights, slopes, rate", (&weights, &slopes, rate));
    let model = |values: &[f32]| -> Check<_> {
        let leaf = || Tensor::from_values([len], values);
        Ok(Model { weight: leaf()?, count: Tensor::from_array(7)?, table: leaf()?, mean: leaf()? })
    };
    let (before, gradients) = (model(&weights)?, model(&slopes)?);
    let step = trace_mut(before.types(), gradients.types(), |model, g| sgd(model, g, rate))?;
    let mut compiled = model(&weights)?;
    step.compile(Device::Cpu)?.run(&mut compiled, &gradients)?;
    let eagerly = eager(&(before.clone(), gradients), |(mut model, gradients)| {
        sgd(&mut model, gradients, rate);
        model
    })?;
    let expected = Vec::from_iter(weights.iter().zip(&slopes).map(|(w, g)| w - g * rate as f32));
    for Model { weight, count, table, mean } in [compiled, eagerly] {
        ensure_same_bits(&weight.to_vec()?, &expected)?;
        ensure_eq!([&count, &table, &mean], [&before.count, &before.table, &before.mean]);
    }
    Ok(())
}

fn half_weights_train(dtype: DType) -> Check {
    let generator = &mut Generator::new(0);
    let (mut model, x) = (Linear::new(3, 3, generator)?, generator.normal([16, 3], 0.0, 1.0)?);
    for leaf in model.leaves_mut() {
        *leaf = leaf.cast(dtype)?;
    }
    let optimizer = Optimizer::new(&model, AdamW::default())?;
    ensure!(optimizer.leaves()[1..].iter().all(|slot| slot.leaf.dtype() == DType::F32));
    let mut state = (model, optimizer);
    let step = trace_mut(state.types(), x.ty(), |(model, optimizer), x| {
        let (loss, gradients) = value_and_grad(model, |model| model.forward(x).mse_loss(x));
        optimizer.step(model, gradients, 0.05);
        loss
    })?
    .compile(Device::Cpu)?;
    let losses = (0..100).map(|_| Ok(step.run(&mut state, &x)?.item::<f32>()?));
    let losses = losses.collect::<Check<Vec<_>>>()?;
    ensure!(losses[99] < 1e-3 * losses[0], "{losses:?}");
    Ok(())
}

fn rate_checked_in_run(rate: f64) -> Check {
    let start = || -> Check<_> {
        let model = Tensor::from_array([1f32, 2.0])?;
        Ok((Optimizer::new(&model, AdamW::default())?, model))
    };
    let mut state = start()?;
    let step = trace_mut(state.types(), ty("f64[]")?, |(optimizer, model), rate| {
        optimizer.step(model, model.square(), rate);
    })?
    .compile(Device::Cpu)?;
    let refused = step.run(&mut state, &Tensor::from_array(rate)?);
    ensure_eq!((refused.err().map(|error| error.code()), &state), (Some(110), &start()?));
    step.run(&mut state, &Tensor::from_array(0.1)?)?;
    ensure!(state.1 != start()?.1);
    Ok(())
}

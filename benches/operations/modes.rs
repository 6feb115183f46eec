//! The four ways to run a call: eager or compiled, and forward or backward.

use std::hint::black_box;
use std::time::Instant;

use lawgrad::{Device, Tensor, Tree, Value, eager, trace, vjp};
use serde::Deserialize;

use crate::table::{self, Call};
use crate::wire::Request;
use crate::{Failure, Outcome};

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Mode {
    compiled: bool,
    /// The forward pass and then the gradients, as in a training step.
    backward: bool,
    /// About how long to time it for.
    seconds: f64,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) values: Vec<Tensor>,
    pub(crate) gradients: Vec<Tensor>,
    /// The median seconds of each timed mode.
    pub(crate) times: Vec<f64>,
}

type Runner<'a> = Box<dyn Fn() -> Outcome<Vec<Tensor>> + 'a>;

struct Case<'a> {
    request: &'a Request,
    call: Box<dyn Call>,
    inputs: Vec<Tensor>,
    /// The inputs, and then the cotangents.
    all: Vec<Tensor>,
}

impl Case<'_> {
    /// The results, and after them the gradients if `backward`. A failure goes to `failure`.
    fn record(&self, all: &[Value], backward: bool, failure: &mut Option<Failure>) -> Vec<Value> {
        let (inputs, cotangents) = all.split_at(self.inputs.len());
        let mut call = |inputs: &[Value]| {
            self.call.on_values(inputs).map_err(|why| *failure = Some(why)).unwrap_or_default()
        };
        if !backward {
            return call(inputs);
        }
        let (mut inputs, mut results) = (inputs.to_vec(), Vec::new());
        let places = &self.request.variables;
        let variables = Vec::from_iter(places.iter().map(|&place| inputs[place]));
        let (_, gradients) = vjp(&variables, &cotangents.to_vec(), |variables| {
            places.iter().zip(variables).for_each(|(&place, &variable)| inputs[place] = variable);
            results = call(&inputs);
            results.iter().copied().filter(|result| result.dtype().is_float()).collect()
        });
        [results, gradients].concat()
    }

    fn runner(&self, compiled: bool, backward: bool) -> Outcome<Runner<'_>> {
        let tensors = if backward { &self.all } else { &self.inputs };
        if compiled {
            let mut failure = None;
            let traced = trace(tensors.types(), |all| self.record(&all, backward, &mut failure));
            let program = failure.map_or(Ok(traced), Err)??.compile(Device::Cpu)?;
            Ok(Box::new(move || Ok(program.run(tensors)?)))
        } else if backward {
            Ok(Box::new(|| {
                let mut failure = None;
                let results = eager(tensors, |all| self.record(&all, true, &mut failure));
                Ok(failure.map_or(Ok(results), Err)??)
            }))
        } else {
            Ok(Box::new(|| self.call.on_tensors(tensors)))
        }
    }

    /// What eager code gives, once compiled code has given the same bits.
    fn results(&self, backward: bool) -> Outcome<Vec<Tensor>> {
        let results = self.runner(false, backward)?()?;
        let compiled = self.runner(true, backward)?()?;
        require_same(&results, &compiled, "eager and compiled results differ")?;
        Ok(results)
    }

    fn time(&self, mode: Mode) -> Outcome<f64> {
        let run = self.runner(mode.compiled, mode.backward)?;
        let dense = self.request.dense[usize::from(mode.backward)];
        median_time(mode.seconds, &|| {
            let mut results = run()?;
            for result in results.iter_mut().filter(|_| dense) {
                *result = result.contiguous()?;
            }
            Ok(results)
        })
    }
}

/// Times the modes that `request` lists. If there are none, it gives the results of its call.
pub(crate) fn answer(request: &Request, all: Vec<Tensor>) -> Outcome<Answer> {
    let inputs = all[..all.len() - request.cotangents].to_vec();
    let case = Case { request, call: table::call(request)?, inputs, all };
    if !request.timed.is_empty() {
        let times = request.timed.iter().map(|&mode| case.time(mode)).collect::<Outcome<_>>()?;
        return Ok(Answer { times, ..Answer::default() });
    }
    let values = case.results(false)?;
    let mut gradients = Vec::new();
    if !request.variables.is_empty() {
        let mut results = case.results(true)?;
        gradients = results.split_off(results.len() - request.variables.len());
        require_same(&values, &results, "a value changes under a derivative")?;
    }
    Ok(Answer { values, gradients, times: Vec::new() })
}

/// Compares bits. Any NaN counts as any other.
fn require_same(left: &[Tensor], right: &[Tensor], otherwise: &str) -> Outcome<()> {
    let mut same = left.len() == right.len();
    for (left, right) in left.iter().zip(right).filter(|(left, right)| left != right) {
        let (left_cells, right_cells) = (left.to_host()?, right.to_host()?);
        let mut pairs = left_cells.scalars().zip(right_cells.scalars());
        same &= left.ty() == right.ty()
            && pairs
                .all(|(a, b)| a.bytes() == b.bytes() || a.to_f64().is_nan() && b.to_f64().is_nan());
    }
    if same { Ok(()) } else { Err(Failure::Broken(otherwise.into())) }
}

/// The same method as `median_time` in `peers/sweep.py`. Calls for half of `seconds` wake the threads
/// and fill the caches, and then the samples take `seconds`.
fn median_time(seconds: f64, call: &dyn Fn() -> Outcome<Vec<Tensor>>) -> Outcome<f64> {
    const SAMPLE_S: f64 = 1e-4;
    const LEAST_SAMPLES: usize = 3;
    let sorted_means = |repeats: usize, least: usize, seconds: f64| -> Outcome<Vec<f64>> {
        let (mut samples, first) = (Vec::new(), Instant::now());
        while samples.len() < least || first.elapsed().as_secs_f64() < seconds {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| call().map(|results| drop(black_box(results))))?;
            samples.push(start.elapsed().as_secs_f64() / repeats as f64);
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples)
    };
    let warm = sorted_means(1, 2, seconds / 2.0)?[0].max(1e-8);
    let samples = sorted_means((SAMPLE_S / warm).ceil() as usize, LEAST_SAMPLES, seconds)?;
    Ok(samples[samples.len() / 2])
}

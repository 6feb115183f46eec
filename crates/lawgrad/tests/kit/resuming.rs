//! A run with every kind of state: killed and resumed, evaluated between steps, and stored.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use lawgrad::{Compiled, Mutable, Result, io, nn::*, prelude::*, with_threads};

use crate::DATA;

#[derive(Clone, Debug, PartialEq, Tree)]
struct Net<T = Value> {
    hidden: Linear<T>,
    norm: BatchNorm<T>,
    dropout: Dropout,
    out: Linear<T>,
}

impl Net {
    fn forward(&mut self, x: Value, mode: &mut Mode) -> Value {
        let x = self.norm.forward(self.hidden.forward(x), mode).relu();
        self.out.forward(self.dropout.forward(x, mode))
    }
}

#[derive(Clone, Debug, PartialEq, Tree)]
struct Run<T = Value> {
    model: Net<T>,
    optimizer: Optimizer<T>,
    generator: Generator<T>,
}

type Batch = (Tensor, Tensor);

struct Trainer {
    run: Run<Tensor>,
    batches: Batches<Batch>,
    step: Compiled<Batch, Tensor, Mutable<Run<Tensor>>>,
}

impl Trainer {
    fn new() -> Result<Self> {
        let mut generator = Generator::new(0);
        let x = generator.normal([30, 3], 0.0, 1.0)?;
        let batches = Batches::shuffled(&(x.clone(), x.argmax(1)?), 8, 1)?;
        let model = Net {
            hidden: Linear::new(3, 6, &mut generator)?.without_bias(),
            norm: BatchNorm::new(6)?,
            dropout: Dropout::new(0.25)?,
            out: Linear::new(6, 3, &mut generator)?,
        };
        let method = AdamW { amsgrad: true, ..AdamW::default() };
        let optimizer = Optimizer::new(&model, method)?.clip_norm(1.0)?.accumulate(2)?;
        let (run, inputs) =
            (Run { model, optimizer, generator }, (ty("f32[n, 3]")?, ty("i64[n]")?));
        let step =
            trace_mut(run.types(), inputs, |Run { model, optimizer, generator }, (x, y)| {
                let mode = &mut Mode::training(generator);
                let (loss, gradients) =
                    value_and_grad(model, |m| m.forward(x, mode).cross_entropy(y));
                let rate = Schedule::cosine(0.1, 0.0, 20).warmup(2).at(optimizer.updates());
                optimizer.step(model, gradients, rate);
                loss
            })?;
        Ok(Self { run, batches, step: step.compile(Device::Cpu)? })
    }

    /// Takes steps until there have been `steps`, and calls `after` after each.
    fn until(&mut self, steps: u64, after: impl Fn(&Run<Tensor>) -> Result<()>) -> Result<()> {
        for number in self.run.optimizer.steps()?..steps {
            self.step.run(&mut self.run, &self.batches.get(number)?)?;
            after(&self.run)?;
        }
        Ok(())
    }
}

fn unbroken(steps: u64) -> Result<Run<Tensor>> {
    let mut trainer = Trainer::new()?;
    trainer.until(steps, |_| Ok(()))?;
    Ok(trainer.run)
}

/// Holds the path of the checkpoint in the process that is to be killed.
const VICTIM: &str = "LAWGRAD_TEST_CHECKPOINT";

#[test]
fn a_killed_and_resumed_run_gives_the_same_bits() -> Result<()> {
    let mut trainer = Trainer::new()?;
    if let Some(path) = env::var_os(VICTIM) {
        io::resume(&path, &mut trainer.run)?;
        return trainer.until(39, |run| {
            eprintln!("saving");
            io::save_checkpoint(&path, run)
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    for saves in [1, 4, 2, 6, 3] {
        let mut victim = Command::new(env::current_exe().unwrap());
        victim.args(["--nocapture", "a_killed_and_resumed_run"]).env(VICTIM, &path);
        let mut victim = victim.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(victim.stderr.take().unwrap()).lines();
        assert_eq!(lines.nth(saves - 1).unwrap().unwrap(), "saving");
        victim.kill().unwrap();
        victim.wait().unwrap();
        // A victim on a quick disk may have run ahead of its killer.
        if io::resume(&path, &mut trainer.run)? && trainer.run.optimizer.steps()? > 30 {
            break;
        }
    }
    assert!(io::resume(&path, &mut trainer.run)?);
    with_threads(3, || trainer.until(41, |run| io::save_checkpoint(&path, run)))?;
    assert_eq!(trainer.run, unbroken(41)?);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

/// The file is the run after 39 steps. Whatever changes, it must load and be that run.
#[test]
fn a_checkpoint_of_version_1_loads() -> Result<()> {
    let mut trainer = Trainer::new()?;
    assert!(io::resume(format!("{DATA}/checkpoint_1.safetensors"), &mut trainer.run)?);
    assert_eq!(trainer.run.optimizer.steps()?, 39);
    trainer.until(42, |_| Ok(()))?;
    for (found, expected) in trainer.run.leaves().iter().zip(unbroken(42)?.leaves()) {
        let apart = eager(&(found.leaf, expected.leaf), |(x, y)| {
            (x.cast(DType::F64) - y.cast(DType::F64)).abs().max(..)
        })?;
        assert!(apart.item::<f64>()? < 1e-4, "{}", found.path);
    }
    Ok(())
}

#[test]
fn one_program_evaluates_between_steps_and_changes_nothing() -> Result<()> {
    let mut trainer = Trainer::new()?;
    let evaluate = trace(
        (trainer.run.model.types(), (ty("f32[n, 3]")?, ty("i64[n]")?)),
        |(mut m, (x, y))| m.forward(x, &mut Mode::evaluation()).cross_entropy(y),
    )?
    .compile(Device::Cpu)?;
    let batch = trainer.batches.get(0)?;
    let loss = |run: &Run<Tensor>| evaluate.run(&(&run.model, &batch))?.item::<f32>();
    let before = loss(&trainer.run)?;
    trainer.until(40, |run| loss(run).map(drop))?;
    assert!(loss(&trainer.run)? < 0.6 * before);
    assert_eq!(trainer.run, unbroken(40)?);
    Ok(())
}

#[test]
fn a_failed_step_leaves_the_optimiser_the_statistics_and_the_generator() -> Result<()> {
    let mut trainer = Trainer::new()?;
    trainer.until(3, |_| Ok(()))?;
    let (x, y) = trainer.batches.get(3)?;
    assert_eq!(trainer.step.run(&mut trainer.run, &(&x, (&y + 3)?)).unwrap_err().code(), 108);
    assert_eq!(trainer.run, unbroken(3)?);
    Ok(())
}

#[test]
fn a_warm_step_allocates_only_its_loss() -> Result<()> {
    let mut trainer = Trainer::new()?;
    trainer.until(2, |_| Ok(()))?;
    let batch = trainer.batches.get(2)?;
    let counted = allocation_counter::measure(|| {
        trainer.step.run(&mut trainer.run, &batch).unwrap();
    });
    assert_eq!(counted.count_total, 1, "{}", trainer.step);
    Ok(())
}

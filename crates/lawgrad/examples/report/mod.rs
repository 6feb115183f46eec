//! The progress of a training run on the terminal, and a plot of its losses.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use plotters::prelude::*;

/// The most points in a plot. Each is the mean of an equal run of steps.
const POINTS: usize = 300;

pub(crate) struct Report {
    /// It shows only on a terminal.
    bar: ProgressBar,
    training: Vec<(f64, f64)>,
    test: Vec<(f64, f64)>,
}

impl Report {
    /// For a run of `steps`, of which `done` were taken before.
    pub(crate) fn new(done: u64, steps: u64) -> Result<Self> {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}  {msg}  {eta} left")?;
        let bar = ProgressBar::new(steps).with_style(style).with_position(done);
        bar.reset_eta();
        Ok(Self { bar, training: Vec::new(), test: Vec::new() })
    }

    /// Counts a step that had this `loss`.
    pub(crate) fn step(&mut self, loss: f32) {
        self.bar.inc(1);
        self.bar.set_message(format!("loss {loss:.3}"));
        self.training.push((self.bar.position() as f64, loss.into()));
    }

    /// Notes the `loss` on held-out data, and prints `line` with the time so far.
    pub(crate) fn test(&mut self, loss: f32, line: &str) -> Result<()> {
        self.test.push((self.bar.position() as f64, loss.into()));
        let seconds = self.bar.elapsed().as_secs_f64();
        Ok(self.bar.suspend(|| writeln!(std::io::stdout(), "{line}  {seconds:.1} s"))?)
    }

    /// Writes the losses to `path` as SVG, unless no step was taken.
    pub(crate) fn plot(self, path: &Path) -> Result<()> {
        self.bar.finish_and_clear();
        let (Some(first), Some(last)) = (self.training.first(), self.training.last()) else {
            return Ok(());
        };
        let mean = |run: &[(f64, f64)]| {
            let count = run.len() as f64;
            run.iter()
                .fold((0.0, 0.0), |sum, point| (sum.0 + point.0 / count, sum.1 + point.1 / count))
        };
        let runs = self.training.chunks(self.training.len().div_ceil(POINTS));
        let mut curves = [("training", BLUE, runs.map(mean).collect()), ("test", RED, self.test)];
        curves.iter_mut().for_each(|curve| curve.2.retain(|point| point.1.is_finite()));
        let top =
            curves.iter().flat_map(|curve| &curve.2).fold(1e-6, |top, point| point.1.max(top));

        let mut svg = String::new();
        {
            let page = SVGBackend::with_string(&mut svg, (720, 420)).into_drawing_area();
            page.fill(&WHITE)?;
            let mut chart = ChartBuilder::on(&page)
                .margin(20)
                .x_label_area_size(40)
                .y_label_area_size(50)
                .build_cartesian_2d(first.0 - 1.0..last.0, 0.0..1.05 * top)?;
            let whole = |step: &f64| format!("{step:.0}");
            let mut mesh = chart.configure_mesh();
            mesh.x_desc("step")
                .y_desc("loss")
                .x_label_formatter(&whole)
                .max_light_lines(0)
                .draw()?;
            for (name, colour, points) in curves {
                let line = LineSeries::new(points, colour.filled().stroke_width(2));
                let line = line.point_size(if name == "test" { 3 } else { 0 });
                let key =
                    move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2));
                chart.draw_series(line)?.label(name).legend(key);
            }
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE).draw()?;
            page.present()?;
        }
        fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(writeln!(std::io::stdout(), "the losses are plotted in {}", path.display())?)
    }
}

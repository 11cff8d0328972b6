//! `plimsoll replay jobs` and `plimsoll replay queue`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::ValueEnum;

use super::outputs::{Results, write_to};
use crate::policy::deadlines::{self, Predictor};
use crate::replay::jobs::{self, Trace, queue};
use crate::replay::name_of;
use crate::report::{self, html};

#[derive(clap::Args)]
pub struct Jobs {
    /// A CSV file with job, cpu, input_mb and runtime_seconds, which may be gzipped
    trace: PathBuf,
    /// The predictor, or several with commas between them
    #[arg(long, value_delimiter = ',', default_value = "plimsoll")]
    policy: Vec<Predictor>,
    #[command(flatten)]
    results: Results,
    /// Write each run's prediction and bound to this CSV file
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
}

impl Jobs {
    pub fn run(self) -> anyhow::Result<String> {
        self.results.check(
            std::slice::from_ref(&self.trace),
            &[("--decisions", &self.decisions)],
            self.policy.len(),
        )?;
        let (bar, trace) = (super::progress_bar()?, Trace::read(&self.trace)?);
        bar.set_length((trace.rows.len() * self.policy.len()) as u64);
        let mut scores = Vec::new();
        for &predictor in &self.policy {
            bar.set_message(name_of(predictor));
            let (decisions, score) = jobs::replay(&trace, predictor, || bar.inc(1));
            write_to(self.decisions.as_deref(), |out| decisions.write(&trace, out))?;
            scores.push(score);
        }
        bar.finish_and_clear();
        self.results.give(&scores, report::jobs, || html::replays::jobs(&scores))
    }
}

#[derive(clap::Args)]
pub struct Queue {
    /// The policy, or several with commas between them [default: all]
    #[arg(long, value_delimiter = ',')]
    policy: Vec<deadlines::Queue>,
    /// How many jobs to generate
    #[arg(long, default_value_t = 25_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    jobs: u32,
    /// The CPU that they want, over what the web load leaves
    #[arg(long, default_value_t = 1.0)]
    load: f64,
    /// The same seed gives the same jobs
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    results: Results,
}

impl Queue {
    pub fn run(self) -> anyhow::Result<String> {
        ensure!((0.1..=10.0).contains(&self.load), "--load must lie between 0.1 and 10");
        self.results.check(&[], &[], 0)?;
        let jobs = queue::generate(self.jobs as usize, self.load, self.seed);
        let policies = if self.policy.is_empty() { deadlines::Queue::value_variants() } else { &self.policy };
        let both =
            |policy: &deadlines::Queue| [false, true].map(|predictions| queue::simulate(&jobs, *policy, predictions));
        let scores = Vec::from_iter(policies.iter().flat_map(both));
        self.results.give(&scores, report::queue, || html::replays::queue(&scores))
    }
}

//! `plimsoll replay scaling`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

use super::outputs::{Results, write_to};
use crate::replay::scaling::{self, HpaCurve, Input, Policy, Settings, Trace};
use crate::report::{self, html};
use crate::units::Risk;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Scaling {
    /// A CSV file with a time and the requests of each step, which may be gzipped
    trace: PathBuf,
    /// The requests per second that keep one replica fully busy. No policy but the HPA is told
    #[arg(long, value_name = "RATE", default_value = "1", value_parser = rate)]
    replica_rps: f64,
    /// How long a new replica takes to become ready
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = startup)]
    startup: Duration,
    /// The share of time in which the objective may be missed, as 0.5% or 0.005
    #[arg(long, value_name = "SHARE", default_value_t = Risk::DEFAULT_MISS_BUDGET)]
    miss_budget: Risk,
    /// A CSV file with a time and a count of people
    #[arg(long, value_name = "FILE")]
    sensor: Option<PathBuf>,
    /// The trace's column of requests [default: requests, load, or the only one]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// The sensor's column of counts [default: occupancy, or the only one]
    #[arg(long, value_name = "NAME", requires = "sensor")]
    sensor_column: Option<String>,
    /// The policy, or several with commas between them
    #[arg(long, value_delimiter = ',', default_value = "plimsoll")]
    policy: Vec<Policy>,
    /// The most replicas that a policy gets
    #[arg(long, value_name = "COUNT", default_value = "10000", value_parser = clap::value_parser!(u32).range(1..))]
    max_replicas: u32,
    /// How busy the hpa policy aims to keep its replicas, in percent
    #[arg(long, value_name = "PERCENT", default_value = "60", value_parser = clap::value_parser!(u8).range(1..=100))]
    hpa_target: u8,
    #[command(flatten)]
    results: Results,
    /// Write each step's replicas to this CSV file
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
}

fn rate(text: &str) -> anyhow::Result<f64> {
    let rate = text.parse()?;
    ensure!((1e-9..=1e12).contains(&rate), "a replica serves between 1e-9 and 1e12 requests per second");
    Ok(rate)
}

fn startup(text: &str) -> anyhow::Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.0..=1800.0).contains(&seconds), "a replica takes between 0 and 1800 seconds to start");
    Ok(Duration::from_secs_f64(seconds))
}

impl Scaling {
    pub fn run(self) -> anyhow::Result<String> {
        let inputs: Vec<PathBuf> = [&self.trace].into_iter().chain(&self.sensor).cloned().collect();
        self.results.check(&inputs, &[("--decisions", &self.decisions)], self.policy.len())?;
        let sensor = self.sensor.map(|path| Input { path, column: self.sensor_column });
        let trace = Trace::read(&Input { path: self.trace, column: self.column }, sensor.as_ref())?;
        let Self { replica_rps, startup, miss_budget, max_replicas, hpa_target, .. } = self;
        let settings =
            Settings { replica_rps, startup, miss_budget, max_replicas, hpa_target: f64::from(hpa_target) / 100.0 };

        let (hpa, mut scores, mut counts) = (HpaCurve::of(&trace, settings), Vec::new(), Vec::new());
        for policy in self.policy {
            let (replicas, score) = scaling::replay(&trace, policy, settings, &hpa);
            write_to(self.decisions.as_deref(), |out| trace.write_decisions(&replicas, out))?;
            scores.push(score);
            counts.push(replicas);
        }
        self.results.give(&scores, report::scaling, || html::replays::scaling(&trace, &scores, &counts))
    }
}

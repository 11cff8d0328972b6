//! `plimsoll replay launch` and `plimsoll replay pulls`.

use std::path::PathBuf;
use std::time::Duration;

use super::outputs::{Results, write_to};
use crate::api::parse_duration;
use crate::replay::launch::{self, Policy, Score, Settings, Trace, pulls};
use crate::replay::name_of;
use crate::report::{self, html};

#[derive(clap::Args)]
pub struct Launch {
    /// A folder with pods.csv and layers.csv, which may be gzipped
    trace: PathBuf,
    /// How many nodes there are
    #[arg(long, default_value = "100", value_parser = clap::value_parser!(u16).range(1..=10_000), allow_negative_numbers = true)]
    nodes: u16,
    /// The policy, or several with commas between them
    #[arg(long, value_delimiter = ',', default_value = "plimsoll")]
    policy: Vec<Policy>,
    /// How long after an image's first pod its manifest is known
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    registry_delay: Duration,
    #[command(flatten)]
    results: Results,
    /// Write each pod's node to this CSV file
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
}

impl Launch {
    pub fn run(self) -> anyhow::Result<String> {
        self.results.check(
            &super::files_in(&self.trace, &["pods", "layers"]),
            &[("--decisions", &self.decisions)],
            self.policy.len(),
        )?;
        let bar = super::progress_bar()?;
        let trace = Trace::read(&self.trace)?;
        let ours = self.policy.iter().filter(|policy| **policy != Policy::Stock).count();
        bar.set_length((trace.pods.len() * (1 + ours)) as u64);
        let play = |policy| {
            bar.set_message(name_of(policy));
            let settings =
                Settings { policy, nodes: self.nodes.into(), registry_delay: self.registry_delay.as_secs_f64() };
            launch::replay(&trace, settings, || bar.inc(1))
        };

        let (stock, mut scores) = (play(Policy::Stock)?, Vec::new());
        for &policy in &self.policy {
            let (nodes, score) = if policy == Policy::Stock { stock.clone() } else { play(policy)? };
            write_to(self.decisions.as_deref(), |out| launch::write_nodes(&trace, &nodes, out))?;
            scores.push(Score { faster_than_stock: Some(stock.1.mean_wait / score.mean_wait), ..score });
        }
        bar.finish_and_clear();
        self.results.give(&scores, report::launch, || html::replays::launch(&scores, &stock.1))
    }
}

#[derive(clap::Args)]
pub struct Pulls {
    /// A CSV file with node, image, image_bytes and pull_seconds, oldest first. It may be gzipped
    file: PathBuf,
    #[command(flatten)]
    results: Results,
}

impl Pulls {
    pub fn run(self) -> anyhow::Result<String> {
        self.results.check(std::slice::from_ref(&self.file), &[], 0)?;
        let scores = pulls::replay(&pulls::read(&self.file)?);
        self.results.give(&scores, report::pulls, || html::replays::pulls(&scores))
    }
}

//! `plimsoll replay packing`.

use std::path::PathBuf;

use anyhow::ensure;

use super::outputs::{self, write_to};
use crate::replay::name_of;
use crate::replay::packing::{self, Policy, Settings, Trace};
use crate::report;
use crate::units::{Millicores, Risk};

#[derive(clap::Args)]
pub struct Packing {
    /// A folder with cpu.csv and pods.csv, which may be gzipped
    trace: PathBuf,
    /// The CPU of each node, in cores
    #[arg(long, value_name = "CORES", default_value = "48", value_parser = node_cpu, allow_negative_numbers = true)]
    node_cpu: Millicores,
    /// The share of time for which a node may be overloaded, as 1% or 0.01
    #[arg(long, default_value_t = Risk::DEFAULT, allow_negative_numbers = true)]
    risk: Risk,
    /// The policy, or several with commas between them
    #[arg(long, value_delimiter = ',', default_value = "plimsoll")]
    policy: Vec<Policy>,
    /// How many times over the fixed-ratio policy sells a node
    #[arg(long, default_value = "2", value_parser = ratio, allow_negative_numbers = true)]
    ratio: f32,
    /// Give each workload an image of this many megabytes, so that launch time counts too
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    image_mb: Option<u32>,
    /// Print a line of JSON for each policy, not a table
    #[arg(long)]
    json: bool,
    /// Write each pod's node to this CSV file
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// Write each pod's first request, and each change, to this CSV file
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
}

fn node_cpu(text: &str) -> anyhow::Result<Millicores> {
    let cpu: Millicores = text.parse()?;
    ensure!((100..=4_096_000).contains(&cpu.0), "a node has 0.1 to 4096 cores");
    Ok(cpu)
}

fn ratio(text: &str) -> anyhow::Result<f32> {
    let ratio = text.parse()?;
    ensure!((1.0..=1000.0).contains(&ratio), "the ratio lies between 1 and 1000");
    Ok(ratio)
}

impl Packing {
    pub fn run(self) -> anyhow::Result<String> {
        let outputs = [("--decisions", &self.decisions), ("--requests", &self.requests)];
        outputs::check(&super::files_in(&self.trace), &outputs, self.policy.len())?;
        let bar = super::progress_bar()?;
        let trace = Trace::read(&self.trace, self.node_cpu)?;
        bar.set_length((trace.usage.len() * self.policy.len()) as u64);

        let mut scores = Vec::new();
        for &policy in &self.policy {
            bar.set_message(name_of(policy));
            let settings = Settings {
                policy,
                node_cpu: self.node_cpu,
                risk: self.risk,
                ratio: self.ratio,
                image_bytes: self.image_mb.map(|it| 1_000_000 * u64::from(it)),
            };
            let (decisions, score) = packing::replay(&trace, settings, || bar.inc(1));
            write_to(self.decisions.as_deref(), |out| decisions.write_nodes(&trace, out))?;
            write_to(self.requests.as_deref(), |out| decisions.write_requests(&trace, out))?;
            scores.push(score);
        }
        bar.finish_and_clear();
        super::shown(&scores, self.json, report::packing)
    }
}

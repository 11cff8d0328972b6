//! `plimsoll replay packing`.

use std::path::PathBuf;

use anyhow::ensure;

use super::outputs::{Results, write_to};
use crate::replay::name_of;
use crate::replay::packing::study::Study;
use crate::replay::packing::{self, Capacity, Overrides, Policy, Settings, Trace};
use crate::report::{self, html};
use crate::units::{Millicores, Risk, parse_number};

#[derive(clap::Args)]
pub struct Packing {
    /// A folder with cpu.csv and pods.csv, which may be gzipped
    trace: PathBuf,
    /// The CPU of each node, in cores [default: as in nodes.csv, or 48]
    #[arg(long, value_name = "CORES", value_parser = node_cpu, allow_negative_numbers = true)]
    node_cpu: Option<Millicores>,
    /// The memory of each node, like 64Gi [default: as in nodes.csv]
    #[arg(long, value_name = "BYTES", value_parser = node_memory)]
    node_memory: Option<u32>,
    /// The most pods on a node [default: as in nodes.csv, or 250]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    node_pods: Option<u32>,
    /// Also pack the pods of HPAs on CPU utilisation, as after `plimsoll import hpa --keep`
    #[arg(long)]
    convert_hpas: bool,
    /// What a core costs for an hour, with its memory, in any currency. The report uses it
    #[arg(long, default_value = "0.04", value_parser = price, allow_negative_numbers = true)]
    price: f64,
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
    #[command(flatten)]
    results: Results,
    /// Write each pod's node to this CSV file
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// Write each pod's first request, and each change, to this CSV file
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
}

fn node_cpu(text: &str) -> anyhow::Result<Millicores> {
    let cpu: Millicores = text.parse()?;
    ensure!(Capacity::CPU.contains(&cpu), "a node has 0.1 to 4096 cores");
    Ok(cpu)
}

fn node_memory(text: &str) -> anyhow::Result<u32> {
    let mebibytes = parse_number(text)? / f64::from(1 << 20);
    ensure!((128.0..=1e8).contains(&mebibytes), "a node has 128Mi to 100T of memory: give a unit, as in 64Gi");
    Ok(mebibytes as u32)
}

fn price(text: &str) -> anyhow::Result<f64> {
    let price = text.parse()?;
    ensure!((0.0..=1e6).contains(&price), "a price lies between 0 and 1000000");
    Ok(price)
}

fn ratio(text: &str) -> anyhow::Result<f32> {
    let ratio = text.parse()?;
    ensure!((1.0..=1000.0).contains(&ratio), "the ratio lies between 1 and 1000");
    Ok(ratio)
}

impl Packing {
    pub fn run(self) -> anyhow::Result<String> {
        let outputs = [("--decisions", &self.decisions), ("--requests", &self.requests)];
        self.results.check(&super::files_in(&self.trace, &["cpu", "pods", "nodes"]), &outputs, self.policy.len())?;
        let bar = super::progress_bar()?;
        let mut trace = Trace::read(&self.trace)?;
        let (size, node) =
            trace.fit_to_nodes(Overrides { cpu: self.node_cpu, memory: self.node_memory, pods: self.node_pods })?;
        trace.note_on_oversized().into_iter().for_each(|note| bar.suspend(|| eprintln!("warning: {note}")));
        let settings = Settings {
            policy: Policy::Plimsoll,
            node,
            converts_hpas: self.convert_hpas,
            risk: self.risk,
            ratio: self.ratio,
            image_bytes: self.image_mb.map(|it| 1_000_000 * u64::from(it)),
        };
        let (mut studied, mut page) = (Vec::new(), String::new());
        if self.results.report.is_some() {
            bar.set_length((trace.usage.len() * Study::plan(&trace, settings).len()) as u64);
            bar.set_message("for the report");
            let study = Study::of(&trace, size, settings, || bar.inc(1))?;
            (page, studied) = (html::packing::report(&trace, &study, self.price), study.policies);
        }

        bar.reset();
        bar.set_length((trace.usage.len() * self.policy.len()) as u64);
        let (needs_decisions, mut scores) = (outputs.iter().any(|(_, path)| path.is_some()), Vec::new());
        for &policy in &self.policy {
            if let Some(score) = studied.iter().find(|score| score.policy == policy && !needs_decisions) {
                scores.push(score.clone());
                continue;
            }
            bar.set_message(name_of(policy));
            let (decisions, score) = packing::replay(&trace, Settings { policy, ..settings }, || bar.inc(1));
            write_to(self.decisions.as_deref(), |out| decisions.write_nodes(&trace, out))?;
            write_to(self.requests.as_deref(), |out| decisions.write_requests(&trace, out))?;
            scores.push(score);
        }
        bar.finish_and_clear();
        self.results.give(&scores, report::packing, || page)
    }
}

//! `plimsoll replay tenant`.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::outputs::{Results, write_to};
use crate::replay::name_of;
use crate::replay::packing::Trace;
use crate::replay::tenant::{self, MOST_POD_STEPS, Policy};
use crate::report::{self, html};
use crate::units::Millicores;

#[derive(clap::Args)]
pub struct Tenant {
    /// A folder with cpu.csv and pods.csv, which may be gzipped
    trace: PathBuf,
    /// The CPU that was bought, in cores [default: the number in the folder's file `capacity`]
    #[arg(long, value_name = "CORES", value_parser = capacity, allow_negative_numbers = true)]
    capacity: Option<Millicores>,
    /// The policy, or several with commas between them
    #[arg(long, value_delimiter = ',', default_value = "plimsoll")]
    policy: Vec<Policy>,
    #[command(flatten)]
    results: Results,
    /// Write each pod's limit at each step to this CSV file
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
}

fn capacity(text: &str) -> anyhow::Result<Millicores> {
    let cpu: Millicores = text.parse()?;
    ensure!((10..=1_000_000_000).contains(&cpu.0), "a tenant buys 0.01 to 1000000 cores");
    Ok(cpu)
}

impl Tenant {
    pub fn run(self) -> anyhow::Result<String> {
        self.results.check(
            &super::files_in(&self.trace, &["cpu", "pods", "nodes"]),
            &[("--decisions", &self.decisions)],
            self.policy.len(),
        )?;
        let bar = super::progress_bar()?;
        let trace = Trace::read(&self.trace)?;
        let capacity = self.capacity.map_or_else(|| self.capacity_on_file(), Ok)?;
        let (pods, steps) = (trace.pods.len(), trace.usage.len());
        ensure!(
            pods * steps <= MOST_POD_STEPS,
            "{pods} pods times {steps} steps is above the limit of {MOST_POD_STEPS}"
        );
        bar.set_length((steps * self.policy.len()) as u64);

        let mut scores = Vec::new();
        for &policy in &self.policy {
            bar.set_message(name_of(policy));
            let (decisions, score) = tenant::replay(&trace, capacity, policy, || bar.inc(1));
            write_to(self.decisions.as_deref(), |out| decisions.write(&trace, out))?;
            scores.push(score);
        }
        bar.finish_and_clear();
        self.results.give(&scores, report::tenant, || html::replays::tenant(&scores))
    }

    fn capacity_on_file(&self) -> anyhow::Result<Millicores> {
        let path = self.trace.join("capacity");
        let read = || {
            let text = std::io::read_to_string(std::fs::File::open(&path)?.take(256))?;
            capacity(text.trim_start_matches('\u{feff}').trim())
        };
        read().with_context(|| format!("give --capacity, or put the number of cores in {}", path.display()))
    }
}

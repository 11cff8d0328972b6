//! `plimsoll replay`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressStyle};

use crate::replay::packing::{self, Policy, Settings, Trace};
use crate::report;
use crate::units::{Millicores, OverloadRisk};

#[derive(clap::Subcommand)]
pub enum Replay {
    /// Place a trace's pods, and measure the nodes needed and their overload
    Packing(Packing),
}

#[derive(clap::Args)]
pub struct Packing {
    /// A folder with cpu.csv and pods.csv, which may be gzipped
    trace: PathBuf,
    /// The CPU of each node, in cores
    #[arg(long, value_name = "CORES", default_value = "48", value_parser = node_cpu, allow_negative_numbers = true)]
    node_cpu: Millicores,
    /// The share of time for which a node may be overloaded, as 1% or 0.01
    #[arg(long, default_value_t = OverloadRisk::DEFAULT, allow_negative_numbers = true)]
    risk: OverloadRisk,
    /// The policy, or several with commas between them
    #[arg(long, value_delimiter = ',', default_value = "plimsoll")]
    policy: Vec<Policy>,
    /// How many times over the fixed-ratio policy sells a node
    #[arg(long, default_value = "2", value_parser = ratio, allow_negative_numbers = true)]
    ratio: f32,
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

impl Replay {
    pub fn run(self) -> anyhow::Result<String> {
        let Self::Packing(packing) = self;
        packing.run()
    }
}

impl Packing {
    fn run(self) -> anyhow::Result<String> {
        self.check_outputs()?;
        let bar = ProgressBar::no_length().with_message("reading");
        bar.set_style(ProgressStyle::with_template("{msg:16} {wide_bar} {percent:>3}%")?);
        bar.tick();
        let trace = Trace::read(&self.trace, self.node_cpu)?;
        bar.set_length((trace.usage.len() * self.policy.len()) as u64);

        let mut scores = Vec::new();
        for &policy in &self.policy {
            bar.set_message(policy.to_string());
            let settings = Settings { policy, node_cpu: self.node_cpu, risk: self.risk, ratio: self.ratio };
            let (decisions, score) = packing::replay(&trace, settings, || bar.inc(1));
            write_to(self.decisions.as_deref(), |out| decisions.write_nodes(&trace, out))?;
            write_to(self.requests.as_deref(), |out| decisions.write_requests(&trace, out))?;
            scores.push(score);
        }
        bar.finish_and_clear();
        if self.json {
            scores.iter().map(|score| Ok(serde_json::to_string(score)? + "\n")).collect()
        } else {
            Ok(report::packing(&scores) + "\n")
        }
    }

    /// Refuses, before any work, outputs that would overwrite the trace or each other.
    fn check_outputs(&self) -> anyhow::Result<()> {
        let inputs = ["cpu.csv", "cpu.csv.gz", "pods.csv", "pods.csv.gz"].map(|name| self.trace.join(name));
        let mut taken: Vec<PathBuf> = inputs.iter().filter_map(|input| resolved(input).ok()).collect();
        for (flag, path) in [("--decisions", &self.decisions), ("--requests", &self.requests)] {
            let Some(path) = path else { continue };
            ensure!(self.policy.len() == 1, "{flag} holds one policy's decisions: give --policy one name");
            let output = resolved(path).with_context(|| format!("{flag} {}", path.display()))?;
            ensure!(!taken.contains(&output), "{flag} {} would overwrite a file of this replay", path.display());
            taken.push(output);
        }
        Ok(())
    }
}

/// The real path of a file that need not exist yet.
fn resolved(path: &Path) -> std::io::Result<PathBuf> {
    path.canonicalize().or_else(|missing| {
        let absolute = std::path::absolute(path)?;
        let (folder, name) = absolute.parent().zip(absolute.file_name()).ok_or(missing)?;
        Ok(folder.canonicalize()?.join(name))
    })
}

fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> csv::Result<()>) -> anyhow::Result<()> {
    let Some(path) = path else { return Ok(()) };
    let attempt = || -> anyhow::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        if path.extension().is_some_and(|extension| extension == "gz") {
            let mut packed = GzEncoder::new(&mut file, flate2::Compression::default());
            write(&mut packed)?;
            packed.finish()?;
        } else {
            write(&mut file)?;
        }
        Ok(file.flush()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

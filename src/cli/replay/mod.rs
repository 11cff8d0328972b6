//! `plimsoll replay`.

mod jobs;
mod launch;
mod outputs;
mod packing;
mod scaling;
mod tenant;

use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};

#[derive(clap::Subcommand)]
pub enum Replay {
    /// Place a trace's pods, and measure the nodes needed and their overload
    Packing(packing::Packing),
    /// Scale a service through a trace of its load, and measure the replicas needed and the objective's misses
    Scaling(scaling::Scaling),
    /// Share bought CPU among a trace's pods, and measure the demand that is met
    Tenant(tenant::Tenant),
    /// Place a trace's pods, and measure how long they wait for their images
    Launch(launch::Launch),
    /// Predict each of some image pulls from the earlier ones, and measure the error
    Pulls(launch::Pulls),
    /// Predict each of some runs of jobs from the earlier ones, and measure the error
    Jobs(jobs::Jobs),
    /// Simulate jobs with deadlines beside a web load, under each queue policy, with and without predictions
    Queue(jobs::Queue),
}

impl Replay {
    pub fn run(self) -> anyhow::Result<String> {
        match self {
            Self::Packing(packing) => packing.run(),
            Self::Scaling(scaling) => scaling.run(),
            Self::Tenant(tenant) => tenant.run(),
            Self::Launch(launch) => launch.run(),
            Self::Pulls(pulls) => pulls.run(),
            Self::Jobs(jobs) => jobs.run(),
            Self::Queue(queue) => queue.run(),
        }
    }
}

/// The files that a trace's folder may have.
fn files_in(trace: &Path) -> Vec<PathBuf> {
    ["cpu.csv", "cpu.csv.gz", "pods.csv", "pods.csv.gz", "layers.csv", "layers.csv.gz", "capacity"]
        .map(|name| trace.join(name))
        .into()
}

/// A bar that says that the input is being read, until it is given a length.
fn progress_bar() -> anyhow::Result<ProgressBar> {
    let bar = ProgressBar::no_length().with_message("reading");
    bar.set_style(ProgressStyle::with_template("{msg:16} {wide_bar} {percent:>3}%")?);
    bar.tick();
    Ok(bar)
}

/// A line of JSON for each score, or a table of them all.
fn shown<S: serde::Serialize>(scores: &[S], json: bool, table: fn(&[S]) -> String) -> anyhow::Result<String> {
    if json {
        scores.iter().map(|score| Ok(serde_json::to_string(score)? + "\n")).collect()
    } else {
        Ok(table(scores) + "\n")
    }
}

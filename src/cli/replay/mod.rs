//! `plimsoll replay`.

mod jobs;
mod launch;
mod outputs;
mod packing;
mod scaling;
mod tenant;

use std::path::{Path, PathBuf};

use super::progress_bar;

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

/// The files that a trace's folder may have, given its tables.
fn files_in(trace: &Path, tables: &[&str]) -> Vec<PathBuf> {
    let tables = tables.iter().flat_map(|it| [format!("{it}.csv"), format!("{it}.csv.gz")]);
    tables.chain(["capacity", "recording.json"].map(str::to_owned)).map(|name| trace.join(name)).collect()
}

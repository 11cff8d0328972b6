//! Writes a generated packing trace of any size.

use clap::Parser;
use plimsoll::replay::packing::Trace;

/// Write a generated trace. A workload has four pods on average
#[derive(Parser)]
struct Flags {
    folder: std::path::PathBuf,
    workloads: usize,
    days: usize,
}

fn main() -> anyhow::Result<()> {
    let Flags { folder, workloads, days } = Flags::parse();
    plimsoll_e2e::write_trace(&Trace::synthetic(7, workloads, days), &folder)
}

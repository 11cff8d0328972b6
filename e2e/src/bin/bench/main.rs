//! Plimsoll in large clusters: a real control plane, with simulated nodes and generated workloads.

mod fleet;
mod footprint;
mod measures;
mod objects;
mod scheduler;
mod sharing;
mod targets;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Parser)]
enum Benchmark {
    /// Memory, and the time of every interface, with 30 pods and 3 workloads for each node
    Fleet {
        #[arg(long, default_value = "5000", value_parser = clap::value_parser!(u16).range(10..=5000))]
        nodes: u16,
        /// For how long workloads are rolled out
        #[arg(long, default_value = "1")]
        minutes: u64,
    },
    /// The same cluster as one tenant, and then with a job for every five nodes
    Sharing {
        #[arg(long, default_value = "5000", value_parser = clap::value_parser!(u16).range(10..=5000))]
        nodes: u16,
    },
    /// Pods bound each second with no extender, with one that does no work, and with Plimsoll
    Scheduler {
        #[arg(long, default_value = "5000", value_parser = clap::value_parser!(u16).range(100..=5000))]
        nodes: u16,
        /// Give the pods a ReplicaSet, so that the scheduler spreads them
        #[arg(long)]
        replicas: bool,
    },
    /// The cost of many scaling targets while nothing changes
    Targets {
        #[arg(long, default_value = "2000", value_parser = clap::value_parser!(u16).range(20..))]
        count: u16,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // Each simulated kubelet has a socket.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let run = async {
        match Benchmark::parse() {
            Benchmark::Fleet { nodes, minutes } => footprint::measure(nodes.into(), minutes).await,
            Benchmark::Sharing { nodes } => sharing::measure(nodes.into()).await,
            Benchmark::Scheduler { nodes, replicas } => scheduler::measure(nodes.into(), replicas).await,
            Benchmark::Targets { count } => targets::measure(count.into()).await,
        }
    };
    tokio::select! { outcome = run => outcome, _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted") }
}

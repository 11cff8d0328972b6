//! The risk kernels beside their scalar forms, and the cost of a tenant's plan and of the scheduler's calls by size.

mod calls;
mod kernels;
mod tenancy;

use std::time::{Duration, Instant};

/// The median of some timings of `work`.
fn median(runs: usize, work: impl FnMut()) -> Duration {
    timings(runs, work)[runs / 2]
}

/// Some timings of `work`, shortest first.
fn timings(runs: usize, mut work: impl FnMut()) -> Vec<Duration> {
    let time = |_| {
        let started = Instant::now();
        work();
        started.elapsed()
    };
    let mut times: Vec<Duration> = (0..runs).map(time).collect();
    times.sort();
    times
}

fn main() -> anyhow::Result<()> {
    println!("{}\n", kernels::compare());
    println!("{}\n", tenancy::measure());
    println!("{}", calls::measure()?);
    Ok(())
}

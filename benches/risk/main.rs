//! The risk kernels beside their scalar forms, and the cost of the scheduler's calls on small and large clusters.

mod calls;
mod kernels;

use std::time::{Duration, Instant};

/// The median of some timings of `work`.
fn median(runs: usize, mut work: impl FnMut()) -> Duration {
    let time = |_| {
        let started = Instant::now();
        work();
        started.elapsed()
    };
    let mut times: Vec<Duration> = (0..runs).map(time).collect();
    times.sort();
    times[runs / 2]
}

fn main() -> anyhow::Result<()> {
    println!("{}\n", kernels::compare());
    println!("{}", calls::measure()?);
    Ok(())
}

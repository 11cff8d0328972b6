//! Generated traces, for the demo, the tests and the benchmarks.

use std::f32::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Arrival, Trace, TracedPod};
use crate::units::Millicores;

const STEP: Duration = Duration::from_secs(300);
const STEPS_PER_DAY: usize = 288;

impl Trace {
    /// Services that request one or two cores and use about a seventh of that, rolled out every few days.
    ///
    /// Most follow the working day, some run a nightly batch, and all are noisy. A seed always gives the same trace.
    pub fn synthetic(seed: u64, workloads: usize, days: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let steps = days * STEPS_PER_DAY;
        let mut trace = Self { step: STEP, usage: vec![Vec::new(); steps], ..Self::default() };
        for series in 0..workloads {
            let request = Millicores(1000 * random.random_range(1..=2));
            let usual = request.usage() * random.random_range(0.03..0.22);
            let (swing, busiest_at) = (random.random_range(0.1..0.6), random.random_range(0.4..0.8));
            let batch_at = random.random_bool(0.2).then(|| random.random_range(0.0..0.25));
            let mut noise = 0.0;
            for (step, row) in trace.usage.iter_mut().enumerate() {
                let time = (step % STEPS_PER_DAY) as f32 / STEPS_PER_DAY as f32;
                noise = 0.9 * noise + random.random_range(-0.08..0.08);
                let in_batch = batch_at.is_some_and(|start: f32| (start..start + 0.08).contains(&time));
                let daily = usual * (1.0 + swing * libm::cosf(TAU * (time - busiest_at)) + noise);
                row.push((daily + if in_batch { 0.5 * request.usage() } else { 0.0 }).max(1.0).round());
            }

            let (replicas, mut start) = (random.random_range(1..=7), random.random_range(0..STEPS_PER_DAY));
            while start < steps {
                let end = steps.min(start + random.random_range(STEPS_PER_DAY / 2..4 * STEPS_PER_DAY));
                for _ in 0..replicas {
                    let (name, workload) = (format!("pod-{}", trace.pods.len()), format!("service-{series}"));
                    let arrival =
                        Arrival { name, workload, request: Some(request), limit: Some(request), ..Arrival::default() };
                    let scale = f64::from(random.random_range(90..=110)) / 100.0;
                    trace.pods.push(TracedPod { arrival, series, scale, steps: start..end });
                }
                start = end;
            }
        }
        trace
    }
}

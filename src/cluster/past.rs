//! Loading the first week of history from Prometheus.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Cluster;
use crate::engine::{Past, WorkloadKey};
use crate::sources::Catalogue;
use crate::sources::prometheus::Prometheus;
use crate::sources::prometheus::past::{LeftOut, Match, Pager, Period};

const RETRY: Duration = Duration::from_secs(300);

/// Loads it if the sources name a server for that and there is not a week already, and then waits for ever.
pub async fn run(cluster: Arc<Cluster>, sources: Arc<Catalogue>) {
    while let Some((server, matchers)) = sources.history().filter(|_| cluster.state().engine.lacks_history()) {
        match read(&cluster, server, matchers).await {
            Ok(past) => {
                let workloads = cluster.state().engine.learn(past);
                tracing::info!(workloads, "loaded history from Prometheus");
                break;
            }
            Err(error) => tracing::warn!("cannot load history: {error:#}"),
        }
        tokio::time::sleep(RETRY).await;
    }
    std::future::pending().await
}

async fn read(cluster: &Cluster, server: &Prometheus, matchers: &Match) -> anyhow::Result<Past> {
    let scale = cluster.state().engine.timescale();
    let period = Period::before(cluster.clock.now(), scale.slot() * scale.week() as u32, scale.slot())?;
    let (mut pager, mut past) = (Pager::start(server, matchers, period, 0).await?, Past::new(scale));
    let mut first_steps = FxHashMap::<String, u32>::default();
    while let Some(page) = pager.next().await? {
        let mut pods = Vec::new();
        for pod in page.pods.iter().filter(|pod| pod.left_out != Some(LeftOut::Daemon)) {
            if let Some(at) = pod.running.iter().position(|runs| *runs) {
                let first = first_steps.get(&pod.name).copied().unwrap_or(page.steps.start + at as u32);
                pods.push((pod, WorkloadKey::named(&pod.workload, &pod.name), first));
            }
        }
        for (at, step) in page.steps.clone().enumerate() {
            let measured = pods.iter().filter(|(pod, ..)| pod.running[at] && !pod.usage[at].is_nan());
            let samples = measured.map(|(pod, key, first)| (key, (step - first) as usize, pod.usage[at]));
            past.add(scale.slot_at(period.start_of(step)), samples);
            tokio::task::yield_now().await;
        }
        if !pods.is_empty() {
            first_steps = pods.into_iter().map(|(pod, _, first)| (pod.name.clone(), first)).collect();
        }
    }
    Ok(past)
}

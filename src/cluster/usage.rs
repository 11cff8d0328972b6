//! Reading every kubelet, each in a task of its own so that a slow one harms only itself.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::Cluster;
use super::appetites::AppetiteReader;
use crate::api::report::KubeletFault;
use crate::sources::kubelet::{Counters, FetchError, Kubelet, Kubelets, Page, Usage};
use crate::telemetry::Task;

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// A rate needs two samples, and until then a node is packed by baselines. So a new reader asks this often.
const FIRST_INTERVAL: Duration = Duration::from_secs(2);
/// In a large cluster it asks less often, because the first call to each kubelet begins with a handshake.
const FIRST_INTERVAL_PER_NODE: Duration = Duration::from_millis(2);
/// A kubelet renews its samples every 10 s, or up to twice that.
const FIRST_READINGS: usize = 12;
const CLOSE_INTERVAL: Duration = Duration::from_secs(3);

/// The moments at which readers wake, so that thousands of them do not each wake the process.
#[derive(Clone, Copy)]
struct Beats {
    first: Instant,
    apart: Duration,
}

impl Beats {
    /// So close together that the nodes are still spread evenly over an interval.
    fn new(first: Instant, interval: Duration) -> Self {
        Self { first, apart: (interval / 150).clamp(Duration::from_millis(1), Duration::from_millis(100)) }
    }

    /// The last one that is not after a moment.
    fn by(self, moment: Instant) -> Instant {
        moment - Duration::from_nanos_u128((moment - self.first).as_nanos() % self.apart.as_nanos())
    }
}

/// Keeps one reader for each node, for ever.
pub async fn run(cluster: Arc<Cluster>, kubelets: Arc<Kubelets>, interval: Duration) {
    cluster.synced().await;
    let (mut tasks, beats) = (JoinSet::new(), Beats::new(Instant::now(), interval));
    let mut readers: FxHashMap<String, (String, AbortHandle)> = FxHashMap::default();
    loop {
        {
            let state = &mut *cluster.state();
            state.kubelet_faults.retain(|node, _| readers.contains_key(node));
            let outdated = readers.extract_if(|node, (address, _)| state.kubelets.get(node) != Some(address));
            outdated.for_each(|(_, (_, reader))| reader.abort());
            for (node, address) in &state.kubelets {
                if !readers.contains_key(node) {
                    let reader = read(cluster.clone(), kubelets.at(address), node.clone(), interval, beats);
                    readers.insert(node.clone(), (address.clone(), tasks.spawn(reader)));
                }
            }
        }
        while tasks.try_join_next().is_some() {}
        tokio::time::sleep(interval.min(Duration::from_secs(1))).await;
    }
}

async fn read(cluster: Arc<Cluster>, mut kubelet: Kubelet, node: String, interval: Duration, beats: Beats) {
    // Spreads the nodes over an interval.
    let offset = |interval: Duration| interval * (FxBuildHasher.hash_one(&node) % 1000) as u32 / 1000;
    let early = FIRST_INTERVAL.max(FIRST_INTERVAL_PER_NODE * cluster.state().kubelets.len() as u32).min(interval);
    let mut counters = Counters::default();
    // Each reading is boxed, so that a reader that waits for its turn is small.
    tokio::time::sleep(offset(early)).await;
    for _ in 0..FIRST_READINGS {
        if Box::pin(read_once(&cluster, &mut kubelet, &node, &mut counters)).await.is_some() {
            break;
        }
        tokio::time::sleep(early).await;
    }
    let (mut due, mut appetites) = (beats.by(Instant::now() + offset(interval)), AppetiteReader::default());
    let mut latest = None;
    Box::pin(appetites.read(&cluster, &mut kubelet, &node, None)).await;
    loop {
        // A node that may be overloaded, or whose pod may be spending its last credit, cannot wait for its turn.
        tokio::time::sleep_until(due.min(beats.by(Instant::now() + CLOSE_INTERVAL))).await;
        let is_due = Instant::now() >= due;
        if is_due || needs_close_watch(&cluster, &node) {
            latest = Box::pin(read_once(&cluster, &mut kubelet, &node, &mut counters)).await.or(latest);
        }
        if is_due || appetites.is_urgent(&cluster, &node) {
            Box::pin(appetites.read(&cluster, &mut kubelet, &node, latest.take())).await;
        }
        if is_due {
            due = beats.by((due + interval).max(Instant::now()));
        }
    }
}

fn needs_close_watch(cluster: &Cluster, node: &str) -> bool {
    let engine = &cluster.state().engine;
    engine.node_id(node).is_some_and(|node| engine.needs_close_watch(node))
}

/// Returns the usage, if there was any that is new.
async fn read_once(cluster: &Cluster, kubelet: &mut Kubelet, node: &str, counters: &mut Counters) -> Option<Usage> {
    let page = kubelet.fetch(Page::Resource, TIMEOUT).await.map_err(anyhow::Error::from);
    let (page, usage) = match page {
        Ok(page) => {
            let _timer = cluster.metrics.time(Task::KubeletPage);
            let usage = counters.read(&page, cluster.clock.now()).map_err(anyhow::Error::from);
            (page, usage)
        }
        Err(error) => (String::new(), Err(error)),
    };
    let (outcome, fault) = match &usage {
        Ok(Some(usage)) => {
            report(cluster, node, usage);
            ("Fresh", None)
        }
        Ok(None) => ("NothingNew", None),
        Err(error) => {
            let fault = error.downcast_ref().map_or(KubeletFault::Unreadable, FetchError::fault);
            ("Failed", Some((fault, format!("{error:#}"))))
        }
    };
    if fault.is_none() {
        let state = &mut *cluster.state();
        state.gauge_jobs(node, counters, &page);
        let node = state.engine.node_id(node).unwrap_or_default();
        for (name, meter) in counters.meters() {
            state.pods_by_name.get(name).into_iter().for_each(|pod| state.engine.meter(node, *pod, meter));
        }
    }
    let earlier = cluster.state().kubelet_faults.insert(node.to_owned(), fault.clone()).flatten();
    match (earlier, fault) {
        (None, Some((_, error))) => tracing::warn!(node, address = kubelet.address, "the kubelet {error}"),
        (Some(_), None) => tracing::info!(node, "the kubelet answers again"),
        _ => {}
    }
    cluster.metrics.scrapes.with_label_values(&[outcome]).inc();
    usage.ok()?
}

fn report(cluster: &Cluster, node: &str, usage: &Usage) {
    let (mut state, now) = (cluster.state(), cluster.clock.now());
    for (name, rate) in &usage.pods {
        if let Some(replica) = state.scaled.replicas.get_mut(name) {
            replica.usage = Some((now, f64::from(*rate) / 1000.0));
        }
    }
    let known = usage.pods.iter().filter_map(|(name, rate)| Some((*state.pods_by_name.get(name)?, *rate)));
    let pods: Vec<_> = known.collect();
    if let Some(node) = state.engine.node_id(node) {
        state.engine.observe(node, usage.node, &pods);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_share_beats_that_are_never_late_and_keep_their_interval() {
        let (first, millis) = (Instant::now(), Duration::from_millis);
        let beats = Beats::new(first, millis(15_000));
        assert_eq!([0, 99, 100, 3042].map(|at| beats.by(first + millis(at)) - first), [0, 0, 100, 3000].map(millis));
        for interval in [250, 1000, 15_000, 60_000].map(millis) {
            let beats = Beats::new(first, interval);
            let hundredth = (0..100).fold(first, |due, _| beats.by(due + interval));
            assert!(first + 100 * interval - hundredth < millis(1), "{interval:?}");
        }
    }
}

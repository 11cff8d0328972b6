//! OABF's planned wait. The pod is refused and woken later, so the scheduler goes on to others meanwhile.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::api::images;
use crate::cluster::{Cluster, nudge, pod_reference};
use crate::engine::launch::Method;

pub const REASON: &str = "node(s) are to finish their image pulls first";
const INTERVAL: Duration = Duration::from_millis(250);

/// By UID: when each pod's wait ends, and whether it has been woken. A pod waits only once.
#[derive(Default)]
pub struct PausedPods(Mutex<FxHashMap<String, (Instant, bool)>>);

impl PausedPods {
    /// Whether a pod is to wait, though these nodes would take it.
    pub fn holds(&self, cluster: &Cluster, pod: &Pod, accepting: &[String]) -> bool {
        let (mut paused, mut state) = (self.0.lock(), cluster.state());
        let is_planned = state.engine.launches.method == Method::Oabf && !state.is_paused;
        let Some(uid) = pod.uid().filter(|_| is_planned && !accepting.is_empty()) else { return false };
        if let Some((until, _)) = paused.get(&uid) {
            return Instant::now() < *until;
        }
        let (nodes, now): (Vec<_>, _) =
            (accepting.iter().filter_map(|it| state.engine.node_id(it)).collect(), state.engine.now());
        let wait = state.engine.launches.planned_wait(&images::needs(pod), &nodes, now);
        wait.map(|wait| paused.insert(uid, (Instant::now() + wait, false))).is_some()
    }

    /// Wakes each pod when its wait has ended, for ever.
    pub async fn run(&self, cluster: &Cluster) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let due: Vec<_> = {
                let (mut paused, state) = (self.0.lock(), cluster.state());
                let is_waiting = |uid: &String| state.pods.get(uid.as_str()).is_some_and(|pod| pod.node.is_none());
                paused.retain(|uid, (until, _)| Instant::now() < *until || is_waiting(uid));
                let due = paused.iter().filter(|(_, (until, is_woken))| !is_woken && Instant::now() >= *until);
                due.filter_map(|(uid, _)| {
                    state.pods.get(uid.as_str()).map(|pod| pod_reference(&pod.namespace, &pod.name, uid))
                })
                .collect()
            };
            for pod in due {
                let is_woken = nudge(&cluster.client, &pod).await.is_ok();
                self.0.lock().entry(pod.uid.unwrap_or_default()).and_modify(|(_, woken)| *woken = is_woken);
            }
        }
    }
}

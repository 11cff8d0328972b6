//! Pods that their tenants hold back. Freed capacity is no event to the scheduler, so they are woken from here.

use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::api::PodSummary;
use crate::cluster::{Cluster, State, nudge, pod_reference};
use crate::engine::tenancy::Wait;
use crate::policy::tenancy::Resource;
use crate::units::{Millicores, Timestamp, binary_bytes};

const INTERVAL: Duration = Duration::from_millis(250);
/// The scheduler places no other pod meanwhile.
const WATCH_PATIENCE: Duration = Duration::from_millis(100);
const CONCURRENT_WRITES: usize = 8;

/// Why each was last held back, by UID.
#[derive(Default)]
pub struct HeldPods(Mutex<FxHashMap<String, Wait>>);

/// What the scheduler is told. It retries a pod at once when its reasons change, so these hold no figures.
pub fn reason(wait: Wait) -> &'static str {
    match wait {
        Wait::Lacks(Resource::CpuReservation) => "node(s) must wait for the tenant's CPU reservation",
        Wait::Lacks(Resource::CpuLimit) => "node(s) must wait for the tenant's CPU limit",
        Wait::Lacks(Resource::MemoryReservation) => "node(s) must wait for the tenant's memory reservation",
        Wait::Lacks(Resource::MemoryLimit) => "node(s) must wait for the tenant's memory limit",
        Wait::Room => "node(s) must wait while the tenant's other pods make room",
    }
}

/// Asks a pod's tenant to admit it. Returns its first limit, unless it has no tenant, the watch has
/// yet to show it, or Plimsoll is paused.
pub fn admit(state: &mut State, namespace: &str, uid: &str, now: Timestamp) -> Result<Option<Millicores>, Wait> {
    let pool = state.tenants.enforced_pool_of(namespace).filter(|pool| !state.is_paused && pool.member(uid).is_some());
    pool.map(|pool| pool.admit(uid, now)).transpose()
}

impl HeldPods {
    /// Why a pod must wait, if it must. One that the watch is slow to show passes, and is checked as it is bound.
    pub async fn check(&self, cluster: &Cluster, uid: &str, pod: &PodSummary) -> Option<Wait> {
        let is_known =
            |state: &mut State| state.tenants.enforcing(&pod.namespace).is_none() || state.pods.contains_key(uid);
        cluster.once_caught_up(WATCH_PATIENCE, is_known, |is_known| *is_known).await;
        let wait = admit(&mut cluster.state(), &pod.namespace, uid, cluster.clock.now()).err()?;
        let is_news = self.0.lock().insert(uid.to_owned(), wait) != Some(wait);
        let note = match wait {
            Wait::Lacks(resource) if is_news => shortage(&cluster.state(), &pod.namespace, uid, resource),
            _ => None,
        };
        note.iter().for_each(|note| {
            cluster.announcer.warning(pod_reference(&pod.namespace, &pod.name, uid), "TenantFull", note)
        });
        Some(wait)
    }

    /// Wakes each pod once its tenant has let it go, for ever.
    pub async fn run(&self, cluster: &Cluster) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let mut due = Vec::new();
            {
                let (mut held, state) = (self.0.lock(), cluster.state());
                held.retain(|uid, wait| {
                    let Some(pod) = state.pods.get(uid.as_str()).filter(|pod| pod.node.is_none()) else { return false };
                    let is_queued = !state.is_paused
                        && state.tenants.enforcing(&pod.namespace).is_some_and(|it| it.pool.is_queued(uid));
                    due.extend((!is_queued).then(|| (pod_reference(&pod.namespace, &pod.name, uid), *wait)));
                    is_queued
                });
            }
            let wake = async |(pod, wait)| match nudge(&cluster.client, &pod).await {
                Ok(()) => cluster.metrics.nudges.inc(),
                Err(_) => drop(self.0.lock().insert(pod.uid.unwrap_or_default(), wait)),
            };
            futures::stream::iter(due).for_each_concurrent(CONCURRENT_WRITES, wake).await;
        }
    }
}

fn shortage(state: &State, namespace: &str, uid: &str, resource: Resource) -> Option<String> {
    let (name, pool) = (state.tenants.name_for(namespace)?, &state.tenants.enforcing(namespace)?.pool);
    let shown = |amount| match resource {
        Resource::CpuReservation | Resource::CpuLimit => Millicores::saturating(amount).to_string(),
        Resource::MemoryReservation | Resource::MemoryLimit => binary_bytes(amount),
    };
    let field = resource.field();
    let [needed, taken, budget] =
        [pool.member(uid)?.least, pool.committed(), pool.budget].map(|it| shown(it[resource]));
    Some(format!(
        "It needs {needed} of the tenant {name}'s {field}. Other pods hold {taken} of the {budget} that this cluster \
         has. It waits until one of them ends, or that is raised"
    ))
}

//! Taking over the pods that ran before their tenant did, or were made while the webhook was down.
//!
//! Each gets the record of what its author wrote, after which the resizer treats it like any other.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;

use crate::api::{ORIGINAL_ANNOTATION, Original};
use crate::cluster::{Cluster, State, annotate, pod_reference};

const CONCURRENT_WRITES: usize = 4;
/// Well within the time for which an unresized pod is waited for.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(cluster: &Cluster, interval: Duration) {
    loop {
        let orphans = futures::stream::iter(orphans(&cluster.state()));
        orphans.for_each_concurrent(CONCURRENT_WRITES, |uid| adopt(cluster, uid)).await;
        tokio::time::sleep(interval.min(LONGEST_INTERVAL)).await;
    }
}

fn orphans(state: &State) -> Vec<String> {
    let pools = state.tenants.all.values().filter(|it| it.enforced().is_some() && it.has_budget).map(|it| &it.pool);
    let is_orphan = |uid: &&String| state.pods.get(uid.as_str()).is_some_and(|pod| state.is_adoptable(pod));
    pools.flat_map(|pool| pool.uids()).filter(is_orphan).cloned().collect()
}

fn record(state: &State, uid: &str) -> Option<(ObjectReference, String)> {
    let pod = state.pods.get(uid).filter(|pod| !state.is_paused && state.is_adoptable(pod))?;
    state.tenants.enforcing(&pod.namespace)?;
    Some((pod_reference(&pod.namespace, &pod.name, uid), serde_json::to_string(&Original::adopting(pod)).ok()?))
}

async fn adopt(cluster: &Cluster, uid: String) {
    let Some((pod, record)) = record(&cluster.state(), &uid) else { return };
    match annotate(&cluster.client, &pod, ORIGINAL_ANNOTATION, record).await {
        Ok(()) => cluster.announcer.once(pod, "Adopted", "Its CPU now follows its part of its tenant's capacity"),
        Err(error) => cluster.announcer.warning(pod, "NotAdopted", &format!("It keeps its own size: {error:#}")),
    }
}

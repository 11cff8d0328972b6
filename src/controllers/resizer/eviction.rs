//! Moving a bursting pod off a node that stays hot, for a class that asks for that.

use k8s_openapi::api::core::v1::Pod;
use kube::core::SelectorExt;
use kube::{Api, ResourceExt};
use rustc_hash::FxHashMap;

use super::Resizer;
use crate::api::mutation::undo;
use crate::api::{Mode, is_tied, memory_of};
use crate::cluster::{State, evict, pod_reference, promptly};
use crate::engine::PodId;
use crate::units::{ArcStr, Millicores, Timestamp};

/// When each node or workload may next be tried. A workload loses one pod an hour at most, so none goes round in circles.
#[derive(Default)]
pub struct Evictions(FxHashMap<String, Timestamp>);

struct Candidate {
    id: PodId,
    wants: Millicores,
    namespace: ArcStr,
    name: ArcStr,
    uid: ArcStr,
    workload: ArcStr,
}

impl Resizer {
    fn candidates(&self, node: &str) -> Vec<Candidate> {
        let (state, now, mut evictions) = (self.cluster.state(), self.cluster.clock.now(), self.evictions.lock());
        evictions.0.retain(|_, until| *until > now);
        let pods =
            state.engine.node_id(node).filter(|_| !evictions.0.contains_key(node)).map(|id| state.engine.evictable(id));
        let candidate = |(id, wants)| {
            let uid = state.residents.get(node)?.iter().find(|uid| state.engine.pod_id(uid) == Some(id))?;
            // A Job would lose its work, and a pod without such an owner would not come back.
            let pod = state.pods.get(uid).filter(|pod| {
                pod.owner.as_ref().is_some_and(|it| ["ReplicaSet", "StatefulSet"].contains(&&*it.kind))
            })?;
            state
                .classes
                .get(pod.sized_by.as_ref()?.as_str())
                .filter(|class| class.object.spec.mode == Mode::Enforce)?;
            let workload = state.facts_of(pod).workload?.owner;
            let (namespace, name) = (pod.namespace.clone(), pod.name.clone());
            (!evictions.0.contains_key(workload.as_str())).then(|| Candidate {
                id,
                wants,
                namespace,
                name,
                uid: uid.clone(),
                workload,
            })
        };
        let candidates: Vec<Candidate> = pods.into_iter().flatten().filter_map(candidate).collect();
        if !candidates.is_empty() {
            evictions.0.insert(node.to_owned(), now + state.engine.hour() / 12);
        }
        candidates
    }

    pub(super) async fn evict_from(&self, node: &str) {
        let cluster = &self.cluster;
        for candidate in self.candidates(node) {
            let pods: Api<Pod> = Api::namespaced(cluster.client.clone(), &candidate.namespace);
            let Ok(pod) = promptly(pods.get(&candidate.name)).await else { continue };
            let Some(place) = safe_place(&mut cluster.state(), node, &candidate, &pod) else { continue };
            if pod.uid().as_deref() != Some(&candidate.uid)
                || !cluster.leadership.is_leading()
                || cluster.state().is_paused
            {
                return;
            }
            let outcome = promptly(evict(&cluster.client_without_retries, &pod, false)).await;
            cluster.metrics.evictions.with_label_values(&[if outcome.is_ok() { "Evicted" } else { "Refused" }]).inc();
            if outcome.is_ok() {
                let until = cluster.clock.now() + cluster.state().engine.hour();
                self.evictions.lock().0.insert(candidate.workload.to_string(), until);
                let note = format!("Evicted, because {node} has stayed overloaded and {place} has room for its burst");
                return cluster.announcer.warning(
                    pod_reference(&candidate.namespace, &candidate.name, &candidate.uid),
                    "EvictedFromHotNode",
                    &note,
                );
            }
        }
    }
}

/// Another node that is sure to take the pod's replacement.
fn safe_place(state: &mut State, own: &str, candidate: &Candidate, pod: &Pod) -> Option<String> {
    let mut written = pod.clone();
    undo(&mut written);
    let spec = written.spec.filter(|spec| !is_tied(spec))?;
    let class = state.classes.get(state.pods.get(candidate.uid.as_str())?.sized_by.as_ref()?.as_str())?;
    let selector = kube::core::Selector::try_from(class.object.spec.node_selector.clone().unwrap_or_default()).ok()?;
    let open = state.doors.iter().filter(|(name, door)| {
        *name != own
            && door.admits(&spec)
            && selector.matches(door.labels())
            && state.has_memory_for(name, memory_of(pod))
    });
    let open: Vec<String> = open.map(|(name, _)| name.clone()).collect();
    open.into_iter().find(|name| {
        state.engine.node_id(name).is_some_and(|node| state.engine.is_safe_place(node, candidate.id, candidate.wants))
    })
}

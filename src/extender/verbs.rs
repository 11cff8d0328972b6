//! The verbs that are answered from memory.

use k8s_openapi::api::core::v1::Pod;

use super::wire::{Failure, FilterReply, HostScore, NodesCall, PreemptCall, PreemptReply, Victims};
use super::{Extender, holding, pausing};
use crate::api::{PodSummary, images};
use crate::engine::{Aim, Engine, NodeId};

/// An unknown name gets a handle that finds nothing, which the engine refuses.
fn node_ids(engine: &Engine, names: &[String]) -> Vec<NodeId> {
    names.iter().map(|name| engine.node_id(name).unwrap_or_default()).collect()
}

fn uid_of(pod: &Pod) -> &str {
    pod.metadata.uid.as_deref().unwrap_or_default()
}

impl Extender {
    pub(super) async fn filter(&self, call: &NodesCall) -> Result<FilterReply, Failure> {
        let (pod, names) = (PodSummary::of(&call.pod), call.names()?);
        if let Some(wait) = self.held.check(&self.cluster, uid_of(&call.pod), &pod).await {
            return Ok(FilterReply::refusing(names, holding::reason(wait)));
        }
        let assessments = {
            let mut state = self.cluster.state();
            let (facts, nodes) = (state.facts_of(&pod), node_ids(&state.engine, names));
            state.engine.filter(&facts, &nodes)
        };
        let mut reply = FilterReply::default();
        for (name, assessment) in names.iter().zip(&assessments) {
            match assessment.refusal {
                Some(refusal) => drop(reply.failed_and_unresolvable_nodes.insert(name.clone(), refusal.reason())),
                None => reply.node_names.push(name.clone()),
            }
        }
        if let Some(uid) = call.pod.metadata.uid.as_deref().filter(|_| reply.node_names.is_empty()) {
            self.cluster.state().tenants.pool_of(&pod.namespace).into_iter().for_each(|pool| pool.withdraw(uid));
            self.waiting.add(&self.cluster, uid, &pod, names.iter().zip(assessments).collect());
        }
        if self.pausing.holds(&self.cluster, &call.pod, &reply.node_names) {
            return Ok(FilterReply::refusing(names, pausing::REASON));
        }
        Ok(reply)
    }

    pub(super) fn prioritize(&self, call: &NodesCall) -> Result<Vec<HostScore>, Failure> {
        let (pod, names) = (PodSummary::of(&call.pod), call.names()?);
        let mut state = self.cluster.state();
        // The scheduler's order changes from call to call, and ties must go to the same nodes each time.
        let mut nodes: Vec<(NodeId, &String)> = node_ids(&state.engine, names).into_iter().zip(names).collect();
        nodes.sort_unstable_by_key(|(id, _)| *id);
        let (facts, (ids, names)): (_, (Vec<_>, Vec<_>)) = (state.facts_of(&pod), nodes.into_iter().unzip());
        let tenant = state.tenants.enforcing(&pod.namespace);
        let aim = match tenant.is_some() || facts.class.is_some() {
            true => Aim::Packing { may_grow_to: tenant.and_then(|tenant| tenant.pool.fair_limit(uid_of(&call.pod))) },
            false => Aim::Launching,
        };
        let scores = state.engine.prioritize(&facts, &images::needs(&call.pod), aim, &ids);
        drop(state);
        let scored = names.into_iter().zip(scores);
        Ok(scored.map(|(host, score)| HostScore { host: host.clone(), score }).collect())
    }

    /// Keeps the nodes where evicting the victims would really let the pod in, on its author's own request.
    pub(super) fn preempt(&self, call: PreemptCall) -> Result<PreemptReply, Failure> {
        let (pod, uid) = (PodSummary::of(&call.pod), uid_of(&call.pod).to_owned());
        let mut candidates = call.victims()?;
        let state = self.cluster.state();
        let is_held =
            state.tenants.enforcing(&pod.namespace).is_some_and(|it| !state.is_paused && !it.pool.covers(&uid));
        if pod.was_raised() || is_held {
            candidates.clear();
        }
        let engine = &state.engine;
        let ids = |(node, victims): (&String, &Victims)| {
            let victims = victims.pods.iter().flatten().filter_map(|victim| engine.pod_id(&victim.uid));
            (engine.node_id(node).unwrap_or_default(), victims.collect())
        };
        let afterwards = engine.filter_without(&state.facts_of(&pod), &candidates.iter().map(ids).collect::<Vec<_>>());
        let useful = candidates.into_iter().zip(afterwards).filter(|(_, assessment)| assessment.refusal.is_none());
        Ok(PreemptReply { node_name_to_meta_victims: useful.map(|(candidate, _)| candidate).collect() })
    }
}

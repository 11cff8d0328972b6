//! The verbs that are answered from memory.

use std::hash::BuildHasher;

use k8s_openapi::api::core::v1::Pod;
use rustc_hash::FxBuildHasher;

use super::wire::{Failure, FilterReply, HostScore, NodesCall, PreemptCall, PreemptReply, Victims};
use super::{Extender, holding, pausing};
use crate::api::{PodSummary, images, preferred_labels};
use crate::cluster::State;
use crate::engine::{Aim, Engine, NodeId, PodFacts};
use crate::policy::packing::shortlist::{FEW_NODES, samples_needed};

/// An unknown name gets a handle that finds nothing, which the engine refuses.
fn node_ids(engine: &Engine, names: &[String]) -> Vec<NodeId> {
    names.iter().map(|name| engine.node_id(name).unwrap_or_default()).collect()
}

fn uid_of(pod: &Pod) -> &str {
    pod.metadata.uid.as_deref().unwrap_or_default()
}

fn aim_of(state: &State, pod: &Pod, facts: &PodFacts) -> Aim {
    let tenant = state.tenants.enforcing(pod.metadata.namespace.as_deref().unwrap_or_default());
    match tenant.is_some() || facts.class.is_some() {
        true => Aim::Packing { may_grow_to: tenant.and_then(|tenant| tenant.pool.fair_limit(uid_of(pod))) },
        false => Aim::Launching,
    }
}

/// The best of many nodes; `None` if all must be judged, because they are few, the pod names some, or none takes it.
fn shortlist(state: &mut State, pod: &Pod, facts: &PodFacts, names: &[String]) -> Option<Vec<String>> {
    let labels = preferred_labels(pod.spec.as_ref().filter(|_| names.len() > FEW_NODES)?)?;
    let welcome = state.welcome_for(pod);
    let with_kind = |name: &String| {
        let node = state.engine.node_id(name).unwrap_or_default();
        let kind = match labels.is_empty() && welcome.is_even() {
            true => state.node_kinds.get(node).copied(),
            false => state.doors.get(name).map(|door| FxBuildHasher.hash_one((door.kind(&labels), welcome.at(door)))),
        };
        (node, kind.unwrap_or_default())
    };
    let (nodes, aim) = (Vec::from_iter(names.iter().map(with_kind)), aim_of(state, pod, facts));
    let picked = state.engine.shortlist(facts, &images::needs(pod), aim, &nodes);
    (!picked.is_empty()).then(|| picked.into_iter().map(|at| names[at].clone()).collect())
}

/// Whether some node that the pod may run on has room for it, and would take it.
fn fits_anywhere(state: &mut State, object: &Pod, pod: &PodSummary, facts: &PodFacts) -> bool {
    let open = state.doors.iter().filter(|(name, door)| {
        object.spec.as_ref().is_some_and(|spec| door.admits(spec)) && state.has_memory_for(name, pod.memory)
    });
    let nodes = Vec::from_iter(open.filter_map(|(name, _)| state.engine.node_id(name)));
    state.engine.fits_any(facts, &nodes)
}

impl Extender {
    pub(super) async fn filter(&self, call: &NodesCall) -> Result<FilterReply, Failure> {
        let (pod, names) = (PodSummary::of(&call.pod), call.names()?);
        if let Some(wait) = self.held.check(&self.cluster, uid_of(&call.pod), &pod).await {
            return Ok(FilterReply::refusing(names, holding::reason(wait)));
        }
        let facts = self.cluster.state().facts_of(&pod);
        let shortlist = shortlist(&mut self.cluster.state(), &call.pod, &facts, names);
        let reply = match shortlist {
            Some(node_names) => FilterReply { node_names, ..FilterReply::default() },
            None => self.judge_all(&call.pod, &pod, &facts, names),
        };
        if self.pausing.holds(&self.cluster, &call.pod, &reply.node_names) {
            return Ok(FilterReply::refusing(names, pausing::REASON));
        }
        Ok(reply)
    }

    fn judge_all(&self, object: &Pod, pod: &PodSummary, facts: &PodFacts, names: &[String]) -> FilterReply {
        let (mut state, mut reply) = (self.cluster.state(), FilterReply::default());
        let nodes = node_ids(&state.engine, names);
        let assessments = state.engine.filter(facts, &nodes);
        for (name, assessment) in names.iter().zip(&assessments) {
            match assessment.refusal {
                Some(refusal) => drop(reply.failed_and_unresolvable_nodes.insert(name.clone(), refusal.reason())),
                None => reply.node_names.push(name.clone()),
            }
        }
        if let Some(uid) = object.metadata.uid.as_deref().filter(|_| reply.node_names.is_empty()) {
            state.tenants.pool_of(&pod.namespace).into_iter().for_each(|pool| pool.withdraw(uid));
            let samples = samples_needed(names.len(), state.doors.len());
            let samples = samples.map(|needed| if fits_anywhere(&mut state, object, pod, facts) { needed } else { 0 });
            drop(state);
            self.waiting.add(&self.cluster, uid, pod, names.iter().zip(assessments).collect(), samples);
        }
        reply
    }

    pub(super) fn prioritize(&self, call: &NodesCall) -> Result<Vec<HostScore>, Failure> {
        let (pod, names) = (PodSummary::of(&call.pod), call.names()?);
        let mut state = self.cluster.state();
        // The scheduler's order changes from call to call, and ties must go to the same nodes each time.
        let mut nodes: Vec<(NodeId, &String)> = node_ids(&state.engine, names).into_iter().zip(names).collect();
        nodes.sort_unstable_by_key(|(id, _)| *id);
        let (facts, (ids, names)): (_, (Vec<_>, Vec<_>)) = (state.facts_of(&pod), nodes.into_iter().unzip());
        let aim = aim_of(&state, &call.pod, &facts);
        let scores = state.engine.prioritize(&facts, &images::needs(&call.pod), aim, &ids);
        drop(state);
        let scored = names.into_iter().zip(scores);
        Ok(scored.map(|(host, score)| HostScore { host: host.clone(), score }).collect())
    }

    /// Keeps the nodes where evicting the victims would really let the pod in, on its author's own request.
    pub(super) fn preempt(&self, call: PreemptCall) -> Result<PreemptReply, Failure> {
        let (pod, uid) = (PodSummary::of(&call.pod), uid_of(&call.pod).to_owned());
        let mut candidates = call.victims()?;
        let (may_fit_elsewhere, state) = (self.waiting.defers_preemption(&uid), self.cluster.state());
        let is_held =
            state.tenants.enforcing(&pod.namespace).is_some_and(|it| !state.is_paused && !it.pool.covers(&uid));
        if pod.was_raised() || is_held || may_fit_elsewhere {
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

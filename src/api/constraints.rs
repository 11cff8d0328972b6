//! Which nodes a pod could go to and would prefer, as far as that can be told without a scheduler.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};

use k8s_openapi::api::core::v1::{Node, NodeSpec, Pod, PodSpec, ResourceRequirements, Taint};
use kube::ResourceExt;
use rustc_hash::FxBuildHasher;

use super::{has_claims, memory_in, named_containers};

/// The scheduler spreads replicas over its values unasked.
const ZONE: &str = "topology.kubernetes.io/zone";

/// What a node asks of its pods, and the memory that it has for them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Door {
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    /// In thousandths of a byte.
    pub memory: u128,
}

/// The taint that a controller adds to a cordoned node a moment later.
fn cordon(node: &NodeSpec) -> Option<Taint> {
    let (key, effect) = ("node.kubernetes.io/unschedulable".to_owned(), "NoSchedule".to_owned());
    (node.unschedulable == Some(true)).then(|| Taint { key, effect, ..Taint::default() })
}

impl Door {
    /// A node's.
    pub fn of(node: &Node) -> Self {
        Self {
            labels: node.labels().clone(),
            taints: node
                .spec
                .iter()
                .flat_map(|spec| spec.taints.iter().flatten().cloned().chain(cordon(spec)))
                .collect(),
            memory: node.status.as_ref().and_then(|status| memory_in(&status.allocatable)).unwrap_or(0),
        }
    }

    /// Its labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// A number that is the same for nodes which the scheduler scores alike, given the labels that a pod cares about.
    pub fn kind(&self, labels: &[&str]) -> u64 {
        let mut hasher = FxBuildHasher.build_hasher();
        labels.iter().chain(&[ZONE]).for_each(|key| self.labels.get(*key).hash(&mut hasher));
        let soft = self.taints.iter().filter(|taint| taint.effect == "PreferNoSchedule");
        soft.for_each(|taint| (&taint.key, &taint.value).hash(&mut hasher));
        hasher.finish()
    }

    /// Whether it has a taint that it did not have `earlier`.
    pub fn is_narrower_than(&self, earlier: &Self) -> bool {
        self.taints.iter().any(|taint| earlier.taints.iter().all(|had| had.key != taint.key))
    }

    /// Whether its taints and labels let a pod in. A cordoned or failed node has a taint too.
    pub fn admits(&self, pod: &PodSpec) -> bool {
        let is_tolerated = |taint: &Taint| {
            pod.tolerations.iter().flatten().any(|it| {
                let fits = |field: &Option<String>, value: &str| {
                    field.as_deref().is_none_or(|it| it.is_empty() || it == value)
                };
                let has_value = it.operator.as_deref() == Some("Exists") || it.value == taint.value;
                fits(&it.key, &taint.key) && fits(&it.effect, &taint.effect) && has_value
            })
        };
        self.taints.iter().all(|taint| taint.effect == "PreferNoSchedule" || is_tolerated(taint))
            && pod.node_selector.iter().flatten().all(|(key, value)| self.labels.get(key) == Some(value))
    }
}

/// The node labels that a pod's preferences depend on; `None` if they name nodes.
pub fn preferred_labels(pod: &PodSpec) -> Option<Vec<&str>> {
    let spread = pod.topology_spread_constraints.iter().flatten().filter(|it| it.when_unsatisfiable != "DoNotSchedule");
    let mut labels = Vec::from_iter(spread.map(|spread| spread.topology_key.as_str()));
    let Some(affinity) = &pod.affinity else { return Some(labels) };
    let near = affinity.pod_affinity.iter().map(|it| &it.preferred_during_scheduling_ignored_during_execution);
    let apart = affinity.pod_anti_affinity.iter().map(|it| &it.preferred_during_scheduling_ignored_during_execution);
    labels.extend(near.chain(apart).flatten().flatten().map(|term| term.pod_affinity_term.topology_key.as_str()));
    for term in
        affinity.node_affinity.iter().flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution).flatten()
    {
        term.preference.match_fields.as_ref().is_none_or(Vec::is_empty).then_some(())?;
        labels.extend(term.preference.match_expressions.iter().flatten().map(|expression| expression.key.as_str()));
    }
    Some(labels)
}

/// Whether only a scheduler could say which other nodes suit a pod.
pub fn is_tied(pod: &PodSpec) -> bool {
    let requires =
        |affinity| serde_json::to_string(affinity).is_ok_and(|text| text.contains("requiredDuringScheduling"));
    has_claims(pod)
        || pod.affinity.as_ref().is_some_and(requires)
        || pod.topology_spread_constraints.iter().flatten().any(|spread| spread.when_unsatisfiable == "DoNotSchedule")
}

/// The memory that a pod requests, in thousandths of a byte.
pub fn memory_of(pod: &Pod) -> u128 {
    memory_by(pod, |resources| memory_in(&resources.requests))
}

/// The most that a pod has at any stage of its life, by some figure of its own or of its containers.
pub(super) fn memory_by(pod: &Pod, figure: impl Fn(&ResourceRequirements) -> Option<u128>) -> u128 {
    let Some(spec) = &pod.spec else { return 0 };
    let of_containers = || {
        let stages = named_containers(spec).scan(0, |lasting, (container, lasts)| {
            let with_this = *lasting + container.resources.as_ref().and_then(&figure).unwrap_or(0);
            *lasting = if lasts { with_this } else { *lasting };
            Some(with_this)
        });
        stages.max().unwrap_or(0)
    };
    spec.resources.as_ref().and_then(&figure).unwrap_or_else(of_containers) + memory_in(&spec.overhead).unwrap_or(0)
}

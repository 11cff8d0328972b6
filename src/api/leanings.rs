//! What a running pod prefers of the pods that are placed after it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use internment::ArcIntern;
use k8s_openapi::api::core::v1::{Pod, PodAffinityTerm, WeightedPodAffinityTerm};
use kube::core::{Selector, SelectorExt};

use crate::units::{ArcStr, shared};

/// The scheduler's default `hardPodAffinityWeight`, with which a required affinity draws newcomers in its turn.
const REQUIRED_WEIGHT: i32 = 1;

type Labels = BTreeMap<String, String>;

/// A term of pod affinity, as it adds to the scheduler's score for other pods.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leaning {
    namespaces: Vec<ArcStr>,
    more_namespaces: Option<Selector>,
    pods: Selector,
    /// It applies on the nodes that have the same value for this label as its pod's node.
    pub topology_key: ArcStr,
    /// Negative if it keeps pods away.
    pub weight: i32,
}

impl Hash for Leaning {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.namespaces, self.pods.to_string(), &self.topology_key, self.weight).hash(hasher);
    }
}

impl Leaning {
    /// All that a pod has. Replicas share them.
    pub fn all_of(pod: &Pod) -> Vec<ArcIntern<Self>> {
        fn weighted(
            terms: &Option<Vec<WeightedPodAffinityTerm>>,
            sign: i32,
        ) -> impl Iterator<Item = (&PodAffinityTerm, i32)> {
            terms.iter().flatten().map(move |it| (&it.pod_affinity_term, it.weight.saturating_mul(sign)))
        }
        let Some(affinity) = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()) else { return Vec::new() };
        let near = affinity.pod_affinity.iter().flat_map(|it| {
            let required = it.required_during_scheduling_ignored_during_execution.iter().flatten();
            weighted(&it.preferred_during_scheduling_ignored_during_execution, 1)
                .chain(required.map(|term| (term, REQUIRED_WEIGHT)))
        });
        let apart = affinity.pod_anti_affinity.iter();
        let apart = apart.flat_map(|it| weighted(&it.preferred_during_scheduling_ignored_during_execution, -1));
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        near.chain(apart).filter_map(|(term, weight)| Self::of(term, weight, namespace)).map(ArcIntern::new).collect()
    }

    /// A term without a selector selects no pod.
    fn of(term: &PodAffinityTerm, weight: i32, own_namespace: &str) -> Option<Self> {
        let more_namespaces = term.namespace_selector.clone().map(Selector::try_from).transpose().ok()?;
        let mut namespaces = Vec::from_iter(term.namespaces.iter().flatten().map(|name| shared(name)));
        if namespaces.is_empty() && more_namespaces.is_none() {
            namespaces.push(shared(own_namespace));
        }
        let pods = term.label_selector.clone()?.try_into().ok()?;
        Some(Self { namespaces, more_namespaces, pods, topology_key: shared(&term.topology_key), weight })
    }

    /// The namespace that it is confined to, if there is one.
    pub fn only_namespace(&self) -> Option<&ArcStr> {
        match (&self.namespaces[..], &self.more_namespaces) {
            ([only], None) => Some(only),
            _ => None,
        }
    }

    /// Whether it is about a pod.
    pub fn concerns(&self, namespace: &str, namespace_labels: &Labels, labels: &Labels) -> bool {
        let is_selected = || self.more_namespaces.as_ref().is_some_and(|more| more.matches(namespace_labels));
        (self.namespaces.iter().any(|name| name == namespace) || is_selected()) && self.pods.matches(labels)
    }
}

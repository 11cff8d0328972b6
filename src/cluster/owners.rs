//! Who owns a pod, which workload that makes it, and which autoscalers act on it.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, MetricSpec};
use kube::api::DynamicObject;
use rustc_hash::FxHashMap;

use crate::api::{Owner, PodSummary};
use crate::engine::{WorkloadKey, WorkloadKind};
use crate::units::{ArcStr, shared};

/// The kinds whose own controllers are watched.
const WATCHED: [&str; 4] = ["ReplicaSet", "Deployment", "StatefulSet", "Job"];
/// Owner references can form a loop.
const LONGEST_CHAIN: usize = 6;

/// An autoscaler that a changed CPU request would mislead.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Autoscaler {
    /// An HPA that targets CPU utilisation, by name.
    Horizontal(String),
    /// A VPA that is not Off, by name.
    Vertical(String),
}

/// What an HPA scales, if it scales by CPU utilisation.
pub fn scaled_by_utilisation(hpa: &HorizontalPodAutoscaler) -> Option<Owner> {
    let is_utilisation = |metric: &MetricSpec| {
        let of_pod = metric.resource.as_ref().map(|source| (&source.name, &source.target));
        let source = of_pod.or(metric.container_resource.as_ref().map(|source| (&source.name, &source.target)));
        source.is_some_and(|(name, target)| name == "cpu" && target.average_utilization.is_some())
    };
    let spec = hpa.spec.as_ref()?;
    let metrics = spec.metrics.as_deref().unwrap_or_default();
    let target = Owner { kind: shared(&spec.scale_target_ref.kind), name: shared(&spec.scale_target_ref.name) };
    (metrics.is_empty() || metrics.iter().any(is_utilisation)).then_some(target)
}

/// What a VPA resizes, unless it is Off.
pub fn resized_by(vpa: &DynamicObject) -> Option<Owner> {
    let text = |path| vpa.data.pointer(path)?.as_str();
    let target = Owner { kind: text("/spec/targetRef/kind")?.into(), name: text("/spec/targetRef/name")?.into() };
    (text("/spec/updatePolicy/updateMode") != Some("Off")).then_some(target)
}

/// Controllers and autoscalers, by namespace.
#[derive(Debug, Default)]
pub struct Owners {
    controllers: FxHashMap<(ArcStr, Owner), Option<Owner>>,
    autoscalers: FxHashMap<String, BTreeMap<Autoscaler, Owner>>,
}

impl Owners {
    /// Notes an object's controller. Returns whether that is news.
    pub fn set(&mut self, namespace: &str, object: Owner, controller: Option<Owner>) -> bool {
        self.controllers.insert((shared(namespace), object), controller.clone()) != Some(controller)
    }

    pub fn remove(&mut self, namespace: &str, object: Owner) {
        self.controllers.remove(&(shared(namespace), object));
    }

    /// Returns whether that is news.
    pub fn set_autoscaler(&mut self, namespace: &str, autoscaler: Autoscaler, target: Option<Owner>) -> bool {
        let here = self.autoscalers.entry(namespace.to_owned()).or_default();
        let earlier = match target.clone() {
            Some(target) => here.insert(autoscaler, target),
            None => here.remove(&autoscaler),
        };
        if here.is_empty() {
            self.autoscalers.remove(namespace);
        }
        earlier != target
    }

    /// A pod's controller, that one's controller, and so on, as far as they are known.
    fn chain<'a>(&'a self, pod: &'a PodSummary) -> impl Iterator<Item = &'a Owner> {
        let next = |owner: &&Owner| self.controllers.get(&(pod.namespace.clone(), (*owner).clone()))?.as_ref();
        std::iter::successors(pod.owner.as_ref(), next).take(LONGEST_CHAIN)
    }

    /// Whether every watched owner above a pod has been reported.
    pub fn knows_all_above(&self, pod: &PodSummary) -> bool {
        self.chain(pod).last().is_none_or(|top| {
            !WATCHED.contains(&top.kind.as_str())
                || self.controllers.contains_key(&(pod.namespace.clone(), top.clone()))
        })
    }

    /// An autoscaler that acts on any owner of a pod.
    pub fn autoscaler_of(&self, pod: &PodSummary) -> Option<&Autoscaler> {
        let here = self.autoscalers.get(pod.namespace.as_str())?;
        let chain: Vec<&Owner> = self.chain(pod).collect();
        let owns = |target: &Owner| {
            chain.iter().any(|owner| owner.name == target.name && owner.bare_kind().eq_ignore_ascii_case(&target.kind))
        };
        here.iter().find(|(_, target)| owns(target)).map(|(autoscaler, _)| autoscaler)
    }

    /// The workload under which a pod's history is kept; `None` for a node's own pods.
    ///
    /// It is the owner that lasts across rollouts and runs. The climb stops there, because whatever owns a
    /// Deployment often owns unlike ones too.
    pub fn workload_of(&self, pod: &PodSummary) -> Option<WorkloadKey> {
        let key = |kind: &str, name: &str, history| WorkloadKey {
            owner: shared(&format!("{}/{kind}/{name}", pod.namespace)),
            kind: history,
        };
        let mut chain = self.chain(pod);
        let Some(direct) = chain.next() else { return Some(key("Pod", &pod.name, WorkloadKind::BarePod)) };
        let (owner, history) = match (direct.bare_kind(), chain.next()) {
            ("DaemonSet" | "Node", _) => return None,
            ("ReplicaSet", Some(above)) => (above, WorkloadKind::Service),
            ("Job", Some(above)) => (above, WorkloadKind::RecurringJob),
            ("Job", None) => (direct, WorkloadKind::Job),
            ("StatefulSet", _) => (direct, WorkloadKind::of_member(&pod.name)),
            _ => (direct, WorkloadKind::Service),
        };
        Some(key(&owner.kind, &owner.name, history))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owner(kind: &str, name: &str) -> Owner {
        Owner { kind: kind.into(), name: name.into() }
    }

    fn pod(name: &str, api_version: &str, kind: &str, owner: &str) -> PodSummary {
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": owner, "uid": "1", "controller": true});
        let pod = json!({"metadata": {"namespace": "shop", "name": name, "ownerReferences": [reference]}});
        PodSummary::of(&serde_json::from_value(pod).unwrap())
    }

    fn shop() -> Owners {
        let mut owners = Owners::default();
        owners.set("shop", owner("ReplicaSet", "web-1"), Some(owner("Deployment", "web")));
        owners.set("shop", owner("Deployment", "web"), Some(owner("Store.example.com", "store")));
        owners.set("shop", owner("Job", "etl-7"), Some(owner("CronJob", "etl")));
        owners
    }

    #[test]
    fn history_follows_the_owner_that_lasts() {
        for (pod, workload) in [
            (pod("web-1-a", "apps/v1", "ReplicaSet", "web-1"), Some(("shop/Deployment/web", WorkloadKind::Service))),
            (pod("etl-7-a", "batch/v1", "Job", "etl-7"), Some(("shop/CronJob/etl", WorkloadKind::RecurringJob))),
            (pod("once-a", "batch/v1", "Job", "once"), Some(("shop/Job/once", WorkloadKind::Job))),
            (pod("db-12", "apps/v1", "StatefulSet", "db"), Some(("shop/StatefulSet/db", WorkloadKind::Ordinal(12)))),
            (pod("logs-a", "apps/v1", "DaemonSet", "logs"), None),
            (pod("etcd-n1", "v1", "Node", "n1"), None),
        ] {
            let expected = workload.map(|(owner, kind)| WorkloadKey { owner: owner.into(), kind });
            assert_eq!(shop().workload_of(&pod), expected);
        }
    }

    #[test]
    fn an_autoscaler_counts_anywhere_up_the_chain_but_only_in_its_namespace() {
        let (mut owners, web) = (shop(), pod("web-1-a", "apps/v1", "ReplicaSet", "web-1"));
        let hpa = Autoscaler::Horizontal("store".to_owned());
        owners.set_autoscaler("other", hpa.clone(), Some(owner("Store", "store")));
        assert_eq!(owners.autoscaler_of(&web), None);
        owners.set_autoscaler("shop", hpa.clone(), Some(owner("store", "store")));
        assert_eq!(owners.autoscaler_of(&web), Some(&hpa));
    }

    #[test]
    fn only_watched_kinds_are_waited_for() {
        assert!(shop().knows_all_above(&pod("web-1-a", "apps/v1", "ReplicaSet", "web-1")));
        assert!(!shop().knows_all_above(&pod("web-2-a", "apps/v1", "ReplicaSet", "web-2")));
        assert!(shop().knows_all_above(&pod("db-0", "apps.kruise.io/v1beta1", "StatefulSet", "db")));
    }
}

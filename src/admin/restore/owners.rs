//! The controllers of the pods that are restored.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};

use crate::api::{Original, Owner, SCHEDULER_NAME};
use crate::cluster::promptly;

/// The kinds that replace a deleted pod from a template, with their API groups.
const KNOWN: [(&str, &str); 5] = [
    ("ReplicaSet", "apps"),
    ("StatefulSet", "apps"),
    ("DaemonSet", "apps"),
    ("Job", "batch"),
    ("ReplicationController", ""),
];

/// A controller of one of those kinds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Replacer {
    pub kind: &'static str,
    group: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Replacer {
    /// A pod's.
    pub fn of(pod: &Pod) -> Option<Self> {
        let owner = Owner::of(&pod.metadata)?;
        let (kind, group) = KNOWN.into_iter().find(|(kind, _)| *kind == owner.kind)?;
        Some(Self { kind, group, namespace: pod.namespace()?, name: owner.name.to_string() })
    }

    /// The same, unless it was the webhook that sent the pod to Plimsoll's scheduler, or nothing did.
    pub fn that_may_insist(pod: &Pod) -> Option<Self> {
        let is_named = pod.spec.as_ref()?.scheduler_name.as_deref() == Some(SCHEDULER_NAME);
        Self::of(pod).filter(|_| is_named && Original::of(pod).is_none_or(|original| original.scheduler_name.is_none()))
    }

    /// Whether its own template names that scheduler, so that any replacement would wait.
    pub async fn insists(&self, client: &kube::Client) -> anyhow::Result<bool> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, "v1", self.kind));
        let api: Api<DynamicObject> = Api::namespaced_with(client.clone(), &self.namespace, &resource);
        let found = promptly(api.get_opt(&self.name)).await?;
        Ok(found.is_some_and(|found| found.data["spec"]["template"]["spec"]["schedulerName"] == SCHEDULER_NAME))
    }
}

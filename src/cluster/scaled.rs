//! What scaling needs to know: the targets, the HPAs, the pods as replicas, and who writes replica counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::core::Selector;
use rustc_hash::FxHashMap;

use super::state::named_in;
use crate::api::target::{ScalingTarget, Workload};
use crate::api::{FIELD_MANAGER, Owner, RAISED_ANNOTATION, Replica};
use crate::units::PodName;

/// An object's namespace and name.
pub type Name = (String, String);

/// An HPA, summarised.
#[derive(Debug, Clone, PartialEq)]
pub struct Hpa {
    /// Its name.
    pub name: String,
    /// What it scales.
    pub workload: Workload,
    /// What made it and keeps it as it is, such as a KEDA ScaledObject.
    pub controller: Option<Owner>,
    /// Whether it carries the record of a raised minimum.
    pub is_raised: bool,
}

impl Hpa {
    pub(super) fn of(hpa: &HorizontalPodAutoscaler) -> Option<Self> {
        Some(Self {
            name: hpa.name_any(),
            workload: (&hpa.spec.as_ref()?.scale_target_ref).into(),
            controller: Owner::of(&hpa.metadata),
            is_raised: hpa.annotations().contains_key(RAISED_ANNOTATION),
        })
    }
}

impl std::fmt::Display for Hpa {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "HorizontalPodAutoscaler {}", self.name)?;
        self.controller.iter().try_for_each(|owner| write!(out, " of {} {}", owner.kind, owner.name))
    }
}

/// Who else, going by an object's managed fields, wrote a field of its spec.
pub fn writer_of(metadata: &ObjectMeta, field: &str) -> Option<String> {
    let path = format!("/f:spec/f:{field}");
    let others =
        metadata.managed_fields.iter().flatten().filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let writers =
        others.filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer(&path).is_some()));
    writers.max_by_key(|entry| &entry.time)?.manager.clone()
}

/// The indexes.
#[derive(Debug, Default)]
pub struct Scaled {
    /// The targets.
    pub targets: BTreeMap<Name, Arc<ScalingTarget>>,
    /// The HPAs.
    pub hpas: BTreeMap<Name, Hpa>,
    pub(super) replicas: BTreeMap<PodName, Box<Replica>>,
    /// By namespace and `KIND NAME`, for the built-in workloads.
    pub(super) writers: BTreeMap<Name, String>,
}

impl Scaled {
    pub(super) fn set_replica(&mut self, name: PodName, replica: Option<Replica>) {
        let Some(mut replica) = replica else { return drop(self.replicas.remove(&name)) };
        if let Some(earlier) = self.replicas.get(&name) {
            replica.usage = earlier.usage;
            if earlier.has_served {
                (replica.has_served, replica.first_ready) = (true, earlier.first_ready);
            }
        }
        self.replicas.insert(name, replica.into());
    }

    /// The pods that a selector picks in a namespace.
    pub fn replicas(&self, namespace: &str, selector: &Selector) -> Vec<Replica> {
        let mut judged = FxHashMap::default();
        let is_picked = |replica: &&Replica| {
            *judged.entry(replica.labels.clone()).or_insert_with(|| replica.is_picked_by(selector))
        };
        named_in(&self.replicas, namespace).map(Box::as_ref).filter(is_picked).cloned().collect()
    }

    /// The HPAs of a workload.
    pub fn hpas_of<'a>(&'a self, namespace: &'a str, workload: &'a Workload) -> impl Iterator<Item = &'a Hpa> {
        named_in(&self.hpas, namespace).filter(|hpa| hpa.workload.is(workload))
    }

    /// The targets of a workload.
    pub fn targets_of<'a>(&'a self, namespace: &'a str, of: &'a Workload) -> impl Iterator<Item = &'a ScalingTarget> {
        named_in(&self.targets, namespace).map(Arc::as_ref).filter(|target| target.spec.scale_target_ref.is(of))
    }

    /// Who else last wrote a workload's replicas.
    pub fn writer_of(&self, namespace: &str, workload: &Workload) -> Option<String> {
        self.writers.get(&(namespace.to_owned(), workload.to_string())).cloned()
    }
}

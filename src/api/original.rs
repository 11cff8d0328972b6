//! The record, kept on a pod, of what its author wrote and what admission made of it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{ORIGINAL_ANNOTATION, PodSummary};
use crate::policy::packing::containers::Cpu;
use crate::units::Millicores;

/// The value of the `plimsoll.dev/original` annotation. It lasts as long as its pod, so it has a version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    /// [`Original::VERSION`].
    pub version: u32,
    /// The class that sized the pod. Without one, its tenant did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// Whether a `DeadlineJob` sized it instead.
    #[serde(default, rename = "paced", skip_serializing_if = "std::ops::Not::not")]
    pub is_paced: bool,
    /// What the pod was promised, over the containers listed here.
    pub baseline: Millicores,
    /// Every container that admission saw.
    pub containers: BTreeMap<String, Change>,
    /// Pod-level resources, if the pod states CPU there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Change>,
    /// The scheduler that the pod named, if that was changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,
    /// What was added to the pod's required node affinity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_requirements: Vec<NodeSelectorRequirement>,
}

/// CPU before and after admission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// As the author wrote it.
    pub written: Cpu,
    /// As admission left it.
    pub admitted: Cpu,
}

impl Change {
    /// Takes admission's change back, but keeps a value that something else has set since.
    pub fn undone(self, now: Cpu) -> Cpu {
        Cpu {
            request: if now.request == self.admitted.request { self.written.request } else { now.request },
            limit: if now.limit == self.admitted.limit { self.written.limit } else { now.limit },
        }
    }
}

impl Original {
    /// The version of this layout.
    pub const VERSION: u32 = 1;

    /// The record of a pod that its tenant takes over as it runs.
    pub fn adopting(pod: &PodSummary) -> Self {
        let unchanged = pod.written.containers.iter().map(|it| Change { written: it.cpu, admitted: it.cpu });
        Self {
            version: Self::VERSION,
            class: None,
            is_paced: false,
            baseline: pod.baseline - pod.overhead,
            containers: pod.container_names.iter().map(ToString::to_string).zip(unchanged).collect(),
            pod: None,
            scheduler_name: None,
            node_requirements: Vec::new(),
        }
    }

    /// A pod's record. One that cannot be read counts as none, so that the pod is taken as it stands.
    pub fn of(pod: &Pod) -> Option<Self> {
        let record: Self = serde_json::from_str(pod.annotations().get(ORIGINAL_ANNOTATION)?).ok()?;
        (record.version == Self::VERSION).then_some(record)
    }
}

//! The little of a pod that decisions need.

use internment::ArcIntern;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::ResourceExt;

use super::job::Membership;
use super::resources::memory_is_fixed;
use super::{
    CLASS_LABEL, Holdings, ORIGINAL_ANNOTATION, Original, Routing, Sizes, condition, cpu_in, memory_of,
    named_containers, read_cpu, resize,
};
use crate::policy::packing::containers::{Container, PodCpu, UNSTATED_REQUEST};
use crate::units::{ArcStr, Millicores, Timestamp, shared};

/// An object that controls or is scaled, within some namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    /// Its kind.
    pub kind: ArcStr,
    /// Its name.
    pub name: ArcStr,
}

impl Owner {
    /// The controller of an object.
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        let controller = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
        // Other projects reuse the built-in kinds' names, for objects that the built-in watches never show.
        let kind = match controller.api_version.split_once('/') {
            None | Some(("apps" | "batch", _)) => shared(&controller.kind),
            Some((group, _)) => shared(&format!("{}.{group}", controller.kind)),
        };
        Some(Self { kind, name: shared(&controller.name) })
    }

    /// The kind without its group.
    pub fn bare_kind(&self) -> &str {
        self.kind.split('.').next().unwrap_or_default()
    }
}

/// A pod, summarised. What many pods have alike is stored once.
#[derive(Debug, Clone, PartialEq)]
pub struct PodSummary {
    /// Its namespace.
    pub namespace: ArcStr,
    /// Its name, which is empty at admission if it is still to be generated.
    pub name: ArcStr,
    /// Its controller.
    pub owner: Option<Owner>,
    /// The class that its own label names.
    pub class_label: Option<ArcStr>,
    /// Whether it has a record of what its author wrote.
    pub is_sized: bool,
    /// The class that sized it.
    pub sized_by: Option<ArcStr>,
    /// The scheduler that it names.
    pub scheduler: Option<ArcStr>,
    /// Whether it is sent to the extender.
    pub routed: bool,
    /// Its node.
    pub node: Option<ArcStr>,
    /// When its kubelet took it.
    pub started: Option<Timestamp>,
    /// Whether any of its ordinary containers is waiting to start, or to start again.
    pub stalled: bool,
    /// Its containers' names, in the order of `written`.
    pub container_names: ArcIntern<Vec<ArcStr>>,
    /// Its CPU as its author wrote it. No container is excluded.
    pub written: ArcIntern<PodCpu>,
    /// What it was promised, with its runtime's overhead.
    pub baseline: Millicores,
    /// Its request now, without that overhead.
    pub request: Millicores,
    /// Its limit now, without that overhead.
    pub limit: Option<Millicores>,
    /// What its runtime class adds to its request and its limit.
    pub overhead: Millicores,
    /// The CPU that the scheduler counts for it, with that overhead.
    pub held: Millicores,
    /// The memory that it requests, in thousandths of a byte.
    pub memory: u128,
    /// Since when it has been ready.
    pub ready_since: Option<Timestamp>,
    /// Present if Plimsoll may resize it.
    pub sizes: Option<Sizes>,
    /// What its tenant counts.
    pub holdings: Holdings,
    /// What ties it to a `DeadlineJob`.
    pub job: Option<Box<Membership>>,
}

// The allocator's next size is 320 bytes, which for 150,000 pods is 9 MiB more.
const _: () = assert!(size_of::<PodSummary>() <= 256);

impl PodSummary {
    /// Summarises a pod.
    pub fn of(pod: &Pod) -> Self {
        let empty = PodSpec::default();
        let spec = pod.spec.as_ref().unwrap_or(&empty);
        let (now, original) = (pod_cpu(spec), Original::of(pod));
        let container_names = Vec::from_iter(named_containers(spec).map(|(container, _)| shared(&container.name)));
        let mut written = now.clone();
        let mut baseline = Some(now.request()).filter(|request| request.0 > 0).unwrap_or(UNSTATED_REQUEST);
        if let Some(original) = &original {
            baseline = original.baseline;
            written.whole = original.pod.map_or(now.whole, |change| change.written);
            for (container, name) in written.containers.iter_mut().zip(&container_names) {
                match original.containers.get(name.as_str()) {
                    Some(change) => container.cpu = change.written,
                    None if container.lasting => baseline = baseline + container.cpu.request.unwrap_or_default(),
                    None => {}
                }
            }
        }
        let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
        let mut statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let overhead = cpu_in(&spec.overhead).unwrap_or_default();
        Self {
            namespace: shared(pod.metadata.namespace.as_deref().unwrap_or_default()),
            name: shared(pod.metadata.name.as_deref().unwrap_or_default()),
            owner: Owner::of(&pod.metadata),
            class_label: pod.labels().get(CLASS_LABEL).map(|class| shared(class)),
            sizes: original.as_ref().and_then(|original| Sizes::of(pod, original)),
            is_sized: pod.annotations().contains_key(ORIGINAL_ANNOTATION),
            sized_by: original.and_then(|original| original.class.as_deref().map(shared)),
            holdings: Holdings::of(pod),
            job: Membership::of(pod).map(Box::new),
            scheduler: spec.scheduler_name.as_deref().map(shared),
            routed: Routing::is_routed(spec),
            node: spec.node_name.as_deref().filter(|name| !name.is_empty()).map(shared),
            started: started.and_then(moment),
            ready_since: condition(pod, "Ready")
                .filter(|it| it.status == "True")
                .and_then(|it| moment(it.last_transition_time.as_ref()?)),
            held: resize::held(pod),
            memory: memory_of(pod),
            stalled: statuses.any(|container| container.state.as_ref().is_some_and(|state| state.waiting.is_some())),
            container_names: container_names.into(),
            written: written.into(),
            baseline: baseline + overhead,
            request: now.request(),
            limit: now.limit(),
            overhead,
        }
    }

    /// What a job's pod requests beside its work: its sidecars' CPU and its runtime's.
    pub fn beside_its_work(&self) -> Millicores {
        self.overhead + self.job.iter().map(|job| self.written.without_sidecars(job.workers).excluded_request()).sum()
    }

    /// Whether it was sized to a deadline.
    pub fn is_paced(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_paced) && self.sized_by.is_none()
    }

    /// Whether its request is above what its author wrote, or what admission gave it.
    pub fn was_raised(&self) -> bool {
        self.request > self.written.request()
            || self.sizes.as_ref().is_some_and(|it| self.request > it.admitted.request())
    }
}

pub(super) fn moment(time: &Time) -> Option<Timestamp> {
    time.0.as_millisecond().try_into().ok().map(Timestamp)
}

/// Whether a pod has ended for good, and so holds no room.
pub fn has_finished(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

pub(super) fn pod_cpu(spec: &PodSpec) -> PodCpu {
    let container = |(container, lasting): (&k8s_openapi::api::core::v1::Container, bool)| Container {
        lasting,
        excluded: false,
        cpu: read_cpu(&container.resources),
    };
    let containers_fixed = named_containers(spec).all(|(container, _)| memory_is_fixed(&container.resources));
    PodCpu {
        whole: read_cpu(&spec.resources),
        containers: Vec::from_iter(named_containers(spec).map(container)),
        memory_is_guaranteed: memory_is_fixed(&spec.resources) || containers_fixed,
    }
}

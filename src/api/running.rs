//! What the resizer needs to know of a pod.

use internment::ArcIntern;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Original, condition, is_gated, named_containers, resize};
use crate::policy::packing::containers::PodCpu;
use crate::policy::packing::traffic::Course;

/// The CPU of a pod that Plimsoll sized, and can resize without harm.
#[derive(Debug, Clone, PartialEq)]
pub struct Sizes {
    /// As admission left it. Containers that were added since are excluded.
    pub admitted: ArcIntern<PodCpu>,
    /// What its spec asks for.
    pub asked: ArcIntern<PodCpu>,
    /// What it runs with.
    pub applied: ArcIntern<PodCpu>,
    /// Whether a queue admitted it at the request that its author wrote.
    pub is_queued: bool,
}

impl Sizes {
    /// `None` if a resize would be refused, would restart a container, or would fight whoever else has resized it.
    pub(super) fn of(pod: &Pod, original: &Original) -> Option<Self> {
        let asked = resize::asked(pod);
        if asked.is_guaranteed() || resize::is_rigid(pod, &asked) {
            return None;
        }
        let mut admitted = asked.clone();
        for (own, (container, _)) in admitted.containers.iter_mut().zip(named_containers(pod.spec.as_ref()?)) {
            let change = original.containers.get(&container.name);
            (own.cpu, own.excluded) = (change.map_or(own.cpu, |change| change.admitted), change.is_none());
        }
        let is_queued =
            pod.labels().keys().chain(pod.annotations().keys()).any(|key| key.starts_with("kueue.x-k8s.io/"));
        Some(Self { admitted: admitted.into(), asked: asked.into(), applied: resize::applied(pod).into(), is_queued })
    }

    /// What admission left, in the form of [`Sizes::asked`].
    pub fn as_admitted(&self) -> PodCpu {
        let mut cpu = PodCpu::clone(&self.admitted);
        cpu.containers.iter_mut().for_each(|container| container.excluded = false);
        cpu
    }
}

/// Where a pod may be about to be bound; `None` if it has a node, or is going nowhere as things stand.
pub fn course(pod: &Pod) -> Option<Course> {
    let spec = pod.spec.as_ref().filter(|spec| spec.node_name.is_none() && !is_gated(spec))?;
    pod.metadata.deletion_timestamp.is_none().then_some(())?;
    // This is how a DaemonSet names its pod's node.
    let pinned = || {
        let required = spec
            .affinity
            .as_ref()?
            .node_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()?;
        let mut fields = required.node_selector_terms.iter().flat_map(|term| &term.match_fields).flatten();
        fields.find(|field| field.operator == "In")?.values.as_ref()?.first()
    };
    let nominated = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_ref());
    let refusal = condition(pod, "PodScheduled").filter(|it| it.reason.as_deref() == Some("Unschedulable"));
    let lacks_room = |message: &String| message.contains("Insufficient ") || message.contains("Too many pods");
    nominated.or_else(pinned).map(|node| Course::To(node.clone())).or_else(|| match refusal {
        Some(refusal) => refusal.message.iter().any(lacks_room).then_some(Course::Retry),
        None => Some(Course::Open),
    })
}

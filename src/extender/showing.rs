//! Showing node autoscalers a pod that only the filter refuses.
//!
//! They add a node only for a pod whose request fits nowhere. So a waiting pod's request is raised above the room on
//! the nodes that refused it, and put back before it is bound. The preemption veto keeps it from evicting anyone.

use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::{Api, ResourceExt};

use crate::api::{PodSummary, Sizes};
use crate::cluster::resizing::{ResizeError, Resizes};
use crate::cluster::{Cluster, State};
use crate::engine::NodeId;
use crate::policy::packing::containers::PodCpu;
use crate::units::Millicores;

/// The request at which a pod fits none of these nodes; `None` if it would not fit a new one of them either.
pub fn request_to_show(state: &State, refusing: &[NodeId]) -> Option<Millicores> {
    let request = refusing.iter().map(|node| state.engine.unrequested(*node)).max()? + Millicores(1);
    let largest = refusing.iter().map(|node| state.engine.allocatable(*node)).max()?;
    (request.usage() <= 0.9 * largest.usage()).then_some(request)
}

/// Sets a waiting pod's request, or with `None` gives it the size that admission did. Returns the pod as it then is.
pub async fn set_request(
    cluster: &Cluster,
    pod: &ObjectReference,
    request: Option<Millicores>,
) -> Result<Pod, ResizeError> {
    resize_waiting(cluster, pod, |pod, sizes| match request {
        Some(request) => sizes.admitted.raised_to(request - pod.overhead),
        None => Some(sizes.as_admitted()),
    })
    .await
}

/// Resizes a pod if it can be and has no node. The write is conditional, so it cannot land on one that has just been bound.
pub async fn resize_waiting(
    cluster: &Cluster,
    pod: &ObjectReference,
    size: impl FnOnce(&PodSummary, &Sizes) -> Option<PodCpu>,
) -> Result<Pod, ResizeError> {
    let pods: Api<Pod> = Api::namespaced(cluster.client.clone(), pod.namespace.as_deref().unwrap_or_default());
    let found = pods.get_opt(pod.name.as_deref().unwrap_or_default()).await?;
    let pod = found.filter(|found| found.uid() == pod.uid).ok_or(ResizeError::Gone)?;
    let summary = PodSummary::of(&pod);
    let Some(sizes) = summary.sizes.as_ref().filter(|_| summary.node.is_none()) else { return Ok(pod) };
    let cpu =
        size(&summary, sizes).ok_or_else(|| ResizeError::Refused("no container can take that size".to_owned()))?;
    Resizes::near(&cluster.client, &pod).ask_if_unchanged(&pod, &cpu).await
}

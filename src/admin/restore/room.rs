//! The room that is free on a node.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::Restorer;
use crate::api::{Routing, course, cpu_in, has_finished, memory_in, memory_of, resize};
use crate::cluster::{list, promptly};
use crate::policy::packing::traffic::Course;
use crate::units::Millicores;

/// What no pod holds.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub cpu: Millicores,
    /// In thousandths of a byte, as quantities are read.
    pub memory: u128,
}

/// All the CPU that pods may request on a node.
pub fn allocatable(node: &Node) -> Millicores {
    node.status.as_ref().and_then(|status| cpu_in(&status.allocatable)).unwrap_or_default()
}

/// The CPU that the scheduler counts for some pods.
pub fn held_by<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Millicores {
    pods.into_iter().map(resize::held).sum()
}

/// Whether a node's kubelet is reporting.
pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

impl Restorer {
    /// The pods that hold room on a node, or with an empty name those that have no node.
    pub(super) async fn pods_on(&self, node: &str) -> anyhow::Result<Vec<Pod>> {
        let unfinished = |pod| (!has_finished(&pod)).then_some(pod);
        let (pods, fields) = (Api::all(self.client.clone()), format!("spec.nodeName={node}"));
        if !self.dry_run {
            return list(&pods, &fields, unfinished).await;
        }
        // The API server's cache may lag, but it knows pods by node. An old etcd would be read whole for each.
        let cached = promptly(pods.list(&ListParams::default().fields(&fields).match_any())).await?;
        Ok(cached.into_iter().filter_map(unfinished).collect())
    }

    /// What is left once the pods that may be about to land have. A kubelet fails a pod whose room was just taken.
    pub(super) async fn room_on(&self, node: &Node) -> anyhow::Result<Room> {
        // In this order, a pod that is bound in between counts twice rather than not at all.
        let mut pods = self.bound_for(&node.name_any()).await?;
        pods.extend(self.pods_on(&node.name_any()).await?);
        let memory = node.status.as_ref().and_then(|status| memory_in(&status.allocatable)).unwrap_or(0);
        Ok(Room {
            cpu: allocatable(node) - held_by(&pods),
            memory: memory.saturating_sub(pods.iter().map(memory_of).sum()),
        })
    }

    /// The pods that may be about to land on a node. A dry run takes no room from any, so it looks only once.
    pub(super) async fn bound_for(&self, node: &str) -> anyhow::Result<Vec<Pod>> {
        let landing = |pods: &[Pod]| pods.iter().filter(|pod| self.may_land(pod, node)).cloned().collect();
        Ok(match self.dry_run {
            true => landing(self.unbound.get_or_try_init(|| self.pods_on("")).await?),
            false => landing(&self.pods_on("").await?),
        })
    }

    fn may_land(&self, pod: &Pod, node: &str) -> bool {
        let has_scheduler = self.is_installed || !pod.spec.as_ref().is_some_and(|spec| Routing::Own.sends(spec));
        has_scheduler
            && course(pod).is_some_and(|course| course == Course::Open || course == Course::To(node.to_owned()))
    }
}

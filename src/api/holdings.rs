//! What a tenant needs to know of a pod.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use super::constraints::memory_by;
use super::{SHARES_KEY, condition, memory_in, resize};
use crate::policy::tenancy::{Shares, SharesError};
use crate::units::{Millicores, Timestamp};

/// A pod's weight, and what it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Holdings {
    /// Its weight, if that can be read.
    pub shares: Result<Shares, SharesError>,
    /// Its priority.
    pub priority: i32,
    /// The most CPU that it can use from now on, without overhead. During a resize that is the greater figure.
    pub limit: Option<Millicores>,
    /// The greatest limit among its init containers, with the sidecars before them, until they have ended.
    pub init_limit: Millicores,
    /// Its memory limit in bytes. A container without one counts at its request.
    pub memory_limit: u64,
    /// Whether it must keep its CPU, whatever its QoS class.
    pub is_rigid: bool,
    /// Whether a container is about to be created. A resize now could come too late for it.
    pub is_starting: bool,
    /// Whether the scheduler has found no node with room for its CPU request.
    pub lacks_cpu: bool,
    /// When it must have ended, if it is being deleted.
    pub ends: Option<Timestamp>,
}

impl Holdings {
    pub(super) fn of(pod: &Pod) -> Self {
        let (asked, mut greatest) = (resize::asked(pod), resize::applied(pod));
        greatest
            .containers
            .iter_mut()
            .zip(&asked.containers)
            .for_each(|(it, asked)| it.cpu.limit = it.cpu.limit.max(asked.cpu.limit));
        let is_initialized = condition(pod, "Initialized").is_some_and(|it| it.status == "True");
        let init_limit = if is_initialized { Millicores::ZERO } else { asked.init_limit() };
        let statuses = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref());
        let is_being_created = |status: &ContainerStatus| {
            let waiting = status.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
            matches!(waiting, Some("ContainerCreating" | "PodInitializing"))
        };
        let written = pod.labels().get(SHARES_KEY).or_else(|| pod.annotations().get(SHARES_KEY));
        let memory_limit = memory_by(pod, |it| memory_in(&it.limits).max(memory_in(&it.requests)));
        Self {
            shares: written.map_or(Ok(Shares::default()), |text| text.parse()),
            priority: pod.spec.as_ref().and_then(|spec| spec.priority).unwrap_or(0),
            limit: greatest.running_limit().map(|limit| limit.max(init_limit)),
            init_limit,
            lacks_cpu: condition(pod, "PodScheduled")
                .and_then(|it| it.message.as_ref())
                .is_some_and(|it| it.contains("Insufficient cpu")),
            ends: pod.metadata.deletion_timestamp.as_ref().and_then(super::pod::moment),
            memory_limit: bytes(memory_limit),
            is_rigid: resize::is_rigid(pod, &asked),
            is_starting: statuses.is_none_or(|statuses| statuses.iter().any(is_being_created)),
        }
    }
}

/// An amount of memory that was read in thousandths of a byte. No node has as much as this is held to.
pub fn bytes(thousandths: u128) -> u64 {
    thousandths.div_ceil(1000).min(1 << 50) as u64
}

//! A running pod's CPU: what its spec asks for, what its kubelet has made of that, and how to ask for more.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{FIELD_MANAGER, condition, cpu_in, named_containers, pod_cpu, read_cpu};
use crate::policy::packing::containers::{Cpu, PodCpu};
use crate::units::Millicores;

/// What the spec asks for.
pub fn asked(pod: &Pod) -> PodCpu {
    pod.spec.as_ref().map(pod_cpu).unwrap_or_default()
}

/// The pod's CPU with each running container's taken from its status, where that gives any.
fn reported(pod: &Pod, read: impl Fn(&ContainerStatus, Cpu) -> Option<Cpu>) -> PodCpu {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    let (statuses, mut cpu) = (lists.flatten().flatten(), asked(pod));
    for (own, (container, lasting)) in cpu.containers.iter_mut().zip(pod.spec.iter().flat_map(named_containers)) {
        let status = statuses.clone().find(|status| lasting && status.name == container.name);
        own.cpu = status.and_then(|status| read(status, own.cpu)).unwrap_or(own.cpu);
    }
    cpu
}

/// What the containers run with.
pub fn applied(pod: &Pod) -> PodCpu {
    reported(pod, |status, _| status.resources.is_some().then(|| read_cpu(&status.resources)))
}

/// The CPU that the scheduler counts on the pod's node. During a resize that is the greatest of the three figures.
pub fn held(pod: &Pod) -> Millicores {
    let greatest = reported(pod, |status, asked| {
        let request = asked.request.max(cpu_in(&status.allocated_resources)).max(read_cpu(&status.resources).request);
        Some(Cpu { request, ..asked })
    });
    greatest.request() + pod.spec.as_ref().and_then(|spec| cpu_in(&spec.overhead)).unwrap_or_default()
}

/// Why a kubelet has not applied what a spec asks for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Setback {
    /// It will once there is room, which it takes from whichever pod comes next.
    #[error("its kubelet deferred the resize: {0}")]
    Deferred(String),
    /// It never will.
    #[error("its kubelet cannot do the resize: {0}")]
    Infeasible(String),
    /// It tried.
    #[error("its kubelet failed at the resize: {0}")]
    Failed(String),
}

impl Setback {
    /// What a pod's conditions say. From Kubernetes 1.34 on, one that is about an earlier spec can be told apart.
    pub fn of(pod: &Pod) -> Option<Self> {
        ["PodResizePending", "PodResizeInProgress"].into_iter().find_map(|type_| {
            let found = condition(pod, type_).filter(|found| found.status == "True")?;
            let is_current = found.observed_generation.is_none_or(|seen| Some(seen) >= pod.metadata.generation);
            let message = found.message.clone().unwrap_or_default();
            match found.reason.as_deref().filter(|_| is_current)? {
                "Deferred" => Some(Self::Deferred(message)),
                "Infeasible" => Some(Self::Infeasible(message)),
                "Error" => Some(Self::Failed(message)),
                _ => None,
            }
        })
    }
}

/// Whether changing the pod's CPU would restart a container.
pub fn restarts(pod: &Pod) -> bool {
    let policies = pod.spec.iter().flat_map(named_containers).flat_map(|(container, _)| &container.resize_policy);
    policies.flatten().any(|policy| policy.resource_name == "cpu" && policy.restart_policy == "RestartContainer")
}

/// Whether a pod that asks for this CPU must keep it, whatever its QoS class.
pub fn is_rigid(pod: &Pod, asked: &PodCpu) -> bool {
    let is_windows = pod.spec.as_ref().and_then(|spec| spec.os.as_ref()).is_some_and(|os| os.name == "windows");
    is_windows
        || asked.whole != Cpu::default()
        || restarts(pod)
        || other_resizer(pod).is_some()
        || pod.metadata.deletion_timestamp.is_some()
}

/// Whoever else has resized the pod's CPU since it was made.
pub fn other_resizer(pod: &Pod) -> Option<&str> {
    let resizes = pod.managed_fields().iter().filter(|entry| entry.subresource.as_deref() == Some("resize"));
    let of_cpu = resizes.filter(|entry| entry.fields_v1.as_ref().is_some_and(|it| it.0.to_string().contains("f:cpu")));
    of_cpu.filter_map(|entry| entry.manager.as_deref()).find(|manager| *manager != FIELD_MANAGER)
}

/// The strategic merge patch that asks for `cpu`. It touches no other resource, and no later pod of the same name.
pub fn patch(pod: &Pod, cpu: &PodCpu) -> Value {
    let mut patch = json!({"metadata": {"uid": pod.uid()}, "spec": {}});
    let Some(spec) = &pod.spec else { return patch };
    let changes = named_containers(spec).zip(&cpu.containers).map(|((container, _), wanted)| {
        let amount = |amount: Option<Millicores>| amount.map_or(json!({}), |amount| json!({"cpu": amount}));
        let resources = json!({"requests": amount(wanted.cpu.request), "limits": amount(wanted.cpu.limit)});
        (read_cpu(&container.resources) != wanted.cpu).then(|| json!({"name": container.name, "resources": resources}))
    });
    let changes: Vec<Option<Value>> = changes.collect();
    let (sidecars, ordinary) = changes.split_at(changes.len().saturating_sub(spec.containers.len()));
    for (list, changes) in [("initContainers", sidecars), ("containers", ordinary)] {
        if changes.iter().any(Option::is_some) {
            patch["spec"][list] = changes.iter().flatten().cloned().collect();
        }
    }
    patch
}

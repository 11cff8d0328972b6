//! A job's template, and the Job that is made from it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobTemplateSpec;
use k8s_openapi::api::core::v1::{Pod, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{DEADLINE_ANNOTATION, DeadlineJob, JOB_LABEL, RunStatus};
use crate::api::fields::{FieldError, in_field};
use crate::api::resources::set_amount;
use crate::api::{
    CLASS_LABEL, NO_CLASS, bytes, memory_in, memory_of, named_containers, named_containers_mut, pod_cpu, write_cpu,
};
use crate::policy::packing::containers::{ClassSize, LimitRanges, PodCpu, SMALLEST_LIMIT};
use crate::units::{Millicores, binary_bytes, parse_thousandths};

/// No container is lowered to less, and one that states no memory is taken to have had this much.
const LEAST_MEMORY: u64 = 32 << 20;

/// Quantities of memory, by container.
pub type Memories = BTreeMap<String, String>;

/// A Job's template.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// As it was written, with any fields that this release does not know.
    written: Value,
    /// One of its pods. A request that was left out is its limit, as the API server will make it.
    pub pod: Pod,
    /// How many run together.
    pub pods: u32,
    /// When its Job is to be deleted, in seconds after it has finished.
    pub time_to_live: Option<i32>,
}

/// The most that a container may use, or else what it requests.
fn memory_stated(resources: &Option<ResourceRequirements>) -> u64 {
    bytes(resources.as_ref().and_then(|it| memory_in(&it.limits).max(memory_in(&it.requests))).unwrap_or(0))
}

fn given(memories: &Memories, container: &str, written: u64) -> u64 {
    memories.get(container).and_then(|it| parse_thousandths(it).ok()).map_or(written, bytes)
}

impl Template {
    /// Reads one.
    pub fn read(written: &Value) -> Result<Self, FieldError> {
        let typed: JobTemplateSpec = serde_path_to_error::deserialize(written).map_err(in_field("jobTemplate"))?;
        let job = typed.spec.unwrap_or_default();
        let spec = job.template.spec.filter(|spec| !spec.containers.is_empty()).ok_or("needs a container");
        let mut spec = spec.map_err(in_field("jobTemplate.spec.template.spec"))?;
        for resources in named_containers_mut(&mut spec).filter_map(|container| container.resources.as_mut()) {
            for (name, limit) in resources.limits.iter().flatten() {
                resources.requests.get_or_insert_default().entry(name.clone()).or_insert_with(|| limit.clone());
            }
        }
        let pods = job.parallelism.unwrap_or(1).min(job.completions.unwrap_or(i32::MAX)).max(1).unsigned_abs();
        let pod = Pod { metadata: job.template.metadata.unwrap_or_default(), spec: Some(spec), status: None };
        Ok(Self { written: written.clone(), pod, pods, time_to_live: job.ttl_seconds_after_finished })
    }

    /// Its pods' CPU.
    pub fn cpu(&self) -> PodCpu {
        self.pod.spec.as_ref().map(pod_cpu).unwrap_or_default()
    }

    /// Whether they are Guaranteed, and have no label of their own that lets that change.
    pub fn stays_guaranteed(&self) -> bool {
        let has_label =
            self.pod.labels().get(CLASS_LABEL).is_some_and(|class| !["", NO_CLASS].contains(&class.as_str()));
        self.cpu().is_guaranteed() && !has_label
    }

    fn memories(&self) -> impl Iterator<Item = (&String, u64, bool)> {
        let containers = self.pod.spec.iter().flat_map(named_containers);
        containers.map(|(container, lasting)| (&container.name, memory_stated(&container.resources), lasting))
    }

    /// The most memory that its pods are written to have, in bytes.
    pub fn memory(&self) -> u64 {
        self.memory_with(&Memories::new())
    }

    /// The same with these figures.
    pub fn memory_with(&self, memories: &Memories) -> u64 {
        self.memories().filter(|(.., lasting)| *lasting).map(|(name, written, _)| given(memories, name, written)).sum()
    }

    /// What each pod requests with these figures, in thousandths of a byte.
    pub fn memory_request(&self, memories: &Memories) -> u128 {
        let mut pod = self.pod.clone();
        pod.spec.iter_mut().for_each(|spec| set_memories(spec, memories));
        memory_of(&pod)
    }

    /// Gives a pod this many bytes in all, by changing the container that has most.
    pub fn with_memory(&self, total: u64) -> Memories {
        let largest = self.memories().filter(|(.., lasting)| *lasting).max_by_key(|(_, memory, _)| *memory);
        let changed = |(name, own, _): (&String, u64, bool)| {
            (name.clone(), binary_bytes(total.saturating_sub(self.memory() - own).max(LEAST_MEMORY)))
        };
        largest.map(changed).into_iter().collect()
    }

    /// The figures for the run after one that was killed for memory: twice what that container had or was seen to use,
    /// and no less than it was written with. `None` if no node has more than it had.
    pub fn after_kill(&self, killed: &RunStatus, largest_node: u64) -> Option<Memories> {
        let (name, written, _) = self.memories().find(|(name, ..)| Some(*name) == killed.killed_for_memory.as_ref())?;
        let had = given(&killed.memory, name, written);
        let seen = (killed.readings.peak_memory.unwrap_or(0.0) * f64::from(1 << 20)) as u64;
        let more = (2 * had.max(seen).max(LEAST_MEMORY)).max(written).min(largest_node / 10 * 9);
        let mut memories = killed.memory.clone();
        memories.insert(name.clone(), binary_bytes(more));
        (more > had).then_some(memories)
    }

    /// Its pods' CPU with this request. The limit stays as the most that they can be given.
    fn at(&self, request: Millicores, ranges: LimitRanges) -> Option<PodCpu> {
        let size = ClassSize { baseline: Some(request), peak: None, min_request: SMALLEST_LIMIT };
        let mut cpu = self.cpu().sized(size, None, ranges)?;
        if self.stays_guaranteed() {
            cpu.whole.limit = cpu.whole.request;
            cpu.containers.iter_mut().for_each(|container| container.cpu.limit = container.cpu.request);
        }
        Some(cpu)
    }

    /// The Job for a run.
    pub fn job(&self, owner: &DeadlineJob, run: &RunStatus, deadline: Timestamp, ranges: LimitRanges) -> Value {
        let (mut job, mut spec) = (self.written.clone(), self.pod.spec.clone().unwrap_or_default());
        let cpu = run.cpu.and_then(|request| self.at(request, ranges));
        if let Some(cpu) = &cpu {
            write_cpu(&mut spec.resources, cpu.whole);
            named_containers_mut(&mut spec)
                .zip(&cpu.containers)
                .for_each(|(it, sized)| write_cpu(&mut it.resources, sized.cpu));
        }
        set_memories(&mut spec, &run.memory);
        if cpu.is_some() || !run.memory.is_empty() {
            let written = &mut job["spec"]["template"]["spec"];
            for (list, containers) in
                [("initContainers", spec.init_containers.unwrap_or_default()), ("containers", spec.containers)]
            {
                let stated = containers.iter().enumerate().filter_map(|(at, it)| Some((at, it.resources.as_ref()?)));
                stated.for_each(|(at, resources)| written[list][at]["resources"] = json!(resources));
            }
            spec.resources.into_iter().for_each(|resources| written["resources"] = json!(resources));
        }
        let (labels, controller) = (json!({JOB_LABEL: owner.name_any()}), owner.controller_owner_ref(&()));
        // Blocking its owner's deletion would need the right to that owner's finalizers.
        let controller = controller.map(|mut it| {
            it.block_owner_deletion = None;
            it
        });
        let metadata = json!({"name": run.job, "namespace": null, "labels": labels, "ownerReferences": [controller]});
        let of_pods =
            json!({"labels": labels, "annotations": {DEADLINE_ANNOTATION: cpu.map(|_| deadline.to_string())}});
        // The Job must outlast whatever keeps the operator from learning of it. It gets its time to live after that.
        let spec = json!({"ttlSecondsAfterFinished": null, "template": {"metadata": of_pods}});
        json_patch::merge(
            &mut job,
            &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}),
        );
        job
    }
}

/// A limit is set only where there was one.
fn set_memories(spec: &mut PodSpec, memories: &Memories) {
    for container in named_containers_mut(spec) {
        let Some(memory) = memories.get(&container.name).map(|it| Quantity(it.clone())) else { continue };
        let resources = container.resources.get_or_insert_default();
        if memory_in(&resources.limits).is_some() {
            set_amount(&mut resources.limits, "memory", Some(memory.clone()));
        }
        set_amount(&mut resources.requests, "memory", Some(memory));
    }
}

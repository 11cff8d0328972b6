//! A job's template, and the Job that is made from it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobTemplateSpec;
use k8s_openapi::api::core::v1::{LimitRangeItem, Pod};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::memory::set_memories;
use super::{DEADLINE_ANNOTATION, DeadlineJob, JOB_LABEL, RunStatus};
use crate::api::fields::{FieldError, in_field};
use crate::api::{CLASS_LABEL, NO_CLASS, bytes, is_tied, memory_in, named_containers_mut, pod_cpu, write_cpu};
use crate::policy::packing::containers::{ClassSize, LimitRanges, PodCpu, SMALLEST_LIMIT};
use crate::units::Millicores;

/// A Job's template.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// As it was written, with any fields that this release does not know.
    written: Value,
    /// One of its pods. The requests and limits that were left out are as the API server will make them.
    pub pod: Pod,
    /// How many run together.
    pub pods: u32,
    /// Whether one pod does all the work.
    is_single: bool,
    /// The most bytes that a LimitRange allows a container.
    pub(super) allowed_memory: Option<u64>,
    /// When its Job is to be deleted, in seconds after it has finished.
    pub time_to_live: Option<i32>,
}

impl Template {
    /// Reads one, given what its namespace's LimitRanges say of containers.
    pub fn read(written: &Value, ranges: &[LimitRangeItem]) -> Result<Self, FieldError> {
        let typed: JobTemplateSpec = serde_path_to_error::deserialize(written).map_err(in_field("jobTemplate"))?;
        let job = typed.spec.unwrap_or_default();
        let spec = job.template.spec.filter(|spec| !spec.containers.is_empty()).ok_or("needs a container");
        let mut spec = spec.map_err(in_field("jobTemplate.spec.template.spec"))?;
        for resources in named_containers_mut(&mut spec).map(|container| container.resources.get_or_insert_default()) {
            let fill = |own: &mut Option<BTreeMap<_, _>>, defaults: &Option<BTreeMap<_, _>>| {
                for (name, amount) in defaults.clone().into_iter().flatten() {
                    own.get_or_insert_default().entry(name).or_insert(amount);
                }
            };
            fill(&mut resources.requests, &resources.limits);
            for range in ranges {
                fill(&mut resources.limits, &range.default);
                fill(&mut resources.requests, &range.default_request);
            }
        }
        let pods = job.parallelism.unwrap_or(1).min(job.completions.unwrap_or(i32::MAX)).max(1).unsigned_abs();
        let pod = Pod { metadata: job.template.metadata.unwrap_or_default(), spec: Some(spec), status: None };
        Ok(Self {
            written: written.clone(),
            pod,
            pods,
            is_single: pods == 1 && job.completions.unwrap_or(1) <= 1,
            allowed_memory: ranges.iter().filter_map(|range| memory_in(&range.max)).min().map(bytes),
            time_to_live: job.ttl_seconds_after_finished,
        })
    }

    /// Its pods' CPU. Sidecars keep theirs.
    pub fn cpu(&self) -> PodCpu {
        self.pod.spec.as_ref().map(|spec| pod_cpu(spec).without_sidecars(spec.containers.len())).unwrap_or_default()
    }

    /// What they request for their work.
    pub fn request(&self) -> Millicores {
        self.cpu().request() - self.cpu().excluded_request()
    }

    /// The most that they may use for it.
    pub fn limit(&self) -> Option<Millicores> {
        let cpu = self.cpu();
        let of_workers: Option<Millicores> =
            cpu.containers.iter().filter(|it| it.lasting && !it.excluded).map(|it| it.cpu.limit).sum();
        of_workers.into_iter().chain(cpu.whole.limit).min()
    }

    /// Whether only a scheduler could say which nodes suit its pods.
    pub fn is_particular(&self) -> bool {
        self.pod.spec.iter().any(|spec| {
            let mut requested =
                spec.containers.iter().flat_map(|it| &it.resources).flat_map(|it| &it.requests).flatten();
            is_tied(spec) || requested.any(|(resource, _)| resource.contains('/'))
        })
    }

    /// Whether all of the Job's work is lost when this container is killed.
    pub fn depends_on(&self, container: &str) -> bool {
        let mut sidecars = self.pod.spec.iter().flat_map(|spec| &spec.init_containers).flatten();
        self.is_single && !sidecars.any(|it| it.name == container && it.restart_policy.as_deref() == Some("Always"))
    }

    /// Whether they are Guaranteed, and have no label of their own that lets that change.
    pub fn stays_guaranteed(&self) -> bool {
        let has_label =
            self.pod.labels().get(CLASS_LABEL).is_some_and(|class| !["", NO_CLASS].contains(&class.as_str()));
        self.cpu().is_guaranteed() && !has_label
    }

    /// Its pods' CPU with this request. The limit stays as the most that they can be given.
    /// `None` if the LimitRanges allow no such size.
    pub fn at(&self, request: Millicores, ranges: LimitRanges) -> Option<PodCpu> {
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
                let stated = containers
                    .iter()
                    .enumerate()
                    .filter_map(|(at, it)| Some((at, it.resources.as_ref().filter(|it| **it != Default::default())?)));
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

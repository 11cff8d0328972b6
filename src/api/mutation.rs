//! The changes that admission makes to a pod, and their undoing.

use k8s_openapi::api::core::v1::{Affinity, NodeAffinity, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec};
use kube::ResourceExt;

use super::{
    Change, ORIGINAL_ANNOTATION, Original, PLACED_ANNOTATION, Routing, SKIPPED_ANNOTATION, named_containers_mut,
    read_cpu, write_cpu,
};
use crate::policy::packing::containers::{Cpu, PodCpu};
use crate::units::Millicores;

/// A pod's size under a class, a tenant or a deadline.
#[derive(Debug, Clone, PartialEq)]
pub struct Sizing {
    /// What it is promised.
    pub baseline: Millicores,
    /// Its new CPU.
    pub cpu: PodCpu,
    /// What its node must satisfy.
    pub nodes: Vec<NodeSelectorRequirement>,
    /// Whether that was chosen for a deadline.
    pub is_paced: bool,
}

/// Sizes a pod, routes it, and records what it was.
pub fn apply(pod: &mut Pod, class: Option<String>, sizing: Sizing, routing: Routing) -> serde_json::Result<()> {
    let spec = pod.spec.get_or_insert_default();
    let change = |resources: &mut _, admitted| {
        let written = read_cpu(resources);
        write_cpu(resources, admitted);
        Change { written, admitted }
    };
    let containers = named_containers_mut(spec).zip(&sizing.cpu.containers);
    let original = Original {
        version: Original::VERSION,
        class,
        is_paced: sizing.is_paced,
        baseline: sizing.baseline,
        containers: containers.map(|(c, sized)| (c.name.clone(), change(&mut c.resources, sized.cpu))).collect(),
        pod: (sizing.cpu.whole != Cpu::default()).then(|| change(&mut spec.resources, sizing.cpu.whole)),
        scheduler_name: routing.route(spec),
        node_requirements: sizing.nodes,
    };
    require_of_nodes(spec, &original.node_requirements);
    pod.annotations_mut().insert(ORIGINAL_ANNOTATION.to_owned(), serde_json::to_string(&original)?);
    Ok(())
}

/// Says on a pod why it was left alone.
pub fn note_skip(pod: &mut Pod, reason: &str, why: &dyn std::fmt::Display) {
    pod.annotations_mut().insert(SKIPPED_ANNOTATION.to_owned(), format!("{reason}: {why}"));
}

/// Takes back whatever an earlier admission did to a pod.
pub fn undo(pod: &mut Pod) {
    let original = Original::of(pod);
    // During admission, a size that differs from the record is another webhook's. Later it is Plimsoll's own.
    let has_lived = pod.metadata.creation_timestamp.is_some() || pod.annotations().contains_key(PLACED_ANNOTATION);
    if let Some(annotations) = &mut pod.metadata.annotations {
        annotations
            .retain(|key, _| ![ORIGINAL_ANNOTATION, SKIPPED_ANNOTATION, PLACED_ANNOTATION].contains(&key.as_str()));
    }
    let Some((original, spec)) = original.zip(pod.spec.as_mut()) else { return };
    let revert = |resources: &mut _, change: Option<&Change>| {
        if let Some(cpu) = change.map(|it| if has_lived { it.written } else { it.undone(read_cpu(resources)) }) {
            write_cpu(resources, cpu);
        }
    };
    named_containers_mut(spec).for_each(|c| revert(&mut c.resources, original.containers.get(&c.name)));
    revert(&mut spec.resources, original.pod.as_ref());
    Routing::unroute(spec, original.scheduler_name.as_deref());
    stop_requiring(spec, &original.node_requirements);
}

/// Terms are alternatives, so the requirements go at the end of each.
fn require_of_nodes(spec: &mut PodSpec, requirements: &[NodeSelectorRequirement]) {
    if requirements.is_empty() {
        return;
    }
    let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms =
        &mut affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    for term in terms {
        term.match_expressions.get_or_insert_default().extend_from_slice(requirements);
    }
}

fn stop_requiring(spec: &mut PodSpec, requirements: &[NodeSelectorRequirement]) {
    let Some(affinity) = spec.affinity.as_mut().filter(|_| !requirements.is_empty()) else { return };
    let Some(of_nodes) = &mut affinity.node_affinity else { return };
    let required = &mut of_nodes.required_during_scheduling_ignored_during_execution;
    for term in required.iter_mut().flat_map(|required| &mut required.node_selector_terms) {
        let expressions = term.match_expressions.get_or_insert_default();
        for requirement in requirements {
            expressions.iter().rposition(|own| own == requirement).map(|last| expressions.remove(last));
        }
        term.match_expressions.take_if(|expressions| expressions.is_empty());
    }
    required.take_if(|required| required.node_selector_terms == [NodeSelectorTerm::default()]);
    affinity.node_affinity.take_if(|of_nodes| *of_nodes == NodeAffinity::default());
    spec.affinity.take_if(|affinity| *affinity == Affinity::default());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_of_a_resized_pod_starts_from_what_was_written() {
        let change = json!({"written": {"request": "500m"}, "admitted": {"request": "50m"}});
        let record = json!({"version": 1, "class": "a", "baseline": "500m", "containers": {"app": change}}).to_string();
        for (mark, request, limit) in [(PLACED_ANNOTATION, 500, None), ("another", 20, Some(Millicores(400)))] {
            let resources = json!({"requests": {"cpu": "20m"}, "limits": {"cpu": "400m"}});
            let metadata = json!({"annotations": {ORIGINAL_ANNOTATION: record, mark: ""}});
            let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "resources": resources}]}});
            let mut pod: Pod = serde_json::from_value(pod).unwrap();
            undo(&mut pod);
            assert_eq!(
                read_cpu(&pod.spec.unwrap().containers[0].resources),
                Cpu { request: Some(Millicores(request)), limit }
            );
        }
    }
}

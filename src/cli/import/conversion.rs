//! An HPA as a `ScalingTarget`, or as itself with absolute CPU targets.

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::autoscaling::v2::{
    HorizontalPodAutoscaler, HorizontalPodAutoscalerSpec, MetricSpec, MetricTarget, ResourceMetricSource,
};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::origin::Pods;
use crate::api::target::{Objective, ScalingMode, ScalingTarget, ScalingTargetSpec, Workload};
use crate::api::{Owner, PodSummary, Raised};
use crate::policy::packing::containers::Cpu;
use crate::units::{Millicores, Risk};

/// What an HPA without metrics aims at.
const USUAL_UTILISATION: i32 = 80;

/// A document, and anything that its user should be warned of.
type Converted = anyhow::Result<(Value, Option<String>)>;

/// The spec as its author meant it: with the metric that is implied, and without a raised minimum.
fn written_spec(hpa: &HorizontalPodAutoscaler) -> anyhow::Result<HorizontalPodAutoscalerSpec> {
    let mut spec = hpa.spec.clone().context("it has no spec")?;
    spec.min_replicas = Some(Raised::of(hpa).written.try_into()?);
    if spec.metrics.as_ref().is_none_or(Vec::is_empty) {
        let target = MetricTarget {
            type_: "Utilization".into(),
            average_utilization: Some(USUAL_UTILISATION),
            ..Default::default()
        };
        let resource = Some(ResourceMetricSource { name: "cpu".into(), target });
        spec.metrics = Some(vec![MetricSpec { type_: "Resource".into(), resource, ..MetricSpec::default() }]);
    }
    Ok(spec)
}

pub fn target(hpa: &HorizontalPodAutoscaler, mode: ScalingMode) -> Converted {
    let spec = written_spec(hpa)?;
    let (mut objectives, mut left_out) = (Vec::new(), Vec::new());
    for metric in spec.metrics.iter().flatten() {
        let cpu = metric.resource.as_ref().filter(|source| source.name == "cpu").map(|source| &source.target);
        match cpu.map(|target| (target.average_utilization, &target.average_value)) {
            Some((Some(percent), _)) => objectives.push(Objective::cpu(format!("{percent}%"))),
            Some((None, Some(cores))) => objectives.push(Objective::cpu(cores.0.parse::<Millicores>()?.to_string())),
            _ => left_out.push(describe(metric)),
        }
    }
    for (number, objective) in objectives.iter_mut().enumerate().skip(1) {
        objective.name += &format!("-{}", number + 1);
    }
    let left_out = Some(left_out.join(" and ")).filter(|names| !names.is_empty());
    let advice = "write each as a Prometheus objective";
    match &left_out {
        Some(names) if objectives.is_empty() => bail!("it scales only by {names}, which cannot be converted: {advice}"),
        Some(names) if mode == ScalingMode::Enforce => {
            bail!("in Enforce mode nothing would scale by {names} any more: import it in another mode, and {advice}")
        }
        _ => {}
    }
    let mut workload = Workload::from(&spec.scale_target_ref);
    // The HPA goes by the group alone, so it still works with versions that are long gone.
    if ["apps/", "extensions/"].iter().any(|group| workload.api_version.starts_with(group)) {
        "apps/v1".clone_into(&mut workload.api_version);
    }
    ensure!(spec.min_replicas != Some(0), "its minReplicas is 0, and CPU alone could not wake the workload");
    let spec = ScalingTargetSpec {
        mode,
        scale_target_ref: workload,
        min_replicas: spec.min_replicas.unwrap_or(1),
        max_replicas: spec.max_replicas,
        objectives,
        miss_budget: Risk::DEFAULT_MISS_BUDGET.to_string(),
        behavior: serde_json::from_value(json!(spec.behavior)).context("its behavior")?,
        ..ScalingTargetSpec::default()
    };
    ensure!(spec.min_replicas <= spec.max_replicas, "its minReplicas is above its maxReplicas");
    let metadata = ObjectMeta { name: Some(hpa.name_any()), namespace: hpa.namespace(), ..ObjectMeta::default() };
    let warning = left_out.map(|names| format!("also scales by {names}. Before you delete it, {advice}"));
    Ok((json!(ScalingTarget { metadata, spec, status: None }), warning))
}

fn describe(metric: &MetricSpec) -> String {
    let name = [
        metric.resource.as_ref().map(|source| &source.name),
        metric.container_resource.as_ref().map(|source| &source.name),
        metric.pods.as_ref().map(|source| &source.metric.name),
        metric.object.as_ref().map(|source| &source.metric.name),
        metric.external.as_ref().map(|source| &source.metric.name),
    ];
    format!("the {} metric {}", metric.type_, name.into_iter().flatten().next().map_or("without a name", |name| name))
}

pub fn kept(hpa: &HorizontalPodAutoscaler, pods: &Pods) -> Converted {
    if let Some(owner) = Owner::of(&hpa.metadata) {
        bail!("it belongs to {} {}, which would undo the change: make it there", owner.kind, owner.name);
    }
    let (mut spec, mut is_changed) = (written_spec(hpa)?, false);
    for metric in spec.metrics.iter_mut().flatten() {
        let (resource, container, target) = match metric {
            MetricSpec { resource: Some(source), .. } => (&source.name, None, &mut source.target),
            MetricSpec { container_resource: Some(source), .. } => {
                (&source.name, Some(&source.container), &mut source.target)
            }
            _ => continue,
        };
        if let Some(percent) = target.average_utilization.filter(|_| resource == "cpu") {
            let millicores = mean_request(pods, container)? * f64::from(percent) / 100.0;
            let average_value = Some(Quantity(Millicores(millicores.round().max(1.0) as u32).to_string()));
            *target = MetricTarget { type_: "AverageValue".into(), average_value, ..MetricTarget::default() };
            is_changed = true;
        }
    }
    let ObjectMeta { name, namespace, labels, mut annotations, .. } = hpa.metadata.clone();
    let is_authored =
        |key: &str| !["kubectl.kubernetes.io/", "plimsoll.dev/"].iter().any(|prefix| key.starts_with(prefix));
    annotations.iter_mut().for_each(|annotations| annotations.retain(|key, _| is_authored(key)));
    annotations.take_if(|annotations| annotations.is_empty());
    let metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
    let warning = match pods {
        _ if !is_changed => Some("has no CPU utilisation target, so its pods are safe to pack as it is"),
        Pods::Template(_) => Some("was converted by its workload's template, which lacks any sidecar that is injected"),
        _ => None,
    };
    Ok((json!(HorizontalPodAutoscaler { metadata, spec: Some(spec), status: None }), warning.map(str::to_owned)))
}

/// The millicores that a pod, or one container of it, was written to request.
fn mean_request(pods: &Pods, container: Option<&String>) -> anyhow::Result<f64> {
    let pods: &[Pod] = match pods {
        Pods::Running(pods) => pods,
        Pods::Template(pod) => std::slice::from_ref(pod),
        Pods::Unknown => bail!("a percentage needs its pods' requests: give its workload's file with another -f"),
    };
    // A limit alone is also the request.
    let asked = |cpu: Cpu| cpu.request.or(cpu.limit).map(|request| f64::from(request.0));
    let mut total = 0.0;
    for PodSummary { written, container_names, .. } in pods.iter().map(PodSummary::of) {
        if let Some(whole) = written.whole.request.filter(|_| container.is_none()) {
            total += f64::from(whole.0);
            continue;
        }
        let containers = written.containers.iter().zip(container_names.iter());
        for (own, name) in containers.filter(|(own, name)| own.lasting && container.is_none_or(|only| only == *name)) {
            total += asked(own.cpu).with_context(|| format!("the container {name} requests no CPU"))?;
        }
    }
    ensure!(total > 0.0, "no container that it measures requests any CPU");
    Ok(total / pods.len() as f64)
}

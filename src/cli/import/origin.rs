//! Where HPAs and their pods are read from.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::core::GroupVersion;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::Hpa;
use crate::api::target::Workload;

const MOST_BYTES: u64 = 16 << 20;

/// What says how much CPU an HPA's pods request.
pub enum Pods {
    /// The pods themselves.
    Running(Vec<Pod>),
    /// Their template, as a pod. It lacks what admission adds.
    Template(Box<Pod>),
    Unknown,
}

/// Each HPA's name, and the HPA if it can be read.
pub type Findings = Vec<(String, anyhow::Result<Found>)>;

pub struct Found {
    pub hpa: HorizontalPodAutoscaler,
    pub pods: Pods,
}

fn workload_of(hpa: &HorizontalPodAutoscaler) -> anyhow::Result<Workload> {
    Ok((&hpa.spec.as_ref().context("an HPA has no spec")?.scale_target_ref).into())
}

fn template_of(workload: &Value) -> anyhow::Result<Pods> {
    let Some(spec) = workload.pointer("/spec/template/spec") else { return Ok(Pods::Unknown) };
    // Nothing else matters here, and YAML readers disagree on some of it, such as a file mode of 0644.
    let sizes = |containers: &Value| -> Vec<Value> {
        let size = |it: &Value| json!({"name": it["name"], "resources": it["resources"], "restartPolicy": it["restartPolicy"]});
        containers.as_array().into_iter().flatten().map(size).collect()
    };
    let (containers, first) = (sizes(&spec["containers"]), sizes(&spec["initContainers"]));
    let pod = json!({"spec": {"containers": containers, "initContainers": first, "resources": spec["resources"]}});
    Ok(Pods::Template(serde_path_to_error::deserialize(pod).context("the workload's template")?))
}

pub async fn cluster(options: &Hpa) -> anyhow::Result<Findings> {
    let config = options.access.config().await?;
    let namespace = options.namespace.clone().unwrap_or(config.default_namespace.clone());
    let client = kube::Client::try_from(config)?;
    let api: Api<HorizontalPodAutoscaler> =
        if options.all_namespaces { Api::all(client.clone()) } else { Api::namespaced(client.clone(), &namespace) };
    let hpas = match &options.name {
        Some(name) => vec![api.get_opt(name).await?.with_context(|| format!("{namespace} has no HPA named {name}"))?],
        None => {
            api.list(&ListParams { label_selector: options.selector.clone(), ..ListParams::default() }).await?.items
        }
    };
    let place = if options.all_namespaces { "the cluster".to_owned() } else { format!("the namespace {namespace}") };
    ensure!(
        !hpas.is_empty(),
        "{place} has no HPA{}",
        if options.selector.is_some() { " with those labels" } else { "" }
    );
    let mut found = Vec::new();
    for hpa in hpas {
        let (workload, namespace) = (workload_of(&hpa)?, hpa.namespace().unwrap_or_default());
        let pods = async {
            let kind = workload.api_version.parse::<GroupVersion>()?.with_kind(&workload.kind);
            let (resource, _) = kube::discovery::pinned_kind(&client, &kind).await?;
            let workloads: Api<DynamicObject> = Api::namespaced_with(client.clone(), &namespace, &resource);
            let selector = workloads.get_scale(&workload.name).await?.status.and_then(|status| status.selector);
            let running = ListParams::default().labels(&selector.context("its scale has no selector")?);
            let running = running.fields("status.phase=Running");
            match Api::namespaced(client.clone(), &namespace).list(&running).await?.items {
                none if none.is_empty() => template_of(&workloads.get(&workload.name).await?.data),
                pods => Ok(Pods::Running(pods)),
            }
        };
        let pods = if options.keep { pods.await.context(format!("the pods of {workload}")) } else { Ok(Pods::Unknown) };
        found.push((hpa.name_any(), pods.map(|pods| Found { hpa, pods })));
    }
    Ok(found)
}

pub fn files(options: &Hpa) -> anyhow::Result<Findings> {
    let mut objects = Vec::new();
    for path in &options.filename {
        objects.extend(objects_in(path).with_context(|| path.display().to_string())?);
    }
    let namespace_of =
        |object: &Value| object["metadata"]["namespace"].as_str().map(str::to_owned).or(options.namespace.clone());
    let is_asked_for = |object: &&Value| {
        object["kind"] == "HorizontalPodAutoscaler"
            && options.name.as_ref().is_none_or(|name| object["metadata"]["name"] == *name)
            && (options.namespace.is_none() || namespace_of(object) == options.namespace)
    };
    let read = |object: &Value| {
        let mut hpa = current_form(object.clone())?;
        hpa.metadata.namespace = namespace_of(object);
        let Workload { kind, name, .. } = workload_of(&hpa)?;
        let is_scaled = |other: &&Value| {
            other["kind"] == kind && other["metadata"]["name"] == name && namespace_of(other) == hpa.namespace()
        };
        let scaled = objects.iter().find(is_scaled).filter(|_| options.keep);
        Ok(Found { pods: scaled.map_or(Ok(Pods::Unknown), template_of)?, hpa })
    };
    let name_of = |object: &Value| object["metadata"]["name"].as_str().unwrap_or("without a name").to_owned();
    let found: Findings = objects.iter().filter(is_asked_for).map(|object| (name_of(object), read(object))).collect();
    let named = options.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    ensure!(!found.is_empty(), "the files have no HorizontalPodAutoscaler{named}");
    Ok(found)
}

/// The documents of a file, and the items of any list among them.
fn objects_in(path: &Path) -> anyhow::Result<Vec<Value>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES).read_to_end(&mut bytes)?;
    ensure!((bytes.len() as u64) < MOST_BYTES, "it is larger than the limit of {} MiB", MOST_BYTES >> 20);
    let text = String::from_utf8(bytes).ok().context("it is not UTF-8 text: save it as UTF-8")?;
    let options = serde_saphyr::options! { with_snippet: false, budget: None, strict_booleans: true, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)?;
    let items = |mut document: Value| match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![document],
    };
    Ok(documents.into_iter().flat_map(items).collect())
}

/// An HPA of any version that is still written, as one of `autoscaling/v2`.
fn current_form(mut hpa: Value) -> anyhow::Result<HorizontalPodAutoscaler> {
    ensure!(hpa["spec"]["maxReplicas"].is_number(), "its spec.maxReplicas is missing, or is not a number");
    ensure!(hpa["metadata"]["name"].is_string(), "it has no metadata.name");
    match hpa["apiVersion"].as_str().unwrap_or_default() {
        "autoscaling/v2" | "autoscaling/v2beta2" => {}
        "autoscaling/v1" => {
            let notes = &hpa["metadata"]["annotations"];
            let has_more = ["metrics", "behavior"]
                .iter()
                .any(|it| notes[format!("autoscaling.alpha.kubernetes.io/{it}")].is_string());
            ensure!(!has_more, "autoscaling/v1 hides some of it in annotations: get it as hpa.v2.autoscaling");
            if let Some(target) = hpa["spec"].get("targetCPUUtilizationPercentage").cloned() {
                let target = json!({"type": "Utilization", "averageUtilization": target});
                hpa["spec"]["metrics"] = json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}]);
            }
        }
        other => bail!("its apiVersion is {other:?}, and not autoscaling/v2 or autoscaling/v1"),
    }
    hpa["apiVersion"] = "autoscaling/v2".into();
    hpa["status"].take();
    Ok(serde_path_to_error::deserialize(hpa)?)
}

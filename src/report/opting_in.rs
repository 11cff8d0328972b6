//! What opts a trace's workloads in.
//!
//! Only the class is a manifest. Applying part of an existing object could strip the rest, and deleting it would be worse.

use std::collections::BTreeSet;

use serde_json::json;

use crate::api::CLASS_LABEL;
use crate::replay::packing::study::Workload;
use crate::sources::prometheus::past::LeftOut;
use crate::units::Risk;

const CLASS: &str = "packed";

/// The class's YAML.
pub fn class(risk: Risk) -> String {
    let head = "apiVersion: plimsoll.dev/v1alpha1\nkind: BurstablePodClass";
    format!("{head}\nmetadata: {{name: {CLASS}}}\nspec:\n  overloadRisk: {risk}\n")
}

/// Whether Kubernetes could have given a name, so that it means nothing to a shell.
fn is_plain(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

/// The commands that label namespaces and workloads, for those with names like `shop/Deployment/web`.
pub fn commands(workloads: &[Workload]) -> String {
    let (mut namespaces, mut patches, mut others) = (BTreeSet::new(), String::new(), String::new());
    let pods = json!({"template": {"metadata": {"labels": {CLASS_LABEL: CLASS}}}});
    for workload in workloads.iter().filter(|it| it.left_out.is_none_or(|why| why == LeftOut::Hpa)) {
        let parts = Vec::from_iter(workload.name.split('/'));
        let (&[namespace, kind, name], true) = (&parts[..], parts.iter().all(|it| is_plain(it))) else { continue };
        namespaces.insert(format!("kubectl label namespace {namespace} {CLASS_LABEL}={CLASS}\n"));
        let patch =
            |spec| format!("kubectl -n {namespace} patch {kind} {name} --type merge -p '{}'\n", json!({"spec": spec}));
        match kind {
            _ if !workload.may_be_guaranteed || workload.left_out.is_some() => {}
            "Deployment" | "StatefulSet" => patches += &patch(pods.clone()),
            "CronJob" => patches += &patch(json!({"jobTemplate": {"spec": pods}})),
            _ => others += &format!("# Label the pods of {} too: {:.1} cores\n", workload.name, workload.requested),
        }
    }
    String::from_iter(namespaces) + &others + &patches
}

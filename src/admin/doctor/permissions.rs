//! What the operator's service account must be allowed. A test holds the chart's roles to exactly this.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReviewSpec};

use super::{Finding, failed, ok};
use crate::admin::Installation;
use crate::api::{INSTALLATION, Routing};
use crate::cluster::is_allowed;

/// The API group, resources, verbs, and the one name if there is one.
type Rule = (&'static str, &'static str, &'static str, Option<&'static str>);

const EVERYWHERE: &[Rule] = &[
    ("", "pods nodes events namespaces limitranges resourcequotas", "list watch", None),
    ("", "nodes/metrics", "get", None),
    ("apps", "replicasets deployments statefulsets", "list watch", None),
    ("batch", "jobs", "get list watch create patch", None),
    ("batch", "cronjobs", "get", None),
    ("*", "*/scale", "get patch", None),
    ("autoscaling", "horizontalpodautoscalers", "get list watch patch", None),
    ("autoscaling.k8s.io", "verticalpodautoscalers", "list watch", None),
    ("events.k8s.io", "events", "create patch", None),
    ("plimsoll.dev", "burstablepodclasses scalingtargets tenantcapacities", "list watch", None),
    ("plimsoll.dev", "deadlinejobs", "get list watch", None),
    ("plimsoll.dev", "deadlinejobs/status", "patch", None),
    ("plimsoll.dev", "jobprofiles", "get create update", None),
    ("plimsoll.dev", "burstablepodclasses/status scalingtargets/status tenantcapacities/status", "patch", None),
];
const FOR_PACKING: &[Rule] = &[
    ("", "pods", "get patch", None),
    ("", "pods/resize", "patch", None),
    ("", "pods/binding pods/eviction", "create", None),
    ("authorization.k8s.io", "subjectaccessreviews", "create", None),
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "get patch", Some(INSTALLATION)),
];
const AT_HOME: &[Rule] = &[
    ("", "configmaps", "get list watch create patch delete", None),
    ("", "secrets", "create", None),
    ("", "secrets", "get update", Some("plimsoll-webhook")),
    ("", "secrets", "get update", Some("plimsoll-extender")),
    ("coordination.k8s.io", "leases", "create", None),
    ("coordination.k8s.io", "leases", "get update", Some(INSTALLATION)),
];
/// One permission from each of the two roles that the cluster keeps for schedulers.
const OF_SCHEDULERS: &[Rule] = &[("", "pods/status", "patch", None), ("", "persistentvolumes", "update", None)];

fn each(rules: &'static [Rule], namespace: Option<&str>) -> Vec<ResourceAttributes> {
    let mut all = Vec::new();
    for (group, resources, verbs, name) in rules {
        for (resource, verb) in resources.split(' ').flat_map(|it| verbs.split(' ').map(move |verb| (it, verb))) {
            let mut path = resource.split('/').map(str::to_owned);
            all.push(ResourceAttributes {
                group: Some((*group).to_owned()),
                resource: path.next(),
                subresource: path.next(),
                verb: Some(verb.to_owned()),
                name: name.map(str::to_owned),
                namespace: namespace.map(str::to_owned),
                ..ResourceAttributes::default()
            });
        }
    }
    all
}

/// Everything that the operator itself does.
pub fn of_operator(routing: Routing, namespace: &str) -> Vec<ResourceAttributes> {
    let packing = if routing.packs() { FOR_PACKING } else { &[] };
    [each(EVERYWHERE, None), each(packing, None), each(AT_HOME, Some(namespace))].concat()
}

pub(super) async fn check(installation: &Installation, routing: Routing) -> anyhow::Result<Finding> {
    let namespace = &installation.namespace;
    let mut needed = of_operator(routing, namespace);
    needed.extend(each(if routing == Routing::Own { OF_SCHEDULERS } else { &[] }, None));
    let review = async |needed: &ResourceAttributes| {
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{INSTALLATION}")),
            groups: Some(groups.map(str::to_owned).into()),
            resource_attributes: Some(needed.clone()),
            ..SubjectAccessReviewSpec::default()
        };
        let is_allowed = is_allowed(&installation.client, spec).await?;
        let path: Vec<&str> =
            [&needed.resource, &needed.subresource, &needed.name].into_iter().flatten().map(String::as_str).collect();
        anyhow::Ok((!is_allowed).then(|| format!("{} {}", needed.verb.as_deref().unwrap_or_default(), path.join("/"))))
    };
    let denied: Vec<String> = try_join_all(needed.iter().map(review)).await?.into_iter().flatten().collect();
    Ok(match denied[..] {
        [] => ok(format!("The service account has the {} permissions that it needs.", needed.len())),
        _ => failed(
            format!("The service account {namespace}/{INSTALLATION} may not: {}.", denied.join(", ")),
            "Put the chart's roles and bindings back with `helm upgrade`, or apply the manifests again.",
        ),
    })
}

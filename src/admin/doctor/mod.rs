//! `plimsoll doctor`: what is wrong with an installation, and how to mend it.
//!
//! What can be seen only from inside the cluster comes from the leader's report, and is judged in `reported`.

pub mod permissions;
mod reported;
mod webhook;

use clap::ValueEnum;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};

use super::{Installation, pause};
use crate::api::report::{Report, minor_version};
use crate::api::{RELEASE, Routing, definitions};
use crate::cluster::promptly;

const OLDEST_MINOR: i64 = 33;

/// How a check came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Health {
    /// Nothing is wrong.
    Ok,
    /// It works but needs attention, or could not be checked.
    Warning,
    /// It does not work.
    Failed,
}

/// One result of a check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// How it came out.
    pub health: Health,
    /// What was seen.
    pub detail: String,
    /// What to do about it.
    pub fix: Option<String>,
}

fn ok(detail: impl ToString) -> Finding {
    Finding { health: Health::Ok, detail: detail.to_string(), fix: None }
}

fn warning(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { health: Health::Warning, detail: detail.to_string(), fix: Some(fix.to_string()) }
}

fn failed(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { health: Health::Failed, ..warning(detail, fix) }
}

fn unchecked(error: anyhow::Error) -> Finding {
    warning(format!("Not checked: {error:#}"), "Run this as a user who may do that.")
}

/// Runs every check. Each finding comes with the name of its check.
pub async fn examine(installation: &Installation) -> anyhow::Result<Vec<(&'static str, Finding)>> {
    let server = promptly(installation.client.apiserver_version()).await?.git_version;
    let (deployment, leader, paused) =
        tokio::try_join!(installation.deployment(), installation.leader(), pause::reason(installation))?;
    let report = installation.report().await?.filter(|report| Some(&report.term) == leader.as_ref());
    let leader = leader.map(|term| term.leader);
    let mut findings = vec![("versions", versions(&server, report.as_ref()))];
    findings.push(("crds", crds(installation).await.unwrap_or_else(unchecked)));
    findings.push((
        "operator",
        operator(&installation.namespace, deployment.as_ref(), leader.as_deref(), report.is_some()),
    ));
    if let Some(reason) = &paused {
        findings.push(("operator", warning(format!("It is paused. {reason}").trim(), "Run `plimsoll resume`.")));
    }
    let Some(routing) = report.as_ref().map(|report| report.routing).or(deployment.as_ref().map(routing_of)) else {
        return Ok(findings);
    };
    findings.push(("rbac", permissions::check(installation, routing).await.unwrap_or_else(unchecked)));
    if routing.packs() {
        findings.push(("webhook", webhook::check(installation).await.unwrap_or_else(unchecked)));
    }
    if let Some(report) = &report {
        findings.extend(
            reported::scheduler(report, &server, &installation.namespace).into_iter().map(|it| ("scheduler", it)),
        );
        findings.extend(reported::kubelets(report).into_iter().map(|it| ("kubelets", it)));
        findings.extend(reported::sources(report).into_iter().map(|it| ("sources", it)));
    }
    Ok(findings)
}

fn routing_of(deployment: &Deployment) -> Routing {
    let containers = deployment.spec.iter().flat_map(|spec| &spec.template.spec).flat_map(|pod| &pod.containers);
    let mut arguments = containers.flat_map(|container| &container.args).flatten();
    arguments
        .find_map(|argument| Routing::from_str(argument.strip_prefix("--scheduler=")?, false).ok())
        .unwrap_or_default()
}

fn versions(server: &str, report: Option<&Report>) -> Finding {
    if minor_version(server).is_some_and(|minor| minor < OLDEST_MINOR) {
        return failed(format!("Kubernetes is {server}."), format!("Upgrade it to 1.{OLDEST_MINOR} or later."));
    }
    match report.filter(|report| report.release != RELEASE) {
        Some(Report { release, .. }) => warning(
            format!("The operator is {release}, and this command is {RELEASE}."),
            "Use the command of the operator's release.",
        ),
        None => ok(format!("Kubernetes {server}, Plimsoll {RELEASE}.")),
    }
}

async fn crds(installation: &Installation) -> anyhow::Result<Finding> {
    let api: Api<CustomResourceDefinition> = Api::all(installation.client.clone());
    let fix =
        "Run `helm upgrade --install` with crds.install=true, or `plimsoll crds | kubectl apply --server-side -f -`.";
    for wanted in definitions() {
        let name = wanted.name_any();
        // The API server gives a default of 0.0 back as 0.
        let schemas = |crd: CustomResourceDefinition| {
            crd.spec.versions.into_iter().map(|version| serde_json::json!(version.schema).to_string().replace(".0", ""))
        };
        match promptly(api.get_opt(&name)).await? {
            None => return Ok(failed(format!("{name} is not installed."), fix)),
            Some(found) if !schemas(found.clone()).eq(schemas(wanted)) => {
                return Ok(warning(format!("{name} is not the one of {RELEASE}."), fix));
            }
            Some(_) => {}
        }
    }
    Ok(ok("They are installed and current."))
}

fn operator(namespace: &str, deployment: Option<&Deployment>, leader: Option<&str>, has_reported: bool) -> Finding {
    let look = format!(
        "See why with `kubectl -n {namespace} describe pods` and `kubectl -n {namespace} logs deployment/plimsoll`."
    );
    let counts = deployment.map(|deployment| {
        let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
        (ready, deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1))
    });
    let replicas =
        counts.map(|(ready, wanted)| format!(" {ready} of {wanted} replicas are ready.")).unwrap_or_default();
    match (leader, counts) {
        (None, None) => failed(
            format!("It is not installed in the namespace {namespace}."),
            "Install the chart. If it was removed, run `plimsoll restore`.",
        ),
        (None, _) => failed(format!("No replica leads.{replicas}"), look),
        (Some(leader), _) if !has_reported => warning(format!("{leader} leads, but has not reported.{replicas}"), look),
        (Some(leader), Some((ready, wanted))) if ready < wanted => warning(format!("{leader} leads.{replicas}"), look),
        (Some(leader), _) => ok(format!("{leader} leads.{replicas}")),
    }
}

//! The status of each `BurstablePodClass`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Api, Resource, ResourceExt};

use super::conditions::{self, Finding};
use crate::api::{BurstablePodClass, ClassStatus, Mode, PodSummary, Routing};
use crate::cluster::admission::{Hold, Verdict, decide_by_class};
use crate::cluster::{ClassEntry, Cluster, State};
use crate::telemetry::Task;
use crate::units::{Millicores, Timestamp};

/// Writes each class's status when it changes, looking again after `interval` or a change to any class.
pub async fn run(cluster: Arc<Cluster>, interval: Duration) {
    cluster.synced().await;
    let api: Api<BurstablePodClass> = Api::all(cluster.client.clone());
    loop {
        let timer = cluster.metrics.time(Task::Classes);
        let totals = totals_by_class(&cluster.state(), cluster.routing);
        let outdated = outdated_statuses(&cluster.state(), &totals, cluster.routing, cluster.clock.now());
        drop(timer);
        cluster.metrics.autoscaled_pods.set(totals.values().map(|it| it.autoscaled).sum());
        for (class, status) in outdated {
            let (about, change) = (class.object_ref(&()), [conditions_of(&class), &status.conditions]);
            if let Err(error) = conditions::write(&cluster, &api, &about, &status, change).await {
                tracing::warn!(class = class.name_any(), "cannot write the status: {error:#}");
            }
        }
        // Writing a status is itself a change to a class, so a pause keeps a busy cluster from spinning this loop.
        tokio::time::sleep(interval.min(Duration::from_secs(1))).await;
        tokio::time::timeout(interval, cluster.class_changed.notified()).await.ok();
    }
}

#[derive(Default, Clone, Copy)]
struct Totals {
    pods: i64,
    skipped: i64,
    /// Sized pods that an autoscaler has come to act on.
    autoscaled: i64,
    written: Millicores,
    requested: Millicores,
}

fn totals_by_class(state: &State, routing: Routing) -> BTreeMap<String, Totals> {
    let mut totals: BTreeMap<&str, Totals> = BTreeMap::new();
    for pod in state.pods.values() {
        let named = || state.class_named_for(pod).filter(|_| pod.job.is_none());
        let Some(class) = pod.sized_by.as_deref().or_else(named) else { continue };
        let totals = totals.entry(class).or_default();
        totals.autoscaled += i64::from(pod.sized_by.is_some() && state.has_autoscaler(pod));
        match request_under_class(state, pod, class, routing) {
            Some(request) => {
                totals.pods += 1;
                totals.written = totals.written + pod.written.request();
                totals.requested = totals.requested + request;
            }
            None => totals.skipped += 1,
        }
    }
    totals.into_iter().map(|(class, totals)| (class.to_owned(), totals)).collect()
}

fn outdated_statuses(
    state: &State,
    totals: &BTreeMap<String, Totals>,
    routing: Routing,
    now: Timestamp,
) -> Vec<(BurstablePodClass, ClassStatus)> {
    let (stale, hold) = (state.engine.stale_nodes(), Hold::of(state, routing, now));
    let statuses = state.classes.iter().map(|(name, entry)| {
        (&entry.object, status(entry, totals.get(name.as_str()).copied().unwrap_or_default(), &stale, hold))
    });
    statuses
        .filter(|(class, status)| class.status.as_ref() != Some(status))
        .map(|(c, status)| (c.clone(), status))
        .collect()
}

/// What a pod requests if its class sized it, or would request if its class did more than observe.
fn request_under_class(state: &State, pod: &PodSummary, class: &str, routing: Routing) -> Option<Millicores> {
    if pod.sized_by.is_some() {
        return Some(pod.request);
    }
    state.classes.get(class).filter(|entry| entry.object.spec.mode == Mode::Observe)?;
    let Verdict { outcome, .. } = decide_by_class(state, &PodSummary { node: None, ..pod.clone() }, routing)?;
    Some(outcome.ok()?.cpu.request())
}

fn status(entry: &ClassEntry, totals: Totals, stale_nodes: &[String], hold: Option<Hold>) -> ClassStatus {
    let earlier = conditions_of(&entry.object);
    let condition = |type_, holds, reason, message| {
        conditions::updated(earlier, entry.object.metadata.generation, Finding { type_, holds, reason, message })
    };
    let mut conditions = vec![match &entry.rules {
        Ok(rules) if rules.mode == Mode::Observe => condition(
            "Ready",
            true,
            "Observing",
            "Pods run as written. The status shows what they would request.".into(),
        ),
        Ok(_) => match hold {
            Some(hold) => condition("Ready", false, hold.reason(), format!("New pods run as written, because {hold}.")),
            None => condition("Ready", true, "Enforcing", "New pods are sized, and placed by overload risk.".into()),
        },
        Err(error) => condition("Ready", false, "Invalid", error.to_string()),
    }];
    conditions.push(match stale_nodes {
        [] => condition("UsageFresh", true, "KubeletsReporting", "Every node has fresh usage data.".into()),
        stale => {
            let message = format!(
                "{} node(s) have no fresh usage data, such as {}. Each pod there counts at the greater of its \
                 baseline and its history. `plimsoll doctor` has the cause.",
                stale.len(),
                stale[..stale.len().min(3)].join(", ")
            );
            condition("UsageFresh", false, "StaleNodes", message)
        }
    });
    conditions.push(match totals.autoscaled {
        0 => {
            condition("AutoscalersCompatible", true, "NoConflict", "No autoscaler depends on a changed request.".into())
        }
        pods => {
            let message = format!(
                "{pods} pod(s) were sized before an HPA on CPU utilisation, or a VPA, came to act on them. They get \
                 their own requests back as far as their nodes have room. Convert the HPA with `plimsoll import hpa \
                 --keep`, or restart them."
            );
            condition("AutoscalersCompatible", false, "AddedLater", message)
        }
    });
    ClassStatus {
        pods: totals.pods,
        skipped_pods: totals.skipped,
        written_cpu: totals.written.to_string(),
        requested_cpu: totals.requested.to_string(),
        conditions,
    }
}

fn conditions_of(class: &BurstablePodClass) -> &[Condition] {
    class.status.as_ref().map_or(&[], |status| &status.conditions)
}

//! Taking Plimsoll off nodes that it has packed.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use plimsoll::api::{ORIGINAL_ANNOTATION, PodSummary, condition, resize};
use plimsoll_e2e::{Certificate, eventually};
use serde_json::json;

use crate::site::{HOME, NO_HISTORY, Site, deployment, is_ready, restarts, with_spec};

/// As written they need six cores, and the nodes that they are on have four.
const PACKED: usize = 12;
const RUNNING: &str = "app in (packed,fixed)";

fn versions(pods: &[Pod]) -> Vec<Option<String>> {
    pods.iter().map(ResourceExt::resource_version).collect()
}

/// Packs the nodes, defers a resize, and leaves pods of each sort waiting for a neighbour that they lack.
async fn pack(site: &Site) -> Result<Vec<Pod>> {
    site.add_class().await?;
    site.await_health().await?;
    let mut fixed = deployment("fixed", 1, Some("small"), "100m");
    let resources = &mut fixed["spec"]["template"]["spec"]["containers"][0]["resources"];
    *resources = json!({"limits": {"cpu": "100m", "memory": "32Mi"}});
    site.apply(fixed).await?;
    site.apply(deployment("packed", PACKED, Some("small"), "500m")).await?;
    let running = site.await_ready(RUNNING, PACKED + 1).await?;

    let greedy = site.list("app=packed").await?.remove(0).name_any();
    let size = json!({"requests": {"cpu": "1990m"}, "limits": {"cpu": "1990m"}});
    site.run(&format!(
        "kubectl patch pod {greedy} --subresource resize -p {}",
        json!({"spec": {"containers": [{"name": "app", "resources": size}]}})
    ))
    .await?;
    site.await_output(&format!("kubectl get pod {greedy} -o jsonpath={{.status.conditions}}"), "Deferred").await?;

    // Only the scheduler checks this. A kubelet checks a node's labels too, and fails a pod that arrives before a new one.
    let neighbour = json!({"labelSelector": {"matchLabels": {"later": "true"}}, "topologyKey": "kubernetes.io/os"});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [neighbour]}});
    let waiting = with_spec(deployment("waiting", 1, Some("small"), "10m"), json!({"affinity": affinity}));
    let mut template = waiting["spec"]["template"].clone();
    template["metadata"]["labels"]["app"] = "once".into();
    template["spec"]["restartPolicy"] = "Never".into();
    template["spec"]["containers"][0]["command"] = json!(["true"]);
    let job = json!({"backoffLimit": 0, "template": template});
    site.apply(waiting).await?;
    site.apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": job})).await?;
    template["metadata"]["name"] = "bare".into();
    site.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]}))
        .await?;
    eventually(30, async || {
        let pods = site.list("app in (waiting,once)").await?;
        ensure!(
            pods.len() == 3 && pods.iter().all(|pod| PodSummary::of(pod).routed),
            "they do not all wait for Plimsoll"
        );
        Ok(())
    })
    .await?;
    site.check_logs()?;
    Ok(running)
}

async fn check_nothing_is_lost_or_left(site: &Site, before: &[Pod], report: &str) -> Result<()> {
    println!("{report}");
    let now = site.list(RUNNING).await?;
    ensure!(now.iter().map(ResourceExt::uid).eq(before.iter().map(ResourceExt::uid)), "a pod was replaced");
    let mut held = BTreeMap::new();
    for pod in &now {
        ensure!(
            is_ready(pod) && restarts(pod) == 0 && condition(pod, "PodResizePending").is_none(),
            "{}",
            json!(pod.status)
        );
        let (summary, applied) = (PodSummary::of(pod), resize::applied(pod));
        let is_restored = !pod.annotations().contains_key(ORIGINAL_ANNOTATION);
        let line = report.lines().find(|line| line.contains(&pod.name_any())).context("a pod is not listed")?;
        ensure!(line.contains(if is_restored { "restored" } else { "needs a restart" }), "{line}");
        let expected = if summary.name.starts_with("fixed") {
            99
        } else if is_restored {
            500
        } else {
            50
        };
        ensure!(applied == resize::asked(pod) && applied.request().0 == expected, "{line}: {applied:?}");
        *held.entry(summary.node).or_insert(0) += expected;
    }
    // Every node is as full as whole pods can make it, bar what Plimsoll's own pods held as they ended.
    ensure!(held.values().all(|held| (1300..=2000).contains(held)), "{held:?}");
    ensure!(report.contains("cannot become Guaranteed again") && report.contains("no room for it to grow"));

    ensure!(!site.list("").await?.iter().any(|pod| PodSummary::of(pod).routed && PodSummary::of(pod).node.is_none()));
    site.run("kubectl label pods --selector app=packed later=true").await?;
    site.await_ready("app=waiting", 1).await?;
    site.await_output("kubectl get job once -o jsonpath={.status.succeeded}/{.status.failed}.", "1/.").await?;
    site.await_output("kubectl get pod bare -o jsonpath={.status.phase}", "Succeeded").await?;
    ensure!(site.run("kubectl get mutatingwebhookconfigurations -o name").await?.is_empty());
    let finalizers = site
        .run("kubectl get pods,nodes,namespaces,bpc,crds,deployments -A -o jsonpath={..metadata.finalizers}")
        .await?;
    ensure!(finalizers.is_empty(), "{finalizers}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn uninstalling_restores_what_fits_and_loses_nothing() -> Result<()> {
    let site = Site::start(2, Certificate::Requested).await?;
    site.install(NO_HISTORY).await?;
    let before = pack(&site).await?;
    let report = site.run(&format!("helm uninstall plimsoll {HOME} --wait --timeout 3m")).await?;
    check_nothing_is_lost_or_left(&site, &before, &report).await?;
    let left = site.run("kubectl get clusterroles,clusterrolebindings,priorityclasses,jobs -A -o name").await?;
    ensure!(!left.contains("plimsoll"), "{left}");

    // Users' objects outlive it, and it can come back to them.
    site.run("kubectl delete deployment packed --cascade=foreground").await?;
    site.install(NO_HISTORY).await?;
    site.await_health().await?;
    site.place("again", 2).await
}

#[tokio::test(flavor = "multi_thread")]
async fn restore_works_after_the_namespace_is_deleted() -> Result<()> {
    let site = Site::start(3, Certificate::Requested).await?;
    site.run("kubectl cordon node3").await?;
    site.run("kubectl apply -k config/install/own-scheduler").await?;
    site.run(&format!("kubectl rollout status deployment plimsoll {HOME} --timeout 3m")).await?;
    let before = pack(&site).await?;
    site.run("kubectl delete namespace plimsoll-system --timeout 3m").await?;

    let untouched = versions(&site.list("").await?);
    let plan = site.run("plimsoll restore --dry-run").await?;
    ensure!(versions(&site.list("").await?) == untouched && plan.contains("nothing was changed"), "{plan}");
    let report = site.run("plimsoll restore").await?;
    let totals = |report: &str| report.lines().find(|line| line.starts_with("In all")).map(str::to_owned);
    ensure!(totals(&plan) == totals(&report), "{plan}{report}");
    check_nothing_is_lost_or_left(&site, &before, &report).await?;

    // Nothing is evicted that has nowhere to go, or against its budget.
    let uids = async || anyhow::Ok(site.list("app=packed").await?.iter().map(ResourceExt::uid).collect::<Vec<_>>());
    let kept = uids().await?;
    let report = site.run("plimsoll restore --restart").await?;
    ensure!(report.contains("no node is sure to have room") && uids().await? == kept, "{report}");
    site.run("kubectl uncordon node3").await?;
    site.run("kubectl create quota tight --hard requests.cpu=1").await?;
    site.await_output("kubectl get quota tight -o jsonpath={.status.used}", "requests.cpu").await?;
    let report = site.run("plimsoll restore --restart").await?;
    ensure!(report.contains("exceeded quota") && uids().await? == kept, "{report}");
    site.run("kubectl delete quota tight").await?;
    site.run("kubectl create poddisruptionbudget packed --selector app=packed --min-available 100%").await?;
    let report = site.run("plimsoll restore --restart --timeout 1s").await?;
    ensure!(report.contains("disruption budget") && uids().await? == kept, "{report}");

    // With four fewer they fit on three nodes, and a budget of one at a time lets them all through.
    site.run(&format!("kubectl patch poddisruptionbudget packed -p {}", json!({"spec": {"minAvailable": 7}}))).await?;
    site.run("kubectl scale deployment packed --replicas 8").await?;
    site.await_ready("app=packed", 8).await?;
    let report = site.run("plimsoll restore --restart").await?;
    println!("{report}");
    let pods = site.await_ready(RUNNING, 9).await?;
    ensure!(report.contains("restarted") && pods.iter().all(|pod| PodSummary::of(pod).sized_by.is_none()), "{report}");
    ensure!(site.run("plimsoll restore").await? == "There is nothing to restore.\n");
    Ok(())
}

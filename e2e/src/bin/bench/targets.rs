//! Many scaling targets under a steady load.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::api::{ListParams, PostParams};
use plimsoll::api::target::ScalingTarget;
use plimsoll_e2e::eventually;
use serde_json::json;

use crate::fleet::Fleet;
use crate::objects::Release;

/// Until then a new target only rises.
const WARM_UP: Duration = Duration::from_secs(420);
const MEASURED_SECONDS: u32 = 120;

pub async fn measure(count: usize) -> Result<()> {
    let mut fleet =
        Fleet::start(count / 10, count, Release { workload: 0, number: 0, replicas: 2, opts_in: false }).await?;
    fleet.nodes.set_demand(|_| 100.0);
    let create = async |release: &Release| {
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": release.app()});
        let objectives = json!([{"name": "cpu", "cpu": {}, "atMost": "80%"}]);
        let spec = json!({"scaleTargetRef": workload, "minReplicas": 2, "maxReplicas": 20, "objectives": objectives});
        let target = ScalingTarget::new(&release.app(), serde_json::from_value(spec)?);
        let api = Api::namespaced(fleet.plane.client.clone(), &release.namespace());
        anyhow::Ok(api.create(&PostParams::default(), &target).await.map(drop)?)
    };
    futures::stream::iter(&fleet.releases).map(Ok).try_for_each_concurrent(8, create).await?;
    fleet.operator.start(&fleet.plane, "").await?;
    tokio::time::sleep(WARM_UP).await;
    eventually(60, async || {
        let targets = Api::<ScalingTarget>::all(fleet.plane.client.clone()).list(&ListParams::default()).await?;
        let loaded = targets.iter().filter_map(|target| target.status.as_ref()?.load.as_ref()).count();
        ensure!(loaded == count, "only {loaded} targets know their load");
        Ok(())
    })
    .await?;

    let (before, cores, after) = (counts(&fleet).await?, fleet.cores(MEASURED_SECONDS).await?, counts(&fleet).await?);
    let (interval, writes) =
        (f64::from(MEASURED_SECONDS) * count as f64 / (after[0] - before[0]), after[1] - before[1]);
    crate::measures::print_means(&fleet.operator.samples().await?);
    let memory = fleet.operator.running()?.memory()?[1].round();
    println!(
        "{}",
        json!({"targets": count, "cores": cores, "intervalSeconds": interval, "writes": writes, "peakMiB": memory})
    );
    Ok(())
}

/// By the API server's own count: reads of a scale, and writes to targets, workloads and Events.
async fn counts(fleet: &Fleet) -> Result<[f64; 2]> {
    let page = fleet.plane.run("kubectl get --raw /metrics").await?;
    let total = |resources: &[&str], verbs: &[&str]| {
        let has =
            |line: &str, label, values: &[&str]| values.iter().any(|it| line.contains(&format!("{label}=\"{it}\"")));
        let lines = page.lines().filter(|line| line.starts_with("apiserver_request_total{"));
        let picked = lines.filter(|line| has(line, "resource", resources) && has(line, "verb", verbs));
        picked.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    };
    let writes = total(&["scalingtargets", "deployments", "events"], &["POST", "PUT", "PATCH", "APPLY", "DELETE"]);
    Ok([total(&["scale"], &["GET"]), writes])
}

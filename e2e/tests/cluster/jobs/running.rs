//! What a job gets while it runs.

use anyhow::{Result, ensure};
use plimsoll::api::PodSummary;
use serde_json::json;

use super::job;
use crate::lab::{Lab, container, merged, pod};

#[tokio::test(flavor = "multi_thread")]
async fn a_job_borrows_spare_cpu_and_grows_within_its_node_s_budget_and_its_tenant_s_limit() -> Result<()> {
    let lab = Lab::for_jobs(1).await?;
    lab.seed("etl", 8.0, 3000.0).await?;
    let demand = |of_service: f64| {
        lab.nodes.set_demand(move |pod| if pod.app == "service" { of_service } else { 8000.0 });
    };
    demand(0.0);
    lab.create(&merged(pod("service", None), json!({"spec": {"containers": [container("app", Some("1"), None)]}})))
        .await?;
    let unlimited = json!({"template": {"spec": {"containers": [container("app", Some("2"), None)]}}});
    lab.plane.apply(job("etl", "1h", json!({"jobTemplate": {"spec": unlimited}}))).await?;
    lab.await_size("etl", |request, limit| request < 1300 && (6300..7300).contains(&limit)).await?;
    demand(5000.0);
    lab.await_size("etl", |request, limit| request < 1300 && (1900..2500).contains(&limit)).await?;

    // Beside a packed pod that uses three cores, it grows only as far as the risk allows.
    lab.kubectl("delete pod service").await?;
    lab.nodes.set_demand(|pod| if pod.app == "packed" { 3000.0 } else { 0.0 });
    let packed = json!({"spec": {"containers": [container("app", Some("100m"), Some("3"))]}});
    lab.create(&merged(pod("packed", Some("own-size")), packed)).await?;
    lab.await_bound("app=packed", 1).await?;
    lab.await_slots(30).await?;
    lab.kubectl(r#"patch djob etl --type=merge -p {"spec":{"deadline":"5m"}}"#).await?;
    lab.await_status("etl", "..reason", "Behind").await?;
    lab.await_size("etl", |request, _| request > 3000).await?;
    lab.await_slots(12).await?;
    lab.await_size("etl", |_, limit| limit < 5000).await?;
    lab.kubectl("delete djob/etl pod/packed").await?;

    let tenant = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}, "cpu": {"limit": "2"}});
    lab.plane.apply(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "TenantCapacity", "metadata": {"name": "acme"}, "spec": tenant})).await?;
    lab.await_output("get tenant acme -o jsonpath={.status.pods}", "0").await?;
    demand(0.0);
    lab.plane.apply(job("capped", "15m", json!({}))).await?;
    lab.await_status("capped", "..reason", "Infeasible").await?;
    lab.await_size("capped", |request, limit| request > 1800 && limit <= 2000).await?;
    lab.await_status("capped", ".runs[0].neededCpu", "4").await?;
    lab.await_slots(12).await?;
    let pod = PodSummary::of(&lab.pod_of("capped").await?);
    ensure!(pod.limit.is_some_and(|limit| limit.0 <= 2000), "{:?}", pod.limit);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cron_job_s_runs_are_learned_from_and_sized() -> Result<()> {
    let lab = Lab::for_jobs(1).await?;
    lab.nodes.set_demand(|_| 1000.0);
    lab.kubectl("apply -f config/jobs/nightly.yaml").await?;
    lab.await_status("nightly", "..reason", "FirstRun").await?;
    // Its Jobs are gone as soon as they end.
    lab.kubectl(r#"patch cronjob nightly -p {"spec":{"jobTemplate":{"spec":{"ttlSecondsAfterFinished":0}}}}"#).await?;
    lab.kubectl("create job monday --from=cronjob/nightly").await?;
    lab.await_size("monday", |request, _| request == 2000).await?;
    lab.await_status("nightly", ".runs[0].readings.peakCores", "1").await?;
    lab.end("monday", "Completed").await?;
    lab.await_status("nightly", ".plan.cpu", "50m").await?;

    lab.kubectl("create job tuesday --from=cronjob/nightly").await?;
    lab.await_size("tuesday", |request, limit| request == 50 && limit < 7300).await?;
    lab.await_status("nightly", ".runs[0].cpu", "50m").await?;
    ensure!(lab.learned("nightly").await? == ["monday"]);
    // Without the object, its pod goes back to what its author wrote.
    lab.kubectl("delete djob nightly").await?;
    lab.await_size("tuesday", |request, limit| (request, limit) == (2000, 8000)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sidecar_keeps_its_cpu_a_guaranteed_pod_its_class_and_a_failed_pod_s_work_does_not_count() -> Result<()> {
    let lab = Lab::for_jobs(1).await?;
    lab.seed("etl", 4.0, 3000.0).await?;
    lab.nodes.set_demand(|_| 1000.0);
    let with_pod = |spec| json!({"jobTemplate": {"spec": {"template": {"spec": spec}}}});
    let memory = json!({"resources": {"limits": {"memory": "100Mi"}}});
    let fixed = json!({"containers": [merged(container("app", None, Some("2")), memory)]});
    lab.plane.apply(job("fixed", "1h", with_pod(fixed))).await?;
    lab.await_size("fixed", |request, limit| request == limit && (900..1300).contains(&limit)).await?;

    let proxy = merged(container("proxy", Some("100m"), None), json!({"restartPolicy": "Always"}));
    let meshed = json!({"initContainers": [proxy], "containers": [container("app", Some("2"), None)]});
    lab.plane.apply(job("meshed", "1h", with_pod(meshed))).await?;
    lab.await_output("get pods -l app=meshed -o jsonpath={..spec.containers[0].resources}", "limits").await?;
    let (pod, planned) = (json!(lab.pod_of("meshed").await?.spec), lab.await_status("meshed", ".plan.cpu", "m").await?);
    ensure!(pod["initContainers"][0]["resources"] == json!({"requests": {"cpu": "100m"}}), "{pod}");
    ensure!(pod["containers"][0]["resources"]["requests"]["cpu"] == planned, "{pod}");

    lab.await_status("meshed", ".runs[0].readings.cores", "1").await?;
    lab.end("meshed", "Error").await?;
    lab.await_output("get djob meshed -o jsonpath={..failures}:{..readings.coreSeconds}:", "1:0:").await.map(drop)
}

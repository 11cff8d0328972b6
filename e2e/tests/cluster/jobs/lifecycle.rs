//! From an object to its Job and back, whatever happens to the operator.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use k8s_openapi::api::batch::v1::Job;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use plimsoll::api::PodSummary;
use plimsoll_e2e::eventually;
use serde_json::json;

use super::job;
use crate::lab::{FAST, Lab, container, merged};

#[tokio::test(flavor = "multi_thread")]
async fn a_first_run_is_as_written_and_only_finished_runs_teach_the_next() -> Result<()> {
    let lab = Lab::for_jobs(1).await?;
    lab.kubectl("label namespace default plimsoll.dev/class=b2").await?;
    lab.nodes.set_demand(|_| 1000.0);
    lab.kubectl("apply -f config/jobs/checksum.yaml").await?;
    lab.await_status("checksum-1", "..reason", "FirstRun").await?;
    lab.await_size("checksum-1", |request, limit| (request, limit) == (2000, u32::MAX)).await?;
    let never_again = json!({"profile": "checksum", "memoryRetries": 0, "jobTemplate": {"spec": {"backoffLimit": 0}}});
    for (name, reason, outcome) in [("broken", "Error", "Failed"), ("killed", "OOMKilled", "OutOfMemory")] {
        lab.plane.apply(job(name, "1h", never_again.clone())).await?;
        lab.end(name, reason).await?;
        lab.await_status(name, ".phase", "Failed").await?;
        lab.await_status(name, ".runs[0].outcome", outcome).await?;
    }
    lab.await_status("checksum-1", ".runs[0].readings.peakCores", "1").await?;
    lab.end("checksum-1", "Completed").await?;
    lab.kubectl("wait djob checksum-1 --for=condition=Complete").await?;
    ensure!(lab.learned("checksum").await? == ["checksum-1"]);
    lab.await_output("get jobprofile checksum -o jsonpath={..hadSpareCpu}", "true").await?;

    let next = json!({"profile": "checksum", "inputs": {"size": "8Gi"}});
    lab.plane.apply(job("second", "1h", next.clone())).await?;
    lab.await_size("second", |request, _| request == 50).await?;
    lab.end("second", "Completed").await?;
    lab.await_status("second", "..message", "against a predicted").await?;

    // Another namespace learns nothing from these, and Observe changes nothing.
    lab.kubectl("create namespace other").await?;
    lab.plane.apply(merged(job("third", "1h", next), json!({"metadata": {"namespace": "other"}}))).await?;
    lab.await_output("get djob third -n other -o jsonpath={..reason}", "FirstRun").await?;
    lab.kubectl("label namespace default plimsoll.dev/class-").await?;
    lab.plane.apply(job("watched", "1h", json!({"profile": "checksum", "mode": "Observe"}))).await?;
    lab.await_status("watched", ".plan.cpu", "50m").await?;
    let pod = PodSummary::of(&lab.pod_of("watched").await?);
    ensure!(pod.request.0 == 2000 && !pod.routed);

    lab.kubectl("delete djob watched second").await?;
    eventually(60, async || {
        let left = lab.kubectl("get jobs,pods -o name").await?;
        ensure!(!left.contains("watched") && !left.contains("second"), "{left}");
        Ok(())
    })
    .await
}

/// Puts an earlier status back, as if the operator had died before it could write the later ones.
async fn rewind(lab: &Lab, job: &str, status: &str) -> Result<String> {
    let patch = format!(r#"[{{"op": "replace", "path": "/status", "value": {status}}}]"#);
    lab.plane.kubectl(&["patch", "djob", job, "--subresource=status", "--type=json", "-p", &patch], "").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_at_any_step_makes_no_second_job_and_loses_no_run() -> Result<()> {
    let mut lab = Lab::for_jobs(2).await?;
    lab.seed("etl", 1.0, 100.0).await?;
    let (made, jobs) = (Mutex::new(BTreeSet::new()), Api::<Job>::default_namespaced(lab.plane.client.clone()));
    let watching = watcher(jobs, Default::default()).touched_objects().try_for_each(|job| {
        made.lock().insert((job.name_any(), job.uid()));
        std::future::ready(Ok(()))
    });
    // Each Job would be gone at once after it had finished, and then be made again or never be learned from.
    let fleeting = || json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}});
    let steps = async {
        // After the decision, and before the Job.
        lab.kubectl("create quota none --hard=count/jobs.batch=0").await?;
        lab.await_output("get quota none -o jsonpath={.status.used}", "0").await?;
        lab.plane.apply(job("a", "1h", fleeting())).await?;
        lab.await_status("a", "..reason", "JobRefused").await?;
        let decided = lab.await_status("a", "", "runs").await?;
        lab.operator.process = None;
        lab.kubectl("delete quota none").await?;
        lab.operator.start(&lab.plane, FAST).await?;
        lab.pod_of("a").await?;
        // After the Job, and before the status says so. It finishes while there is no operator.
        lab.operator.process = None;
        rewind(&lab, "a", &decided).await?;
        lab.end("a", "Completed").await?;
        lab.kubectl("wait job a --for=condition=Complete").await?;
        lab.operator.start(&lab.plane, FAST).await?;
        lab.await_status("a", ".phase", "Succeeded").await?;

        for (name, millis) in [("b", 0), ("c", 60), ("d", 130), ("e", 200)] {
            lab.plane.apply(job(name, "1h", fleeting())).await?;
            tokio::time::sleep(Duration::from_millis(millis)).await;
            lab.operator.start(&lab.plane, FAST).await?;
            lab.end(name, "Completed").await?;
            // The Job controller takes a second to mark it complete.
            tokio::time::sleep(Duration::from_millis(1000 + millis)).await;
            lab.operator.start(&lab.plane, FAST).await?;
            lab.await_status(name, ".phase", "Succeeded").await?;
        }
        // After the profile, and before the status.
        lab.plane.apply(job("f", "1h", json!({}))).await?;
        lab.pod_of("f").await?;
        let running = lab.await_status("f", "", "startedAt").await?;
        lab.end("f", "Completed").await?;
        lab.await_status("f", ".phase", "Succeeded").await?;
        lab.operator.process = None;
        rewind(&lab, "f", &running).await?;
        lab.operator.start(&lab.plane, FAST).await?;
        lab.await_status("f", ".phase", "Succeeded").await?;

        ensure!(lab.learned("etl").await? == ["a", "b", "c", "d", "e", "f"]);
        eventually(30, async || {
            let left = lab.kubectl("get jobs -o name").await?;
            ensure!(left.trim() == "job.batch/f", "{left}");
            Ok(())
        })
        .await
    };
    tokio::select! { outcome = steps => outcome?, ended = watching => anyhow::bail!("the watch ended: {ended:?}") }
    ensure!(made.lock().len() == 6, "{:?}", made.lock());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_is_kept_raised_or_on_request_lowered_and_a_killed_run_gets_more() -> Result<()> {
    let lab = Lab::for_jobs(1).await?;
    lab.seed("etl", 1.0, 100.0).await?;
    let limits = json!([{"type": "Container", "max": {"memory": "300Mi"}, "default": {"memory": "100Mi"}}]);
    lab.plane.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "memory"}, "spec": {"limits": limits}})).await?;
    let unstated = json!({"template": {"spec": {"containers": [container("app", Some("2"), None)]}}});
    let mebibytes = async |job: &str| anyhow::Ok(PodSummary::of(&lab.pod_of(job).await?).holdings.memory_limit >> 20);
    lab.plane.apply(job("kept", "1h", json!({"jobTemplate": {"spec": unstated}}))).await?;
    lab.plane.apply(job("lowered", "1h", json!({"lowerMemory": true}))).await?;
    lab.plane.apply(job("raised", "1h", json!({"inputs": {"size": 60}}))).await?;
    let lowered = mebibytes("lowered").await?;
    ensure!(mebibytes("kept").await? == 100 && (41..70).contains(&lowered) && mebibytes("raised").await? > 120);
    lab.await_status("kept", ".recommendedMemory", &format!("{lowered}Mi")).await?;

    let mut attempt = "kept".to_owned();
    for (next, memory) in [("kept-2-", 200), ("kept-3-", 300)] {
        lab.end(&attempt, "OOMKilled").await?;
        let next = lab.await_status("kept", ".runs[0].job", next).await?;
        ensure!(mebibytes(&next).await? == memory);
        lab.kubectl(&format!("wait job {attempt} --for=condition=Failed --timeout=0")).await?;
        attempt = next;
    }
    lab.end(&attempt, "Completed").await?;
    lab.await_status("kept", ".runs[*].outcome", "Met OutOfMemory OutOfMemory").await?;
    ensure!(lab.learned("etl").await? == [attempt]);
    lab.await_output("get jobprofile etl -o jsonpath={.spec.runs[0].peakMemoryMiB}", "210").await.map(drop)
}

//! `DeadlineJob`. Simulated pods run until a test ends them.

mod admission;
mod lifecycle;
mod running;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use plimsoll::api::PodSummary;
use plimsoll_e2e::eventually;
use serde_json::{Value, json};

use crate::lab::{Lab, container, merged};

/// A job of the profile `etl` and of size 10, whose template requests two cores and is limited to four.
fn job(name: &str, deadline: &str, changes: Value) -> Value {
    let memory = json!({"resources": {"requests": {"memory": "100Mi"}, "limits": {"memory": "100Mi"}}});
    let spec =
        json!({"restartPolicy": "Never", "containers": [merged(container("app", Some("2"), Some("4")), memory)]});
    let template = json!({"spec": {"template": {"metadata": {"labels": {"app": name}}, "spec": spec}}});
    let spec = json!({"deadline": deadline, "profile": "etl", "inputs": {"size": 10}, "jobTemplate": template});
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "DeadlineJob", "metadata": {"name": name}, "spec": merged(spec, changes)})
}

impl Lab {
    async fn for_jobs(nodes: usize) -> Result<Self> {
        let mut lab = Self::start("own", nodes, "").await?;
        lab.start_scheduler()?;
        Ok(lab)
    }

    /// Gives a profile five runs that could use these cores. At size 10 they took these core-seconds and 40 MiB.
    async fn seed(&self, profile: &str, cores: f64, work: f64) -> Result<()> {
        let run = |size: u32| {
            let work = work * f64::from(size) / 10.0;
            json!({"inputs": {"size": size}, "cores": cores, "hadSpareCpu": true, "seconds": work / cores, "coreSeconds": work, "peakMemoryMiB": 4 * size})
        };
        let spec = json!({"runs": ([8, 12, 9, 11, 10].map(run))});
        let profile = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "JobProfile", "metadata": {"name": profile}, "spec": spec});
        self.plane.apply(profile).await.map(drop)
    }

    async fn await_status(&self, job: &str, path: &str, expected: &str) -> Result<String> {
        self.await_output(&format!("get djob {job} -o jsonpath={{.status{path}}}"), expected).await
    }

    /// Waits for the running pod of a Job.
    async fn pod_of(&self, job: &str) -> Result<Pod> {
        eventually(30, async || {
            let running = ListParams::default().labels(&format!("job-name={job}")).fields("status.phase=Running");
            self.pods.list(&running).await?.items.pop().with_context(|| format!("{job} has no running pod"))
        })
        .await
    }

    /// Waits until its request and its limit, in millicores, are as expected.
    async fn await_size(&self, job: &str, is_expected: impl Fn(u32, u32) -> bool) -> Result<()> {
        eventually(30, async || {
            let PodSummary { request, limit, .. } = PodSummary::of(&self.pod_of(job).await?);
            ensure!(is_expected(request.0, limit.map_or(u32::MAX, |it| it.0)), "{job} has {request} and {limit:?}");
            Ok(())
        })
        .await
    }

    /// Ends that pod as a kubelet would: Completed, Error or OOMKilled.
    async fn end(&self, job: &str, reason: &str) -> Result<()> {
        let pod = self.pod_of(job).await?;
        let mut container = json!(pod.status)["containerStatuses"][0].take();
        let (phase, code) = if reason == "Completed" { ("Succeeded", 0) } else { ("Failed", 137) };
        let started = container["state"]["running"]["startedAt"].take();
        container["state"] = json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": jiff::Timestamp::now().to_string()}});
        let status = json!({"status": {"phase": phase, "containerStatuses": [container]}});
        Ok(self.pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(status)).await.map(drop)?)
    }

    /// The Jobs from which a profile has learned, in order.
    async fn learned(&self, profile: &str) -> Result<Vec<String>> {
        let jobs = self.kubectl(&format!("get jobprofile {profile} -o jsonpath={{.spec.runs[*].job}}")).await?;
        let mut jobs: Vec<String> = jobs.split_whitespace().map(str::to_owned).collect();
        jobs.sort();
        Ok(jobs)
    }
}

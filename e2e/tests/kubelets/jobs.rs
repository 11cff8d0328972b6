//! Jobs with deadlines on a node whose CPU is contended.

use anyhow::{Context, Result, ensure};
use kube::{Api, ResourceExt};
use plimsoll::api::PodSummary;
use plimsoll::api::job::{DeadlineJob, JobStatus, Outcome, RunStatus};
use plimsoll_e2e::{Certificate, eventually};
use serde_json::{Value, json};

use crate::cgroups::{WORK, set_busy, shell};
use crate::site::{NO_HISTORY, Site, restarts};

const TEMPLATE_CPU: u32 = 1000;
/// Computes until it has used a second of CPU for each unit of its size, so its work is the same on any machine.
const COMPUTE: &str = "(used=0; while [ $used -lt ${SIZE}00 ]; do i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done; \
    read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/self/stat; used=$((user + system)); done) & echo $! >/worker; wait $!";

fn job(name: &str, size: u32, deadline: &str) -> Value {
    let container = json!({
        "name": "app", "image": "busybox:1", "command": ["sh", "-c", COMPUTE], "env": [{"name": "SIZE", "value": size.to_string()}],
        "resources": {"requests": {"cpu": format!("{TEMPLATE_CPU}m")}},
    });
    let template = json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}});
    let spec = json!({"deadline": deadline, "profile": "compute", "inputs": {"size": size}, "jobTemplate": template});
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "DeadlineJob", "metadata": {"name": name}, "spec": spec})
}

async fn await_end(site: &Site, name: &str) -> Result<(JobStatus, RunStatus)> {
    let jobs: Api<DeadlineJob> = Api::default_namespaced(site.cluster.plane.client.clone());
    eventually(150, async || {
        let status = jobs.get(name).await?.status.context("no status")?;
        ensure!(status.conditions.iter().any(|it| it.type_ == "Complete"), "{}", json!(status));
        Ok((status.clone(), status.runs.first().cloned().unwrap_or_default()))
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_learns_to_meet_its_deadline_on_little_cpu_even_when_it_is_slowed() -> Result<()> {
    let site = Site::start(1, Certificate::Requested).await?;
    site.install(&format!("{NO_HISTORY},flags.scrape-interval=3s")).await?;
    site.await_health().await?;
    let hog = json!({"name": "app", "image": "busybox:1", "command": ["sh", "-c", WORK], "resources": {"requests": {"cpu": "200m"}}});
    site.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hog", "labels": {"app": "hog"}}, "spec": {"containers": [hog]}})).await?;
    site.await_ready("app=hog", 1).await?;
    set_busy(&site, "hog").await?;
    for (at, size) in [16, 12, 14, 11, 15].into_iter().enumerate() {
        let name = format!("run-{at}");
        site.apply(job(&name, size, "42s")).await?;
        println!("{}", json!(await_end(&site, &name).await?.1));
    }

    let mut impossible = job("impossible", 600, "60s");
    impossible["spec"]["onInfeasible"] = "Refuse".into();
    site.apply(impossible).await?;
    let (status, _) = await_end(&site, "impossible").await?;
    ensure!(status.runs.is_empty() && status.plan.is_some_and(|plan| plan.earliest_finish.is_some()));

    site.apply(job("larger", 22, "90s")).await?;
    site.apply(job("slowed", 16, "100s")).await?;
    let slowed = site.await_ready("job-name=slowed", 1).await?.remove(0).name_any();
    shell(&site, &slowed, "kill -STOP $(cat /worker); sleep 45; kill -CONT $(cat /worker)").await?;
    let ((_, larger), (_, grown)) = tokio::try_join!(await_end(&site, "larger"), await_end(&site, "slowed"))?;
    println!("larger: {}\nslowed: {}", json!(larger), json!(grown));
    let [of_larger, of_slowed] = [site.list("job-name=larger").await?.remove(0), site.pods.get(&slowed).await?];
    ensure!(larger.outcome == Some(Outcome::Met) && PodSummary::of(&of_larger).request.0 <= TEMPLATE_CPU / 2);
    let was_grown = grown.cpu.is_some_and(|first| PodSummary::of(&of_slowed).request.0 > first.0 * 3 / 2);
    ensure!(grown.outcome == Some(Outcome::Met) && was_grown && restarts(&of_slowed) == 0);
    ensure!(larger.readings.peak_memory.is_some());

    let mut hungry = job("hungry", 1, "10m");
    hungry["spec"]["profile"] = "hungry".into();
    let container = &mut hungry["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
    container["command"] = json!(["dd", "if=/dev/zero", "of=/dev/null", "bs=48M", "count=100"]);
    container["resources"]["limits"] = json!({"memory": "32Mi"});
    site.apply(hungry).await?;
    let outcomes: Vec<_> = await_end(&site, "hungry").await?.0.runs.iter().map(|run| run.outcome).collect();
    ensure!(outcomes == [Some(Outcome::Met), Some(Outcome::OutOfMemory)], "{outcomes:?}");
    site.check_logs()
}

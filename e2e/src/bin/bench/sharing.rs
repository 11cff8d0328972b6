//! One tenant that has every pod, and a burst of jobs with deadlines beside it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::api::{ListParams, PostParams};
use plimsoll::api::job::DeadlineJob;
use plimsoll_e2e::eventually;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::measures::{print, print_means, print_memory, timed};
use crate::objects::{Release, WORKLOADS_PER_NAMESPACE};

const NODES_PER_JOB: usize = 5;

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub async fn measure(nodes: usize) -> Result<()> {
    let mut fleet =
        Fleet::start(nodes, 3 * nodes, Release { workload: 0, number: 0, replicas: 10, opts_in: true }).await?;
    fleet.make_history().await?;
    println!("{nodes} nodes");
    fleet.operator.launch(&fleet.plane, "")?;
    fleet.await_usage().await?;
    beside_calls(&fleet, "a tenant", share(&fleet, nodes)).await?;
    beside_calls(&fleet, "jobs", run_jobs(&fleet, nodes / NODES_PER_JOB)).await?;
    print_means(&fleet.operator.samples().await?);
    print_memory("with both", &fleet.operator)
}

/// Does some work and then rests, while it times a call that needs the operator's state, as the scheduler's do.
async fn beside_calls(fleet: &Fleet, subject: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut times = Vec::new();
    let call_for_ever = async {
        loop {
            let started = Instant::now();
            fleet.ask_to_preempt().await?;
            times.push(started.elapsed());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let cores = tokio::select! {
        outcome = async { work.await.and(fleet.cores(30).await) } => outcome,
        failure = call_for_ever => failure,
    };
    print(&format!("CPU with {subject}"), cores.with_context(|| fleet.operator.log())?, "cores");
    times.sort();
    let [median, p99, worst] = [50, 99, 100].map(|rank| 1e3 * times[(times.len() - 1) * rank / 100].as_secs_f64());
    print("An extender call meanwhile", median, &format!("ms, p99 {p99:.0}, worst {worst:.0}"));
    Ok(())
}

async fn share(fleet: &Fleet, nodes: usize) -> Result<()> {
    let namespaces = Vec::from_iter(fleet.releases.iter().step_by(WORKLOADS_PER_NAMESPACE).map(|it| it.namespace()));
    let selector = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
    // Three quarters of what their limits add up to.
    let cpu = json!({"reservation": (20 * nodes).to_string(), "limit": (45 * nodes).to_string()});
    let spec = json!({"namespaceSelector": {"matchExpressions": [selector]}, "cpu": cpu});
    fleet.plane.apply(object("TenantCapacity", "all", spec)).await?;
    let enforced = fleet.plane.await_output(300, "kubectl get tenant all -o jsonpath={..reason}", "Enforcing");
    timed("Until the tenant is enforced", enforced).await.map(drop)
}

async fn run_jobs(fleet: &Fleet, count: usize) -> Result<()> {
    let run =
        |size: u32| json!({"inputs": {"size": size}, "cores": 4, "seconds": 90 * size, "coreSeconds": 360 * size});
    fleet.plane.apply(object("JobProfile", "etl", json!({"runs": ([8, 12, 9, 11, 10].map(run))}))).await?;
    let jobs = Api::<DeadlineJob>::default_namespaced(fleet.plane.client.clone());
    let create = async |number: usize| {
        let resources = json!({"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"cpu": "4", "memory": "1Gi"}});
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "etl:1", "resources": resources}]});
        let spec = json!({
            "deadline": format!("{}m", 30 + number % 90), "profile": "etl", "inputs": {"size": 8 + number % 5},
            "jobTemplate": {"spec": {"template": {"spec": pod}}},
        });
        let job = serde_json::from_value(object("DeadlineJob", &format!("etl-{number}"), spec))?;
        anyhow::Ok(jobs.create(&PostParams::default(), &job).await.map(drop)?)
    };
    let all_started = async {
        futures::stream::iter(0..count).map(Ok).try_for_each_concurrent(8, create).await?;
        eventually(600, async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let has_run = |job: &&DeadlineJob| job.status.as_ref().is_some_and(|status| !status.runs.is_empty());
            let started = jobs.list(&ListParams::default()).await?.iter().filter(has_run).count();
            ensure!(started == count, "only {started} jobs have been sized");
            Ok(())
        })
        .await
    };
    timed(&format!("Until {count} jobs are sized"), all_started).await
}

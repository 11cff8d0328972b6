//! An operator's memory, and the time of each thing that it does.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::ReplicaSet;
use kube::Api;
use kube::api::{DeleteParams, PostParams};
use plimsoll::api::PodSummary;
use plimsoll_e2e::{ControlPlane, Operator, eventually, tool};

use crate::fleet::Fleet;
use crate::measures::{print, print_means, print_memory, timed};
use crate::objects::Release;

/// A checkpoint falls within even the shortest run.
const FLAGS: &str = "--checkpoint-interval=90s";
const ROLLOUT_EVERY: Duration = Duration::from_secs(2);

fn print_lost_leases(operator: &Operator) {
    print("It lost the Lease", operator.log().matches("lost the Lease").count() as f64, "times");
}

async fn join(plane: &ControlPlane, operator: &mut Operator) -> Result<()> {
    operator.launch(plane, FLAGS)?;
    timed("Start-up", eventually(600, async || operator.get("readyz").await.map(drop))).await
}

async fn await_bound(fleet: &Fleet, release: Release, replica: usize) -> Result<()> {
    let name = release.pod(replica)["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let node = async || PodSummary::of(&fleet.pods_of(release).get(&name).await?).node.context("a pod is not bound");
    eventually(600, node).await.map(drop)
}

/// Replaces a workload's pods with those of a new image.
async fn roll_out(fleet: &Fleet, old: Release) -> Result<Release> {
    let (new, sets) = (
        Release { number: old.number + 1, ..old },
        Api::<ReplicaSet>::namespaced(fleet.plane.client.clone(), &old.namespace()),
    );
    let pods = |release: Release| Vec::from_iter((0..release.replicas).map(|replica| release.pod(replica)));
    sets.create(&PostParams::default(), &serde_json::from_value(new.replica_set())?).await?;
    fleet.create(&pods(new)).await?;
    await_bound(fleet, new, new.replicas - 1).await?;
    fleet.delete(&pods(old)).await?;
    sets.delete(&old.name(), &DeleteParams::background()).await?;
    Ok(new)
}

pub async fn measure(nodes: usize, minutes: u64) -> Result<()> {
    let mut fleet =
        Fleet::start(nodes, 3 * nodes, Release { workload: 0, number: 0, replicas: 10, opts_in: true }).await?;
    fleet.make_history().await?;
    println!("{nodes} nodes");
    let mut second = fleet.operator.replica(&fleet.plane)?;
    join(&fleet.plane, &mut fleet.operator).await?;
    print_memory("after start-up", &fleet.operator)?;
    let standby = fleet.operator.start_standby(&fleet.plane, &tool("kube-scheduler"))?;
    timed("From then until every node has usage", fleet.await_usage()).await?;
    fleet.releases[0] = roll_out(&fleet, fleet.releases[0]).await?;
    print("CPU", fleet.cores(30).await?, "cores");

    let started = Instant::now();
    let (mut ticks, mut next_report) = (tokio::time::interval(ROLLOUT_EVERY), 0);
    for workload in (0..fleet.releases.len()).cycle() {
        ticks.tick().await;
        let minute = started.elapsed().as_secs() / 60;
        if minute >= next_report.min(minutes) {
            print_memory(&format!("after {minute} minutes of rollouts"), &fleet.operator)?;
            next_report = minute + 5;
        }
        if minute >= minutes {
            break;
        }
        fleet.releases[workload] = roll_out(&fleet, fleet.releases[workload]).await?;
    }
    time_commands(&fleet).await.with_context(|| fleet.operator.log())?;
    print_lost_leases(&fleet.operator);
    print_means(&fleet.operator.samples().await?);
    print_memory("after those commands", &fleet.operator)?;

    join(&fleet.plane, &mut second).await?;
    let _standby = second.start_standby(&fleet.plane, &tool("kube-scheduler"))?;
    let loads = async || anyhow::Ok(second.samples().await?.get(r#"checkpoints_total{outcome="Loaded"}"#));
    eventually(300, async || (loads().await? >= 2.0).then_some(()).context("it has not followed")).await?;
    print_memory("of a follower", &second)?;
    let (release, mut pod) = (fleet.releases[0], fleet.releases[0].pod(99));
    pod["spec"]["schedulerName"] = "plimsoll".into();
    fleet.operator.process = None;
    drop(standby);
    let failover = async { fleet.create(&[pod]).await.and(await_bound(&fleet, release, 99).await) };
    timed("From killing the leader to a binding", failover).await?;
    print_memory("of the new leader", &second)?;
    // It comes last, because at the largest size it keeps the API server busy for minutes.
    timed("plimsoll restore --dry-run", fleet.plane.run("plimsoll restore --dry-run")).await?;
    print_lost_leases(&second);
    Ok(())
}

async fn time_commands(fleet: &Fleet) -> Result<()> {
    let (release, operator) = (fleet.releases[0], &fleet.operator);
    fleet.ask_to_preempt().await?;
    timed("/metrics", operator.get("metrics")).await?;
    let explain = format!("explain pod {}-00000 -n {}", release.name(), release.namespace());
    for line in ["top nodes", "top workloads -A", "explain node node-7", &explain, "pause", "resume"] {
        timed(&format!("plimsoll {line:.20}"), fleet.plane.run(&format!("plimsoll {line}"))).await?;
    }
    // It finds fault with the scheduler's roles, which another account has here.
    timed("plimsoll doctor", fleet.plane.await_output(0, "plimsoll doctor", "kubelets")).await.map(drop)
}

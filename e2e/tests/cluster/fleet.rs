//! A fleet under a node autoscaler, from the stock scheduler to Plimsoll.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use plimsoll::api::PodSummary;
use plimsoll::replay::packing::{self, Policy, Settings, Trace, TracedPod};
use plimsoll::units::Millicores;
use plimsoll_e2e::autoscaler::{Change, NodeAutoscaler, POOL};
use serde_json::json;

use crate::lab::{Lab, container, deployment, merged};

const DAY: Duration = Duration::from_secs(6);
const DAYS: usize = 14;
const SIZES: [Millicores; 3] = [Millicores(8000), Millicores(4000), Millicores(6000)];

struct Fleet {
    lab: Lab,
    autoscaler: NodeAutoscaler,
}

impl Fleet {
    /// Runs the autoscaler until it has done nothing, and no pod has waited, for this long. Returns the fleet's cores.
    async fn settle(&mut self, quiet: Duration) -> Result<f64> {
        let (started, mut since, mut changes) = (Instant::now(), Instant::now(), 0);
        while since.elapsed() < quiet {
            ensure!(
                started.elapsed() < quiet + Duration::from_secs(120),
                "it does not settle: {:?}",
                self.autoscaler.changes
            );
            let unplaced = self.autoscaler.step(&mut self.lab.nodes).await?;
            if unplaced > 0 || std::mem::replace(&mut changes, self.autoscaler.changes.len()) != changes {
                since = Instant::now();
            }
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
        Ok(f64::from(self.autoscaler.fleet().await?.into_values().sum::<Millicores>().0) / 1000.0)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_shrinks_to_what_the_replay_predicts_and_stays_there() -> Result<()> {
    let trace = Trace::synthetic(3, 36, DAYS);
    let settings = Settings::new(Policy::Plimsoll, SIZES[2]);
    let predicted = 6.0 * packing::replay(&trace, settings, || {}).1.nodes;
    let mut services: BTreeMap<String, (TracedPod, usize)> = BTreeMap::new();
    for pod in trace.pods.iter().filter(|pod| pod.steps.contains(&(trace.usage.len() / 2))) {
        services.entry(pod.arrival.workload.clone()).or_insert((pod.clone(), 0)).1 += 1;
    }
    let mut lab = Lab::start("own", 0, "").await?;
    lab.operator.start(&lab.plane, "--slot=250ms --window=42s --scrape-interval=125ms").await?;
    lab.start_scheduler()?;
    let manifest = |(name, (pod, replicas)): (&String, &(TracedPod, usize))| {
        let size = pod.arrival.request.unwrap_or_default().to_string();
        let spec =
            json!({"containers": [container("app", Some(&size), Some(&size))], "terminationGracePeriodSeconds": 0});
        merged(deployment(name, *replicas, None), json!({"spec": {"template": {"spec": spec}}}))
    };
    lab.plane
        .apply(json!({"apiVersion": "v1", "kind": "List", "items": services.iter().map(manifest).collect::<Vec<_>>()}))
        .await?;
    // As in the replay, demand is steady within each of the operator's slots, of which a day has 24.
    let slot = || jiff::Timestamp::now().as_millisecond() as usize / 250;
    let first = slot();
    lab.nodes.set_demand(move |pod| {
        let step = 12 * (slot() - first) % trace.usage.len();
        services.get(&pod.app).and_then(|(pod, _)| trace.demand(pod, step)).unwrap_or(10.0)
    });
    let mut fleet = Fleet { autoscaler: NodeAutoscaler::new(&lab.plane.client, SIZES.into()), lab };
    let as_written = fleet.settle(5 * DAY).await?;

    fleet.lab.kubectl("label namespace default plimsoll.dev/class=own-size").await?;
    fleet.lab.kubectl("rollout restart deployment").await?;
    fleet.settle(2 * DAY).await?;
    fleet.lab.nodes.reset_tallies();
    let (earlier, week) = (fleet.autoscaler.changes.len(), Instant::now());
    while week.elapsed() < 7 * DAY {
        fleet.settle(Duration::from_millis(1)).await?;
    }
    let (packed, changes) = (fleet.settle(DAY).await?, fleet.autoscaler.changes[earlier..].to_vec());
    let samples = fleet.lab.operator.samples().await?;
    let shares = samples.all("node_requested_cores").into_iter().zip(samples.all("node_busy_level_cores"));
    let shares: Vec<f64> = shares.map(|(requested, level)| (100.0 * requested / level).round() / 100.0).collect();
    let tallies = fleet.lab.nodes.tallies(POOL);
    let overload =
        tallies.iter().map(|node| node.overloaded).sum::<f64>() / tallies.iter().map(|node| node.occupied).sum::<f64>();
    println!(
        "the worst node: {}",
        tallies.iter().map(|node| node.overloaded / node.occupied.max(1.0)).fold(0.0, f64::max)
    );
    println!(
        "{as_written} cores became {packed}, against {predicted:.1}; then {changes:?}; overload {overload}; requests {shares:?}"
    );
    assert!(packed <= 1.15 * predicted && overload <= 0.01);
    assert!((0.85..=1.15).contains(&(shares.iter().sum::<f64>() / shares.len() as f64)));
    // Swapping a node for a smaller one is progress. Only a drain can show that a node is needed, so a few are in vain.
    let is_vain = |pair: &&[Change]| matches!(pair, [Change::Removed(old), Change::Added(new)] if new >= old);
    assert!(changes.windows(2).filter(is_vain).count() <= 3, "it cycles every day or two");

    // Pods that have the room by requests, and not by risk.
    let class = crate::lab::class("spiky", json!({"baseline": "20m", "peak": "6"}));
    fleet.lab.plane.apply(class).await?;
    let spiky =
        watcher::watcher(fleet.lab.pods.clone(), watcher::Config::default().labels("app=spiky")).applied_objects();
    let as_bound =
        spiky.map_ok(|pod| PodSummary::of(&pod)).try_filter(|pod| ready(pod.node.is_some() && pod.started.is_none()));
    let as_bound = tokio::spawn(
        as_bound.take_until(tokio::time::sleep(Duration::from_secs(125))).take(30).try_collect::<Vec<_>>(),
    );
    let (earlier, asked) = (fleet.autoscaler.changes.len(), Instant::now());
    tokio::time::sleep(Duration::from_millis(500)).await;
    fleet.lab.plane.apply(deployment("spiky", 30, Some("spiky"))).await?;
    fleet.settle(Duration::from_secs(2)).await?;
    println!("refused pods had nodes after {:?}: {:?}", asked.elapsed(), &fleet.autoscaler.changes[earlier..]);
    assert!(
        fleet.autoscaler.changes[earlier..].iter().any(|it| matches!(it, Change::Added(_)))
            && asked.elapsed() < Duration::from_secs(120)
    );
    fleet.lab.await_output("events", "ShownToAutoscalers").await?;
    let as_bound = as_bound.await??;
    assert!(as_bound.len() == 30 && !as_bound.iter().any(PodSummary::was_raised), "a pod was bound at a raised size");
    fleet.lab.kubectl("delete deployment spiky").await?;

    for node in fleet.autoscaler.fleet().await?.into_keys() {
        if fleet.autoscaler.fleet().await?.contains_key(&node) {
            fleet.autoscaler.remove(&node).await?;
            fleet.settle(Duration::from_secs(1)).await?;
        }
    }
    let replaced = fleet.settle(2 * DAY).await?;
    println!("{replaced} cores after replacing every node");
    assert!(replaced <= 1.15 * predicted);
    Ok(())
}

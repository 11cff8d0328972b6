//! Seeded faults among churning pods, while the ten safety rules of `docs/operations.md` are watched.
//!
//! `audit` judges all that the API server recorded. What no log can show is tried here, as a user would.

mod audit;
mod faults;
mod world;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use audit::{Breach, REPLICAS, USED, WRITTEN, request_of};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use plimsoll_e2e::eventually;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use world::{RATE, World};

use crate::lab::{merged, pod};

const ROUNDS: usize = 3;

/// Deletes pods and changes a count, for ever. Its calls fail while the API server is down.
async fn churn(client: kube::Client, mut random: ChaCha8Rng) {
    let (pods, deployments) = (
        Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(client.clone()),
        Api::<Deployment>::default_namespaced(client),
    );
    loop {
        tokio::time::sleep(Duration::from_millis(random.random_range(200..800))).await;
        let count = Patch::Merge(json!({"spec": {"replicas": random.random_range(6..=12)}}));
        deployments.patch("web", &Default::default(), &count).await.ok();
        let listed = pods.list(&kube::api::ListParams::default().labels("app in (web,bystander,autoscaled)")).await;
        if let Some(name) = listed.ok().and_then(|listed| Some(listed.items.choose(&mut random)?.name_any())) {
            pods.delete(&name, &Default::default()).await.ok();
        }
    }
}

fn checked(mut pod: Value) -> Value {
    pod["spec"]["containers"][0]["resources"] = audit::resources();
    pod
}

impl World {
    /// Rule 1: a pod that did not opt in is placed whatever Plimsoll's state, and no node is promised more than it has.
    async fn try_a_bystander(&self) -> Result<()> {
        // The churn would delete one with the Deployment's name.
        self.lab.create(&checked(pod("bystander-alone", None))).await?;
        eventually(30, async || self.lab.node_of("bystander-alone").await).await?;
        let pods = self.pods().await?;
        for node in (0..4).map(|number| format!("node-{number}")) {
            let requested: f64 = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node).map(request_of).sum();
            ensure!(requested <= 8000.0, "{node} has requests of {requested}m");
        }
        self.lab.kubectl("delete pod bystander-alone --force").await.map(drop)
    }

    /// Rule 7: a workload that has had no pod since the start is still known.
    async fn try_history(&self, departed: &Value) -> Result<()> {
        eventually(30, async || {
            let request = request_of(&json!(self.lab.dry_run(departed).await?));
            ensure!((request / USED - 1.0).abs() < 0.1, "its pod requests {request}m");
            Ok(())
        })
        .await
    }

    /// Rule 9: neither the extender nor the webhook answers a stranger.
    async fn try_as_a_stranger(&self) -> Result<()> {
        let (client, operator) =
            (reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?, &self.lab.operator);
        ensure!(
            client.post(format!("https://{}/filter", operator.secure)).send().await.is_err(),
            "the extender answered"
        );
        ensure!(
            client.post(format!("https://{}/review/guess", operator.webhook)).send().await?.status() == 404,
            "the webhook did"
        );
        Ok(())
    }

    /// Rule 10: beside a bad class and a bad target, every pod is placed and the good target follows its load.
    async fn try_recovery(&self) -> Result<()> {
        eventually(60, async || {
            let waiting = self.pods().await?.into_iter().find(|pod| pod["spec"]["nodeName"].is_null());
            waiting.map_or(Ok(()), |pod| Err(anyhow::anyhow!("a pod waits: {pod}")))
        })
        .await?;
        self.service.set_rate(2.0 * RATE);
        self.lab.await_output("get sct scaled -o jsonpath={.status.load}", "70").await.map(drop)
    }

    /// Rule 8: with the operator gone, each pod is restored or named, none is stranded, and everything can be deleted.
    async fn try_leaving(&self) -> Result<()> {
        let report = self.lab.plane.run("plimsoll restore").await.unwrap_or_else(|failure| failure.to_string());
        eventually(30, async || {
            for pod in self.pods().await? {
                let is_named = report.contains(pod["metadata"]["name"].as_str().unwrap_or_default());
                ensure!(
                    pod["spec"]["nodeName"].is_string() && (request_of(&pod) == WRITTEN || is_named),
                    "{report}\n{pod}"
                );
            }
            Ok(())
        })
        .await?;
        self.lab.kubectl("delete sct,bpc --all --timeout=30s").await.map(drop)
    }
}

fn breach(rule: u8, outcome: Result<()>) -> Option<Breach> {
    outcome.err().map(|error| (rule, format!("{error:#}")))
}

async fn run(seed: u64) -> Result<()> {
    let (mut world, mut random) = (World::start().await?, ChaCha8Rng::seed_from_u64(seed));
    world.start_standbys()?;
    let departed = checked(world.lab.replica_of("departed", "own-size").await?);
    world.lab.kubectl("scale deployment departed --replicas=0").await?;
    world.lab.await_bound("app=scaled", REPLICAS as usize).await?;
    world.lab.await_bound("app=web,plimsoll.dev/class", 8).await?;

    let mut churning = tokio::task::JoinSet::new();
    churning.spawn(churn(world.lab.plane.client.clone(), ChaCha8Rng::from_rng(&mut random)));
    let (mut of_control, mut of_data, mut breaches) = (faults::OF_CONTROL, faults::OF_DATA, Vec::new());
    of_control.shuffle(&mut random);
    of_data.shuffle(&mut random);
    for faults in of_data.into_iter().zip(of_control).take(ROUNDS) {
        println!("seed {seed}: {faults:?}");
        world.inflict(faults.0).await?;
        world.inflict(faults.1).await?;
        let (tried, ()) = tokio::join!(
            world.try_a_bystander(),
            tokio::time::sleep(Duration::from_millis(random.random_range(2000..8000)))
        );
        breaches.extend(breach(1, tried));
        world.heal().await?;
        // A replica's scheduler and a checkpoint need this long.
        world.leader().await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    churning.shutdown().await;

    breaches.extend(breach(7, world.try_history(&departed).await));
    breaches.extend(breach(9, world.try_as_a_stranger().await));
    // Only now may the count move.
    let (before, _) = world.audit()?;
    breaches.extend(breach(10, world.try_recovery().await));
    let logs = world.stop_replicas()?;
    let grounds = world.lab.kubectl("events --for=scalingtarget/scaled").await?;
    breaches.extend(logs.lines().find(|line| line.contains("panicked")).map(|line| (10, line.to_owned())));
    breaches.extend(breach(8, world.try_leaving().await));
    let (after, bindings) = world.audit()?;
    breaches.extend(
        before.into_iter().filter(|(rule, _)| *rule == 7).chain(after.into_iter().filter(|(rule, _)| *rule != 7)),
    );
    ensure!(
        breaches.is_empty() && bindings > 0,
        "after {bindings} bindings, these rules are broken: {breaches:#?}\n{grounds}\n{logs}"
    );
    println!("seed {seed}: no rule is broken after {bindings} bindings of lowered pods");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn no_rule_is_broken() -> Result<()> {
    let seeds = std::env::var("CHAOS_SEEDS").unwrap_or_else(|_| "0..1".to_owned());
    let (first, end) = seeds.split_once("..").context("seeds are given like 0..20")?;
    let mut failed = Vec::new();
    for seed in first.parse()?..end.parse()? {
        if let Err(error) = run(seed).await {
            println!("seed {seed}: {error:#}");
            failed.push(seed);
        }
    }
    ensure!(failed.is_empty(), "the seeds {failed:?} failed");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_fails_when_a_guard_is_removed() -> Result<()> {
    let mut world = World::start().await?;
    world.lab.await_output("get pods -l app=web,plimsoll.dev/class", "Pending").await?;
    let configuration = world.lab.operator.scheduler_configuration(&world.lab.plane)?;
    let mut unguarded: Value = serde_saphyr::from_str(&configuration)?;
    unguarded["extenders"][0] = merged(unguarded["extenders"][0].take(), json!({"ignorable": true, "bindVerb": null}));
    world.stop_replicas()?;
    let _scheduler = world.lab.plane.start_scheduler("unguarded", &unguarded.to_string())?;
    eventually(30, async || {
        world.audit()?.0.iter().any(|(rule, _)| *rule == 2).then_some(()).context("no breach is seen")
    })
    .await
}

//! New releases from a real registry behind a slow link, under the stock scheduler and under Plimsoll's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use plimsoll::api::PodSummary;
use plimsoll_e2e::{Certificate, REGISTRY, SLOW_REGISTRY, eventually};
use serde_json::{Value, json};

use crate::site::{NO_HISTORY, Site, deployment, with_spec};

const RUNS: usize = 4;
const BASE_BYTES: usize = 16_000_000;

fn pod(name: &str, image: &str, spec: Value) -> Value {
    let mut pod = with_spec(deployment(name, 1, None, "100m"), spec)["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), name.into());
    pod["spec"]["containers"][0]["image"] = format!("{SLOW_REGISTRY}/{image}").into();
    pod
}

/// Runs a pod until it is ready, and deletes it. Returns its node and the time that that took.
async fn run(site: &Site, name: &str, image: &str, spec: Value) -> Result<(String, Duration)> {
    site.apply(pod(name, image, spec)).await?;
    let began = Instant::now();
    let node = PodSummary::of(&site.await_ready(&format!("app={name}"), 1).await?[0]).node.context("no node")?;
    let took = began.elapsed();
    site.run(&format!("kubectl delete pod {name} --grace-period=0 --force")).await.map(|_| (node.to_string(), took))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_release_goes_to_the_node_with_its_base_layers_and_starts_twice_as_fast() -> Result<()> {
    let site = Site::start(2, Certificate::Requested).await?;
    let _link = site.cluster.open_slow_link().await?;
    let registry = format!("sources.registries.{}.url=http://{REGISTRY}", SLOW_REGISTRY.replace('.', r"\."));
    site.install(&format!("{NO_HISTORY} --set replicas=1,{registry}")).await?;
    // Each application has a base of its own, which the two nodes hold in turn.
    let holder = |app: usize| format!("node{}", 1 + app % 2);
    for app in 0..2 * RUNS {
        site.cluster.push_layer("library/busybox:1", &format!("base-{app}:1"), BASE_BYTES).await?;
        for release in 1..=2 {
            site.cluster.push_layer(&format!("base-{app}:1"), &format!("app-{app}:{release}"), 100_000).await?;
        }
    }
    let seed =
        async |app| run(&site, &format!("seed-{app}"), &format!("app-{app}:1"), json!({"nodeName": holder(app)})).await;
    try_join_all((0..2 * RUNS).map(seed)).await?;
    ensure!(site.await_health().await?.contains(&format!("registries.{SLOW_REGISTRY} answers")));

    let mut totals = [Duration::ZERO; 2];
    for app in 0..2 * RUNS {
        let scheduler = ["default-scheduler", "plimsoll"][app / RUNS];
        let (node, took) =
            run(&site, &format!("new-{app}"), &format!("app-{app}:2"), json!({"schedulerName": scheduler})).await?;
        ensure!(app < RUNS || node == holder(app), "app-{app} went to {node}");
        totals[app / RUNS] += took;
    }
    let [stock, ours] = totals.map(|total| total / RUNS as u32);
    println!("a new release was ready after {stock:?} under the stock scheduler, and after {ours:?} under Plimsoll's");
    ensure!(2 * ours <= stock);

    // Only manifests can show that another repository has the same base.
    let samples = async || site.samples(&site.leader().await?).await;
    let fetched = async || anyhow::Ok(samples().await?.get(r#"manifests_total{outcome="Fetched"}"#));
    for app in RUNS..RUNS + 2 {
        let (name, before) = (
            format!("cousin-{app}"),
            eventually(30, async || {
                Some(fetched().await?)
                    .filter(|count| *count >= (3 * RUNS + app) as f64)
                    .context("manifests are missing")
            })
            .await?,
        );
        site.cluster.push_layer(&format!("base-{app}:1"), &format!("{name}:1"), 100_000).await?;
        site.apply(pod(
            &name,
            &format!("{name}:1"),
            json!({"schedulerName": "plimsoll", "schedulingGates": [{"name": "test"}]}),
        ))
        .await?;
        eventually(30, async || (fetched().await? > before).then_some(()).context("its manifest is missing")).await?;
        site.run(&format!(r#"kubectl patch pod {name} --type merge -p {{"spec":{{"schedulingGates":[]}}}}"#)).await?;
        ensure!(
            PodSummary::of(&site.await_ready(&format!("app={name}"), 1).await?[0]).node == Some(holder(app).into())
        );
    }
    let speed = samples().await?.get("pull_bytes_per_second");
    println!("it learned a speed of {speed:.0} bytes a second");
    ensure!((1e6..3e6).contains(&speed));
    site.check_logs()
}

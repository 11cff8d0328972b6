//! Credits and overload, measured from the pods' own cgroups.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use plimsoll::api::PodSummary;
use plimsoll_e2e::{Certificate, eventually};
use serde_json::{Value, json};

use crate::cgroups::{WORK, cores_over, read, set_busy, shell};
use crate::site::{NO_HISTORY, Site, restarts};

async fn start(site: &Site, name: &str, class: Option<Value>, node: &str) -> Result<()> {
    if let Some(spec) = &class {
        site.apply(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "BurstablePodClass", "metadata": {"name": name}, "spec": spec})).await?;
    }
    let container = json!({"name": "app", "image": "busybox:1", "command": ["sh", "-c", WORK], "resources": {"requests": {"cpu": "200m"}}});
    site.apply(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name, "plimsoll.dev/class": class.map_or("none", |_| name)}},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]},
    }))
    .await?;
    site.await_ready(&format!("app={name}"), 1).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_bursts_until_its_credit_ends_and_again_once_it_has_earned_more() -> Result<()> {
    const BASELINE: f64 = 0.5;
    const PEAK: f64 = 1.2;
    let site = Site::start(1, Certificate::Requested).await?;
    site.install(NO_HISTORY).await?;
    site.add_class().await?;
    site.await_health().await?;
    start(
        &site,
        "metered",
        Some(json!({"baseline": "500m", "peak": "1200m", "credits": {"bucket": 1, "initial": 1}})),
        "node1",
    )
    .await?;

    // The test keeps a bucket of its own, from the cgroup.
    let (mut last, mut balance, mut emptied) = (read(&site, "metered").await?, 60.0, None);
    set_busy(&site, "metered").await?;
    let burst = cores_over(&site, "metered", 10).await?;
    while last.limit == Some(PEAK) {
        ensure!(emptied.is_none_or(|at: Instant| at.elapsed() < Duration::from_secs(30)), "it still bursts");
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = read(&site, "metered").await?;
        balance += (BASELINE - now.cores_since(last)) * (now.at - last.at).as_secs_f64();
        (last, emptied) = (now, emptied.or((balance <= 0.0).then_some(now.at)));
    }
    let held = cores_over(&site, "metered", 10).await?;
    println!(
        "it burst at {burst:.2} cores, and was held to {held:.2} at a balance of {balance:.1}, {:?} after it ran out",
        emptied.map(|at| last.at - at)
    );
    ensure!(burst > 0.85 * PEAK && balance < 8.0 && last.limit == Some(BASELINE) && (held - BASELINE).abs() < 0.05);
    ensure!(site.samples(&site.leader().await?).await?.all("pods_out_of_credit") == [1.0]);

    shell(&site, "metered", "rm /busy").await?;
    let rested = Instant::now();
    while read(&site, "metered").await?.limit != Some(PEAK) {
        ensure!(rested.elapsed() < Duration::from_secs(150), "it has not recovered");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    set_busy(&site, "metered").await?;
    let again = cores_over(&site, "metered", 5).await?;
    println!("after {:?} it burst at {again:.2} cores", rested.elapsed());
    ensure!(again > 0.85 * PEAK && restarts(&site.pods.get("metered").await?) == 0);
    site.check_logs()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overloaded_node_gives_each_pod_what_it_was_promised() -> Result<()> {
    let mut site = Site::start(2, Certificate::Requested).await?;
    // History in minutes, and the kubelets read at their usual pace.
    site.install(r"--set flags.slot=15s,flags.window=105s,nodeSelector.kubernetes\.io/hostname=node1").await?;
    site.add_class().await?;
    // By then its kubelet has stored its certificate, and need not ask for another after the reboot.
    site.await_health().await?;
    site.cluster.nodes[1].keep_one_core()?;
    site.await_output("kubectl get node node2 -o jsonpath={.status.capacity.cpu}.", "1.").await?;
    site.await_health().await?;
    let class =
        |baseline: &str, peak: Option<&str>| Some(json!({"baseline": baseline, "peak": peak, "overloadRisk": "50%"}));
    start(&site, "modest", class("300m", Some("300m")), "node2").await?;
    start(&site, "limited", class("100m", Some("600m")), "node2").await?;
    start(&site, "unlimited", class("100m", None), "node2").await?;
    start(&site, "bystander", None, "node2").await?;
    eventually(180, async || {
        let request = PodSummary::of(&site.pods.get("modest").await?).request;
        (request.0 < 80).then_some(()).with_context(|| format!("the modest pod still requests {request}"))
    })
    .await?;

    let began = Instant::now();
    for pod in ["modest", "limited", "unlimited", "bystander"] {
        set_busy(&site, pod).await?;
    }
    let starved = cores_over(&site, "modest", 5).await?;
    let (mut modest, mut least) = (starved, f64::MAX);
    while modest < 0.27 {
        ensure!(began.elapsed() < Duration::from_secs(60), "it still gets {modest:.2} cores");
        let bystander;
        (modest, bystander) = tokio::try_join!(cores_over(&site, "modest", 3), cores_over(&site, "bystander", 3))?;
        least = least.min(bystander);
    }
    let relieved = began.elapsed();
    let (modest, bystander) = tokio::try_join!(cores_over(&site, "modest", 15), cores_over(&site, "bystander", 15))?;
    println!(
        "it got {starved:.2} cores, and {modest:.2} from {relieved:?} on; the bystander got {least:.2} or more, then {bystander:.2}"
    );
    ensure!(starved < 0.27 && modest >= 0.27 && least.min(bystander) >= 0.2);
    ensure!(site.samples(&site.leader().await?).await?.get("node_hot{node=\"node2\"}") == 1.0);
    site.check_logs()
}

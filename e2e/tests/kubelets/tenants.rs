//! A tenant's CPU moving between pods, measured from their own cgroups.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use plimsoll::units::Millicores;
use plimsoll_e2e::{Certificate, eventually};
use serde_json::json;

use crate::cgroups::{WORK, cores_over, read, set_busy, shell};
use crate::site::{NO_HISTORY, Site, restarts};

const LIMIT: f64 = 1.0;

/// Samples both quotas until they are as expected, and returns how long that took.
async fn await_limits(site: &Site, seconds: u64, is_expected: impl Fn(f64, f64) -> bool) -> Result<Duration> {
    let (began, limit) = (Instant::now(), async |pod| read(site, pod).await?.limit.context("a pod has no limit"));
    loop {
        // One is read before and after the other, so that a sample is of one moment.
        let (owner, borrower, again) = (limit("owner").await?, limit("borrower").await?, limit("owner").await?);
        ensure!(owner.min(again) + borrower <= LIMIT + 1e-6, "the limits are {owner} and {borrower}");
        ensure!(began.elapsed().as_secs() < seconds, "after {seconds} s the limits are {owner} and {borrower}");
        if is_expected(again, borrower) {
            return Ok(began.elapsed());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_pod_s_cpu_goes_to_a_busy_one_and_returns_when_it_wakes() -> Result<()> {
    let site = Site::start(1, Certificate::Requested).await?;
    site.install(NO_HISTORY).await?;
    site.await_health().await?;
    let spec = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}, "cpu": {"reservation": "600m", "limit": "1"}});
    site.apply(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "TenantCapacity", "metadata": {"name": "acme"}, "spec": spec})).await?;
    site.run("kubectl wait tenant acme --for=condition=Ready").await?;
    for name in ["owner", "borrower"] {
        let container = json!({"name": "app", "image": "busybox:1", "command": ["sh", "-c", WORK], "resources": {"requests": {"cpu": "100m"}}});
        site.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "shop"}}, "spec": {"containers": [container]}})).await?;
    }
    site.await_ready("app=shop", 2).await?;
    tokio::try_join!(set_busy(&site, "owner"), set_busy(&site, "borrower"))?;
    let are_even = |owner: f64, borrower: f64| owner.min(borrower) > 0.47;
    await_limits(&site, 90, are_even).await?;
    eventually(120, async || {
        let used: Millicores = site.run("kubectl get tenant acme -o jsonpath={.status.cpu.used}").await?.parse()?;
        (used.0 > 850).then_some(()).context("both are not yet seen to be busy")
    })
    .await?;

    shell(&site, "owner", "rm /busy").await?;
    let lent = await_limits(&site, 60, |_, borrower| borrower > 0.85).await?;
    let borrowed = cores_over(&site, "borrower", 5).await?;
    set_busy(&site, "owner").await?;
    let returned = await_limits(&site, 60, are_even).await?;
    let regained = cores_over(&site, "owner", 5).await?;
    println!("after {lent:?} the borrower used {borrowed:.2} cores; after {returned:?} the owner used {regained:.2}");
    ensure!(borrowed > 0.75 && regained > 0.42 && site.list("app=shop").await?.iter().all(|pod| restarts(pod) == 0));
    site.check_logs()
}

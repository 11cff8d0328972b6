//! Placing by launch time, with registries that misbehave and with OABF's wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::Router;
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::lab::{FAST, Lab, deployment, merged, pod};

/// A pod that has come only for launch time.
fn hasty(name: &str, image: &str) -> Value {
    merged(
        pod(name, None),
        json!({"spec": {"schedulerName": "plimsoll", "containers": [{"name": "app", "image": image}]}}),
    )
}

async fn list_images(lab: &Lab, node: &str, images: &[(&str, u64)]) -> Result<()> {
    let images: Vec<_> =
        images.iter().map(|(name, size)| json!({"names": [name], "sizeBytes": size * 1_000_000})).collect();
    let patch = json!({"status": {"images": images}});
    lab.kubectl(&format!("patch node {node} --subresource status --type merge -p {patch}")).await.map(drop)
}

async fn place(lab: &Lab, name: &str, image: &str) -> Result<String> {
    lab.create(&hasty(name, image)).await?;
    lab.await_bound(&format!("app={name}"), 1).await?;
    lab.node_of(name).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_registry_delays_no_pod_and_shows_in_the_doctor_and_no_other_is_called() -> Result<()> {
    let mut lab = Lab::start("own", 3, "").await?;
    let (mut servers, mut hosts) = (JoinSet::new(), Vec::new());
    for status in [None, Some(StatusCode::TOO_MANY_REQUESTS), Some(StatusCode::UNAUTHORIZED), Some(StatusCode::OK)] {
        let (address, calls) = (lab.plane.free_address()?, Arc::new(AtomicUsize::new(0)));
        hosts.push((address.to_string(), calls.clone()));
        let answer = async move || {
            calls.fetch_add(1, Ordering::Relaxed);
            let Some(status) = status else { return std::future::pending().await };
            status
        };
        servers.spawn(
            axum::serve(tokio::net::TcpListener::bind(address).await?, Router::new().fallback(answer)).into_future(),
        );
    }
    let ([slow, limiting, refusing, unnamed], down) =
        ([0, 1, 2, 3].map(|at| &hosts[at].0), lab.plane.free_address()?.to_string());
    let entry = |host: &String| {
        (
            host.clone(),
            json!({"url": format!("http://{host}"), "basicAuth": {"username": "me", "passwordFile": "password"}}),
        )
    };
    let registries = serde_json::Map::from_iter([slow, limiting, refusing, &down].map(entry));
    std::fs::write(lab.plane.folder().join("sources.yaml"), json!({"registries": registries}).to_string())?;
    std::fs::write(lab.plane.folder().join("password"), "secret")?;
    lab.operator.start(&lab.plane, &format!("{FAST} --sources=sources.yaml")).await?;
    lab.start_scheduler()?;

    for (number, host) in [slow, limiting, refusing, &down, unnamed].into_iter().enumerate() {
        let holder = format!("node-{}", number % 3);
        list_images(&lab, &holder, &[(&format!("{host}/app:1"), 2000)]).await?;
        ensure!(place(&lab, &format!("pod-{number}"), &format!("{host}/app:2")).await? == holder, "{host}");
    }
    let samples = lab.operator.samples().await?;
    let answering: f64 = samples.all("call_duration_seconds_sum").iter().sum();
    ensure!(answering < 4.0, "the calls took {answering} s, and one wait for the slow registry takes 5");
    for (host, trouble) in [
        (slow, "got no answer"),
        (limiting, "is limiting the rate"),
        (refusing, "refuses the login"),
        (&down, "cannot be reached"),
    ] {
        lab.plane.await_output(40, "plimsoll doctor", &format!("registries.{host} {trouble}")).await?;
    }
    let calls: Vec<usize> = hosts.iter().map(|(_, calls)| calls.load(Ordering::Relaxed)).collect();
    ensure!(calls[..3].iter().all(|calls| (1..20).contains(calls)) && calls[3] == 0, "{calls:?}");
    ensure!(lab.operator.samples().await?.get(r#"launch_seconds_count{figure="actual"}"#) >= 5.0);

    // Replicas still spread, though only one node has their image.
    list_images(&lab, "node-0", &[("docker.io/library/web:1", 5000)]).await?;
    lab.nodes.set_startup("node", Duration::from_secs(20));
    let template = json!({"spec": {"template": {"spec": hasty("", "web:1")["spec"]}}});
    lab.plane.apply(merged(deployment("web", 6, None), template)).await?;
    lab.await_bound("app=web", 6).await?;
    let spread = lab.per_node("app=web").await?;
    ensure!(spread.get("node-0").is_some_and(|count| (1..=4).contains(count)), "{spread:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn oabf_s_planned_wait_ends_and_holds_up_no_other_pod() -> Result<()> {
    let mut lab = Lab::start("own", 2, "--launch-policy=oabf").await?;
    lab.start_scheduler()?;
    list_images(&lab, "node-0", &[("cached:1", 10)]).await?;
    list_images(&lab, "node-1", &[("first:1", 270), ("second:1", 500)]).await?;
    lab.kubectl("cordon node-1").await?;
    place(&lab, "warm-up", "cached:1").await?;
    lab.nodes.set_startup("node", Duration::from_secs(60));
    // Its pull should take 8.6 s.
    place(&lab, "first", "first:1").await?;
    let began = Instant::now();
    lab.create(&hasty("second", "second:1")).await?;
    lab.await_output("get pod second -o jsonpath={.status}", "are to finish their image pulls first").await?;
    place(&lab, "third", "cached:1").await?;
    ensure!(lab.node_of("second").await.is_err());
    lab.await_bound("app=second", 1).await?;
    ensure!(began.elapsed() > Duration::from_secs(6), "it waited for {:?}", began.elapsed());
    Ok(())
}

//! How fast a real kube-scheduler binds pods.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::routing::post;
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use plimsoll_e2e::Process;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::objects::Release;

const BURST: usize = 1000;
/// After one that warms up.
const ROUNDS: usize = 5;

pub async fn measure(nodes: usize) -> Result<()> {
    // With more pods the scheduler's own spreading would hide any extender's cost.
    let mut fleet =
        Fleet::start(nodes, 3 * nodes, Release { workload: 0, number: 0, replicas: 1, opts_in: false }).await?;
    fleet.make_history().await?;
    // Starting pods would keep the API server busy, and so hide it too.
    fleet.nodes.set_startup("node", Duration::from_secs(3600));
    let start = |fleet: &Fleet, mut configuration: Value, user: &str| {
        configuration["clientConnection"] =
            json!({"kubeconfig": fleet.plane.kubeconfig(user), "qps": 5000, "burst": 5000});
        fleet.plane.start_scheduler("scheduler", &configuration.to_string())
    };
    let mut configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "leaderElection": {"leaderElect": false},
    });
    let plain = configuration.clone();
    let stock = rate(&fleet, start(&fleet, plain.clone(), "default-scheduler")?, false).await?;

    let listener = tokio::net::TcpListener::bind((fleet.plane.host, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    configuration["extenders"] = json!([{"urlPrefix": url, "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 2, "nodeCacheCapable": true}]);
    tokio::spawn(axum::serve(listener, idle_extender()).into_future());
    let noop = rate(&fleet, start(&fleet, configuration, "default-scheduler")?, false).await?;

    // The operator runs only now, so all that it and the kubelets cost counts against it.
    fleet.operator.start(&fleet.plane, "").await?;
    fleet.await_usage().await?;
    let charts = serde_saphyr::from_str(&fleet.operator.scheduler_configuration(&fleet.plane)?)?;
    let plimsoll = rate(&fleet, start(&fleet, charts, "plimsoll-scheduler")?, true).await?;
    let samples = fleet.operator.samples().await?;
    ensure!(samples.get(r#"binds_total{outcome="Bound"}"#) >= (ROUNDS * BURST) as f64, "Plimsoll did not bind them");
    crate::measures::print_means(&samples);
    // This tells the extender's cost from that of sharing a machine with the operator and the kubelets that it reads.
    let beside = rate(&fleet, start(&fleet, plain, "default-scheduler")?, false).await?;
    println!("{}", json!({"stock": stock, "noop": noop, "plimsoll": plimsoll, "stockBesideOperator": beside}));
    Ok(())
}

fn idle_extender() -> Router {
    let filter = async |Json(call): Json<Value>| Json(json!({"NodeNames": call["NodeNames"]}));
    let prioritize = async |Json(call): Json<Value>| {
        let names = call["NodeNames"].as_array().into_iter().flatten();
        Json(Value::from_iter(names.map(|name| json!({"Host": name, "Score": 0}))))
    };
    Router::new().route("/filter", post(filter)).route("/prioritize", post(prioritize))
}

/// The median of the pods bound each second, from the first binding of a burst to its last.
async fn rate(fleet: &Fleet, scheduler: Process, opts_in: bool) -> Result<f64> {
    let (all, mut rates) = (Api::<Pod>::all(fleet.plane.client.clone()), Vec::new());
    for round in 0..=ROUNDS {
        let releases = fleet.releases.iter().cycle().skip(round * BURST).take(BURST / 10);
        let burst =
            Vec::from_iter(releases.flat_map(|it| (1..=10).map(|replica| Release { opts_in, ..*it }.pod(replica))));
        let version = all.list_metadata(&ListParams::default().limit(1)).await?.metadata.resource_version;
        if round > 0 {
            scheduler.hang()?;
        }
        fleet.create(&burst).await?;
        let events =
            all.watch_metadata(&WatchParams::default().fields("spec.nodeName!="), &version.unwrap_or_default()).await?;
        scheduler.resume()?;
        let bound = events.try_filter_map(async |event| Ok(matches!(event, WatchEvent::Added(_)).then(Instant::now)));
        let times: Vec<Instant> = bound.take(BURST).try_collect().await?;
        let took = *times.get(BURST - 1).with_context(|| scheduler.log())? - times[0];
        rates.extend((round > 0).then(|| ((BURST - 1) as f64 / took.as_secs_f64()).round()));
        fleet.delete(&burst).await?;
    }
    rates.sort_by(f64::total_cmp);
    eprintln!("Pods each second: {rates:?}");
    Ok(rates[ROUNDS / 2])
}

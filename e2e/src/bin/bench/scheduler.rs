//! How fast a real kube-scheduler binds pods.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::routing::post;
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use plimsoll_e2e::{Process, merged};
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::objects::Release;

const WARM_UP: usize = 200;
const BURST: usize = 1000;
const ROUNDS: usize = 9;

/// The pods of a ReplicaSet are spread unasked, which takes most of any scheduler's time and so hides an extender's cost.
pub async fn measure(nodes: usize, as_replicas: bool) -> Result<()> {
    // With more pods the scheduler's own spreading would hide any extender's cost.
    let mut fleet =
        Fleet::start(nodes, 3 * nodes, Release { workload: 0, number: 0, replicas: 1, opts_in: false }).await?;
    fleet.make_history().await?;
    // Starting pods would keep the API server busy, and so hide it too.
    fleet.nodes.set_startup("node", Duration::from_secs(3600));

    let listener = tokio::net::TcpListener::bind((fleet.plane.host, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, idle_extender()).into_future());
    let plain = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "leaderElection": {"leaderElect": false},
    });
    let extender = json!({"urlPrefix": url, "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 2, "nodeCacheCapable": true});
    let idle = merged(plain.clone(), json!({"extenders": [extender]}));
    let charts = serde_saphyr::from_str(&fleet.operator.scheduler_configuration(&fleet.plane)?)?;

    // The schedulers take turns, so that the machine's changing speed falls on all of them.
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let [usual, opted_in] = [false, true].map(|opts_in| pods(&fleet, round, opts_in, as_replicas));
        let noop = take_turn(&fleet, &idle, "default-scheduler", &usual).await?;
        let stock = take_turn(&fleet, &plain, "default-scheduler", &usual).await?;
        // The operator runs only now, so all that it and the kubelets cost counts against it.
        fleet.operator.start(&fleet.plane, "").await?;
        fleet.await_usage().await?;
        let plimsoll = take_turn(&fleet, &charts, "plimsoll-scheduler", &opted_in).await?;
        let samples = fleet.operator.samples().await?;
        ensure!(samples.get(r#"binds_total{outcome="Bound"}"#) >= BURST as f64, "Plimsoll did not bind them");
        crate::measures::print_means(&samples);
        // This tells the extender's cost from that of sharing a machine with the operator and the kubelets that it reads.
        let beside = take_turn(&fleet, &plain, "default-scheduler", &usual).await?;
        fleet.operator.process = None;
        eprintln!("Round {round}: {}", report([stock, noop, plimsoll, beside]));
        rounds.push([stock, noop, plimsoll, beside]);
    }
    let median = |scheduler: usize| {
        let mut rates = Vec::from_iter(rounds.iter().map(|round| round[scheduler]));
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    };
    println!("{}", report(std::array::from_fn(median)));
    Ok(())
}

fn report([stock, noop, plimsoll, beside]: [f64; 4]) -> Value {
    json!({"stock": stock, "noop": noop, "plimsoll": plimsoll, "stockBesideOperator": beside})
}

fn idle_extender() -> Router {
    let filter = async |Json(call): Json<Value>| Json(json!({"NodeNames": call["NodeNames"]}));
    let prioritize = async |Json(call): Json<Value>| {
        let names = call["NodeNames"].as_array().into_iter().flatten();
        Json(Value::from_iter(names.map(|name| json!({"Host": name, "Score": 0}))))
    };
    Router::new().route("/filter", post(filter)).route("/prioritize", post(prioritize))
}

/// Enough for one turn, ten from each workload.
fn pods(fleet: &Fleet, round: usize, opts_in: bool, as_replicas: bool) -> Vec<Value> {
    let owners = if as_replicas { json!({}) } else { json!({"metadata": {"ownerReferences": []}}) };
    let releases = fleet.releases.iter().cycle().skip(round * BURST);
    let pods = releases.flat_map(|it| (1..=10).map(move |replica| Release { opts_in, ..*it }.pod(replica)));
    pods.take(WARM_UP + BURST).map(|pod| merged(pod, owners.clone())).collect()
}

/// The pods that a new scheduler binds each second once it is warm.
async fn take_turn(fleet: &Fleet, configuration: &Value, user: &str, pods: &[Value]) -> Result<f64> {
    let connection =
        json!({"clientConnection": {"kubeconfig": fleet.plane.kubeconfig(user), "qps": 5000, "burst": 5000}});
    let scheduler = fleet.plane.start_scheduler("scheduler", &merged(configuration.clone(), connection).to_string())?;
    let (warm_up, burst) = pods.split_at(WARM_UP);
    rate(fleet, &scheduler, warm_up).await?;
    rate(fleet, &scheduler, burst).await
}

/// The pods bound each second, from the first binding of a burst to its last.
async fn rate(fleet: &Fleet, scheduler: &Process, burst: &[Value]) -> Result<f64> {
    let all = Api::<Pod>::all(fleet.plane.client.clone());
    let version = all.list_metadata(&ListParams::default().limit(1)).await?.metadata.resource_version;
    scheduler.hang()?;
    fleet.create(burst).await?;
    let events =
        all.watch_metadata(&WatchParams::default().fields("spec.nodeName!="), &version.unwrap_or_default()).await?;
    scheduler.resume()?;
    let bound = events.try_filter_map(async |event| Ok(matches!(event, WatchEvent::Added(_)).then(Instant::now)));
    let times: Vec<Instant> = bound.take(burst.len()).try_collect().await?;
    let took = *times.get(burst.len() - 1).with_context(|| scheduler.log())? - times[0];
    fleet.delete(burst).await?;
    Ok(((burst.len() - 1) as f64 / took.as_secs_f64()).round())
}

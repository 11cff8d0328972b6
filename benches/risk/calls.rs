//! The extender over loopback HTTP, with a week of history and 30 pods on each node.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::routing::post;
use axum::{Json, Router};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::Pod;
use kube::client::Body;
use plimsoll::api::CLASS_LABEL;
use plimsoll::cluster::{Clock, Cluster, Setup, watches};
use plimsoll::engine::{Engine, NodeId, NodeSize, PodFacts, PodId, Settings, WorkloadKey, WorkloadKind};
use plimsoll::extender::Extender;
use plimsoll::policy::packing::Model;
use plimsoll::replay::packing::Trace;
use plimsoll::report::table;
use plimsoll::telemetry::Metrics;
use plimsoll::units::{Millicores, Timescale};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::timings;

const PODS_PER_NODE: usize = 30;
const RUNS: usize = 501;
/// The two handlers take this many turns each, so that the machine's changing speed falls on both.
const TURNS: usize = 10;
const WORKLOADS: usize = 3000;
const SCALE: Timescale = Timescale::STANDARD;

fn facts(workload: usize) -> PodFacts {
    let workload =
        Some(WorkloadKey { owner: format!("shop/Service.example.com/{workload}").into(), kind: WorkloadKind::Service });
    let (limit, request) = (Millicores(2000), Millicores(250));
    PodFacts { workload, class: None, managed: true, baseline: limit, request, limit: Some(limit), started: None }
}

/// An engine that has watched 100 nodes for a week and all of them for the last hours, and its time to close a slot.
fn engine_with(nodes: usize, trace: &Trace, clock: Clock) -> (Engine, Duration) {
    let long = Duration::from_secs(3600);
    let first_slot = SCALE.slot_at(clock.now()) - trace.usage.len() as u64;
    let settings = Settings { scale: SCALE, model: Model::Aligned, stale_after: long, reservation_lifetime: long };
    let mut engine = Engine::new(settings, SCALE.start_of(first_slot));
    let mut fleet: Vec<(NodeId, Vec<(PodId, usize)>)> = Vec::new();
    let mut closing = Duration::ZERO;
    for (step, row) in trace.usage.iter().enumerate() {
        let hours_left = (trace.usage.len() - step) / SCALE.hour();
        for node in fleet.len()..if hours_left < 4 { nodes } else { 100 } {
            let (name, cpu) = (format!("node-{node}"), Millicores(12_000));
            let id = engine.set_node(&name, NodeSize { capacity: cpu, allocatable: cpu });
            let place = |pod: usize| {
                let workload = (pod * 7 + node / 100) % WORKLOADS;
                (engine.set_pod(&pod.to_string(), facts(workload), Some(&name)), workload)
            };
            fleet.push((id, (node * PODS_PER_NODE..(node + 1) * PODS_PER_NODE).map(place).collect()));
        }
        for (node, pods) in &fleet {
            let usage: Vec<_> = pods.iter().map(|(pod, workload)| (*pod, row[*workload])).collect();
            engine.observe(*node, usage.iter().map(|(_, usage)| usage).sum(), &usage);
        }
        let started = Instant::now();
        engine.advance(SCALE.start_of(first_slot + step as u64 + 1));
        closing = closing.max(started.elapsed());
    }
    (engine, closing)
}

/// An API server with nothing in it, so that the watches finish listing and leave the engine as it is.
fn empty_api_server() -> kube::Client {
    let answer = tower::service_fn(async |request: http::Request<Body>| {
        if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            std::future::pending::<()>().await;
        }
        http::Response::builder().body(Body::from(br#"{"metadata":{"resourceVersion":"1"},"items":[]}"#.to_vec()))
    });
    kube::Client::new(answer, "default")
}

fn call_for(workload: &str, names: &[String]) -> Vec<u8> {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Service", "name": workload, "uid": "1", "controller": true});
    let resources = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "2"}});
    let pod = json!({
        "metadata": {"namespace": "shop", "name": "new", "labels": {CLASS_LABEL: "own-size"}, "ownerReferences": [owner]},
        "spec": {"schedulerName": "plimsoll", "containers": [{"name": "app", "image": "app:1", "resources": resources}]},
    });
    json!({"Pod": pod, "NodeNames": names}).to_string().into_bytes()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Call {
    #[expect(dead_code, reason = "it is only decoded")]
    pod: Box<Pod>,
    node_names: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Score {
    host: String,
    score: u8,
}

/// Handlers that only decode a call, and encode a reply that keeps so many nodes.
fn echo(kept: usize) -> Router {
    let names = |body: Bytes| serde_json::from_slice::<Call>(&body).unwrap().node_names.into_iter();
    let filter = async move |body| Json(BTreeMap::from([("NodeNames", Vec::from_iter(names(body).take(kept)))]));
    let prioritize = async move |body| Json(Vec::from_iter(names(body).map(|host| Score { host, score: 1 })));
    Router::new().route("/filter", post(filter)).route("/prioritize", post(prioritize))
}

/// The scheduler names `sample` of the nodes, and others each time.
fn measure_with(nodes: usize, sample: usize, trace: &Trace) -> anyhow::Result<Vec<(&'static str, Duration)>> {
    let (runtime, clock) = (tokio::runtime::Runtime::new()?, Clock::start());
    let _context = runtime.enter();
    let (engine, closing) = engine_with(nodes, trace, clock);
    let setup = Setup {
        stale_after: Duration::MAX,
        namespace: "default".to_owned(),
        routing: Default::default(),
        stall_after: Duration::MAX,
    };
    let cluster = Arc::new(Cluster::new([(); 2].map(|()| empty_api_server()), setup, Metrics::new()?, clock, engine));
    runtime.spawn(watches::run(cluster.clone()));
    runtime.block_on(cluster.synced());
    let serve = |routes: Router| {
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr();
        runtime.spawn(axum::serve(listener, routes).into_future());
        address
    };
    let client = Client::builder(TokioExecutor::new()).build_http();
    let call = |address: SocketAddr, verb: &str, body: &Vec<u8>| {
        let request = http::Request::post(format!("http://{address}/{verb}")).body(Body::from(body.clone())).unwrap();
        let reply =
            runtime.block_on(async { client.request(request).await.unwrap().collect().await.unwrap().to_bytes() });
        assert!(reply.starts_with(b"[{") || reply.starts_with(br#"{"NodeNames":[""#), "{reply:?}");
        reply
    };
    let time = |address, verb, calls: &[Vec<u8>]| {
        let mut calls = calls.iter().cycle();
        timings(RUNS, || drop(call(address, verb, calls.next().unwrap())))
    };
    let (ours, names) =
        (serve(Extender::new(cluster).router())?, Vec::from_iter((0..nodes).map(|node| format!("node-{node}"))));
    let samples = |workload| Vec::from_iter(names.chunks_exact(sample).map(|names| call_for(workload, names)));
    let first = timings(1, || drop(call(ours, "filter", &samples("0")[0])))[0];
    let kept = |body| {
        let mut reply: Value = serde_json::from_slice(&call(ours, "filter", body)).unwrap();
        serde_json::from_value::<Vec<String>>(reply["NodeNames"].take()).unwrap()
    };
    let (filters, mut rows) = (samples("0"), Vec::new());
    let shortlists = Vec::from_iter(filters.iter().map(kept));
    let (bare, scorings) =
        (serve(echo(shortlists[0].len()))?, Vec::from_iter(shortlists.iter().map(|it| call_for("0", it))));
    for (verb, calls, [p99, echoed]) in [
        ("filter", &filters, ["filter, p99", "filter, only decoded and encoded"]),
        ("prioritize", &scorings, ["prioritize, p99", "prioritize, only decoded and encoded"]),
    ] {
        let mut times = [Vec::new(), Vec::new()];
        for (side, address) in [ours, bare].into_iter().enumerate().cycle().take(2 * TURNS) {
            times[side].extend(time(address, verb, calls));
        }
        times.iter_mut().for_each(|times| times.sort());
        let percentile = |side: usize, rank: usize| times[side][TURNS * RUNS * rank / 100];
        rows.extend([(verb, percentile(0, 50)), (p99, percentile(0, 99)), (echoed, percentile(1, 50))]);
    }
    rows.push(("filter, a new workload", time(ours, "filter", &samples("unseen"))[RUNS / 2]));
    Ok([rows, vec![("the first filter after a start", first), ("closing a slot, at worst", closing)]].concat())
}

pub fn measure() -> anyhow::Result<String> {
    plimsoll::runtime::memory::give_back_at_once();
    let trace = Trace::synthetic(2, WORKLOADS, 7);
    let sizes = [measure_with(100, 100, &trace)?, measure_with(1000, 420, &trace)?, measure_with(5000, 500, &trace)?];
    let row = |number: usize| {
        let [small, middle, large] =
            sizes.each_ref().map(|rows| format!("{:.3} ms", rows[number].1.as_secs_f64() * 1e3));
        [sizes[0][number].0.to_owned(), small, middle, large]
    };
    Ok(table(["CALL", "100 NODES", "1,000 NODES", "5,000 NODES"], (0..sizes[0].len()).map(row)))
}

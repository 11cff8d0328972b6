//! The extender over loopback HTTP, with a week of history and 30 pods on each node.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kube::client::Body;
use plimsoll::cluster::{Clock, Cluster, Setup, watches};
use plimsoll::engine::{Engine, NodeId, NodeSize, PodFacts, PodId, Settings, WorkloadKey, WorkloadKind};
use plimsoll::extender::Extender;
use plimsoll::policy::packing::Model;
use plimsoll::replay::packing::Trace;
use plimsoll::report::table;
use plimsoll::telemetry::Metrics;
use plimsoll::units::{Millicores, Timescale};
use serde_json::{Value, json};

use crate::median;

const PODS_PER_NODE: usize = 30;
const WORKLOADS: usize = 3000;
const SCALE: Timescale = Timescale::STANDARD;

fn facts(workload: usize) -> PodFacts {
    let workload =
        Some(WorkloadKey { owner: format!("shop/Service.example.com/{workload}"), kind: WorkloadKind::Service });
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
            let (name, cpu) = (format!("node-{node}"), Millicores(10_000));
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

fn call_for(workload: &str, nodes: usize) -> Vec<u8> {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Service", "name": workload, "uid": "1", "controller": true});
    let resources = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "2"}});
    let pod = json!({
        "metadata": {"namespace": "shop", "name": "new", "ownerReferences": [owner]},
        "spec": {"schedulerName": "plimsoll", "containers": [{"name": "app", "resources": resources}]},
    });
    let names: Vec<String> = (0..nodes).map(|node| format!("node-{node}")).collect();
    json!({"Pod": pod, "NodeNames": names}).to_string().into_bytes()
}

fn measure_with(nodes: usize, trace: &Trace) -> anyhow::Result<[Duration; 5]> {
    let (runtime, clock) = (tokio::runtime::Runtime::new()?, Clock::start());
    let _context = runtime.enter();
    let (engine, closing) = engine_with(nodes, trace, clock);
    let setup = Setup {
        stale_after: Duration::MAX,
        namespace: "default".to_owned(),
        routing: Default::default(),
        stall_after: Duration::MAX,
    };
    let cluster = Arc::new(Cluster::new(empty_api_server(), setup, Metrics::new()?, clock, engine));
    runtime.spawn(watches::run(cluster.clone()));
    runtime.block_on(cluster.synced());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, Extender::new(cluster).router()).into_future());

    let client = Client::builder(TokioExecutor::new()).build_http();
    let time = |runs, verb: &str, call: Vec<u8>| {
        let mut reply = Default::default();
        let time = median(runs, || {
            let request =
                http::Request::post(format!("http://{address}/{verb}")).body(Body::from(call.clone())).unwrap();
            reply =
                runtime.block_on(async { client.request(request).await.unwrap().collect().await.unwrap().to_bytes() });
        });
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert!(reply.is_array() || reply["NodeNames"].is_array(), "{reply}");
        time
    };
    let first = time(1, "filter", call_for("0", nodes));
    let [filter, unseen, prioritize] = [("filter", "0"), ("filter", "unseen"), ("prioritize", "0")]
        .map(|(verb, pod)| time(101, verb, call_for(pod, nodes)));
    Ok([filter, unseen, prioritize, first, closing])
}

pub fn measure() -> anyhow::Result<String> {
    let trace = Trace::synthetic(2, WORKLOADS, 7);
    let (small, large) = (measure_with(100, &trace)?, measure_with(5000, &trace)?);
    let names = [
        "filter",
        "filter, a new workload",
        "prioritize",
        "the first filter after a start",
        "closing a slot, at worst",
    ];
    let milliseconds = |time: Duration| format!("{:.2} ms", time.as_secs_f64() * 1e3);
    let row = |number: usize| [names[number].to_owned(), milliseconds(small[number]), milliseconds(large[number])];
    Ok(table(["CALL", "100 NODES", "5,000 NODES"], (0..names.len()).map(row)))
}

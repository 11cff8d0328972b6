//! Many pods at once, and the reservations that keep them within the budgets.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::Path;
use axum::{Json, Router, routing};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use plimsoll_e2e::{Reporting, eventually};
use serde_json::{Value, json};

use crate::lab::{FAST, Lab, WEB_USAGE, deployment, merged, pod};

const NODES: usize = 4;
const PODS: usize = 200;

/// Leaves 200 pods with lowered requests pending, for a scheduler to find all at once.
async fn queue_burst(lab: &Lab) -> Result<()> {
    lab.plane.apply(deployment("web", PODS, Some("own-size"))).await?;
    eventually(60, async || {
        let pods = lab.summaries("app=web").await?;
        let lowered = pods.iter().filter(|pod| pod.routed && pod.request.0.abs_diff(WEB_USAGE) <= 2).count();
        ensure!((lowered, pods.len()) == (PODS, PODS), "{lowered} of {} pods are lowered", pods.len());
        Ok(())
    })
    .await
}

async fn await_standstill(lab: &Lab) -> Result<()> {
    eventually(90, async || {
        let before = lab.per_node("app=web").await?;
        tokio::time::sleep(Duration::from_secs(4)).await;
        ensure!(before.len() == NODES && before == lab.per_node("app=web").await?, "pods are still being bound");
        Ok(())
    })
    .await
}

async fn check_no_node_is_past_its_budget(lab: &Lab) -> Result<()> {
    // Whatever the model says, true usage must stay under the 95% from which a node counts as overloaded.
    let counts = lab.per_node("app=web").await?;
    ensure!(counts.values().all(|pods| *pods as u32 * WEB_USAGE <= 7600), "past the budget: {counts:?}");
    let risks = lab.operator.samples().await?.all("node_overload_predicted_ratio");
    ensure!(risks.len() == NODES && risks.iter().all(|risk| *risk <= 0.01), "past the budget: {risks:?}");
    Ok(())
}

/// The operator counts exactly the pods that the API server says are bound.
async fn await_clean_ledger(lab: &Lab) -> Result<()> {
    // Expiry must not hide a leak. Only a binding that the API server was too slow to answer may need it.
    let in_doubt = lab.operator.samples().await?.get("binds_total{outcome=\"InDoubt\"}");
    println!("{in_doubt} bindings were in doubt");
    eventually(if in_doubt > 0.0 { 30 } else { 5 }, async || {
        let (samples, bound) = (lab.operator.samples().await?, lab.per_node("").await?.values().sum::<usize>());
        let ledger = (samples.get("reservations"), samples.get("placed_pods"));
        ensure!(ledger == (0.0, bound as f64), "reserved and placed are {ledger:?}, with {bound} pods bound");
        Ok(())
    })
    .await
}

async fn burst_on_frozen_metrics(configure: impl Fn(String) -> String) -> Result<Lab> {
    let mut lab = Lab::start("own", NODES, "--stale-after=1h").await?;
    lab.learn_web().await?;
    lab.nodes.set_reporting(Reporting::Frozen);
    queue_burst(&lab).await?;
    let configuration = configure(lab.operator.scheduler_configuration(&lab.plane)?);
    lab.schedulers.push(lab.plane.start_scheduler("extended", &configuration)?);
    await_standstill(&lab).await?;
    Ok(lab)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_fills_the_nodes_to_their_budgets_and_no_further() -> Result<()> {
    let lab = burst_on_frozen_metrics(|configuration| configuration).await?;
    check_no_node_is_past_its_budget(&lab).await?;
    await_clean_ledger(&lab).await?;

    // The written requests would allow 8 a node, and the lowered ones 40.
    // Pods that met a slow API server back off for longer than a standstill takes.
    let counts = eventually(30, async || {
        let counts = lab.per_node("app=web").await?;
        ensure!(counts.values().all(|pods| *pods >= 20), "{counts:?}");
        Ok(counts)
    })
    .await?;
    println!("{counts:?}");
    let waiting = lab.pods.list(&ListParams::default().fields("spec.nodeName=")).await?.items.remove(0);
    let call = json!({"Pod": waiting, "NodeNames": counts.keys().collect::<Vec<_>>()});
    eventually(15, async || {
        ensure!(lab.call("filter", &call).await?.1["NodeNames"] == json!([]), "some node has budget left");
        Ok(())
    })
    .await?;
    check_no_node_is_past_its_budget(&lab).await
}

#[tokio::test(flavor = "multi_thread")]
async fn without_reservations_the_same_burst_passes_the_budgets() -> Result<()> {
    // Reservations are made by the bind verb. Without it, the operator hears of a pod only from its watch.
    let lab = burst_on_frozen_metrics(|configuration| configuration.replace("bindVerb: bind", "bindVerb: ''")).await?;
    let failure = check_no_node_is_past_its_budget(&lab).await.expect_err("the check did not fail");
    assert!(failure.to_string().starts_with("past the budget"), "{failure:#}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_in_mid_burst_leaks_nothing_and_passes_no_budget() -> Result<()> {
    let flags = "--stale-after=1h --checkpoint-interval=500ms";
    let mut lab = Lab::start("own", NODES, flags).await?;
    lab.learn_web().await?;
    queue_burst(&lab).await?;
    lab.start_scheduler()?;
    let running = |lab: &Lab| lab.nodes.tallies("node").iter().map(|node| node.pods).sum::<usize>();
    let first_pod = async {
        while running(&lab) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), first_pod).await?;
    lab.operator.process = None;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = running(&lab);

    lab.operator.start(&lab.plane, &format!("{FAST} {flags}")).await?;
    // Pods that met the dead extender back off for up to 10 s.
    eventually(30, async || (running(&lab) > before).then_some(()).context("the burst was over too soon")).await?;
    await_standstill(&lab).await?;
    await_clean_ledger(&lab).await?;
    let counts = lab.per_node("app=web").await?;
    println!("{counts:?}");
    assert!(counts.values().all(|pods| (20..=38).contains(pods)), "{counts:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn pods_deleted_between_filter_and_bind_leak_nothing() -> Result<()> {
    let mut lab = Lab::start("own", NODES, "").await?;
    // A relay between the scheduler and the extender deletes each doomed pod just as its bind call arrives.
    let (pods, http, extender) = (lab.pods.clone(), lab.operator.http.clone(), lab.operator.extender);
    let deleted = Arc::new(AtomicUsize::new(0));
    let count = deleted.clone();
    let relay = move |Path(verb): Path<String>, Json(call): Json<Value>| async move {
        if let Some(name) = call["PodName"].as_str().filter(|name| name.starts_with("doomed")) {
            count.fetch_add(pods.delete(name, &DeleteParams::default()).await.is_ok().into(), Ordering::Relaxed);
        }
        let reply = http.post(format!("http://{extender}/{verb}")).json(&call).send().await.unwrap();
        Json(reply.json::<Value>().await.unwrap())
    };
    let listener = tokio::net::TcpListener::bind((lab.plane.host, 0)).await?;
    let configuration = lab.operator.scheduler_configuration(&lab.plane)?;
    let configuration = configuration.replace(&extender.to_string(), &listener.local_addr()?.to_string());
    tokio::spawn(axum::serve(listener, Router::new().route("/{verb}", routing::post(relay))).into_future());
    lab.schedulers.push(lab.plane.start_scheduler("extended", &configuration)?);

    // A finalizer keeps a pod in view, so room is reserved for it before the API server refuses the binding.
    for number in 0..6 {
        let finalizers = json!({"metadata": {"finalizers": (number % 2 == 0).then_some(["example.com/keep"])}});
        lab.create(&merged(pod(&format!("doomed-{number}"), Some("b1")), finalizers)).await?;
        lab.create(&pod(&format!("kept-{number}"), Some("b1"))).await?;
    }
    lab.await_bound("", 6).await?;
    eventually(20, async || {
        let samples = lab.operator.samples().await?;
        let [failed, refused] =
            ["Failed", "Unknown"].map(|outcome| samples.get(&format!("binds_total{{outcome=\"{outcome}\"}}")));
        ensure!(
            deleted.load(Ordering::Relaxed) >= 6 && failed >= 3.0 && failed + refused >= 6.0,
            "binds are still to come"
        );
        Ok(())
    })
    .await?;
    await_clean_ledger(&lab).await?;

    for number in [0, 2, 4] {
        let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        lab.pods.patch(&format!("doomed-{number}"), &PatchParams::default(), &release).await?;
    }
    lab.kubectl("delete pods --all").await?;
    await_clean_ledger(&lab).await
}

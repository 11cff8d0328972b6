//! A pod that no node can take.

use std::time::Duration;

use anyhow::Result;
use plimsoll_e2e::eventually;
use serde_json::json;

use crate::lab::{Lab, container, merged, pod};

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_pod_is_left_in_peace_and_placed_soon_after_load_falls() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    // Usage keeps changing, so a reason with a figure in it would change too.
    lab.nodes.set_demand(|pod| {
        if pod.app == "hog" { 7000.0 + (jiff::Timestamp::now().as_millisecond() % 900) as f64 } else { 0.0 }
    });
    let small_request = json!({"spec": {"containers": [container("app", Some("100m"), Some("8"))]}});
    lab.create(&merged(pod("hog", None), small_request)).await?;
    lab.await_bound("app=hog", 1).await?;
    lab.await_slots(28).await?;

    lab.create(&pod("patient", Some("own-size"))).await?;
    lab.await_output("get pod patient -o jsonpath={..message}", "1 node(s) would pass their overload risk budget")
        .await?;
    lab.await_output("events --for pod/patient", "The nearest, node-0, would reach a risk of").await?;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let samples = lab.operator.samples().await?;
    let filter_calls = samples.get("call_duration_seconds_count{verb=\"filter\"}");
    assert!((1.0..=4.0).contains(&filter_calls), "{filter_calls} filter calls");
    assert_eq!((samples.get("nudges_total"), samples.get("waiting_pods")), (0.0, 1.0));
    assert!(samples.get("node_overloaded_slots_total") > 0.0 || samples.all("node_overload_predicted_ratio")[0] > 0.0);
    assert!(lab.node_of("patient").await.is_err());

    // Nothing changes in the API, so only a nudge can wake the scheduler.
    lab.nodes.set_demand(|_| 100.0);
    eventually(15, async || lab.node_of("patient").await).await?;
    assert!(lab.operator.samples().await?.get("nudges_total") >= 1.0);
    Ok(())
}

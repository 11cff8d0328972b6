//! What bad readings and restarts may not do.

use anyhow::{Result, ensure};
use plimsoll_e2e::{Conditions, Fault, eventually};
use serde_json::json;

use super::{Scene, simple_target, target};

#[tokio::test(flavor = "multi_thread")]
async fn no_bad_reading_scales_down() -> Result<()> {
    let scene = Scene::start(1).await?;
    scene.service.set_rate(75.0);
    let prometheus = scene.start_prometheus().await?;
    scene.apply(simple_target(json!({}))).await?;
    scene.await_learning(64).await?;
    let busy = scene.await_replicas(8..).await?;

    // The load has nearly gone, so only the faults keep the count up.
    let only = async |rate, fault, message| {
        scene.service.set(Conditions { rate, fault: Some(fault), latency: None });
        scene.await_condition("web", &["DataFresh=False MissingData", message]).await?;
        scene.stays(3, busy..=busy).await
    };
    only(1.0, Fault::Empty, "The load is empty").await?;
    only(1.0, Fault::NotANumber, "The load is NaN").await?;
    only(1.0, Fault::Partial, "The load is partial: remote_read").await?;
    assert_eq!(scene.status("web").await?.load.as_deref(), Some("1"));
    only(1.0, Fault::Empty, "The load is empty").await?;
    only(2.0, Fault::Late, "The load is late").await?;
    assert_eq!(scene.status("web").await?.load.as_deref(), Some("2"));
    assert_eq!(scene.lab.operator.samples().await?.get("troubled_scaling_targets{condition=\"DataFresh\"}"), 1.0);

    prometheus.hang()?;
    only(1.0, Fault::Empty, "The load got no answer").await?;
    drop(prometheus);
    only(1.0, Fault::Empty, "The load cannot be reached").await?;
    assert_eq!(scene.status("web").await?.reason.as_deref(), Some("NoData"));

    scene.service.set_rate(1.0);
    let _prometheus = scene.start_prometheus().await?;
    scene.await_replicas(..busy).await?;
    scene.await_condition("web", &["DataFresh=True"]).await?;

    // A query over a range goes on answering while the scrapes fail, with ever less.
    scene.service.set_rate(75.0);
    let query = json!({"source": "main", "query": "sum(sum_over_time(request_rate[10s])) / 50"});
    scene.apply(simple_target(json!({"load": {"prometheus": query}}))).await?;
    scene.await_replicas(8..).await?;
    scene.service.set(Conditions { fault: Some(Fault::Down), ..Conditions::default() });
    scene.await_condition("web", &["DataFresh=False", "no longer being scraped"]).await?;
    scene.stays(12, scene.replicas().await?..).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_source_does_not_mask_a_high_one() -> Result<()> {
    let scene = Scene::start(2).await?;
    let _prometheus = scene.start_prometheus().await?;

    // The load is dead, and latency is high.
    scene.service.set(Conditions { rate: 1.0, latency: Some(2.0), fault: Some(Fault::Empty) });
    scene.apply(target(json!({"maxReplicas": 6}))).await?;
    scene.await_replicas(6..).await?;
    scene.await_event("The objective latency is being missed").await?;
    scene.await_condition("web", &["ScalingLimited=True TooManyReplicas"]).await?;

    // An objective is dead, and the load is high, though only part of it can be seen.
    scene.service.set(Conditions { rate: 85.0, latency: None, fault: Some(Fault::Partial) });
    let objectives = json!([
        {"name": "dead", "prometheus": {"source": "other", "query": "up"}, "atMost": 1},
        {"name": "rate", "loadPerReplica": {}, "atMost": 10},
    ]);
    scene.apply(target(json!({"objectives": objectives}))).await?;
    let raised = scene.await_replicas(9..).await?;
    let unknown = r#"The objective dead names the prometheus source "other", but"#;
    scene.await_condition("web", &["DataFresh=False", unknown, r#"only ["main"]"#]).await?;
    scene.service.set_rate(1.0);
    scene.stays(8, raised..).await
}

#[tokio::test(flavor = "multi_thread")]
async fn history_is_loaded_at_once_and_a_restart_keeps_the_model_and_the_count() -> Result<()> {
    let mut scene = Scene::start(6).await?;
    scene.service.set_rate(30.0);
    let _prometheus = scene.start_prometheus().await?;
    // This has a past of any length. Latency comes from the service, so capacity has to be learned.
    let load = json!({"prometheus": {"source": "main", "query": "vector(30)"}});
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 3}});
    scene.apply(target(json!({"load": load, "behavior": behavior}))).await?;
    scene.await_event("Prometheus had 46080 past readings").await?;
    let count = scene.await_replicas(4..=5).await?;
    scene.stays(5, 4..=5).await?;
    let (count, before) = (scene.replicas().await?.min(count), scene.status("web").await?);
    assert!(before.forecast.as_ref().is_some_and(|forecast| forecast.samples >= 46_080 && forecast.load == "30"));

    let process = scene.lab.operator.process.as_mut().unwrap();
    process.terminate()?;
    eventually(30, async || process.exit_status()).await?;
    // With Prometheus gone and the status erased, whatever comes back is from the checkpoint.
    drop(_prometheus);
    for restart in ["after SIGTERM", "after SIGKILL"] {
        scene.lab.kubectl(r#"patch sct web --subresource=status --type=merge -p {"status":null}"#).await?;
        scene.lab.operator.start(&scene.lab.plane, &Scene::flags()).await?;
        let after = scene.await_condition("web", &["DataFresh=False"]).await?;
        let samples = [&before, &after].map(|status| status.forecast.as_ref().map(|forecast| forecast.samples));
        ensure!(samples[1] >= samples[0] && after.replica_capacity.is_some(), "{restart}: {after:?}");
        assert_eq!(after.replica_capacity, before.replica_capacity, "{restart}");
        scene.stays(2, count..=count).await?;
        scene.lab.operator.process = None;
    }

    let _prometheus = scene.start_prometheus().await?;
    scene.lab.operator.start(&scene.lab.plane, &Scene::flags()).await?;
    scene.await_condition("web", &["DataFresh=True"]).await?;
    scene.stays(5, count..=count).await
}

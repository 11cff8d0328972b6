//! `BurstablePodClass`: its validation, its status and Observe.

use anyhow::Result;
use kube::ResourceExt;
use plimsoll::api::PodSummary;
use serde_json::json;

use crate::lab::{Lab, class, deployment, pod};

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_class_is_refused_by_field_or_harms_only_itself() -> Result<()> {
    let lab = Lab::start("own", 0, "").await?;
    for (spec, field, message) in [
        (json!({"baseline": "lots"}), "spec.baseline", "must be an amount of CPU"),
        (json!({"baseline": "-1"}), "spec.baseline", "must be an amount of CPU"),
        (json!({"peak": 0}), "spec.peak", "must be an amount of CPU"),
        (json!({"peak": "2Gi"}), "spec.peak", "must be an amount of CPU"),
        (json!({"peak": 0.5}), "spec.peak", "must be of type integer,string"),
        (json!({"baseline": "2500m", "peak": 2}), "spec.baseline", "must not be above peak"),
        (json!({"baseline": "20m", "minRequest": "25m"}), "spec.minRequest", "must not be above baseline"),
        (json!({"overloadRisk": "0.01"}), "spec.overloadRisk", "must be a percentage"),
        (json!({"overloadRisk": "0%"}), "spec.overloadRisk", "must be a percentage"),
        (json!({"overloadRisk": "80%"}), "spec.overloadRisk", "must be a percentage"),
        (json!({"credits": {"bucket": 10, "initial": 11}}), "spec.credits", "initial must not be above bucket"),
        (json!({"mode": "Maybe"}), "spec.mode", "Unsupported value"),
        (json!({"basline": "1"}), "spec.basline", "unknown field"),
    ] {
        let refusal = lab.plane.apply(class("bad", spec.clone())).await.expect_err(&spec.to_string()).to_string();
        assert!(refusal.contains(field) && refusal.contains(message), "{spec}: {refusal}");
    }
    assert!(
        lab.plane.apply(class("none", json!({}))).await.unwrap_err().to_string().contains("reserved for opting out")
    );

    for (selector, message) in [
        (
            json!({"matchExpressions": [{"key": "pool", "operator": "Near"}]}),
            "spec.nodeSelector: \"pool\" needs In or NotIn",
        ),
        (json!({"matchLabels": {"pool": "a b"}}), "spec.nodeSelector: \"a b\" is not a label value"),
    ] {
        lab.plane.apply(class("odd", json!({ "nodeSelector": selector }))).await?;
        lab.await_output("get bpc odd -o jsonpath={.status.conditions[0].message}", message).await?;
        assert!(!PodSummary::of(&lab.dry_run(&pod("subject", Some("odd"))).await?).routed);
    }
    lab.await_webhook().await?;
    lab.await_output("explain burstablepodclass.spec.overloadRisk", "The share of time").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn observe_reports_the_saving_and_changes_nothing() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    lab.plane.apply(class("trial", json!({"mode": "Observe", "minRequest": "250m"}))).await?;
    lab.plane.apply(deployment("web", 3, Some("trial"))).await?;
    let figures = "get bpc trial -o jsonpath={.status.pods},{.status.writtenCPU},{.status.requestedCPU}";
    lab.await_output(figures, "3,3,750m").await?;
    for pod in lab.pods.list(&Default::default()).await? {
        let summary = PodSummary::of(&pod);
        assert_eq!((summary.routed, summary.request.0, pod.annotations().len()), (false, 1000, 0));
    }

    // An idle operator writes nothing.
    let version = "get bpc trial -o jsonpath={.metadata.resourceVersion}";
    let before = lab.kubectl(version).await?;
    lab.await_slots(12).await?;
    assert_eq!(lab.kubectl(version).await?, before);

    lab.plane.apply(class("trial", json!({"mode": "Enforce", "minRequest": "300m"}))).await?;
    let ready = "get bpc trial -o jsonpath={.status.conditions[0].reason},{.status.conditions[0].observedGeneration}";
    lab.await_output(ready, "Enforcing,2").await?;
    lab.kubectl("rollout restart deployment web").await?;
    lab.await_output(figures, "3,3,900m").await?;
    lab.await_bound("app=web", 3).await
}

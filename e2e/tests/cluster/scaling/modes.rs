//! The way from an HPA to each mode, as the manual gives it, and what a target yields to.

use anyhow::Result;
use plimsoll::api::PodSummary;
use plimsoll_e2e::{Operator, eventually};
use serde_json::json;

use super::{Scene, target};
use crate::lab::{autoscaler, merged};

const MINIMUM: &str = r"get hpa web -o jsonpath=min={.spec.minReplicas},{.metadata.annotations.plimsoll\.dev/raised}.";

impl Scene {
    async fn import(&self, flags: &str) -> Result<String> {
        let printed =
            Operator::command(&format!("import hpa web {flags} --kubeconfig"), &self.lab.plane.kubeconfig("admin"))?;
        self.lab.plane.apply(&printed).await?;
        Ok(printed)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_hpa_is_observed_then_assisted_then_replaced() -> Result<()> {
    let mut scene = Scene::start(2).await?;
    let ready = scene.lab.nodes.ready();
    scene.lab.nodes.set_demand(move |_| 1800.0 / ready.of("web").max(1) as f64);
    // No metrics server runs, so the real HPA does nothing but keep its bounds.
    let hpa = autoscaler("web", json!({"type": "Utilization", "averageUtilization": 50}));
    scene.apply(merged(hpa, json!({"spec": {"minReplicas": 2}}))).await?;

    scene.import("").await?;
    scene.await_event("Would have scaled from 2 to ").await?;
    let observed = scene
        .await_status("web", |status| status.record.as_ref().is_some_and(|it| it.would_have_run > it.replicas))
        .await?;
    assert_eq!((observed.current_replicas, observed.record.unwrap().missed.as_deref()), (Some(2), Some("100%")));
    scene.await_condition("web", &["WithinBudget=False"]).await?;
    scene.stays(1, 2..=2).await?;
    scene.lab.await_output(MINIMUM, "min=2,.").await?;

    scene.import("--mode enforce").await?;
    scene
        .await_condition("web", &["Ready=False Conflict", "HorizontalPodAutoscaler web already scales Deployment web"])
        .await?;
    scene.stays(1, 2..=2).await?;

    assert!(scene.import("--mode assist").await?.contains("atMost: 50%"));
    scene.await_replicas(4..).await?;
    scene.lab.await_output(MINIMUM, r#"{"raised":"#).await?;
    scene.import("--mode observe").await?;
    scene.lab.await_output(MINIMUM, "min=2,.").await?;

    // The author's own minimum comes back even if the target goes while the operator is down.
    scene.import("--mode assist").await?;
    scene.lab.await_output(MINIMUM, r#""written":2"#).await?;
    scene.lab.kubectl(r#"patch hpa web -p {"spec":{"minReplicas":3}}"#).await?;
    scene.lab.await_output(MINIMUM, r#""written":3"#).await?;
    scene.lab.operator.process = None;
    scene.lab.kubectl("delete scalingtarget web --timeout=5s").await?;
    scene.lab.operator.start(&scene.lab.plane, &Scene::flags()).await?;
    scene.lab.await_output(MINIMUM, "min=3,.").await?;

    scene.lab.await_webhook().await?;
    let replica = scene.lab.replica_of("web", "own-size").await?;
    assert!(!PodSummary::of(&scene.lab.dry_run(&replica).await?).routed);
    assert!(scene.import("--keep").await?.contains("averageValue: 500m"));
    eventually(10, async || {
        anyhow::ensure!(PodSummary::of(&scene.lab.dry_run(&replica).await?).routed, "its pods are not packed");
        Ok(())
    })
    .await?;

    scene.import("--mode enforce").await?;
    scene.lab.kubectl("delete hpa web").await?;
    scene.await_condition("web", &["Ready=True Enforcing"]).await?;
    scene.lab.kubectl("scale deployment web --replicas=3").await?;
    scene.await_replicas(4..).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_target_yields_to_whatever_else_scales_its_workload() -> Result<()> {
    let scene = Scene::start(1).await?;
    scene.apply(target(json!({"minReplicas": 3}))).await?;
    scene.await_replicas(3..=3).await?;
    scene.apply(merged(target(json!({"minReplicas": 5})), json!({"metadata": {"name": "younger"}}))).await?;
    scene.await_condition("younger", &["Conflict: ScalingTarget web already scales Deployment web"]).await?;
    scene.stays(1, 3..=3).await?;
    scene.lab.kubectl("delete scalingtarget younger").await?;

    for round in 1..=3 {
        scene
            .lab
            .kubectl(r#"patch deployment web --field-manager=argocd-controller -p {"spec":{"replicas":1}}"#)
            .await?;
        if round < 3 {
            scene.await_replicas(3..=3).await?;
        }
    }
    scene.await_condition("web", &["Conflict: argocd-controller keeps setting the replicas of Deployment web"]).await?;
    scene.await_event("changed the replicas of Deployment web from 3 to 1").await?;
    scene.stays(2, 1..=1).await?;
    scene.await_replicas(3..=3).await?;

    assert_eq!(scene.lab.kubectl("get sct web -o jsonpath={.metadata.generation}").await?, "1");
    scene.apply(target(json!({"mode": "Assist", "minReplicas": 4}))).await?;
    scene.await_condition("web", &["Ready=False NoAutoscaler"]).await?;
    let keda = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "orders", "uid": "1", "controller": true});
    let hpa = autoscaler("web", json!({"type": "AverageValue", "averageValue": "1"}));
    scene.apply(merged(hpa, json!({"metadata": {"ownerReferences": [keda]}}))).await?;
    scene.await_condition("web", &["Conflict: HorizontalPodAutoscaler web of ScaledObject.keda.sh orders"]).await?;
    scene.lab.await_output(MINIMUM, "min=1,.").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_targets_are_not_written_and_go_at_once_without_the_operator() -> Result<()> {
    let mut scene = Scene::start(1).await?;
    let observer =
        |number| merged(target(json!({"mode": "Observe"})), json!({"metadata": {"name": format!("t{number}")}}));
    scene.apply(json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..20).map(observer))})).await?;
    let versions = async || scene.lab.kubectl("get scalingtargets -o jsonpath={..resourceVersion}").await;
    scene.await_condition("t19", &["DataFresh=False"]).await?;
    eventually(30, async || {
        let before = versions().await?;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        anyhow::ensure!(versions().await? == before, "statuses are still being written");
        Ok(())
    })
    .await?;
    scene.lab.operator.process = None;
    scene.apply(json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((20..100).map(observer))})).await?;
    scene.lab.kubectl("delete crd --all --timeout=30s").await.map(drop)
}

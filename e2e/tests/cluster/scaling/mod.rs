//! `ScalingTarget`, with a real Prometheus, a real mosquitto and the real HPA controller.

mod modes;
mod readings;
mod signals;
mod triggers;

use std::ops::RangeBounds;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use plimsoll::api::target::{ScalingTarget, TargetStatus};
use plimsoll_e2e::{Process, Servers, Service, eventually};
use serde_json::{Value, json};

use crate::lab::{Lab, deployment, merged};

/// A step in a quarter of a second.
const FLAGS: &str = "--sources=sources.yaml --scaling-interval=250ms --stale-after=2s";

/// A cluster with the Deployment `web`, and a service that answers for its pods.
struct Scene {
    service: Service,
    servers: Servers,
    lab: Lab,
}

/// A target for `web` that scales on the service's metrics, and falls after a second.
fn target(changes: Value) -> Value {
    let query = |query| json!({"source": "main", "query": query});
    let quickly = json!([{"type": "Pods", "value": 20, "periodSeconds": 1}]);
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 20,
        "load": {"prometheus": query("sum(request_rate)")},
        "objectives": [{"name": "latency", "prometheus": query("max(latency_seconds)"), "atMost": "500m"}],
        "behavior": {"scaleUp": {"policies": quickly}, "scaleDown": {"stabilizationWindowSeconds": 1, "policies": quickly}},
    });
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingTarget", "metadata": {"name": "web"}, "spec": merged(spec, changes)})
}

/// The same, with a capacity of ten requests per second that need not be learned.
fn simple_target(changes: Value) -> Value {
    target(merged(json!({"objectives": [{"name": "rate", "loadPerReplica": {}, "atMost": 10}]}), changes))
}

impl Scene {
    async fn start(replicas: usize) -> Result<Self> {
        let mut lab = Lab::start("own", 4, "").await?;
        let servers = Servers::prepare(&lab.plane)?;
        lab.operator.start(&lab.plane, &Self::flags()).await?;
        let service = Service::start(&lab.plane, "web", lab.nodes.ready()).await?;
        lab.plane.apply(deployment("web", replicas, None)).await?;
        lab.await_bound("app=web", replicas).await?;
        Ok(Self { service, servers, lab })
    }

    fn flags() -> String {
        format!("{} {FLAGS}", crate::lab::FAST)
    }

    async fn start_prometheus(&self) -> Result<Process> {
        self.servers.start_prometheus(self.service.address).await
    }

    async fn apply(&self, object: Value) -> Result<()> {
        self.lab.plane.apply(object).await.map(drop)
    }

    async fn replicas(&self) -> Result<i32> {
        let deployments: Api<Deployment> = Api::default_namespaced(self.lab.plane.client.clone());
        deployments.get("web").await?.spec.and_then(|spec| spec.replicas).context("no replicas")
    }

    async fn await_replicas(&self, wanted: impl RangeBounds<i32> + std::fmt::Debug) -> Result<i32> {
        eventually(60, async || {
            let replicas = self.replicas().await?;
            ensure!(wanted.contains(&replicas), "{replicas} is not in {wanted:?}: {:?}", self.status("web").await?);
            Ok(replicas)
        })
        .await
    }

    /// Checks for some seconds, which are four steps each, that the count stays within a range.
    async fn stays(&self, seconds: u64, range: impl RangeBounds<i32> + std::fmt::Debug) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(seconds) {
            let replicas = self.replicas().await?;
            ensure!(range.contains(&replicas), "{replicas} has left {range:?}: {:?}", self.status("web").await?);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// The status for the present spec.
    async fn status(&self, name: &str) -> Result<TargetStatus> {
        let target: ScalingTarget = Api::default_namespaced(self.lab.plane.client.clone()).get(name).await?;
        let is_current = |status: &TargetStatus| {
            status.conditions.iter().all(|condition| condition.observed_generation == target.metadata.generation)
        };
        Ok(target.status.clone().filter(is_current).unwrap_or_default())
    }

    async fn await_status(&self, name: &str, holds: impl Fn(&TargetStatus) -> bool) -> Result<TargetStatus> {
        eventually(60, async || {
            let status = self.status(name).await?;
            ensure!(holds(&status), "the status is {status:?}");
            Ok(status)
        })
        .await
    }

    /// Waits until the only target has a forecast, and for this many steps more.
    async fn await_learning(&self, steps: u32) -> Result<()> {
        self.await_status("web", |status| status.forecast.is_some()).await?;
        let taken = async || {
            anyhow::Ok(self.lab.operator.samples().await?.get(r#"task_duration_seconds_count{task="Target"}"#))
        };
        let goal = taken().await? + f64::from(steps);
        eventually(60, async || (taken().await? > goal).then_some(()).context("too few steps")).await
    }

    /// Waits for a condition whose `TYPE=STATUS REASON: MESSAGE` contains each of some texts.
    async fn await_condition(&self, name: &str, texts: &[&str]) -> Result<TargetStatus> {
        let has_all = |line: String| texts.iter().all(|text| line.contains(text));
        let holds = |status: &TargetStatus| {
            status
                .conditions
                .iter()
                .any(|it| has_all(format!("{}={} {}: {}", it.type_, it.status, it.reason, it.message)))
        };
        self.await_status(name, holds).await.with_context(|| format!("no condition has {texts:?}"))
    }

    async fn await_event(&self, text: &str) -> Result<()> {
        self.lab.await_output("get events --field-selector involvedObject.kind=ScalingTarget", text).await.map(drop)
    }

    async fn messages(&self, outcome: &str) -> Result<f64> {
        Ok(self.lab.operator.samples().await?.get(&format!("trigger_messages_total{{outcome=\"{outcome}\"}}")))
    }
}

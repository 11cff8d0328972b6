//! A cluster with Plimsoll installed, and the objects and questions that the tests share.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, PostParams};
use plimsoll::api::PodSummary;
use plimsoll::units::Millicores;
pub use plimsoll_e2e::merged;
use plimsoll_e2e::{ControlPlane, Nodes, Operator, Process, eventually};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

/// A week in seven seconds, an hour in a quarter of one.
pub const FAST: &str = "--slot=250ms --window=7s --scrape-interval=125ms";
/// What a pod labelled `app=web` uses.
pub const WEB_USAGE: u32 = 200;

pub struct Lab {
    pub schedulers: Vec<Process>,
    pub operator: Operator,
    pub nodes: Nodes,
    pub plane: ControlPlane,
    pub pods: Api<Pod>,
    _turn: Option<MutexGuard<'static, ()>>,
}

/// Waits until no other test has the machine.
pub async fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}

impl Lab {
    /// A cluster with nodes of 8 cores, the example classes and a running operator, but no scheduler that calls it.
    pub async fn start(scheduler: &'static str, nodes: usize, flags: &str) -> Result<Self> {
        // Starting a control plane is most of a short test, so one is made ready while another test has its turn.
        static NEXT: Mutex<()> = Mutex::const_new(());
        let next = NEXT.lock().await;
        let mut lab = Self::install(scheduler).await?;
        lab._turn = Some(turn().await);
        drop(next);
        lab.open(nodes, flags).await
    }

    /// Another cluster for the same test.
    pub async fn neighbour(&self, nodes: usize) -> Result<Self> {
        Self::install("own").await?.open(nodes, "").await
    }

    async fn install(scheduler: &'static str) -> Result<Self> {
        let plane = ControlPlane::start().await?;
        Ok(Self {
            schedulers: if scheduler == "own" { vec![plane.start_stock_scheduler()?] } else { Vec::new() },
            operator: Operator::install(&plane, scheduler).await?,
            nodes: Nodes::start(&plane).await?,
            pods: Api::default_namespaced(plane.client.clone()),
            plane,
            _turn: None,
        })
    }

    async fn open(self, nodes: usize, flags: &str) -> Result<Self> {
        let mut lab = self;
        lab.nodes.set_demand(|pod| if pod.app == "web" { WEB_USAGE.into() } else { 0.0 });
        lab.nodes.add("node", nodes, Millicores(8000)).await?;
        lab.kubectl("apply -f config/examples/own-size.yaml -f config/examples/burstable-sizes.yaml").await?;
        lab.operator.start(&lab.plane, &format!("{FAST} {flags}")).await?;
        lab.await_webhook().await?;
        Ok(lab)
    }

    pub fn start_scheduler(&mut self) -> Result<()> {
        self.schedulers.push(self.operator.start_scheduler(&self.plane)?);
        Ok(())
    }

    /// Starts it, and lets the default scheduler show that it calls the extender, which takes one pod.
    pub async fn start_proven_scheduler(&mut self) -> Result<()> {
        self.start_scheduler()?;
        self.create(&pod("proof", Some("own-size"))).await?;
        self.await_bound("app=proof", 1).await?;
        self.await_output("get bpc own-size -o jsonpath={..reason}", "Enforcing").await?;
        self.kubectl("delete pod proof").await.map(drop)
    }

    /// The API server takes a moment to notice the webhook's certificate.
    pub async fn await_webhook(&self) -> Result<()> {
        eventually(30, async || {
            ensure!(PodSummary::of(&self.dry_run(&pod("probe", Some("b2"))).await?).routed, "pods are not sized");
            Ok(())
        })
        .await
    }

    pub async fn kubectl(&self, line: &str) -> Result<String> {
        self.plane.kubectl(&line.split_whitespace().collect::<Vec<_>>(), "").await
    }

    pub async fn create(&self, pod: &Value) -> Result<Pod> {
        self.post(pod, false).await
    }

    pub async fn dry_run(&self, pod: &Value) -> Result<Pod> {
        self.post(pod, true).await
    }

    async fn post(&self, pod: &Value, dry_run: bool) -> Result<Pod> {
        let pods =
            Api::namespaced(self.plane.client.clone(), pod["metadata"]["namespace"].as_str().unwrap_or("default"));
        Ok(pods.create(&PostParams { dry_run, field_manager: None }, &serde_json::from_value(pod.clone())?).await?)
    }

    /// Makes the Deployment `web` with two pods that have not opted in, and waits until its history is a week long.
    /// Returns a pod of it that does opt in.
    pub async fn learn_web(&self) -> Result<Value> {
        self.plane.apply(deployment("web", 2, None)).await?;
        self.await_bound("app=web", 2).await?;
        self.await_slots(28).await?;
        self.replica_of("web", "own-size").await
    }

    /// A pod that a Deployment's history applies to. Its ReplicaSet disowns it once it exists, as its labels differ.
    pub async fn replica_of(&self, app: &str, class: &str) -> Result<Value> {
        let sibling = self.pods.list(&ListParams::default().labels(&format!("app={app}"))).await?.items.pop();
        let owners = sibling.context("the Deployment has no pod")?.metadata.owner_references;
        Ok(merged(pod("replica", Some(class)), json!({"metadata": {"ownerReferences": owners}})))
    }

    /// Waits until the operator has observed this many more slots of every node.
    pub async fn await_slots(&self, slots: usize) -> Result<()> {
        let observed = async || Ok::<_, anyhow::Error>(self.operator.samples().await?.get("node_slots_total"));
        let goal = observed().await? + (slots * self.nodes.tallies("node").len()) as f64;
        eventually(60, async || (observed().await? >= goal).then_some(()).context("too few slots observed")).await
    }

    pub async fn summaries(&self, selector: &str) -> Result<Vec<PodSummary>> {
        Ok(self.pods.list(&ListParams::default().labels(selector)).await?.iter().map(PodSummary::of).collect())
    }

    /// How many of the selected pods each node has.
    pub async fn per_node(&self, selector: &str) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for node in self.summaries(selector).await?.into_iter().filter_map(|pod| pod.node) {
            *counts.entry(node.to_string()).or_default() += 1;
        }
        Ok(counts)
    }

    pub async fn await_bound(&self, selector: &str, count: usize) -> Result<()> {
        eventually(30, async || {
            let bound: usize = self.per_node(selector).await?.values().sum();
            ensure!(bound == count, "{bound} pods with {selector} are bound, not {count}");
            Ok(())
        })
        .await
    }

    pub async fn node_of(&self, name: &str) -> Result<String> {
        PodSummary::of(&self.pods.get(name).await?)
            .node
            .map(|node| node.to_string())
            .with_context(|| format!("{name} is not bound"))
    }

    /// Waits until kubectl prints something that contains `expected`.
    pub async fn await_output(&self, line: &str, expected: &str) -> Result<String> {
        self.plane.await_output(30, &format!("kubectl {line}"), expected).await
    }

    /// Calls the extender as the scheduler would.
    pub async fn call(&self, verb: &str, body: impl ToString) -> Result<(u16, Value)> {
        let url = format!("http://{}/{verb}", self.operator.extender);
        let reply = self.operator.http.post(url).body(body.to_string()).send().await?;
        Ok((reply.status().as_u16(), reply.json().await?))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // The test harness shows this only on failure.
        let log = self.operator.log();
        println!("The operator's log:\n{log}");
        assert!(std::thread::panicking() || !(log.contains("panicked") || log.contains("forbidden")));
    }
}

pub fn container(name: &str, request: Option<&str>, limit: Option<&str>) -> Value {
    let cpu = |amount: Option<&str>| amount.map_or(json!({}), |amount| json!({"cpu": amount}));
    json!({"name": name, "image": "app", "resources": {"requests": cpu(request), "limits": cpu(limit)}})
}

/// A Burstable pod that requests one core and is limited to it. Its name is also its `app` label.
pub fn pod(name: &str, class: Option<&str>) -> Value {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"terminationGracePeriodSeconds": 1, "containers": [container("app", Some("1"), Some("1"))]},
    });
    merged(pod, json!({"metadata": {"labels": {"plimsoll.dev/class": class}}}))
}

pub fn deployment(name: &str, replicas: usize, class: Option<&str>) -> Value {
    let template = merged(pod(name, class), json!({"apiVersion": null, "kind": null, "metadata": {"name": null}}));
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template, "strategy": {"type": "Recreate"}},
    })
}

pub fn class(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "BurstablePodClass", "metadata": {"name": name}, "spec": spec})
}

pub fn autoscaler(target: &str, cpu_target: Value) -> Value {
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": target},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}, "maxReplicas": 50,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": cpu_target}}],
        },
    })
}

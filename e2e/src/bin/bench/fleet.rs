//! A large cluster that has been running for a week.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, PostParams};
use plimsoll::api::USUAL_NAMESPACE;
use plimsoll::cluster::Clock;
use plimsoll::cluster::checkpoint::Store;
use plimsoll::engine::{Engine, NodeSize, Past, Settings, WorkloadKey};
use plimsoll::policy::packing::Model;
use plimsoll::replay::packing::Trace;
use plimsoll::units::{Millicores, Timescale};
use plimsoll_e2e::{ControlPlane, Nodes, Operator, eventually};
use serde_json::{Value, json};

use crate::objects::{Release, WORKLOADS_PER_NAMESPACE, stored};

const NODE_CPU: Millicores = Millicores(32_000);
const TICK: Duration = Duration::from_secs(5);

pub struct Fleet {
    pub operator: Operator,
    pub nodes: Nodes,
    pub plane: ControlPlane,
    pub releases: Vec<Release>,
}

impl Fleet {
    /// Its operator is installed, and has not been started. All workloads are `like` one.
    pub async fn start(nodes: usize, workloads: usize, like: Release) -> Result<Self> {
        eprintln!("Making {nodes} nodes, {workloads} workloads and {} pods", workloads * like.replicas);
        let mut plane = ControlPlane::start().await?;
        let operator = Operator::install(&plane, "own").await?;
        plane.run("kubectl apply -f config/examples/own-size.yaml").await?;
        let releases = Vec::from_iter((0..workloads).map(|workload| Release { workload, ..like }));
        let mut machines = Nodes::idle(&plane).await?;
        let mut objects = machines.boot("node", nodes, NODE_CPU)?;
        for (number, node) in objects.iter_mut().enumerate() {
            node["metadata"]["labels"]["topology.kubernetes.io/zone"] = format!("zone-{}", number % 3).into();
        }
        for name in releases.iter().step_by(WORKLOADS_PER_NAMESPACE).map(|release| release.namespace()) {
            objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
            objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": name, "name": "default"}}));
        }
        let of_workloads = releases.iter().flat_map(|it| {
            let pods = (0..it.replicas)
                .map(move |replica| it.running_pod(replica, (it.workload * it.replicas + replica) % nodes));
            [it.deployment(), it.replica_set()].into_iter().chain(pods)
        });
        plane.load(objects.into_iter().chain(of_workloads).map(stored)).await?;
        machines.run(TICK);
        let fleet = Self { operator, nodes: machines, plane, releases };
        let running = || fleet.nodes.tallies("node").iter().map(|node| node.pods).sum::<usize>();
        let all_run = async || {
            ensure!(running() == workloads * like.replicas, "only {} pods run", running());
            Ok(())
        };
        eventually(600, all_run).await?;
        Ok(fleet)
    }

    /// Stores a checkpoint of a week, after which each workload goes on as it was last.
    pub async fn make_history(&self) -> Result<()> {
        let (scale, now, trace) =
            (Timescale::STANDARD, Clock::start().now(), Trace::synthetic(7, self.releases.len(), 7));
        let first = scale.slot_at(now) - trace.usage.len() as u64;
        let settings = Settings { scale, model: Model::Aligned, stale_after: TICK, reservation_lifetime: TICK };
        let (mut engine, mut past) = (Engine::new(settings, scale.start_of(first)), Past::new(scale));
        let size = NodeSize { capacity: NODE_CPU, allocatable: NODE_CPU };
        let nodes = Vec::from_iter(
            (0..self.nodes.tallies("node").len()).map(|it| engine.set_node(&format!("node-{it}"), size)),
        );
        let key = |it: &Release| WorkloadKey::named(&format!("{}/Deployment/{}", it.namespace(), it.app()), "");
        let keys = Vec::from_iter(self.releases.iter().map(key));
        for (slot, usage) in (first..).zip(&trace.usage) {
            past.add(slot, keys.iter().zip(usage).map(|(key, usage)| (key, 1, *usage)));
            nodes.iter().zip(usage).for_each(|(node, usage)| engine.observe(*node, *usage, &[]));
            engine.advance(scale.start_of(slot + 1));
        }
        engine.learn(past);
        let (count, mut store) = (engine.snapshot_parts(), Store::new(self.plane.client.clone(), USUAL_NAMESPACE));
        store.save((0..count).map(move |part| engine.snapshot(part, count)), now).await?;
        let last = trace.usage.last().context("no usage")?.clone();
        let workload = |app: &str| app.rsplit('-').next()?.parse::<usize>().ok();
        self.nodes.set_demand(move |pod| workload(&pod.app).map_or(0.0, |workload| last[workload].into()));
        Ok(())
    }

    /// Waits until the operator has usage from every node.
    pub async fn await_usage(&self) -> Result<()> {
        eventually(300, async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let fresh = self.operator.samples().await?.all("node_usage_fresh");
            ensure!(!fresh.is_empty() && fresh.iter().all(|it| *it == 1.0), "some nodes have no usage");
            Ok(())
        })
        .await
        .with_context(|| self.operator.log())
    }

    /// A call to the extender that changes nothing.
    pub async fn ask_to_preempt(&self) -> Result<()> {
        let victims = serde_json::Map::from_iter((0..10).map(|node| (format!("node-{node}"), json!({"Pods": []}))));
        let call = json!({"Pod": self.releases[0].pod(0), "NodeNameToMetaVictims": victims});
        let request = self.operator.http.post(format!("http://{}/preempt", self.operator.extender)).json(&call);
        Ok(request.send().await?.error_for_status().map(drop)?)
    }

    pub fn pods_of(&self, release: Release) -> Api<Pod> {
        Api::namespaced(self.plane.client.clone(), &release.namespace())
    }

    fn pods_near(&self, pod: &Value) -> Api<Pod> {
        Api::namespaced(self.plane.client.clone(), pod["metadata"]["namespace"].as_str().unwrap_or_default())
    }

    pub async fn create(&self, pods: &[Value]) -> Result<()> {
        let create = async |pod: &Value| {
            Ok(self
                .pods_near(pod)
                .create(&PostParams::default(), &serde_json::from_value(pod.clone())?)
                .await
                .map(drop)?)
        };
        futures::stream::iter(pods).map(Ok).try_for_each_concurrent(8, create).await
    }

    pub async fn delete(&self, pods: &[Value]) -> Result<()> {
        let delete = async |pod: &Value| {
            let name = pod["metadata"]["name"].as_str().unwrap_or_default();
            Ok(self.pods_near(pod).delete(name, &DeleteParams::default().grace_period(0)).await.map(drop)?)
        };
        futures::stream::iter(pods).map(Ok).try_for_each_concurrent(8, delete).await
    }

    /// The cores that the operator uses over some seconds.
    pub async fn cores(&self, seconds: u32) -> Result<f64> {
        let before = self.operator.running()?.cpu()?;
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
        Ok((self.operator.running()?.cpu()? - before) / f64::from(seconds))
    }
}

//! Simulated nodes. They register, run whatever is bound to them, and report its CPU as a kubelet would.

mod kubelet;
mod lifecycle;
mod machine;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{ListParams, PostParams};
use machine::{Demand, Machine};
pub use machine::{NodeTally, Reporting, Resizing, SimulatedPod};
use parking_lot::Mutex;
use plimsoll::units::Millicores;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{ControlPlane, eventually};

/// How often usage is worked out.
const TICK: Duration = Duration::from_millis(40);

struct Fleet {
    machines: BTreeMap<String, Machine>,
    demand: Demand,
    ready: ReadyPods,
}

/// How many pods of each app are ready. It can be asked from within a demand.
#[derive(Debug, Clone, Default)]
pub struct ReadyPods(Arc<Mutex<BTreeMap<String, usize>>>);

impl ReadyPods {
    /// The count for an `app` label.
    pub fn of(&self, app: &str) -> usize {
        self.0.lock().get(app).copied().unwrap_or(0)
    }
}

type Shared = Arc<Mutex<Fleet>>;

/// A cluster's simulated nodes. They stop when this is dropped.
pub struct Nodes {
    fleet: Shared,
    client: kube::Client,
    host: std::net::IpAddr,
    /// What nodes added from now on serve their metrics with.
    pub tls: RustlsConfig,
    authorizer: Arc<kubelet::Authorizer>,
    tasks: JoinSet<()>,
}

impl Nodes {
    /// Starts with no nodes, and with pods that use nothing.
    pub async fn start(plane: &ControlPlane) -> anyhow::Result<Self> {
        let mut nodes = Self::idle(plane).await?;
        nodes.run(TICK);
        nodes.tasks.spawn(lifecycle::renew_leases(nodes.client.clone(), nodes.fleet.clone()));
        Ok(nodes)
    }

    /// Nodes that run no pod until they are told to, and keep no Leases.
    pub async fn idle(plane: &ControlPlane) -> anyhow::Result<Self> {
        let fleet = Arc::new(Mutex::new(Fleet {
            machines: BTreeMap::new(),
            demand: Box::new(|_| 0.0),
            ready: ReadyPods::default(),
        }));
        let (client, tasks) = (plane.client.clone(), JoinSet::new());
        let (tls, authorizer) = (plane.authority.serving(plane.host).await?, kubelet::Authorizer::new(client.clone()));
        Ok(Self { fleet, client, host: plane.host, tls, authorizer, tasks })
    }

    /// Runs their pods from now on, and works out usage this often.
    pub fn run(&mut self, tick: Duration) {
        self.tasks.spawn(lifecycle::run_pods(self.client.clone(), self.fleet.clone(), self.host));
        self.tasks.spawn(use_cpu(self.fleet.clone(), tick));
    }

    /// Starts kubelets named `POOL-N` and labelled `pool=POOL`. Returns their Nodes, which are yet to be registered.
    pub fn boot(&mut self, pool: &str, count: usize, cpu: Millicores) -> anyhow::Result<Vec<Value>> {
        let mut nodes = Vec::new();
        let first = self.tallies(pool).len();
        for name in (first..first + count).map(|number| format!("{pool}-{number}")) {
            let listener = TcpListener::bind((self.host, 0))?;
            listener.set_nonblocking(true)?;
            let resources = json!({"cpu": cpu.to_string(), "memory": "256Gi", "pods": "250"});
            let node = json!({
                "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"pool": pool, "kubernetes.io/hostname": name}},
                "status": {
                    "capacity": resources, "allocatable": resources,
                    "addresses": [{"type": "InternalIP", "address": self.host}],
                    "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
                    "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now().to_string()}],
                },
            });
            self.fleet.lock().machines.insert(name.clone(), Machine::new(pool, cpu));
            let router = kubelet::router(name, self.fleet.clone(), self.authorizer.clone());
            let server = axum_server::from_tcp_rustls(listener, self.tls.clone())?.serve(router.into_make_service());
            self.tasks.spawn(async { server.await.unwrap_or_else(|error| eprintln!("a kubelet stopped: {error}")) });
            nodes.push(node);
        }
        Ok(nodes)
    }

    /// Adds such nodes, and waits until they can take pods.
    pub async fn add(&mut self, pool: &str, count: usize, cpu: Millicores) -> anyhow::Result<()> {
        let api: Api<Node> = Api::all(self.client.clone());
        for node in self.boot(pool, count, cpu)? {
            api.create(&PostParams::default(), &serde_json::from_value(node)?).await?;
        }
        eventually(60, async || {
            let is_tainted = |node: &Node| node.spec.as_ref().is_some_and(|spec| spec.taints.is_some());
            ensure!(!api.list(&ListParams::default()).await?.iter().any(is_tainted), "a node is not ready");
            Ok(())
        })
        .await
    }

    /// Says how many millicores each pod wants. It is asked again many times a second.
    pub fn set_demand(&self, demand: impl Fn(&SimulatedPod) -> f64 + Send + 'static) {
        self.fleet.lock().demand = Box::new(demand);
    }

    /// Says how long pods take to start on a pool's nodes.
    pub fn set_startup(&self, pool: &str, startup: Duration) {
        let mut fleet = self.fleet.lock();
        fleet
            .machines
            .values_mut()
            .filter(|machine| machine.pool == pool)
            .for_each(|machine| machine.startup = startup);
    }

    /// The counts of ready pods, as they are at any time.
    pub fn ready(&self) -> ReadyPods {
        self.fleet.lock().ready.clone()
    }

    /// A way to read the limits that a namespace's pods run with, by name, at any time.
    pub fn limits_in(&self, namespace: &'static str) -> impl Fn() -> BTreeMap<String, Option<Millicores>> + use<> {
        let fleet = self.fleet.clone();
        move || {
            let fleet = fleet.lock();
            let pods = fleet.machines.values().flat_map(|machine| machine.pods.values());
            pods.filter(|(pod, _)| pod.namespace == namespace).map(|(pod, _)| (pod.name.clone(), pod.limit)).collect()
        }
    }

    /// Changes what every kubelet makes of a resize.
    pub fn set_resizing(&self, resizing: Resizing) {
        self.fleet.lock().machines.values_mut().for_each(|machine| machine.resizing = resizing);
    }

    /// Changes what every kubelet reports.
    pub fn set_reporting(&self, reporting: Reporting) {
        self.fleet.lock().machines.values_mut().for_each(|machine| machine.report(reporting));
    }

    /// What has really happened on each node of a pool since [`Nodes::reset_tallies`].
    pub fn tallies(&self, pool: &str) -> Vec<NodeTally> {
        self.fleet.lock().machines.values().filter(|machine| machine.pool == pool).map(Machine::tally).collect()
    }

    /// Starts counting afresh.
    pub fn reset_tallies(&self) {
        self.fleet.lock().machines.values_mut().for_each(Machine::reset_tally);
    }
}

async fn use_cpu(fleet: Shared, tick: Duration) {
    let (started, mut ticks) = ((Instant::now(), jiff::Timestamp::now().as_millisecond()), tokio::time::interval(tick));
    loop {
        ticks.tick().await;
        let Fleet { machines, demand, ready } = &mut *fleet.lock();
        let mut counts = BTreeMap::new();
        for (pod, _) in machines.values().flat_map(|machine| machine.pods.values()).filter(|(pod, _)| pod.is_ready) {
            *counts.entry(pod.app.clone()).or_default() += 1;
        }
        *ready.0.lock() = counts;
        let now = started.1 + started.0.elapsed().as_millis() as i64;
        machines.values_mut().for_each(|machine| machine.run_until(now, demand));
    }
}

//! A cluster with real kubelets, containerd, kube-proxy, DNS and a registry. It needs root and `real/isolate.sh`.

mod images;
mod node;

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context, ensure};
pub use node::{Certificate, RealNode};

use crate::{ControlPlane, Link, Process, eventually, in_repository};

/// The control plane's end of the bridge.
const HOST: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 77, 0, 1));
/// Where the registry listens.
pub const REGISTRY: &str = "10.77.0.1:5000";
/// The host under which nodes reach it through [`RealCluster::open_slow_link`].
pub const SLOW_REGISTRY: &str = "slow.test";
const SLOW_LINK: &str = "10.77.0.1:5001";
const SLOW_BYTES_PER_SECOND: f64 = 2e6;

fn tools() -> anyhow::Result<PathBuf> {
    in_repository(".tools/nodes").canonicalize().context("run `make e2e`")
}

/// A running cluster. Dropping it stops everything and removes its files.
pub struct RealCluster {
    // Dropped in this order.
    /// Its nodes, `node1` first.
    pub nodes: Vec<RealNode>,
    /// Its default scheduler.
    pub scheduler: Option<Process>,
    _servers: [Process; 2],
    /// Its control plane.
    pub plane: ControlPlane,
}

impl RealCluster {
    /// Starts a cluster whose registry has Plimsoll's image, and waits for its nodes.
    pub async fn start(nodes: u8, certificate: Certificate) -> anyhow::Result<Self> {
        let cgroup =
            std::env::var("E2E_CGROUP").context("these tests run only within their own namespaces: use `make e2e`")?;
        let plane = ControlPlane::start_at(HOST).await?;
        let (folder, program) = (plane.folder(), |name: &str| Ok::<_, anyhow::Error>(tools()?.join("bin").join(name)));
        let storage = r#"{"filesystem": {"rootdirectory": "registry"}}"#;
        std::fs::write(
            folder.join("registry.yml"),
            format!(r#"{{"version": 0.1, "storage": {storage}, "http": {{"addr": "{REGISTRY}"}}}}"#),
        )?;
        let zone =
            format!(".:53 {{\nbind {HOST}\nkubernetes cluster.local {{\nkubeconfig admin.kubeconfig local\n}}\n}}\n");
        std::fs::write(folder.join("Corefile"), zone)?;
        let servers = [
            Process::start("registry", &program("docker-registry")?, &["serve".into(), "registry.yml".into()], folder)?,
            Process::start("coredns", &program("coredns")?, &[], folder)?,
        ];
        let scheduler = Some(plane.start_stock_scheduler()?);
        eventually(30, async || Ok(tokio::net::TcpStream::connect(REGISTRY).await?)).await?;
        images::push_all(&plane).await?;
        let nodes = (1..=nodes).map(|number| RealNode::start(&plane, number, &cgroup, certificate));
        let cluster = Self { nodes: nodes.collect::<anyhow::Result<_>>()?, scheduler, _servers: servers, plane };
        cluster.await_nodes().await?;
        Ok(cluster)
    }

    async fn await_nodes(&self) -> anyhow::Result<()> {
        let ready = async || {
            let nodes = self
                .plane
                .kubectl(&["get", "nodes", "--output=jsonpath={range .items[*]}[{.spec.taints}]{end}"], "")
                .await?;
            ensure!(nodes == "[]".repeat(self.nodes.len()), "the nodes are not ready: {nodes}");
            Ok(())
        };
        eventually(90, ready).await.with_context(|| self.nodes.first().map(RealNode::log).unwrap_or_default())
    }

    /// Pushes an image that is another with one more layer, of random bytes.
    pub async fn push_layer(&self, base: &str, name: &str, bytes: usize) -> anyhow::Result<()> {
        images::push_layer(&self.plane, base, name, bytes).await
    }

    /// Opens a link to the registry that carries two megabytes a second on each connection, until it is dropped.
    pub async fn open_slow_link(&self) -> anyhow::Result<Link> {
        Link::open(SLOW_LINK.parse()?, REGISTRY.parse()?, SLOW_BYTES_PER_SECOND).await
    }

    /// Cuts the power to the nodes and the control plane at once, and then restores it.
    pub async fn power_cycle(&mut self) -> anyhow::Result<()> {
        self.nodes.iter_mut().for_each(RealNode::power_off);
        self.scheduler = None;
        self.plane.restart().await?;
        self.scheduler = Some(self.plane.start_stock_scheduler()?);
        self.nodes.iter_mut().try_for_each(RealNode::power_on)
    }
}

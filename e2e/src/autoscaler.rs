//! A stand-in for Cluster Autoscaler and Karpenter. Like them it sees only requests, and knows of no extender.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use plimsoll::api::{PodSummary, condition, cpu_in};
use plimsoll::units::Millicores;

use crate::{Nodes, eventually};

/// The pool of the nodes that it makes.
pub const POOL: &str = "auto";
/// How long a node must have been unneeded, and how long after any change the next removal comes.
const PATIENCE: Duration = Duration::from_secs(2);

/// What it has done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It added a node.
    Added(Millicores),
    /// It drained and removed one.
    Removed(Millicores),
}

/// It adds nodes for unschedulable pods, and removes any node whose pods would fit on the others.
pub struct NodeAutoscaler {
    pods: Api<Pod>,
    nodes: Api<Node>,
    sizes: std::iter::Cycle<std::vec::IntoIter<Millicores>>,
    unneeded: BTreeMap<String, Instant>,
    changed: Instant,
    /// Everything that it has done, in order.
    pub changes: Vec<Change>,
}

/// Puts each request on the first node with room, the largest first. Returns those that are left over.
fn fit(mut requests: Vec<Millicores>, rooms: &mut [Millicores]) -> Vec<Millicores> {
    requests.sort_by(|a, b| b.cmp(a));
    requests.retain(|request| {
        rooms.iter_mut().find(|room| **room >= *request).map(|room| *room = *room - *request).is_none()
    });
    requests
}

impl NodeAutoscaler {
    /// One that adds nodes of these sizes in turn.
    pub fn new(client: &kube::Client, sizes: Vec<Millicores>) -> Self {
        let (pods, nodes, sizes) = (Api::all(client.clone()), Api::all(client.clone()), sizes.into_iter().cycle());
        Self { pods, nodes, sizes, unneeded: BTreeMap::new(), changed: Instant::now(), changes: Vec::new() }
    }

    /// Each node's allocatable CPU.
    pub async fn fleet(&self) -> anyhow::Result<BTreeMap<String, Millicores>> {
        let size = |node: Node| Some((node.name_any(), cpu_in(&node.status?.allocatable)?));
        Ok(self.nodes.list(&ListParams::default()).await?.into_iter().filter_map(size).collect())
    }

    /// Looks once, and acts. Returns how many pods have no node.
    pub async fn step(&mut self, machines: &mut Nodes) -> anyhow::Result<usize> {
        let (mut rooms, mut placed, mut unschedulable, mut unplaced) =
            (self.fleet().await?, BTreeMap::new(), Vec::new(), 0);
        for pod in self.pods.list(&ListParams::default()).await? {
            let PodSummary { node, held, .. } = PodSummary::of(&pod);
            unplaced += usize::from(node.is_none());
            match node {
                Some(node) => {
                    rooms.entry(node.to_string()).and_modify(|room| *room = *room - held);
                    placed.entry(node).or_insert_with(Vec::new).push(held);
                }
                None if condition(&pod, "PodScheduled")
                    .is_some_and(|it| it.reason.as_deref() == Some("Unschedulable")) =>
                {
                    unschedulable.push(held)
                }
                None => {}
            }
        }
        let mut left = fit(unschedulable, &mut rooms.values().copied().collect::<Vec<_>>());
        while !left.is_empty() {
            let size = self.sizes.next().unwrap_or_default();
            left = fit(left, &mut [size]);
            machines.add(POOL, 1, size).await?;
            self.note(Change::Added(size));
        }
        let is_unneeded = |node: &String| {
            let mut others: Vec<_> = rooms.iter().filter(|(other, _)| *other != node).map(|(_, room)| *room).collect();
            unplaced == 0 && fit(placed.get(node.as_str()).cloned().unwrap_or_default(), &mut others).is_empty()
        };
        let since = |node: &String| (node.clone(), self.unneeded.get(node).copied().unwrap_or_else(Instant::now));
        self.unneeded = rooms.keys().filter(|node| is_unneeded(node)).map(since).collect();
        let due: Vec<&String> =
            self.unneeded.iter().filter(|(_, since)| since.elapsed() > PATIENCE).map(|(node, _)| node).collect();
        let load = |node: &&String| placed.get(node.as_str()).into_iter().flatten().copied().sum::<Millicores>();
        // Empty nodes go together, and the others one at a time.
        let mut going: Vec<String> =
            due.iter().filter(|node| !placed.contains_key(node.as_str())).map(|node| (*node).clone()).collect();
        going.extend(
            due.into_iter().filter(|_| going.is_empty() && self.changed.elapsed() > PATIENCE).min_by_key(load).cloned(),
        );
        for node in going {
            self.remove(&node).await?;
        }
        Ok(unplaced)
    }

    /// Drains a node and deletes it.
    pub async fn remove(&mut self, node: &str) -> anyhow::Result<()> {
        let size =
            self.nodes.cordon(node).await?.status.and_then(|status| cpu_in(&status.allocatable)).unwrap_or_default();
        let there = ListParams::default().fields(&format!("spec.nodeName={node}"));
        eventually(30, async || {
            let pods = self.pods.list(&there).await?;
            for pod in &pods {
                plimsoll::cluster::evict(&self.pods.clone().into_client(), pod, false).await.ok();
            }
            anyhow::ensure!(pods.items.is_empty(), "{node} is not drained");
            Ok(())
        })
        .await?;
        self.nodes.delete(node, &DeleteParams::default()).await?;
        self.note(Change::Removed(size));
        Ok(())
    }

    fn note(&mut self, change: Change) {
        self.changes.push(change);
        self.changed = Instant::now();
    }
}

//! Events in, decisions out. The operator and the replay both drive this one engine.
//!
//! It holds nodes, the pods on them or reserved for them, and each workload's history. Callers report changes
//! (this file) and usage (`learning`), move time on, and ask where a pod may go (`placement`) and what it should
//! request (`sizing`) as it runs (`tending`). `launch` knows their images, and `snapshot` is what outlives a restart. `scaling` and `tenancy` are
//! engines of their own, one for each target or tenant.

mod facts;
mod jobs;
mod last_day;
pub mod launch;
mod learning;
mod past;
mod placement;
mod reports;
pub mod scaling;
mod sizing;
mod snapshot;
mod state;
pub mod tenancy;
mod tending;
#[cfg(test)]
mod tests;
mod views;

use std::sync::Arc;
use std::time::Duration;

pub use facts::{ClassTerms, Conduct, NodeSize, PodFacts, WorkloadKey, WorkloadKind};
use launch::{Launched, Launches, Lessons, Needs};
pub use past::Past;
pub use placement::{Aim, Assessment, Refusal, ReserveError};
pub use reports::{NodeReport, PodReport};
use rustc_hash::FxHashMap;
use slotmap::SlotMap;
pub use snapshot::Snapshot;
use state::{Node, Pod, PoolKey, ReplicaScale, Workload, WorkloadId};
pub use state::{NodeId, PodId};
pub use tending::{Accounts, CreditReport};

use crate::policy::packing::{Alignment, History, Model, Surprises, Weights};
use crate::stats::Shape;
use crate::units::{ArcStr, Millicores, Timescale, Timestamp, shared};

/// What the engine is told once.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The length of a slot and of the window.
    pub scale: Timescale,
    /// The model that decides whether a node can take a pod.
    pub model: Model,
    /// A node that has not reported for this long has no fresh data.
    pub stale_after: Duration,
    /// How long room stays reserved for a pod whose binding is in doubt.
    pub reservation_lifetime: Duration,
}

/// How many slots of nodes have been observed since the start, and how many of them were overloaded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SlotCounts {
    /// Slots with a sample.
    pub observed: u64,
    /// Those at 95% of capacity or more.
    pub overloaded: u64,
}

/// Everything that Plimsoll knows about a cluster's CPU and images.
pub struct Engine {
    /// What its nodes hold and are pulling.
    pub launches: Launches,
    settings: Settings,
    now: Timestamp,
    /// The slot in which this engine was made.
    first_slot: u64,
    nodes: SlotMap<NodeId, Node>,
    node_ids: FxHashMap<String, NodeId>,
    pods: SlotMap<PodId, Pod>,
    pod_ids: FxHashMap<ArcStr, PodId>,
    workloads: SlotMap<WorkloadId, Workload>,
    workload_ids: FxHashMap<WorkloadKey, WorkloadId>,
    classes: FxHashMap<String, ClassTerms>,
    /// Pods that hold room on a node but are not known to be bound, with the time at which they lose it.
    reservations: FxHashMap<PodId, Timestamp>,
    /// Scale factors from a checkpoint, waiting for their pods to be reported.
    recalled_scales: FxHashMap<ArcStr, ReplicaScale>,
    surprises: Surprises,
    weights: Weights,
    class_shapes: FxHashMap<PoolKey, Arc<Shape>>,
    fleet_busy_slots: Vec<usize>,
    largest_node: Millicores,
    /// Until when a waiting pod may have come from a drained node.
    drained_until: Timestamp,
    slot_counts: SlotCounts,
    no_history: History,
}

impl Engine {
    /// An engine that knows nothing yet.
    pub fn new(settings: Settings, now: Timestamp) -> Self {
        Self {
            launches: Launches::default(),
            settings,
            now,
            first_slot: settings.scale.slot_at(now),
            nodes: SlotMap::default(),
            node_ids: FxHashMap::default(),
            pods: SlotMap::default(),
            pod_ids: FxHashMap::default(),
            workloads: SlotMap::default(),
            workload_ids: FxHashMap::default(),
            classes: FxHashMap::default(),
            reservations: FxHashMap::default(),
            recalled_scales: FxHashMap::default(),
            surprises: Surprises::default(),
            weights: Surprises::default().weights(),
            class_shapes: FxHashMap::default(),
            fleet_busy_slots: Vec::new(),
            largest_node: Millicores::ZERO,
            drained_until: Timestamp::default(),
            slot_counts: SlotCounts::default(),
            no_history: History::new(settings.scale, Alignment::Clock),
        }
    }

    /// Adds, changes or (with `None`) removes a class.
    pub fn set_class(&mut self, name: &str, terms: Option<ClassTerms>) {
        let earlier = match terms {
            Some(terms) => self.classes.insert(name.to_owned(), terms),
            None => self.classes.remove(name),
        };
        if earlier != terms {
            self.nodes.values_mut().for_each(Node::forget_view);
        }
    }

    /// Adds a node, or changes its size.
    pub fn set_node(&mut self, name: &str, size: NodeSize) -> NodeId {
        let id = self.node_entry(name);
        if self.nodes[id].size.replace(size) != Some(size) {
            self.nodes[id].forget_view();
        }
        self.largest_node = self.largest_node.max(size.capacity);
        id
    }

    /// Removes a node. Its pods stay until they are removed too.
    pub fn remove_node(&mut self, name: &str) {
        self.node_id(name).into_iter().for_each(|id| self.launches.remove_node(id));
        if let Some(node) = self.node_ids.get(name).and_then(|id| self.nodes.get_mut(*id)) {
            node.size = None;
            node.forget_view();
        }
    }

    /// Adds or changes a pod. Without a `node`, a pod keeps any place that it has been given.
    pub fn set_pod(&mut self, uid: &str, facts: PodFacts, node: Option<&str>) -> PodId {
        let workload = facts.workload.as_ref().map(|key| self.workload_entry(key));
        let id = match self.pod_ids.get(uid).copied() {
            Some(id) => {
                let pod = &mut self.pods[id];
                if pod.facts != facts {
                    (pod.facts, pod.workload) = (facts, workload);
                    pod.node.into_iter().for_each(|node| self.nodes[node].forget_view());
                }
                id
            }
            None => {
                let scale = self.recalled_scales.remove(uid).unwrap_or_default();
                let id = self.pods.insert(Pod::new(facts, workload, scale));
                self.pod_ids.insert(shared(uid), id);
                id
            }
        };
        if let Some(node) = node {
            let node = self.node_entry(node);
            self.reservations.remove(&id);
            self.move_pod(id, Some(node));
        }
        id
    }

    /// Says which images a pod needs. Returns its launch if that has just ended.
    pub fn set_needs(&mut self, id: PodId, needs: &Needs) -> Option<Launched> {
        let pod = self.pods.get(id)?;
        self.launches.set_pod(id, pod.facts.owner(), needs, pod.node, self.now)
    }

    /// What has been learned of launches, for a checkpoint.
    pub fn lessons(&self) -> Option<Lessons> {
        self.launches.lessons(self.node_ids.iter().map(|(name, id)| (name, *id)))
    }

    /// Takes that over.
    pub fn recall_lessons(&mut self, lessons: Lessons) {
        self.launches.recall(lessons, |name| self.node_ids.get(name).copied(), self.now);
    }

    /// The time as it was last told.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Removes a pod, with any reservation that it holds.
    pub fn remove_pod(&mut self, uid: &str) {
        if let Some(id) = self.pod_ids.remove(uid) {
            self.reservations.remove(&id);
            self.move_pod(id, None);
            self.launches.remove_pod(id, self.now);
            // A short job may never see the end of a slot.
            if let Some((workload, mut pod)) = self.pods.remove(id).and_then(|pod| Some((pod.workload?, pod))) {
                let slot = self.slot();
                pod.close_slot(&mut self.workloads[workload], slot, self.settings.scale);
            }
        }
    }

    /// The node of this name.
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    /// The pod with this UID.
    pub fn pod_id(&self, uid: &str) -> Option<PodId> {
        self.pod_ids.get(uid).copied()
    }

    /// What was last said of a pod.
    pub fn pod_facts(&self, pod: PodId) -> Option<&PodFacts> {
        self.pods.get(pod).map(|pod| &pod.facts)
    }

    /// The learned weights of the margin.
    pub fn weights(&self) -> Weights {
        self.weights
    }

    /// Observed overload since the start.
    pub fn slot_counts(&self) -> SlotCounts {
        self.slot_counts
    }

    /// How many workloads have a history.
    pub fn workload_count(&self) -> usize {
        self.workloads.values().filter(|workload| workload.key.kind != WorkloadKind::System).count()
    }

    fn slot(&self) -> u64 {
        self.settings.scale.slot_at(self.now)
    }

    fn node_entry(&mut self, name: &str) -> NodeId {
        self.node_id(name).unwrap_or_else(|| {
            let system = self.workload_entry(&WorkloadKey::system(name));
            let id = self.nodes.insert(Node::new(name, system));
            self.node_ids.insert(name.to_owned(), id);
            id
        })
    }

    fn workload_entry(&mut self, key: &WorkloadKey) -> WorkloadId {
        self.workload_ids.get(key).copied().unwrap_or_else(|| {
            let history = History::new(self.settings.scale, key.kind.alignment());
            let id = self.workloads.insert(Workload::new(key.clone(), history, self.slot()));
            self.workload_ids.insert(key.clone(), id);
            id
        })
    }

    fn move_pod(&mut self, id: PodId, destination: Option<NodeId>) {
        self.launches.move_pod(id, destination, self.now);
        let slot = self.slot();
        let pod = &mut self.pods[id];
        if pod.node == destination {
            return;
        }
        if let Some(node) = std::mem::replace(&mut pod.node, destination) {
            self.note_move(node, id, false);
            let node = &mut self.nodes[node];
            node.pods.retain(|resident| *resident != id);
            node.heat.since.take_if(|_| node.pods.is_empty());
        }
        if let Some(node) = destination {
            self.pods[id].placed_in = slot;
            self.nodes[node].pods.push(id);
            self.note_move(node, id, true);
        }
    }
}

//! What pods should request, and the room that their nodes have for it.

use std::time::Duration;

use super::state::Pod;
use super::{Conduct, Engine, NodeId, PodFacts, PodId};
use crate::policy::packing::requests::{self, Resizable};
use crate::units::Millicores;

/// What is left for a DaemonSet that is yet to come.
const LEAST_SPARE: Millicores = Millicores(100);
const LONGEST_DRAIN: Duration = Duration::from_secs(900);

impl Engine {
    /// What a new pod is expected to add to a node's busy periods; `None` with under an hour of history.
    pub fn expected_usage(&self, pod: &PodFacts) -> Option<Millicores> {
        requests::at_admission(&self.demand_of(pod), &self.fleet_busy_slots)
    }

    /// Reports how a pod may be treated while it runs.
    pub fn set_conduct(&mut self, pod: PodId, conduct: Conduct) {
        let Some(pod) = self.pods.get_mut(pod) else { return };
        let earlier = std::mem::replace(&mut pod.conduct, conduct);
        pod.loan = pod.loan.filter(|_| conduct.need.is_some());
        if let Some(node) = pod.node.filter(|_| earlier.need != conduct.need) {
            self.nodes[node].has_new_needs = true;
        }
        if !conduct.is_resizable {
            (pod.hold, pod.part, pod.last_part) = (None, None, None);
        }
    }

    /// Whether a pod has yet to be ready for the first time. After ten minutes it counts as running anyway.
    pub(super) fn is_starting(&self, pod: &Pod) -> bool {
        pod.conduct.ready_since.is_none() && self.is_warming_up(pod)
    }

    /// The same, or ready for under two minutes. Runtimes compile and fill their caches then.
    pub(super) fn is_warming_up(&self, pod: &Pod) -> bool {
        pod.facts.started.is_some_and(|started| self.now < started + self.hour() / 6)
            && pod.conduct.ready_since.is_none_or(|ready| self.now < ready + self.hour() / 30)
    }

    /// A node's allocatable CPU, less what its pods request and what is reserved for others.
    pub fn unrequested(&self, node: NodeId) -> Millicores {
        let Some((node, size)) = self.nodes.get(node).and_then(|node| Some((node, node.size?))) else {
            return Millicores::ZERO;
        };
        size.allocatable - node.pods.iter().map(|pod| self.pods[*pod].facts.request).sum()
    }

    /// The part of that which requests may grow into. The rest lets its largest DaemonSet surge, or a new one come.
    pub fn room_to_grow(&self, node: NodeId) -> Millicores {
        let pods = self.nodes.get(node).into_iter().flat_map(|node| &node.pods).map(|pod| &self.pods[*pod]);
        let of_system = pods.filter(|pod| pod.workload.is_none()).map(|pod| pod.facts.request);
        self.unrequested(node) - of_system.fold(LEAST_SPARE, Millicores::max)
    }

    /// A node's allocatable CPU.
    pub fn allocatable(&self, node: NodeId) -> Millicores {
        self.nodes.get(node).and_then(|node| node.size).map_or(Millicores::ZERO, |size| size.allocatable)
    }

    /// Reports that a node with pods has been closed to new ones, as it is before it is drained.
    pub fn note_drain(&mut self) {
        self.drained_until = self.now + LONGEST_DRAIN;
    }

    /// Reports the nodes that refused a pod for which their requests left room, or the one that it then needed.
    pub fn note_crowding(&mut self, nodes: &[NodeId]) {
        // After a drain, this is an autoscaler's mistake, which it would make again wherever it saw room.
        let (scale, follows_drain) = (self.settings.scale, self.now < self.drained_until);
        let until = self.now + scale.slot() * if follows_drain { scale.week() } else { scale.day() } as u32;
        for id in if follows_drain { self.nodes.keys().collect() } else { nodes.to_vec() } {
            if let Some(node) = self.nodes.get_mut(id) {
                node.next_review = if node.crowded_until <= self.now { self.now } else { node.next_review };
                node.crowded_until = until.max(node.crowded_until);
            }
        }
    }

    /// The request changes that would bring a node's sum close to its busy level, in the order to make them.
    ///
    /// Nothing changes on a node without fresh data.
    pub fn resizes(&mut self, id: NodeId) -> Vec<(PodId, Millicores)> {
        self.view(id);
        let Some((node, view)) = self.nodes.get(id).and_then(|node| Some((node, node.view.as_ref()?))) else {
            return Vec::new();
        };
        let resizable = |id: &PodId| {
            let pod = Some(&self.pods[*id]).filter(|pod| pod.facts.managed && pod.conduct.is_resizable)?;
            let limit = pod.is_out_of_credit().then_some(pod.facts.baseline).or(pod.facts.limit);
            let most = limit.into_iter().chain(pod.conduct.most_request).min().unwrap_or(Millicores::MAX);
            let least = self.terms_of(&pod.facts).min_request;
            let least = if self.is_warming_up(pod) { least.max(pod.facts.request) } else { least };
            Some((
                *id,
                Resizable { demand: self.demand_of_resident(pod)?, request: pod.facts.request, bounds: least..=most },
            ))
        };
        let (ids, pods): (Vec<_>, Vec<_>) =
            node.pods.iter().filter(|_| view.outlook.is_fresh()).filter_map(resizable).unzip();
        let ledger = requests::Ledger {
            requested: view.size.allocatable - view.unrequested,
            room: self.room_to_grow(id),
            is_crowded: self.now < node.crowded_until,
        };
        let changes = requests::resizes(&view.outlook, &pods, self.weights, ledger);
        changes.into_iter().map(|(position, request)| (ids[position], request)).collect()
    }

    /// Reports that a pod's request has changed.
    pub fn set_request(&mut self, pod: PodId, request: Millicores) {
        let Some(pod) = self.pods.get_mut(pod) else { return };
        pod.facts.request = request;
        if let Some(node) = pod.node {
            let unrequested = self.unrequested(node);
            self.nodes[node].view.iter_mut().for_each(|view| view.unrequested = unrequested);
        }
    }
}

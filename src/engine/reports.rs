//! What the engine knows of nodes and pods, for metrics and for people who ask.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Engine, NodeId, PodId};
use crate::policy::packing::{Alignment, SATURATED};
use crate::units::{Millicores, Risk};

/// A node as it is now.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeReport {
    /// Its name.
    pub name: String,
    /// Whether its kubelet has reported lately.
    pub fresh: bool,
    /// Its predicted risk.
    pub risk: f32,
    /// The strictest risk among its managed pods, if it has any.
    pub budget: Option<Risk>,
    /// The share of the observed slots of its last day that were overloaded.
    pub observed_overload: Option<f32>,
    /// The usage that it is expected to pass only as often as its budget allows, in millicores.
    pub busy_level: f32,
    /// The part of that level which is margin.
    pub margin: f32,
    /// What its pods may request.
    pub allocatable: Millicores,
    /// Its latest usage, if that is fresh.
    pub usage: Option<f32>,
    /// What its pods request.
    pub requested: Millicores,
    /// Whether its overload has persisted, or pods are held back to end that.
    pub is_hot: bool,
}

/// A pod as it is now.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PodReport {
    /// Its latest usage, if that is fresh.
    pub usage: Option<f32>,
    /// What it is expected to add to a node's busy periods, once its workload has an hour of history.
    pub busy_level: Option<Millicores>,
    /// Its credit in core-seconds, if its class has any.
    pub credit: Option<f64>,
    /// Whether it is held to its baseline for want of that.
    pub is_out_of_credit: bool,
    /// What it is held to on a hot node.
    pub hold: Option<Millicores>,
}

impl Engine {
    /// The usage that a node is expected to pass only as often as its budget allows, in millicores.
    pub fn busy_level(&mut self, node: NodeId) -> Option<f32> {
        Some(self.view(node)?.outlook.busy_level())
    }

    /// The names of the nodes without fresh data, in order.
    pub fn stale_nodes(&self) -> Vec<String> {
        let stale = self.nodes.values().filter(|node| node.size.is_some() && !self.is_fresh(node));
        let mut names: Vec<String> = stale.map(|node| node.name.clone()).collect();
        names.sort();
        names
    }

    /// A node's predicted risk.
    pub fn risk(&mut self, node: NodeId) -> Option<f32> {
        let last_day = self.last_day();
        Some(self.view(node)?.risk(None, &last_day))
    }

    /// Describes every node.
    pub fn node_reports(&mut self) -> Vec<NodeReport> {
        Vec::from_iter(self.nodes.keys()).into_iter().filter_map(|id| self.node_report(id)).collect()
    }

    /// Describes one.
    pub fn node_report(&mut self, id: NodeId) -> Option<NodeReport> {
        let risk = self.risk(id)?;
        let node = &self.nodes[id];
        let view = node.view.as_ref()?;
        let overloaded = node.last_day.iter().filter(|(_, usage)| *usage >= SATURATED * view.size.capacity.usage());
        let observed = node.last_day.iter().count();
        Some(NodeReport {
            name: node.name.clone(),
            fresh: view.outlook.is_fresh(),
            risk,
            budget: view.budget,
            observed_overload: (observed > 0).then(|| overloaded.count() as f32 / observed as f32),
            busy_level: view.outlook.busy_level(),
            margin: view.outlook.margin(),
            allocatable: view.size.allocatable,
            usage: (view.outlook.is_fresh() && node.heat.calm_readings + node.heat.saturated_readings > 0)
                .then_some(node.heat.usage),
            requested: view.size.allocatable - view.unrequested,
            is_hot: node.heat.since.is_some(),
        })
    }

    /// Describes a pod.
    pub fn pod_report(&self, id: PodId) -> PodReport {
        self.pod_reporter()(id)
    }

    /// The same for many pods. What is expected of a service's replicas is worked out once.
    pub fn pod_reporter(&self) -> impl FnMut(PodId) -> PodReport {
        let mut known = FxHashMap::default();
        move |id| {
            let Some(pod) = self.pods.get(id) else { return PodReport::default() };
            let (facts, is_service) =
                (&pod.facts, |id: &_| self.workloads[*id].history.alignment() == Alignment::Clock);
            let expected = || match pod.workload.filter(is_service) {
                Some(workload) => *known
                    .entry((workload, &facts.class, facts.baseline, facts.limit))
                    .or_insert_with(|| self.expected_usage(facts)),
                None => self.expected_usage(facts),
            };
            PodReport {
                usage: pod.usage.filter(|_| pod.node.is_some_and(|node| self.is_fresh(&self.nodes[node]))),
                busy_level: pod.last_part.or_else(expected),
                credit: self.credit(id),
                is_out_of_credit: pod.is_out_of_credit(),
                hold: pod.hold,
            }
        }
    }

    /// How much of the window has been measured for a pod's workload.
    pub fn history_of(&self, pod: PodId) -> Duration {
        let workload = self.pods.get(pod).and_then(|pod| pod.workload);
        self.settings.scale.slot() * workload.map_or(0, |id| self.workloads[id].history.samples().count()) as u32
    }
}

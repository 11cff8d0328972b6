//! The figures of a replay, taken over the second half of the trace so that history has had time to grow.

use std::ops::Range;

use super::{Limit, Policy, Settings, Trace};
use crate::units::Millicores;

/// How a policy did. Shares are of one, and `None` where there was nothing to measure.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Score {
    /// The policy.
    pub policy: Policy,
    /// The mean number of nodes.
    pub nodes: f64,
    /// The share of their CPU that was used.
    pub utilisation: Option<f64>,
    /// The share of their time with demand above capacity.
    pub overload: Option<f64>,
    /// Of the nodes that lasted a day, the share that were overloaded more often than the risk allows.
    pub nodes_over_budget: Option<f64>,
    /// The greatest overload of any of those nodes.
    pub worst_node: Option<f64>,
    /// Request changes for each hour of a pod's life, over the whole trace.
    pub resizes_per_pod_hour: Option<f64>,
    /// All requests over all demand.
    pub requests_over_usage: Option<f64>,
    /// How often a node's requests were within 15% of its busy level, just before each hourly review of them.
    pub requests_near_busy_level: Option<f64>,
    /// The share of the nodes' CPU that was requested.
    pub cpu_taken: Option<f64>,
    /// The same of their memory, if that is known.
    pub memory_taken: Option<f64>,
    /// The same of the pods that they can hold.
    pub pods_taken: Option<f64>,
    /// The fullest of those three.
    pub limit: Limit,
    /// The nodes at each step of the whole trace.
    #[serde(skip)]
    pub nodes_by_step: Vec<u32>,
    /// For each node that lasted a day, the mean of its predicted risk, and its overload.
    #[serde(skip)]
    pub predicted_and_actual: Vec<(f64, f64)>,
}

/// What is asked of one node during one step.
pub(super) struct Load {
    pub demand: f64,
    pub requested: Millicores,
    pub memory: u64,
    pub pods: usize,
}

#[derive(Clone, Copy, Default)]
struct NodeSteps {
    alive: u32,
    overloaded: u32,
    reviews: u32,
    predicted: f64,
}

pub(super) struct Tally {
    settings: Settings,
    scored: Range<usize>,
    nodes_by_step: Vec<u32>,
    step_seconds: f64,
    nodes: Vec<NodeSteps>,
    demand: f64,
    used: f64,
    requested: f64,
    memory: f64,
    pods: usize,
    pod_steps: usize,
    reviews_near: u32,
}

impl Tally {
    pub fn new(trace: &Trace, settings: Settings) -> Self {
        Self {
            settings,
            scored: trace.scored(),
            nodes_by_step: vec![0; trace.usage.len()],
            step_seconds: trace.step.as_secs_f64(),
            nodes: Vec::new(),
            demand: 0.0,
            used: 0.0,
            requested: 0.0,
            memory: 0.0,
            pods: 0,
            pod_steps: 0,
            reviews_near: 0,
        }
    }

    fn node(&mut self, node: usize) -> &mut NodeSteps {
        self.nodes.resize(self.nodes.len().max(node + 1), NodeSteps::default());
        &mut self.nodes[node]
    }

    pub fn add(&mut self, step: usize, node: usize, Load { demand, requested, memory, pods }: Load) {
        self.pod_steps += pods;
        self.nodes_by_step[step] += 1;
        if !self.scored.contains(&step) {
            return;
        }
        let (capacity, node) = (f64::from(self.settings.node.cpu.0), self.node(node));
        node.alive += 1;
        node.overloaded += u32::from(demand > capacity);
        self.demand += demand;
        self.used += demand.min(capacity);
        self.requested += f64::from(requested.0);
        self.memory += memory as f64;
        self.pods += pods;
    }

    pub fn review(&mut self, step: usize, node: usize, requested: Millicores, busy_level: f32, risk: f32) {
        if self.scored.contains(&step) {
            let (level, node) = (busy_level.min(self.settings.node.cpu.usage()), self.node(node));
            node.reviews += 1;
            node.predicted += f64::from(risk);
            self.reviews_near += u32::from((requested.usage() - level).abs() <= 0.15 * level);
        }
    }

    pub fn score(&self, resizes: usize) -> Score {
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let total = |steps: fn(&NodeSteps) -> u32| self.nodes.iter().map(|node| f64::from(steps(node))).sum::<f64>();
        let alive = total(|node| node.alive);
        let lasting = self.nodes.iter().filter(|node| f64::from(node.alive) * self.step_seconds >= 86_400.0);
        let rate = |node: &NodeSteps| f64::from(node.overloaded) / f64::from(node.alive);
        let rates: Vec<f64> = lasting.clone().map(rate).collect();
        let size = self.settings.node;
        let cpu_taken = ratio(self.requested, alive * f64::from(size.cpu.0));
        let memory_taken = size.memory.and_then(|memory| ratio(self.memory, alive * f64::from(memory)));
        let pods_taken = ratio(self.pods as f64, alive * f64::from(size.pods));
        let over_budget = rates.iter().filter(|rate| **rate as f32 > self.settings.risk.share()).count();
        Score {
            policy: self.settings.policy,
            nodes: alive / self.scored.len() as f64,
            utilisation: ratio(self.used, alive * f64::from(size.cpu.0)),
            overload: ratio(total(|node| node.overloaded), alive),
            nodes_over_budget: ratio(over_budget as f64, rates.len() as f64),
            worst_node: rates.into_iter().reduce(f64::max),
            resizes_per_pod_hour: ratio(resizes as f64, self.pod_steps as f64 * self.step_seconds / 3600.0),
            requests_over_usage: ratio(self.requested, self.demand),
            requests_near_busy_level: ratio(self.reviews_near.into(), total(|node| node.reviews)),
            cpu_taken,
            memory_taken,
            pods_taken,
            limit: match () {
                () if memory_taken > cpu_taken && memory_taken >= pods_taken => Limit::Memory,
                () if pods_taken > cpu_taken => Limit::Pods,
                () => Limit::Cpu,
            },
            nodes_by_step: self.nodes_by_step.clone(),
            predicted_and_actual: lasting
                .filter_map(|node| Some((ratio(node.predicted, node.reviews.into())?, rate(node))))
                .collect(),
        }
    }
}

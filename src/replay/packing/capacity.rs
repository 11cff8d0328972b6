//! The size of a replay's nodes, and what DaemonSets leave of it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::ensure;

use super::{Trace, TracedPod};
use crate::units::Millicores;

/// What a node holds, or what something takes of that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capacity {
    /// CPU.
    pub cpu: Millicores,
    /// Mebibytes, if memory is counted.
    pub memory: Option<u32>,
    /// Pods.
    pub pods: u32,
}

/// What keeps more pods off the nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Limit {
    Cpu,
    Memory,
    Pods,
}

/// The parts of a node's size that the user gave.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs, reason = "they are those of a capacity")]
pub struct Overrides {
    pub cpu: Option<Millicores>,
    pub memory: Option<u32>,
    pub pods: Option<u32>,
}

impl Capacity {
    /// A node of a trace that names none.
    pub const DEFAULT: Self = Self { cpu: Millicores(48_000), memory: None, pods: 250 };
    /// The CPU that a node may have.
    pub const CPU: RangeInclusive<Millicores> = Millicores(100)..=Millicores(4_096_000);

    fn less(self, taken: Self) -> Self {
        let memory = self.memory.map(|memory| memory.saturating_sub(taken.memory.unwrap_or(0)));
        Self { cpu: self.cpu - taken.cpu, memory, pods: self.pods.saturating_sub(taken.pods) }
    }

    fn holds(self, pod: &TracedPod) -> bool {
        pod.arrival.request <= Some(self.cpu) && self.memory.is_none_or(|memory| pod.arrival.memory <= memory)
    }
}

impl Trace {
    /// What DaemonSets take of each node: their mean requests, or their mean usage where that is more.
    pub fn daemons_per_node(&self) -> Capacity {
        let (mut steps_by_owner, mut sums) = (BTreeMap::<&str, usize>::new(), [0.0; 3]);
        for pod in &self.daemons {
            let steps = pod.steps.len() as f64;
            let used: f64 = pod.steps.clone().filter_map(|step| self.demand(pod, step)).sum();
            sums[0] += used.max(steps * f64::from(pod.arrival.request.unwrap_or_default().0));
            sums[1] += steps * f64::from(pod.arrival.memory);
            sums[2] += steps;
            *steps_by_owner.entry(&pod.arrival.workload).or_default() += pod.steps.len();
        }
        // Without a list of nodes, the most widespread DaemonSet is taken to have been on them all.
        let listed = self.nodes.iter().map(|(_, steps)| steps.len()).sum();
        let node_steps = steps_by_owner.into_values().fold(listed, usize::max).max(1);
        let [cpu, memory, pods] = sums.map(|sum| (sum / node_steps as f64).ceil() as u32);
        Capacity { cpu: Millicores(cpu), memory: Some(memory), pods }
    }

    /// The size of every node, and the room that it has for pods.
    ///
    /// It is the recorded size that had the most of the cluster's CPU. Pods that needed a larger one are then set aside.
    pub fn fit_to_nodes(&mut self, given: Overrides) -> anyhow::Result<(Capacity, Capacity)> {
        let (daemons, mut cpu_by_size) = (self.daemons_per_node(), BTreeMap::<Capacity, u64>::new());
        for (size, steps) in &self.nodes {
            *cpu_by_size.entry(*size).or_default() += u64::from(size.cpu.0) * steps.len() as u64;
        }
        let usual = cpu_by_size.into_iter().max_by_key(|(_, cpu)| *cpu);
        let usual = usual.map_or(Capacity::DEFAULT, |(size, _)| size);
        let size = Capacity {
            cpu: given.cpu.unwrap_or(usual.cpu),
            memory: given.memory.or(usual.memory),
            pods: given.pods.unwrap_or(usual.pods),
        };
        let room = size.less(daemons);
        ensure!(room.cpu.0 > 0 && room.pods > 0, "DaemonSets fill a node: raise --node-cpu or --node-pods");
        let needs_memory = self.pods.iter().any(|pod| pod.arrival.memory > 0);
        ensure!(
            size.memory.is_some() || !needs_memory,
            "pods.csv has memory_mib: give --node-memory, or add nodes.csv"
        );
        if !self.nodes.is_empty() && self.pods.iter().any(|pod| room.holds(pod)) {
            self.oversized.extend(self.pods.extract_if(.., |pod| !room.holds(pod)));
        }
        if let Some(TracedPod { arrival, .. }) = self.pods.iter().find(|pod| !room.holds(pod)) {
            let (left, flag) = match room.memory.filter(|memory| arrival.memory > *memory) {
                Some(memory) => (format!("{memory} MiB"), "--node-memory"),
                None => (format!("{} millicores", room.cpu.0), "--node-cpu"),
            };
            anyhow::bail!("the pod {:?} does not fit a node of {left}: raise {flag}", arrival.name);
        }
        Ok((size, room))
    }

    /// What to tell the user about the pods that were set aside, if any were.
    pub fn note_on_oversized(&self) -> Option<String> {
        let (count, first) = (self.oversized.len(), &self.oversized.first()?.arrival.name);
        Some(format!("{count} pod(s), such as {first:?}, are too large for the replay's nodes, and are in no figure."))
    }
}

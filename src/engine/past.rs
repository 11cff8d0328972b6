//! Usage from before the operator ran, turned into histories.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Engine, WorkloadKey, WorkloadKind};
use crate::policy::packing::History;
use crate::units::Timescale;

/// Histories that are built apart from the engine, and then handed to it.
pub struct Past {
    scale: Timescale,
    histories: FxHashMap<WorkloadKey, History>,
}

impl Past {
    /// None yet.
    pub fn new(scale: Timescale) -> Self {
        Self { scale, histories: FxHashMap::default() }
    }

    /// Adds a slot's pods, each with its workload, its age in slots and its usage. Slots must come in order.
    pub fn add<'a>(&mut self, slot: u64, pods: impl Iterator<Item = (&'a WorkloadKey, usize, f32)>) {
        let mut by_workload = FxHashMap::<&WorkloadKey, Vec<(usize, f32)>>::default();
        for (key, age, usage) in pods {
            // What does not outlive its pod is not worth keeping, and a service's start is no part of its history.
            if !matches!(key.kind, WorkloadKind::Job | WorkloadKind::BarePod) && (age > 0 || key.is_job()) {
                by_workload.entry(key).or_default().push((age, usage));
            }
        }
        for (key, pods) in by_workload {
            let history =
                self.histories.entry(key.clone()).or_insert_with(|| History::new(self.scale, key.kind.alignment()));
            match key.is_job() {
                true => history.record_by_age(slot, pods),
                false => history.record(slot, pods.iter().map(|(_, usage)| usage).sum::<f32>() / pods.len() as f32),
            }
        }
    }
}

/// An owner's name without its kind's API group, which kube-state-metrics leaves out.
fn without_group(owner: &str) -> Cow<'_, str> {
    match owner.splitn(3, '/').collect::<Vec<_>>()[..] {
        [namespace, kind, name] if kind.contains('.') => {
            format!("{namespace}/{}/{name}", kind.split('.').next().unwrap_or_default()).into()
        }
        _ => owner.into(),
    }
}

impl Engine {
    /// The length of its slots and of its window.
    pub fn timescale(&self) -> Timescale {
        self.settings.scale
    }

    /// Whether no workload has a history that fills most of the window yet.
    pub fn lacks_history(&self) -> bool {
        let enough = self.settings.scale.week() - self.settings.scale.day();
        !self.workloads.values().any(|it| it.key.kind != WorkloadKind::System && it.history.samples().count() >= enough)
    }

    /// Takes each history that has more samples than its own. Returns how many that was.
    pub fn learn(&mut self, past: Past) -> usize {
        let bare = |key: &WorkloadKey| WorkloadKey { owner: without_group(&key.owner).into(), kind: key.kind };
        let known: FxHashMap<_, _> = self.workload_ids.iter().map(|(key, id)| (bare(key), *id)).collect();
        let mut taken = 0;
        for (key, history) in past.histories {
            let id = known.get(&key).copied().unwrap_or_else(|| self.workload_entry(&key));
            let workload = &mut self.workloads[id];
            if history.samples().count() > workload.history.samples().count() {
                (workload.history, workload.expected, taken) = (history, None, taken + 1);
            }
        }
        self.find_fleet_busy_slots();
        self.nodes.values_mut().for_each(super::Node::forget_view);
        taken
    }
}

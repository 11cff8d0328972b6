//! Usage samples and the passing of time, turned into history.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use slotmap::{Key, SecondaryMap};

use super::state::WorkloadId;
use super::{Engine, NodeId, PodId, WorkloadKind};
use crate::policy::packing::{Alignment, Expectation, Model, SATURATED, audible, requests, uncapped_usage_factor};
use crate::stats::kernels::add_scaled;
use crate::units::Timestamp;

/// A class needs this many workloads with history before they can stand for a new one.
const SMALLEST_POOL: usize = 10;

/// A service's history in the slot that has just closed. Fetching that again for each replica would miss the cache.
struct Latest {
    usage: f32,
    is_settled: bool,
}

impl Engine {
    /// Reports what a node and its pods are using, in millicores. Values that are not usage are left out.
    pub fn observe(&mut self, node: NodeId, total: f32, pods: &[(PodId, f32)]) {
        let is_usage = |value: f32| value.is_finite() && value >= 0.0;
        let Some(size) = self.nodes.get(node).and_then(|node| node.size) else { return };
        if !is_usage(total) {
            return;
        }
        // Counters and their timestamps are read apart, so a rate can come out above what the node can do.
        let capacity = size.capacity.usage();
        let total = total.min(capacity);
        let uncapped = uncapped_usage_factor(total / capacity.max(1.0));
        let mut system = total;
        for (id, usage) in pods.iter().filter(|(_, usage)| is_usage(*usage)) {
            let Some(pod) = self.pods.get(*id).filter(|pod| pod.node == Some(node)) else { continue };
            let Some(workload) = pod.workload else { continue };
            // A job's start is part of its history. A service's would count as a daily burst of all of its replicas.
            let teaches = !self.is_warming_up(pod) || self.workloads[workload].history.alignment() == Alignment::Age;
            let pod = &mut self.pods[*id];
            if teaches {
                pod.open.add((uncapped * usage.min(capacity)).min(pod.facts.limit.map_or(f32::MAX, |l| l.usage())));
            }
            (pod.usage, system) = (Some(*usage), system - usage);
        }
        let entry = &mut self.nodes[node];
        entry.reported = Some(self.now);
        entry.heat.read(total, capacity);
        entry.view.iter_mut().for_each(|view| view.saturated = entry.heat.is_closed());
        entry.open.add(total);
        self.workloads[entry.system].open.add(system.max((size.capacity - size.allocatable).usage()));
    }

    /// Reports that a node which has just joined answers, before there is any usage to tell of.
    pub fn observe_arrival(&mut self, node: NodeId) {
        self.nodes.get_mut(node).into_iter().for_each(|node| node.reported = Some(self.now));
    }

    /// Moves time on: closes the open slot if it has ended, and lets reservations expire.
    pub fn advance(&mut self, now: Timestamp) {
        let open = self.slot();
        self.now = self.now.max(now);
        self.expire_reservations();
        if self.slot() > open {
            self.close_slot(open);
        }
    }

    fn close_slot(&mut self, slot: u64) {
        let scale = self.settings.scale;
        let has_passed = |period: usize| slot / period as u64 != self.slot() / period as u64;
        let (hour_passed, quarter_day_passed) = (has_passed(scale.hour()), has_passed(scale.day().div_ceil(4)));
        let latest = self.record_workloads(slot, hour_passed);
        self.surprises.fade(scale);
        self.weights = self.surprises.weights();
        self.record_nodes(slot, &latest);
        if hour_passed {
            self.find_fleet_busy_slots();
            self.launches.tidy(self.now);
        }
        // Just after a restart, what seems to be gone may only not have been reported yet.
        if hour_passed && slot >= self.first_slot + scale.day() as u64 / 4 {
            self.forget_what_is_gone(slot);
        }
        if quarter_day_passed || (hour_passed && self.class_shapes.is_empty()) {
            self.pool_classes();
        }
    }

    fn record_workloads(&mut self, slot: u64, hour_passed: bool) -> SecondaryMap<WorkloadId, Latest> {
        let (scale, mut latest) = (self.settings.scale, SecondaryMap::with_capacity(self.workloads.len()));
        let mut measured = Vec::with_capacity(self.pods.len());
        for (id, pod) in &mut self.pods {
            let Some(workload_id) = pod.workload else { continue };
            let workload = &mut self.workloads[workload_id];
            workload.present_in = slot;
            measured.extend(pod.close_slot(workload, slot, scale).map(|usage| (id, workload_id, usage)));
        }
        for (id, workload) in &mut self.workloads {
            workload.history.record_by_age(slot, std::mem::take(&mut workload.open_by_age));
            if let Some(mean) = workload.open.close() {
                workload.history.record(slot, mean);
            }
            let history = &workload.history;
            if history.alignment() == Alignment::Clock {
                latest.insert(id, Latest { usage: history.at(scale.index_of(slot)), is_settled: history.is_settled() });
            }
        }
        for (pod, workload, usage) in measured {
            if let Some(mean) = latest.get(workload) {
                self.pods[pod].scale.add(usage, mean.usage, scale);
            }
            if hour_passed {
                self.check_expectation(pod, workload, slot);
            }
        }
        latest
    }

    /// Once a day for each workload, learns from how it compared with what was expected of it.
    fn check_expectation(&mut self, pod: PodId, workload: WorkloadId, slot: u64) {
        let (scale, facts) = (self.settings.scale, &self.pods[pod].facts);
        let size = self.size_of(facts);
        let workload = &mut self.workloads[workload];
        workload.size = size;
        workload.class.clone_from(&facts.class);
        let waiting = workload.expected.is_some_and(|(since, _)| slot < since + scale.day() as u64);
        if waiting || !workload.history.is_established() || workload.history.alignment() == Alignment::Age {
            return;
        }
        if let Some((_, expected)) = workload.expected.replace((slot, Expectation::new(&workload.history, size))) {
            self.surprises.learn(&expected, &workload.history, scale);
        }
    }

    fn record_nodes(&mut self, slot: u64, latest: &SecondaryMap<WorkloadId, Latest>) {
        let scale = self.settings.scale;
        let index = scale.index_of(slot);
        for id in self.nodes.keys().collect::<Vec<_>>() {
            // Views are built afresh once an hour, each in its own slot. In between, one slot is all that changes.
            let due = (slot + (id.data().as_ffi() & 0xffff_ffff)).is_multiple_of(scale.hour() as u64);
            if !due && self.nodes[id].sums.is_some() {
                self.view(id);
            }
            let node = &self.nodes[id];
            let lasts = !due && self.slot() == slot + 1 && self.settings.model == Model::Aligned;
            let usage = (lasts && node.view.as_ref().is_some_and(|view| view.outlook.is_fresh())).then(|| {
                let system = &self.workloads[node.system].history;
                node.pods.iter().try_fold(system.is_settled().then(|| system.at(index))?, |sum, pod| {
                    let pod = &self.pods[*pod];
                    let Some(workload) = pod.workload else { return Some(sum) };
                    if let Some(Latest { usage, is_settled }) = latest.get(workload) {
                        return is_settled.then(|| {
                            sum + pod.within_credit(self.size_of(&pod.facts)).cap(pod.scale.factor() * usage)
                        });
                    }
                    let job = self.demand_of_resident(pod)?;
                    job.history.is_settled().then(|| sum + job.at(index))
                })
            });
            let node = &mut self.nodes[id];
            match (usage.flatten(), &mut node.view) {
                (Some(usage), Some(view)) => view.outlook.update_slot(index, usage),
                _ => node.forget_view(),
            }
            let observed = node.open.close().zip(node.size);
            node.last_day.record(slot, observed.map(|(total, _)| total), scale.day());
            if let Some((total, size)) = observed {
                self.slot_counts.observed += 1;
                self.slot_counts.overloaded += u64::from(total >= SATURATED * size.capacity.usage());
            }
        }
    }

    fn forget_what_is_gone(&mut self, slot: u64) {
        let scale = self.settings.scale;
        self.nodes.retain(|_, node| node.size.is_some() || !node.pods.is_empty());
        self.node_ids.retain(|_, id| self.nodes.contains_key(*id));
        self.largest_node =
            self.nodes.values().filter_map(|node| node.size).map(|size| size.capacity).max().unwrap_or_default();
        for node in self.nodes.values() {
            self.workloads[node.system].present_in = slot;
        }
        self.workloads.retain(|_, workload| {
            let kept_for = match workload.key.kind {
                WorkloadKind::Job | WorkloadKind::BarePod | WorkloadKind::System => scale.hour(),
                // Workflow engines make an owner for every run, which looks like a service that never returns.
                WorkloadKind::Service if !workload.history.is_established() => scale.hour(),
                _ => scale.week(),
            };
            slot <= workload.present_in + kept_for as u64
        });
        self.workload_ids.retain(|_, id| self.workloads.contains_key(*id));
        self.recalled_scales = FxHashMap::default();
    }

    pub(super) fn find_fleet_busy_slots(&mut self) {
        let mut fleet = vec![0.0; self.settings.scale.week()];
        let mut replicas: SecondaryMap<WorkloadId, f32> = SecondaryMap::new();
        for workload in self.pods.values().filter_map(|pod| pod.workload) {
            replicas.insert(workload, replicas.get(workload).unwrap_or(&0.0) + 1.0);
        }
        if replicas.is_empty() {
            replicas.extend(self.workloads.keys().map(|workload| (workload, 1.0)));
        }
        for (workload, count) in replicas {
            add_scaled(&mut fleet, self.workloads[workload].history.series(), count, 0.0..=f32::MAX);
        }
        self.fleet_busy_slots = requests::busiest_slots(&fleet);
    }

    pub(super) fn pool_classes(&mut self) {
        let mut pools: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for workload in self.workloads.values().filter(|workload| workload.history.newness() == 0.0) {
            if workload.key.kind != WorkloadKind::System && workload.size.unit() > 0.0 {
                let pool = pools.entry(self.pool_of(&workload.class, workload.size)).or_default();
                pool.push((&workload.history, workload.size.unit()));
            }
        }
        let share = match self.settings.model {
            // The margin already allows for a young workload, so the whole class stands for it, not its worst.
            Model::Aligned => 1.0,
            Model::Audible => audible::MOST_DEMANDING,
        };
        let large_enough = pools.into_iter().filter(|(_, workloads)| workloads.len() >= SMALLEST_POOL);
        let shapes = large_enough.filter_map(|(key, pool)| Some((key, Arc::new(audible::class_shape(pool, share)?))));
        self.class_shapes = shapes.collect();
    }
}

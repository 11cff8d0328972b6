//! What the engine has learned, in the form that checkpoints store.
//!
//! Users keep these. Any change to the types in this file needs a new [`Snapshot::VERSION`] and a way to read
//! the earlier ones.

use serde::{Deserialize, Serialize};
use slotmap::Key;

use super::state::{Node, ReplicaScale, Workload};
use super::{Engine, WorkloadKey, WorkloadKind};
use crate::policy::packing::{Evidence, Expectation, History, PodSize, Remembered, Surprises};
use crate::units::{Timescale, Timestamp, shared};

/// A part of this many histories takes a few milliseconds and mebibytes.
const WORKLOADS_PER_PART: usize = 256;

/// Histories, scale factors and the evidence behind the margin: all of them, or a part.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    slot_millis: std::num::NonZeroU64,
    workloads: Vec<SavedWorkload>,
    /// Each node's name, with the start and the total usage of each slot of its last day.
    nodes: Vec<(String, Vec<(u64, u32)>)>,
    /// Each pod's UID, with the sums of its own usage and of its workload's.
    scales: Vec<(String, f32, f32)>,
    /// Excess and headroom, shown then unshown, and the days of evidence.
    surprises: [f64; 5],
}

impl Snapshot {
    /// The version of this layout.
    pub const VERSION: u32 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SavedWorkload {
    owner: String,
    #[serde(with = "SavedKind")]
    kind: WorkloadKind,
    class: Option<String>,
    baseline: f32,
    limit: Option<f32>,
    latest_millis: u64,
    slots_seen: usize,
    /// Zero for no sample, else one more than the usage in whole millicores. Small numbers take few bytes.
    samples: Vec<u32>,
    records: Vec<(u64, f32)>,
    /// When the expectation that is being tested was formed, with its peak, record, unshown headroom and drift.
    expected: Option<(u64, [f32; 4])>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "WorkloadKind")]
enum SavedKind {
    Service,
    Ordinal(u32),
    RecurringJob,
    Job,
    BarePod,
    System,
}

impl SavedWorkload {
    fn new(workload: &Workload, scale: Timescale) -> Self {
        let Remembered { latest, slots_seen, samples, records } = workload.history.remember();
        Self {
            owner: workload.key.owner.to_string(),
            kind: workload.key.kind,
            class: workload.class.as_deref().map(str::to_owned),
            baseline: workload.size.baseline,
            limit: workload.size.limit,
            latest_millis: latest.0,
            slots_seen,
            expected: workload
                .expected
                .map(|(since, e)| (scale.start_of(since).0, [e.peak, e.record, e.unshown, e.drift])),
            samples: samples.iter().map(|sample| sample.map_or(0, |usage| (usage.round() + 1.0) as u32)).collect(),
            records: records.into_iter().map(|(set, record)| (set.0, record)).collect(),
        }
    }

    fn remembered(&self, now: Timestamp) -> Remembered {
        Remembered {
            latest: Timestamp(self.latest_millis).min(now),
            slots_seen: self.slots_seen,
            samples: self.samples.iter().map(|sample| sample.checked_sub(1).map(|usage| usage as f32)).collect(),
            records: self.records.iter().map(|(set, record)| (Timestamp(*set), *record)).collect(),
        }
    }
}

impl Engine {
    /// How many parts a checkpoint should have. Copying everything at once would double the operator's memory.
    pub fn snapshot_parts(&self) -> u32 {
        self.workloads.len().div_ceil(WORKLOADS_PER_PART).max(1) as u32
    }

    /// Copies out one of some parts of what has been learned. Nothing changes its part while it exists.
    pub fn snapshot(&self, part: u32, parts: u32) -> Snapshot {
        let is_within = |key: slotmap::KeyData| key.as_ffi() as u32 % parts == part;
        let Surprises { shown, unshown, workload_days } = self.surprises;
        let pods = self.pod_ids.iter().filter(|(_, pod)| is_within(pod.data()));
        let differing = pods.map(|(uid, pod)| (uid, self.pods[*pod].scale)).filter(|(_, it)| it.own != it.mean);
        let nodes = self.nodes.iter().filter(|(id, _)| is_within(id.data()));
        let workloads = self.workloads.iter().filter(|(id, _)| is_within(id.data()));
        let timed = |(slot, usage): (u64, f32)| (self.settings.scale.start_of(slot).0, usage.round() as u32);
        Snapshot {
            nodes: nodes.map(|(_, node)| (node.name.clone(), node.last_day.iter().map(timed).collect())).collect(),
            slot_millis: self.settings.scale.start_of(1).0.try_into().unwrap_or(std::num::NonZeroU64::MIN),
            workloads: workloads.map(|(_, workload)| SavedWorkload::new(workload, self.settings.scale)).collect(),
            scales: differing.map(|(uid, scale)| (uid.to_string(), scale.own, scale.mean)).collect(),
            surprises: [shown.excess, shown.headroom, unshown.excess, unshown.headroom, workload_days],
        }
    }

    /// Takes over what another engine learned, whatever that one's slot and window were. Nodes and pods stay.
    ///
    /// Call [`Engine::settle`] after the last part.
    pub fn recall(&mut self, snapshot: Snapshot) {
        let (settings, now) = (self.settings, self.now);
        for saved in snapshot.workloads {
            let (alignment, slot_millis) = (saved.kind.alignment(), snapshot.slot_millis.get());
            let history = History::recall(settings.scale, alignment, &saved.remembered(now), slot_millis);
            let id = self.workload_entry(&WorkloadKey { owner: shared(&saved.owner), kind: saved.kind });
            let workload = &mut self.workloads[id];
            workload.expected = saved.expected.map(|(since, [peak, record, unshown, drift])| {
                (settings.scale.slot_at(Timestamp(since).min(now)), Expectation { peak, record, unshown, drift })
            });
            (workload.present_in, workload.class) = (history.latest(), saved.class.as_deref().map(shared));
            (workload.history, workload.size) = (history, PodSize { baseline: saved.baseline, limit: saved.limit });
        }
        for (name, last_day) in snapshot.nodes {
            let slot_of = |start| settings.scale.slot_at(Timestamp(start).min(now));
            let node = self.node_entry(&name);
            let own = &mut self.nodes[node].last_day;
            *own = Default::default();
            for (start, usage) in last_day {
                own.record(slot_of(start), Some(usage as f32), settings.scale.day());
            }
        }
        for (uid, own, mean) in snapshot.scales {
            match self.pod_id(&uid) {
                Some(pod) => self.pods[pod].scale = ReplicaScale { own, mean },
                None => drop(self.recalled_scales.insert(shared(&uid), ReplicaScale { own, mean })),
            }
        }
        let evidence = |at: usize| Evidence { excess: snapshot.surprises[at], headroom: snapshot.surprises[at + 1] };
        self.surprises = Surprises { shown: evidence(0), unshown: evidence(2), workload_days: snapshot.surprises[4] };
    }

    /// Works out what follows from all that has been recalled.
    pub fn settle(&mut self) {
        self.weights = self.surprises.weights();
        self.pool_classes();
        self.find_fleet_busy_slots();
        self.nodes.values_mut().for_each(Node::forget_view);
    }
}

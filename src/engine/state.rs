//! The engine's record of each node, pod and workload.

use super::jobs::Loan;
use super::last_day::LastDay;
use super::views::{Sums, View};
use super::{Conduct, NodeSize, PodFacts, WorkloadKey};
use crate::policy::credits::Account;
use crate::policy::packing::{Alignment, Expectation, Family, History, PodSize, SATURATED};
use crate::units::{ArcStr, Millicores, Timescale, Timestamp};

slotmap::new_key_type! {
    /// A handle to a node, which finds nothing once the node is gone.
    pub struct NodeId;
    /// A handle to a pod, which finds nothing once the pod is gone.
    pub struct PodId;
    pub(super) struct WorkloadId;
}

/// The samples of the slot that is still open.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct OpenSlot {
    sum: f32,
    count: u32,
}

impl OpenSlot {
    pub fn add(&mut self, usage: f32) {
        self.sum += usage;
        self.count += 1;
    }

    /// The mean, if there was any sample. The next slot starts empty.
    pub fn close(&mut self) -> Option<f32> {
        let Self { sum, count } = std::mem::take(self);
        (count > 0).then(|| sum / count as f32)
    }
}

/// What a node's latest readings say of overload.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Heat {
    pub usage: f32,
    /// How many on end have been at 95% of capacity or more, or else below that.
    pub saturated_readings: u32,
    pub calm_readings: u32,
    /// Whether the last was far above the one before, as the start of an overload would be.
    pub is_rising: bool,
    /// Whether the last has yet to be acted on.
    pub is_new: bool,
    /// Since when it has been overloaded, or kept from that by holding pods back.
    pub since: Option<Timestamp>,
}

impl Heat {
    pub fn read(&mut self, usage: f32, capacity: f32) {
        let is_saturated = usage >= SATURATED * capacity;
        self.is_rising = usage - self.usage > 0.2 * capacity;
        let (saturated, calm) = (self.saturated_readings.saturating_add(1), self.calm_readings.saturating_add(1));
        (self.saturated_readings, self.calm_readings) = if is_saturated { (saturated, 0) } else { (0, calm) };
        (self.usage, self.is_new) = (usage, true);
    }

    /// Whether the node must take nothing more.
    pub fn is_closed(&self) -> bool {
        self.saturated_readings > 0 || self.since.is_some()
    }
}

pub(super) struct Node {
    pub name: String,
    /// `None` for a node that pods name but that has not been reported, or has been removed.
    pub size: Option<NodeSize>,
    pub pods: Vec<PodId>,
    pub system: WorkloadId,
    pub reported: Option<Timestamp>,
    pub heat: Heat,
    /// Whether any of its pods has credit to keep track of.
    pub has_accounts: bool,
    /// Whether a job there needs something else than when it was last tended.
    pub has_new_needs: bool,
    /// When its pods' requests are next compared with its busy level.
    pub next_review: Timestamp,
    /// Until when it is remembered to have refused a pod for which its requests left room.
    pub crowded_until: Timestamp,
    pub open: OpenSlot,
    pub last_day: LastDay,
    pub view: Option<View>,
    pub sums: Option<Sums>,
}

impl Node {
    pub fn new(name: &str, system: WorkloadId) -> Self {
        Self {
            name: name.to_owned(),
            size: None,
            pods: Vec::new(),
            system,
            reported: None,
            heat: Heat::default(),
            has_accounts: false,
            has_new_needs: false,
            next_review: Timestamp::default(),
            crowded_until: Timestamp::default(),
            open: OpenSlot::default(),
            last_day: LastDay::default(),
            view: None,
            sums: None,
        }
    }

    pub fn forget_view(&mut self) {
        (self.view, self.sums) = (None, None);
    }
}

/// How one pod's usage compares with the mean of its workload's replicas, over about a day.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct ReplicaScale {
    pub own: f32,
    pub mean: f32,
}

impl ReplicaScale {
    /// Added to both sums, so that a few idle slots say nothing.
    const PRIOR: f32 = 500.0;
    /// An idle replica may be a standby, so it never counts for less than this.
    const LEAST: f32 = 0.5;

    pub fn add(&mut self, own: f32, mean: f32, scale: Timescale) {
        let kept = 1.0 - 1.0 / (scale.day() + 1) as f32;
        *self = Self { own: kept * self.own + own, mean: kept * self.mean + mean };
    }

    pub fn factor(self) -> f32 {
        ((self.own + Self::PRIOR) / (self.mean + Self::PRIOR)).max(Self::LEAST)
    }
}

pub(super) struct Pod {
    pub facts: PodFacts,
    pub workload: Option<WorkloadId>,
    pub node: Option<NodeId>,
    pub placed_in: u64,
    pub open: OpenSlot,
    pub scale: ReplicaScale,
    pub conduct: Conduct,
    /// Its latest usage.
    pub usage: Option<f32>,
    pub account: Option<Box<Account>>,
    /// What it is held to on a hot node.
    pub hold: Option<Millicores>,
    /// What it should request, if that is to change.
    pub part: Option<Millicores>,
    /// The last part of its node's busy level that it was given.
    pub last_part: Option<Millicores>,
    /// Its size, if that follows a deadline.
    pub loan: Option<Loan>,
}

impl Pod {
    pub fn new(facts: PodFacts, workload: Option<WorkloadId>, scale: ReplicaScale) -> Self {
        Self {
            facts,
            workload,
            node: None,
            placed_in: 0,
            open: OpenSlot::default(),
            scale,
            conduct: Conduct::default(),
            usage: None,
            account: None,
            hold: None,
            part: None,
            last_part: None,
            loan: None,
        }
    }

    pub fn is_out_of_credit(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.is_exhausted())
    }

    /// As much of its size as it can use now. Without credit, it must use less than its baseline before it bursts again.
    pub fn within_credit(&self, size: PodSize) -> PodSize {
        PodSize { limit: if self.is_out_of_credit() { Some(size.baseline) } else { size.limit }, ..size }
    }

    /// Hands the pod's usage in the open slot to its workload, and returns it.
    pub fn close_slot(&mut self, workload: &mut Workload, slot: u64, scale: Timescale) -> Option<f32> {
        let usage = self.open.close()?;
        match workload.history.alignment() {
            Alignment::Clock => workload.open.add(usage),
            Alignment::Age => workload.open_by_age.push((slot.saturating_sub(self.first_slot(scale)) as usize, usage)),
        }
        Some(usage)
    }

    /// The slot in which it started, or else was placed.
    pub fn first_slot(&self, scale: Timescale) -> u64 {
        self.facts.started.map_or(self.placed_in, |started| scale.slot_at(started))
    }
}

pub(super) struct Workload {
    pub key: WorkloadKey,
    pub family: Family,
    pub history: History,
    pub open: OpenSlot,
    /// For a job, the age and usage of each pod in the open slot.
    pub open_by_age: Vec<(usize, f32)>,
    /// The last slot in which it had a pod.
    pub present_in: u64,
    /// The class and size of a recent pod.
    pub class: Option<ArcStr>,
    pub size: PodSize,
    /// What was expected in some slot, to be compared with the day that follows it.
    pub expected: Option<(u64, Expectation)>,
}

impl Workload {
    pub fn new(key: WorkloadKey, history: History, slot: u64) -> Self {
        Self {
            family: Family::of(&key.owner),
            key,
            history,
            open: OpenSlot::default(),
            open_by_age: Vec::new(),
            present_in: slot,
            class: None,
            size: PodSize::default(),
            expected: None,
        }
    }
}

/// The workloads whose usage stands for a new one: those of its class, with or without a limit like it, and for
/// Audible of its size.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct PoolKey {
    pub class: Option<ArcStr>,
    pub limited: bool,
    pub size: Option<(u32, Option<u32>)>,
}

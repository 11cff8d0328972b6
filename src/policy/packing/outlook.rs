//! The default risk model: a node's week is the slot-by-slot sum of its pods' weeks, plus a margin.

use std::ops::Range;

use super::{Demand, Family, Newcomer, Preference, Unknowns, Weights};
use crate::stats::Survival;
use crate::stats::kernels::{greatest, level_passed_by, mean_eighth_power};
use crate::units::{Risk, Timescale};

/// A kubelet reports usage, which stops at capacity. So from this share of capacity a slot counts as overloaded.
pub const SATURATED: f32 = 0.95;

/// Half the budget is spent on the past week, and half is kept for what the week did not show.
const WEEK_BUDGET: f32 = 0.5;

/// A node that is less full than this is given pods last, so that it can drain.
const LIGHT: f32 = 0.7;

/// How many times over a node's margin counts when nodes are compared.
const MARGIN_IN_SCORES: f32 = 3.0;
/// The same for its pods' shown headroom, added up as if every old burst returned at once.
const SHOWN_IN_SCORES: f32 = 1.5;
/// The same for the most that its new pods could draw.
const UNKNOWN_IN_SCORES: f32 = 0.6;

/// By how much to raise the usage measured on a node this full, whose pods may have wanted more than they got.
pub fn uncapped_usage_factor(share_of_capacity: f32) -> f32 {
    1.0 + 0.1 * ((share_of_capacity - SATURATED) / (1.0 - SATURATED)).clamp(0.0, 1.0)
}

/// Where the last day lies in a series: in two pieces when it wraps around the end.
#[derive(Debug, Clone)]
pub struct Period([Range<usize>; 2]);

impl Period {
    /// The day that ends where `slot` begins.
    pub fn day_before(slot: u64, scale: Timescale) -> Self {
        let end = scale.index_of(slot);
        Self([end.saturating_sub(scale.day())..end, scale.week() - scale.day().saturating_sub(end)..scale.week()])
    }
}

/// What the pods on one node are expected to use together.
#[derive(Debug, Clone)]
pub struct Outlook {
    capacity: f32,
    fresh: bool,
    series: Vec<f32>,
    /// No slot of that is higher.
    highest: f32,
    /// Each family's surprise, sorted by family.
    surprises: Vec<(Family, f32)>,
    variance: f32,
    shown: f32,
    unknowns: Unknowns,
    /// The usage that the series passes for its share of the budget.
    level: f32,
    strain: f32,
}

impl Outlook {
    /// Adds up the pods on a node. `fresh` says whether the node's kubelet has reported lately.
    pub fn new(pods: &[Demand<'_>], capacity: f32, fresh: bool, weights: Weights, budget: Risk) -> Self {
        let mut series = vec![0.0; pods.first().map_or(0, |pod| pod.history.series().len())];
        pods.iter().for_each(|pod| pod.add_to(&mut series, fresh));
        Self::with_series(series, pods, capacity, fresh, weights, budget)
    }

    /// The same, where the sum of their weeks is at hand.
    pub fn with_series(
        series: Vec<f32>,
        pods: &[Demand<'_>],
        capacity: f32,
        fresh: bool,
        weights: Weights,
        budget: Risk,
    ) -> Self {
        let (mut each, mut shown, mut unknowns) = (Vec::with_capacity(pods.len()), 0.0, Vec::new());
        for pod in pods {
            let extras = pod.extras(weights, fresh);
            each.push((pod.family, extras.surprise));
            shown += extras.shown;
            unknowns.extend(extras.unknown);
        }
        each.sort_by_key(|(family, _)| *family);
        let together = |pods: &[(Family, f32)]| (pods[0].0, pods.iter().map(|(_, surprise)| surprise).sum());
        let surprises: Vec<(Family, f32)> = each.chunk_by(|a, b| a.0 == b.0).map(together).collect();
        let mut outlook = Self {
            capacity,
            fresh,
            variance: surprises.iter().map(|(_, surprise)| surprise * surprise).sum(),
            surprises,
            shown,
            unknowns: Unknowns::new(unknowns, capacity),
            level: level_passed_by(&series, WEEK_BUDGET * budget.share()),
            strain: 0.0,
            highest: greatest(&series),
            series,
        };
        outlook.strain = outlook.strain_with(None);
        outlook
    }

    /// The sum of the pods' weeks.
    pub fn into_series(self) -> Vec<f32> {
        self.series
    }

    /// Whether this was worked out with fresh data.
    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    /// Replaces one slot with what has just been measured.
    pub fn update_slot(&mut self, index: usize, usage: f32) {
        (self.series[index], self.highest) = (usage, self.highest.max(usage));
        self.strain = self.strain_with(None);
    }

    /// The room kept for surprises. Replicas surprise together, and workloads independently.
    pub fn margin(&self) -> f32 {
        self.variance.sqrt()
    }

    /// The usage that the node is expected to pass only as often as its budget allows, margin included.
    pub fn busy_level(&self) -> f32 {
        self.level + self.margin()
    }

    /// The slots in which the node is at its busy level or near it.
    pub(super) fn busy_slots(&self) -> impl Iterator<Item = usize> {
        self.series.iter().enumerate().filter(|(_, usage)| **usage >= 0.99 * self.level).map(|(index, _)| index)
    }

    /// The surprise of all of a family's pods here.
    pub(super) fn surprise_of(&self, family: Family) -> f32 {
        self.surprises.binary_search_by_key(&family, |(family, _)| *family).map_or(0.0, |at| self.surprises[at].1)
    }

    fn margin_with(&self, pod: Option<&Newcomer>) -> f32 {
        let (own, siblings) =
            pod.map_or((0.0, 0.0), |pod| (pod.extras(self.fresh).surprise, self.surprise_of(pod.family)));
        (self.variance + own * (own + 2.0 * siblings)).sqrt()
    }

    fn series_of<'a>(&self, pod: Option<&'a Newcomer>) -> &'a [f32] {
        static NOBODY: [f32; Timescale::MOST_SLOTS] = [0.0; Timescale::MOST_SLOTS];
        pod.map_or(&NOBODY[..self.series.len()], |pod| pod.series(self.fresh))
    }

    /// The risk of overload, with one more pod if one is given: the greater of the share of the last day, and
    /// twice the share of the week, in which the node would have had less room than its margin.
    pub fn risk(&self, pod: Option<&Newcomer>, last_day: &Period) -> f32 {
        let threshold = (self.capacity - self.margin_with(pod)).min(SATURATED * self.capacity);
        let convolved =
            pod.and_then(|pod| pod.extras(self.fresh).unknown.as_ref()).map(|extra| self.unknowns.survival_with(extra));
        let survival: &Survival = convolved.as_ref().unwrap_or(self.unknowns.survival());
        // Fetching the series from memory takes longer than all else here.
        if self.highest + pod.map_or(0.0, |pod| pod.highest(self.fresh)) + survival.bound() <= threshold {
            return 0.0;
        }
        let added = self.series_of(pod);
        let share_over = |pieces: &[Range<usize>]| {
            let over = |piece: &Range<usize>| {
                survival.slots_above(&self.series[piece.clone()], &added[piece.clone()], threshold)
            };
            pieces.iter().map(over).sum::<f32>() / pieces.iter().map(Range::len).sum::<usize>() as f32
        };
        let week = share_over(std::slice::from_ref(&(0..self.series.len())));
        if week == 0.0 { 0.0 } else { (week / WEEK_BUDGET).max(share_over(&last_day.0)).min(1.0) }
    }

    /// The risk that a pod would run on this node with nothing else on it.
    pub fn risk_alone(&self, pod: &Newcomer, last_day: &Period) -> f32 {
        let (series, unknowns) = (vec![0.0; self.series.len()], Unknowns::new([], self.capacity));
        Self { series, unknowns, surprises: Vec::new(), variance: 0.0, ..*self }.risk(Some(pod), last_day)
    }

    /// A smooth measure of how close the node comes to capacity, in which the fullest slots count most.
    ///
    /// It counts more than the filter does: room that is there anyway is best spread over everything that might
    /// need it, including old bursts that could all return together.
    fn strain_with(&self, pod: Option<&Newcomer>) -> f32 {
        let shown = self.shown + pod.map_or(0.0, |pod| pod.extras(self.fresh).shown);
        let unknown =
            self.unknowns.size() + pod.and_then(|pod| pod.extras(self.fresh).unknown.as_ref()).map_or(0.0, |u| u.size);
        let reserve = MARGIN_IN_SCORES * self.margin_with(pod) + SHOWN_IN_SCORES * shown + UNKNOWN_IN_SCORES * unknown;
        let mean = mean_eighth_power(&self.series, self.series_of(pod), reserve, self.capacity);
        // The eighth root would be indifferent to how full a node is, and let a few fill to the brim. A little
        // more than that leans towards balance, while still favouring pods that are busy at different times.
        libm::powf(mean, 1.5 / 8.0)
    }

    /// How well a pod that is within the budget would suit this node.
    pub fn preference(&self, pod: &Newcomer) -> Preference {
        self.standing(|| (self.strain_with(Some(pod)) - self.strain) * self.capacity)
    }

    /// The same, given the cost of adding the pod to a node that is working.
    pub fn standing(&self, cost: impl FnOnce() -> f32) -> Preference {
        // A node is not light just because its pods' bursts have left the week.
        let fullness = (self.busy_level() + SHOWN_IN_SCORES * self.shown) / self.capacity;
        if fullness < LIGHT {
            Preference::Light { emptiness: 1.0 - fullness }
        } else {
            Preference::Working { cost: cost() }
        }
    }
}

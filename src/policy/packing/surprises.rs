//! How far this cluster's workloads pass what their history showed, which sets the margin.
//!
//! A pod's headroom has two parts, which behave very differently. *Shown* headroom lies between its usual peak
//! and its record high: it has been there, and often returns. *Unshown* headroom lies between that record and
//! its limit, and most workloads never touch it. Each part has its own learned weight.

use std::ops::RangeInclusive;

use super::history::PEAK_SHARE;
use super::{History, PodSize};
use crate::stats::kernels::level_passed_by;
use crate::units::Timescale;

/// A workload with no history counts its unshown headroom this many more times.
const YOUTH_PENALTY: f32 = 3.0;
/// The share of its usual peak by which a new release may be heavier.
const DRIFT: f32 = 0.1;

/// The share of each kind of headroom that the margin covers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Weights {
    /// For the headroom between a workload's usual peak and its record.
    pub shown: f32,
    /// For the headroom between its record and its limit.
    pub unshown: f32,
}

/// What history said of one replica at some moment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expectation {
    /// The usual peak.
    pub peak: f32,
    /// The record high.
    pub record: f32,
    /// The room above the record, counted several times over for a young workload.
    pub unshown: f32,
    /// The room that a new release may take by being a little heavier than the last.
    pub drift: f32,
}

impl Expectation {
    /// What a pod of this size and history is expected to do.
    pub fn new(history: &History, size: PodSize) -> Self {
        let ceiling = size.ceiling(history);
        let peak = history.peak().min(ceiling);
        let record = history.record_high().clamp(peak, ceiling);
        let unshown = (ceiling - record) * (1.0 + YOUTH_PENALTY * history.youth());
        Self { peak, record, unshown, drift: (DRIFT * peak).min(ceiling - peak) }
    }

    /// The room between the usual peak and the record.
    pub fn shown(&self) -> f32 {
        self.record - self.peak
    }

    /// The pod's contribution to a margin, in millicores.
    pub fn surprise(&self, weights: Weights) -> f32 {
        let parts = [weights.shown * self.shown(), weights.unshown * self.unshown, self.drift];
        parts.iter().map(|part| part * part).sum::<f32>().sqrt()
    }
}

/// Fading sums of squares for one kind of headroom.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Evidence {
    /// How far workloads went into it.
    pub excess: f64,
    /// How much of it they had.
    pub headroom: f64,
}

impl Evidence {
    fn add(&mut self, excess: f32, headroom: f32) {
        self.excess += f64::from(excess.max(0.0)).powi(2);
        self.headroom += f64::from(headroom).powi(2);
    }

    fn weight(self, gain: f32, bounds: RangeInclusive<f32>) -> f32 {
        let used = if self.headroom > 0.0 { (self.excess / self.headroom).sqrt() as f32 } else { 0.0 };
        (gain * used).clamp(*bounds.start(), *bounds.end())
    }
}

/// The cluster's record of surprises, with a week's memory.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Surprises {
    /// Evidence on shown headroom.
    pub shown: Evidence,
    /// Evidence on unshown headroom.
    pub unshown: Evidence,
    /// How many days of single workloads the evidence rests on.
    pub workload_days: f64,
}

impl Surprises {
    /// What applies until the cluster has shown how it behaves.
    const CAUTIOUS: Weights = Weights { shown: 0.5, unshown: 0.1 };
    const ENOUGH_WORKLOAD_DAYS: f64 = 20.0;

    /// Compares a workload's last day with what was expected of it a day ago.
    pub fn learn(&mut self, expected: &Expectation, history: &History, scale: Timescale) {
        let last_day: Vec<f32> = history.positions().take(scale.day()).flatten().collect();
        let peak = level_passed_by(&last_day, PEAK_SHARE);
        self.shown.add(peak.min(expected.record) - expected.peak, expected.shown());
        self.unshown.add(peak - expected.record, expected.unshown);
        self.workload_days += 1.0;
    }

    /// Lets one slot pass.
    pub fn fade(&mut self, scale: Timescale) {
        let kept = 1.0 - 1.0 / scale.week() as f64;
        for evidence in [&mut self.shown, &mut self.unshown] {
            evidence.excess *= kept;
            evidence.headroom *= kept;
        }
        self.workload_days *= kept;
    }

    /// The weights that the evidence supports.
    pub fn weights(&self) -> Weights {
        // Shown headroom gets more than its measure, because old bursts tend to return together.
        let learned =
            Weights { shown: self.shown.weight(1.5, 0.3..=1.0), unshown: self.unshown.weight(1.0, 0.03..=0.3) };
        if self.workload_days >= Self::ENOUGH_WORKLOAD_DAYS {
            return learned;
        }
        Weights { shown: learned.shown.max(Self::CAUTIOUS.shown), unshown: learned.unshown.max(Self::CAUTIOUS.unshown) }
    }
}

//! What one pod is expected to ask of its node.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use super::{Expectation, History, Unknown, Weights};
use crate::stats::Shape;
use crate::stats::kernels::{add_scaled, greatest};

static FULL: LazyLock<Arc<Shape>> = LazyLock::new(|| Arc::new(Shape::full()));

/// Pods with one owner, which surprise together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family(u64);

impl Family {
    /// The family of an owner's pods. Two owners that collide only get a wider margin.
    pub fn of(owner: &str) -> Self {
        Self(rustc_hash::FxBuildHasher.hash_one(owner))
    }
}

/// What a pod may use, in millicores.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PodSize {
    /// What it was promised: its class's baseline, or the request that its author wrote.
    pub baseline: f32,
    /// Its CPU limit.
    pub limit: Option<f32>,
}

impl PodSize {
    /// What usage is measured in when pods of different sizes are compared.
    pub fn unit(self) -> f32 {
        self.limit.unwrap_or(self.baseline)
    }

    /// As much of some usage as its limit allows.
    pub fn cap(self, usage: f32) -> f32 {
        usage.min(self.limit.unwrap_or(f32::MAX))
    }

    /// The most that the pod is taken to be able to use: without a limit, its baseline or twice its record.
    pub fn ceiling(self, history: &History) -> f32 {
        self.limit.unwrap_or_else(|| self.baseline.max(2.0 * history.record_high()))
    }
}

/// One pod as the risk model sees it.
#[derive(Debug, Clone)]
pub struct Demand<'a> {
    /// The pods that it surprises with.
    pub family: Family,
    /// Its workload's history.
    pub history: &'a History,
    /// What it may use.
    pub size: PodSize,
    /// Its usage relative to the mean of its workload's replicas.
    pub scale: f32,
    /// Where in the week its history begins: zero by the clock, or the slot in which a job's pod started.
    pub shift: usize,
    /// How its class uses its size, if that is known.
    pub class: Option<&'a Arc<Shape>>,
}

impl Demand<'_> {
    /// Adds the pod's week to a node's. Without fresh data from that node, it counts at its baseline or more.
    pub fn add_to(&self, total: &mut [f32], fresh: bool) {
        let series = self.history.series();
        let (wrapped, onwards) = total.split_at_mut(self.shift);
        let bounds = if fresh { 0.0 } else { self.size.baseline }..=self.size.limit.unwrap_or(f32::MAX);
        add_scaled(wrapped, &series[onwards.len()..], self.scale, bounds.clone());
        add_scaled(onwards, series, self.scale, bounds);
    }

    /// Takes it out of a node's that has fresh data.
    pub fn take_from(&self, total: &mut [f32]) {
        let mut own = vec![0.0; total.len()];
        self.add_to(&mut own, true);
        total.iter_mut().zip(own).for_each(|(total, own)| *total = (*total - own).max(0.0));
    }

    /// The pod's expected usage in one slot of the week.
    pub fn at(&self, index: usize) -> f32 {
        let series = self.history.series();
        let own = if index >= self.shift { index - self.shift } else { index + series.len() - self.shift };
        self.size.cap(self.scale * self.history.at(own))
    }

    /// The whole pod as a draw from its class; or its baseline, while nothing is known of the class.
    pub fn drawn_from_class(&self) -> Unknown {
        match self.class {
            Some(shape) => {
                let size = self.size.limit.unwrap_or(self.size.baseline * shape.reach());
                Unknown { family: self.family, shape: shape.clone(), size }
            }
            None => Unknown { family: self.family, shape: FULL.clone(), size: self.size.baseline },
        }
    }

    /// What the pod adds to a node, beyond its series.
    pub(super) fn extras(&self, weights: Weights, fresh: bool) -> Extras {
        let (expectation, peak) = (Expectation::new(self.history, self.size), self.history.peak());
        // Without fresh data, the baseline in the series stands in for the unknown.
        let newness = if fresh { self.history.newness() } else { 0.0 };
        let unknown = (newness > 0.0).then(|| self.drawn_from_class());
        let unknown = unknown.map(|whole| Unknown { size: newness * (whole.size - peak), ..whole });
        let unknown = unknown.filter(|unknown| unknown.size > 0.0);
        // What is counted in any case cannot also come as a surprise.
        let counted = match &unknown {
            Some(unknown) if self.class.is_none() => peak + unknown.size,
            _ if fresh => peak,
            _ => peak.max(self.size.baseline),
        };
        let surprise = expectation.surprise(weights).min(self.size.ceiling(self.history) - counted).max(0.0);
        Extras { surprise, shown: expectation.shown(), unknown }
    }
}

/// What a pod adds to a node, beyond its series.
#[derive(Debug, Clone)]
pub(super) struct Extras {
    /// Its contribution to the margin.
    pub surprise: f32,
    /// The room between its usual peak and its record.
    pub shown: f32,
    /// What is convolved in on top of a short history. It fades as the history grows.
    pub unknown: Option<Unknown>,
}

/// A pod that is looking for a node, prepared once for comparison with many.
#[derive(Debug, Clone)]
pub struct Newcomer {
    pub(super) family: Family,
    pub(super) whole: Unknown,
    /// Its series, extras and highest slot on a node without fresh data, and on one with.
    by_freshness: [(Vec<f32>, Extras, f32); 2],
}

impl Newcomer {
    /// Prepares a pod.
    pub fn new(demand: &Demand<'_>, weights: Weights) -> Self {
        let by_freshness = [false, true].map(|fresh| {
            let mut series = vec![0.0; demand.history.series().len()];
            demand.add_to(&mut series, fresh);
            let highest = greatest(&series);
            (series, demand.extras(weights, fresh), highest)
        });
        Self { family: demand.family, whole: demand.drawn_from_class(), by_freshness }
    }

    pub(super) fn series(&self, fresh: bool) -> &[f32] {
        &self.by_freshness[usize::from(fresh)].0
    }

    pub(super) fn highest(&self, fresh: bool) -> f32 {
        self.by_freshness[usize::from(fresh)].2
    }

    pub(super) fn extras(&self, fresh: bool) -> &Extras {
        &self.by_freshness[usize::from(fresh)].1
    }
}

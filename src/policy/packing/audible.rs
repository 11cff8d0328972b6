//! Audible as published (Jokar Jandaghi and others, ASPLOS 2024, section 5).
//!
//! A node is valid for a pod when the convolution of the node's usage over the last day with the usage of the
//! most demanding pods of the same size passes capacity with a chance below the budget.

use super::{Demand, History, Newcomer, Preference, Unknowns};
use crate::stats::Shape;
use crate::stats::kernels::mean_and_deviation;

/// The share of a class's workloads whose usage stands for a new one.
pub const MOST_DEMANDING: f32 = 0.05;

/// A new pod without a limit is taken to stay below this many times its baseline.
const FURTHEST_REACH: f32 = 8.0;

/// The usage of the most demanding `share` of some workloads, each given with its [`super::PodSize::unit`].
///
/// Workloads rank by mean plus standard deviation.
pub fn class_shape(mut workloads: Vec<(&History, f32)>, share: f32) -> Option<Shape> {
    let demand = |(history, unit): &(&History, f32)| (history.mean() + history.deviation()) / unit;
    workloads.sort_by(|a, b| demand(b).total_cmp(&demand(a)));
    workloads.truncate((workloads.len() as f32 * share).ceil() as usize);
    let reach = workloads.iter().map(|(history, unit)| history.peak() / unit).fold(1.0, f32::max);
    let multiples = workloads.iter().flat_map(|(history, unit)| history.samples().map(move |usage| usage / unit));
    Shape::of(multiples, reach.min(FURTHEST_REACH))
}

/// A node as Audible sees it.
#[derive(Debug, Clone)]
pub struct Server {
    capacity: f32,
    last_day: Vec<f32>,
    nobody: Vec<f32>,
    unmeasured: Unknowns,
    mean: f32,
}

impl Server {
    /// A node with this usage in the slots of its last day, and these pods placed since.
    ///
    /// The paper waits for a server's next report before giving it another VM. Convolving in the pods that the
    /// report lacks serves the same end without stalling a burst.
    pub fn new(mut last_day: Vec<f32>, unmeasured: &[Demand<'_>], capacity: f32) -> Self {
        if last_day.is_empty() {
            last_day.push(0.0);
        }
        Self {
            capacity,
            mean: mean_and_deviation(&last_day).0,
            nobody: vec![0.0; last_day.len()],
            last_day,
            unmeasured: Unknowns::new(unmeasured.iter().map(Demand::drawn_from_class), capacity),
        }
    }

    /// The chance that demand passes capacity, with one more pod if one is given.
    pub fn risk(&self, pod: Option<&Newcomer>) -> f32 {
        let convolved = pod.map(|pod| self.unmeasured.survival_with(&pod.whole));
        let survival = convolved.as_ref().unwrap_or(self.unmeasured.survival());
        survival.slots_above(&self.last_day, &self.nobody, self.capacity) / self.last_day.len() as f32
    }

    /// The least busy valid server is preferred.
    pub fn preference(&self) -> Preference {
        Preference::Working { cost: (self.mean + self.unmeasured.size()) / self.capacity }
    }
}

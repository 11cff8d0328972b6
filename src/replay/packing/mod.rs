//! The packing replay. Pods arrive and leave as a trace says, and a policy places each on nodes of one size.
//!
//! A pod is placed on arrival and never moves. A node is added when none accepts a pod, and goes when empty.

mod capacity;
mod decisions;
mod ours;
mod peers;
mod score;
mod simulation;
pub mod study;
mod synthetic;
mod trace;

use std::time::Duration;

pub use capacity::{Capacity, Limit, Overrides};
pub use decisions::Decisions;
pub use score::Score;
pub use trace::{Arrival, Trace, TracedPod};
pub(super) use trace::{MOST_PODS, MOST_SAMPLES};

use crate::policy::packing::Model;
use crate::sources::prometheus::past::LeftOut;
use crate::units::{Millicores, Risk, Timescale, Timestamp};

/// A way of placing pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// The operator's default: time-aligned history with a learned margin
    Plimsoll,
    /// Audible as published
    Audible,
    /// Requests alone, as the stock scheduler does
    Requests,
    /// Requests divided by --ratio
    FixedRatio,
    /// Resource Central: the sum of each pod's 95th percentile
    ResourceCentral,
    /// A normal distribution, by the central limit theorem
    Clt,
    /// Koordinator's load filter, at its default of 65%
    Koordinator,
    /// Trimaran's TargetLoadPacking, which scores nodes that fit by requests
    Trimaran,
}

/// What a replay is run with.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The policy.
    pub policy: Policy,
    /// What every node has for its pods, beside those of DaemonSets.
    pub node: Capacity,
    /// Whether HPAs are taken to have been converted, so that their pods are packed too.
    pub converts_hpas: bool,
    /// The risk that every pod accepts.
    pub risk: Risk,
    /// How many times over [`Policy::FixedRatio`] sells a node.
    pub ratio: f32,
    /// The size of an image for each workload, which then stays on every node that it has run on.
    pub image_bytes: Option<u64>,
}

impl Settings {
    /// A policy's defaults, on nodes whose memory is no limit.
    pub fn new(policy: Policy, node_cpu: Millicores) -> Self {
        let node = Capacity { cpu: node_cpu, ..Capacity::DEFAULT };
        Self { policy, node, converts_hpas: false, risk: Risk::DEFAULT, ratio: 2.0, image_bytes: None }
    }

    /// Whether the policy decides for a pod. The stock scheduler places any other, as written.
    fn packs(&self, pod: &Arrival) -> bool {
        pod.left_out.is_none_or(|why| why == LeftOut::Hpa && self.converts_hpas)
    }
}

/// A policy at work. Pods are numbered in order of arrival, and nodes in order of creation.
trait Placer {
    fn advance(&mut self, now: Timestamp);
    fn add_node(&mut self, node: usize);
    fn remove_node(&mut self, node: usize);
    /// Takes note of the next pod, and gives its request.
    fn admit(&mut self, pod: &Arrival) -> Millicores;
    /// Picks among the nodes where the pod's request fits, if any will do.
    fn choose(&mut self, pod: usize, candidates: &[usize]) -> Option<usize>;
    /// Takes note that none of these would do.
    fn note_refusal(&mut self, _candidates: &[usize]) {}
    fn place(&mut self, pod: usize, node: usize);
    fn remove_pod(&mut self, pod: usize, node: usize);
    /// Shows what a node's kubelet would report for this step.
    fn observe(&mut self, node: usize, pods: &[(usize, f32)]);
    /// Takes note that a kubelet would have answered, though with what is not known.
    fn note_answer(&mut self, _node: usize) {}
    /// A node's busy level and risk, if the policy predicts those.
    fn outlook(&mut self, _node: usize) -> Option<(f32, f32)> {
        None
    }
    /// Changes requests on a node, if the policy does that.
    fn resize(&mut self, _node: usize) -> Vec<(usize, Millicores)> {
        Vec::new()
    }
}

/// Plays a trace, calling `progress` after each step.
pub fn replay(trace: &Trace, settings: Settings, progress: impl FnMut()) -> (Decisions, Score) {
    let mut placer: Box<dyn Placer> = match settings.policy {
        Policy::Plimsoll => Box::new(ours::Ours::new(Model::Aligned, settings, trace.step)),
        Policy::Audible => Box::new(ours::Ours::new(Model::Audible, settings, trace.step)),
        _ => Box::new(peers::Peer::new(settings, trace.step)),
    };
    simulation::run(trace, settings, placer.as_mut(), progress)
}

/// Five-minute slots, or one slot a step if steps are longer.
fn timescale(step: Duration) -> Timescale {
    let standard = Timescale::STANDARD;
    let week = standard.slot() * standard.week() as u32;
    Timescale::new(step.max(standard.slot()), week).unwrap_or(standard)
}

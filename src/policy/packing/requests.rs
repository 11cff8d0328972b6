//! CPU requests that tell the rest of Kubernetes the truth: at admission, and again as history grows.

use std::ops::RangeInclusive;

use super::{Demand, Outlook, Weights};
use crate::stats::kernels::level_passed_by;
use crate::units::Millicores;

/// Requests stop a little short of the busy level. A pod that is busy at other times than its node adds less to
/// that level than it requests, and must still fit.
const OF_BUSY_LEVEL: f32 = 0.88;

/// The slots in which the whole fleet is busiest: about one in twenty.
pub fn busiest_slots(fleet: &[f32]) -> Vec<usize> {
    let level = 0.99 * level_passed_by(fleet, 0.05);
    sample((0..fleet.len()).filter(|slot| fleet[*slot] >= level).collect())
}

/// A few dozen slots, evenly spread, give a mean as well as all of them.
fn sample(slots: Vec<usize>) -> Vec<usize> {
    let stride = slots.len().div_ceil(32).max(1);
    slots.into_iter().step_by(stride).collect()
}

fn mean_in(pod: &Demand<'_>, slots: &[usize]) -> f32 {
    slots.iter().map(|slot| pod.at(*slot)).sum::<f32>() / slots.len().max(1) as f32
}

/// What a new pod is expected to add to a node's busy periods; `None` with under an hour of history.
pub fn at_admission(pod: &Demand<'_>, fleet_busy_slots: &[usize]) -> Option<Millicores> {
    let expected = || mean_in(pod, fleet_busy_slots).max(pod.history.mean());
    pod.history.is_established().then(|| Millicores::covering(expected()))
}

/// A running pod whose request may be changed.
#[derive(Debug, Clone)]
pub struct Resizable<'a> {
    /// What it is expected to use.
    pub demand: Demand<'a>,
    /// Its request now.
    pub request: Millicores,
    /// Its class's least request, and its limit.
    pub bounds: RangeInclusive<Millicores>,
}

/// New requests that bring a node's sum close to its busy level, as positions in `pods` with their requests.
///
/// Each pod gets what it uses in the node's busy slots, and its part of the margin. Shrinking comes first, and
/// growth is held to `room`, the CPU that no pod has requested, plus what the shrinking frees.
pub fn resizes(node: &Outlook, pods: &[Resizable<'_>], weights: Weights, room: Millicores) -> Vec<(usize, Millicores)> {
    let busy_slots = sample(node.busy_slots().collect());
    let part = |pod: &Demand<'_>| {
        let of_margin = pod.extras(weights, true).surprise * node.surprise_of(pod.family) / node.margin().max(1.0);
        mean_in(pod, &busy_slots) + of_margin
    };
    let known: Vec<_> = pods.iter().enumerate().filter(|(_, pod)| pod.demand.history.is_established()).collect();
    let parts: Vec<f32> = known.iter().map(|(_, pod)| part(&pod.demand)).collect();
    let available = room + known.iter().map(|(_, pod)| pod.request).sum();
    let level = node.busy_level().min(available.usage());
    let scale = OF_BUSY_LEVEL * (level / parts.iter().sum::<f32>().max(1.0)).min(1.0);

    let (mut shrinks, mut growths, mut room) = (Vec::new(), Vec::new(), room);
    for ((position, pod), part) in known.into_iter().zip(parts) {
        let wanted = Millicores::covering(scale * part).max(*pod.bounds.start()).min(*pod.bounds.end());
        // Each resize costs the node and the API server, so small differences are left alone.
        if wanted.0.abs_diff(pod.request.0) > pod.request.0 / 8 + 10 {
            if wanted < pod.request { &mut shrinks } else { &mut growths }.push((position, wanted));
            room = room + (pod.request - wanted);
        }
    }
    for (position, wanted) in growths {
        let growth = (wanted - pods[position].request).min(room);
        if growth > Millicores::ZERO {
            shrinks.push((position, pods[position].request + growth));
            room = room - growth;
        }
    }
    shrinks
}

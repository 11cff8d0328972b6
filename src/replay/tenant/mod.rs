//! The tenant replay. The pods of a packing trace share some bought CPU, and a policy sets their limits at each step.
//!
//! A policy sees each pod's usage up to its limit, and whether it was throttled, but not by how much.

mod score;
mod sharers;

use std::io::Write;

pub use score::Score;
use score::Tally;
use sharers::Sharer;

use super::packing::{Trace, TracedPod};
use super::table::as_text;
use crate::policy::tenancy::Reading;
use crate::units::{Millicores, Timestamp};

/// The most pods times steps, which is the size of the decisions.
pub const MOST_POD_STEPS: usize = 250_000_000;

/// A way of sharing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// The operator's default: the full BPX, with what is left going to headroom and recent peaks
    Plimsoll,
    /// The paper's full BPX, as the operator runs it
    Bpx,
    /// Its shareBPX, likewise
    ShareBpx,
    /// Its basicBPX, likewise
    BasicBpx,
    /// Its IDD, likewise
    Idd,
    /// Static shares
    Static,
    /// The full BPX with usage as demand, and no damping
    BpxOnUsage,
    /// An elastic quota: weighted shares of what each pod's author asked for, whatever it uses
    ElasticQuota,
}

/// Each pod's limit at each step; `None` while it does not run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decisions(pub Vec<Vec<Option<std::num::NonZeroU32>>>);

impl Decisions {
    /// Writes `seconds`, and then a column of millicores for each pod.
    pub fn write(&self, trace: &Trace, out: impl Write) -> csv::Result<()> {
        let mut out = csv::Writer::from_writer(out);
        out.write_field("seconds")?;
        out.write_record(trace.pods.iter().map(|pod| as_text(&pod.arrival.name)))?;
        for (step, limits) in self.0.iter().enumerate() {
            out.write_field(trace.seconds(step).to_string())?;
            out.write_record(limits.iter().map(|limit| limit.map(|limit| limit.to_string()).unwrap_or_default()))?;
        }
        Ok(out.flush()?)
    }
}

/// Plays a trace, calling `progress` after each step.
pub fn replay(trace: &Trace, capacity: Millicores, policy: Policy, mut progress: impl FnMut()) -> (Decisions, Score) {
    let (mut sharer, mut tally) = (Sharer::new(policy, capacity, trace.step), Tally::new(capacity, trace.pods.len()));
    let mut decisions = Vec::with_capacity(trace.usage.len());
    for step in 0..trace.usage.len() {
        let at = |step: usize| Timestamp::default() + trace.step * step as u32;
        let is_present = |(_, pod): &(usize, &TracedPod)| pod.steps.contains(&step);
        let present: Vec<(usize, &TracedPod)> = trace.pods.iter().enumerate().filter(is_present).collect();
        let limits = sharer.limits(&present.iter().map(|(_, pod)| &pod.arrival).collect::<Vec<_>>(), at(step));
        let (mut row, mut outcomes) = (vec![None; trace.pods.len()], Vec::with_capacity(present.len()));
        for ((position, pod), limit) in present.into_iter().zip(limits) {
            let demand = trace.demand(pod, step);
            if let Some((demand, limit)) = demand.zip(limit.map(|limit| f64::from(limit.0))) {
                let reading = Reading { usage: demand.min(limit) as f32, is_throttled: demand > limit };
                sharer.observe(&pod.arrival, reading, at(step + 1));
            }
            row[position] = limit.and_then(|limit| limit.0.try_into().ok());
            outcomes.push(score::Outcome { position, shares: pod.arrival.shares, demand, limit });
        }
        tally.add(&outcomes);
        decisions.push(row);
        progress();
    }
    (Decisions(decisions), tally.score(policy))
}

//! How well a policy shared.

use super::Policy;
use crate::policy::tenancy::Shares;
use crate::replay::quantile;
use crate::units::Millicores;

/// A policy's figures. One is `None` where there was nothing to measure.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Score {
    /// The policy.
    pub policy: Policy,
    /// What the pods got, as a share of the demand that the capacity could have met.
    pub demand_met: Option<f64>,
    /// The same if each pod had kept its fair share.
    pub static_demand_met: Option<f64>,
    /// Of the demand within its fair share, how much the pod at the fifth percentile got.
    pub owed_met_p5: Option<f64>,
    /// How often a running pod's limit changed from one step to the next.
    pub resizes_per_pod_step: Option<f64>,
    /// The share of the pods' steps that they spent waiting for their reservations.
    pub waited: Option<f64>,
}

/// One pod during one step.
pub struct Outcome {
    /// Its position in the trace.
    pub position: usize,
    pub shares: Shares,
    pub demand: Option<f64>,
    pub limit: Option<Millicores>,
}

#[derive(Clone, Copy, Default)]
struct PodTally {
    owed: f64,
    owed_met: f64,
    limit: Option<Millicores>,
}

#[derive(Default)]
pub struct Tally {
    capacity: f64,
    pods: Vec<Option<PodTally>>,
    possible: f64,
    met: f64,
    static_met: f64,
    resizes: f64,
    chances_to_resize: f64,
    waits: f64,
    pod_steps: f64,
}

impl Tally {
    pub fn new(capacity: Millicores, pods: usize) -> Self {
        Self { capacity: capacity.0.into(), pods: vec![None; pods], ..Self::default() }
    }

    pub fn add(&mut self, step: &[Outcome]) {
        let per_share = self.capacity / step.iter().map(|pod| f64::from(pod.shares.0)).sum::<f64>();
        self.possible += step.iter().filter_map(|pod| pod.demand).sum::<f64>().min(self.capacity);
        for outcome in step {
            let pod = self.pods[outcome.position].get_or_insert_default();
            let (demand, limit) = (outcome.demand.unwrap_or(0.0), f64::from(outcome.limit.unwrap_or_default().0));
            let owed = demand.min(per_share * f64::from(outcome.shares.0));
            (pod.owed, pod.owed_met) = (pod.owed + owed, pod.owed_met + owed.min(limit));
            (self.met, self.static_met) = (self.met + demand.min(limit), self.static_met + owed);
            if let Some(earlier) = std::mem::replace(&mut pod.limit, outcome.limit) {
                self.resizes += f64::from(outcome.limit != Some(earlier));
                self.chances_to_resize += 1.0;
            }
            (self.waits, self.pod_steps) = (self.waits + f64::from(outcome.limit.is_none()), self.pod_steps + 1.0);
        }
    }

    pub fn score(self, policy: Policy) -> Score {
        let share = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        // The millicore on each side makes a pod that wanted nothing count as content.
        let fairness = self.pods.iter().flatten().map(|it| (it.owed_met + 1.0) / (it.owed + 1.0)).collect();
        Score {
            policy,
            demand_met: share(self.met, self.possible),
            static_demand_met: share(self.static_met, self.possible),
            owed_met_p5: quantile(fairness, 0.05),
            resizes_per_pod_step: share(self.resizes, self.chances_to_resize),
            waited: share(self.waits, self.pod_steps),
        }
    }
}

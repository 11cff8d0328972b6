//! Whether a running job is on time, and what it needs if it is not.

use super::{Gauge, Timing};
use crate::units::Millicores;

/// Jobs aim to end this much early. A resize takes a few seconds, and so does marking a Job complete.
pub const CLOSING_SECONDS: f64 = 10.0;
/// A run that has outlasted its prediction is taken to need this share more of what it has done.
const OVERRUN: f64 = 0.2;

/// A job that has started.
#[derive(Debug, Clone, Copy)]
pub struct Runner<'a> {
    /// Its predictions.
    pub timing: &'a Timing,
    /// What it has used.
    pub gauge: Gauge,
    /// The seconds since its first container started.
    pub elapsed: f64,
    /// The seconds until its deadline.
    pub left: f64,
    /// What each of its pods requests.
    pub request: Millicores,
    /// The most that they may have.
    pub ceiling: Millicores,
}

/// How it is doing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pace {
    /// What each pod should request. It never falls.
    pub need: Millicores,
    /// The seconds until it is expected to end.
    pub remaining: f64,
}

impl Runner<'_> {
    /// Progress is its CPU time over the predicted one. Without readings, it is the time at its request.
    pub fn pace(&self) -> Pace {
        let by_work = self.gauge.work(self.elapsed).zip(self.timing.work);
        let (done, whole) = by_work.unwrap_or((self.elapsed, self.timing.at(self.request)));
        let (of_expected, of_bound) = (done / whole.expected, done / whole.bound);
        let to_do = if of_expected < 1.0 { 1.0 - of_bound } else { (1.0 - of_bound).max(OVERRUN * of_bound) };
        let need = self.timing.best_for((self.left - CLOSING_SECONDS) / to_do, self.ceiling);
        let getting = self.request.max(Millicores((1000.0 * self.gauge.rate) as u32));
        Pace {
            // A tenth more spares it the next few resizes.
            need: if need > self.request && need.differs_from(self.request) {
                Millicores(need.0 + need.0 / 10).min(self.ceiling).max(self.request)
            } else {
                self.request
            },
            remaining: (1.0 - of_expected).max(OVERRUN / 4.0 * of_expected) * self.timing.at(getting).expected,
        }
    }
}

//! What a pod wants. Under a limit its usage does not say, so throttling and recent peaks count too.

use std::time::Duration;

use crate::units::{Millicores, Timestamp};

/// A throttled pod is taken to want this many times what it got.
const WHEN_THROTTLED: f32 = 2.5;
/// A pod can be throttled far below its limit, when it works in short bursts. It then wants this much more of a limit.
const OF_THROTTLING_LIMIT: f32 = 1.25;
/// And never less than this part of its fair share, so that a pod that wakes does not climb from nothing.
const OF_FAIR_SHARE: f32 = 0.5;
const PEAK_HALF_LIFE: Duration = Duration::from_secs(4 * 3600);

/// What a kubelet has shown of a pod over one interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    /// In millicores.
    pub usage: f32,
    /// Whether its limit held it back.
    pub is_throttled: bool,
}

/// What has been seen of a pod. It is stored in checkpoints.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Appetite {
    at: Timestamp,
    usage: f32,
    /// The limit that held it back, if one did.
    throttled_at: Option<f32>,
    /// The greatest usage, which halves with each reading.
    recent: f32,
    /// The same, but fading over hours.
    peak: f32,
}

impl Appetite {
    /// The version of the stored form.
    pub const VERSION: u32 = 1;

    /// Takes in a reading of a pod that has this limit.
    pub fn record(&mut self, Reading { usage, is_throttled }: Reading, limit: Millicores, now: Timestamp) {
        let kept = libm::exp2f(-now.since(self.at).div_duration_f32(PEAK_HALF_LIFE));
        *self = Self {
            at: now,
            usage,
            throttled_at: is_throttled.then(|| limit.usage()),
            recent: usage.max(self.recent / 2.0),
            peak: usage.max(self.peak * kept),
        };
    }

    /// When it was last read.
    pub fn read_at(&self) -> Timestamp {
        self.at
    }

    /// What it used then.
    pub fn usage(&self) -> f32 {
        self.usage
    }

    /// What it needs now, given its fair share.
    pub fn demand(&self, fair: f32) -> Millicores {
        Millicores::covering(match self.throttled_at {
            Some(limit) => (WHEN_THROTTLED * self.usage)
                .max(OF_THROTTLING_LIMIT * limit)
                .max(self.peak.clamp(OF_FAIR_SHARE * fair, fair)),
            None => 1.04 * self.usage + 5.0,
        })
    }

    /// What would give it headroom, and what would cover its recent peak.
    pub fn wishes(&self) -> [Millicores; 2] {
        [1.15 * self.recent + 30.0, 1.25 * self.peak].map(Millicores::covering)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_shows_the_demand_that_usage_hides() {
        let demand = |readings: &[(f32, bool, u32)]| {
            let mut appetite = Appetite::default();
            for &(usage, is_throttled, limit) in readings {
                appetite.record(Reading { usage, is_throttled }, Millicores(limit), Timestamp(0));
            }
            appetite.demand(1000.0).0
        };
        assert_eq!(demand(&[(800.0, false, 900)]), 837, "content");
        assert_eq!(demand(&[(800.0, true, 800)]), 2000, "held back");
        assert_eq!(demand(&[(100.0, true, 800)]), 1000, "held back in short bursts");
        assert_eq!(demand(&[(20.0, true, 20)]), 500, "waking for the first time");
        assert_eq!(demand(&[(3000.0, false, 4000), (0.0, false, 4000), (20.0, true, 20)]), 1000, "waking again");
    }
}

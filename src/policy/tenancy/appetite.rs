//! What a pod wants. Under a limit its usage does not say, so throttling and recent peaks count too.

use std::time::Duration;

use crate::units::{Millicores, Timestamp};

/// A pod that has surged, or stays throttled, is taken to want this many times what it got, or its fair share.
const IN_A_SURGE: f32 = 2.5;
/// One that has crept up to its limit wants this much more. So does one that is throttled far below it, in short bursts.
const OF_ITS_LIMIT: f32 = 1.15;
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
    /// Whether it was content a reading earlier, and already used over half of its limit.
    has_crept: bool,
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
            has_crept: self.throttled_at.is_none() && self.usage > limit.usage() / 2.0,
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
            Some(limit) if self.has_crept => OF_ITS_LIMIT * limit,
            Some(limit) => (IN_A_SURGE * self.usage).max(OF_ITS_LIMIT * limit).max(fair),
            None => 1.04 * self.usage + 5.0,
        })
    }

    /// What would give it headroom, and what would cover its recent peak.
    pub fn wishes(&self) -> [Millicores; 2] {
        let in_a_surge = self.throttled_at.map_or(0.0, |_| IN_A_SURGE * self.usage);
        [in_a_surge.max(1.15 * self.recent + 30.0), 1.25 * self.peak].map(Millicores::covering)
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
        let (near, at) = ((700.0, false, 800), (800.0, true, 800));
        assert_eq!(demand(&[near, at]), 920, "creeping up");
        assert_eq!(demand(&[near, at, at]), 2000, "still held back");
        assert_eq!(demand(&[(300.0, false, 800), at]), 2000, "surging");
        assert_eq!(demand(&[(100.0, true, 2000)]), 2300, "held back in short bursts");
        assert_eq!(demand(&[(1.0, false, 20), (20.0, true, 20)]), 1000, "waking");
    }
}

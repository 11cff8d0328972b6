//! How long a new replica takes to become ready.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::Timestamp;

const REMEMBERED: usize = 40;
/// Before any replica has been timed.
const UNMEASURED: Duration = Duration::from_secs(30);
/// A pod that took longer was broken, or has become ready for a second time.
const LONGEST: Duration = Duration::from_secs(30 * 60);

/// The latest launches, each from a pod's creation to its readiness. That includes any wait for a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Launches {
    times: VecDeque<Duration>,
    latest: Timestamp,
}

impl Launches {
    /// Takes in when each ready replica was created and became ready. Those seen before are skipped.
    pub fn observe(&mut self, replicas: impl IntoIterator<Item = (Timestamp, Timestamp)>) {
        let mut new: Vec<_> = replicas.into_iter().filter(|(_, ready)| *ready > self.latest).collect();
        new.sort_by_key(|(_, ready)| *ready);
        for (created, ready) in new {
            self.latest = ready;
            self.times.extend(Some(ready.since(created)).filter(|time| *time <= LONGEST));
        }
        self.times.drain(..self.times.len().saturating_sub(REMEMBERED));
    }

    /// The time within which nine launches in ten finish, or a quick one with the `pulling` that is now expected.
    pub fn lead(&self, pulling: Duration) -> Duration {
        let mut times = Vec::from(self.times.clone());
        times.sort_unstable();
        let within = |tenths: usize| times.get(times.len() * tenths / 10).copied();
        within(9).unwrap_or(UNMEASURED).max(within(1).unwrap_or_default() + pulling)
    }
}

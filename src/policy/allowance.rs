//! A limit on how often something may happen.

use std::time::Duration;

use crate::units::Timestamp;

/// So many times each second.
#[derive(Debug, Default)]
pub struct Allowance<const PER_SECOND: u32> {
    since: Timestamp,
    taken: u32,
}

impl<const PER_SECOND: u32> Allowance<PER_SECOND> {
    /// Whether it may happen once more.
    pub fn take(&mut self, now: Timestamp) -> bool {
        if now.since(self.since) >= Duration::from_secs(1) {
            *self = Self { since: now, taken: 0 };
        }
        self.taken = self.taken.saturating_add(1);
        self.taken <= PER_SECOND
    }
}

//! How long to wait before trying again.

use std::time::Duration;

/// Waits that double.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    /// After the first failure.
    pub first: Duration,
    /// After many.
    pub longest: Duration,
}

impl Backoff {
    /// The wait that follows the last one, if there was one since the last success.
    pub fn after(self, last: Option<Duration>) -> Duration {
        last.map_or(self.first, |last| 2 * last).min(self.longest)
    }

    /// The same, noted as the last.
    pub fn next(self, last: &mut Option<Duration>) -> Duration {
        *last.insert(self.after(*last))
    }
}

//! A cluster's past, read a page of time at a time. `plimsoll record` saves it, and the operator learns from it.

mod page;
mod queries;

use std::time::Duration;

use anyhow::Context;
pub use page::{LeftOut, Page, PastNode, PastPod};
pub use queries::Match;

use super::Prometheus;
use crate::policy::backoff::Backoff;
use crate::units::Timestamp;

const MOST_STEPS_PER_PAGE: u32 = 72;
/// After this many pages on end, a longer one is tried again.
const PAGES_BEFORE_GROWING: u32 = 8;
/// How often the shortest page is tried.
const ATTEMPTS: u32 = 3;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };

/// Even steps of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Period {
    /// When the first begins.
    #[serde(rename = "startMillis")]
    pub start: Timestamp,
    /// The length of each.
    pub step_millis: std::num::NonZeroU64,
    /// How many there are.
    pub steps: u32,
}

impl Period {
    /// The whole steps within `length` before `end`.
    pub fn before(end: Timestamp, length: Duration, step: Duration) -> anyhow::Result<Self> {
        let step_millis = std::num::NonZeroU64::try_from(step.as_millis() as u64)?;
        let last = end.0 / step_millis;
        let steps = (length.as_millis() as u64 / step_millis).min(last);
        Ok(Self { start: Timestamp((last - steps) * step_millis.get()), step_millis, steps: steps.try_into()? })
    }

    /// The length of a step.
    pub fn step(self) -> Duration {
        Duration::from_millis(self.step_millis.get())
    }

    /// When a step begins.
    pub fn start_of(self, step: u32) -> Timestamp {
        self.start + self.step() * step
    }
}

/// Reads the pages of a period in order. Servers limit samples, bytes and time, and each says so in its own words, so
/// any failure makes the next attempt shorter.
pub struct Pager<'a> {
    server: &'a Prometheus,
    cluster: &'a Match,
    period: Period,
    next: u32,
    length: u32,
    successes: u32,
    has_any: bool,
    /// The latest partial reply, which is the error if nothing else has come by the end.
    partial: Option<anyhow::Error>,
}

impl<'a> Pager<'a> {
    /// Starts at the step `first`, once the server is seen to answer.
    pub async fn start(server: &'a Prometheus, cluster: &'a Match, period: Period, first: u32) -> anyhow::Result<Self> {
        server.ping(super::PAGE_TIMEOUT).await.map_err(|error| anyhow::anyhow!("a query to Prometheus {error}"))?;
        Ok(Self {
            server,
            cluster,
            period,
            next: first,
            length: MOST_STEPS_PER_PAGE,
            successes: 0,
            has_any: first > 0,
            partial: None,
        })
    }

    /// The next page. One that the server twice says is partial comes back empty.
    pub async fn next(&mut self) -> anyhow::Result<Option<Page>> {
        let (mut waited, mut failures, mut was_partial) = (None, 0, false);
        while self.next < self.period.steps {
            let steps = self.next..self.period.steps.min(self.next + self.length);
            let page = match Page::read(self.server, self.cluster, self.period, steps.clone()).await {
                Ok(page) => Some(page).inspect(|page| self.has_any |= !page.pods.is_empty()),
                Err(error) if error.is::<page::Partial>() => {
                    self.partial = Some(error);
                    std::mem::replace(&mut was_partial, true).then(|| Page::missing(steps.clone()))
                }
                Err(error) if error.is::<page::SeveralClusters>() => return Err(error),
                Err(error) => {
                    failures += u32::from(steps.len() == 1);
                    (self.length, self.successes) = ((steps.len() as u32).div_ceil(2), 0);
                    (failures < ATTEMPTS)
                        .then_some(())
                        .with_context(|| format!("a query for a single step {error}"))?;
                    None
                }
            };
            if let Some(page) = page {
                (self.next, self.successes) = (steps.end, self.successes + 1);
                if self.successes.is_multiple_of(PAGES_BEFORE_GROWING) {
                    self.length = (2 * self.length).min(MOST_STEPS_PER_PAGE);
                }
                return Ok(Some(page));
            }
            tokio::time::sleep(RETRY.next(&mut waited)).await;
        }
        self.partial.take().filter(|_| !self.has_any).map_or(Ok(None), Err)
    }
}

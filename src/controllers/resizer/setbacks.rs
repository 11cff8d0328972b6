//! What has gone wrong with each pod's resizes, and when to try again.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::plan::Order;
use crate::api::resize::Setback;
use crate::cluster::resizing::ResizeError;
use crate::policy::backoff::Backoff;
use crate::units::{Millicores, Timestamp};

/// A kubelet counts the room on its node differently, perhaps for a pod that is ending.
const AFTER_DEFERRAL: Duration = Duration::from_secs(60);
/// A quota or a LimitRange changes seldom.
const AFTER_REFUSAL: Duration = Duration::from_secs(600);
const RETRY: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };

/// An error in one word, for metrics and Events.
pub fn name_of(error: &ResizeError) -> &'static str {
    match error {
        ResizeError::Setback(Setback::Deferred(_)) => "Deferred",
        ResizeError::Setback(Setback::Infeasible(_)) => "Infeasible",
        ResizeError::Setback(Setback::Failed(_)) => "Error",
        ResizeError::Refused(_) => "Refused",
        ResizeError::Unconfirmed => "Unconfirmed",
        ResizeError::Gone | ResizeError::Api(_) => "Failed",
    }
}

#[derive(Debug, Default)]
struct Record {
    /// Growth waits apart from everything else, so that it never holds up a change to a limit.
    growth_waits: Timestamp,
    /// So does a higher limit, which a quota may refuse.
    higher_limit_waits: Timestamp,
    rest_waits: Timestamp,
    last_retry: Option<Duration>,
    /// The least request that its kubelet has found infeasible.
    infeasible: Option<Millicores>,
}

/// By UID.
#[derive(Debug, Default)]
pub struct Setbacks(FxHashMap<String, Record>);

impl Setbacks {
    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.0.retain(|uid, _| exists(uid));
    }

    pub fn allow(&self, order: &Order, now: Timestamp) -> bool {
        self.0.get(&order.uid).is_none_or(|record| match order.growth() {
            Millicores::ZERO if order.grows() => now >= record.higher_limit_waits,
            Millicores::ZERO => now >= record.rest_waits,
            _ => now >= record.growth_waits && record.infeasible.is_none_or(|least| order.to.request() < least),
        })
    }

    pub fn note(&mut self, order: &Order, error: Option<&ResizeError>, now: Timestamp) {
        let Some(error) = error else {
            return self.0.get_mut(&order.uid).into_iter().for_each(|it| it.last_retry = None);
        };
        let (record, grows) = (self.0.entry(order.uid.clone()).or_default(), order.growth() > Millicores::ZERO);
        let pause = match error {
            ResizeError::Setback(Setback::Deferred(_)) => AFTER_DEFERRAL,
            ResizeError::Setback(Setback::Infeasible(_)) if grows => {
                record.infeasible = Some(order.to.request());
                AFTER_DEFERRAL
            }
            ResizeError::Setback(Setback::Infeasible(_)) | ResizeError::Refused(_) => AFTER_REFUSAL,
            // These pass, so they are not held against the size.
            _ => RETRY.next(&mut record.last_retry),
        };
        *match (grows, order.grows()) {
            (true, _) => &mut record.growth_waits,
            (_, true) => &mut record.higher_limit_waits,
            _ => &mut record.rest_waits,
        } = now + pause;
    }
}

#[cfg(test)]
mod tests {
    use super::super::plan::Cause;
    use super::*;
    use crate::policy::packing::containers::{Container, Cpu, PodCpu};

    fn order(to: u32) -> Order {
        let cpu = |request| {
            let cpu = Cpu { request: Some(Millicores(request)), limit: None };
            PodCpu { containers: vec![Container { lasting: true, excluded: false, cpu }], ..PodCpu::default() }
        };
        let [uid, namespace, name] = ["a"; 3].map(str::to_owned);
        Order { uid, namespace, name, from: cpu(100), to: cpu(to), cause: Cause::Usage }
    }

    #[test]
    fn each_setback_has_its_own_wait_and_none_holds_up_a_shrink() {
        let text = String::new;
        for (error, first_allowed) in [
            (Setback::Deferred(text()).into(), Some(60)),
            (Setback::Infeasible(text()).into(), None),
            (Setback::Failed(text()).into(), Some(2)),
            (ResizeError::Refused(text()), Some(600)),
        ] {
            let mut setbacks = Setbacks::default();
            setbacks.note(&order(500), Some(&error), Timestamp(0));
            assert_eq!((0..9000).find(|second| setbacks.allow(&order(500), Timestamp(1000 * second))), first_allowed);
            assert!(setbacks.allow(&order(50), Timestamp(0)) && setbacks.allow(&order(400), Timestamp(600_000)));
        }
    }
}

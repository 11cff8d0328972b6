//! The policies. All admit pods as the operator does, and the peers then divide the capacity in their own ways.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Policy;
use crate::engine::tenancy::{Member, Pool, Reach, Settings};
use crate::policy::packing::containers::{SMALLEST_LIMIT, UNSTATED_REQUEST};
use crate::policy::tenancy::divvy::{Bought, Claim, Method, apportion, ladders};
use crate::policy::tenancy::{Amounts, Reading};
use crate::replay::packing::Arrival;
use crate::units::{Millicores, Timestamp};

pub struct Sharer {
    policy: Policy,
    pool: Pool,
    /// What each pod used last, for the peer that goes by that.
    usage: FxHashMap<String, f32>,
}

fn reservation(pod: &Arrival) -> Millicores {
    pod.request.unwrap_or(UNSTATED_REQUEST.min(ceiling(pod))).max(SMALLEST_LIMIT)
}

fn ceiling(pod: &Arrival) -> Millicores {
    pod.limit.unwrap_or(Millicores::MAX)
}

impl Sharer {
    pub fn new(policy: Policy, capacity: Millicores, step: Duration) -> Self {
        let method = match policy {
            Policy::Plimsoll => Method::Plimsoll,
            Policy::Bpx | Policy::BpxOnUsage => Method::Bpx,
            Policy::ShareBpx => Method::ShareBpx,
            Policy::BasicBpx => Method::BasicBpx,
            Policy::Idd | Policy::ElasticQuota => Method::Idd,
            Policy::Static => Method::Static,
        };
        let budget = Amounts([capacity.0.into(), capacity.0.into(), Amounts::UNBOUNDED, Amounts::UNBOUNDED]);
        let pool = Pool::new(Settings { method, is_enforced: true, stale_after: step / 2 }, budget);
        Self { policy, pool, usage: FxHashMap::default() }
    }

    pub fn observe(&mut self, pod: &Arrival, reading: Reading, now: Timestamp) {
        match self.policy {
            Policy::BpxOnUsage => drop(self.usage.insert(pod.name.clone(), reading.usage)),
            _ => self.pool.observe(&pod.name, reading, now),
        }
    }

    /// The limit of each pod that is present; `None` for one that has to wait.
    pub fn limits(&mut self, present: &[&Arrival], now: Timestamp) -> Vec<Option<Millicores>> {
        self.seat(present, now);
        let limits = match self.policy {
            Policy::BpxOnUsage => {
                self.divide(present, |pod| self.usage.get(&pod.name).map(|it| Millicores(*it as u32)))
            }
            Policy::ElasticQuota => self.divide(present, |pod| pod.limit.or(pod.request)),
            _ => {
                self.pool.plan(&self.pool.reaches(|_| Reach::ANY), now, |_| ());
                present.iter().map(|pod| self.pool.grant(&pod.name)?.limit).collect()
            }
        };
        // Within a step, every resize is done.
        for (pod, limit) in present.iter().zip(&limits) {
            if let Some(member) = self.pool.member(&pod.name).filter(|member| member.limit != *limit) {
                self.pool.set_member(&pod.name, Member { limit: *limit, ..member.clone() });
            }
        }
        limits
    }

    fn seat(&mut self, present: &[&Arrival], now: Timestamp) {
        let names: FxHashSet<&String> = present.iter().map(|pod| &pod.name).collect();
        for name in self.pool.uids().filter(|name| !names.contains(name)).cloned().collect::<Vec<_>>() {
            self.pool.remove_member(&name);
        }
        for pod in present.iter().filter(|pod| self.pool.member(&pod.name).is_none()).collect::<Vec<_>>() {
            let least = Amounts([reservation(pod).0.into(), reservation(pod).0.into(), 0, 0]);
            let member = Member { shares: pod.shares, least, ceiling: Some(ceiling(pod)), ..Member::default() };
            if (self.pool.committed() + least).first_above(self.pool.budget).is_none() {
                self.pool.set_member(&pod.name, Member { is_placed: true, started: Some(now), ..member });
            }
        }
    }

    fn divide(&self, present: &[&Arrival], demand: impl Fn(&Arrival) -> Option<Millicores>) -> Vec<Option<Millicores>> {
        let claim = |pod: &&Arrival| match self.pool.member(&pod.name) {
            Some(_) => {
                let (reservation, limit, shares) = (reservation(pod), ceiling(pod), pod.shares.0);
                Claim { reservation, limit, shares, demand: demand(pod).unwrap_or(limit), ..Claim::default() }
            }
            None => Claim::fixed(Millicores::ZERO),
        };
        let (bought, claims) = (Bought::of(self.pool.budget), present.iter().map(claim).collect::<Vec<_>>());
        let parts = apportion(bought.limit, &ladders(self.pool.settings.method, bought, &claims));
        parts.into_iter().map(|part| (part > 0).then_some(Millicores::saturating(part))).collect()
    }
}

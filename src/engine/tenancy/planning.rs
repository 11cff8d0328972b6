//! What each of a pool's pods should have, and how that compares with what they want.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::time::Duration;

use super::{FIRST_LIMITS, Grant, PATIENCE, Pool, Seat};
use crate::policy::tenancy::Resource::{CpuLimit, CpuReservation, MemoryReservation};
use crate::policy::tenancy::damping::{Standing, damp};
use crate::policy::tenancy::divvy::{
    self, Bought, Claim, DEMAND_RUNG, Ladder, Method, PEAK_RUNG, Totals, apportion, total_of,
};
use crate::units::{Millicores, Timestamp};

/// A pod has its first reading within this.
const NEW_FOR: Duration = Duration::from_secs(120);
const CAPPED_FOR: Duration = Duration::from_secs(600);
/// On a full node a pod may still win CPU from its neighbours, so it may always try for this much more.
const ON_A_FULL_NODE: f32 = 1.25;

/// What bounds a pod, apart from its tenant.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reach {
    /// Its node's size, its credit or a hold.
    pub limit: Millicores,
    /// The request that its node or a quota has room for.
    pub request: Millicores,
    /// The CPU that nothing uses on its node, if that is known.
    pub idle: Option<f32>,
}

impl Reach {
    /// No bounds.
    pub const ANY: Self = Self { limit: Millicores::MAX, request: Millicores::MAX, idle: None };
}

/// Sums over some pods, in millicores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Figures {
    /// What they need.
    pub demanded: u64,
    /// Their limits.
    pub allocated: u64,
    /// Their parts of the reservation.
    pub reserved: u64,
    /// What those with a fresh reading use.
    pub used: u64,
    /// What they need beyond their limits.
    pub unmet: u64,
}

impl Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(figures: I) -> Self {
        figures.fold(Self::default(), |sum, next| Self {
            demanded: sum.demanded + next.demanded,
            allocated: sum.allocated + next.allocated,
            reserved: sum.reserved + next.reserved,
            used: sum.used + next.used,
            unmet: sum.unmet + next.unmet,
        })
    }
}

/// A pool as of its last plan.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    /// The figures of each namespace that has a pod on a node.
    pub namespaces: BTreeMap<String, Figures>,
    /// The memory that the pods request, in bytes.
    pub memory: u64,
    /// The pods on nodes.
    pub pods: usize,
    /// Those that cannot be resized at present.
    pub fixed: usize,
    /// Those of them that have no limit.
    pub unlimited: usize,
    /// Those that have no fresh reading, and are not new.
    pub unread: usize,
    /// The pods that are held back.
    pub waiting: usize,
}

impl Seat {
    fn is_flexible(&self) -> bool {
        self.member.is_placed && self.member.ceiling.is_some() && !self.is_stuck
    }

    fn is_new(&self, now: Timestamp) -> bool {
        self.member.started.is_none_or(|started| now.since(started) < NEW_FOR)
    }

    fn least(&self) -> Millicores {
        Millicores::saturating(self.committed()[CpuLimit])
    }

    fn usage(&self) -> Millicores {
        Millicores::covering(self.appetite.map_or(0.0, |it| it.usage()))
    }

    fn most(&self, reach: &Reach) -> Millicores {
        let cap = self.capped.and(self.member.limit).unwrap_or(Millicores::MAX);
        self.member.ceiling.unwrap_or_default().min(reach.limit).min(cap).max(self.least())
    }
}

impl Pool {
    fn is_read(&self, seat: &Seat, now: Timestamp) -> bool {
        seat.appetite.is_some_and(|it| now.since(it.read_at()) <= self.settings.stale_after)
    }

    fn claim_of(&self, seat: &Seat, reach: &Reach, per_share: f32, now: Timestamp) -> Claim {
        if !seat.is_flexible() {
            // Nothing holds back a pod without a limit, so the others get what it leaves.
            return Claim::fixed(seat.least().max(seat.member.limit.map_or(seat.usage(), |_| Millicores::ZERO)));
        }
        let (shares, reservation, limit) = (seat.member.shares.0, seat.least(), seat.most(reach));
        let fair = per_share * shares as f32;
        match seat.appetite.filter(|_| self.is_read(seat, now)) {
            Some(seen) => {
                let deliverable =
                    reach.idle.map(|idle| (seen.usage() + idle).max(ON_A_FULL_NODE * seen.usage() + 30.0));
                let limit = deliverable.map_or(limit, |it| limit.min(Millicores::covering(it)));
                Claim { reservation, limit, shares, demand: seen.demand(fair), wishes: seen.wishes() }
            }
            // Missing data is not idleness.
            None => {
                let own = seat.member.limit.filter(|_| !seat.is_new(now));
                let demand = own.unwrap_or(Millicores::covering(fair));
                Claim { reservation, limit, shares, demand, wishes: [demand; 2] }
            }
        }
    }

    /// What bounds each pod, in the order that [`Pool::claims`] and [`Pool::plan`] expect.
    pub fn reaches(&self, mut reach: impl FnMut(&str) -> Reach) -> Vec<Reach> {
        self.seats.iter().map(|(uid, seat)| if seat.is_flexible() { reach(uid) } else { Reach::ANY }).collect()
    }

    /// Each pod's claim.
    pub fn claims(&self, reaches: &[Reach], now: Timestamp) -> Vec<Claim> {
        let shares: u64 =
            self.seats.values().filter(|it| it.is_flexible()).map(|it| u64::from(it.member.shares.0)).sum();
        let per_share =
            self.terms.map_or(Bought::of(self.budget).limit as f32 / shares.max(1) as f32, |it| it.per_share());
        self.seats.values().zip(reaches).map(|(seat, reach)| self.claim_of(seat, reach, per_share, now)).collect()
    }

    /// Brings the grants up to date, and calls `changed` with the UID of each pod that has a new one.
    pub fn plan(&mut self, reaches: &[Reach], now: Timestamp, mut changed: impl FnMut(&str)) {
        self.expire(now);
        let claims = self.claims(reaches, now);
        let mut ladders = self.ladders_for(&claims);
        let total_of_demand = total_of(&ladders)[DEMAND_RUNG];
        let limits = self.budget.bound(CpuLimit).map(|budget| self.limits_for(budget, &claims, &ladders, reaches));
        let requests = self.requests_for(&mut ladders, limits.as_deref(), reaches);
        for (at, (uid, seat)) in self.seats.iter_mut().enumerate() {
            let (claim, limit) = (&claims[at], limits.as_ref().map(|it| Millicores::saturating(it[at])));
            let grant = seat.member.is_placed.then_some(Grant { request: Millicores::saturating(requests[at]), limit });
            if !seat.is_stuck && std::mem::replace(&mut seat.grant, grant) != grant {
                changed(uid);
            }
            seat.demand = match claim.shares {
                0 => seat.usage(),
                _ => claim.demand.min(seat.most(&reaches[at])),
            };
        }
        self.has_news = false;
        self.is_contended = total_of_demand > self.budget[CpuLimit];
    }

    /// On the terms of all clusters, a pod gets the same wherever it is. A cluster that lacks its part sets its own.
    fn ladders_for(&self, claims: &[Claim]) -> Vec<Ladder> {
        let (method, bought) = (self.settings.method, Bought::of(self.budget));
        let agreed =
            self.terms.filter(|terms| method != Method::Idd && Totals::of(claims, terms).entitled <= bought.limit);
        match agreed {
            Some(terms) => claims.iter().map(|claim| terms.ladder(claim)).collect(),
            None => divvy::ladders(method, bought, claims),
        }
    }

    /// Forgets the pods that should long have ended, as those on a dead node never do. Call it before [`Pool::reaches`].
    pub fn forget_ended(&mut self, now: Timestamp) {
        let ended =
            self.seats.iter().filter(|(_, seat)| seat.member.ends.is_some_and(|ends| now.since(ends) > PATIENCE));
        ended.map(|(uid, _)| uid.clone()).collect::<Vec<_>>().iter().for_each(|uid| self.remove_member(uid));
    }

    fn expire(&mut self, now: Timestamp) {
        for at in 0..self.seats.len() {
            let seat = &mut self.seats[at];
            let is_followed = self.settings.is_enforced && seat.member.ceiling.is_some();
            let (granted, limit) = (seat.grant.and_then(|it| it.limit).filter(|_| is_followed), seat.member.limit);
            let is_above = granted.is_some_and(|granted| limit.is_none_or(|limit| limit > granted));
            // A quota or a LimitRange may keep it from growing.
            seat.growing = (granted > limit && !is_above).then(|| seat.growing.unwrap_or(now));
            let is_capped = seat.growing.take_if(|since| now.since(*since) > 3 * PATIENCE).is_some();
            seat.capped = if is_capped { Some(now + CAPPED_FOR) } else { seat.capped.filter(|until| now < *until) };
            seat.shrinking = is_above.then(|| seat.shrinking.unwrap_or(now));
            let is_stuck = seat.shrinking.is_some_and(|since| now.since(since) > PATIENCE);
            if is_stuck != seat.is_stuck || seat.admitted.is_some() || seat.claimed.is_some() {
                self.change(at, |seat| {
                    seat.is_stuck = is_stuck;
                    seat.admitted.take_if(|(_, until)| now >= *until);
                    seat.claimed.take_if(|(_, until)| now >= *until);
                });
            }
        }
    }

    fn limits_for(&self, budget: u64, claims: &[Claim], ladders: &[Ladder], reaches: &[Reach]) -> Vec<u64> {
        // While every peak is covered, some is kept back so that a new pod need not wait for others to shrink.
        let kept = if self.settings.method == Method::Plimsoll { budget / FIRST_LIMITS } else { 0 };
        let targets = apportion(total_of(ladders)[PEAK_RUNG].clamp(budget - kept, budget), ladders);
        let standing = |(at, seat): (usize, &Seat)| {
            let (target, earlier) = (targets[at], seat.grant.and_then(|it| it.limit).or(seat.member.limit));
            let now = earlier.filter(|_| seat.is_flexible()).map(|it| it.clamp(seat.least(), seat.most(&reaches[at])));
            Standing { now: now.map_or(target, |it| it.0.into()), target, need: claims[at].demand.0.into() }
        };
        // Only a pod that is starting can have taken what was kept back, and it is made good for the next one.
        let is_starting =
            |seat: &Seat| seat.admitted.is_some() || seat.member.started.is_none() && seat.member.is_placed;
        let capacity =
            if self.seats.values().any(is_starting) { targets.iter().sum::<u64>().min(budget) } else { budget };
        damp(capacity, &self.seats.values().enumerate().map(standing).collect::<Vec<_>>())
    }

    /// The reservation is divided on the same ladders, within each pod's limit and what its node has room for.
    fn requests_for(&self, ladders: &mut [Ladder], limits: Option<&[u64]>, reaches: &[Reach]) -> Vec<u64> {
        for (at, (seat, ladder)) in self.seats.values().zip(ladders.iter_mut()).enumerate() {
            let least = seat.committed()[CpuReservation];
            let most = limits.map_or(u64::MAX, |limits| limits[at]).min(reaches[at].request.0.into());
            let most = if seat.is_flexible() { most.max(least) } else { least };
            *ladder = ladder.map(|rung| rung.clamp(least, most));
            ladder[0] = least;
        }
        let budget = Bought::of(self.budget).reservation;
        let standing = |((seat, ladder), target): ((&Seat, &Ladder), u64)| {
            let now =
                seat.grant.map_or(target, |it| u64::from(it.request.0).clamp(ladder[0], ladder[divvy::RUNGS - 1]));
            Standing { now, target, need: 0 }
        };
        let targets = apportion(budget, ladders);
        damp(budget, &self.seats.values().zip(&*ladders).zip(targets).map(standing).collect::<Vec<_>>())
    }

    /// Describes the pool.
    pub fn report(&self, now: Timestamp) -> Report {
        let waiting = self.queued.len();
        let mut report = Report { waiting, memory: self.committed[MemoryReservation], ..Report::default() };
        for seat in self.seats.values().filter(|seat| seat.member.is_placed) {
            let planned = seat.grant.and_then(|it| it.limit).filter(|_| !self.settings.is_enforced);
            let (demand, limit) = (seat.demand, planned.or(seat.member.limit));
            let figures = Figures {
                demanded: demand.0.into(),
                allocated: limit.unwrap_or(seat.usage().max(seat.least())).0.into(),
                reserved: seat.grant.map_or(seat.member.least[CpuReservation], |it| it.request.0.into()),
                used: if self.is_read(seat, now) { seat.usage().0.into() } else { 0 },
                unmet: (demand - limit.unwrap_or(demand)).0.into(),
            };
            match report.namespaces.get_mut(&seat.member.namespace) {
                Some(sum) => *sum = [*sum, figures].into_iter().sum(),
                None => drop(report.namespaces.insert(seat.member.namespace.clone(), figures)),
            }
            report.pods += 1;
            report.fixed += usize::from(!seat.is_flexible());
            report.unlimited += usize::from(!seat.is_flexible() && seat.member.limit.is_none());
            report.unread += usize::from(!self.is_read(seat, now) && !seat.is_new(now));
        }
        report
    }
}

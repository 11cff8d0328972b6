//! How clusters share one tenant's capacity, through records that each writes for itself and all can read.
//!
//! What the records hold adds up to no more than was bought, and no cluster uses more than its record holds. To take
//! more, a cluster writes that first, and uses it only if the sum still fits when it reads again: of two that do so at
//! once, at least one sees the other. To give some up, it shrinks its pods first. No step depends on a clock, so a
//! silent cluster just keeps what it holds.

use super::divvy::{Bought, Ladder, Method, RUNGS, Terms, Totals, apportion};
use super::{Amounts, Resource};

/// What a cluster says of a tenant.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Record {
    /// What its own copy of the tenant says was bought.
    pub bought: Amounts,
    /// What it may be using.
    pub held: Amounts,
    /// The least that its admitted pods can do with.
    pub committed: Amounts,
    /// The same with the waiting pods that the tenant has room for.
    pub wanted: Amounts,
    /// The sums of its claims.
    pub totals: Totals,
    /// The sum of their ladders.
    pub ladder: Ladder,
}

/// The other clusters' records.
#[derive(Debug, Clone, Default)]
pub struct Others {
    /// Those that are being kept up to date, in an order that all clusters agree on.
    pub live: Vec<Record>,
    /// How many of those come before this cluster's own.
    pub ahead: usize,
    /// What the rest hold.
    pub silent: Amounts,
    /// Whether a record is missing or unreadable, so that anything may be in use.
    pub has_gap: bool,
}

impl Others {
    fn held(&self) -> Amounts {
        self.silent + self.live.iter().map(|it| it.held).sum()
    }

    /// What was bought. Where the copies differ, the least counts.
    pub fn bought(&self, own: Amounts) -> Amounts {
        self.live.iter().map(|it| it.bought).fold(own, Amounts::min)
    }

    fn shared(&self, own: Amounts) -> Amounts {
        let bought = self.bought(own);
        Amounts::each(|it| bought.bound(it).map_or(bought[it], |bought| bought.saturating_sub(self.silent[it])))
    }

    /// The most that this cluster's pods could be committed to.
    pub fn room(&self, own: Amounts) -> Amounts {
        self.shared(own) - self.live.iter().map(|it| it.committed).sum()
    }

    /// The terms for this cluster's next record. IDD needs rounds in step, so between clusters BPX stands in for it.
    pub fn terms(&self, method: Method, own: &Record) -> Terms {
        let totals = self.live.iter().chain([own]).map(|it| it.totals).sum();
        let method = if method == Method::Idd { Method::Bpx } else { method };
        Terms::after(method, Bought::of(self.shared(own.bought)), totals)
    }

    /// The pods' next budget. These records must have been read after `own.held` was known to be stored.
    pub fn budget(&self, own: &Record, earlier: Amounts) -> Amounts {
        let (bought, total, target) = (self.bought(own.bought), self.held() + own.held, self.target(own, earlier));
        Amounts::each(|it| match bought.bound(it) {
            None => Amounts::UNBOUNDED,
            Some(bought) if !self.has_gap && total[it] <= bought => earlier[it].max(own.held[it]).min(target[it]),
            Some(_) => earlier[it].min(target[it]),
        })
    }

    /// What the cluster's record should hold next, while its pods have `in_use` of their budget.
    pub fn to_hold(&self, own: &Record, budget: Amounts, in_use: Amounts) -> Amounts {
        let bought = self.bought(own.bought);
        let asked = self.target(own, budget).min(bought - self.held()).max(budget);
        Amounts::each(|it| in_use[it].max(bought.bound(it).map_or(0, |_| asked[it])))
    }

    fn target(&self, own: &Record, budget: Amounts) -> Amounts {
        if self.has_gap {
            return budget.min(self.bought(own.bought));
        }
        let (part, free) = (self.part(own), self.bought(own.bought) - self.held());
        // Every cut resizes pods, so a small one is made only if a pod elsewhere cannot run without it.
        Amounts::each(|it| {
            let is_needed = self.live.iter().any(|other| other.held[it] < other.wanted[it]);
            let is_small = budget[it] - budget[it] / 20 <= part[it] && budget[it] <= free[it];
            if is_small && !is_needed { part[it].max(budget[it]) } else { part[it] }
        })
    }

    /// This cluster's part of what the live ones share.
    fn part(&self, own: &Record) -> Amounts {
        let (shared, mut records) = (self.shared(own.bought), self.live.clone());
        records.insert(self.ahead, *own);
        // Half of a waiting pod's reservation is of no use, so each cluster gets all that it wants for them, or none.
        let mut promised: Amounts = records.iter().map(|it| it.committed).sum();
        let base = |record: &Record| {
            let with_waiting = promised + (record.wanted - record.committed);
            let fits = with_waiting.first_above(shared.max(promised)).is_none();
            promised = if fits { with_waiting } else { promised };
            if fits { record.wanted } else { record.committed }
        };
        let bases: Vec<Amounts> = records.iter().map(base).collect();
        Amounts::each(|resource| {
            let Some(shared) = shared.bound(resource) else { return Amounts::UNBOUNDED };
            let is_cpu = matches!(resource, Resource::CpuReservation | Resource::CpuLimit);
            let ladder = |(record, base): (&Record, &Amounts)| {
                // A pod without a limit takes what it uses, which is more than it is committed to.
                let least = record.ladder[0].min(if resource == Resource::CpuLimit {
                    record.committed[resource]
                } else {
                    u64::MAX
                });
                let above_base = |rung: u64| if is_cpu { rung.saturating_sub(least).min(shared) } else { 0 };
                let mut ladder = record.ladder.map(|rung| base[resource] + above_base(rung));
                ladder[0] = base[resource];
                // What no pod could use lies evenly among the clusters, so that new pods need not wait for it.
                ladder[RUNGS - 1] = ladder[RUNGS - 2] + shared;
                ladder
            };
            apportion(shared, &records.iter().zip(&bases).map(ladder).collect::<Vec<_>>())[self.ahead]
        })
    }
}

impl Bought {
    /// The CPU among some amounts. Without a reservation there is none to share, and without a limit it stands in.
    pub fn of(amounts: Amounts) -> Self {
        let reservation = amounts.bound(Resource::CpuReservation).unwrap_or(0);
        Self { reservation, limit: amounts.bound(Resource::CpuLimit).unwrap_or(reservation) }
    }
}

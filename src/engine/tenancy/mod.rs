//! One tenant's pods in one cluster. The operator and the replay both drive a [`Pool`].
//!
//! This file keeps the books: what the pods are committed to, and what their limits add up to. No limit grows and no
//! pod is admitted unless the budget covers it. `planning` decides what each pod should have.

mod planning;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
pub use planning::{Figures, Reach, Report};
use rustc_hash::FxBuildHasher;

use crate::policy::tenancy::Resource::CpuLimit;
use crate::policy::tenancy::divvy::{Method, Terms};
use crate::policy::tenancy::{Amounts, Appetite, Reading, Resource, Shares};
use crate::units::{Millicores, Timestamp};

/// How long an admission, a binding or a resize may take.
const PATIENCE: Duration = Duration::from_secs(30);
/// A pod cannot be shrunk until it has started, so it begins with at most this fraction of what is not committed.
pub const FIRST_LIMITS: u64 = 8;

/// What has been seen of each pod, by UID.
pub type Appetites = BTreeMap<String, Appetite>;

/// How a pool shares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// The method.
    pub method: Method,
    /// Whether its plans are carried out.
    pub is_enforced: bool,
    /// A reading older than this says nothing.
    pub stale_after: Duration,
}

/// What is known of a pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    /// Its namespace.
    pub namespace: String,
    /// Its weight.
    pub shares: Shares,
    /// Waiting pods are admitted in this order, the highest first.
    pub priority: i32,
    /// The least that it can run with.
    pub least: Amounts,
    /// The greatest limit that it may have; `None` if it may not be resized.
    pub ceiling: Option<Millicores>,
    /// Its limit, or during a resize the greater of the two.
    pub limit: Option<Millicores>,
    /// Its request.
    pub request: Millicores,
    /// Whether it has a node.
    pub is_placed: bool,
    /// When it started.
    pub started: Option<Timestamp>,
    /// When it must have ended, if it is being deleted.
    pub ends: Option<Timestamp>,
}

/// What a pod should have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    /// Its part of the reservation.
    pub request: Millicores,
    /// Its part of the limit, if the tenant has one.
    pub limit: Option<Millicores>,
}

/// Why a pod has to wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// The tenant has too little of this left.
    Lacks(Resource),
    /// It has enough, but other pods must shrink first.
    Room,
}

#[derive(Debug, Default)]
struct Seat {
    member: Member,
    appetite: Option<Appetite>,
    grant: Option<Grant>,
    /// What it needed at the last plan.
    demand: Millicores,
    /// The first limit of a pod that may be bound, and until when it may.
    admitted: Option<(u64, Timestamp)>,
    /// A limit that it is being given, which counts before any watch shows it, and until when.
    claimed: Option<(u64, Timestamp)>,
    /// Since when its limit has been above its grant.
    shrinking: Option<Timestamp>,
    /// Whether that has lasted so long that the others must do without.
    is_stuck: bool,
    /// Since when its limit has been below its grant.
    growing: Option<Timestamp>,
    /// Until when it is granted no more than it has, because that lasted too.
    capped: Option<Timestamp>,
}

impl Seat {
    fn held(&self) -> u64 {
        let own = self.member.limit.map_or(self.member.least[CpuLimit], |limit| limit.0.into());
        self.claimed.map_or(0, |(limit, _)| limit).max(if self.member.is_placed { own } else { 0 })
    }

    fn committed(&self) -> Amounts {
        let mut least = self.member.least;
        least[CpuLimit] = match self.admitted {
            _ if self.is_stuck => self.held().max(least[CpuLimit]),
            Some((first, _)) => first,
            None if self.member.is_placed => least[CpuLimit],
            None => return Amounts::default(),
        };
        least
    }
}

/// A tenant's pods, and the capacity that they share.
#[derive(Debug)]
pub struct Pool {
    /// How it shares.
    pub settings: Settings,
    /// What its pods may have: all that was bought, or this cluster's part of it.
    pub budget: Amounts,
    /// The terms that hold for all clusters, if it is shared with others.
    pub terms: Option<Terms>,
    /// By UID.
    seats: IndexMap<String, Seat, FxBuildHasher>,
    /// Since when each pod that is held back has been.
    queued: BTreeMap<String, Timestamp>,
    committed: Amounts,
    limits: u64,
    shares: u64,
    has_news: bool,
    is_contended: bool,
}

impl Pool {
    /// A pool without pods.
    pub fn new(settings: Settings, budget: Amounts) -> Self {
        let (seats, queued, committed) = Default::default();
        Self {
            settings,
            budget,
            terms: None,
            seats,
            queued,
            committed,
            limits: 0,
            shares: 0,
            has_news: true,
            is_contended: false,
        }
    }

    /// Changes a seat, and keeps the sums true.
    fn change(&mut self, at: usize, change: impl FnOnce(&mut Seat)) {
        let seat = &mut self.seats[at];
        let sums = |seat: &Seat| (seat.committed(), seat.held(), u64::from(seat.member.shares.0));
        let (committed, held, shares) = sums(seat);
        change(seat);
        let now = sums(seat);
        self.committed = self.committed - committed + now.0;
        (self.limits, self.shares) = (self.limits - held + now.1, self.shares - shares + now.2);
        self.has_news |= committed != now.0;
    }

    /// Adds or changes a pod.
    pub fn set_member(&mut self, uid: &str, member: Member) {
        let at = self.seats.get_index_of(uid).unwrap_or_else(|| {
            self.shares += u64::from(Shares::default().0);
            self.seats.insert_full(uid.to_owned(), Seat::default()).0
        });
        self.has_news |=
            self.seats[at].member.ceiling != member.ceiling || self.seats[at].member.shares != member.shares;
        if member.is_placed {
            self.queued.remove(uid);
        }
        self.change(at, |seat| {
            if member.is_placed {
                seat.admitted = None;
                seat.claimed.take_if(|(claimed, _)| member.limit.is_some_and(|limit| u64::from(limit.0) >= *claimed));
            }
            seat.member = member;
        });
    }

    /// Removes a pod.
    pub fn remove_member(&mut self, uid: &str) {
        let Some(at) = self.seats.get_index_of(uid) else { return };
        self.change(at, |seat| *seat = Seat::default());
        self.shares -= u64::from(Shares::default().0);
        self.seats.swap_remove_index(at);
        self.queued.remove(uid);
    }

    /// What was last said of a pod.
    pub fn member(&self, uid: &str) -> Option<&Member> {
        self.seats.get(uid).map(|seat| &seat.member)
    }

    /// The UIDs of its pods.
    pub fn uids(&self) -> impl Iterator<Item = &String> {
        self.seats.keys()
    }

    /// Those that have no node.
    pub fn unplaced(&self) -> impl Iterator<Item = &String> {
        self.seats.iter().filter(|(_, seat)| !seat.member.is_placed).map(|(uid, _)| uid)
    }

    /// Takes in a reading of a pod.
    pub fn observe(&mut self, uid: &str, reading: Reading, now: Timestamp) {
        let Some(seat) = self.seats.get_mut(uid) else { return };
        let limit = seat.member.limit.unwrap_or_default();
        seat.appetite.get_or_insert_default().record(reading, limit, now);
        self.has_news = true;
    }

    /// Whether anything has happened since the last plan that could change it.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Whether some pod was granted less than it needs at the last plan, so that another's idleness should show soon.
    pub fn is_contended(&self) -> bool {
        self.is_contended
    }

    /// What a running pod should have; `None` until there is a plan for it.
    pub fn grant(&self, uid: &str) -> Option<Grant> {
        self.seats.get(uid)?.grant
    }

    /// The least that the admitted pods can do with.
    pub fn committed(&self) -> Amounts {
        self.committed
    }

    /// What they have now.
    pub fn in_use(&self) -> Amounts {
        let mut in_use = self.committed;
        in_use[CpuLimit] = in_use[CpuLimit].max(self.limits);
        in_use
    }

    /// The same with their requests as they are, which may be above their parts of the reservation.
    pub fn holding(&self) -> Amounts {
        let requests = self.seats.values().filter(|it| it.member.is_placed).map(|it| u64::from(it.member.request.0));
        self.in_use().max(Amounts([requests.sum(), 0, 0, 0]))
    }

    /// Whether a pod could have this limit now, with the limits adding up to no more than the budget.
    pub fn has_room(&self, uid: &str, limit: Millicores) -> bool {
        let growth = self.seats.get(uid).map_or(0, |seat| u64::from(limit.0).saturating_sub(seat.held()));
        growth == 0 || self.limits + growth <= self.budget[CpuLimit]
    }

    /// Counts a pod at a limit that it is about to be given, if there is room.
    pub fn claim(&mut self, uid: &str, limit: Millicores, now: Timestamp) -> bool {
        let (has_room, limit) = (self.has_room(uid, limit), u64::from(limit.0));
        if let Some(at) = self.seats.get_index_of(uid).filter(|at| has_room && limit > self.seats[*at].held()) {
            self.change(at, |seat| seat.claimed = Some((limit, now + PATIENCE)));
        }
        has_room
    }

    /// Admits a pod that has no node, if the budget covers it. Returns its first limit once there is room for that.
    pub fn admit(&mut self, uid: &str, now: Timestamp) -> Result<Millicores, Wait> {
        let at = self.seats.get_index_of(uid).ok_or(Wait::Room)?;
        let outcome = self.first_limit(&self.seats[at]).and_then(|first| {
            if !self.seats[at].member.is_placed {
                self.change(at, |seat| seat.admitted = Some((first, now + PATIENCE)));
            }
            let first = Millicores::saturating(first);
            self.has_room(uid, first).then_some(first).ok_or(Wait::Room)
        });
        if let Err(Wait::Lacks(_)) = outcome {
            self.change(at, |seat| seat.admitted = None);
        }
        match outcome {
            Ok(_) => _ = self.queued.remove(uid),
            Err(_) => _ = self.queued.entry(uid.to_owned()).or_insert(now),
        }
        outcome
    }

    /// Takes back the admission of a pod that no node will take for now.
    pub fn withdraw(&mut self, uid: &str) {
        if let Some(at) = self.seats.get_index_of(uid).filter(|at| self.seats[*at].claimed.is_none()) {
            self.change(at, |seat| seat.admitted = None);
        }
    }

    /// Whether the budget could cover a pod that has no node.
    pub fn covers(&self, uid: &str) -> bool {
        self.seats.get(uid).is_some_and(|seat| self.first_limit(seat).is_ok())
    }

    fn first_limit(&self, seat: &Seat) -> Result<u64, Wait> {
        let least = seat.member.least;
        let others = self.committed - seat.committed();
        // An overdrawn resource holds back only the pods that need some of it.
        (others + least).first_above(self.budget.max(others)).map_or(Ok(()), |lacking| Err(Wait::Lacks(lacking)))?;
        let spare = self.budget.bound(CpuLimit).unwrap_or(0).saturating_sub(others[CpuLimit] + least[CpuLimit]);
        let fresh = self.fair_share(&seat.member).unwrap_or(0).min(least[CpuLimit] + spare / FIRST_LIMITS);
        let first = seat.admitted.map_or(fresh, |(first, _)| first.min(least[CpuLimit] + spare));
        Ok(first.max(least[CpuLimit]))
    }

    fn fair_share(&self, member: &Member) -> Option<u64> {
        let per_share =
            self.terms.map_or(self.budget.bound(CpuLimit)? as f32 / self.shares as f32, |it| it.per_share());
        Some(((per_share * member.shares.0 as f32) as u64).min(member.ceiling?.0.into()))
    }

    /// The limit that a pod is owed when it is busy, if its limit is the tenant's to set.
    pub fn fair_limit(&self, uid: &str) -> Option<Millicores> {
        self.fair_share(self.member(uid)?).map(Millicores::saturating)
    }

    fn queue(&self) -> Vec<(&String, &Seat)> {
        let mut queue: Vec<_> =
            self.queued.iter().filter_map(|(uid, since)| Some((uid, self.seats.get(uid)?, since))).collect();
        queue.sort_by_key(|(uid, seat, since)| (Reverse(seat.member.priority), *since, *uid));
        queue.into_iter().map(|(uid, seat, _)| (uid, seat)).collect()
    }

    /// Admits the pods that were held back and may now go. One that is too large does not block smaller ones.
    pub fn release(&mut self, now: Timestamp) {
        for uid in self.queue().into_iter().map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            if !self.settings.is_enforced || self.admit(&uid, now).is_ok() {
                self.queued.remove(&uid);
            }
        }
    }

    /// Whether a pod is being held back.
    pub fn is_queued(&self, uid: &str) -> bool {
        self.queued.contains_key(uid)
    }

    /// What the pods would be committed to if as many were admitted as `room` covers.
    pub fn wanted(&self, room: Amounts) -> Amounts {
        let waiting = self.queue().into_iter().filter(|(_, seat)| seat.admitted.is_none());
        waiting.fold(self.committed, |wanted, (_, seat)| {
            Some(wanted + seat.member.least)
                .filter(|more| more.first_above(room.max(wanted)).is_none())
                .unwrap_or(wanted)
        })
    }

    /// What has been seen of the pods, for a checkpoint.
    pub fn appetites(&self) -> impl Iterator<Item = (String, Appetite)> {
        self.seats.iter().filter_map(|(uid, seat)| Some((uid.clone(), seat.appetite?)))
    }

    /// Starts planning afresh from the limits as they are, with what another run has seen.
    pub fn recall(&mut self, appetites: &Appetites) {
        for at in 0..self.seats.len() {
            let recalled = self.seats.get_index(at).and_then(|(uid, _)| appetites.get(uid)).copied();
            self.change(at, |seat| {
                (seat.grant, seat.shrinking, seat.is_stuck, seat.growing, seat.capped) =
                    (None, None, false, None, None);
                seat.appetite = recalled.or(seat.appetite);
            });
        }
    }
}

//! Whether a node can take a pod, which node suits it best, and the room reserved until it is bound.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::launch::{self, Needs};
use super::views::View;
use super::{Engine, NodeId, PodFacts, PodId};
use crate::policy::packing::{Newcomer, Period, Preference, SATURATED, shortlist};
use crate::units::{Millicores, Risk};

/// Why a node cannot take a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.reason())]
pub enum Refusal {
    /// Its risk would pass its budget.
    OverBudget,
    /// The same, with every pod counted at its baseline or more for lack of fresh data.
    FullWithoutData,
    /// The node has not been reported.
    UnknownNode,
}

impl Refusal {
    /// What the scheduler is told. It retries a pod at once when its reasons change, so these hold no figures.
    pub fn reason(self) -> &'static str {
        match self {
            Self::OverBudget => "node(s) would pass their overload risk budget",
            Self::FullWithoutData => "node(s) have no fresh usage data and are full by baselines",
            Self::UnknownNode => "node(s) are not yet known to Plimsoll",
        }
    }
}

/// What placing a pod on a node would mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Assessment {
    /// The node's risk with the pod.
    pub risk: f32,
    /// The strictest budget among the node's pods and this one.
    pub budget: Risk,
    /// Why it cannot go there, if it cannot.
    pub refusal: Option<Refusal>,
}

/// Why no room was reserved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ReserveError {
    /// The pod has not been reported, or has been removed.
    #[error("the pod is gone, or not yet known to Plimsoll")]
    UnknownPod,
    /// The pod has a node.
    #[error("the pod is already bound")]
    AlreadyBound,
    /// An earlier binding to another node may still go through.
    #[error("the pod may yet be bound to another node")]
    InDoubt,
    /// Its request may not fit by the time that the kubelet sees it.
    #[error("the node's last room may be going to another pod")]
    Contested,
    /// The node cannot take it.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What a pod has come to Plimsoll for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// Only to start sooner.
    Launching,
    /// To be packed too.
    Packing {
        /// The limit that its tenant owes it when it is busy.
        may_grow_to: Option<Millicores>,
    },
}

/// A pod, prepared for comparison with nodes.
struct Applicant {
    newcomer: Newcomer,
    baseline: Millicores,
    /// The risk that it is promised, unless it has its whole request.
    budget: Option<Risk>,
    last_day: Period,
}

impl View {
    /// By how much it lacks the room for a pod to grow to a limit.
    fn shortfall(&self, limit: Option<Millicores>) -> f32 {
        limit.map_or(0.0, |limit| limit.usage() - (SATURATED * self.size.capacity.usage() - self.outlook.busy_level()))
    }

    pub(super) fn risk(&self, pod: Option<&Newcomer>, last_day: &Period) -> f32 {
        self.server.as_ref().map_or_else(|| self.outlook.risk(pod, last_day), |server| server.risk(pod))
    }
}

impl Applicant {
    fn assess(&self, view: Option<&View>) -> Assessment {
        let Some(view) = view else {
            return Assessment {
                risk: 1.0,
                budget: self.budget.unwrap_or(Risk::DEFAULT),
                refusal: Some(Refusal::UnknownNode),
            };
        };
        // One hot replica, or a surge that began minutes ago, is not in any history yet.
        let overloaded_now = view.saturated && view.server.is_none();
        let risk = if overloaded_now { 1.0 } else { view.risk(Some(&self.newcomer), &self.last_day) };
        let promised = view.budget.into_iter().chain(self.budget).reduce(Risk::strictest);
        let budget = promised.unwrap_or(Risk::DEFAULT);
        // A pod that would pass its budget even alone could wait for ever. It may go where the stock scheduler
        // would have put it as written, as long as no other pod there was promised a risk.
        let as_written = || {
            let too_large = || view.outlook.risk_alone(&self.newcomer, &self.last_day) > budget.share();
            !overloaded_now
                && view.budget.is_none()
                && self.baseline <= view.unrequested
                && (!view.occupied || too_large())
        };
        let refusal = if view.outlook.is_fresh() { Refusal::OverBudget } else { Refusal::FullWithoutData };
        Assessment {
            risk,
            budget,
            refusal: (promised.is_some() && risk > budget.share() && !as_written()).then_some(refusal),
        }
    }

    fn preference(&self, view: Option<&View>) -> Preference {
        // On an occupied node with a budget, having passed the filter says all that the risk could.
        let has_budget = |view: &View| view.occupied && view.budget.is_some();
        let risk = if view.is_some_and(has_budget) { 0.0 } else { self.assess(view).risk };
        match view.filter(|view| view.occupied && risk <= self.budget.unwrap_or(Risk::DEFAULT).share()) {
            Some(View { server: Some(server), .. }) => server.preference(),
            Some(View { outlook, .. }) => outlook.preference(&self.newcomer),
            None => Preference::Empty { risk },
        }
    }
}

impl Engine {
    pub(super) fn last_day(&self) -> Period {
        Period::day_before(self.slot(), self.settings.scale)
    }

    fn applicant(&self, facts: &PodFacts) -> Applicant {
        Applicant {
            newcomer: Newcomer::new(&self.demand_of(facts), self.weights),
            baseline: facts.baseline,
            budget: facts.managed.then(|| self.terms_of(facts).risk),
            last_day: self.last_day(),
        }
    }

    /// Judges each node for a pod.
    pub fn filter(&mut self, pod: &PodFacts, nodes: &[NodeId]) -> Vec<Assessment> {
        let applicant = self.applicant(pod);
        nodes.iter().map(|node| applicant.assess(self.view(*node))).collect()
    }

    /// The positions of the best nodes that can take a pod, with some of each kind that the scheduler tells apart.
    pub fn shortlist(&mut self, pod: &PodFacts, needs: &Needs, aim: Aim, nodes: &[(NodeId, u64)]) -> Vec<usize> {
        // Working nodes cannot be compared without judging them, so they take turns.
        let turn = (self.now.0, self.pods.len());
        let lot = |node: &NodeId| (FxBuildHasher.hash_one((turn, node)) >> 48) as u16;
        let ranks: Vec<u64> = match aim {
            Aim::Launching => {
                let scores = self.prioritize(pod, needs, aim, &Vec::from_iter(nodes.iter().map(|(node, _)| *node)));
                nodes
                    .iter()
                    .zip(scores)
                    .map(|((node, _), score)| u64::from(!score) << 16 | u64::from(lot(node)))
                    .collect()
            }
            Aim::Packing { may_grow_to } => {
                let standing = |(node, _): &(NodeId, u64)| match self.view(*node).filter(|view| view.occupied) {
                    Some(view) => view.outlook.standing(|| lot(node).into()).short_of(view.shortfall(may_grow_to)),
                    None => Preference::Empty { risk: 0.0 },
                };
                nodes.iter().map(standing).map(Preference::rank).collect()
            }
        };
        let (mut order, siblings) = (Vec::from_iter(0..nodes.len()), self.launches.pods_of(pod.owner()));
        // Ranks take 34 bits, and the node's handle settles a tie.
        order.sort_by_cached_key(|at| ranks[*at] << 30 | slotmap::Key::data(&nodes[*at].0).as_ffi() & 0x3fff_ffff);
        // The scheduler spreads replicas over nodes unasked.
        let kind = |(node, kind): (NodeId, u64)| kind ^ u64::from(*siblings.and_then(|it| it.get(&node)).unwrap_or(&0));
        let (ranked, applicant) =
            (Vec::from_iter(order.into_iter().map(|at| (at, kind(nodes[at])))), self.applicant(pod));
        shortlist::pick(ranked.into_iter(), |at| applicant.assess(self.view(nodes[at].0)).refusal.is_none())
    }

    /// Whether one of some nodes has room for a pod's request and would take it.
    pub fn fits_any(&mut self, pod: &PodFacts, nodes: &[NodeId]) -> bool {
        let applicant = self.applicant(pod);
        nodes.iter().any(|node| {
            applicant.assess(self.view(*node).filter(|view| view.unrequested >= pod.request)).refusal.is_none()
        })
    }

    /// Scores each node that has passed the filter, by risk, launch time and tenancy.
    pub fn prioritize(&mut self, pod: &PodFacts, needs: &Needs, aim: Aim, nodes: &[NodeId]) -> Vec<u8> {
        let packing = match aim {
            Aim::Launching => None,
            Aim::Packing { may_grow_to } => Some(self.preferences(pod, may_grow_to, nodes)),
        };
        self.launches.scores(launch::Applicant { owner: pod.owner(), needs }, nodes, packing.as_deref(), self.now)
    }

    fn preferences(&mut self, pod: &PodFacts, may_grow_to: Option<Millicores>, nodes: &[NodeId]) -> Vec<Preference> {
        let applicant = self.applicant(pod);
        let preference = |node: &NodeId| {
            let view = self.view(*node);
            applicant.preference(view).short_of(view.map_or(0.0, |view| view.shortfall(may_grow_to)))
        };
        nodes.iter().map(preference).collect()
    }

    /// Judges each node for a pod as it would be once some victims had left it.
    pub fn filter_without(&self, pod: &PodFacts, victims: &[(NodeId, Vec<PodId>)]) -> Vec<Assessment> {
        let applicant = self.applicant(pod);
        victims.iter().map(|(node, victims)| applicant.assess(self.build_view(*node, victims, None).as_ref())).collect()
    }

    /// Checks a node once more and, in the same step, counts the pod on it.
    ///
    /// The room is the pod's until it is confirmed, released or removed, or the reservation expires.
    pub fn reserve(&mut self, pod: PodId, node: NodeId) -> Result<Assessment, ReserveError> {
        if let Some(expiry) = self.reservations.get_mut(&pod) {
            if self.pods[pod].node != Some(node) {
                return Err(ReserveError::InDoubt);
            }
            *expiry = self.now + self.settings.reservation_lifetime;
            let (budget, last_day) = (self.terms_of(&self.pods[pod].facts).risk, self.last_day());
            let view = self.view(node).ok_or(Refusal::UnknownNode)?;
            return Ok(Assessment {
                risk: view.risk(None, &last_day),
                budget: view.budget.unwrap_or(budget),
                refusal: None,
            });
        }
        let entry = self.pods.get(pod).ok_or(ReserveError::UnknownPod)?;
        if entry.node.is_some() {
            return Err(ReserveError::AlreadyBound);
        }
        let assessment = self.applicant(&entry.facts).assess(self.view(node));
        assessment.refusal.map_or(Ok(()), Err)?;
        self.move_pod(pod, Some(node));
        self.reservations.insert(pod, self.now + self.settings.reservation_lifetime);
        Ok(assessment)
    }

    /// Makes a reservation permanent, because the pod has been bound.
    pub fn confirm(&mut self, pod: PodId) {
        self.reservations.remove(&pod);
    }

    /// Gives up a reservation. A pod that is known to be bound stays where it is.
    pub fn release(&mut self, pod: PodId) {
        if self.reservations.remove(&pod).is_some() {
            self.move_pod(pod, None);
        }
    }

    /// Whether a pod holds room without being known to be bound.
    pub fn is_reserved(&self, pod: PodId) -> bool {
        self.reservations.contains_key(&pod)
    }

    /// How many pods hold room without being known to be bound.
    pub fn reservation_count(&self) -> usize {
        self.reservations.len()
    }

    /// How many pods are counted on nodes, reserved or bound.
    pub fn placed_count(&self) -> usize {
        self.nodes.values().map(|node| node.pods.len()).sum()
    }

    pub(super) fn expire_reservations(&mut self) {
        let expired = self.reservations.iter().filter(|(_, expiry)| **expiry <= self.now);
        for pod in expired.map(|(pod, _)| *pod).collect::<Vec<_>>() {
            self.release(pod);
        }
    }

    /// How many nodes have fresh data.
    pub fn fresh_node_count(&self) -> usize {
        self.nodes.values().filter(|node| self.is_fresh(node)).count()
    }
}

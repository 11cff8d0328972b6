//! The next changes to one node's pods.

use super::setbacks::Setbacks;
use crate::api::{PodSummary, Sizes};
use crate::cluster::State;
use crate::engine::NodeId;
use crate::policy::packing::containers::PodCpu;
use crate::policy::packing::resizing::Goal;
use crate::policy::tenancy::Resource;
use crate::units::{Millicores, Timestamp};

/// A request grows by at most this fraction of its node at a time. A pod that lands unseen loses no more than that.
const STEPS_PER_NODE: u32 = 8;
/// A smaller step towards a goal is not worth its cost.
const LEAST_STEP: Millicores = Millicores(20);

/// Why a pod is resized.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("Its usage has changed")]
    Usage,
    #[error("Its part of its tenant's capacity has changed")]
    Shared,
    #[error("Its node's spare CPU has changed")]
    Spare,
    #[error("It has fallen behind its deadline")]
    Behind,
    #[error("It has no credit left, and is held to its baseline")]
    OutOfCredit,
    #[error("Its node is overloaded, and it is held back so that other pods get their baselines")]
    HeldBack,
    #[error("It may burst again")]
    Released,
    #[error("It goes back to what its author wrote, because an autoscaler needs that or whatever sized it has gone")]
    Restored,
}

impl Cause {
    /// One word, for metrics and Events.
    pub fn name(self) -> &'static str {
        match self {
            Self::Usage => "Usage",
            Self::Shared => "Shared",
            Self::Spare => "Spare",
            Self::Behind => "Behind",
            Self::OutOfCredit => "OutOfCredit",
            Self::HeldBack => "HeldBack",
            Self::Released => "Released",
            Self::Restored => "Restored",
        }
    }
}

/// One resize.
#[derive(Debug, Clone)]
pub struct Order {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub from: PodCpu,
    pub to: PodCpu,
    pub cause: Cause,
}

impl Order {
    pub fn growth(&self) -> Millicores {
        self.to.request() - self.from.request()
    }

    /// Whether it asks for more of anything, which a node or a quota may refuse.
    pub fn grows(&self) -> bool {
        let limits = self.from.running_limit().zip(self.to.running_limit());
        self.growth() > Millicores::ZERO || limits.is_some_and(|(from, to)| to > from)
    }

    pub fn describe(&self) -> String {
        let limit = self.to.limit().map_or("none".to_owned(), |limit| limit.to_string());
        format!("Its CPU request is {}, and its limit {limit}", self.to.request())
    }
}

/// What to do on a node.
#[derive(Debug, Default)]
pub struct Plan {
    /// Changes to limits, and then requests that fall.
    pub without_growth: Vec<Order>,
    /// At most one request grows, and only once those are done.
    pub growth: Option<Order>,
    /// Whether growth is held up by something that will soon pass.
    pub is_waiting: bool,
}

/// The size that a pod should have, and why; `None` while its tenant has no plan for it.
fn goal_of(state: &State, node: NodeId, uid: &str, pod: &PodSummary, sizes: &Sizes) -> Option<(PodCpu, Cause)> {
    let (id, no_limit) = (state.engine.pod_id(uid)?, state.engine.allocatable(node));
    let (tenant, ranges) = (state.tenants.enforcing(&pod.namespace), state.limit_ranges_in(&pod.namespace));
    let grant = tenant.map_or(Some(None), |tenant| tenant.pool.grant(uid).map(Some))?;
    let is_flexible = tenant.is_some_and(|it| it.pool.member(uid).is_some_and(|member| member.ceiling.is_some()));
    let has_class = pod.sized_by.as_ref().is_some_and(|class| state.classes.contains_key(class.as_str()));
    if state.has_autoscaler(pod) || !(has_class || tenant.is_some() || state.jobs.paces(pod)) {
        let written = sizes.applied.nearest(&pod.written, no_limit);
        let limit = grant.and_then(|it| it.limit).filter(|_| is_flexible || pod.holdings.limit.is_some());
        let (goal, shape) = (Goal { request: None, limit: limit.map(|it| it - pod.overhead) }, state.shape_of(pod)?);
        let held = limit.map(|_| written.at(goal, &shape, no_limit, ranges));
        let cause = if held.is_some() && written.request() == sizes.applied.request() {
            Cause::Shared
        } else {
            Cause::Restored
        };
        return Some((held.unwrap_or(written), cause));
    }
    let (shape, mut bounds) = (state.shape_of(pod)?, state.engine.bounds(id));
    let is_held = bounds.goal().limit.is_some();
    if let Some((tenant, grant)) = tenant.zip(grant) {
        bounds.allocation = grant.limit.filter(|_| is_flexible).map(|limit| limit - shape.excluded_headroom());
        // Only a class may take a request below what was written, and only while no reservation says otherwise.
        if !has_class || tenant.pool.budget.bound(Resource::CpuReservation).is_some() {
            (bounds.reservation, bounds.part) = (Some(grant.request), bounds.part.or(state.engine.last_part(id)));
        }
        // An init container's limit is no bound on the others.
        bounds.peak = shape.running_limit().map(|peak| peak + pod.overhead - shape.excluded_headroom());
    }
    let (goal, without_overhead) = (bounds.goal(), |amount: Option<Millicores>| amount.map(|it| it - pod.overhead));
    let own = Goal { request: without_overhead(goal.request), limit: without_overhead(goal.limit) };
    let cpu = sizes.applied.at(own, &shape, no_limit, ranges);
    let cause = match is_held {
        _ if bounds.need > Some(pod.held) && cpu.request() > sizes.applied.request() => Cause::Behind,
        _ if bounds.loan.is_some() => Cause::Spare,
        _ if limits(&cpu).eq(limits(&sizes.applied)) => Cause::Usage,
        false if bounds.allocation.is_some() => Cause::Shared,
        false => Cause::Released,
        true if state.engine.is_out_of_credit(id) => Cause::OutOfCredit,
        true => Cause::HeldBack,
    };
    (!cpu.is_guaranteed()).then_some((cpu, cause))
}

fn limits(cpu: &PodCpu) -> impl Iterator<Item = Option<Millicores>> {
    cpu.containers.iter().map(|container| container.cpu.limit)
}

pub fn for_node(state: &mut State, name: &str, setbacks: &Setbacks, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    let Some(node) = state.engine.node_id(name) else { return plan };
    for uid in state.residents.get(name).cloned().unwrap_or_default() {
        state.update_conduct(&uid);
    }
    state.engine.tend(node);
    let mut growing = Vec::new();
    for uid in state.residents.get(name).into_iter().flatten() {
        let Some(pod) = state.pods.get(uid).filter(|pod| pod.started.is_some()) else { continue };
        // A pod that keeps failing must not keep its tenant's capacity.
        let tenant = state.tenants.enforcing(&pod.namespace);
        if pod.stalled && (tenant.is_none() || pod.holdings.is_starting) {
            continue;
        }
        let Some(sizes) = pod.sizes.as_ref() else { continue };
        let Some((goal, cause)) = goal_of(state, node, uid, pod, sizes) else { continue };
        if tenant.zip(goal.running_limit()).is_some_and(|(it, limit)| !it.pool.has_room(uid, limit + pod.overhead)) {
            plan.is_waiting = true;
            continue;
        }
        let (namespace, name, from) = (pod.namespace.to_string(), pod.name.to_string(), PodCpu::clone(&sizes.applied));
        let to = from.without_growth(&goal).within_ratio(state.limit_ranges_in(&namespace));
        let first = Order { uid: uid.to_string(), namespace, name, to, from, cause };
        if first.to != first.from || sizes.asked != sizes.applied {
            plan.without_growth.extend(setbacks.allow(&first, now).then_some(first));
        } else if goal != first.from {
            growing.push(Order { to: goal, ..first });
        }
    }
    plan.without_growth.sort_by_key(|order| order.cause == Cause::Usage);
    growing.retain(|order| setbacks.allow(order, now));
    // The greatest shortfall is the most likely to hurt.
    let Some(order) = growing.into_iter().max_by_key(Order::growth).filter(|_| plan.without_growth.is_empty()) else {
        return plan;
    };
    let (spare, needed) = (state.engine.room_to_grow(node), order.growth().min(LEAST_STEP));
    let room = safe_room(state, name, node, now)
        .min(Millicores(state.engine.allocatable(node).0 / STEPS_PER_NODE).max(LEAST_STEP));
    plan.is_waiting |= room < needed && spare >= needed;
    if room >= needed {
        let to = if room >= order.growth() { order.to.clone() } else { order.from.grown(&order.to, room) };
        plan.growth = Some(Order { to, ..order });
    }
    plan
}

fn safe_room(state: &State, name: &str, node: NodeId, now: Timestamp) -> Millicores {
    let (free, spare) = (state.engine.unrequested(node), state.engine.room_to_grow(node));
    state.traffic.room_to_grow(name, free, now) - (free - spare)
}

/// Takes the room that an order needs of its node and its tenant, if that is still there, so that nothing else does.
pub fn claim_room(state: &mut State, name: &str, order: &Order, now: Timestamp) -> bool {
    let has_room = |node| safe_room(state, name, node, now) >= order.growth();
    let limit =
        order.to.running_limit().zip(state.pods.get(order.uid.as_str())).map(|(limit, pod)| limit + pod.overhead);
    let is_granted = state.engine.node_id(name).is_some_and(has_room)
        && state
            .tenants
            .enforced_pool_of(&order.namespace)
            .zip(limit)
            .is_none_or(|(pool, limit)| pool.claim(&order.uid, limit, now));
    if is_granted && order.growth() > Millicores::ZERO {
        state.claim(&order.uid, order.to.request());
    }
    is_granted
}

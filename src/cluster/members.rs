//! Pods as their tenants' pools know them: how far each can be resized, and what else bounds it.

use rustc_hash::FxHashMap;

use super::State;
use super::owners::Autoscaler;
use crate::api::{PodSummary, bytes};
use crate::engine::tenancy::{Member, Pool, Reach};
use crate::policy::packing::containers::PodCpu;
use crate::policy::packing::resizing::Goal;
use crate::policy::tenancy::{Amounts, Resource};
use crate::units::Millicores;

/// The limit that stands for none, until a pod has a node.
const LARGEST_POD: Millicores = Millicores(4_096_000);

impl State {
    /// Tells a pod's tenant of it, if it has one.
    pub fn seat(&mut self, uid: &str) {
        let Some(pod) = self.pods.get(uid).filter(|pod| self.tenants.name_for(&pod.namespace).is_some()) else {
            return;
        };
        let member = self.member_of(pod);
        if let Some(pool) = self.tenants.pool_of(&pod.namespace) {
            pool.set_member(uid, member);
        }
    }

    fn has_vpa(&self, pod: &PodSummary) -> bool {
        matches!(self.owners.autoscaler_of(pod), Some(Autoscaler::Vertical(_)))
    }

    /// Whether a pod that no admission has sized can be taken over as it runs.
    pub fn is_adoptable(&self, pod: &PodSummary) -> bool {
        let is_burstable = || pod.written.request() > Millicores::ZERO && !pod.written.is_guaranteed();
        let is_free = || self.owners.knows_all_above(pod) && !self.has_vpa(pod) && !pod.holdings.is_rigid;
        !pod.is_sized && pod.node.is_some() && is_burstable() && is_free() && self.owners.workload_of(pod).is_some()
    }

    /// How a pod's containers share its CPU, with those that its class excludes marked.
    pub fn shape_of(&self, pod: &PodSummary) -> Option<PodCpu> {
        let mut shape = PodCpu::clone(&pod.sizes.as_ref()?.admitted);
        if self.has_autoscaler(pod) && pod.sized_by.is_some() {
            return Some(PodCpu::clone(&pod.written));
        }
        if let Some(class) = pod.sized_by.as_ref().and_then(|class| self.classes.get(class.as_str())) {
            for (container, name) in shape.containers.iter_mut().zip(pod.container_names.iter()) {
                container.excluded |= class.object.spec.exclude_containers.iter().any(|excluded| name == excluded);
            }
        }
        // A tenant must limit a job's sidecars too.
        let job = pod.job.as_ref().filter(|_| pod.is_paced() && self.tenants.enforcing(&pod.namespace).is_none());
        Some(job.map(|job| shape.without_sidecars(job.workers)).unwrap_or(shape))
    }

    /// Whether a greater limit for a pod would reach this container.
    pub(super) fn can_relieve(&self, pod: &PodSummary, container: &str) -> bool {
        let Some((shape, sizes)) = self.shape_of(pod).zip(pod.sizes.as_ref()) else { return true };
        let at = pod.container_names.iter().position(|name| name == container);
        at.and_then(|at| shape.containers.get(at).zip(sizes.applied.containers.get(at))).is_none_or(|(most, now)| {
            let is_alone = shape.containers.iter().filter(|it| it.lasting && !it.excluded).count() == 1;
            !most.excluded && (is_alone || most.cpu.limit.is_none_or(|most| now.cpu.limit < Some(most)))
        })
    }

    /// What a pod is promised. One that is left as written and requests nothing has been promised nothing.
    fn reservation_of(&self, pod: &PodSummary) -> Millicores {
        match pod.is_sized {
            true if self.has_autoscaler(pod) => pod.written.request() + pod.overhead,
            true => pod.baseline,
            false => pod.request + pod.overhead,
        }
    }

    /// The least limit as a goal. It stays above the request where the two being equal would make the pod Guaranteed.
    fn least_goal(&self, pod: &PodSummary, shape: &PodCpu) -> Millicores {
        self.reservation_of(pod) - pod.overhead + Millicores(shape.memory_is_guaranteed.into())
    }

    /// A waiting pod's CPU with its first limit.
    pub fn at_first_limit(&self, pod: &PodSummary, limit: Millicores) -> Option<PodCpu> {
        let (shape, admitted) = (self.shape_of(pod)?, pod.sizes.as_ref()?.as_admitted());
        let (limit, ranges) = (limit - pod.overhead, self.limit_ranges_in(&pod.namespace));
        let at = |limit| {
            let goal = admitted.at(Goal { request: None, limit: Some(limit) }, &shape, LARGEST_POD, ranges);
            admitted.without_growth(&goal).within_ratio(ranges)
        };
        // A sidecar's share comes on top of a later init container's limit.
        let cpu = Some(at(limit - shape.excluded_headroom())).filter(|cpu| cpu.init_limit() <= limit);
        Some(cpu.unwrap_or_else(|| at(self.least_goal(pod, &shape))))
    }

    /// The least and the greatest limit that a pod can be given.
    fn range_of(&self, pod: &PodSummary) -> Option<(Millicores, Millicores)> {
        let shape = self.shape_of(pod).or_else(|| self.is_adoptable(pod).then(|| PodCpu::clone(&pod.written)))?;
        let ranges = self.limit_ranges_in(&pod.namespace);
        let at = |limit| shape.at(Goal { request: None, limit: Some(limit) }, &shape, LARGEST_POD, ranges);
        let (least, most) = (at(self.least_goal(pod, &shape)), at(LARGEST_POD).running_limit()?);
        let while_initializing =
            if pod.holdings.init_limit > Millicores::ZERO { least.init_limit() } else { Millicores::ZERO };
        Some((least.running_limit()?.max(while_initializing), most.min(ranges.pod.max.unwrap_or(Millicores::MAX))))
    }

    fn member_of(&self, pod: &PodSummary) -> Member {
        let (holdings, is_placed, reservation) = (pod.holdings, pod.node.is_some(), self.reservation_of(pod));
        let range = self.range_of(pod).filter(|_| !(self.has_vpa(pod) || is_placed && holdings.is_starting));
        let limit = holdings.limit.map(|limit| limit + pod.overhead);
        let least_limit = range.map_or(limit.unwrap_or_default().max(reservation), |(least, _)| least + pod.overhead);
        Member {
            namespace: pod.namespace.to_string(),
            shares: holdings.shares.unwrap_or_default(),
            priority: holdings.priority,
            least: Amounts::each(|resource| match resource {
                Resource::CpuReservation => reservation.0.into(),
                Resource::CpuLimit => least_limit.0.into(),
                Resource::MemoryReservation => bytes(pod.memory),
                Resource::MemoryLimit => holdings.memory_limit,
            }),
            ceiling: range.map(|(_, most)| most + pod.overhead),
            limit,
            request: pod.held,
            is_placed,
            started: pod.started,
            ends: holdings.ends,
        }
    }

    /// What bounds each of a pool's pods, apart from its tenant.
    pub fn reaches(&self, pool: &Pool) -> Vec<Reach> {
        // The extender never hears of a pod that fits no node, and its siblings' parts of the reservation may be why.
        let unplaced = pool.unplaced().filter(|uid| pool.covers(uid)).filter_map(|uid| self.pods.get(uid.as_str()));
        let needed = unplaced.filter(|pod| pod.holdings.lacks_cpu).map(|pod| pod.held).max().unwrap_or_default();
        let (engine, mut rooms) = (&self.engine, FxHashMap::default());
        let mut reach = |uid: &str| {
            let (pod, bounds) = (self.pods.get(uid)?, engine.bounds(engine.pod_id(uid)?));
            let node = engine.node_id(pod.node.as_ref()?).filter(|it| engine.allocatable(*it).0 > 0)?;
            let held = bounds.goal().limit.and_then(|held| Some(held + self.shape_of(pod)?.excluded_headroom()));
            let (room, free) =
                *rooms.entry(node).or_insert_with(|| (engine.room_to_grow(node), engine.unrequested(node)));
            let request =
                (pod.held + room).min(pod.held + free - needed).min(bounds.most_request.unwrap_or(Millicores::MAX));
            Some(Reach {
                limit: held.unwrap_or(Millicores::MAX).min(engine.allocatable(node)),
                request: if self.has_autoscaler(pod) { Millicores::ZERO } else { request },
                idle: engine.idle(node),
            })
        };
        pool.reaches(|uid| reach(uid).unwrap_or(Reach::ANY))
    }
}

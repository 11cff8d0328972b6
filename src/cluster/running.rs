//! What the state knows about resizing running pods: how far each may go, and the room that is being taken or freed.

use super::State;
use crate::api::{Mode, PodSummary};
use crate::engine::Conduct;
use crate::policy::tenancy::Resource;
use crate::units::{Millicores, Timestamp};

impl State {
    /// Whether an HPA or a VPA would be misled by a change to a pod's request.
    pub fn has_autoscaler(&self, pod: &PodSummary) -> bool {
        self.owners.autoscaler_of(pod).is_some()
    }

    /// Whether a quota counts a namespace's CPU requests.
    pub fn has_request_quota(&self, namespace: &str) -> bool {
        self.quota_in(namespace).requests
    }

    /// The request at which a quota or a queue has counted a pod, if either has.
    pub fn most_request_of(&self, pod: &PodSummary) -> Option<Millicores> {
        // A job's need is held to what its template allowed for under a quota.
        let is_counted = pod.sizes.as_ref()?.is_queued || (self.has_request_quota(&pod.namespace) && !pod.is_paced());
        is_counted.then(|| pod.written.request() + pod.overhead)
    }

    /// A tenant that has bought a reservation lets a job grow only within its part of that.
    fn most_need_of(&self, uid: &str, pod: &PodSummary) -> Millicores {
        let pool = self.tenants.enforcing(&pod.namespace).map(|tenant| &tenant.pool);
        let bounded = pool.filter(|pool| pool.budget.bound(Resource::CpuReservation).is_some());
        bounded.map_or(Millicores::MAX, |pool| pool.grant(uid).map_or(Millicores::ZERO, |grant| grant.request))
    }

    /// Tells the engine how a pod may be treated, which also depends on the objects around it.
    pub fn update_conduct(&mut self, uid: &str) {
        let Some((pod, id)) = self.pods.get(uid).zip(self.engine.pod_id(uid)) else { return };
        let class = pod.sized_by.as_ref().and_then(|class| self.classes.get(class.as_str()));
        let has_tenant = || self.tenants.enforcing(&pod.namespace).is_some();
        let is_enforced = class.map_or_else(has_tenant, |class| class.object.spec.mode == Mode::Enforce);
        let sizes = pod.sizes.as_ref().filter(|_| is_enforced && !self.has_autoscaler(pod));
        let most_request = self.most_request_of(pod);
        // Until its controller has spoken, a job keeps the request that it has.
        let need = self.jobs.course_of(pod).and_then(|course| course.need).map(|need| need + pod.beside_its_work());
        let is_paced = self.jobs.paces(pod) && pod.sizes.is_some() && !self.has_autoscaler(pod);
        let need = is_paced.then(|| need.unwrap_or(pod.held).min(self.most_need_of(uid, pod)).max(pod.baseline));
        let conduct = Conduct { is_resizable: sizes.is_some(), most_request, ready_since: pod.ready_since, need };
        self.engine.set_conduct(id, conduct);
    }

    /// Counts a pod at a request that it is about to be given.
    pub fn claim(&mut self, uid: &str, request: Millicores) {
        let Some((pod, id)) = self.pods.get(uid).zip(self.engine.pod_id(uid)) else { return };
        self.claims.insert(uid.to_owned(), request + pod.overhead);
        self.engine.set_request(id, request + pod.overhead);
    }

    /// Counts it as the watch shows it again.
    pub fn forget_claim(&mut self, uid: &str) {
        if let Some((pod, id)) = self.claims.remove(uid).and(self.pods.get(uid)).zip(self.engine.pod_id(uid)) {
            self.engine.set_request(id, pod.held);
        }
    }

    /// The same for every pod, once no resize is under way.
    pub fn forget_claims(&mut self) {
        self.claims.keys().cloned().collect::<Vec<_>>().iter().for_each(|uid| self.forget_claim(uid));
    }

    pub(super) fn note_freed_room(&mut self, uid: &str, pod: Option<&PodSummary>, now: Timestamp) {
        let shrunk = self.pods.get(uid).filter(|earlier| pod.is_none_or(|pod| pod.held < earlier.held));
        if let Some(node) = shrunk.and_then(|earlier| earlier.node.as_ref()) {
            self.traffic.note_freed(node, now);
        }
    }
}

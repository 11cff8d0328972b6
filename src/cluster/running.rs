//! What the state knows about resizing running pods: how far each may go, and the room that is being taken or freed.

use super::State;
use crate::api::{Mode, PodSummary};
use crate::engine::Conduct;
use crate::units::{Millicores, Timestamp};

impl State {
    /// Whether an HPA or a VPA would be misled by a change to a pod's request.
    pub fn has_autoscaler(&self, pod: &PodSummary) -> bool {
        self.owners.autoscaler_of(pod).is_some()
    }

    /// The request at which a quota or a queue has counted a pod, if either has.
    pub fn most_request_of(&self, pod: &PodSummary) -> Option<Millicores> {
        let is_counted = pod.sizes.as_ref()?.is_queued || self.quota_in(&pod.namespace).requests;
        is_counted.then(|| pod.written.request() + pod.overhead)
    }

    /// Tells the engine how a pod may be treated, which also depends on the objects around it.
    pub fn update_conduct(&mut self, uid: &str) {
        let Some((pod, id)) = self.pods.get(uid).zip(self.engine.pod_id(uid)) else { return };
        let class = pod.sized_by.as_ref().and_then(|class| self.classes.get(class));
        let has_tenant = || self.tenants.enforcing(&pod.namespace).is_some();
        let is_enforced = class.map_or_else(has_tenant, |class| class.object.spec.mode == Mode::Enforce);
        let sizes = pod.sizes.as_ref().filter(|_| is_enforced && !self.has_autoscaler(pod));
        let most_request = self.most_request_of(pod);
        self.engine
            .set_conduct(id, Conduct { is_resizable: sizes.is_some(), most_request, ready_since: pod.ready_since });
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

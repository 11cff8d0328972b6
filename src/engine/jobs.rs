//! CPU for jobs with deadlines: the room that a node has for them, and the spare CPU that it lends them.
//!
//! A job counts towards its node's risk at its request. What it borrows lies above the node's busy level, and is taken
//! back when that or the node's usage rises.

use super::{Engine, NodeId, PodId};
use crate::units::Millicores;

/// Jobs fill a node no further than this, so that it is never seen as overloaded for their sake.
const FULL: f32 = 0.9;

impl Engine {
    /// What a node's jobs may have beyond their requests; `None` if no pod there was promised a risk.
    ///
    /// Their history would not show a request that has just grown, so they count at their whole requests.
    fn room_within_budget(&mut self, id: NodeId) -> Option<Millicores> {
        let (level, size) =
            self.view(id).filter(|it| it.budget.is_some()).map(|it| (it.outlook.busy_level(), it.size))?;
        let node = &self.nodes[id];
        let jobs: Vec<PodId> = node.pods.iter().copied().filter(|pod| self.pods[*pod].conduct.need.is_some()).collect();
        let of_others = if jobs.is_empty() { level } else { self.build_view(id, &jobs, None)?.outlook.busy_level() };
        let room = Millicores((FULL * size.capacity.usage() - of_others) as u32);
        let requested = jobs.iter().map(|pod| self.pods[*pod].facts.request).sum();
        Some(if node.heat.is_closed() { Millicores::ZERO } else { room - requested })
    }

    /// What one more job may request on a node.
    pub fn room_for_jobs(&mut self, node: NodeId) -> Millicores {
        self.unrequested(node).min(self.room_within_budget(node).unwrap_or(Millicores::MAX))
    }

    /// Gives each of a node's jobs what it needs as far as the risk allows, and an equal part of what is then spare.
    pub(super) fn lend_to_jobs(&mut self, id: NodeId) {
        let needs = |pod: &PodId| Some((*pod, self.pods[*pod].conduct.need?));
        let jobs: Vec<(PodId, Millicores)> = self.nodes[id].pods.iter().filter_map(needs).collect();
        self.nodes[id].has_new_needs = false;
        if jobs.is_empty() {
            return;
        }
        let mut room = self.room_within_budget(id).unwrap_or(Millicores::MAX);
        let mut idle =
            self.idle(id).zip(self.nodes[id].size).map(|(idle, size)| idle - (1.0 - FULL) * size.capacity.usage());
        let mut requests = Vec::new();
        for (pod, need) in &jobs {
            let pod = &self.pods[*pod];
            let growth = (*need - pod.facts.request).min(room);
            let request = pod.facts.request + growth;
            room = room - growth;
            // Before its first reading, whatever it uses counts as someone else's.
            idle = idle.map(|idle| idle + pod.usage.unwrap_or(0.0) - request.usage());
            requests.push(request);
        }
        let spare = Millicores(Millicores(idle.unwrap_or(0.0) as u32).min(room).0 / jobs.len() as u32);
        for ((pod, need), request) in jobs.into_iter().zip(requests) {
            // A limit equal to the request could make the pod Guaranteed.
            let (pod, limit) = (&mut self.pods[pod], request + spare.max(Millicores(1)));
            let kept = pod.loan.map(|loan| loan.limit).filter(|kept| *kept > request && !limit.differs_from(*kept));
            pod.loan = Some(Loan { request: request.min(need), limit: kept.unwrap_or(limit) });
        }
    }
}

/// What a job should have.
#[derive(Debug, Clone, Copy)]
pub(super) struct Loan {
    pub request: Millicores,
    pub limit: Millicores,
}

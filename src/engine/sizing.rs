//! What pods should request.

use super::{Engine, NodeId, PodFacts, PodId};
use crate::policy::packing::requests::{self, Resizable};
use crate::units::Millicores;

impl Engine {
    /// What a new pod is expected to add to a node's busy periods; `None` with under an hour of history.
    pub fn expected_usage(&self, pod: &PodFacts) -> Option<Millicores> {
        requests::at_admission(&self.demand_of(pod), &self.fleet_busy_slots)
    }

    /// The request changes that would bring a node's sum close to its busy level, in the order to make them.
    ///
    /// Nothing changes on a node without fresh data.
    pub fn resizes(&mut self, node: NodeId) -> Vec<(PodId, Millicores)> {
        self.view(node);
        let Some((node, view)) = self.nodes.get(node).and_then(|node| Some((node, node.view.as_ref()?))) else {
            return Vec::new();
        };
        let resizable = |id: &PodId| {
            let pod = Some(&self.pods[*id]).filter(|pod| pod.facts.managed && view.outlook.is_fresh())?;
            let bounds = self.terms_of(&pod.facts).min_request..=pod.facts.limit.unwrap_or(Millicores::MAX);
            Some((*id, Resizable { demand: self.demand_of_resident(pod)?, request: pod.facts.request, bounds }))
        };
        let (ids, pods): (Vec<_>, Vec<_>) = node.pods.iter().filter_map(resizable).unzip();
        let changes = requests::resizes(&view.outlook, &pods, self.weights, view.unrequested);
        changes.into_iter().map(|(position, request)| (ids[position], request)).collect()
    }

    /// Reports that a pod's request has changed.
    pub fn set_request(&mut self, pod: PodId, request: Millicores) {
        let Some(pod) = self.pods.get_mut(pod) else { return };
        let earlier = std::mem::replace(&mut pod.facts.request, request);
        if let Some(view) = pod.node.and_then(|node| self.nodes[node].view.as_mut()) {
            view.unrequested = view.unrequested + earlier - request;
        }
    }
}

//! Pods and nodes as the risk models see them. A node's view is cached until something on the node changes.

use super::state::{Node, Pod, PoolKey};
use super::{ClassTerms, Engine, NodeId, NodeSize, PodFacts, PodId};
use crate::policy::packing::audible::Server;
use crate::policy::packing::{Alignment, Demand, Family, History, Model, Outlook, PodSize};
use crate::units::{ArcStr, Millicores, Risk};

/// From this many pods on, adding up a node's histories again for every pod that comes or goes takes most of the time.
const MANY_PODS: usize = 10_000;

pub(super) struct View {
    pub size: NodeSize,
    pub outlook: Outlook,
    /// Present when Audible decides, which it can only do with fresh data.
    pub server: Option<Server>,
    /// The strictest risk among the managed pods here.
    pub budget: Option<Risk>,
    /// Whether the node is overloaded at this moment or holds pods back, whatever its history says.
    pub saturated: bool,
    /// Whether any pod here is more than system load.
    pub occupied: bool,
    /// Allocatable CPU less all requests.
    pub unrequested: Millicores,
}

/// The costly parts of a view, which can outlive it.
pub(super) struct Sums {
    series: Vec<f32>,
    budget: Option<Risk>,
}

impl Engine {
    pub(super) fn terms_of(&self, facts: &PodFacts) -> ClassTerms {
        facts.class.as_deref().and_then(|class| self.classes.get(class)).copied().unwrap_or_default()
    }

    pub(super) fn size_of(&self, facts: &PodFacts) -> PodSize {
        // A limit beyond every node is no more room to surprise in than the largest node.
        let reachable = |limit: Millicores| limit.min(self.largest_node.max(facts.baseline)).usage();
        PodSize { baseline: facts.baseline.usage(), limit: facts.limit.map(reachable) }
    }

    pub(super) fn pool_of(&self, class: &Option<ArcStr>, size: PodSize) -> PoolKey {
        let by_size = self.settings.model == Model::Audible;
        let exact = by_size.then(|| (size.baseline as u32, size.limit.map(|limit| limit as u32)));
        PoolKey { class: class.clone(), limited: size.limit.is_some(), size: exact }
    }

    /// The demand of a pod that may not have been reported yet.
    pub(super) fn demand_of(&self, facts: &PodFacts) -> Demand<'_> {
        let workload =
            facts.workload.as_ref().and_then(|key| self.workload_ids.get(key)).map(|id| &self.workloads[*id]);
        let (family, history) =
            workload.map_or_else(|| (Family::of(facts.owner()), &self.no_history), |it| (it.family, &it.history));
        self.demand(facts, family, history, 1.0)
    }

    /// The demand of a known pod; `None` if it is system load.
    pub(super) fn demand_of_resident(&self, pod: &Pod) -> Option<Demand<'_>> {
        let workload = &self.workloads[pod.workload?];
        let demand = self.demand(&pod.facts, workload.family, &workload.history, pod.scale.factor());
        Some(Demand { size: pod.within_credit(demand.size), ..demand })
    }

    fn demand<'a>(&'a self, facts: &PodFacts, family: Family, history: &'a History, scale: f32) -> Demand<'a> {
        let timescale = self.settings.scale;
        let shift = match history.alignment() {
            Alignment::Clock => 0,
            Alignment::Age => timescale.index_of(timescale.slot_at(facts.started.unwrap_or(self.now))),
        };
        let size = self.size_of(facts);
        let needs_class = history.newness() > 0.0 || self.settings.model == Model::Audible;
        let class = needs_class.then(|| self.class_shapes.get(&self.pool_of(&facts.class, size))).flatten();
        Demand { family, history, size, scale, shift, class }
    }

    /// A node's own load. Its baseline is what is reserved for the system and what the system's pods request.
    fn system_demand(&self, node: &Node, size: NodeSize) -> Demand<'_> {
        let system_pods = node.pods.iter().map(|pod| &self.pods[*pod]).filter(|pod| pod.workload.is_none());
        let baseline = size.capacity - size.allocatable + system_pods.map(|pod| pod.facts.request).sum();
        let system = &self.workloads[node.system];
        let size = PodSize { baseline: baseline.usage(), limit: None };
        Demand { family: system.family, history: &system.history, size, scale: 1.0, shift: 0, class: None }
    }

    pub(super) fn is_fresh(&self, node: &Node) -> bool {
        node.reported.is_some_and(|at| self.now.since(at) <= self.settings.stale_after)
    }

    /// Drops a node's view because a pod comes or goes. In a large cluster its sums are adjusted and kept, and so are off
    /// by that pod's drift until the hourly rebuild.
    pub(super) fn note_move(&mut self, id: NodeId, pod: PodId, arrives: bool) {
        let node = &mut self.nodes[id];
        let of_view = node.view.take().filter(|view| view.outlook.is_fresh());
        let of_view = of_view.map(|view| Sums { budget: view.budget, series: view.outlook.into_series() });
        let kept = node.sums.take().or(of_view).filter(|_| self.pods.len() >= MANY_PODS);
        self.nodes[id].sums = kept.and_then(|Sums { mut series, budget }| {
            let (demand, own) = (self.demand_of_resident(&self.pods[pod])?, self.budget_of(&self.pods[pod]));
            if arrives {
                demand.add_to(&mut series, true);
                return Some(Sums { series, budget: budget.into_iter().chain(own).reduce(Risk::strictest) });
            }
            demand.take_from(&mut series);
            let is_shared =
                || self.nodes[id].pods.iter().any(|it| *it != pod && self.budget_of(&self.pods[*it]) == own);
            (own != budget || is_shared()).then_some(Sums { series, budget })
        });
    }

    fn budget_of(&self, pod: &Pod) -> Option<Risk> {
        pod.facts.managed.then(|| self.terms_of(&pod.facts).risk)
    }

    /// Works out a node's view as it would be without some of its pods, whose `sums` may be known.
    pub(super) fn build_view(&self, id: NodeId, without: &[PodId], sums: Option<Sums>) -> Option<View> {
        let node = self.nodes.get(id)?;
        let size = node.size?;
        let pods = || node.pods.iter().filter(|pod| !without.contains(pod)).map(|pod| &self.pods[*pod]);
        let strictest = || pods().filter_map(|pod| self.budget_of(pod)).reduce(Risk::strictest);
        let budget = sums.as_ref().map_or_else(strictest, |sums| sums.budget);
        let mut demands = Vec::with_capacity(1 + node.pods.len());
        demands.push(self.system_demand(node, size));
        demands.extend(pods().filter_map(|pod| self.demand_of_resident(pod)));

        let (capacity, fresh) = (size.capacity.usage(), self.is_fresh(node));
        let server = (fresh && self.settings.model == Model::Audible).then(|| {
            let measured_until = node.last_day.iter().next_back().map(|(slot, _)| slot);
            let unmeasured =
                pods().filter(|pod| measured_until.is_none_or(|slot| pod.first_slot(self.settings.scale) > slot));
            let unmeasured: Vec<_> = unmeasured.filter_map(|pod| self.demand_of_resident(pod)).collect();
            Server::new(node.last_day.iter().map(|(_, usage)| usage).collect(), &unmeasured, capacity)
        });
        Some(View {
            size,
            outlook: match (sums.filter(|_| fresh), budget.unwrap_or(Risk::DEFAULT)) {
                (Some(Sums { series, .. }), risk) => {
                    Outlook::with_series(series, &demands, capacity, fresh, self.weights, risk)
                }
                (None, risk) => Outlook::new(&demands, capacity, fresh, self.weights, risk),
            },
            server,
            budget,
            saturated: fresh && node.heat.is_closed() && without.is_empty(),
            occupied: demands.len() > 1,
            unrequested: size.allocatable - pods().map(|pod| pod.facts.request).sum(),
        })
    }

    /// A node's view, brought up to date; `None` for a node that is not known.
    pub(super) fn view(&mut self, id: NodeId) -> Option<&View> {
        let node = self.nodes.get(id)?;
        if node.view.as_ref().is_none_or(|view| view.outlook.is_fresh() != self.is_fresh(node)) {
            let sums = self.nodes[id].sums.take();
            self.nodes[id].view = self.build_view(id, &[], sums);
        }
        self.nodes[id].view.as_ref()
    }
}

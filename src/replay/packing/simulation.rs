//! The cluster that a policy works in: what the scheduler, the kubelets and a node autoscaler would do.

use super::score::{Load, Tally};
use super::trace::Follower;
use super::{Decisions, Placer, Score, Settings, Trace, TracedPod};
use crate::units::{Millicores, Timestamp};

/// Up to this many nodes, a pod is offered all that it fits.
const SMALL_FLEET: usize = 256;
/// In a larger fleet it is offered this many at a time, in turn, so that a replay's time grows only with its pods.
const NODES_PER_TURN: usize = 64;

struct Running<'a> {
    traced: &'a TracedPod,
    /// Its position in the trace.
    row: usize,
    node: usize,
    request: Millicores,
}

/// What each step needs of a pod. Its node holds it, so that a step reads memory in order.
struct Resident {
    pod: usize,
    follower: Follower,
    /// Stands in for a missing sample, which is never zero.
    last_demand: f64,
}

#[derive(Default)]
struct Node {
    pods: Vec<Resident>,
    requested: Millicores,
    memory: u64,
}

struct Cluster<'a> {
    trace: &'a Trace,
    settings: Settings,
    placer: &'a mut dyn Placer,
    pods: Vec<Running<'a>>,
    nodes: Vec<Node>,
    live_nodes: Vec<usize>,
    /// Where among those the last turn ended.
    turn: usize,
    decisions: Decisions,
    tally: Tally,
}

pub(super) fn run(
    trace: &Trace,
    settings: Settings,
    placer: &mut dyn Placer,
    mut progress: impl FnMut(),
) -> (Decisions, Score) {
    let steps = trace.usage.len();
    let (mut arrivals, mut departures) = (vec![Vec::new(); steps + 1], vec![Vec::new(); steps + 1]);
    for (row, pod) in trace.pods.iter().enumerate() {
        arrivals[pod.steps.start].push(row);
    }
    let mut cluster = Cluster {
        trace,
        settings,
        turn: 0,
        placer,
        pods: Vec::new(),
        nodes: Vec::new(),
        live_nodes: Vec::new(),
        decisions: Decisions { nodes: vec![0; trace.pods.len()], requests: Vec::new() },
        tally: Tally::new(trace, settings),
    };
    let hour = ((3600.0 / trace.step.as_secs_f64()) as usize).max(1);
    for (step, rows) in arrivals.into_iter().enumerate() {
        cluster.placer.advance(Timestamp::default() + trace.step * step as u32);
        departures[step].drain(..).for_each(|pod| cluster.depart(pod));
        if step < steps {
            cluster.resize(step, |node| (step + node).is_multiple_of(hour));
        }
        for row in rows {
            let pod = cluster.arrive(row, step);
            departures[trace.pods[row].steps.end].push(pod);
        }
        // Those that end within the step in which they start.
        departures[step].drain(..).for_each(|pod| cluster.depart(pod));
        if step < steps {
            cluster.use_cpu(step);
            progress();
        }
    }
    let resizes = cluster.decisions.requests.len() - trace.pods.len();
    (cluster.decisions, cluster.tally.score(resizes))
}

impl Cluster<'_> {
    fn find_node(&mut self, pod: usize, traced: &TracedPod, request: Millicores) -> Option<usize> {
        let (size, nodes, fleet) = (self.settings.node, &self.nodes, self.live_nodes.len());
        let fits = |node: &Node| {
            node.pods.len() < size.pods as usize
                && node.requested + request <= size.cpu
                && size.memory.is_none_or(|most| node.memory + u64::from(traced.arrival.memory) <= most.into())
        };
        let (first, per_turn) = if fleet <= SMALL_FLEET { (0, fleet) } else { (self.turn % fleet, NODES_PER_TURN) };
        let mut fitting = (first..fleet).chain(0..first).filter(|at| fits(&nodes[self.live_nodes[*at]]));
        let mut offered = Vec::new();
        loop {
            let refused = offered.len();
            for at in fitting.by_ref().take(per_turn) {
                offered.push(self.live_nodes[at]);
                self.turn = at + 1;
            }
            let chosen = match &offered[refused..] {
                [] => break,
                turn if self.settings.packs(&traced.arrival) => self.placer.choose(pod, turn),
                turn => turn.iter().copied().min_by_key(|node| nodes[*node].requested),
            };
            if chosen.is_some() {
                return chosen;
            }
        }
        self.placer.note_refusal(&offered);
        None
    }

    fn arrive(&mut self, row: usize, step: usize) -> usize {
        let (pod, traced) = (self.pods.len(), &self.trace.pods[row]);
        let request = self.placer.admit(&traced.arrival).min(self.settings.node.cpu);
        let node = self.find_node(pod, traced, request).unwrap_or_else(|| {
            self.placer.add_node(self.nodes.len());
            self.live_nodes.push(self.nodes.len());
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        });
        self.placer.place(pod, node);
        self.nodes[node].memory += u64::from(traced.arrival.memory);
        self.decisions.nodes[row] = node;
        let last_demand = traced.arrival.request.unwrap_or(request).0.into();
        self.nodes[node].pods.push(Resident { pod, follower: traced.follower(), last_demand });
        self.pods.push(Running { traced, row, node, request: Millicores::ZERO });
        self.set_request(pod, request, step);
        pod
    }

    fn set_request(&mut self, pod: usize, request: Millicores, step: usize) {
        let pod = &mut self.pods[pod];
        let node = &mut self.nodes[pod.node];
        node.requested = node.requested - std::mem::replace(&mut pod.request, request) + request;
        self.decisions.requests.push((step, pod.row, request));
    }

    fn depart(&mut self, pod: usize) {
        let Running { node: number, request, traced, .. } = self.pods[pod];
        let node = &mut self.nodes[number];
        node.pods.retain(|resident| resident.pod != pod);
        node.requested = node.requested - request;
        node.memory -= u64::from(traced.arrival.memory);
        self.placer.remove_pod(pod, number);
        if node.pods.is_empty() {
            self.live_nodes.retain(|live| *live != number);
            self.placer.remove_node(number);
        }
    }

    fn resize(&mut self, step: usize, is_due: impl Fn(usize) -> bool) {
        for node in self.live_nodes.clone().into_iter().filter(|node| is_due(*node)) {
            if let Some((level, risk)) = self.placer.outlook(node) {
                self.tally.review(step, node, self.nodes[node].requested, level, risk);
            }
            for (pod, request) in self.placer.resize(node) {
                self.set_request(pod, request, step);
            }
        }
    }

    /// Runs every node for one step. The policy sees usage only up to capacity, shared in proportion.
    fn use_cpu(&mut self, step: usize) {
        let mut seen = Vec::new();
        for &number in &self.live_nodes {
            let node = &mut self.nodes[number];
            let mut demand = 0.0;
            seen.clear();
            for pod in &mut node.pods {
                if let Some(sample) = pod.follower.demand(&self.trace.usage[step]) {
                    pod.last_demand = sample;
                    seen.push((pod.pod, sample as f32));
                }
                demand += pod.last_demand;
            }
            let served = (f64::from(self.settings.node.cpu.0) / demand).min(1.0) as f32;
            seen.iter_mut().for_each(|(_, usage)| *usage *= served);
            if !seen.is_empty() {
                self.placer.observe(number, &seen);
            } else if !self.trace.nodes.is_empty() {
                // A gap in a recording is its server's. The operator reads the kubelets itself.
                self.placer.note_answer(number);
            }
            self.tally.add(
                step,
                number,
                Load { demand, requested: node.requested, memory: node.memory, pods: node.pods.len() },
            );
        }
    }
}

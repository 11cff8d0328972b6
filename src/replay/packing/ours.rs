//! The operator's engine as a replay policy, called as the webhook, the extender and the scraper call it.

use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::FxBuildHasher;
use slotmap::SecondaryMap;

use super::{Arrival, Placer, Settings, timescale};
use crate::engine::launch::{Fetch, Need, Needs};
use crate::engine::{self, Aim, ClassTerms, Engine, NodeId, NodeSize, PodFacts, PodId, WorkloadKey};
use crate::policy::launch::ImageName;
use crate::policy::packing::Model;
use crate::policy::packing::containers::{ClassSize, Container, Cpu, LimitRanges, PodCpu};
use crate::units::{Millicores, Timestamp};

/// Every pod is in one class, which keeps each pod's own size.
const CLASS: &str = "replay";

pub(super) struct Ours {
    engine: Engine,
    node_size: NodeSize,
    class: ClassSize,
    nodes: Vec<NodeId>,
    pods: Vec<PodId>,
    pod_numbers: SecondaryMap<PodId, usize>,
    samples: Vec<(PodId, f32)>,
    settings: Settings,
}

impl Ours {
    pub fn new(model: Model, settings: Settings, step: Duration) -> Self {
        let timing = engine::Settings { scale: timescale(step), model, stale_after: step, reservation_lifetime: step };
        let terms = ClassTerms { risk: settings.risk, ..ClassTerms::default() };
        let mut engine = Engine::new(timing, Timestamp::default());
        engine.set_class(CLASS, Some(terms));
        Self {
            engine,
            node_size: NodeSize { capacity: settings.node.cpu, allocatable: settings.node.cpu },
            class: ClassSize { baseline: None, peak: None, min_request: terms.min_request },
            nodes: Vec::new(),
            pods: Vec::new(),
            pod_numbers: SecondaryMap::new(),
            samples: Vec::new(),
            settings,
        }
    }

    fn needs(&self, pod: &PodFacts, fetch: Fetch) -> Needs {
        let name = self
            .settings
            .image_bytes
            .and_then(|_| ImageName::parse(&format!("{:x}", FxBuildHasher.hash_one(pod.owner()))));
        Needs {
            images: Vec::from_iter(name.map(|name| Need { name, is_always_pulled: false, fetch })),
            ..Needs::default()
        }
    }
}

impl Placer for Ours {
    fn advance(&mut self, now: Timestamp) {
        self.engine.advance(now);
    }

    fn add_node(&mut self, node: usize) {
        let id = self.engine.set_node(&node.to_string(), self.node_size);
        // A live operator scrapes a node within seconds of its joining.
        self.engine.observe_arrival(id);
        self.nodes.push(id);
    }

    fn remove_node(&mut self, node: usize) {
        self.engine.remove_node(&node.to_string());
    }

    fn admit(&mut self, pod: &Arrival) -> Millicores {
        let cpu = Cpu { request: pod.request, limit: pod.limit };
        let written =
            PodCpu { containers: vec![Container { lasting: true, excluded: false, cpu }], ..PodCpu::default() };
        let (workload, managed) = (WorkloadKey::named(&pod.workload, &pod.name), self.settings.packs(pod));
        let mut facts = PodFacts {
            started: workload.is_job().then(|| self.engine.now()),
            workload: Some(workload),
            class: managed.then(|| arcstr::literal!(CLASS)),
            managed,
            baseline: written.baseline(self.class),
            request: written.request(),
            limit: pod.limit,
        };
        let sized = written.sized(self.class, self.engine.expected_usage(&facts), LimitRanges::default());
        let request = sized.filter(|_| managed).unwrap_or(written).request().min(self.node_size.allocatable);
        facts.request = request;
        let id = self.engine.set_pod(&self.pods.len().to_string(), facts, None);
        self.pod_numbers.insert(id, self.pods.len());
        self.pods.push(id);
        request
    }

    fn choose(&mut self, pod: usize, candidates: &[usize]) -> Option<usize> {
        let facts = self.engine.pod_facts(self.pods[pod])?.clone();
        let ids = |nodes: &[usize]| nodes.iter().map(|node| self.nodes[*node]).collect::<Vec<_>>();
        let judged = candidates.iter().zip(self.engine.filter(&facts, &ids(candidates)));
        let accepted: Vec<usize> = judged.filter(|(_, node)| node.refusal.is_none()).map(|(node, _)| *node).collect();
        accepted.first()?;
        let (needs, aim) = (self.needs(&facts, Fetch::Pending), Aim::Packing { may_grow_to: None });
        let scores = self.engine.prioritize(&facts, &needs, aim, &ids(&accepted));
        accepted.into_iter().zip(scores).max_by_key(|(_, score)| *score).map(|(node, _)| node)
    }

    fn note_refusal(&mut self, candidates: &[usize]) {
        self.engine.note_crowding(&Vec::from_iter(candidates.iter().map(|node| self.nodes[*node])));
    }

    fn place(&mut self, pod: usize, node: usize) {
        if let Some(facts) = self.engine.pod_facts(self.pods[pod]).cloned() {
            // A pull is over within a step.
            let (needs, now) = (self.needs(&facts, Fetch::Done), self.engine.now());
            let id = self.engine.set_pod(&pod.to_string(), facts, Some(&node.to_string()));
            for (need, bytes) in needs.images.iter().zip(self.settings.image_bytes) {
                self.engine.launches.note_lacking(self.nodes[node], &need.name, bytes, now);
                self.engine.set_needs(id, &needs);
            }
        }
    }

    fn remove_pod(&mut self, pod: usize, _node: usize) {
        self.engine.remove_pod(&pod.to_string());
    }

    fn observe(&mut self, node: usize, pods: &[(usize, f32)]) {
        self.samples.clear();
        self.samples.extend(pods.iter().map(|(pod, usage)| (self.pods[*pod], *usage)));
        self.engine.observe(self.nodes[node], pods.iter().map(|(_, usage)| usage).sum(), &self.samples);
    }

    fn note_answer(&mut self, node: usize) {
        self.engine.observe_arrival(self.nodes[node]);
    }

    fn outlook(&mut self, node: usize) -> Option<(f32, f32)> {
        self.engine.busy_level(self.nodes[node]).zip(self.engine.risk(self.nodes[node]))
    }

    fn resize(&mut self, node: usize) -> Vec<(usize, Millicores)> {
        let changes = self.engine.resizes(self.nodes[node]);
        changes.iter().for_each(|(pod, request)| self.engine.set_request(*pod, *request));
        changes.into_iter().map(|(pod, request)| (self.pod_numbers[pod], request)).collect()
    }
}

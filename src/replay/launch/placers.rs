//! The policies. Plimsoll's learn of a pull only when it has ended, as from a kubelet's Event.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use slotmap::SlotMap;

use super::{Node, Outcome, PODS_PER_NODE, Policy, Settings, Trace};
use crate::engine::launch::{Applicant, Fetch, Launches, Layer, Manifest, Method, Need, Needs, Pulled};
use crate::engine::{NodeId, PodId};
use crate::units::Timestamp;

/// Something that the operator is yet to hear of.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Manifest { image: usize },
    Pulled { pod: usize, millis: u64 },
    Started { pod: usize, node: usize },
}

pub(super) struct Placer<'a> {
    trace: &'a Trace,
    settings: Settings,
    launches: Launches,
    nodes: Vec<NodeId>,
    keys: SlotMap<PodId, ()>,
    pods: Vec<Option<PodId>>,
    is_asked_for: Vec<bool>,
    news: BinaryHeap<Reverse<(Timestamp, News)>>,
    ties: ChaCha8Rng,
}

fn moment(seconds: f64) -> Timestamp {
    Timestamp((1000.0 * seconds) as u64)
}

impl<'a> Placer<'a> {
    pub fn new(trace: &'a Trace, settings: Settings) -> Self {
        let (mut launches, mut nodes) = (Launches::default(), SlotMap::with_key());
        launches.method = if settings.policy == Policy::Oabf { Method::Oabf } else { Method::Plimsoll };
        Self {
            trace,
            settings,
            launches,
            nodes: (0..settings.nodes).map(|_| nodes.insert(())).collect(),
            keys: SlotMap::with_key(),
            pods: vec![None; trace.pods.len()],
            is_asked_for: vec![false; trace.images.len()],
            news: BinaryHeap::new(),
            ties: ChaCha8Rng::seed_from_u64(0),
        }
    }

    fn needs(&self, pod: usize, fetch: Fetch) -> Needs {
        let name = self.trace.images[self.trace.pods[pod].image].name.clone();
        Needs { images: vec![Need { name, is_always_pulled: false, fetch }], has_init_containers: false }
    }

    fn report(&mut self, pod: usize, node: usize, fetch: Fetch, now: Timestamp) {
        let (owner, needs) = (self.trace.pods[pod].workload.to_string(), self.needs(pod, fetch));
        self.pods[pod].and_then(|id| self.launches.set_pod(id, &owner, &needs, Some(self.nodes[node]), now));
    }

    pub fn advance(&mut self, until: f64) {
        while self.news.peek().is_some_and(|Reverse((at, _))| *at <= moment(until)) {
            let Some(Reverse((now, news))) = self.news.pop() else { return };
            match news {
                News::Manifest { image } => {
                    let image = &self.trace.images[image];
                    let layers =
                        image.layers.iter().map(|(layer, bytes)| Layer::new(&layer.to_string(), *bytes)).collect();
                    self.launches.set_manifest(&image.name, Some(Manifest(vec![(None, layers)])), now);
                }
                News::Pulled { pod: at, millis } => {
                    let (pod, seconds) = (&self.trace.pods[at], millis as f32 / 1000.0);
                    let (image, with_waiting) =
                        (&self.trace.images[pod.image], now.since(moment(pod.start)).as_secs_f32());
                    let pulled = Pulled { name: image.name.clone(), seconds, with_waiting, bytes: image.bytes() };
                    self.pods[at].into_iter().for_each(|id| self.launches.observe_pull(id, &pulled, now));
                }
                News::Started { pod, node } => self.report(pod, node, Fetch::Done, now),
            }
        }
    }

    pub fn choose(&mut self, at: usize, allowed: &[usize], nodes: &[Node]) -> Option<usize> {
        let pod = &self.trace.pods[at];
        let scores: Vec<f64> = if self.settings.policy == Policy::Stock {
            let has_image = |node: &Node| node.ready.get(&pod.image).is_some_and(|ready| *ready <= pod.start);
            let spread = nodes.iter().filter(|node| has_image(node)).count() as f64 / nodes.len() as f64;
            let mebibytes = self.trace.images[pod.image].bytes() as f64 * spread / f64::from(1 << 20);
            let locality = (100.0 * (mebibytes.clamp(23.0, 1000.0) - 23.0) / 977.0).floor();
            let room = |node: &Node| (100.0 * (1.0 - f64::from(node.pods) / f64::from(PODS_PER_NODE))).floor();
            allowed
                .iter()
                .map(|node| &nodes[*node])
                .map(|node| room(node) + f64::from(has_image(node)) * locality)
                .collect()
        } else {
            let (owner, needs) = (pod.workload.to_string(), self.needs(at, Fetch::Pending));
            let ids: Vec<NodeId> = allowed.iter().map(|node| self.nodes[*node]).collect();
            let scores =
                self.launches.scores(Applicant { owner: &owner, needs: &needs }, &ids, None, moment(pod.start));
            scores.into_iter().map(f64::from).collect()
        };
        // The scheduler breaks ties at random.
        let drawn = allowed.iter().zip(scores).map(|(node, score)| (*node, score + self.ties.random::<f64>()));
        drawn.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(node, _)| node)
    }

    pub fn place(&mut self, at: usize, node: usize, outcome: Outcome) {
        let pod = &self.trace.pods[at];
        if self.settings.policy == Policy::Stock {
            return;
        }
        self.pods[at] = Some(self.keys.insert(()));
        self.report(at, node, Fetch::Pending, moment(pod.start));
        let mut tell = |seconds, news| self.news.push(Reverse((moment(seconds), news)));
        if self.settings.policy == Policy::Plimsoll && !std::mem::replace(&mut self.is_asked_for[pod.image], true) {
            tell(pod.start + self.settings.registry_delay, News::Manifest { image: pod.image });
        }
        outcome
            .pull
            .into_iter()
            .for_each(|seconds| tell(outcome.ready, News::Pulled { pod: at, millis: moment(seconds).0 }));
        tell(outcome.ready, News::Started { pod: at, node });
    }

    pub fn remove(&mut self, at: usize, now: f64) {
        if let Some(id) = self.pods[at].take() {
            self.launches.remove_pod(id, moment(now));
            self.keys.remove(id);
        }
    }
}

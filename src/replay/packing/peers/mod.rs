//! Other systems' placement rules, over what those systems would have measured.

mod rules;

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Arrival, Placer, Policy, Settings, timescale};
use crate::policy::packing::containers::UNSTATED_REQUEST;
use crate::policy::packing::{Alignment, History};
use crate::stats::kernels::{level_passed_by, mean_and_deviation};
use crate::units::{Millicores, Timescale, Timestamp};

/// The CLT rule judges a pod by this much of its early life.
const SETTLING: Duration = Duration::from_secs(6 * 3600);
/// Trimaran averages a node's usage over this long.
const RECENT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy)]
struct Moments {
    mean: f32,
    variance: f32,
}

struct Pod {
    workload: usize,
    request: Millicores,
    limit: Option<Millicores>,
    usage: Option<f32>,
    /// Resource Central's prediction, made on arrival.
    p95: Option<f32>,
    early_usage: Vec<f32>,
    /// For the CLT rule: a cautious guess at first, then those of its early life.
    moments: Moments,
}

#[derive(Default)]
struct Node {
    pods: Vec<usize>,
    /// Total usage in the last steps, newest first.
    recent: VecDeque<f32>,
}

pub(super) struct Peer {
    settings: Settings,
    step: Duration,
    scale: Timescale,
    slot: u64,
    pods: Vec<Pod>,
    nodes: Vec<Node>,
    workload_numbers: FxHashMap<String, usize>,
    /// Each workload's history, and the samples of the open slot. Only Resource Central keeps them.
    workloads: Vec<(History, Vec<f32>)>,
    /// The means and variances of settled pods, by request and limit.
    settled: FxHashMap<(Millicores, Option<Millicores>), [Vec<f32>; 2]>,
}

impl Peer {
    pub fn new(settings: Settings, step: Duration) -> Self {
        Self {
            settings,
            step,
            scale: timescale(step),
            slot: 0,
            pods: Vec::new(),
            nodes: Vec::new(),
            workload_numbers: FxHashMap::default(),
            workloads: Vec::new(),
            settled: FxHashMap::default(),
        }
    }

    fn steps_in(&self, span: Duration) -> usize {
        (span.div_duration_f64(self.step) as usize).max(1)
    }
}

impl Placer for Peer {
    fn advance(&mut self, now: Timestamp) {
        let open = std::mem::replace(&mut self.slot, self.scale.slot_at(now));
        for (history, samples) in self.workloads.iter_mut().filter(|(_, s)| self.slot > open && !s.is_empty()) {
            history.record(open, samples.iter().sum::<f32>() / samples.len() as f32);
            samples.clear();
        }
    }

    fn add_node(&mut self, _node: usize) {
        self.nodes.push(Node::default());
    }

    fn remove_node(&mut self, _node: usize) {}

    fn admit(&mut self, pod: &Arrival) -> Millicores {
        let known = self.workload_numbers.len();
        let workload = *self.workload_numbers.entry(pod.workload.clone()).or_insert(known);
        if self.settings.policy == Policy::ResourceCentral && workload == known {
            self.workloads.push((History::new(self.scale, Alignment::Clock), Vec::new()));
        }
        let history = self.workloads.get(workload).map(|(history, _)| history).filter(|past| past.is_established());
        let request = pod.request.unwrap_or(UNSTATED_REQUEST);
        let moments = match self.settled.get(&(request, pod.limit)) {
            Some([means, variances]) => {
                Moments { mean: level_passed_by(means, 0.05), variance: level_passed_by(variances, 0.05) }
            }
            None => Moments { mean: request.usage(), variance: 0.0 },
        };
        let p95 = history.map(|history| level_passed_by(&history.week(), 0.05));
        self.pods.push(Pod { workload, request, limit: pod.limit, usage: None, p95, early_usage: Vec::new(), moments });
        match self.settings.policy {
            _ if !self.settings.packs(pod) => request,
            Policy::FixedRatio => Millicores::covering(request.usage() / self.settings.ratio),
            Policy::Requests | Policy::Trimaran => request,
            // These rules ignore requests, so theirs are too small ever to fill a node.
            _ => request.min(Millicores((self.settings.node.cpu.0 / self.settings.node.pods).max(1))),
        }
    }

    fn choose(&mut self, pod: usize, candidates: &[usize]) -> Option<usize> {
        let cost = |number: &usize| {
            let node = &self.nodes[*number];
            let residents = node.pods.iter().map(|resident| &self.pods[*resident]);
            Some((*number, rules::cost(self.settings, node, residents, &self.pods[pod])?))
        };
        candidates.iter().filter_map(cost).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(node, _)| node)
    }

    fn place(&mut self, pod: usize, node: usize) {
        self.nodes[node].pods.push(pod);
    }

    fn remove_pod(&mut self, pod: usize, node: usize) {
        self.nodes[node].pods.retain(|resident| *resident != pod);
    }

    fn observe(&mut self, node: usize, pods: &[(usize, f32)]) {
        let (recent, settling) = (self.steps_in(RECENT), self.steps_in(SETTLING));
        self.nodes[node].recent.push_front(pods.iter().map(|(_, usage)| usage).sum());
        self.nodes[node].recent.truncate(recent);
        for &(number, usage) in pods {
            let pod = &mut self.pods[number];
            pod.usage = Some(usage);
            if let Some((_, samples)) = self.workloads.get_mut(pod.workload) {
                samples.push(usage);
            }
            if self.settings.policy == Policy::Clt && pod.early_usage.len() < settling {
                pod.early_usage.push(usage);
                if pod.early_usage.len() == settling {
                    let (mean, deviation) = mean_and_deviation(&pod.early_usage);
                    pod.moments = Moments { mean, variance: deviation * deviation };
                    let [means, variances] = self.settled.entry((pod.request, pod.limit)).or_default();
                    means.push(mean);
                    variances.push(pod.moments.variance);
                }
            }
        }
    }
}

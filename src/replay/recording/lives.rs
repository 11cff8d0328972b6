//! When each pod and node of a recording was there, and which series of the trace each pod is given.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use anyhow::ensure;
use rustc_hash::FxHashMap;

use crate::replay::packing::MOST_PODS;
use crate::sources::prometheus::past::{LeftOut, Page, PastNode, PastPod};

/// One pod's run. A StatefulSet's pod may have several under one name.
pub(super) struct Life {
    /// It has no figures by step.
    pub pod: PastPod,
    pub steps: Range<u32>,
}

/// Where it is not known what ran, whatever was there before is taken to have stayed.
#[derive(Default)]
pub(super) struct Lives {
    /// In order of start.
    pub pods: Vec<Life>,
    /// The positions of each name's lives.
    pub by_name: FxHashMap<String, Vec<usize>>,
    /// Each name's nodes, oldest first. Clouds use a name again.
    pub nodes: BTreeMap<String, Vec<PastNode>>,
    /// From the first step that is known to the last.
    pub known: Range<u32>,
    /// Where the pages end.
    pub end: u32,
    has_usage: bool,
}

impl Lives {
    pub fn of(pages: impl Iterator<Item = Page>) -> Self {
        let mut lives = Self::default();
        for page in pages {
            let known_until = lives.known.end;
            for (at, _) in page.known_steps().into_iter().enumerate().filter(|(_, is_known)| *is_known) {
                lives.add_step(&page, at);
            }
            for node in page.nodes {
                let named = lives.nodes.entry(node.name.clone()).or_default();
                let start =
                    named.pop_if(|it| it.steps.end >= known_until).map_or(node.steps.start, |it| it.steps.start);
                named.push(PastNode { steps: start..node.steps.end, ..node });
            }
            lives.end = page.steps.end;
        }
        lives
    }

    fn add_step(&mut self, page: &Page, at: usize) {
        let step = page.steps.start + at as u32;
        if self.known.is_empty() {
            self.known = step..step;
        }
        if self.known.end < step {
            let bridged = self.pods.iter_mut().filter(|life| life.steps.end == self.known.end);
            bridged.for_each(|life| life.steps.end = step);
        }
        for pod in page.pods.iter().filter(|pod| pod.running[at]) {
            let latest = self.by_name.get(&pod.name).and_then(|lives| lives.last().copied());
            let life = latest.filter(|life| self.pods[*life].steps.end == step).unwrap_or_else(|| {
                self.by_name.entry(pod.name.clone()).or_default().push(self.pods.len());
                let facts = PastPod { running: Vec::new(), usage: Vec::new(), ..pod.clone() };
                self.pods.push(Life { pod: facts, steps: step..step });
                self.pods.len() - 1
            });
            let Life { pod: facts, steps } = &mut self.pods[life];
            (facts.request, facts.limit) = (facts.request.max(pod.request), facts.limit.max(pod.limit));
            (facts.memory, facts.left_out) = (facts.memory.max(pod.memory), pod.left_out);
            steps.end = step + 1;
            self.has_usage |= !pod.usage[at].is_nan();
        }
        self.known.end = step + 1;
    }

    /// Refuses what would make no trace, or a misleading one.
    pub fn check(&self) -> anyhow::Result<()> {
        let lacks = |series: &str, from: &str| {
            format!("the server has no {series} for that time: check --match and --end, and that it scrapes {from}")
        };
        let any = |has: fn(&PastPod) -> bool| self.pods.iter().any(|life| has(&life.pod));
        let kube_state = "kube-state-metrics 2.5 or later";
        ensure!(self.known.len() >= 2, lacks("kube_pod_status_phase", kube_state));
        ensure!(self.has_usage, lacks("container_cpu_usage_seconds_total", "the kubelets' /metrics/cadvisor"));
        ensure!(!self.nodes.is_empty(), lacks("kube_node_status_allocatable", kube_state));
        ensure!(any(|pod| pod.request.is_some()), lacks("kube_pod_container_resource_requests", kube_state));
        ensure!(any(|pod| !pod.workload.contains("/Pod/")), lacks("kube_pod_owner", kube_state));
        ensure!(any(|pod| pod.left_out != Some(LeftOut::Daemon)), "only DaemonSets ran in that time");
        ensure!(self.pods.len() <= MOST_PODS, "a trace may have at most {MOST_PODS} pods: give a shorter --last");
        Ok(())
    }

    /// Gives each life a series, and counts the series. A series passes to another pod once it is free. A workload gets
    /// at most `most_each` at a time, which its pods then share.
    pub fn series(&self, most_each: usize) -> (Vec<usize>, usize) {
        let (mut given, mut users, mut free) = (Vec::<usize>::new(), Vec::<usize>::new(), Vec::new());
        let (mut held, mut ends) =
            (FxHashMap::<&str, Vec<usize>>::default(), BinaryHeap::<Reverse<(u32, usize)>>::new());
        for (position, life) in self.pods.iter().enumerate() {
            while let Some(Reverse((_, ended))) =
                ends.peek().copied().filter(|Reverse((end, _))| *end <= life.steps.start)
            {
                ends.pop();
                users[given[ended]] -= 1;
                if users[given[ended]] == 0 {
                    held.entry(&self.pods[ended].pod.workload).or_default().retain(|series| *series != given[ended]);
                    free.push(given[ended]);
                }
            }
            let own = held.entry(&life.pod.workload).or_default();
            let shared = own.iter().copied().filter(|_| own.len() >= most_each).min_by_key(|series| users[*series]);
            let series = shared.unwrap_or_else(|| {
                let series = free.pop().unwrap_or(users.len());
                users.resize(users.len().max(series + 1), 0);
                own.push(series);
                series
            });
            users[series] += 1;
            given.push(series);
            ends.push(Reverse((life.steps.end, position)));
        }
        (given, users.len())
    }
}

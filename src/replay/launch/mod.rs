//! The launch replay. Pods arrive and leave as a trace says, and a policy places each on one of a fixed set of nodes.
//!
//! A node pulls one image at a time, skips the layers that it has, and never collects garbage. `pulls` is a second,
//! smaller replay, of the pull times alone.

mod placers;
pub mod pulls;
mod trace;

use std::io::Write;

use placers::Placer;
use rustc_hash::{FxHashMap, FxHashSet};
pub use trace::{Trace, TracedImage, TracedPod};

use super::table::as_text;

const PODS_PER_NODE: u32 = 110;
const REPLICAS_PER_NODE: u32 = 8;
const SECONDS_PER_PULL: f64 = 1.0;
const BYTES_PER_SECOND: f64 = 26e6;

/// A way of placing pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// The operator's default, with a registry that gives it manifests
    Plimsoll,
    /// The same without a registry
    NoRegistry,
    /// OABF as published, on whole images
    Oabf,
    /// The stock scheduler: LeastAllocated plus ImageLocality
    Stock,
}

/// What a replay is run with.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The policy.
    pub policy: Policy,
    /// How many nodes there are.
    pub nodes: usize,
    /// The seconds from an image's first pod until its manifest is known. That pod is always placed without it.
    pub registry_delay: f64,
}

/// A pod that no node may take.
#[derive(Debug, thiserror::Error)]
#[error(
    "no node can take {0:?}, as each holds {PODS_PER_NODE} pods and {REPLICAS_PER_NODE} of one workload: raise --nodes"
)]
pub struct Full(String);

/// A policy's figures.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Score {
    /// The policy.
    pub policy: Policy,
    /// The seconds that a pod waited for its image.
    pub mean_wait: f64,
    /// The wait that one pod in a hundred passed.
    pub p99_wait: f64,
    /// What the nodes pulled.
    pub gigabytes: f64,
    /// The stock scheduler's mean wait over this one, once that has been set.
    pub faster_than_stock: Option<f64>,
}

/// Writes `pod,node` rows.
pub fn write_nodes(trace: &Trace, nodes: &[usize], out: impl Write) -> csv::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record(["pod", "node"])?;
    for (pod, node) in trace.pods.iter().zip(nodes) {
        out.write_record([as_text(&pod.name), node.to_string()])?;
    }
    Ok(out.flush()?)
}

/// A node as it really is.
#[derive(Default, Clone)]
struct Node {
    pods: u32,
    replicas: FxHashMap<usize, u32>,
    layers: FxHashSet<usize>,
    /// When each image is or was there.
    ready: FxHashMap<usize, f64>,
    busy_until: f64,
}

/// What a placement led to.
#[derive(Debug, Clone, Copy)]
struct Outcome {
    ready: f64,
    /// The seconds of the pull that it began, if it began one.
    pull: Option<f64>,
}

impl Node {
    /// Returns the bytes that it has to pull too.
    fn take(&mut self, pod: &TracedPod, image: &TracedImage) -> (Outcome, f64) {
        self.pods += 1;
        *self.replicas.entry(pod.workload).or_default() += 1;
        if let Some(ready) = self.ready.get(&pod.image) {
            return (Outcome { ready: ready.max(pod.start), pull: None }, 0.0);
        }
        let missing: f64 =
            image.layers.iter().filter(|(layer, _)| self.layers.insert(*layer)).map(|(_, bytes)| *bytes as f64).sum();
        let seconds = SECONDS_PER_PULL + missing / BYTES_PER_SECOND;
        self.busy_until = self.busy_until.max(pod.start) + seconds;
        self.ready.insert(pod.image, self.busy_until);
        (Outcome { ready: self.busy_until, pull: Some(seconds) }, missing)
    }
}

/// Plays a trace, calling `progress` after each placement. Returns each pod's node.
pub fn replay(trace: &Trace, settings: Settings, mut progress: impl FnMut()) -> Result<(Vec<usize>, Score), Full> {
    // Departures come first, but a pod that lasts no time still arrives before it leaves.
    let events = trace
        .pods
        .iter()
        .enumerate()
        .flat_map(|(at, pod)| [(pod.start, 1, at), (pod.end, if pod.end > pod.start { 0 } else { 2 }, at)]);
    let mut events: Vec<(f64, u8, usize)> = events.collect();
    events.sort_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2))));
    let (mut nodes, mut placer) = (vec![Node::default(); settings.nodes], Placer::new(trace, settings));
    let (mut placed, mut waits, mut bytes) = (vec![0; trace.pods.len()], Vec::new(), 0.0);
    for (now, kind, at) in events {
        let pod = &trace.pods[at];
        placer.advance(now);
        if kind != 1 {
            let node = &mut nodes[placed[at]];
            node.pods -= 1;
            node.replicas.entry(pod.workload).and_modify(|count| *count -= 1);
            placer.remove(at, now);
            continue;
        }
        let has_room =
            |node: &Node| node.pods < PODS_PER_NODE && node.replicas.get(&pod.workload) < Some(&REPLICAS_PER_NODE);
        let allowed: Vec<usize> = (0..nodes.len()).filter(|node| has_room(&nodes[*node])).collect();
        placed[at] = placer.choose(at, &allowed, &nodes).ok_or_else(|| Full(pod.name.clone()))?;
        let (outcome, missing) = nodes[placed[at]].take(pod, &trace.images[pod.image]);
        placer.place(at, placed[at], outcome);
        waits.push(outcome.ready - now);
        bytes += missing;
        progress();
    }
    let mean_wait = waits.iter().sum::<f64>() / waits.len().max(1) as f64;
    let p99_wait = super::quantile(waits, 0.99).unwrap_or_default();
    Ok((
        placed,
        Score { policy: settings.policy, mean_wait, p99_wait, gigabytes: bytes / 1e9, faster_than_stock: None },
    ))
}

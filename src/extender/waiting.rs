//! Pods for which the filter left no node.
//!
//! A fall in load is no event to the scheduler, which would leave them for five minutes. So their refusals are
//! checked again here, and a pod is woken only once a refusal has lapsed. Meanwhile some are shown to node autoscalers.
//!
//! In a large cluster the scheduler offers a sample of the nodes, and draws no other by itself. So a pod is first woken
//! again and again, for as long as it might fit elsewhere.

use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::showing;
use crate::api::PodSummary;
use crate::cluster::{Cluster, State, nudge, pod_reference};
use crate::engine::{Assessment, NodeId, Refusal};
use crate::units::Millicores;

const INTERVAL: Duration = Duration::from_secs(1);
/// How many of the nodes that refused a pod are remembered, lowest risk first.
const NODES_PER_POD: usize = 256;
/// Bounds the work of one round. The pods that were checked longest ago go first.
const PODS_PER_ROUND: usize = 200;
const CONCURRENT_WRITES: usize = 8;
/// How long a pod that the watch has not reported is kept.
const WATCH_PATIENCE: Duration = Duration::from_secs(2);
/// The scheduler asks about preemption within this of a refusal. A later call is of an attempt that skipped the filter.
const ONE_ATTEMPT: Duration = Duration::from_secs(2);
/// A refusal often lapses within this, as pods end or requests follow usage.
const BEFORE_SHOWING: Duration = Duration::from_secs(3);
/// A shown pod is tried at its own size this often, because it may fit on a node where its raised request does not.
const SHOWN_FOR: Duration = Duration::from_secs(60);

enum Awaits {
    /// One of these nodes, which refused it.
    Nodes(Vec<String>),
    /// Waking: it was waiting when this replica began to lead, the last attempt failed, or it needs another sample.
    Waking,
    /// The scheduler's next attempt.
    Scheduler,
}

struct Waiting {
    since: Instant,
    checked: Instant,
    awaits: Awaits,
    /// The request that it was raised to, when, and how many nodes had fresh data then.
    shown: Option<(Millicores, Instant, usize)>,
    may_show: Instant,
    /// How many samples on end have been drawn because it might fit elsewhere.
    resamples: usize,
    /// When it was refused, if that was by a sample.
    sampled: Option<Instant>,
    is_announced: bool,
}

impl Waiting {
    fn new(awaits: Awaits) -> Self {
        let now = Instant::now();
        Self {
            since: now,
            checked: now,
            awaits,
            shown: None,
            may_show: now + BEFORE_SHOWING,
            resamples: 0,
            sampled: None,
            is_announced: false,
        }
    }
}

enum Step {
    Wake { is_raised: bool },
    Show(Millicores),
}

/// Waiting pods, by UID.
#[derive(Default)]
pub struct WaitingPods(Mutex<FxHashMap<String, Waiting>>);

impl WaitingPods {
    /// Notes that these nodes all refused a pod. If they were a sample, `samples` is how many more are worth drawing.
    /// The first time that it has to wait, an Event gives the figures.
    pub fn add(
        &self,
        cluster: &Cluster,
        uid: &str,
        pod: &PodSummary,
        mut refusals: Vec<(&String, Assessment)>,
        samples: Option<usize>,
    ) {
        refusals.sort_by(|a, b| a.1.risk.total_cmp(&b.1.risk));
        let Some((nearest, assessment)) = refusals.first() else { return };
        let mut pods = self.0.lock();
        let waiting = pods.entry(uid.to_owned()).or_insert_with(|| Waiting::new(Awaits::Waking));
        waiting.sampled = samples.map(|_| Instant::now());
        if waiting.resamples < samples.unwrap_or(0) && waiting.shown.is_none() {
            (waiting.awaits, waiting.resamples) = (Awaits::Waking, waiting.resamples + 1);
            return;
        }
        let nodes = refusals.iter().take(NODES_PER_POD).map(|(node, _)| (*node).clone()).collect();
        waiting.awaits = Awaits::Nodes(nodes);
        // A nominated node is offered alone before each sample, and that must not start the count again.
        if samples.is_some() {
            waiting.resamples = 0;
        }
        if assessment.refusal != Some(Refusal::UnknownNode) && !std::mem::replace(&mut waiting.is_announced, true) {
            let note = format!(
                "No node can take the pod within its budget. The nearest, {nearest}, would reach a risk of {:.2}% \
                 against {}. Add a node, or raise the class's overloadRisk",
                100.0 * assessment.risk,
                assessment.budget,
            );
            cluster.announcer.warning(pod_reference(&pod.namespace, &pod.name, uid), "OverloadRisk", &note);
        }
    }

    /// Whether a pod is to be tried on other nodes before it may preempt. If so, it will be woken.
    pub fn defers_preemption(&self, uid: &str) -> bool {
        let mut pods = self.0.lock();
        let is_resampling =
            |it: &&mut Waiting| it.resamples > 0 && it.sampled.is_some_and(|at| at.elapsed() < ONE_ATTEMPT);
        pods.get_mut(uid).filter(is_resampling).map(|waiting| waiting.awaits = Awaits::Waking).is_some()
    }

    /// Notes that a pod is about to be bound, so that it is not raised now. Returns whether it has had to wait.
    pub fn note_binding(&self, uid: &str) -> bool {
        self.0.lock().get_mut(uid).map(|waiting| waiting.may_show = Instant::now() + BEFORE_SHOWING).is_some()
    }

    pub async fn run(&self, cluster: &Cluster) {
        let unplaced = |pod: &PodSummary| pod.routed && pod.node.is_none();
        let inherited =
            Vec::from_iter(cluster.state().pods.iter().filter(|(_, it)| unplaced(it)).map(|(uid, _)| uid.to_string()));
        self.0.lock().extend(inherited.into_iter().map(|uid| (uid, Waiting::new(Awaits::Waking))));
        loop {
            tokio::time::sleep(INTERVAL).await;
            let due = futures::stream::iter(self.take_due(cluster));
            due.for_each_concurrent(CONCURRENT_WRITES, |(pod, step)| self.take(cluster, pod, step)).await;
        }
    }

    /// Forgets the pods that are placed or gone, and returns what to do for the others.
    fn take_due(&self, cluster: &Cluster) -> Vec<(ObjectReference, Step)> {
        let (mut round, mut unshown, fresh_nodes) = {
            let (mut pods, state) = (self.0.lock(), cluster.state());
            pods.retain(|uid, waiting| {
                state.pods.get(uid.as_str()).map_or(waiting.since.elapsed() < WATCH_PATIENCE, |pod| pod.node.is_none())
            });
            cluster.metrics.waiting_pods.set(pods.len() as i64);
            let undecided = pods.iter().filter(|(_, waiting)| !matches!(waiting.awaits, Awaits::Scheduler));
            // An autoscaler buys what it is shown, so together the raised requests only just cover what is needed.
            let needed: Millicores = undecided
                .clone()
                .filter_map(|(uid, _)| Some(state.facts_of(state.pods.get(uid.as_str())?).request))
                .sum();
            let shown: Millicores = pods.values().filter_map(|waiting| Some(waiting.shown?.0)).sum();
            let round: Vec<_> = undecided.map(|(uid, waiting)| (waiting.checked, uid.clone())).collect();
            (round, needed - shown, if pods.is_empty() { 0 } else { state.engine.fresh_node_count() })
        };
        round.sort();
        // The locks are taken for one pod at a time, so that the scheduler's calls get in between.
        let check = |(_, uid): &(Instant, String)| {
            let (mut pods, mut state) = (self.0.lock(), cluster.state());
            let (waiting, pod) = (pods.get_mut(uid)?, state.pods.get(uid.as_str())?.clone());
            waiting.checked = Instant::now();
            let step = waiting.next_step(&mut state, &pod, fresh_nodes, &mut unshown)?;
            Some((pod_reference(&pod.namespace, &pod.name, uid), step))
        };
        round.iter().take(PODS_PER_ROUND).filter_map(check).collect()
    }

    async fn take(&self, cluster: &Cluster, pod: ObjectReference, step: Step) {
        let outcome = match step {
            Step::Wake { is_raised: false } => nudge(&cluster.client, &pod).await,
            Step::Wake { is_raised: true } => {
                showing::set_request(cluster, &pod, None).await.map(drop).map_err(Into::into)
            }
            Step::Show(request) => {
                showing::set_request(cluster, &pod, Some(request)).await.map(drop).map_err(Into::into)
            }
        };
        match (step, outcome) {
            (Step::Wake { .. }, Ok(())) => cluster.metrics.nudges.inc(),
            (Step::Show(request), Ok(())) => {
                cluster.metrics.resizes.with_label_values(&["Shown"]).inc();
                let note = format!(
                    "It requests {request} while it waits, so that a node autoscaler sees that it needs a node"
                );
                cluster.announcer.normal(pod, "ShownToAutoscalers", &note);
            }
            (step, Err(error)) => {
                tracing::warn!(pod.namespace, pod.name, "cannot change a waiting pod: {error:#}");
                self.0.lock().entry(pod.uid.unwrap_or_default()).and_modify(|waiting| match step {
                    Step::Wake { .. } => waiting.awaits = Awaits::Waking,
                    // Another pod, perhaps without a quota, is shown in its place.
                    Step::Show(_) => (waiting.shown, waiting.may_show) = (None, Instant::now() + SHOWN_FOR / 4),
                });
            }
        }
    }
}

impl Waiting {
    fn next_step(
        &mut self,
        state: &mut State,
        pod: &PodSummary,
        fresh_nodes: usize,
        unshown: &mut Millicores,
    ) -> Option<Step> {
        let is_raised = self.shown.is_some()
            || pod.sizes.as_ref().is_some_and(|sizes| sizes.asked.request() > sizes.admitted.request());
        if let Awaits::Nodes(names) = &self.awaits {
            let nodes: Vec<NodeId> = names.iter().filter_map(|name| state.engine.node_id(name)).collect();
            let facts = state.facts_of(pod);
            let refusals: Option<Vec<Refusal>> =
                state.engine.filter(&facts, &nodes).iter().map(|it| it.refusal).collect();
            let is_stale = self.shown.is_some_and(|(_, at, fresh)| at.elapsed() > SHOWN_FOR || fresh_nodes > fresh)
                || self.sampled.is_some_and(|at| at.elapsed() > SHOWN_FOR);
            if let Some(refusals) = refusals.filter(|_| !is_stale) {
                // A node that has just joined takes more once its first usage is in.
                let is_early = refusals.iter().any(|it| *it != Refusal::OverBudget) && self.since.elapsed() < SHOWN_FOR;
                if is_early || Instant::now() < self.may_show || state.is_paused || pod.sizes.is_none() {
                    return None;
                }
                state.engine.note_crowding(&nodes);
                let earlier = self.shown.map(|(request, ..)| request);
                let request =
                    showing::request_to_show(state, &nodes).filter(|it| *it > earlier.unwrap_or(facts.request))?;
                // What it takes of a quota, other pods would be refused.
                state.most_request_of(pod).is_none_or(|most| request <= most).then_some(())?;
                (earlier.is_some() || *unshown > Millicores::ZERO).then_some(())?;
                (self.shown, *unshown) = (Some((request, Instant::now(), fresh_nodes)), *unshown - request);
                return Some(Step::Show(request));
            }
        }
        (self.awaits, self.shown, self.may_show) = (Awaits::Scheduler, None, Instant::now() + BEFORE_SHOWING);
        Some(Step::Wake { is_raised })
    }
}

//! The resizer: the only part of the operator that writes a running pod's resources.
//!
//! A node is worked on by one task at a time. That task asks for a `plan`, makes the changes that need no room, and
//! then one step of growth. `setbacks` keeps it from repeating what has failed, and `eviction` is its last resort.

mod eviction;
mod plan;
mod setbacks;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use plan::{Cause, Order};
use rustc_hash::{FxHashMap, FxHashSet};
use setbacks::Setbacks;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};

use crate::api::resize::{self, Setback};
use crate::cluster::resizing::{ResizeError, Resizes};
use crate::cluster::{Cluster, pod_reference};
use crate::telemetry::Task;
use crate::units::ArcStr;

const NODES_AT_ONCE: usize = 64;
/// Each takes about a second to be confirmed. Fifteen a second cost a kubelet a third of a core.
const PODS_AT_ONCE: usize = 4;
/// Over the whole cluster. Each resize costs the API server three writes and an Event.
const RESIZES_PER_SECOND: u32 = 25;

struct Resizer {
    cluster: Arc<Cluster>,
    setbacks: Mutex<Setbacks>,
    evictions: Mutex<eviction::Evictions>,
    pace: tokio::sync::Mutex<Interval>,
}

/// Keeps every sized pod at its goal, for ever. It looks again after `interval`, or a second if that is less.
pub async fn run(cluster: Arc<Cluster>, interval: Duration) {
    cluster.state().forget_claims();
    let mut pace = tokio::time::interval(Duration::from_secs(1) / RESIZES_PER_SECOND);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let resizer =
        Arc::new(Resizer { cluster, setbacks: Mutex::default(), evictions: Mutex::default(), pace: pace.into() });
    let (mut tasks, mut busy) = (JoinSet::<bool>::new(), FxHashMap::<tokio::task::Id, ArcStr>::default());
    // Nodes that are owed a look, in the order in which that came about.
    let (mut queue, mut queued, mut revision) = (std::collections::VecDeque::new(), FxHashSet::default(), None);
    let mut ticks = tokio::time::interval(interval.min(Duration::from_secs(1)));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut unfinished = FxHashSet::<ArcStr>::default();
    loop {
        tokio::select! {
            Some(ended) = tasks.join_next_with_id() => {
                let (task, has_more) = ended.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
                if let Some(node) = busy.remove(&task) {
                    queued.remove(&node);
                    unfinished.extend(has_more.then_some(node));
                }
            }
            _ = ticks.tick() => {
                let mut state = resizer.cluster.state();
                unfinished.extend(state.tenants.touched_nodes.drain());
                if revision.replace(state.revision) != Some(state.revision) {
                    unfinished.extend(state.residents.keys().cloned());
                }
                resizer.setbacks.lock().retain(|uid| state.pods.contains_key(uid));
                for node in state.residents.keys().filter(|_| !state.is_paused) {
                    let has_news = || state.engine.node_id(node).is_some_and(|id| state.engine.needs_tending(id));
                    if !queued.contains(node) && (unfinished.remove(node) || has_news()) {
                        queued.insert(node.clone());
                        queue.push_back(node.clone());
                    }
                }
                unfinished.retain(|node| state.residents.contains_key(node));
            }
        }
        while busy.len() < NODES_AT_ONCE {
            let Some(node) = queue.pop_front() else { break };
            busy.insert(tasks.spawn(resizer.clone().tend(node.clone())).id(), node);
        }
    }
}

impl Resizer {
    /// Returns whether the node needs another look soon.
    async fn tend(self: Arc<Self>, node: ArcStr) -> bool {
        let timer = self.cluster.metrics.time(Task::Resizer);
        let plan = plan::for_node(&mut self.cluster.state(), &node, &self.setbacks.lock(), self.cluster.clock.now());
        drop(timer);
        let has_more = !plan.without_growth.is_empty() || plan.growth.is_some() || plan.is_waiting;
        // Room that these free is used only once their kubelet has confirmed it, which a later plan sees.
        let orders = plan.without_growth.into_iter().take(4 * PODS_AT_ONCE);
        futures::stream::iter(orders).for_each_concurrent(PODS_AT_ONCE, |order| self.carry_out(&node, order)).await;
        if let Some(order) = plan.growth {
            self.carry_out(&node, order).await;
        }
        if !has_more {
            Box::pin(self.evict_from(&node)).await;
        }
        has_more
    }

    async fn carry_out(&self, node: &str, order: Order) {
        self.pace.lock().await.tick().await;
        // Hundreds wait for their turn, and unboxed each would hold the 20 KiB that this takes.
        let outcome = Box::pin(self.resize(node, &order)).await;
        let (cluster, about) = (&self.cluster, pod_reference(&order.namespace, &order.name, &order.uid));
        let name = match &outcome {
            Ok(false) | Err(ResizeError::Gone) => return,
            Ok(true) => order.cause.name(),
            Err(error) => setbacks::name_of(error),
        };
        cluster.metrics.resizes.with_label_values(&[name]).inc();
        match (&outcome, order.cause) {
            // A kubelet stops reporting a pod's Events after a few dozen, so routine changes get none.
            (Ok(_), Cause::Usage | Cause::Shared | Cause::Spare) => {}
            (Ok(_), cause) => cluster.announcer.normal(about, name, &format!("{cause}. {}", order.describe())),
            (Err(error), _) => {
                cluster.announcer.warning(about, &format!("Resize{name}"), &format!("Not resized, because {error}"))
            }
        }
        self.setbacks.lock().note(&order, outcome.err().as_ref(), cluster.clock.now());
    }

    /// Returns whether the order still stood.
    async fn resize(&self, node: &str, order: &Order) -> Result<bool, ResizeError> {
        let cluster = &self.cluster;
        let pod = Api::<Pod>::namespaced(cluster.client.clone(), &order.namespace).get_opt(&order.name).await?;
        let pod = pod.filter(|pod| pod.uid().as_ref() == Some(&order.uid)).ok_or(ResizeError::Gone)?;
        let resizes = Resizes::near(&cluster.client, &pod);
        {
            // The check and the claim are one step, and the last before the write.
            let mut state = cluster.state();
            let is_current = resize::applied(&pod) == order.from && cluster.leadership.is_leading() && !state.is_paused;
            if !is_current || !plan::claim_room(&mut state, node, order, cluster.clock.now()) {
                return Ok(false);
            }
        }
        // An earlier leader may have left one, and it would hold this one back.
        let outcome = match Setback::of(&pod) {
            Some(_) => async { resizes.resize(&resizes.withdraw(&pod).await?, &order.to).await }.await,
            None => resizes.resize(&pod, &order.to).await,
        };
        cluster.state().forget_claim(&order.uid);
        outcome.map(|_| true)
    }
}

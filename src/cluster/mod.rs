//! The operator's picture of its cluster.
//!
//! `watches` keep a [`State`] current and pass changes on to the engine inside it, `usage` feeds it from the
//! kubelets, and `checkpoint` saves what it has learned. `admission` decides what a class makes of a pod, and
//! `leadership` which replica acts.

pub mod admission;
mod answers;
mod appetites;
mod calls;
pub mod checkpoint;
mod events;
mod following;
pub mod jobs;
pub mod leadership;
mod leanings;
pub mod manifests;
mod members;
mod owners;
pub mod past;
pub mod resizing;
mod running;
mod scaled;
pub mod secrets;
mod state;
pub mod tenants;
pub mod usage;
pub mod watches;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub use calls::{annotate, as_plimsoll, evict, is_allowed, list, list_with, nudge, promptly, with_timeouts};
pub use events::{Announcer, pod_reference};
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::Api;
use kube::api::ListParams;
use leadership::Leadership;
pub use leanings::Welcome;
use parking_lot::{Mutex, MutexGuard};
pub use scaled::{Hpa, Name, Scaled, writer_of};
pub use state::{ClassEntry, State};
use tokio::sync::{Notify, watch};

use crate::api::Routing;
use crate::engine::Engine;
use crate::policy::packing::watchdog::Watchdog;
use crate::telemetry::Metrics;
use crate::units::Timestamp;

const EVENT_PATIENCE: Duration = Duration::from_millis(500);
/// A fraction of what listing a pod takes.
const EVENT_PATIENCE_PER_POD: Duration = Duration::from_micros(50);

/// The time of day at start-up plus the time since, so that setting the system's clock cannot disturb history.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    origin: Timestamp,
    started: Instant,
}

impl Clock {
    /// Starts from the system's clock.
    pub fn start() -> Self {
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { origin: Timestamp::default() + since_epoch, started: Instant::now() }
    }

    /// The time now.
    pub fn now(self) -> Timestamp {
        self.origin + self.started.elapsed()
    }
}

/// How the operator is installed.
#[derive(Debug, Clone)]
pub struct Setup {
    /// Where it keeps its own objects.
    pub namespace: String,
    /// Which scheduler calls the extender.
    pub routing: Routing,
    /// How long that scheduler may leave pods unanswered.
    pub stall_after: Duration,
    /// How long a reading of a pod stays fresh.
    pub stale_after: Duration,
}

/// What every part of the operator shares.
pub struct Cluster {
    /// Where the operator keeps its own objects.
    pub namespace: String,
    /// Which scheduler calls the extender.
    pub routing: Routing,
    /// Whether this replica may act.
    pub leadership: Leadership,
    /// The API server.
    pub client: kube::Client,
    /// The same for evictions. A disruption budget refuses one with the status that asks a client to try again.
    pub client_without_retries: kube::Client,
    /// The operator's metrics.
    pub metrics: Metrics,
    /// Where Events go.
    pub announcer: Announcer,
    /// The operator's clock.
    pub clock: Clock,
    /// Signalled when a class has been written.
    pub class_changed: Notify,
    /// Signalled when a scaling target has been written, or an HPA has.
    pub scaling_changed: Notify,
    state: Mutex<State>,
    turn: Arc<tokio::sync::Mutex<()>>,
    pod_watch: watch::Sender<PodWatch>,
}

/// How far the watch on pods has come.
#[derive(Debug, Clone, Copy, Default)]
struct PodWatch {
    /// How many fresh lists have been asked for, and how many of those are done.
    lists_asked: u64,
    lists_done: u64,
    /// Whether a list is under way, asked for or not. No events come meanwhile.
    is_listing: bool,
    /// The resource version of its latest event.
    version: u64,
}

impl Cluster {
    /// A cluster of which nothing has been listed yet.
    pub fn new(
        [client, client_without_retries]: [kube::Client; 2],
        setup: Setup,
        metrics: Metrics,
        clock: Clock,
        engine: Engine,
    ) -> Self {
        let Setup { namespace, routing, stall_after, stale_after } = setup;
        let tenants = tenants::Tenants::new(&namespace, routing, stale_after);
        Self {
            namespace,
            routing,
            leadership: Leadership::default(),
            announcer: Announcer::start(client.clone()),
            client,
            client_without_retries,
            metrics,
            clock,
            class_changed: Notify::new(),
            scaling_changed: Notify::new(),
            state: Mutex::new(State::new(engine, Watchdog::new(stall_after, routing == Routing::Default), tenants)),
            turn: Arc::default(),
            pod_watch: watch::Sender::default(),
        }
    }

    /// Waits until the state has every change to a pod that was stored before this call. A watch may lag unnoticed.
    pub async fn catch_up_on_pods(&self) {
        // The watch would seem to lag, and asking for a fresh list would throw away what this one has read.
        self.pod_watch.subscribe().wait_for(|watch| !watch.is_listing).await.ok();
        // Where pods change all the time, the watch soon shows how far it is. Listing many takes a minute.
        let newest = async {
            let page =
                Api::<Pod>::all(self.client.clone()).list_metadata(&ListParams::default().limit(1)).await.ok()?;
            let newest: u64 = page.metadata.resource_version?.parse().ok()?;
            // If none changes and one is waiting for this replica, waking it is such a change.
            if let Some(pod) = self.any_waiting_pod() {
                nudge(&self.client, &pod).await.ok();
            }
            self.pod_watch.subscribe().wait_for(|watch| watch.version >= newest).await.ok().map(drop)
        };
        let patience = EVENT_PATIENCE.max(EVENT_PATIENCE_PER_POD * self.state().pods.len() as u32);
        if !matches!(tokio::time::timeout(patience, newest).await, Ok(Some(()))) {
            self.pod_watch.send_modify(|watch| watch.lists_asked += 1);
            self.pod_watch.subscribe().wait_for(|watch| watch.lists_done == watch.lists_asked).await.ok();
        }
    }

    fn any_waiting_pod(&self) -> Option<ObjectReference> {
        let state = self.state();
        let (uid, pod) = state.pods.iter().find(|(_, pod)| pod.routed && pod.node.is_none())?;
        (!state.is_paused).then(|| pod_reference(&pod.namespace, &pod.name, uid))
    }

    /// The state, with the engine's time brought up to now.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.engine.advance(self.clock.now());
        state
    }

    /// Looks at the whole state for someone who asks. That holds up the scheduler's calls, so askers take turns, and a
    /// rest as long follows each.
    pub async fn in_turn<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        let turn = self.turn.clone().lock_owned().await;
        let (started, answer) = (Instant::now(), look(&mut self.state()));
        let rest = tokio::time::sleep(started.elapsed());
        tokio::spawn(async move {
            rest.await;
            drop(turn);
        });
        answer
    }

    /// Asks until the answer is settled or `patience` runs out.
    ///
    /// A call about an object can arrive a moment before the watch that reports it.
    pub async fn once_caught_up<T>(
        &self,
        patience: Duration,
        mut ask: impl FnMut(&mut State) -> T,
        is_settled: impl Fn(&T) -> bool,
    ) -> T {
        let deadline = Instant::now() + patience;
        loop {
            let answer = ask(&mut self.state());
            if is_settled(&answer) || Instant::now() >= deadline {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Waits until everything has been listed once.
    pub async fn synced(&self) {
        while !self.state().is_synced() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

//! A replica's life: it follows, leads for a term, and follows again.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, OptionFuture};

use super::Tasks;
use super::persistence::Persistence;
use crate::api::Routing;
use crate::api::report::Term;
use crate::cluster::leadership::Election;
use crate::cluster::tenants::Tenant;
use crate::cluster::{Cluster, manifests, past, usage};
use crate::controllers::target::Targets;
use crate::controllers::tenant::{self, Hub};
use crate::controllers::{class, job, report, resizer};
use crate::extender::{self, Extender};
use crate::policy::deadlines::Queue;
use crate::policy::packing::watchdog::Scheduling;
use crate::sources::kubelet::Kubelets;
use crate::webhook;

/// How often a follower looks for a new checkpoint, at most.
const FOLLOWING_INTERVAL: Duration = Duration::from_secs(15);
/// The longest wait after a checkpoint that failed. The alert counts on another attempt within twenty minutes.
const SAVE_RETRY: Duration = Duration::from_secs(600);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(300);
/// If handing over does not mend the scheduler, it is not tried again for this many times the watchdog's patience.
const HANDOVER_PAUSE: u32 = 10;

/// Why a term ended.
enum End {
    Lost,
    /// It cannot do the job, for this reason. The next leader starts afresh, perhaps on another node.
    HandedOver(&'static str),
    Exit(anyhow::Result<()>),
}

/// What outlasts a term. A Lease that keeps lapsing must not put off every checkpoint.
struct Agenda {
    save: Instant,
    may_hand_over: Instant,
    /// Whether another replica may have bound pods that this one has not counted.
    is_behind: bool,
}

/// What leading takes.
pub struct Replica {
    pub cluster: Arc<Cluster>,
    pub extender: Arc<Extender>,
    pub targets: Arc<Targets>,
    pub kubelets: Arc<Kubelets>,
    pub stores: Persistence,
    pub hub: Option<Hub>,
    pub job_queue: Queue,
    pub verifies_kubelets: bool,
    pub scrape_interval: Duration,
    pub checkpoint_interval: Duration,
}

impl Replica {
    /// Runs until `exit` gives a reason to stop. A leader then saves what it has learned, and hands over.
    pub async fn run(
        mut self,
        mut election: Election<'_>,
        mut exit: BoxFuture<'_, anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let cluster = self.cluster.clone();
        let mut agenda =
            Agenda { save: Instant::now() + self.checkpoint_interval, may_hand_over: Instant::now(), is_behind: true };
        let is_fit = || cluster.routing != Routing::Own || cluster.state().scheduler_version().is_some();
        loop {
            let (term, has_predecessor) = tokio::select! {
                won = election.win(is_fit) => won,
                error = self.follow() => return Err(error),
                outcome = &mut exit => return outcome,
            };
            agenda.is_behind |= has_predecessor;
            let mut end = End::Lost;
            tokio::select! {
                biased;
                () = election.hold() => {}
                () = self.lead(term, &mut exit, &mut agenda, &mut end) => {}
            }
            cluster.metrics.forget_leading();
            match end {
                End::Lost => tracing::warn!("lost the Lease, and follows again"),
                End::HandedOver(why) => {
                    tracing::warn!("{why}, so another replica may lead");
                    election.release().await;
                    election.stand_back().await;
                    agenda.may_hand_over = Instant::now() + HANDOVER_PAUSE * cluster.state().watchdog.patience();
                }
                End::Exit(outcome) => {
                    election.release().await;
                    return outcome;
                }
            }
        }
    }

    /// Keeps up with the leader's checkpoints, from which the webhook sizes pods.
    async fn follow(&mut self) -> anyhow::Error {
        loop {
            tokio::time::sleep(FOLLOWING_INTERVAL.min(self.checkpoint_interval)).await;
            if let Err(error) = self.stores.recall_history(&self.cluster).await {
                return error.into();
            }
        }
    }

    /// Sets `end` before its last checkpoint, so that losing the Lease during that one does not lose the reason.
    async fn lead(
        &mut self,
        term: Term,
        exit: &mut BoxFuture<'_, anyhow::Result<()>>,
        agenda: &mut Agenda,
        end: &mut End,
    ) {
        let cluster = self.cluster.clone();
        // The last leader's latest bindings must be counted before any more are made.
        let pods =
            OptionFuture::from((agenda.is_behind && cluster.routing.packs()).then(|| cluster.catch_up_on_pods()));
        let catch_up = async { tokio::join!(self.stores.recall(&cluster, &self.targets), pods).0 };
        let interruption = tokio::select! {
            recalled = catch_up => recalled.err().map(|error| End::Exit(Err(error.into()))),
            () = tokio::time::sleep(CATCH_UP_TIMEOUT) => Some(End::HandedOver("the cluster cannot be read")),
            outcome = &mut *exit => Some(End::Exit(outcome)),
        };
        if let Some(interruption) = interruption {
            *end = interruption;
            return;
        }
        agenda.is_behind = false;
        cluster.state().tenants.all.values_mut().for_each(Tenant::await_budget);
        cluster.leadership.set_acting(true);
        tracing::info!("leads");
        let mut tasks = Tasks::default();
        tasks.keep(self.targets.clone().run());
        tasks.keep(usage::run(cluster.clone(), self.kubelets.clone(), self.scrape_interval));
        tasks.keep(class::run(cluster.clone(), self.scrape_interval));
        tasks.keep(tenant::run(cluster.clone(), self.hub.clone(), self.scrape_interval));
        tasks.keep(job::run(cluster.clone(), self.job_queue, self.scrape_interval));
        tasks.keep(report::run(
            cluster.clone(),
            self.targets.clone(),
            report::Author { term, verifies_kubelets: self.verifies_kubelets },
        ));
        if cluster.routing.packs() {
            tasks.keep(resizer::run(cluster.clone(), self.scrape_interval));
            tasks.keep(manifests::run(cluster.clone(), self.targets.sources().clone()));
            tasks.keep(past::run(cluster.clone(), self.targets.sources().clone()));
            tasks.keep(webhook::tenants::run(cluster.clone()));
            tasks.keep(self.extender.clone().nudge_waiting_pods());
        }
        let mut stalled = pin!(own_scheduler_stalled(&cluster, agenda.may_hand_over));
        *end = loop {
            tokio::select! {
                outcome = &mut *exit => break End::Exit(outcome),
                error = tasks.failure() => break End::Exit(Err(error)),
                () = &mut stalled => break End::HandedOver("the scheduler has stalled"),
                () = tokio::time::sleep_until(agenda.save.into()) => {
                    let pause = if self.stores.save(&cluster, &self.targets).await { Duration::MAX } else { SAVE_RETRY };
                    agenda.save = Instant::now() + self.checkpoint_interval.min(pause);
                }
            }
        };
        cluster.leadership.set_acting(false);
        drop(tasks);
        tokio::join!(self.stores.save(&cluster, &self.targets), tokio::time::sleep(extender::BIND_DEADLINE));
    }
}

/// Waits for a stall that this leader's scheduler has had time to end.
async fn own_scheduler_stalled(cluster: &Cluster, not_before: Instant) {
    let patience = cluster.state().watchdog.patience();
    tokio::time::sleep_until(not_before.max(Instant::now() + patience).into()).await;
    let is_stalled = || cluster.state().watchdog.scheduling(cluster.clock.now()) == Scheduling::Stalled;
    while cluster.routing != Routing::Own || !is_stalled() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

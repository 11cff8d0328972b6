//! The operator, wired together: its listeners, its loops and its shutdown.
//!
//! Every replica watches the cluster and serves the webhook. `replica` has what only the leader does.

mod health;
mod limits;
mod listeners;
pub mod memory;
mod peers;
mod persistence;
mod push;
mod replica;
pub mod standby;
mod tasks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use futures::future::BoxFuture;
use listeners::{Listeners, Services};
use peers::Peers;
use replica::Replica;
use tasks::Tasks;
use tokio::signal::unix::{SignalKind, signal};

use crate::api::Routing;
use crate::cluster::leadership::{Candidate, Election};
use crate::cluster::{Clock, Cluster, Setup, watches, with_timeouts};
use crate::controllers::target::{self, Targets};
use crate::controllers::tenant::Hub;
use crate::engine::{self, Engine};
use crate::extender::Extender;
use crate::policy::deadlines::Queue;
use crate::sources::kubelet::{Kubelets, Trust};
use crate::telemetry::Metrics;
use crate::webhook::registration::{self, Credentials};

/// How the operator runs.
pub struct Settings {
    /// The engine's settings.
    pub engine: engine::Settings,
    /// How launch time decides.
    pub launch_method: engine::launch::Method,
    /// The order of jobs that wait for CPU.
    pub job_queue: Queue,
    /// How targets are scaled.
    pub scaling: target::Settings,
    /// Where clusters share tenants, if this one does.
    pub hub: Option<Hub>,
    /// Which scheduler calls the extender.
    pub routing: Routing,
    /// Where the operator keeps its own objects.
    pub namespace: String,
    /// This replica, as the others know it.
    pub candidate: Candidate,
    /// How long the scheduler may leave pods unanswered.
    pub stall_after: Duration,
    /// Where the extender listens on loopback.
    pub extender_address: SocketAddr,
    /// Where it listens with mutual TLS.
    pub secure_address: SocketAddr,
    /// Where the webhook listens.
    pub webhook_address: SocketAddr,
    /// Where health checks and metrics are served.
    pub metrics_address: SocketAddr,
    /// How kubelets' certificates are checked.
    pub kubelet_trust: Trust,
    /// How often each kubelet is read.
    pub scrape_interval: Duration,
    /// How often learned state is saved.
    pub checkpoint_interval: Duration,
    /// How long its certificates last.
    pub certificate_lifetime: Duration,
}

/// Runs the operator until it is told to stop.
pub async fn run(config: kube::Config, settings: Settings) -> anyhow::Result<()> {
    let (listeners, mut stop) = (Listeners::bind(&settings)?, stop_signal()?);
    let Settings { routing, namespace, candidate, stall_after, certificate_lifetime, .. } = settings;
    let verifies_kubelets = !matches!(settings.kubelet_trust, Trust::Unverified);
    let kubelets = Kubelets::new(config.clone(), settings.kubelet_trust).context("--kubelet-ca")?;
    let mut config = with_timeouts(config);
    let (client, clock) = (kube::Client::try_from(config.clone())?, Clock::start());
    config.default_retry = false;
    let (setup, engine) = (
        Setup { namespace, routing, stall_after, stale_after: settings.engine.stale_after },
        Engine::new(settings.engine, clock.now()),
    );
    let cluster = Arc::new(Cluster::new([client.clone(), config.try_into()?], setup, Metrics::new()?, clock, engine));
    cluster.state().engine.launches.method = settings.launch_method;
    let (extender, targets) = (Extender::new(cluster.clone()), Targets::new(cluster.clone(), settings.scaling)?);
    let (peers, credentials) = (Peers::new(cluster.clone()), Arc::new(Credentials::default()));

    let mut tasks = Tasks::default();
    let services = Services {
        cluster: cluster.clone(),
        extender: extender.clone(),
        targets: targets.clone(),
        peers: peers.clone(),
        credentials: credentials.clone(),
    };
    let serving = listeners.serve(services, &mut tasks)?;
    let mut stores = persistence::Persistence::new(&client, &cluster.namespace);
    tokio::select! {
        recalled = stores.recall_history(&cluster) => recalled?,
        () = &mut stop => return Ok(()),
    }
    tasks.keep(watches::run(cluster.clone()));
    tasks.keep(peers.keep_certified(certificate_lifetime));
    if routing.packs() {
        tasks.keep(registration::run(cluster.clone(), credentials, certificate_lifetime));
    }
    tracing::info!(identity = candidate.identity, "started");

    let mut exit = Box::pin(async {
        tokio::select! { () = stop => Ok(()), error = tasks.failure() => Err(error) }
    });
    // A replica that cannot read the cluster must not keep the Lease from one that can.
    tokio::select! {
        () = cluster.synced() => {}
        outcome = &mut exit => return outcome,
    }
    let replica = Replica {
        cluster: cluster.clone(),
        extender,
        targets,
        kubelets,
        stores,
        hub: settings.hub,
        job_queue: settings.job_queue,
        verifies_kubelets,
        scrape_interval: settings.scrape_interval,
        checkpoint_interval: settings.checkpoint_interval,
    };
    let outcome = replica.run(Election::new(client, &cluster.namespace, candidate, &cluster.leadership), exit).await;
    serving.drain().await;
    outcome
}

fn stop_signal() -> std::io::Result<BoxFuture<'static, ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let either = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    Ok(either.boxed())
}

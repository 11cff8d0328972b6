//! Health checks and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::limits::{ASKERS, limited};
use super::peers::Peers;
use crate::cluster::Cluster;
use crate::policy::packing::watchdog::Scheduling;
use crate::telemetry::EngineFigures;
use crate::webhook::registration::Credentials;

pub fn router(cluster: Arc<Cluster>, credentials: Arc<Credentials>, peers: Arc<Peers>) -> Router {
    let ready = move |State(cluster): State<Arc<Cluster>>| async move {
        let is_certified = peers.are_ready() && (credentials.are_ready() || !cluster.routing.packs());
        match (cluster.state().is_synced(), is_certified) {
            (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "still reading the cluster\n"),
            (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "it has no certificates yet\n"),
            _ => (StatusCode::OK, "ok\n"),
        }
    };
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .merge(limited(Router::new().route("/metrics", get(metrics)), ASKERS))
        .with_state(cluster)
}

/// Answers only if the state can be had, so that a stuck operator fails its liveness probe.
async fn alive(State(cluster): State<Arc<Cluster>>) -> &'static str {
    drop(cluster.state());
    "ok\n"
}

async fn metrics(State(cluster): State<Arc<Cluster>>) -> Response {
    let (metrics, is_leading) = (&cluster.metrics, cluster.leadership.is_leading());
    let read = |state: &mut crate::cluster::State| {
        metrics.leader.set(is_leading.into());
        metrics.paused.set(state.is_paused.into());
        metrics.scheduler_stalled.set((state.watchdog.scheduling(cluster.clock.now()) == Scheduling::Stalled).into());
        // A follower reads no kubelet, so all of its nodes would look stale.
        is_leading.then(|| EngineFigures::of(&mut state.engine))
    };
    match metrics.render(cluster.in_turn(read).await.as_ref()) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

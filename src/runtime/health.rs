//! Health checks and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::cluster::Cluster;
use crate::telemetry::EngineFigures;
use crate::webhook::registration::Credentials;

pub fn router(cluster: Arc<Cluster>, credentials: Arc<Credentials>) -> Router {
    let ready = move |State(cluster): State<Arc<Cluster>>| async move {
        match (cluster.state().is_synced(), credentials.are_ready()) {
            (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "still reading the cluster\n"),
            (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "the webhook has no certificate\n"),
            _ => (StatusCode::OK, "ok\n"),
        }
    };
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(cluster)
}

/// Answers only if the state can be had, so that a stuck operator fails its liveness probe.
async fn alive(State(cluster): State<Arc<Cluster>>) -> &'static str {
    drop(cluster.state());
    "ok\n"
}

async fn metrics(State(cluster): State<Arc<Cluster>>) -> Response {
    let figures = EngineFigures::of(&mut cluster.state().engine);
    match cluster.metrics.render(&figures) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

//! When checkpoints are read and written.

use std::time::Duration;

use crate::cluster::checkpoint::{LoadError, Store};
use crate::cluster::{Clock, Cluster};
use crate::engine::{Engine, Settings};
use crate::telemetry::Metrics;

const RETRY: Duration = Duration::from_secs(2);
const SAVE_TIMEOUT: Duration = Duration::from_secs(120);

/// An engine with what was last saved. It waits for the API server, because starting empty would lose that.
pub async fn recall(
    store: &mut Store,
    metrics: &Metrics,
    settings: Settings,
    clock: Clock,
) -> Result<Engine, LoadError> {
    let loaded = loop {
        match store.load().await {
            Err(error @ LoadError::Unavailable(_)) => tracing::warn!("{error}"),
            outcome => break outcome?,
        }
        tokio::time::sleep(RETRY).await;
    };
    metrics.checkpoints.with_label_values(&["Damaged"]).inc_by(loaded.damaged);
    let Some(snapshot) = loaded.snapshot else { return Ok(Engine::new(settings, clock.now())) };
    metrics.checkpoints.with_label_values(&["Loaded"]).inc();
    Ok(Engine::restored(settings, clock.now(), snapshot))
}

/// Saves what has been learned. A failure is logged and counted, and the next attempt starts afresh.
pub async fn save(store: &mut Store, cluster: &Cluster) {
    let snapshot = cluster.state().engine.snapshot();
    let saved = tokio::time::timeout(SAVE_TIMEOUT, store.save(snapshot, cluster.clock.now())).await;
    let saved = saved.unwrap_or_else(|elapsed| Err(elapsed.into()));
    cluster.metrics.checkpoints.with_label_values(&[if saved.is_ok() { "Saved" } else { "Failed" }]).inc();
    if let Err(error) = saved {
        tracing::error!("cannot write a checkpoint: {error:#}");
    }
}

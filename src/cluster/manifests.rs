//! Fetching the manifests that launch times need, one at a time from each registry. Nothing waits for them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::Cluster;
use crate::sources::Catalogue;
use crate::sources::registry::{Failure, Registry};

const POLL: Duration = Duration::from_millis(100);

/// Runs for ever.
pub async fn run(cluster: Arc<Cluster>, sources: Arc<Catalogue>) {
    join_all(sources.registries().map(|(host, registry)| follow(&cluster, host, registry))).await;
    std::future::pending().await
}

async fn follow(cluster: &Cluster, host: &str, registry: &Registry) {
    loop {
        tokio::time::sleep(registry.next_turn()).await;
        let next = {
            let launches = &cluster.state().engine.launches;
            launches.next_manifest(host, cluster.clock.now()).map(|name| (name, launches.platforms()))
        };
        let Some((name, platforms)) = next else {
            tokio::time::sleep(POLL).await;
            continue;
        };
        let manifest = registry.manifest(&name, &platforms).await;
        let outcome = match &manifest {
            Ok(_) => "Fetched",
            Err(Failure::Missing) => "Missing",
            Err(Failure::OfImage(_)) => "Refused",
            Err(Failure::OfRegistry(..)) => "Failed",
        };
        cluster.metrics.manifests.with_label_values(&[outcome]).inc();
        if let Err(failure @ Failure::OfRegistry(..)) = &manifest {
            tracing::warn!(host, "the registry {failure}");
        }
        // The image may be the cause, so after any failure the others have their turns first.
        cluster.state().engine.launches.set_manifest(&name, manifest.ok(), cluster.clock.now());
    }
}

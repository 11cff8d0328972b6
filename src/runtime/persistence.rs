//! When checkpoints are read and written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;

use crate::cluster::Cluster;
use crate::cluster::checkpoint::{LoadError, Models, Parts, Store, Stored};
use crate::controllers::target::Targets;
use crate::engine::launch::Lessons;
use crate::engine::tenancy::Appetites;
use crate::engine::{Accounts, Snapshot};
use crate::telemetry::{Metrics, Task};

const RETRY: Duration = Duration::from_secs(2);
const SAVE_TIMEOUT: Duration = Duration::from_secs(120);

/// The stores of usage history, scaling models, credits, what tenants' pods want, and launch times.
pub struct Persistence {
    history: Store<Snapshot>,
    /// What is left of a checkpoint that is being taken up. Winning the Lease cancels a follower's recall.
    unread: Option<Parts<Snapshot>>,
    models: Store<Models>,
    credits: Store<Accounts>,
    appetites: Store<Appetites>,
    lessons: Store<Lessons>,
}

impl Persistence {
    pub fn new(client: &kube::Client, namespace: &str) -> Self {
        Self {
            history: Store::new(client.clone(), namespace),
            unread: None,
            models: Store::new(client.clone(), namespace),
            credits: Store::new(client.clone(), namespace),
            lessons: Store::new(client.clone(), namespace),
            appetites: Store::new(client.clone(), namespace),
        }
    }

    /// Takes up usage history that another run has saved. It waits for the API server, so as not to start empty.
    pub async fn recall_history(&mut self, cluster: &Cluster) -> Result<(), LoadError> {
        if let Some(parts) = load(&mut self.history, &cluster.metrics).await? {
            self.unread = Some(parts);
        }
        if let Some(parts) = &mut self.unread {
            for part in parts {
                cluster.state().engine.recall(part);
                // The Lease is renewed by the same task.
                tokio::task::yield_now().await;
            }
            cluster.state().engine.settle();
            self.unread = None;
        }
        Ok(())
    }

    /// The same for the others too. If nobody else has saved any, what is in memory is newer and is kept.
    pub async fn recall(&mut self, cluster: &Cluster, targets: &Targets) -> Result<(), LoadError> {
        self.recall_history(cluster).await?;
        if let Some(accounts) = recall(&mut self.credits, &cluster.metrics).await? {
            cluster.state().engine.recall_accounts(accounts);
        }
        let appetites = recall(&mut self.appetites, &cluster.metrics).await?.unwrap_or_default();
        cluster.state().tenants.all.values_mut().for_each(|tenant| tenant.pool.recall(&appetites));
        if let Some(lessons) = recall(&mut self.lessons, &cluster.metrics).await? {
            cluster.state().engine.recall_lessons(lessons);
        }
        targets.start_from(recall(&mut self.models, &cluster.metrics).await?.unwrap_or_else(|| targets.models()));
        Ok(())
    }

    /// Saves what has been learned. Returns whether all went well. A failure is logged, and the next attempt starts afresh.
    pub async fn save(&mut self, cluster: &Arc<Cluster>, targets: &Targets) -> bool {
        if !cluster.leadership.holds_lease() {
            return false;
        }
        let _timer = cluster.metrics.time(Task::Checkpoint);
        let (parts, shared) = (cluster.state().engine.snapshot_parts(), cluster.clone());
        let history = (0..parts).map(move |part| shared.state().engine.snapshot(part, parts));
        let models = targets.models();
        let accounts = cluster.state().engine.accounts();
        let appetites = cluster.state().tenants.appetites();
        let lessons = cluster.state().engine.lessons();
        let (lessons, appetites, history, models, credits) = tokio::join!(
            OptionFuture::from(lessons.map(|lessons| save(&mut self.lessons, [lessons], cluster))),
            save_any(&mut self.appetites, appetites, cluster),
            save(&mut self.history, history, cluster),
            save_any(&mut self.models, models, cluster),
            save_any(&mut self.credits, accounts, cluster),
        );
        lessons != Some(false) && appetites && history && models && credits
    }
}

/// A cluster that has never used a feature gets no checkpoint for it.
async fn save_any<K, V>(store: &mut Store<BTreeMap<K, V>>, entries: BTreeMap<K, V>, cluster: &Cluster) -> bool
where
    BTreeMap<K, V>: Stored,
{
    (entries.is_empty() && !store.has_any()) || save(store, [entries], cluster).await
}

/// A checkpoint of one part.
async fn recall<T: Stored>(store: &mut Store<T>, metrics: &Metrics) -> Result<Option<T>, LoadError> {
    Ok(load(store, metrics).await?.and_then(|mut parts| parts.next()))
}

async fn load<T: Stored>(store: &mut Store<T>, metrics: &Metrics) -> Result<Option<Parts<T>>, LoadError> {
    let loaded = loop {
        match store.load().await {
            Err(error @ LoadError::Unavailable(_)) => tracing::warn!("{error}"),
            outcome => break outcome?,
        }
        tokio::time::sleep(RETRY).await;
    };
    metrics.checkpoints.with_label_values(&["Damaged"]).inc_by(loaded.damaged);
    Ok(loaded.snapshot.inspect(|_| metrics.checkpoints.with_label_values(&["Loaded"]).inc()))
}

async fn save<T: Stored>(
    store: &mut Store<T>,
    parts: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
    cluster: &Cluster,
) -> bool {
    let saved = tokio::time::timeout(SAVE_TIMEOUT, store.save(parts, cluster.clock.now())).await;
    let saved = saved.unwrap_or_else(|elapsed| Err(elapsed.into()));
    cluster.metrics.checkpoints.with_label_values(&[if saved.is_ok() { "Saved" } else { "Failed" }]).inc();
    saved.inspect_err(|error| tracing::error!("cannot write the checkpoint {}: {error:#}", T::NAME)).is_ok()
}

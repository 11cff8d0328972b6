//! `plimsoll restore`: taking back what Plimsoll changed, from the records on the objects themselves.
//!
//! Running pods grow before waiting ones are freed. The other way round, the default scheduler would send pods to
//! nodes that look empty and are busy.

mod autoscalers;
mod owners;
mod restarting;
mod room;
mod running;
mod waiting;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::DeleteParams;
use kube::{Api, Resource, ResourceExt};
use owners::Replacer;
use restarting::Restarts;
use tokio::sync::OnceCell;

use super::{Installation, pause};
use crate::api::{INSTALLATION, ORIGINAL_ANNOTATION, has_finished};
use crate::cluster::{list, promptly};

/// How many nodes, or waiting pods, are worked on together.
const AT_ONCE: usize = 16;

/// What to do.
#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Change nothing.
    pub dry_run: bool,
    /// Evict the pods that cannot be restored in place, and wait this long for each to be replaced.
    pub restart: Option<Duration>,
}

/// What became of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Outcome {
    /// The operator is still installed, and has been stopped from changing anything more.
    Paused,
    /// It has been deleted.
    Removed,
    /// It is as its author wrote it.
    Restored,
    /// It was waiting for Plimsoll, and a pod as written takes its place.
    Freed,
    /// It was evicted, and its replacement is ready.
    Restarted,
    /// It runs, but not as written.
    NeedsRestart,
    /// Its author must change something.
    NeedsAttention,
    /// The API server failed.
    Failed,
}

/// One line of the result.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Entry {
    /// What became of it.
    pub outcome: Outcome,
    /// Its kind, namespace and name.
    pub object: String,
    /// The particulars.
    pub detail: String,
}

impl Entry {
    fn new<K: Resource<DynamicType = ()>>(object: &K, outcome: Outcome, detail: impl ToString) -> Self {
        let namespace = object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
        Self {
            outcome,
            object: format!("{} {namespace}{}", K::kind(&()), object.name_any()),
            detail: detail.to_string(),
        }
    }

    fn failure(object: &str, error: &anyhow::Error) -> Self {
        Self { outcome: Outcome::Failed, object: object.to_owned(), detail: format!("{error:#}") }
    }
}

/// What every step of a restore shares.
struct Restorer {
    client: kube::Client,
    dry_run: bool,
    /// Whether Plimsoll's scheduler may still be placing pods.
    is_installed: bool,
    /// The controllers whose own templates name that scheduler.
    insistent: BTreeSet<Replacer>,
    /// The pods without a node, as a dry run saw them.
    unbound: OnceCell<Vec<Pod>>,
}

/// Restores all that it can. Running it again does no harm, and carries on where there is now room.
///
/// It fails as a whole only before it has changed anything. After that, a failure is one more entry.
pub async fn restore(installation: &Installation, Options { dry_run, restart }: Options) -> anyhow::Result<Vec<Entry>> {
    let (client, is_installed) = (installation.client.clone(), installation.exists().await?);
    let mut restorer = Restorer { client, dry_run, is_installed, insistent: BTreeSet::new(), unbound: OnceCell::new() };
    let nodes: Vec<Node> = list(&Api::all(restorer.client.clone()), "", Some).await?;
    let mut entries = Vec::from_iter(restorer.stop_operator(installation).await?);
    let or_failure =
        |object, outcome: anyhow::Result<_>| outcome.unwrap_or_else(|error| vec![Entry::failure(object, &error)]);
    entries.extend(or_failure("HPAs and ScalingTargets", restorer.restore_autoscalers().await));
    let packed = match restorer.survey().await {
        Ok(packed) => packed,
        Err(error) => return Ok([entries, vec![Entry::failure("Pods", &error)]].concat()),
    };

    let restoring = futures::stream::iter(nodes.iter().filter(|node| packed.contains(&node.name_any())));
    let mut results = restoring.map(|node| restorer.restore_node(node)).buffered(AT_ONCE).concat().await;
    entries.extend(or_failure("Waiting pods", restorer.free_waiting().await));
    if let Some(patience) = restart {
        Restarts::new(&restorer, &installation.client_without_retries, &nodes, patience).run(&mut results).await;
    }
    entries.extend(results.into_iter().map(|result| result.entry));
    entries.extend(restorer.insistent.iter().map(|owner| Entry {
        outcome: Outcome::NeedsAttention,
        object: format!("{} {}/{}", owner.kind, owner.namespace, owner.name),
        detail: "Its template says schedulerName: plimsoll. Remove that, or its new pods will wait".to_owned(),
    }));
    entries.sort();
    Ok(entries)
}

impl Restorer {
    /// Makes sure that no new pod is sized.
    async fn stop_operator(&self, installation: &Installation) -> anyhow::Result<Option<Entry>> {
        if self.is_installed {
            if !self.dry_run && pause::reason(installation).await?.is_none() {
                pause::pause(installation, "`plimsoll restore` was run.").await?;
            }
            let detail = "It is still installed. `plimsoll resume` lets it act again".to_owned();
            return Ok(Some(Entry {
                outcome: Outcome::Paused,
                object: format!("Plimsoll in {}", installation.namespace),
                detail,
            }));
        }
        let Some(webhook) = installation.webhook().await? else { return Ok(None) };
        let (api, params) = (Api::<MutatingWebhookConfiguration>::all(self.client.clone()), DeleteParams::default());
        let entry = Entry::new(&webhook, Outcome::Removed, "Its operator has gone");
        Ok(Some(self.change(entry, api.delete(INSTALLATION, &params)).await))
    }

    /// Finds the insistent controllers, and returns the nodes that have a pod which Plimsoll sized.
    async fn survey(&mut self) -> anyhow::Result<BTreeSet<String>> {
        let mut suspects = BTreeSet::new();
        let node_of = |pod: Pod| {
            let pod = Some(pod).filter(|pod| !has_finished(pod))?;
            suspects.extend(Replacer::that_may_insist(&pod));
            pod.annotations().contains_key(ORIGINAL_ANNOTATION).then_some(pod.spec?.node_name?)
        };
        let packed = list(&Api::all(self.client.clone()), "", node_of).await?;
        for owner in suspects {
            if owner.insists(&self.client).await? {
                self.insistent.insert(owner);
            }
        }
        Ok(packed.into_iter().collect())
    }

    fn insists(&self, pod: &Pod) -> bool {
        Replacer::of(pod).is_some_and(|owner| self.insistent.contains(&owner))
    }

    /// The objects of the same kind in the same namespace.
    fn near<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, object: &K) -> Api<K> {
        Api::namespaced(self.client.clone(), &object.namespace().unwrap_or_default())
    }

    /// Makes a change, unless this is a dry run. Returns its entry, or else its failure.
    async fn change<T>(&self, entry: Entry, change: impl Future<Output = kube::Result<T>>) -> Entry {
        match if self.dry_run { None } else { promptly(change).await.err() } {
            None => entry,
            Some(error) => Entry::failure(&entry.object, &error),
        }
    }
}

//! Evicting the pods that cannot be restored in place: one at a time, and only where the replacement can start.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use super::owners::Replacer;
use super::room::Room;
use super::running::Restored;
use super::{Entry, Outcome, Restorer};
use crate::api::mutation;
use crate::api::{Door, PodSummary, condition, is_tied, memory_of, resize};
use crate::cluster::resizing::Resizes;
use crate::cluster::{evict, list};
use crate::units::Millicores;

const POLL: Duration = Duration::from_millis(500);

/// A run of restarts.
pub struct Restarts<'a> {
    restorer: &'a Restorer,
    /// It does not retry by itself, which for a disruption budget would take minutes.
    evictor: &'a kube::Client,
    nodes: &'a [Node],
    patience: Duration,
    /// Nodes that had too little room, and how much. They are not asked again until they lose a pod.
    full: BTreeMap<String, Room>,
    /// Whether a replacement has failed to become ready. Going on might take down one workload after another.
    has_halted: bool,
}

impl<'a> Restarts<'a> {
    pub fn new(restorer: &'a Restorer, evictor: &'a kube::Client, nodes: &'a [Node], patience: Duration) -> Self {
        Self { restorer, evictor, nodes, patience, full: BTreeMap::new(), has_halted: false }
    }

    /// Restarts what it safely can of the pods that need it, and brings their results up to date.
    pub async fn run(mut self, results: &mut [Restored]) {
        for at in 0..results.len() {
            let Some(pod) = results[at].restartable.take() else { continue };
            match self.restart(&pod).await {
                Ok(Err(why)) => results[at].entry.detail += &format!(". Not restarted: {why}"),
                Ok(Ok(entry)) => {
                    results[at].entry = entry;
                    self.grow_neighbours(&pod, results).await;
                }
                Err(error) => {
                    self.has_halted = true;
                    results[at].entry = Entry::new(&*pod, Outcome::Failed, format!("{error:#}"));
                }
            }
        }
    }

    /// They may have room now, and so need no restart.
    async fn grow_neighbours(&mut self, gone: &Pod, results: &mut [Restored]) {
        let own = PodSummary::of(gone).node.filter(|_| !self.restorer.dry_run);
        let Some(node) = self.nodes.iter().find(|node| node.metadata.name == own.as_deref().map(str::to_owned)) else {
            return;
        };
        self.full.remove(&node.name_any());
        for fresh in self.restorer.restore_node(node).await {
            let earlier = results.iter_mut().find(|earlier| earlier.entry.object == fresh.entry.object);
            if let Some(earlier) =
                earlier.filter(|earlier| earlier.restartable.is_some() || fresh.entry.outcome == Outcome::Restored)
            {
                *earlier = fresh;
            }
        }
    }

    /// What became of a pod that was evicted, or why it was not.
    async fn restart(&mut self, pod: &Pod) -> anyhow::Result<Result<Entry, String>> {
        let refusal = |why: &str| Ok(Err(why.to_owned()));
        let Some(owner) = Replacer::of(pod) else { return refusal("no known controller would replace it") };
        let full_size = resize::asked(pod).nearest(&PodSummary::of(pod).written, Millicores::ZERO);
        if owner.kind == "Job" {
            return refusal("its Job would lose its work");
        } else if self.restorer.insists(pod) {
            return refusal("its replacement would wait for Plimsoll");
        } else if self.has_halted {
            return refusal("an earlier restart failed");
        } else if let Some(why) = Resizes::near(&self.restorer.client, pod).why_forbidden(pod, &full_size).await? {
            return refusal(&format!("its replacement would be refused: {why}"));
        } else if !self.has_room_for(pod).await? {
            return refusal(
                "no node is sure to have room for it as written. Add one, or use `kubectl rollout restart`",
            );
        }
        // A pod that is not ready itself may be replaced by another that is not.
        let wanted = self.ready_siblings(pod).await? + usize::from(is_ready(pod));
        if let Err(why) = self.evict(pod).await? {
            return Ok(Err(why));
        }
        let deadline = Instant::now() + self.patience;
        while !self.restorer.dry_run && (self.exists(pod).await? || self.ready_siblings(pod).await? < wanted) {
            anyhow::ensure!(
                Instant::now() < deadline,
                "It was evicted, and not replaced by a ready pod within {:?}",
                self.patience
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(Ok(Entry::new(pod, Outcome::Restarted, format!("Evicted, for its {} to replace", owner.kind))))
    }

    /// The Eviction API answers 429 while a disruption budget forbids it.
    async fn evict(&self, pod: &Pod) -> anyhow::Result<Result<(), String>> {
        let (dry_run, deadline) = (self.restorer.dry_run, Instant::now() + self.patience);
        loop {
            match evict(self.evictor, pod, dry_run).await {
                Err(kube::Error::Api(status)) if status.code == 429 && !dry_run && Instant::now() < deadline => {}
                Err(kube::Error::Api(status)) if ![404, 409].contains(&status.code) => return Ok(Err(status.message)),
                Ok(_) | Err(kube::Error::Api(_)) => return Ok(Ok(())),
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn exists(&self, pod: &Pod) -> anyhow::Result<bool> {
        let found = self.restorer.near(pod).get_metadata_opt(&pod.name_any()).await?;
        Ok(found.is_some_and(|found| found.uid() == pod.uid()))
    }

    async fn ready_siblings(&self, pod: &Pod) -> anyhow::Result<usize> {
        let owner = Replacer::of(pod);
        let counts =
            |other: Pod| (other.uid() != pod.uid() && Replacer::of(&other) == owner && is_ready(&other)).then_some(());
        Ok(list(&self.restorer.near(pod), "", counts).await?.len())
    }

    async fn has_room_for(&mut self, pod: &Pod) -> anyhow::Result<bool> {
        let (PodSummary { written, overhead, node: own, .. }, mut replacement) = (PodSummary::of(pod), pod.clone());
        mutation::undo(&mut replacement);
        let spec = replacement.spec.unwrap_or_default();
        for node in self.nodes.iter().filter(|node| Door::of(node).admits(&spec)) {
            let (cpu, memory) = match node.metadata.name == own.as_deref().map(str::to_owned) {
                true => (written.request() + overhead - resize::held(pod), 0),
                false if is_tied(&spec) => continue,
                false => (written.request() + overhead, memory_of(pod)),
            };
            let suffices = |room: &Room| room.cpu >= cpu && room.memory >= memory;
            if self.full.get(&node.name_any()).is_none_or(suffices) {
                let room = self.restorer.room_on(node).await?;
                if suffices(&room) {
                    return Ok(true);
                }
                self.full.insert(node.name_any(), room);
            }
        }
        Ok(false)
    }
}

fn is_ready(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

//! Resizing one node's pods back to what their authors wrote.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::json;

use super::{Entry, Outcome, Restorer, room};
use crate::api::{ORIGINAL_ANNOTATION, Original, PodSummary, resize};
use crate::cluster::as_plimsoll;
use crate::cluster::resizing::{ResizeError, Resizes};
use crate::policy::packing::containers::{Cpu, PodCpu};
use crate::policy::packing::restoring::{Claim, grant};
use crate::units::Millicores;

/// Room that has just been given up wakes the pods that fit nowhere, and they must be seen before it is taken.
const SETTLING: Duration = Duration::from_secs(1);

/// What became of a running pod.
pub struct Restored {
    pub entry: Entry,
    /// The pod, if a restart is the way to restore it.
    pub restartable: Option<Box<Pod>>,
}

/// Why a pod goes no further.
enum Stop {
    NeedsRestart(String),
    /// The same, but that is not for this command to do.
    LeftAlone(String),
    Failed(String),
    Gone,
}

impl From<ResizeError> for Stop {
    fn from(error: ResizeError) -> Self {
        match error {
            ResizeError::Gone => Self::Gone,
            ResizeError::Api(_) => Self::Failed(error.to_string()),
            _ => Self::NeedsRestart(error.to_string()),
        }
    }
}

/// A pod on its way back.
struct Case<'a> {
    restorer: &'a Restorer,
    pod: Pod,
    written: PodCpu,
    /// Its request at the start.
    was: Millicores,
    /// Its CPU now, or as it would be but for a dry run.
    now: PodCpu,
    goal: PodCpu,
    stop: Option<Stop>,
}

impl Restorer {
    /// Restores the pods that Plimsoll sized on a node. A failure there harms no other node.
    pub(super) async fn restore_node(&self, node: &Node) -> Vec<Restored> {
        let failure = |error| {
            vec![Restored { entry: Entry::new(node, Outcome::Failed, format!("{error:#}")), restartable: None }]
        };
        self.try_node(node).await.unwrap_or_else(failure)
    }

    async fn try_node(&self, node: &Node) -> anyhow::Result<Vec<Restored>> {
        let is_sized = |pod: &Pod| {
            pod.annotations().contains_key(ORIGINAL_ANNOTATION) && pod.metadata.deletion_timestamp.is_none()
        };
        let (sized, others): (Vec<Pod>, Vec<Pod>) =
            self.pods_on(&node.name_any()).await?.into_iter().partition(is_sized);
        let mut cases: Vec<Case> = sized.into_iter().map(|pod| Case::new(self, pod)).collect();
        let held = |cases: &[Case]| room::held_by(cases.iter().map(|case| &case.pod));
        let before = held(&cases);
        join_all(cases.iter_mut().map(async |case| case.stop = case.shrink(node).await.err())).await;
        if held(&cases) < before {
            tokio::time::sleep(SETTLING).await;
        }

        let room = if self.dry_run {
            let landing = self.bound_for(&node.name_any()).await?;
            room::allocatable(node) - room::held_by(others.iter().chain(&landing)) - cases.iter().map(Case::held).sum()
        } else {
            self.room_on(node).await?.cpu
        };
        let growing: Vec<&mut Case> =
            cases.iter_mut().filter(|case| case.stop.is_none() && case.now != case.goal).collect();
        let claim = |case: &&mut Case| Claim {
            priority: case.pod.spec.as_ref().and_then(|spec| spec.priority).unwrap_or(0),
            growth: case.goal.request() - case.now.request(),
        };
        let granted = grant(&growing.iter().map(claim).collect::<Vec<_>>(), room);
        join_all(growing.into_iter().zip(granted).map(async |(case, is_granted)| {
            case.stop = match is_granted {
                true => case.resize(case.goal.clone()).await.err().map(Stop::from),
                false => Some(Stop::NeedsRestart(format!("{} has no room for it to grow", node.name_any()))),
            };
        }))
        .await;
        Ok(join_all(cases.into_iter().map(Case::conclude)).await.into_iter().flatten().collect())
    }
}

impl<'a> Case<'a> {
    fn new(restorer: &'a Restorer, pod: Pod) -> Self {
        let now = resize::applied(&pod);
        Self {
            restorer,
            written: PodCpu::clone(&PodSummary::of(&pod).written),
            was: now.request(),
            goal: now.clone(),
            now,
            stop: None,
            pod,
        }
    }

    fn held(&self) -> Millicores {
        self.now.request() + PodSummary::of(&self.pod).overhead
    }

    /// Does what needs no room. A deferred resize would hold that back, and take the next room that appears.
    async fn shrink(&mut self, node: &Node) -> Result<(), Stop> {
        let stop_if = |condition: bool, stop: fn(String) -> Stop, why: &str| {
            if condition { Err(stop(why.to_owned())) } else { Ok(()) }
        };
        stop_if(Original::of(&self.pod).is_none(), Stop::LeftAlone, "its record cannot be read by this release")?;
        stop_if(!room::is_ready(node), Stop::LeftAlone, "its node is not ready")?;
        let other =
            resize::other_resizer(&self.pod).filter(|_| self.now == resize::asked(&self.pod)).map(str::to_owned);
        if !self.restorer.dry_run {
            self.pod = Resizes::near(&self.restorer.client, &self.pod).withdraw(&self.pod).await?;
        }
        if self.now == self.written {
            return Ok(());
        }
        stop_if(other.is_some(), Stop::LeftAlone, &format!("{} has resized it since", other.unwrap_or_default()))?;
        stop_if(self.now.whole != Cpu::default(), Stop::NeedsRestart, "pod-level resources cannot be resized")?;
        stop_if(resize::restarts(&self.pod), Stop::NeedsRestart, "its resizePolicy would restart a container")?;

        self.goal = self.now.nearest(&self.written, room::allocatable(node));
        match self.resize(self.now.without_growth(&self.goal)).await {
            // A quota or a LimitRange may not allow a lifted limit, and the request can still be restored.
            Err(ResizeError::Refused(_)) if self.goal != self.now.nearest(&self.written, Millicores::ZERO) => {
                self.goal = self.now.nearest(&self.written, Millicores::ZERO);
                Ok(self.resize(self.now.without_growth(&self.goal)).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    async fn resize(&mut self, cpu: PodCpu) -> Result<(), ResizeError> {
        if !self.restorer.dry_run {
            self.pod = Resizes::near(&self.restorer.client, &self.pod).resize(&self.pod, &cpu).await?;
        }
        self.now = cpu;
        Ok(())
    }

    /// What Kubernetes does not let a resize undo.
    fn remainder(&self) -> Option<&'static str> {
        let mut pairs = self.now.containers.iter().zip(&self.written.containers);
        if self.now == self.written {
            None
        } else if self.written.is_guaranteed() {
            Some("it cannot become Guaranteed again")
        } else if pairs.any(|(now, written)| now.lasting && now != written) {
            Some("a request or a limit that was added cannot be removed")
        } else {
            Some("an init container cannot be resized")
        }
    }

    async fn conclude(mut self) -> Option<Restored> {
        let (was, now, written) = (self.was, self.now.request(), self.written.request());
        let stop = self.stop.take().or(self.remainder().map(|why| Stop::NeedsRestart(why.to_owned())));
        let (entry, is_restartable) =
            (|outcome, detail| Entry::new(&self.pod, outcome, detail), matches!(stop, Some(Stop::NeedsRestart(_))));
        let entry = match stop {
            Some(Stop::Gone) => return None,
            Some(Stop::Failed(error)) => entry(Outcome::Failed, error),
            Some(Stop::NeedsRestart(why) | Stop::LeftAlone(why)) => {
                entry(Outcome::NeedsRestart, format!("Requests {now} of {written}: {why}"))
            }
            None => {
                let patch = Patch::Merge(
                    json!({"metadata": {"uid": self.pod.uid(), "annotations": {ORIGINAL_ANNOTATION: null}}}),
                );
                let (pods, name, params) = (self.restorer.near(&self.pod), self.pod.name_any(), as_plimsoll());
                let entry = entry(Outcome::Restored, format!("Request {was} to {now}"));
                self.restorer.change(entry, pods.patch_metadata(&name, &params, &patch)).await
            }
        };
        Some(Restored { restartable: is_restartable.then(|| self.pod.into()), entry })
    }
}

//! One object's status, and the order of the steps that change it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kube::{Api, Resource, ResourceExt};

use super::brief::Brief;
use crate::api::Mode;
use crate::api::job::{DeadlineJob, JobStatus, Phase, RunStatus};
use crate::cluster::{Cluster, Name, promptly};
use crate::controllers::conditions::{self, Finding};
use crate::policy::backoff::Backoff;

/// Figures alone are written no more often than after this many readings.
const READINGS_PER_WRITE: u32 = 2;
const RETRY: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(30) };
/// Other objects add to a profile, and a CronJob can change.
const READINGS_PER_BRIEF: u32 = 4;

/// What stands in a step's way, as the reason and the message of the Ready condition.
pub struct Trouble(pub &'static str, pub String);

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self("ApiServerFailed", format!("{error:#}"))
    }
}

/// Whether there is nothing left to do for an object. One that was refused is reconsidered when its spec changes.
pub fn is_over(object: &DeadlineJob) -> bool {
    let is_done = |status: &JobStatus| has_ended(status, object.metadata.generation);
    object.metadata.deletion_timestamp.is_some() || object.status.as_ref().is_some_and(is_done)
}

fn has_ended(status: &JobStatus, generation: Option<i64>) -> bool {
    let is_current =
        || status.conditions.iter().any(|it| it.type_ == "Complete" && it.observed_generation == generation);
    matches!(status.phase, Phase::Succeeded | Phase::Failed) || (status.phase == Phase::Refused && is_current())
}

/// When something that failed may be tried again.
#[derive(Default)]
struct Retry(Option<(Instant, Duration, Trouble)>);

impl Retry {
    fn is_due(&self) -> bool {
        self.0.as_ref().is_none_or(|(failed, wait, _)| failed.elapsed() >= *wait)
    }

    fn note(&mut self, outcome: Result<(), Trouble>) {
        let wait = RETRY.after(self.0.as_ref().map(|(_, wait, _)| *wait));
        self.0 = outcome.err().map(|trouble| (Instant::now(), wait, trouble));
    }
}

/// What the leader knows of one object.
pub struct Session {
    pub object: Arc<DeadlineJob>,
    /// The watch can lag, so this is read afresh once and is the truth from then on.
    pub status: JobStatus,
    /// The last that could be made.
    pub brief: Option<Arc<Brief>>,
    /// The briefs with which a CronJob's runs began, by their UIDs.
    pub briefs: BTreeMap<String, Arc<Brief>>,
    pub has_learned: bool,
    /// When it was last considered for admission.
    pub reviewed: Option<Instant>,
    /// When it last was admitted.
    pub admitted: Option<Instant>,
    pub interval: Duration,
    written: Option<(JobStatus, Instant)>,
    preparing: Retry,
    acting: Retry,
}

impl Session {
    pub fn new(object: Arc<DeadlineJob>, interval: Duration) -> Self {
        let (status, briefs, preparing, acting) = Default::default();
        Self {
            object,
            status,
            brief: None,
            briefs,
            has_learned: false,
            reviewed: None,
            admitted: None,
            interval,
            written: None,
            preparing,
            acting,
        }
    }

    pub fn set_object(&mut self, object: Arc<DeadlineJob>) {
        if object.metadata.generation != self.object.metadata.generation {
            (self.preparing, self.acting) = Default::default();
        }
        self.object = object;
    }

    pub fn namespace(&self) -> String {
        self.object.namespace().unwrap_or_default()
    }

    pub fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
        cluster: &Cluster,
    ) -> Api<K> {
        Api::namespaced(cluster.client.clone(), &self.namespace())
    }

    pub fn recurs(&self) -> bool {
        self.object.spec.cron_job_name.is_some()
    }

    /// Whether it may change what was written.
    pub fn enforces(&self, is_paused: bool) -> bool {
        self.object.spec.mode == Mode::Enforce && !is_paused
    }

    /// The brief, if that is of the spec as it is now.
    pub fn current_brief(&self) -> Option<&Arc<Brief>> {
        self.brief.as_ref().filter(|brief| brief.generation == self.object.metadata.generation)
    }

    /// Whether it has a run to size.
    pub fn awaits_admission(&self) -> bool {
        self.written.is_some()
            && self.status.phase != Phase::Running
            && !has_ended(&self.status, self.object.metadata.generation)
    }

    /// The runs whose Jobs have been made and have not ended, each with that Job's namespace and UID.
    pub fn open_runs(&self) -> impl Iterator<Item = (Name, &RunStatus)> {
        let open = self.status.runs.iter().filter(|run| run.outcome.is_none());
        open.filter_map(|run| Some(((self.namespace(), run.uid.clone()?), run)))
    }

    pub fn note(&mut self, type_: &'static str, holds: bool, reason: &'static str, message: String) {
        let conditions = &mut self.status.conditions;
        let condition =
            conditions::updated(conditions, self.object.metadata.generation, Finding { type_, holds, reason, message });
        match conditions.iter_mut().find(|earlier| earlier.type_ == type_) {
            Some(earlier) => *earlier = condition,
            None => conditions.push(condition),
        }
    }

    /// Reads what is needed to decide.
    pub async fn prepare(&mut self, cluster: &Cluster) {
        let is_stale = |brief: &Arc<Brief>| {
            self.awaits_admission() && (self.has_learned || brief.made.elapsed() >= READINGS_PER_BRIEF * self.interval)
        };
        if self.current_brief().is_none_or(is_stale) && self.preparing.is_due() {
            let outcome = self.read(cluster).await;
            self.preparing.note(outcome);
        }
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<(), Trouble> {
        if self.written.is_none() {
            let stored: DeadlineJob = promptly(self.api(cluster).get(&self.object.name_any())).await?;
            let stored = Some(stored).filter(|it| it.uid() == self.object.uid()).context("it has been replaced")?;
            self.status = stored.status.unwrap_or_default();
            self.written = Some((self.status.clone(), Instant::now()));
        }
        self.brief = Some(Arc::new(Brief::make(cluster, self).await?));
        (self.has_learned, self.reviewed) = (false, None);
        Ok(())
    }

    /// Carries out what was decided, and reports.
    pub async fn act(&mut self, cluster: &Cluster) {
        if self.written.is_none() || !self.acting.is_due() {
            return;
        }
        let outcome = self.advance(cluster).await;
        let trouble = outcome.as_ref().err().or(self.preparing.0.as_ref().map(|(.., trouble)| trouble));
        let (holds, reason, message) = match trouble {
            Some(Trouble(reason, message)) => (false, *reason, message.clone()),
            None if self.object.spec.mode == Mode::Observe => (true, "Observing", "Jobs run as written".to_owned()),
            None if cluster.state().is_paused => {
                (false, "Paused", "New Jobs run as written until `plimsoll resume`".to_owned())
            }
            None => (true, "Enforcing", "Jobs are sized to the deadline".to_owned()),
        };
        self.note("Ready", holds, reason, message);
        let saved = if self.has_news() { self.save(cluster).await } else { Ok(()) };
        saved
            .as_ref()
            .inspect_err(|error| tracing::warn!(job = self.object.name_any(), "cannot write the status: {error:#}"))
            .ok();
        self.acting.note(outcome.and(saved.map_err(Trouble::from)));
    }

    async fn advance(&mut self, cluster: &Cluster) -> Result<(), Trouble> {
        if self.recurs() {
            self.adopt_runs(cluster);
        } else if self.status.phase == Phase::Running && self.status.runs.first().is_some_and(|run| run.uid.is_none()) {
            self.make_job(cluster).await?;
        }
        self.follow_runs(cluster).await?;
        if self.status.phase == Phase::Running && self.status.runs.first().is_none_or(|run| run.outcome.is_some()) {
            self.conclude(cluster).await?;
        }
        Ok(())
    }

    fn has_news(&self) -> bool {
        let gist = |status: &JobStatus| {
            let of_run = |run: &RunStatus| (run.uid.clone(), run.started_at.is_some(), run.needed_cpu, run.outcome);
            let reasons =
                Vec::from_iter(status.conditions.iter().map(|it| (it.reason.clone(), it.observed_generation)));
            let learned = status.plan.as_ref().map(|plan| plan.runs_learned);
            (status.phase, reasons, learned, Vec::from_iter(status.runs.iter().map(of_run)))
        };
        self.written.as_ref().is_some_and(|(written, at)| {
            *written != self.status
                && (at.elapsed() >= READINGS_PER_WRITE * self.interval || gist(written) != gist(&self.status))
        })
    }

    /// Writes the status if it has changed.
    pub async fn save(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
        let Some((written, _)) = self.written.as_ref().filter(|(written, _)| *written != self.status) else {
            return Ok(());
        };
        let (api, about) = (self.api::<DeadlineJob>(cluster), self.object.object_ref(&()));
        conditions::write(cluster, &api, &about, &self.status, [&written.conditions, &self.status.conditions]).await?;
        self.written = Some((self.status.clone(), Instant::now()));
        Ok(())
    }
}

//! Following a run, and recording how it ends.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::session::{Session, Trouble};
use super::wording::account;
use super::{length, seconds_between};
use crate::api::job::{Ending, JobSummary, Outcome, PodRun, RunStatus};
use crate::cluster::{Cluster, Name, promptly};
use crate::policy::deadlines::Gauge;

/// The watch on pods may be behind that on Jobs, but hardly by more than this many seconds.
const POD_PATIENCE: f64 = 30.0;

/// Brings a run's record up to date with its pods, of which `lanes` run at a time.
fn take_in(run: &mut RunStatus, job: Option<&JobSummary>, pods: &[(PodRun, Gauge)], lanes: u32) {
    let mut earlier = Gauge::from(run.readings);
    pods.iter().for_each(|(_, gauge)| earlier.read_memory(gauge.peak_memory));
    // A failed pod's work is lost, and so is that of the pods which a suspension deletes.
    let (is_suspended, failures) = job.map_or((false, run.failures), |job| (job.is_suspended, job.failures));
    let has_ended = job.is_none_or(|job| job.ending.is_some());
    if !has_ended && (is_suspended || failures > run.failures) {
        (run.started_at, earlier) = (None, Gauge { peak_memory: earlier.peak_memory, ..Gauge::default() });
    }
    let counted = || pods.iter().filter(|(pod, _)| !is_suspended && !pod.has_failed);
    run.readings = earlier.merged(Gauge::of_lanes(&Vec::from_iter(counted().map(|(_, gauge)| *gauge)), lanes)).into();
    run.started_at = counted().filter_map(|(pod, _)| pod.started.map(Time)).chain(run.started_at.take()).min();
    run.killed_for_memory =
        run.killed_for_memory.take().or(pods.iter().find_map(|(pod, _)| pod.killed_for_memory.clone()));
    run.failures = failures;
}

impl Session {
    pub async fn follow_runs(&mut self, cluster: &Cluster) -> Result<(), Trouble> {
        // The newest comes last, so that the condition is about it.
        for at in (0..self.status.runs.len()).rev() {
            let run = &self.status.runs[at];
            if let Some(uid) = run.uid.clone().filter(|_| run.outcome.is_none()) {
                self.follow(cluster, at, (self.namespace(), uid)).await?;
            }
        }
        Ok(())
    }

    async fn summary_of(&self, cluster: &Cluster, name: &str, uid: &str) -> anyhow::Result<Option<JobSummary>> {
        let is_own = |job: &JobSummary| job.uid == uid;
        let watched = cluster.state().jobs.batch.get(&(self.namespace(), name.to_owned())).cloned().filter(is_own);
        if watched.is_some() {
            return Ok(watched);
        }
        // It may be too new for the watch.
        Ok(promptly(self.api::<Job>(cluster).get_opt(name)).await?.as_ref().and_then(JobSummary::of).filter(is_own))
    }

    async fn follow(&mut self, cluster: &Cluster, at: usize, key: Name) -> Result<(), Trouble> {
        let (job, now) = (self.summary_of(cluster, &self.status.runs[at].job, &key.1).await?, Timestamp::now());
        let brief = self.briefs.get(&key.1).or(self.brief.as_ref()).cloned();
        let gauged: Vec<(PodRun, Gauge)> = cluster.state().jobs.pods_of(&key).map(|(_, it)| it.clone()).collect();
        let pods = || gauged.iter().map(|(pod, _)| pod);
        if let Some(brief) = brief.as_ref().filter(|_| !self.recurs()) {
            self.status.runs[at].deadline = Some(Time(self.next_deadline(brief, now)));
        }
        let run = &mut self.status.runs[at];
        take_in(run, job.as_ref(), &gauged, brief.as_ref().map_or(1, |it| it.template.pods));

        let Some(job) = job else {
            self.end(cluster, at, &key, Outcome::Deleted, now);
            return Ok(());
        };
        let has_settled = |ended| pods().all(|pod| pod.has_ended) || seconds_between(ended, now) > POD_PATIENCE;
        match job.ending {
            Some(Ending::Complete(completed)) if has_settled(completed) => {
                let finished = pods().filter_map(|pod| pod.finished).max().unwrap_or(completed);
                run.started_at.get_or_insert(Time(job.created));
                let is_met = run.deadline.as_ref().is_none_or(|deadline| finished <= deadline.0);
                if job.failures == 0 && pods().all(|pod| !pod.has_restarted) {
                    self.learn(cluster, at, brief.as_deref(), finished).await?;
                }
                self.end(cluster, at, &key, if is_met { Outcome::Met } else { Outcome::Missed }, finished);
            }
            Some(Ending::Failed(failed)) if has_settled(failed) => {
                let outcome = if run.killed_for_memory.is_some() { Outcome::OutOfMemory } else { Outcome::Failed };
                self.end(cluster, at, &key, outcome, failed);
            }
            Some(_) => {}
            None => {
                let killed = brief.as_ref().zip(run.killed_for_memory.as_ref());
                let is_lost = killed.is_some_and(|(brief, container)| brief.template.depends_on(container));
                let is_doomed = {
                    let state = &mut *cluster.state();
                    self.pace(state, at, &key, brief, now);
                    is_lost && self.may_retry(state, &self.status.runs[at]) && !state.is_paused
                };
                // Its Job would only try again with the same memory. The status keeps the cause once the pod has gone.
                if is_doomed && !job.is_stopping {
                    self.save(cluster).await?;
                    self.patch_job(cluster, &self.status.runs[at], serde_json::json!({"activeDeadlineSeconds": 1}))
                        .await?;
                }
            }
        }
        Ok(())
    }

    fn end(&mut self, cluster: &Cluster, at: usize, key: &Name, outcome: Outcome, finished: Timestamp) {
        let run = &mut self.status.runs[at];
        run.runtime = run.started_at.as_ref().map(|started| length(seconds_between(started.0, finished)));
        (run.outcome, run.finished_at, run.expected_finish) = (Some(outcome), Some(Time(finished)), None);
        let account = account(run);
        self.note("OnTime", outcome == Outcome::Met, outcome.name(), account);
        self.briefs.remove(&key.1);
        cluster.state().set_course(key, None);
        cluster.metrics.job_runs.with_label_values(&[outcome.name()]).inc();
    }
}

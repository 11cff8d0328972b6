//! Keeping a run on time, and recording how it ends.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::brief::Brief;
use super::jobs::account;
use super::session::{Session, Trouble};
use super::{after, length, seconds_between};
use crate::api::job::{Ending, JobSummary, Outcome, PodRun};
use crate::cluster::jobs::Course;
use crate::cluster::{Cluster, Name, State, promptly};
use crate::policy::deadlines::Gauge;
use crate::policy::deadlines::pace::Runner;
use crate::units::Millicores;

/// The watch on pods may be behind that on Jobs, but hardly by more than this many seconds.
const POD_PATIENCE: f64 = 30.0;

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
        let (pods, gauges): (Vec<PodRun>, Vec<Gauge>) =
            cluster.state().jobs.pods_of(&key).map(|(_, it)| it.clone()).unzip();
        if let Some(brief) = brief.as_ref().filter(|_| !self.recurs()) {
            self.status.runs[at].deadline = Some(Time(self.next_deadline(brief, now)));
        }
        let run = &mut self.status.runs[at];
        let gauge =
            Gauge::from(run.readings).merged(Gauge::of_lanes(&gauges, brief.as_ref().map_or(1, |it| it.template.pods)));
        let started = pods.iter().filter_map(|pod| pod.started).chain(run.started_at.as_ref().map(|it| it.0)).min();
        // Suspending a Job deletes its pods, and their work with them.
        let is_suspended = job.as_ref().is_some_and(|job| job.is_suspended);
        (run.started_at, run.readings) =
            if is_suspended { Default::default() } else { (started.map(Time), gauge.into()) };
        run.killed_for_memory =
            run.killed_for_memory.take().or(pods.iter().find_map(|pod| pod.killed_for_memory.clone()));

        let Some(job) = job else { return Ok(self.end(cluster, at, &key, Outcome::Deleted, now)) };
        let has_settled = |ended| pods.iter().all(|pod| pod.has_ended) || seconds_between(ended, now) > POD_PATIENCE;
        match job.ending {
            Some(Ending::Complete(completed)) if has_settled(completed) => {
                let finished = pods.iter().filter_map(|pod| pod.finished).max().unwrap_or(completed);
                run.started_at.get_or_insert(Time(job.created));
                let is_met = run.deadline.as_ref().is_none_or(|deadline| finished <= deadline.0);
                if !job.has_failures && pods.iter().all(|pod| !pod.has_restarted) {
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
                let is_doomed = {
                    let state = &mut *cluster.state();
                    self.pace(state, at, &key, brief, now);
                    self.may_retry(state, &self.status.runs[at]) && !state.is_paused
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

    /// Works out when a run will end and what it needs, and passes that on to the resizer.
    fn pace(&mut self, state: &mut State, at: usize, key: &Name, brief: Option<Arc<Brief>>, now: Timestamp) {
        let (is_newest, run) =
            (self.status.runs[..at].iter().all(|it| it.outcome.is_some()), &mut self.status.runs[at]);
        let deadline = run.deadline.as_ref().map_or(now, |it| it.0);
        let live: Vec<_> = state.jobs.pods_of(key).filter_map(|(uid, _)| state.pods.get(uid)).collect();
        run.cpu = run.cpu.or(live.iter().find(|pod| pod.is_paced()).map(|pod| pod.baseline - pod.overhead));
        let request = live.iter().map(|pod| pod.request).min().or(run.cpu);
        let is_fixed = live.iter().any(|pod| pod.sizes.is_none()) || run.cpu.is_none();
        let timed = brief.as_ref().and_then(|brief| Some((brief, brief.timing.as_ref()?)));
        if let Some(((brief, timing), request)) = timed.zip(request) {
            let runner = Runner {
                timing,
                gauge: run.readings.into(),
                elapsed: run.started_at.as_ref().map_or(0.0, |started| seconds_between(started.0, now).max(0.0)),
                left: seconds_between(now, deadline),
                request: request.max(Millicores(1)),
                ceiling: brief.ceiling(state.has_request_quota(&key.0)),
            };
            let pace = runner.pace();
            run.predicted_runtime.get_or_insert_with(|| length(timing.at(request).expected));
            run.expected_finish = Some(Time(after(now, pace.remaining)));
            // A pod that has yet to start has been given time for that.
            let is_behind = run.started_at.is_some() && run.cpu.is_some() && pace.need > request;
            run.needed_cpu = run.needed_cpu.max(is_behind.then_some(pace.need));
        }
        let expected = run.expected_finish.as_ref().map(|it| it.0);
        let wanting = run.needed_cpu.filter(|need| Some(*need) > request);
        let course = Course { need: run.needed_cpu.or(run.cpu), ends: expected.unwrap_or(deadline) };
        let remedy = match wanting {
            Some(need) if is_fixed => format!(". It needs {need} of CPU, but its pods cannot be resized"),
            Some(need) => format!(". It needs {need} of CPU, and grows as far as its node and its tenant allow"),
            None => String::new(),
        };
        state.set_course(key, Some(course));
        let finding = match expected {
            _ if now > deadline => Some((false, "Overdue", format!("Its deadline, {deadline}, has passed{remedy}"))),
            Some(expected) if expected > deadline => {
                Some((false, "Behind", format!("It is expected at {expected}{remedy}")))
            }
            Some(expected) => Some((true, "OnCourse", format!("It is expected at {expected}{remedy}"))),
            None => None,
        };
        finding
            .filter(|_| is_newest)
            .into_iter()
            .for_each(|(holds, reason, message)| self.note("OnTime", holds, reason, message));
    }
}

//! What Jobs and their pods say of a run.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use super::{DEADLINE_ANNOTATION, JOB_LABEL};
use crate::api::{Original, Owner, has_finished};

/// How a Job ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// It completed then.
    Complete(Timestamp),
    /// It failed then.
    Failed(Timestamp),
}

/// A Job that a `DeadlineJob` or a CronJob controls.
#[derive(Debug, Clone, PartialEq)]
pub struct JobSummary {
    /// Its UID.
    pub uid: String,
    /// Its controller.
    pub owner: Owner,
    /// When it was made.
    pub created: Timestamp,
    /// How it ended, if it has.
    pub ending: Option<Ending>,
    /// Whether it is suspended.
    pub is_suspended: bool,
    /// Whether it has been told to end at once.
    pub is_stopping: bool,
    /// How many of its pods have failed.
    pub failures: u32,
}

impl JobSummary {
    /// `None` for any other Job.
    pub fn of(job: &Job) -> Option<Self> {
        let owner =
            Owner::of(&job.metadata).filter(|it| ["CronJob", "DeadlineJob.plimsoll.dev"].contains(&&*it.kind))?;
        let (status, created) = (job.status.clone().unwrap_or_default(), job.creation_timestamp()?.0);
        let holds = |type_| status.conditions.iter().flatten().find(|it| it.type_ == type_ && it.status == "True");
        let failure = holds("Failed").map(|it| it.last_transition_time.as_ref().map_or(created, |it| it.0));
        let completion = holds("Complete").map(|_| status.completion_time.as_ref().map_or(created, |it| it.0));
        Some(Self {
            uid: job.uid()?,
            owner,
            created,
            ending: completion.map(Ending::Complete).or(failure.map(Ending::Failed)),
            is_suspended: job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true)),
            is_stopping: job.spec.as_ref().is_some_and(|spec| spec.active_deadline_seconds == Some(1)),
            failures: status.failed.unwrap_or(0).unsigned_abs(),
        })
    }
}

/// What ties a pod to a `DeadlineJob`.
#[derive(Debug, Clone, PartialEq)]
pub struct Membership {
    /// That object's name.
    pub name: String,
    /// The UID of the pod's Job.
    pub job_uid: String,
    /// Whether its CPU was sized to the deadline, and so follows that.
    pub is_paced: bool,
    /// How many ordinary containers it has. Only those are sized.
    pub workers: usize,
}

impl Membership {
    /// `None` for a pod without the label, or without a Job.
    pub fn of(pod: &Pod) -> Option<Self> {
        let name = pod.labels().get(JOB_LABEL)?.clone();
        let job = pod.owner_references().iter().find(|it| it.controller == Some(true) && it.kind == "Job")?;
        let is_paced =
            pod.annotations().contains_key(DEADLINE_ANNOTATION) || Original::of(pod).is_some_and(|it| it.is_paced);
        Some(Self { name, job_uid: job.uid.clone(), is_paced, workers: pod.spec.as_ref()?.containers.len() })
    }
}

/// What became of one pod of a run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodRun {
    /// When its first container started.
    pub started: Option<Timestamp>,
    /// When its last one ended, once the pod has.
    pub finished: Option<Timestamp>,
    /// Whether the pod has ended.
    pub has_ended: bool,
    /// Whether it has failed, so that its work is lost.
    pub has_failed: bool,
    /// Whether a container of it was started again.
    pub has_restarted: bool,
    /// A container that was killed for memory.
    pub killed_for_memory: Option<String>,
}

impl PodRun {
    /// Reads a pod's status.
    pub fn of(pod: &Pod) -> Self {
        let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
        let statuses = lists.flatten().flatten();
        let states = |status: &ContainerStatus| [status.state.clone(), status.last_state.clone()].into_iter().flatten();
        let start = |status| {
            states(status)
                .filter_map(|it| it.running.and_then(|it| it.started_at).or_else(|| it.terminated?.started_at))
        };
        let ends = |status| states(status).filter_map(|state| state.terminated);
        // A container whose child was killed has that reason too, even if it then succeeded.
        let was_killed = |status: &&ContainerStatus| {
            states(status)
                .filter_map(|it| it.terminated)
                .any(|it| it.reason.as_deref() == Some("OOMKilled") && it.exit_code != 0)
        };
        let has_ended = has_finished(pod);
        Self {
            // A container that could not be started is given the epoch.
            started: statuses.clone().flat_map(start).map(|it| it.0).filter(|it| it.as_second() > 0).min(),
            finished: statuses
                .clone()
                .flat_map(ends)
                .filter_map(|it| Some(it.finished_at?.0))
                .max()
                .filter(|_| has_ended),
            has_ended,
            has_failed: pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Failed")),
            has_restarted: statuses.clone().any(|status| status.restart_count > 0),
            killed_for_memory: statuses.clone().find(was_killed).map(|status| status.name.clone()),
        }
    }
}

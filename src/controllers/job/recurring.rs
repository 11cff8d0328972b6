//! Finding a CronJob's runs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::session::Session;
use crate::api::job::{Phase, RunStatus};
use crate::cluster::Cluster;

/// Runs that have ended are listed until there are this many newer ones.
const LISTED: usize = 5;
/// No more are followed at once.
const MOST_OPEN: usize = 16;

impl Session {
    /// Lists the Jobs that its CronJob has made since the last one.
    pub fn adopt_runs(&mut self, cluster: &Cluster) {
        let Some(brief) = self.current_brief().cloned().filter(|_| self.status.phase == Phase::Recurring) else {
            return;
        };
        let (state, namespace) = (cluster.state(), self.namespace());
        let newest =
            self.status.runs.first().and_then(|run| run.created_at.clone()).or(self.object.creation_timestamp());
        let mut jobs: Vec<_> = state
            .jobs
            .batch_in(&namespace)
            .filter(|(_, job)| {
                job.owner.kind == "CronJob" && self.object.spec.cron_job_name.as_deref() == Some(&job.owner.name)
            })
            .filter(|(_, job)| Some(Time(job.created)) >= newest)
            .filter(|(_, job)| self.status.runs.iter().all(|run| run.uid.as_ref() != Some(&job.uid)))
            .collect();
        jobs.sort_by_key(|(_, job)| job.created);
        for (name, job) in jobs.into_iter().take(MOST_OPEN.saturating_sub(self.open_runs().count())) {
            let run = RunStatus {
                job: name.clone(),
                uid: Some(job.uid.clone()),
                created_at: Some(Time(job.created)),
                deadline: Some(Time(brief.rules.deadline.from(job.created))),
                inputs: self.object.spec.inputs.clone(),
                ..RunStatus::default()
            };
            self.status.runs.insert(0, run);
            self.briefs.insert(job.uid.clone(), brief.clone());
        }
        // One that was made in the same second as the newest would be found again.
        let (newest, mut place) = (self.status.runs.first().and_then(|run| run.created_at.clone()), 0);
        self.status.runs.retain(|run| {
            place += 1;
            place <= LISTED || run.outcome.is_none() || run.created_at == newest
        });
    }
}

//! Making an object's Job once, and winding up after it.

use anyhow::Context;
use k8s_openapi::api::batch::v1::Job;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::admitting::largest_node;
use super::session::{Session, Trouble};
use super::wording::account;
use crate::api::FIELD_MANAGER;
use crate::api::job::{Outcome, Phase, RunStatus};
use crate::cluster::{Cluster, State, as_plimsoll, promptly};

impl Session {
    /// Makes the Job of the run that was admitted. Its name is in the status first, so a second try finds the first.
    pub async fn make_job(&mut self, cluster: &Cluster) -> Result<(), Trouble> {
        self.save(cluster).await?;
        let Some((brief, run)) = self.current_brief().zip(self.status.runs.first()) else { return Ok(()) };
        let api: Api<Job> = self.api(cluster);
        let job = match promptly(api.get_opt(&run.job)).await? {
            Some(job) => job,
            None => {
                let ranges = cluster.state().limit_ranges_in(&self.namespace());
                let job =
                    brief.template.job(&self.object, run, self.next_deadline(brief, jiff::Timestamp::now()), ranges);
                // Without strict validation, a misspelt field would be dropped in silence.
                let path = format!("{}?fieldValidation=Strict&fieldManager={FIELD_MANAGER}", api.resource_url());
                let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
                let made = promptly(
                    cluster.client.request(request.body(job.to_string().into_bytes()).context("a bad request")?),
                );
                made.await.map_err(|error| Trouble("JobRefused", format!("Its Job cannot be made: {error:#}")))?
            }
        };
        if job.owner_references().iter().all(|owner| Some(&owner.uid) != self.object.metadata.uid.as_ref()) {
            return Err(Trouble(
                "NameTaken",
                format!("Another Job is named {:?}. It starts once that has gone", run.job),
            ));
        }
        (self.status.runs[0].uid, self.status.runs[0].created_at) = (job.uid(), job.creation_timestamp());
        Ok(self.save(cluster).await?)
    }

    /// Changes the spec of a run's Job, unless that has gone.
    pub async fn patch_job(&self, cluster: &Cluster, run: &RunStatus, spec: Value) -> anyhow::Result<()> {
        let (api, patch) =
            (self.api::<Job>(cluster), Patch::Merge(json!({"metadata": {"uid": run.uid}, "spec": spec})));
        let call = async {
            match api.patch(&run.job, &as_plimsoll(), &patch).await {
                Err(kube::Error::Api(status)) if status.code == 404 || status.message.contains("metadata.uid") => {
                    Ok(())
                }
                outcome => outcome.map(drop),
            }
        };
        promptly(call).await
    }

    /// Whether a run was killed for memory, and another may be given more.
    pub fn may_retry(&self, state: &State, run: &RunStatus) -> bool {
        let has_more = self.brief.as_ref().is_some_and(|it| it.template.after_kill(run, largest_node(state)).is_some());
        has_more
            && !self.recurs()
            && self.enforces(false)
            && self.status.runs.len() <= self.object.spec.memory_retries.into()
    }

    /// Ends the object once its Job has ended, or sends it back to the queue.
    pub async fn conclude(&mut self, cluster: &Cluster) -> Result<(), Trouble> {
        self.save(cluster).await?;
        let run = self.status.runs.first().cloned().unwrap_or_default();
        // Only a valid template can say whether there is more memory to give, and when the Job may go.
        let Some(brief) = self.brief.clone() else { return Ok(()) };
        if let Some(seconds) = brief.template.time_to_live {
            self.patch_job(cluster, &run, json!({"ttlSecondsAfterFinished": seconds})).await?;
        }
        let outcome = run.outcome.unwrap_or(Outcome::Deleted);
        if outcome == Outcome::OutOfMemory && self.may_retry(&cluster.state(), &run) {
            (self.status.phase, self.reviewed) = (Phase::Pending, None);
            self.status.conditions.retain(|condition| condition.type_ != "OnTime");
            return Ok(());
        }
        let has_succeeded = matches!(outcome, Outcome::Met | Outcome::Missed);
        self.status.phase = if has_succeeded { Phase::Succeeded } else { Phase::Failed };
        self.note("Complete", has_succeeded, if has_succeeded { "Succeeded" } else { outcome.name() }, account(&run));
        Ok(())
    }
}

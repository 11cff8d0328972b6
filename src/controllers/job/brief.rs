//! Everything that is predicted of one object's next run.

use std::time::Instant;

use anyhow::Context;
use k8s_openapi::api::batch::v1::CronJob;
use kube::ResourceExt;

use super::session::{Session, Trouble};
use crate::api::FieldError;
use crate::api::job::{JOB_LABEL, JobProfile, JobRules, Memories, Template};
use crate::cluster::{Cluster, promptly};
use crate::policy::deadlines::{Estimate, Measure, Profile, Timing};
use crate::units::Millicores;

const MEBIBYTE: f64 = 1_048_576.0;

/// A valid spec, and what its profile makes of it.
pub struct Brief {
    pub generation: Option<i64>,
    pub made: Instant,
    pub rules: JobRules,
    pub template: Template,
    /// `None` until a run has finished.
    pub timing: Option<Timing>,
    /// In MiB.
    memory: Option<Estimate>,
    pub runs_learned: u32,
    /// What had to be assumed of its inputs.
    pub assumptions: Vec<String>,
}

impl From<FieldError> for Trouble {
    fn from(error: FieldError) -> Self {
        Self("InvalidSpec", error.to_string())
    }
}

async fn template_of(cluster: &Cluster, session: &Session) -> Result<Template, Trouble> {
    let ranges = cluster.state().container_ranges_in(&session.namespace());
    let Some(name) = &session.object.spec.cron_job_name else {
        return Ok(Template::read(session.object.spec.job_template.as_ref().unwrap_or_default(), &ranges)?);
    };
    let found: Option<CronJob> = promptly(session.api(cluster).get_opt(name)).await?;
    let spec =
        found.and_then(|it| it.spec).ok_or(Trouble("NoCronJob", format!("There is no CronJob {name:?} here")))?;
    let (template, own) = (Template::read(&serde_json::json!(spec.job_template), &ranges)?, session.object.name_any());
    match template.pod.labels().get(JOB_LABEL) == Some(&own) {
        true => Ok(template),
        false => Err(Trouble(
            "LabelMissing",
            format!(
                "Give the CronJob the label {JOB_LABEL}: {own} under spec.jobTemplate.spec.template.metadata.labels"
            ),
        )),
    }
}

impl Brief {
    pub async fn make(cluster: &Cluster, session: &Session) -> Result<Self, Trouble> {
        let (generation, rules) = (session.object.metadata.generation, session.object.spec.rules()?);
        let template = template_of(cluster, session).await?;
        let stored: Option<JobProfile> = promptly(session.api(cluster).get_opt(session.object.profile_name())).await?;
        let predict = move || {
            let profile = stored.map_or_else(Profile::default, |stored| stored.spec.read());
            // A job may have had more CPU, and so more threads, than it is given.
            let most = profile.runs.iter().map(|run| run.cpu).fold(0.001, f64::max);
            let memory = profile.predict(rules.predictor, Measure::Memory, &rules.inputs, &[most]);
            Self {
                generation,
                made: Instant::now(),
                timing: Timing::of(&profile, rules.predictor, &rules.inputs),
                memory: memory.and_then(|estimates| estimates.first().copied()),
                runs_learned: profile.runs.len() as u32,
                assumptions: profile.assumptions(&rules.inputs),
                rules,
                template,
            }
        };
        Ok(tokio::task::spawn_blocking(predict).await.context("the prediction failed")?)
    }

    /// The most CPU that a pod may request. A quota has allowed for no more than the template's request.
    pub fn ceiling(&self, has_quota: bool) -> Millicores {
        let counted = Some(self.template.request()).filter(|request| has_quota && request.0 > 0);
        self.template.limit().into_iter().chain(counted).min().unwrap_or(Millicores::MAX)
    }

    /// The bytes that should be enough for a pod.
    pub fn recommended_memory(&self) -> Option<u64> {
        self.memory.map(|memory| (memory.bound * MEBIBYTE) as u64)
    }

    /// The memory for a first attempt: the template's, unless that is expected to be too little or may be lowered.
    pub fn memories(&self, may_lower: bool, largest_node: u64) -> Memories {
        let written = self.template.memory();
        let is_short = written > 0 && self.memory.is_some_and(|memory| memory.expected * MEBIBYTE > written as f64);
        let wanted = self.recommended_memory().filter(|bytes| is_short || (may_lower && *bytes < written));
        let fitting = wanted.map(|bytes| bytes.min(self.template.most_memory(largest_node).max(written)));
        fitting.map(|bytes| self.template.with_memory(bytes)).unwrap_or_default()
    }
}

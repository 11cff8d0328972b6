//! Adding a finished run to its profile.

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::PostParams;

use super::brief::Brief;
use super::seconds_between;
use super::session::Session;
use crate::api::job::{JobProfile, JobProfileSpec, StoredRun, Template};
use crate::cluster::{Cluster, promptly};
use crate::policy::deadlines::{Gauge, MOST_RUNS};
use crate::units::Millicores;

/// Containers' times are in whole seconds.
const SHORTEST_RUN: f64 = 0.5;

impl Session {
    /// The write is conditional and the run is known by its UID, so that no run is lost or counted twice.
    pub async fn learn(
        &mut self,
        cluster: &Cluster,
        at: usize,
        brief: Option<&Brief>,
        finished: Timestamp,
    ) -> anyhow::Result<()> {
        let (api, name, run): (Api<JobProfile>, _, _) =
            (self.api(cluster), self.object.profile_name(), &self.status.runs[at]);
        let mut stored =
            promptly(api.get_opt(name)).await?.unwrap_or_else(|| JobProfile::new(name, JobProfileSpec::default()));
        let Ok(inputs) = run.inputs.read() else { return Ok(()) };
        if stored.spec.runs.iter().any(|learned| learned.uid == run.uid) {
            return Ok(());
        }
        let mut profile = stored.spec.read();
        // A run that no kubelet reported may have borrowed as much as any other has, or a core.
        let measured = profile.runs.iter().filter(|it| it.core_seconds.is_some()).map(|it| it.cpu).reduce(f64::max);
        let template = brief.map(|brief| &brief.template);
        let limit = template.and_then(|it| run.cpu.filter(|_| it.stays_guaranteed()).or(it.limit()));
        let request = run.needed_cpu.or(run.cpu).or(template.map(Template::request)).unwrap_or_default();
        let assumed = measured.unwrap_or(1.0).max(request.cores()).min(limit.unwrap_or(Millicores::MAX).cores());

        let seconds =
            run.started_at.as_ref().map_or(0.0, |started| seconds_between(started.0, finished)).max(SHORTEST_RUN);
        let mut gauge = Gauge::from(run.readings);
        // Readings can miss a peak, but the attempt before this one has shown what is too little.
        let killed = self.status.runs.get(at + 1).filter(|_| !self.recurs());
        gauge.read_memory(
            brief
                .zip(killed)
                .map(|(brief, it)| 1.05 * brief.template.memory_with(&it.memory) as f64 / f64::from(1 << 20)),
        );
        let (taught, predictor) =
            (gauge.run(seconds, inputs, assumed), brief.map(|it| it.rules.predictor).unwrap_or_default());
        let learn = move || {
            profile.learn(predictor, taught);
            profile.runs.pop()
        };
        let learned = tokio::task::spawn_blocking(learn).await?.context("the profile has lost its run")?;

        let (job, uid, finished_at) = (Some(run.job.clone()), run.uid.clone(), Some(Time(finished)));
        stored.spec.runs.insert(
            0,
            StoredRun { job, uid, finished_at, inputs: run.inputs.clone(), ..StoredRun::default() }.with(&learned),
        );
        stored.spec.runs.truncate(MOST_RUNS);
        match stored.metadata.resource_version {
            Some(_) => promptly(api.replace(name, &PostParams::default(), &stored)).await?,
            None => promptly(api.create(&PostParams::default(), &stored)).await?,
        };
        self.has_learned = true;
        Ok(())
    }
}

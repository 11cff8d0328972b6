//! A target's status, and when it is written.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Api, Resource};

use super::Targets;
use super::authority::readiness;
use super::session::Session;
use super::signals::Measured;
use super::wording::{self, figure, percent};
use crate::api::FieldError;
use crate::api::target::{ForecastStatus, ObjectiveStatus, RecordStatus, ScalingTarget, TargetStatus, TriggerStatus};
use crate::cluster::Cluster;
use crate::controllers::conditions::{self, Finding, SCALING_LIMITED};
use crate::engine::scaling::{Decision, Scaler};
use crate::policy::allowance::Allowance;
use crate::policy::scaling::Limit;
use crate::telemetry::Metrics;
use crate::units::Timestamp;

const DATA_FRESH: &str = "DataFresh";
const WITHIN_BUDGET: &str = "WithinBudget";
const TRIGGERS_HEARD: &str = "TriggersHeard";
/// Figures that change with no decision are written after this many steps; and steps that change nothing else, never.
const FIGURES_EVERY: u32 = 4;
/// Thousands of targets would keep the API server busy with noise, so they share this many such writes each second.
pub type FigureWrites = Allowance<5>;
/// One that has had no turn for this many steps is written anyway.
const FIGURES_AT_LEAST_EVERY: u32 = 40;

/// What came of one decision.
pub struct Outcome {
    pub now: Timestamp,
    /// The workload's replicas afterwards.
    pub current: u32,
    pub decision: Decision,
    pub grounds: String,
    pub has_moved: bool,
    pub readiness: Finding,
}

fn time(moment: Timestamp) -> Option<Time> {
    jiff::Timestamp::from_second((moment.0 / 1000) as i64).ok().map(Time)
}

/// The status after a decision.
pub fn of(session: &Session, outcome: Outcome, measured: Option<&Measured>, earlier: &TargetStatus) -> TargetStatus {
    let unheard: Vec<Option<String>> = session.ears.iter().map(|ear| ear.lock().trouble()).collect();
    let (scaler, rules) = (session.scaler.lock(), &session.rules);
    let (accuracy, outcomes) = (scaler.accuracy(), scaler.outcomes());
    let pressures = measured.into_iter().flat_map(|measured| measured.reading.pressures());
    let objectives = rules.objectives.iter().zip(pressures).map(|(objective, pressure)| ObjectiveStatus {
        name: objective.name.clone(),
        state: match (pressure.any(), pressure.sound()) {
            (Some(pressure), _) if pressure > 1.0 => "Missed",
            (_, Some(_)) => "Met",
            _ => "Unknown",
        }
        .to_owned(),
        pressure: pressure.any().map(percent),
    });
    let triggers = scaler.triggers().enumerate().map(|(index, (sensor, crowd))| TriggerStatus {
        name: rules.triggers[index].0.clone(),
        state: match (&unheard[index], rules.terms.triggers[index].is_active(sensor, outcome.now)) {
            (Some(_), _) => "Unheard",
            (None, true) => "Active",
            (None, false) => "Quiet",
        }
        .to_owned(),
        last_arrival: sensor.last_arrival().and_then(time),
        crowd_factor: crowd.factor().map(figure),
        load_per_arrival: crowd.load_per_arrival().map(figure),
    });
    let findings = findings(session, &scaler, &outcome, measured, &unheard);
    TargetStatus {
        current_replicas: outcome.current.try_into().ok(),
        ready_replicas: measured.and_then(|measured| measured.reading.ready.try_into().ok()),
        desired_replicas: outcome.decision.replicas.try_into().ok(),
        reason: Some(wording::word(outcome.decision.reason).to_owned()),
        last_scale_time: if outcome.has_moved { time(outcome.now) } else { earlier.last_scale_time.clone() },
        load: measured.and_then(|measured| measured.reading.load.any()).map(figure),
        replica_capacity: scaler.capacity().map(figure),
        forecast: scaler.forecast().map(|load| ForecastStatus {
            load: figure(load),
            horizon: wording::duration(scaler.horizon()),
            error: accuracy.error.get().map(figure),
            naive_error: accuracy.naive_error.get().map(figure),
            samples: scaler.samples() as i64,
        }),
        record: Some(RecordStatus {
            missed: outcomes.missed.get().map(percent),
            replicas: outcomes.ready.get().map(figure),
            would_have_missed: outcomes.own_missed.get().map(percent),
            would_have_run: outcomes.own_replicas.get().map(figure),
        }),
        objectives: objectives.collect(),
        triggers: triggers.collect(),
        conditions: findings.map(|found| conditions::updated(&earlier.conditions, session.generation, found)).collect(),
        message: Some(outcome.grounds),
    }
}

fn findings(
    session: &Session,
    scaler: &Scaler,
    outcome: &Outcome,
    measured: Option<&Measured>,
    unheard: &[Option<String>],
) -> impl Iterator<Item = Finding> + use<> {
    let either = |type_, [good, bad]: [&'static str; 2], all_well: &str, troubles: &[String]| match troubles {
        [] => Finding { type_, holds: true, reason: good, message: all_well.to_owned() },
        _ => Finding { type_, holds: false, reason: bad, message: troubles.join(". ") + "." },
    };
    let invalid = |error| readiness(false, "Invalid", format!("{error}. The last valid spec stays in force."));
    let ready = session.invalid.as_ref().map_or_else(|| outcome.readiness.clone(), invalid);
    let fresh =
        measured.map(|it| either(DATA_FRESH, ["Reporting", "MissingData"], "Every source answers.", &it.troubles));

    // Over a short time, a single miss would be many budgets.
    let (missed, budget) = (scaler.outcomes().missed, session.rules.terms.miss_budget);
    let is_over =
        missed.or_zero() > f64::from(budget.share()) + 2.0 * (f64::from(budget.share()) / missed.weight()).sqrt();
    let over = format!("Objectives have been missed for more than {budget} of the time: see status.record");
    let within = "Misses are within the budget, or too few to tell.";
    let budget = either(WITHIN_BUDGET, ["WithinBudget", "OverBudget"], within, is_over.then_some(over).as_slice());

    // A window holds a count back at most steps of a falling load, which is no news.
    let limit = outcome.decision.limit.filter(|limit| *limit != Limit::Stabilised).map(wording::limit);
    let (reason, cause) = limit.unwrap_or(("DesiredWithinRange", "no bound or rate"));
    let message = format!("The count is held by {cause}.");
    let limited = Finding { type_: SCALING_LIMITED, holds: limit.is_some(), reason, message };

    let named = session.rules.triggers.iter().zip(unheard);
    let deaf: Vec<_> =
        named.filter_map(|((name, _), why)| Some(format!("The trigger {name} {}", why.as_ref()?))).collect();
    let heard = either(TRIGGERS_HEARD, ["Listening", "TriggerUnheard"], "Every trigger can be heard.", &deaf);
    [Some(ready), fresh, Some(budget), Some(limited), (!unheard.is_empty()).then_some(heard)].into_iter().flatten()
}

/// Writes one target's status.
pub struct Publisher {
    written: TargetStatus,
    at: Timestamp,
    /// The status of the latest decision, written or not.
    latest: TargetStatus,
}

/// What a user would wait for or alert on.
fn headlines(status: &TargetStatus) -> impl PartialEq {
    let states = status.objectives.iter().map(|it| &it.state).chain(status.triggers.iter().map(|it| &it.state));
    let counts = [status.current_replicas, status.ready_replicas, status.desired_replicas];
    (counts, &status.reason, &status.conditions, states.collect::<Vec<_>>())
}

/// All but the count of samples, which grows even while nothing happens.
fn figures(status: &TargetStatus) -> TargetStatus {
    let forecast = status.forecast.clone().map(|forecast| ForecastStatus { samples: 0, ..forecast });
    TargetStatus { forecast, ..status.clone() }
}

impl Publisher {
    pub fn new(written: TargetStatus) -> Self {
        Self { latest: written.clone(), written, at: Timestamp::default() }
    }

    pub fn latest(&self) -> &TargetStatus {
        &self.latest
    }

    pub async fn publish(&mut self, targets: &Targets, about: &ObjectReference, status: TargetStatus) {
        let (cluster, step, now) = (&targets.cluster, targets.settings.pace.0, targets.cluster.clock.now());
        let samples = |status: &TargetStatus| status.forecast.as_ref().map_or(0, |forecast| forecast.samples);
        let has_loaded_history = samples(&status) > 2 * samples(&self.latest).max(1);
        self.latest = status;
        let has_waited = |steps| now.since(self.at) + step / 2 >= step * steps;
        let has_turn = || has_waited(FIGURES_AT_LEAST_EVERY) || targets.figure_writes.lock().take(now);
        if has_loaded_history
            || headlines(&self.latest) != headlines(&self.written)
            || (has_waited(FIGURES_EVERY) && figures(&self.latest) != figures(&self.written) && has_turn())
        {
            self.write(cluster, about).await;
        }
    }

    /// Reports that no decision can be made. Only the count is kept, as the rest would go stale.
    pub async fn not_ready(
        &mut self,
        cluster: &Cluster,
        about: &ObjectReference,
        generation: Option<i64>,
        why: Finding,
    ) {
        self.latest = TargetStatus {
            conditions: vec![conditions::updated(&self.latest.conditions, generation, why)],
            desired_replicas: self.latest.desired_replicas,
            last_scale_time: self.latest.last_scale_time.take(),
            ..TargetStatus::default()
        };
        if self.latest != self.written {
            self.write(cluster, about).await;
        }
    }

    async fn write(&mut self, cluster: &Cluster, about: &ObjectReference) {
        let [namespace, name] = [&about.namespace, &about.name].map(|part| part.as_deref().unwrap_or_default());
        let api: Api<ScalingTarget> = Api::namespaced(cluster.client.clone(), namespace);
        let change = [&self.written.conditions[..], &self.latest.conditions];
        match conditions::write(cluster, &api, about, &self.latest, change).await {
            Ok(()) => (self.written, self.at) = (self.latest.clone(), cluster.clock.now()),
            Err(error) => tracing::warn!(namespace, name, %error, "cannot write a target's status"),
        }
    }
}

/// Keeps saying that a target has never had a valid spec.
pub async fn report_invalid(targets: &Targets, object: &ScalingTarget, error: &FieldError) {
    let (mut publisher, about) = (Publisher::new(object.status.clone().unwrap_or_default()), object.object_ref(&()));
    loop {
        let why = readiness(false, "Invalid", format!("{error}."));
        publisher.not_ready(&targets.cluster, &about, object.metadata.generation, why).await;
        tokio::time::sleep(targets.settings.pace.0).await;
    }
}

/// Brings the gauge of troubled targets up to date.
pub fn count_troubles<'a>(metrics: &Metrics, targets: impl Iterator<Item = &'a Arc<ScalingTarget>> + Clone) {
    for type_ in ["Ready", DATA_FRESH, WITHIN_BUDGET, TRIGGERS_HEARD] {
        let all = targets.clone().flat_map(|target| &target.status).flat_map(|status| &status.conditions);
        let troubled = all.filter(|condition| condition.type_ == type_ && condition.status == "False").count();
        metrics.troubled_targets.with_label_values(&[type_]).set(troubled as i64);
    }
}

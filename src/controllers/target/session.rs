//! One target under one spec.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use tokio::sync::Notify;
use tokio::time::MissedTickBehavior;

use super::actuator::{Actuator, Scale};
use super::signals::{Measured, Reader};
use super::status::{self, Publisher};
use super::triggers::{self, Ear};
use super::{Targets, wording};
use crate::api::FieldError;
use crate::api::target::{ScalingMode, ScalingTarget, TargetRules};
use crate::engine::scaling::{Learned, Scaler};
use crate::policy::backoff::Backoff;
use crate::policy::scaling::Pace;
use crate::telemetry::Task;

/// A week and a day, for the weekly shape; or as many steps as that has at the default interval.
const HISTORY: Duration = Duration::from_secs(8 * 86_400);
const MOST_HISTORY_STEPS: u32 = 46_080;
const LONGEST_HISTORY_RETRY: Duration = Duration::from_secs(600);
/// Arrivals are acted on at once, but not more often than this.
const ARRIVAL_PAUSE: Duration = Duration::from_secs(1);

pub struct Session {
    pub namespace: String,
    pub name: String,
    pub about: ObjectReference,
    pub generation: Option<i64>,
    pub rules: TargetRules,
    /// What is wrong with the present spec, if `rules` are those of an earlier one.
    pub invalid: Option<FieldError>,
    pub scaler: Arc<Mutex<Scaler>>,
    /// One for each trigger.
    pub ears: Vec<Mutex<Ear>>,
    pub arrival: Notify,
    acting: Arc<tokio::sync::Mutex<Acting>>,
}

/// What deciding needs, and what outlasts a change of spec.
struct Acting {
    actuator: Actuator,
    publisher: Publisher,
    measured: Option<Measured>,
}

impl Session {
    /// A spec that is not valid leaves the last good one in force, apart from being able to stop it acting.
    pub fn new(
        object: &ScalingTarget,
        pace: Pace,
        earlier: Option<&Self>,
        recalled: impl FnOnce() -> Learned,
    ) -> Result<Self, FieldError> {
        let (rules, invalid) = match (object.spec.rules(pace), earlier) {
            (Ok(rules), _) => (rules, None),
            (Err(error), None) => return Err(error),
            (Err(error), Some(Self { rules, .. })) => {
                let is_same = object.spec.mode == rules.mode && object.spec.scale_target_ref.is(&rules.workload);
                let mode = if is_same { rules.mode } else { ScalingMode::Observe };
                (TargetRules { mode, paused: rules.paused || object.spec.paused, ..rules.clone() }, Some(error))
            }
        };
        let (scaler, acting) = if let Some(earlier) = earlier {
            earlier.scaler.lock().set_terms(rules.terms.clone());
            (earlier.scaler.clone(), earlier.acting.clone())
        } else {
            let status = object.status.clone().unwrap_or_default();
            let actuator = Actuator::new(status.desired_replicas.map(i32::unsigned_abs));
            let acting = Acting { actuator, publisher: Publisher::new(status), measured: None };
            (Arc::new(Scaler::new(rules.terms.clone(), recalled()).into()), Arc::new(acting.into()))
        };
        Ok(Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            about: ObjectReference { resource_version: None, ..object.object_ref(&()) },
            generation: object.metadata.generation,
            ears: rules.triggers.iter().map(|(_, source)| Ear::new(source).into()).collect(),
            rules,
            invalid,
            scaler,
            arrival: Notify::new(),
            acting,
        })
    }

    /// Runs for ever. A spec that `is_news` gets a step at once.
    pub async fn run(&self, targets: &Targets, is_news: bool) {
        {
            let mut acting = self.acting.lock().await;
            acting.measured = None;
            acting.actuator.forget_workload();
        }
        let on_arrivals = async {
            loop {
                self.arrival.notified().await;
                self.act(targets, None).await;
                tokio::time::sleep(ARRIVAL_PAUSE.min(targets.settings.pace.0)).await;
            }
        };
        tokio::join!(
            self.step(targets, is_news),
            on_arrivals,
            triggers::listen(self, targets),
            self.load_history(targets)
        );
    }

    async fn step(&self, targets: &Targets, mut is_news: bool) {
        let mut reader = Reader::new(self).await;
        // Each target has its own moment in the interval, so that those made together do not ask together.
        let (interval, now) = (targets.settings.pace.0, targets.cluster.clock.now());
        let millis = FxBuildHasher.hash_one(&self.about.uid).wrapping_sub(now.0) % interval.as_millis() as u64;
        let first = Duration::from_millis(millis) + if is_news { interval } else { Duration::ZERO };
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + first, interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            if !std::mem::take(&mut is_news) {
                ticks.tick().await;
            }
            let (now, _timer) = (targets.cluster.clock.now(), targets.cluster.metrics.time(Task::Target));
            let scale = self.scale(targets, &mut *self.acting.lock().await).await;
            if let Some(scale) = scale {
                let measured = reader.read(targets, &scale, now).await;
                self.act(targets, Some((measured, scale))).await;
            }
        }
    }

    /// Reads the workload's scale, or reports why not.
    async fn scale(&self, targets: &Targets, acting: &mut Acting) -> Option<Scale> {
        match acting.actuator.read(self, targets).await {
            Ok(scale) => Some(scale),
            Err(not_ready) => {
                acting.publisher.not_ready(&targets.cluster, &self.about, self.generation, not_ready).await;
                None
            }
        }
    }

    /// Decides and acts, after a step or else for an arrival.
    async fn act(&self, targets: &Targets, step: Option<(Measured, Scale)>) {
        let (mut acting, cluster) = (self.acting.lock().await, &targets.cluster);
        let (measured, scale) = step.unzip();
        // An arrival may have changed the count while the step's sources were being read.
        let scale = match scale.filter(|scale| acting.actuator.is_current(scale)) {
            Some(scale) => Some(scale),
            None => self.scale(targets, &mut acting).await,
        };
        let Some(scale) = scale else { return };
        let Acting { actuator, publisher, measured: latest } = &mut *acting;
        let (grip, now) = (actuator.grip(self, targets, &scale).await, cluster.clock.now());
        let is_deaf = self.ears.iter().any(|ear| ear.lock().is_deaf(grip.count == 0));
        let (decision, grounds) = {
            let mut scaler = self.scaler.lock();
            if let Some(measured) = measured {
                scaler.observe(measured.at, measured.reading.clone(), grip.count);
                *latest = Some(measured);
            }
            let mut decision = scaler.decide(now, grip.count, is_deaf);
            decision.replicas = grip.allowed(decision.replicas);
            (decision, wording::grounds(decision, &self.rules, &scaler, latest.as_ref()))
        };
        let (from, readiness) = (grip.count, grip.readiness.clone());
        let moved = actuator.move_to(self, targets, grip, decision.replicas, &grounds).await;
        let has_moved = moved.is_ok() && decision.replicas != from;
        if has_moved {
            self.scaler.lock().changed(now, from, decision.replicas);
        }
        let outcome = status::Outcome {
            now,
            current: actuator.replicas().unwrap_or(scale.replicas),
            decision,
            grounds,
            has_moved,
            readiness: moved.err().unwrap_or(readiness),
        };
        let status = status::of(self, outcome, latest.as_ref(), publisher.latest());
        publisher.publish(targets, &self.about, status).await;
    }

    /// Gives a new forecast the load's past. Scaling does not wait for it.
    async fn load_history(&self, targets: &Targets) {
        let Some(load) = self.rules.load.as_ref().filter(|_| !self.scaler.lock().has_history()) else { return };
        let Ok(server) = targets.sources().prometheus(&load.source, &self.namespace) else { return };
        let (cluster, pace) = (&targets.cluster, targets.settings.pace);
        let (steps, mut waited) = (pace.covering(HISTORY).min(MOST_HISTORY_STEPS), None);
        loop {
            let attempt = async {
                let history = server.history(&load.query, cluster.clock.now(), pace.0, steps).await?;
                let (readings, copy) = (history.len(), self.scaler.lock().clone());
                anyhow::Ok((readings, tokio::task::spawn_blocking(move || copy.study(history)).await?))
            };
            match attempt.await {
                Ok((readings, studied)) => {
                    self.scaler.lock().recall(studied);
                    let note = format!("Prometheus had {readings} past readings of the load.");
                    return cluster.announcer.normal(self.about.clone(), "HistoryLoaded", &note);
                }
                Err(error) => {
                    let note = format!("The query for the load's past {error}. It will be tried again.");
                    cluster.announcer.warning(self.about.clone(), "HistoryUnavailable", &note);
                }
            }
            tokio::time::sleep(Backoff { first: 2 * pace.0, longest: LONGEST_HISTORY_RETRY }.next(&mut waited)).await;
        }
    }
}

//! One step's readings of a target: its load, its objectives, and the triggers that have to be asked.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::Targets;
use super::actuator::Scale;
use super::cpu::{self, Delays};
use super::session::Session;
use crate::api::Replica;
use crate::api::target::{Measure, ObjectiveRules, Query, TriggerSource};
use crate::policy::scaling::{Reading, Sample, Standing};
use crate::sources::Signal;
use crate::sources::prometheus::{Answer, newest_sample_query};
use crate::units::Timestamp;

const NO_SELECTOR: &str = "needs the workload's pods, but its scale subresource has no selector";
/// A pod that refuses a probe as overloaded counts as this many times too slow.
const OVERLOADED_PRESSURE: f64 = 2.0;

/// A reading, and what was wrong with it.
#[derive(Debug, Clone)]
pub struct Measured {
    pub at: Timestamp,
    pub reading: Reading,
    pub troubles: Vec<String>,
}

/// The pods of one step.
struct Pods<'a> {
    ready: Vec<&'a Replica>,
    cpu: Signal,
    /// Whether the workload is meant to have none, and has none.
    are_none: bool,
}

pub struct Reader<'a> {
    session: &'a Session,
    /// For each query, the one that asks how old its samples are.
    age_checks: BTreeMap<String, String>,
    steps: usize,
    /// The ready pods of the last step, and when they last became fewer.
    ready: usize,
    shrank: Option<Timestamp>,
}

impl<'a> Reader<'a> {
    pub async fn new(session: &'a Session) -> Self {
        let rules = &session.rules;
        let objectives = rules.objectives.iter().filter_map(|objective| match &objective.measure {
            Measure::Query(query) => Some(query),
            _ => None,
        });
        let triggers = rules.triggers.iter().filter_map(|(_, source)| match source {
            TriggerSource::Query(query) => Some(query),
            _ => None,
        });
        let queries: Vec<String> =
            rules.load.iter().chain(objectives).chain(triggers).map(|it| it.query.clone()).collect();
        let check = |query: String| newest_sample_query(&query).map(|check| (query, check));
        let age_checks = tokio::task::spawn_blocking(move || queries.into_iter().filter_map(check).collect()).await;
        Self { session, age_checks: age_checks.unwrap_or_default(), steps: 0, ready: 0, shrank: None }
    }

    pub async fn read(&mut self, targets: &Targets, scale: &Scale, now: Timestamp) -> Measured {
        let (session, rules) = (self.session, &self.session.rules);
        let selected = |selector| targets.cluster.state().scaled.replicas(&session.namespace, selector);
        let replicas = scale.selector.as_ref().map(selected);
        let pods = replicas.as_deref().map(|replicas| self.pods(targets, replicas, scale, now));
        session
            .scaler
            .lock()
            .observe_launches(replicas.iter().flatten().filter_map(|pod| Some((pod.created, pod.first_ready?))));
        let newest = replicas.iter().flatten().max_by_key(|replica| replica.created);
        if let Some(wait) = newest.map(|it| targets.cluster.state().engine.launches.wait_of_a_replica(it.id, now)) {
            session.scaler.lock().expect_pulling(wait);
        }
        self.steps += 1;

        let load = async {
            match (&rules.load, &pods) {
                (Some(query), _) => self.ask(targets, query).await.signal,
                (None, Some(pods)) => pods.cpu.clone(),
                (None, None) => Signal::missing(NO_SELECTOR),
            }
        };
        let objectives =
            join_all(rules.objectives.iter().map(|objective| self.stand(targets, objective, pods.as_ref())));
        let (load, objectives, ()) = tokio::join!(load, objectives, self.poll_triggers(targets, now));

        let mut troubles = Vec::from_iter(load.trouble.map(|trouble| format!("The load {trouble}")));
        let mut standings = Vec::new();
        for (objective, (standing, answer)) in rules.objectives.iter().zip(objectives) {
            // Without requests a latency is NaN or empty, and no objective can be missed.
            if answer.is_blank && load.sample.sound().is_some_and(|load| load <= rules.terms.idleness.load) {
                standings.push(Standing::Pressure(Sample::Sound(0.0)));
            } else {
                standings.push(standing);
                troubles
                    .extend(answer.signal.trouble.map(|trouble| format!("The objective {} {trouble}", objective.name)));
            }
        }
        let ready = pods.map_or(scale.existing, |pods| pods.ready.len() as u32);
        Measured { at: now, reading: Reading { load: load.sample, objectives: standings, ready }, troubles }
    }

    fn pods<'p>(&mut self, targets: &Targets, replicas: &'p [Replica], scale: &Scale, now: Timestamp) -> Pods<'p> {
        let delays =
            Delays { settling: 2 * targets.settings.scrape_interval, stale_after: targets.settings.stale_after };
        let ready: Vec<&Replica> = replicas.iter().filter(|pod| pod.ready_since.is_some()).collect();
        if (ready.len() as f64) < (1.0 - cpu::MOST_UNKNOWN) * std::mem::replace(&mut self.ready, ready.len()) as f64 {
            self.shrank = Some(now);
        }
        let are_none = scale.replicas == 0 && replicas.is_empty();
        let mut cpu = if are_none { Signal::of(Sample::Sound(0.0)) } else { cpu::total(replicas, now, delays) };
        // The pods that are left have taken over the others' work, but their figures do not show it yet.
        if let Some(cores) = cpu.sample.sound().filter(|_| self.shrank.is_some_and(|at| now < at + delays.settling)) {
            cpu.sample = Sample::Doubtful(cores);
        }
        Pods { ready, cpu, are_none }
    }

    async fn ask(&self, targets: &Targets, Query { source, query }: &Query) -> Answer {
        match targets.sources().prometheus(source, &self.session.namespace) {
            Ok(server) => {
                server.read(query, self.age_checks.get(query).map(String::as_str), targets.settings.timeout()).await
            }
            Err(unknown) => Answer { signal: Signal::missing(unknown), is_blank: false },
        }
    }

    /// How an objective stands, and the answer that this comes from.
    async fn stand(
        &self,
        targets: &Targets,
        objective: &ObjectiveRules,
        pods: Option<&Pods<'_>>,
    ) -> (Standing, Answer) {
        let (limit, plain) = (objective.bound.limit(), |signal| Answer { signal, is_blank: false });
        let stated = |most| (Standing::LoadPerReplica(most), plain(Signal::of(Sample::Missing)));
        let answer = match (&objective.measure, pods) {
            (Measure::LoadPerReplica, _) => return stated(limit),
            (Measure::Query(query), _) => self.ask(targets, query).await,
            (_, None) => plain(Signal::missing(NO_SELECTOR)),
            (_, Some(pods)) if pods.are_none => plain(Signal::of(Sample::Sound(0.0))),
            (Measure::Probe(probe), Some(pods)) => {
                plain(targets.prober.read(probe, &pods.ready, self.steps, OVERLOADED_PRESSURE * limit).await)
            }
            (measure, Some(Pods { ready, cpu, .. })) => {
                let requested = ready.iter().map(|pod| f64::from(pod.request.0) / 1000.0).sum::<f64>();
                let unit = if *measure == Measure::CpuShare { requested / ready.len() as f64 } else { 1.0 };
                if ready.is_empty() {
                    plain(Signal::missing("has no ready pod to come from"))
                } else if unit == 0.0 {
                    plain(Signal::missing("is a percentage, but the pods request no CPU: give it in cores, like 500m"))
                } else if self.session.rules.load.is_none() {
                    return stated(limit * unit);
                } else {
                    plain(Signal { sample: cpu.sample.map(|cores| cores / unit / ready.len() as f64), ..cpu.clone() })
                }
            }
        };
        (Standing::Pressure(answer.signal.sample.map(|figure| objective.bound.pressure(figure))), answer)
    }

    async fn poll_triggers(&self, targets: &Targets, now: Timestamp) {
        let poll = async |(index, (_, source)): (usize, &(String, TriggerSource))| match source {
            TriggerSource::Query(query) => self.session.hear_count(index, self.ask(targets, query).await.signal, now),
            TriggerSource::Schedule(timetable) => {
                let horizon = self.session.scaler.lock().horizon();
                self.session.hear_schedule(index, timetable.is_on_between(now, now + horizon), now);
            }
            _ => self.session.hear_skipped(index, now),
        };
        join_all(self.session.rules.triggers.iter().enumerate().map(poll)).await;
    }
}

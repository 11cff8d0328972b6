//! Deciding, in the queue's order, which jobs start now and at what size.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::brief::Brief;
use super::session::Session;
use super::wording::verdict;
use super::{after, length, seconds_between};
use crate::api::job::{Memories, OnInfeasible, Phase, Plan, PodRun, RunStatus};
use crate::api::{bytes, images};
use crate::cluster::jobs::Berth;
use crate::cluster::{Cluster, State};
use crate::policy::deadlines::admission::{Admission, Applicant, Room, book};
use crate::policy::deadlines::{Queue, Ticket};
use crate::units::{Millicores, binary_bytes};

/// From making a Job until its container runs, if its images are there.
const STARTING_SECONDS: f64 = 3.0;
/// The jobs further back are looked at only once for each reading of the kubelets.
const HEAD_OF_QUEUE: usize = 32;
/// Enough to know the mean wait for images.
const SAMPLED_NODES: usize = 64;

/// A job that is still without a node after this is stuck, and must not keep room from others.
const PLACING: Duration = Duration::from_secs(30);

/// One pass over the jobs that wait.
struct Pass<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    berths: Vec<Berth>,
    /// By name.
    tenants: BTreeMap<String, Option<Room>>,
}

/// The bytes of memory on the largest node.
pub fn largest_node(state: &State) -> u64 {
    bytes(state.doors.values().map(|door| door.memory).max().unwrap_or(0))
}

impl Session {
    /// When its next run is due.
    pub fn next_deadline(&self, brief: &Brief, now: Timestamp) -> Timestamp {
        brief.rules.deadline.from(self.object.creation_timestamp().filter(|_| !self.recurs()).map_or(now, |it| it.0))
    }

    fn ticket(&self, brief: &Brief, now: Timestamp) -> Ticket {
        Ticket {
            age: self.object.creation_timestamp().map_or(0.0, |created| seconds_between(created.0, now)),
            left: seconds_between(now, self.next_deadline(brief, now)),
            length: brief.timing.as_ref().map_or(0.0, |timing| timing.at(Millicores(1000)).expected),
            value: self.object.spec.value.into(),
        }
    }
}

/// Decides for the sessions that have a run to size.
pub fn admit(cluster: &Cluster, queue: Queue, sessions: Vec<&mut Session>) {
    let now = Timestamp::now();
    let (waiting, started): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|it| it.awaits_admission());
    let mut waiting: Vec<_> = waiting.into_iter().filter_map(|it| Some((it.current_brief()?.clone(), it))).collect();
    let rank = |(brief, session): &(Arc<Brief>, &mut Session)| queue.rank(session.ticket(brief, now));
    waiting.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    let is_due = |place: usize, session: &Session| {
        session
            .reviewed
            .is_none_or(|at| at.elapsed() >= session.interval || (place < HEAD_OF_QUEUE && !session.recurs()))
    };
    let mut due = waiting.into_iter().enumerate().filter(|(place, (_, session))| is_due(*place, session)).peekable();
    if due.peek().is_none() {
        return;
    }
    let mut pass = Pass { cluster, now, berths: cluster.state().berths(now), tenants: BTreeMap::new() };
    started.iter().for_each(|session| pass.count_unplaced(session));
    for (_, (brief, session)) in due {
        session.reviewed = Some(Instant::now());
        pass.decide(session, &brief);
        pass.count_unplaced(session);
    }
}

impl Pass<'_> {
    fn eligible(&mut self, state: &State, brief: &Brief, memories: &Memories) -> Vec<&mut Berth> {
        let (spec, memory) = (brief.template.pod.spec.as_ref(), brief.template.memory_request(memories));
        let admits =
            |berth: &Berth| state.doors.get(&berth.node).zip(spec).is_some_and(|(door, spec)| door.admits(spec));
        self.berths.iter_mut().filter(|berth| berth.memory >= memory && admits(berth)).collect()
    }

    fn tenant(&mut self, state: &State, namespace: &str) -> Option<&mut Room> {
        let (name, now) = (state.tenants.name_for(namespace)?, self.now);
        self.tenants.entry(name.clone()).or_insert_with(|| state.tenant_room(namespace, now)).as_mut()
    }

    /// Keeps a job's room from those that come after it.
    fn book(
        &mut self,
        state: &State,
        (session, brief): (&Session, &Brief),
        (cpu, memories): (Millicores, &Memories),
        seconds: Range<f64>,
    ) {
        let cpu = cpu + brief.template.cpu().excluded_request();
        for _ in 0..brief.template.pods.min(SAMPLED_NODES as u32) {
            book(self.eligible(state, brief, memories).into_iter().map(|berth| &mut berth.room), cpu, seconds.clone());
            book(self.tenant(state, &session.namespace()).into_iter(), cpu, seconds.clone());
        }
    }

    /// A job that has just been started takes room before its pods have nodes.
    fn count_unplaced(&mut self, session: &Session) {
        let is_new =
            session.status.phase == Phase::Running && session.admitted.is_some_and(|at| at.elapsed() < PLACING);
        let run = session.status.runs.first().filter(|run| is_new && run.outcome.is_none());
        let Some((run, brief)) = run.zip(session.brief.as_ref()) else { return };
        let (state, job) = (self.cluster.state(), (session.namespace(), run.uid.clone().unwrap_or_default()));
        let is_placed = |(uid, (pod, _)): (&String, &(PodRun, _))| {
            pod.has_ended || state.pods.get(uid.as_str()).is_some_and(|pod| pod.node.is_some())
        };
        if !state.jobs.pods_of(&job).any(is_placed) {
            let ends = run.expected_finish.as_ref().or(run.deadline.as_ref()).map_or(self.now, |it| it.0);
            let size = (run.cpu.unwrap_or(brief.template.request()), &run.memory);
            self.book(&state, (session, brief), size, 0.0..seconds_between(self.now, ends).max(1.0));
        }
    }

    /// `None` for a profile without a run. Also gives the seconds that its launch will take.
    fn judge(
        &mut self,
        state: &mut State,
        session: &Session,
        brief: &Brief,
        memories: &Memories,
    ) -> Option<(Admission, f64)> {
        let (timing, namespace, now) = (brief.timing.as_ref()?, session.namespace(), self.now);
        let can_resize = self.cluster.routing.packs();
        let berths = self.eligible(state, brief, memories);
        let sampled = berths.iter().step_by(berths.len().div_ceil(SAMPLED_NODES).max(1));
        let nodes: Vec<_> = sampled.filter_map(|berth| state.engine.node_id(&berth.node)).collect();
        let moment = state.engine.now();
        let waits = state.engine.launches.waits(&images::needs(&brief.template.pod), &nodes, moment);
        let template = &brief.template;
        let applicant = Applicant {
            timing,
            left: seconds_between(now, session.next_deadline(brief, now)),
            launch: STARTING_SECONDS + f64::from(waits.iter().sum::<f32>()) / waits.len().max(1) as f64,
            ceiling: brief.ceiling(state.has_request_quota(&namespace)),
            written: Some(template.request()).filter(|request| request.0 > 0).unwrap_or(Millicores(1000)),
            aside: template.cpu().excluded_request(),
            can_grow: !template.stays_guaranteed() && can_resize,
            pods: template.pods,
        };
        // A CronJob's next run is some time away, when today's jobs will have ended.
        let room = |room: &Room, is_held: bool| match (session.recurs(), is_held) {
            (true, _) => room.emptied(),
            (false, true) => room.after_all(),
            (false, false) => room.clone(),
        };
        let memory = template.memory_request(memories);
        let rooms = Vec::from_iter(berths.iter().map(|it| room(&it.room, it.memory_held + memory > it.memory)));
        let mut admission = applicant.admit(&rooms, self.tenant(state, &namespace).map(|it| room(it, false)).as_ref());
        // The nodes that it can use may be small ones. It starts at a size that its author meant to fit, and grows.
        if template.is_particular() {
            admission.cpu = admission.cpu.min(applicant.written);
        }
        Some((admission, applicant.launch))
    }

    fn decide(&mut self, session: &mut Session, brief: &Brief) {
        let (state, now) = (&mut *self.cluster.state(), self.now);
        let (enforces, deadline) = (session.enforces(state.is_paused), session.next_deadline(brief, now));
        let memories = match session.status.runs.first().filter(|_| !session.recurs()) {
            Some(killed) => brief.template.after_kill(killed, largest_node(state)).unwrap_or(killed.memory.clone()),
            None if enforces && !session.recurs() => {
                brief.memories(session.object.spec.lower_memory, largest_node(state))
            }
            None => Memories::new(),
        };
        let judged = self.judge(state, session, brief, &memories);
        let admission = judged.map(|(admission, _)| admission);
        let time = admission.zip(brief.timing.as_ref()).map(|(admission, timing)| timing.at(admission.cpu));
        session.status.recommended_memory = brief.recommended_memory().map(binary_bytes);
        session.status.plan = admission.zip(time).map(|(admission, time)| Plan {
            cpu: admission.cpu,
            runtime: length(time.expected),
            runtime_bound: length(time.bound),
            earliest_finish: admission.earliest.filter(|_| !session.recurs()).map(|it| Time(after(now, it))),
            runs_learned: brief.runs_learned,
        });
        let (is_feasible, reason, message) = verdict(session, brief, admission, deadline, now);
        session.note("Feasible", is_feasible, reason, message.clone());
        session.status.conditions.retain(|it| it.type_ != "Complete");

        session.status.phase = if session.recurs() {
            Phase::Recurring
        } else if session.enforces(false) && !is_feasible && session.object.spec.on_infeasible == OnInfeasible::Refuse {
            session.note("Complete", false, "Refused", message);
            self.cluster.metrics.job_runs.with_label_values(&["Refused"]).inc();
            Phase::Refused
        } else if let Some((admission, time)) = admission.zip(time).filter(|(it, _)| enforces && it.must_queue()) {
            self.book(
                state,
                (session, brief),
                (admission.cpu, &memories),
                admission.wait..admission.wait + time.expected,
            );
            Phase::Queued
        } else {
            let ranges = state.limit_ranges_in(&session.namespace());
            let cpu = admission.map(|it| it.cpu).filter(|cpu| enforces && brief.template.at(*cpu, ranges).is_some());
            let (name, attempt, time) = (session.object.name_any(), session.status.runs.len() + 1, cpu.and(time));
            // Another object may be named like a second attempt.
            let mark: String = session.object.uid().unwrap_or_default().chars().take(4).collect();
            session.admitted = Some(Instant::now());
            let run = RunStatus {
                job: if attempt == 1 { name } else { format!("{name}-{attempt}-{mark}") },
                deadline: Some(Time(deadline)),
                inputs: session.object.spec.inputs.clone(),
                cpu,
                memory: memories,
                predicted_runtime: time.map(|time| length(time.expected)),
                expected_finish: time.zip(judged).map(|(time, (_, launch))| Time(after(now, launch + time.expected))),
                ..RunStatus::default()
            };
            session.status.runs.insert(0, run);
            Phase::Running
        };
    }
}

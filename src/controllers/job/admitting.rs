//! Deciding, in the queue's order, which jobs start now and at what size.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::brief::Brief;
use super::session::Session;
use super::{after, length, seconds_between};
use crate::api::job::{Memories, OnInfeasible, Phase, Plan, PodRun, RunStatus};
use crate::api::{bytes, images};
use crate::cluster::jobs::Berth;
use crate::cluster::{Cluster, State};
use crate::policy::deadlines::admission::{Admission, Applicant, Prospect, Room, occupy};
use crate::policy::deadlines::{Queue, Ticket};
use crate::units::{Millicores, binary_bytes};

/// From making a Job until its container runs, if its images are there.
const STARTING_SECONDS: f64 = 3.0;
/// The jobs further back are looked at only once for each reading of the kubelets.
const HEAD_OF_QUEUE: usize = 32;
/// Enough to know the mean wait for images.
const SAMPLED_NODES: usize = 64;

/// One pass over the jobs that wait.
struct Pass<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    berths: Vec<Berth>,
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
    let mut pass = Pass { cluster, now, berths: cluster.state().berths(now) };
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

    /// A job that has been started takes room before its pods have nodes.
    fn count_unplaced(&mut self, session: &Session) {
        let run =
            session.status.runs.first().filter(|run| session.status.phase == Phase::Running && run.outcome.is_none());
        let Some((run, brief)) = run.zip(session.brief.as_ref()) else { return };
        let (state, job) = (self.cluster.state(), (session.namespace(), run.uid.clone().unwrap_or_default()));
        let is_placed = |(uid, (pod, _)): (&String, &(PodRun, _))| {
            pod.has_ended || state.pods.get(uid).is_some_and(|pod| pod.node.is_some())
        };
        if !state.jobs.pods_of(&job).any(is_placed) {
            let ends = run.expected_finish.as_ref().or(run.deadline.as_ref()).map_or(self.now, |it| it.0);
            let (cpu, seconds) =
                (run.cpu.unwrap_or(brief.template.cpu().request()), seconds_between(self.now, ends).max(1.0));
            let mut berths = self.eligible(&state, brief, &run.memory);
            for _ in 0..brief.template.pods.min(SAMPLED_NODES as u32) {
                occupy(berths.iter_mut().map(|berth| &mut berth.room), cpu, seconds);
            }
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
        let berths = self.eligible(state, brief, memories);
        let sampled = berths.iter().step_by(berths.len().div_ceil(SAMPLED_NODES).max(1));
        let nodes: Vec<_> = sampled.filter_map(|berth| state.engine.node_id(&berth.node)).collect();
        let moment = state.engine.now();
        let waits = state.engine.launches.waits(&images::needs(&brief.template.pod), &nodes, moment);
        let applicant = Applicant {
            timing,
            left: seconds_between(now, session.next_deadline(brief, now)),
            launch: STARTING_SECONDS + f64::from(waits.iter().sum::<f32>()) / waits.len().max(1) as f64,
            ceiling: brief.ceiling(state.has_request_quota(&namespace)),
            pods: brief.template.pods,
        };
        // A CronJob's next run is some time away, when today's jobs will have ended.
        let room = |room: &Room| if session.recurs() { room.emptied() } else { room.clone() };
        let (rooms, tenant) =
            (Vec::from_iter(berths.iter().map(|it| room(&it.room))), state.tenant_room(&namespace, now));
        Some((applicant.admit(rooms, tenant.as_ref().map(room)), applicant.launch))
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
        } else if enforces && admission.is_some_and(|it| it.must_wait) {
            Phase::Queued
        } else {
            let (name, attempt, time) =
                (session.object.name_any(), session.status.runs.len() + 1, time.filter(|_| enforces));
            let run = RunStatus {
                job: if attempt == 1 { name } else { format!("{name}-{attempt}") },
                deadline: Some(Time(deadline)),
                inputs: session.object.spec.inputs.clone(),
                cpu: admission.filter(|_| enforces).map(|it| it.cpu),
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

/// The Feasible condition.
fn verdict(
    session: &Session,
    brief: &Brief,
    admission: Option<Admission>,
    deadline: Timestamp,
    now: Timestamp,
) -> (bool, &'static str, String) {
    let earliest = match admission.map(|admission| admission.earliest) {
        Some(Some(seconds)) if session.recurs() => format!("It needs at least {}", length(seconds)),
        Some(Some(seconds)) => {
            format!("The earliest that it can finish is {}, in {}", after(now, seconds), length(seconds))
        }
        Some(None) => "No node that would take it has room beside its services, or its tenant has none".to_owned(),
        None => format!("Profile {:?} has no run yet, so nothing can be predicted", session.object.profile_name()),
    };
    let (holds, reason, message) = match admission {
        _ if deadline <= now => (false, "DeadlinePassed", format!("Its deadline, {deadline}, has passed. {earliest}")),
        None => (true, "FirstRun", format!("{earliest}. It runs as written")),
        Some(Admission { prospect: Prospect::Infeasible, .. }) => {
            (false, "Infeasible", format!("It cannot meet its deadline. {earliest}"))
        }
        Some(Admission { must_wait: true, .. }) => {
            (true, "Queued", format!("It waits for other jobs to end. {earliest}"))
        }
        Some(Admission { prospect: Prospect::AtRisk, cpu, .. }) => (
            true,
            "AtRisk",
            format!("It is expected to meet its deadline on {cpu} of CPU, but its bound does not. {earliest}"),
        ),
        Some(Admission { cpu, .. }) => (true, "WithinBound", format!("Its bound meets its deadline on {cpu} of CPU")),
    };
    let assumptions = brief.assumptions.iter().filter(|_| admission.is_some());
    (holds, reason, assumptions.fold(message, |message, assumption| format!("{message}; {assumption}")))
}

//! Keeping a run on time.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::brief::Brief;
use super::session::Session;
use super::{after, length, seconds_between};
use crate::cluster::jobs::Course;
use crate::cluster::{Name, State};
use crate::policy::deadlines::pace::Runner;
use crate::units::Millicores;

impl Session {
    /// Works out when a run will end and what it needs, and passes that on to the resizer.
    pub fn pace(&mut self, state: &mut State, at: usize, key: &Name, brief: Option<Arc<Brief>>, now: Timestamp) {
        let (is_newest, run) =
            (self.status.runs[..at].iter().all(|it| it.outcome.is_some()), &mut self.status.runs[at]);
        let deadline = run.deadline.as_ref().map_or(now, |it| it.0);
        let live: Vec<_> = state.jobs.pods_of(key).filter_map(|(uid, _)| state.pods.get(uid.as_str())).collect();
        run.cpu = run.cpu.or(live.iter().find(|pod| pod.is_paced()).map(|pod| pod.baseline - pod.beside_its_work()));
        let request = live.iter().map(|pod| pod.request + pod.overhead - pod.beside_its_work()).min().or(run.cpu);
        let is_fixed = live.iter().any(|pod| pod.sizes.is_none()) || run.cpu.is_none();
        let timed = brief.as_ref().and_then(|brief| Some((brief, brief.timing.as_ref()?)));
        if let Some(((brief, timing), request)) = timed.zip(request) {
            let runner = Runner {
                timing,
                gauge: run.readings.into(),
                elapsed: run.started_at.as_ref().map_or(0.0, |started| seconds_between(started.0, now).max(0.0)),
                left: seconds_between(now, deadline),
                request: request.max(Millicores(1)),
                ceiling: brief.ceiling(state.has_request_quota(&key.0)),
            };
            let pace = runner.pace();
            run.predicted_runtime.get_or_insert_with(|| length(timing.at(request).expected));
            run.expected_finish = Some(Time(after(now, pace.remaining)));
            // A pod that has yet to start has been given time for that.
            let is_behind = run.started_at.is_some() && run.cpu.is_some() && pace.need > request;
            run.needed_cpu = run.needed_cpu.max(is_behind.then_some(pace.need));
        }
        let expected = run.expected_finish.as_ref().map(|it| it.0);
        let wanting = run.needed_cpu.filter(|need| Some(*need) > request);
        let course = Course { need: run.needed_cpu.or(run.cpu), ends: expected.unwrap_or(deadline) };
        let remedy = match wanting {
            Some(need) if is_fixed => format!(". It needs {need} of CPU, but its pods cannot be resized"),
            Some(need) => format!(". It needs {need} of CPU, and grows as far as its node and its tenant allow"),
            None => String::new(),
        };
        state.set_course(key, Some(course));
        let finding = match expected {
            _ if now > deadline => Some((false, "Overdue", format!("Its deadline, {deadline}, has passed{remedy}"))),
            Some(expected) if expected > deadline => {
                Some((false, "Behind", format!("It is expected at {expected}{remedy}")))
            }
            Some(expected) => Some((true, "OnCourse", format!("It is expected at {expected}{remedy}"))),
            None => None,
        };
        finding
            .filter(|_| is_newest)
            .into_iter()
            .for_each(|(holds, reason, message)| self.note("OnTime", holds, reason, message));
    }
}

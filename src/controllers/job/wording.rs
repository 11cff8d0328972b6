//! What the conditions say.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::brief::Brief;
use super::session::Session;
use super::{after, length, seconds_between};
use crate::api::job::{Outcome, RunStatus};
use crate::policy::deadlines::admission::{Admission, Prospect};

/// The Feasible condition.
pub fn verdict(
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
        Some(admission) if admission.must_queue() => {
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

/// How a run ended, in words.
pub fn account(run: &RunStatus) -> String {
    let moments = run.finished_at.as_ref().zip(run.deadline.as_ref());
    let gap =
        length(moments.map_or(0.0, |(Time(finished), Time(deadline))| seconds_between(*finished, *deadline).abs()));
    let predicted = run.predicted_runtime.as_ref().map(|it| format!(", against a predicted {it}")).unwrap_or_default();
    let (job, runtime) = (&run.job, run.runtime.as_deref().unwrap_or_default());
    match run.outcome {
        Some(Outcome::Met) => format!("Job {job} finished with {gap} to spare. It took {runtime}{predicted}"),
        Some(Outcome::Missed) => format!("Job {job} finished {gap} late. It took {runtime}{predicted}"),
        Some(Outcome::OutOfMemory) => {
            format!(
                "Container {} of Job {job} was killed for memory",
                run.killed_for_memory.as_deref().unwrap_or_default()
            )
        }
        Some(Outcome::Failed) => format!("Job {job} failed. Its conditions say why"),
        Some(Outcome::Deleted) | None => format!("Job {job} was deleted before it was seen to finish"),
    }
}

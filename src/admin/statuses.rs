//! Targets, tenants and jobs, explained from what their statuses say.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::api::Mode;
use crate::api::job::{DeadlineJob, Outcome, Phase};
use crate::api::review::Explanation;
use crate::api::target::{ScalingMode, ScalingTarget};
use crate::api::tenant::TenantCapacity;
use crate::controllers::conditions::SCALING_LIMITED;

/// A quantity as it was written.
pub fn written(amount: Option<&IntOrString>) -> Option<String> {
    amount.map(|amount| match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    })
}

fn unreported() -> Explanation {
    let (decision, remedy) = ("The operator has yet to report on it.", "If that lasts, run `plimsoll doctor`.");
    Explanation {
        decision: decision.to_owned(),
        troubled: true,
        remedies: vec![remedy.to_owned()],
        ..Explanation::default()
    }
}

/// Adds each unwelcome condition to the decision, with the remedy that `remedies` has for its type.
fn add_troubles(it: &mut Explanation, conditions: &[Condition], remedies: &[(&str, &str)]) {
    for condition in
        conditions.iter().filter(|it| it.status == if it.type_ == SCALING_LIMITED { "True" } else { "False" })
    {
        let Some((_, remedy)) = remedies.iter().find(|(type_, _)| *type_ == condition.type_) else { continue };
        it.troubled |= condition.type_ != SCALING_LIMITED;
        if !it.decision.contains(condition.message.trim_end_matches('.')) {
            it.decision += &format!(" {}.", condition.message.trim_end_matches('.'));
        }
        it.remedy(true, remedy);
    }
}

const NOT_READY: (&str, &str) = ("Ready", "Mend what keeps it from being ready.");

/// Why a target has its replicas.
pub fn target(ScalingTarget { spec, status, .. }: &ScalingTarget) -> Explanation {
    let Some(status) = status else { return unreported() };
    let decision = status.desired_replicas.map_or("It has no count yet.".to_owned(), |count| {
        format!("It wants {count} replicas. {}.", status.message.as_deref().unwrap_or_default().trim_end_matches('.'))
    });
    let (mut it, forecast, record) =
        (Explanation { decision, ..Explanation::default() }, status.forecast.as_ref(), status.record.as_ref());
    it.figure(
        "Replicas",
        status.current_replicas.map(|now| format!("{now}, of which {} are ready", status.ready_replicas.unwrap_or(0))),
    );
    it.figure("Bounds", Some(format!("{} to {}", spec.min_replicas, spec.max_replicas)));
    it.figure("Load", status.load.as_ref());
    it.figure("Forecast", forecast.map(|it| format!("{} in {}, from {} readings", it.load, it.horizon, it.samples)));
    it.figure("Its error", forecast.and_then(|it| it.error.as_ref()));
    it.figure("A naive forecast's error", forecast.and_then(|it| it.naive_error.as_ref()));
    it.figure("A replica's capacity", status.replica_capacity.as_ref());
    it.figure("Time missed", record.and_then(|it| it.missed.as_ref()));
    it.figure("Miss budget", Some(&spec.miss_budget));
    for objective in &status.objectives {
        let pressure = objective.pressure.as_ref().map(|pressure| format!(", at {pressure} of its limit"));
        it.figure(
            &format!("Objective {}", objective.name),
            Some(objective.state.clone() + &pressure.unwrap_or_default()),
        );
    }
    status.triggers.iter().for_each(|trigger| it.figure(&format!("Trigger {}", trigger.name), Some(&trigger.state)));
    let remedies = [
        NOT_READY,
        ("DataFresh", "Mend the source or the query. Until then the count cannot fall."),
        ("WithinBudget", "Raise minReplicas or maxReplicas, or add a trigger for load that comes without warning."),
        (SCALING_LIMITED, "Change minReplicas, maxReplicas or behavior."),
        ("TriggersHeard", "Check the trigger's source with `plimsoll doctor`."),
    ];
    add_troubles(&mut it, &status.conditions, &remedies);
    it.remedy(spec.paused, "Set paused to false.");
    it.remedy(spec.mode == ScalingMode::Observe, "It only observes. Set its mode to Assist or Enforce.");
    it.remedy(
        true,
        "A lower missBudget or a stricter objective gives more replicas, and a higher or looser one fewer.",
    );
    it
}

/// Why a tenant's pods get what they do.
pub fn tenant(TenantCapacity { spec, status, .. }: &TenantCapacity) -> Explanation {
    let Some(status) = status else { return unreported() };
    let (cpu, pods, waiting) = (&status.cpu, status.pods, status.waiting_pods);
    let decision = format!(
        "Its {pods} pods demand {} of CPU, of which {} is unmet. {waiting} more wait.",
        cpu.demanded, cpu.unmet
    );
    let mut it = Explanation { decision, troubled: waiting > 0, ..Explanation::default() };
    it.figure("CPU reservation", written(spec.cpu.as_ref().and_then(|it| it.reservation.as_ref())));
    it.figure("CPU limit", written(spec.cpu.as_ref().and_then(|it| it.limit.as_ref())));
    it.figure("Memory reservation", written(spec.memory.as_ref().and_then(|it| it.reservation.as_ref())));
    it.figure("Memory limit", written(spec.memory.as_ref().and_then(|it| it.limit.as_ref())));
    for (name, value) in [
        ("Reserved", &cpu.reserved),
        ("Allocated", &cpu.allocated),
        ("Used", &cpu.used),
        ("Memory requested", &status.memory),
    ] {
        it.figure(name, Some(value));
    }
    it.figure("Pods that cannot be resized", Some(status.fixed_pods));
    for namespace in status.namespaces.iter().filter(|it| it.cpu.unmet != "0") {
        it.figure(&format!("Unmet in {}", namespace.name), Some(&namespace.cpu.unmet));
    }
    status
        .clusters
        .iter()
        .for_each(|cluster| it.figure(&format!("The part of {}", cluster.name), Some(&cluster.bought)));
    let remedies = [
        NOT_READY,
        ("Exclusive", "Narrow one of the namespaceSelectors."),
        ("WithinCapacity", "Buy more, or replace the pods that cannot be resized."),
        ("UsageFresh", "Run `plimsoll doctor`, which says why kubelets cannot be read."),
        ("InTouch", "Check the hub, and the other clusters' operators."),
    ];
    add_troubles(&mut it, &status.conditions, &remedies);
    it.remedy(spec.mode == Mode::Observe, "It only observes. Set its mode to Enforce.");
    it.remedy(waiting > 0, "Raise what was bought, or remove pods, to let the waiting ones in.");
    it.remedy(true, "A higher cpu.limit meets more demand. The label plimsoll.dev/shares moves CPU between pods.");
    it
}

/// Why a job has its size, or waits.
pub fn job(DeadlineJob { spec, status, .. }: &DeadlineJob) -> Explanation {
    let Some(status) = status else { return unreported() };
    let said = status.conditions.iter().filter(|it| ["Feasible", "OnTime"].contains(&it.type_.as_str()));
    let said = String::from_iter(said.map(|it| format!(" {}.", it.message.trim_end_matches('.'))));
    let mut it = Explanation { decision: format!("Its phase is {:?}.{said}", status.phase), ..Explanation::default() };
    let (plan, run) = (status.plan.as_ref(), status.runs.first());
    it.figure(
        "Deadline",
        Some(run.and_then(|run| run.deadline.as_ref()).map_or(spec.deadline.clone(), |at| at.0.to_string())),
    );
    it.figure("Planned CPU", plan.map(|plan| plan.cpu));
    it.figure("Predicted time", plan.map(|plan| format!("{}, with a bound of {}", plan.runtime, plan.runtime_bound)));
    it.figure("Runs learned from", plan.map(|plan| plan.runs_learned));
    it.figure("Earliest finish", plan.and_then(|plan| Some(plan.earliest_finish.as_ref()?.0)));
    it.figure("Recommended memory", status.recommended_memory.as_ref());
    it.figure("Job", run.map(|run| &run.job));
    it.figure("CPU needed since it fell behind", run.and_then(|run| run.needed_cpu));
    it.figure("Expected finish", run.and_then(|run| Some(run.expected_finish.as_ref()?.0)));
    it.figure("Time taken", run.and_then(|run| run.runtime.as_ref()));
    it.figure("Outcome", run.and_then(|run| run.outcome).map(Outcome::name));
    let remedies = [
        NOT_READY,
        ("Feasible", "Move the deadline beyond the earliest finish, raise the template's CPU limit, or add a node."),
        ("OnTime", "Move the deadline, or make room on its node."),
        ("Complete", "See its Job with `kubectl describe job`, or set onInfeasible to Run if it was refused."),
    ];
    add_troubles(&mut it, &status.conditions, &remedies);
    it.remedy(status.phase == Phase::Queued, "Add a node, or end another job, for it to start now.");
    it.remedy(
        true,
        "A later deadline gives it less CPU, and an earlier one more. More finished runs narrow the bound.",
    );
    it
}

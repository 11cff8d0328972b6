//! What a class, a tenant or a deadline makes of a pod, or why they leave the pod as written.

use kube::core::SelectorExt;

use super::State;
use super::owners::Autoscaler;
use super::tenants::Tenant;
use crate::api::job::DeadlineJob;
use crate::api::mutation::Sizing;
use crate::api::{FieldError, Mode, NO_CLASS, PodSummary, Routing};
use crate::engine::tenancy::FIRST_LIMITS;
use crate::engine::{ClassTerms, PodFacts};
use crate::policy::packing::containers::{ClassSize, PodCpu};
use crate::policy::packing::watchdog::Scheduling;
use crate::policy::tenancy::Resource;
use crate::units::{Millicores, Timestamp};

/// Why a pod that opted in runs as its author wrote it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Skip {
    #[error("there is no BurstablePodClass named {0:?}")]
    UnknownClass(String),
    #[error("its class is invalid: {0}")]
    InvalidClass(FieldError),
    #[error("its class's namespaceSelector does not select this namespace")]
    NamespaceNotSelected,
    #[error("it names the scheduler {0:?}, which would place it unchecked")]
    OtherScheduler(String),
    #[error("it names its node, so no scheduler will check it")]
    NamedNode,
    #[error("it belongs to a DaemonSet or to its node, and counts as that node's system load")]
    SystemPod,
    #[error("its owners are not known, so an autoscaler cannot be ruled out")]
    UnknownOwner,
    #[error(
        "HorizontalPodAutoscaler {0:?} scales it by CPU utilisation, which a lower request would inflate; \
         use an AverageValue target"
    )]
    HorizontalAutoscaler(String),
    #[error("VerticalPodAutoscaler {0:?} sets its requests; set its updateMode to Off")]
    VerticalAutoscaler(String),
    #[error("it is Guaranteed, which only a plimsoll.dev/class label on the pod itself may change")]
    Guaranteed,
    #[error("its class excludes all of its containers")]
    AllExcluded,
    #[error("no size suits both its class and the namespace's LimitRange")]
    LimitRange,
}

impl Skip {
    /// Whether the pod can still be sent to the extender at its own size, for its tenant to admit.
    pub fn allows_routing(&self) -> bool {
        !matches!(self, Self::OtherScheduler(_) | Self::NamedNode | Self::SystemPod)
    }

    /// The reason in one word, for metrics and Events.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::UnknownClass(_) => "UnknownClass",
            Self::InvalidClass(_) => "InvalidClass",
            Self::NamespaceNotSelected => "NamespaceNotSelected",
            Self::OtherScheduler(_) => "OtherScheduler",
            Self::NamedNode => "NamedNode",
            Self::SystemPod => "SystemPod",
            Self::UnknownOwner => "UnknownOwner",
            Self::HorizontalAutoscaler(_) => "HorizontalAutoscaler",
            Self::VerticalAutoscaler(_) => "VerticalAutoscaler",
            Self::Guaranteed => "Guaranteed",
            Self::AllExcluded => "AllExcluded",
            Self::LimitRange => "LimitRange",
        }
    }
}

/// Why no pod is sized for now, whatever its class says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Hold {
    #[error("Plimsoll is paused until `plimsoll resume`")]
    Paused,
    #[error("the scheduler has stopped answering for Plimsoll's pods; run `plimsoll doctor`")]
    SchedulerStalled,
    #[error("the cluster's scheduler has yet to place a pod through the extender")]
    ExtenderUnproven,
    #[error("Plimsoll is installed without a scheduler, and only scales")]
    NoScheduler,
}

impl Hold {
    /// The hold in force.
    pub fn of(state: &State, routing: Routing, now: Timestamp) -> Option<Self> {
        match state.watchdog.scheduling(now) {
            _ if !routing.packs() => Some(Self::NoScheduler),
            _ if state.is_paused => Some(Self::Paused),
            Scheduling::Stalled => Some(Self::SchedulerStalled),
            Scheduling::Unproven => Some(Self::ExtenderUnproven),
            Scheduling::Working => None,
        }
    }

    /// The reason in one word, for metrics and conditions.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Paused => "Paused",
            Self::SchedulerStalled => "SchedulerStalled",
            Self::ExtenderUnproven => "ExtenderUnproven",
            Self::NoScheduler => "NoScheduler",
        }
    }
}

/// What becomes of a pod that opted in.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    /// The class that decides; `None` if its tenant or its deadline does.
    pub class: Option<String>,
    /// Whether that acts.
    pub mode: Mode,
    /// Its size, or why it keeps its own.
    pub outcome: Result<Sizing, Skip>,
    /// Why its class did not size it, if its tenant decides instead.
    pub passed_over: Option<Skip>,
}

/// Decides on a pod as its author wrote it; `None` if it has not opted in.
pub fn decide(state: &State, pod: &PodSummary, routing: Routing) -> Option<Verdict> {
    if let Some(object) = state.jobs.object_of(pod).filter(|object| object.spec.mode == Mode::Enforce) {
        let outcome = size_by_deadline(state, pod, object, routing);
        return Some(Verdict { class: None, mode: Mode::Enforce, outcome, passed_over: None });
    }
    let of_class = decide_by_class(state, pod, routing);
    let is_sized = of_class.as_ref().is_some_and(|it| it.mode == Mode::Enforce && it.outcome.is_ok());
    if is_sized || state.tenants.enforcing(&pod.namespace).is_none() {
        return of_class;
    }
    let size = ClassSize { baseline: None, peak: None, min_request: ClassTerms::default().min_request };
    let may_size = match may_size(state, pod, routing, false) {
        // An HPA reads only requests, and those stay as they were written.
        Err(Skip::HorizontalAutoscaler(_)) if pod.written.request() > Millicores::ZERO => {
            refuse_if(pod.written.is_guaranteed(), Skip::Guaranteed)
        }
        outcome => outcome,
    };
    let outcome = may_size.and_then(|()| sized(state, pod, &pod.written, size, None));
    Some(Verdict { class: None, mode: Mode::Enforce, outcome, passed_over: of_class.and_then(|it| it.outcome.err()) })
}

/// The same without a tenant to fall back on.
pub fn decide_by_class(state: &State, pod: &PodSummary, routing: Routing) -> Option<Verdict> {
    let class = state.class_named_for(pod)?;
    let mode = state.classes.get(class).map_or(Mode::Enforce, |entry| entry.object.spec.mode);
    let outcome = size_by_class(state, pod, class, routing);
    Some(Verdict { class: Some(class.to_owned()), mode, outcome, passed_over: None })
}

fn refuse_if(condition: bool, skip: Skip) -> Result<(), Skip> {
    if condition { Err(skip) } else { Ok(()) }
}

fn may_size(state: &State, pod: &PodSummary, routing: Routing, has_own_label: bool) -> Result<(), Skip> {
    refuse_if(state.owners.workload_of(pod).is_none(), Skip::SystemPod)?;
    refuse_if(pod.node.is_some(), Skip::NamedNode)?;
    let scheduler = pod.scheduler.as_deref();
    refuse_if(!routing.can_take_from(scheduler), Skip::OtherScheduler(scheduler.unwrap_or_default().to_owned()))?;
    refuse_if(!state.owners.knows_all_above(pod), Skip::UnknownOwner)?;
    match state.owners.autoscaler_of(pod) {
        Some(Autoscaler::Horizontal(name)) => Err(Skip::HorizontalAutoscaler(name.clone())),
        Some(Autoscaler::Vertical(name)) => Err(Skip::VerticalAutoscaler(name.clone())),
        None => refuse_if(pod.written.is_guaranteed() && !has_own_label, Skip::Guaranteed),
    }
}

/// A Job that Plimsoll made has its size already. A CronJob's pod gets the one that the object's status has ready.
fn size_by_deadline(state: &State, pod: &PodSummary, object: &DeadlineJob, routing: Routing) -> Result<Sizing, Skip> {
    may_size(state, pod, routing, pod.class_label.as_deref().is_some_and(|class| !["", NO_CLASS].contains(&class)))?;
    let job =
        pod.owner.as_ref().and_then(|job| state.jobs.batch.get(&(pod.namespace.to_string(), job.name.to_string())));
    let recurs = job.is_some_and(|job| {
        job.owner.kind == "CronJob" && object.spec.cron_job_name.as_deref() == Some(&job.owner.name)
    });
    let baseline =
        object.status.as_ref().and_then(|status| status.plan.as_ref()).filter(|_| recurs).map(|plan| plan.cpu);
    let size = ClassSize { baseline, peak: None, min_request: ClassTerms::default().min_request };
    let written = pod.written.without_sidecars(pod.job.as_ref().map_or(usize::MAX, |job| job.workers));
    Ok(Sizing { is_paced: baseline.is_some() || pod.is_paced(), ..sized(state, pod, &written, size, None)? })
}

fn size_by_class(state: &State, pod: &PodSummary, class: &str, routing: Routing) -> Result<Sizing, Skip> {
    let entry = state.classes.get(class).ok_or_else(|| Skip::UnknownClass(class.to_owned()))?;
    let rules = entry.rules.as_ref().map_err(|error| Skip::InvalidClass(error.clone()))?;
    let selected =
        state.namespace_labels.get(pod.namespace.as_str()).is_some_and(|labels| rules.namespaces.matches(labels));
    refuse_if(!selected, Skip::NamespaceNotSelected)?;
    may_size(state, pod, routing, pod.class_label.is_some())?;

    let mut written = PodCpu::clone(&pod.written);
    for (container, name) in written.containers.iter_mut().zip(pod.container_names.iter()) {
        container.excluded = rules.excluded.iter().any(|excluded| name == excluded);
    }
    refuse_if(written.containers.iter().all(|container| container.excluded || !container.lasting), Skip::AllExcluded)?;
    // The class's peak takes the place of the pod's own limit, so that one must not cap what is expected.
    let facts = state.facts_of(pod);
    let limit = facts.limit.filter(|_| rules.size.peak.is_none());
    let expected = state.engine.expected_usage(&PodFacts { limit, ..facts }).map(|usage| usage - pod.overhead);
    Ok(Sizing { nodes: rules.nodes.clone(), ..sized(state, pod, &written, rules.size, expected)? })
}

/// A tenant gives a pod its first limit as it is bound. What cannot be resized then or later gets one here.
fn sized(
    state: &State,
    pod: &PodSummary,
    written: &PodCpu,
    size: ClassSize,
    expected: Option<Millicores>,
) -> Result<Sizing, Skip> {
    let rules = state.tenants.enforcing(&pod.namespace).and_then(Tenant::enforced);
    let bought = |resource| rules.and_then(|rules| rules.bought.bound(resource));
    let (mut size, ranges) =
        (written.within(state.quota_in(&pod.namespace), size), state.limit_ranges_in(&pod.namespace));
    let limit = bought(Resource::CpuLimit);
    let needs_limit = limit.is_some() && pod.holdings.is_rigid && written.limit().is_none();
    size.peak = size.peak.or(needs_limit.then(|| written.baseline(size)));
    // A pod with a reservation must land where there is room for that.
    let expected = expected.filter(|_| bought(Resource::CpuReservation).is_none());
    let mut cpu = written.sized(size, expected, ranges).ok_or(Skip::LimitRange)?;
    limit.into_iter().for_each(|it| cpu.limit_init_containers(Millicores::saturating(it / FIRST_LIMITS), ranges));
    Ok(Sizing { baseline: written.baseline(size), cpu, nodes: Vec::new(), is_paced: false })
}

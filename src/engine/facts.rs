//! What callers tell the engine about nodes, pods and classes.

use crate::policy::credits::Bucket;
use crate::policy::packing::Alignment;
use crate::units::{ArcStr, Millicores, Risk, Timestamp};

/// A node's CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeSize {
    /// All of it. Demand above this is overload.
    pub capacity: Millicores,
    /// The part that pods may request.
    pub allocatable: Millicores,
}

/// The terms of a class that apply to its pods for as long as they run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ClassTerms {
    /// The risk that its pods accept.
    pub risk: Risk,
    /// The least that they request.
    pub min_request: Millicores,
    /// Their budget for running above their baselines, if they have one.
    pub credits: Option<Bucket>,
    /// Whether they may be evicted from a node that stays overloaded.
    pub evicts: bool,
}

impl Default for ClassTerms {
    fn default() -> Self {
        Self { risk: Risk::DEFAULT, min_request: Millicores(10), credits: None, evicts: false }
    }
}

/// How a workload's history is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WorkloadKind {
    /// Replicas that share one history by the clock.
    Service,
    /// One member of a StatefulSet, with a history of its own.
    Ordinal(u32),
    /// Runs that share one history by age.
    RecurringJob,
    /// A single run, forgotten soon after it ends.
    Job,
    /// A pod without an owner, forgotten soon after it ends.
    BarePod,
    /// Whatever a node uses beyond its workloads: DaemonSets, the kubelet and the operating system.
    System,
}

impl WorkloadKind {
    /// That of a StatefulSet's pod, whose name ends in its ordinal.
    pub fn of_member(pod: &str) -> Self {
        pod.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok()).map_or(Self::Service, Self::Ordinal)
    }

    pub(super) fn alignment(self) -> Alignment {
        if matches!(self, Self::RecurringJob | Self::Job) { Alignment::Age } else { Alignment::Clock }
    }
}

/// The name under which history is kept.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WorkloadKey {
    /// The owner that lasts across rollouts, such as `shop/Deployment/web`.
    pub owner: ArcStr,
    /// How its history is kept.
    pub kind: WorkloadKind,
}

impl WorkloadKey {
    /// The key of a pod of which only names are known. An owner that is not like `shop/CronJob/etl` is a service.
    pub fn named(owner: &str, pod: &str) -> Self {
        let kind = match owner.split('/').nth(1) {
            Some("StatefulSet") => WorkloadKind::of_member(pod),
            Some("CronJob") => WorkloadKind::RecurringJob,
            Some("Job") => WorkloadKind::Job,
            Some("Pod") => WorkloadKind::BarePod,
            _ => WorkloadKind::Service,
        };
        Self { owner: owner.into(), kind }
    }

    /// Whether its history is kept by age.
    pub fn is_job(&self) -> bool {
        self.kind.alignment() == Alignment::Age
    }

    pub(super) fn system(node: &str) -> Self {
        Self { owner: node.into(), kind: WorkloadKind::System }
    }
}

/// One pod.
#[derive(Debug, Clone, PartialEq)]
pub struct PodFacts {
    /// Its workload; `None` if it is part of its node's system load.
    pub workload: Option<WorkloadKey>,
    /// The class that it belongs to.
    pub class: Option<ArcStr>,
    /// Whether Plimsoll packs it. Only then does its class's risk bind its node, and does its request follow its usage.
    pub managed: bool,
    /// Its class's baseline, or the request that its author wrote.
    pub baseline: Millicores,
    /// Its request now.
    pub request: Millicores,
    /// Its limit.
    pub limit: Option<Millicores>,
    /// When it started, if it has.
    pub started: Option<Timestamp>,
}

impl PodFacts {
    /// Its workload's owner; empty for system load.
    pub fn owner(&self) -> &str {
        self.workload.as_ref().map_or("", |key| &key.owner)
    }
}

/// How a running pod may be treated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Conduct {
    /// Whether its size is Plimsoll's to change.
    pub is_resizable: bool,
    /// The most that it may request, if a quota or a queue has counted it at that.
    pub most_request: Option<Millicores>,
    /// Since when it has been ready.
    pub ready_since: Option<Timestamp>,
    /// What it must request to meet its deadline, if its size follows one.
    pub need: Option<Millicores>,
}

impl Default for Conduct {
    fn default() -> Self {
        Self { is_resizable: true, most_request: None, ready_since: Some(Timestamp::default()), need: None }
    }
}

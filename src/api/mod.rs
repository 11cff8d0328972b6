//! What users write, and its conversion to the terms of the policies.

mod class;
mod constraints;
mod fields;
mod holdings;
pub mod images;
pub mod job;
mod leanings;
pub mod mutation;
mod original;
mod pod;
mod progress;
mod raised;
mod replica;
pub mod report;
pub mod resize;
mod resources;
pub mod review;
mod routing;
mod running;
mod selectors;
pub mod target;
pub mod tenant;

pub use class::{BurstablePodClass, BurstablePodClassSpec, ClassRules, ClassStatus, Mode};
pub use constraints::{Door, is_tied, memory_of, preferred_labels};
pub use fields::{FieldError, parse_duration};
pub use holdings::{Holdings, bytes};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use leanings::Leaning;
pub use original::{Change, Original};
use pod::pod_cpu;
pub use pod::{Owner, PodSummary, has_finished};
pub use progress::{BIND_PATH, FILTER_PATH, condition, has_claims, is_gated, progress};
pub use raised::Raised;
pub use replica::{Replica, parse_selector};
pub use resources::{
    cpu_in, limit_ranges, memory_in, named_containers, named_containers_mut, quota, read_cpu, write_cpu,
};
pub use routing::{MARKER, Routing, SCHEDULER_NAME};
pub use running::{Sizes, course};

/// The label by which a pod or a namespace opts in. Its value is a class's name.
pub const CLASS_LABEL: &str = "plimsoll.dev/class";
/// The value of [`CLASS_LABEL`] that keeps a pod out, whatever its namespace says.
pub const NO_CLASS: &str = "none";
/// The label or annotation that gives a pod's weight among its tenant's pods.
pub const SHARES_KEY: &str = "plimsoll.dev/shares";
/// The annotation that records what a pod's author wrote.
pub const ORIGINAL_ANNOTATION: &str = "plimsoll.dev/original";
/// The annotation that says why a pod that opted in was left as written.
pub const SKIPPED_ANNOTATION: &str = "plimsoll.dev/skipped";
/// The annotation that the extender's binding leaves on a pod. Its value is the node's risk at the time.
pub const PLACED_ANNOTATION: &str = "plimsoll.dev/placed";
/// The annotation whose change makes the scheduler try a waiting pod again.
pub const NUDGED_ANNOTATION: &str = "plimsoll.dev/nudged";
/// The annotation that records an HPA's own `minReplicas` while Plimsoll has raised it.
pub const RAISED_ANNOTATION: &str = "plimsoll.dev/raised";
/// The name under which Plimsoll writes other people's objects.
pub const FIELD_MANAGER: &str = "plimsoll";

/// The name of the operator's Deployment, Service, service account, Lease and webhook configuration.
pub const INSTALLATION: &str = "plimsoll";
/// Where that is, unless it is put elsewhere.
pub const USUAL_NAMESPACE: &str = "plimsoll-system";
/// The ConfigMap whose presence stops every change. No manifest holds it, so nothing reverts it.
pub const PAUSE_SWITCH: &str = "plimsoll-pause";
/// This release.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Every custom resource definition.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        BurstablePodClass::crd(),
        target::ScalingTarget::crd(),
        tenant::TenantCapacity::crd(),
        tenant::TenantRecord::crd(),
        job::DeadlineJob::crd(),
        job::JobProfile::crd(),
        review::UsageReview::crd(),
    ]
}

//! `DeadlineJob`, and the `JobProfile` in which its runs are kept.

mod inputs;
mod memory;
mod observed;
mod profile;
mod status;
mod template;

use std::time::Duration;

pub use inputs::{WrittenInputs, looks_like_an_amount};
use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
pub use memory::Memories;
pub use observed::{Ending, JobSummary, Membership, PodRun};
pub use profile::{JobProfile, JobProfileSpec, StoredRun};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
pub use status::{JobStatus, Outcome, Phase, Plan, Readings, RunStatus};
pub use template::Template;

use super::fields::{FieldError, in_field};
use super::{Mode, parse_duration};
use crate::policy::deadlines::{self, Inputs};

/// The label that ties a pod to a `DeadlineJob` of its namespace, by name.
pub const JOB_LABEL: &str = "plimsoll.dev/job";
/// The annotation on the pods of a Job whose CPU was sized to this deadline.
pub const DEADLINE_ANNOTATION: &str = "plimsoll.dev/deadline";
const LONGEST_DEADLINE: Duration = Duration::from_secs(366 * 86_400);

/// What to run, and by when.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "DeadlineJob",
    namespaced,
    shortname = "djob",
    shortname = "djobs",
    category = "plimsoll",
    status = "JobStatus",
    doc = "A Job that gets the least CPU which meets its deadline, as earlier runs predict.",
    validation = Rule::new("self.metadata.name.size() <= 56").message("metadata.name has at most 56 characters"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Deadline", type_ = "string", json_path = ".spec.deadline"),
    printcolumn(name = "Feasible", type_ = "string", json_path = ".status.conditions[?(@.type=='Feasible')].status"),
    printcolumn(name = "CPU", type_ = "string", json_path = ".status.plan.cpu"),
    printcolumn(name = "Predicted", type_ = "string", json_path = ".status.plan.runtime"),
    printcolumn(name = "Took", type_ = "string", json_path = ".status.runs[0].runtime"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.runs[0].outcome"),
    printcolumn(name = "Expected", type_ = "string", json_path = ".status.runs[0].expectedFinish", priority = 1),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.recommendedMemory", priority = 1),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = super::fields::one_of(&["jobTemplate", "cronJobName"]),
    validation = Rule::new("has(self.cronJobName) == has(oldSelf.cronJobName)")
        .message("cannot change between jobTemplate and cronJobName"),
    validation = Rule::new("!has(self.cronJobName) || !self.deadline.contains('T')")
        .message("must be a length of time, which each of the CronJob's runs gets").field_path(".deadline"),
    validation = Rule::new("!has(self.cronJobName) || (self.onInfeasible == 'Run' && !self.lowerMemory)")
        .message("a CronJob's runs cannot be refused, and keep their memory")
)]
#[serde(rename_all = "camelCase")]
pub struct DeadlineJobSpec {
    /// Enforce sizes the Job. Observe runs it as written, learns, and reports what it would have got.
    #[serde(default)]
    pub mode: Mode,
    /// A length of time from this object's creation, such as 2h or 1h30m, or a moment, such as 2030-01-31T06:00:00Z.
    #[schemars(length(max = 40))]
    #[x_kube(validation = deadline_rule())]
    pub deadline: String,
    /// The JobProfile in this namespace from which it learns, and to which it adds. The default is its own name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub profile: Option<String>,
    /// What its time depends on: quantities, such as 40Gi or "0.5", and names. Time is first taken to grow with size.
    #[serde(default, skip_serializing_if = "WrittenInputs::is_empty")]
    pub inputs: WrittenInputs,
    /// The metadata and spec of the Job, as in a CronJob. A CPU limit there is the most that it gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "template_schema")]
    pub job_template: Option<serde_json::Value>,
    /// A CronJob whose runs are sized instead. Its pods need the label plimsoll.dev/job with this object's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 52), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub cron_job_name: Option<String>,
    /// What to do if the deadline cannot be met: Run it as fast as can be, or Refuse to.
    #[serde(default)]
    pub on_infeasible: OnInfeasible,
    /// Whether it may get the recommended memory even if that is less than its template's.
    #[serde(default)]
    pub lower_memory: bool,
    /// How often a run that is killed for memory is started again, each time with twice as much.
    #[serde(default = "usual_retries")]
    #[schemars(range(max = 5))]
    pub memory_retries: u8,
    /// What finishing on time is worth. Only the queue policies hv, hd and hru read it.
    #[serde(default = "usual_value")]
    #[schemars(range(max = 1_000_000))]
    pub value: u32,
    /// Plimsoll is a scaling law with trees. The others are the paper's, each with Analytical until it does better.
    #[serde(default)]
    pub predictor: Predictor,
}

fn usual_retries() -> u8 {
    2
}

fn usual_value() -> u32 {
    1
}

fn deadline_rule() -> kube::core::Rule {
    let moment = "[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(Z|[-+][0-9]{2}:[0-9]{2})";
    kube::core::Rule::new(format!("self.matches('^(([0-9]+([.][0-9]+)?[dhms])+|{moment})$')"))
        .message("must be a length of time in d, h, m and s, such as 2h, or a moment with its zone, such as 2030-01-31T06:00:00Z")
}

fn template_schema(_: &mut SchemaGenerator) -> Schema {
    let whole = serde_json::json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json_schema!({"type": "object", "required": ["spec"], "properties": {"metadata": whole, "spec": whole}})
}

/// What to do if the deadline cannot be met.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum OnInfeasible {
    #[default]
    Run,
    Refuse,
}

/// Who predicts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum Predictor {
    #[default]
    Plimsoll,
    Analytical,
    LinearRegression,
    #[serde(rename = "M5P")]
    M5p,
    #[serde(rename = "REPTree")]
    RepTree,
    #[serde(rename = "BaggedM5P")]
    BaggedM5p,
    #[serde(rename = "BaggedREPTree")]
    BaggedRepTree,
}

/// When a run must have finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deadline {
    /// This long after it was asked for.
    After(Duration),
    /// Then.
    At(Timestamp),
}

impl Deadline {
    /// The moment, for a run that was asked for at some time.
    pub fn from(self, asked: Timestamp) -> Timestamp {
        match self {
            Self::After(length) => asked.saturating_add(length).unwrap_or(Timestamp::MAX),
            Self::At(moment) => moment,
        }
    }
}

/// A valid spec, in the policy's terms.
#[derive(Debug, Clone, PartialEq)]
pub struct JobRules {
    /// When it is due.
    pub deadline: Deadline,
    /// Its inputs.
    pub inputs: Inputs,
    /// Who predicts.
    pub predictor: deadlines::Predictor,
}

impl DeadlineJobSpec {
    /// Checks what the API server cannot.
    pub fn rules(&self) -> Result<JobRules, FieldError> {
        let deadline = match self.deadline.contains('T') {
            true => self.deadline.parse().map(Deadline::At).map_err(in_field("deadline"))?,
            false => {
                let length = parse_duration(&self.deadline).map_err(in_field("deadline"))?;
                let length = Some(length).filter(|it| *it <= LONGEST_DEADLINE).ok_or("must not be above 366d");
                length.map(Deadline::After).map_err(in_field("deadline"))?
            }
        };
        Ok(JobRules {
            deadline,
            inputs: self.inputs.read()?,
            predictor: match self.predictor {
                Predictor::Plimsoll => deadlines::Predictor::Plimsoll,
                Predictor::Analytical => deadlines::Predictor::Analytical,
                Predictor::LinearRegression => deadlines::Predictor::LinearRegression,
                Predictor::M5p => deadlines::Predictor::M5p,
                Predictor::RepTree => deadlines::Predictor::RepTree,
                Predictor::BaggedM5p => deadlines::Predictor::BaggedM5p,
                Predictor::BaggedRepTree => deadlines::Predictor::BaggedRepTree,
            },
        })
    }
}

impl DeadlineJob {
    /// The name of its profile.
    pub fn profile_name(&self) -> &str {
        self.spec.profile.as_deref().or(self.metadata.name.as_deref()).unwrap_or_default()
    }
}

//! What a `DeadlineJob` reports. It is also all that a new leader needs to carry on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Memories, WrittenInputs};
use crate::policy::deadlines::Gauge;
use crate::units::Millicores;

/// What was decided, and what came of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct JobStatus {
    /// Pending, Queued, Running, Succeeded, Failed or Refused. For a CronJob it is Recurring.
    pub phase: Phase,
    /// What earlier runs predict for this one, or for a CronJob's next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The memory that should be enough for each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_memory: Option<String>,
    /// Its Jobs, newest first: each attempt, or a CronJob's latest runs.
    pub runs: Vec<RunStatus>,
    /// Ready, Feasible, OnTime and Complete.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// How far it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum Phase {
    #[default]
    Pending,
    Queued,
    Running,
    Succeeded,
    Failed,
    Refused,
    Recurring,
}

/// A size, and what is expected at that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The CPU that each pod should request.
    #[schemars(with = "String")]
    pub cpu: Millicores,
    /// The time that it would take with only that.
    pub runtime: String,
    /// The time that 95% of runs stay within.
    pub runtime_bound: String,
    /// When it could have finished with all the CPU that services leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earliest_finish: Option<Time>,
    /// How many runs this was learned from.
    pub runs_learned: u32,
}

/// One Job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RunStatus {
    /// Its name.
    pub job: String,
    /// Its UID, once it has been made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// When it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// When it is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// Its inputs.
    #[serde(skip_serializing_if = "WrittenInputs::is_empty")]
    pub inputs: WrittenInputs,
    /// The CPU that each pod started with. It is absent if they run as written.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub cpu: Option<Millicores>,
    /// The CPU that they need since they fell behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub needed_cpu: Option<Millicores>,
    /// The memory of each container that does not have its template's.
    #[serde(skip_serializing_if = "Memories::is_empty")]
    pub memory: Memories,
    /// The time that was predicted for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_runtime: Option<String>,
    /// When its first container started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it is expected to finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_finish: Option<Time>,
    /// What kubelets have shown of it.
    pub readings: Readings,
    /// How many of its pods have failed. The readings are of the others.
    pub failures: u32,
    /// The container that was killed for memory, if one was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub killed_for_memory: Option<String>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// The time that it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// Met, Missed, Failed, OutOfMemory or Deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum Outcome {
    Met,
    Missed,
    Failed,
    OutOfMemory,
    Deleted,
}

impl Outcome {
    /// One word, for metrics and conditions.
    pub fn name(self) -> &'static str {
        ["Met", "Missed", "Failed", "OutOfMemory", "Deleted"][self as usize]
    }
}

/// For one pod, or the mean of those that run side by side.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Readings {
    /// The time from its start that they cover.
    pub seconds: f64,
    /// The CPU time that it used.
    pub core_seconds: f64,
    /// The CPU time that it could have used.
    pub offered_core_seconds: f64,
    /// The cores that it used lately.
    pub cores: f64,
    /// The most that it used between two readings.
    pub peak_cores: f64,
    /// The most memory that it was seen to use.
    #[serde(skip_serializing_if = "Option::is_none", rename = "peakMemoryMiB")]
    pub peak_memory: Option<f64>,
}

impl From<Gauge> for Readings {
    fn from(Gauge { seconds, used, offered, rate, peak_rate, peak_memory }: Gauge) -> Self {
        Self {
            seconds,
            core_seconds: used,
            offered_core_seconds: offered,
            cores: rate,
            peak_cores: peak_rate,
            peak_memory,
        }
    }
}

impl From<Readings> for Gauge {
    fn from(
        Readings { seconds, core_seconds, offered_core_seconds, cores, peak_cores, peak_memory }: Readings,
    ) -> Self {
        Self {
            seconds,
            used: core_seconds,
            offered: offered_core_seconds,
            rate: cores,
            peak_rate: peak_cores,
            peak_memory,
        }
    }
}

//! `JobProfile`: finished runs. Later releases read it, so its fields must not change meaning.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WrittenInputs;
use crate::policy::deadlines::{MOST_RUNS, Measure, Miss, Profile, Run};

/// The runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "JobProfile",
    namespaced,
    category = "plimsoll",
    doc = "The finished runs from which a namespace's DeadlineJobs learn. Plimsoll writes it. Delete it to start afresh.",
    printcolumn(name = "Last job", type_ = "string", json_path = ".spec.runs[0].job"),
    printcolumn(name = "Last finished", type_ = "date", json_path = ".spec.runs[0].finishedAt")
)]
pub struct JobProfileSpec {
    /// The latest, newest first.
    #[serde(default)]
    #[schemars(length(max = MOST_RUNS))]
    pub runs: Vec<StoredRun>,
}

/// One run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredRun {
    /// Its Job's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Its Job's UID, by which it is learned only once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// When it finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Its inputs.
    #[serde(default, skip_serializing_if = "WrittenInputs::is_empty")]
    pub inputs: WrittenInputs,
    /// The cores that each pod had, up to the most that it used.
    #[schemars(range(min = 0.001, max = 100_000))]
    pub cores: f64,
    /// Whether it could have had clearly more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_spare_cpu: bool,
    /// How long it took.
    #[schemars(range(min = 0.001, max = 1e9))]
    pub seconds: f64,
    /// The CPU time that each pod used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1e15))]
    pub core_seconds: Option<f64>,
    /// The most memory that a pod was seen to use.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "peakMemoryMiB")]
    #[schemars(range(min = 0, max = 1e12))]
    pub peak_memory: Option<f64>,
    /// How well its time was predicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_miss: Option<StoredMiss>,
    /// How well its memory was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_miss: Option<StoredMiss>,
}

/// How a run compared with what the earlier ones predicted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredMiss {
    /// For each model, the logarithm of the actual value over the predicted one.
    errors: BTreeMap<String, f64>,
    /// The size of error that was to be expected.
    #[schemars(range(min = 0.001))]
    doubt: f64,
}

impl StoredMiss {
    fn of(miss: &Miss) -> Self {
        Self {
            errors: miss.errors.iter().map(|(model, error)| (model.name().to_owned(), *error)).collect(),
            doubt: miss.doubt,
        }
    }

    /// Models that this release does not know are passed over, and so are errors that no run could have.
    fn read(&self) -> Miss {
        let known = crate::policy::deadlines::Model::ALL.into_iter();
        let errors = known.filter_map(|model| Some((model, *self.errors.get(model.name())?)));
        Miss { errors: errors.filter(|(_, error)| error.abs() < 100.0).collect(), doubt: self.doubt }
    }
}

impl StoredRun {
    /// The same with what was measured of a run.
    pub fn with(self, run: &Run) -> Self {
        let miss = |measure| run.misses.get(&measure).map(StoredMiss::of);
        Self {
            cores: run.cpu,
            had_spare_cpu: run.had_spare_cpu,
            seconds: run.seconds,
            core_seconds: run.core_seconds,
            peak_memory: run.peak_memory,
            time_miss: miss(Measure::Time),
            memory_miss: miss(Measure::Memory),
            ..self
        }
    }

    fn read(&self) -> Option<Run> {
        let misses = [(Measure::Time, &self.time_miss), (Measure::Memory, &self.memory_miss)];
        Some(Run {
            cpu: self.cores,
            had_spare_cpu: self.had_spare_cpu,
            inputs: self.inputs.read().ok()?,
            seconds: self.seconds,
            core_seconds: self.core_seconds,
            peak_memory: self.peak_memory,
            misses: misses.into_iter().filter_map(|(measure, miss)| Some((measure, miss.as_ref()?.read()))).collect(),
        })
    }
}

impl JobProfileSpec {
    /// The runs in the policy's terms. One whose inputs cannot be read is left out.
    pub fn read(&self) -> Profile {
        Profile { runs: self.runs.iter().rev().filter_map(StoredRun::read).collect() }
    }
}

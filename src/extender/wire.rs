//! The extender protocol. Its keys are the names of Go fields.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

/// Why a call got no answer.
#[derive(Debug)]
pub enum Failure {
    /// It does not follow the protocol.
    Malformed(String),
    /// It cannot be granted.
    Declined(String),
}

/// Reads a call. An error names the field.
pub fn parse<Call: DeserializeOwned>(body: &[u8]) -> Result<Call, Failure> {
    // Tracking the path costs an allocation for every key, so it is done only to explain a failure.
    serde_json::from_slice(body).map_err(|plain| {
        let located = serde_path_to_error::deserialize::<_, Call>(&mut serde_json::Deserializer::from_slice(body));
        Failure::Malformed(located.err().map_or_else(|| plain.to_string(), |error| error.to_string()))
    })
}

fn names_only(field: &str) -> Failure {
    Failure::Declined(format!("{field} is missing: set nodeCacheCapable to true in the scheduler's configuration"))
}

/// A filter or prioritize call.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodesCall {
    pub pod: Box<Pod>,
    node_names: Option<Vec<String>>,
    nodes: Option<IgnoredAny>,
}

impl NodesCall {
    pub fn names(&self) -> Result<&[String], Failure> {
        match (&self.node_names, self.nodes) {
            (Some(names), _) => Ok(names),
            (None, Some(_)) => Err(names_only("NodeNames")),
            (None, None) => Err(Failure::Malformed("missing field `NodeNames`".to_owned())),
        }
    }
}

#[derive(Serialize, Default)]
#[serde(rename_all = "PascalCase")]
pub struct FilterReply {
    pub node_names: Vec<String>,
    /// Preemption cannot help on a node that only an extender refused, and must not be asked to try.
    pub failed_and_unresolvable_nodes: BTreeMap<String, &'static str>,
}

impl FilterReply {
    /// One reason for all nodes, which no preemption would mend.
    pub fn refusing(names: &[String], reason: &'static str) -> Self {
        Self {
            failed_and_unresolvable_nodes: names.iter().map(|name| (name.clone(), reason)).collect(),
            ..Self::default()
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostScore {
    pub host: String,
    pub score: u8,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct BindCall {
    pub pod_name: String,
    pub pod_namespace: String,
    #[serde(rename = "PodUID")]
    pub pod_uid: String,
    pub node: String,
}

#[derive(Serialize)]
pub struct BindReply {}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PreemptCall {
    pub pod: Box<Pod>,
    node_name_to_meta_victims: Option<BTreeMap<String, Victims>>,
}

impl PreemptCall {
    pub fn victims(self) -> Result<BTreeMap<String, Victims>, Failure> {
        self.node_name_to_meta_victims.ok_or_else(|| names_only("NodeNameToMetaVictims"))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PreemptReply {
    pub node_name_to_meta_victims: BTreeMap<String, Victims>,
}

#[derive(Serialize, Deserialize)]
pub struct Victims {
    #[serde(rename = "Pods")]
    pub pods: Option<Vec<Victim>>,
    #[serde(rename = "NumPDBViolations", default)]
    budget_violations: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Victim {
    #[serde(rename = "UID")]
    pub uid: String,
}

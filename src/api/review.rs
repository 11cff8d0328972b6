//! The questions of `plimsoll top` and `plimsoll explain`, and the operator's answers.
//!
//! A question is a dry run of creating a `UsageReview`. The API server knows who asks, and passes it to the webhook.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the webhook's entry that answers.
pub const HOOK: &str = "review.plimsoll.dev";

/// A question, and then its answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "UsageReview",
    doc = "How `plimsoll top` and `plimsoll explain` ask the operator. It is only ever a dry run, and is never stored."
)]
pub struct UsageReviewSpec {
    /// What is asked about.
    pub about: About,
    /// The namespace of the pod or the workloads. Leave it out for all workloads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of the pod or the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The UIDs of the only pods that count towards workloads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<Vec<String>>,
    /// The operator's answer, in JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
}

/// What is asked about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum About {
    #[default]
    Nodes,
    Workloads,
    Node,
    Pod,
}

/// A node. CPU is in millicores, and shares are of one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRow {
    /// Its name.
    pub name: String,
    /// Its pods.
    pub pods: usize,
    /// What they may request.
    pub allocatable: u32,
    /// What they do.
    pub requested: u32,
    /// What it uses, if that is known.
    pub used: Option<u32>,
    /// What it is expected to pass only as often as its budget allows.
    pub busy_level: u32,
    /// The part of that which is margin.
    pub margin: u32,
    /// Its predicted risk.
    pub risk: f32,
    /// The strictest risk among its packed pods.
    pub budget: Option<f32>,
    /// The share of its last day that was overloaded.
    pub overloaded: Option<f32>,
    /// Its pods' credit, in core-minutes.
    pub credits: Option<f64>,
    /// Whether it takes nothing more until its overload ends.
    pub hot: bool,
}

/// The sums over a workload's pods that have nodes, in the same units.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRow {
    /// Its namespace.
    pub namespace: String,
    /// Like `Deployment/web`.
    pub name: String,
    /// The class that sized any of them.
    pub class: Option<String>,
    /// How many there are.
    pub pods: usize,
    /// What their author requested.
    pub written: u32,
    /// What they request now.
    pub requested: u32,
    /// What they use, if that is known of them all.
    pub used: Option<u32>,
    /// What they add to their nodes' busy periods, if that is known of them all.
    pub busy_level: Option<u32>,
    /// The greatest risk among their nodes.
    pub risk: f32,
    /// Their credit.
    pub credits: Option<f64>,
}

/// Why something is as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// The decision.
    pub decision: String,
    /// Whether it waits, has failed or is beyond its budget.
    pub troubled: bool,
    /// The numbers behind the decision.
    pub figures: Vec<Figure>,
    /// For a pod that waits, the nodes that come nearest to taking it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nearest_nodes: Vec<NearNode>,
    /// What would change the decision.
    pub remedies: Vec<String>,
}

/// One of those numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// What it is.
    pub name: String,
    /// How much, with its unit.
    pub value: String,
}

impl Explanation {
    /// Adds a figure, if it is known.
    pub fn figure(&mut self, name: &str, value: Option<impl ToString>) {
        self.figures.extend(value.map(|value| Figure { name: name.to_owned(), value: value.to_string() }));
    }

    /// Adds a remedy, if it applies.
    pub fn remedy(&mut self, applies: bool, remedy: impl ToString) {
        self.remedies.extend(applies.then(|| remedy.to_string()));
    }
}

/// A node that a waiting pod has not gone to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NearNode {
    /// Its name.
    pub name: String,
    /// Its risk as it is.
    pub risk_without: f32,
    /// Its risk with the pod.
    pub risk_with: f32,
    /// The strictest risk among its pods and this one.
    pub budget: f32,
    /// What stands in the way.
    pub obstacle: Obstacle,
}

/// What keeps a pod from a node, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Obstacle {
    /// Nothing that Plimsoll knows of.
    None,
    /// Its risk would pass its budget.
    Risk,
    /// It has no fresh usage, and is full by baselines.
    NoData,
    /// Its CPU is all requested.
    CpuRequests,
    /// Its memory is.
    MemoryRequests,
}

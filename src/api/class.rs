//! `BurstablePodClass`.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Selector;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::fields::{FieldError, at_most, in_field, percentage, quantity_schema, text_of};
use super::selectors::{requirements, selector};
use crate::engine::ClassTerms;
use crate::policy::credits::Bucket;
use crate::policy::packing::containers::ClassSize;
use crate::units::Millicores;

/// Enforce acts. Observe decides and reports, and changes nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

/// The size of the class's pods, the risk that they accept, and who may use it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "BurstablePodClass",
    plural = "burstablepodclasses",
    shortname = "bpc",
    category = "plimsoll",
    status = "ClassStatus",
    doc = "A kind of pod that is packed by measured overload risk. \
           A pod or a namespace joins it with the label plimsoll.dev/class.",
    validation = Rule::new("self.metadata.name != 'none' && self.metadata.name.size() <= 63")
        .message("metadata.name is used as a label value: it has at most 63 characters, \
                  and 'none' is reserved for opting out"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Baseline", type_ = "string", json_path = ".spec.baseline"),
    printcolumn(name = "Peak", type_ = "string", json_path = ".spec.peak"),
    printcolumn(name = "Risk", type_ = "string", json_path = ".spec.overloadRisk"),
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.pods"),
    printcolumn(name = "Written", type_ = "string", json_path = ".status.writtenCPU"),
    printcolumn(name = "Requested", type_ = "string", json_path = ".status.requestedCPU"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = at_most("baseline", "peak"),
    validation = at_most("minRequest", "baseline"),
    validation = at_most("minRequest", "peak")
)]
#[serde(rename_all = "camelCase")]
pub struct BurstablePodClassSpec {
    /// Enforce sizes and places the class's pods. Observe only reports, in the status, what they would request.
    #[serde(default)]
    pub mode: Mode,
    /// The CPU that a pod is promised, such as 400m. It is the request of a workload with under an hour of
    /// history, and the most that admission gives. Leave it out for each pod's own request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cpu_schema")]
    pub baseline: Option<IntOrString>,
    /// The CPU limit of a pod, such as 2. Leave it out for each pod's own limit, or none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cpu_schema")]
    pub peak: Option<IntOrString>,
    /// A budget for running above the baseline. A pod earns at its baseline and spends what it uses, and is held
    /// to its baseline while it has nothing left. Leave it out to let pods burst at any time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credits: Option<Credits>,
    /// The share of time for which a node with these pods may be overloaded, such as 1%. A node keeps the
    /// strictest figure among its pods.
    #[serde(default = "default_risk")]
    #[schemars(length(max = 16))]
    #[x_kube(validation = percentage("1%"))]
    pub overload_risk: String,
    /// Lets Plimsoll evict a bursting pod from a node that has been overloaded for five minutes, if another node
    /// can safely take it. Disruption budgets are respected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evict_when_hot: bool,
    /// The least that a pod's request is lowered to. The default is 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cpu_schema")]
    pub min_request: Option<IntOrString>,
    /// Containers that keep their own resources, on top of the class's size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63)))]
    pub exclude_containers: Vec<String>,
    /// The namespaces whose pods may use the class. The default is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The nodes on which the class's pods may run. The default is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
}

/// A token bucket, in core-minutes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.initial <= self.bucket").message("initial must not be above bucket"))]
pub struct Credits {
    /// The most that a pod can save up, in core-minutes.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub bucket: i64,
    /// What a new pod starts with, in core-minutes.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub initial: i64,
}

/// What the class's pods request, and whether anything stands in its way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClassStatus {
    /// The pods that the class has sized or, in Observe mode, would size.
    pub pods: i64,
    /// The pods that name the class but run as their authors wrote them.
    pub skipped_pods: i64,
    /// The CPU that the authors of the sized pods requested.
    #[serde(rename = "writtenCPU")]
    pub written_cpu: String,
    /// The CPU that those pods request or, in Observe mode, would request.
    #[serde(rename = "requestedCPU")]
    pub requested_cpu: String,
    /// Ready, UsageFresh and AutoscalersCompatible.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

fn default_risk() -> String {
    ClassTerms::default().risk.to_string()
}

fn cpu_schema(_: &mut SchemaGenerator) -> Schema {
    quantity_schema("CPU", ["1m", "4096"], "400m or 2")
}

/// A class that has been checked, in the terms that decisions use.
#[derive(Debug, Clone)]
pub struct ClassRules {
    /// Whether it acts.
    pub mode: Mode,
    /// The size of its pods.
    pub size: ClassSize,
    /// What applies to them while they run.
    pub terms: ClassTerms,
    /// The containers that it leaves alone.
    pub excluded: Vec<String>,
    /// The namespaces that may use it.
    pub namespaces: Selector,
    /// What a node must satisfy to run its pods.
    pub nodes: Vec<NodeSelectorRequirement>,
}

impl BurstablePodClassSpec {
    /// Checks the class again, and checks what its schema cannot: the selectors.
    pub fn rules(&self) -> Result<ClassRules, FieldError> {
        let cpu = |field, amount: &Option<IntOrString>| {
            amount.as_ref().map(|amount| text_of(amount).parse::<Millicores>()).transpose().map_err(in_field(field))
        };
        let min_request = cpu("minRequest", &self.min_request)?.unwrap_or(ClassTerms::default().min_request);
        let bucket =
            |credits: &Credits| Bucket { size: 60.0 * credits.bucket as f64, initial: 60.0 * credits.initial as f64 };
        let nodes = self.node_selector.clone().unwrap_or_default();
        selector(&nodes).map_err(in_field("nodeSelector"))?;
        Ok(ClassRules {
            mode: self.mode,
            size: ClassSize { baseline: cpu("baseline", &self.baseline)?, peak: cpu("peak", &self.peak)?, min_request },
            terms: ClassTerms {
                risk: self.overload_risk.parse().map_err(in_field("overloadRisk"))?,
                min_request,
                credits: self.credits.as_ref().map(bucket),
                evicts: self.evict_when_hot,
            },
            excluded: self.exclude_containers.clone(),
            namespaces: selector(&self.namespace_selector.clone().unwrap_or_default())
                .map_err(in_field("namespaceSelector"))?,
            nodes: requirements(nodes),
        })
    }
}

//! `TenantCapacity`, and the `TenantRecord` through which clusters share one.

mod record;
mod status;

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Selector;
use kube::{CustomResource, KubeSchema};
pub use record::{TenantRecord, TenantRecordSpec};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
pub use status::{ClusterStatus, CoreHours, CpuFigures, NamespaceStatus, TenantStatus};

use super::Mode;
use super::fields::{FieldError, at_most, in_field, quantity_schema, text_of};
use super::selectors::{requirements, selector};
use crate::policy::tenancy::{Amounts, divvy};
use crate::units::parse_thousandths;

/// What a tenant has bought, and whose it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "TenantCapacity",
    plural = "tenantcapacities",
    shortname = "tenant",
    shortname = "tenants",
    category = "plimsoll",
    status = "TenantStatus",
    doc = "Capacity that the pods of some namespaces share by demand. \
           A pod gives its weight with the label or annotation plimsoll.dev/shares.",
    validation = Rule::new("self.metadata.name.size() <= 63").message("metadata.name has at most 63 characters"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Reservation", type_ = "string", json_path = ".spec.cpu.reservation"),
    printcolumn(name = "Limit", type_ = "string", json_path = ".spec.cpu.limit"),
    printcolumn(name = "Demanded", type_ = "string", json_path = ".status.cpu.demanded"),
    printcolumn(name = "Unmet", type_ = "string", json_path = ".status.cpu.unmet"),
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.pods"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingPods"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("has(self.cpu) || has(self.memory)").message("needs cpu, memory or both"))]
#[serde(rename_all = "camelCase")]
pub struct TenantCapacitySpec {
    /// Enforce holds pods back and resizes them. Observe only reports, in the status, what they would get.
    #[serde(default)]
    pub mode: Mode,
    /// The tenant's namespaces. One that several tenants select belongs to the oldest that enforces.
    pub namespace_selector: LabelSelector,
    /// The CPU that was bought.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    /// The memory that was bought. It is shared only by making new pods wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// How CPU is divided. Plimsoll is BPX with what is left going to recent peaks. The others are the paper's.
    #[serde(default)]
    pub method: Method,
    /// The clusters that share the capacity, this one included, by the names of their namespaces in the hub. Each
    /// needs the same object. Leave it out for a tenant of this cluster alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub clusters: Vec<String>,
}

/// Bought CPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = at_most("reservation", "limit"), validation = needs_an_amount())]
pub struct Cpu {
    /// What is divided into the pods' requests. A pod waits while this cannot cover its own request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cpu_schema")]
    pub reservation: Option<IntOrString>,
    /// What is divided into the pods' limits. Leave it out to let pods keep their own limits, or have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cpu_schema")]
    pub limit: Option<IntOrString>,
}

/// Bought memory.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = at_most("reservation", "limit"), validation = needs_an_amount())]
pub struct Memory {
    /// The most that the pods' memory requests may add up to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "memory_schema")]
    pub reservation: Option<IntOrString>,
    /// The most that their memory limits may add up to. A container without one counts at its request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "memory_schema")]
    pub limit: Option<IntOrString>,
}

/// How CPU is divided.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "descriptions of single values have no place in a CRD's schema")]
pub enum Method {
    #[default]
    Plimsoll,
    #[serde(rename = "BPX")]
    Bpx,
    #[serde(rename = "ShareBPX")]
    ShareBpx,
    #[serde(rename = "BasicBPX")]
    BasicBpx,
    #[serde(rename = "IDD")]
    Idd,
    Static,
}

fn needs_an_amount() -> kube::core::Rule {
    kube::core::Rule::new("has(self.reservation) || has(self.limit)").message("needs a reservation, a limit or both")
}

fn cpu_schema(_: &mut SchemaGenerator) -> Schema {
    quantity_schema("CPU", ["10m", "1000000"], "16 or 500m")
}

fn memory_schema(_: &mut SchemaGenerator) -> Schema {
    // The API server would take a greater bare number, which no client reads as an int-or-string.
    let mut schema = quantity_schema("memory", ["1Mi", "1Pi"], "64Gi");
    let rule = "type(self) == string || self <= 2147483647";
    let rules = schema.get_mut("x-kubernetes-validations").and_then(|rules| rules.as_array_mut());
    rules.into_iter().for_each(|it| it.push(serde_json::json!({"rule": rule, "message": "needs a unit, as in 64Gi"})));
    schema
}

/// A tenant that has been checked, in the terms that decisions use.
#[derive(Debug, Clone)]
pub struct TenantRules {
    /// Whether it acts.
    pub mode: Mode,
    /// Its namespaces.
    pub namespaces: Selector,
    /// The same, as the API server takes them.
    pub namespace_requirements: Vec<LabelSelectorRequirement>,
    /// What it has bought.
    pub bought: Amounts,
    /// How that is divided.
    pub method: divvy::Method,
    /// The clusters that share it, in order.
    pub clusters: Vec<String>,
}

impl TenantCapacitySpec {
    /// Checks the tenant again, and checks what its schema cannot: the selector.
    pub fn rules(&self) -> Result<TenantRules, FieldError> {
        let amount = |field, written: Option<IntOrString>, per_unit: u128| {
            let parsed = written.map(|it| parse_thousandths(&text_of(&it))).transpose().map_err(in_field(field))?;
            Ok(parsed.map_or(Amounts::UNBOUNDED, |it| (it / per_unit).min(Amounts::UNBOUNDED.into()) as u64))
        };
        let (cpu, memory) = (self.cpu.clone().unwrap_or_default(), self.memory.clone().unwrap_or_default());
        Ok(TenantRules {
            mode: self.mode,
            namespaces: selector(&self.namespace_selector).map_err(in_field("namespaceSelector"))?,
            namespace_requirements: requirements(self.namespace_selector.clone())
                .into_iter()
                .map(|it| LabelSelectorRequirement { key: it.key, operator: it.operator, values: it.values })
                .collect(),
            bought: Amounts([
                amount("cpu.reservation", cpu.reservation, 1)?,
                amount("cpu.limit", cpu.limit, 1)?,
                amount("memory.reservation", memory.reservation, 1000)?,
                amount("memory.limit", memory.limit, 1000)?,
            ]),
            method: match self.method {
                Method::Plimsoll => divvy::Method::Plimsoll,
                Method::Bpx => divvy::Method::Bpx,
                Method::ShareBpx => divvy::Method::ShareBpx,
                Method::BasicBpx => divvy::Method::BasicBpx,
                Method::Idd => divvy::Method::Idd,
                Method::Static => divvy::Method::Static,
            },
            clusters: BTreeSet::from_iter(self.clusters.clone()).into_iter().collect(),
        })
    }
}

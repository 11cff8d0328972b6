//! What a `TenantCapacity` reports.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::tenancy::Figures;
use crate::units::Millicores;

/// What the tenant's pods in this cluster want and get.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantStatus {
    /// The pods on nodes.
    pub pods: i64,
    /// Those that cannot be resized at present. They count at their own size.
    pub fixed_pods: i64,
    /// The pods that are held back.
    pub waiting_pods: i64,
    /// Their CPU.
    pub cpu: CpuFigures,
    /// The memory that they request.
    pub memory: String,
    /// The totals since the tenant was made.
    pub core_hours: CoreHours,
    /// The same for each namespace that the tenant has or had, up to 1,000.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub namespaces: Vec<NamespaceStatus>,
    /// The same for each cluster that shares the tenant, as its record in the hub has it.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub clusters: Vec<ClusterStatus>,
    /// Ready, Exclusive, WithinCapacity, UsageFresh and, with clusters, InTouch.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Sums of CPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CpuFigures {
    /// What the pods need. For a throttled pod that is an estimate.
    pub demanded: String,
    /// Their limits or, in Observe mode, the limits that they would have.
    pub allocated: String,
    /// Their parts of the reservation.
    pub reserved: String,
    /// What they use.
    pub used: String,
    /// What they need beyond their limits.
    pub unmet: String,
}

impl From<Figures> for CpuFigures {
    fn from(Figures { demanded, allocated, reserved, used, unmet }: Figures) -> Self {
        let [demanded, allocated, reserved, used, unmet] =
            [demanded, allocated, reserved, used, unmet].map(|it| Millicores::saturating(it).to_string());
        Self { demanded, allocated, reserved, used, unmet }
    }
}

/// CPU over time, for chargeback.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CoreHours {
    /// By the pods' limits.
    pub allocated: f64,
    /// By their parts of the reservation.
    pub reserved: f64,
    /// By their usage.
    pub used: f64,
}

impl CoreHours {
    /// Adds some figures that have held for a time.
    pub fn add(&mut self, figures: Figures, time: Duration) {
        let hours = |millicores: u64| millicores as f64 / 1000.0 * time.as_secs_f64() / 3600.0;
        self.allocated += hours(figures.allocated);
        self.reserved += hours(figures.reserved);
        self.used += hours(figures.used);
    }

    /// What has been added since an earlier total.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            allocated: self.allocated - earlier.allocated,
            reserved: self.reserved - earlier.reserved,
            used: self.used - earlier.used,
        }
    }

    /// To a millionth.
    pub fn rounded(self) -> Self {
        let [allocated, reserved, used] = [self.allocated, self.reserved, self.used].map(|it| (it * 1e6).round() / 1e6);
        Self { allocated, reserved, used }
    }
}

/// One namespace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceStatus {
    /// Its name.
    pub name: String,
    /// Its pods' CPU.
    pub cpu: CpuFigures,
    /// Its totals.
    pub core_hours: CoreHours,
}

/// One cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Its name.
    pub name: String,
    /// Its part of the bought limit or, without one, of the reservation.
    pub bought: String,
    /// Whether its record has stopped changing. It keeps its part.
    pub silent: bool,
    /// Its pods' CPU.
    pub cpu: CpuFigures,
    /// Its totals.
    pub core_hours: CoreHours,
}

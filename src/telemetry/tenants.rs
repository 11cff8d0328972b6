//! Tenants' metrics, for each namespace and each cluster.

use std::collections::BTreeMap;

use prometheus::{CounterVec, GaugeVec};

use super::{Registry, named, registered};
use crate::api::tenant::CoreHours;
use crate::engine::tenancy::Figures;
use crate::policy::tenancy::{Amounts, Resource};

/// A tenant as it was last reported.
#[derive(Debug, Clone, Default)]
pub struct TenantFigures {
    /// What it has bought.
    pub bought: Amounts,
    /// The memory that its pods here request, in bytes.
    pub memory: u64,
    /// Its pods that are held back.
    pub waiting: usize,
    /// Its conditions that are false.
    pub troubles: Vec<String>,
    /// By name.
    pub namespaces: BTreeMap<String, (Figures, CoreHours)>,
    /// By name.
    pub clusters: BTreeMap<String, ClusterFigures>,
}

/// What a cluster's record says.
#[derive(Debug, Clone, Copy)]
pub struct ClusterFigures {
    /// Its part of the bought CPU, in millicores.
    pub bought: u64,
    /// Whether the record has stopped changing.
    pub is_silent: bool,
    /// Its pods' CPU.
    pub figures: Figures,
    /// Its totals.
    pub core_hours: CoreHours,
}

fn cores(figures: Figures) -> [(&'static str, f64); 5] {
    let Figures { demanded, allocated, reserved, used, unmet } = figures;
    [("demanded", demanded), ("allocated", allocated), ("reserved", reserved), ("used", used), ("unmet", unmet)]
        .map(|(name, millicores)| (name, millicores as f64 / 1e3))
}

pub(super) fn registry(tenants: &BTreeMap<String, TenantFigures>) -> prometheus::Result<Registry> {
    let registry = Registry::default();
    let gauge = |name, help, labels: &[&str]| registered(&registry, GaugeVec::new(named(name, help), labels)?);
    let cpu = gauge("tenant_bought_cores", "The CPU reservation and limit.", &["tenant", "figure"])?;
    let memory =
        gauge("tenant_memory_bytes", "The memory reservation and limit, and requests.", &["tenant", "figure"])?;
    let waiting = gauge("tenant_waiting_pods", "Pods that are held back.", &["tenant"])?;
    let troubled = gauge("tenant_troubled", "1 for each condition that is false.", &["tenant", "condition"])?;
    // Prometheus gives the label `namespace` to whatever it scrapes.
    let by_namespace = ["tenant", "tenant_namespace", "figure"];
    let namespaces = gauge(
        "tenant_namespace_cores",
        "A namespace's CPU: demanded, allocated, reserved, used and unmet.",
        &by_namespace,
    )?;
    let clusters = gauge(
        "tenant_cluster_cores",
        "A cluster's CPU: bought, demanded, allocated, reserved, used and unmet.",
        &["tenant", "tenant_cluster", "figure"],
    )?;
    let hours =
        named("tenant_core_hours_total", "A namespace's allocated, reserved and used CPU over time, for chargeback.");
    let hours = registered(&registry, CounterVec::new(hours, &by_namespace)?)?;

    for (name, tenant) in tenants {
        let name = name.as_str();
        let gauges =
            [(&cpu, "reservation", 1e3), (&cpu, "limit", 1e3), (&memory, "reservation", 1.0), (&memory, "limit", 1.0)];
        for (resource, (gauge, figure, unit)) in Resource::ALL.into_iter().zip(gauges) {
            let bought = tenant.bought.bound(resource);
            bought.into_iter().for_each(|it| gauge.with_label_values(&[name, figure]).set(it as f64 / unit));
        }
        memory.with_label_values(&[name, "requested"]).set(tenant.memory as f64);
        waiting.with_label_values(&[name]).set(tenant.waiting as f64);
        tenant.troubles.iter().for_each(|condition| troubled.with_label_values(&[name, condition]).set(1.0));
        for (namespace, (figures, CoreHours { allocated, reserved, used })) in &tenant.namespaces {
            for (figure, value) in cores(*figures) {
                namespaces.with_label_values(&[name, namespace, figure]).set(value);
            }
            for (figure, value) in [("allocated", allocated), ("reserved", reserved), ("used", used)] {
                hours.with_label_values(&[name, namespace, figure]).inc_by(value.max(0.0));
            }
        }
        for (cluster, record) in &tenant.clusters {
            for (figure, value) in cores(record.figures).into_iter().chain([("bought", record.bought as f64 / 1e3)]) {
                clusters.with_label_values(&[name, cluster, figure]).set(value);
            }
        }
    }
    Ok(registry)
}

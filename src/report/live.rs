//! The results of `top` and `explain`.

use kube::ResourceExt;

use super::grid::printable;
use super::{Grid, percent};
use crate::admin::statuses::written;
use crate::api::review::{Explanation, NearNode, NodeRow, Obstacle, WorkloadRow};
use crate::api::target::ScalingTarget;
use crate::api::tenant::TenantCapacity;

fn shown(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

fn cpu(millicores: impl Into<Option<u32>>) -> String {
    shown(millicores.into().map(|millicores| format!("{millicores}m")))
}

fn share(share: impl Into<Option<f32>>) -> String {
    percent(share.into().map(f64::from), 2)
}

fn credits(core_minutes: Option<f64>) -> String {
    shown(core_minutes.map(|credits| format!("{credits:.1}")))
}

/// A row for each node.
pub fn nodes(nodes: &[NodeRow]) -> Grid {
    let header = [
        "NAME",
        "STATE",
        "REQUESTED",
        "USED",
        "BUSY LEVEL",
        "RISK",
        "BUDGET",
        "CREDITS",
        "PODS",
        "ALLOCATABLE",
        "MARGIN",
        "OVERLOADED",
    ];
    let row = |it: &NodeRow| {
        let state = match it.used {
            None => "NoData",
            _ if it.hot => "Hot",
            _ if it.budget.is_some_and(|budget| it.risk > budget) => "OverBudget",
            _ => "Ok",
        };
        [
            it.name.clone(),
            state.to_owned(),
            cpu(it.requested),
            cpu(it.used),
            cpu(it.busy_level),
            share(it.risk),
            share(it.budget),
            credits(it.credits),
            it.pods.to_string(),
            cpu(it.allocatable),
            cpu(it.margin),
            share(it.overloaded),
        ]
    };
    Grid::new(header, nodes.iter().map(row)).with_names(2).with_extras(4)
}

/// A row for each workload.
pub fn workloads(workloads: &[WorkloadRow]) -> Grid {
    let header =
        ["NAMESPACE", "NAME", "PODS", "WRITTEN", "REQUESTED", "USED", "BUSY LEVEL", "RISK", "CREDITS", "CLASS"];
    let row = |it: &WorkloadRow| {
        [
            it.namespace.clone(),
            it.name.clone(),
            it.pods.to_string(),
            cpu(it.written),
            cpu(it.requested),
            cpu(it.used),
            cpu(it.busy_level),
            share(it.risk),
            credits(it.credits),
            shown(it.class.as_ref()),
        ]
    };
    Grid::new(header, workloads.iter().map(row)).with_names(2).with_extras(1)
}

/// A row for each tenant.
pub fn tenants(tenants: &[TenantCapacity]) -> Grid {
    let header = [
        "NAME",
        "RESERVATION",
        "LIMIT",
        "RESERVED",
        "USED",
        "DEMANDED",
        "UNMET",
        "WAITING",
        "ALLOCATED",
        "PODS",
        "MEMORY",
    ];
    let row = |tenant: &TenantCapacity| {
        let (bought, status) = (tenant.spec.cpu.as_ref(), tenant.status.as_ref());
        [
            tenant.name_any(),
            shown(written(bought.and_then(|it| it.reservation.as_ref()))),
            shown(written(bought.and_then(|it| it.limit.as_ref()))),
            shown(status.map(|it| &it.cpu.reserved)),
            shown(status.map(|it| &it.cpu.used)),
            shown(status.map(|it| &it.cpu.demanded)),
            shown(status.map(|it| &it.cpu.unmet)),
            shown(status.map(|it| it.waiting_pods)),
            shown(status.map(|it| &it.cpu.allocated)),
            shown(status.map(|it| it.pods)),
            shown(status.map(|it| &it.memory)),
        ]
    };
    Grid::new(header, tenants.iter().map(row)).with_extras(3)
}

/// A row for each target.
pub fn targets(targets: &[ScalingTarget]) -> Grid {
    let header = [
        "NAMESPACE",
        "NAME",
        "REASON",
        "READY",
        "DESIRED",
        "LOAD",
        "FORECAST",
        "MISSED",
        "BUDGET",
        "CAPACITY",
        "ERROR",
        "NAIVE ERROR",
    ];
    let row = |target: &ScalingTarget| {
        let status = target.status.clone().unwrap_or_default();
        let forecast = status.forecast.as_ref();
        [
            shown(target.namespace()),
            target.name_any(),
            shown(status.reason),
            shown(status.ready_replicas),
            shown(status.desired_replicas),
            shown(status.load),
            shown(forecast.map(|it| &it.load)),
            shown(status.record.and_then(|it| it.missed)),
            target.spec.miss_budget.clone(),
            shown(status.replica_capacity),
            shown(forecast.and_then(|it| it.error.as_ref())),
            shown(forecast.and_then(|it| it.naive_error.as_ref())),
        ]
    };
    Grid::new(header, targets.iter().map(row)).with_names(3).with_extras(3)
}

/// The decision, its figures, any nearest nodes, and the remedies.
pub fn explanation(it: &Explanation) -> String {
    let width = it.figures.iter().map(|figure| figure.name.len()).max().unwrap_or(0);
    let figures =
        it.figures.iter().map(|figure| printable(&format!("  {:width$}  {}", figure.name, figure.value)) + "\n");
    let row = |node: &NearNode| {
        let obstacle = match node.obstacle {
            Obstacle::None => "none",
            Obstacle::Risk => "risk",
            Obstacle::NoData => "no fresh data",
            Obstacle::CpuRequests => "CPU requests",
            Obstacle::MemoryRequests => "memory requests",
        };
        [node.name.clone(), obstacle.to_owned(), share(node.risk_without), share(node.risk_with), share(node.budget)]
    };
    let nodes = Grid::new(
        ["NEAREST NODE", "OBSTACLE", "RISK WITHOUT", "RISK WITH", "BUDGET"],
        it.nearest_nodes.iter().map(row),
    );
    let remedies = String::from_iter(it.remedies.iter().map(|remedy| format!("  - {}\n", printable(remedy))));
    let parts = [
        printable(&it.decision) + "\n",
        figures.collect(),
        if it.nearest_nodes.is_empty() { String::new() } else { nodes.with_names(2).text(false) },
        if remedies.is_empty() { remedies } else { format!("What would change it:\n{remedies}") },
    ];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

//! What the operator tells people who ask about nodes, workloads and pods.

mod node;
mod pod;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::State;
use crate::api::review::{NodeRow, WorkloadRow};
use crate::engine::NodeReport;
use crate::units::{ArcStr, Millicores, Risk};

fn whole(usage: f32) -> u32 {
    usage.round() as u32
}

fn cpu(usage: f32) -> Millicores {
    Millicores(whole(usage))
}

fn percent(share: f32) -> String {
    format!("{:.2}%", 100.0 * share)
}

fn with_credit(sum: Option<f64>, core_seconds: Option<f64>) -> Option<f64> {
    core_seconds.map(|credit| sum.unwrap_or(0.0) + (credit / 6.0).round() / 10.0).or(sum)
}

impl State {
    fn node_row(&self, node: NodeReport) -> NodeRow {
        let residents = self.residents.get(node.name.as_str());
        let credits = residents.into_iter().flatten().map(|uid| self.engine.credit(self.engine.pod_id(uid)?));
        NodeRow {
            pods: residents.map_or(0, FxHashSet::len),
            allocatable: node.allocatable.0,
            requested: node.requested.0,
            used: node.usage.map(whole),
            busy_level: whole(node.busy_level),
            margin: whole(node.margin),
            risk: node.risk,
            budget: node.budget.map(Risk::share),
            overloaded: node.observed_overload,
            credits: credits.fold(None, with_credit),
            hot: node.is_hot,
            name: node.name,
        }
    }

    /// Every node.
    pub fn node_rows(&mut self) -> Vec<NodeRow> {
        self.engine.node_reports().into_iter().map(|node| self.node_row(node)).collect()
    }

    /// The workloads of one namespace or of all, by name, counting only the pods with some UIDs if those are given.
    pub fn workload_rows(&mut self, namespace: Option<&str>, only: Option<&[String]>) -> Vec<WorkloadRow> {
        let only: Option<FxHashSet<&str>> = only.map(|uids| uids.iter().map(String::as_str).collect());
        let nodes = self.residents.keys().filter_map(|name| Some((name, self.engine.node_id(name)?)));
        let risks: FxHashMap<_, _> =
            Vec::from_iter(nodes).into_iter().map(|(name, id)| (name, self.engine.risk(id).unwrap_or(0.0))).collect();
        let (mut rows, mut report_on) = (FxHashMap::<ArcStr, WorkloadRow>::default(), self.engine.pod_reporter());
        for (uid, pod) in self.pods.iter().filter(|(_, pod)| namespace.is_none_or(|it| it == pod.namespace)) {
            let is_selected = only.as_ref().is_none_or(|only| only.contains(uid.as_str()));
            let risk = pod.node.as_ref().filter(|_| is_selected).and_then(|node| risks.get(node).copied());
            let Some((id, risk)) = self.engine.pod_id(uid).zip(risk) else { continue };
            let owner = match (self.engine.pod_facts(id).and_then(|facts| facts.workload.as_ref()), &pod.owner) {
                (Some(workload), _) => workload.owner.clone(),
                (None, Some(owner)) => format!("{}/{}/{}", pod.namespace, owner.kind, owner.name).into(),
                (None, None) => continue,
            };
            let row = rows.entry(owner).or_insert_with_key(|owner| WorkloadRow {
                namespace: pod.namespace.to_string(),
                name: owner.split_once('/').unwrap_or_default().1.to_owned(),
                used: Some(0),
                busy_level: Some(0),
                ..WorkloadRow::default()
            });
            let (report, sum) = (report_on(id), |a: Option<u32>, b| Some(a?.saturating_add(b?)));
            row.class = row.class.take().or_else(|| pod.sized_by.as_deref().map(str::to_owned));
            row.written = row.written.saturating_add(pod.written.request().0);
            row.requested = row.requested.saturating_add(pod.request.0);
            row.used = sum(row.used, report.usage.map(whole));
            row.busy_level = sum(row.busy_level, report.busy_level.map(|level| level.0));
            (row.pods, row.risk, row.credits) =
                (row.pods + 1, row.risk.max(risk), with_credit(row.credits, report.credit));
        }
        BTreeMap::from_iter(rows).into_values().collect()
    }
}

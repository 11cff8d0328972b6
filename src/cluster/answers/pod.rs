//! Why a pod has its size, or still waits.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{cpu, percent};
use crate::api::review::{Explanation, NearNode, Obstacle};
use crate::api::{CLASS_LABEL, NO_CLASS, PLACED_ANNOTATION, PodSummary, SKIPPED_ANNOTATION, condition, has_finished};
use crate::cluster::State;
use crate::engine::{PodReport, Refusal};
use crate::units::Risk;

const NEAREST: usize = 5;

impl State {
    /// Explains a pod. Nodes that it is not on are named only if the asker `sees_nodes`.
    pub fn explain_pod(&mut self, object: &Pod, sees_nodes: bool) -> Explanation {
        let (pod, uid, mut it) = (PodSummary::of(object), object.uid().unwrap_or_default(), Explanation::default());
        let id = self.engine.pod_id(&uid);
        let report = id.map(|id| self.engine.pod_report(id)).unwrap_or_default();
        it.figure("Class", pod.sized_by.as_ref());
        it.figure("Tenant", self.tenants.name_for(&pod.namespace));
        it.figure("Request as written", Some(pod.written.request()));
        it.figure("Request", Some(pod.request));
        it.figure("Baseline", pod.is_sized.then_some(pod.baseline));
        it.figure("Limit", pod.limit);
        it.figure("Used", report.usage.map(cpu));
        it.figure("Busy level", report.busy_level);
        it.figure(
            "History",
            id.map(|id| format!("{:#}", jiff::SignedDuration::from_secs(self.engine.history_of(id).as_secs() as i64))),
        );
        it.figure("Credit", report.credit.map(|credit| format!("{:.1} core-minutes", credit / 60.0)));
        match &pod.node {
            _ if has_finished(object) => it.decision = "It has finished, and holds no room.".to_owned(),
            Some(node) => {
                it.figure("Its node's risk when it was placed", object.annotations().get(PLACED_ANNOTATION));
                it.figure(
                    "Its node's risk",
                    self.engine.node_id(node).and_then(|id| self.engine.risk(id)).map(percent),
                );
                it.decision = format!("It is on {node}. {}", self.explain_size(object, &pod, report, &mut it));
            }
            None => self.explain_wait(object, &pod, &mut it),
        }
        it.remedy(self.is_paused, "Plimsoll is paused: run `plimsoll resume`.");
        if !sees_nodes && !std::mem::take(&mut it.nearest_nodes).is_empty() {
            it.remedy(true, "Someone who may list nodes is also shown the nearest ones.");
        }
        it
    }

    fn explain_size(&self, object: &Pod, pod: &PodSummary, report: PodReport, it: &mut Explanation) -> String {
        if !pod.is_sized {
            let skip = object
                .annotations()
                .get(SKIPPED_ANNOTATION)
                .map(|skip| skip.split_once(": ").map_or(&**skip, |it| it.1));
            let class = self.class_named_for(pod);
            it.remedy(skip.is_some(), "Mend that, and replace the pod.");
            it.remedy(
                skip.is_none() && class.is_some(),
                "Replace the pod. If that changes nothing, see its class's mode and `plimsoll doctor`.",
            );
            it.remedy(
                skip.is_none() && class.is_none(),
                format!("Give its template or its namespace the label {CLASS_LABEL}=CLASS."),
            );
            return match (skip, class) {
                (Some(skip), _) => format!("It runs as written: {skip}."),
                (None, Some(class)) => {
                    format!("It runs as written, because the class {class} did not act when it was made.")
                }
                (None, None) => "It runs as written, because it has not opted in.".to_owned(),
            };
        }
        let tenant = self.tenants.name_for(&pod.namespace).filter(|_| self.tenants.enforcing(&pod.namespace).is_some());
        let request = match () {
            () if pod.sizes.is_none() => "Plimsoll sized it, but may no longer resize it.",
            () if self.has_autoscaler(pod) => "An HPA or a VPA acts on it, so its request is not lowered.",
            () if pod.is_paced() => "Its request is what its deadline needs, and its limit lets it borrow spare CPU.",
            () if pod.sized_by.is_none() => "Its request and limit are its parts of its tenant's capacity.",
            () if report.busy_level.is_none() => {
                "Its workload has under an hour of history, so it requests its baseline."
            }
            () => "Its request follows its part of the node's busy level.",
        };
        let limit = match (report.hold, report.is_out_of_credit) {
            (Some(hold), _) => format!(" Its node is overloaded, so it is held to {hold}."),
            (None, true) => " It has no credit left, so it is held to its baseline.".to_owned(),
            (None, false) => String::new(),
        };
        it.troubled = !limit.is_empty();
        it.remedy(report.hold.is_some(), "The hold ends once the node is calm. A higher baseline is held less.");
        it.remedy(
            report.is_out_of_credit,
            "It earns credit below its baseline. Raise its class's baseline or credits.bucket.",
        );
        it.remedy(
            self.has_autoscaler(pod),
            "Convert the HPA with `plimsoll import hpa --keep`, or set the VPA's updateMode to Off.",
        );
        it.remedy(
            pod.sized_by.is_some(),
            format!("Raise its class's minRequest for a higher floor, or label it {CLASS_LABEL}={NO_CLASS}."),
        );
        it.remedy(pod.is_paced(), "See `plimsoll explain job`.");
        it.remedies
            .extend(tenant.map(|tenant| format!("Raise its shares, or see `plimsoll explain tenant {tenant}`.")));
        format!("{request}{limit}")
    }

    fn explain_wait(&mut self, object: &Pod, pod: &PodSummary, it: &mut Explanation) {
        it.troubled = true;
        it.figure("The scheduler says", condition(object, "PodScheduled").and_then(|it| it.message.as_ref()));
        if !pod.routed {
            it.decision = "It waits for a scheduler that does not call Plimsoll.".to_owned();
            return it.remedy(true, "See `kubectl describe pod`.");
        }
        let uid = object.uid().unwrap_or_default();
        if self.tenants.enforcing(&pod.namespace).is_some_and(|tenant| !self.is_paused && !tenant.pool.covers(&uid)) {
            let tenant = self.tenants.name_for(&pod.namespace).cloned().unwrap_or_default();
            it.decision = format!("It waits, because the tenant {tenant} cannot cover it.");
            return it.remedy(
                true,
                format!("Remove one of its other pods, or buy more: see `plimsoll explain tenant {tenant}`."),
            );
        }
        it.nearest_nodes = self.nearest_nodes(object, pod);
        let nearest = it.nearest_nodes.first().cloned();
        let obstacle = nearest.as_ref().map(|node| node.obstacle);
        it.decision = match obstacle {
            None => "It waits, because no node's taints and labels let it in.",
            Some(Obstacle::None) => "It waits, though Plimsoll would accept it.",
            Some(Obstacle::Risk) => "It waits, because it would take every node that it fits beyond its risk budget.",
            Some(Obstacle::NoData) => {
                "It waits, because the nodes that it fits have no fresh usage data, and are full by baselines."
            }
            Some(Obstacle::CpuRequests | Obstacle::MemoryRequests) => "It waits, because its requests fit no node.",
        }
        .to_owned();
        it.remedy(obstacle.is_none(), "Check its tolerations and nodeSelector.");
        it.remedy(
            obstacle == Some(Obstacle::None),
            "Check its affinity, spread and volumes, and run `plimsoll doctor`.",
        );
        it.remedy(obstacle == Some(Obstacle::NoData), "Run `plimsoll doctor`, which says why kubelets cannot be read.");
        it.remedy(obstacle != Some(Obstacle::None), "Add a node. A node autoscaler does that by itself.");
        if let Some(node) = nearest.filter(|node| node.obstacle == Obstacle::Risk) {
            it.remedy(true, "Wait for load to fall. The pod is tried again as soon as a node would take it.");
            if let Ok(risk) = format!("{}%", (1000.0 * node.risk_with).ceil() / 10.0).parse::<Risk>() {
                it.remedy(
                    true,
                    format!("Raise overloadRisk to {risk} in its class, and in those of the nearest node's pods."),
                );
            }
            it.remedy(
                true,
                format!(
                    "Replace it with a pod labelled {CLASS_LABEL}={NO_CLASS}, which is placed by its requests alone."
                ),
            );
        }
    }

    fn nearest_nodes(&mut self, object: &Pod, pod: &PodSummary) -> Vec<NearNode> {
        let open = self.doors.iter().filter(|(_, door)| object.spec.as_ref().is_some_and(|spec| door.admits(spec)));
        let (open, ids): (Vec<_>, Vec<_>) = open.filter_map(|node| Some((node, self.engine.node_id(node.0)?))).unzip();
        let (facts, mut nodes) = (self.facts_of(pod), Vec::new());
        for (((name, _), id), with) in open.into_iter().zip(&ids).zip(self.engine.filter(&facts, &ids)) {
            let obstacle = match with.refusal {
                _ if !self.has_memory_for(name, pod.memory) => Obstacle::MemoryRequests,
                _ if self.engine.unrequested(*id) < facts.request => Obstacle::CpuRequests,
                Some(Refusal::OverBudget) => Obstacle::Risk,
                Some(Refusal::FullWithoutData | Refusal::UnknownNode) => Obstacle::NoData,
                None => Obstacle::None,
            };
            let (risk_without, budget) = (self.engine.risk(*id).unwrap_or(with.risk), with.budget.share());
            nodes.push(NearNode { name: name.clone(), risk_without, risk_with: with.risk, budget, obstacle });
        }
        nodes.sort_by_key(|node| {
            (node.obstacle, node.risk_with.to_bits(), node.risk_without.to_bits(), node.name.clone())
        });
        nodes.truncate(NEAREST);
        nodes
    }
}

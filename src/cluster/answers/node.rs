//! Why a node takes more pods, or does not.

use super::{cpu, percent};
use crate::api::review::Explanation;
use crate::cluster::State;
use crate::units::Risk;

const BUSIEST: usize = 5;

impl State {
    /// Explains a node. Its pods are named only if the asker `sees_pods`.
    pub fn explain_node(&mut self, name: &str, sees_pods: bool) -> Option<Explanation> {
        let node = self.engine.node_report(self.engine.node_id(name)?)?;
        let budget = node.budget.unwrap_or(Risk::DEFAULT);
        let is_over = node.risk > budget.share();
        let decision = match () {
            () if !node.fresh => "It has no fresh usage data, so each pod counts at its baseline or more.".to_owned(),
            () if node.is_hot => {
                "It is overloaded. It takes no pods, and those above their baselines are held back.".to_owned()
            }
            () if is_over => {
                format!("Its risk of {} is above {budget}, so it takes no packed pods.", percent(node.risk))
            }
            () => format!("It takes any packed pod that keeps its risk within {budget}, and within that pod's own."),
        };
        let troubled = !node.fresh || node.is_hot || (is_over && node.budget.is_some());
        let mut it = Explanation { decision, troubled, ..Explanation::default() };
        it.figure("Allocatable", Some(node.allocatable));
        it.figure("Requested", Some(node.requested));
        it.figure("Used", node.usage.map(cpu));
        it.figure("Busy level", Some(format!("{}, of which {} is margin", cpu(node.busy_level), cpu(node.margin))));
        it.figure("Risk", Some(percent(node.risk)));
        it.figure("Budget", node.budget);
        it.figure("Overloaded in the last day", node.observed_overload.map(percent));
        let level = |uid: &crate::units::ArcStr| {
            Some((self.engine.pod_report(self.engine.pod_id(uid)?).busy_level?, self.pods.get(uid.as_str())?))
        };
        let mut busiest =
            Vec::from_iter(self.residents.get(name).filter(|_| sees_pods).into_iter().flatten().filter_map(level));
        busiest.sort_by_key(|(level, pod)| (std::cmp::Reverse(*level), &pod.name));
        for (level, pod) in busiest.into_iter().take(BUSIEST) {
            it.figure(&format!("Busy level of {}/{}", pod.namespace, pod.name), Some(level));
        }
        it.remedy(!node.fresh, "Run `plimsoll doctor`, which says why its kubelet cannot be read.");
        it.remedy(
            node.is_hot || is_over,
            "Move one of its busiest pods. A class with evictWhenHot does that once overload lasts.",
        );
        it.remedy(
            node.fresh,
            "It takes more as its busy periods leave the window, or if its pods' classes accept a higher overloadRisk.",
        );
        Some(it)
    }
}

//! What running pods should be resized to: their credit, their holds on a hot node, and their part of its busy level.

use std::collections::BTreeMap;
use std::time::Duration;

use super::state::{Node, Pod};
use super::{Engine, NodeId, PodId};
use crate::policy::credits::{Account, CreditTerms, Meter};
use crate::policy::packing::relief::{self, Runner};
use crate::policy::packing::resizing::Bounds;
use crate::units::Millicores;

/// Overload persists if it shows in this many readings on end.
const HOT_READINGS: u32 = 2;
/// Holds are eased after this many calm readings, by when the last change shows in them.
const CALM_READINGS: u32 = 4;

/// Each pod's credit, by UID.
pub type Accounts = BTreeMap<String, Account>;

/// The credit of a class's pods.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CreditReport {
    /// The sum of their balances, in core-seconds.
    pub total: f64,
    /// The least of them.
    pub least: f64,
    /// How many are held to their baselines.
    pub exhausted: usize,
}

impl Engine {
    /// The model's hour, or a real one if that is shorter.
    pub fn hour(&self) -> Duration {
        (self.settings.scale.slot() * self.settings.scale.hour() as u32).min(Duration::from_secs(3600))
    }

    fn credit_terms(&self, pod: &Pod) -> Option<CreditTerms> {
        let bucket = self.terms_of(&pod.facts).credits.filter(|_| pod.conduct.is_resizable)?;
        Some(CreditTerms { bucket, baseline: pod.facts.baseline, peak: pod.facts.limit.unwrap_or(self.largest_node) })
    }

    /// Reports a pod's running total of CPU time.
    pub fn meter(&mut self, node: NodeId, id: PodId, meter: Meter) {
        // A kubelet knows a pod by its name, which an earlier pod may have had.
        let is_own = |pod: &&Pod| pod.node == Some(node) && pod.facts.started < Some(meter.at);
        let Some(pod) = self.pods.get(id).filter(is_own) else { return };
        let Some((terms, started)) = self.credit_terms(pod).zip(pod.facts.started) else { return };
        self.pods[id]
            .account
            .get_or_insert_with(|| Account::open(terms.bucket, started).into())
            .record(meter, terms, self.now);
    }

    /// Whether a node's kubelet should be read more often for now.
    pub fn needs_close_watch(&self, node: NodeId) -> bool {
        let is_low = |pod: &Pod| {
            pod.account.as_ref().zip(self.credit_terms(pod)).is_some_and(|(it, terms)| it.is_low(terms, self.now))
        };
        self.nodes.get(node).is_some_and(|node| {
            node.heat.is_rising
                || (1..HOT_READINGS).contains(&node.heat.saturated_readings)
                || node.pods.iter().any(|pod| is_low(&self.pods[*pod]))
        })
    }

    /// Whether [`Engine::tend`] has anything new to go on.
    pub fn needs_tending(&self, node: NodeId) -> bool {
        self.nodes.get(node).is_some_and(|node| node.heat.is_new || node.has_accounts || node.has_new_needs)
    }

    /// Brings the goals of a node's pods up to date.
    pub fn tend(&mut self, id: NodeId) {
        if !self.nodes.contains_key(id) {
            return;
        }
        self.review_credit(id);
        if std::mem::take(&mut self.nodes[id].heat.is_new) {
            self.relieve(id);
        }
        self.lend_to_jobs(id);
        let node = &self.nodes[id];
        if node.heat.since.is_none() && self.now >= node.next_review && self.is_fresh(node) {
            self.nodes[id].next_review = self.now + self.hour();
            self.nodes[id].pods.clone().into_iter().for_each(|pod| self.pods[pod].part = None);
            for (pod, request) in self.resizes(id) {
                (self.pods[pod].part, self.pods[pod].last_part) = (Some(request), Some(request));
            }
        }
    }

    fn review_credit(&mut self, id: NodeId) {
        self.nodes[id].has_accounts = false;
        for pod in self.nodes[id].pods.clone() {
            let (terms, is_starting) = (self.credit_terms(&self.pods[pod]), self.is_starting(&self.pods[pod]));
            let pod = &mut self.pods[pod];
            let was = pod.is_out_of_credit();
            match (terms, &mut pod.account) {
                (Some(terms), Some(account)) if !is_starting => account.review(terms, self.now),
                (None, account) => *account = None,
                _ => {}
            }
            self.nodes[id].has_accounts |= pod.account.is_some();
            if pod.is_out_of_credit() != was {
                self.nodes[id].forget_view();
            }
        }
    }

    fn runners(&self, node: &Node) -> (Vec<PodId>, Vec<Runner>) {
        let runner = |id: &PodId| {
            let pod = Some(&self.pods[*id]).filter(|pod| pod.facts.managed && pod.conduct.is_resizable)?;
            let (is_starting, facts) = (self.is_starting(pod), &pod.facts);
            let usage = pod.usage.or(is_starting.then_some(0.0))?;
            Some((
                *id,
                Runner {
                    usage,
                    baseline: facts.baseline,
                    request: facts.request,
                    peak: facts.limit,
                    hold: pod.hold,
                    is_starting,
                },
            ))
        };
        node.pods.iter().filter_map(runner).unzip()
    }

    fn relieve(&mut self, id: NodeId) {
        let node = &self.nodes[id];
        let Some(size) = node.size else { return };
        let is_hot = node.heat.saturated_readings >= HOT_READINGS;
        if !is_hot && node.heat.since.is_none() {
            return;
        }
        let (ids, runners) = self.runners(node);
        if is_hot {
            for (pod, relief) in ids.iter().zip(relief::protect(&runners, self.room_to_grow(id))) {
                let pod = &mut self.pods[*pod];
                (pod.hold, pod.part) = (relief.hold, relief.request.or(pod.part));
            }
        } else if node.heat.calm_readings >= CALM_READINGS {
            for (pod, hold) in ids.iter().zip(relief::ease(&runners, node.heat.usage, size.capacity)) {
                self.pods[*pod].hold = hold;
            }
            self.nodes[id].heat.calm_readings = 0;
        }
        let lasts = is_hot || ids.iter().any(|pod| self.pods[*pod].hold.is_some());
        let node = &mut self.nodes[id];
        node.heat.since = node.heat.since.or(Some(self.now)).filter(|_| lasts);
        node.forget_view();
    }

    /// What bounds a pod's size, apart from its tenant.
    pub fn bounds(&self, pod: PodId) -> Bounds {
        let bounds = |pod: &Pod| Bounds {
            peak: pod.facts.limit.filter(|_| pod.conduct.need.is_none()),
            need: pod.loan.map(|loan| loan.request),
            loan: pod.loan.map(|loan| loan.limit),
            credit_limit: pod.is_out_of_credit().then_some(pod.facts.baseline),
            hold: pod.hold,
            part: pod.part,
            least_request: self.terms_of(&pod.facts).min_request,
            most_request: pod.conduct.most_request,
            ..Bounds::default()
        };
        self.pods.get(pod).map(bounds).unwrap_or_default()
    }

    /// The last part of its node's busy level that a pod was given. Its request has stayed near that since.
    pub fn last_part(&self, pod: PodId) -> Option<Millicores> {
        self.pods.get(pod)?.last_part
    }

    /// The CPU that nothing uses on a node with fresh data.
    pub fn idle(&self, node: NodeId) -> Option<f32> {
        let node = self.nodes.get(node).filter(|node| self.is_fresh(node))?;
        Some((node.size?.capacity.usage() - node.heat.usage).max(0.0))
    }

    /// A pod's credit in core-seconds, if its class has any.
    pub fn credit(&self, pod: PodId) -> Option<f64> {
        let pod = self.pods.get(pod)?;
        Some(pod.account.as_ref()?.balance(self.credit_terms(pod)?, self.now))
    }

    /// Whether a pod's limit is down for want of credit.
    pub fn is_out_of_credit(&self, pod: PodId) -> bool {
        self.pods.get(pod).is_some_and(Pod::is_out_of_credit)
    }

    /// On a node that has been hot for five minutes, the bursting pods whose classes ask for eviction, the largest
    /// first, each with what it may want.
    pub fn evictable(&self, node: NodeId) -> Vec<(PodId, Millicores)> {
        let has_lasted = |node: &&Node| node.heat.since.is_some_and(|since| self.now.since(since) >= self.hour() / 12);
        let (ids, runners) = self.nodes.get(node).filter(has_lasted).map(|node| self.runners(node)).unwrap_or_default();
        let asks = |(id, pod): &(PodId, Runner)| pod.is_bursting() && self.terms_of(&self.pods[*id].facts).evicts;
        // What a held pod would use is not known.
        let wants = |pod: Runner| pod.hold.and(pod.peak).unwrap_or(Millicores::covering(pod.usage));
        let mut pods: Vec<_> = ids.into_iter().zip(runners).filter(asks).map(|(id, pod)| (id, wants(pod))).collect();
        pods.sort_by_key(|(_, wants)| std::cmp::Reverse(*wants));
        pods
    }

    /// Whether a node would take a pod's replacement, and stay clear of overload if that went on using `wants`.
    pub fn is_safe_place(&mut self, node: NodeId, pod: PodId, wants: Millicores) -> bool {
        let Some(facts) = self.pod_facts(pod).cloned() else { return false };
        let accepts = self.filter(&facts, &[node]).iter().all(|it| it.refusal.is_none());
        let usage = self.nodes.get(node).map_or(0.0, |node| node.heat.usage);
        self.view(node).is_some_and(|view| {
            let level = view.outlook.busy_level().max(usage) + wants.usage();
            accepts
                && view.outlook.is_fresh()
                && view.unrequested >= facts.request
                && level <= 0.9 * view.size.capacity.usage()
        })
    }

    /// Every pod's credit, for a checkpoint.
    pub fn accounts(&self) -> Accounts {
        self.pod_ids
            .iter()
            .filter_map(|(uid, pod)| Some((uid.to_string(), *self.pods[*pod].account.as_deref()?)))
            .collect()
    }

    /// Takes over the credit of the pods that are known. The next readings make up for the time since.
    pub fn recall_accounts(&mut self, accounts: Accounts) {
        for (uid, account) in accounts {
            self.pod_id(&uid).into_iter().for_each(|pod| self.pods[pod].account = Some(account.into()));
        }
        self.nodes.values_mut().for_each(Node::forget_view);
    }

    /// The credit of each class that has any.
    pub fn credit_reports(&self) -> BTreeMap<String, CreditReport> {
        let mut reports = BTreeMap::new();
        for (pod, account) in self.pods.values().filter_map(|pod| Some((pod, pod.account.as_ref()?))) {
            let Some((terms, class)) = self.credit_terms(pod).zip(pod.facts.class.as_ref()) else { continue };
            let balance = account.balance(terms, self.now);
            let report =
                reports.entry(class.to_string()).or_insert(CreditReport { least: balance, ..CreditReport::default() });
            (report.total, report.least) = (report.total + balance, report.least.min(balance));
            report.exhausted += usize::from(account.is_exhausted());
        }
        reports
    }
}

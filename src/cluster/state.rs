//! The objects that decisions need, indexed, and the engine that they feed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{LimitRangeItem, Node, Pod};
use rustc_hash::{FxHashMap, FxHashSet};
use slotmap::SecondaryMap;

use super::jobs::Jobs;
use super::leanings::{Leanings, Welcome};
use super::owners::Owners;
use super::scaled::Scaled;
use super::tenants::Tenants;
use crate::api::report::KubeletFault;
use crate::api::{BurstablePodClass, CLASS_LABEL, ClassRules, Door, FieldError, NO_CLASS, PodSummary, cpu_in, images};
use crate::engine::{Engine, NodeId, NodeSize, PodFacts, PodId};
use crate::policy::packing::containers::{LimitRanges, Quota};
use crate::policy::packing::traffic::Traffic;
use crate::policy::packing::watchdog::Watchdog;
use crate::units::{ArcStr, Millicores, PodName, shared};

const STANDBY_SILENCE: Duration = Duration::from_secs(5);
/// Jobs with deadlines stand for each other while they are new, as a class's pods do. No class can have this name.
const JOBS_CLASS: &str = "plimsoll.dev/jobs";
const KUBELET_PORT: i32 = 10250;

/// A class as it was written, and what that amounts to.
pub struct ClassEntry {
    /// The object.
    pub object: BurstablePodClass,
    /// Its rules, if it is valid.
    pub rules: Result<ClassRules, FieldError>,
}

/// Everything that the watches have reported.
pub struct State {
    /// The engine.
    pub engine: Engine,
    /// The classes, by name.
    pub classes: BTreeMap<String, ClassEntry>,
    /// The pods that have not finished, by UID.
    pub pods: FxHashMap<ArcStr, Box<PodSummary>>,
    /// What scaling needs.
    pub scaled: Scaled,
    /// The jobs with deadlines.
    pub jobs: Jobs,
    /// The tenants.
    pub tenants: Tenants,
    /// The UIDs of the pods on each node that has any.
    pub residents: FxHashMap<ArcStr, FxHashSet<ArcStr>>,
    /// What each node asks of its pods.
    pub doors: FxHashMap<String, Door>,
    /// Its [kind](Door::kind) for a pod without preferences.
    pub node_kinds: SecondaryMap<NodeId, u64>,
    /// The pods that other schedulers may be about to bind.
    pub traffic: Traffic,
    /// Counts the changes to classes, tenants, LimitRanges and autoscalers, after which any pod may need another size.
    pub revision: u64,
    /// Whether the pause switch is on.
    pub is_paused: bool,
    /// What the pods say of the scheduler.
    pub watchdog: Watchdog,
    /// The version of the kube-scheduler that stands by this replica, and when it was last heard from.
    pub standby: Option<(String, Instant)>,
    /// Each kubelet that has been tried, and what went wrong the last time.
    pub kubelet_faults: BTreeMap<String, Option<(KubeletFault, String)>>,
    pub(super) namespace_labels: FxHashMap<String, BTreeMap<String, String>>,
    /// By namespace and name.
    pub(super) limit_ranges: BTreeMap<(String, String), LimitRanges>,
    /// What the same say of containers, as they were written.
    pub(super) container_ranges: BTreeMap<(String, String), Vec<LimitRangeItem>>,
    pub(super) quotas: BTreeMap<(String, String), Quota>,
    pub(super) owners: Owners,
    /// Each node's kubelet, as `host:port`.
    pub(super) kubelets: FxHashMap<String, String>,
    /// The pods whose usage is learned from, by namespace and name, as kubelets report them.
    pub(super) pods_by_name: FxHashMap<PodName, PodId>,
    /// The requests that pods are being grown to, by UID. They count before the watch shows them.
    pub(super) claims: FxHashMap<String, Millicores>,
    pub(super) leanings: Leanings,
    /// The UIDs of pods that were reported before their owners.
    awaiting_owners: FxHashSet<ArcStr>,
    /// How many watches have yet to finish their first list; `None` before they start.
    pub(super) unlisted: Option<usize>,
}

impl State {
    pub(super) fn new(engine: Engine, watchdog: Watchdog, tenants: Tenants) -> Self {
        Self {
            tenants,
            engine,
            classes: BTreeMap::new(),
            pods: FxHashMap::default(),
            scaled: Scaled::default(),
            jobs: Jobs::default(),
            residents: FxHashMap::default(),
            doors: FxHashMap::default(),
            node_kinds: SecondaryMap::new(),
            traffic: Traffic::default(),
            revision: 0,
            claims: FxHashMap::default(),
            is_paused: false,
            watchdog,
            standby: None,
            kubelet_faults: BTreeMap::new(),
            namespace_labels: FxHashMap::default(),
            limit_ranges: BTreeMap::new(),
            container_ranges: BTreeMap::new(),
            quotas: BTreeMap::new(),
            owners: Owners::default(),
            kubelets: FxHashMap::default(),
            pods_by_name: FxHashMap::default(),
            leanings: Leanings::default(),
            awaiting_owners: FxHashSet::default(),
            unlisted: None,
        }
    }

    /// Whether everything has been listed once. Until then, nothing may be decided.
    pub fn is_synced(&self) -> bool {
        self.unlisted == Some(0)
    }

    /// The version of the kube-scheduler that stands by this replica, if one does.
    pub fn scheduler_version(&self) -> Option<&str> {
        self.standby
            .as_ref()
            .filter(|(_, heard)| heard.elapsed() < STANDBY_SILENCE)
            .map(|(version, _)| version.as_str())
    }

    /// The class that a pod's label names, or else its namespace's.
    pub fn class_named_for<'a>(&'a self, pod: &'a PodSummary) -> Option<&'a str> {
        let of_namespace = || self.namespace_labels.get(pod.namespace.as_str())?.get(CLASS_LABEL).map(String::as_str);
        pod.class_label.as_deref().or_else(of_namespace).filter(|name| !["", NO_CLASS].contains(name))
    }

    /// A pod as the engine knows it.
    pub fn facts_of(&self, pod: &PodSummary) -> PodFacts {
        // A limit that is down for the moment, or a request that is up to be seen, says nothing of what a pod may use.
        let (request, limit) = match pod.sizes.as_ref().map(|sizes| &sizes.admitted) {
            Some(admitted) if pod.node.is_none() => (admitted.request() + pod.overhead, admitted.limit()),
            Some(admitted) => (pod.held, admitted.limit().map(|limit| limit.max(pod.limit.unwrap_or_default()))),
            None => (pod.held, pod.limit),
        };
        let facts = PodFacts {
            workload: self.owners.workload_of(pod),
            class: if pod.is_sized { pod.sized_by.clone() } else { self.class_named_for(pod).map(shared) },
            managed: pod.routed,
            baseline: pod.baseline,
            request,
            limit: limit.map(|limit| limit + pod.overhead),
            started: pod.started,
        };
        // A job keeps its whole request, so it is promised no risk. What it borrows beyond that adds none.
        match &pod.job {
            Some(_) if pod.is_paced() && pod.sizes.is_some() => PodFacts {
                class: Some(shared(JOBS_CLASS)),
                managed: false,
                baseline: request,
                limit: Some(request),
                ..facts
            },
            Some(_) if pod.sized_by.is_none() => PodFacts { class: Some(shared(JOBS_CLASS)), managed: false, ..facts },
            _ => facts,
        }
    }

    pub(super) fn set_pod(&mut self, uid: &str, pod: PodSummary) -> PodId {
        let mut facts = self.facts_of(&pod);
        facts.request = facts.request.max(self.claims.get(uid).copied().unwrap_or_default());
        let known = self.pods.get(uid).filter(|earlier| earlier.owner == pod.owner).and(self.engine.pod_id(uid));
        if self.owners.knows_all_above(&pod) {
            self.awaiting_owners.remove(uid);
        } else if let Some(earlier) = known.and_then(|id| self.engine.pod_facts(id)) {
            // A pod can outlive its owners, and then still belongs to the same workload.
            facts.workload.clone_from(&earlier.workload);
        } else {
            self.awaiting_owners.insert(shared(uid));
        }
        let id = self.engine.set_pod(uid, facts, pod.node.as_deref());
        // A pod that waits in an init container, or crashes, would teach that its workload is idle.
        let name = (pod.namespace.clone(), pod.name.clone());
        if pod.stalled {
            self.pods_by_name.remove(&name)
        } else {
            self.pods_by_name.insert(name, id)
        };
        if let Some(node) = &pod.node {
            self.residents.entry(node.clone()).or_default().insert(shared(uid));
        }
        self.pods.insert(shared(uid), pod.into());
        self.update_conduct(uid);
        self.seat(uid);
        id
    }

    pub(super) fn remove_pod(&mut self, uid: &str) {
        if let Some(pod) = self.pods.remove(uid) {
            self.tenants.pool_of(&pod.namespace).into_iter().for_each(|pool| pool.remove_member(uid));
            let node = pod.node.unwrap_or_default();
            if self.residents.get_mut(&node).is_some_and(|residents| residents.remove(uid) && residents.is_empty()) {
                self.residents.remove(&node);
            }
            let name = (pod.namespace, pod.name);
            self.pods_by_name.remove(&name);
            self.scaled.set_replica(name, None);
            self.awaiting_owners.remove(uid);
            self.engine.remove_pod(uid);
        }
    }

    /// Gives pods their workloads, now that more owners are known.
    pub(super) fn match_pods_with_owners(&mut self) {
        for uid in std::mem::take(&mut self.awaiting_owners) {
            let Some(pod) = self.pods.get(&uid) else { continue };
            self.engine.set_pod(&uid, self.facts_of(pod), None);
            if !self.owners.knows_all_above(pod) {
                self.awaiting_owners.insert(uid);
            } else {
                self.seat(&uid);
            }
        }
    }

    pub(super) fn set_class(&mut self, name: &str, object: Option<BurstablePodClass>) {
        let spec = self.classes.get(name).map(|entry| &entry.object.spec);
        self.revision += u64::from(spec != object.as_ref().map(|object| &object.spec));
        match object.map(|object| ClassEntry { rules: object.spec.rules(), object }) {
            Some(entry) => {
                // A class that turns invalid admits no more pods; those that it has keep its last good terms.
                if let Ok(rules) = &entry.rules {
                    self.engine.set_class(name, Some(rules.terms));
                }
                self.classes.insert(name.to_owned(), entry);
            }
            None => {
                self.engine.set_class(name, None);
                self.classes.remove(name);
            }
        }
    }

    pub(super) fn set_node(&mut self, name: &str, node: Option<Node>) {
        let (door, earlier) = (node.as_ref().map(Door::of), self.doors.remove(name));
        let is_closing = door.as_ref().zip(earlier).is_some_and(|(door, earlier)| door.is_narrower_than(&earlier));
        if is_closing && self.residents.contains_key(name) {
            self.engine.note_drain();
        }
        self.doors.extend(door.map(|door| (name.to_owned(), door)));
        let (platform, listed) = node.as_ref().map(images::listed).unwrap_or_default();
        let status = node.and_then(|node| node.status).unwrap_or_default();
        match cpu_in(&status.capacity).filter(|capacity| capacity.0 > 0) {
            Some(capacity) => {
                let allocatable = cpu_in(&status.allocatable).unwrap_or(capacity).min(capacity);
                let node = self.engine.set_node(name, NodeSize { capacity, allocatable });
                self.node_kinds.extend(self.doors.get(name).map(|door| (node, door.kind(&[]))));
                self.engine.launches.set_node(node, &platform, &listed, self.engine.now());
            }
            None => self.engine.remove_node(name),
        }
        let of_type = |wanted: &str| status.addresses.iter().flatten().find(|address| address.type_ == wanted);
        let host = ["InternalIP", "InternalDNS", "Hostname", "ExternalIP"].into_iter().find_map(of_type);
        let port =
            status.daemon_endpoints.as_ref().and_then(|endpoints| Some(endpoints.kubelet_endpoint.as_ref()?.port));
        let port = port.filter(|port| *port > 0).unwrap_or(KUBELET_PORT);
        match host.map(|host| &host.address) {
            Some(ipv6) if ipv6.contains(':') => self.kubelets.insert(name.to_owned(), format!("[{ipv6}]:{port}")),
            Some(host) => self.kubelets.insert(name.to_owned(), format!("{host}:{port}")),
            None => self.kubelets.remove(name),
        };
    }

    /// A node's pods.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &PodSummary> {
        self.residents.get(node).into_iter().flatten().filter_map(|uid| Some(&**self.pods.get(uid)?))
    }

    /// What the running pods' affinities add to the scheduler's scores for a pod.
    pub fn welcome_for(&self, pod: &Pod) -> Welcome<'_> {
        let labels = pod.metadata.namespace.as_ref().and_then(|namespace| self.namespace_labels.get(namespace));
        self.leanings.welcome_for(pod, labels.unwrap_or(&BTreeMap::new()), &self.doors)
    }

    /// Whether a node has this many thousandths of a byte that no pod requests.
    pub fn has_memory_for(&self, node: &str, memory: u128) -> bool {
        self.doors
            .get(node)
            .is_some_and(|door| self.pods_on(node).map(|pod| pod.memory).sum::<u128>() + memory <= door.memory)
    }

    /// What a namespace's LimitRanges allow.
    pub fn limit_ranges_in(&self, namespace: &str) -> LimitRanges {
        named_in(&self.limit_ranges, namespace).fold(LimitRanges::default(), |all, range| LimitRanges {
            container: all.container.and(range.container),
            pod: all.pod.and(range.pod),
        })
    }

    /// What they say of its containers, defaults included.
    pub fn container_ranges_in(&self, namespace: &str) -> Vec<LimitRangeItem> {
        named_in(&self.container_ranges, namespace).flatten().cloned().collect()
    }

    pub(super) fn quota_in(&self, namespace: &str) -> Quota {
        named_in(&self.quotas, namespace).fold(Quota::default(), |all, quota| Quota {
            requests: all.requests || quota.requests,
            limits: all.limits || quota.limits,
        })
    }
}

pub(super) fn named_in<'a, N: Ord + Default + AsRef<str> + From<&'a str>, T>(
    objects: &'a BTreeMap<(N, N), T>,
    namespace: &'a str,
) -> impl Iterator<Item = &'a T> {
    let onwards = objects.range((namespace.into(), N::default())..);
    onwards.take_while(move |((own, _), _)| own.as_ref() == namespace).map(|(_, object)| object)
}

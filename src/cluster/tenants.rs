//! The tenants, the namespaces that each has, and their pods as the pools know them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::core::SelectorExt;
use rustc_hash::{FxHashMap, FxHashSet};

use super::State;
use crate::api::tenant::{TenantCapacity, TenantRules};
use crate::api::{FieldError, Mode, PodSummary, Routing, bytes};
use crate::engine::tenancy::{Appetites, Member, Pool, Reach, Settings};
use crate::policy::packing::containers::PodCpu;
use crate::policy::packing::resizing::Goal;
use crate::policy::tenancy::{Amounts, Resource};
use crate::units::Millicores;

/// The limit that stands for none, until a pod has a node.
const LARGEST_POD: Millicores = Millicores(4_096_000);

/// A tenant as it was written, and its pods.
pub struct Tenant {
    /// The object.
    pub object: TenantCapacity,
    /// Its last valid rules.
    pub rules: Option<TenantRules>,
    /// What is wrong with it now.
    pub fault: Option<FieldError>,
    /// Its pods.
    pub pool: Pool,
    /// Whether its budget is known. That of a shared tenant is not until every cluster has been heard from.
    pub has_budget: bool,
    /// Whether the API server sends its new pods to the webhook.
    pub is_hooked: bool,
}

impl Tenant {
    /// Its rules, if they are carried out.
    pub fn enforced(&self) -> Option<&TenantRules> {
        self.rules.as_ref().filter(|_| self.pool.settings.is_enforced)
    }

    /// The same, if it also shares its capacity with other clusters.
    pub fn shared(&self) -> Option<&TenantRules> {
        self.enforced().filter(|rules| !rules.clusters.is_empty())
    }

    /// Lets a shared tenant's pods have what they have now, and no more, until the hub has been read.
    pub fn await_budget(&mut self) {
        let Some(bought) = self.shared().map(|rules| rules.bought) else { return };
        let in_use = self.pool.in_use();
        self.pool.budget = Amounts::each(|it| bought.bound(it).map_or(bought[it], |bought| bought.min(in_use[it])));
        self.has_budget = false;
    }
}

/// All tenants.
pub struct Tenants {
    /// By name.
    pub all: BTreeMap<String, Tenant>,
    /// Nodes on which a pod has a new grant.
    pub touched_nodes: FxHashSet<String>,
    /// For each selected namespace, the tenant that it belongs to and then any others that select it.
    claimants: FxHashMap<String, Vec<String>>,
    /// The namespaces that belong to no tenant.
    pub exempt: [String; 2],
    can_enforce: bool,
    stale_after: Duration,
}

impl Tenants {
    pub(super) fn new(home: &str, routing: Routing, stale_after: Duration) -> Self {
        let (all, touched_nodes, claimants) = Default::default();
        let exempt = ["kube-system", home].map(str::to_owned);
        Self { all, touched_nodes, claimants, exempt, can_enforce: routing.packs(), stale_after }
    }

    /// The name of a namespace's tenant.
    pub fn name_for(&self, namespace: &str) -> Option<&String> {
        self.claimants.get(namespace)?.first()
    }

    /// That tenant, if it enforces.
    pub fn enforcing(&self, namespace: &str) -> Option<&Tenant> {
        self.all.get(self.name_for(namespace)?).filter(|tenant| tenant.enforced().is_some())
    }

    /// The pool of a namespace's tenant.
    pub fn pool_of(&mut self, namespace: &str) -> Option<&mut Pool> {
        Some(&mut self.all.get_mut(self.claimants.get(namespace)?.first()?)?.pool)
    }

    /// The same, if it enforces.
    pub fn enforced_pool_of(&mut self, namespace: &str) -> Option<&mut Pool> {
        self.pool_of(namespace).filter(|pool| pool.settings.is_enforced)
    }

    /// Each namespace that a tenant selects along with others, and all of them, its owner first.
    pub fn overlaps(&self, tenant: &String) -> BTreeMap<&String, &[String]> {
        let contested = self.claimants.iter().filter(|(_, names)| names.len() > 1 && names.contains(tenant));
        contested.map(|(namespace, names)| (namespace, &names[..])).collect()
    }

    /// What has been seen of all pods, for a checkpoint.
    pub fn appetites(&self) -> Appetites {
        self.all.values().flat_map(|tenant| tenant.pool.appetites()).collect()
    }
}

impl State {
    pub(super) fn set_tenant(&mut self, name: &str, object: Option<TenantCapacity>) {
        let tenants = &mut self.tenants;
        let is_same = tenants.all.get(name).map(|it| &it.object.spec) == object.as_ref().map(|it| &it.spec);
        match (object, tenants.all.get_mut(name)) {
            (Some(object), Some(tenant)) => tenant.object = object,
            (Some(object), None) => {
                let settings =
                    Settings { method: Default::default(), is_enforced: false, stale_after: tenants.stale_after };
                let pool = Pool::new(settings, Amounts::default());
                tenants.all.insert(
                    name.to_owned(),
                    Tenant { object, rules: None, fault: None, pool, has_budget: false, is_hooked: false },
                );
            }
            (None, _) => drop(tenants.all.remove(name)),
        }
        if is_same {
            return;
        }
        let was_shared = tenants.all.get(name).is_some_and(|tenant| tenant.shared().is_some());
        if let Some(tenant) = tenants.all.get_mut(name) {
            tenant.take_rules(tenants.can_enforce);
        }
        self.revision += 1;
        self.assign_namespaces(self.namespace_labels.keys().cloned().collect());
        self.tenants.all.get_mut(name).filter(|_| !was_shared).into_iter().for_each(Tenant::await_budget);
    }

    /// Works out whose some namespaces are, and moves their pods if that has changed.
    pub(super) fn assign_namespaces(&mut self, namespaces: Vec<String>) {
        let mut moved = BTreeSet::new();
        for namespace in namespaces {
            let labels = self.namespace_labels.get(&namespace).filter(|_| !self.tenants.exempt.contains(&namespace));
            let selects =
                |it: &Tenant| it.rules.as_ref().zip(labels).is_some_and(|(it, labels)| it.namespaces.matches(labels));
            let mut claimants: Vec<_> = self.tenants.all.iter().filter(|(_, tenant)| selects(tenant)).collect();
            claimants.sort_by_key(|(_, it)| (it.enforced().is_none(), it.object.metadata.creation_timestamp.clone()));
            let claimants: Vec<String> = claimants.into_iter().map(|(name, _)| name.clone()).collect();
            moved.extend((claimants.first() != self.tenants.name_for(&namespace)).then(|| namespace.clone()));
            match claimants.is_empty() {
                true => self.tenants.claimants.remove(&namespace),
                false => self.tenants.claimants.insert(namespace, claimants),
            };
        }
        if moved.is_empty() {
            return;
        }
        let pods = self.pods.iter().filter(|(_, pod)| moved.contains(&pod.namespace));
        for uid in pods.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            self.tenants.all.values_mut().for_each(|tenant| tenant.pool.remove_member(&uid));
            self.seat(&uid);
            self.revision += 1;
        }
    }

    /// Tells a pod's tenant of it, if it has one.
    pub fn seat(&mut self, uid: &str) {
        let Some(pod) = self.pods.get(uid).filter(|pod| self.tenants.name_for(&pod.namespace).is_some()) else {
            return;
        };
        let member = self.member_of(pod);
        self.tenants.pool_of(&pod.namespace).into_iter().for_each(|pool| pool.set_member(uid, member.clone()));
    }

    /// Whether a pod that no admission has sized can be taken over as it runs.
    pub fn is_adoptable(&self, pod: &PodSummary) -> bool {
        let is_burstable = pod.written.request() > Millicores::ZERO && !pod.written.is_guaranteed();
        let is_free = self.owners.knows_all_above(pod) && !self.has_autoscaler(pod) && !pod.holdings.is_rigid;
        !pod.is_sized && pod.node.is_some() && is_burstable && is_free && self.owners.workload_of(pod).is_some()
    }

    /// How a pod's containers share its CPU, with those that its class excludes marked.
    pub fn shape_of(&self, pod: &PodSummary) -> Option<PodCpu> {
        let mut shape = pod.sizes.as_ref()?.admitted.clone();
        if let Some(class) = pod.sized_by.as_ref().and_then(|class| self.classes.get(class)) {
            for (container, name) in shape.containers.iter_mut().zip(&pod.container_names) {
                container.excluded |= class.object.spec.exclude_containers.contains(name);
            }
        }
        Some(shape)
    }

    /// A waiting pod's CPU with its first limit.
    pub fn at_first_limit(&self, pod: &PodSummary, limit: Millicores) -> Option<PodCpu> {
        let shape = self.shape_of(pod).filter(|_| !self.has_autoscaler(pod))?;
        let goal = Goal { request: None, limit: Some(limit - pod.overhead - shape.excluded_headroom()) };
        let ranges = self.limit_ranges_in(&pod.namespace);
        let admitted = pod.sizes.as_ref()?.as_admitted();
        let cpu = admitted.without_growth(&admitted.at(goal, &shape, LARGEST_POD, ranges)).within_ratio(ranges);
        cpu.running_limit().map(|_| cpu)
    }

    /// The least and the greatest limit that a pod can be given.
    fn range_of(&self, pod: &PodSummary) -> Option<(Millicores, Millicores)> {
        let shape = self.shape_of(pod).or_else(|| self.is_adoptable(pod).then(|| pod.written.clone()))?;
        let ranges = self.limit_ranges_in(&pod.namespace);
        let at =
            |limit| shape.at(Goal { request: None, limit: Some(limit) }, &shape, LARGEST_POD, ranges).running_limit();
        let most = at(LARGEST_POD)?.min(ranges.pod.max.unwrap_or(Millicores::MAX));
        Some((at(pod.baseline - pod.overhead)?.max(pod.holdings.init_limit), most))
    }

    fn member_of(&self, pod: &PodSummary) -> Member {
        let (holdings, is_placed) = (pod.holdings, pod.node.is_some());
        let range = self.range_of(pod).filter(|_| !(self.has_autoscaler(pod) || is_placed && holdings.is_starting));
        // A pod that is left as written and requests nothing has been promised nothing.
        let reservation = match pod.is_sized {
            true if self.has_autoscaler(pod) => pod.written.request() + pod.overhead,
            true => pod.baseline,
            false => pod.request + pod.overhead,
        };
        let limit = holdings.limit.map(|limit| limit + pod.overhead);
        let least_limit = range.map_or(limit.unwrap_or_default().max(reservation), |(least, _)| least + pod.overhead);
        Member {
            namespace: pod.namespace.clone(),
            shares: holdings.shares.unwrap_or_default(),
            priority: holdings.priority,
            least: Amounts::each(|resource| match resource {
                Resource::CpuReservation => reservation.0.into(),
                Resource::CpuLimit => least_limit.0.into(),
                Resource::MemoryReservation => bytes(pod.memory),
                Resource::MemoryLimit => holdings.memory_limit,
            }),
            ceiling: range.map(|(_, most)| most + pod.overhead),
            limit,
            is_placed,
            started: pod.started,
        }
    }

    /// What bounds each of a pool's pods, apart from its tenant.
    pub fn reaches(&self, pool: &Pool) -> Vec<Reach> {
        let (engine, mut rooms) = (&self.engine, FxHashMap::default());
        let mut reach = |uid: &str| {
            let (pod, bounds) = (self.pods.get(uid)?, engine.bounds(engine.pod_id(uid)?));
            let node = engine.node_id(pod.node.as_ref()?).filter(|it| engine.allocatable(*it).0 > 0)?;
            let held = bounds.goal().limit.and_then(|held| Some(held + self.shape_of(pod)?.excluded_headroom()));
            let room = *rooms.entry(node).or_insert_with(|| engine.room_to_grow(node));
            Some(Reach {
                limit: held.unwrap_or(Millicores::MAX).min(engine.allocatable(node)),
                request: (pod.held + room).min(bounds.most_request.unwrap_or(Millicores::MAX)),
                idle: engine.idle(node),
            })
        };
        pool.reaches(|uid| reach(uid).unwrap_or(Reach::ANY))
    }
}

impl Tenant {
    /// A tenant that turns invalid keeps its last good rules.
    fn take_rules(&mut self, can_enforce: bool) {
        let checked = self.object.spec.rules();
        self.fault = checked.as_ref().err().cloned();
        let Ok(rules) = checked else { return };
        let is_enforced = rules.mode == Mode::Enforce && can_enforce;
        if is_enforced != self.pool.settings.is_enforced {
            self.pool.recall(&Appetites::new());
        }
        (self.pool.settings.method, self.pool.settings.is_enforced) = (rules.method, is_enforced);
        let is_shared = is_enforced && !rules.clusters.is_empty();
        self.pool.budget = if is_shared { self.pool.budget.min(rules.bought) } else { rules.bought };
        (self.has_budget, self.is_hooked) = (self.has_budget || !is_shared, false);
        self.pool.per_share.take_if(|_| !is_shared);
        self.rules = Some(rules);
    }
}

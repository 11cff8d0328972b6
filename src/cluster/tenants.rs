//! The tenants, and the namespaces that each has.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::core::SelectorExt;
use rustc_hash::{FxHashMap, FxHashSet};

use super::State;
use crate::api::tenant::{TenantCapacity, TenantRules};
use crate::api::{FieldError, Mode, Routing};
use crate::engine::tenancy::{Appetites, Pool, Settings};
use crate::policy::tenancy::{Amounts, Resource};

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
        self.keep_budget(Amounts([Amounts::UNBOUNDED; 4]));
    }

    /// The same, but only for what was not yet shared under an `earlier` budget.
    fn keep_budget(&mut self, earlier: Amounts) {
        let Some(bought) = self.shared().map(|rules| rules.bought) else { return };
        let holding = self.pool.holding();
        self.pool.budget = Amounts::each(|it| {
            bought.bound(it).map_or(bought[it], |bought| bought.min(earlier.bound(it).unwrap_or(holding[it])))
        });
        self.has_budget &= earlier.bound(Resource::CpuLimit).is_some();
    }
}

/// All tenants.
pub struct Tenants {
    /// By name.
    pub all: BTreeMap<String, Tenant>,
    /// Nodes on which a pod has a new grant.
    pub touched_nodes: FxHashSet<crate::units::ArcStr>,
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
        let earlier = tenants.all.get(name).filter(|it| it.shared().is_some()).map(|it| it.pool.budget);
        if let Some(tenant) = tenants.all.get_mut(name) {
            tenant.take_rules(tenants.can_enforce);
        }
        self.revision += 1;
        self.assign_namespaces(self.namespace_labels.keys().cloned().collect());
        if let Some(tenant) = self.tenants.all.get_mut(name) {
            tenant.keep_budget(earlier.unwrap_or(Amounts([Amounts::UNBOUNDED; 4])));
        }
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
        let pods = self.pods.iter().filter(|(_, pod)| moved.contains(pod.namespace.as_str()));
        for uid in pods.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            self.tenants.all.values_mut().for_each(|tenant| tenant.pool.remove_member(&uid));
            self.seat(&uid);
            self.revision += 1;
        }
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
        self.pool.budget = rules.bought;
        (self.has_budget, self.is_hooked) = (self.has_budget || !is_shared, false);
        self.pool.terms = None;
        self.rules = Some(rules);
    }
}

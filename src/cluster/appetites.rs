//! Reading what a node's pods want, for their tenants.

use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::usage::TIMEOUT;
use super::{Cluster, State};
use crate::policy::tenancy::{Reading, Resource};
use crate::sources::kubelet::{Kubelet, Page, Throttling, Usage};
use crate::units::ArcStr;

/// Where throttling is not counted, a pod that uses this much of its limit is taken to be held back.
const AT_ITS_LIMIT: f32 = 0.95;

/// A kubelet renews its samples every 10 to 20 s, and a pod shows as idle only in the second one.
const CLOSE_INTERVAL: Duration = Duration::from_secs(5);

/// One node's reader.
#[derive(Default)]
pub(super) struct AppetiteReader {
    throttling: Throttling,
    has_failed: bool,
    last_read: Option<Instant>,
}

impl AppetiteReader {
    /// Whether to read before the node's turn, because a tenant there is short of CPU.
    pub fn is_urgent(&self, cluster: &Cluster, node: &str) -> bool {
        let state = cluster.state();
        let is_contended =
            |namespace: &ArcStr| state.tenants.enforcing(namespace).is_some_and(|it| it.pool.is_contended());
        self.last_read.is_none_or(|at| at.elapsed() >= CLOSE_INTERVAL)
            && limited_namespaces(&state, node).iter().any(is_contended)
    }

    /// The larger page is fetched only from a node with pods whose limits a tenant sets. Otherwise `usage` serves.
    pub async fn read(&mut self, cluster: &Cluster, kubelet: &mut Kubelet, node: &str, usage: Option<Usage>) {
        self.last_read = Some(Instant::now());
        if cluster.state().tenants.all.is_empty() {
            self.throttling = Throttling::default();
            return;
        }
        let (mut readings, limited) = (FxHashMap::default(), limited_namespaces(&cluster.state(), node));
        let page = if limited.is_empty() { Ok(String::new()) } else { kubelet.fetch(Page::Cadvisor, TIMEOUT).await };
        let has_failed_before = std::mem::replace(&mut self.has_failed, page.is_err());
        match page {
            Ok(page) => {
                readings = self.throttling.read(&page, cluster.clock.now(), |namespace| limited.contains(namespace))
            }
            Err(error) if !has_failed_before => tracing::warn!(node, "throttling is not known: the kubelet {error}"),
            Err(_) => {}
        }
        let counted = if self.has_failed { FxHashSet::default() } else { self.throttling.pods() };
        let usage: FxHashMap<_, _> =
            usage.into_iter().flat_map(|it| it.pods).filter(|it| !counted.contains(&it.0)).collect();

        let (mut state, now) = (cluster.state(), cluster.clock.now());
        let reading = |uid: &ArcStr| {
            let pod = state.pods.get(uid).filter(|pod| state.tenants.name_for(&pod.namespace).is_some())?;
            let name = (pod.namespace.clone(), pod.name.clone());
            let reading = match readings.get(&name).filter(|_| counted.contains(&name)) {
                Some(it) => {
                    Reading { usage: it.usage, is_throttled: it.throttled.iter().any(|it| state.can_relieve(pod, it)) }
                }
                None => {
                    let usage = *usage.get(&name)?;
                    Reading {
                        usage,
                        is_throttled: pod.holdings.limit.is_some_and(|it| usage >= AT_ITS_LIMIT * it.usage()),
                    }
                }
            };
            Some((name.0, uid.clone(), reading))
        };
        for (namespace, uid, reading) in
            state.residents.get(node).into_iter().flatten().filter_map(reading).collect::<Vec<_>>()
        {
            state.tenants.pool_of(&namespace).into_iter().for_each(|pool| pool.observe(&uid, reading, now));
        }
    }
}

fn limited_namespaces(state: &State, node: &str) -> FxHashSet<ArcStr> {
    let residents = state.residents.get(node).filter(|_| !state.tenants.all.is_empty());
    let namespaces = residents.into_iter().flatten().filter_map(|uid| Some(&state.pods.get(uid)?.namespace));
    let has_limit = |namespace: &&ArcStr| {
        let tenant = state.tenants.name_for(namespace).and_then(|name| state.tenants.all.get(name));
        tenant.is_some_and(|tenant| tenant.pool.budget.bound(Resource::CpuLimit).is_some())
    };
    namespaces.filter(has_limit).cloned().collect()
}

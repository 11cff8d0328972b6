//! The records in the hub as they were last listed, and what they say of the other clusters.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};

use crate::api::tenant::{TenantRecord, TenantRecordSpec, TenantRules};
use crate::cluster::list;
use crate::policy::tenancy::exchange::Others;
use crate::policy::tenancy::{Amounts, Resource};
use crate::telemetry::ClusterFigures;

const LEAST_SILENCE: Duration = Duration::from_secs(3);

/// One record, as it was last listed.
pub struct Entry {
    pub version: Option<String>,
    /// When that version was first seen.
    since: Instant,
    /// Whether that was in this leader's first list, so that its cluster may have been dead for days.
    is_inherited: bool,
    /// `None` if it cannot be read.
    pub spec: Option<TenantRecordSpec>,
}

pub struct Records {
    /// This cluster's name.
    own: String,
    /// After this long without a change, a record's cluster is silent.
    silence: Duration,
    /// By tenant and cluster.
    entries: BTreeMap<String, BTreeMap<String, Entry>>,
    has_listed: bool,
}

impl Records {
    /// None yet, for clusters that write theirs once in each `interval`.
    pub fn new(own: String, interval: Duration) -> Self {
        Self { own, silence: LEAST_SILENCE.max(4 * interval), entries: BTreeMap::new(), has_listed: false }
    }

    /// The tenants of which this cluster has a record.
    pub fn own_tenants(&self) -> impl Iterator<Item = &String> {
        self.entries.keys().filter(|tenant| self.own_entry(tenant).is_some())
    }

    /// Lists them all.
    pub async fn read(&mut self, client: &kube::Client) -> anyhow::Result<()> {
        let listed = list(&Api::<DeserializeGuard<TenantRecord>>::all(client.clone()), "", Some).await?;
        let mut earlier = std::mem::take(&mut self.entries);
        for record in listed {
            let (tenant, cluster, version) =
                (record.name_any(), record.namespace().unwrap_or_default(), record.resource_version());
            let same = earlier.get_mut(&tenant).and_then(|it| it.remove(&cluster)).filter(|it| it.version == version);
            let fresh = || Entry {
                version,
                since: Instant::now(),
                is_inherited: !self.has_listed,
                spec: record.0.ok().map(|it| it.spec),
            };
            self.entries.entry(tenant).or_default().insert(cluster, same.unwrap_or_else(fresh));
        }
        self.has_listed = true;
        Ok(())
    }

    /// This cluster's own record of a tenant.
    pub fn own_entry(&self, tenant: &str) -> Option<&Entry> {
        self.entries.get(tenant)?.get(&self.own)
    }

    fn is_silent(&self, entry: &Entry) -> bool {
        entry.since.elapsed() > self.silence
    }

    /// The others' records, and what is amiss with them. A record counts even if its cluster is not listed.
    pub fn others(&self, tenant: &str, rules: &TenantRules) -> (Others, Result<(), (&'static str, String)>) {
        let (own, listed, none) = (&self.own, &rules.clusters[..], BTreeMap::new());
        let entries = self.entries.get(tenant).unwrap_or(&none);
        let mut unknown: Vec<&str> =
            listed.iter().filter(|it| *it != own && !entries.contains_key(*it)).map(String::as_str).collect();
        let (mut others, mut silent, mut left, mut differ) = (Others::default(), Vec::new(), Vec::new(), Vec::new());
        for (cluster, entry) in entries.iter().filter(|(cluster, _)| *cluster != own) {
            match &entry.spec {
                None => unknown.push(cluster),
                Some(spec) if spec.has_left => left.extend(listed.contains(cluster).then_some(cluster.as_str())),
                // Other clusters have a tenant of the same name.
                Some(spec) if !listed.contains(cluster) && spec.clusters.iter().all(|it| !listed.contains(it)) => {}
                Some(spec) if self.is_silent(entry) || entry.is_inherited || spec.is_frozen => {
                    others.silent = others.silent + spec.record().held;
                    silent.extend((self.is_silent(entry) || spec.is_frozen).then_some(cluster.as_str()));
                }
                Some(spec) => {
                    differ.extend(
                        (spec.clusters != listed || spec.record().bought != rules.bought).then_some(cluster.as_str()),
                    );
                    others.live.push(spec.record());
                    others.ahead += usize::from(cluster < own);
                }
            }
        }
        others.has_gap = !unknown.is_empty() || !listed.contains(own);
        let fault = |reason, clusters: &[&str], what| Err((reason, format!("{}: {what}", clusters.join(", "))));
        let contact = if !listed.contains(own) {
            fault("NotListed", &[own], "this cluster takes nothing more, because spec.clusters does not name it.")
        } else if !unknown.is_empty() {
            fault(
                "ClusterUnknown",
                &unknown,
                "no readable record in the hub. Until there is one, no cluster takes more.",
            )
        } else if !silent.is_empty() {
            fault(
                "ClusterSilent",
                &silent,
                "silent or unable to trade, and keeping what it has until it returns or is retired.",
            )
        } else if !left.is_empty() {
            fault(
                "ClusterLeft",
                &left,
                "listed, but only observes or does not share the tenant, so its pods are not counted.",
            )
        } else if !differ.is_empty() {
            fault("SpecsDiffer", &differ, "its copy lists other clusters or amounts. The least amounts count.")
        } else {
            Ok(())
        };
        (others, contact)
    }

    /// What each cluster says of a tenant.
    pub fn figures(&self, tenant: &str, bought: Amounts) -> BTreeMap<String, ClusterFigures> {
        let resource = bought.bound(Resource::CpuLimit).map_or(Resource::CpuReservation, |_| Resource::CpuLimit);
        let figures = |(cluster, entry): (&String, &Entry)| {
            let spec = entry.spec.as_ref().filter(|it| !it.has_left)?;
            let (bought, is_silent) = (spec.record().held[resource], self.is_silent(entry));
            Some((
                cluster.clone(),
                ClusterFigures { bought, is_silent, figures: spec.figures(), core_hours: spec.core_hours },
            ))
        };
        self.entries.get(tenant).into_iter().flatten().filter_map(figures).collect()
    }
}

//! `TenantCapacity`. The tenant `acme` has the namespace `shop`.

mod admission;
mod clusters;
mod sharing;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_e2e::eventually;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::lab::{Lab, container, merged, pod};

fn tenant(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"namespaceSelector": {"matchLabels": {"tenant": "acme"}}}), spec);
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "TenantCapacity", "metadata": {"name": name}, "spec": spec})
}

/// A pod of the shop that requests this much and has no limit.
fn member(name: &str, request: &str) -> Value {
    let changes =
        json!({"metadata": {"namespace": "shop"}, "spec": {"containers": [container("app", Some(request), None)]}});
    merged(pod(name, None), changes)
}

impl Lab {
    async fn open_shop(&mut self) -> Result<()> {
        self.start_scheduler()?;
        self.kubectl("create namespace shop").await?;
        self.kubectl("label namespace shop tenant=acme").await?;
        self.plane.await_namespace("shop").await
    }

    async fn buy(&self, spec: Value) -> Result<()> {
        self.plane.apply(tenant("acme", spec)).await?;
        self.await_reason("acme", "Enforcing").await
    }

    async fn await_reason(&self, tenant: &str, reason: &str) -> Result<()> {
        self.await_output(&format!("get tenant {tenant} -o jsonpath={{..reason}}"), reason).await.map(drop)
    }

    /// Says how many millicores some pods want. The others want none.
    fn want<const N: usize>(&self, demands: [(&'static str, f64); N]) {
        let demands = BTreeMap::from(demands);
        self.nodes.set_demand(move |pod| demands.get(pod.name.as_str()).copied().unwrap_or(0.0));
    }

    /// Waits until these pods run with limits that are near these. Damping lets a pod, and a cluster, keep a little more.
    async fn await_limits<const N: usize>(&self, expected: [(&str, u32); N]) -> Result<()> {
        let limits = self.nodes.limits_in("shop");
        eventually(30, async || {
            let limits = limits();
            let is_near = |(name, amount): (&str, u32)| {
                limits
                    .get(name)
                    .copied()
                    .flatten()
                    .is_some_and(|limit| limit.0.abs_diff(amount) <= (amount / 10).max(200))
            };
            ensure!(expected.into_iter().all(is_near), "{limits:?} are not {expected:?}");
            Ok(())
        })
        .await
    }
}

/// The most that the limits of the shop's running pods have added up to. A pod without one counts as vast.
struct HighWater(Arc<AtomicU32>, #[expect(dead_code, reason = "it samples until it is dropped")] JoinSet<()>);

impl HighWater {
    fn of(labs: &[&Lab]) -> Self {
        let readers: Vec<_> = labs.iter().map(|lab| lab.nodes.limits_in("shop")).collect();
        let (most, mut sampler) = (Arc::new(AtomicU32::new(0)), JoinSet::new());
        let mark = most.clone();
        sampler.spawn(async move {
            loop {
                let limits = readers.iter().flat_map(|read| read().into_values());
                mark.fetch_max(limits.map(|limit| limit.map_or(1_000_000, |it| it.0)).sum(), Ordering::Relaxed);
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        });
        Self(most, sampler)
    }

    fn get(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

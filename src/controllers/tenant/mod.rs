//! The `TenantCapacity` controller.
//!
//! This file keeps each pool's plan current, which the resizer and the extender carry out. `adoption` takes over pods
//! that were already running, `hub` trades with other clusters, and `status` reports.

mod adoption;
mod hub;
mod meters;
mod records;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use hub::Hub;
use parking_lot::Mutex;

use crate::api::tenant::CoreHours;
use crate::cluster::{Cluster, State};
use crate::engine::tenancy::Figures;
use crate::policy::tenancy::Amounts;
use crate::telemetry::ClusterFigures;
use crate::telemetry::Task;
use crate::units::Timestamp;

const TICK: Duration = Duration::from_millis(250);
/// Planning holds up the extender, so a tenant waits this many times as long as its last plan took.
const REST: u32 = 50;

/// What the reports and the hub have to tell each other of a tenant.
#[derive(Debug, Clone, Default)]
struct Notes {
    figures: Figures,
    core_hours: CoreHours,
    clusters: BTreeMap<String, ClusterFigures>,
    /// What stands in the way of sharing it, as a reason and a message; `None` before the first attempt.
    contact: Option<Result<(), (&'static str, String)>>,
}

/// By tenant.
type Board = Mutex<BTreeMap<String, Notes>>;

/// Runs for ever. `interval` is how often kubelets are read.
pub async fn run(cluster: Arc<Cluster>, hub: Option<Hub>, interval: Duration) {
    let board = Board::default();
    tokio::join!(
        keep_planning(&cluster, interval),
        adoption::run(&cluster, interval),
        hub::run(&cluster, hub, &board, interval),
        status::run(&cluster, &board, interval),
    );
}

/// When and on what a tenant was last planned.
struct Planned {
    at: Instant,
    took: Duration,
    revision: u64,
    budget: Amounts,
}

async fn keep_planning(cluster: &Cluster, interval: Duration) {
    let mut plans = BTreeMap::<String, Planned>::new();
    loop {
        let names: Vec<String> = cluster.state().tenants.all.keys().cloned().collect();
        plans.retain(|name, _| names.binary_search(name).is_ok());
        for name in names {
            let (state, started, last) = (&mut *cluster.state(), Instant::now(), plans.get(&name));
            let Some(pool) = state.tenants.all.get(&name).map(|tenant| &tenant.pool) else { continue };
            let (revision, budget, is_revised) =
                (state.revision, pool.budget, last.is_none_or(|it| it.revision != state.revision));
            let is_due = last.is_none_or(|last| {
                let has_news = pool.has_news() || is_revised || last.budget != budget || last.at.elapsed() >= interval;
                has_news && last.at.elapsed() >= interval.min(REST * last.took)
            });
            if is_due {
                let _timer = cluster.metrics.time(Task::Tenant);
                let revised: Vec<String> = pool.uids().filter(|_| is_revised).cloned().collect();
                revised.iter().for_each(|uid| state.seat(uid));
                plan(state, &name, cluster.clock.now());
                plans.insert(name.clone(), Planned { at: Instant::now(), took: started.elapsed(), revision, budget });
            }
            // Room appears as kubelets confirm resizes, which changes no plan.
            state.tenants.all.get_mut(&name).into_iter().for_each(|it| it.pool.release(cluster.clock.now()));
        }
        tokio::time::sleep(TICK.min(interval)).await;
    }
}

fn plan(state: &mut State, name: &str, now: Timestamp) {
    state.tenants.all.get_mut(name).into_iter().for_each(|tenant| tenant.pool.forget_ended(now));
    let Some(reaches) = state.tenants.all.get(name).map(|tenant| state.reaches(&tenant.pool)) else { return };
    let State { tenants, pods, .. } = state;
    let Some(pool) = tenants.all.get_mut(name).map(|tenant| &mut tenant.pool) else { return };
    pool.plan(&reaches, now, |uid| tenants.touched_nodes.extend(pods.get(uid).and_then(|pod| pod.node.clone())));
}

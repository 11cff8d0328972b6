//! Each tenant's status and metrics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::{Api, Resource as _};

use super::meters::Meters;
use super::{Board, Notes};
use crate::api::Mode;
use crate::api::tenant::{ClusterStatus, NamespaceStatus, TenantCapacity, TenantStatus};
use crate::cluster::admission::Hold;
use crate::cluster::tenants::Tenant;
use crate::cluster::{Cluster, State};
use crate::controllers::conditions::{self, Finding};
use crate::engine::tenancy::Report;
use crate::policy::tenancy::Resource;
use crate::telemetry::TenantFigures;
use crate::units::{Millicores, binary_bytes};

/// Figures never stand still, so unless something else has changed they are written once in this many readings.
const READINGS_PER_WRITE: u32 = 4;
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(cluster: &Cluster, board: &Board, interval: Duration) {
    let api: Api<TenantCapacity> = Api::all(cluster.client.clone());
    let mut books = BTreeMap::<String, (Meters, Instant)>::new();
    loop {
        let names: Vec<String> = cluster.state().tenants.all.keys().cloned().collect();
        let exists = |name: &String| names.binary_search(name).is_ok();
        books.retain(|name, _| exists(name));
        board.lock().retain(|name, _| exists(name));
        cluster.metrics.tenants.lock().retain(|name, _| exists(name));
        for name in &names {
            let Some((tenant, status, due)) = review(cluster, board, name, &mut books) else { continue };
            let earlier = tenant.status.clone().unwrap_or_default();
            let is_urgent =
                (&earlier.conditions, earlier.waiting_pods > 0) != (&status.conditions, status.waiting_pods > 0);
            if earlier == status || !(is_urgent || Instant::now() >= *due) {
                continue;
            }
            *due = Instant::now() + READINGS_PER_WRITE * interval;
            let change = [&earlier.conditions[..], &status.conditions];
            if let Err(error) = conditions::write(cluster, &api, &tenant.object_ref(&()), &status, change).await {
                tracing::warn!(tenant = name, "cannot write the status: {error:#}");
            }
        }
        tokio::time::sleep(interval.min(LONGEST_INTERVAL)).await;
    }
}

/// Brings a tenant's meters and metrics up to date. Returns it, the status that it should have, and when that is due.
fn review<'a>(
    cluster: &Cluster,
    board: &Board,
    name: &String,
    books: &'a mut BTreeMap<String, (Meters, Instant)>,
) -> Option<(TenantCapacity, TenantStatus, &'a mut Instant)> {
    let (notes, state, now) =
        (board.lock().get(name).cloned().unwrap_or_default(), cluster.state(), cluster.clock.now());
    let tenant = state.tenants.all.get(name)?;
    let (object, report) = (tenant.object.clone(), tenant.pool.report(now));
    let mut findings = vec![
        readiness(tenant, Hold::of(&state, cluster.routing, now)),
        exclusiveness(&state, name),
        containment(tenant, &report),
        freshness(&report),
    ];
    findings.extend(tenant.shared().map(|_| contact(&notes)));
    let bought = tenant.rules.as_ref().map(|rules| rules.bought).unwrap_or_default();
    let clusters = if tenant.shared().is_some() { notes.clusters } else { BTreeMap::new() };
    let is_enforced = tenant.enforced().is_some();
    drop(state);

    books.retain(|own, (meters, _)| own != name || meters.uid == object.metadata.uid);
    let (meters, due) = books.entry(name.clone()).or_insert_with(|| (Meters::resume(&object), Instant::now()));
    meters.advance(&report.namespaces, is_enforced);
    {
        let mut board = board.lock();
        let notes = board.entry(name.clone()).or_default();
        (notes.figures, notes.core_hours) = (meters.figures(), meters.total);
    }
    let troubles = findings.iter().filter(|it| !it.holds).map(|it| it.type_.to_owned()).collect();
    let (memory, waiting, namespaces) = (report.memory, report.waiting, meters.of_this_term());
    let figures = TenantFigures { bought, memory, waiting, troubles, namespaces, clusters };
    let status = status(&object, &report, meters, &figures, findings);
    cluster.metrics.tenants.lock().insert(name.clone(), figures);
    Some((object, status, due))
}

fn status(
    object: &TenantCapacity,
    report: &Report,
    meters: &Meters,
    figures: &TenantFigures,
    findings: Vec<Finding>,
) -> TenantStatus {
    let earlier = object.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let namespaces = meters.namespaces.iter().map(|(name, (figures, hours))| NamespaceStatus {
        name: name.clone(),
        cpu: (*figures).into(),
        core_hours: hours.rounded(),
    });
    let clusters = figures.clusters.iter().map(|(name, record)| ClusterStatus {
        name: name.clone(),
        bought: Millicores::saturating(record.bought).to_string(),
        silent: record.is_silent,
        cpu: record.figures.into(),
        core_hours: record.core_hours,
    });
    TenantStatus {
        pods: report.pods as i64,
        fixed_pods: report.fixed as i64,
        waiting_pods: report.waiting as i64,
        cpu: meters.figures().into(),
        memory: binary_bytes(report.memory),
        core_hours: meters.total.rounded(),
        namespaces: namespaces.collect(),
        clusters: clusters.collect(),
        conditions: findings
            .into_iter()
            .map(|it| conditions::updated(earlier, object.metadata.generation, it))
            .collect(),
    }
}

fn finding(type_: &'static str, (holds, reason, message): (bool, &'static str, String)) -> Finding {
    Finding { type_, holds, reason, message }
}

fn readiness(tenant: &Tenant, hold: Option<Hold>) -> Finding {
    let verdict = match (&tenant.fault, hold) {
        (Some(fault), _) => (false, "Invalid", format!("{fault}. Any earlier spec stays in force.")),
        _ if tenant.object.spec.mode == Mode::Observe => {
            (true, "Observing", "Pods run as written. The status shows what they would get.".into())
        }
        (_, Some(hold)) => (false, hold.reason(), format!("New pods run as written, because {hold}.")),
        _ if !tenant.is_hooked => (
            false,
            "Registering",
            "New pods are not yet sent to the webhook. If this lasts, run `plimsoll doctor`.".into(),
        ),
        _ => (true, "Enforcing", "New pods wait for the tenant's capacity, and running ones share it.".into()),
    };
    finding("Ready", verdict)
}

fn exclusiveness(state: &State, name: &String) -> Finding {
    let overlaps = state.tenants.overlaps(name);
    let describe = |(namespace, tenants): (&&String, &&[String])| {
        format!("{namespace} is charged to {} alone, not to {}", tenants[0], tenants[1..].join(" or "))
    };
    let verdict = match overlaps.len() {
        0 => (true, "NoOverlap", "No other tenant selects its namespaces.".into()),
        count => {
            let examples = overlaps.iter().take(3).map(describe).collect::<Vec<_>>().join("; ");
            (false, "Overlap", format!("{count} namespace(s) are selected by another tenant too: {examples}."))
        }
    };
    finding("Exclusive", verdict)
}

fn containment(tenant: &Tenant, report: &Report) -> Finding {
    let pool = &tenant.pool;
    let verdict = match pool.committed().first_above(pool.budget) {
        Some(resource) => {
            let message = format!(
                "Its pods need more than this cluster has of its {}, even at their least. None is evicted, and new \
                 ones that need any wait.",
                resource.field()
            );
            (false, "Overdrawn", message)
        }
        None if report.unlimited > 0 && pool.budget.bound(Resource::CpuLimit).is_some() => {
            let message = format!(
                "{} pod(s) have no CPU limit, and cannot be given one as they run. The others get what those leave. \
                 Write a limit or a request for them.",
                report.unlimited
            );
            (false, "UnlimitedPods", message)
        }
        None => (true, "Covered", "What was bought covers every pod.".into()),
    };
    finding("WithinCapacity", verdict)
}

fn freshness(report: &Report) -> Finding {
    let verdict = match report.unread {
        0 => (true, "KubeletsReporting", "Every running pod has fresh usage data.".into()),
        pods => (
            false,
            "StalePods",
            format!("{pods} pod(s) have no fresh usage data, and count as wanting what they have."),
        ),
    };
    finding("UsageFresh", verdict)
}

fn contact(notes: &Notes) -> Finding {
    let verdict = match notes.contact.clone() {
        Some(Ok(())) => (true, "Sharing", "Every cluster's record is being kept up to date.".into()),
        Some(Err((reason, message))) => (false, reason, message),
        None => (false, "Connecting", "The hub has yet to be read.".into()),
    };
    finding("InTouch", verdict)
}

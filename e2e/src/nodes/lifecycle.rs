//! What the control plane expects of a kubelet: a Lease, pods that start and resize, and deletions that finish.

use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use plimsoll::api::resize::{self, Setback};
use plimsoll::api::{PodSummary, has_finished};
use serde_json::json;

use super::{Machine, Resizing, Shared, SimulatedPod};

pub(super) async fn renew_leases(client: kube::Client, fleet: Shared) {
    let leases: Api<Lease> = Api::namespaced(client, "kube-node-lease");
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let names: Vec<String> = fleet.lock().machines.keys().cloned().collect();
        for name in names {
            let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec});
            if let Err(error) = leases.patch(&name, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await {
                eprintln!("{name} cannot renew its Lease: {error}");
            }
        }
    }
}

pub(super) async fn run_pods(client: kube::Client, fleet: Shared, host: IpAddr) {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let events = watcher::watcher(Api::<Pod>::all(client.clone()), bound).default_backoff();
    let to_act_on = events.filter_map(|event| {
        std::future::ready(match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                set_running(&fleet, &pod, pod.metadata.deletion_timestamp.is_none()).map(|habits| (pod, habits))
            }
            Ok(Event::Delete(pod)) => set_running(&fleet, &pod, false).and(None),
            _ => None,
        })
    });
    let client = &client;
    let keep_trying = |(pod, habits): (Pod, _)| async move {
        // A pod that has changed or gone comes back through the watch. After an outage, nothing would bring it back.
        let is_refusal =
            |error: &kube::Error| matches!(error, kube::Error::Api(it) if [404, 409, 422].contains(&it.code));
        while act(client, &pod, habits, host).await.is_err_and(|error| !is_refusal(&error)) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    to_act_on.for_each_concurrent(64, keep_trying).await;
}

/// Returns how long its node takes to start a pod, and how it resizes; `None` if that is not a simulated one.
fn set_running(fleet: &Shared, pod: &Pod, running: bool) -> Option<(Duration, Resizing)> {
    let (PodSummary { namespace, name, node, started, .. }, uid) = (PodSummary::of(pod), pod.uid()?);
    let limit = resize::applied(pod).limit();
    let mut fleet = fleet.lock();
    let Machine { pods, startup, resizing, .. } = fleet.machines.get_mut(node?.as_str())?;
    let used = pods.remove(&uid).map(|(_, used)| used).unwrap_or_default();
    if running && !has_finished(pod) {
        let (namespace, name) = (namespace.to_string(), name.to_string());
        let app = pod.labels().get("app").cloned().unwrap_or_default();
        pods.insert(uid, (SimulatedPod { namespace, name, app, limit, is_ready: started.is_some() }, used));
    }
    Some((*startup, *resizing))
}

async fn act(
    client: &kube::Client,
    pod: &Pod,
    (startup, resizing): (Duration, Resizing),
    host: IpAddr,
) -> kube::Result<()> {
    let pods: Api<Pod> = Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    if pod.metadata.deletion_timestamp.is_some() {
        let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
        pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(this_pod)).await?;
    } else if pod.status.as_ref().is_none_or(|status| status.start_time.is_none()) {
        tokio::time::sleep(startup).await;
        let now = jiff::Timestamp::now().to_string();
        let status = |container: &k8s_openapi::api::core::v1::Container| {
            json!({
                "name": container.name, "image": container.image, "imageID": "", "ready": true, "started": true,
                "restartCount": 0, "state": {"running": {"startedAt": now}}, "resources": container.resources,
            })
        };
        let containers: Vec<_> = pod.spec.iter().flat_map(|spec| &spec.containers).map(status).collect();
        let conditions = ["Initialized", "ContainersReady", "Ready"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
        let status = json!({
            "phase": "Running", "startTime": now, "podIP": host, "podIPs": [{"ip": host}],
            "conditions": conditions, "containerStatuses": containers,
        });
        pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(json!({"status": status})))
            .await?;
    } else if let Some(status) = resized(pod, resizing) {
        let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
        pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

/// The status that answers a change to a pod's resources, if it needs one.
fn resized(pod: &Pod, resizing: Resizing) -> Option<serde_json::Value> {
    let mut status = pod.status.clone()?;
    let conditions = status.conditions.get_or_insert_default();
    conditions.retain(|condition| !condition.type_.starts_with("PodResize"));
    match resizing {
        _ if resize::asked(pod) == resize::applied(pod) => {}
        Resizing::Applies => {
            let statuses = status.container_statuses.iter_mut().flatten();
            statuses
                .zip(&pod.spec.as_ref()?.containers)
                .for_each(|(status, it)| status.resources.clone_from(&it.resources));
        }
        Resizing::Answers(reason) if Setback::of(pod).is_none() => {
            let kind = if reason == "Error" { "PodResizeInProgress" } else { "PodResizePending" };
            conditions.push(serde_json::from_value(json!({"type": kind, "status": "True", "reason": reason})).ok()?);
        }
        _ => return None,
    }
    (Some(&status) != pod.status.as_ref()).then(|| json!(status))
}

//! Binding: the check that counts, because the next pod's filter call can arrive before this pod is bound.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::{Binding, ObjectReference, Pod};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::wire::{BindCall, BindReply, Failure};
use super::{Extender, holding, showing};
use crate::api::{BIND_PATH, PLACED_ANNOTATION, PodSummary, Sizes};
use crate::cluster::{State, pod_reference};
use crate::engine::tenancy::Wait;
use crate::engine::{Assessment, PodId, ReserveError};
use crate::policy::tenancy::Resource;
use crate::units::{Millicores, Timestamp};

/// How long to wait for the watch to report a pod that the scheduler has already seen.
const WATCH_PATIENCE: Duration = Duration::from_millis(400);
/// The scheduler gives up after a second and hands the pod's room to others, so no binding may be sent later.
pub const DEADLINE: Duration = Duration::from_millis(900);

/// The room that a pod has been given.
struct Reserved {
    pod: PodId,
    assessment: Assessment,
    /// The limit that its tenant lets it start with, if that is not the one it has.
    first_limit: Option<Millicores>,
}

/// Why it has been given none.
#[derive(Debug, thiserror::Error)]
enum Denial {
    #[error(transparent)]
    Node(#[from] ReserveError),
    #[error("{}", holding::reason(*.0))]
    Tenant(Wait),
}

impl Extender {
    pub(super) async fn bind(self: Arc<Self>, call: BindCall) -> Result<BindReply, Failure> {
        let timed_out = |_| ("InDoubt", Err("the API server did not answer in time".to_owned()));
        let (outcome, result) =
            tokio::time::timeout(DEADLINE, self.reserve_and_bind(&call)).await.unwrap_or_else(timed_out);
        self.cluster.metrics.binds.with_label_values(&[outcome]).inc();
        let is_ours = matches!(outcome, "InDoubt" | "Unknown");
        let worded = |why| if is_ours { format!("Plimsoll's {BIND_PATH}: {why}") } else { why };
        result.map(|()| BindReply {}).map_err(worded).map_err(Failure::Declined)
    }

    async fn reserve_and_bind(&self, call: &BindCall) -> (&'static str, Result<(), String>) {
        let is_settled = |result: &Result<_, _>| {
            !matches!(
                result,
                Err(Denial::Node(ReserveError::UnknownPod | ReserveError::Contested) | Denial::Tenant(Wait::Room))
            )
        };
        let (about, has_waited) = (
            pod_reference(&call.pod_namespace, &call.pod_name, &call.pod_uid),
            self.waiting.note_binding(&call.pod_uid),
        );
        let asked = self.cluster.clock.now();
        let reserved = self
            .cluster
            .once_caught_up(WATCH_PATIENCE, |state| reserve(state, call, asked, self.cluster.clock.now()), is_settled)
            .await;
        let Reserved { pod, assessment, first_limit } = match reserved {
            Ok(reserved) => reserved,
            Err(error @ Denial::Node(ReserveError::UnknownPod)) => return ("Unknown", Err(error.to_string())),
            Err(error) => return ("Refused", Err(error.to_string())),
        };
        // It may have been raised for a node autoscaler to see, and no kubelet must get it at that size.
        let is_raised = self.cluster.state().pods.get(call.pod_uid.as_str()).is_some_and(|pod| pod.was_raised());
        let proper = |pod: &PodSummary, sizes: &Sizes| match first_limit {
            Some(limit) => self.cluster.state().at_first_limit(pod, limit),
            None => Some(sizes.as_admitted()),
        };
        let needs_size = has_waited || is_raised || first_limit.is_some();
        let resizing = needs_size.then(|| showing::resize_waiting(&self.cluster, &about, proper));
        let version = match OptionFuture::from(resizing).await {
            Some(Err(error)) => {
                self.cluster.state().engine.release(pod);
                return ("Failed", Err(format!("the pod cannot be given its proper size: {error}")));
            }
            proper => proper.and_then(|proper| proper.ok()?.metadata.resource_version),
        };
        if !self.cluster.leadership.is_leading() {
            self.cluster.state().engine.release(pod);
            return ("Refused", Err("this replica of Plimsoll has stopped leading".to_owned()));
        }
        let risk = format!("{:.2}%", 100.0 * assessment.risk);
        match self.create_binding(call, &risk, version).await {
            Ok(_) => {
                {
                    let engine = &mut self.cluster.state().engine;
                    engine.confirm(pod);
                    // Its pods must not seem to fit on the nodes that have just refused this one.
                    engine.note_crowding(Option::as_slice(&engine.node_id(&call.node).filter(|_| has_waited)));
                }
                let note = format!(
                    "Placed on {} at an overload risk of {risk}; its budget is {}",
                    call.node, assessment.budget
                );
                if self.announcements.lock().take(self.cluster.clock.now()) {
                    self.cluster.announcer.once(about, "Packed", &note);
                }
                ("Bound", Ok(()))
            }
            Err(kube::Error::Api(status))
                if (400..500).contains(&status.code) && !status.message.contains("already assigned") =>
            {
                self.cluster.state().engine.release(pod);
                ("Failed", Err(status.message))
            }
            // The binding may have been stored. The room stays reserved until the watch says so, or it expires.
            Err(error) => ("InDoubt", Err(error.to_string())),
        }
    }

    async fn create_binding(
        &self,
        call: &BindCall,
        risk: &str,
        resource_version: Option<String>,
    ) -> kube::Result<serde::de::IgnoredAny> {
        let binding = Binding {
            metadata: ObjectMeta {
                name: Some(call.pod_name.clone()),
                uid: Some(call.pod_uid.clone()),
                resource_version,
                // The API server copies it to the pod.
                annotations: Some([(PLACED_ANNOTATION.to_owned(), risk.to_owned())].into()),
                ..ObjectMeta::default()
            },
            target: ObjectReference {
                kind: Some("Node".into()),
                name: Some(call.node.clone()),
                ..ObjectReference::default()
            },
        };
        let pods: Api<Pod> = Api::namespaced(self.cluster.client.clone(), &call.pod_namespace);
        pods.create_subresource("binding", &call.pod_name, &PostParams::default(), &binding).await
    }
}

fn reserve(state: &mut State, call: &BindCall, asked: Timestamp, now: Timestamp) -> Result<Reserved, Denial> {
    // A pod that did not opt in is not ours to bind, whoever asks.
    let named = state.pods.get(call.pod_uid.as_str()).filter(|pod| pod.routed && pod.name == call.pod_name);
    let known = named.filter(|pod| pod.namespace == call.pod_namespace).and(state.engine.pod_id(&call.pod_uid));
    let (pod, node) = (known.ok_or(ReserveError::UnknownPod)?, state.engine.node_id(&call.node).unwrap_or_default());
    // The scheduler knows nothing of a resize under way, or of what another scheduler is about to bind.
    let is_new = !state.engine.is_reserved(pod) && named.is_some_and(|pod| pod.node.is_none());
    let room = state.traffic.room_to_bind(&call.node, state.engine.unrequested(node), asked, now);
    if is_new
        && state.engine.allocatable(node).0 > 0
        && state.engine.pod_facts(pod).is_some_and(|facts| facts.request > room)
    {
        return Err(ReserveError::Contested.into());
    }
    let limit = holding::admit(state, &call.pod_namespace, &call.pod_uid, now).map_err(Denial::Tenant)?;
    let assessment = state.engine.reserve(pod, node)?;
    let first_limit = limit.zip(state.tenants.pool_of(&call.pod_namespace)).and_then(|(limit, pool)| {
        pool.claim(&call.pod_uid, limit, now);
        pool.budget.bound(Resource::CpuLimit).and(pool.member(&call.pod_uid)?.ceiling).and(Some(limit))
    });
    Ok(Reserved { pod, assessment, first_limit })
}

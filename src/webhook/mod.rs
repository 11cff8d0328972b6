//! The mutating webhook, which sizes pods that opt in and routes them to the extender.
//!
//! It never refuses a pod: whatever goes wrong, the pod runs as its author wrote it.

mod certificates;
pub mod registration;
pub mod reviews;
pub mod tenants;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Json, Response};
use axum::routing::post;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use registration::Credentials;
use serde_json::json;

use crate::api::{Mode, NO_CLASS, PodSummary, SHARES_KEY, mutation};
use crate::cluster::Cluster;
use crate::cluster::admission::{Hold, Skip, Verdict, decide};

/// The API server takes objects of up to 3 MiB.
pub const MOST_BODY_BYTES: usize = 4 << 20;
/// How long to wait for the watches to report a class, namespace or owner that was made just before its pod.
const WATCH_PATIENCE: Duration = Duration::from_millis(500);

struct Webhook {
    cluster: Arc<Cluster>,
}

/// The webhook's one route. It must be [`guarded`].
pub fn router(cluster: Arc<Cluster>) -> Router {
    Router::new()
        .route("/mutate/{token}", post(answer))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .with_state(Arc::new(Webhook { cluster }))
}

/// These routes, only for a caller who has the token that is in their path. Nothing of another's body is read.
pub fn guarded(routes: Router, credentials: Arc<Credentials>) -> Router {
    let check =
        async |State(credentials): State<Arc<Credentials>>, Path(token): Path<String>, call: Request, next: Next| {
            if credentials.accepts(&token) { next.run(call).await } else { StatusCode::NOT_FOUND.into_response() }
        };
    routes.route_layer(from_fn_with_state(credentials, check))
}

async fn answer(State(webhook): State<Arc<Webhook>>, call: Request) -> Response {
    let _timer = webhook.cluster.metrics.calls.with_label_values(&["admit"]).start_timer();
    let request = match Json::<AdmissionReview<Pod>>::from_request(call, &()).await {
        Ok(Json(AdmissionReview { request: Some(request), types, .. })) => AdmissionRequest { types, ..request },
        Ok(_) => return (StatusCode::BAD_REQUEST, "missing field `request`").into_response(),
        Err(rejection) => return rejection.into_response(),
    };
    match webhook.review(&request).await {
        Ok(response) => reply(response),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// kube would send the patch as an array of numbers, which is three times as long and slow for the API server to read.
fn reply(mut response: AdmissionResponse) -> Response {
    let patch = response.patch.take().map(ByteString);
    let mut review = json!(response.into_review());
    if let Some(patch) = patch {
        review["response"]["patch"] = json!(patch);
    }
    Json(review).into_response()
}

impl Webhook {
    async fn review(&self, request: &AdmissionRequest<Pod>) -> anyhow::Result<AdmissionResponse> {
        let mut response = AdmissionResponse::from(request);
        let creates_pod = request.operation == Operation::Create && request.sub_resource.is_none();
        let Some(received) = request.object.as_ref().filter(|_| creates_pod) else { return Ok(response) };
        if !self.cluster.state().is_synced() {
            response.warnings = Some(vec!["Plimsoll is still starting, so the pod runs as written".to_owned()]);
            return Ok(response);
        }

        // A second invocation, or a copy of a running pod, starts again from what the author wrote.
        let mut pod = received.clone();
        mutation::undo(&mut pod);
        let summary =
            PodSummary { namespace: request.namespace.clone().unwrap_or_default().into(), ..PodSummary::of(&pod) };
        let opted_out = summary.class_label.as_deref().is_some_and(|label| ["", NO_CLASS].contains(&label));
        let is_early =
            |skip: &Skip| matches!(skip, Skip::UnknownClass(_) | Skip::NamespaceNotSelected | Skip::UnknownOwner);
        let is_settled = |verdict: &Option<Verdict>| match verdict {
            Some(verdict) => !verdict.outcome.as_ref().err().into_iter().chain(&verdict.passed_over).any(is_early),
            None => opted_out || summary.job.is_some(),
        };
        let routing = self.cluster.routing;
        // So that a class does not decide for a job whose own object has yet to be reported.
        let is_known =
            |state: &mut crate::cluster::State| summary.job.is_none() || state.jobs.object_of(&summary).is_some();
        self.cluster.once_caught_up(WATCH_PATIENCE, is_known, |is_known| *is_known).await;
        let ask = |state: &mut _| decide(state, &summary, routing);
        if let Some(verdict) = self.cluster.once_caught_up(WATCH_PATIENCE, ask, is_settled).await {
            let hold = Hold::of(&self.cluster.state(), routing, self.cluster.clock.now());
            let warnings = [warning(&verdict, hold, &summary), tenant_warning(&verdict, &summary)];
            response.warnings = Some(Vec::from_iter(warnings.into_iter().flatten())).filter(|all| !all.is_empty());
            let is_classless = verdict.class.is_none();
            let outcome = match (verdict.mode, verdict.outcome, hold) {
                (Mode::Observe, ..) => "Observed",
                (_, Ok(sizing), None) => {
                    mutation::apply(&mut pod, verdict.class, sizing, routing)?;
                    verdict.passed_over.iter().for_each(|skip| mutation::note_skip(&mut pod, skip.reason(), skip));
                    "Sized"
                }
                (_, Err(skip), hold) => {
                    let may_change = hold.is_none_or(|hold| hold == Hold::ExtenderUnproven);
                    // A dry run stores nothing, and is how `plimsoll doctor` tries the webhook.
                    if request.dry_run || may_change {
                        mutation::note_skip(&mut pod, skip.reason(), &skip);
                    }
                    if may_change && is_classless && skip.allows_routing() {
                        routing.route(pod.spec.get_or_insert_default());
                    }
                    skip.reason()
                }
                // At its own size the pod is safe with any scheduler, and its binding shows whether that calls us.
                (.., Some(hold @ Hold::ExtenderUnproven)) => {
                    routing.route(pod.spec.get_or_insert_default());
                    mutation::note_skip(&mut pod, hold.reason(), &hold);
                    hold.reason()
                }
                (.., Some(hold)) => {
                    let skip = verdict.passed_over.filter(|_| request.dry_run);
                    skip.iter().for_each(|skip| mutation::note_skip(&mut pod, skip.reason(), skip));
                    hold.reason()
                }
            };
            self.cluster.metrics.admissions.with_label_values(&[outcome]).inc_by((!request.dry_run).into());
        }
        // Both sides pass through the same types, so fields that those do not know are left as they are.
        let patch = json_patch::diff(&serde_json::to_value(received)?, &serde_json::to_value(&pod)?);
        Ok(if patch.is_empty() { response } else { response.with_patch(patch)? })
    }
}

fn warning(verdict: &Verdict, hold: Option<Hold>, pod: &PodSummary) -> Option<String> {
    match (verdict.mode, &verdict.outcome) {
        (Mode::Enforce, Ok(_)) => hold.map(|hold| format!("The pod runs as written, because {hold}")),
        (Mode::Observe, Ok(sizing)) => Some(format!(
            "Plimsoll is only observing: class {} would change the CPU request from {} to {}",
            verdict.class.as_deref().unwrap_or_default(),
            pod.request,
            sizing.cpu.request()
        )),
        (_, Err(skip)) => Some(format!("Plimsoll leaves the pod as written: {skip}")),
    }
}

fn tenant_warning(verdict: &Verdict, pod: &PodSummary) -> Option<String> {
    let of_class = verdict.passed_over.as_ref().filter(|_| verdict.outcome.is_ok());
    let of_class = of_class.map(|skip| format!("Only its tenant sizes the pod: {skip}"));
    pod.holdings.shares.err().map(|error| format!("{SHARES_KEY} {error}, so it counts as normal")).or(of_class)
}

//! The scheduler extender: filter, prioritize, bind and the preemption veto, over HTTP.
//!
//! It trusts its caller and can bind any pod that was routed to it, so it is served only on loopback or with
//! mutual TLS.

pub mod authority;
mod bind;
pub mod configuration;
mod holding;
mod pausing;
mod showing;
mod verbs;
mod waiting;
mod wire;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::{MethodRouter, post};
pub use bind::DEADLINE as BIND_DEADLINE;
use holding::HeldPods;
use parking_lot::Mutex;
use pausing::PausedPods;
use serde::Serialize;
use serde::de::DeserializeOwned;
use waiting::WaitingPods;
use wire::Failure;

use crate::api::{BIND_PATH, FILTER_PATH};
use crate::cluster::Cluster;
use crate::policy::allowance::Allowance;

/// Room for the largest pod, and for the victims on thousands of nodes.
pub const MOST_BODY_BYTES: usize = 16 << 20;

/// The extender's state.
pub struct Extender {
    cluster: Arc<Cluster>,
    waiting: WaitingPods,
    held: HeldPods,
    pausing: PausedPods,
    /// An Event for every binding of a burst would give the API server half as much again to write.
    announcements: Mutex<Allowance<20>>,
}

impl Extender {
    /// An extender with nobody waiting.
    pub fn new(cluster: Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            waiting: WaitingPods::default(),
            held: HeldPods::default(),
            pausing: PausedPods::default(),
            announcements: Mutex::default(),
        })
    }

    /// The four verbs.
    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route(FILTER_PATH, verb("filter", async |this: Arc<Self>, call| this.filter(&call).await))
            .route("/prioritize", verb("prioritize", async |this: Arc<Self>, call| this.prioritize(&call)))
            .route("/preempt", verb("preempt", async |this: Arc<Self>, call| this.preempt(call)))
            .route(BIND_PATH, verb("bind", Self::bind))
            .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
            .with_state(self)
    }

    /// Sends waiting pods back to the scheduler when they would fit, for ever.
    pub async fn nudge_waiting_pods(self: Arc<Self>) {
        tokio::join!(self.waiting.run(&self.cluster), self.held.run(&self.cluster), self.pausing.run(&self.cluster));
    }
}

fn verb<Call, Reply, Answer>(
    name: &'static str,
    answer: impl Fn(Arc<Extender>, Call) -> Answer + Clone + Send + Sync + 'static,
) -> MethodRouter<Arc<Extender>>
where
    Call: DeserializeOwned + Send,
    Reply: Serialize,
    Answer: Future<Output = Result<Reply, Failure>> + Send,
{
    post(move |State(extender): State<Arc<Extender>>, body: Bytes| async move {
        let _timer = extender.cluster.metrics.calls.with_label_values(&[name]).start_timer();
        let call = match wire::parse(&body) {
            Ok(call) => call,
            Err(failure) => return refusal(name, failure),
        };
        answer(extender, call).await.map_or_else(|failure| refusal(name, failure), |reply| Json(reply).into_response())
    })
}

fn refusal(verb: &str, failure: Failure) -> Response {
    // The scheduler shows a message only if it comes with status 200, and only two replies have room for one.
    let (status, message) = match failure {
        Failure::Declined(message) if verb == "filter" => {
            (StatusCode::OK, format!("Plimsoll's {FILTER_PATH}: {message}"))
        }
        Failure::Declined(message) if verb == "bind" => (StatusCode::OK, message),
        Failure::Declined(message) => (StatusCode::SERVICE_UNAVAILABLE, message),
        Failure::Malformed(message) => {
            tracing::warn!(verb, "a bad extender call: {message}");
            (StatusCode::BAD_REQUEST, message)
        }
    };
    (status, Json(serde_json::json!({ "Error": message }))).into_response()
}

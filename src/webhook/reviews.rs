//! Answering `UsageReview`s, with only what the asker's own roles allow.

use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::{json, to_string};

use super::{MOST_BODY_BYTES, reply};
use crate::api::review::{About, UsageReview};
use crate::cluster::{Cluster, is_allowed, promptly};

struct Reviewer {
    cluster: Arc<Cluster>,
}

/// The one route, which must be [guarded](super::guarded). Only the leader knows the answers.
pub fn router(cluster: Arc<Cluster>) -> Router {
    Router::new().route("/review/{token}", post(answer)).with_state(Arc::new(Reviewer { cluster }))
}

async fn answer(State(reviewer): State<Arc<Reviewer>>, call: Request) -> Response {
    let Ok(body) = to_bytes(call.into_body(), MOST_BODY_BYTES).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    let Ok(AdmissionReview { request: Some(request), types, .. }) = serde_json::from_slice(&body) else {
        return (StatusCode::BAD_REQUEST, "this is not an AdmissionReview of a UsageReview").into_response();
    };
    let request = AdmissionRequest { types, ..request };
    let response = AdmissionResponse::from(&request);
    let patched = reviewer.review(&request).await.and_then(|answer| {
        let patch = json!([{"op": "add", "path": "/spec/answer", "value": answer}]);
        Ok(response.clone().with_patch(serde_json::from_value(patch)?)?)
    });
    reply(patched.unwrap_or_else(|error| response.deny(format!("{error:#}"))))
}

impl Reviewer {
    /// Whether a user may get an object, or without a name list such objects.
    async fn may_read(
        &self,
        user: &UserInfo,
        resource: &str,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> anyhow::Result<bool> {
        let resource_attributes = Some(ResourceAttributes {
            verb: Some(if name.is_some() { "get" } else { "list" }.to_owned()),
            resource: Some(resource.to_owned()),
            namespace: namespace.map(str::to_owned),
            name: name.map(str::to_owned),
            ..ResourceAttributes::default()
        });
        let UserInfo { username: user, uid, groups, extra } = user.clone();
        let spec =
            SubjectAccessReviewSpec { user, uid, groups, extra, resource_attributes, non_resource_attributes: None };
        is_allowed(&self.cluster.client, spec).await
    }

    async fn review(&self, request: &AdmissionRequest<UsageReview>) -> anyhow::Result<String> {
        let (asked, user) = (&request.object.as_ref().context("there is no question")?.spec, &request.user_info);
        let named = |name: &'_ Option<String>| {
            name.clone().filter(|it| !it.is_empty()).context("a name or a namespace is missing")
        };
        let (resource, namespace, name) = match asked.about {
            About::Nodes => ("nodes", None, None),
            About::Node => ("nodes", None, Some(named(&asked.name)?)),
            About::Workloads => ("pods", asked.namespace.clone(), None),
            About::Pod => ("pods", Some(named(&asked.namespace)?), Some(named(&asked.name)?)),
        };
        let (namespace, name) = (namespace.as_deref(), name.as_deref());
        let is_name =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) && !text.starts_with('.');
        ensure!(namespace.into_iter().chain(name).all(is_name), "a name has only letters, digits, dashes and dots");
        ensure!(
            self.may_read(user, resource, namespace, name).await?,
            "{} may not {} {resource} {}",
            user.username.as_deref().unwrap_or_default(),
            if name.is_some() { "get" } else { "list" },
            namespace.map_or("at the cluster scope".to_owned(), |namespace| format!("in the namespace {namespace}")),
        );
        let name = name.unwrap_or_default();
        Ok(match asked.about {
            About::Nodes => to_string(&self.cluster.in_turn(|state| state.node_rows()).await)?,
            About::Workloads => {
                to_string(&self.cluster.in_turn(|state| state.workload_rows(namespace, asked.pods.as_deref())).await)?
            }
            About::Node => {
                let sees_pods = self.may_read(user, "pods", None, None).await?;
                let explanation = self.cluster.in_turn(|state| state.explain_node(name, sees_pods)).await;
                to_string(&explanation.with_context(|| format!("there is no node named {name}"))?)?
            }
            About::Pod => {
                let pods: Api<Pod> = Api::namespaced(self.cluster.client.clone(), namespace.unwrap_or_default());
                let (pod, sees_nodes) =
                    tokio::try_join!(promptly(pods.get(name)), self.may_read(user, "nodes", None, None))?;
                to_string(&self.cluster.in_turn(|state| state.explain_pod(&pod, sees_nodes)).await)?
            }
        })
    }
}

//! A simulated kubelet's metrics. Like a real one, it asks the API server who may read them.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use kube::api::PostParams;
use parking_lot::Mutex;
use serde_json::{from_value, json};

use super::{Machine, Shared};

pub(super) struct Authorizer {
    client: kube::Client,
    allowed_tokens: Mutex<HashSet<String>>,
}

impl Authorizer {
    pub fn new(client: kube::Client) -> Arc<Self> {
        Arc::new(Self { client, allowed_tokens: Mutex::default() })
    }

    async fn check(&self, headers: &HeaderMap) -> anyhow::Result<()> {
        let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let token = token.context("no token")?;
        if self.allowed_tokens.lock().contains(token) {
            return Ok(());
        }
        let review: TokenReview = from_value(json!({"spec": {"token": token}}))?;
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        let user = review.status.and_then(|status| status.user).context("an unknown token")?;
        let attributes = json!({"verb": "get", "resource": "nodes", "subresource": "metrics"});
        let spec = json!({"user": user.username, "groups": user.groups, "resourceAttributes": attributes});
        let review: SubjectAccessReview = from_value(json!({"spec": spec}))?;
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        review.status.filter(|status| status.allowed).context("not allowed")?;
        self.allowed_tokens.lock().insert(token.to_owned());
        Ok(())
    }
}

pub(super) fn router(node: String, fleet: Shared, authorizer: Arc<Authorizer>) -> Router {
    let page = move |Path(name): Path<String>, headers: HeaderMap| async move {
        authorizer.check(&headers).await.map_err(|_| StatusCode::FORBIDDEN)?;
        let page = match name.as_str() {
            "resource" => Machine::page,
            "cadvisor" => Machine::cadvisor_page,
            _ => return Err(StatusCode::NOT_FOUND),
        };
        let delay = fleet.lock().machines.get(&node).map(|machine| machine.delay).filter(|delay| !delay.is_zero());
        futures::future::OptionFuture::from(delay.map(tokio::time::sleep)).await;
        fleet.lock().machines.get(&node).and_then(page).ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new().route("/metrics/{name}", get(page))
}

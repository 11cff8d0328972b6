//! Habits for calls to the API server.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::api::{FIELD_MANAGER, NUDGED_ANNOTATION};

const TIMEOUT: Duration = Duration::from_secs(10);
const PAGE: u32 = 500;

/// A connection can die without a word. Watches are renewed more often than this, so it is never silent for longer.
pub fn with_timeouts(mut config: kube::Config) -> kube::Config {
    (config.read_timeout, config.reset_reader_on_write) = (Some(Duration::from_secs(40)), true);
    config
}

/// A call to the API server, which would otherwise wait for minutes.
pub async fn promptly<T>(call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    match tokio::time::timeout(TIMEOUT, call).await {
        Ok(Err(kube::Error::Api(status))) => anyhow::bail!("{}", status.message),
        Ok(outcome) => Ok(outcome?),
        Err(_) => anyhow::bail!("the API server did not answer within {TIMEOUT:?}"),
    }
}

/// Whether someone may do something.
pub async fn is_allowed(client: &kube::Client, spec: SubjectAccessReviewSpec) -> anyhow::Result<bool> {
    let (api, review) = (Api::all(client.clone()), SubjectAccessReview { spec, ..SubjectAccessReview::default() });
    Ok(promptly(api.create(&kube::api::PostParams::default(), &review)).await?.status.is_some_and(|it| it.allowed))
}

/// How Plimsoll patches other people's objects.
pub fn as_plimsoll() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

/// What `keep` makes of each object that a field selector selects, read a page at a time. A missing kind has none.
pub async fn list<K: Clone + DeserializeOwned + Debug, T>(
    api: &Api<K>,
    fields: &str,
    keep: impl FnMut(K) -> Option<T>,
) -> anyhow::Result<Vec<T>> {
    list_with(api, ListParams::default().fields(fields), keep).await
}

/// The same with any selectors.
pub async fn list_with<K: Clone + DeserializeOwned + Debug, T>(
    api: &Api<K>,
    params: ListParams,
    mut keep: impl FnMut(K) -> Option<T>,
) -> anyhow::Result<Vec<T>> {
    let (mut kept, mut params) = (Vec::new(), params.limit(PAGE));
    loop {
        let page = async {
            match api.list(&params).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
                page => page.map(Some),
            }
        };
        let Some(page) = promptly(page).await? else { return Ok(kept) };
        kept.extend(page.items.into_iter().filter_map(&mut keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}

/// Sets an annotation on this very pod.
pub async fn annotate(client: &kube::Client, pod: &ObjectReference, key: &str, value: String) -> anyhow::Result<()> {
    let patch = Patch::Merge(serde_json::json!({"metadata": {"uid": pod.uid, "annotations": {key: value}}}));
    let pods: Api<Pod> = Api::namespaced(client.clone(), pod.namespace.as_deref().unwrap_or_default());
    promptly(pods.patch_metadata(pod.name.as_deref().unwrap_or_default(), &as_plimsoll(), &patch)).await.map(drop)
}

/// Any change to a waiting pod makes the scheduler try it again.
pub async fn nudge(client: &kube::Client, pod: &ObjectReference) -> anyhow::Result<()> {
    annotate(client, pod, NUDGED_ANNOTATION, jiff::Timestamp::now().to_string()).await
}

/// Asks the Eviction API to remove this very pod.
pub async fn evict(client: &kube::Client, pod: &Pod, dry_run: bool) -> kube::Result<IgnoredAny> {
    let (name, preconditions) = (pod.name_any(), Some(Preconditions { uid: pod.uid(), resource_version: None }));
    let options = DeleteParams { dry_run, preconditions, ..DeleteParams::default() };
    let eviction = serde_json::json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
    let pods: Api<Pod> = Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    pods.create_subresource("eviction", &name, &PostParams { dry_run, field_manager: None }, &eviction).await
}

//! One more entry in the webhook's configuration for each tenant, with that tenant's own selector.
//!
//! So a new namespace is covered at once, and no pod outside a tenant ever waits on Plimsoll.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::Api;

use super::registration::rewrite;
use crate::api::INSTALLATION;
use crate::cluster::{Cluster, State, promptly};

const SUFFIX: &str = ".tenant.plimsoll.dev";
const POLL: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// Something may have put the configuration back as it was installed.
const REVIEW: Duration = Duration::from_secs(30);

/// By tenant.
type Selectors = BTreeMap<String, Vec<LabelSelectorRequirement>>;

/// Keeps the entries in step with the tenants, for ever.
pub async fn run(cluster: Arc<Cluster>) {
    let (mut published, mut due) = (None, Instant::now());
    loop {
        let wanted = selectors(&cluster.state());
        if published.as_ref() != Some(&wanted) || Instant::now() >= due {
            let outcome = publish(&cluster, &wanted).await;
            (published, due) = (outcome.is_ok().then_some(wanted), Instant::now() + REVIEW);
            if let Err(error) = outcome {
                tracing::warn!("cannot send tenants' pods to the webhook: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
        }
        // The API servers notice a change a moment later.
        tokio::time::sleep(POLL).await;
        let mut state = cluster.state();
        let current = selectors(&state);
        for (name, tenant) in &mut state.tenants.all {
            tenant.is_hooked = published.as_ref().is_some_and(|published| published.get(name) == current.get(name));
        }
    }
}

fn selectors(state: &State) -> Selectors {
    let (key, operator) = ("kubernetes.io/metadata.name".to_owned(), "NotIn".to_owned());
    let ordinary = [LabelSelectorRequirement { key, operator, values: Some(state.tenants.exempt.to_vec()) }];
    let enforcing = state.tenants.all.iter().filter_map(|(name, tenant)| Some((name, tenant.enforced()?)));
    enforcing.map(|(name, rules)| (name.clone(), [&rules.namespace_requirements[..], &ordinary].concat())).collect()
}

async fn publish(cluster: &Cluster, selectors: &Selectors) -> anyhow::Result<()> {
    let api: Api<MutatingWebhookConfiguration> = Api::all(cluster.client.clone());
    let Some(stored) = promptly(api.get_opt(INSTALLATION)).await? else {
        return selectors.is_empty().then_some(()).context("the MutatingWebhookConfiguration plimsoll does not exist");
    };
    let mut wanted = stored.clone();
    let hooks = wanted.webhooks.get_or_insert_default();
    hooks.retain(|hook| !hook.name.ends_with(SUFFIX));
    let pattern = hooks.first().cloned().context("its configuration has no entry to copy")?;
    hooks.extend(selectors.iter().map(|(tenant, requirements)| MutatingWebhook {
        name: format!("{tenant}{SUFFIX}"),
        object_selector: Some(LabelSelector::default()),
        namespace_selector: Some(LabelSelector { match_expressions: Some(requirements.clone()), match_labels: None }),
        ..pattern.clone()
    }));
    rewrite(cluster, &stored, &wanted).await
}

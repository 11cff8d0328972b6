//! Keeping the Secret, the webhook's configuration and the served certificate in step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use kube::Api;
use kube::api::{Patch, PatchParams};
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use subtle::ConstantTimeEq;

use super::certificates::Keyring;
use crate::api::{INSTALLATION, review};
use crate::cluster::{Cluster, secrets};

const SECRET: &str = "plimsoll-webhook";
const RETRY: Duration = Duration::from_secs(2);

/// The certificate that the webhook serves, and the token that it expects.
#[derive(Default)]
pub struct Credentials {
    served: RwLock<Option<(Arc<CertifiedKey>, String)>>,
    is_unregistered: AtomicBool,
}

impl Credentials {
    /// Whether there is a certificate to serve, or no webhook to serve. Deleting that must not take the extender down.
    pub fn are_ready(&self) -> bool {
        self.served.read().is_some() || self.is_unregistered.load(Ordering::Relaxed)
    }

    pub(super) fn accepts(&self, token: &str) -> bool {
        self.served.read().as_ref().is_some_and(|(_, expected)| expected.as_bytes().ct_eq(token.as_bytes()).into())
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Credentials").finish_non_exhaustive()
    }
}

impl ResolvesServerCert for Credentials {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.served.read().as_ref().map(|(certificate, _)| certificate.clone())
    }
}

/// Makes, publishes and rotates certificates of this lifetime, for ever.
pub async fn run(cluster: Arc<Cluster>, credentials: Arc<Credentials>, lifetime: Duration) {
    // The interval is also how long API servers are given to notice a new authority.
    let (mut published, interval) = (String::new(), secrets::review_interval(lifetime));
    loop {
        let outcome = async {
            let stored = Api::all(cluster.client.clone()).get_opt(INSTALLATION).await?;
            credentials.is_unregistered.store(stored.is_none(), Ordering::Relaxed);
            let stored = stored.context("the MutatingWebhookConfiguration plimsoll does not exist")?;
            let keyring = publish(&cluster, stored, lifetime).await?;
            let generation =
                keyring.to_serve(&published, cluster.clock.now() + 2 * interval).context("the keyring is empty")?;
            let chain = vec![CertificateDer::from_pem_slice(generation.certificate.as_bytes())?];
            let key = PrivateKeyDer::from_pem_slice(generation.key.as_bytes())?;
            let certificate = CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider())?;
            *credentials.served.write() = Some((Arc::new(certificate), keyring.token.clone()));
            anyhow::Ok(keyring.bundle())
        };
        match outcome.await {
            Ok(bundle) => {
                published = bundle;
                tokio::time::sleep(interval).await;
            }
            Err(error) => {
                tracing::warn!("cannot set up the webhook: {error:#}");
                tokio::time::sleep(RETRY.min(interval)).await;
            }
        }
    }
}

/// Brings the Secret and then the configuration up to date. Writes are conditional, so replicas cannot diverge.
async fn publish(
    cluster: &Cluster,
    stored: MutatingWebhookConfiguration,
    lifetime: Duration,
) -> anyhow::Result<Keyring> {
    let mut hosts: Vec<String> =
        stored.webhooks.iter().flatten().filter_map(|hook| host(&hook.client_config)).collect();
    hosts.sort();
    hosts.dedup();

    let renew = |stored| Ok(Keyring::or_new(stored)?.renewed(&hosts, cluster.clock.now(), lifetime)?);
    let keyring = secrets::update(&Api::namespaced(cluster.client.clone(), &cluster.namespace), SECRET, renew).await?;

    let mut wanted = stored.clone();
    for hook in wanted.webhooks.iter_mut().flatten() {
        point_at(&mut hook.client_config, if hook.name == review::HOOK { "review" } else { "mutate" }, &keyring);
    }
    rewrite(cluster, &stored, &wanted).await.map(|()| keyring)
}

/// A patch leaves alone any field that these types do not know, and fails if the object has changed.
pub(super) async fn rewrite(
    cluster: &Cluster,
    stored: &MutatingWebhookConfiguration,
    wanted: &MutatingWebhookConfiguration,
) -> anyhow::Result<()> {
    if wanted != stored {
        let mut patch = json_patch::diff(&serde_json::to_value(stored)?, &serde_json::to_value(wanted)?);
        let version = &stored.metadata.resource_version;
        let unchanged = serde_json::json!({"op": "test", "path": "/metadata/resourceVersion", "value": version});
        patch.0.insert(0, serde_json::from_value(unchanged)?);
        let configurations: Api<MutatingWebhookConfiguration> = Api::all(cluster.client.clone());
        configurations.patch(INSTALLATION, &PatchParams::default(), &Patch::Json::<()>(patch)).await?;
    }
    Ok(())
}

fn authority(url: &str) -> Option<http::uri::Authority> {
    url.parse::<http::Uri>().ok()?.into_parts().authority
}

/// The name by which the API server calls a webhook.
fn host(target: &WebhookClientConfig) -> Option<String> {
    match &target.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => Some(authority(target.url.as_ref()?)?.host().trim_matches(['[', ']']).to_owned()),
    }
}

fn point_at(target: &mut WebhookClientConfig, route: &str, keyring: &Keyring) {
    let path = format!("/{route}/{}", keyring.token);
    target.ca_bundle = Some(ByteString(keyring.bundle().into_bytes()));
    target.url = target.url.as_deref().and_then(authority).map(|authority| format!("https://{authority}{path}"));
    if let Some(service) = &mut target.service {
        service.path = Some(path);
    }
}

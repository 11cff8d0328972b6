//! Credentials and TLS. Files are read when they are used, so that a rotated Secret needs no restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::Deserialize;

/// A server's address. A login in it would show in messages, so it may have none.
pub fn server_url(text: &str, schemes: [&str; 2], example: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host());
    let url = url.with_context(|| format!("url must be like {example}"))?;
    ensure!(url.username().is_empty() && url.password().is_none(), "url has a login in it: use basicAuth");
    Ok(url)
}

/// A token or password. The line break that an editor leaves is no part of it.
pub fn read_secret(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let secret = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "{} is empty", path.display());
    Ok(secret.to_owned())
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!found.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(found)
}

/// A user's name and password.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BasicAuth {
    pub username: String,
    pub password_file: PathBuf,
}

/// Whom to trust, and who to be. A server is always verified.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// The one source of cryptography.
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

impl Tls {
    fn identity(&self) -> anyhow::Result<Option<Identity>> {
        match (&self.cert_file, &self.key_file) {
            (Some(certificate), Some(key)) => {
                let unreadable = || format!("cannot read a key in PEM from {}", key.display());
                Ok(Some((certificates(certificate)?, PrivateKeyDer::from_pem_file(key).with_context(unreadable)?)))
            }
            (None, None) => Ok(None),
            _ => bail!("tls needs both certFile and keyFile, or neither"),
        }
    }

    /// A client that trusts `caFile`, or else the system's authorities if it `is_used` at all.
    pub fn client(&self, is_used: bool) -> anyhow::Result<ClientConfig> {
        ensure!(is_used || *self == Self::default(), "tls is set, but the url is not a secure one");
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => certificates(path)?,
            None if is_used => rustls_native_certs::load_native_certs().certs,
            None => Vec::new(),
        });
        ensure!(!is_used || !roots.is_empty(), "no authority is trusted: set tls.caFile");
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = builder.with_root_certificates(roots);
        Ok(match self.identity()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
            None => builder.with_no_client_auth(),
        })
    }

    /// A server.
    pub fn server(&self) -> anyhow::Result<ServerConfig> {
        ensure!(self.ca_file.is_none(), "senders are known by their tokens, so tls has no caFile here");
        let (chain, key) = self.identity()?.context("tls needs certFile and keyFile")?;
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        Ok(builder.with_no_client_auth().with_single_cert(chain, key)?)
    }
}

/// An HTTP client that goes only where it is sent: through no proxy, and after no redirect.
pub fn http_client(tls: ClientConfig) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    builder.user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION"))).tls_backend_preconfigured(tls)
}

/// The same, for plain HTTP.
pub fn plain_http_client() -> anyhow::Result<reqwest::Client> {
    Ok(http_client(Tls::default().client(false)?).build()?)
}

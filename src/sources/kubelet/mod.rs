//! CPU usage from a kubelet's `/metrics/resource` and `/metrics/cadvisor`, which need only `get` on `nodes/metrics`.

mod connection;
mod counters;
mod throttling;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use connection::{Connection, Connector};
pub use counters::{Counters, PageError, Usage, memory_of};
use http::{Request, Response, StatusCode, header};
use kube::client::{Body, ConfigExt};
use rustix::process::{Resource, getrlimit};
pub use throttling::{PodActivity, Throttling};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use turns::Turns;

use super::root_cause;
use crate::api::report::KubeletFault;

/// One of a kubelet's pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Page {
    /// For [`Counters`]. With 250 pods of a few containers each, it is about half a mebibyte.
    Resource,
    /// For [`Throttling`]. It is some forty times as large.
    Cadvisor,
}

/// How a kubelet's certificate is checked.
#[derive(Debug, Clone, Default)]
pub enum Trust {
    /// Against the cluster's own authority.
    #[default]
    Cluster,
    /// Against the authorities in this PEM file.
    File(std::path::PathBuf),
    /// Not at all.
    Unverified,
}

/// Why a kubelet gave no page.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The request failed on its way.
    #[error("cannot be reached")]
    Unreachable(#[source] BoxError),
    /// It took too long.
    #[error("did not answer within {0:?}")]
    Timeout(Duration),
    /// The kubelet said no.
    #[error("answered {0}")]
    Refused(StatusCode),
}

impl FetchError {
    /// The kind of trouble.
    pub fn fault(&self) -> KubeletFault {
        // The layers in between hide rustls's error from a downcast, and pass on only its text.
        match (self, root_cause(self)) {
            (Self::Refused(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => KubeletFault::Denied,
            (Self::Refused(_), _) => KubeletFault::Unreadable,
            (_, cause) if cause.contains("invalid peer certificate") => KubeletFault::Untrusted,
            (_, cause) if cause.contains("alert: InternalError") => KubeletFault::NoCertificate,
            _ => KubeletFault::Unreachable,
        }
    }
}

/// What the clients of all kubelets share, with the credentials that the operator shows the API server.
pub struct Kubelets {
    connector: Connector,
    /// Answers with the request itself, once it has those credentials.
    signer: BoxCloneSyncService<Request<Body>, Response<Request<Body>>, BoxError>,
    /// The connections that may be kept. Each holds a file, and half of those are left for everything else.
    files: Arc<Semaphore>,
    turns: Turns,
}

impl Kubelets {
    /// Reads the credentials and the authorities.
    pub fn new(mut config: kube::Config, trust: Trust) -> kube::Result<Arc<Self>> {
        config.tls_server_name = None;
        config.accept_invalid_certs = matches!(trust, Trust::Unverified);
        if let Trust::File(path) = trust {
            config.root_cert_file = Some(path);
        }
        let signer = ServiceBuilder::new().option_layer(config.auth_layer()?);
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(u32::MAX.into()) / 2;
        Ok(Arc::new(Self {
            connector: config.rustls_https_connector()?,
            signer: BoxCloneSyncService::new(
                signer.service_fn(|request| std::future::ready(Ok(Response::new(request)))),
            ),
            files: Arc::new(Semaphore::new(files as usize)),
            turns: Turns::default(),
        }))
    }

    /// A client for the kubelet at `host:port`.
    pub fn at(self: &Arc<Self>, address: &str) -> Kubelet {
        Kubelet { address: address.to_owned(), all: self.clone(), kept: None }
    }
}

/// A client for one kubelet.
pub struct Kubelet {
    /// Its `host:port`.
    pub address: String,
    all: Arc<Kubelets>,
    kept: Option<(Connection, OwnedSemaphorePermit)>,
}

impl Kubelet {
    /// Fetches a page.
    pub async fn fetch(&mut self, page: Page, timeout: Duration) -> Result<String, FetchError> {
        let all = self.all.clone();
        match all.turns.take(async { tokio::time::timeout(timeout, Box::pin(self.get(page))).await }).await {
            Ok(Ok((StatusCode::OK, page))) => Ok(page),
            Ok(Ok((status, _))) => Err(FetchError::Refused(status)),
            Ok(Err(error)) => Err(FetchError::Unreachable(error)),
            Err(_) => Err(FetchError::Timeout(timeout)),
        }
    }

    async fn get(&mut self, page: Page) -> Result<(StatusCode, String), BoxError> {
        let (path, most_bytes) = match page {
            Page::Resource => ("/metrics/resource", 8 << 20),
            Page::Cadvisor => ("/metrics/cadvisor", 64 << 20),
        };
        loop {
            let request = Request::get(path).header(header::HOST, &self.address).body(Body::empty())?;
            let request = self.all.signer.clone().oneshot(request).await?.into_body();
            let (connection, is_new) = match self.kept.take() {
                Some((connection, _)) => (connection, false),
                None => (Connection::open(self.all.connector.clone(), &self.address).await?, true),
            };
            match connection.ask(request, most_bytes).await {
                Ok((response, connection)) => {
                    self.kept = connection.zip(self.all.files.clone().try_acquire_owned().ok());
                    return Ok((response.status(), String::from_utf8(response.into_body().into())?));
                }
                Err(error) if is_new => return Err(error),
                // A kubelet closes a connection that has been idle for 90 s, and all of them when it restarts.
                Err(_) => {}
            }
        }
    }
}

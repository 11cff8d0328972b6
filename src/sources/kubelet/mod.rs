//! CPU usage from a kubelet's `/metrics/resource` and `/metrics/cadvisor`, which need only `get` on `nodes/metrics`.

mod counters;
mod throttling;
mod turns;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use counters::{Counters, PageError, Usage, memory_of};
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
pub use throttling::{PodActivity, Throttling};
use tower::{BoxError, ServiceBuilder};
use turns::Turns;

use super::root_cause;
use crate::api::report::KubeletFault;

/// An idle connection holds some 30 KiB and a file. With more kubelets than this, none is kept.
const MOST_CONNECTIONS: usize = 500;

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

/// A client for all kubelets, with the credentials that the operator shows the API server.
#[derive(Clone)]
pub struct Kubelets {
    client: kube::Client,
    are_many: Arc<AtomicBool>,
    turns: Arc<Turns>,
}

impl Kubelets {
    /// Makes the client.
    pub fn new(mut config: kube::Config, trust: Trust) -> kube::Result<Self> {
        config.tls_server_name = None;
        config.accept_invalid_certs = matches!(trust, Trust::Unverified);
        if let Trust::File(path) = trust {
            config.root_cert_file = Some(path);
        }
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_buf_size(16 << 10)
            .build(config.rustls_https_connector()?);
        let service = ServiceBuilder::new().option_layer(config.auth_layer()?).map_err(BoxError::from).service(http);
        Ok(Self {
            client: kube::Client::new(service, config.default_namespace),
            are_many: Arc::default(),
            turns: Arc::default(),
        })
    }

    /// Says how many kubelets there are.
    pub fn expect(&self, count: usize) {
        self.are_many.store(count > MOST_CONNECTIONS, Ordering::Relaxed);
    }

    /// Fetches a page of the kubelet at `host:port`.
    pub async fn fetch(&self, address: &str, page: Page, timeout: Duration) -> Result<String, FetchError> {
        let (name, most_bytes) = match page {
            Page::Resource => ("resource", 8 << 20),
            Page::Cadvisor => ("cadvisor", 64 << 20),
        };
        let fetch = async {
            let request = Request::get(format!("https://{address}/metrics/{name}"));
            let connection = if self.are_many.load(Ordering::Relaxed) { "close" } else { "keep-alive" };
            let request = request.header(header::CONNECTION, connection).body(Body::empty())?;
            let (head, body) = self.client.send(request).await?.into_parts();
            let page = Limited::new(body, most_bytes).collect().await?.to_bytes();
            Ok::<_, BoxError>((head.status, String::from_utf8(page.into())?))
        };
        match self.turns.take(async { tokio::time::timeout(timeout, Box::pin(fetch)).await }).await {
            Ok(Ok((StatusCode::OK, page))) => Ok(page),
            Ok(Ok((status, _))) => Err(FetchError::Refused(status)),
            Ok(Err(error)) => Err(FetchError::Unreachable(error)),
            Err(_) => Err(FetchError::Timeout(timeout)),
        }
    }
}

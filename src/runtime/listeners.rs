//! The operator's ports.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response_with_state;
use axum::response::Response;
use axum::{Extension, Router};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use tower::Layer;

use super::limits::{ASKERS, CONTROL_PLANE, Callers, SENDERS, limited};
use super::peers::Peers;
use super::{Settings, Tasks, health, push, standby};
use crate::cluster::Cluster;
use crate::controllers::target::{self, Targets};
use crate::extender::{self, Extender};
use crate::sources::{message, provider};
use crate::webhook::{self, registration::Credentials};

const NOTICE: Duration = Duration::from_secs(1);
/// How long calls in flight have at shutdown.
const GRACE: Duration = Duration::from_secs(3);
/// How long a connection may be silent. Go closes its own after 90 s, used or not, so no call races the close.
const IDLE: Duration = Duration::from_secs(120);
const MOST_HEADER_BYTES: usize = 64 << 10;

/// Ports that are bound, and not yet served.
pub struct Listeners {
    loopback: TcpListener,
    secure: TcpListener,
    webhook: Option<TcpListener>,
    metrics: TcpListener,
    push: Option<TcpListener>,
}

/// What answers on them.
pub struct Services {
    pub cluster: Arc<Cluster>,
    pub extender: Arc<Extender>,
    pub targets: Arc<Targets>,
    pub peers: Arc<Peers>,
    pub credentials: Arc<Credentials>,
}

/// Ports that are being served.
#[derive(Clone)]
pub struct Serving {
    handle: Handle<SocketAddr>,
    is_closing: Arc<AtomicBool>,
}

fn listen(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    // [::] takes both families, except on a kernel without IPv6.
    let listener = TcpListener::bind(address).or_else(|error| match address.ip() == Ipv6Addr::UNSPECIFIED {
        true => TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())),
        false => Err(error),
    });
    let listener = listener.with_context(|| format!("{flag} {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

impl Listeners {
    /// Binds them all, so that a port in use is reported before anything else is done.
    pub fn bind(settings: &Settings) -> anyhow::Result<Self> {
        let push = settings.scaling.sources.push.as_ref();
        Ok(Self {
            loopback: listen("--extender-address", settings.extender_address)?,
            secure: listen("--secure-address", settings.secure_address)?,
            webhook: settings
                .routing
                .packs()
                .then(|| listen("--webhook-address", settings.webhook_address))
                .transpose()?,
            metrics: listen("--metrics-address", settings.metrics_address)?,
            push: push.map(|push| listen("--sources: push.address", push.address)).transpose()?,
        })
    }

    pub fn serve(self, services: Services, tasks: &mut Tasks) -> anyhow::Result<Serving> {
        let Services { cluster, extender, targets, peers, credentials } = services;
        let serving = Serving { handle: Handle::new(), is_closing: Arc::default() };
        let verbs = if cluster.routing.packs() {
            limited(peers.led(extender.router(), extender::MOST_BODY_BYTES), CONTROL_PLANE)
        } else {
            Router::new()
        };
        let triggers = limited(peers.led(target::push::router(targets.clone()), message::MOST_BYTES), SENDERS);
        let reviews = peers.led(webhook::reviews::router(cluster.clone()), webhook::MOST_BODY_BYTES);
        let reviews = webhook::guarded(limited(reviews, ASKERS), credentials.clone());
        let health = health::router(cluster.clone(), credentials.clone(), peers.clone());

        tasks.spawn(serving.clone().serve(self.loopback, verbs.clone().merge(standby::router(cluster.clone())), None));
        tasks.spawn(serving.clone().serve(self.metrics, health, None));
        if let Some(listener) = self.webhook {
            let tls = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
            let tls = tls.with_no_client_auth().with_cert_resolver(credentials.clone());
            let tls = RustlsConfig::from_config(Arc::new(tls));
            tasks.spawn(serving.clone().serve(
                listener,
                webhook::guarded(limited(webhook::router(cluster), CONTROL_PLANE), credentials).merge(reviews.clone()),
                Some(tls),
            ));
        }
        if let Some(listener) = self.push {
            let tls = push::tls(&targets, tasks)?;
            tasks.spawn(serving.clone().serve(listener, triggers.clone(), tls));
        }
        let secure = serving.clone();
        tasks.spawn(async move {
            secure.serve(self.secure, verbs.merge(triggers).merge(reviews), Some(peers.server().await)).await
        });
        Ok(serving)
    }
}

impl Serving {
    async fn serve(self, listener: TcpListener, routes: Router, tls: Option<RustlsConfig>) -> anyhow::Result<()> {
        let announce_closing = async |State(is_closing): State<Arc<AtomicBool>>, mut response: Response| {
            if is_closing.load(Ordering::Relaxed) {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        };
        let routes: Router = routes.layer(map_response_with_state(self.is_closing, announce_closing)).with_state(());
        let mut callers = Callers::default();
        let service = tower::service_fn(move |caller: SocketAddr| {
            let place = callers.admit(caller.ip());
            std::future::ready(place.map(|place| Extension(Arc::new(place)).layer(routes.clone())))
        });
        let mut server = axum_server::from_tcp(listener)?.handle(self.handle).http1_only();
        server
            .http_builder()
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(MOST_HEADER_BYTES);
        Ok(match tls {
            Some(tls) => {
                server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new())).serve(service).await
            }
            None => server.acceptor(NoDelayAcceptor::new()).serve(service).await,
        }?)
    }

    /// Asks callers to connect anew, which takes them to another replica. Then it answers the calls that have begun.
    ///
    /// Closing a busy caller's connection unannounced would lose the call that was on its way.
    pub async fn drain(self) {
        self.is_closing.store(true, Ordering::Relaxed);
        tokio::time::sleep(NOTICE).await;
        self.handle.graceful_shutdown(None);
        let idle = async {
            while self.handle.connection_count() > 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(GRACE, idle).await.ok();
    }
}

//! The client for kubelets, against a server with a certificate of its own.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use axum_server::Handle;
use axum_server::tls_rustls::RustlsConfig;
use plimsoll::sources::kubelet::{FetchError, Kubelets, Page, Trust};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Each page names the caller's port and whether it sent a token. The larger one also ends its connection.
async fn serve(listener: TcpListener) -> Result<Handle<SocketAddr>> {
    let own = rcgen::generate_simple_self_signed(["kubelet".to_owned()])?;
    let tls = RustlsConfig::from_der(vec![own.cert.der().to_vec()], own.signing_key.serialize_der()).await?;
    let page = async |ConnectInfo(caller): ConnectInfo<SocketAddr>, headers: HeaderMap| {
        format!("{} {:?}\n", caller.port(), headers.get(header::AUTHORIZATION)).repeat(5000)
    };
    let closing = async move |caller, headers| ([(header::CONNECTION, "close")], page(caller, headers).await);
    let routes = Router::new().route("/metrics/resource", get(page)).route("/metrics/cadvisor", get(closing));
    listener.set_nonblocking(true)?;
    let handle = Handle::new();
    let server = axum_server::from_tcp_rustls(listener, tls)?.handle(handle.clone());
    tokio::spawn(server.serve(routes.into_make_service_with_connect_info::<SocketAddr>()));
    Ok(handle)
}

#[tokio::test]
async fn a_connection_is_kept_and_one_that_has_ended_is_replaced_without_a_failed_reading() -> Result<()> {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, server) = (listener.local_addr()?.to_string(), serve(listener.try_clone()?).await?);
    let mut config = kube::Config::new(format!("https://{address}").parse()?);
    config.auth_info.token = Some("secret".into());
    let mut kubelet = Kubelets::new(config.clone(), Trust::Unverified)?.at(&address);

    let first = kubelet.fetch(Page::Resource, TIMEOUT).await?;
    assert!(first.lines().count() == 5000 && first.contains("Some("), "{first:.100}");
    assert!(kubelet.fetch(Page::Resource, TIMEOUT).await? == first);
    assert!(kubelet.fetch(Page::Cadvisor, TIMEOUT).await? == first);
    let second = kubelet.fetch(Page::Resource, TIMEOUT).await?;
    assert!(second != first);

    server.shutdown();
    while server.connection_count() > 0 {
        tokio::task::yield_now().await;
    }
    serve(listener).await?;
    assert!(kubelet.fetch(Page::Resource, TIMEOUT).await? != second);

    let refusal = Kubelets::new(config, Trust::Cluster)?.at(&address).fetch(Page::Resource, TIMEOUT).await;
    assert_eq!(refusal.as_ref().err().map(FetchError::fault), Some(plimsoll::api::report::KubeletFault::Untrusted));
    Ok(())
}

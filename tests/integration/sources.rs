//! The `--sources` file, and what is sent to a server that it names.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use plimsoll::policy::scaling::Sample;
use plimsoll::sources::Catalogue;
use serde_json::json;

use crate::commands::{folder, plimsoll};

#[test]
fn a_bad_file_stops_the_operator_with_its_cause() {
    for (file, message) in [
        ("prometheus: {main: {url: 'prometheus:9090'}}", "prometheus.main: url must be like"),
        ("prometheus: {main: {url: 'http://me:hunter2@127.0.0.1'}}", "url has a login in it"),
        ("prometheus: {main: {url: 'http://127.0.0.1', password: hunter2}}", "unknown field `password`"),
        ("prometheus: {main: {url: 'http://127.0.0.1', bearerTokenFile: gone}}", "cannot read gone"),
        ("prometheus: {main: {url: 'http://127.0.0.1', tls: {caFile: short}}}", "the url is not a secure one"),
        ("mqtt: {building: {url: 'mqtts://127.0.0.1', tls: {caFile: short}}}", "short has no certificate"),
        ("mqtt: {building: {url: 'tcp://127.0.0.1'}}", "mqtt.building: url must be like"),
        ("registries: {'https://ghcr.io': {}}", "the key must be a host as images name it"),
        ("registries: {ours.test: {url: 'http://me:hunter2@127.0.0.1'}}", "url has a login in it"),
        ("registries: {ours.test: {url: 'http://127.0.0.1', manifestsPerHour: 0}}", "nonzero"),
        ("push: {address: '0.0.0.0:9444', senders: {}}", "tokens would cross the network in the clear"),
        ("push: {address: '127.0.0.1:9444', senders: {a: {tokenFile: short}}}", "at least 16 characters"),
    ] {
        let (code, _, errors) =
            plimsoll(&folder(&[("sources.yaml", file), ("short", "hunter2")]), "run --sources sources.yaml");
        assert!(code == 1 && errors.contains(message) && !errors.contains("hunter2"), "{file}: {errors}");
    }
}

/// Prometheus itself knows neither tokens nor tenants, so this server stands in for a gateway.
#[tokio::test]
async fn a_token_and_a_tenant_go_only_to_a_verified_server_and_only_for_their_namespaces() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let answer = async |headers: HeaderMap| {
        let figure = headers["authorization"]
            .to_str()
            .unwrap()
            .strip_prefix("Bearer ")
            .filter(|_| headers["x-scope-orgid"] == "acme");
        Json(json!({"status": "success", "data": {"resultType": "scalar", "result": [1, figure]}}))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap().into_std().unwrap();
    let (address, key) = (listener.local_addr().unwrap(), ours.signing_key.serialize_pem());
    let tls = RustlsConfig::from_pem(ours.cert.pem().into(), key.into()).await.unwrap();
    let router = Router::new().route("/mimir/api/v1/query", post(answer));
    tokio::spawn(axum_server::from_tcp_rustls(listener, tls).unwrap().serve(router.into_make_service()));

    let folder = folder(&[("ours", &ours.cert.pem()), ("other", &other.cert.pem()), ("token", "1\n")]);
    let path = |name| folder.path().join(name);
    let server = |authority| {
        let url = format!("https://{address}/mimir/");
        json!({"url": url, "bearerTokenFile": path("token"), "tenant": "acme", "tls": {"caFile": path(authority)}, "namespaces": ["shop"]})
    };
    std::fs::write(
        path("sources"),
        json!({"prometheus": {"main": server("ours"), "posing": server("other")}}).to_string(),
    )
    .unwrap();
    let catalogue = Catalogue::read(&path("sources")).unwrap();
    let read =
        async |name| catalogue.prometheus(name, "shop").unwrap().read("1", None, Duration::from_secs(30)).await.signal;

    assert_eq!(read("main").await.sample, Sample::Sound(1.0));
    std::fs::write(path("token"), "2").unwrap();
    assert_eq!(read("main").await.sample, Sample::Sound(2.0));
    assert!(read("posing").await.trouble.unwrap().contains("invalid peer certificate"));
    assert!(catalogue.prometheus("main", "blog").unwrap_err().ends_with("only []"));
}

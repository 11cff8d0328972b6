//! The registry's client, against a stand-in that hands out tokens as hosted registries do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use plimsoll::engine::launch::{Layer, Manifest};
use plimsoll::policy::launch::ImageName;
use plimsoll::sources::Catalogue;
use plimsoll::sources::registry::Failure;
use serde_json::json;

use crate::commands::folder;

type Calls = Arc<Mutex<Vec<String>>>;

/// Returns its URL, and the paths that it has been asked for. `elsewhere` is where it sends some clients.
async fn serve(elsewhere: String) -> (String, Calls) {
    let (listener, calls) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Calls::default());
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), calls.clone());
    let own = url.clone();
    let answer = async move |request: Request| {
        log.lock().push(request.uri().to_string());
        let login = request.headers().get("authorization").and_then(|it| it.to_str().ok()).unwrap_or_default();
        let challenge = |server: &str| {
            (
                StatusCode::UNAUTHORIZED,
                [("www-authenticate", format!(r#"Bearer realm="{server}/token",service="hub""#))],
            )
        };
        let child = |os, architecture| json!({"digest": format!("sha256:{architecture}"), "size": 1, "platform": {"os": os, "architecture": architecture}});
        match request.uri().path() {
            // me:secret
            "/token" if login == "Basic bWU6c2VjcmV0" => json!({"access_token": "granted"}).to_string().into_response(),
            "/token" => StatusCode::UNAUTHORIZED.into_response(),
            "/v2/lure/manifests/latest" => challenge(&elsewhere).into_response(),
            "/v2/moved/manifests/latest" => (StatusCode::TEMPORARY_REDIRECT, [("location", elsewhere)]).into_response(),
            _ if login != "Bearer granted" => challenge(&own).into_response(),
            "/v2/" => "{}".into_response(),
            "/v2/team/app/manifests/1" => {
                json!({"manifests": [child("linux", "s390x"), child("linux", "arm64")]}).to_string().into_response()
            }
            "/v2/team/app/manifests/sha256:arm64" => {
                json!({"layers": [{"digest": "sha256:a", "size": 7}]}).to_string().into_response()
            }
            "/v2/busy/manifests/latest" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "120")]).into_response(),
            "/v2/vast/manifests/latest" => " ".repeat(5 << 20).into_response(),
            "/v2/page/manifests/latest" => "<html>".into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    (url, calls)
}

/// Asks a fresh client. Returns the outcome, how long it would then wait, and what the doctor would be told.
async fn ask(
    url: &str,
    password: &str,
    more: &str,
    image: &str,
    times: usize,
) -> (Result<Manifest, Failure>, Duration, Option<String>) {
    let folder = folder(&[("password", password)]);
    let login = format!("basicAuth: {{username: me, passwordFile: '{}'}}", folder.path().join("password").display());
    std::fs::write(
        folder.path().join("sources"),
        format!("registries: {{ours.test: {{url: '{url}', {login}, {more}}}}}"),
    )
    .unwrap();
    let catalogue = Catalogue::read(&folder.path().join("sources")).unwrap();
    let ((_, registry), platforms) =
        (catalogue.registries().next().unwrap(), BTreeSet::from(["linux/amd64", "linux/arm64"].map(str::to_owned)));
    let (name, mut outcome) = (ImageName::parse(&format!("ours.test/{image}")).unwrap(), Err(Failure::Missing));
    for _ in 0..times {
        outcome = registry.manifest(&name, &platforms).await;
    }
    (outcome, registry.next_turn(), catalogue.check().await.remove("registries.ours.test").unwrap())
}

#[tokio::test]
async fn an_index_gives_the_layers_of_the_nodes_platforms_at_the_stated_rate() {
    let (url, calls) = serve(String::new()).await;
    let (outcome, wait, trouble) = ask(&url, "secret\n", "", "team/app:1", 1).await;
    assert_eq!(outcome, Ok(Manifest(vec![(Some("linux/arm64".to_owned()), vec![Layer::new("sha256:a", 7)])])));
    assert_eq!((wait, trouble), (Duration::ZERO, None));
    assert_eq!(calls.lock()[1], "/token?service=hub&scope=repository%3Ateam%2Fapp%3Apull");
    assert!(ask(&url, "secret", "manifestsPerHour: 2", "team/app:1", 1).await.1 > Duration::from_secs(3000));
    assert_eq!(ask(&url, "secret", "", "typo", 5).await, (Err(Failure::Missing), Duration::ZERO, None));
}

#[tokio::test]
async fn each_failure_is_named_and_no_other_server_is_ever_called() {
    let (elsewhere, stray_calls) = serve(String::new()).await;
    let (url, _) = serve(elsewhere).await;
    for (password, image, times, cause, pause) in [
        ("wrong", "team/app:1", 3, "refuses the login", 5),
        ("secret", "busy", 1, "is limiting the rate", 120),
        ("secret", "lure", 1, "if you trust that, set it as tokenUrl", 5),
        ("secret", "moved", 1, "redirects, which is not followed", 5),
        ("secret", "vast", 3, "sent more than 4 MiB", 5),
        ("secret", "page", 3, "is no manifest", 5),
    ] {
        let (outcome, wait, trouble) = ask(&url, password, "", image, times).await;
        assert!(outcome.is_err() && trouble.as_ref().is_some_and(|it| it.contains(cause)), "{image}: {trouble:?}");
        assert_eq!(wait.as_secs_f32().ceil() as u64, pause, "{image}");
    }
    assert_eq!(ask(&url, "secret", "", "page", 2).await.2, None, "one bad image is not the registry's fault");
    assert_eq!(*stray_calls.lock(), [""; 0]);
}

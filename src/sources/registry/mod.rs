//! Manifests from a registry that the administrator has named.
//!
//! No request goes anywhere but to its `url` and its `tokenUrl`, whatever it answers. General clients follow both
//! redirects and token realms, so the two calls that are needed are made here.

mod manifest;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use http::header::{ACCEPT, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Limited};
use manifest::{Document, MEDIA_TYPES};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Url};
use serde::Deserialize;

use super::root_cause;
use super::security::{BasicAuth, Tls, http_client, read_secret, server_url};
use crate::engine::launch::Manifest;
use crate::policy::backoff::Backoff;
use crate::policy::launch::ImageName;

const DOCKER_HUB: [&str; 3] = ["docker.io", "https://registry-1.docker.io", "https://auth.docker.io"];
/// Docker Hub counts a manifest as a pull, of which nodes without a login share a hundred in six hours.
const DOCKER_HUB_PER_HOUR: u32 = 4;
const USUAL_PER_HOUR: u32 = 3600;
/// A twentieth of an hour's manifests may be asked for at once.
const BURST: Duration = Duration::from_secs(180);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Registries take manifests of up to this size.
const MOST_BYTES: usize = 4 << 20;
/// One refusal may be a private or mistyped image. This many on end are the registry's.
const MOST_REFUSALS: u32 = 3;
const RETRY: Backoff = Backoff { first: Duration::from_secs(5), longest: Duration::from_secs(600) };
/// A registry may ask for a longer pause, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// A registry. Its key in the file is the host that images name.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Registry {
    url: Option<String>,
    token_url: Option<String>,
    basic_auth: Option<BasicAuth>,
    tls: Tls,
    manifests_per_hour: Option<NonZeroU32>,
    #[serde(skip)]
    pace: Mutex<Pace>,
}

#[derive(Debug, Default)]
struct Pace {
    /// When the manifests that have been asked for will have been paid off.
    paid_off: Option<Instant>,
    /// How long it is left alone after a failure, and since when.
    pause: Option<(Duration, Instant)>,
    /// How many images on end it has refused.
    refusals: u32,
    /// Why it is left alone.
    trouble: Option<String>,
}

/// Why there is no manifest, worded to follow the registry's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// It has no such image.
    #[error("has no such image")]
    Missing,
    /// Others may still be had.
    #[error("{0}")]
    OfImage(String),
    /// It is left alone for a time, which it may have named.
    #[error("{0}")]
    OfRegistry(String, Option<Duration>),
}

fn of_registry(why: impl std::fmt::Display) -> Failure {
    Failure::OfRegistry(format!("{why:#}"), None)
}

/// The calls for one image.
struct Session<'a> {
    registry: &'a Registry,
    client: Client,
    base: Url,
    token_url: Url,
    token: Option<String>,
}

impl Registry {
    fn session(&self, host: &str) -> anyhow::Result<Session<'_>> {
        let parse = |text: &str| server_url(text, ["http", "https"], &format!("https://{host}"));
        let [hub, hub_url, hub_tokens] = DOCKER_HUB;
        let is_hub = host == hub && self.url.is_none();
        let base = parse(
            &self.url.clone().unwrap_or_else(|| if is_hub { hub_url.to_owned() } else { format!("https://{host}") }),
        )?;
        let token_url = parse(self.token_url.as_deref().unwrap_or(if is_hub { hub_tokens } else { base.as_str() }))
            .context("tokenUrl")?;
        let is_secure = [&base, &token_url].iter().any(|url| url.scheme() == "https");
        let client = http_client(self.tls.client(is_secure)?).timeout(TIMEOUT).build()?;
        Ok(Session { registry: self, client, base, token_url, token: None })
    }

    pub(super) fn check(&self, host: &str) -> anyhow::Result<()> {
        let is_host =
            ImageName::parse(&format!("{host}/a/b")).is_some_and(|name| name.host_and_path() == (host, "a/b"));
        ensure!(is_host, "the key must be a host as images name it, such as ghcr.io or registry:5000");
        let session = self.session(host)?;
        session.with_login(session.client.get(session.base.clone()))?.build()?;
        Ok(())
    }

    /// Whether it answers and accepts the login, and has been giving manifests.
    pub(super) async fn ping(&self, host: &str) -> anyhow::Result<()> {
        let trouble = self.pace.lock().trouble.clone();
        if self.pause().is_none() {
            match self.session(host)?.get("", None).await {
                // Without a login, many registries serve public images and still refuse this.
                Err(Failure::OfImage(_)) if self.basic_auth.is_none() => {}
                outcome => drop(outcome?),
            }
        }
        trouble.map_or(Ok(()), |trouble| Err(anyhow::anyhow!(trouble)))
    }

    fn pause(&self) -> Option<Duration> {
        self.pace.lock().pause.and_then(|(pause, since)| pause.checked_sub(since.elapsed()))
    }

    /// How long to wait before asking for a manifest.
    pub fn next_turn(&self) -> Duration {
        let debt =
            self.pace.lock().paid_off.map(|at| at.saturating_duration_since(Instant::now()).saturating_sub(BURST));
        debt.max(self.pause()).unwrap_or_default()
    }

    fn charge(&self, host: &str) {
        let usual = if host == DOCKER_HUB[0] && self.url.is_none() { DOCKER_HUB_PER_HOUR } else { USUAL_PER_HOUR };
        let (price, pace) =
            (Duration::from_secs(3600) / self.manifests_per_hour.map_or(usual, u32::from), &mut self.pace.lock());
        pace.paid_off = pace.paid_off.max(Some(Instant::now())).map(|at| at + price);
    }

    /// An image's layers on these platforms.
    pub async fn manifest(&self, name: &ImageName, platforms: &BTreeSet<String>) -> Result<Manifest, Failure> {
        let (outcome, mut pace) = (self.fetch(name, platforms).await, self.pace.lock());
        pace.refusals = if matches!(outcome, Err(Failure::OfImage(_))) { pace.refusals + 1 } else { 0 };
        let outcome =
            outcome.map_err(|failure| if pace.refusals >= MOST_REFUSALS { of_registry(failure) } else { failure });
        pace.trouble =
            outcome.as_ref().err().filter(|it| matches!(it, Failure::OfRegistry(..))).map(Failure::to_string);
        let pause = RETRY.after(pace.pause.take().map(|(pause, _)| pause));
        if let Err(Failure::OfRegistry(_, asked)) = &outcome {
            pace.pause = Some((pause.max(asked.unwrap_or_default()).min(LONGEST_PAUSE), Instant::now()));
        }
        outcome
    }

    async fn fetch(&self, name: &ImageName, platforms: &BTreeSet<String>) -> Result<Manifest, Failure> {
        let (host, path) = name.host_and_path();
        let mut session = self.session(host).map_err(of_registry)?;
        let mut document = async |reference: &str| {
            self.charge(host);
            let body = session.get(&format!("{path}/manifests/{reference}"), Some(path)).await?;
            serde_json::from_slice::<Document>(&body)
                .map_err(|_| Failure::OfImage("sent something that is no manifest".to_owned()))
        };
        let top = document(name.reference()).await?;
        let mut manifest = Manifest(Vec::from_iter(top.layers().map(|layers| (None, layers))));
        for (platform, digest) in top.children(platforms) {
            manifest.0.extend(document(digest).await?.layers().map(|layers| (Some(platform.clone()), layers)));
        }
        Ok(manifest)
    }
}

impl Session<'_> {
    fn with_login(&self, request: RequestBuilder) -> anyhow::Result<RequestBuilder> {
        let Some(BasicAuth { username, password_file }) = &self.registry.basic_auth else { return Ok(request) };
        Ok(request.basic_auth(username, Some(read_secret(password_file)?)))
    }

    async fn get(&mut self, path: &str, repository: Option<&str>) -> Result<Vec<u8>, Failure> {
        let url = format!("{}/v2/{path}", self.base.as_str().trim_end_matches('/'));
        let ask = async |session: &Self| {
            let request = session.client.get(&url).header(ACCEPT, MEDIA_TYPES);
            send(match &session.token {
                Some(token) => request.bearer_auth(token),
                None => session.with_login(request).map_err(of_registry)?,
            })
            .await
        };
        let mut reply = ask(self).await?;
        if let Some(realm) = self.realm(&reply, repository)? {
            #[derive(Deserialize)]
            struct Grant {
                token: Option<String>,
                access_token: Option<String>,
            }
            let granted = checked(send(self.with_login(self.client.get(realm)).map_err(of_registry)?).await?)?;
            self.token = serde_json::from_slice::<Grant>(&granted).ok().and_then(|it| it.token.or(it.access_token));
            reply = ask(self).await?;
        }
        checked(reply)
    }

    /// Where a refusal says that a token can be had.
    fn realm(&self, (status, headers, _): &Reply, repository: Option<&str>) -> Result<Option<Url>, Failure> {
        let header = headers.get(WWW_AUTHENTICATE).filter(|_| *status == StatusCode::UNAUTHORIZED);
        let challenges = header.and_then(|it| http_auth::parse_challenges(it.to_str().ok()?).ok()).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(None);
        };
        let param =
            |name: &str| bearer.params.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.to_unescaped());
        let mut realm =
            param("realm").and_then(|it| Url::parse(&it).ok()).ok_or(of_registry("names no server for tokens"))?;
        if realm.origin() != self.token_url.origin() {
            let origin = realm.origin().ascii_serialization();
            return Err(of_registry(format!(
                "wants a token from {}: if you trust that, set it as tokenUrl",
                super::excerpt(&origin)
            )));
        }
        let scope = repository.map(|repository| ("scope", format!("repository:{repository}:pull")));
        realm.query_pairs_mut().extend_pairs(param("service").map(|it| ("service", it)).into_iter().chain(scope));
        Ok(Some(realm))
    }
}

type Reply = (StatusCode, HeaderMap, Vec<u8>);

async fn send(request: RequestBuilder) -> Result<Reply, Failure> {
    let failure = |error: &reqwest::Error| match error.is_timeout() {
        true => of_registry(format!("got no answer within {TIMEOUT:?}")),
        false => of_registry(format!("cannot be reached: {}", root_cause(error))),
    };
    let (head, body) = http::Response::from(request.send().await.map_err(|error| failure(&error))?).into_parts();
    let body = Limited::new(body, MOST_BYTES).collect().await;
    let body = body
        .map_err(|error| error.downcast_ref().map_or(Failure::OfImage("sent more than 4 MiB".to_owned()), failure))?;
    Ok((head.status, head.headers, body.to_bytes().into()))
}

fn checked((status, headers, body): Reply) -> Result<Vec<u8>, Failure> {
    let asked = headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok()).map(Duration::from_secs);
    Err(match status.as_u16() {
        200 => return Ok(body),
        404 => Failure::Missing,
        401 | 403 => Failure::OfImage(format!("refuses the login, or needs one ({status})")),
        429 => Failure::OfRegistry("is limiting the rate: lower manifestsPerHour".to_owned(), asked),
        300..400 => of_registry("redirects, which is not followed: set its url to where that leads"),
        400..500 => Failure::OfImage(format!("answered {status}")),
        _ => Failure::OfRegistry(format!("answered {status}"), asked),
    })
}

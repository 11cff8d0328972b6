//! PromQL over HTTP, for Prometheus and the servers that imitate it.

mod freshness;
pub mod past;
mod reply;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
pub use freshness::newest_sample_query;
use freshness::{FAILING, LOST};
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reply::Reply;
use reqwest::RequestBuilder;
use serde::{Deserialize, Deserializer};
use tokio::sync::Semaphore;

use super::security::{BasicAuth, Tls, http_client, read_secret, server_url};
use super::{Signal, root_cause};
use crate::api::parse_duration;
use crate::policy::scaling::Sample;
use crate::units::Timestamp;

/// A page of history is about a tenth of this. A reply that passes it has many series, and is of no use anyway.
const MOST_REPLY_BYTES: usize = 1 << 20;
/// Well within the 11,000 points that Prometheus allows.
const POINTS_PER_PAGE: u32 = 2880;
const SHORTEST_CLIENT_LIFE: Duration = Duration::from_secs(30);
/// Prometheus runs 20 at once. Any more would only queue there, each on a new connection.
const MOST_QUERIES_AT_ONCE: usize = 32;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// Prometheus scrapes once a minute unless it is told otherwise.
const USUAL_MAX_AGE: Duration = Duration::from_secs(90);

/// A server.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prometheus {
    url: String,
    bearer_token_file: Option<PathBuf>,
    basic_auth: Option<BasicAuth>,
    #[serde(default)]
    tls: Tls,
    tenant: Option<String>,
    #[serde(default, deserialize_with = "duration")]
    max_age: Option<Duration>,
    pub(super) namespaces: Option<Vec<String>>,
    /// It is made again after a failure, which picks up rotated certificates, unless it is quite new.
    #[serde(skip)]
    client: Mutex<Option<(Instant, reqwest::Client)>>,
    #[serde(skip, default = "turns")]
    turns: Semaphore,
    /// Histories are loaded one at a time.
    #[serde(skip)]
    history_turn: tokio::sync::Mutex<()>,
}

fn turns() -> Semaphore {
    Semaphore::new(MOST_QUERIES_AT_ONCE)
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(from)?).map(Some).map_err(serde::de::Error::custom)
}

fn seconds(moment: Timestamp) -> String {
    format!("{}.{:03}", moment.0 / 1000, moment.0 % 1000)
}

/// What a query gave.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    /// Its figure.
    pub signal: Signal,
    /// Whether the server answered in full, with no series or with NaN. A latency does so when there are no requests.
    pub is_blank: bool,
}

impl Prometheus {
    /// A server that needs no credentials.
    pub fn at(url: &str) -> anyhow::Result<Self> {
        let server: Self = serde_json::from_value(serde_json::json!({"url": url}))?;
        server.check().map(|()| server)
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        let has_one_login = self.bearer_token_file.is_none() || self.basic_auth.is_none();
        ensure!(has_one_login, "give bearerTokenFile or basicAuth, not both");
        self.request("query")?.build().context("a token or the tenant cannot be sent as a header")?;
        Ok(())
    }

    fn request(&self, path: &str) -> anyhow::Result<RequestBuilder> {
        let mut url = server_url(&self.url, ["http", "https"], "http://prometheus.monitoring:9090")?;
        url.set_path(&format!("{}/api/v1/{path}", url.path().trim_end_matches('/')));
        let mut cached = self.client.lock();
        let (_, client) = match &*cached {
            Some(client) => client,
            None => cached.insert((Instant::now(), http_client(self.tls.client(url.scheme() == "https")?).build()?)),
        };
        let mut request = client.post(url);
        if let Some(path) = &self.bearer_token_file {
            request = request.bearer_auth(read_secret(path)?);
        }
        if let Some(BasicAuth { username, password_file }) = &self.basic_auth {
            request = request.basic_auth(username, Some(read_secret(password_file)?));
        }
        Ok(self.tenant.iter().fold(request, |request, tenant| request.header("X-Scope-OrgID", tenant)))
    }

    async fn ask(&self, path: &str, form: &[(&str, &str)], timeout: Duration) -> anyhow::Result<Reply> {
        self.ask_for(MOST_REPLY_BYTES, path, form, timeout).await
    }

    async fn ask_for(
        &self,
        most_bytes: usize,
        path: &str,
        form: &[(&str, &str)],
        timeout: Duration,
    ) -> anyhow::Result<Reply> {
        let request = self.request(path).map_err(|error| anyhow!("cannot be asked: {error}"))?.form(form);
        let exchange = async {
            let _turn = self.turns.acquire().await?;
            let response = request.send().await.map_err(|error| {
                self.client.lock().take_if(|(made, _)| made.elapsed() > SHORTEST_CLIENT_LIFE);
                anyhow!("cannot be reached: {}", root_cause(&error))
            })?;
            let (head, body) = http::Response::from(response).into_parts();
            let body = Limited::new(body, most_bytes).collect().await.map_err(|error| {
                if error.is::<http_body_util::LengthLimitError>() {
                    return match most_bytes {
                        MOST_REPLY_BYTES => anyhow!("gives more than 1 MiB: add its series up with sum()"),
                        _ => anyhow!("gives more than the limit of {} MiB", most_bytes >> 20),
                    };
                }
                anyhow!("was cut off: {}", root_cause(&*error))
            })?;
            Reply::parse(head.status, &body.to_bytes())
        };
        tokio::time::timeout(timeout, exchange).await.map_err(|_| anyhow!("got no answer within {timeout:?}"))?
    }

    pub(super) async fn ping(&self, timeout: Duration) -> anyhow::Result<()> {
        self.ask("query", &[("query", "vector(1)")], timeout).await.map(drop)
    }

    /// A query's figure now. `newest` is its [`newest_sample_query`].
    ///
    /// The server's own clock is used throughout, so that a difference from ours does no harm.
    pub async fn read(&self, query: &str, newest: Option<&str>, timeout: Duration) -> Answer {
        let age = async {
            let Some(newest) = newest else { return Ok(None) };
            let reply = self.ask("query", &[("query", newest)], timeout).await?;
            anyhow::Ok(reply.points().next())
        };
        let (reply, age) = tokio::join!(async { self.ask("query", &[("query", query)], timeout).await }, age);
        let mut answer = match reply {
            Ok(reply) => reply.answer(),
            Err(error) => return Answer { signal: Signal::missing(error), is_blank: false },
        };
        let most = self.max_age.unwrap_or(USUAL_MAX_AGE);
        let trouble = match age {
            // A workload at zero has no pods to scrape.
            Ok(Some((_, LOST))) if answer.is_blank || answer.signal.sample == Sample::Sound(0.0) => return answer,
            Ok(Some((_, LOST | FAILING))) => "is partial: series that it uses are no longer being scraped".to_owned(),
            Ok(Some((now, sampled))) if now - sampled > most.as_secs_f64() => {
                format!("is late: its samples are more than {most:?} old")
            }
            Ok(_) => return answer,
            Err(error) => format!("may be late: the check of its samples' age {error}"),
        };
        if let Sample::Sound(figure) = answer.signal.sample {
            answer.signal = Signal::doubtful(figure, trouble);
        }
        Answer { is_blank: false, ..answer }
    }

    /// A query's figure at each of the `steps` before `end`, where it has exactly one that is usable.
    pub async fn history(
        &self,
        query: &str,
        end: Timestamp,
        step: Duration,
        steps: u32,
    ) -> anyhow::Result<Vec<(Timestamp, f64)>> {
        let _turn = self.history_turn.lock().await;
        let mut figures: BTreeMap<Timestamp, Option<f64>> = BTreeMap::new();
        let before = |steps: u32| seconds(Timestamp(end.0.saturating_sub((step * steps).as_millis() as u64)));
        for page in (0..steps).step_by(POINTS_PER_PAGE as usize) {
            let (start, end) = (before(steps.min(page + POINTS_PER_PAGE) - 1), before(page));
            let step = step.as_secs_f64().to_string();
            let form = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
            let reply = self.ask("query_range", &form, PAGE_TIMEOUT).await?;
            reply.doubt().map_or(Ok(()), |doubt| Err(anyhow!(doubt)))?;
            for (at, figure) in reply.points() {
                let at = Timestamp((1000.0 * at).round() as u64);
                figures.entry(at).and_modify(|twice| *twice = None).or_insert(Sample::Sound(figure).sound());
            }
        }
        Ok(figures.into_iter().filter_map(|(at, figure)| Some((at, figure?))).collect())
    }
}

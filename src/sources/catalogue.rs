//! The sources that the administrator has named. An object in a namespace can only refer to these.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::FutureExt;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::mqtt::Broker;
use super::prometheus::Prometheus;
use super::prometheus::past::Match;
use super::registry::Registry;
use super::security::{Tls, read_secret};

const MOST_BYTES: u64 = 1 << 20;
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const SHORTEST_TOKEN: usize = 16;

/// The contents of the `--sources` file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Catalogue {
    prometheus: BTreeMap<String, Prometheus>,
    mqtt: BTreeMap<String, Broker>,
    registries: BTreeMap<String, Registry>,
    history: Option<HistorySource>,
    /// Where triggers are posted, if anywhere.
    pub push: Option<PushEndpoint>,
}

/// Where the first week of usage comes from.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct HistorySource {
    prometheus: String,
    #[serde(default, rename = "match")]
    cluster: Match,
}

/// The listener for posted triggers.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PushEndpoint {
    /// Its address.
    pub address: SocketAddr,
    tls: Option<Tls>,
    senders: BTreeMap<String, Sender>,
}

/// Whoever has a token.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sender {
    token_file: PathBuf,
    namespaces: Option<Vec<String>>,
}

impl Sender {
    fn token(&self) -> anyhow::Result<String> {
        let token = read_secret(&self.token_file)?;
        ensure!(token.len() >= SHORTEST_TOKEN, "a token has at least {SHORTEST_TOKEN} characters");
        Ok(token)
    }

    /// Whether this is the sender's token.
    pub fn has_token(&self, shown: &str) -> bool {
        self.token().is_ok_and(|token| token.as_bytes().ct_eq(shown.as_bytes()).into())
    }
}

impl PushEndpoint {
    /// Its TLS, from the files as they are now; `None` on loopback without any.
    pub fn tls(&self) -> anyhow::Result<Option<rustls::ServerConfig>> {
        let is_private = self.tls.is_some() || self.address.ip().is_loopback();
        ensure!(is_private, "tokens would cross the network in the clear: set tls, or listen on loopback");
        self.tls.as_ref().map(Tls::server).transpose()
    }
}

/// A source that a namespace may not use looks to it like one that does not exist.
fn find<'a, S>(
    (kind, sources): (&str, Option<&'a BTreeMap<String, S>>),
    name: &str,
    namespace: &str,
    namespaces: fn(&S) -> &Option<Vec<String>>,
) -> Result<&'a S, String> {
    let is_open = |source: &S| namespaces(source).as_ref().is_none_or(|only| only.iter().any(|it| it == namespace));
    let open = || sources.into_iter().flatten().filter(|(_, source)| is_open(source));
    open().find(|(known, _)| *known == name).map(|(_, source)| source).ok_or_else(|| {
        let known: Vec<&String> = open().map(|(known, _)| known).take(8).collect();
        format!("names the {kind} source {name:?}, but the operator's --sources gives this namespace only {known:?}")
    })
}

impl Catalogue {
    /// Reads the file, and checks every file that it names.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut text = String::new();
        std::fs::File::open(path)?.take(MOST_BYTES).read_to_string(&mut text)?;
        ensure!((text.len() as u64) < MOST_BYTES, "it is larger than the limit of 1 MiB");
        // A snippet of the file could put a password that was pasted into it in the log.
        let options = serde_saphyr::options! { with_snippet: false };
        let catalogue = serde_saphyr::from_str_with_options::<Option<Self>>(&text, options)?.unwrap_or_default();
        for (name, server) in &catalogue.prometheus {
            server.check().with_context(|| format!("prometheus.{name}"))?;
        }
        if let Some(history) = &catalogue.history {
            catalogue.server(&history.prometheus).context("history.prometheus")?;
        }
        for (name, broker) in &catalogue.mqtt {
            broker.options("check").with_context(|| format!("mqtt.{name}"))?;
        }
        for (host, registry) in &catalogue.registries {
            registry.check(host).with_context(|| format!("registries.{host}"))?;
        }
        if let Some(push) = &catalogue.push {
            push.tls().context("push")?;
            for (name, sender) in &push.senders {
                sender.token().with_context(|| format!("push.senders.{name}"))?;
            }
        }
        Ok(catalogue)
    }

    /// Tries every server, broker and registry. Gives each one's name, and what is wrong with it.
    pub async fn check(&self) -> BTreeMap<String, Option<String>> {
        let servers =
            self.prometheus.iter().map(|(name, it)| (format!("prometheus.{name}"), it.ping(CHECK_TIMEOUT).boxed()));
        let brokers = self.mqtt.iter().map(|(name, it)| (format!("mqtt.{name}"), it.ping(CHECK_TIMEOUT).boxed()));
        let registries = self.registries().map(|(host, it)| (format!("registries.{host}"), it.ping(host).boxed()));
        let checks = servers
            .chain(brokers)
            .chain(registries)
            .map(async |(name, ping)| (name, ping.await.err().map(|error| error.to_string())));
        futures::future::join_all(checks.collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// The registries, by the hosts that images name.
    pub fn registries(&self) -> impl Iterator<Item = (&str, &Registry)> {
        self.registries.iter().map(|(host, registry)| (host.as_str(), registry))
    }

    /// A Prometheus server, for the administrator's own use.
    pub fn server(&self, name: &str) -> anyhow::Result<&Prometheus> {
        let known = || Vec::from_iter(self.prometheus.keys());
        self.prometheus.get(name).with_context(|| format!("no server is named {name:?}: the file has {:?}", known()))
    }

    /// The server that has this cluster's past usage, if one is named.
    pub fn history(&self) -> Option<(&Prometheus, &Match)> {
        self.history.as_ref().and_then(|history| Some((self.prometheus.get(&history.prometheus)?, &history.cluster)))
    }

    /// A Prometheus server that a namespace may query.
    pub fn prometheus(&self, name: &str, namespace: &str) -> Result<&Prometheus, String> {
        find(("prometheus", Some(&self.prometheus)), name, namespace, |server| &server.namespaces)
    }

    /// A broker that a namespace may listen to.
    pub fn broker(&self, name: &str, namespace: &str) -> Result<&Broker, String> {
        find(("mqtt", Some(&self.mqtt)), name, namespace, |broker| &broker.namespaces)
    }

    /// A sender that may post to a namespace's triggers.
    pub fn sender(&self, name: &str, namespace: &str) -> Result<&Sender, String> {
        find(("push", self.push.as_ref().map(|push| &push.senders)), name, namespace, |sender| &sender.namespaces)
    }
}

//! MQTT 3.1.1. Each subscription has a connection of its own, so that a flood or a huge message harms no other.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use rumqttc::{
    AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS, SubscribeReasonCode, TlsConfiguration, Transport,
};
use serde::Deserialize;

use super::root_cause;
use super::security::{BasicAuth, Tls, read_secret, server_url};
use crate::policy::backoff::Backoff;

/// A larger packet ends the connection. Those between this and a message's own limit are only skipped.
const MOST_PACKET_BYTES: usize = 256 << 10;
const KEEP_ALIVE_SECONDS: u16 = 15;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(15) };

/// A broker.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Broker {
    url: String,
    basic_auth: Option<BasicAuth>,
    #[serde(default)]
    tls: Tls,
    pub(super) namespaces: Option<Vec<String>>,
}

/// What happens on a subscription.
#[derive(Debug)]
pub enum Notice<'a> {
    /// The broker has accepted it.
    Subscribed,
    /// It has failed, for this reason, and will be made again.
    Lost(String),
    /// A message.
    Message {
        /// The place of its topic among those subscribed to.
        topic: usize,
        /// Its contents.
        payload: &'a [u8],
        /// Whether the broker had kept it from before the subscription.
        is_retained: bool,
    },
}

/// A client's name, and the number in it. Brokers may refuse one of over 23 characters, and drop its earlier user.
fn random_name() -> (String, u64) {
    let mut random = [0; 8];
    rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut random).ok();
    let random = u64::from_le_bytes(random) >> 4;
    (format!("plimsoll{random:015x}"), random)
}

async fn next_event(events: &mut EventLoop) -> anyhow::Result<Event> {
    events.poll().await.map_err(|error| anyhow!("has no connection: {}", root_cause(&error)))
}

impl Broker {
    pub(super) fn options(&self, client_id: &str) -> anyhow::Result<MqttOptions> {
        let url = server_url(&self.url, ["mqtt", "mqtts"], "mqtts://broker:8883 or mqtt://broker:1883")?;
        let is_secure = url.scheme() == "mqtts";
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut options =
            MqttOptions::new(client_id, (host, url.port().unwrap_or(if is_secure { 8883 } else { 1883 })));
        // A session that lasted would deliver a backlog of old messages as if they were new.
        options.set_clean_session(true).set_keep_alive(KEEP_ALIVE_SECONDS);
        options.set_max_packet_size(MOST_PACKET_BYTES, MOST_PACKET_BYTES);
        let tls = self.tls.client(is_secure)?;
        if is_secure {
            options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(tls))));
        }
        if let Some(BasicAuth { username, password_file }) = &self.basic_auth {
            options.set_credentials(username, read_secret(password_file)?);
        }
        Ok(options)
    }

    /// Logs in, and out again.
    pub(super) async fn ping(&self, timeout: Duration) -> anyhow::Result<()> {
        let (client, mut events) = AsyncClient::builder(self.options(&random_name().0)?).try_build()?;
        let visit = async {
            next_event(&mut events).await?;
            client.try_disconnect()?;
            events.poll().await.ok();
            Ok(())
        };
        tokio::time::timeout(timeout, visit).await.map_err(|_| anyhow!("got no answer within {timeout:?}"))?
    }

    /// Stays subscribed for ever. Only the last topic has to be granted; those before it are heard first.
    pub async fn listen(&self, topics: &[String], mut notify: impl FnMut(Notice<'_>)) {
        let ((client_id, random), mut waited) = (random_name(), None);
        loop {
            let started = std::time::Instant::now();
            let Err(error) = self.session(&client_id, topics, &mut notify).await;
            notify(Notice::Lost(error.to_string()));
            waited.take_if(|_| started.elapsed() > RETRY.longest);
            // Clients that lost the broker together do not all come back together.
            tokio::time::sleep(RETRY.next(&mut waited).mul_f64(0.5 + (random % 512) as f64 / 1024.0)).await;
        }
    }

    async fn session(
        &self,
        client_id: &str,
        topics: &[String],
        notify: &mut impl FnMut(Notice<'_>),
    ) -> anyhow::Result<std::convert::Infallible> {
        let (client, mut events) = AsyncClient::builder(self.options(client_id)?).try_build()?;
        client.try_subscribe_many(
            topics.iter().map(|topic| rumqttc::SubscribeFilter::new(topic.clone(), QoS::AtMostOnce)),
        )?;
        loop {
            match next_event(&mut events).await? {
                Event::Incoming(Packet::SubAck(granted)) => match granted.return_codes.last() {
                    Some(SubscribeReasonCode::Success(_)) => notify(Notice::Subscribed),
                    _ => bail!("was refused its topic by the broker"),
                },
                Event::Incoming(Packet::Publish(message)) => {
                    if let Some(topic) = topics.iter().rposition(|topic| topic.as_bytes() == message.topic) {
                        notify(Notice::Message { topic, payload: &message.payload, is_retained: message.retain });
                    }
                }
                _ => {}
            }
            // Under a flood there is always a packet waiting.
            tokio::task::coop::consume_budget().await;
        }
    }
}

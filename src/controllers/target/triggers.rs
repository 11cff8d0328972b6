//! Hearing a target's triggers, and knowing when one cannot be heard.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::Targets;
use super::session::Session;
use crate::api::target::{Mqtt, Payload, TriggerSource};
use crate::policy::allowance::Allowance;
use crate::policy::scaling::Report;
use crate::sources::Signal;
use crate::sources::message::{self, Meaning};
use crate::sources::mqtt::Notice;
use crate::units::Timestamp;

/// The most messages that one trigger reads in a second.
pub const MOST_MESSAGES_PER_SECOND: u32 = 50;

/// Why a message was not read.
#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("the trigger has had its limit of {MOST_MESSAGES_PER_SECOND} messages in this second")]
    TooFast,
    #[error("the message {0}")]
    Unreadable(String),
}

/// How well one trigger is being heard.
#[derive(Debug, Default)]
pub struct Ear {
    /// Whether a first answer or connection is still awaited.
    is_starting: bool,
    /// What is wrong with the source, and what with its latest message.
    source_trouble: Option<String>,
    message_trouble: Option<String>,
    /// Whether the spec is known to fit its messages. A sender is told of a misfit itself.
    has_read: bool,
    /// The availability topics that say offline.
    offline: BTreeSet<String>,
    rate: Allowance<MOST_MESSAGES_PER_SECOND>,
    /// The latest message, if it was skipped for coming too fast. Its level must not be lost.
    skipped: Option<Vec<u8>>,
}

impl Ear {
    pub fn new(source: &TriggerSource) -> Self {
        let is_pushed = matches!(source, TriggerSource::Push(_));
        Self { is_starting: !is_pushed, has_read: is_pushed, ..Self::default() }
    }

    /// Why it cannot be heard, worded to follow its name.
    pub fn trouble(&self) -> Option<String> {
        let offline = || self.offline.first().map(|topic| format!("is offline, says {topic}"));
        self.source_trouble.clone().or_else(offline).or_else(|| self.message_trouble.clone())
    }

    /// Whether it might miss an arrival. One that is still connecting is no cause to wake a workload.
    pub fn is_deaf(&self, is_asleep: bool) -> bool {
        (self.is_starting && !is_asleep) || self.trouble().is_some()
    }

    /// Notes how the source is. Returns whether this is the first word from it, or the first after a failure.
    fn set_source(&mut self, trouble: Option<String>) -> bool {
        std::mem::take(&mut self.is_starting) | std::mem::replace(&mut self.source_trouble, trouble).is_some()
    }
}

impl Session {
    /// Takes in a message from a broker or a sender.
    pub fn hear(&self, targets: &Targets, trigger: usize, payload: &[u8], is_retained: bool) -> Result<(), Unread> {
        let now = targets.cluster.clock.now();
        let is_admitted = {
            let mut ear = self.ears[trigger].lock();
            let is_admitted = ear.rate.take(now);
            ear.skipped = (!is_admitted && payload.len() <= message::MOST_BYTES).then(|| payload.to_vec());
            is_admitted
        };
        let read = || self.read_message(trigger, payload, is_retained, now).map_err(Unread::Unreadable);
        let read = if is_admitted { read() } else { Err(Unread::TooFast) };
        let outcome = match &read {
            Ok(true) => "Arrival",
            Ok(false) => "NoArrival",
            Err(Unread::TooFast) => "TooFast",
            Err(Unread::Unreadable(_)) => "Unreadable",
        };
        targets.cluster.metrics.trigger_messages.with_label_values(&[outcome]).inc();
        if read? {
            self.arrival.notify_one();
        }
        Ok(())
    }

    /// Returns whether anyone arrived.
    fn read_message(&self, trigger: usize, payload: &[u8], is_old: bool, now: Timestamp) -> Result<bool, String> {
        let (how, topic): (&Payload, &str) = match &self.rules.triggers[trigger].1 {
            TriggerSource::Mqtt(mqtt) => (&mqtt.payload, &mqtt.topic),
            TriggerSource::Push(push) => (&push.payload, ""),
            _ => return Ok(false),
        };
        let mut ear = self.ears[trigger].lock();
        // A bridge repeats the last state of a device that is offline.
        let meaning = message::read(how, topic, payload, is_old || !ear.offline.is_empty(), now);
        ear.message_trouble = match &meaning {
            Ok(Meaning::Unavailable) => Some("is unavailable".to_owned()),
            Err(cause) if !ear.has_read => Some(format!("got a message that {cause}")),
            _ => None,
        };
        ear.has_read |= meaning.is_ok();
        drop(ear);
        Ok(matches!(meaning?, Meaning::Report(report) if self.scaler.lock().sense(trigger, now, report)))
    }

    /// Takes the level from the last message of a flood.
    pub fn hear_skipped(&self, trigger: usize, now: Timestamp) {
        let skipped = self.ears[trigger].lock().skipped.take();
        skipped.and_then(|payload| self.read_message(trigger, &payload, true, now).ok());
    }

    /// Takes in a query's count. One in doubt changes nothing.
    pub fn hear_count(&self, trigger: usize, Signal { sample, trouble }: Signal, now: Timestamp) {
        let is_first = self.ears[trigger].lock().set_source(trouble);
        if let Some(count) = sample.sound() {
            self.scaler.lock().sense(trigger, now, if is_first { Report::Old(count) } else { Report::Count(count) });
        }
    }

    pub fn hear_schedule(&self, trigger: usize, is_on: bool, now: Timestamp) {
        let is_first = self.ears[trigger].lock().set_source(None);
        self.scaler.lock().sense(
            trigger,
            now,
            if is_first { Report::Old(is_on.into()) } else { Report::Switch(is_on) },
        );
    }
}

/// Listens to every MQTT trigger, and reports those that can never be heard.
pub async fn listen(session: &Session, targets: &Targets) {
    let listen = async |(trigger, (_, source)): (usize, &(String, TriggerSource))| {
        let listened = match source {
            TriggerSource::Mqtt(mqtt) => subscribe(session, targets, trigger, mqtt).await,
            TriggerSource::Push(push) => targets.sources().sender(&push.source, &session.namespace).map(drop),
            TriggerSource::Unusable(cause) => Err(format!("cannot be used: {cause}")),
            _ => return,
        };
        session.ears[trigger].lock().set_source(listened.err());
    };
    join_all(session.rules.triggers.iter().enumerate().map(listen)).await;
}

async fn subscribe(session: &Session, targets: &Targets, trigger: usize, mqtt: &Mqtt) -> Result<(), String> {
    // Its messages come under another name, and would be taken from the group's other members.
    if ["$share/", "$queue/"].iter().any(|prefix| mqtt.topic.starts_with(prefix)) {
        return Err("is a shared subscription: name the plain topic".to_owned());
    }
    let broker = targets.sources().broker(&mqtt.source, &session.namespace)?;
    let (topics, ear) = ([mqtt.availability_topics(), vec![mqtt.topic.clone()]].concat(), &session.ears[trigger]);
    let on_notice = |notice: Notice<'_>| match notice {
        Notice::Subscribed => {
            // A broker may send a retained message before it confirms.
            let Ear { has_read, offline, .. } = std::mem::take(&mut *ear.lock());
            *ear.lock() = Ear { has_read, offline, ..Ear::default() };
            session.scaler.lock().sense(trigger, targets.cluster.clock.now(), Report::Gap);
        }
        Notice::Lost(why) => {
            let mut ear = ear.lock();
            ear.set_source(Some(why));
            ear.offline.clear();
        }
        Notice::Message { topic, payload, is_retained } if topic + 1 == topics.len() => {
            session.hear(targets, trigger, payload, is_retained).ok();
        }
        Notice::Message { topic, payload, .. } => match message::is_online(payload) {
            Some(false) => drop(ear.lock().offline.insert(topics[topic].clone())),
            _ => drop(ear.lock().offline.remove(&topics[topic])),
        },
    };
    broker.listen(&topics, on_notice).await;
    Ok(())
}

//! A pod as one of a scaled workload's replicas.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use internment::ArcIntern;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::{Expression, Selector, SelectorExt};

use super::PodSummary;
use super::pod::moment;
use crate::engine::PodId;
use crate::units::{ArcStr, Millicores, Timestamp, shared};

/// As for the HPA, a pod that has been unready since this soon after its start has never been ready.
const FIRST_READINESS: Duration = Duration::from_secs(30);

/// What scaling needs of a pod that is not being deleted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Replica {
    /// Its labels, which a map would take several times the room for.
    pub labels: ArcIntern<Vec<(ArcStr, ArcStr)>>,
    /// The pod, as the engine knows it.
    pub id: PodId,
    /// When it was created.
    pub created: Timestamp,
    /// Since when it has been ready, if it is.
    pub ready_since: Option<Timestamp>,
    /// Whether it is or has been ready.
    pub has_served: bool,
    /// When it first became ready, as far as can be told.
    pub first_ready: Option<Timestamp>,
    /// Its own address. A pod on its node's network has none.
    pub address: Option<IpAddr>,
    /// Its containers' named ports.
    pub ports: ArcIntern<Vec<(ArcStr, u16)>>,
    /// The CPU that its author requested.
    pub request: Millicores,
    /// The cores that it uses, and when its kubelet said so.
    pub usage: Option<(Timestamp, f64)>,
}

impl Replica {
    /// Reads a pod; `None` if it is being deleted.
    pub fn of(pod: &Pod, summary: &PodSummary, id: PodId) -> Option<Self> {
        let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
        let readiness = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let changed = readiness.and_then(|condition| moment(condition.last_transition_time.as_ref()?));
        let is_ready = readiness.is_some_and(|condition| condition.status == "True");
        let ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
        let has_restarted = status.container_statuses.iter().flatten().any(|container| container.restart_count > 0);
        let created = moment(pod.metadata.creation_timestamp.as_ref()?)?;
        pod.metadata.deletion_timestamp.is_none().then(|| Self {
            labels: Vec::from_iter(pod.labels().iter().map(|(key, value)| (shared(key), shared(value)))).into(),
            id,
            created,
            ready_since: is_ready.then(|| changed.unwrap_or(created)),
            has_served: is_ready
                || changed.zip(summary.started).is_some_and(|(at, start)| at > start + FIRST_READINESS),
            first_ready: changed.filter(|_| is_ready && !has_restarted),
            address: status.pod_ip.as_ref().filter(|_| spec.host_network != Some(true)).and_then(|ip| ip.parse().ok()),
            ports: Vec::from_iter(
                ports.filter_map(|it| Some((shared(it.name.as_ref()?), it.container_port.try_into().ok()?))),
            )
            .into(),
            request: summary.written.request(),
            usage: None,
        })
    }

    /// Whether a selector picks it.
    pub fn is_picked_by(&self, selector: &Selector) -> bool {
        selector.matches(&self.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
    }
}

/// Parses a label selector as a scale subresource prints it. An empty one is refused, as it would match every pod.
pub fn parse_selector(text: &str) -> Option<Selector> {
    let mut is_in_set = false;
    let terms = text.split(|c| {
        is_in_set = (is_in_set || c == '(') && c != ')';
        c == ',' && !is_in_set
    });
    terms.map(expression).collect::<Option<Vec<_>>>().map(Selector::from_iter)
}

fn expression(term: &str) -> Option<Expression> {
    let word = |text: &str| {
        let is_plain = text.trim().chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        is_plain.then(|| text.trim().to_owned())
    };
    let key = |text: &str| word(text).filter(|key| !key.is_empty());
    let set = |text: &str| text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(word).collect();
    let set: &dyn Fn(&str) -> Option<BTreeSet<String>> = &set;
    Some(if let Some((name, values)) = term.split_once(" notin ") {
        Expression::NotIn(key(name)?, set(values)?)
    } else if let Some((name, values)) = term.split_once(" in ") {
        Expression::In(key(name)?, set(values)?)
    } else if let Some((name, value)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, word(value)?)
    } else if let Some((name, value)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(name)?, word(value)?)
    } else if let Some(name) = term.trim().strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_form_of_selector_is_read() {
        let labels = BTreeMap::from([("app", "web"), ("a.io/tier", "b")].map(|(k, v)| (k.to_owned(), v.to_owned())));
        for (text, matches) in [
            ("app=web", Some(true)),
            ("app==web, a.io/tier in (a,b),!canary", Some(true)),
            ("a.io/tier notin (a, b),app", Some(false)),
            ("app!=web", Some(false)),
            ("app=", Some(false)),
            ("", None),
            ("app=web,", None),
            ("size>3", None),
        ] {
            assert_eq!(parse_selector(text).map(|selector| selector.matches(&labels)), matches, "{text}");
        }
    }
}

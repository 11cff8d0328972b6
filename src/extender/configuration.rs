//! The kube-scheduler configuration that calls the extender.

use std::net::SocketAddr;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::authority::{Identity, SERVER_NAME};
use crate::api::{MARKER, Routing, SCHEDULER_NAME};

/// Where a scheduler finds the extender.
pub enum Endpoint {
    /// On its own machine, in plain HTTP.
    Loopback(SocketAddr),
    /// Anywhere, with a certificate at each end.
    Secure {
        /// The host and port.
        address: String,
        /// The authority to trust, in PEM.
        authority: String,
        /// Who the scheduler is.
        identity: Identity,
    },
}

/// A `KubeSchedulerConfiguration`. `kubeconfig` is for a scheduler that has no service account.
pub fn scheduler_configuration(routing: Routing, endpoint: Endpoint, kubeconfig: Option<&str>) -> Value {
    let mut extender = json!({
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "bindVerb": "bind",
        "preemptVerb": "preempt",
        // The gaps between scores are chosen for this weight. Any more would override preferred affinity.
        "weight": 2,
        "nodeCacheCapable": true,
        // A pod whose request was lowered must wait rather than be placed unchecked.
        "ignorable": false,
        // The scheduler takes one pod at a time, so this is what a hung extender costs the next pod.
        "httpTimeout": "1s",
    });
    match endpoint {
        Endpoint::Loopback(address) => extender["urlPrefix"] = format!("http://{address}").into(),
        Endpoint::Secure { address, authority, identity } => {
            let [ca, certificate, key] =
                [authority, identity.certificate, identity.key].map(|pem| ByteString(pem.into()));
            extender["urlPrefix"] = format!("https://{address}").into();
            extender["enableHTTPS"] = true.into();
            extender["tlsConfig"] =
                json!({"serverName": SERVER_NAME, "caData": ca, "certData": certificate, "keyData": key});
        }
    }
    let mut configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
    });
    if routing == Routing::Own {
        let off = ["NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality"]
            .map(|name| json!({ "name": name }));
        configuration["profiles"] =
            json!([{ "schedulerName": SCHEDULER_NAME, "plugins": { "score": { "disabled": off } } }]);
        // It runs only beside the leader, so the operator's Lease serves for both.
        configuration["leaderElection"] = json!({ "leaderElect": false });
    } else {
        extender["managedResources"] = json!([{ "name": MARKER, "ignoredByScheduler": true }]);
    }
    configuration["extenders"] = json!([extender]);
    if let Some(path) = kubeconfig {
        configuration["clientConnection"] = json!({ "kubeconfig": path });
    }
    configuration
}

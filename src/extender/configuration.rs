//! The kube-scheduler configuration that calls the extender.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::api::{MARKER, Routing, SCHEDULER_NAME};

/// A `KubeSchedulerConfiguration`.
///
/// `namespace` holds the Lease of Plimsoll's own scheduler, and `kubeconfig` is for one that runs outside a pod.
pub fn scheduler_configuration(
    routing: Routing,
    extender: SocketAddr,
    namespace: &str,
    kubeconfig: Option<&str>,
) -> Value {
    let mut configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        // The scheduler draws no second sample if the extender refuses the whole of its first.
        "percentageOfNodesToScore": 100,
        "extenders": [{
            "urlPrefix": format!("http://{extender}"),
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
        }],
    });
    match routing {
        Routing::Own => {
            let off = ["NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality"]
                .map(|name| json!({ "name": name }));
            configuration["profiles"] =
                json!([{ "schedulerName": SCHEDULER_NAME, "plugins": { "score": { "disabled": off } } }]);
            configuration["leaderElection"] =
                json!({ "resourceName": "plimsoll-scheduler", "resourceNamespace": namespace });
        }
        Routing::Default => {
            configuration["extenders"][0]["managedResources"] = json!([{ "name": MARKER, "ignoredByScheduler": true }]);
        }
    }
    if let Some(path) = kubeconfig {
        configuration["clientConnection"] = json!({ "kubeconfig": path });
    }
    configuration
}

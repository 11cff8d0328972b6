//! Workloads as a real cluster would have them.

use std::sync::atomic::{AtomicU64, Ordering};

use plimsoll::api::{CLASS_LABEL, ORIGINAL_ANNOTATION, PLACED_ANNOTATION};
use plimsoll_e2e::merged;
use serde_json::{Value, json};

pub const WORKLOADS_PER_NAMESPACE: usize = 50;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// What the API server records of who wrote which field. It is a third of a pod.
fn fields_of(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (format!("f:{name}"), fields_of(field))).collect(),
        Value::Array(items) => items.first().map_or(json!({}), fields_of),
        _ => json!({}),
    }
}

/// An object with what the API server would have added.
pub fn stored(object: Value) -> Value {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let uid = format!("5f3c1a9e-0000-4000-8000-{:012x}", COUNT.fetch_add(1, Ordering::Relaxed));
    let (version, fields) = (&object["apiVersion"], fields_of(&object));
    let managed = json!({"manager": "bench", "operation": "Update", "apiVersion": version, "fieldsType": "FieldsV1", "fieldsV1": fields});
    merged(
        object,
        json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": LONG_AGO, "managedFields": [managed]}}),
    )
}

/// One release of a Deployment.
#[derive(Clone, Copy)]
pub struct Release {
    pub workload: usize,
    pub number: usize,
    pub replicas: usize,
    pub opts_in: bool,
}

impl Release {
    pub fn namespace(self) -> String {
        format!("team-{}", self.workload / WORKLOADS_PER_NAMESPACE)
    }

    pub fn app(self) -> String {
        format!("checkout-service-{}", self.workload)
    }

    /// The name of its ReplicaSet.
    pub fn name(self) -> String {
        format!("{}-{:010x}", self.app(), self.number)
    }

    fn template(self) -> Value {
        let labels = json!({"app": self.app(), "release": self.name(), "tier": "backend", CLASS_LABEL: self.opts_in.then_some("own-size")});
        let container = json!({
            "name": "app", "image": format!("registry.example.com/shop/{}:{}", self.app(), self.number),
            "ports": [{"name": "http", "containerPort": 8080}], "env": [{"name": "LOG_LEVEL", "value": "info"}],
            "resources": {"requests": {"cpu": "1", "memory": "256Mi"}, "limits": {"cpu": "2", "memory": "512Mi"}},
        });
        merged(json!({}), json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}}))
    }

    fn owned(self, [version, kind, name]: [&str; 3], owner: Option<[&str; 2]>) -> Value {
        let reference = |[kind, name]: [&str; 2]| json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
        let metadata = json!({"namespace": self.namespace(), "name": name, "ownerReferences": Vec::from_iter(owner.map(reference))});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata})
    }

    fn controlling(self, object: Value, labels: Value) -> Value {
        let spec = json!({"replicas": self.replicas, "selector": {"matchLabels": labels}, "template": self.template()});
        merged(object, json!({"spec": spec, "status": {"replicas": self.replicas}}))
    }

    pub fn deployment(self) -> Value {
        self.controlling(self.owned(["apps/v1", "Deployment", &self.app()], None), json!({"app": self.app()}))
    }

    pub fn replica_set(self) -> Value {
        let object = self.owned(["apps/v1", "ReplicaSet", &self.name()], Some(["Deployment", &self.app()]));
        self.controlling(object, json!({"release": self.name()}))
    }

    /// A pod as its ReplicaSet would create it.
    pub fn pod(self, replica: usize) -> Value {
        let name = format!("{}-{replica:05}", self.name());
        merged(self.owned(["v1", "Pod", &name], Some(["ReplicaSet", &self.name()])), self.template())
    }

    /// The same once it has been sized, placed and started.
    pub fn running_pod(self, replica: usize, node: usize) -> Value {
        let mut pod = merged(self.pod(replica), json!({"spec": {"nodeName": format!("node-{node}")}}));
        if self.opts_in {
            let change =
                json!({"written": {"request": "1", "limit": "2"}, "admitted": {"request": "250m", "limit": "2"}});
            let record = json!({"version": 1, "class": "own-size", "baseline": "1", "containers": {"app": change}});
            pod["metadata"]["annotations"] =
                json!({ORIGINAL_ANNOTATION: record.to_string(), PLACED_ANNOTATION: "0.00%"});
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "250m".into();
            pod["spec"]["schedulerName"] = "plimsoll".into();
        }
        let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": LONG_AGO}));
        let container = &pod["spec"]["containers"][0];
        let status = json!({
            "name": "app", "image": container["image"], "imageID": container["image"], "resources": container["resources"],
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}},
        });
        pod["status"] = json!({
            "phase": "Running", "qosClass": "Burstable", "startTime": LONG_AGO, "podIP": "127.0.0.1",
            "conditions": conditions, "containerStatuses": [status],
        });
        pod
    }
}

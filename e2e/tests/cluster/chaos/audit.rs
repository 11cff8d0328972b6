//! The safety rules that the API server's audit log can show to be broken. It uses none of Plimsoll's code.

use std::collections::BTreeSet;

use serde_json::{Value, json};

const OPERATOR: &str = "system:serviceaccount:plimsoll-system:plimsoll";
/// What every pod is written with and uses, in millicores, and the replicas that the scaled workload needs.
pub const WRITTEN: f64 = 1000.0;
pub const USED: f64 = 200.0;
pub const REPLICAS: u64 = 4;

/// The number of a rule, and what broke it.
pub type Breach = (u8, String);

pub fn policy() -> Value {
    let written = json!([
        {"group": "", "resources": ["pods", "pods/binding", "pods/resize", "pods/eviction"]},
        {"group": "apps", "resources": ["deployments/scale"]},
    ]);
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "omitManagedFields": true,
        "rules": [
            {"level": "RequestResponse", "verbs": ["create", "update", "patch", "delete", "deletecollection"], "resources": written},
            {"level": "Metadata", "users": [OPERATOR]},
        ],
    })
}

pub fn resources() -> Value {
    json!({"requests": {"cpu": "1", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "128Mi"}})
}

/// A pod's CPU request.
pub fn request_of(pod: &Value) -> f64 {
    let text = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap_or("0");
    text.strip_suffix('m').map_or_else(|| text.parse().map(|cores: f64| 1000.0 * cores), str::parse).unwrap()
}

#[derive(Default)]
pub struct Checker {
    lowered: BTreeSet<String>,
    /// Whether the scaled workload has reached its count, which its load gives no cause to leave.
    is_steady: bool,
    /// How many lowered pods the operator has bound, to show that the rules were put to the test.
    pub bindings: usize,
}

impl Checker {
    /// The rule that an event breaks, if any.
    pub fn judge(&mut self, event: &Value) -> Option<Breach> {
        let text = |path: &str| event.pointer(path).and_then(Value::as_str).unwrap_or_default();
        let (is_ours, about) =
            (text("/user/username") == OPERATOR, (text("/objectRef/resource"), text("/objectRef/subresource")));
        let (name, object) = (text("/objectRef/name"), &event["responseObject"]);
        let is_write = !["get", "list", "watch"].contains(&text("/verb")) && !text("/requestURI").contains("dryRun");
        let rule = match about {
            (_, "proxy") if is_ours => 9,
            ("secrets", _) if is_ours && text("/objectRef/namespace") != "plimsoll-system" => 9,
            _ if !is_write => return None,
            ("pods", _) if is_ours && name.starts_with("bystander") => 1,
            ("pods", part) if is_ours && (part == "eviction" || text("/verb").starts_with("delete")) => 6,
            _ if event["responseStatus"]["code"].as_u64() >= Some(300) => return None,
            ("pods", "binding") if self.lowered.contains(name) => {
                self.bindings += usize::from(is_ours);
                (!is_ours).then_some(2)?
            }
            ("pods", _) if object["kind"] == "Pod" => self.judge_pod(object)?,
            ("deployments", "scale") if is_ours => {
                let replicas = object["spec"]["replicas"].as_u64().unwrap_or(0);
                self.is_steady |= replicas == REPLICAS;
                (self.is_steady && replicas != REPLICAS).then_some(if replicas < REPLICAS { 3 } else { 7 })?
            }
            _ => return None,
        };
        Some((rule, event.to_string()))
    }

    fn judge_pod(&mut self, pod: &Value) -> Option<u8> {
        let (name, request) = (pod["metadata"]["name"].as_str()?, request_of(pod));
        let (own, written) = (&pod["spec"]["containers"][0]["resources"], resources());
        self.lowered.extend((request < WRITTEN).then(|| name.to_owned()));
        let is_marked = pod["spec"]["schedulerName"] == "plimsoll" || pod["metadata"]["annotations"].is_object();
        let broken = [
            (1, name.starts_with("bystander") && (*own != written || is_marked)),
            (3, request < USED / 2.0),
            (4, ["requests", "limits"].iter().any(|side| own[side]["memory"] != written[side]["memory"])),
            (5, name.starts_with("autoscaled") && *own != written),
        ];
        broken.into_iter().find_map(|(rule, is_broken)| is_broken.then_some(rule))
    }
}

#[test]
fn each_rule_is_seen_to_be_broken() {
    let event = |user: &str, verb: &str, [resource, part, name]: [&str; 3], object: Value| {
        let about = json!({"resource": resource, "subresource": part, "name": name, "namespace": "default"});
        json!({"user": {"username": user}, "verb": verb, "objectRef": about, "responseObject": object})
    };
    let created = |name: &str, requests: Value| {
        let container = json!({"resources": plimsoll_e2e::merged(resources(), json!({"requests": requests}))});
        let pod = json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}});
        event("controller", "create", ["pods", "", ""], pod)
    };
    let scaled = |replicas: u64| {
        event(OPERATOR, "patch", ["deployments", "scale", "a"], json!({"spec": {"replicas": replicas}}))
    };
    let mut checker = Checker::default();
    for (event, rule) in [
        (created("bystander", json!({})), None),
        (created("bystander", json!({"cpu": "900m"})), Some(1)),
        (event(OPERATOR, "patch", ["pods", "", "bystander"], Value::Null), Some(1)),
        (created("web", json!({"cpu": "200m"})), None),
        (event(OPERATOR, "create", ["pods", "binding", "web"], Value::Null), None),
        (event("scheduler", "create", ["pods", "binding", "web"], Value::Null), Some(2)),
        (created("web", json!({"cpu": "10m"})), Some(3)),
        (created("web", json!({"memory": "32Mi"})), Some(4)),
        (created("autoscaled", json!({"cpu": "200m"})), Some(5)),
        (event(OPERATOR, "create", ["pods", "eviction", "web"], Value::Null), Some(6)),
        (scaled(REPLICAS), None),
        (scaled(REPLICAS - 1), Some(3)),
        (scaled(REPLICAS + 1), Some(7)),
        (event(OPERATOR, "list", ["secrets", "", ""], Value::Null), Some(9)),
        (event(OPERATOR, "get", ["nodes", "proxy", "a"], Value::Null), Some(9)),
    ] {
        assert_eq!(checker.judge(&event).map(|(rule, _)| rule), rule, "{event}");
    }
}

//! The demo's Deployments, and their usage in speeded-up time.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use plimsoll::replay::packing::{Overrides, Trace, TracedPod};
use plimsoll::units::Millicores;
use serde_json::{Value, json};

/// How long a day of the trace lasts.
pub const DAY: Duration = Duration::from_secs(6);
/// How many days are played. A longer trace gives its last days, and a shorter one repeats.
pub const DAYS: u32 = 10;
/// As many as two small cores can start twice over in a few seconds.
const MOST_PODS: usize = 200;

/// Services taken from a trace: those that run halfway through the days played.
pub struct Workload {
    trace: Trace,
    first_step: usize,
    /// By Deployment: a typical pod, and how many there are.
    services: BTreeMap<String, (TracedPod, usize)>,
    pub node_cpu: Millicores,
}

impl Workload {
    pub fn load(folder: Option<&Path>, node_cpu: Option<Millicores>) -> anyhow::Result<Self> {
        let trace = match folder {
            Some(folder) => {
                let mut trace = Trace::read(folder)?;
                trace.fit_to_nodes(Overrides { cpu: node_cpu, memory: Some(u32::MAX), pods: None })?;
                trace
            }
            None => Trace::synthetic(1, 60, DAYS as usize),
        };
        let steps = trace.usage.len();
        let first_step = steps.saturating_sub((f64::from(DAYS) * 86_400.0 / trace.step.as_secs_f64()) as usize);
        let mut running: BTreeMap<&str, Vec<&TracedPod>> = BTreeMap::new();
        for pod in trace.pods.iter().filter(|pod| pod.steps.contains(&first_step.midpoint(steps))) {
            running.entry(&pod.arrival.workload).or_default().push(pod);
        }
        let (mut services, mut pods) = (BTreeMap::new(), 0);
        for replicas in running.into_values() {
            if pods + replicas.len() <= MOST_PODS {
                pods += replicas.len();
                services.insert(format!("service-{}", services.len()), (replicas[0].clone(), replicas.len()));
            }
        }
        let largest = services.values().filter_map(|(pod, _)| pod.arrival.request).max();
        let node_cpu = node_cpu.unwrap_or(Millicores(if largest > Some(Millicores(4000)) { 48_000 } else { 16_000 }));
        ensure!(pods > 0, "no pod runs in the middle of the trace");
        ensure!(
            largest <= Some(node_cpu) && node_cpu.0 >= 1000,
            "--node-cpu must be at least 1, and hold the largest pod"
        );
        Ok(Self { trace, first_step, services, node_cpu })
    }

    pub fn pods(&self) -> usize {
        self.services.values().map(|(_, replicas)| replicas).sum()
    }

    pub fn requested(&self) -> Millicores {
        let of_service = |(pod, replicas): &(TracedPod, usize)| std::iter::repeat_n(pod.arrival.request, *replicas);
        self.services.values().flat_map(of_service).flatten().sum()
    }

    /// A namespace with all the Deployments, held to the pool of nodes of the same name.
    pub fn manifests(&self, namespace: &str) -> Value {
        let deployment = |(name, (pod, replicas)): (&String, &(TracedPod, usize))| {
            let cpu = |amount: Option<Millicores>| amount.map_or(json!({}), |amount| json!({"cpu": amount}));
            let resources = json!({"requests": cpu(pod.arrival.request), "limits": cpu(pod.arrival.limit)});
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": namespace},
                "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "strategy": {"type": "Recreate"}, "template": {
                    "metadata": {"labels": {"app": name}},
                    "spec": {
                        "nodeSelector": {"pool": namespace}, "terminationGracePeriodSeconds": 0,
                        "containers": [{"name": "app", "image": "app", "resources": resources}],
                    },
                }},
            })
        };
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        let items: Vec<Value> = std::iter::once(namespace).chain(self.services.iter().map(deployment)).collect();
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    }

    /// What a pod of a Deployment wants, some time into the demo. Without a sample, that is its request.
    pub fn demand(&self, app: &str, elapsed: Duration) -> f64 {
        let steps = (elapsed.div_duration_f64(DAY) * 86_400.0 / self.trace.step.as_secs_f64()) as usize;
        let step = self.first_step + steps % (self.trace.usage.len() - self.first_step);
        let wanted =
            |(pod, _): &(TracedPod, _)| self.trace.demand(pod, step).or(pod.arrival.request.map(|r| r.0.into()));
        self.services.get(app).and_then(wanted).unwrap_or(0.0)
    }
}

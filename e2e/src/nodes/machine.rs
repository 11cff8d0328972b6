//! One node's CPU: what its pods want, what they get, and the counters that result.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use plimsoll::units::Millicores;

pub(super) type Demand = Box<dyn Fn(&SimulatedPod) -> f64 + Send>;

/// A running pod.
#[derive(Debug, Clone)]
pub struct SimulatedPod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its `app` label.
    pub app: String,
    /// Its CPU limit.
    pub limit: Option<Millicores>,
    /// Whether it has finished starting.
    pub is_ready: bool,
}

/// What a kubelet answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reporting {
    /// The truth.
    Live,
    /// The same page for ever.
    Frozen,
    /// An error.
    Failing,
    /// The truth, after this long.
    Slow(Duration),
    /// The truth, by a clock that is this many milliseconds ahead.
    Skewed(i64),
}

/// What a kubelet makes of a resize.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resizing {
    /// It applies it.
    Applies,
    /// It says nothing.
    Ignores,
    /// It sets a condition with this reason: `Deferred`, `Infeasible` or `Error`.
    Answers(&'static str),
}

/// What really happened on a node, which no policy can see.
#[derive(Debug, Clone, Copy, Default)]
pub struct NodeTally {
    /// Its pods now.
    pub pods: usize,
    /// Seconds for which it had any.
    pub occupied: f64,
    /// Seconds for which they wanted more than it has.
    pub overloaded: f64,
    /// What they used, in seconds of the whole node.
    pub used: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PodCounters {
    core_seconds: f64,
    throttled_periods: f64,
}

pub(super) struct Machine {
    pub pool: String,
    /// How long its pods take to start.
    pub startup: Duration,
    pub resizing: Resizing,
    /// By UID.
    pub pods: BTreeMap<String, (SimulatedPod, PodCounters)>,
    capacity: f64,
    core_seconds: f64,
    millis: Option<i64>,
    /// `None` while live; otherwise the fixed answer.
    fixed: Option<Option<String>>,
    pub delay: Duration,
    skew: i64,
    tally: NodeTally,
}

impl Machine {
    pub fn new(pool: &str, cpu: Millicores) -> Self {
        let (pool, capacity) = (pool.to_owned(), cpu.0.into());
        Self {
            pool,
            startup: Duration::ZERO,
            resizing: Resizing::Applies,
            pods: BTreeMap::new(),
            capacity,
            core_seconds: 0.0,
            millis: None,
            fixed: None,
            delay: Duration::ZERO,
            skew: 0,
            tally: NodeTally::default(),
        }
    }

    /// Pods get what they want, up to their limits; an overloaded node is shared in proportion.
    pub fn run_until(&mut self, millis: i64, demand: &Demand) {
        let seconds = self.millis.replace(millis).map_or(0.0, |earlier| (millis - earlier) as f64 / 1000.0);
        let wants = |(pod, _): &(SimulatedPod, _)| {
            let (wanted, limit) = (demand(pod), pod.limit.map_or(f64::MAX, |limit| limit.0.into()));
            (wanted.min(limit), wanted > limit)
        };
        let wanted: Vec<_> = self.pods.values().map(wants).collect();
        let total: f64 = wanted.iter().map(|(wanted, _)| wanted).sum();
        let served = self.capacity / total.max(self.capacity);
        for ((_, counters), (wanted, is_limited)) in self.pods.values_mut().zip(wanted) {
            counters.core_seconds += served * wanted / 1000.0 * seconds;
            counters.throttled_periods += if is_limited && served == 1.0 { 10.0 * seconds } else { 0.0 };
        }
        self.core_seconds += served * total / 1000.0 * seconds;
        self.tally.occupied += if self.pods.is_empty() { 0.0 } else { seconds };
        self.tally.overloaded += if total > self.capacity { seconds } else { 0.0 };
        self.tally.used += served * total / self.capacity * seconds;
    }

    pub fn report(&mut self, reporting: Reporting) {
        self.fixed = match reporting {
            Reporting::Live | Reporting::Slow(_) | Reporting::Skewed(_) => None,
            Reporting::Frozen => Some(self.page()),
            Reporting::Failing => Some(None),
        };
        self.delay = if let Reporting::Slow(delay) = reporting { delay } else { Duration::ZERO };
        self.skew = if let Reporting::Skewed(millis) = reporting { millis } else { 0 };
    }

    /// The CPU part of `/metrics/resource`; `None` for an error.
    pub fn page(&self) -> Option<String> {
        if let Some(fixed) = &self.fixed {
            return fixed.clone();
        }
        let millis = self.millis? + self.skew;
        let mut page = format!(
            "# TYPE node_cpu_usage_seconds_total counter\nnode_cpu_usage_seconds_total {} {millis}\n\
             # TYPE pod_cpu_usage_seconds_total counter\n",
            self.core_seconds
        );
        for (SimulatedPod { namespace, name, .. }, PodCounters { core_seconds: used, .. }) in self.pods.values() {
            writeln!(page, "pod_cpu_usage_seconds_total{{namespace=\"{namespace}\",pod=\"{name}\"}} {used} {millis}")
                .ok()?;
        }
        Some(page + "# TYPE resource_scrape_error gauge\nresource_scrape_error 0\n")
    }

    /// The CPU part of `/metrics/cadvisor`, as if each pod had one container.
    pub fn cadvisor_page(&self) -> Option<String> {
        let millis = self.millis.filter(|_| self.fixed.is_none())?;
        let lines = self.pods.iter().flat_map(|(uid, (SimulatedPod { namespace, name, limit, .. }, counters))| {
            let labels = format!(r#"{{container="app",id="/{uid}/app",namespace="{namespace}",pod="{name}"}}"#);
            let throttled = limit.map(|_| ("cfs_throttled_periods", counters.throttled_periods));
            let counted = throttled.into_iter().chain([("usage_seconds", counters.core_seconds)]);
            counted.map(move |(name, value)| format!("container_cpu_{name}_total{labels} {value} {millis}\n"))
        });
        Some(lines.collect())
    }

    pub fn tally(&self) -> NodeTally {
        NodeTally { pods: self.pods.len(), ..self.tally }
    }

    pub fn reset_tally(&mut self) {
        self.tally = NodeTally::default();
    }
}

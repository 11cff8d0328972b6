//! A kubelet's CPU counters, turned into rates by the samples' own timestamps.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus_parse::{Sample, Scrape, Value};

use crate::policy::credits::Meter;
use crate::units::{PodName, Timestamp, shared};

const NODE: &str = "node_cpu_usage_seconds_total";
const POD: &str = "pod_cpu_usage_seconds_total";
const MEMORY: &str = "pod_memory_working_set_bytes";
const FAILURE: &str = "resource_scrape_error";
/// A kubelet refreshes a pod's counter up to 20 s later than its node's. Beyond this, the pod's is stuck.
const MOST_LAG_MILLIS: i64 = 60_000;
/// A mean over a longer silence says little about now.
const MOST_GAP_MILLIS: i64 = 600_000;

/// What a node and its pods are using, in millicores.
#[derive(Debug, Clone, PartialEq)]
pub struct Usage {
    /// The whole node.
    pub node: f32,
    /// Each pod for which there is a rate, by namespace and name.
    pub pods: Vec<(PodName, f32)>,
}

/// A page that says nothing of the node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PageError {
    /// The kubelet could not read its own statistics.
    #[error("reports {FAILURE}")]
    KubeletFailed,
    /// The node's counter is absent, or is not a number.
    #[error("reports no {NODE}")]
    NoNodeCounter,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Counter {
    pub millis: i64,
    core_seconds: f64,
    /// In thousandths each second.
    pub rate: Option<f32>,
}

impl Counter {
    pub fn read(sample: &Sample) -> Option<Self> {
        let (Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value)) = sample.value else { return None };
        let millis = sample.timestamp.as_millisecond();
        (value.is_finite() && value >= 0.0).then_some(Self { millis, core_seconds: value, rate: None })
    }

    /// A repeated sample keeps its rate. A counter or a clock that went back starts again without one. So does a clock
    /// that has moved on much further than the time that has `passed`, which would make the rate almost zero.
    pub fn after(self, earlier: Option<Self>, passed: Duration) -> Self {
        let Some(earlier) = earlier else { return self };
        let (millis, core_seconds) = (self.millis - earlier.millis, self.core_seconds - earlier.core_seconds);
        if millis == 0 {
            return earlier;
        }
        let most = (passed.as_millis() as i64).saturating_add(MOST_LAG_MILLIS).min(MOST_GAP_MILLIS);
        let continues = (1..=most).contains(&millis) && core_seconds >= 0.0;
        Self { rate: continues.then(|| (core_seconds * 1e6 / millis as f64) as f32), ..self }
    }
}

fn samples(page: &str, is_wanted: impl Fn(&&str) -> bool) -> Vec<Sample> {
    let lines = page.lines().filter(is_wanted).map(|line| Ok(line.to_owned()));
    Scrape::parse(lines).map_or(Vec::new(), |page| page.samples)
}

/// The bytes of memory that a page shows a pod to be using.
pub fn memory_of(page: &str, (namespace, pod): &PodName) -> Option<f64> {
    let samples = samples(page, |line| line.starts_with(MEMORY) && line.contains(pod.as_str()));
    let is_own = |it: &&Sample| it.labels.get("namespace") == Some(namespace) && it.labels.get("pod") == Some(pod);
    samples.iter().filter(is_own).find_map(Counter::read).map(|gauge| gauge.core_seconds).filter(|bytes| *bytes > 0.0)
}

/// The last readings of one kubelet.
#[derive(Debug, Default)]
pub struct Counters {
    read_at: Timestamp,
    node: Option<Counter>,
    /// Sorted by name. A hash table would be twice the size.
    pods: Box<[(PodName, Counter)]>,
}

impl Counters {
    fn of(&self, pod: &PodName) -> Option<Counter> {
        self.pods.binary_search_by_key(&pod, |(name, _)| name).ok().map(|at| self.pods[at].1)
    }

    fn as_meter(&self, pod: &Counter) -> Meter {
        let newest = self.node.map_or(0, |node| node.millis);
        let age = Duration::from_millis((newest - pod.millis).clamp(0, MOST_LAG_MILLIS).unsigned_abs());
        Meter { at: Timestamp(pod.millis.max(0).unsigned_abs()), used: pod.core_seconds, age }
    }

    /// Each pod's running total, as the last page had it.
    pub fn meters(&self) -> impl Iterator<Item = (&PodName, Meter)> {
        self.pods.iter().map(|(name, pod)| (name, self.as_meter(pod)))
    }

    /// One pod's.
    pub fn meter(&self, name: &PodName) -> Option<Meter> {
        self.of(name).map(|pod| self.as_meter(&pod))
    }

    /// Takes in a page. There is usage only if the node's counter has moved on since the last one.
    pub fn read(&mut self, page: &str, now: Timestamp) -> Result<Option<Usage>, PageError> {
        let samples = samples(page, |line| [NODE, POD, FAILURE].iter().any(|name| line.starts_with(name)));
        let counters = |name| {
            let named = samples.iter().filter(move |sample| sample.metric == name);
            named.filter_map(|sample| Some((&sample.labels, Counter::read(sample)?)))
        };
        if counters(FAILURE).any(|(_, failure)| failure.core_seconds > 0.0) {
            return Err(PageError::KubeletFailed);
        }
        let node = counters(NODE).next().ok_or(PageError::NoNodeCounter)?.1;
        let passed = now.since(std::mem::replace(&mut self.read_at, now));
        let node = node.after(self.node, passed);
        let pods = counters(POD).filter_map(|(labels, counter)| {
            let name = (shared(labels.get("namespace")?), shared(labels.get("pod")?));
            let counter = counter.after(self.of(&name), passed);
            Some((name, counter))
        });
        self.pods = pods.collect::<BTreeMap<_, _>>().into_iter().collect();
        let moved_on = self.node.replace(node).is_some_and(|earlier| earlier.millis != node.millis);

        let current = self.pods.iter().filter(|(_, pod)| node.millis - pod.millis <= MOST_LAG_MILLIS);
        let pods = current.filter_map(|(name, pod)| Some((name.clone(), pod.rate?)));
        Ok(node.rate.filter(|_| moved_on).map(|node| Usage { node, pods: pods.collect() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A page with the node's and one pod's counter, each as core-seconds and seconds.
    fn page(node: (&str, i64), pod: (&str, i64)) -> String {
        format!(
            "# TYPE {NODE} counter\n{NODE} {} {}000\n\
             container_cpu_usage_seconds_total{{container=\"c\",namespace=\"shop\",pod=\"web\"}} 99 1000\n\
             {POD}{{namespace=\"shop\",pod=\"web\"}} {} {}000\n{FAILURE} 0\n",
            node.0, node.1, pod.0, pod.1
        )
    }

    fn last_of(pages: &[String]) -> Result<Option<(f32, Option<f32>)>, PageError> {
        let mut counters = Counters::default();
        let usage = pages
            .iter()
            .zip(0..)
            .map(|(page, minute)| counters.read(page, Timestamp(60_000 * minute)))
            .reduce(|_, later| later)
            .unwrap()?;
        Ok(usage.map(|usage| (usage.node, usage.pods.first().map(|(_, rate)| *rate))))
    }

    #[test]
    fn rates_follow_each_sample_s_own_timestamp() {
        let pages = [page(("50", 100), ("5", 90)), page(("7e1", 110), ("10", 110))];
        assert_eq!(last_of(&pages[..1]), Ok(None));
        assert_eq!(last_of(&pages), Ok(Some((2000.0, Some(250.0)))));
    }

    #[test]
    fn a_repeated_page_is_not_fresh_data() {
        let second = page(("70", 110), ("10", 110));
        assert_eq!(last_of(&[page(("50", 100), ("5", 100)), second.clone(), second]), Ok(None));
    }

    #[test]
    fn a_lagging_pod_keeps_its_rate_until_it_is_stuck() {
        let start = [page(("50", 100), ("5", 100)), page(("60", 110), ("10", 110))];
        let then = |node| last_of(&[start[0].clone(), start[1].clone(), page(node, ("10", 110))]);
        assert_eq!(then(("70", 120)), Ok(Some((1000.0, Some(500.0)))));
        assert_eq!(then(("150", 200)), Ok(Some((1000.0, None))));
    }

    #[test]
    fn a_clock_that_jumps_ahead_gives_no_rate_until_the_next_page() {
        let pages = [page(("50", 100), ("5", 100)), page(("60", 400), ("6", 400)), page(("70", 410), ("7", 410))];
        assert_eq!([last_of(&pages[..2]), last_of(&pages)], [Ok(None), Ok(Some((1000.0, Some(100.0))))]);
    }

    #[test]
    fn a_reset_or_a_bad_value_is_no_sample_and_never_zero() {
        let first = page(("50", 100), ("5", 100));
        for value in ["1", "NaN", "+Inf", "-3", "five"] {
            let pages = [first.clone(), page(("60", 110), (value, 110))];
            assert_eq!(last_of(&pages), Ok(Some((1000.0, None))), "{value}");
        }
        assert_eq!(last_of(&[first.clone(), page(("2", 110), ("6", 110))]), Ok(None));
        assert_eq!(last_of(&[first.clone(), page(("NaN", 110), ("6", 110))]), Err(PageError::NoNodeCounter));
        assert_eq!(last_of(&[String::new()]), Err(PageError::NoNodeCounter));
        assert_eq!(last_of(&[first.replace("error 0", "error 1")]), Err(PageError::KubeletFailed));
    }
}

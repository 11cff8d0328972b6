//! What limits do to pods, from a kubelet's `/metrics/cadvisor`.
//!
//! The containers' counters are read, because a kubelet renews them sooner than their pod's.

use prometheus_parse::Scrape;
use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::Counter;
use crate::units::{PodName, Timestamp, shared};

const USED: &str = "container_cpu_usage_seconds_total{";
const THROTTLED: &str = "container_cpu_cfs_throttled_periods_total{";
/// A container is held back if it is throttled in one period of twenty. This is in thousandths of one each second.
const HELD_BACK: f32 = 500.0;

/// What a pod did between two pages.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodActivity {
    /// In millicores.
    pub usage: f32,
    /// The containers that their limits held back.
    pub throttled: Vec<String>,
}

/// A container that has restarted has a new cgroup, and both may be listed for a time.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Series {
    pod: PodName,
    container: String,
    cgroup: String,
    counts_throttling: bool,
}

/// The last readings of one kubelet.
#[derive(Debug, Default)]
pub struct Throttling {
    read_at: Timestamp,
    counters: FxHashMap<Series, Counter>,
}

impl Throttling {
    /// The pods whose throttling the last page counted. Some runtimes count none, and none does without a limit.
    pub fn pods(&self) -> FxHashSet<&PodName> {
        self.counters.keys().filter(|series| series.counts_throttling).map(|series| &series.pod).collect()
    }

    /// Takes in a page. Returns each pod in a wanted namespace whose counters have moved on.
    pub fn read(
        &mut self,
        page: &str,
        now: Timestamp,
        is_wanted: impl Fn(&str) -> bool,
    ) -> FxHashMap<PodName, PodActivity> {
        let passed = now.since(std::mem::replace(&mut self.read_at, now));
        let lines = page.lines().filter(|line| line.starts_with(USED) || line.starts_with(THROTTLED));
        let samples = Scrape::parse(lines.map(|line| Ok(line.to_owned()))).map_or(Vec::new(), |page| page.samples);
        let counters = samples.iter().filter_map(|sample| {
            let label = |name| sample.labels.get(name).filter(|value| !["", "POD"].contains(value)).map(str::to_owned);
            let series = Series {
                pod: (shared(&label("namespace").filter(|it| is_wanted(it))?), shared(&label("pod")?)),
                container: label("container")?,
                cgroup: label("id")?,
                counts_throttling: THROTTLED.starts_with(&sample.metric),
            };
            let counter = Counter::read(sample)?.after(self.counters.get(&series).copied(), passed);
            Some((series, counter))
        });
        let counters = counters.collect();
        let earlier = std::mem::replace(&mut self.counters, counters);

        let (mut pods, mut moved, mut partial) = <(FxHashMap<_, PodActivity>, FxHashSet<_>, FxHashSet<_>)>::default();
        for (series, counter) in &self.counters {
            let pod = pods.entry(series.pod.clone()).or_default();
            moved.extend(earlier.get(series).filter(|it| it.millis != counter.millis).map(|_| &series.pod));
            match (series.counts_throttling, counter.rate) {
                (true, rate) => pod.throttled.extend((rate >= Some(HELD_BACK)).then(|| series.container.clone())),
                (false, Some(rate)) => pod.usage += rate,
                // It would look idler than it is.
                (false, None) => _ = partial.insert(&series.pod),
            }
        }
        pods.retain(|pod, _| moved.contains(pod) && !partial.contains(pod));
        pods
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each container's name, core-seconds and throttled periods.
    fn page(second: u32, containers: &[(&str, &str, u32)]) -> String {
        let lines = containers.iter().flat_map(|(name, used, throttled)| {
            let labels = format!(r#"container="{name}",id="/pod/{name}",image="a:1",namespace="shop",pod="web"}}"#);
            [format!("{USED}{labels} {used} {second}000\n"), format!("{THROTTLED}{labels} {throttled} {second}000\n")]
        });
        lines.collect()
    }

    #[test]
    fn a_pod_is_the_sum_of_its_containers_and_those_that_are_throttled_are_named() {
        let mut throttling = Throttling::default();
        let mut read = |page: String| {
            throttling
                .read(&page, Timestamp::default(), |_| true)
                .into_values()
                .next()
                .map(|it| (it.usage, it.throttled == ["proxy"]))
        };
        assert_eq!(read(page(10, &[("", "90", 0), ("app", "5", 0), ("proxy", "1", 0)])), None);
        let second = page(20, &[("", "190", 99), ("app", "10", 4), ("proxy", "2", 0)]);
        assert_eq!(read(second.clone()), Some((600.0, false)));
        assert_eq!(read(second), None, "a repeated page");
        assert_eq!(read(page(30, &[("app", "11", 4), ("proxy", "3", 50)])), Some((200.0, true)));
        assert_eq!(read(page(40, &[("app", "12", 4), ("restarted", "1", 0)])), None, "a container without a rate");
        assert_eq!(read(page(50, &[("app", "2", 4), ("restarted", "2", 0)])), None, "a counter that went back");
    }
}

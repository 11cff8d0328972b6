//! What limits do to pods, from a kubelet's `/metrics/cadvisor`.
//!
//! The containers' counters are read, because a kubelet renews them sooner than their pod's.

use prometheus_parse::Scrape;
use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::Counter;
use crate::policy::tenancy::Reading;

const USED: &str = "container_cpu_usage_seconds_total{";
const THROTTLED: &str = "container_cpu_cfs_throttled_periods_total{";
/// A container is held back if it is throttled in one period of twenty. This is in thousandths of one each second.
const HELD_BACK: f32 = 500.0;

type PodName = (String, String);

/// The last readings of one kubelet.
#[derive(Debug, Default)]
pub struct Throttling {
    /// By pod, container's cgroup and whether it counts throttling.
    counters: FxHashMap<(PodName, String, bool), Counter>,
}

impl Throttling {
    /// The pods whose throttling the last page counted. Some runtimes count none, and none does without a limit.
    pub fn pods(&self) -> FxHashSet<&PodName> {
        self.counters.keys().filter(|(.., counts_throttling)| *counts_throttling).map(|(pod, ..)| pod).collect()
    }

    /// Takes in a page. Returns a reading of each pod in a wanted namespace whose counters have moved on.
    pub fn read(&mut self, page: &str, is_wanted: impl Fn(&str) -> bool) -> FxHashMap<PodName, Reading> {
        let lines = page.lines().filter(|line| line.starts_with(USED) || line.starts_with(THROTTLED));
        let samples = Scrape::parse(lines.map(|line| Ok(line.to_owned()))).map_or(Vec::new(), |page| page.samples);
        let counters = samples.iter().filter_map(|sample| {
            let label = |name| sample.labels.get(name).filter(|value| !["", "POD"].contains(value));
            let pod = (label("namespace").filter(|it| is_wanted(it))?.to_owned(), label("pod")?.to_owned());
            // A container that has restarted has a new cgroup, and both may be listed for a time.
            let key = (pod, label("container").and(label("id"))?.to_owned(), THROTTLED.starts_with(&sample.metric));
            let counter = Counter::read(sample)?.after(self.counters.get(&key).copied());
            Some((key, counter))
        });
        let counters = counters.collect();
        let earlier = std::mem::replace(&mut self.counters, counters);

        let mut pods: FxHashMap<&PodName, (Option<Reading>, bool)> = FxHashMap::default();
        for (key @ (pod, _, counts_throttling), counter) in &self.counters {
            let (reading, is_new) =
                pods.entry(pod).or_insert((Some(Reading { usage: 0.0, is_throttled: false }), false));
            *is_new |= earlier.get(key).is_some_and(|earlier| earlier.millis != counter.millis);
            *reading = match (*reading, counter.rate) {
                (Some(it), rate) if *counts_throttling => {
                    Some(Reading { is_throttled: it.is_throttled || rate.is_some_and(|rate| rate >= HELD_BACK), ..it })
                }
                // A pod with a container that has no rate yet would look idler than it is.
                (reading, rate) => reading.zip(rate).map(|(it, rate)| Reading { usage: it.usage + rate, ..it }),
            };
        }
        pods.into_iter()
            .filter_map(|(pod, (reading, is_new))| Some((pod.clone(), reading.filter(|_| is_new)?)))
            .collect()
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
    fn a_pod_is_the_sum_of_its_containers_and_is_throttled_if_any_is() {
        let mut throttling = Throttling::default();
        let mut read =
            |page: String| throttling.read(&page, |_| true).into_values().next().map(|it| (it.usage, it.is_throttled));
        assert_eq!(read(page(10, &[("", "90", 0), ("app", "5", 0), ("proxy", "1", 0)])), None);
        let second = page(20, &[("", "190", 99), ("app", "10", 4), ("proxy", "2", 0)]);
        assert_eq!(read(second.clone()), Some((600.0, false)));
        assert_eq!(read(second), None, "a repeated page");
        assert_eq!(read(page(30, &[("app", "11", 4), ("proxy", "3", 50)])), Some((200.0, true)));
        assert_eq!(read(page(40, &[("app", "12", 4), ("restarted", "1", 0)])), None, "a container without a rate");
        assert_eq!(read(page(50, &[("app", "2", 4), ("restarted", "2", 0)])), None, "a counter that went back");
    }
}
